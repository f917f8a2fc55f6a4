//! Reorders each block, and keeps a new order only where the cycle model finds a gain.
//!
//! The list scheduler works from estimates. What decides is the model's verdict on the finalized code, waits
//! and padding included: for an innermost loop its steady state, for any other block its length.

mod cycles;
mod dependences;
mod graph;
mod list;
mod strategy;

use std::ops::Range;

use wavesmith_ir::Loop;

use crate::body::{Body, OpId};
use crate::finalize;
use crate::layout::{Layout, Sequence};
use crate::pipeline::Work;
pub(crate) use cycles::{Cycles, measure};
pub(crate) use dependences::orderings;
pub(crate) use graph::Graph;
use list::Scheduler;
pub(crate) use strategy::Strategy;

/// Blocks that are evaluated together.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub blocks: Loop,
    pub repeats: bool,
}

impl Region {
    /// Where its operations are in `sequence`.
    pub(crate) fn indices(self, sequence: &Sequence) -> Range<usize> {
        sequence.range(self.blocks.first).start..sequence.range(self.blocks.last).end
    }
}

pub(crate) fn schedule(work: &mut Work) {
    let baseline = work.take_layout();
    let best = improve(&mut work.body, baseline);
    work.set_layout(best);
}

/// Takes `candidate` in place of the current code, unless some loop would take longer.
pub(crate) fn adopt_unless_slower(work: &mut Work, candidate: Sequence) {
    let mut current = work.take_layout();
    let mut candidate = finalize::fill_gaps(&mut work.body, candidate);
    let loops: Vec<Region> = regions(&work.body).into_iter().filter(|region| region.repeats).collect();
    let [before, after] =
        [&mut current, &mut candidate].map(|layout| cycles::measure(&work.body, layout, &loops));
    let is_slower = before.iter().zip(&after).any(|(old, new)| new.loses_to(old));
    work.set_layout(if is_slower { current } else { candidate });
}

fn improve(body: &mut Body, mut baseline: Layout) -> Layout {
    let regions = regions(body);
    let (reordered, _) = reorder(body, &baseline.sequence, &regions, Strategy::DEFAULT);
    if reordered.ops == baseline.sequence.ops {
        return baseline;
    }
    let before = measure(body, &mut baseline, &regions);
    let mut layout = finalize::fill_gaps(body, reordered);
    let after = measure(body, &mut layout, &regions);
    let mut keeps: Vec<bool> = after.iter().zip(&before).map(|(new, old)| new.beats(old)).collect();
    let (loops, loops_before): (Vec<Region>, Vec<Cycles>) =
        regions.iter().zip(&before).filter(|(region, _)| region.repeats).unzip();
    let mut loops_after: Vec<Cycles> =
        regions.iter().zip(after).filter(|(region, _)| region.repeats).map(|(_, cycles)| cycles).collect();
    // What a block leaves in flight can cost the loop after it a wait on every iteration. Then the code around the
    // loops goes back to its own order.
    for _ in 0..2 {
        let merged =
            merge(&regions, |index| if keeps[index] { &layout.sequence } else { &baseline.sequence });
        if merged.ops == baseline.sequence.ops {
            break;
        }
        if merged.ops != layout.sequence.ops {
            layout = finalize::fill_gaps(body, merged);
            loops_after = measure(body, &mut layout, &loops);
        }
        if !loops_before.iter().zip(&loops_after).any(|(old, new)| new.loses_to(old)) {
            return layout;
        }
        keeps.iter_mut().zip(&regions).for_each(|(keeps, region)| *keeps &= region.repeats);
    }
    baseline
}

/// The innermost loops and every other block, in their order.
pub(crate) fn regions(body: &Body) -> Vec<Region> {
    let mut loops = body.flow.innermost_loops().into_iter().peekable();
    let mut regions: Vec<Region> = Vec::new();
    for block in body.input.block_ids() {
        if let Some(blocks) = loops.next_if(|next| next.first == block) {
            regions.push(Region { blocks, repeats: true });
        } else if regions.last().is_none_or(|last| last.blocks.last < block) {
            regions.push(Region { blocks: Loop { first: block, last: block }, repeats: false });
        }
    }
    regions
}

/// A new order for `regions`, and the neighbours in it that are to issue as one dual instruction.
pub(crate) fn reorder(
    body: &Body,
    current: &Sequence,
    regions: &[Region],
    strategy: Strategy,
) -> (Sequence, Vec<[OpId; 2]>) {
    let mut scheduler = Scheduler::new(body, strategy);
    let mut reordered = current.clone();
    for region in regions {
        scheduler.start_region(current, region);
        for block in region.blocks.blocks() {
            scheduler.reorder_block(
                &mut reordered.ops[current.range(block)],
                body.entry_banks.get(block.index()).copied(),
            );
        }
    }
    (reordered, scheduler.pairs)
}

fn merge<'a>(regions: &[Region], source_of: impl Fn(usize) -> &'a Sequence) -> Sequence {
    let mut merged = Sequence::default();
    for (index, region) in regions.iter().enumerate() {
        for block in region.blocks.blocks() {
            merged.ops.extend_from_slice(source_of(index).block(block));
            merged.end_block();
        }
    }
    merged
}
