//! The waits that nobody wrote: LDS traffic before barriers, copies before their readers, and tokens.

use wavesmith_ir::BlockId;
use wavesmith_isa::{Counter, Counters, MemoryKind, Spaces, Traits};

use super::{WrittenWait, WrittenWaits};
use crate::body::{Body, Op};
use crate::dataflow;
use crate::layout::Sequence;
use crate::ordering::Hazards;

pub(super) fn add_hazards(body: &mut Body, sequence: &Sequence, waits: &WrittenWaits) {
    let listing = Listing { body, sequence, waits };
    let copy_counters =
        sequence.ops.iter().filter(|&&id| body[id].is_copy()).map(|&id| body[id].cost.counters);
    let copy_counters = copy_counters.fold(Counters::NONE, Counters::or).and(Counters::COMPLETIONS);
    let waited_copies: Vec<_> =
        copy_counters.iter().map(|counter| (counter, listing.waited_copies(counter))).collect();
    let unwaited_at_barrier = listing.reaches_barrier_unwaited();
    let waited_counters = waits.0.iter().fold(Counters::NONE, |all, written| all.or(written.wait.counters()));

    for (index, &id) in sequence.ops.iter().enumerate() {
        let op = &body[id];
        if op.memory.is_none() && !op.is(Traits::BARRIER_SIGNAL) {
            continue;
        }
        let waited = waited_copies.iter().find(|(counter, _)| op.cost.counters.contains(*counter));
        let lds_holds = match (op.memory_kind(), waited) {
            (Some(MemoryKind::CopyToLds), Some((_, waited))) if !waited.before_lds_access[index] => {
                Hazards::COPY_IN | Hazards::BEFORE_BARRIER
            }
            (Some(MemoryKind::CopyFromLds), Some((_, waited))) if !waited.at_all[index] => {
                Hazards::COPY_OUT | Hazards::BEFORE_BARRIER
            }
            _ if op.touches_lds() && !op.is_copy() && unwaited_at_barrier[index] => Hazards::BEFORE_BARRIER,
            _ => Hazards::NONE,
        };
        let tokens =
            body.input.tokens_of(body.inst(id).origin).map(Hazards::token).reduce(|all, token| all | token);
        let (holds, awaits) = match tokens {
            Some(tokens) => (lds_holds | tokens, lds_awaits(op).untagged() | tokens),
            None => (lds_holds | lds_holds.untagged(), lds_awaits(op)),
        };
        let (other_holds, other_awaits) = beyond_lds(op, waited_counters, waits.before(index + 1..index + 2));
        let op = body.op_mut(id);
        op.holds = holds | other_holds;
        op.awaits = awaits | other_awaits;
    }
}

fn lds_awaits(op: &Op) -> Hazards {
    let Some(memory) = op.memory.filter(|_| !op.is(Traits::BARRIER_SIGNAL)) else {
        return Hazards::BEFORE_BARRIER;
    };
    let meets_copy_in = op.touches_lds();
    let meets_copy_out =
        memory.writes.contains(Spaces::LDS) || (memory.reads | memory.writes).contains(Spaces::GLOBAL);
    Hazards::COPY_IN.only_if(meets_copy_in) | Hazards::COPY_OUT.only_if(meets_copy_out)
}

/// What `op` holds and awaits in the other address spaces.
fn beyond_lds(op: &Op, waited_counters: Counters, waits_after: &[WrittenWait]) -> (Hazards, Hazards) {
    let Some(memory) = op.memory else { return (Hazards::NONE, Hazards::NONE) };
    let (counters, is_vector) = (op.cost.counters.and(Counters::COMPLETIONS), op.is(Traits::VMEM));
    let is_access = matches!(memory.kind, MemoryKind::Load | MemoryKind::Store | MemoryKind::Atomic);
    let writes_global = is_access && memory.writes.contains(Spaces::GLOBAL);
    let reads = is_access && memory.kind != MemoryKind::Store;
    let holds = Hazards::SCALAR_LOAD
        .only_if(reads && op.is(Traits::SMEM) && !counters.intersects(waited_counters))
        | Hazards::VECTOR_LOAD.only_if(reads && is_vector && counters.contains(Counter::Load))
        | Hazards::VECTOR_STORE.only_if(writes_global && is_vector);
    let invalidates = matches!(memory.kind, MemoryKind::Invalidate | MemoryKind::WriteBackInvalidate);
    let writes_back = matches!(memory.kind, MemoryKind::WriteBack | MemoryKind::WriteBackInvalidate);
    // A release's waits may stand before its write-back or after. With none after, stores get one on each side.
    let is_waited = || waits_after.iter().any(|written| written.wait.counters().intersects(counters));
    let awaits = Hazards::VECTOR_LOAD.only_if(invalidates && is_vector)
        | Hazards::VECTOR_STORE.only_if(writes_back && is_vector && !is_waited())
        | Hazards::SCALAR_LOAD.only_if(writes_global);
    (holds, awaits)
}

struct Listing<'a> {
    body: &'a Body<'a>,
    sequence: &'a Sequence,
    waits: &'a WrittenWaits,
}

/// For each index of the sequence, whether the input waits on one counter afterwards.
struct WaitedCopies {
    at_all: Vec<bool>,
    before_lds_access: Vec<bool>,
}

impl Listing<'_> {
    fn waited_copies(&self, counter: Counter) -> WaitedCopies {
        let waits_before = self.waits_before(counter);
        let accesses_lds = |index: usize| self.op(index).touches_lds();
        let reaches_lds = self.reaches(accesses_lds, |_| false);
        let waits_before_lds =
            |index: usize| waits_before[index] && (accesses_lds(index) || reaches_lds[index]);
        WaitedCopies {
            at_all: self.reaches(|index| waits_before[index], |_| false),
            before_lds_access: self.reaches(waits_before_lds, |_| false),
        }
    }

    fn reaches_barrier_unwaited(&self) -> Vec<bool> {
        let waits_before = self.waits_before(Counter::Ds);
        self.reaches(
            |index| !waits_before[index] && self.op(index).is(Traits::BARRIER_SIGNAL),
            |index| waits_before[index],
        )
    }

    fn op(&self, index: usize) -> &Op {
        &self.body[self.sequence.ops[index]]
    }

    fn waits_before(&self, counter: Counter) -> Vec<bool> {
        let mut marks = vec![false; self.sequence.ops.len()];
        for written in self.waits.0.iter().filter(|written| written.wait.get(counter).is_some()) {
            marks[written.before] = true;
        }
        marks
    }

    /// For each index, whether some path from just after it meets a `goal` before it meets an `obstacle`.
    fn reaches(&self, goal: impl Fn(usize) -> bool, obstacle: impl Fn(usize) -> bool) -> Vec<bool> {
        let first_decisive =
            |block: BlockId| self.sequence.range(block).find(|&index| goal(index) || obstacle(index));
        let outcomes: Vec<_> =
            self.body.input.block_ids().map(|block| first_decisive(block).map(&goal)).collect();
        let from_block_ends = dataflow::reaches(
            &self.body.flow,
            |block| outcomes[block.index()] == Some(true),
            |block| outcomes[block.index()].is_none(),
        );
        let mut reaching = vec![false; self.sequence.ops.len()];
        for block in self.body.input.block_ids() {
            let mut reaches = from_block_ends[block.index()];
            for index in self.sequence.range(block).rev() {
                reaching[index] = reaches;
                reaches = goal(index) || reaches && !obstacle(index);
            }
        }
        reaching
    }
}
