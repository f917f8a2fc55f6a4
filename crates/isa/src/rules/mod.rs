//! Hazards that distance cures, as data that the passes and the checker each interpret.
//!
//! A producer opens [`Window`]s on registers. A later instruction that [`Window::is_hit_by`] too soon is a
//! hazard. Matching lives here; following windows along the control flow does not.

pub(crate) mod cdna;
mod guard;
mod mfma;
mod pattern;
pub(crate) mod rdna;

pub use guard::{Follower, Guard};
pub(crate) use pattern::Table;
use pattern::{Distance, Relation, Side};

use crate::{Access, Instruction, Reg, SyncKind, Target, Traits, Unit, Units, Wait, set_bits};

#[derive(Debug)]
pub struct SpacingRule {
    /// Stable: findings, comments and the docs use it. Rows that describe one hazard share it.
    pub name: &'static str,
    /// Completes "the consumer ...", for messages.
    pub summary: &'static str,
    pub measure: Measure,
    pub evidence: Evidence,
    producer: Side,
    consumer: Side,
    distance: Distance,
    relation: Relation,
    /// The part of the distance that a consumer makes up by a wait of its own.
    credit: Option<fn(&Instruction) -> u8>,
}

impl SpacingRule {
    /// The distance that `consumer` still lacks when `remaining` is left of a window.
    #[inline]
    pub fn get_shortfall(&self, remaining: u8, consumer: &Instruction) -> u8 {
        remaining.saturating_sub(self.credit.map_or(0, |credit| credit(consumer)))
    }
}

/// How certain it is that the hardware requires a rule. The optimizer follows all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Established,
    /// LLVM follows it, but AMD's manual does not ask for it.
    Disputed,
    /// LLVM 22 breaks it, so the checker does not report it. The proof rejects a new violation.
    Precaution,
}

/// What counts as distance between a producer and a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// One for any instruction but a scale prefix, and N + 1 for `s_nop N`.
    WaitStates,
    /// One for a VALU instruction or `v_nop`.
    ValuSlots,
    /// One for a VALU instruction other than `v_nop`.
    RealValu,
    /// One for an ALU write of an SGPR. Padding is no cure: this wait closes the window instead.
    ScalarWrites { cure: Wait },
    /// A write of both halves of VCC closes the window, and nothing else counts.
    WholeVccWrites,
    /// One for any instruction without these traits, such as `s_nop`: it ends a soft clause.
    Outside(Traits),
}

impl Measure {
    /// The distance that `instruction` adds by standing between two others; `u8::MAX` for a cure.
    #[inline]
    pub fn distance(self, instruction: &Instruction, accesses: &[Access]) -> u8 {
        let is_valu = || instruction.is(Traits::VALU);
        match self {
            // It is one instruction with the matrix instruction after it.
            _ if instruction.is(Traits::MATRIX_PREFIX) => 0,
            Measure::WaitStates if instruction.opcode.sync_kind() == Some(SyncKind::ScalarNop) => {
                (instruction.immediate().unwrap_or(0) & 15) as u8 + 1
            }
            Measure::WaitStates => 1,
            Measure::ValuSlots => is_valu().into(),
            Measure::RealValu => (is_valu() && instruction.opcode.sync_kind().is_none()).into(),
            Measure::ScalarWrites { cure } => match instruction.wait() {
                Some(wait) if wait.implies(cure) => u8::MAX,
                _ => (instruction.is(Traits::SALU | Traits::VALU)
                    && accesses.iter().any(|access| access.mode.writes() && access.units.first <= Unit::SCC))
                .into(),
            },
            Measure::WholeVccWrites => accesses
                .iter()
                .any(|access| access.mode.writes() && access.units == Reg::VCC_PAIR.units())
                .into(),
            Measure::Outside(traits) => (!instruction.is(traits)).into(),
        }
    }
}

/// One rule, armed by one producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The index in [`Target::spacing_rules`].
    pub rule: u8,
    /// The distance that a consumer needs.
    pub distance: u8,
    /// The producer's registers that the rule guards; empty when it guards none.
    pub units: Units,
    /// What else the rule must remember of the producer.
    pub detail: u16,
}

impl Window {
    #[inline]
    pub fn is_hit_by(&self, target: Target, consumer: &Instruction, accesses: &[Access]) -> bool {
        let rule = &target.spacing_rules()[usize::from(self.rule)];
        rule.consumer.has_traits(consumer.opcode.traits())
            && rule.relation.holds(self, &rule.consumer, consumer, accesses)
            && rule.consumer.passes_test(consumer, accesses)
    }
}

/// Some of a target's spacing rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleSet(u64);

impl RuleSet {
    pub const ALL: RuleSet = RuleSet(u64::MAX);

    #[inline]
    pub fn contains(self, rule: u8) -> bool {
        self.0 >> rule & 1 != 0
    }

    pub fn union(self, other: RuleSet) -> RuleSet {
        RuleSet(self.0 | other.0)
    }

    pub fn intersection(self, other: RuleSet) -> RuleSet {
        RuleSet(self.0 & other.0)
    }
}

impl Target {
    #[inline]
    pub fn spacing_rules(self) -> &'static [SpacingRule] {
        self.subtarget().hazards.rules
    }

    /// The rules whose windows an instruction with these traits may hit. Windows of others need no test.
    #[inline]
    pub fn rules_hit_by(self, traits: Traits) -> RuleSet {
        if traits.contains(Traits::MATRIX_PREFIX) {
            // It gives no distance, so `rules_in_reach` must not count it.
            return RuleSet::ALL;
        }
        RuleSet(self.subtarget().hazards.consumers.select(traits))
    }

    /// The rules whose windows can matter if they open before instructions that may hit these. Most windows
    /// close after a few wait states. Anything may come after the last of `next`.
    #[inline]
    pub fn rules_in_reach(self, next: &[RuleSet]) -> RuleSet {
        let lasting = &self.subtarget().hazards.lasting;
        let near = &next[..next.len().min(lasting.len() - 1)];
        RuleSet(
            near.iter()
                .zip(lasting)
                .fold(lasting[near.len()], |rules, (hit, lasting)| rules | hit.0 & lasting),
        )
    }
}

impl Instruction {
    /// Visits the windows that this opens. Quick for an instruction that opens none.
    #[inline]
    pub fn for_each_window(&self, target: Target, accesses: &[Access], visit: impl FnMut(Window)) {
        self.for_each_window_of(RuleSet::ALL, target, accesses, visit);
    }

    /// [`Instruction::for_each_window`] for a caller that knows which rules its code can hit.
    #[inline]
    pub fn for_each_window_of(
        &self,
        relevant_rules: RuleSet,
        target: Target,
        accesses: &[Access],
        mut visit: impl FnMut(Window),
    ) {
        let table = target.subtarget().hazards;
        let candidates = table.producers.select(self.opcode.traits()) & relevant_rules.0;
        let written = if candidates == 0 { 0..0 } else { pattern::written_span(accesses) };
        for index in set_bits(candidates).map(|index| index as u8) {
            let rule = &table.rules[usize::from(index)];
            let mut open = |access: Option<&Access>| {
                if !rule.producer.passes_test(self, accesses) {
                    return;
                }
                let distance = rule.distance.of(self, target);
                if distance > 0 {
                    let units = access.map_or(Units { first: Unit(0), count: 0 }, |access| access.units);
                    visit(Window {
                        rule: index,
                        distance,
                        units,
                        detail: rule.relation.detail(self, access),
                    });
                }
            };
            match rule.producer.pick {
                Some(pick) if pick.misses(&written) => {}
                Some(pick) => accesses.iter().filter(|access| pick.takes(access)).map(Some).for_each(open),
                None => open(None),
            }
        }
    }
}
