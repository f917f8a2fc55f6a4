//! Dead code elimination: deletes the pure instructions whose results nothing reads, on any path and in any lane.

use wavesmith_ir::{Exit, FunctionKind, UnitSet};
use wavesmith_isa::{Access, AccessMode, Traits};

use super::{adopt, rebuilt};
use crate::body::{Body, OpId};
use crate::layout::Sequence;
use crate::liveness::{Liveness, reads_other_lanes, writes_exec};
use crate::mobility::Mobility;
use crate::pipeline::Work;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dead {
    /// Results that are written again before any read. What the wave ends with stays.
    Overwritten,
    /// Also the results that reach the end of the wave unread.
    Unused,
}

pub(crate) fn remove(work: &mut Work, dead: Dead) {
    let cleaned = without_dead(&work.body, work.sequence(), dead);
    adopt(work, cleaned);
}

/// `None` if nothing is dead.
pub(super) fn without_dead(body: &Body, sequence: &Sequence, dead: Dead) -> Option<Sequence> {
    if body.has_opaque_op(&sequence.ops) {
        return None;
    }
    let (mut is_dead, mut hidden) = (vec![false; sequence.ops.len()], Hidden::default());
    let sees_only_its_launch = body.input.kind == FunctionKind::Kernel
        && body.input.block_ids().all(|block| matches!(body.flow.exit(block), Exit::Local | Exit::End));
    Liveness::without(body, sequence, dead == Dead::Overwritten, |index, live, runs_in_all_lanes| {
        let id = sequence.ops[index];
        // Every block ends with a pinned operation, so nothing is carried over from another.
        let hides = !runs_in_all_lanes && body[id].mobility != Mobility::Pinned;
        if !hides && hidden.is_used {
            hidden = Hidden::default();
        }
        // What crosses lanes may write some that the function did not start with, and no later write reaches those.
        let may_reach_further =
            reads_other_lanes(body[id].traits) && (!sees_only_its_launch || !body[id].is(Traits::MATRIX));
        let is_unread = |result: &Access| {
            !(may_reach_further && result.units.first.is_vector())
                && (!live.intersects(result.units) || hidden.covers(body, id, result))
        };
        let mut results = body.accesses(id).iter().filter(|access| access.mode.writes());
        is_dead[index] =
            results.next().is_some_and(is_unread) && results.all(is_unread) && body.is_speculatable(id);
        if hides && !is_dead[index] {
            hidden.step_back(body, id);
        }
        is_dead[index]
    });
    is_dead
        .contains(&true)
        .then(|| rebuilt(body, sequence, |index| (!is_dead[index]).then(|| sequence.ops[index])))
}

/// The vector registers that are written again under the same EXEC before any read. Their other lanes may be
/// live, but a write here does not reach those.
#[derive(Default)]
struct Hidden {
    units: UnitSet,
    is_used: bool,
}

impl Hidden {
    fn covers(&self, body: &Body, id: OpId, result: &Access) -> bool {
        self.is_used
            && self.units.bits(result.units).count_ones() == result.units.count.into()
            && !reads_other_lanes(body[id].traits)
    }

    fn step_back(&mut self, body: &Body, id: OpId) {
        let accesses = body.accesses(id);
        if accesses.iter().any(writes_exec) {
            *self = Hidden::default();
            return;
        }
        self.is_used = true;
        for access in accesses
            .iter()
            .filter(|access| access.mode == AccessMode::Write && access.units.first.is_vector())
        {
            self.units.insert(access.units);
        }
        accesses
            .iter()
            .filter(|access| access.mode.reads())
            .for_each(|access| self.units.remove(access.units));
    }
}
