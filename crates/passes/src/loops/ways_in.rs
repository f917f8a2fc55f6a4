//! The preheader and the latches of a loop: where code can go that must run before each iteration, and which registers
//! it must preserve.

use wavesmith_ir::{BlockId, Exit, UnitSet};
use wavesmith_isa::{Control, Unit};

use super::rotate::may_change_iteration;
use super::{Form, Surroundings};
use crate::body::{Body, OpId, OpKind};

/// The blocks that lead to the top of a loop.
pub(super) struct WaysIn {
    pub latch: BlockId,
    /// What code at the end of the other ways in must leave alone.
    pub kept_on_entry: UnitSet,
}

impl WaysIn {
    pub(super) fn new(body: &Body, surroundings: &Surroundings, form: &Form) -> Option<WaysIn> {
        let header = surroundings.may_rotate.then_some(surroundings.region.blocks.first)?;
        let (latches, entries): (Vec<BlockId>, Vec<BlockId>) = body
            .flow
            .predecessors(header)
            .iter()
            .partition(|block| form.code.block_numbers().contains(&block.0));
        let takes_code = |&block: &BlockId| {
            let end = *surroundings.sequence.block(block).last().expect("a block has its end");
            let is_plain = body[end].kind == OpKind::BlockEnd
                || matches!(body.inst(end).opcode.control(), Control::Branch | Control::ConditionalBranch);
            is_plain && !body.input.block(block).pinned && body.flow.exit(block) == Exit::Local
        };
        let ends_a_loop = |&block: &BlockId| {
            body.flow.successors(block).iter().any(|&next| next <= block && next != header)
        };
        let is_entered_unseen = body.flow.entries().contains(&header)
            || body.input.labels.iter().any(|label| label.block == header && label.escapes);
        let mut later_predecessors =
            form.code.blocks().skip(1).flat_map(|block| body.flow.predecessors(block));
        let has_side_entry = later_predecessors.any(|block| !form.code.block_numbers().contains(&block.0))
            || form.code.blocks().any(|block| body.input.block(block).is_preload_entry);
        let [latch] = latches[..] else { return None };
        let calls = form.code.blocks().any(|block| body.flow.exit(block) != Exit::Local);
        if is_entered_unseen
            || calls
            || has_side_entry
            || !entries.iter().chain([&latch]).all(takes_code)
            || entries.iter().any(ends_a_loop)
        {
            return None;
        }
        let mut kept_on_entry = UnitSet::default();
        for block in entries {
            kept_on_entry.union_with(&kept_at_end(
                body,
                surroundings,
                block,
                surroundings.sequence.block(block),
            ));
        }
        Some(WaysIn { latch, kept_on_entry })
    }

    /// What code at the end of every way in must leave alone, given that the latch's test can move behind it.
    pub(super) fn kept_and_test(
        &self,
        body: &Body,
        surroundings: &Surroundings,
        form: &Form,
    ) -> (UnitSet, Option<OpId>) {
        let ops = form.code.block(self.latch);
        let exit_reads_scc = kept_at_end(body, surroundings, self.latch, &[]).contains(Unit::SCC);
        let test = repeatable_test(body, ops).filter(|_| !exit_reads_scc);
        let mut kept = kept_at_end(body, surroundings, self.latch, ops);
        if let Some(test) = test {
            kept.remove(Unit::SCC.alone());
            body.reads(test).for_each(|access| kept.insert(access.units));
        }
        kept.union_with(&self.kept_on_entry);
        // The proof follows a result that runs ahead only to its readers in the loop.
        let ways_out = form.code.blocks().flat_map(|block| body.flow.successors(block));
        for &after in ways_out.filter(|after| !form.code.block_numbers().contains(&after.0)) {
            kept.union_with(&surroundings.liveness.at_entry(after).units());
        }
        (kept, test)
    }
}

/// What the end of `block` reads, and what is live on its ways that do not lead to the loop's top.
fn kept_at_end(body: &Body, surroundings: &Surroundings, block: BlockId, ops: &[OpId]) -> UnitSet {
    let mut kept = UnitSet::default();
    for &other in body.flow.successors(block).iter().filter(|&&next| next != surroundings.region.blocks.first)
    {
        kept.union_with(&surroundings.liveness.at_entry(other).units());
    }
    ops.last().into_iter().flat_map(|&end| body.reads(end)).for_each(|access| kept.insert(access.units));
    kept
}

/// The comparison that the block's branch tests, if it could just as well be the last thing before it.
fn repeatable_test(body: &Body, ops: &[OpId]) -> Option<OpId> {
    let touches_scc = |id: OpId| body.accesses(id).iter().any(|access| access.units.first == Unit::SCC);
    let (_, rest) = ops.split_last()?;
    let index = rest.iter().rposition(|&id| touches_scc(id))?;
    let test = rest[index];
    let only_compares = body.writes(test).all(|access| access.units.first == Unit::SCC)
        && body.reads(test).all(|access| access.units.first != Unit::SCC);
    let overwrites_source = |&id: &OpId| {
        body.writes(id).any(|written| body.reads(test).any(|read| read.units.overlaps(written.units)))
    };
    (may_change_iteration(body, test) && only_compares && !rest[index + 1..].iter().any(overwrites_source))
        .then_some(test)
}
