//! Forward analyses over a function's blocks, run to a fixed point.

use std::ops::Range;

use wavesmith_ir::{BlockId, Flow, Worklist};

/// For so many rounds a loop settles before the code after it runs, which then sees no state that does not last.
/// Only in a deep nest does it take more, and there that order would be quadratic.
const MOST_EAGER_ROUNDS: u32 = 4;

pub(crate) trait State: Clone {
    /// Takes in another path's state and says whether that changed anything. `round` counts how often
    /// this state has been used already, for states that must widen to settle quickly.
    fn join(&mut self, other: &Self, round: u32) -> bool;
}

/// Returns the state at the top of each block. A block's last `transfer` is the one from that state, so
/// `transfer` may record its decisions as it goes.
pub(crate) fn forward<S: State>(
    flow: &Flow,
    entry: impl FnMut(BlockId) -> S,
    transfer: impl FnMut(BlockId, &S) -> S,
) -> Vec<S> {
    forward_within(flow, 0..flow.order().len() as u32, entry, transfer)
}

/// [`forward`] over some of the blocks, as if the others were not there.
pub(crate) fn forward_within<S: State>(
    flow: &Flow,
    blocks: Range<u32>,
    mut entry: impl FnMut(BlockId) -> S,
    mut transfer: impl FnMut(BlockId, &S) -> S,
) -> Vec<S> {
    let slot = |block: BlockId| (block.0 - blocks.start) as usize;
    let mut states: Vec<Option<S>> = vec![None; blocks.len()];
    let mut rounds = vec![0; blocks.len()];
    let ranks = || blocks.clone().map(|block| flow.rank(BlockId(block)));
    let first_rank = ranks().min().unwrap_or(0);
    let mut worklist = Worklist::empty(ranks().max().unwrap_or(0) + 1 - first_rank);
    for root in blocks.clone().map(BlockId) {
        if states[slot(root)].is_none() {
            states[slot(root)] = Some(entry(root));
            worklist.push_and_rewind(flow.rank(root) - first_rank);
        }
        while let Some(rank) = worklist.pop() {
            let block = flow.order()[first_rank + rank];
            rounds[slot(block)] += 1;
            let exit = transfer(block, states[slot(block)].as_ref().expect("a queued block has a state"));
            for &successor in flow.successors(block).iter().filter(|successor| blocks.contains(&successor.0))
            {
                let changed = match &mut states[slot(successor)] {
                    Some(state) => state.join(&exit, rounds[slot(successor)]),
                    unvisited => unvisited.replace(exit.clone()).is_none(),
                };
                if !changed {
                    continue;
                }
                let rank = flow.rank(successor) - first_rank;
                if rounds[slot(successor)] < MOST_EAGER_ROUNDS {
                    worklist.push_and_rewind(rank);
                } else {
                    worklist.push(rank);
                }
            }
        }
    }
    states.into_iter().flatten().collect()
}

/// For each block, whether a path from its end reaches a block that `hits`, through blocks that it `passes`.
pub fn reaches(flow: &Flow, hits: impl Fn(BlockId) -> bool, passes: impl Fn(BlockId) -> bool) -> Vec<bool> {
    let mut reaching = vec![false; flow.order().len()];
    let earlier = |block| if passes(block) || hits(block) { flow.predecessors(block) } else { &[] };
    for &block in flow.order().iter().filter(|&&block| hits(block)) {
        flood(&mut reaching, block, earlier);
    }
    reaching
}

/// Marks each block that one or more steps of `next` lead to from `start`. Marked blocks end the search.
pub(crate) fn flood<'a>(marks: &mut [bool], start: BlockId, next: impl Fn(BlockId) -> &'a [BlockId]) {
    let mut stack = vec![start];
    while let Some(block) = stack.pop() {
        stack.extend(next(block).iter().filter(|next| !std::mem::replace(&mut marks[next.index()], true)));
    }
}
