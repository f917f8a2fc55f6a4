//! One row for each architecture.

use super::{EncodingFamily, Features, Subtarget, WorkgroupResources, counters};
use crate::hwreg::{HwReg, HwRegLayout};
use crate::names::{Dialect, NameSets};
use crate::{Arch, BufferLayout, Counter, Events, RegisterFile, Tuning, WaitField, WaveSize, rules};

/// In the order of [`Arch`].
pub(super) static SUBTARGETS: [Subtarget; Arch::ALL.len()] = [GFX942, GFX950, GFX1201, GFX1250];

macro_rules! features {
    ($($name:ident)*) => { Features::empty()$(.union(Features::$name))* };
}

const GFX942: Subtarget = Subtarget {
    name: "gfx942",
    version: [9, 4, 2],
    elf_machine: 0x4c,
    features: features! {
        WAVE64 XNACK SRAMECC TG_SPLIT KERNARG_PRELOAD PRELOAD_PROLOGUE SGPR_ALLOCATION ACCUM_OFFSET IEEE_MODE
        VSKIP DPP_WAVE_SHIFTS MFMA
        IN_ORDER_LOAD_WRITES STALE_VCCZ
    },
    default_wave: WaveSize::Wave64,
    sgprs: 102,
    vgprs: 256,
    agprs: 256,
    register_file: RegisterFile { registers: 512, granule: 8, max_waves: 8 },
    vgpr_encoding_granule: 8,
    user_sgpr_count_bits: 5,
    workgroup_resources: WorkgroupResources { simd_count: 4, lds_bytes: 64 << 10, barrier_count: 16 },
    counters: counters::CDNA3,
    shared_valu_order: Events::empty(),
    max_clause: 0,
    max_nop_states: 16,
    hazards: &rules::cdna::GFX942,
    extra_xdl_wait_states: 0,
    extra_f64_mfma_wait_states: 0,
    drained_before_atomic: &[],
    drained_before_system_store: &[],
    tuning: None,
    encoding_family: EncodingFamily::Gfx9,
    m0_code: 124,
    constant_bus_limit: 1,
    reduced_bus_mnemonics: &[],
    waitcnt_fields: &[
        WaitField::new("vmcnt", Counter::Load, 0xc00f),
        WaitField::new("expcnt", Counter::Export, 0x0070),
        WaitField::new("lgkmcnt", Counter::Ds, 0x0f00),
    ],
    hwreg_layout: HwRegLayout {
        // STATUS
        condition_codes: &[2],
        // TRAPSTS
        exception_flags: &[3],
        // EXCP_EN in MODE
        exception_enables: HwReg::new(1, 12, 9),
    },
    buffer_layout: BufferLayout {
        base_bits: 48,
        size_first_bit: 64,
        size_bits: 32,
        checked_flags: 0x0002_7000,
        unchecked_flags: 0x0002_7000,
        always_checks: false,
        max_offset: 0xfff,
        offsets_wrap: true,
        no_scalar_offset: "0",
        returning: "sc0",
    },
    name_set: NameSets::GFX9,
    dialect: Dialect {
        message_id_bits: 4,
        row_share: "row_newbcast",
        has_split_buffer_formats: true,
        has_legacy_bound_ctrl: true,
    },
    end_padding: "\t.p2alignl 6, 0xbf800000\n\t.fill 256, 4, 0xbf800000\n",
};

const GFX950: Subtarget = Subtarget {
    name: "gfx950",
    version: [9, 5, 0],
    elf_machine: 0x4f,
    workgroup_resources: WorkgroupResources { lds_bytes: 160 << 10, ..GFX942.workgroup_resources },
    hazards: &rules::cdna::GFX950,
    extra_xdl_wait_states: 1,
    extra_f64_mfma_wait_states: 8,
    ..GFX942
};

const GFX12_FEATURES: Features = features! {
    WAVE32 ORDERING_CONTROLS INST_PREF_SIZE ROUND_ROBIN_SCHEDULING
    DELAY_ALU EXPERT_MODE SPLIT_WAIT_COUNTERS DEALLOC_VGPRS VOP3_LITERAL ZERO_IN_UNUSED_SOURCES DPP_ROW_XMASK DOT_OP_SEL
};

const GFX1201: Subtarget = Subtarget {
    name: "gfx1201",
    version: [12, 0, 1],
    elf_machine: 0x4e,
    features: GFX12_FEATURES.union(features! { WAVE64 WGP_MODE VALU_READ_SGPR_HAZARD }),
    default_wave: WaveSize::Wave32,
    sgprs: 106,
    vgprs: 256,
    agprs: 0,
    register_file: RegisterFile { registers: 1536, granule: 24, max_waves: 16 },
    vgpr_encoding_granule: 8,
    user_sgpr_count_bits: 5,
    workgroup_resources: WorkgroupResources { simd_count: 4, lds_bytes: 128 << 10, barrier_count: 32 },
    counters: counters::RDNA4,
    shared_valu_order: Events::empty(),
    max_clause: 32,
    max_nop_states: 16,
    hazards: &rules::rdna::GFX1201,
    extra_xdl_wait_states: 0,
    extra_f64_mfma_wait_states: 0,
    drained_before_atomic: &[],
    drained_before_system_store: &[Counter::Load, Counter::Store, Counter::Sample, Counter::Bvh, Counter::Km],
    tuning: None,
    encoding_family: EncodingFamily::Gfx12,
    m0_code: 125,
    constant_bus_limit: 2,
    reduced_bus_mnemonics: &["v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64"],
    waitcnt_fields: &[
        WaitField::new("vmcnt", Counter::Load, 0xfc00),
        WaitField::new("expcnt", Counter::Export, 0x0007),
        WaitField::new("lgkmcnt", Counter::Ds, 0x03f0),
    ],
    hwreg_layout: HwRegLayout {
        // STATUS, STATE_PRIV
        condition_codes: &[2, 4],
        // EXCP_FLAG_PRIV, EXCP_FLAG_USER
        exception_flags: &[17, 18],
        // TRAP_CTRL
        exception_enables: HwReg::new(19, 0, 32),
    },
    buffer_layout: BufferLayout {
        checked_flags: 0x3102_7000,
        unchecked_flags: 0x2102_7000,
        max_offset: 0x7f_ffff,
        no_scalar_offset: "null",
        returning: "th:TH_ATOMIC_RETURN",
        ..GFX942.buffer_layout
    },
    name_set: NameSets::GFX120,
    dialect: Dialect {
        message_id_bits: 8,
        row_share: "row_share",
        has_split_buffer_formats: false,
        has_legacy_bound_ctrl: false,
    },
    end_padding: "\t.p2alignl 7, 0xbf9f0000\n\t.fill 96, 4, 0xbf9f0000\n",
};

const GFX1250: Subtarget = Subtarget {
    name: "gfx1250",
    version: [12, 5, 0],
    elf_machine: 0x49,
    features: GFX12_FEATURES.union(features! {
        XNACK SRAMECC CU_STORES KERNARG_PRELOAD NAMED_BARRIERS
        MIXED_CLAUSES LITERAL64 UNALIGNED_MEMORY_TUPLES PACKED_F32_SINGLE_SGPR DUAL_SHARED_SOURCE
        UNCLAUSED_FIRST_ACCESS HWREG_GUARDS ASYNC_ARRIVE_GUARD
    }),
    vgprs: 1024,
    register_file: RegisterFile { registers: 1024, granule: 16, max_waves: 16 },
    vgpr_encoding_granule: 16,
    user_sgpr_count_bits: 6,
    workgroup_resources: WorkgroupResources { simd_count: 4, lds_bytes: 320 << 10, barrier_count: 16 },
    counters: counters::CDNA5,
    shared_valu_order: Events::ALU_CORE.union(Events::ALU_XDL),
    max_clause: 63,
    hazards: &rules::rdna::GFX1250,
    drained_before_atomic: &[Counter::X],
    drained_before_system_store: &[],
    // `readQueueDepth` and `signalToWaitLatency` in StinkyTofu's src/hardware/HWModel.cpp.
    tuning: Some(Tuning { lds_queue_depth: 16, barrier_latency: 11 }),
    reduced_bus_mnemonics: &["v_lshlrev_b64"],
    buffer_layout: BufferLayout {
        base_bits: 57,
        size_first_bit: 57,
        size_bits: 45,
        checked_flags: 0,
        unchecked_flags: 0,
        always_checks: true,
        offsets_wrap: false,
        ..GFX1201.buffer_layout
    },
    name_set: NameSets::GFX125,
    ..GFX1201
};
