//! What an opcode's operands are, and which values each of them admits.

use crate::{AccessMode, Arch, BankSlot, Banks, Operand, Reg, RegFile, Role, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Vopd3,
    Vinterp,
    Ds,
    DsDirect,
    Flat,
    Buffer,
    Image,
    Sample,
    Export,
}

/// Which of a mnemonic's encodings an opcode is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Of an instruction that has no such choice.
    Only,
    E32,
    E64,
    Sdwa,
    Dpp,
    Dpp8,
    E64Dpp,
    E64Dpp8,
}

/// What one positional operand of an opcode is.
#[derive(Clone, Copy, Debug)]
pub struct OperandSpec {
    pub kind: OperandKind,
    pub role: Role,
    pub mode: AccessMode,
    /// The `s_set_vgpr_msb` field that extends a VGPR in this place.
    pub bank_slot: Option<BankSlot>,
    /// How many registers it names; 0 where modifiers decide.
    pub count: u8,
    /// What a constant in this place is read as.
    pub value: ValueType,
    pub takes: Takes,
    pub(crate) coding: Coding,
    /// The lowest bit of its field in the encoding.
    pub position: u8,
    /// The field's size in bits.
    pub width: u8,
    /// How many low bits of a register's number the field leaves out.
    pub(crate) shift: u8,
    pub(crate) neg: Bit,
    pub(crate) abs: Bit,
    pub(crate) sext: Bit,
    /// Selects the high half of a VGPR.
    pub(crate) high: Bit,
    pub(crate) agpr: Bit,
    /// Set for a scalar in a vector field, for an SDWA result other than VCC, and for an export source in use.
    pub(crate) flag: Bit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    /// A register or a constant, as [`OperandSpec::takes`] allows.
    Register,
    /// One of the registers between an image instruction's brackets; unused ones are [`Operand::None`].
    ImageAddress,
    /// The VCC that a short encoding implies and its text names.
    Vcc,
    /// The word `off`: [`Operand::None`].
    Off,
    /// A constant that is always a literal.
    Literal,
    /// A scalar access's offset. The operand is [`Operand::None`]; the value is [`Modifier::Offset`](crate::Modifier).
    Offset,
    /// Of a branch.
    Target,
    Hwreg,
    DelayAlu,
    // The rest are `Operand::Immediate`, and differ in their spelling.
    Hex,
    Decimal,
    /// Decimal up to 64, and hex above.
    Small,
    /// Left out when zero.
    Optional,
    Message,
    WaitAlu,
    Waitcnt,
    Version,
    GprIndex,
    Attribute,
    ExportTarget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    I16,
    F16,
    Bf16,
    I32,
    F32,
    I64,
    F64,
    PackedI16,
    PackedF16,
    PackedBf16,
    /// Two halves, of which an inline constant fills both.
    SplatF16,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Takes: u16 {
        const VGPR = 1 << 0;
        /// It uses 16 bits of its VGPR, which the text may name as `v0.l` or `v0.h`.
        const HALF = 1 << 1;
        const AGPR = 1 << 2;
        /// A vector tuple may start at an odd number.
        const ODD = 1 << 3;
        /// With trap registers and, up to 64 bits, VCC.
        const SGPR = 1 << 4;
        const M0 = 1 << 5;
        const EXEC = 1 << 6;
        const EXEC_HI = 1 << 7;
        const NULL = 1 << 8;
        const SPECIAL = 1 << 9;
        const INLINE = 1 << 10;
        const LITERAL = 1 << 11;
        /// With `HALF`: the text may name the whole VGPR instead.
        const WHOLE = 1 << 12;
        /// With `WHOLE`: `op_sel` may then pick the high half.
        const OP_SEL = 1 << 13;
        /// A single vector register must be even too.
        const EVEN = 1 << 14;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    /// The operand has no field.
    None,
    Number,
    /// The codes of scalar registers and constants, and from 256 on the VGPRs.
    Source,
    Vector,
    /// The second result of a VOPD, whose lowest bit is the opposite of the first one's.
    Partner,
    /// A VGPR or `off`.
    Enabled,
}

/// The position of one bit of an encoding, if the opcode has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bit(pub(crate) u8);

impl Bit {
    pub(crate) const NONE: Bit = Bit(u8::MAX);

    #[inline]
    pub(crate) const fn exists(self) -> bool {
        self.0 < 128
    }

    #[inline]
    pub(crate) const fn mask(self) -> u128 {
        if self.exists() { 1 << self.0 } else { 0 }
    }
}

/// Why a place does not admit an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Class,
    Width,
    /// The first register's number must be a multiple of this.
    Alignment(u8),
    /// The register's number is too high for this place.
    Range,
}

impl OperandSpec {
    /// Whether a register, `null`, a special source or a constant may stand here.
    #[inline]
    pub fn admits(&self, operand: Operand, arch: Arch) -> Result<(), Mismatch> {
        let needs = match operand {
            Operand::Reg(register) => return self.admits_register(register, arch),
            Operand::None if self.coding == Coding::Enabled => return Ok(()),
            Operand::Null => Takes::NULL,
            Operand::Special(_) => Takes::SPECIAL,
            Operand::Inline(_) => Takes::INLINE,
            Operand::Literal | Operand::Literal64 | Operand::Reference | Operand::Reference64 => {
                Takes::LITERAL
            }
            _ => return Err(Mismatch::Class),
        };
        if self.takes.contains(needs) { Ok(()) } else { Err(Mismatch::Class) }
    }

    /// A quick test that passes most VGPR operands; [`OperandSpec::admits`] has the last word on the others.
    #[inline]
    pub fn surely_admits(&self, register: Reg) -> bool {
        register.file() == RegFile::Vector
            && self.takes & (Takes::VGPR | Takes::HALF | Takes::EVEN) == Takes::VGPR
            && register.count() == self.count
            && (self.count == 1 || register.first().is_multiple_of(2))
            && register.first() <= Banks::REGISTERS_PER_BANK - u16::from(self.count)
    }

    #[inline]
    fn admits_register(&self, register: Reg, arch: Arch) -> Result<(), Mismatch> {
        let (first, count) = (register.first(), register.count());
        let (needs, alignment) = match register.file() {
            RegFile::Scalar if self.kind == OperandKind::Vcc => {
                return if register == self.vcc() { Ok(()) } else { Err(Mismatch::Class) };
            }
            RegFile::Scalar => (scalar_class(register), count.next_power_of_two().min(4)),
            RegFile::VectorLow | RegFile::VectorHigh => (Takes::HALF, 1),
            RegFile::Vector if self.takes.contains(Takes::HALF) => (Takes::WHOLE, 1),
            file => {
                let is_aligned = if count > 1 {
                    !self.takes.contains(Takes::ODD)
                } else {
                    self.takes.contains(Takes::EVEN)
                };
                (if file == RegFile::Vector { Takes::VGPR } else { Takes::AGPR }, 1 + u8::from(is_aligned))
            }
        };
        if !self.takes.contains(needs) {
            Err(Mismatch::Class)
        } else if count != self.count && self.count != 0 {
            Err(Mismatch::Width)
        } else if register.is_virtual() {
            Ok(())
        } else if first & u16::from(alignment - 1) != 0 {
            Err(Mismatch::Alignment(alignment))
        } else if first + u16::from(count) > 100 && !self.reaches(register, arch) {
            Err(Mismatch::Range)
        } else {
            Ok(())
        }
    }

    fn reaches(&self, register: Reg, arch: Arch) -> bool {
        let (first, end) = (register.first(), register.first() + u16::from(register.count()));
        match register.file() {
            RegFile::Scalar => {
                let groups = [0..arch.subtarget().sgprs, Unit::FIRST_TTMP.0..Unit::FIRST_TTMP.0 + 16];
                register.count() <= 2 && end <= 128
                    || groups.iter().any(|group| group.contains(&first) && end <= group.end)
            }
            RegFile::Accumulator => end <= arch.subtarget().agprs,
            _ if self.has_half_in_field() && first % Banks::REGISTERS_PER_BANK >= 128 => false,
            _ if self.bank_slot.is_none() => end <= Banks::REGISTERS_PER_BANK,
            _ => end <= arch.subtarget().vgprs,
        }
    }

    /// Short encodings spend the top bit of a VGPR's number on its half.
    #[inline]
    pub(crate) fn has_half_in_field(&self) -> bool {
        self.high.0 == self.position + 7
    }

    /// The register of an [`OperandKind::Vcc`].
    #[inline]
    pub fn vcc(&self) -> Reg {
        Reg::new(RegFile::Scalar, Unit::VCC_LO.0, self.count)
    }
}

#[inline]
fn scalar_class(register: Reg) -> Takes {
    match Unit(register.first()) {
        Unit::M0 => Takes::M0,
        Unit::EXEC_LO => Takes::EXEC,
        Unit::EXEC_HI => Takes::EXEC_HI,
        _ => Takes::SGPR,
    }
}
