//! The vocabulary that spacing rules are written in.

use std::ops::Range;

use super::{Evidence, Measure, SpacingRule, Window};
use crate::{Access, AccessMode, Half, Instruction, Opcode, Role, Target, Traits, Unit, set_bits};

/// One architecture's rules, indexed by the traits that they ask for.
#[derive(Debug)]
pub(crate) struct Table {
    pub(super) rules: &'static [SpacingRule],
    pub(super) producers: TraitIndex,
    pub(super) consumers: TraitIndex,
    /// The rules whose windows may still be open after no, one, two or more instructions.
    pub(super) lasting: [u64; 6],
}

impl Table {
    pub(super) const fn new(rules: &'static [SpacingRule]) -> Table {
        let mut table =
            Table { rules, producers: TraitIndex::EMPTY, consumers: TraitIndex::EMPTY, lasting: [0; _] };
        let mut index = 0;
        while index < rules.len() {
            table.producers.add(index, &rules[index].producer);
            table.consumers.add(index, &rules[index].consumer);
            let longest = match (rules[index].measure, rules[index].distance) {
                (Measure::WaitStates, Distance::Fixed(states)) => states as usize,
                _ => usize::MAX,
            };
            let mut passed = 0;
            while passed < table.lasting.len() && passed < longest {
                table.lasting[passed] |= 1 << index;
                passed += 1;
            }
            index += 1;
        }
        table
    }
}

/// For each trait, the rules that it qualifies an instruction for and those that it rules out.
#[derive(Debug)]
pub(super) struct TraitIndex([(u64, u64); 64]);

impl TraitIndex {
    const EMPTY: TraitIndex = TraitIndex([(0, 0); 64]);

    const fn add(&mut self, rule: usize, side: &Side) {
        let mut bit = 0;
        while bit < 64 {
            self.0[bit].0 |= (side.any.bits() >> bit & 1) << rule;
            self.0[bit].1 |= (side.none.bits() >> bit & 1) << rule;
            bit += 1;
        }
    }

    #[inline]
    pub(super) fn select(&self, traits: Traits) -> u64 {
        let rows = set_bits(traits.bits()).map(|bit| self.0[bit]);
        let (included, excluded) = rows.fold((0, 0), |all, row| (all.0 | row.0, all.1 | row.1));
        included & !excluded
    }
}

/// What a rule says, before it says between which instructions.
#[derive(Clone, Copy)]
pub(super) struct Hazard {
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    pub(super) measure: Measure,
}

impl Hazard {
    pub(super) const fn between(self, producer: Side, consumer: Side, distance: Distance) -> SpacingRule {
        let Hazard { name, summary, measure } = self;
        SpacingRule {
            name,
            summary,
            measure,
            evidence: Evidence::Established,
            producer,
            consumer,
            distance,
            relation: Relation::Overlap,
            credit: None,
        }
    }
}

impl SpacingRule {
    pub(super) const fn disputed(self) -> SpacingRule {
        SpacingRule { evidence: Evidence::Disputed, ..self }
    }

    pub(super) const fn into_precaution(self) -> SpacingRule {
        SpacingRule { evidence: Evidence::Precaution, ..self }
    }

    pub(super) const fn with_credit(self, credit: fn(&Instruction) -> u8) -> SpacingRule {
        SpacingRule { credit: Some(credit), ..self }
    }

    pub(super) const fn when(self, relation: Relation) -> SpacingRule {
        SpacingRule { relation, ..self }
    }
}

pub(super) type Test = fn(&Instruction, &[Access]) -> bool;

/// The instructions that can be a rule's producer or consumer, and which of their registers count.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    any: Traits,
    none: Traits,
    test: Option<Test>,
    pub(super) pick: Option<Pick>,
}

/// Instructions with any of `traits`.
pub(super) const fn any(traits: &[Traits]) -> Side {
    let any = match traits {
        [] => Traits::empty(),
        [first, rest @ ..] => first.union(any(rest).any),
    };
    Side { any, none: Traits::empty(), test: None, pick: None }
}

impl Side {
    pub(super) const fn except(self, traits: Traits) -> Side {
        Side { none: self.none.union(traits), ..self }
    }

    pub(super) const fn only(self, test: Test) -> Side {
        Side { test: Some(test), ..self }
    }

    pub(super) const fn reading(self, registers: Registers) -> Side {
        self.picking(Touch::Read, registers)
    }

    pub(super) const fn writing(self, registers: Registers) -> Side {
        self.picking(Touch::Write, registers)
    }

    pub(super) const fn touching(self, registers: Registers) -> Side {
        self.picking(Touch::Either, registers)
    }

    const fn picking(self, touch: Touch, registers: Registers) -> Side {
        Side { pick: Some(Pick { touch, registers }), ..self }
    }

    #[inline]
    pub(super) fn has_traits(&self, traits: Traits) -> bool {
        traits.intersects(self.any) && !traits.intersects(self.none)
    }

    #[inline]
    pub(super) fn passes_test(&self, instruction: &Instruction, accesses: &[Access]) -> bool {
        self.test.is_none_or(|test| test(instruction, accesses))
    }
}

/// Instructions after which any register may be used at once, by code or through an index that is not visible here.
pub(super) const UNKNOWN_CONSUMER: Side = any(&[Traits::OPAQUE, Traits::LONG_JUMP]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Pick {
    touch: Touch,
    registers: Registers,
}

#[derive(Clone, Copy, Debug)]
enum Touch {
    Read,
    Write,
    Either,
}

/// From the lowest unit that is written to the highest.
#[inline]
pub(super) fn written_span(accesses: &[Access]) -> Range<usize> {
    let written = accesses.iter().filter(|access| access.mode.writes()).map(|access| access.units.indices());
    written.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
}

impl Pick {
    /// Whether it surely takes no access of an instruction with this [`written_span`].
    #[inline]
    pub(super) fn misses(&self, written: &Range<usize>) -> bool {
        let Registers { first, end, .. } = self.registers;
        matches!(self.touch, Touch::Write) && (written.start >= end.into() || written.end <= first.into())
    }

    #[inline]
    pub(super) fn takes(&self, access: &Access) -> bool {
        let touches = match self.touch {
            // Writing one half of a register reads neither half.
            Touch::Read => {
                access.mode.reads() && (access.mode != AccessMode::Merge || access.half == Half::Both)
            }
            Touch::Write => access.mode.writes(),
            Touch::Either => true,
        };
        let Registers { first, end, roles } = self.registers;
        let units = access.units.indices();
        touches && roles >> access.role as u8 & 1 != 0 && units.start < end.into() && units.end > first.into()
    }
}

/// A range of units, in some roles.
#[derive(Clone, Copy, Debug)]
pub(super) struct Registers {
    first: u16,
    end: u16,
    roles: u32,
}

pub(super) const ALL: Registers = Registers::of(0..Unit::COUNT as u16);
pub(super) const WRITTEN_OUT: Registers = ALL.not_as(&[Role::Implicit]);
pub(super) const SCALAR: Registers = Registers::of(0..Unit::SCC.0);
pub(super) const VECTOR: Registers = Registers::of(Unit::FIRST_VGPR.0..Unit::COUNT as u16);
pub(super) const VCC: Registers = Registers::of(Unit::VCC_LO.0..Unit::VCC_HI.0 + 1);
pub(super) const EXEC: Registers = Registers::of(Unit::EXEC_LO.0..Unit::EXEC_HI.0 + 1);
pub(super) const M0: Registers = Registers::of(Unit::M0.0..Unit::M0.0 + 1);

impl Registers {
    pub(super) const fn of(units: Range<u16>) -> Registers {
        Registers { first: units.start, end: units.end, roles: u32::MAX }
    }

    pub(super) const fn only_as(self, roles: &[Role]) -> Registers {
        Registers { roles: self.roles & role_mask(roles), ..self }
    }

    pub(super) const fn not_as(self, roles: &[Role]) -> Registers {
        Registers { roles: self.roles & !role_mask(roles), ..self }
    }
}

const fn role_mask(roles: &[Role]) -> u32 {
    match roles {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u8 | role_mask(rest),
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Distance {
    Fixed(u8),
    /// Depends on the producer; 0 opens no window.
    Of(fn(&Instruction, Target) -> u8),
}

impl Distance {
    #[inline]
    pub(super) fn of(self, producer: &Instruction, target: Target) -> u8 {
        match self {
            Distance::Fixed(distance) => distance,
            Distance::Of(distance) => distance(producer, target),
        }
    }
}

/// What ties a consumer to the producer of a window.
#[derive(Clone, Copy, Debug)]
pub(super) enum Relation {
    /// Their picked registers overlap, or the consumer picks none.
    Overlap,
    /// They overlap, and the consumer is not the same opcode writing or accumulating into them.
    OverlapOutsideOwnChain,
    /// They overlap, and the consumer is not the same opcode taking exactly these registers.
    OverlapWithoutForwarding,
    SameRegisters,
    SameHwReg,
}

impl Relation {
    #[inline]
    pub(super) fn detail(self, producer: &Instruction, access: Option<&Access>) -> u16 {
        match self {
            Relation::Overlap => access.map_or(Half::Both, |access| access.half) as u16,
            Relation::OverlapOutsideOwnChain | Relation::OverlapWithoutForwarding => producer.opcode.0,
            Relation::SameRegisters => 0,
            Relation::SameHwReg => producer.hwreg().map_or(0, |hwreg| hwreg.id().into()),
        }
    }

    #[inline]
    pub(super) fn holds(
        self,
        window: &Window,
        side: &Side,
        consumer: &Instruction,
        accesses: &[Access],
    ) -> bool {
        let Some(pick) = &side.pick else {
            return !matches!(self, Relation::SameHwReg) || self.detail(consumer, None) == window.detail;
        };
        let same_opcode = || {
            let producer = Opcode(window.detail);
            producer == consumer.opcode || producer.name() == consumer.opcode.name()
        };
        let mut overlapping =
            accesses.iter().filter(|access| access.units.overlaps(window.units) && pick.takes(access));
        overlapping.any(|access| match self {
            Relation::Overlap | Relation::SameHwReg => {
                let both = Half::Both as u16;
                window.detail == both || [both, window.detail].contains(&(access.half as u16))
            }
            Relation::OverlapOutsideOwnChain => {
                !(matches!(access.role, Role::Result | Role::Src2) && same_opcode())
            }
            Relation::OverlapWithoutForwarding => access.units != window.units || !same_opcode(),
            Relation::SameRegisters => access.units == window.units,
        })
    }
}
