//! One machine instruction as a small plain value.

use crate::{Opcode, Operand};

pub const MAX_OPERANDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub opcode: Opcode,
    /// Parallel to [`Opcode::operands`].
    pub operands: [Operand; MAX_OPERANDS],
    /// The one literal that all literal operands share, low word first.
    literal: [u32; 2],
    /// How the encoding differs from the opcode's defaults outside its operand fields.
    /// Bits that no modifier owns are kept too, so a decoded instruction encodes to the same bytes.
    pub(crate) modifier_bits: [u32; 4],
}

impl Instruction {
    /// An instruction with default modifiers.
    #[inline]
    pub fn new(opcode: Opcode, operands: &[Operand]) -> Instruction {
        let mut all = [Operand::None; MAX_OPERANDS];
        all[..operands.len()].copy_from_slice(operands);
        Instruction { opcode, operands: all, literal: [0; 2], modifier_bits: [0; 4] }
    }

    /// The literal's bits or, for [`Operand::Reference`], the handle that the IR gave it.
    #[inline]
    pub fn literal(&self) -> u64 {
        u64::from(self.literal[0]) | u64::from(self.literal[1]) << 32
    }

    #[inline]
    pub fn set_literal(&mut self, value: u64) {
        self.literal = [value as u32, (value >> 32) as u32];
    }

    /// Whether an operand depends on an address.
    #[inline]
    pub fn has_reference(&self) -> bool {
        self.operands.iter().any(|operand| matches!(operand, Operand::Reference | Operand::Reference64))
    }

    /// Equal for two instructions of one opcode exactly when their modifiers are.
    #[inline]
    pub fn modifier_bits(&self) -> [u32; 4] {
        self.modifier_bits
    }
}
