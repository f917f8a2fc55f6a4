//! An instruction as LLVM prints it, cut into mnemonic, operands and modifiers.

pub(super) struct Text<'a> {
    pub(super) whole: &'a str,
    pub(super) mnemonic: &'a str,
    /// The second mnemonic of a dual instruction, and how many operands come before it.
    pub(super) second: Option<(&'a str, usize)>,
    pub(super) operands: Vec<&'a str>,
    /// Names with their values, which are empty for flags.
    pub(super) modifiers: Vec<(&'a str, &'a str)>,
}

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "a16", "clamp", "d16", "done", "gds", "glc", "idxen", "lds", "lwe", "matrix_a_reuse",
    "matrix_b_reuse", "nt", "nv", "offen", "r128", "row_en", "row_half_mirror", "row_mirror", "sc0", "sc1",
    "scale_offset", "tfe", "unorm",
];

impl<'a> Text<'a> {
    pub(super) fn parse(whole: &'a str) -> Text<'a> {
        let whole = whole.trim();
        let mut words = words(whole);
        let mnemonic = words.next().unwrap_or_default();
        let mut text = Text { whole, mnemonic, second: None, operands: Vec::new(), modifiers: Vec::new() };
        if mnemonic.starts_with("s_wait") || mnemonic == "s_delay_alu" || mnemonic == "s_version" {
            text.operands.extend(whole.split_once(' ').map(|(_, fields)| fields));
            return text;
        }
        while let Some(word) = words.next() {
            match word.split_once(':') {
                _ if word == "::" => text.second = words.next().map(|second| (second, text.operands.len())),
                _ if word.starts_with("/* ") => {}
                _ if word.starts_with('[') => text.operands.extend(self::words(&word[1..word.len() - 1])),
                Some((name, value)) if !name.contains('[') => text.modifiers.push((name, value)),
                _ if word == "a16" && !mnemonic.starts_with("image_") => text.operands.push(word),
                _ if FLAGS.contains(&word) => text.modifiers.push((word, "")),
                _ => text.operands.push(word),
            }
        }
        text
    }

    pub(super) fn modifier(&self, name: &str) -> Option<&'a str> {
        self.modifiers.iter().find(|modifier| modifier.0 == name).map(|modifier| modifier.1)
    }
}

/// Splits at spaces and commas outside brackets and comments.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut in_comment) = (0, false);
    text.split(move |character| {
        match character {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '/' => in_comment = !in_comment,
            _ => {}
        }
        matches!(character, ' ' | ',') && depth == 0 && !in_comment
    })
    .filter(|word| !word.is_empty())
}

/// The file's letter, the first number and the length of `v3`, `v3.l` or `s[4:7]`.
pub(super) fn register(operand: &str) -> Option<(char, u32, u8)> {
    let file = operand.chars().next().filter(|file| "vsa".contains(*file))?;
    let numbers = operand[1..].split(['.', '/']).next()?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    Some((file, first, (last - first + 1) as u8))
}
