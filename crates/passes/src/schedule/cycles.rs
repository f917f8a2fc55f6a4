//! The cycle model's verdict on a layout.

use wavesmith_timing::{Numbers, Pipeline};

use super::Region;
use crate::body::{Body, OpId, OpKind};
use crate::layout::{Gap, Layout};

/// By LLVM's numbers and by the tuned ones. Neither set is known to be right, so a gain under one must not be a
/// loss under the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cycles([Span; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    /// Until the last instruction issues; for a loop, two iterations in its steady state.
    issue: u32,
    /// Until all that a block started has finished, which its successors may wait for.
    finish: u32,
}

impl Cycles {
    pub(crate) fn beats(&self, other: &Cycles) -> bool {
        /// An ALU result that is ready a moment sooner is no reason to reorder.
        const LEAST_EARLIER_FINISH: u32 = 8;
        let gains = |(own_span, other_span): (Span, Span)| {
            own_span.issue < other_span.issue || own_span.finish + LEAST_EARLIER_FINISH <= other_span.finish
        };
        self.beside(other).any(gains) && !self.loses_to(other)
    }

    pub(crate) fn loses_to(&self, other: &Cycles) -> bool {
        self.beside(other).any(|(own_span, other_span)| {
            own_span.issue > other_span.issue || own_span.finish > other_span.finish
        })
    }

    /// The issue cycles by both sets of numbers together: for a loop, those of four iterations.
    pub(crate) fn total(&self) -> u32 {
        self.0.iter().map(|span| span.issue).sum()
    }

    /// For one pass through `region`, as the mean of both sets of numbers.
    pub(crate) fn per_pass(&self, region: Region) -> u32 {
        self.total() / if region.repeats { 4 } else { 2 }
    }

    /// The part of [`Cycles::total`] by which either set of numbers finds this slower than `other`.
    pub(crate) fn excess_over(&self, other: &Cycles) -> u32 {
        self.beside(other).map(|(own_span, other_span)| own_span.issue.saturating_sub(other_span.issue)).sum()
    }

    fn beside(&self, other: &Cycles) -> impl Iterator<Item = (Span, Span)> {
        self.0.into_iter().zip(other.0)
    }
}

pub(crate) fn measure(body: &Body, layout: &mut Layout, regions: &[Region]) -> Vec<Cycles> {
    let Layout { sequence, gaps, cycles: known, .. } = layout;
    let (blocks, mut timer) = (sequence.block_numbers(), None);
    known.resize(blocks.len(), None);
    let cycles_of = |region: &Region| {
        *known[(region.blocks.first.0 - blocks.start) as usize].get_or_insert_with(|| {
            let indices = region.indices(sequence);
            let timer = timer.get_or_insert_with(Timer::default);
            timer.cycles(body, &sequence.ops[indices.clone()], &gaps[indices], region.repeats)
        })
    };
    regions.iter().map(cycles_of).collect()
}

#[derive(Default)]
struct Timer {
    pipeline: Pipeline,
    /// For each gap, which takes a while to count and is passed up to six times.
    wait_instructions: Vec<u8>,
}

impl Timer {
    fn cycles(&mut self, body: &Body, ops: &[OpId], gaps: &[Gap], repeats: bool) -> Cycles {
        let Timer { pipeline, wait_instructions } = self;
        wait_instructions.clear();
        wait_instructions.extend(gaps.iter().map(|gap| gap.wait_instructions(body.target.arch)));
        let mut span_by = |numbers: Numbers| {
            let run = |pipeline: &mut Pipeline| {
                for ((&id, gap), &waits) in ops.iter().zip(gaps).zip(&*wait_instructions) {
                    pipeline.spend(gap.padding_cycles());
                    if waits > 0 {
                        pipeline.wait(gap.wait);
                        pipeline.spend(waits.into());
                    }
                    match body[id].kind {
                        OpKind::Instruction => {
                            _ = pipeline.issue(body[id].cost_by(numbers), body.accesses(id))
                        }
                        OpKind::Kept(_) => pipeline.run(body.inst(id), body[id].cost, &[]),
                        OpKind::BlockEnd => {}
                    }
                }
            };
            if repeats {
                return Span { issue: pipeline.measure_two_iterations(run), finish: 0 };
            }
            pipeline.drain();
            let start = pipeline.now();
            run(pipeline);
            Span { issue: pipeline.now() - start, finish: pipeline.drained() - start }
        };
        let plain = span_by(Numbers::Llvm);
        Cycles([
            plain,
            body.target.arch.subtarget().tuning.as_ref().map_or(plain, |_| span_by(Numbers::Tuned)),
        ])
    }
}
