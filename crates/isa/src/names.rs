//! The symbolic names that each target's assembly has for special registers, hardware registers and messages.

use crate::{Arch, Operand, Reg, RegFile, SpecialSource};

bitflags::bitflags! {
    /// Each subtarget has one set of names, and a name may be in several sets.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct NameSets: u32 {
        const GFX9 = 1 << 0;
        const GFX120 = 1 << 1;
        const GFX125 = 1 << 2;
    }
}

const GFX9: NameSets = NameSets::GFX9;
const GFX120: NameSets = NameSets::GFX120;
const GFX125: NameSets = NameSets::GFX125;
const GFX12: NameSets = GFX120.union(GFX125);
const ALL: NameSets = NameSets::all();

/// Names with their values. Where a value has several, the first is the one to print.
#[derive(Clone, Copy)]
pub struct Symbols<Value: 'static>(&'static [(&'static str, Value, NameSets)]);

impl<Value: Copy + PartialEq> Symbols<Value> {
    pub fn on(self, arch: Arch) -> impl Iterator<Item = (&'static str, Value)> {
        let name_set = arch.subtarget().name_set;
        self.0.iter().filter(move |entry| entry.2.intersects(name_set)).map(|entry| (entry.0, entry.1))
    }

    #[inline]
    pub fn value(self, name: &[u8], arch: Arch) -> Option<Value> {
        self.on(arch).find(|entry| entry.0.as_bytes() == name).map(|entry| entry.1)
    }

    #[inline]
    pub fn name(self, value: Value, arch: Arch) -> Option<&'static str> {
        self.on(arch).find(|entry| entry.1 == value).map(|entry| entry.0)
    }

    pub fn exists_anywhere(self, name: &[u8]) -> bool {
        self.0.iter().any(|entry| entry.0.as_bytes() == name)
    }
}

const fn scalar(first: u16, count: u8) -> Operand {
    Operand::Reg(Reg::new(RegFile::Scalar, first, count))
}

const fn special(code: u8) -> Operand {
    Operand::Special(SpecialSource(code))
}

/// The registers that have a name instead of a number.
pub const REGISTERS: Symbols<Operand> = Symbols(&[
    ("vcc_lo", scalar(106, 1), ALL),
    ("exec_lo", scalar(126, 1), ALL),
    ("null", Operand::Null, GFX12),
    ("vcc", scalar(106, 2), ALL),
    ("exec", scalar(126, 2), ALL),
    ("m0", scalar(125, 1), ALL),
    ("vcc_hi", scalar(107, 1), ALL),
    ("exec_hi", scalar(127, 1), ALL),
    ("flat_scratch", scalar(102, 2), GFX9),
    ("flat_scratch_lo", scalar(102, 1), GFX9),
    ("flat_scratch_hi", scalar(103, 1), GFX9),
    ("xnack_mask", scalar(104, 2), GFX9),
    ("xnack_mask_lo", scalar(104, 1), GFX9),
    ("xnack_mask_hi", scalar(105, 1), GFX9),
    ("src_flat_scratch_base_lo", special(230), GFX125),
    ("src_flat_scratch_base_hi", special(231), GFX125),
    ("src_shared_base", special(235), ALL),
    ("src_shared_limit", special(236), ALL),
    ("src_private_base", special(237), ALL),
    ("src_private_limit", special(238), ALL),
    ("src_pops_exiting_wave_id", special(239), GFX9),
    ("src_vccz", special(251), GFX9),
    ("src_execz", special(252), GFX9),
    ("src_scc", special(253), ALL),
    ("shared_base", special(235), ALL),
    ("shared_limit", special(236), ALL),
    ("private_base", special(237), ALL),
    ("private_limit", special(238), ALL),
    ("pops_exiting_wave_id", special(239), GFX9),
    ("vccz", special(251), GFX9),
    ("execz", special(252), GFX9),
    ("scc", special(253), ALL),
]);

impl SpecialSource {
    pub(crate) fn exists_on(self, arch: Arch) -> bool {
        REGISTERS.name(Operand::Special(self), arch).is_some()
    }
}

/// The ids of [`HwReg`](crate::HwReg).
pub const HARDWARE_REGISTERS: Symbols<u8> = Symbols(&[
    ("HW_REG_WAVE_MODE", 1, GFX12),
    ("HW_REG_MODE", 1, ALL),
    ("HW_REG_WAVE_STATUS", 2, GFX12),
    ("HW_REG_STATUS", 2, ALL),
    ("HW_REG_TRAPSTS", 3, GFX9),
    ("HW_REG_WAVE_STATE_PRIV", 4, GFX12),
    ("HW_REG_HW_ID", 4, GFX9),
    ("HW_REG_STATE_PRIV", 4, GFX12),
    ("HW_REG_WAVE_GPR_ALLOC", 5, GFX12),
    ("HW_REG_GPR_ALLOC", 5, ALL),
    ("HW_REG_WAVE_LDS_ALLOC", 6, GFX12),
    ("HW_REG_LDS_ALLOC", 6, ALL),
    ("HW_REG_IB_STS", 7, ALL),
    ("HW_REG_PERF_SNAPSHOT_DATA", 10, GFX12),
    ("HW_REG_PERF_SNAPSHOT_PC_LO", 11, GFX12),
    ("HW_REG_PERF_SNAPSHOT_PC_HI", 12, GFX12),
    ("HW_REG_SH_MEM_BASES", 15, GFX9),
    ("HW_REG_PERF_SNAPSHOT_DATA1", 15, GFX12),
    ("HW_REG_TBA_LO", 16, GFX9),
    ("HW_REG_PERF_SNAPSHOT_DATA2", 16, GFX12),
    ("HW_REG_WAVE_EXCP_FLAG_PRIV", 17, GFX12),
    ("HW_REG_TBA_HI", 17, GFX9),
    ("HW_REG_EXCP_FLAG_PRIV", 17, GFX12),
    ("HW_REG_WAVE_EXCP_FLAG_USER", 18, GFX12),
    ("HW_REG_TMA_LO", 18, GFX9),
    ("HW_REG_EXCP_FLAG_USER", 18, GFX12),
    ("HW_REG_WAVE_TRAP_CTRL", 19, GFX12),
    ("HW_REG_TMA_HI", 19, GFX9),
    ("HW_REG_TRAP_CTRL", 19, GFX12),
    ("HW_REG_WAVE_SCRATCH_BASE_LO", 20, GFX12),
    ("HW_REG_XCC_ID", 20, GFX9),
    ("HW_REG_SCRATCH_BASE_LO", 20, GFX12),
    ("HW_REG_WAVE_SCRATCH_BASE_HI", 21, GFX12),
    ("HW_REG_SQ_PERF_SNAPSHOT_DATA", 21, GFX9),
    ("HW_REG_SCRATCH_BASE_HI", 21, GFX12),
    ("HW_REG_SQ_PERF_SNAPSHOT_DATA1", 22, GFX9),
    ("HW_REG_WAVE_HW_ID1", 23, GFX12),
    ("HW_REG_SQ_PERF_SNAPSHOT_PC_LO", 23, GFX9),
    ("HW_REG_HW_ID1", 23, GFX12),
    ("HW_REG_WAVE_HW_ID2", 24, GFX12),
    ("HW_REG_SQ_PERF_SNAPSHOT_PC_HI", 24, GFX9),
    ("HW_REG_HW_ID2", 24, GFX12),
    ("HW_REG_WAVE_SCHED_MODE", 26, GFX12),
    ("HW_REG_IB_STS2", 28, GFX125),
    ("HW_REG_SHADER_CYCLES_LO", 29, GFX12),
    ("HW_REG_SHADER_CYCLES_HI", 30, GFX12),
    ("HW_REG_WAVE_DVGPR_ALLOC_LO", 31, GFX12),
    ("HW_REG_DVGPR_ALLOC_LO", 31, GFX12),
    ("HW_REG_WAVE_DVGPR_ALLOC_HI", 32, GFX12),
    ("HW_REG_DVGPR_ALLOC_HI", 32, GFX12),
    ("HW_REG_XNACK_STATE_PRIV", 33, GFX125),
    ("HW_REG_XNACK_MASK", 34, GFX125),
]);

/// The ids of `sendmsg(...)`.
pub const MESSAGES: Symbols<u8> = Symbols(&[
    ("MSG_INTERRUPT", 1, ALL),
    ("MSG_HS_TESSFACTOR", 2, GFX12),
    ("MSG_GS", 2, GFX9),
    ("MSG_DEALLOC_VGPRS", 3, GFX12),
    ("MSG_GS_DONE", 3, GFX9),
    ("MSG_SAVEWAVE", 4, GFX9),
    ("MSG_STALL_WAVE_GEN", 5, GFX9),
    ("MSG_HALT_WAVES", 6, GFX9),
    ("MSG_ORDERED_PS_DONE", 7, GFX9),
    ("MSG_EARLY_PRIM_DEALLOC", 8, GFX9),
    ("MSG_GS_ALLOC_REQ", 9, ALL),
    ("MSG_SAVEWAVE_HAS_TDM", 10, GFX125),
    ("MSG_GET_DOORBELL", 10, GFX9),
    ("MSG_SYSMSG", 15, GFX9),
    ("MSG_RTN_GET_DOORBELL", 128, GFX12),
    ("MSG_RTN_GET_DDID", 129, GFX12),
    ("MSG_RTN_GET_TMA", 130, GFX12),
    ("MSG_RTN_GET_REALTIME", 131, GFX12),
    ("MSG_RTN_SAVE_WAVE", 132, GFX12),
    ("MSG_RTN_GET_TBA", 133, GFX12),
    ("MSG_RTN_GET_TBA_TO_PC", 134, GFX12),
    ("MSG_RTN_GET_SE_AID_ID", 135, GFX12),
    ("MSG_RTN_GET_CLUSTER_BARRIER_STATE", 136, GFX125),
]);

/// The operations of gfx9's messages: the message's id, and its operation.
pub const MESSAGE_OPERATIONS: Symbols<(u8, u8)> = Symbols(&[
    ("GS_OP_CUT", (2, 1), GFX9),
    ("GS_OP_EMIT", (2, 2), GFX9),
    ("GS_OP_EMIT_CUT", (2, 3), GFX9),
    ("GS_OP_NOP", (3, 0), GFX9),
    ("GS_OP_CUT", (3, 1), GFX9),
    ("GS_OP_EMIT", (3, 2), GFX9),
    ("GS_OP_EMIT_CUT", (3, 3), GFX9),
    ("SYSMSG_OP_ECC_ERR_INTERRUPT", (15, 1), GFX9),
    ("SYSMSG_OP_REG_RD", (15, 2), GFX9),
    ("SYSMSG_OP_TTRACE_PC", (15, 4), GFX9),
]);

/// What the spelling of some operands and modifiers depends on.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// The low bits of a message that hold its id.
    pub message_id_bits: u8,
    /// The name of [`DppControl::RowShare`](crate::DppControl).
    pub row_share: &'static str,
    /// Whether a buffer format is a data format and a number format, not one number.
    pub has_split_buffer_formats: bool,
    /// Whether `bound_ctrl:0` turns it on, as `bound_ctrl:1` does.
    pub has_legacy_bound_ctrl: bool,
}
