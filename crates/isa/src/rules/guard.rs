//! What single instructions need around them, and what they do to counters without saying so.

use super::Evidence;
use crate::{
    Arch, ClauseKind, Control, Counter, Features, HwField, HwReg, Instruction, MemoryKind, Operand, Role,
    Scope, SyncKind, Target, Traits, Wait,
};

/// What an instruction needs right before and after it, whatever else the code does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub name: &'static str,
    pub wait_before: Wait,
    pub vector_nops_before: u8,
    pub wait_after: Wait,
    pub follower: Option<Follower>,
    pub evidence: Evidence,
}

/// What the very next instruction must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follower {
    /// The guard's `wait_after`.
    Wait,
    /// Any VALU instruction, or `v_nop`.
    Valu,
    Matrix,
}

const NOTHING: Guard = Guard {
    name: "",
    wait_before: Wait::NONE,
    vector_nops_before: 0,
    wait_after: Wait::NONE,
    follower: None,
    evidence: Evidence::Established,
};
const SOURCES_READ: Wait = Wait::on(Counter::VmVsrc, 0);
const ALU_IDLE: Wait = SOURCES_READ
    .and(Counter::VaVdst, 0)
    .and(Counter::SaSdst, 0)
    .and(Counter::VaSdst, 0)
    .and(Counter::VaVcc, 0)
    .and(Counter::VaSsrc, 0)
    .and(Counter::HoldCnt, 0);

const STATUS_READ: Guard = Guard { name: "getreg-idle", wait_before: ALU_IDLE, ..NOTHING };
const MODE_WRITE: Guard = Guard { name: "setreg-mode", vector_nops_before: 2, ..NOTHING };
const ASYNC_ARRIVE: Guard =
    Guard { name: "async-barrier-arrive", wait_before: SOURCES_READ, wait_after: SOURCES_READ, ..NOTHING };
/// CDNA3 ISA, section 11.4.
const GLOBAL_WAVE_SYNC: Guard = Guard {
    name: "gws-wait",
    wait_after: Wait::on(Counter::Load, 0).and(Counter::Ds, 0).and(Counter::Export, 0),
    follower: Some(Follower::Wait),
    ..NOTHING
};
const MATRIX_PREFIX: Guard = Guard { name: "scale-prefix", follower: Some(Follower::Matrix), ..NOTHING };
/// LLVM's `fixVPermPk16Hazard`, which is newer than LLVM 22.
const TABLE_LOOKUP: Guard =
    Guard { name: "perm-pk16", follower: Some(Follower::Valu), evidence: Evidence::Disputed, ..NOTHING };

/// STATUS, STATE_PRIV, EXCP_FLAG_PRIV and EXCP_FLAG_USER.
const STATUS_REGISTERS: [u8; 4] = [2, 4, 17, 18];
/// The MODE bit that selects multi-group replay, which every kernel sets first.
const REPLAY_MODE: HwReg = HwReg::new(1, 25, 1);
const MSG_DEALLOC_VGPRS: u16 = 3;

impl Guard {
    pub const ALL: [Guard; 6] =
        [STATUS_READ, MODE_WRITE, ASYNC_ARRIVE, GLOBAL_WAVE_SYNC, MATRIX_PREFIX, TABLE_LOOKUP];
}

impl Instruction {
    #[inline]
    pub fn guard(&self, target: Target) -> Option<Guard> {
        if self.has_required_follower() {
            Some(match self.opcode.traits() {
                traits if traits.contains(Traits::GLOBAL_WAVE_SYNC) => GLOBAL_WAVE_SYNC,
                traits if traits.contains(Traits::MATRIX_PREFIX) => MATRIX_PREFIX,
                _ => TABLE_LOOKUP,
            })
        } else if self.is(Traits::DS) {
            (target.has(Features::ASYNC_ARRIVE_GUARD)
                && self.opcode.name() == "ds_atomic_async_barrier_arrive_b64")
                .then_some(ASYNC_ARRIVE)
        } else if !self.is(Traits::GET_HWREG | Traits::SET_HWREG) || !target.has(Features::HWREG_GUARDS) {
            None
        } else if self.is(Traits::GET_HWREG) {
            STATUS_REGISTERS.contains(&self.hwreg()?.id()).then_some(STATUS_READ)
        } else {
            (self.writes_field(HwField::Mode, target.arch) && self.hwreg()? != REPLAY_MODE)
                .then_some(MODE_WRITE)
        }
    }

    /// Whether its guard has a [`Follower`], so that nothing may be inserted right after it.
    #[inline]
    pub fn has_required_follower(&self) -> bool {
        self.is(Traits::GLOBAL_WAVE_SYNC | Traits::MATRIX_PREFIX | Traits::TABLE_LOOKUP)
    }

    /// Whether the hardware finishes every address translation (`xcnt`) before it goes on. Code may rely on
    /// this, but Wavesmith writes none that does.
    pub fn drains_translations(&self) -> bool {
        const DRAINING: Traits = Traits::BARRIER_SIGNAL
            .union(Traits::BARRIER_WAIT)
            .union(Traits::MESSAGE)
            .union(Traits::GET_HWREG)
            .union(Traits::SET_HWREG);
        self.is(DRAINING)
            || self.opcode.control() != Control::Continue
            || self.opcode.sync_kind() == Some(SyncKind::SetBanks)
    }

    /// What must hold before this starts, though no register asks for it. Unlike a [`Guard`], it needs no
    /// wait for a counter that is already at zero.
    #[inline]
    pub fn drain_before(&self, target: Target) -> Option<Wait> {
        if !self.is(Traits::VMEM) {
            return None;
        }
        let counters = match self.memory()?.kind {
            MemoryKind::Atomic => target.subtarget().drained_before_atomic,
            MemoryKind::Store if self.scope() == Scope::System => {
                target.subtarget().drained_before_system_store
            }
            _ => &[],
        };
        (!counters.is_empty())
            .then(|| counters.iter().fold(Wait::NONE, |wait, &counter| wait.and(counter, 0)))
    }

    /// Whether an `s_setreg` of a constant turns multi-group replay, which the `xcnt` rules assume, on or off.
    pub fn replay_mode(&self) -> Option<bool> {
        let hwreg = self.hwreg().filter(|hwreg| hwreg.id() == REPLAY_MODE.id())?;
        let bit = REPLAY_MODE.offset().checked_sub(hwreg.offset()).filter(|&bit| bit < hwreg.size())?;
        Some(self.hwreg_value()? >> bit & 1 != 0)
    }

    /// Whether this raises `va_vdst` by two: a scaled WMMA issues as a load of its scales and the product.
    #[inline]
    pub fn issues_twice(&self) -> bool {
        self.is(Traits::MATRIX) && self.opcode.operands().iter().any(|spec| spec.role == Role::MatrixScale)
    }

    /// How many fewer VALU slots LLVM 24 leaves after this than the rules ask for: it takes a 16x16x64 WMMA of
    /// 8-bit floats to run in half the cycles.
    pub fn slots_spared_by_llvm(&self) -> u8 {
        let name = self.opcode.name();
        if name.starts_with("v_wmma") && name.contains("16x16x64") && !self.is(Traits::INTEGER_MATRIX) {
            3
        } else {
            0
        }
    }

    /// The largest count of a wait on one counter, if its own count is larger. That assembles, but is cut.
    #[inline]
    pub fn overflowed_wait_field(&self, arch: Arch) -> Option<u8> {
        if self.opcode.sync_kind() != Some(SyncKind::Wait) {
            return None;
        }
        let Operand::Immediate(count @ 1..) = self.operands[0] else { return None };
        let mut counters = Instruction::new(self.opcode, &[Operand::Immediate(0)]).wait()?.iter();
        let (Some((counter, _)), None) = (counters.next(), counters.next()) else { return None };
        Some(arch.subtarget().counter(counter)?.max).filter(|&largest| count > largest.into())
    }

    /// Whether this may stand in the `s_clause` that `first` leads. gfx1250 lets loads, stores and atomics
    /// mix; Wavesmith writes no clause that does.
    pub fn joins_clause_of(&self, first: &Instruction) -> bool {
        use ClauseKind::*;
        let kind = |instruction: &Instruction| match instruction.clause_kind() {
            kind if !instruction.opcode.arch().has(Features::MIXED_CLAUSES) => kind,
            Some(VectorStore | VectorAtomic) => Some(VectorLoad),
            Some(FlatStore | FlatAtomic) => Some(FlatLoad),
            kind => kind,
        };
        kind(self).is_some() && kind(self) == kind(first)
    }

    /// Whether this is the message that gives up the wave's VGPRs.
    pub fn releases_vgprs(&self, target: Target) -> bool {
        self.is(Traits::MESSAGE)
            && target.has(Features::DEALLOC_VGPRS)
            && self.immediate() == Some(MSG_DEALLOC_VGPRS)
    }
}
