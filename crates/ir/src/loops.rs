//! The innermost loops of a function, where it spends its time.

use std::ops::{Range, RangeInclusive};

use crate::{BlockId, Exit, Flow, Function};

/// The blocks from a backward branch's target to that branch, as they are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub first: BlockId,
    pub last: BlockId,
}

impl Loop {
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = BlockId> + Clone {
        self.indices().map(|index| BlockId(index as u32))
    }

    /// Where its instructions are in the function's code.
    pub fn positions(self, function: &Function) -> Range<usize> {
        function.block(self.first).range().start..function.block(self.last).range().end
    }

    pub fn indices(self) -> RangeInclusive<usize> {
        self.first.index()..=self.last.index()
    }
}

impl Flow {
    /// The loops that hold no other, in layout order. They share no block.
    pub fn innermost_loops(&self) -> Vec<Loop> {
        let mut loops: Vec<Loop> = Vec::new();
        for last in
            (0..self.order().len() as u32).map(BlockId).filter(|&block| self.exit(block) != Exit::Indirect)
        {
            let Some(first) = self.successors(last).iter().copied().filter(|&target| target <= last).max()
            else {
                continue;
            };
            match loops.last_mut() {
                Some(previous) if previous.first == first => previous.last = last,
                Some(previous) if previous.last >= first => {}
                _ if self.falls_or_jumps_through(Loop { first, last }) => loops.push(Loop { first, last }),
                _ => {}
            }
        }
        loops
    }

    /// Whether the first block leads to the last. Compilers also branch backward to code that never returns.
    fn falls_or_jumps_through(&self, blocks: Loop) -> bool {
        /// More blocks than this are taken on trust, which keeps the search linear.
        const MOST_BLOCKS: usize = 256;
        let mut reached = [false; MOST_BLOCKS];
        let Some(reached) = reached.get_mut(..blocks.indices().count()) else { return true };
        reached[0] = true;
        for (offset, block) in blocks.blocks().enumerate() {
            for later in self.successors(block).iter().filter(|&&next| block < next && next <= blocks.last) {
                reached[later.index() - blocks.first.index()] |= reached[offset];
            }
        }
        reached[reached.len() - 1]
    }
}
