//! The instructions that random programs are made of, as templates for each target.
//!
//! A `{...}` stands for a random operand: `v`, `s` or `a` with an optional width for a register, `l` for a VGPR
//! of the first bank, `h` for half of one, `m` for a lane mask, `n` for a small number and `k` for a literal.

use wavesmith::Arch;

pub(super) type Templates = &'static [&'static str];

pub(super) struct Dialect {
    pub(super) scalar: Templates,
    pub(super) vector: Templates,
    pub(super) cross_lane: Templates,
    pub(super) matrix: Templates,
    pub(super) loads: Templates,
    pub(super) stores: Templates,
    /// These may carry memory tokens.
    pub(super) lds: Templates,
    pub(super) synchronizing: Templates,
    pub(super) boundaries: Templates,
    /// `{c}` is the count.
    pub(super) waits: Templates,
    pub(super) nops: Templates,
    /// What only this target of its family has.
    pub(super) extras: Templates,
    /// The operand before the sources of `v_cmpx`, if it has one.
    pub(super) cmpx_result: &'static str,
    pub(super) call: &'static str,
    pub(super) expert_mode: Option<&'static str>,
    pub(super) descriptor: &'static str,
    pub(super) has_high_vgprs: bool,
}

pub(super) fn of(arch: Arch, is_wave64: bool) -> &'static Dialect {
    match arch {
        Arch::Gfx1201 if is_wave64 => &GFX1201_WAVE64,
        Arch::Gfx942 => &GFX942,
        Arch::Gfx950 => &GFX950,
        Arch::Gfx1201 => &GFX1201,
        Arch::Gfx1250 => &GFX1250,
    }
}

const GFX942: Dialect = Dialect {
    scalar: &[
        "s_mov_b32 {s}, {s}",
        "s_mov_b32 {s}, {k}",
        "s_mov_b64 {s2}, {s2}",
        "s_add_u32 {s}, {s}, {n}\ns_addc_u32 {s}, {s}, 0",
        "s_mul_i32 {s}, {s}, {s}",
        "s_lshl_b32 {s}, {s}, {n}",
        "s_cmp_lt_i32 {s}, {s}",
        "s_cselect_b32 {s}, {s}, {n}",
        "s_and_b64 {m}, {m}, {m}",
        "s_mov_b32 m0, {s}",
    ],
    vector: &[
        "v_mov_b32 {v}, {v}",
        "v_mov_b32 {v}, {s}",
        "v_mov_b32 {v}, {k}",
        "v_add_f32 {v}, {v}, {v}",
        "v_mul_f32 {v}, {s}, {v}",
        "v_fmac_f32 {v}, {v}, {v}",
        "v_fma_f32 {v}, -{v}, {v}, |{v}|",
        "v_add_u32 {v}, {n}, {v}",
        "v_add_co_u32 {v}, vcc, {v}, {v}\nv_addc_co_u32 {v}, vcc, {v}, {v}, vcc",
        "v_cmp_lt_f32 {m}, {v}, {v}",
        "v_cndmask_b32 {v}, {v}, {v}, {m}",
        "v_exp_f32 {v}, {v}",
        "v_rcp_f32 {v}, {v}",
        "v_fma_f64 {v2}, {v2}, {v2}, {v2}",
        "v_pk_fma_f32 {v2}, {v2}, {v2}, {v2}",
        "v_div_fmas_f32 {v}, {v}, {v}, {v}",
        "v_dot2_f32_f16 {v}, {v}, {v}, {v}",
        "v_add_f32_sdwa {v}, {v}, {v} dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE",
        "v_accvgpr_write_b32 {a}, {v}",
        "v_accvgpr_read_b32 {v}, {a}",
    ],
    cross_lane: &[
        "v_readfirstlane_b32 {s}, {v}",
        "v_readlane_b32 {s}, {v}, {s}",
        "v_writelane_b32 {v}, {s}, {n}",
        "v_add_f32_dpp {v}, {v}, {v} row_shr:1",
        "ds_bpermute_b32 {v}, {v}, {v}",
        "ds_swizzle_b32 {v}, {v} offset:0x041f",
    ],
    matrix: &[
        "v_mfma_f32_16x16x16_f16 {a4}, {v2}, {v2}, {a4}",
        "v_mfma_f32_32x32x8_f16 a[0:15], {v2}, {v2}, a[0:15]",
        "v_mfma_f32_16x16x4_f32 {v4}, {v}, {v}, 0",
        "v_mfma_f64_4x4x4_4b_f64 {a2}, {v2}, {v2}, {a2}",
    ],
    loads: &[
        "global_load_dword {v}, {v}, {s2} offset:{n}",
        "global_load_dwordx4 {v4}, {v2}, off",
        "buffer_load_dwordx2 {v2}, {v}, {s4}, 0 offen",
        "scratch_load_dword {v}, off, {s}",
        "flat_load_dword {v}, {v2}",
        "s_load_dword {s}, s[0:1], 0x10",
        "s_load_dwordx2 {s2}, s[2:3], 0x0",
    ],
    stores: &[
        "global_store_dword {v}, {v}, {s2} offset:{n}",
        "global_store_dwordx4 {v2}, {v4}, off",
        "buffer_store_dwordx4 {v4}, {v}, {s4}, 0 offen",
        "scratch_store_dword off, {v}, {s}",
        "flat_store_dword {v2}, {v}",
    ],
    lds: &[
        "ds_read_b32 {v}, {v} offset:{n}",
        "ds_read_b128 {v4}, {v}",
        "ds_read2_b32 {v2}, {v} offset1:{n}",
        "ds_write_b32 {v}, {v} offset:{n}",
        "ds_write_b64 {v}, {v2}",
        "buffer_load_dword {v}, {s4}, 0 offen lds",
    ],
    synchronizing: &[
        "s_barrier",
        "s_barrier",
        "global_atomic_add {v}, {v}, {s2}",
        "global_atomic_add {v}, {v}, {v}, {s2} sc0",
        "ds_add_u32 {v}, {v}",
        "global_store_dword {v}, {v}, {s2} sc0 sc1",
        "global_load_dword {v}, {v}, {s2} sc1",
        "buffer_wbl2 sc1",
        "buffer_inv sc1",
    ],
    boundaries: &[
        "s_setprio 1",
        "s_sleep 1",
        "s_memtime {s2}",
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 3",
        "s_getreg_b32 {s}, hwreg(HW_REG_MODE)",
    ],
    waits: &["s_waitcnt vmcnt({c})", "s_waitcnt lgkmcnt({c})", "s_waitcnt vmcnt({c}) lgkmcnt({c})"],
    nops: &["s_nop 0", "s_nop 3"],
    extras: &["s_set_gpr_idx_on {s}, gpr_idx(SRC0)\nv_mov_b32 {v}, {v}\ns_set_gpr_idx_off"],
    cmpx_result: "vcc, ",
    call: "s_getpc_b64 s[28:29]\ns_add_u32 s28, s28, callee@rel32@lo+4\ns_addc_u32 s29, s29, callee@rel32@hi+12\n\
           s_swappc_b64 s[30:31], s[28:29]",
    expert_mode: None,
    descriptor: ".amdhsa_next_free_vgpr 96\n.amdhsa_next_free_sgpr 80\n.amdhsa_accum_offset 64",
    has_high_vgprs: false,
};

const GFX950: Dialect = Dialect {
    extras: &[
        "v_permlane32_swap_b32 v{o}, v{e}",
        "v_mfma_f32_32x32x16_bf16 a[16:31], {v4}, {v4}, a[16:31]",
        "ds_read_b64_tr_b16 {v2}, {v}",
    ],
    ..GFX942
};

const GFX1201: Dialect = Dialect {
    scalar: &[
        "s_mov_b32 {s}, {s}",
        "s_mov_b32 {s}, {k}",
        "s_mov_b64 {s2}, {s2}",
        "s_add_co_u32 {s}, {s}, {n}\ns_add_co_ci_u32 {s}, {s}, 0",
        "s_add_nc_u64 {s2}, {s2}, {n}",
        "s_mul_i32 {s}, {s}, {s}",
        "s_cmp_lt_i32 {s}, {s}",
        "s_cselect_b32 {s}, {s}, {n}",
        "s_and_{b} {m}, {m}, {m}",
        "s_add_f32 {s}, {s}, {s}",
        "s_round_mode 0x1",
    ],
    vector: &[
        "v_mov_b32 {v}, {v}",
        "v_mov_b32 {v}, {s}",
        "v_mov_b32 {v}, {k}",
        "v_add_f32 {v}, {v}, {v}",
        "v_mul_f32 {v}, {s}, {v}",
        "v_fmac_f32 {v}, {v}, {v}",
        "v_fma_f32 {v}, -{v}, {v}, |{v}|",
        "v_add_nc_u32 {v}, {n}, {v}",
        "v_add_co_u32 {v}, {vcc}, {v}, {v}\nv_add_co_ci_u32 {v}, {vcc}, {v}, {v}, {vcc}",
        "v_cmp_lt_f32 {m}, {v}, {v}",
        "v_cndmask_b32 {v}, {v}, {v}, {m}",
        "v_exp_f32 {v}, {v}",
        "v_rcp_f32 {v}, {v}",
        "v_fma_f64 {v2}, {v2}, {v2}, {v2}",
        "v_cvt_f16_f32 {h}, {l}",
        "v_add_f16 {h}, {h}, {h}",
        "v_dual_mul_f32 v{e}, v4, v9 :: v_dual_add_f32 v{o}, v5, v10",
        "v_dual_mov_b32 v{e}, v6 :: v_dual_fmac_f32 v{o}, v7, v8",
    ],
    cross_lane: &[
        "v_readfirstlane_b32 {s}, {v}",
        "v_readlane_b32 {s}, {v}, {n}",
        "v_writelane_b32 {v}, {s}, {n}",
        "v_add_f32_dpp {v}, {v}, {v} row_shr:1",
        "v_permlanex16_b32 {l}, {l}, {s}, {n}",
        "ds_bpermute_b32 {v}, {v}, {v}",
    ],
    matrix: &[
        "v_wmma_f32_16x16x16_f16 v[32:39], {l4}, {l4}, v[32:39]",
        "v_wmma_f32_16x16x16_bf16 v[40:47], v[32:35], {l4}, v[40:47]",
    ],
    loads: &[
        "global_load_b32 {v}, {v}, {s2} offset:{n}",
        "global_load_b128 {v4}, {v2}, off",
        "global_load_d16_hi_b16 {v}, {v}, {s2}",
        "buffer_load_b64 {v2}, {v}, {s4}, null offen",
        "scratch_load_b32 {v}, off, {s}",
        "flat_load_b32 {v}, {v2}",
        "s_load_b32 {s}, s[0:1], 0x10",
        "s_load_b64 {s2}, s[2:3], 0x0",
    ],
    stores: &[
        "global_store_b32 {v}, {v}, {s2} offset:{n}",
        "global_store_b128 {v2}, {v4}, off",
        "buffer_store_b64 {v2}, {v}, {s4}, null offen",
        "scratch_store_b32 off, {v}, {s}",
        "flat_store_b32 {v2}, {v}",
    ],
    lds: &[
        "ds_load_b32 {v}, {v} offset:{n}",
        "ds_load_b128 {v4}, {v}",
        "ds_load_2addr_b32 {v2}, {v} offset1:{n}",
        "ds_store_b32 {v}, {v} offset:{n}",
        "ds_store_b64 {v}, {v2}",
    ],
    synchronizing: &[
        "s_barrier_signal -1\ns_barrier_wait -1",
        "s_barrier_signal -1\nv_add_f32 {v}, {v}, {v}\ns_barrier_wait -1",
        "s_barrier_signal_isfirst -1\ns_cselect_b32 {s}, 1, 0\ns_barrier_wait -1",
        "global_atomic_add_u32 {v}, {v}, {s2} scope:SCOPE_DEV",
        "global_atomic_add_u32 {v}, {v}, {v}, {s2} th:TH_ATOMIC_RETURN",
        "ds_add_u32 {v}, {v}",
        "global_store_b32 {v}, {v}, {s2} scope:SCOPE_SYS",
        "global_load_b32 {v}, {v}, {s2} scope:SCOPE_DEV",
        "global_wb scope:SCOPE_DEV",
        "global_inv scope:SCOPE_DEV",
    ],
    boundaries: &[
        "s_setprio 1",
        "s_sleep 1",
        "s_sendmsg_rtn_b32 {s}, sendmsg(MSG_RTN_GET_REALTIME)",
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 3",
        "s_getreg_b32 {s}, hwreg(HW_REG_STATUS)",
    ],
    waits: &[
        "s_wait_loadcnt {c}",
        "s_wait_storecnt {c}",
        "s_wait_dscnt {c}",
        "s_wait_kmcnt {c}",
        "s_wait_loadcnt_dscnt 0x{c}0{c}",
    ],
    nops: &["s_nop 0", "v_nop", "s_delay_alu instid0(VALU_DEP_1)", "s_wait_alu 0xfffe"],
    extras: &["s_mov_b32 m0, {s}\nv_movrels_b32 {l}, {l}"],
    cmpx_result: "",
    call: "s_getpc_b64 s[28:29]\ns_sext_i32_i16 s29, s29\ns_add_co_u32 s28, s28, callee@rel32@lo+8\n\
           s_add_co_ci_u32 s29, s29, callee@rel32@hi+16\ns_swappc_b64 s[30:31], s[28:29]",
    expert_mode: Some("s_setreg_imm32_b32 hwreg(26, 0, 2), 2"),
    descriptor: ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 80",
    has_high_vgprs: false,
};

const GFX1201_WAVE64: Dialect = Dialect {
    // The dual instructions come last.
    vector: GFX1201.vector.split_at(GFX1201.vector.len() - 2).0,
    matrix: &[
        "v_wmma_f32_16x16x16_f16 v[32:35], {l2}, {l2}, v[32:35]",
        "v_wmma_f32_16x16x16_bf16 v[40:43], v[32:33], {l2}, v[40:43]",
    ],
    descriptor: ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 80\n.amdhsa_wavefront_size32 0",
    ..GFX1201
};

const GFX1250: Dialect = Dialect {
    matrix: &[
        "v_wmma_f32_16x16x32_bf16 v[32:39], {v8}, {v8}, v[32:39]",
        "v_wmma_f32_16x16x32_f16 v[40:47], v[32:39], {v8}, v[40:47]",
        "v_wmma_i32_16x16x64_iu8 v[48:55], {v8}, {v8}, v[40:47]",
        "v_wmma_f32_16x16x32_f16 v[32:39], v[8:15], {v8}, v[32:39] matrix_a_reuse\n\
         v_wmma_f32_16x16x32_f16 v[40:47], v[8:15], {v8}, v[40:47]",
    ],
    extras: &[
        "global_load_async_to_lds_b128 {v}, {v}, {s2}",
        "global_store_async_from_lds_b32 {v}, {v}, {s2}",
        "tensor_load_to_lds {s4}, s[8:15]",
        "s_wait_asynccnt {c}",
        "s_wait_tensorcnt {c}",
        "s_wait_xcnt {c}",
        "global_prefetch_b8 {v}, {s2}",
        "v_pk_fma_f32 {v2}, {v2}, {v2}, {v2}",
    ],
    call: "s_get_pc_i64 s[28:29]\ns_add_nc_u64 s[28:29], s[28:29], callee@rel64+4\ns_swap_pc_i64 s[30:31], s[28:29]",
    descriptor: ".amdhsa_next_free_vgpr 1024\n.amdhsa_next_free_sgpr 80",
    has_high_vgprs: true,
    ..GFX1201
};
