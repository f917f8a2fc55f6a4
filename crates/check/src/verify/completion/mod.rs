//! Proves that the second function completes its memory operations wherever the waits of the first order
//! them, as `docs/what-a-listing-means.md` defines that.
//!
//! Each counter is followed on its own. An operation in flight is known only by its kind and by its age in each
//! function, so the states are few however long the code. Both functions take the same path, so no path's
//! worst case in one is ever matched with another path's best case in the other.

mod timeline;

use wavesmith_ir::{FunctionKind, Inst, Worklist};
use wavesmith_isa::{Control, Counter, CounterRule, Counters, Events, Traits};

use super::difference::{Difference, one_sided};
use super::effect::{Effect, EffectClass};
use super::pairing::Pairing;
use super::product::Product;
use super::{AFTER, BEFORE, BOTH, ProofOptions};
use timeline::{CounterEvents, Progress, Timeline};

pub(super) fn prove(product: &Product, pairing: &Pairing, options: &ProofOptions) -> Result<(), Difference> {
    let before = CounterEvents::new(product, BEFORE);
    let ordering = if options.relax_waits {
        Counters::COPIES
    } else {
        Counters::COMPLETIONS.or(Counters::of(Counter::X))
    };
    let subtarget = product.sides[BEFORE].function.target.subtarget();
    let rules: Vec<_> =
        before.waited.and(ordering).iter().filter_map(|counter| subtarget.counter(counter)).collect();
    if rules.is_empty() {
        return Ok(());
    }
    let after = CounterEvents::new(product, AFTER);
    let earliest = find_earliest_partners(product, pairing);
    for rule in rules {
        let timelines = [&before, &after].map(|counter_events| Timeline::new(product, counter_events, rule));
        let mut checker = CompletionChecker {
            product,
            pairing,
            rule,
            timelines: &timelines,
            issues_after: timelines[AFTER].issues_by_effect(product.effects[AFTER].len()),
            earliest: &earliest,
            arrived: vec![Vec::new(); product.segments.len()],
            waiting: vec![Vec::new(); product.segments.len()],
            queue: Worklist::empty(product.segments.len()),
        };
        checker.run()?;
    }
    Ok(())
}

/// For each effect of the first function, the earliest partner that it or a later effect of its segment has.
fn find_earliest_partners(product: &Product, pairing: &Pairing) -> Vec<u32> {
    let mut earliest = vec![u32::MAX; product.effects[BEFORE].len()];
    for segment in &product.segments {
        let mut minimum = u32::MAX;
        for effect in segment.get_effects(BEFORE).rev() {
            minimum =
                pairing.get_partner(BEFORE, effect).map_or(minimum, |partner| minimum.min(partner as u32));
            earliest[effect] = minimum;
        }
    }
    earliest
}

/// All that the rules ask about an operation in flight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OperationKind {
    /// The bits of its [`Events`].
    events: u32,
    is_invariant_load: bool,
}

/// An operation that the second function may not have completed yet.
#[derive(Clone, Copy)]
struct PendingOperation {
    state: State,
    /// One effect of the first function that gets into this state, for the message.
    example: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    kind: OperationKind,
    before: CompletionStatus,
    /// How many younger operations the counter has had in the second function.
    age_after: u8,
}

/// The status of an operation in the first function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CompletionStatus {
    InFlight { age: u8 },
    Complete,
}

struct CompletionChecker<'a> {
    product: &'a Product<'a>,
    pairing: &'a Pairing,
    rule: &'static CounterRule,
    timelines: &'a [Timeline; 2],
    /// By effect of the second function.
    issues_after: Vec<Option<u32>>,
    earliest: &'a [u32],
    /// By segment: the states that have reached its top, sorted, and those not yet followed through it.
    arrived: Vec<Vec<State>>,
    waiting: Vec<Vec<PendingOperation>>,
    queue: Worklist,
}

impl CompletionChecker<'_> {
    fn run(&mut self) -> Result<(), Difference> {
        for segment in 0..self.product.segments.len() {
            self.start_operations(segment)?;
        }
        while let Some(segment) = self.queue.pop() {
            for pending in std::mem::take(&mut self.waiting[segment]) {
                let events = Events::from_bits_retain(pending.state.kind.events);
                let before = match pending.state.before {
                    CompletionStatus::InFlight { age } => {
                        self.timelines[BEFORE].follow_arrival(segment, age, events)
                    }
                    CompletionStatus::Complete => Progress::Complete {
                        at: self.product.segments[segment].get_effects(BEFORE).start as u32,
                    },
                };
                let after = self.timelines[AFTER].follow_arrival(segment, pending.state.age_after, events);
                self.advance(segment, [before, after], pending.example, pending.state.kind)?;
            }
        }
        Ok(())
    }

    /// Follows the operations that start in a segment, and those that a caller or a callee leaves in flight.
    fn start_operations(&mut self, segment: usize) -> Result<(), Difference> {
        let timelines = self.timelines;
        for (issue, effect) in timelines[BEFORE].iter_memory_operations(segment) {
            let partner = self.pairing.get_partner(BEFORE, effect);
            let Some(partner_issue) = partner.and_then(|partner| self.issues_after[partner]) else {
                continue;
            };
            let issues = [issue, partner_issue as usize];
            let progress = BOTH.map(|side| timelines[side].follow_issue(segment, issues[side]));
            self.advance(segment, progress, Some(effect as u32), self.get_kind(effect))?;
        }
        let is_callable = self.product.sides[BEFORE].function.kind == FunctionKind::Callable;
        let survives_calls = !Counters::DRAINED_BY_CALLS.contains(self.rule.counter);
        let follows_other_code =
            segment == 0 && is_callable || timelines[BEFORE].ends_in_call(segment) && survives_calls;
        // A jump ends every address translation.
        if follows_other_code && self.rule.counter.counts_completions() {
            for events in self.rule.events.iter() {
                let kind = OperationKind { events: events.bits(), is_invariant_load: false };
                let state = State { kind, before: CompletionStatus::InFlight { age: 0 }, age_after: 0 };
                self.propagate(segment, PendingOperation { state, example: None });
            }
        }
        Ok(())
    }

    /// Checks an operation against the rest of a segment, and hands it to the successors if it is still open.
    fn advance(
        &mut self,
        segment: usize,
        [before, after]: [Progress; 2],
        example: Option<u32>,
        kind: OperationKind,
    ) -> Result<(), Difference> {
        let effects_end = self.product.segments[segment].get_effects(BEFORE).end;
        let (deadline, age_after) = match after {
            Progress::Complete { at } | Progress::Implied { at } => (at, None),
            Progress::InFlight { age } => (u32::MAX, Some(age)),
        };
        let (before, later) = match before {
            Progress::Implied { .. } => return Ok(()),
            Progress::InFlight { age } => (CompletionStatus::InFlight { age }, effects_end..effects_end),
            Progress::Complete { at } => (CompletionStatus::Complete, at as usize..effects_end),
        };
        for effect in later.take_while(|&effect| self.earliest[effect] < deadline) {
            if let Some(partner) =
                self.pairing.get_partner(BEFORE, effect).filter(|&partner| (partner as u32) < deadline)
                && let Some(reason) = self.get_ordering_reason(kind, &self.product.effects[BEFORE][effect])
            {
                return Err(self.report_violation([effect, partner], example, reason));
            }
        }
        if let Some(age_after) = age_after.filter(|_| !self.timelines[BEFORE].is_drained_after(segment)) {
            self.propagate(segment, PendingOperation { state: State { kind, before, age_after }, example });
        }
        Ok(())
    }

    /// Why an operation that was complete at `later` must still be, if it must.
    fn get_ordering_reason(&self, earlier: OperationKind, later: &Effect) -> Option<&'static str> {
        let side = &self.product.sides[BEFORE];
        let has_later = |test: fn(&Inst) -> bool| side.position(later).is_some_and(|at| test(&side.code[at]));
        if Counters::COPIES.contains(self.rule.counter) {
            let ends_wave = has_later(|inst| inst.opcode.control() == Control::End);
            return (later.is_memory_operation() || ends_wave).then_some("waits for copies stay as written");
        }
        match later.class {
            EffectClass::Synchronizing => Some("this operation synchronizes"),
            EffectClass::Access if earlier.is_invariant_load || later.is_invariant_load => None,
            EffectClass::Access => Some("another wave may depend on that order"),
            EffectClass::Boundary if !has_later(|inst| inst.is(Traits::TIMING_ONLY)) => {
                Some("this instruction may depend on that")
            }
            _ => None,
        }
    }

    fn propagate(&mut self, segment: usize, pending: PendingOperation) {
        for edge in &self.product.segments[segment].successors {
            let to = edge.segment as usize;
            if let Err(index) = self.arrived[to].binary_search(&pending.state) {
                self.arrived[to].insert(index, pending.state);
                self.queue.push(to);
                self.waiting[to].push(pending);
            }
        }
    }

    fn get_kind(&self, effect: usize) -> OperationKind {
        let effect = &self.product.effects[BEFORE][effect];
        let events = self.product.sides[BEFORE].code[effect.position as usize].events();
        OperationKind { events: events.bits(), is_invariant_load: effect.is_invariant_load }
    }

    #[cold]
    fn report_violation(&self, effects: [usize; 2], example: Option<u32>, reason: &str) -> Difference {
        let counter = self.rule.name;
        let message = format!(
            "at this point the first has waited on {counter} for an operation that is still pending in the second, and {reason}"
        );
        let difference = Difference::mismatch(self.product.get_positions(effects), message);
        let Some(example) = example.map(|example| example as usize) else { return difference };
        let mut positions = one_sided(BEFORE, self.product.position(BEFORE, example));
        positions[AFTER] =
            self.pairing.get_partner(BEFORE, example).and_then(|after| self.product.position(AFTER, after));
        difference.with_related(positions, "the operation that is left in flight")
    }
}
