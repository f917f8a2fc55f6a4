//! A scoreboard, as in LLVM's `SIInsertWaitcnts`: what is in flight on each wait counter, and which registers it
//! accesses.
//!
//! Each operation gets the next score on its counters. A register has the score of the last operation that accesses it,
//! so the least strict count for it is the number of scores assigned since.

mod snapshot;
mod track;

use wavesmith_isa::{
    Access, AccessMode, Counter, CounterRule, Counters, Events, Features, HwField, Instruction, Subtarget,
    Traits, Unit, Wait, set_bits,
};

use crate::body::{Body, Op};
use crate::ordering::Level;
pub(crate) use snapshot::Snapshot;
use track::Track;

/// The counters that assign scores to operations.
const COUNTERS: usize = Counter::VmVsrc as usize + 1;
const TRANSLATIONS: Events = Events::VECTOR_TRANSLATION.union(Events::SCALAR_TRANSLATION);
const EVENTS: usize = u32::BITS as usize;

pub(crate) struct Scoreboard {
    subtarget: &'static Subtarget,
    queues: [Queue; COUNTERS],
    /// The registers that operations on each counter will write.
    results: [Track; COUNTERS],
    /// The registers that they have yet to read.
    sources: [Track; COUNTERS],
    /// The counters with anything outstanding.
    busy: Counters,
    pending: Events,
    /// The last score of each pending event.
    latest: [u32; EVENTS],
    flags: Flags,
    /// Stores were in flight after the last operation. Waits between two operations have no order among
    /// themselves, so one for those stores does not help another to end translations.
    had_stores: bool,
}

/// Facts that hold if they hold on any path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Flags {
    expert_mode: bool,
    /// An LDS access has issued since the last wait on its counter.
    lds_unwaited: bool,
    /// A translation is pending whose operation neither `loadcnt` nor `storecnt` counts.
    stray_translation: bool,
}

#[derive(Default)]
struct Queue {
    rule: Option<&'static CounterRule>,
    /// Every score up to this one is complete.
    completed: u32,
    /// The input positions of the operations that got a score in this block.
    positions: Vec<u32>,
}

/// An operation in flight that an instruction must wait for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub counter: Counter,
    pub score: u32,
    pub unit: Unit,
}

impl Scoreboard {
    pub(crate) fn new(subtarget: &'static Subtarget) -> Scoreboard {
        Scoreboard {
            subtarget,
            queues: std::array::from_fn(|index| Queue {
                rule: subtarget.counter(Counter::ALL[index]),
                ..Queue::default()
            }),
            results: Default::default(),
            sources: Default::default(),
            busy: Counters::NONE,
            pending: Events::empty(),
            latest: [0; EVENTS],
            flags: Flags::default(),
            had_stores: false,
        }
    }

    pub(crate) fn busy(&self) -> Counters {
        self.busy
    }

    pub(crate) fn pending(&self) -> Events {
        self.pending
    }

    pub(crate) fn lds_unwaited(&self) -> bool {
        self.flags.lds_unwaited
    }

    pub(crate) fn last_score(&self, counter: Counter) -> u32 {
        self.queues[counter as usize].last_score()
    }

    pub(crate) fn is_complete(&self, counter: Counter, score: u32) -> bool {
        score <= self.queues[counter as usize].completed
    }

    pub(crate) fn outstanding(&self, counter: Counter) -> u32 {
        self.last_score(counter) - self.queues[counter as usize].completed
    }

    /// The input position of the operation with this score, if it is in this block.
    pub(crate) fn position(&self, counter: Counter, score: u32) -> Option<u32> {
        let index = score.checked_sub(Level::LAST_INHERITED + 1)?;
        Some(self.queues[counter as usize].positions[index as usize])
    }

    /// The level that ends at `score`, while operations run in the input's order.
    pub(crate) fn level(&self, counter: Counter, score: u32) -> Level {
        self.position(counter, score).map_or(Level::inherited(score), Level::through)
    }

    /// The youngest score that `level` covers, or one that needs the same wait.
    pub(crate) fn score(&self, counter: Counter, level: Level) -> u32 {
        let queue = &self.queues[counter as usize];
        let is_too_old = |score: u32| score + Level::LAST_INHERITED < queue.last_score();
        let local_scores = (Level::LAST_INHERITED + 1..queue.last_score() + 1).rev();
        let youngest = local_scores.zip(queue.positions.iter().rev()).find(|&(score, &position)| {
            level.covers(position) || score <= queue.completed || is_too_old(score)
        });
        youngest.map_or(level.inherited_score(), |(score, _)| score)
    }

    /// The least strict count that completes `score`.
    pub(crate) fn count(&self, counter: Counter, score: u32) -> u8 {
        let queue = &self.queues[counter as usize];
        match queue.rule {
            Some(rule) if rule.is_ordered(self.pending) => {
                (queue.last_score() - score).min(u32::from(rule.max) - 1) as u8
            }
            _ => 0,
        }
    }

    /// Visits the pending memory results that `op` touches or awaits.
    #[inline]
    pub(crate) fn for_each_pending_result(&self, op: &Op, accesses: &[Access], mut visit: impl FnMut(Need)) {
        for counter in self.busy.and(Counters::COMPLETIONS).iter() {
            let track = &self.results[counter as usize];
            if track.is_empty() {
                continue;
            }
            let queues_behind = || {
                op.cost.counters.contains(counter) && self.rule(counter).is_ordered(self.pending | op.events)
            };
            let overwrites_in_order = counter == Counter::Load
                && self.subtarget.has(Features::IN_ORDER_LOAD_WRITES)
                && queues_behind();
            for access in accesses {
                if !(overwrites_in_order && access.mode == AccessMode::Write) {
                    self.visit_holder(track, counter, access, &mut visit);
                }
            }
            // DS operations need no wait between them, and nor do copies of one kind.
            if !(op.is(Traits::DS) && counter == Counter::Ds || op.is_copy() && queues_behind()) {
                for unit in op.awaits.units() {
                    let holder =
                        track.youngest(unit.alone()).filter(|&(score, _)| !self.is_complete(counter, score));
                    holder.into_iter().for_each(|(score, unit)| visit(Need { counter, score, unit }));
                }
            }
        }
    }

    /// Visits the operations that still hold a register of `op` for a reason other than a memory result.
    #[inline]
    pub(crate) fn for_each_holder(&self, op: &Op, accesses: &[Access], mut visit: impl FnMut(Need)) {
        let written = || accesses.iter().filter(|access| access.mode.writes());
        for counter in [Counter::X, Counter::Export] {
            // Vector memory instructions are translated in order, so one cannot spoil another's replay.
            if self.busy.contains(counter) && !(counter == Counter::X && op.is(Traits::VMEM)) {
                written().for_each(|access| {
                    self.visit_holder(&self.sources[counter as usize], counter, access, &mut visit)
                });
            }
        }
        if !self.flags.expert_mode {
            return;
        }
        if self.busy.contains(Counter::VaVdst) && op.is(Traits::VMEM | Traits::DS) {
            let index = Counter::VaVdst as usize;
            accesses.iter().for_each(|access| {
                self.visit_holder(&self.results[index], Counter::VaVdst, access, &mut visit)
            });
            written().for_each(|access| {
                self.visit_holder(&self.sources[index], Counter::VaVdst, access, &mut visit)
            });
        }
        if self.busy.contains(Counter::VmVsrc) {
            for access in written().filter(|access| self.has_incomplete_reader(access)) {
                self.visit_holder(
                    &self.sources[Counter::VmVsrc as usize],
                    Counter::VmVsrc,
                    access,
                    &mut visit,
                );
            }
        }
    }

    #[inline]
    fn visit_holder(&self, track: &Track, counter: Counter, access: &Access, visit: &mut impl FnMut(Need)) {
        if let Some((score, unit)) = track.youngest(access.units)
            && !self.is_complete(counter, score)
        {
            visit(Need { counter, score, unit });
        }
    }

    /// An operation that has completed has read its sources. One that never completes might not have.
    fn has_incomplete_reader(&self, access: &Access) -> bool {
        self.results[Counter::VmVsrc as usize].youngest(access.units).is_some()
            || self.busy.and(Counters::COMPLETIONS).iter().any(|counter| {
                let reader = self.sources[counter as usize].youngest(access.units);
                reader.is_some_and(|(score, _)| !self.is_complete(counter, score))
            })
    }

    pub(crate) fn apply(&mut self, wait: Wait) {
        for (counter, count) in wait.iter().take_while(|&(counter, _)| (counter as usize) < COUNTERS) {
            self.wait_for(counter, count);
        }
    }

    pub(crate) fn wait_for(&mut self, counter: Counter, count: u8) {
        if counter == Counter::Ds {
            self.flags.lds_unwaited = false;
        }
        if !self.busy.contains(counter) || (count > 0 && !self.rule(counter).is_ordered(self.pending)) {
            return;
        }
        self.retire(counter, count);
        let translations = self.pending & TRANSLATIONS;
        let only_loads = !self.had_stores && !self.flags.stray_translation;
        match counter {
            Counter::Km => self.end_translations(Events::SCALAR_TRANSLATION),
            Counter::Load if translations == Events::VECTOR_TRANSLATION && only_loads => {
                self.retire(Counter::X, count)
            }
            _ => {}
        }
    }

    /// Past a join both kinds may be pending, one on each path. Then only the other kind's order is regained.
    fn end_translations(&mut self, kind: Events) {
        if self.pending & TRANSLATIONS == kind {
            self.retire(Counter::X, 0);
        }
        self.pending.remove(kind);
    }

    fn retire(&mut self, counter: Counter, count: u8) {
        let events = self.pending & self.rule(counter).events;
        let queue = &mut self.queues[counter as usize];
        queue.completed = queue.completed.max(queue.last_score() - u32::from(count));
        for event in set_bits(events.bits()).filter(|&event| self.latest[event] <= queue.completed) {
            self.pending.remove(Events::from_bits_retain(1 << event));
        }
        if queue.completed == queue.last_score() {
            self.busy = self.busy.without(Counters::of(counter));
            self.results[counter as usize].clear();
            self.sources[counter as usize].clear();
            self.flags.stray_translation &= counter != Counter::X;
        }
    }

    #[inline]
    pub(crate) fn issue(&mut self, body: &Body, op: &Op, instruction: &Instruction, accesses: &[Access]) {
        if op.is(Traits::SET_HWREG) && instruction.writes_field(HwField::SchedulingMode, body.target.arch) {
            self.flags.expert_mode = may_enter_expert_mode(instruction, body.target.arch);
        }
        if op.cost.counters != Counters::NONE {
            self.assign_scores(op, accesses);
        }
        self.had_stores = self.busy.contains(Counter::Store);
    }

    fn assign_scores(&mut self, op: &Op, accesses: &[Access]) {
        let counters = op.cost.counters;
        if counters.contains(Counter::X) {
            // The hardware drains translations when it switches between scalar and vector memory.
            self.end_translations(TRANSLATIONS - op.events);
            let is_counted = [Counter::Load, Counter::Store, Counter::Km]
                .iter()
                .any(|&counter| counters.contains(counter));
            self.flags.stray_translation |= !is_counted;
        }
        self.flags.lds_unwaited |= counters.contains(Counter::Ds) && op.touches_lds();
        self.busy = self.busy.or(counters);
        for counter in counters.iter() {
            let index = counter as usize;
            if op.is_skippable {
                // It may never be counted, so it makes no earlier result older.
                let completed = self.queues[index].completed;
                self.results[index].increment_scores(completed);
                for event in set_bits((self.pending & self.rule(counter).events).bits()) {
                    self.latest[event] += 1;
                }
            }
            self.queues[index].positions.push(op.position);
            let score = self.queues[index].last_score();
            let events = op.events & self.rule(counter).events;
            self.pending |= events;
            set_bits(events.bits()).for_each(|event| self.latest[event] = score);
            self.hold_registers(op, accesses, counter, score);
        }
    }

    fn hold_registers(&mut self, op: &Op, accesses: &[Access], counter: Counter, score: u32) {
        let (results, sources) = (&mut self.results[counter as usize], &mut self.sources[counter as usize]);
        let reads_late = op.cost.counters.contains(Counter::VmVsrc) || counter == Counter::Export;
        let never_completes = op.cost.counters.and(Counters::COMPLETIONS) == Counters::NONE;
        for access in accesses {
            let is_vector = access.units.first.is_vector();
            let is_source = matches!(access.mode, AccessMode::Read | AccessMode::ReadWrite);
            let (as_result, as_source) = match counter {
                Counter::X => (false, is_source),
                Counter::VaVdst => {
                    (is_vector && access.mode.writes(), is_vector && access.mode == AccessMode::Read)
                }
                Counter::VmVsrc => (is_vector && is_source && never_completes, is_vector && is_source),
                _ => (access.mode.writes(), is_vector && is_source && reads_late),
            };
            if as_result {
                results.hold(access.units, score);
            }
            if as_source {
                sources.hold(access.units, score);
            }
        }
        if counter.counts_completions() {
            op.holds.units().for_each(|unit| results.hold(unit.alone(), score));
        }
    }

    fn rule(&self, counter: Counter) -> &'static CounterRule {
        self.queues[counter as usize].rule.expect("only the target's counters are raised")
    }
}

impl Queue {
    fn last_score(&self) -> u32 {
        Level::LAST_INHERITED + self.positions.len() as u32
    }
}

/// Whether a write of the scheduling mode might select expert mode.
pub(crate) fn may_enter_expert_mode(setreg: &Instruction, arch: wavesmith_isa::Arch) -> bool {
    let written = setreg.hwreg().zip(setreg.hwreg_value());
    let mode = written.and_then(|(hwreg, value)| hwreg.written_value(value, HwField::SchedulingMode, arch));
    mode != Some(0)
}
