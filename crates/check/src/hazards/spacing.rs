//! Hazard recognizer for wait states: a forward dataflow analysis of the target's open hazard windows.
//!
//! A join keeps the largest remaining distance of each window, so the shortest path from a producer decides.

use smallvec::SmallVec;
use wavesmith_ir::Inst;
use wavesmith_isa::rules::{Evidence, Measure, RuleSet, SpacingRule, Window};
use wavesmith_isa::{Access, Banks, Events, Instruction, Operand, Reg, RegFile, Role, Target, Traits, Unit};

use super::rule::Rule;
use super::{Finding, Fix, find_on_all_paths};
use crate::Prepared;
use crate::dataflow::Join;

pub(super) fn check_spacing(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let target = prepared.function.target;
    let hits: Vec<RuleSet> =
        prepared.code.iter().map(|inst| target.rules_hit_by(inst.opcode.traits())).collect();
    let relevant_rules = hits.iter().copied().fold(RuleSet::default(), RuleSet::union);
    let mut recognizer = HazardRecognizer {
        prepared,
        target,
        rules: target.spacing_rules(),
        hits,
        relevant_rules,
        open: Vec::new(),
    };
    let violations =
        find_on_all_paths(&prepared.flow, &OpenWindows::default(), |block, entry, violations| {
            recognizer.open.clear();
            recognizer.open.extend_from_slice(&entry.0);
            let range = prepared.function.block(block).range();
            for position in range.clone() {
                recognizer.check_instruction(position, range.end, violations);
            }
            OpenWindows(SmallVec::from(&recognizer.open[..]))
        });
    findings.extend(violations.into_iter().map(|(position, open)| recognizer.to_finding(position, open)));
}

#[derive(Clone, Copy)]
struct OpenWindow {
    window: Window,
    /// The distance that a consumer still requires.
    remaining: u8,
    /// Its rule's measure is the usual one, [`Measure::WaitStates`].
    counts_states: bool,
    producer: u32,
}

impl OpenWindow {
    fn has_same_window(&self, other: &OpenWindow) -> bool {
        self.window == other.window
    }
}

#[derive(Clone, Default)]
struct OpenWindows(SmallVec<OpenWindow, 2>);

impl Join for OpenWindows {
    fn join(&mut self, other: &OpenWindows) -> bool {
        let mut changed = false;
        for incoming in &other.0 {
            match self
                .0
                .iter_mut()
                .filter(|current| current.has_same_window(incoming))
                .max_by_key(|current| current.remaining)
            {
                Some(current) if current.remaining >= incoming.remaining => continue,
                Some(current) => *current = *incoming,
                None => self.0.push(*incoming),
            }
            changed = true;
        }
        changed
    }
}

struct HazardRecognizer<'a> {
    prepared: &'a Prepared<'a>,
    target: Target,
    rules: &'static [SpacingRule],
    /// The rules that each instruction could hit, and those that any could.
    hits: Vec<RuleSet>,
    relevant_rules: RuleSet,
    open: Vec<OpenWindow>,
}

impl HazardRecognizer<'_> {
    fn check_instruction(
        &mut self,
        position: usize,
        block_end: usize,
        violations: &mut Vec<(usize, OpenWindow)>,
    ) {
        let (inst, accesses) = (&self.prepared.code[position], &self.prepared.accesses[position]);
        if !self.open.is_empty() {
            while let Some(worst) = self.find_worst_hit(self.hits[position], inst, accesses) {
                violations.push((position, worst));
                self.assume_fixed(position, worst);
            }
            self.advance_windows(inst, accesses);
        }
        let (rules, open) = (self.rules, &mut self.open);
        let relevant_rules =
            self.target.rules_in_reach(&self.hits[position + 1..block_end]).intersection(self.relevant_rules);
        inst.for_each_window_of(relevant_rules, self.target, accesses, |window| {
            let measure = &rules[usize::from(window.rule)].measure;
            let counts_states = matches!(measure, Measure::WaitStates);
            let new =
                OpenWindow { window, remaining: window.distance, counts_states, producer: position as u32 };
            // A soft clause of any length does not age, so its windows must not accumulate.
            if matches!(measure, Measure::Outside(_) | Measure::WholeVccWrites) {
                open.retain(|old| !old.has_same_window(&new));
            }
            open.push(new);
        });
    }

    /// The hit with the largest shortfall; the oldest on a tie.
    fn find_worst_hit(
        &self,
        candidates: RuleSet,
        inst: &Instruction,
        accesses: &[Access],
    ) -> Option<OpenWindow> {
        let mut worst: Option<OpenWindow> = None;
        for open in self.open.iter().filter(|open| candidates.contains(open.window.rule)) {
            if open.window.is_hit_by(self.target, inst, accesses)
                && let remaining @ 1.. =
                    self.rules[usize::from(open.window.rule)].get_shortfall(open.remaining, inst)
                && worst.is_none_or(|worst| worst.remaining < remaining)
            {
                let distance = open.window.distance - (open.remaining - remaining);
                worst = Some(OpenWindow { remaining, window: Window { distance, ..open.window }, ..*open });
            }
        }
        worst
    }

    fn advance_windows(&mut self, inst: &Instruction, accesses: &[Access]) {
        let states = Measure::WaitStates.distance(inst, accesses);
        self.open.retain_mut(|open| {
            let distance = if open.counts_states {
                states
            } else {
                self.rules[usize::from(open.window.rule)].measure.distance(inst, accesses)
            };
            open.remaining = open.remaining.saturating_sub(distance);
            open.remaining > 0
        });
    }

    fn assume_fixed(&mut self, position: usize, hit: OpenWindow) {
        let is_same =
            |open: &OpenWindow| Window { distance: hit.window.distance, ..open.window } == hit.window;
        self.open.retain(|open| !is_same(open));
        // A precaution is not reported, so its padding must not hide an error.
        if self.rules[usize::from(hit.window.rule)].evidence != Evidence::Precaution {
            self.select_fix(position, hit)
                .for_each_instruction(self.target.arch, |padding| self.advance_windows(&padding, &[]));
        }
    }

    fn select_fix(&self, position: usize, hit: OpenWindow) -> Fix {
        match self.rules[usize::from(hit.window.rule)].measure {
            Measure::WaitStates | Measure::Outside(_) => Fix::WaitStates(hit.remaining),
            Measure::ValuSlots => Fix::ValuSlots(hit.remaining),
            Measure::ScalarWrites { cure } => Fix::Wait(cure),
            Measure::WholeVccWrites => Fix::SelfMove(Reg::VCC_PAIR),
            Measure::RealValu => self
                .find_self_move_register(position)
                .map_or(Fix::Manual("put a VALU instruction other than v_nop before it"), Fix::SelfMove),
        }
    }

    /// The consumer's first source as numbered in the assembly, if a move there would read and write with the same
    /// VGPR MSBs.
    fn find_self_move_register(&self, position: usize) -> Option<Reg> {
        let in_role = |inst: &Instruction, role| {
            inst.opcode.operands().iter().zip(inst.operands).find_map(|(spec, operand)| match operand {
                Operand::Reg(register) if spec.role == role && register.is_vgpr() => Some(register.first()),
                _ => None,
            })
        };
        let (written, resolved) = (&self.prepared.function.code[position], &self.prepared.code[position]);
        let bank = |role| Some(in_role(resolved, role)? / Banks::REGISTERS_PER_BANK);
        let source = in_role(written, Role::Src0).or_else(|| in_role(written, Role::SecondResult))?;
        let source_bank = bank(Role::Src0).or_else(|| bank(Role::SecondResult));
        (source_bank == bank(Role::Result)).then_some(Reg::new(RegFile::Vector, source, 1))
    }

    /// Whether LLVM, or the code that AMD ships, departs from the rule in just this way.
    fn is_disputed(&self, position: usize, hit: OpenWindow) -> bool {
        const MAX_SOFT_CLAUSE_LENGTH: usize = 5;
        let (code, rule) = (&self.prepared.code, &self.rules[usize::from(hit.window.rule)]);
        let producer = &code[hit.producer as usize];
        // What every path runs right before the consumer.
        let block = self.prepared.function.block(self.prepared.function.block_at(position));
        let after_producer = Some(hit.producer as usize + 1).filter(|&next| next <= position).unwrap_or(0);
        let between = after_producer.max(block.start as usize)..position;
        let extra_distance = match rule.measure {
            Measure::Outside(_) => return between.len() >= MAX_SOFT_CLAUSE_LENGTH,
            Measure::ValuSlots => {
                let is_copy =
                    |inst: &&Inst| inst.events().intersects(Events::ASYNC_LOAD | Events::ASYNC_STORE);
                code[between].iter().filter(is_copy).count() + usize::from(producer.slots_spared_by_llvm())
            }
            // A later MFMA cannot start until the unit is free, which takes more than its one wait state.
            Measure::WaitStates if producer.is(Traits::XDL) => {
                let later = code[between].iter().filter(|inst| inst.is(Traits::XDL));
                let ahead = std::iter::once(producer).chain(later.clone()).take(later.count());
                ahead
                    .map(|inst| usize::from(inst.timing().busy))
                    .sum::<usize>()
                    .saturating_sub(hit.window.distance.saturating_sub(hit.remaining).into())
            }
            // The SALU waits for a VALU result by itself, and then replaces it.
            Measure::WaitStates => {
                let replaces = |access: &Access| access.mode.writes() && access.units == hit.window.units;
                let mut scalar = between.filter(|&position| code[position].is(Traits::SALU));
                return producer.is(Traits::VALU)
                    && hit.window.units.first < Unit::M0
                    && scalar.any(|position| self.prepared.accesses[position].iter().any(replaces));
            }
            _ => 0,
        };
        extra_distance >= hit.remaining.into()
    }

    fn to_finding(&self, position: usize, hit: OpenWindow) -> Finding {
        let rule = &self.rules[usize::from(hit.window.rule)];
        let guarded = hit.window.units;
        let overlapping =
            self.prepared.accesses[position].iter().filter(|access| access.units.overlaps(guarded));
        let register = overlapping.map(|access| access.units.first.max(guarded.first)).next();
        let register = (guarded.count > 0).then(|| register.unwrap_or(guarded.first));
        let (required, actual) = (hit.window.distance, hit.window.distance - hit.remaining);
        let plural = if required == 1 { "" } else { "s" };
        let shortfall = match rule.measure {
            Measure::WaitStates => format!(": it needs {required} wait state{plural} and has {actual}"),
            Measure::ValuSlots => format!(": it needs {required} VALU slot{plural} and has {actual}"),
            _ => String::new(),
        };
        let name = self.prepared.code[position].opcode.name();
        let register_suffix = register.map(|register| format!(" ({register})")).unwrap_or_default();
        let is_disputed = rule.evidence == Evidence::Established && self.is_disputed(position, hit);
        Rule::from_evidence(rule.name, if is_disputed { Evidence::Disputed } else { rule.evidence })
            .create_finding(
                position,
                format!("{name} {}{register_suffix}{shortfall}", rule.summary),
                self.select_fix(position, hit),
            )
            .with_cause(Some(hit.producer as usize), register)
    }
}
