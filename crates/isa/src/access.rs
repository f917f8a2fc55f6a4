//! Which registers an instruction reads and writes, implicit ones included.

use crate::{
    Half, HwField, Instruction, Operand, SdwaSelect, SdwaUnused, SpecialSource, Target, Traits, Unit, Units,
    Variant, set_bits,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub units: Units,
    pub mode: AccessMode,
    pub role: Role,
    pub half: Half,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    /// Replaces the value; for a vector register, in the active lanes only.
    Write,
    /// Computes from the old value: accumulators, swaps, `s_addk`, buffer atomics that return.
    ReadWrite,
    /// Writes a part and keeps the rest: 16-bit halves, d16 loads, DPP, `v_writelane`, `s_cmov`.
    Merge,
}

impl AccessMode {
    /// Whether the result depends on the register's old value.
    pub const fn reads(self) -> bool {
        !matches!(self, AccessMode::Write)
    }

    pub const fn writes(self) -> bool {
        !matches!(self, AccessMode::Read)
    }
}

/// The job that a register has in its instruction. For a matrix instruction `Src0`, `Src1` and `Src2`
/// are A, B and C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Result,
    /// A carry-out or another second result.
    SecondResult,
    Src0,
    Src1,
    Src2,
    /// The index of a sparse matrix instruction.
    SparseIndex,
    MatrixScale,
    /// Any part of an address: base, offset, descriptor or sampler.
    Address,
    /// What a store or an atomic sends to memory.
    Data,
    /// Not written in the text.
    Implicit,
}

bitflags::bitflags! {
    /// The registers that an instruction may use without naming them, in the order of [`STATE_UNITS`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct State: u8 {
        /// As wide as the wave.
        const EXEC = 1 << 0;
        /// As wide as the wave.
        const VCC = 1 << 1;
        const EXEC_LO = 1 << 2;
        const EXEC_HI = 1 << 3;
        const SCC = 1 << 4;
        const M0 = 1 << 5;
        const MODE = 1 << 6;
        const FLAT_SCRATCH = 1 << 7;
    }
}

/// By [`WaveSize`](crate::WaveSize).
static STATE_UNITS: [[Units; 8]; 2] = [state_units(1), state_units(2)];

const fn state_units(lane_mask: u8) -> [Units; 8] {
    [
        Units { first: Unit::EXEC_LO, count: lane_mask },
        Units { first: Unit::VCC_LO, count: lane_mask },
        Unit::EXEC_LO.alone(),
        Unit::EXEC_HI.alone(),
        Unit::SCC.alone(),
        Unit::M0.alone(),
        Unit::MODE.alone(),
        Units { first: Unit(102), count: 2 },
    ]
}

impl Instruction {
    /// Visits explicit operands in order, then implicit state: what is read, written, and merged into. VGPRs are
    /// taken as numbered, so banks must already be folded in. In wave32 only the low halves of EXEC and VCC are
    /// implicit operands.
    #[inline]
    pub fn for_each_access(&self, target: Target, mut visit: impl FnMut(Access)) {
        let (form, behaviour) = (self.opcode.form(), self.opcode.behaviour());
        let (mut reads, mut merges) = (behaviour.reads, behaviour.merges);
        for (spec, operand) in form.operands().iter().zip(&self.operands) {
            match *operand {
                Operand::Reg(register) => {
                    let may_replace = spec.mode == AccessMode::Merge && form.variant == Variant::Sdwa;
                    let mode = if may_replace && self.sdwa_replaces_result() {
                        AccessMode::Write
                    } else {
                        spec.mode
                    };
                    visit(Access {
                        units: register.units(),
                        mode,
                        role: spec.role,
                        half: self.half_of(spec, register.file()),
                    });
                }
                Operand::Special(SpecialSource::VCCZ) => reads |= State::VCC,
                Operand::Special(SpecialSource::EXECZ) => reads |= State::EXEC,
                Operand::Special(SpecialSource::SCC) => reads |= State::SCC,
                Operand::HwReg(hwreg) if !hwreg.overlaps(HwField::Mode, target.arch) => {
                    (reads, merges) = (reads - State::MODE, State::empty());
                    match (hwreg.contains_condition_codes(target.arch), self.is(Traits::GET_HWREG)) {
                        (true, true) => reads |= State::SCC | State::VCC | State::EXEC,
                        (true, false) => merges = State::SCC,
                        (false, _) => {}
                    }
                }
                _ => {}
            }
        }
        let states = u32::from_le_bytes([reads.bits(), behaviour.writes.bits(), merges.bits(), 0]);
        for bit in set_bits(states) {
            let mode = [AccessMode::Read, AccessMode::Write, AccessMode::Merge, AccessMode::Merge][bit / 8];
            visit(Access {
                units: STATE_UNITS[target.wave as usize][bit % 8],
                mode,
                role: Role::Implicit,
                half: Half::Both,
            });
        }
    }

    fn sdwa_replaces_result(&self) -> bool {
        self.sdwa_unused() != Some(SdwaUnused::Preserve)
            || self.sdwa_select(Role::Result) == Some(SdwaSelect::Dword)
    }
}
