//! Stack slot coloring: slots whose live ranges do not overlap share a location.

use super::{Motion, Spiller, Transfer};
use crate::allocate::lanes::{Lanes, Part};
use crate::allocate::program::{Attributes, Program, RegOperand};
use crate::allocate::sets::{Buckets, Places};
use crate::allocate::timeline::Timeline;
use crate::allocate::webs::{Segment, WebId, Webs};

/// When each slot holds something that is yet to be loaded, in a program of the loads and stores alone.
pub(super) struct Lives {
    steps: usize,
    /// By web.
    ranges: Buckets<(u32, u32)>,
}

impl Lives {
    pub(super) fn new(spiller: &Spiller, transfers: &[Transfer]) -> Lives {
        let (shape, slots) = (spiller.subject.shape, spiller.kinds.len());
        let mut program = Program::without_steps(spiller.program.file, vec![Attributes::default(); slots]);
        let mut accesses = transfers.iter().filter(|transfer| transfer.is_access()).peekable();
        for (block, rank) in shape.blocks.iter().zip(0..) {
            program.push_step(None, block.enter);
            let end = spiller.program.block(rank).end;
            while let Some(access) = accesses.next_if(|access| (access.before as usize) < end) {
                program.push_step(None, block.exit);
                let is_written = access.motion == Motion::Store;
                let (reads, replaces) =
                    if is_written { (Part::NOTHING, Part::WHOLE) } else { (Part::WHOLE, Part::NOTHING) };
                for &first in &access.run.webs {
                    program.push_reg_operand(RegOperand {
                        first,
                        count: 1,
                        is_written,
                        reads,
                        replaces,
                        ..RegOperand::default()
                    });
                }
            }
            program.push_step(None, block.exit);
            program.end_block();
        }
        let Webs { all, segments, .. } = Webs::new(shape, &program, &Lanes::UNIFORM);
        let ranges = || {
            segments
                .iter()
                .map(|Segment { web, steps }| (all[*web as usize].variable, (steps.start, steps.end)))
        };
        Lives { steps: program.steps.len(), ranges: Buckets::new(slots, ranges) }
    }
}

/// Places that slots share.
pub(super) struct SlotColoring<'a> {
    lives: &'a Lives,
    timeline: Timeline,
    size: u32,
    pub used: u32,
}

impl<'a> SlotColoring<'a> {
    pub(super) fn new(lives: &'a Lives, size: u32) -> SlotColoring<'a> {
        SlotColoring { lives, timeline: Timeline::new(lives.steps, size), size, used: 0 }
    }

    /// Puts the slots side by side, and returns the first one's place.
    pub(super) fn put(&mut self, webs: &[WebId]) -> Option<u32> {
        let ranges = &self.lives.ranges;
        let lives = || {
            (0..).zip(webs).flat_map(|(offset, &web)| {
                ranges[web as usize].iter().map(move |&(start, end)| (offset, start..end))
            })
        };
        let fitting = Places::range(0..(self.size + 1).saturating_sub(webs.len() as u32));
        let first = lives()
            .fold(fitting, |free, (offset, steps)| free & !self.timeline.taken(steps).lowered(offset))
            .first()?;
        lives().for_each(|(offset, steps)| self.timeline.take(first + offset..first + offset + 1, steps));
        self.used = self.used.max(first + webs.len() as u32);
        Some(first)
    }
}
