//! Nops for the hazards that distance cures, by the shortest path over the control flow.

use wavesmith_ir::{Inst, Origin, Reason, SourceId};
use wavesmith_isa::rules::{Follower, Measure, RuleSet, SpacingRule, Window};
use wavesmith_isa::{Access, Banks, Instruction, Reg, RegFile, SyncKind, Traits, Unit};

use crate::body::{Body, OpId, OpKind};
use crate::dataflow::{self, State};
use crate::layout::{Gap, Layout, Sequence};

/// What counts as distance in a gap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spacers {
    AllSyncInsts,
    /// Gives the most padding that any arrangement of the other sync instructions could need.
    NopsOnly,
}

pub(crate) fn add_padding(body: &Body, layout: &mut Layout, spacers: Spacers) {
    let Layout { sequence, gaps, reasons, .. } = layout;
    let rules = body.target.spacing_rules();
    let mut padder =
        Padder { body, rules, spacers, open: Vec::new(), kept_vector_nops: 0, follower: None, reasons };
    let mut hits = Vec::new();
    dataflow::forward_within(
        &body.flow,
        sequence.block_numbers(),
        |_| OpenWindows::default(),
        |block, entry| {
            let (ops, gaps) = (sequence.block(block), &mut gaps[sequence.range(block)]);
            padder.open.clone_from(&entry.0);
            padder.kept_vector_nops = 0;
            hits.clear();
            hits.extend(ops.iter().zip(&*gaps).map(|(&id, gap)| match body[id].kind {
                // A bank switch is a consumer too, and the end of a block is no distance.
                kind if kind == OpKind::BlockEnd || gap.bank_switch.is_some() => RuleSet::ALL,
                _ => body.target.rules_hit_by(body[id].traits),
            }));
            for (index, (&id, gap)) in ops.iter().zip(gaps).enumerate() {
                padder.step(id, gap, &hits[index..]);
            }
            OpenWindows(padder.open.clone())
        },
    );
}

/// The sequence with a move of a register onto itself wherever no nop fixes a hazard.
pub(super) fn with_self_moves(body: &mut Body, layout: &Layout) -> Option<Sequence> {
    layout.gaps.iter().find(|gap| gap.needs_real_valu || gap.needs_vcc_write)?;
    let mut sequence = Sequence::starting_at(layout.sequence.blocks().next()?);
    for block in layout.sequence.blocks() {
        for index in layout.sequence.range(block) {
            let id = layout.sequence.ops[index];
            let gap = &layout.gaps[index];
            let vgpr = gap.needs_real_valu.then(|| {
                let unit =
                    body.accesses(id).iter().map(|access| access.units.first).find(|unit| unit.is_vector());
                Reg::new(RegFile::Vector, unit.map_or(0, |unit| unit.0 - Unit::FIRST_VGPR.0), 1)
            });
            for register in vgpr.into_iter().chain(gap.needs_vcc_write.then_some(Reg::VCC_PAIR)) {
                let instruction = Instruction::build_self_move(body.target.arch, register);
                let self_move = Inst { instruction, origin: Origin::UNEXPLAINED };
                sequence.ops.push(body.push(self_move, body[id].position as usize, OpKind::Instruction));
            }
            sequence.ops.push(id);
        }
        sequence.end_block();
    }
    Some(sequence)
}

#[derive(Clone, Default)]
struct OpenWindows(Vec<Open>);

#[derive(Clone, Copy)]
struct Open {
    window: Window,
    remaining: u8,
    /// Its rule's measure is the usual one, [`Measure::WaitStates`].
    counts_states: bool,
    producer: Option<SourceId>,
}

struct Padder<'a> {
    body: &'a Body<'a>,
    rules: &'static [SpacingRule],
    spacers: Spacers,
    open: Vec<Open>,
    /// How many `v_nop` that stay stand right before the next operation.
    kept_vector_nops: u8,
    /// The guard of the previous operation, if it requires a VALU instruction next.
    follower: Option<&'static str>,
    reasons: &'a mut Vec<Reason>,
}

impl Padder<'_> {
    /// `hits` has the rules that the operation may hit, and then those of the rest of its block.
    fn step(&mut self, id: OpId, gap: &mut Gap, hits: &[RuleSet]) {
        let (body, op) = (self.body, &self.body[id]);
        (gap.vector_nops, gap.needs_real_valu, gap.needs_vcc_write, gap.nop_states) = (0, false, false, 0);
        if op.has_guard {
            self.pad_for_guard(id, gap);
        }
        if !self.open.is_empty() {
            if gap.bank_switch.is_some() {
                self.pad_for(
                    hits[0],
                    &Instruction::set_banks(body.target.arch, Banks(0), Banks(0)),
                    &[],
                    0,
                    gap,
                );
            }
            let sync_count = match self.spacers {
                // Only a nop will do there, even after the wait for a scratch store.
                _ if op.is(Traits::MESSAGE) && body.inst(id).releases_vgprs(body.target) => 0,
                Spacers::AllSyncInsts => u8::from(gap.bank_switch.is_some()) + u8::from(!gap.wait.is_none()),
                Spacers::NopsOnly => 0,
            };
            if op.kind != OpKind::BlockEnd {
                self.pad_for(hits[0], body.inst(id), body.accesses(id), sync_count, gap);
            }
            self.advance(id, gap, sync_count);
        }
        if let Some(rule) = self.follower.take()
            && gap.vector_nops == 0
            && !(op.is(Traits::VALU) && gap.is_empty())
        {
            (gap.vector_nops, gap.nop_reason) = (1, self.reasons.len() as u32);
            self.reasons.push(Reason::plain(rule));
        }
        if op.has_guard {
            let guard = body.inst(id).guard(body.target);
            self.follower =
                guard.filter(|guard| guard.follower == Some(Follower::Valu)).map(|guard| guard.name);
        }
        let windows = body.windows(op);
        let relevant_rules =
            if windows.is_empty() { RuleSet::ALL } else { body.target.rules_in_reach(&hits[1..]) };
        for &window in windows.iter().filter(|window| relevant_rules.contains(window.rule)) {
            let measure = &self.rules[usize::from(window.rule)].measure;
            // A soft clause does not age however long it grows, so its windows must not pile up.
            if matches!(measure, Measure::Outside(_) | Measure::WholeVccWrites) {
                self.open.retain(|open| open.window != window);
            }
            self.open.push(Open {
                window,
                remaining: window.distance,
                counts_states: matches!(measure, Measure::WaitStates),
                producer: body.inst(id).origin.source(),
            });
        }
        let is_vector_nop = op.kind == OpKind::Kept(SyncKind::VectorNop);
        self.kept_vector_nops = if is_vector_nop { self.kept_vector_nops.saturating_add(1) } else { 0 };
    }

    fn pad_for_guard(&mut self, id: OpId, gap: &mut Gap) {
        let Some(guard) = self.body.inst(id).guard(self.body.target) else { return };
        gap.vector_nops = guard.vector_nops_before.saturating_sub(self.kept_vector_nops);
        gap.nop_reason = self.reasons.len() as u32;
        self.reasons.push(Reason::plain(guard.name));
    }

    /// Grows the gap until no window is hit by `consumer`, which `sync_count` other instructions precede.
    fn pad_for(
        &mut self,
        candidates: RuleSet,
        consumer: &Instruction,
        accesses: &[Access],
        sync_count: u8,
        gap: &mut Gap,
    ) {
        let target = self.body.target;
        for open in self.open.iter().filter(|open| candidates.contains(open.window.rule)) {
            let rule = &self.rules[usize::from(open.window.rule)];
            if !open.window.is_hit_by(target, consumer, accesses) {
                continue;
            }
            let remaining = open.remaining.saturating_sub(distance_of(gap, sync_count, rule.measure));
            let missing @ 1.. = rule.get_shortfall(remaining, consumer) else {
                continue;
            };
            let register = (open.window.units.count > 0).then_some(open.window.units.first);
            let reason = self.reasons.len() as u32;
            self.reasons.push(Reason { summary: rule.name, register, producer: open.producer });
            match rule.measure {
                Measure::WaitStates | Measure::Outside(_) => gap.nop_states += missing,
                Measure::ValuSlots => gap.vector_nops += missing,
                Measure::RealValu => gap.needs_real_valu = true,
                Measure::WholeVccWrites => gap.needs_vcc_write = true,
                Measure::ScalarWrites { cure } => {
                    (gap.wait, gap.wait_reason) = (gap.wait.merge(cure), reason);
                    continue;
                }
            }
            gap.nop_reason = reason;
        }
    }

    /// Ages the windows by the gap and by the operation after it.
    fn advance(&mut self, id: OpId, gap: &Gap, sync_count: u8) {
        let (body, rules) = (self.body, self.rules);
        // Nothing public says that a skipped instruction takes a wait state.
        let gives_distance = body[id].kind != OpKind::BlockEnd && !body[id].is_skippable;
        let passed = |measure: Measure| {
            let own = if gives_distance { measure.distance(body.inst(id), body.accesses(id)) } else { 0 };
            distance_of(gap, sync_count, measure).saturating_add(own)
        };
        // Matrix code keeps dozens of windows open, nearly all with this measure.
        let wait_states = passed(Measure::WaitStates);
        self.open.retain_mut(|open| {
            let distance = if open.counts_states {
                wait_states
            } else {
                passed(rules[usize::from(open.window.rule)].measure)
            };
            open.remaining = open.remaining.saturating_sub(distance);
            open.remaining > 0
        });
    }
}

fn distance_of(gap: &Gap, sync_count: u8, measure: Measure) -> u8 {
    match measure {
        Measure::WaitStates | Measure::Outside(_) => sync_count + gap.nop_states + gap.vector_nops,
        Measure::ValuSlots => gap.vector_nops,
        Measure::RealValu => gap.needs_real_valu.into(),
        Measure::WholeVccWrites => gap.needs_vcc_write.into(),
        Measure::ScalarWrites { cure } => u8::MAX * u8::from(gap.wait.implies(cure)),
    }
}

impl State for OpenWindows {
    fn join(&mut self, other: &OpenWindows, _round: u32) -> bool {
        let mut changed = false;
        for incoming in &other.0 {
            match self
                .0
                .iter_mut()
                .filter(|known| known.window == incoming.window)
                .max_by_key(|known| known.remaining)
            {
                Some(known) if known.remaining >= incoming.remaining => continue,
                Some(known) => *known = *incoming,
                None => self.0.push(*incoming),
            }
            changed = true;
        }
        changed
    }
}
