//! The probe's report, parsed. `probe.cpp` describes its lines.

use anyhow::{Context, Result, bail};

use super::text::Text;

#[derive(Default)]
pub(super) struct Dump<'a> {
    /// The names of each register class's members.
    pub(super) classes: Vec<Vec<&'a str>>,
    pub(super) mnemonics: Vec<&'a str>,
    pub(super) opcodes: Vec<LlvmOpcode<'a>>,
}

pub(super) struct LlvmOpcode<'a> {
    pub(super) name: &'a str,
    /// The encoding with every register and modifier at zero.
    pub(super) word: u128,
    pub(super) latency: u16,
    pub(super) busy: u8,
    /// How many of the operands are results.
    pub(super) results: usize,
    pub(super) reads: &'a str,
    pub(super) writes: &'a str,
    pub(super) text: Text<'a>,
    pub(super) crowded: &'a str,
    pub(super) operands: Vec<LlvmOperand>,
    pub(super) flips: Vec<Flip<'a>>,
}

pub(super) struct LlvmOperand {
    /// A value of LLVM's `OpName`.
    pub(super) name: u8,
    /// A value of LLVM's `OperandType`.
    pub(super) kind: u8,
    pub(super) class: Option<usize>,
    pub(super) tied_to: Option<usize>,
}

/// What the plain encoding decodes to with one bit inverted.
pub(super) struct Flip<'a> {
    pub(super) bit: u8,
    pub(super) opcode: &'a str,
    /// The operands that changed, each with the bits that did; none for a register.
    pub(super) changes: Vec<(usize, u64)>,
    pub(super) text: Text<'a>,
}

impl<'a> Dump<'a> {
    pub(super) fn parse(report: &'a str) -> Result<Dump<'a>> {
        let mut dump = Dump::default();
        for line in report.lines() {
            let fields: Vec<&str> = line.split('\t').collect();
            match fields[..] {
                ["class", _, ref members @ ..] => dump.classes.push(members.to_vec()),
                ["mnemonic", mnemonic] => dump.mnemonics.push(mnemonic),
                ["opcode", name, hex, latency, busy, results, reads, writes, text] => {
                    dump.opcodes.push(LlvmOpcode {
                        name,
                        word: u128::from_str_radix(&format!("{hex:0<32}"), 16)?.swap_bytes(),
                        latency: latency.parse()?,
                        busy: busy.parse()?,
                        results: results.parse()?,
                        reads,
                        writes,
                        text: Text::parse(text),
                        crowded: text,
                        operands: Vec::new(),
                        flips: Vec::new(),
                    });
                }
                _ => dump.opcodes.last_mut().context("the probe named no opcode")?.add(&fields)?,
            }
        }
        Ok(dump)
    }
}

impl<'a> LlvmOpcode<'a> {
    fn add(&mut self, fields: &[&'a str]) -> Result<()> {
        match *fields {
            ["operand", name, kind, class, tied_to] => self.operands.push(LlvmOperand {
                name: name.parse()?,
                kind: kind.parse()?,
                class: class.parse().ok(),
                tied_to: tied_to.parse().ok(),
            }),
            ["flip", bit, opcode, changes, text] => {
                let changes = changes.split_whitespace().filter_map(|change| {
                    let (operand, bits) = change.split_once(':')?;
                    Some((operand.parse().ok()?, bits.parse().ok()?))
                });
                let (changes, text) = (changes.collect(), Text::parse(text));
                self.flips.push(Flip { bit: bit.parse()?, opcode, changes, text });
            }
            ["crowded", text] => self.crowded = text,
            _ => bail!("the probe printed {fields:?}"),
        }
        Ok(())
    }

    /// The flips that keep the opcode.
    pub(super) fn own_flips(&self) -> impl Iterator<Item = &Flip<'a>> {
        self.flips.iter().filter(|flip| flip.opcode == self.name)
    }

    /// Whether LLVM has an opcode for each pair of matrix formats, where we have one in all.
    pub(super) fn has_matrix_formats(&self) -> bool {
        self.name.contains("F8F6F4")
    }
}
