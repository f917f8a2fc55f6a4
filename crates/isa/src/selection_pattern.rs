//! Target-neutral operations and their instructions, which `data/selection_patterns.txt` lists and explains.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::{Arch, Target, WaveSize};

#[derive(Clone, Debug)]
pub struct SelectionPattern {
    pub name: String,
    pub inputs: Vec<Slot>,
    pub result: Option<Slot>,
    pub temporaries: Vec<Slot>,
    /// Instructions with `{slot}` for each operand, for inputs that are the same in every lane.
    pub scalar: Option<Vec<String>>,
    /// The same for any inputs.
    pub vector: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub name: &'static str,
    pub kind: SlotKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    Word,
    Pair,
    Vgpr,
    Sgpr,
    /// A constant that is part of the instruction's text.
    Number,
    Truth,
}

impl Target {
    /// The operation `name`, if this target can do it.
    pub fn get_selection_pattern(self, name: &str) -> Option<&'static SelectionPattern> {
        static PATTERNS: [[OnceLock<FxHashMap<String, SelectionPattern>>; 2]; Arch::ALL.len()] =
            [const { [const { OnceLock::new() }; 2] }; _];
        let by_name =
            || self.iter_selection_patterns().map(|pattern| (pattern.name.clone(), pattern)).collect();
        PATTERNS[self.arch as usize][self.wave as usize].get_or_init(by_name).get(name)
    }

    /// Every operation that this target can do.
    pub fn iter_selection_patterns(self) -> impl Iterator<Item = SelectionPattern> {
        let entries = include_str!("../data/selection_patterns.txt").split("\npattern ").skip(1);
        let patterns = entries.flat_map(move |entry| {
            let (header, body) = entry.split_once('\n').expect("a pattern has a body");
            let (family, signature) = header.split_once(' ').unwrap_or((header, ""));
            members(family).map(move |(name, member)| {
                let (signature, temporaries) = signature.split_once("with ").unwrap_or((signature, ""));
                let (inputs, result) = signature.split_once("->").unwrap_or((signature, ""));
                SelectionPattern {
                    name,
                    inputs: slots(inputs).collect(),
                    result: slots(result).next(),
                    temporaries: slots(temporaries).collect(),
                    scalar: self.variant("scalar", body, member),
                    vector: self.variant("vector", body, member),
                }
            })
        });
        patterns.filter(|pattern| pattern.scalar.is_some() || pattern.vector.is_some())
    }

    /// The first variant of `kind` in `body` that suits this target.
    fn variant(self, kind: &str, body: &str, member: &str) -> Option<Vec<String>> {
        let lines = body.lines().take_while(|line| line.starts_with(' '));
        let variants = lines.collect::<Vec<_>>().join("\n").replace("\n  ", "");
        variants.lines().find_map(|variant| {
            let (archs, instructions) = variant.trim_start().strip_prefix(kind)?.split_once(':')?;
            if !archs.is_empty() && !archs.split(' ').any(|name| name == self.arch.name()) {
                return None;
            }
            let instructions = instructions.split(';').map(str::trim).filter(|text| !text.is_empty());
            instructions.map(|text| self.spelled(&text.replace('*', member))).collect()
        })
    }

    fn spelled(self, instruction: &str) -> Option<String> {
        let (lanes, exec, vcc) = match self.wave {
            WaveSize::Wave32 => ("32", "exec_lo", "vcc_lo"),
            WaveSize::Wave64 => ("64", "exec", "vcc"),
        };
        let text = instruction.replace("{lanes}", lanes).replace("{exec}", exec).replace("{vcc}", vcc);
        let mnemonic = text.split(' ').next()?;
        let stem = mnemonic.strip_suffix("_e64").unwrap_or(mnemonic);
        Some(format!("{}{}", self.arch.spelling(stem)?, &text[stem.len()..]))
    }
}

/// The names that `f32.{add,mul}` stands for, each with its member. Outside a family, a star stays a star.
fn members(family: &'static str) -> impl Iterator<Item = (String, &'static str)> {
    let parts = family.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let (before, (members, after)) = parts.unwrap_or((family, ("*", "")));
    members.split(',').map(move |member| (format!("{before}{}{after}", member.trim_matches('*')), member))
}

fn slots(list: &'static str) -> impl Iterator<Item = Slot> {
    list.split_whitespace().map(|slot| {
        let (name, kind) = slot.split_once(':').unwrap_or((slot, ""));
        let kind = match kind {
            "" => SlotKind::Word,
            "pair" => SlotKind::Pair,
            "vgpr" => SlotKind::Vgpr,
            "sgpr" => SlotKind::Sgpr,
            "number" => SlotKind::Number,
            "truth" => SlotKind::Truth,
            _ => panic!("selection_patterns.txt: `{slot}` has an unknown kind"),
        };
        Slot { name, kind }
    })
}
