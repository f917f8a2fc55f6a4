//! Passes that delete, simplify or add instructions. None touches a pinned region.

pub(crate) mod code_fetch;
mod copies;
pub(crate) mod dead_code;
pub(crate) mod matrix_reuse;
pub(crate) mod moves;
pub(crate) mod peephole;
pub(crate) mod store_scopes;
pub(crate) mod unreachable;

use crate::body::{Body, OpId};
use crate::layout::Sequence;
use crate::pipeline::Work;
use crate::schedule;

/// Takes `cleaned` unless it makes a loop slower, as it may by needing more padding or an earlier wait.
fn adopt(work: &mut Work, cleaned: Option<Sequence>) {
    let Some(cleaned) = cleaned else { return };
    let current = work.sequence();
    let mut loop_blocks = work.body.flow.innermost_loops().into_iter().flat_map(|found| found.blocks());
    if loop_blocks.all(|block| cleaned.block(block) == current.block(block)) {
        work.set_sequence(cleaned);
    } else {
        schedule::adopt_unless_slower(work, cleaned);
    }
}

/// `sequence` with the operation at each index replaced or left out.
fn rebuilt(body: &Body, sequence: &Sequence, mut at: impl FnMut(usize) -> Option<OpId>) -> Sequence {
    let mut rebuilt = Sequence::default();
    for block in body.input.block_ids() {
        rebuilt.ops.extend(sequence.range(block).filter_map(&mut at));
        rebuilt.end_block();
    }
    rebuilt
}
