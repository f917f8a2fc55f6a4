//! An order for a function's operations, and the sync instructions that this order needs.

use std::ops::Range;

use wavesmith_ir::{BlockId, Reason};
use wavesmith_isa::{Arch, Banks, DelayAlu, Wait};

use crate::body::OpId;
use crate::schedule::Cycles;

/// The operations of each block, in order. A block's last operation is its branch or a stand-in for one.
/// It holds a whole function, or one loop that is being tried out on its own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sequence {
    pub ops: Vec<OpId>,
    first_block: u32,
    ends: Vec<u32>,
}

impl Sequence {
    pub(crate) fn starting_at(first: BlockId) -> Sequence {
        Sequence { first_block: first.0, ..Sequence::default() }
    }

    /// These blocks, with the operations that `ops_of` gives each.
    pub(crate) fn of<Ops: AsRef<[OpId]>>(
        blocks: Range<u32>,
        mut ops_of: impl FnMut(BlockId) -> Ops,
    ) -> Sequence {
        let mut sequence = Sequence::starting_at(BlockId(blocks.start));
        for block in blocks {
            sequence.ops.extend_from_slice(ops_of(BlockId(block)).as_ref());
            sequence.end_block();
        }
        sequence
    }

    pub(crate) fn block_numbers(&self) -> Range<u32> {
        self.first_block..self.first_block + self.ends.len() as u32
    }

    pub(crate) fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        self.block_numbers().map(BlockId)
    }

    /// Ends the block that the operations pushed since the last call belong to.
    pub(crate) fn end_block(&mut self) {
        self.ends.push(self.ops.len() as u32);
    }

    pub(crate) fn range(&self, block: BlockId) -> Range<usize> {
        let index = (block.0 - self.first_block) as usize;
        index.checked_sub(1).map_or(0, |previous| self.ends[previous]) as usize..self.ends[index] as usize
    }

    pub(crate) fn block(&self, block: BlockId) -> &[OpId] {
        &self.ops[self.range(block)]
    }
}

pub(crate) struct Layout {
    pub sequence: Sequence,
    /// What stands before each operation of the sequence.
    pub gaps: Vec<Gap>,
    pub reasons: Vec<Reason>,
    /// By block, once the region that starts there has been measured.
    pub cycles: Vec<Option<Cycles>>,
}

impl Layout {
    pub(crate) fn without_sync_insts(sequence: Sequence) -> Layout {
        Layout {
            gaps: vec![Gap::EMPTY; sequence.ops.len()],
            sequence,
            reasons: Vec::new(),
            cycles: Vec::new(),
        }
    }
}

/// The sync instructions before one operation, in the order that they are emitted. Waits come late, so that the
/// others issue while the wave would be stalled anyway.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gap {
    pub vector_nops: u8,
    /// Only while padding is worked out: hazards here that need a move of a VGPR, or of VCC, onto itself.
    pub needs_real_valu: bool,
    pub needs_vcc_write: bool,
    pub nop_states: u8,
    /// The previous and the next setting.
    pub bank_switch: Option<(Banks, Banks)>,
    pub wait: Wait,
    pub delay: Option<DelayAlu>,
    pub clause_length: u8,
    /// Indices into the layout's reasons.
    pub nop_reason: u32,
    pub wait_reason: u32,
}

impl Gap {
    pub(crate) const EMPTY: Gap = Gap {
        vector_nops: 0,
        needs_real_valu: false,
        needs_vcc_write: false,
        nop_states: 0,
        bank_switch: None,
        wait: Wait::NONE,
        delay: None,
        clause_length: 0,
        nop_reason: 0,
        wait_reason: 0,
    };

    pub(crate) fn wait_instructions(&self, arch: Arch) -> u8 {
        let mut count = 0;
        if !self.wait.is_none() {
            self.wait.for_each_instruction(arch, |_| count += 1);
        }
        count
    }

    /// Whether it has no wait, nop or bank switch.
    pub(crate) fn is_empty(&self) -> bool {
        self.wait.is_none() && self.padding_cycles() == 0
    }

    /// Issue cycles spent on nops and the bank switch.
    pub(crate) fn padding_cycles(&self) -> u32 {
        u32::from(self.vector_nops) + u32::from(self.nop_states) + u32::from(self.bank_switch.is_some())
    }
}
