//! The least strict waits that make an order safe, across joins and loops.

use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit, FunctionKind, Reason};
use wavesmith_isa::{Counter, Counters, Events, MemoryKind, Scope, SyncKind, Traits, Unit, Wait};

use crate::body::{Body, Op, OpId, OpKind};
use crate::dataflow;
use crate::layout::{Gap, Layout};
use crate::ordering::Hazards;
use crate::scoreboard::{Need, Scoreboard, Snapshot};

pub(super) fn add_waits(body: &Body, layout: &mut Layout) {
    let Layout { sequence, gaps, reasons, .. } = layout;
    let mut waiter = Waiter { body, board: Scoreboard::new(body.subtarget), wait: Wait::NONE, reason: None };
    dataflow::forward_within(
        &body.flow,
        sequence.block_numbers(),
        |block| Snapshot::at_entry(body, block),
        |block, entry| {
            waiter.board.enter_block(entry);
            waiter.run(block, sequence.block(block), &mut gaps[sequence.range(block)], reasons);
            waiter.board.leave_block(body, block)
        },
    );
}

struct Waiter<'a> {
    body: &'a Body<'a>,
    board: Scoreboard,
    /// What the next operation waits for, and the first reason for it.
    wait: Wait,
    reason: Option<Reason>,
}

impl Waiter<'_> {
    fn run(&mut self, block: BlockId, ops: &[OpId], gaps: &mut [Gap], reasons: &mut Vec<Reason>) {
        let body = self.body;
        let is_callable = body.input.kind == FunctionKind::Callable;
        let mut is_entering = is_callable && block == BlockId::ENTRY;
        let call = block.0.checked_sub(1).map(BlockId).filter(|&call| body.flow.exit(call) == Exit::Call);
        let mut undrained = call.and_then(|call| body.undrained_by_call.get(call.index()).copied());
        let mut previous = None;
        // What the kept waits right before the next operation already give it.
        let mut just_waited = Wait::NONE;
        for (index, (&id, gap)) in ops.iter().zip(gaps).enumerate() {
            let op = &body[id];
            if op.kind == OpKind::Kept(SyncKind::Wait) {
                let kept = body.inst(id).wait().unwrap_or(Wait::NONE);
                self.board.apply(kept);
                just_waited = just_waited.merge(kept);
                continue;
            }
            if std::mem::take(&mut is_entering) {
                self.drain(Counters::DRAINED_BY_CALLS, "the caller may have left operations in flight");
            }
            if let Some(counters) = undrained.take() {
                self.drain(counters, "the callee may have left operations in flight");
            }
            if is_callable && index + 1 == ops.len() && body.flow.exit(block) == Exit::Leaves {
                self.drain(Counters::DRAINED_BY_CALLS, "a function returns with nothing in flight");
            }
            if op.has_guard || previous.is_some_and(|previous: OpId| body[previous].has_guard) {
                self.wait_for_guards(previous, id, just_waited);
            }
            if self.board.busy() != Counters::NONE {
                self.wait_before(op, id);
            }
            gap.wait = std::mem::replace(&mut self.wait, Wait::NONE);
            if let Some(reason) = self.reason.take() {
                gap.wait_reason = reasons.len() as u32;
                reasons.push(reason);
            }
            self.board.issue(body, op, body.inst(id), body.accesses(id));
            (previous, just_waited) = (Some(id), Wait::NONE);
        }
    }

    fn wait_for_guards(&mut self, previous: Option<OpId>, next: OpId, just_waited: Wait) {
        let guard_of = |id: OpId| self.body.inst(id).guard(self.body.target);
        let after = previous.and_then(guard_of).map(|guard| (guard.name, guard.wait_after));
        let before = guard_of(next).map(|guard| (guard.name, guard.wait_before));
        for (name, wait) in after.into_iter().chain(before).filter(|&(_, wait)| !just_waited.implies(wait)) {
            wait.iter().for_each(|(counter, count)| self.wait_for(counter, count, Reason::plain(name)));
        }
    }

    /// Completions come first, since they may release source registers too.
    fn wait_before(&mut self, op: &Op, id: OpId) {
        let accesses = self.body.accesses(id);
        let mut needs = Needs::default();
        self.board.for_each_pending_result(op, accesses, |need| needs.add(need));
        self.meet(&mut needs);
        for (counter, level) in self.body.levels(op).into_iter().flat_map(|levels| levels.iter()) {
            self.complete(counter, self.board.score(counter, level), "keeps the memory ordering", None);
        }
        if op.is(Traits::BARRIER_SIGNAL)
            && self.board.lds_unwaited()
            && self.board.busy().contains(Counter::Ds)
        {
            self.state_lds_in_flight();
        }
        if op.is(Traits::VMEM | Traits::MESSAGE) {
            self.drain(
                self.drained_before(op, id),
                "this access must not overtake or replay with earlier ones",
            );
        }
        if op.is(Traits::PREFETCH_CODE) && self.board.pending().contains(Events::VECTOR_TRANSLATION) {
            self.drain(Counters::of(Counter::X), "a code prefetch must not be replayed with vector accesses");
        }
        if op.is(Traits::BOUNDARY) && self.body.inst(id).sleeps_until_woken() {
            self.drain(Counters::of(Counter::X), "nothing replays during an endless sleep");
        }
        self.board.for_each_holder(op, accesses, |need| needs.add(need));
        self.meet(&mut needs);
    }

    fn drained_before(&self, op: &Op, id: OpId) -> Counters {
        let (inst, target) = (self.body.inst(id), self.body.target);
        // Assembly does not say what is volatile, but system scope is how compilers write it.
        let is_volatile = matches!(op.memory_kind(), Some(MemoryKind::Load | MemoryKind::Store))
            && inst.scope() == Scope::System;
        let loses_scratch =
            inst.releases_vgprs(target) && self.board.pending().contains(Events::SCRATCH_STORE);
        let extra = [(is_volatile, Counter::X), (loses_scratch, Counter::Store)];
        let extra = extra.into_iter().filter_map(|(applies, counter)| applies.then_some(counter)).collect();
        inst.drain_before(target).map_or(Counters::NONE, |wait| wait.counters()).or(extra)
    }

    #[inline]
    fn meet(&mut self, needs: &mut Needs) {
        while let Some(need) = needs.0.pop() {
            let (summary, register) = match need.counter {
                _ if Hazards::of_unit(need.unit).is_some() => {
                    ("an earlier memory operation must complete first", None)
                }
                Counter::X => ("a replay would read the register again", Some(need.unit)),
                Counter::VaVdst => ("in expert mode, memory does not wait for the VALU", Some(need.unit)),
                Counter::VmVsrc => {
                    ("in expert mode, memory may still be reading the register", Some(need.unit))
                }
                _ => ("the result is still in flight", Some(need.unit)),
            };
            self.complete(need.counter, need.score, summary, register);
        }
    }

    fn complete(&mut self, counter: Counter, score: u32, summary: &'static str, register: Option<Unit>) {
        if !self.board.is_complete(counter, score) {
            let position = self.board.position(counter, score);
            let producer =
                position.and_then(|position| self.body.input.code.get(position as usize)?.origin.source());
            self.wait_for(counter, self.board.count(counter, score), Reason { summary, register, producer });
        }
    }

    fn drain(&mut self, counters: Counters, summary: &'static str) {
        for counter in counters.iter() {
            if self.board.busy().contains(counter) {
                self.wait_for(counter, 0, Reason::plain(summary));
            }
        }
    }

    /// LDS operations that cross a barrier with no wait before it would read as an oversight.
    fn state_lds_in_flight(&mut self) {
        let last_complete = self.board.last_score(Counter::Ds) - self.board.outstanding(Counter::Ds);
        let count = self.board.count(Counter::Ds, last_complete);
        self.wait_for(
            Counter::Ds,
            count,
            Reason::plain("the input leaves LDS operations in flight across the barrier"),
        );
    }

    fn wait_for(&mut self, counter: Counter, count: u8, reason: Reason) {
        if !self.body.rebuild.derives.waits.contains(counter) {
            return;
        }
        self.board.wait_for(counter, count);
        self.wait = self.wait.and(counter, count);
        self.reason.get_or_insert(reason);
    }
}

/// The youngest need on each counter.
#[derive(Default)]
struct Needs(SmallVec<Need, 4>);

impl Needs {
    fn add(&mut self, need: Need) {
        match self.0.iter_mut().find(|other| other.counter == need.counter) {
            Some(other) if other.score < need.score => *other = need,
            Some(_) => {}
            None => self.0.push(need),
        }
    }
}
