//! The second entry of a kernel that preloads its arguments: firmware that has preloaded them starts the wave at
//! a fixed offset, past the prologue that loads them otherwise.

use std::ops::RangeInclusive;

use wavesmith_isa::SyncKind;

use crate::{BlockId, Function};

/// In bytes from the kernel's start.
pub const PRELOAD_ENTRY: u32 = 256;

impl Function {
    pub fn preload_entry(&self) -> Option<BlockId> {
        self.blocks.iter().position(|block| block.is_preload_entry).map(|index| BlockId(index as u32))
    }

    /// The offsets at which a wave may start and in effect enter that block: its top, and the nops that follow.
    pub fn get_preload_target_range(&self) -> Option<RangeInclusive<u32>> {
        let mut blocks = self.block_offsets().skip(self.preload_entry()?.index());
        let (entry, top) = blocks.next()?;
        let mut end = top;
        for (block, start) in
            [(entry, top)].into_iter().chain(blocks.take_while(|(block, _)| block.data_before == 0))
        {
            end = start;
            for inst in &self.code[block.range()] {
                if inst.opcode.sync_kind() != Some(SyncKind::ScalarNop) {
                    return Some(top..=end);
                }
                end += inst.size();
            }
        }
        Some(top..=end)
    }

    /// Whether the prologue has grown or shrunk so that the firmware's jump would land elsewhere.
    pub fn misses_preload_entry(&self) -> bool {
        self.get_preload_target_range().is_some_and(|target_range| !target_range.contains(&PRELOAD_ENTRY))
    }
}
