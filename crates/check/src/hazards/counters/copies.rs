//! Finds the copies to and from LDS that no wait of the input covers, by backward dataflow analysis.

use wavesmith_ir::{BlockId, Inst};
use wavesmith_isa::{Counters, MemoryAccess, MemoryKind, Traits};

use crate::Prepared;

/// The positions, in order, of the copies into LDS that reach no wait on their counter from which an LDS
/// access can be reached, and of the copies out of LDS that reach no such wait at all.
pub(super) fn find_unawaited(prepared: &Prepared) -> Vec<usize> {
    let copy_kind = |inst: &Inst| {
        let kind = inst.is(Traits::VMEM).then(|| inst.memory())??.kind;
        matches!(kind, MemoryKind::CopyToLds | MemoryKind::CopyFromLds).then_some(kind)
    };
    if !prepared.code.iter().any(|inst| copy_kind(inst).is_some()) {
        return Vec::new();
    }
    let subtarget = prepared.function.target.subtarget();
    let mut unawaited = Vec::new();
    for (block, mut ahead) in prepared.function.block_ids().zip(compute_reachable_at_exits(prepared)) {
        for position in prepared.function.block(block).range().rev() {
            let inst = &prepared.code[position];
            if let Some(kind) = copy_kind(inst) {
                let waits = if kind == MemoryKind::CopyToLds { ahead.waits_before_lds } else { ahead.waits };
                let own = subtarget.counters_raised_by(inst.events()).and(Counters::COMPLETIONS);
                if !own.intersects(waits) {
                    unawaited.push(position);
                }
            }
            ahead = Reachable::from_instruction(inst).then(ahead);
        }
    }
    unawaited.sort_unstable();
    unawaited
}

/// What can be reached from a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Reachable {
    lds: bool,
    waits: Counters,
    waits_before_lds: Counters,
}

impl Reachable {
    fn from_instruction(inst: &Inst) -> Reachable {
        if inst.is(Traits::VALU) {
            return Reachable::default();
        }
        let waits = inst.wait().map_or(Counters::NONE, |wait| wait.counters());
        Reachable {
            lds: inst.memory().is_some_and(MemoryAccess::touches_lds),
            waits,
            waits_before_lds: Counters::NONE,
        }
    }

    fn then(self, later: Reachable) -> Reachable {
        let newly_before_lds = if later.lds { self.waits } else { Counters::NONE };
        Reachable { waits_before_lds: self.waits_before_lds.or(newly_before_lds), ..self }.or(later)
    }

    fn or(self, other: Reachable) -> Reachable {
        Reachable {
            lds: self.lds || other.lds,
            waits: self.waits.or(other.waits),
            waits_before_lds: self.waits_before_lds.or(other.waits_before_lds),
        }
    }
}

fn compute_reachable_at_exits(prepared: &Prepared) -> Vec<Reachable> {
    let summarize = |block| {
        prepared
            .block_code(block)
            .iter()
            .fold(Reachable::default(), |reach, inst| reach.then(Reachable::from_instruction(inst)))
    };
    let within: Vec<Reachable> = prepared.function.block_ids().map(summarize).collect();
    let mut after = vec![Reachable::default(); within.len()];
    let mut worklist: Vec<BlockId> = prepared.flow.order().to_vec();
    while let Some(block) = worklist.pop() {
        let from_top = within[block.index()].then(after[block.index()]);
        for &predecessor in prepared.flow.predecessors(block) {
            let joined = after[predecessor.index()].or(from_top);
            if std::mem::replace(&mut after[predecessor.index()], joined) != joined {
                worklist.push(predecessor);
            }
        }
    }
    after
}
