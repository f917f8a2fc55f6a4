//! Register dependences on outstanding operations: read after write, write after write and write after read.

use smallvec::SmallVec;
use wavesmith_isa::{Access, AccessMode, Counter, Events, Features, MemoryKind, Traits, Wait, set_bits};

use super::queues::QueueSet;
use super::scoreboard::{PendingEvent, ScoreTable, TableSet};
use super::transfer::{Inference, WaitChecker};
use super::violation::Violation;
use crate::hazards::rule::{self, Rule};

/// What an instruction with certain events does to the scoreboard.
#[derive(Clone, Copy, Default)]
pub(super) struct IssueEffect {
    queues: QueueSet,
    /// The tables that last until the operation is complete.
    pub(super) completions: TableSet,
    /// The tables for its vector results, its vector sources, and all its sources.
    vector_results: TableSet,
    vector_sources: TableSet,
    sources: TableSet,
}

/// The tables made so far, by what they mean for a later instruction.
#[derive(Default)]
pub(super) struct TableKinds {
    all: TableSet,
    writing: TableSet,
    /// VALU instructions stay interlocked among themselves.
    valu: TableSet,
}

impl WaitChecker<'_> {
    #[inline]
    pub(super) fn check_registers(&mut self, position: usize, events: Events) {
        if self.scoreboard.queues.get_busy() == 0 {
            return;
        }
        let is_valu = self.prepared.code[position].is(Traits::VALU);
        let tables = if is_valu { self.kinds.all & !self.kinds.valu } else { self.kinds.all };
        let accesses = &self.prepared.accesses[position];
        let blockers = [tables & self.kinds.writing, tables];
        let blocked_by = |access: &Access| blockers[usize::from(access.mode.writes())];
        if !accesses
            .iter()
            .any(|access| self.scoreboard.may_be_pending(access.units.indices(), blocked_by(access)))
        {
            return;
        }
        let mut pending_events = SmallVec::<(PendingEvent, &Access), 4>::new();
        for access in accesses {
            self.scoreboard.for_each_pending(access.units.indices(), blocked_by(access), |pending| {
                pending_events.push((pending, access))
            });
        }
        if !pending_events.is_empty() {
            self.report_pending(position, events, &mut pending_events);
        }
    }

    #[cold]
    fn report_pending(
        &mut self,
        position: usize,
        events: Events,
        pending_events: &mut SmallVec<(PendingEvent, &Access), 4>,
    ) {
        pending_events.retain(|(pending, access)| !self.is_write_ordered(position, events, *pending, access));
        let mut assumed_wait = Wait::NONE;
        for rule in [rule::MISSING_WAIT, rule::XCNT_SOURCE, rule::EXPERT_VA_VDST, rule::EXPERT_VM_VSRC] {
            // An earlier rule's wait may have ended these events too.
            let scoreboard = &mut self.scoreboard;
            pending_events.retain(|(pending, _)| {
                let mut is_pending = false;
                scoreboard.for_each_pending(pending.key..pending.key + 1, 1 << pending.table, |_| {
                    is_pending = true
                });
                is_pending
            });
            let own = pending_events
                .iter()
                .map(|(pending, _)| *pending)
                .filter(|pending| get_counter_rule(pending.counter) == rule);
            if let Some(violation) = Violation::from_pending(rule, position, own) {
                assumed_wait = assumed_wait.merge(violation.wait);
                self.violations.push(violation);
                self.apply_wait(assumed_wait);
            }
        }
    }

    /// Whether the hardware orders this instruction's write after the `pending` operation.
    fn is_write_ordered(
        &mut self,
        position: usize,
        events: Events,
        pending: PendingEvent,
        access: &Access,
    ) -> bool {
        let queue = self.scoreboard.get_table(pending.table).queue;
        if pending.counter == Counter::X {
            let is_translated_later = self.prepared.code[position].is(Traits::VMEM);
            if is_translated_later {
                self.scoreboard.queues.retire(1 << queue, pending.count);
            }
            // A prefetch that faults is dropped, not replayed.
            let producer = self.prepared.code[pending.producer].memory();
            return is_translated_later || producer.is_some_and(|memory| memory.kind == MemoryKind::Prefetch);
        }
        let overwrites = matches!(access.mode, AccessMode::Write | AccessMode::Merge);
        let queue_events = self.scoreboard.queues[queue].events;
        if !overwrites || !self.target.has(Features::IN_ORDER_LOAD_WRITES) {
            return false;
        }
        if (queue_events & events).contains(Events::LDS) {
            self.scoreboard.used_logical_inference = true;
            return self.inference == Inference::Logical;
        }
        // A flat load that went to memory is in order with later loads, and one that did not is on another queue.
        events.contains(Events::VECTOR_LOAD)
            && queue_events.intersects(Events::VECTOR_LOAD | Events::FLAT_LOAD)
    }

    /// Counts the instruction, and makes it pending on its registers.
    #[inline]
    pub(super) fn issue(&mut self, position: usize, events: Events) -> IssueEffect {
        let effect = match self.effects.get(&events) {
            Some(&effect) => effect,
            None => self.compute_effect(events),
        };
        let accesses = &self.prepared.accesses[position];
        if self.prepared.hidden_state.is_skippable(position) {
            self.scoreboard.queues.issue_skippable(effect.queues);
        } else {
            self.scoreboard.queues.issue(effect.queues);
        }
        let inst = &self.prepared.code[position];
        if inst.is(Traits::XDL) {
            if inst.issues_twice() {
                self.scoreboard.queues.issue(effect.queues);
            }
            self.scoreboard.set_anchor();
        }
        for access in accesses {
            let is_vector = access.units.first.is_vector();
            let mut tables = 0;
            if access.mode.writes() {
                if effect.vector_results != 0 {
                    // The interlock lets this write only after earlier VALU instructions are done with the register.
                    self.scoreboard.release(access.units.indices(), self.kinds.valu);
                }
                tables |= effect.completions | if is_vector { effect.vector_results } else { 0 };
            }
            if matches!(access.mode, AccessMode::Read | AccessMode::ReadWrite) {
                tables |= effect.sources | if is_vector { effect.vector_sources } else { 0 };
            }
            set_bits(tables)
                .for_each(|table| self.scoreboard.add_pending(table, access.units.indices(), position));
        }
        effect
    }

    #[cold]
    fn compute_effect(&mut self, events: Events) -> IssueEffect {
        let mut effect =
            IssueEffect { queues: self.scoreboard.queues.select_by_events(events), ..IssueEffect::default() };
        let completion =
            set_bits(effect.queues).find(|&queue| self.scoreboard.queues[queue].counter.counts_completions());
        let shared = set_bits(self.scoreboard.queues.shared).next();
        let is_outside_shared = shared.is_some() && effect.queues & self.scoreboard.queues.shared == 0;
        let is_logical = self.inference == Inference::Logical;
        for queue in set_bits(effect.queues & !self.scoreboard.queues.shared) {
            let counter = self.scoreboard.queues[queue].counter;
            let needs_anchor = counter == Counter::VaVdst && is_outside_shared;
            let mut table = |second_queue: Option<usize>, writes| {
                1 << self.scoreboard.intern_table(ScoreTable {
                    queue,
                    second_queue: second_queue.unwrap_or(queue),
                    writes,
                    needs_anchor,
                })
            };
            match counter {
                Counter::X => effect.sources |= table(completion.filter(|_| is_logical), false),
                Counter::VmVsrc => effect.vector_sources |= table(completion, false),
                Counter::VaVdst => {
                    let is_matrix = events.contains(Events::ALU_XDL);
                    effect.vector_results |= table(shared.filter(|_| is_logical || !is_matrix), true);
                    effect.vector_sources |= table(shared, false);
                }
                Counter::Export if events.contains(Events::EXPORT) => effect.sources |= table(None, false),
                _ => effect.completions |= table(None, true),
            }
        }
        let scoreboard = &self.scoreboard;
        self.kinds = TableKinds {
            all: scoreboard.select_tables(|_| true),
            writing: scoreboard.select_tables(|table| table.writes),
            valu: scoreboard.select_tables(|table| scoreboard.queues[table.queue].counter == Counter::VaVdst),
        };
        self.effects.insert(events, effect);
        effect
    }
}

fn get_counter_rule(counter: Counter) -> Rule {
    match counter {
        Counter::X => rule::XCNT_SOURCE,
        Counter::VaVdst => rule::EXPERT_VA_VDST,
        Counter::VmVsrc => rule::EXPERT_VM_VSRC,
        _ => rule::MISSING_WAIT,
    }
}
