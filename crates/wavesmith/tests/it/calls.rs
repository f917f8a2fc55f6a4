//! State and addresses that pass between the functions of one file.

use crate::boundaries::{GFX942, assert_contains, run_script};
use crate::command::{create_directory_with, put, run, text_of};

const CALL: &str = "s_getpc_b64 s[8:9]\ns_add_u32 s8, s8, f@rel32@lo+4\ns_addc_u32 s9, s9, f@rel32@hi+12
    s_swappc_b64 s[30:31], s[8:9]\n";
const TAKE_ADDRESS: &str =
    "s_getpc_b64 s[8:9]\ns_add_u32 s8, s8, f@rel32@lo+4\ns_addc_u32 s9, s9, f@rel32@hi+12\n";
const ENTRY_WAIT: &str = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n";
const RETURN: &str = "s_setpc_b64 s[30:31]\n";
const END: &str = "global_store_dword v0, v1, s[0:1]\ns_endpgm\n";
const DEAD_MOVE: &str = "v_mov_b32 v1, 77\nv_mov_b32 v1, 8\n";

fn format_function(name: &str, code: &str) -> String {
    format!(
        ".globl {name}\n.protected {name}\n.p2align 8\n.type {name},@function\n{name}:\n{code}.size {name}, .-{name}\n"
    )
}

fn format_kernel(name: &str, code: &str, vgpr_count: u32) -> String {
    let descriptor = format!(
        ".amdhsa_kernel {name}\n.amdhsa_next_free_vgpr {vgpr_count}\n.amdhsa_next_free_sgpr 32
        .amdhsa_accum_offset {vgpr_count}\n.end_amdhsa_kernel"
    );
    format!("{}.rodata\n.p2align 6\n{descriptor}\n.text\n", format_function(name, code))
}

/// A gfx942 file with the kernel `k` and the callable function `f`.
fn format_module(kernel_code: &str, callee_code: &str) -> String {
    let callee = format_function("f", &format!("{ENTRY_WAIT}{callee_code}{RETURN}"));
    format!("{}{}{callee}", GFX942, format_kernel("k", kernel_code, 8))
}

/// The output of `opt`, and its messages.
fn optimize_with(text: &str, options: &str) -> (String, String) {
    let directory = create_directory_with(&[("k.s", text)]);
    let messages = run_script(&directory, &format!("wavesmith opt {options} k.s -o out.s"));
    (text_of(&directory, "out.s"), messages)
}

fn optimize(text: &str) -> (String, String) {
    optimize_with(text, "-O3")
}

#[track_caller]
fn assert_differs(text: &str, old: &str, new: &str) {
    assert_contains(text, old);
    let directory = create_directory_with(&[("before.s", text), ("after.s", &text.replace(old, new))]);
    let (status, output) = run(&directory, "verify before.s after.s");
    assert_eq!(status, 1, "{output}");
}

#[test]
fn a_dead_move_beside_a_call_is_deleted() {
    let (output, _) = optimize(&format_module(&format!("{CALL}{DEAD_MOVE}{END}"), DEAD_MOVE));
    assert!(!output.contains("77"), "{output}");
}

#[test]
fn vector_control_reaches_callees_and_callers() {
    let skipped_write = "s_mov_b32 s20, 77\nv_readfirstlane_b32 s20, v0\n";
    let (skip, unskip) = ("s_setvskip s6, 0\n", "s_setvskip 0, 0\n");
    let end = format!("{unskip}v_mov_b32 v1, s20\n{END}");
    for text in [
        format_module(&format!("{skip}{CALL}{end}"), skipped_write),
        format_module(&format!("{CALL}{skipped_write}{end}"), skip),
    ] {
        assert_contains(&optimize(&text).0, "s20, 77");
        assert_differs(&text, "s_mov_b32 s20, 77\n", "");
    }
    let kernel = format!("s_set_gpr_idx_on s6, gpr_idx(DST)\n{CALL}s_set_gpr_idx_off\n{END}");
    assert_contains(&optimize(&format_module(&kernel, "v_mov_b32 v1, v1\n")).0, "v_mov_b32 v1, v1");
}

#[test]
fn a_caller_observes_the_exception_flags_and_vccz() {
    let kernel = format!("{CALL}s_getreg_b32 s4, hwreg(HW_REG_TRAPSTS)\nv_mov_b32 v1, s4\n{END}");
    assert_differs(
        &format_module(&kernel, "v_rcp_f32 v2, 0\nv_mov_b32 v2, 0\n"),
        "v2, 0\nv_mov",
        "v2, 1.0\nv_mov",
    );
    let callee = "s_mov_b32 vcc_lo, s6\ns_mov_b32 vcc_hi, s7\ns_mov_b64 vcc, vcc\n";
    assert_differs(&format_module(&format!("{CALL}{END}"), callee), "s_mov_b64 vcc, vcc\n", "");
}

#[test]
fn an_offset_from_a_function_address_fixes_the_layout() {
    let add_offset = "s_add_u32 s8, s8, s6\ns_addc_u32 s9, s9, 0\n";
    for address_use in [
        "s_load_dword s4, s[8:9], 16\ns_waitcnt lgkmcnt(0)\nv_mov_b32 v1, s4\n".to_owned(),
        format!("{add_offset}v_mov_b32 v1, s8\n"),
        format!("{add_offset}s_swappc_b64 s[30:31], s[2:3]\n"),
        format!("{add_offset}s_swappc_b64 s[30:31], s[8:9]\n"),
    ] {
        let text = format_module(&format!("{TAKE_ADDRESS}{address_use}{END}"), DEAD_MOVE);
        for text in [text.replace(".globl f", ".section .text.f,\"ax\",@progbits\n.globl f"), text] {
            let (output, messages) = optimize(&text);
            assert_eq!(output, text);
            assert_contains(&messages, "unknown offset");
        }
    }
}

#[test]
fn a_function_pointer_may_be_stored_compared_and_passed() {
    for address_use in [
        "v_mov_b32 v1, s8\n",
        "s_cmp_eq_u64 s[8:9], s[4:5]\ns_cselect_b32 s4, 1, 0\nv_mov_b32 v1, s4\n",
        "s_swappc_b64 s[30:31], s[2:3]\n",
    ] {
        let (output, _) = optimize(&format_module(&format!("{TAKE_ADDRESS}{address_use}{END}"), DEAD_MOVE));
        assert!(!output.contains("77"), "{output}");
    }
}

#[test]
fn an_unreachable_end_does_not_launch_the_next_kernel() {
    let next_kernel = format_kernel("next", &format!("v_mov_b32 v40, v1\nds_write_b32 v0, v40\n{END}"), 48);
    for (code, expected_warning_count) in [("", 0), ("s_swappc_b64 s[30:31], s[2:3]\n", 0), ("s_trap 2\n", 1)]
    {
        let text = format!("{}{}{next_kernel}", GFX942, format_kernel("k", code, 8));
        let directory = create_directory_with(&[("k.s", &text)]);
        run_script(&directory, "wavesmith asm k.s -o k.co");
        for input in ["k.s", "k.co"] {
            let findings = run_script(&directory, &format!("wavesmith check {input}"));
            assert_eq!(findings.matches("warning: ").count(), expected_warning_count, "{findings}");
            assert_contains(&run_script(&directory, &format!("wavesmith opt {input} -o out.s")), " proved;");
        }
    }
}

#[test]
fn a_high_mask_needs_a_stated_wave_size() {
    let code = "s_mov_b32 vcc_hi, -1\ns_mov_b32 vcc_lo, 0\ns_cbranch_vccz .L1\nv_mov_b32 v0, 1\n.L1:\ns_mov_b32 vcc_hi, 0\n";
    let text = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1201\"\n{}",
        format_function("f", &format!("{code}{RETURN}"))
    );
    let (output, messages) = optimize_with(&text, "");
    assert_eq!(output, text);
    assert_contains(&messages, "wave size is unknown");
    assert_contains(&optimize_with(&text, "--mattr=+wavefrontsize64").0, "vcc_hi, -1");
    assert!(!optimize_with(&text, "--mattr=+wavefrontsize32").0.contains("vcc_hi, -1"));
}

#[test]
fn gws_data_gets_an_even_register() {
    let code = "v_mov_b32 %v_count, 63\nv_mov_b32 %v_data, 1\nds_gws_barrier %v_count gds\ns_waitcnt 0
        global_store_dword v0, %v_data, s[0:1]\ns_endpgm\n";
    let text = format!("{}{}", GFX942, format_kernel("k", code, 8));
    assert_contains(&optimize(&text).0, "ds_gws_barrier v2 gds");
    let directory =
        create_directory_with(&[("k.s", &text.replace("%v_count", "v1").replace("%v_data", "v2"))]);
    assert_contains(&run(&directory, "check k.s").1, "alignment of 2");
}

#[test]
fn bytes_after_an_object_are_an_error() {
    let directory = create_directory_with(&[("k.s", &format_module(END, ""))]);
    run_script(&directory, "wavesmith asm k.s -o k.co");
    let object = std::fs::read(directory.path().join("k.co")).unwrap();
    put(&directory, "padded.co", [&object[..], &[0; 64]].concat());
    run_script(&directory, "wavesmith check padded.co");
    put(&directory, "twice.co", object.repeat(2));
    let (status, output) = run(&directory, "opt twice.co -o twice.co");
    assert_eq!(status, 1);
    assert_contains(&output, &format!("found {} more bytes", object.len()));
}

#[test]
fn a_resolved_relative_pointer_does_not_go_stale() {
    let data = ".rodata\ntable:\n.long 5, variable-table\n.data\n.globl variable\nvariable:\n.long 7\n";
    let text = format!("{GFX942}{}{data}", format_kernel("k", &format!("{}{END}", DEAD_MOVE.repeat(100)), 8));
    let directory =
        create_directory_with(&[("k.s", &text), ("plain.s", &text.replace("variable-table", "6"))]);
    run_script(&directory, "wavesmith asm plain.s -o plain.co; wavesmith opt plain.co -o out.co");
    run_script(&directory, "wavesmith asm k.s -o k.o; wavesmith opt k.o -o out.o; wavesmith asm k.s -o k.co");
    let (status, output) = run(&directory, "opt k.co -o out.co");
    assert_eq!(status, 1, "{output}");
    assert_contains(&output, "contains the distance to `variable`");
}
