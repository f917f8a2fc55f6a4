//! A scale prefix and its matrix instruction are one instruction to the hardware, so no sync instruction may separate
//! them.

use wavesmith_isa::{Traits, Wait};

use crate::body::Body;
use crate::layout::{Gap, Layout};

/// Moves the waits and nops of each prefixed instruction to before its prefix.
pub(super) fn hoist_sync_insts(body: &Body, layout: &mut Layout) {
    if !body.hidden_state.traits.contains(Traits::MATRIX_PREFIX) {
        return;
    }
    for (index, pair) in layout.sequence.ops.windows(2).enumerate() {
        if !(body[pair[0]].is(Traits::MATRIX_PREFIX) && body[pair[1]].is(Traits::MATRIX)) {
            continue;
        }
        let inner = layout.gaps[index + 1];
        layout.gaps[index + 1] = Gap { wait: Wait::NONE, nop_states: 0, vector_nops: 0, ..inner };
        let outer = &mut layout.gaps[index];
        if !inner.wait.is_none() {
            (outer.wait, outer.wait_reason) = (outer.wait.merge(inner.wait), inner.wait_reason);
        }
        if inner.nop_states + inner.vector_nops > 0 {
            outer.nop_states += inner.nop_states;
            outer.vector_nops += inner.vector_nops;
            outer.nop_reason = inner.nop_reason;
        }
    }
}
