//! What raises and lowers one counter in one function, segment by segment.

use std::ops::Range;

use wavesmith_ir::{Exit, FunctionKind, Worklist};
use wavesmith_isa::{Counter, CounterRule, Counters, Events, Traits, Wait};

use crate::verify::AFTER;
use crate::verify::product::Product;

const STORES: Events = Events::VECTOR_STORE.union(Events::SCRATCH_STORE).union(Events::FLAT_STORE);
const LOADS: Events = Events::VECTOR_LOAD.union(Events::FLAT_LOAD);
const TRANSLATIONS: Events = Events::VECTOR_TRANSLATION.union(Events::SCALAR_TRANSLATION);

/// The most groups of a counter that are followed. Events of any other finish in no known order.
const GROUPS: usize = 2;

/// The instructions of one function that raise or wait on any counter.
pub(super) struct CounterEvents {
    side: usize,
    counter_events: Vec<CounterEvent>,
    /// By segment, and one for the end.
    starts: Vec<usize>,
    calls: Vec<bool>,
    /// By segment: the events that may be in flight at its top.
    pending: Vec<Events>,
    pub waited: Counters,
}

struct CounterEvent {
    /// The first effect at or after it.
    at: u32,
    is_memory_operation: bool,
    events: Events,
    wait: Wait,
    /// The events that are over after it, whatever their order.
    ends: Events,
}

impl CounterEvents {
    pub(super) fn new(product: &Product, side: usize) -> CounterEvents {
        let function = &product.sides[side];
        let subtarget = function.function.target.subtarget();
        let mut counter_events = CounterEvents {
            side,
            counter_events: Vec::new(),
            starts: vec![0],
            calls: Vec::new(),
            pending: Vec::new(),
            waited: Counters::NONE,
        };
        for segment in &product.segments {
            let (blocks, effects) = (product.get_blocks(segment, side), segment.get_effects(side));
            let mut at = effects.start;
            for position in blocks.iter().flat_map(|&block| function.range(block)) {
                let effect = product.effects[side][..effects.end]
                    .get(at)
                    .filter(|effect| effect.position as usize == position);
                let inst = &function.code[position];
                let (events, wait) = if inst.is(Traits::VALU) {
                    (Events::empty(), None)
                } else {
                    (inst.events(), inst.wait())
                };
                if wait.is_some() || !events.is_empty() {
                    let wait = wait.unwrap_or(Wait::NONE);
                    let drained = subtarget.counters.iter().filter(|rule| wait.get(rule.counter) == Some(0));
                    let ends = drained.fold(Events::empty(), |ends, rule| ends | rule.events)
                        | get_displaced_translations(events, wait);
                    let is_memory_operation = effect.is_some_and(|effect| effect.is_memory_operation());
                    counter_events.counter_events.push(CounterEvent {
                        at: at as u32,
                        is_memory_operation,
                        events,
                        wait,
                        ends,
                    });
                    if !wait.is_none() {
                        counter_events.waited = counter_events.waited.or(wait.counters());
                    }
                }
                at += usize::from(effect.is_some());
            }
            counter_events.starts.push(counter_events.counter_events.len());
            let last = blocks.last().filter(|last| last.index() < function.function.blocks.len());
            counter_events
                .calls
                .push(last.is_some_and(|&last| function.prepared.flow.exit(last) == Exit::Call));
        }
        counter_events.find_pending(product);
        counter_events
    }

    fn get_segment_events(&self, segment: usize) -> &[CounterEvent] {
        &self.counter_events[self.starts[segment]..self.starts[segment + 1]]
    }

    fn find_pending(&mut self, product: &Product) {
        let function = product.sides[self.side].function;
        let rules = function.target.subtarget().counters.iter();
        let surviving = rules.filter(|rule| !Counters::DRAINED_BY_CALLS.contains(rule.counter));
        let after_call = surviving.fold(Events::empty(), |events, rule| events | rule.events);
        self.pending = vec![Events::empty(); product.segments.len()];
        if function.kind == FunctionKind::Callable {
            self.pending[0] = Events::all();
        }
        let mut worklist = Worklist::full(product.segments.len());
        while let Some(segment) = worklist.pop() {
            let at_end = self
                .get_segment_events(segment)
                .iter()
                .fold(self.pending[segment], |pending, event| event.apply(pending));
            let at_end = if self.calls[segment] { after_call } else { at_end };
            for edge in &product.segments[segment].successors {
                let pending = &mut self.pending[edge.segment as usize];
                if !pending.contains(at_end) {
                    *pending |= at_end;
                    worklist.push(edge.segment as usize);
                }
            }
        }
    }
}

/// The address translations that end without a wait on their own counter.
fn get_displaced_translations(events: Events, wait: Wait) -> Events {
    if events.intersects(TRANSLATIONS) {
        TRANSLATIONS - events
    } else if wait.get(Counter::Km) == Some(0) {
        Events::SCALAR_TRANSLATION
    } else {
        Events::empty()
    }
}

impl CounterEvent {
    fn apply(&self, pending: Events) -> Events {
        let mut pending = pending - self.ends;
        if self.wait.get(Counter::Load) == Some(0) && !pending.intersects(STORES) {
            pending -= Events::VECTOR_TRANSLATION;
        }
        pending | self.events
    }
}

pub(super) struct Timeline {
    rule: &'static CounterRule,
    /// An operation with as many younger ones as the counter can hold is complete. Only the second function
    /// may rely on that: in the first, the next wait still orders the operation.
    saturates: bool,
    issues: Vec<Issue>,
    /// For each group of events that finish in order, the first effect at or after each of its issues.
    groups: [Vec<u32>; GROUPS],
    completions: Vec<Completion>,
    /// By segment, and one for the end.
    starts: Vec<Start>,
    calls: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Start {
    issues: u32,
    completions: u32,
    grouped: [u32; GROUPS],
}

struct Issue {
    /// The first effect at or after it.
    at: u32,
    is_memory_operation: bool,
    events: Events,
    /// The number of issues in its group, up to and including it.
    rank: u32,
    next_completion: u32,
}

/// A wait, or something else that completes operations.
struct Completion {
    /// The first effect after it.
    at: u32,
    grouped: [u32; GROUPS],
    /// It completes the operations of this age and older that have any of `covers`.
    count: u8,
    covers: Events,
    is_implied: bool,
}

/// How far an operation gets by the end of a segment. `at` is the first effect at which it is complete.
#[derive(Clone, Copy)]
pub(super) enum Progress {
    InFlight {
        age: u8,
    },
    Complete {
        at: u32,
    },
    /// Complete, though not by a wait on its counter.
    Implied {
        at: u32,
    },
}

impl Timeline {
    pub(super) fn new(
        product: &Product,
        counter_events: &CounterEvents,
        rule: &'static CounterRule,
    ) -> Timeline {
        let mut timeline = Timeline {
            rule,
            saturates: counter_events.side == AFTER && !Counters::COPIES.contains(rule.counter),
            issues: Vec::new(),
            completions: Vec::new(),
            groups: Default::default(),
            starts: vec![Start::default()],
            calls: counter_events.calls.clone(),
        };
        for segment in 0..product.segments.len() {
            let mut pending = counter_events.pending[segment];
            for event in counter_events.get_segment_events(segment) {
                timeline.add(event, pending);
                pending = event.apply(pending);
            }
            let (issues, completions) = (timeline.issues.len() as u32, timeline.completions.len() as u32);
            timeline.starts.push(Start { issues, completions, grouped: timeline.get_group_counts() });
        }
        timeline
    }

    #[inline]
    fn add(&mut self, event: &CounterEvent, pending: Events) {
        let rule = self.rule;
        if rule.counter == Counter::X {
            self.add_implied(event, pending);
        }
        if let Some(count) = event.wait.get(rule.counter) {
            let completion = self.create_implied(event, count, rule.events);
            self.completions.push(Completion { is_implied: false, ..completion });
        }
        if event.events.intersects(rule.events) {
            let rank = self.find_group(event.events).map_or(0, |group| {
                self.groups[group].push(event.at);
                self.groups[group].len() as u32
            });
            self.issues.push(Issue {
                at: event.at,
                is_memory_operation: event.is_memory_operation,
                events: event.events,
                rank,
                next_completion: self.completions.len() as u32,
            });
        }
    }

    /// Copies keep their order and their waits, so a count means the same in both functions whatever is mixed.
    fn find_group(&self, events: Events) -> Option<usize> {
        if Counters::COPIES.contains(self.rule.counter) {
            return Some(0);
        }
        self.rule.in_order.iter().take(GROUPS).position(|group| group.contains(events & self.rule.events))
    }

    fn get_group_counts(&self) -> [u32; GROUPS] {
        self.groups.each_ref().map(|group| group.len() as u32)
    }

    /// An operation that is complete has been translated, and a switch of path ends the other's translations.
    fn add_implied(&mut self, event: &CounterEvent, pending: Events) {
        let mut ended = get_displaced_translations(event.events, event.wait) & pending;
        match event.wait.get(Counter::Load) {
            Some(count) if !pending.intersects(STORES) => {
                self.completions.push(self.create_implied(event, count, Events::VECTOR_TRANSLATION));
            }
            Some(0) => ended |= LOADS,
            _ => {}
        }
        if event.wait.get(Counter::Store) == Some(0) {
            ended |= STORES;
        }
        if !ended.is_empty() {
            self.completions.push(self.create_implied(event, 0, ended));
        }
    }

    fn create_implied(&self, event: &CounterEvent, count: u8, covers: Events) -> Completion {
        Completion { at: event.at, grouped: self.get_group_counts(), count, covers, is_implied: true }
    }

    fn issues_in(&self, segment: usize) -> Range<usize> {
        self.starts[segment].issues as usize..self.starts[segment + 1].issues as usize
    }

    fn completions_in(&self, segment: usize) -> Range<usize> {
        self.starts[segment].completions as usize..self.starts[segment + 1].completions as usize
    }

    pub(super) fn ends_in_call(&self, segment: usize) -> bool {
        self.calls[segment]
    }

    /// A callee drains most counters, and the jump to it ends every address translation.
    pub(super) fn is_drained_after(&self, segment: usize) -> bool {
        let counter = self.rule.counter;
        self.calls[segment] && (Counters::DRAINED_BY_CALLS.contains(counter) || counter == Counter::X)
    }

    /// The issue and the effect of each memory operation in a segment.
    pub(super) fn iter_memory_operations(&self, segment: usize) -> impl Iterator<Item = (usize, usize)> {
        let issues = self.issues_in(segment).filter(|&issue| self.issues[issue].is_memory_operation);
        issues.map(|issue| (issue, self.issues[issue].at as usize))
    }

    /// The issue of each of `count` effects that is a memory operation on this counter.
    pub(super) fn issues_by_effect(&self, count: usize) -> Vec<Option<u32>> {
        let mut by_effect = vec![None; count];
        for (issue, index) in self.issues.iter().zip(0..).filter(|(issue, _)| issue.is_memory_operation) {
            by_effect[issue.at as usize] = Some(index);
        }
        by_effect
    }

    pub(super) fn follow_issue(&self, segment: usize, index: usize) -> Progress {
        let issue = &self.issues[index];
        self.follow(segment, issue.events, issue.next_completion as usize, |_| issue.rank.into())
    }

    pub(super) fn follow_arrival(&self, segment: usize, age: u8, events: Events) -> Progress {
        let base_rank = |group: usize| i64::from(self.starts[segment].grouped[group]) - i64::from(age);
        self.follow(segment, events, self.completions_in(segment).start, base_rank)
    }

    /// An operation's age is the number of younger ones that must finish after it: those of its group. `base_rank`
    /// gives the number of issues in that group at which the age is zero.
    fn follow(
        &self,
        segment: usize,
        events: Events,
        first_completion: usize,
        base_rank: impl Fn(usize) -> i64,
    ) -> Progress {
        let base = self.find_group(events).map(|group| (group, base_rank(group)));
        let age_at = |grouped: [u32; GROUPS]| {
            base.map_or(0, |(group, base_rank)| {
                (i64::from(grouped[group]) - base_rank).min(self.rule.max.into()) as u8
            })
        };
        let overflows = |grouped| self.saturates && age_at(grouped) == self.rule.max;
        let completion = self.completions[first_completion..self.completions_in(segment).end]
            .iter()
            .take_while(|completion| !overflows(completion.grouped))
            .find(|completion| {
                age_at(completion.grouped) >= completion.count && completion.covers.intersects(events)
            });
        let at_end = self.starts[segment + 1].grouped;
        match (completion, base) {
            (Some(&Completion { at, is_implied: true, .. }), _) => Progress::Implied { at },
            (Some(wait), _) => Progress::Complete { at: wait.at },
            (None, Some((group, base_rank))) if overflows(at_end) => Progress::Implied {
                at: self.groups[group][(base_rank + i64::from(self.rule.max) - 1) as usize],
            },
            (None, _) => Progress::InFlight { age: age_at(at_end) },
        }
    }
}
