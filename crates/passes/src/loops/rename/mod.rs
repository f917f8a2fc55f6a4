//! Register renaming, which breaks anti-dependences and output dependences.
//!
//! It works on runs of code under one EXEC, so only active lanes are ever disturbed.

mod bound;
mod overlap;
mod spread;
mod timelines;
mod values;

use super::{Form, Surroundings};
use crate::body::{Body, OpId};
use crate::liveness::writes_exec;
use crate::schedule::Region;
pub(super) use bound::least_cycles;
pub(super) use overlap::Packing;
pub(super) use spread::{Banking, Spread};
use values::Run;

/// Longer runs are cut, which bounds the time lines.
const LONGEST_RUN: usize = 2048;

/// Keeps the order, and gives each temporary the register that has been free for longest. Returns the
/// probes that it took.
pub(super) fn spread_temporaries(
    body: &mut Body,
    surroundings: &Surroundings,
    form: &mut Form,
    how: Spread,
) -> usize {
    for_each_run(body, surroundings, form, |body, ops, run| {
        let (shifts, probes) = spread::shifts(run, how);
        run.rewrite(body, ops, &shifts);
        probes
    })
}

/// Chooses order and registers together, so that chains of dependent operations overlap in few registers.
/// Returns the probes that it took.
pub(super) fn overlap_chains(
    body: &mut Body,
    surroundings: &Surroundings,
    form: &mut Form,
    packing: Packing,
) -> usize {
    for_each_run(body, surroundings, form, |body, ops, run| {
        let (plan, probes) = overlap::plan(body, ops, run, packing);
        let Some(plan) = plan else { return probes };
        run.rewrite(body, ops, &plan.shifts);
        let mut timed: Vec<(u32, OpId)> = plan.cycles.into_iter().zip(ops.iter().copied()).collect();
        timed.sort_unstable();
        ops.iter_mut().zip(timed).for_each(|(slot, (_, id))| *slot = id);
        probes
    })
}

fn for_each_run(
    body: &mut Body,
    surroundings: &Surroundings,
    form: &mut Form,
    mut visit: impl FnMut(&mut Body, &mut [OpId], &Run) -> usize,
) -> usize {
    let Some(budget) = surroundings.budget else { return 0 };
    let Region { blocks, repeats } = surroundings.region;
    let mut probes = 0;
    for block in form.code.blocks() {
        let range = form.code.range(block);
        let ops = &mut form.code.ops[range];
        let changes_exec = |body: &Body, id: OpId| body.accesses(id).iter().any(writes_exec);
        let has_one_mask = !ops.iter().any(|&id| changes_exec(body, id));
        let all_lanes =
            has_one_mask && surroundings.liveness.runs_in_all_lanes(surroundings.sequence.range(block).start);
        let at_exit = body.levels_at_end(ops);
        let mut live = surroundings.liveness.at_exit(body, block);
        let mut end = ops.len();
        while end > 0 {
            let earliest = end.saturating_sub(LONGEST_RUN);
            let start = (earliest..end - 1)
                .rev()
                .find(|&index| changes_exec(body, ops[index]))
                .map_or(earliest, |index| index + 1);
            let mut live_out = live.units();
            live_out.union_with(&form.carried);
            ops[start..end].iter().rev().for_each(|&id| live.step_back(body, id, all_lanes));
            let mut run = Run::new(body, &ops[start..end], &live_out, all_lanes, budget);
            (run.wraps, run.at_exit) =
                (repeats && blocks.first == blocks.last && end - start == ops.len(), at_exit);
            probes += visit(body, &mut ops[start..end], &run);
            end = start;
        }
    }
    probes
}
