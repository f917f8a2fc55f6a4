//! Reads a target's table. `docs/adding-a-target.md` describes the format.

#[derive(Default)]
pub(crate) struct Tables<'a> {
    pub(crate) forms: Vec<Form<'a>>,
    pub(crate) rows: Vec<Row<'a>>,
    /// The target, the alias and the mnemonic that it stands for.
    pub(crate) aliases: Vec<(usize, &'a str, &'a str)>,
}

pub(crate) struct Form<'a> {
    pub(crate) family: &'a str,
    pub(crate) variant: &'a str,
    pub(crate) fixed: u128,
    pub(crate) bytes: usize,
    /// The words of each `operand` line.
    pub(crate) operands: Vec<Vec<&'a str>>,
    pub(crate) modifiers: Vec<&'a str>,
}

pub(crate) struct Row<'a> {
    pub(crate) target: usize,
    pub(crate) form: usize,
    pub(crate) name: &'a str,
    pub(crate) word: u128,
    pub(crate) timing: (&'a str, &'a str),
    pub(crate) reads: Vec<&'a str>,
    pub(crate) writes: Vec<&'a str>,
    /// 32 or 64, or 0 for both.
    pub(crate) wave: u8,
}

impl<'a> Tables<'a> {
    pub(crate) fn read(&mut self, target: usize, text: &'a str) {
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            self.add(target, &line.split_whitespace().collect::<Vec<_>>())
                .unwrap_or_else(|| panic!("{}.txt: cannot read `{line}`", crate::TARGETS[target]));
        }
    }

    fn add(&mut self, target: usize, words: &[&'a str]) -> Option<()> {
        match *words {
            ["form", family, variant, fixed] => self.forms.push(Form {
                family,
                variant,
                fixed: word(fixed)?,
                bytes: 4 * fixed.split('.').count(),
                operands: Vec::new(),
                modifiers: Vec::new(),
            }),
            ["operand", ref rest @ ..] => self.forms.last_mut()?.operands.push(rest.to_vec()),
            ["modifiers", ref rest @ ..] => self.forms.last_mut()?.modifiers.extend(rest),
            ["alias", alias, name] => self.aliases.push((target, alias, name)),
            [name, encoding, timing, ref rest @ ..] => self.rows.push(Row {
                target,
                form: self.forms.len().checked_sub(1)?,
                name,
                word: word(encoding)?,
                timing: timing.split_once('/')?,
                reads: list(rest, "reads"),
                writes: list(rest, "writes"),
                wave: value(rest, "wave").map_or(Some(0), |wave| wave.parse().ok())?,
            }),
            _ => return None,
        }
        Some(())
    }
}

impl Form<'_> {
    /// Lower for the encoding that the assembler tries first.
    pub(crate) fn rank(&self) -> (usize, usize, usize) {
        let order = ["only", "e32", "e64", "sdwa", "dpp", "dpp8", "e64-dpp", "e64-dpp8"];
        let variant = order.iter().position(|variant| *variant == self.variant).expect("a known variant");
        (variant, self.bytes, self.required_modifiers().count())
    }

    pub(crate) fn required_modifiers(&self) -> impl Iterator<Item = &str> {
        self.modifiers.iter().filter_map(|modifier| Some(modifier.split_once('!')?.0))
    }
}

impl<'a> Row<'a> {
    /// The mnemonic without its encoding suffix.
    pub(crate) fn stem(&self) -> &'a str {
        let suffixes = ["_dpp", "_sdwa", "_e64", "_e32"];
        suffixes.iter().fold(self.name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
    }
}

/// The value of `key=value` among `words`.
pub(crate) fn value<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

pub(crate) fn list<'a>(words: &[&'a str], key: &str) -> Vec<&'a str> {
    value(words, key).map_or(Vec::new(), |items| items.split(',').collect())
}

/// Dwords in hex, first one first.
fn word(text: &str) -> Option<u128> {
    text.rsplit('.').try_fold(0, |word, dword| Some(word << 32 | u128::from_str_radix(dword, 16).ok()?))
}
