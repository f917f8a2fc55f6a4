//! The values that an instruction's positional operands take.

use crate::{DelayAlu, HwReg, Reg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operand {
    /// `off`, or a place that the opcode does not have.
    #[default]
    None,
    /// The `null` register: reads as zero and discards writes.
    Null,
    Reg(Reg),
    Special(SpecialSource),
    /// An inline constant, by its source code (128 to 208, 240 to 248).
    Inline(u8),
    /// A 32-bit literal, held by the instruction.
    Literal,
    /// A 64-bit literal, held by the instruction.
    Literal64,
    /// A branch target or 32-bit literal that depends on an address; the instruction holds its handle.
    Reference,
    /// A 64-bit literal that depends on an address.
    Reference64,
    /// A plain immediate field, such as a wait count or a branch distance in dwords.
    Immediate(u16),
    HwReg(HwReg),
    DelayAlu(DelayAlu),
}

/// A read-only source such as `src_shared_base`, by its source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpecialSource(pub u8);

impl SpecialSource {
    pub const FLAT_SCRATCH_BASE_LO: SpecialSource = SpecialSource(230);
    pub const FLAT_SCRATCH_BASE_HI: SpecialSource = SpecialSource(231);
    pub const VCCZ: SpecialSource = SpecialSource(251);
    pub const EXECZ: SpecialSource = SpecialSource(252);
    pub const SCC: SpecialSource = SpecialSource(253);
}
