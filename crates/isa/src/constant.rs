//! Constants: which values have an inline code, and what an operand's bits are.

use crate::{Instruction, Operand, ValueType, Variant};

/// The code of the inline constant 0. Those of 1 to 64 follow, and then -1 to -16.
const ZERO: u8 = 128;
/// The code of 0.5. Those of the other [`INLINE_FLOATS`] follow.
const FIRST_FLOAT: u8 = 240;

/// Each one's spelling, and its bits as f16, bf16, f32 and f64.
const INLINE_FLOATS: [(&str, u16, u16, u32, u64); 9] = [
    ("0.5", 0x3800, 0x3f00, 0x3f00_0000, 0x3fe0 << 48),
    ("-0.5", 0xb800, 0xbf00, 0xbf00_0000, 0xbfe0 << 48),
    ("1.0", 0x3c00, 0x3f80, 0x3f80_0000, 0x3ff0 << 48),
    ("-1.0", 0xbc00, 0xbf80, 0xbf80_0000, 0xbff0 << 48),
    ("2.0", 0x4000, 0x4000, 0x4000_0000, 0x4000 << 48),
    ("-2.0", 0xc000, 0xc000, 0xc000_0000, 0xc000 << 48),
    ("4.0", 0x4400, 0x4080, 0x4080_0000, 0x4010 << 48),
    ("-4.0", 0xc400, 0xc080, 0xc080_0000, 0xc010 << 48),
    ("0.15915494", 0x3118, 0x3e22, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
];

/// What an [`Operand::Inline`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InlineConstant {
    Integer(i8),
    /// By its spelling.
    Float(&'static str),
}

impl ValueType {
    /// The size of a constant of this type.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            ValueType::I16 | ValueType::F16 | ValueType::Bf16 => 16,
            ValueType::I64 | ValueType::F64 => 64,
            _ => 32,
        }
    }

    /// The inline constant with these bits, which a negative integer has sign-extended.
    #[inline]
    pub fn inline(self, value: i64) -> Option<Operand> {
        let value = match self {
            ValueType::F16 | ValueType::Bf16 => i64::from(value as i16),
            ValueType::I64 | ValueType::F64 => value,
            _ => i64::from(value as i32),
        };
        let code = match value {
            0..=64 => ZERO + value as u8,
            -16..0 => ZERO + (64 - value) as u8,
            _ => {
                let width = if self == ValueType::I16 { 32 } else { self.bits() };
                let bits = value as u64 & u64::MAX >> (64 - width);
                FIRST_FLOAT + (0..INLINE_FLOATS.len()).position(|index| self.float_bits(index) == bits)? as u8
            }
        };
        Some(Operand::Inline(code))
    }

    /// Integer operands of 16 bits are given the bits of an f32.
    #[inline]
    fn float_bits(self, index: usize) -> u64 {
        let (_, half, brain, single, double) = INLINE_FLOATS[index];
        match self {
            ValueType::F16 | ValueType::PackedF16 => half.into(),
            ValueType::SplatF16 => u64::from(half) * 0x1_0001,
            ValueType::Bf16 | ValueType::PackedBf16 => brain.into(),
            ValueType::I64 | ValueType::F64 => double,
            _ => single.into(),
        }
    }

    pub(crate) fn is_inline_code(code: u8) -> bool {
        matches!(code, ZERO..=208 | FIRST_FLOAT..=248)
    }

    /// The bits of an inline constant, with an integer's sign extended.
    #[inline]
    pub fn inline_bits(self, code: u8) -> u64 {
        match self.inline_constant(code) {
            InlineConstant::Integer(integer) => integer as u64,
            InlineConstant::Float(_) => self.float_bits(usize::from(code - FIRST_FLOAT)),
        }
    }

    #[inline]
    pub fn inline_constant(self, code: u8) -> InlineConstant {
        match code {
            ..=192 => InlineConstant::Integer((code - ZERO) as i8),
            193..FIRST_FLOAT => InlineConstant::Integer(-((code - 192) as i8)),
            248 if self.bits() == 64 => InlineConstant::Float("0.15915494309189532"),
            _ => InlineConstant::Float(INLINE_FLOATS[usize::from(code - FIRST_FLOAT)].0),
        }
    }
}

impl Instruction {
    /// Whether the assembler applies `neg()` and `abs()` to a constant's sign, as the encoding has no bits for them.
    #[inline]
    pub fn folds_source_modifiers(&self) -> bool {
        matches!(self.opcode.variant(), Variant::E32 | Variant::Only)
    }

    /// The bits that a constant operand supplies at its operand's width.
    #[inline]
    pub fn constant(&self, operand: usize) -> Option<u64> {
        let value = self.opcode.operands().get(operand)?.value;
        let bits = match self.operands[operand] {
            Operand::Inline(code) => value.inline_bits(code),
            Operand::Literal if value == ValueType::F64 => self.literal() << 32,
            Operand::Literal if value == ValueType::I64 && self.opcode.stem().ends_with("_i64") => {
                self.literal() as i32 as u64
            }
            Operand::Literal | Operand::Literal64 => self.literal(),
            Operand::Immediate(immediate) => immediate.into(),
            _ => return None,
        };
        // With `op_sel`, a 16-bit operand reads the high half of its 32 bits.
        Some(if value.bits() == 64 { bits } else { bits & u64::from(u32::MAX) })
    }
}
