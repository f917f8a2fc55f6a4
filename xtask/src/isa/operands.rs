//! Works out an opcode's positional operands from what flipping each bit does to its text.

use anyhow::{Context, Result};

use super::dump::{Flip, LlvmOpcode};
use super::family::Family;
use super::table::Operand;
use super::text::register;

/// The values of LLVM 22's `OpName` that decide a role or a mode.
mod name {
    pub(super) const VDST: u8 = 0;
    pub(super) const VDATA: u8 = 2;
    pub(super) const DATA0: u8 = 12;
    pub(super) const DATA1: u8 = 15;
    pub(super) const VDST_IN: u8 = 22;
    pub(super) const SDATA: u8 = 50;
    pub(super) const OLD: u8 = 60;
    pub(super) const SPARSE_INDEX: [u8; 2] = [44, 87];
    pub(super) const MATRIX_SCALE: [u8; 2] = [82, 83];
}

/// The values of LLVM 22's `OperandType`.
mod kind {
    use std::ops::RangeInclusive;

    pub(super) const BRANCH_TARGET: u8 = 4;
    pub(super) const TAKES_LITERAL: RangeInclusive<u8> = 13..=26;
    pub(super) const TAKES_CONSTANT: RangeInclusive<u8> = 13..=43;
    pub(super) const NEVER_INLINE: u8 = 24;
    pub(super) const BARRIER: u8 = 37;
    pub(super) const LITERAL: RangeInclusive<u8> = 38..=40;

    pub(super) fn value_type(kind: u8) -> &'static str {
        match kind {
            14 | 29 => "i64",
            15 | 27 => "i16",
            16 | 32 | 38 | 42 => "f32",
            17 | 33 | 40 | 43 => "f64",
            18 | 30 => "bf16",
            19 | 31 | 39 => "f16",
            20 | 35 => "packed-bf16",
            21 | 24 | 36 => "packed-f16",
            22 => "splat-f16",
            23 | 34 => "packed-i16",
            26 => "f32",
            _ => "",
        }
    }
}

pub(super) struct Learner<'a> {
    pub(super) opcode: &'a LlvmOpcode<'a>,
    pub(super) family: &'a Family,
    pub(super) classes: &'a [Vec<&'a str>],
    pub(super) takes_literal: bool,
}

impl Learner<'_> {
    pub(super) fn operands(&self) -> Result<Vec<Operand>> {
        let text = &self.opcode.text;
        let indices: Vec<_> = (0..text.operands.len()).map(|place| self.llvm_index(place)).collect();
        let mut operands: Vec<Operand> = Vec::new();
        for (place, &index) in indices.iter().enumerate() {
            let mut operand = self.operand(place, index)?;
            let start = text.second.map(|second| second.1).filter(|&start| place >= start).unwrap_or(0);
            self.assign_role(&mut operand, index, &indices, &operands[start..]);
            operands.push(operand);
        }
        if text.mnemonic == "s_endpgm" {
            operands.push(Operand { kind: "optional", role: "src0", coding: "number", width: 16, ..plain() });
        }
        Ok(operands)
    }

    /// The flips that change the text of the operand at `place`.
    fn flips(&self, place: usize) -> impl Iterator<Item = &Flip<'_>> {
        let base = &self.opcode.text.operands;
        let keeps_count = move |flip: &&Flip| flip.text.operands.len() == base.len();
        self.opcode
            .own_flips()
            .filter(keeps_count)
            .filter(move |flip| flip.text.operands[place] != base[place])
    }

    /// Which of LLVM's operands is printed at `place`.
    fn llvm_index(&self, place: usize) -> Option<usize> {
        let text = self.opcode.text.operands[place];
        let is_register = register(text).is_some() || text.starts_with("vcc");
        let mut flips = self.flips(place).filter(|flip| {
            !is_register || register(flip.text.operands[place]).is_some_and(|(_, first, _)| first > 1)
        });
        flips.next()?.changes.first().map(|change| change.0)
    }

    fn operand(&self, place: usize, index: Option<usize>) -> Result<Operand> {
        let text = self.opcode.text.operands[place];
        let llvm_kind = index.map(|index| self.opcode.operands[index].kind);
        let barrier = |takes| Operand { takes: vec![takes], coding: "source", width: 8, ..plain() };
        let mut operand = match (text, index) {
            ("off", _) => Operand { kind: "off", ..plain() },
            ("vcc" | "vcc_lo", None) => {
                Operand { kind: "vcc", count: 1 + u8::from(text == "vcc"), ..plain() }
            }
            ("m0", None) => barrier("m0"),
            _ if llvm_kind == Some(kind::BARRIER) => barrier("inline"),
            (_, Some(index)) if register(text).is_some() => self.register_operand(place, index)?,
            _ => self.immediate_operand(place, llvm_kind)?,
        };
        for flip in self.flips(place).filter(|_| matches!(operand.kind, "register" | "vcc")) {
            let changed = flip.text.operands[place];
            let jobs = [
                ("neg", format!("-{text}")),
                ("abs", format!("|{text}|")),
                ("sext", format!("sext({text})")),
            ];
            operand.bits.extend(jobs.iter().filter(|job| job.1 == changed).map(|job| (job.0, flip.bit)));
        }
        if operand.kind == "vcc" {
            operand.bits.clear();
        }
        Ok(operand)
    }

    fn immediate_operand(&self, place: usize, llvm_kind: Option<u8>) -> Result<Operand> {
        let (mnemonic, text) = (self.opcode.text.mnemonic, self.opcode.text.operands[place]);
        let bits: Vec<u8> = self.flips(place).map(|flip| flip.bit).collect();
        let (&low, &high) = bits.first().zip(bits.last()).context("an operand has no bits")?;
        let prints = |expected| self.flips(place).any(|flip| flip.text.operands[place] == expected);
        if high >= self.family.bytes * 8 {
            let mut kinds = self.opcode.operands.iter().map(|operand| operand.kind);
            let literal = kinds.find(|kind| kind::LITERAL.contains(kind));
            return Ok(Operand { kind: "literal", value: literal.map_or("", kind::value_type), ..plain() });
        }
        let kind = match mnemonic {
            _ if llvm_kind == Some(kind::BRANCH_TARGET) => "target",
            _ if self.family.name == "smem" && high - low >= 16 => {
                return Ok(Operand { kind: "offset", ..plain() });
            }
            "s_wait_alu" => "wait-alu",
            "s_waitcnt" => "waitcnt",
            "s_delay_alu" => "delay-alu",
            "s_version" => "version",
            _ if text.starts_with("hwreg") => "hwreg",
            _ if text.starts_with("sendmsg") => "message",
            _ if text.starts_with("gpr_idx") => "gpr-index",
            _ if text.starts_with("attr") => "attribute",
            _ if text == "0x0" => "hex",
            _ if prints("128") => "decimal",
            _ => "small",
        };
        let width = if self.family.name == "sopp" { 16 } else { high - low + 1 };
        Ok(Operand { kind, coding: "number", position: low, width, ..plain() })
    }

    fn register_operand(&self, place: usize, index: usize) -> Result<Operand> {
        let text = self.opcode.text.operands[place];
        let (file, first, count) = register(text).context("not a register")?;
        let llvm = &self.opcode.operands[index];
        let mut operand = Operand { count, value: kind::value_type(llvm.kind), ..plain() };
        operand.takes = self.takes(
            llvm.class.context("a register has no class")?,
            llvm.kind,
            index < self.opcode.results,
        );
        let mut origin = None;
        for flip in self.flips(place) {
            let changed = flip.text.operands[place];
            let job = match register(changed) {
                Some((same, number, _)) if same == file && number != first => {
                    origin.get_or_insert(i32::from(flip.bit) - (number ^ first).ilog2() as i32);
                    continue;
                }
                Some(('v', ..)) if changed.ends_with(".h") => "high",
                Some(('a' | 'v', ..)) if file != 's' && !changed.starts_with(file) => "agpr",
                Some(('s', ..)) if file != 's' => "flag",
                None if changed == "vcc" => "flag",
                _ => continue,
            };
            operand.bits.insert(job, flip.bit);
        }
        let origin = origin.context("a register has no field")?;
        let is_foreign = |bit: i32| {
            let changes_this = |flip: &Flip| flip.changes.iter().any(|change| change.0 == index);
            let mut flips = self.opcode.flips.iter().filter(|flip| i32::from(flip.bit) == bit);
            bit < 0 || flips.any(|flip| flip.text.whole != self.opcode.text.whole && !changes_this(flip))
        };
        let may_shift = file == 's' && count > 1 || self.family.name == "vopd";
        operand.shift = (0..2).take_while(|low| may_shift && is_foreign(origin + low)).count() as u8;
        if self.family.name == "vopd" && first == 1 {
            (operand.shift, operand.coding) = (1, "partner");
        }
        operand.position = (origin + i32::from(operand.shift)) as u8;
        let is_opcode_bit = |bit: u8| self.family.opcode_bits() >> bit & 1 == 1;
        let owns = |offset: i32| {
            self.flips(place).any(|flip| i32::from(flip.bit) == origin + offset && !is_opcode_bit(flip.bit))
        };
        let flag_is_inside = operand.bits.get("flag").is_some_and(|&bit| i32::from(bit) == origin + 8);
        let takes_constant = operand.takes.contains(&"inline") && !operand.bits.contains_key("flag");
        let is_comparison = self.family.name == "vop3" && self.opcode.text.mnemonic.starts_with("v_cmp");
        let (coding, width) = match file {
            's' if is_comparison => ("source", 8),
            's' => ("source", 7 + u8::from(owns(7) && !operand.bits.contains_key("flag") || takes_constant)),
            _ if flag_is_inside || takes_constant => ("source", 9),
            _ => ("vector", 8),
        };
        if flag_is_inside {
            operand.bits.remove("flag");
        }
        if operand.coding.is_empty() {
            operand.coding = coding;
        }
        if coding == "vector" && !operand.bits.contains_key("flag") {
            operand.takes.retain(|what| ["vgpr", "agpr", "half", "odd"].contains(what));
        }
        if !operand.bits.contains_key("agpr") {
            operand.takes.retain(|&what| what != if file == 'a' { "vgpr" } else { "agpr" });
        }
        if width < 8 || index < self.opcode.results {
            operand.takes.retain(|&what| what != "special");
            // It means nothing there, but LLVM takes it.
            operand.takes.extend(is_comparison.then_some("special"));
        }
        operand.width = width - operand.shift;
        Ok(operand)
    }

    fn takes(&self, class: usize, llvm_kind: u8, is_result: bool) -> Vec<&'static str> {
        let members = &self.classes[class];
        let has = |prefixes: &[&str]| {
            members.iter().any(|name| prefixes.iter().any(|start| name.starts_with(start)))
        };
        let is_constant = !is_result && kind::TAKES_CONSTANT.contains(&llvm_kind);
        let facts = [
            ("vgpr", has(&["v0", "v[0:"])),
            ("half", has(&["v0.l"])),
            ("agpr", has(&["a0", "a[0:"])),
            ("odd", has(&["v[1:", "a[1:"])),
            ("sgpr", has(&["s0", "s[0:"])),
            ("m0", has(&["m0"])),
            ("exec", members.contains(&"exec") || members.contains(&"exec_lo")),
            ("exec-hi", has(&["exec_hi"])),
            ("null", has(&["null"])),
            ("special", has(&["src_scc", "src_shared_base"])),
            ("inline", is_constant && llvm_kind != kind::NEVER_INLINE),
            ("literal", self.takes_literal && is_constant && kind::TAKES_LITERAL.contains(&llvm_kind)),
        ];
        facts.into_iter().filter(|fact| fact.1).map(|fact| fact.0).collect()
    }

    fn assign_role(
        &self,
        operand: &mut Operand,
        index: Option<usize>,
        printed: &[Option<usize>],
        earlier: &[Operand],
    ) {
        let llvm = &self.opcode.operands;
        let llvm_name = index.map(|index| llvm[index].name);
        let sources = earlier.iter().filter(|operand| operand.role.starts_with("src")).count();
        let is_result = match index {
            // LLVM lists an indexed move's destination among its sources.
            Some(0) if self.opcode.text.mnemonic.contains("_movrel") => true,
            Some(index) => index < self.opcode.results,
            None => operand.kind == "vcc" && sources == 0,
        };
        let hidden = (0..llvm.len()).filter(|other| !printed.contains(&Some(*other)));
        let ties: Vec<u8> = hidden
            .filter(|&other| index.is_some() && llvm[other].tied_to == index)
            .map(|other| llvm[other].name)
            .collect();
        operand.mode = match &ties[..] {
            _ if !is_result => "read",
            [] => "write",
            ties if ties.iter().all(|tie| [name::OLD, name::VDST_IN].contains(tie)) => "merge",
            _ => "read-write",
        };
        let has_result = earlier.iter().any(|operand| operand.role == "result");
        let is_named = |names: &[u8]| llvm_name.is_some_and(|name| names.contains(&name));
        (operand.role, operand.slot) = match self.family.name {
            _ if is_result && !has_result => ("result", "dst"),
            _ if is_named(&name::SPARSE_INDEX) => ("sparse-index", "src2"),
            _ if is_named(&name::MATRIX_SCALE) => ("matrix-scale", ""),
            _ if self.family.is_alu() && is_result && ties.is_empty() => ("second-result", ""),
            _ if self.family.is_alu() => {
                (["src0", "src1", "src2"][sources], ["src0", "src1", "src2"][sources])
            }
            "buffer" if is_named(&[name::VDATA]) => ("data", "dst"),
            _ if is_named(&[name::VDATA, name::DATA0, name::SDATA]) => ("data", "src1"),
            _ if is_named(&[name::DATA1]) => ("data", "src2"),
            _ if is_named(&[name::VDST]) => ("address", "dst"),
            _ => ("address", "src0"),
        };
        if !operand.takes.contains(&"vgpr") {
            operand.slot = "";
        }
    }
}

/// A single register that is read.
pub(super) fn plain() -> Operand {
    Operand { kind: "register", mode: "read", count: 1, ..Operand::default() }
}
