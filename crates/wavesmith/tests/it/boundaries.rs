//! Code that other functions enter, code whose layout is observable, and the wave size of each function.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::command::{create_directory_with, put, run, shell, text_of};

pub(crate) const GFX942: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\n";
pub(crate) const ASSEMBLE: &str = "llvm-mc-22 -triple=amdgcn-amd-amdhsa -filetype=obj";

/// A directory with a copy of each fixture.
pub(crate) fn create_fixture_directory() -> TempDir {
    let directory = create_directory_with(&[]);
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/boundaries");
    for entry in fs::read_dir(fixtures).unwrap().map(Result::unwrap) {
        put(&directory, entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    directory
}

/// The output of `script`, which must succeed.
#[track_caller]
pub(crate) fn run_script(directory: &TempDir, script: &str) -> String {
    let (status, output) = shell(directory, script);
    assert_eq!(status, 0, "{script}\n{output}");
    output
}

#[track_caller]
fn assert_rejected(directory: &TempDir, arguments: &str, expected_message: &str) {
    let (status, output) = run(directory, arguments);
    assert!(status == 1 && output.contains(expected_message), "{arguments}\n{output}");
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in\n{text}");
}

/// Optimizes `name.s` into `out.s`, which must be hazard-free and proved, and returns its text.
#[track_caller]
fn optimize_text(directory: &TempDir, name: &str, options: &str) -> String {
    let script = format!(
        "wavesmith opt {options} {name}.s -o out.s; wavesmith check out.s; wavesmith verify {name}.s out.s"
    );
    run_script(directory, &script);
    text_of(directory, "out.s")
}

/// The disassembly of `name.s` as an object with this extension, before and after `opt`.
#[track_caller]
fn optimize_object(directory: &TempDir, name: &str, extension: &str) -> [String; 2] {
    let script = format!(
        "wavesmith asm {name}.s -o in.{extension}; wavesmith opt in.{extension} -o out.{extension}
        wavesmith disasm in.{extension} -o in.s; wavesmith disasm out.{extension} -o out.s"
    );
    run_script(directory, &script);
    ["in.s", "out.s"].map(|file| text_of(directory, file))
}

/// Writes `name.s` as `source.s` with each replacement applied.
#[track_caller]
fn write_variant(directory: &TempDir, source: &str, name: &str, replacements: &[(&str, &str)]) {
    let mut text = text_of(directory, &format!("{source}.s"));
    for (old, new) in replacements {
        assert_contains(&text, old);
        text = text.replace(old, new);
    }
    put(directory, &format!("{name}.s"), text);
}

/// A gfx942 kernel `k` with this code.
fn format_kernel(code: &str) -> String {
    format!(
        "{GFX942}.p2align 8\nk:\n{code}\n.rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 8
        .amdhsa_next_free_sgpr 32\n.amdhsa_accum_offset 8\n.end_amdhsa_kernel\n"
    )
}

const ENTRY_WAIT: &str = "\ts_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n\tv_mul_f32";
const REMOVABLE_MOVE: &str = "v_mov_b32 v1, 7\nv_mov_b32 v1, 8\nglobal_store_dword v0, v1, s[0:1]\n";

#[test]
fn verify_rejects_and_check_reports_incorrect_outputs() {
    let directory = create_fixture_directory();
    for (name, expected_rule) in [
        ("computed-stride", None),
        ("kernel-alignment", Some("[kernel-alignment]")),
        ("shared-alias-scratch", Some("the descriptor of `a` declares 0 bytes")),
        ("shared-tail-registers", Some("[register-limit]")),
        ("shared-tail-wait", Some("[missing-wait]")),
        ("untyped-callee", Some("[missing-wait]")),
    ] {
        run_script(&directory, &format!("wavesmith check {name}.s; wavesmith verify {name}.s {name}.s"));
        assert_rejected(&directory, &format!("verify {name}.s {name}.wrong.s"), "error: ");
        if let Some(rule) = expected_rule {
            assert_rejected(&directory, &format!("check {name}.wrong.s"), rule);
        }
    }
}

#[test]
fn untyped_callee_keeps_its_entry_wait() {
    let directory = create_fixture_directory();
    assert_contains(&optimize_text(&directory, "untyped-callee", "-O3"), ENTRY_WAIT);
    for extension in ["o", "co"] {
        assert_contains(&optimize_object(&directory, "untyped-callee", extension)[1], ENTRY_WAIT);
    }
}

#[test]
fn callee_without_a_symbol_is_a_function() {
    let directory = create_fixture_directory();
    write_variant(&directory, "stripped-callee", "stripped", &[("square", ".Lsquare")]);
    for extension in ["o", "co"] {
        let [_, output] = optimize_object(&directory, "stripped", extension);
        assert_contains(&output, &format!("@function\n.L_function_1:\n{ENTRY_WAIT}"));
        run_script(&directory, &format!("wavesmith verify in.{extension} out.{extension}"));
    }
}

#[test]
fn label_with_an_unknown_entry_state_keeps_its_wait() {
    let code = "v_mov_b32 v1, 0\nentry:\ns_waitcnt vmcnt(0)\nglobal_store_dword v0, v1, s[0:1]\ns_endpgm";
    let unreachable = format!("s_endpgm\n{code}");
    for (code, suffix) in [
        (code, ".globl entry"),
        (code, ".globl alias\n.set alias, entry"),
        (code, ".data\n.quad entry"),
        (&unreachable, ""),
    ] {
        let directory = create_directory_with(&[("k.s", &(format_kernel(code) + suffix + "\n"))]);
        assert_contains(&optimize_text(&directory, "k", "-O2"), "entry:\ns_waitcnt vmcnt(0)\n");
        write_variant(&directory, "k", "wrong", &[("s_waitcnt vmcnt(0)\n", "")]);
        assert_rejected(&directory, "verify k.s wrong.s", "must be unchanged");
    }
    let directory = create_directory_with(&[("k.s", &format_kernel(code))]);
    assert!(!optimize_text(&directory, "k", "-O2").contains("s_waitcnt"));
}

#[test]
fn shared_tail_waits_for_the_loads_of_each_kernel() {
    let directory = create_fixture_directory();
    let expected = ".Ltail:\n\ts_waitcnt vmcnt(0)\n\tv_mul_f32";
    assert_contains(&optimize_text(&directory, "shared-tail-wait", "-O2"), expected);
    assert_contains(&optimize_text(&directory, "shared-tail-wait.wrong", "-O2"), expected);
    run_script(&directory, "wavesmith check --fix shared-tail-wait.wrong.s");
    assert_contains(&text_of(&directory, "shared-tail-wait.wrong.s"), expected);
}

#[test]
fn fall_through_into_a_kernel_keeps_the_wait() {
    let directory = create_fixture_directory();
    let second_entry = "\ts_load_dwordx4 s[4:7], s[0:1], 0\n\tv_lshlrev_b32 v0, 2, v0\n\ts_waitcnt lgkmcnt(0)\n\tv_mov_b32 v1, 2.0\n";
    write_variant(&directory, "shared-tail-wait", "k", &[("\ts_branch .Ltail\n", ""), (second_entry, "")]);
    assert_contains(&optimize_text(&directory, "k", "-O2"), "\ts_waitcnt vmcnt(0)\n\tv_mul_f32");
    write_variant(&directory, "k", "wrong", &[("\ts_waitcnt vmcnt(0)\n", "")]);
    assert_rejected(&directory, "check wrong.s", "[missing-wait]");
}

#[test]
fn shared_code_stays_within_each_descriptor() {
    let directory = create_fixture_directory();
    let output = optimize_text(&directory, "shared-tail-registers", "-O3");
    assert_eq!(output.matches(".amdhsa_next_free_vgpr 4\n").count(), 2, "{output}");
    assert_rejected(
        &directory,
        "opt --max-vgprs 12 shared-alias-scratch.s",
        "the descriptor `a.kd` is a second one",
    );
}

#[test]
fn code_reached_by_a_computed_offset_does_not_change() {
    let directory = create_fixture_directory();
    for name in ["computed-stride", "object-getpc-across"] {
        assert_eq!(optimize_text(&directory, name, "-O3"), text_of(&directory, &format!("{name}.s")));
    }
    for name in ["computed-stride", "object-getpc-across", "object-jump-table"] {
        for extension in ["o", "co"] {
            let [input, output] = optimize_object(&directory, name, extension);
            assert_eq!(input, output);
        }
    }
    run_script(&directory, "cmp in.co out.co");
    assert_rejected(&directory, "opt in.co -o out.o", "cannot be linked again");
    write_variant(&directory, "object-getpc-across", "wrong", &[("\tv_mov_b32 v1, 9\n", "")]);
    assert_rejected(&directory, "verify object-getpc-across.s wrong.s", "observes byte offsets");
}

#[test]
fn symbolic_jump_table_follows_an_inserted_wait() {
    let directory = create_fixture_directory();
    let load = "\tglobal_load_dword v2, v0, s[4:5]\n\tv_mov_b32 v1, v2\n";
    write_variant(&directory, "object-jump-table", "k", &[("\tv_mov_b32 v1, 1\n", load)]);
    assert_contains(&optimize_text(&directory, "k", "-O2"), "\ts_waitcnt vmcnt(0)\n\tv_mov_b32 v1, v2\n");
    run_script(&directory, "wavesmith asm k.s -o k.co");
    assert_rejected(&directory, "opt k.co", "needs more instructions, and cannot change");
}

#[test]
fn observed_distance_keeps_its_code() {
    let jump = |offset: &str| {
        format!("s_getpc_b64 s[8:9]\n.Lpc:\n{offset}\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]\n")
    };
    for (prefix, suffix) in [
        ("v_mov_b32 v0, .Lend-.Lstart\n".to_owned(), ""),
        ("v_mov_b32 v0, (.Lend-.Lstart)/4\n".to_owned(), ""),
        (String::new(), ".data\n.long .Lend-k\n"),
        (String::new(), ".data\n.quad .Lstart+8\n"),
        (jump("s_add_u32 s8, s8, .Lstart-.Lpc+8"), ""),
        (jump("s_add_u32 s8, s8, .Lstart-.Lpc\ns_add_u32 s8, s8, 8"), ""),
        ("s_add_u32 s2, s2, s6\ns_addc_u32 s3, s3, 0\ns_setpc_b64 s[2:3]\n".to_owned(), ""),
    ] {
        let input = format_kernel(&format!("{prefix}.Lstart:\n{REMOVABLE_MOVE}s_endpgm\n.Lend:")) + suffix;
        let directory = create_directory_with(&[("k.s", &input)]);
        assert_contains(&run_script(&directory, "wavesmith opt k.s -o out.s"), "function `k` not optimized");
        assert_eq!(text_of(&directory, "out.s"), input);
        write_variant(&directory, "k", "wrong", &[("v_mov_b32 v1, 7\n", "")]);
        assert_rejected(&directory, "verify k.s wrong.s", "error: ");
    }
}

#[test]
fn relocation_against_a_section_follows_its_label() {
    let call = "s_getpc_b64 s[2:3]\ns_add_u32 s2, s2, f@rel32@lo+4\ns_addc_u32 s3, s3, f@rel32@hi+12\ns_swappc_b64 s[30:31], s[2:3]";
    let callee = ".type f,@function\nf:\ns_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\ns_setpc_b64 s[30:31]\n.data\n.quad f";
    let directory = create_directory_with(&[(
        "k.s",
        &format_kernel(&format!("{REMOVABLE_MOVE}{call}\ns_endpgm\n{callee}")),
    )]);
    let [_, output] = optimize_object(&directory, "k", "o");
    assert!(!output.contains("v1, 7"), "{output}");
    for expected in ["s2, f@rel32@lo+4\n", "s3, f@rel32@hi+12\n", ".quad f\n"] {
        assert_contains(&output, expected);
    }
}

#[test]
fn program_counter_on_an_infeasible_path_is_not_a_use() {
    let code =
        "s_get_pc_i64 s[4:5]\ns_prefetch_inst s[4:5], 0, null, 31\ns_cmp_eq_u32 s2, 0\ns_cbranch_scc0 1f
        s_mov_b64 s[4:5], s[0:1]\n1:\ns_cmp_eq_u32 s2, 0\ns_cbranch_scc0 2f
        global_load_b32 v1, v0, s[4:5]\nglobal_store_b32 v0, v1, s[0:1]\n2:\ns_endpgm\n";
    let directory = create_directory_with(&[("k.s", &format!("{}{code}", GFX942.replace("942", "1250")))]);
    assert_contains(&optimize_text(&directory, "k", "-O1"), "s_wait_loadcnt 0x0");
    let select_index =
        "s_mov_b32 s2, 1\ns_cbranch_execz 1f\ns_mov_b32 s2, 0\ns_cmp_eq_u32 s2, 0\ns_cbranch_scc0 1f";
    write_variant(&directory, "k", "constant", &[("s_cmp_eq_u32 s2, 0\ns_cbranch_scc0 1f", select_index)]);
    assert_contains(&optimize_text(&directory, "constant", "-O1"), "s_wait_loadcnt 0x0");
    for (mask, is_infeasible) in [(1, true), (2, false)] {
        let test = format!("s_and_b32 s3, s2, {mask}\ns_cmp_eq_u32 s2, 1\ns_cbranch_scc0 2f\ns_get_pc_i64");
        let replacements = [
            ("s_get_pc_i64", &*test),
            ("s_cmp_eq_u32 s2, 0\ns_cbranch_scc0 1f", "s_cmp_eq_u32 s3, 1\ns_cbranch_scc0 1f"),
            ("1:\ns_cmp_eq_u32 s2, 0", "1:\ns_cmp_eq_u32 s2, 1"),
        ];
        write_variant(&directory, "k", "masked", &replacements);
        assert_eq!(run(&directory, "opt masked.s").0 == 0, is_infeasible, "mask {mask}");
    }
    write_variant(&directory, "k", "used", &[("1:\ns_cmp_eq_u32 s2, 0", "1:\ns_cmp_eq_u32 s3, 0")]);
    assert_rejected(&directory, "opt used.s", "this program counter is used with an unknown offset");
}

#[test]
fn kernel_stays_aligned_after_a_function_that_shrinks() {
    let directory = create_fixture_directory();
    let output = optimize_text(&directory, "kernel-alignment", "-O2");
    assert!(!output.contains("v1, 2"), "{output}");
    assert_contains(&output, "\t.p2align 8\nk:\n");
}

#[test]
fn descriptor_written_as_data_keeps_the_preload_entry() {
    let directory = create_fixture_directory();
    let [input, _] = optimize_object(&directory, "raw-descriptor-preload", "co");
    assert_contains(&input, "is kept as bytes");
    run_script(&directory, "wavesmith opt in.s -o text.co; wavesmith verify in.co out.co");
    for object in ["out.co", "text.co"] {
        let bytes = fs::read(directory.path().join(object)).unwrap();
        let module = wavesmith::read(object, bytes, &Default::default()).unwrap();
        let kernel = &module.functions[0];
        let store = kernel
            .code
            .iter()
            .position(|inst| inst.opcode.name() == "s_mov_b32" && inst.constant(1) == Some(5));
        assert_eq!(module.source.statement(kernel.code[store.unwrap()].origin.source().unwrap()).offset, 256);
    }
}

#[test]
fn cu_mode_of_the_descriptor_limits_the_registers() {
    let directory = create_fixture_directory();
    assert_contains(&optimize_text(&directory, "cu-mode-launch", "-O2"), ".amdhsa_next_free_vgpr 96\n");
    write_variant(&directory, "out", "wrong", &[("next_free_vgpr 96", "next_free_vgpr 97")]);
    assert_rejected(&directory, "verify cu-mode-launch.s wrong.s", "1024 threads allows 96 [launch-bounds]");
}

#[test]
fn each_function_of_an_object_has_its_own_wave_size() {
    let directory = create_fixture_directory();
    let [wave32, wave64, callee] = ["mixed-wave32-half.s", "mixed-wave64.s", "wave64-function-object.s"]
        .map(|name| text_of(&directory, name));
    let call = "\ts_getpc_b64 s[6:7]\n\ts_add_co_u32 s6, s6, f@rel32@lo+4\n\ts_add_co_ci_u32 s7, s7, f@rel32@hi+12\n\ts_swappc_b64 s[8:9], s[6:7]\n\ts_endpgm";
    let join_files = |wave32: &str| {
        format!(
            "; wavesmith: wave(32)\n{wave32}; wavesmith: wave(64)\n{}{callee}",
            wave64.replace("\ts_endpgm", call)
        )
    };
    put(&directory, "mixed.s", join_files(&wave32));
    let [_, output] = optimize_object(&directory, "mixed", "co");
    for expected in ["s_mov_b32 s3, -1\n", "v1, 0, 1, s[2:3]\n", "s_mov_b32 s5, -1\n", "v0, 0, 1, s[4:5]\n"] {
        assert_contains(&output, expected);
    }
    run_script(&directory, "wavesmith verify in.co out.co; wavesmith verify in.s out.s");

    put(&directory, "shared.s", join_files(&wave32.replace("\ts_endpgm", call)));
    let output =
        run_script(&directory, "wavesmith asm shared.s -o shared.co; wavesmith opt shared.co -o out.co");
    assert_contains(&output, "its wave size is unknown");
}

#[test]
fn function_without_a_kernel_needs_a_stated_wave_size() {
    let directory = create_fixture_directory();
    run_script(
        &directory,
        "wavesmith asm --mattr=+wavefrontsize64 wave64-function-object.s -o f.o; wavesmith disasm f.o -o f.s",
    );
    for (arguments, expected) in [
        ("f.o", "its wave size is unknown"),
        ("f.s", "its wave size is unknown"),
        ("--mattr=+wavefrontsize64 f.o", "1 function proved"),
    ] {
        let output = run_script(&directory, &format!("wavesmith opt {arguments}"));
        assert_contains(&output, expected);
        assert_contains(&output, "s_mov_b32 s5, -1\n");
    }
}

#[test]
#[ignore = "needs clang-22 and ld.lld-22"]
fn stripped_library_from_clang_keeps_its_entry_waits() {
    let directory = create_fixture_directory();
    for (arch, entry_wait) in
        [("gfx942", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"), ("gfx1201", "s_wait_loadcnt_dscnt 0x0")]
    {
        let script = format!(
            "clang-22 --target=amdgcn-amd-amdhsa -mcpu={arch} -nogpulib -O2 -c stripped-callee.c -o in.o
            ld.lld-22 -shared -s in.o -o in.co; wavesmith opt in.co -o out.co; wavesmith verify in.co out.co
            llvm-objdump-22 -d out.co"
        );
        let output = run_script(&directory, &script);
        assert_contains(&output, "4 functions proved");
        assert_eq!(output.matches(entry_wait).count(), 2, "{output}");
    }
}

#[test]
#[ignore = "needs llvm-mc-22 and ld.lld-22"]
fn object_linked_from_both_wave_sizes_keeps_the_wave64_mask() {
    let script = format!(
        "{ASSEMBLE} -mcpu=gfx1201 mixed-wave32-half.s -o a.o
        {ASSEMBLE} -mcpu=gfx1201 -mattr=+wavefrontsize64 mixed-wave64.s -o b.o
        ld.lld-22 -shared a.o b.o -o in.co; wavesmith opt in.co -o out.co; llvm-objdump-22 -d out.co"
    );
    let output = run_script(&create_fixture_directory(), &script);
    assert_contains(&output, "2 functions proved");
    assert_contains(&output, "s_mov_b32 s3, -1");
}

#[test]
fn allocation_respects_the_callers_and_callees_in_the_file() {
    let call = "s_getpc_b64 s[2:3]\ns_add_u32 s2, s2, f@rel32@lo+4\ns_addc_u32 s3, s3, f@rel32@hi+12\ns_swappc_b64 s[30:31], s[2:3]";
    let format_module = |value: &str, callee: &str| {
        format_kernel(&format!(
            "v_xor_b32 {value}, 1, v0\n{call}\nglobal_store_dword v0, {value}, s[0:1]\ns_endpgm
            .type f,@function\nf:\n{callee}\ns_setpc_b64 s[30:31]"
        ))
    };
    let callee = "v_add_u32 %v_t, 1, v0\nv_mul_u32_u24 v0, %v_t, v0";
    let directory = create_directory_with(&[
        ("live.s", &format_module("v1", callee)),
        ("saved.s", &format_module("%v_a", &format!("v_mov_b32 v40, 0\n{callee}"))),
        (
            "large.s",
            &format_module(
                "v1",
                "global_load_dwordx4 %v_t[0:3], v0, s[0:1]\nglobal_store_dwordx4 v[6:7], %v_t[0:3], off\nv_mov_b32 v3, 0",
            ),
        ),
        ("link.s", &format_module("%v_a", callee).replace("s_swappc_b64 s[30:31]", "s_swappc_b64 s[10:11]")),
    ]);
    assert_contains(&optimize_text(&directory, "live", "-O1"), "v_add_u32_e32 v2, 1, v0");
    assert_contains(&optimize_text(&directory, "saved", "-O1"), "global_store_dword v0, v41, ");
    assert_rejected(&directory, "opt large.s", "state the callee's register counts");
    assert_rejected(&directory, "opt link.s", "`k` cannot be allocated");
}
