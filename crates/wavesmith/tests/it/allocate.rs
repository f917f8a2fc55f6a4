//! Register allocation. Every output here is read back from its text and proved against its input.

use std::fmt::Write as _;

use wavesmith::{Arch, Limits, Module, OptimizeOptions, ReadOptions, VerifyOptions, WriteOptions};

#[test]
fn virtual_registers_mix_with_fixed_ones_and_fill_in_the_counts() {
    let output = allocated(Arch::Gfx1201, SUM, Limits::default());
    assert!(!output.contains('%'), "{output}");
    assert!(output.contains(", s[0:1], 0x0") && output.contains(", 3, v0"), "{output}");
    let vgprs = setting(&output, ".amdhsa_next_free_vgpr");
    assert!((3..=8).contains(&vgprs), "{output}");
    assert_eq!(setting(&output, ".vgpr_count:"), vgprs);
    assert_eq!(setting(&output, ".sgpr_count:"), setting(&output, ".amdhsa_next_free_sgpr") + 2);
    assert_eq!(setting(&output, ".set k.num_vgpr,"), vgprs);
}

#[test]
fn a_value_in_inactive_lanes_keeps_its_register_and_a_masked_temporary_does_not() {
    let region = |number| {
        format!(
            "v_cmp_gt_u32 vcc_lo, {number}, v0\ns_and_saveexec_b32 %s_saved, vcc_lo\n\
             v_mul_u32_u24 %v_t{number}, {number}, v0\nv_mov_b32 %v_x, %v_t{number}\ns_or_b32 exec_lo, exec_lo, %s_saved\n"
        )
    };
    let regions: String = (1..20).map(region).collect();
    let code = format!("v_mov_b32 %v_x, 0\n{regions}global_store_b32 v0, %v_x, s[0:1]\n");
    let output = allocated(Arch::Gfx1201, &code, vgprs(3));
    assert!(!output.contains("scratch_"), "{output}");
}

#[test]
fn spills_go_to_scratch_and_are_nv_on_gfx1250_alone() {
    for arch in Arch::ALL {
        let output = allocated(arch, &crowded(12), vgprs(8));
        let spills: Vec<&str> =
            output.lines().filter(|line| line.trim_start().starts_with("scratch_")).collect();
        assert!(
            !spills.is_empty() && spills.iter().all(|line| line.ends_with(" nv") == (arch == Arch::Gfx1250)),
            "{output}"
        );
        assert!(setting(&output, ".amdhsa_next_free_vgpr") <= 8);
        assert_eq!(setting(&output, ".amdhsa_enable_private_segment"), 1);
        let bytes = setting(&output, ".amdhsa_private_segment_fixed_size");
        assert_eq!(
            [setting(&output, ".private_segment_fixed_size:"), 4 * setting(&output, ".vgpr_spill_count:")],
            [bytes; 2]
        );
    }
}

#[test]
fn slots_follow_the_kernels_own_scratch_and_obey_cu_stores() {
    let own = "scratch_store_b32 off, v0, off offset:12 scope:SCOPE_SE\n";
    let settings = ".amdhsa_private_segment_fixed_size 16\n.amdhsa_uses_cu_stores 1\n.amdhsa_next_free_vgpr";
    let text =
        kernel(Arch::Gfx1250, &(own.to_owned() + &crowded(12))).replace(".amdhsa_next_free_vgpr", settings);
    let output = optimized(&text, vgprs(8)).unwrap();
    let stores: Vec<&str> =
        output.lines().map(str::trim).filter(|line| line.starts_with("scratch_store")).collect();
    assert_eq!(stores[0], own.trim());
    assert!(
        stores.len() > 1 && stores[1..].iter().all(|line| line.ends_with("scope:SCOPE_SE nv")),
        "{output}"
    );
    assert!(stores[1..].iter().all(|line| setting(line, "offset:") >= 16), "{output}");
}

#[test]
fn free_agprs_come_before_scratch() {
    let output = allocated(Arch::Gfx942, &crowded(12), Limits { agprs: Some(16), ..vgprs(8) });
    assert!(output.contains("v_accvgpr_write") && !output.contains("scratch_"), "{output}");
    assert_eq!(setting(&output, ".amdhsa_accum_offset"), 8);
    assert_eq!(setting(&output, ".agpr_count:"), setting(&output, ".amdhsa_next_free_vgpr") - 8);
}

#[test]
fn sgprs_spill_to_lanes_and_constants_are_made_again() {
    let loads: String =
        (0..12).map(|index| format!("s_load_dword %s{index}, s[0:1], {}\n", 4 * index)).collect();
    let constants: String =
        (12..24).map(|index| format!("s_mov_b32 %s{index}, {}\n", 1000 + index)).collect();
    let sums: String = (0..24).map(|index| format!("v_xor_b32 %v_x, %s{index}, %v_x\n")).collect();
    let code = format!("{constants}{loads}v_mov_b32 %v_x, v0\n{sums}global_store_dword v0, %v_x, s[0:1]\n");
    let output = allocated(Arch::Gfx950, &code, Limits { sgprs: Some(8), ..Limits::default() });
    assert!(setting(&output, ".amdhsa_next_free_sgpr") <= 8);
    assert!((6..=12).contains(&output.matches("v_writelane").count()), "{output}");
    assert_eq!(output.matches("s_mov_b32").count(), 12, "{output}");
    assert!(setting(&output, ".sgpr_spill_count:") >= 6);
}

#[test]
fn a_value_that_a_loop_does_not_use_is_spilled_around_it() {
    let temporaries: String =
        (0..5).map(|index| format!("v_add_f32 %v_t[{index}], {index}, %v_sum\n")).collect();
    let sums: String = (0..5).map(|index| format!("v_mul_f32 %v_sum, %v_sum, %v_t[{index}]\n")).collect();
    let loop_code = format!(
        "s_mov_b32 %s_n, 9\nloop:\n{temporaries}{sums}s_addk_i32 %s_n, -1\ns_cmp_lg_u32 %s_n, 0\ns_cbranch_scc1 loop\n"
    );
    let output = allocated(Arch::Gfx1201, &crowded(6).replace("; between\n", &loop_code), vgprs(8));
    let body = output.split("loop").nth(1).unwrap();
    assert!(output.contains("scratch_") && !body.contains("scratch_"), "{output}");
}

#[test]
fn a_spill_under_a_narrow_exec_moves_the_other_lanes_too() {
    let uses: String = (0..12).map(|index| format!("v_add_f32 %v{index}, 1.0, %v{index}\n")).collect();
    let region = format!(
        "v_cmp_gt_u32 vcc, 5, v0\ns_and_saveexec_b64 %s_m[0:1], vcc\n{uses}s_mov_b64 exec, %s_m[0:1]\n"
    );
    let output = allocated(Arch::Gfx942, &crowded(12).replace("; between\n", &region), vgprs(8));
    assert!(output.contains("s_mov_b64 exec, -1"), "{output}");
}

#[test]
fn a_pair_gets_registers_that_suit_it() {
    let pair = "v_dual_mul_f32 %v_x, %v0, %v4 :: v_dual_add_f32 %v_y, %v8, %v0\n\
                v_add_f32 %v0, %v_x, %v_y\n";
    let output = allocated(Arch::Gfx1201, &crowded(9).replace("; between\n", pair), Limits::default());
    assert!(output.contains("v_dual_mul_f32"), "{output}");
}

#[test]
fn more_than_256_vgprs_get_their_bank_switches() {
    let output = allocated(Arch::Gfx1250, &crowded(300), Limits::default());
    assert!(!output.contains("scratch_") && output.matches("s_set_vgpr_msb").count() <= 8, "{output}");
    assert!((301..=304).contains(&setting(&output, ".amdhsa_next_free_vgpr")));
}

#[test]
fn an_existing_kernel_is_refitted_only_if_it_exceeds_the_limit() {
    let relaxed = allocated(Arch::Gfx942, &crowded(100), Limits::default());
    assert_eq!(
        optimized(&relaxed, Limits { waves: Some(4), ..Limits::default() }),
        optimized(&relaxed, Limits::default())
    );
    let fitted = optimized(&relaxed, Limits { waves: Some(8), ..Limits::default() }).unwrap();
    assert!(setting(&fitted, ".amdhsa_next_free_vgpr") <= 64 && fitted.contains("scratch_"), "{fitted}");
}

#[test]
fn a_callable_function_takes_only_what_its_caller_does_not_keep() {
    let copies: String = (0..44).map(|index| format!("v_add_f32 %v{index}, {index}, v0\n")).collect();
    let sums: String = (0..44).map(|index| format!("v_mul_f32 v0, v0, %v{index}\n")).collect();
    let text =
        format!("{}.type f,@function\nf:\n{copies}{sums}s_setpc_b64 s[30:31]\n", target(Arch::Gfx1201));
    let output = optimized(&text, Limits::default()).unwrap();
    assert!(
        output.contains("v48") && (40..48).all(|saved| !output.contains(&format!("v{saved}"))),
        "{output}"
    );
}

#[test]
fn a_value_outlives_a_call_where_the_callee_leaves_it_alone() {
    let call = "v_xor_b32 %v_a, 1, v0\ns_getpc_b64 %s_f[0:1]\ns_add_u32 %s_f[0], %s_f[0], f@rel32@lo+4\n\
                s_addc_u32 %s_f[1], %s_f[1], f@rel32@hi+12\ns_swappc_b64 s[30:31], %s_f[0:1]\nglobal_store_dword v0, %v_a, s[0:1]\n";
    let callee =
        |code: &str| format!(".text\n.type f,@function\nf:\ns_waitcnt 0\n{code}s_setpc_b64 s[30:31]\n");
    let cases = [
        (callee("v_mov_b32 v1, 0\nv_mov_b32 v2, 0\nv_mov_b32 v5, 0\n"), "v3", 6),
        (callee("v_mov_b32 %v_t, 0\nv_mov_b32 v0, %v_t\n"), "v40", 41),
        (callee("s_mov_b64 s[30:31], s[4:5]\ns_swappc_b64 s[30:31], s[6:7]\n"), "v40", 41),
        (String::new(), "v40", 41),
    ];
    for (callee, register, count) in cases {
        let output = optimized(&(kernel(Arch::Gfx942, call) + &callee), Limits::default()).unwrap();
        assert!(output.contains(&format!("global_store_dword v0, {register}, ")), "{output}");
        assert_eq!(setting(&output, ".amdhsa_next_free_vgpr"), count);
    }
}

#[test]
fn neighbouring_values_are_spilled_by_one_access() {
    for arch in Arch::ALL {
        let output = allocated(arch, &crowded(40), vgprs(12));
        assert!(
            output.matches("scratch_").count() <= setting(&output, ".vgpr_spill_count:") as usize,
            "{output}"
        );
    }
}

#[test]
fn arithmetic_is_reordered_to_save_spills_from_o2_on() {
    let products: String = (0..20)
        .map(|index| format!("v_mul_f32 %v_t[{index}], {index}, v0\nv_mov_b32 %v{index}, %v_t[{index}]\n"))
        .collect();
    let sums: String = (0..20).map(|index| format!("v_add_f32 %v_sum, %v{index}, %v_sum\n")).collect();
    let code = format!("v_mov_b32 %v_sum, v0\n{products}{sums}global_store_dword v0, %v_sum, s[0:1]\n");
    let spills =
        |level| optimized_at(level, &kernel(Arch::Gfx950, &code), vgprs(8)).unwrap().contains("scratch_");
    assert_eq!([1, 2].map(spills), [true, false]);
}

#[test]
fn agprs_that_only_park_values_do_not_count_against_the_vgprs() {
    let parked: String =
        (0..40).map(|index| format!("global_load_dword a{index}, v0, s[0:1] offset:{index}\n")).collect();
    let sums: String =
        (0..40).map(|index| format!("v_accvgpr_read_b32 v1, a{index}\nv_fma_f32 v0, v0, v1, v1\n")).collect();
    let text = kernel(Arch::Gfx942, &format!("{parked}{sums}global_store_dword v0, v0, s[0:1]\n"));
    let output = optimized(&text.replace("next_free_vgpr 0", "next_free_vgpr 44"), vgprs(4)).unwrap();
    assert_eq!([".amdhsa_next_free_vgpr", ".agpr_count:"].map(|key| setting(&output, key)), [4, 0]);
}

#[test]
fn an_impossible_limit_is_reported_with_its_line() {
    let waves = Limits { waves: Some(9), ..Limits::default() };
    let cases = [
        (
            "v_mov_b32 %v_a, %v_b\n",
            Limits::default(),
            "k.s:6:1: error: `%v_b[0]` is read, but nothing in `k` writes it",
        ),
        ("v_mov_b32 %x, 0\n", Limits::default(), "k.s:6:11: error: expected a virtual register"),
        (
            "v_mov_b64 %v_a[0:1], 0\nv_mov_b64 %v_b[0:1], %v_a[1:2]\n",
            Limits::default(),
            "k.s:7:1: error: `k` cannot be allocated: `%v_a[1]` must be at a multiple of 2",
        ),
        (
            "v_mov_b32 %v_a, 0\ns_swappc_b64 s[30:31], s[0:1]\nv_mov_b32 v0, %v_a\n",
            vgprs(40),
            "k.s:7:1: error: `k` cannot meet the limit: `%v_a[0]` is live across this call",
        ),
        (
            "s_movrels_b32 %s_a, s0\n",
            Limits::default(),
            "k.s:6:1: error: `k` cannot be allocated: this may touch any register",
        ),
        (
            "v_mov_b32 %v_a, v9\n",
            vgprs(8),
            "k.s:6:1: error: `k` cannot meet the limit: `v9` is fixed, and there are only 8 VGPRs",
        ),
        (
            "global_load_dwordx4 %v[0:3], v0, s[0:1]\n",
            vgprs(3),
            "k.s:6:1: error: `k` cannot meet the limit: with all else spilled, 4 VGPRs are needed at once",
        ),
        (
            "v_mov_b32 %v_a, 0\n",
            Limits { sgprs: Some(2), ..Limits::default() },
            "it needs 3 SGPRs, since its launch fills them",
        ),
        ("v_mov_b32 %v_a, 0\n", waves, "a SIMD of gfx942 supports at most 8 waves"),
    ];
    for (code, limits, expected) in cases {
        let error = optimized(&kernel(Arch::Gfx942, code), limits).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn only_the_optimizer_and_the_proof_take_virtual_registers() {
    let errors =
        wavesmith::read("k.s", kernel(Arch::Gfx1201, SUM).into(), &ReadOptions::default()).unwrap_err();
    assert_eq!(errors[0].message, "this register is virtual");
}

const SUM: &str = "s_load_b128 %s_args[0:3], s[0:1], 0x0
v_lshlrev_b32 %v_offset, 3, v0
global_load_b64 %v_pair[0:1], %v_offset, %s_args[0:1]
v_add_f32 %v_sum, -%v_pair[0], |%v_pair[1]|
global_store_b32 %v_offset, %v_sum, %s_args[2:3]
";

/// Loads this many values before it adds any up.
fn crowded(values: usize) -> String {
    let mut code = "v_mov_b32 %v_sum, v0\n".to_owned();
    (0..values).for_each(|index| {
        writeln!(code, "global_load_dword %v{index}, v0, s[0:1] offset:{}", 4 * index).unwrap()
    });
    code += "; between\n";
    (0..values).for_each(|index| writeln!(code, "v_add_f32 %v_sum, %v{index}, %v_sum").unwrap());
    code + "global_store_dword v0, %v_sum, s[0:1]\n"
}

fn vgprs(most: u16) -> Limits {
    Limits { vgprs: Some(most), ..Limits::default() }
}

fn target(arch: Arch) -> String {
    format!(".amdgcn_target \"amdgcn-amd-amdhsa--{}\"\n.text\n", arch.name())
}

fn kernel(arch: Arch, code: &str) -> String {
    let has_agprs = arch.subtarget().agprs > 0;
    let (setting, lanes) =
        if has_agprs { (".amdhsa_accum_offset 4", 64) } else { (".amdhsa_wavefront_size32 1", 32) };
    let counts = [
        "group_segment_fixed_size",
        "private_segment_fixed_size",
        "sgpr_count",
        "vgpr_count",
        "agpr_count",
        "sgpr_spill_count",
        "vgpr_spill_count",
    ];
    let counts: String = counts.iter().map(|key| format!("    .{key}: 0\n")).collect();
    format!(
        "{}.p2align 8\n.type k,@function\nk:\n{code}s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel k\n\
         .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_next_free_vgpr 0\n.amdhsa_next_free_sgpr 0\n{setting}\n\
         .end_amdhsa_kernel\n.set k.num_vgpr, 0\n.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n  - .name: k\n    \
         .symbol: k.kd\n    .kernarg_segment_size: 16\n    .kernarg_segment_align: 8\n    .wavefront_size: {lanes}\n    \
         .max_flat_workgroup_size: 64\n{counts}...\n.end_amdgpu_metadata\n",
        target(arch)
    )
}

fn allocated(arch: Arch, code: &str, limits: Limits) -> String {
    optimized(&kernel(arch, code), limits).unwrap_or_else(|error| panic!("{error}"))
}

/// At `-O1`, which keeps the order.
fn optimized(text: &str, limits: Limits) -> Result<String, String> {
    optimized_at(1, text, limits)
}

fn optimized_at(level: u8, text: &str, limits: Limits) -> Result<String, String> {
    let input = read(text)?;
    let mut module = input.clone();
    let done = wavesmith::optimize(&mut module, &OptimizeOptions { limits, ..OptimizeOptions::level(level) });
    assert_eq!(done.map_err(|errors| wavesmith::render(&errors[0]).to_string())?.warnings, []);
    let output = String::from_utf8(wavesmith::write(&module, &WriteOptions::default())).unwrap();
    assert_eq!(
        wavesmith::verify(&input, &read(&output)?, &VerifyOptions::default()).diagnostics,
        [],
        "{output}"
    );
    Ok(output)
}

fn read(text: &str) -> Result<Module, String> {
    let options = ReadOptions { virtual_registers: true, ..ReadOptions::default() };
    wavesmith::read("k.s", text.into(), &options).map_err(|errors| wavesmith::render(&errors[0]).to_string())
}

/// The number after `key`.
fn setting(text: &str, key: &str) -> u32 {
    let after = text.split_once(key).unwrap_or_else(|| panic!("no {key} in {text}")).1;
    after.split_whitespace().next().unwrap().parse().unwrap()
}
