//! What instructions ask of an operand's place beyond its alignment, often with respect to another operand.

use std::ops::Range;

use wavesmith_isa::{BankSlot, Banks, Instruction, Mismatch, Operand, Reg, RegFile, Role, Takes, Traits};

use super::Subject;
use super::groups::{Groups, Member};
use super::program::{Program, RegOperand};
use super::sets::{Buckets, Places};
use super::webs::Webs;

const BANK: u32 = Banks::REGISTERS_PER_BANK as u32;

/// About the operand at `offset` in its group, and the operand that starts at `other`.
#[derive(Clone, Copy, Default)]
pub(super) struct Rule {
    pub kind: Kind,
    pub offset: u32,
    pub other: Member,
    /// The registers of its own operand, and of the other.
    counts: [u8; 2],
    /// Of the block that asks for it.
    pub depth: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    /// The operand has no bank field.
    InFirstBank,
    /// A short encoding spends the number's top bit on the half.
    InLowerHalfOfBank,
    /// The two share a bank field.
    InOneBank,
    SameOrApart,
    Apart,
    // The rest are hints.
    /// The halves of a pair read through this many ports.
    OtherPort(u8),
    PairInOneBank,
    /// A copy between the two would vanish.
    #[default]
    Same,
    /// They follow each other in this bank field.
    Near(BankSlot),
}

impl Kind {
    /// Where an operand of `count` registers may start, if the other one has the registers `other`.
    pub(super) fn places(self, count: u32, other: Range<u32>) -> Places {
        match self {
            Kind::InFirstBank => Places::range(0..BANK + 1 - count),
            Kind::InLowerHalfOfBank => {
                Places(std::array::from_fn(|word| if word % 4 < 2 { u64::MAX } else { 0 }))
            }
            Kind::InOneBank | Kind::PairInOneBank | Kind::Near(_) => bank(other.start / BANK),
            Kind::SameOrApart => Kind::Same.places(count, other.clone()) | Kind::Apart.places(count, other),
            Kind::Apart => !Places::range((other.start + 1).saturating_sub(count)..other.end),
            Kind::OtherPort(ports) => {
                // The neighbours in a wide operand count as one register.
                let count = count.max(other.len() as u32).min(u32::from(ports) / 2);
                let first = other.start - other.start % count;
                (first..first + count)
                    .fold(Places::ALL, |free, port| free & !Places::congruent(port, ports.into()))
            }
            Kind::Same => Places::one(other.start),
        }
    }

    pub(super) fn is_binding(self) -> bool {
        self.stands_alone() || matches!(self, Kind::InOneBank | Kind::SameOrApart | Kind::Apart)
    }

    pub(super) fn stands_alone(self) -> bool {
        matches!(self, Kind::InFirstBank | Kind::InLowerHalfOfBank)
    }
}

impl Rule {
    /// The places of the group that satisfy it, if the other operand starts at `other`.
    pub(super) fn places(&self, other: u32) -> Places {
        let [own, others] = self.counts.map(u32::from);
        self.kind.places(own, other..other + others).lowered(self.offset)
    }
}

pub(super) fn bank(bank: u32) -> Places {
    Places::range(bank * BANK..(bank + 1) * BANK)
}

/// By group. `has_banks` says whether registers past the first bank are in question.
pub(super) fn collect(
    subject: &Subject,
    program: &Program,
    webs: &Webs,
    groups: &Groups,
    has_banks: bool,
) -> Buckets<Rule> {
    let mut rules: Vec<(u32, Rule)> = Vec::new();
    for (block, rank) in subject.shape.blocks.iter().zip(0..) {
        let depth = block.depth.min(8) as u8;
        let mut latest: [Option<RegOperand>; BankSlot::ALL.len()] = Default::default();
        for step in program.block(rank) {
            for_each(subject, program, step, has_banks, |kind, first, second| {
                let second = match kind {
                    Kind::Near(slot) => latest[slot as usize].replace(*first).unwrap_or(*first),
                    _ => *second,
                };
                let [own, other] = [first, &second].map(|reg_operand| groups.member(webs, reg_operand));
                let rule = |own: Member, other, counts| {
                    (own.group, Rule { kind, offset: own.offset, other, counts, depth })
                };
                if kind.stands_alone() || own.group != other.group {
                    rules.push(rule(own, other, [first.count, second.count]));
                }
                if own.group != other.group {
                    rules.push(rule(other, own, [second.count, first.count]));
                }
            });
        }
    }
    Buckets::new(groups.all.len(), || rules.iter().copied())
}

/// Tells the rules of one step. One about a single operand names it twice.
pub(super) fn for_each(
    subject: &Subject,
    program: &Program,
    step: usize,
    has_banks: bool,
    mut tell: impl FnMut(Kind, &RegOperand, &RegOperand),
) {
    let reg_operands = program.get_reg_operands(step);
    let Some(line) = program.steps[step].line().filter(|_| !reg_operands.is_empty()) else { return };
    let inst = &subject.listing.lines[line].inst;
    let role = |reg_operand: &RegOperand| inst.opcode.operands()[usize::from(reg_operand.place)].role;
    let with_role = |expected: Role| reg_operands.iter().find(|reg_operand| role(reg_operand) == expected);
    if let Some(second) = inst.opcode.second_half().filter(|_| program.file == RegFile::Vector) {
        tell_of_pair(inst, reg_operands, second, &mut tell);
    } else if let ([source, result], true) = (reg_operands, inst.is(Traits::MOVE)) {
        tell(Kind::Same, source, result);
    } else if inst.is(Traits::MATRIX)
        && let Some((result, accumulator)) = with_role(Role::Result).zip(with_role(Role::Src2))
    {
        tell(Kind::SameOrApart, result, accumulator);
        tell(Kind::Same, result, accumulator);
    }
    if program.file == RegFile::Vector {
        tell_of_reach(inst, reg_operands, has_banks, &mut tell);
    }
}

/// Where the hints fail the pair is split, so one half must leave the other's sources alone.
fn tell_of_pair(
    inst: &Instruction,
    reg_operands: &[RegOperand],
    second: usize,
    tell: &mut impl FnMut(Kind, &RegOperand, &RegOperand),
) {
    let half = |is_second: bool| {
        reg_operands.iter().filter(move |reg_operand| (usize::from(reg_operand.place) >= second) == is_second)
    };
    for (x, y) in half(false).flat_map(|x| half(true).map(move |y| (x, y))) {
        if let Some(ports) = inst.dual_ports(x.place.into(), y.place.into()) {
            tell(Kind::OtherPort(ports), x, y);
        }
    }
    for runs_first in [false, true] {
        let Some(result) = half(runs_first).find(|reg_operand| reg_operand.is_written) else { continue };
        let sources = half(!runs_first).filter(|reg_operand| !reg_operand.is_written);
        if !sources.clone().any(|source| source.overlaps(result)) {
            return sources.for_each(|source| tell(Kind::Apart, result, source));
        }
    }
}

fn tell_of_reach(
    inst: &Instruction,
    reg_operands: &[RegOperand],
    has_banks: bool,
    tell: &mut impl FnMut(Kind, &RegOperand, &RegOperand),
) {
    let mut in_slots: [Option<&RegOperand>; BankSlot::ALL.len()] = Default::default();
    for reg_operand in reg_operands {
        let spec = &inst.opcode.operands()[usize::from(reg_operand.place)];
        let upper = || Operand::Reg(Reg::new(RegFile::VectorLow, BANK as u16 / 2, reg_operand.count));
        if spec.takes.contains(Takes::HALF)
            && spec.admits(upper(), inst.opcode.arch()) == Err(Mismatch::Range)
        {
            tell(Kind::InLowerHalfOfBank, reg_operand, reg_operand);
        }
        match spec.bank_slot {
            _ if !has_banks => {}
            None => tell(Kind::InFirstBank, reg_operand, reg_operand),
            Some(slot) => match in_slots[slot as usize].replace(reg_operand) {
                Some(other) if inst.is(Traits::DUAL) => tell(Kind::PairInOneBank, reg_operand, other),
                Some(other) => tell(Kind::InOneBank, reg_operand, other),
                None => tell(Kind::Near(slot), reg_operand, reg_operand),
            },
        }
    }
}
