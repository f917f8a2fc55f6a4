//! Typed views of the modifiers of ALU and matrix instructions, and of offsets.

use crate::{Instruction, Modifier, Role, Traits};

/// The element type of a matrix operand of an `f8f6f4` instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixFormat {
    Fp8,
    Bf8,
    Fp6,
    Bf6,
    Fp4,
}

impl MatrixFormat {
    pub const ALL: [MatrixFormat; 5] =
        [MatrixFormat::Fp8, MatrixFormat::Bf8, MatrixFormat::Fp6, MatrixFormat::Bf6, MatrixFormat::Fp4];

    pub const fn bits(self) -> u8 {
        match self {
            MatrixFormat::Fp8 | MatrixFormat::Bf8 => 8,
            MatrixFormat::Fp6 | MatrixFormat::Bf6 => 6,
            MatrixFormat::Fp4 => 4,
        }
    }
}

/// Which lane a DPP instruction's first source comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DppControl {
    QuadPermute([u8; 4]),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    RowBroadcast15,
    RowBroadcast31,
    /// `row_share`, or gfx9's `row_newbcast`.
    RowShare(u8),
    RowXorMask(u8),
    /// `dpp8`.
    Permute8([u8; 8]),
}

impl DppControl {
    /// From the nine bits of [`Modifier::Dpp`].
    pub fn from_bits(bits: u32) -> Option<DppControl> {
        let amount = (bits & 15) as u8;
        Some(match bits {
            0..=0xff => DppControl::QuadPermute(std::array::from_fn(|lane| (bits >> (2 * lane) & 3) as u8)),
            0x101..=0x10f => DppControl::RowShiftLeft(amount),
            0x111..=0x11f => DppControl::RowShiftRight(amount),
            0x121..=0x12f => DppControl::RowRotateRight(amount),
            0x130 => DppControl::WaveShiftLeft,
            0x134 => DppControl::WaveRotateLeft,
            0x138 => DppControl::WaveShiftRight,
            0x13c => DppControl::WaveRotateRight,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 => DppControl::RowBroadcast15,
            0x143 => DppControl::RowBroadcast31,
            0x150..=0x15f => DppControl::RowShare(amount),
            0x160..=0x16f => DppControl::RowXorMask(amount),
            _ => return None,
        })
    }
}

/// The part of a register that an SDWA instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SdwaSelect {
    Byte(u8),
    Word(u8),
    Dword,
}

/// What an SDWA instruction does with the rest of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SdwaUnused {
    Pad,
    SignExtend,
    Preserve,
}

/// What a floating-point result is multiplied by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OutputScale {
    #[default]
    One,
    Two,
    Four,
    Half,
}

impl Instruction {
    /// The formats of A and B, for the instructions that have a choice.
    pub fn matrix_formats(&self) -> Option<[MatrixFormat; 2]> {
        if !self.has_matrix_formats() {
            return None;
        }
        let format = |wmma, mfma| match self.modifier(wmma) {
            Some(format) => MatrixFormat::ALL.get(format as usize).copied(),
            // The reserved values of an MFMA count as the first.
            None => MatrixFormat::ALL.get(self.modifier(mfma)? as usize).copied().or(Some(MatrixFormat::Fp8)),
        };
        Some([format(Modifier::MatrixAFmt, Modifier::Cbsz)?, format(Modifier::MatrixBFmt, Modifier::Blgp)?])
    }

    #[inline]
    pub(crate) fn has_matrix_formats(&self) -> bool {
        self.is(Traits::MATRIX) && self.opcode.operands()[1].count == 0
    }

    /// Whether `matrix_a_reuse` or `matrix_b_reuse` ties this to a neighbouring matrix instruction.
    #[inline]
    pub fn reuses_matrix(&self) -> bool {
        !self.has_default_modifiers()
            && (self.has(Modifier::MatrixAReuse) || self.has(Modifier::MatrixBReuse))
    }

    pub fn dpp_control(&self) -> Option<DppControl> {
        match self.modifier(Modifier::Dpp8) {
            Some(bits) => {
                Some(DppControl::Permute8(std::array::from_fn(|lane| (bits >> (3 * lane) & 7) as u8)))
            }
            None => DppControl::from_bits(self.modifier(Modifier::Dpp)?),
        }
    }

    /// For [`Role::Result`], [`Role::Src0`] or [`Role::Src1`] of an SDWA instruction.
    pub fn sdwa_select(&self, role: Role) -> Option<SdwaSelect> {
        let modifier = match role {
            Role::Result => Modifier::DstSel,
            Role::Src0 => Modifier::Src0Sel,
            Role::Src1 => Modifier::Src1Sel,
            _ => return None,
        };
        Some(match self.modifier(modifier)? as u8 {
            byte @ 0..4 => SdwaSelect::Byte(byte),
            word @ 4..6 => SdwaSelect::Word(word - 4),
            _ => SdwaSelect::Dword,
        })
    }

    pub fn sdwa_unused(&self) -> Option<SdwaUnused> {
        Some(match self.modifier(Modifier::DstUnused)? {
            0 => SdwaUnused::Pad,
            1 => SdwaUnused::SignExtend,
            _ => SdwaUnused::Preserve,
        })
    }

    pub fn output_scale(&self) -> OutputScale {
        let scales = [OutputScale::One, OutputScale::Two, OutputScale::Four, OutputScale::Half];
        scales[self.modifier(Modifier::Omod).unwrap_or(0) as usize]
    }

    pub fn clamps(&self) -> bool {
        self.has(Modifier::Clamp)
    }

    /// Whether the last element of `op_sel`, which follows those of the sources, is set.
    pub fn selects_high_result(&self) -> bool {
        let Some(field) = self.opcode.modifier_field(Modifier::OpSel) else { return false };
        let sources = self.opcode.operands().iter().filter(|spec| !spec.mode.writes()).count();
        usize::from(field.width) > sources && self.field_value(field) >> (field.width - 1) == 1
    }

    /// The bytes that a memory instruction with one offset adds to its address.
    pub fn offset(&self) -> Option<i32> {
        let field = self.opcode.modifier_field(Modifier::Offset)?;
        Some(field.extend(self.field_value(field)))
    }

    /// Returns false and changes nothing if the opcode has no offset or cannot reach that far.
    #[must_use]
    pub fn set_offset(&mut self, offset: i32) -> bool {
        self.opcode.modifier_field(Modifier::Offset).is_some_and(|field| {
            let bits = offset as u32 & ((1 << field.width) - 1);
            field.extend(bits) == offset && self.set_field(field, bits)
        })
    }
}
