//! Loop-invariant code motion, and software pipelining by rotation: moves pure instructions from the start of a loop to
//! the end of its predecessors.
//!
//! The next iteration's address arithmetic can then fill the shadow of this iteration's matrix instructions. The last
//! iteration computes it in vain, so only results that nothing reads after the loop qualify.

use wavesmith_ir::{BlockId, Inst, Origin, UnitSet};
use wavesmith_isa::{Access, AccessMode, Instruction, Operand, Reg, RegFile, Traits, Unit};

use super::footprint::Footprint;
use super::ways_in::WaysIn;
use super::{Form, Surroundings};
use crate::body::{Body, OpId, OpKind};
use crate::layout::Sequence;
use crate::liveness::{reads_other_lanes, scc_is_read_after};
use crate::mobility::Mobility;

/// Moves the operations that give the same result on every iteration to the prologue.
pub(super) fn hoist_invariants(body: &Body, surroundings: &Surroundings, form: &mut Form) {
    let Some(ways_in) = WaysIn::new(body, surroundings, form) else { return };
    let (mut written, mut rewritten) = (UnitSet::default(), UnitSet::default());
    for access in form.code.ops.iter().flat_map(|&id| body.writes(id)) {
        access
            .units
            .iter()
            .filter(|&unit| written.contains(unit))
            .for_each(|unit| rewritten.insert(unit.alone()));
        written.insert(access.units);
    }
    let header = form.code.block(surroundings.region.blocks.first);
    let hoisted = choose(body, header, &ways_in.kept_on_entry, |id, scc_is_read| {
        let is_dead_scc = |access: &&Access| access.units.first == Unit::SCC && !scc_is_read;
        let is_invariant = body.reads(id).all(|access| !written.intersects(access.units))
            && body.writes(id).all(|access| is_dead_scc(&access) || !rewritten.intersects(access.units));
        if is_invariant {
            body.writes(id)
                .filter(|access| !is_dead_scc(access))
                .for_each(|access| written.remove(access.units));
        }
        is_invariant
    });
    if !hoisted.is_empty() {
        form.move_to_prologue(body, &hoisted, |_, _| ());
    }
}

/// Runs the first `eighths` of what can be moved one iteration ahead.
pub(super) fn run_ahead(body: &mut Body, surroundings: &Surroundings, form: &mut Form, eighths: usize) {
    let Some(ways_in) = WaysIn::new(body, surroundings, form) else { return };
    let (kept, test) = ways_in.kept_and_test(body, surroundings, form);
    let header = form.code.block(surroundings.region.blocks.first);
    // The proof follows a value one iteration ahead, but not two.
    let mut ahead = choose(body, header, &kept, |id, _| Some(id) != test && !body[id].runs_ahead);
    let moved_count = (ahead.len() * eighths).div_ceil(8);
    if moved_count < ahead.len() {
        ahead.truncate(moved_count);
        ahead.sort_unstable();
        ahead = choose(body, header, &kept, |id, _| ahead.binary_search(&id).is_ok());
    }
    let test = test.filter(|_| {
        ahead.iter().flat_map(|&id| body.writes(id)).any(|access| access.units.first == Unit::SCC)
    });
    let moved: Vec<OpId> = ahead.iter().map(|&id| body.push_copy(id, body.inst(id).origin)).collect();
    moved.iter().for_each(|&id| body.op_mut(id).runs_ahead = true);
    form.move_to_prologue(body, &ahead, |block, ops| {
        if block == ways_in.latch {
            let branch = ops.pop().expect("a block has its end");
            ops.retain(|&id| Some(id) != test);
            ops.extend(moved.iter().copied().chain(test).chain([branch]));
        }
    });
}

/// Gives each result that only its register keeps from running ahead a copy onto itself, late in the iteration.
/// Renaming can then move the result to another register, and leave the copy to fill the old one.
pub(super) fn detach_results(body: &mut Body, surroundings: &Surroundings, form: &mut Form) {
    let header = surroundings.region.blocks.first;
    let Some(ways_in) = WaysIn::new(body, surroundings, form).filter(|ways_in| ways_in.latch == header)
    else {
        return;
    };
    let (mut held, test) = ways_in.kept_and_test(body, surroundings, form);
    let mut ops = form.code.block(header).to_vec();
    let mut late = UnitSet::default();
    let mut results: Vec<Reg> = Vec::new();
    for &id in ops.iter().take_while(|&&id| body[id].mobility != Mobility::Pinned) {
        let is_early =
            may_change_iteration(body, id) && body.reads(id).all(|access| !late.intersects(access.units));
        results.retain(|result| !body.writes(id).any(|access| access.units.overlaps(result.units())));
        body.writes(id)
            .for_each(|access| if is_early { late.remove(access.units) } else { late.insert(access.units) });
        if !is_early {
            body.reads(id).for_each(|access| held.insert(access.units));
        } else if let Operand::Reg(result) = body.inst(id).operands[0]
            && body
                .writes(id)
                .any(|access| access.units == result.units() && access.mode == AccessMode::Write)
            && held.intersects(result.units())
            && is_copyable(result, body)
        {
            results.push(result);
        }
    }
    let live = surroundings.liveness.at_exit(body, header).units();
    let end = *ops.last().expect("a block has its end");
    let test_reads = |result: Reg| {
        test.is_some_and(|test| body.reads(test).any(|access| access.units.overlaps(result.units())))
    };
    results.retain(|&result| live.intersects(result.units()) || test_reads(result));
    ops.retain(|&id| id != end && Some(id) != test);
    for result in results {
        let copy = if result.is_vgpr() { Instruction::vector_move } else { Instruction::scalar_move };
        let inst = Inst { instruction: copy(body.target.arch, result, result), origin: Origin::UNEXPLAINED };
        ops.push(body.push(inst, body[end].position as usize, OpKind::Instruction));
    }
    ops.extend(test.into_iter().chain([end]));
    form.code = Sequence::of(form.code.block_numbers(), |_| &ops);
}

/// Removes the copies of [`detach_results`] that renaming has left with nothing to do.
pub(super) fn drop_idle_copies(body: &Body, form: &mut Form) {
    let is_idle = |id: OpId| {
        let inst = body.inst(id);
        body[id].is(Traits::MOVE)
            && inst.origin == Origin::UNEXPLAINED
            && inst.operands[0] == inst.operands[1]
    };
    let busy_ops =
        |block| form.code.block(block).iter().copied().filter(|&id| !is_idle(id)).collect::<Vec<_>>();
    form.code = Sequence::of(form.code.block_numbers(), busy_ops);
}

fn is_copyable(register: Reg, body: &Body) -> bool {
    match register.file() {
        RegFile::Scalar => register.count() <= 2 && register.first() < body.subtarget.sgprs,
        RegFile::Vector => register.count() == 1,
        _ => false,
    }
}

/// The pure operations that `wants` accepts and that could run before all the others, writing nothing `kept`.
/// `wants` also learns whether the operation's SCC result is read.
fn choose(body: &Body, ops: &[OpId], kept: &UnitSet, mut wants: impl FnMut(OpId, bool) -> bool) -> Vec<OpId> {
    let mut scc_readers: Vec<bool> = scc_is_read_after(body, ops).collect();
    scc_readers.reverse();
    let mut staying = Footprint::default();
    let mut chosen = Vec::new();
    // An SCC result moves only together with all its readers, so a reader that stays undoes a choice.
    let mut rejected_from = None;
    let mut scc_source = None;
    let scc_is_live_in =
        ops.iter().flat_map(|&id| body.accesses(id)).find(|access| access.units.first == Unit::SCC);
    let scc_is_live_in = scc_is_live_in.is_none_or(|access| access.mode.reads());
    for (index, &id) in ops.iter().enumerate().take_while(|&(_, &id)| body[id].mobility != Mobility::Pinned) {
        let is_scc = |access: &Access| access.units.first == Unit::SCC;
        let is_free = |access: &Access| match is_scc(access) {
            true => {
                !(access.mode.reads() && scc_source.is_none()
                    || access.mode.writes() && (scc_is_live_in || kept.contains(Unit::SCC)))
            }
            false => !(staying.bars(access) || access.mode.writes() && kept.intersects(access.units)),
        };
        let moves = may_change_iteration(body, id)
            && body.accesses(id).iter().all(is_free)
            && wants(id, scc_readers[index]);
        if !moves && body.reads(id).any(is_scc) && scc_source.is_some() {
            rejected_from = scc_source;
            break;
        }
        if body.writes(id).any(is_scc) {
            scc_source = moves.then(|| {
                if body.reads(id).any(is_scc) { scc_source.unwrap_or(chosen.len()) } else { chosen.len() }
            });
        }
        if moves {
            chosen.push(id);
        } else {
            staying.add(body, id);
        }
        rejected_from = scc_source.filter(|_| scc_readers[index]);
    }
    chosen.truncate(rejected_from.unwrap_or(chosen.len()));
    chosen
}

/// Whether the operation may run in another iteration. The proof follows its value there lane by lane.
pub(super) fn may_change_iteration(body: &Body, id: OpId) -> bool {
    body.is_speculatable(id)
        && body[id].is(Traits::SALU | Traits::VALU)
        && !reads_other_lanes(body[id].traits)
        && !body.writes(id).any(|access| access.mode == AccessMode::Merge)
        && body.input.reference(body.inst(id)).is_none()
}

impl Form {
    /// Takes `moved` out of the loop's first block; `finish` may then change each block.
    fn move_to_prologue(
        &mut self,
        body: &Body,
        moved: &[OpId],
        mut finish: impl FnMut(BlockId, &mut Vec<OpId>),
    ) {
        let numbers = self.code.block_numbers();
        self.code = Sequence::of(numbers.clone(), |block| {
            let mut ops = self.code.block(block).to_vec();
            if block.0 == numbers.start {
                let mut moved = moved.iter().peekable();
                ops.retain(|id| moved.next_if_eq(&id).is_none());
            }
            finish(block, &mut ops);
            ops
        });
        self.prologue.extend(moved);
        moved.iter().flat_map(|&id| body.writes(id)).for_each(|access| self.carried.insert(access.units));
    }
}
