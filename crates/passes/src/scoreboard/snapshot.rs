//! The scoreboard between blocks: sparse, in ages, and joinable.

use wavesmith_ir::{BlockId, Exit, FunctionKind};
use wavesmith_isa::{Counter, Counters, Events, Unit, set_bits};

use super::{COUNTERS, EVENTS, Flags, Scoreboard};
use crate::body::Body;
use crate::dataflow::State;
use crate::ordering::Level;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Snapshot {
    /// The most operations in flight on any path.
    outstanding: [u8; COUNTERS],
    /// The fewest younger operations behind each event on any path; `u8::MAX` if it is not pending.
    event_ages: [u8; EVENTS],
    /// Sorted, with one entry for each place.
    marks: Vec<Mark>,
    flags: Flags,
}

/// One held register: its counter, its hold and its unit, which are its place, and then its age. They are packed,
/// since a deep nest of loops compares very many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Mark(u32);

#[derive(Clone, Copy)]
enum Hold {
    Result,
    Source,
}

impl Mark {
    fn new(counter: Counter, hold: Hold, unit: Unit, age: u8) -> Mark {
        Mark((counter as u32) << 25 | (hold as u32) << 24 | u32::from(unit.0) << 8 | u32::from(age))
    }

    fn place(self) -> u32 {
        self.0 >> 8
    }

    /// The counter's index, and the rest.
    fn parts(self) -> (usize, Hold, Unit, u8) {
        let hold = if self.0 >> 24 & 1 == 0 { Hold::Result } else { Hold::Source };
        ((self.0 >> 25) as usize, hold, Unit(self.place() as u16), self.0 as u8)
    }
}

/// More operations than any counter can tell apart.
const UNBOUNDED: u8 = Level::LAST_INHERITED as u8;

impl Snapshot {
    /// The state at the top of a block that no edge reaches.
    pub(crate) fn at_entry(body: &Body, block: BlockId) -> Snapshot {
        let mut snapshot = Snapshot {
            outstanding: [0; COUNTERS],
            event_ages: [u8::MAX; EVENTS],
            marks: Vec::new(),
            flags: Flags {
                expert_mode: body.uses_expert_mode
                    && (block != BlockId::ENTRY || body.rebuild.starts_in_expert_mode),
                ..Flags::default()
            },
        };
        if body.input.kind == FunctionKind::Callable && block == BlockId::ENTRY {
            snapshot.assume_anything_on(body, Counters::COMPLETIONS);
            if body.uses_expert_mode {
                snapshot.assume_anything_on(body, Counters::WAIT_ALU);
                let vgprs = (0..body.subtarget.vgprs).map(|index| Unit(Unit::FIRST_VGPR.0 + index));
                for (counter, hold) in [
                    (Counter::VaVdst, Hold::Result),
                    (Counter::VmVsrc, Hold::Result),
                    (Counter::VmVsrc, Hold::Source),
                ] {
                    snapshot.marks.extend(vgprs.clone().map(|unit| Mark::new(counter, hold, unit, 0)));
                }
            }
        }
        snapshot
    }

    fn assume_anything_on(&mut self, body: &Body, counters: Counters) {
        for rule in body.subtarget.counters.iter().filter(|rule| counters.contains(rule.counter)) {
            if let Some(outstanding) = self.outstanding.get_mut(rule.counter as usize) {
                *outstanding = UNBOUNDED;
                set_bits(rule.events.bits()).for_each(|event| self.event_ages[event] = 0);
            }
        }
    }
}

impl State for Snapshot {
    fn join(&mut self, other: &Snapshot, round: u32) -> bool {
        let before = (self.outstanding, self.event_ages, self.flags);
        for (own_count, &other_count) in self.outstanding.iter_mut().zip(&other.outstanding) {
            if other_count > *own_count {
                // A count that grows on every iteration would otherwise take one round for each step.
                *own_count = if round >= 2 { UNBOUNDED } else { other_count };
            }
        }
        self.event_ages = std::array::from_fn(|event| self.event_ages[event].min(other.event_ages[event]));
        self.flags.expert_mode |= other.flags.expert_mode;
        self.flags.lds_unwaited |= other.flags.lds_unwaited;
        self.flags.stray_translation |= other.flags.stray_translation;
        join_marks(&mut self.marks, &other.marks) || before != (self.outstanding, self.event_ages, self.flags)
    }
}

/// Keeps the least age for each place, and says whether that changed anything.
fn join_marks(marks: &mut Vec<Mark>, others: &[Mark]) -> bool {
    let (known, mut next, mut is_younger) = (marks.len(), 0, false);
    for &other in others {
        while next < known && marks[next].place() < other.place() {
            next += 1;
        }
        match marks[..known].get_mut(next).filter(|mark| mark.place() == other.place()) {
            Some(mark) => (is_younger, *mark) = (is_younger || other < *mark, other.min(*mark)),
            None => marks.push(other),
        }
    }
    if marks.len() > known {
        marks.sort();
    }
    is_younger || marks.len() > known
}

impl Scoreboard {
    pub(crate) fn enter_block(&mut self, snapshot: &Snapshot) {
        let score = |age: u8| Level::LAST_INHERITED - u32::from(age);
        self.busy = Counters::NONE;
        for (index, queue) in self.queues.iter_mut().enumerate() {
            queue.positions.clear();
            queue.completed = score(snapshot.outstanding[index]);
            self.results[index].clear();
            self.sources[index].clear();
            if snapshot.outstanding[index] > 0 {
                self.busy = self.busy.or(Counters::of(Counter::ALL[index]));
            }
        }
        self.pending = Events::empty();
        for (event, &age) in snapshot.event_ages.iter().enumerate().filter(|&(_, &age)| age != u8::MAX) {
            self.pending |= Events::from_bits_retain(1 << event);
            self.latest[event] = score(age);
        }
        for (counter, hold, unit, age) in snapshot.marks.iter().map(|mark| mark.parts()) {
            [&mut self.results, &mut self.sources][hold as usize][counter].hold(unit.alone(), score(age));
        }
        self.flags = snapshot.flags;
        self.had_stores = self.busy.contains(Counter::Store);
    }

    /// The state that the block's successors start from.
    pub(crate) fn leave_block(&mut self, body: &Body, block: BlockId) -> Snapshot {
        let calls = body.flow.exit(block) == Exit::Call;
        let undrained = body.undrained_by_call.get(block.index()).copied().unwrap_or_default();
        let drained = Counters::DRAINED_BY_CALLS.without(undrained);
        if calls {
            drained.iter().for_each(|counter| self.wait_for(counter, 0));
        }
        let mut snapshot = Snapshot {
            outstanding: [0; COUNTERS],
            event_ages: [u8::MAX; EVENTS],
            marks: Vec::with_capacity(if self.busy == Counters::NONE { 0 } else { 64 }),
            flags: self.flags,
        };
        for counter in self.busy.iter() {
            let rule = self.rule(counter);
            let age = |score: u32| (self.last_score(counter) - score).min(u32::from(rule.max) - 1) as u8;
            snapshot.outstanding[counter as usize] = self.outstanding(counter).min(UNBOUNDED.into()) as u8;
            for event in set_bits((self.pending & rule.events).bits()) {
                snapshot.event_ages[event] = age(self.latest[event]);
            }
            for (hold, tracks) in [(Hold::Result, &self.results), (Hold::Source, &self.sources)] {
                let held =
                    tracks[counter as usize].iter().filter(|&(_, score)| !self.is_complete(counter, score));
                snapshot.marks.extend(held.map(|(unit, score)| Mark::new(counter, hold, unit, age(score))));
            }
        }
        if calls {
            snapshot.assume_anything_on(body, Counters::COMPLETIONS.without(drained));
        }
        snapshot
    }
}
