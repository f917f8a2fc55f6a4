//! What may be in flight when a call returns.
//!
//! By LLVM's convention a callee waits for everything. A hand-written one need not, and may even return with loads of
//! its own in flight. So the convention is taken to hold only on the counters for which the input relies on it.

use wavesmith_ir::{BlockId, Exit};
use wavesmith_isa::Counters;

use super::WrittenWaits;
use crate::body::Body;
use crate::dataflow;
use crate::layout::Sequence;

/// For each block that ends in a call, the counters on which the input waits before the next call.
pub(super) fn find_undrained_counters(
    body: &Body,
    sequence: &Sequence,
    waits: &WrittenWaits,
) -> Vec<Counters> {
    let is_call = |block: BlockId| body.flow.exit(block) == Exit::Call;
    if !body.input.block_ids().any(is_call) {
        return Vec::new();
    }
    // Input without waits relies on nothing.
    let mut undrained = vec![
        if waits.0.is_empty() { Counters::DRAINED_BY_CALLS } else { Counters::NONE };
        body.input.blocks.len()
    ];
    for counter in Counters::DRAINED_BY_CALLS.iter() {
        let has_wait = |block| {
            waits.before(sequence.range(block)).iter().any(|written| written.wait.get(counter).is_some())
        };
        let reaches_wait = dataflow::reaches(&body.flow, has_wait, |block| !is_call(block));
        for (counters, _) in undrained.iter_mut().zip(reaches_wait).filter(|&(_, reaches_wait)| reaches_wait)
        {
            *counters = counters.or(Counters::of(counter));
        }
    }
    undrained
}
