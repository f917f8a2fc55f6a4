//! The rows that the generator finds, and their text. `docs/adding-a-target.md` describes the format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) word: u128,
    pub(super) latency: u16,
    pub(super) busy: u8,
    pub(super) reads: Vec<&'static str>,
    pub(super) writes: Vec<&'static str>,
    /// Set where the row holds for one wave size only.
    pub(super) wave: Option<u8>,
    pub(super) form: Form,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Form {
    pub(super) family: &'static str,
    pub(super) variant: &'static str,
    pub(super) bytes: u8,
    /// The bits that tell this row from every other.
    pub(super) fixed: u128,
    pub(super) operands: Vec<Operand>,
    pub(super) modifiers: Vec<Modifier>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Operand {
    pub(super) kind: &'static str,
    pub(super) role: &'static str,
    pub(super) mode: &'static str,
    /// Registers; 0 where modifiers decide.
    pub(super) count: u8,
    pub(super) value: &'static str,
    pub(super) takes: Vec<&'static str>,
    pub(super) coding: &'static str,
    pub(super) position: u8,
    pub(super) width: u8,
    /// How many low bits of the register's number the field leaves out.
    pub(super) shift: u8,
    pub(super) slot: &'static str,
    /// Single bits by their job: `neg`, `abs`, `sext`, `high`, `agpr`, `flag`.
    pub(super) bits: BTreeMap<&'static str, u8>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Modifier {
    pub(super) name: String,
    /// From the value's lowest bit up; `None` for an element of a list that must stay at its default.
    pub(super) bits: Vec<Option<u8>>,
    pub(super) signed: bool,
    pub(super) required: bool,
}

impl Operand {
    pub(super) fn mask(&self) -> u128 {
        self.bits.values().fold(((1 << self.width) - 1) << self.position, |mask, bit| mask | 1 << bit)
    }
}

impl Modifier {
    pub(super) fn at(name: &str, position: u8, width: u8) -> Modifier {
        let bits = (position..position + width).map(Some).collect();
        Modifier { name: name.to_owned(), bits, signed: false, required: false }
    }

    pub(super) fn mask(&self) -> u128 {
        self.spread(u32::MAX)
    }

    pub(super) fn spread(&self, value: u32) -> u128 {
        let set = self.bits.iter().enumerate().filter(|(index, _)| value >> index & 1 == 1);
        set.filter_map(|(_, bit)| *bit).fold(0, |word, bit| word | 1 << bit)
    }
}

/// Rows of one form stand together under its description, in the order of their first names.
pub(super) fn write(
    processor: &str,
    rows: &[Row],
    aliases: &BTreeMap<String, String>,
) -> Result<String, fmt::Error> {
    let mut forms: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in rows {
        forms.entry(row.form.to_string()).or_default().push(row.to_string());
    }
    forms.values_mut().for_each(|rows| rows.sort());
    let mut forms: Vec<_> = forms.into_iter().collect();
    forms.sort_by(|a, b| a.1[0].cmp(&b.1[0]));
    let mut out = format!(
        "# The instructions of {processor}. Written by `cargo xtask isa`: edit properties.txt instead.\n"
    );
    for (form, rows) in forms {
        write!(out, "\n{form}{}", rows.concat())?;
    }
    out.push('\n');
    for (alias, name) in aliases {
        writeln!(out, "alias {alias} {name}")?;
    }
    Ok(out)
}

fn hex(word: u128, bytes: u8) -> String {
    let dwords: Vec<_> =
        (0..bytes / 4).map(|index| format!("{:08x}", (word >> (32 * index)) as u32)).collect();
    dwords.join(".")
}

impl Display for Row {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {}/{}", self.name, hex(self.word, self.form.bytes), self.latency, self.busy)?;
        for (key, list) in [("reads", &self.reads), ("writes", &self.writes)] {
            if !list.is_empty() {
                write!(out, " {key}={}", list.join(","))?;
            }
        }
        if let Some(wave) = self.wave {
            write!(out, " wave={wave}")?;
        }
        writeln!(out)
    }
}

impl Display for Form {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "form {} {} {}", self.family, self.variant, hex(self.fixed, self.bytes))?;
        self.operands.iter().try_for_each(|operand| writeln!(out, " operand {operand}"))?;
        if !self.modifiers.is_empty() {
            write!(out, " modifiers")?;
            self.modifiers.iter().try_for_each(|modifier| write!(out, " {modifier}"))?;
            writeln!(out)?;
        }
        Ok(())
    }
}

impl Display for Operand {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.role)?;
        if self.width > 0 {
            write!(out, " {}@{}:{}", self.coding, self.position, self.width)?;
        }
        let mode = if self.mode == "read" { "" } else { self.mode };
        let count = if self.count == 1 { String::new() } else { self.count.to_string() };
        let shift = if self.shift == 0 { String::new() } else { self.shift.to_string() };
        let takes = self.takes.join(",");
        let keys = ["shift", "mode", "count", "type", "takes", "slot"];
        for (key, value) in keys.iter().zip([&shift, mode, &count, self.value, &takes, self.slot]) {
            if !value.is_empty() {
                write!(out, " {key}={value}")?;
            }
        }
        self.bits.iter().try_for_each(|(job, bit)| write!(out, " {job}={bit}"))
    }
}

impl Display for Modifier {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.name, if self.required { "!" } else { "" })?;
        let runs = self.bits.chunk_by(|a, b| a.map(|bit| bit + 1) == *b).map(|run| match run[0] {
            Some(position) => format!("{position}:{}", run.len()),
            None => format!("_:{}", run.len()),
        });
        let runs: Vec<_> = runs.collect();
        if !runs.is_empty() {
            write!(out, "{}{}", if self.signed { "@signed," } else { "@" }, runs.join(","))?;
        }
        Ok(())
    }
}
