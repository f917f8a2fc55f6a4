//! Reads the input's waits as statements about memory: what must be complete before each operation.
//!
//! The rules are those of `docs/what-a-listing-means.md`. The input is replayed on a scoreboard. Each wait is
//! deferred to the next memory operation, so that the registers in between still show which results they consume.

use std::collections::VecDeque;

use wavesmith_ir::{BlockId, Exit, FunctionKind};
use wavesmith_isa::{Counter, Counters, MemoryAccess, MemoryKind, Spaces, Traits, Wait};

use super::WrittenWaits;
use crate::body::{Body, Op, OpId};
use crate::dataflow;
use crate::layout::Sequence;
use crate::mobility::Mobility;
use crate::ordering::{Hazards, Level, Levels, ORDERING_COUNTERS};
use crate::scoreboard::{Need, Scoreboard, Snapshot};

pub(super) fn record(body: &mut Body, sequence: &Sequence, waits: &WrittenWaits, relax_waits: bool) {
    let inherited = footprints_by_counter(body, sequence);
    let mut board = Scoreboard::new(body.subtarget);
    let of_loads: Counters = [Counter::Load, Counter::Ds, Counter::Km].into_iter().collect();
    let never_waited = waits.0.iter().fold(of_loads, |rest, written| rest.without(written.wait.counters()));
    let mut seen = Seen::default();
    let mut found = vec![Vec::new(); body.input.blocks.len()];
    dataflow::forward(
        &body.flow,
        |block| Snapshot::at_entry(body, block),
        |block, entry| {
            board.enter_block(entry);
            let found = &mut found[block.index()];
            found.clear();
            seen.clear();
            let mut replay = Replay {
                body,
                board: &mut board,
                inherited: &inherited,
                relax_waits,
                never_waited,
                seen: &mut seen,
            };
            replay.run(block, sequence, waits, found);
            board.leave_block(body, block)
        },
    );
    for (id, levels) in found.into_iter().flatten() {
        body.set_levels(id, levels);
    }
}

/// What an operation from before a block may be, going by its counter.
fn footprints_by_counter(body: &Body, sequence: &Sequence) -> [Footprint; ORDERING_COUNTERS] {
    let mut footprints = [Footprint::default(); ORDERING_COUNTERS];
    for op in sequence.ops.iter().map(|&id| &body[id]) {
        for counter in op.cost.counters.and(Counters::COMPLETIONS).iter() {
            footprints[counter as usize].0 |= Footprint::of(body, op).0;
        }
    }
    let calls = body.input.block_ids().any(|block| body.flow.exit(block) == Exit::Call);
    if calls || body.input.kind == FunctionKind::Callable {
        footprints[Counter::Store as usize] =
            Footprint(Footprint::new(Spaces::all(), Spaces::all()).0 | Footprint::OBSERVABLE.0);
    }
    footprints
}

/// The kinds of memory traffic that later operations tell apart, as a bit set.
#[derive(Clone, Copy, Default)]
struct Footprint(u8);

impl Footprint {
    const KINDS: usize = 8;
    const COPY: Footprint = Footprint(1 << 6);
    /// Another wave may depend on when it is performed.
    const OBSERVABLE: Footprint = Footprint(1 << 7);

    fn new(reads: Spaces, writes: Spaces) -> Footprint {
        Footprint(reads.bits() | writes.bits() << 3)
    }

    fn of(body: &Body, op: &Op) -> Footprint {
        let access = op.memory.map_or(0, |memory| Footprint::new(memory.reads, memory.writes).0);
        let is_unobservable =
            op.is_spill || access == 0 && op.mobility == Mobility::Free || body.is_invariant_load(op);
        let copy = if op.is_copy() { Footprint::COPY.0 } else { 0 };
        Footprint(access | copy | if is_unobservable { 0 } else { Footprint::OBSERVABLE.0 })
    }

    fn kinds(self) -> impl Iterator<Item = usize> {
        (0..Footprint::KINDS).filter(move |kind| self.0 >> kind & 1 != 0)
    }
}

struct Replay<'a> {
    body: &'a Body<'a>,
    board: &'a mut Scoreboard,
    inherited: &'a [Footprint; ORDERING_COUNTERS],
    relax_waits: bool,
    /// The counters of loads for which the input wrote no wait at all.
    never_waited: Counters,
    seen: &'a mut Seen,
}

/// What the block has shown so far.
#[derive(Default)]
struct Seen {
    /// The waits since the last memory operation, not yet applied.
    held: Option<Wait>,
    /// The operations that no wait has covered yet, oldest first, by position.
    uncovered: [VecDeque<(u32, Footprint)>; ORDERING_COUNTERS],
    /// All that the input has completed.
    completed: Levels,
    /// The part of that with each kind of footprint.
    completed_kinds: [Levels; Footprint::KINDS],
    /// The address translations that the input has waited for.
    translated: Levels,
    /// What the block's own registers wait for, whatever its order.
    consumed: Levels,
    /// What a write-back has released.
    released: Levels,
}

impl Seen {
    fn clear(&mut self) {
        self.uncovered.iter_mut().for_each(VecDeque::clear);
        *self = Seen { uncovered: std::mem::take(&mut self.uncovered), ..Seen::default() };
    }
}

impl Replay<'_> {
    fn run(
        &mut self,
        block: BlockId,
        sequence: &Sequence,
        waits: &WrittenWaits,
        found: &mut Vec<(OpId, Levels)>,
    ) {
        let range = sequence.range(block);
        let mut waits = waits.before(range.clone());
        for index in range.clone() {
            while let Some((written, rest)) =
                waits.split_first().filter(|(written, _)| written.before == index)
            {
                self.seen.held = Some(self.seen.held.unwrap_or(Wait::NONE).merge(written.wait));
                waits = rest;
            }
            let id = sequence.ops[index];
            let op = &self.body[id];
            self.note_register_needs(op, id);
            if op.is_spill || op.memory.is_none() && op.mobility == Mobility::Free {
                continue;
            }
            self.settle_held_waits();
            let levels =
                if index + 1 == range.end { self.levels_at_exit(block) } else { self.levels_before(op) };
            if levels != Levels::NONE {
                found.push((id, levels));
            }
            self.issue(op, id);
        }
    }

    fn note_register_needs(&mut self, op: &Op, id: OpId) {
        let (board, consumed) = (&*self.board, &mut self.seen.consumed);
        board.for_each_pending_result(op, self.body.accesses(id), |Need { counter, score, unit }| {
            if Hazards::of_unit(unit).is_none() && score > Level::LAST_INHERITED {
                consumed.raise(counter, board.level(counter, score));
            }
        });
    }

    fn settle_held_waits(&mut self) {
        let Some(held) = self.seen.held.take() else { return };
        for (counter, count) in held.iter().take_while(|&(counter, _)| (counter as usize) < ORDERING_COUNTERS)
        {
            let score = self.board.last_score(counter) - u32::from(count);
            // Waits on the copy counters stay where they are, and say all that they mean themselves.
            if self.board.is_complete(counter, score) || Counters::COPIES.contains(counter) {
                continue;
            }
            let level = self.board.level(counter, score);
            if counter.counts_completions() {
                self.complete(counter, level);
            } else if !self.relax_waits {
                // Loads and stores share `xcnt` but not their order, so an earlier block's have no fixed ages on it.
                self.seen.translated.raise(counter, level.max(Level::inherited(Level::LAST_INHERITED)));
            }
        }
        self.board.apply(held);
    }

    fn complete(&mut self, counter: Counter, level: Level) {
        let Seen { completed, completed_kinds, uncovered, .. } = &mut *self.seen;
        completed.raise(counter, level);
        if !self.board.is_complete(counter, level.inherited_score()) {
            for kind in self.inherited[counter as usize].kinds() {
                completed_kinds[kind].raise(counter, Level::inherited(level.inherited_score()));
            }
        }
        while let Some((position, footprint)) =
            uncovered[counter as usize].pop_front_if(|(position, _)| level.covers(*position))
        {
            footprint.kinds().for_each(|kind| completed_kinds[kind].raise(counter, Level::through(position)));
        }
    }

    fn completed_with(&self, footprint: Footprint) -> Levels {
        footprint.kinds().fold(Levels::NONE, |levels, kind| levels.max(&self.seen.completed_kinds[kind]))
    }

    /// What relaxed waits keep: the input's pipelining of LDS traffic.
    fn completed_in_lds(&self) -> Levels {
        self.completed_with(Footprint::new(Spaces::LDS, Spaces::LDS))
    }

    fn levels_before(&self, op: &Op) -> Levels {
        let kept = match op.memory {
            Some(MemoryAccess { kind: MemoryKind::Shuffle | MemoryKind::Prefetch, .. })
                if op.mobility == Mobility::Free =>
            {
                return Levels::NONE;
            }
            // It may read any result.
            _ if op.is(Traits::OPAQUE) => self.seen.completed.max(&self.everything_on(self.never_waited)),
            _ if self.relax_waits && op.is(Traits::BARRIER_SIGNAL) => self.completed_in_lds(),
            _ if self.relax_waits && op.touches_lds() => self.completed_with(Footprint::COPY),
            _ if self.relax_waits => Levels::NONE,
            // Every write to LDS is beyond a barrier, which this does not cross.
            Some(_) if op.mobility == Mobility::Free && self.body.is_invariant_load(op) => {
                return self.seen.released;
            }
            Some(_) if op.mobility == Mobility::Free => self.completed_with(Footprint::OBSERVABLE),
            _ => self.seen.completed,
        };
        let is_cache_operation = matches!(
            op.memory_kind(),
            Some(MemoryKind::WriteBack | MemoryKind::WriteBackInvalidate | MemoryKind::Invalidate)
        );
        let released = if is_cache_operation { Levels::NONE } else { self.seen.released };
        kept.max(&self.seen.translated).max(&released)
    }

    /// A block leaves at least as much complete as it did, so that its successors' counts keep their meaning.
    fn levels_at_exit(&self, block: BlockId) -> Levels {
        let kept = match self.body.flow.exit(block) {
            Exit::End if self.relax_waits => return Levels::NONE,
            Exit::End => return self.seen.completed.max(&self.seen.translated),
            _ if self.relax_waits => self.completed_in_lds(),
            _ => self.seen.completed,
        };
        kept.max(&self.seen.translated).max(&self.seen.consumed).max(&self.seen.released)
    }

    /// What the input has completed counts too, since relaxed waits will not complete it.
    fn everything_so_far(&self) -> Levels {
        self.everything_on([Counter::Load, Counter::Store, Counter::Ds].into_iter().collect())
    }

    fn everything_on(&self, counters: Counters) -> Levels {
        let mut levels = Levels::NONE;
        for counter in counters.iter() {
            levels.raise(counter, self.board.level(counter, self.board.last_score(counter)));
        }
        levels
    }

    fn issue(&mut self, op: &Op, id: OpId) {
        self.board.issue(self.body, op, self.body.inst(id), self.body.accesses(id));
        for counter in op.cost.counters.and(Counters::COMPLETIONS).iter() {
            self.seen.uncovered[counter as usize].push_back((op.position, Footprint::of(self.body, op)));
        }
        if matches!(op.memory_kind(), Some(MemoryKind::WriteBack | MemoryKind::WriteBackInvalidate)) {
            self.seen.released = self.everything_so_far();
        }
    }
}
