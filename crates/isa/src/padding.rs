//! The operands of nops, clauses, delay hints and bank switches, and how to build those instructions.

use crate::{Arch, HwField, Instruction, Opcode, Operand, Traits};

/// A field of `s_set_vgpr_msb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BankSlot {
    Src0,
    Src1,
    Src2,
    Dst,
}

impl BankSlot {
    pub const ALL: [BankSlot; 4] = [BankSlot::Src0, BankSlot::Src1, BankSlot::Src2, BankSlot::Dst];
}

/// The bank of 256 VGPRs that each slot selects, packed as in `s_set_vgpr_msb`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Banks(pub u8);

impl Banks {
    pub const REGISTERS_PER_BANK: u16 = 256;

    pub const fn get(self, slot: BankSlot) -> u8 {
        self.0 >> (2 * slot as u8) & 3
    }

    pub const fn with(self, slot: BankSlot, bank: u8) -> Banks {
        Banks(self.0 & !(3 << (2 * slot as u8)) | bank << (2 * slot as u8))
    }

    /// MODE orders the fields dst, src0, src1, src2 in its bits 19:12.
    pub const fn from_mode(mode: u32) -> Banks {
        Banks(((mode >> 12) as u8).rotate_right(2))
    }

    pub const fn into_mode(self, mode: u32) -> u32 {
        mode & !(0xff << 12) | (self.0.rotate_left(2) as u32) << 12
    }
}

/// The operand of `s_delay_alu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DelayAlu(pub u16);

/// What an instruction waits for after `s_delay_alu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    None,
    /// The VALU instruction this many back, 1 to 4.
    Valu(u8),
    /// The TRANS instruction this many back, 1 to 3.
    Trans(u8),
    FmaAccumulator,
    /// 1 to 3 cycles.
    Salu(u8),
}

impl DelayAlu {
    pub const MAX_SKIP: u8 = 5;

    /// `second` applies `skip` instructions after the one that `first` applies to.
    pub const fn new(first: Delay, skip: u8, second: Delay) -> DelayAlu {
        DelayAlu(first.code() | (skip as u16) << 4 | second.code() << 7)
    }

    /// The arguments of [`DelayAlu::new`], unless a field holds a reserved value.
    pub fn parts(self) -> Option<(Delay, u8, Delay)> {
        let skip = Some((self.0 >> 4 & 7) as u8).filter(|&skip| skip <= DelayAlu::MAX_SKIP)?;
        Some((Delay::from_code(self.0 & 15)?, skip, Delay::from_code(self.0 >> 7)?))
    }
}

impl Delay {
    fn from_code(code: u16) -> Option<Delay> {
        Some(match code {
            0 => Delay::None,
            1..=4 => Delay::Valu(code as u8),
            5..=7 => Delay::Trans(code as u8 - 4),
            8 => Delay::FmaAccumulator,
            9..=11 => Delay::Salu(code as u8 - 8),
            _ => return None,
        })
    }

    const fn code(self) -> u16 {
        match self {
            Delay::None => 0,
            Delay::Valu(back) => back as u16,
            Delay::Trans(back) => 4 + back as u16,
            Delay::FmaAccumulator => 8,
            Delay::Salu(cycles) => 8 + cycles as u16,
        }
    }
}

impl Instruction {
    /// The first plain immediate operand, such as the count of `s_nop` or `s_clause`.
    pub fn immediate(&self) -> Option<u16> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::Immediate(value) => Some(*value),
            _ => None,
        })
    }

    pub fn hwreg(&self) -> Option<crate::HwReg> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::HwReg(hwreg) => Some(*hwreg),
            _ => None,
        })
    }

    /// Whether this is an `s_setreg` of at least one bit of `field`.
    pub fn writes_field(&self, field: HwField, arch: Arch) -> bool {
        self.is(Traits::SET_HWREG) && self.hwreg().is_some_and(|hwreg| hwreg.overlaps(field, arch))
    }

    /// The value of an `s_setreg_imm32_b32`, which is its [`Operand::Literal`].
    pub fn hwreg_value(&self) -> Option<u32> {
        (self.is(Traits::SET_HWREG) && self.operands.contains(&Operand::Literal))
            .then(|| self.literal() as u32)
    }

    /// `s_nop`, giving `states` wait states.
    pub fn scalar_nop(arch: Arch, states: u8) -> Instruction {
        Instruction::built(arch, "s_nop", &[Operand::Immediate(u16::from(states) - 1)])
    }

    pub fn vector_nop(arch: Arch) -> Instruction {
        Instruction::built(arch, "v_nop", &[])
    }

    /// `s_clause` over the next `length` instructions.
    pub fn clause(arch: Arch, length: u8) -> Instruction {
        Instruction::built(arch, "s_clause", &[Operand::Immediate(u16::from(length) - 1)])
    }

    pub fn delay_alu(arch: Arch, delay: DelayAlu) -> Instruction {
        Instruction::built(arch, "s_delay_alu", &[Operand::DelayAlu(delay)])
    }

    /// `s_set_vgpr_msb`, which repeats the previous setting for the trap handler.
    pub fn set_banks(arch: Arch, previous: Banks, next: Banks) -> Instruction {
        Instruction::built(
            arch,
            "s_set_vgpr_msb",
            &[Operand::Immediate(u16::from_le_bytes([next.0, previous.0]))],
        )
    }

    /// `s_branch` to the reference with this handle.
    pub fn branch(arch: Arch, reference: u32) -> Instruction {
        let mut branch = Instruction::built(arch, "s_branch", &[Operand::Reference]);
        branch.set_literal(reference.into());
        branch
    }

    /// Moves a VGPR or a scalar pair onto itself, for the hazards that no nop fixes.
    pub fn build_self_move(arch: Arch, register: crate::Reg) -> Instruction {
        let name = if register.is_vgpr() { "v_mov_b32_e32" } else { "s_mov_b64" };
        Instruction::built(arch, name, &[Operand::Reg(register); 2])
    }

    pub(crate) fn built(arch: Arch, name: &str, operands: &[Operand]) -> Instruction {
        let opcode = Opcode::named(arch, name).expect("the target's properties promise this instruction");
        Instruction::new(opcode, operands)
    }
}
