//! The `opt` command, and the passes on the fixtures.
//!
//! A fixture holds cases: `=== title | target and options`, the input, `---`, and the expected output.
//! `UPDATE_FIXTURES=1` rewrites the outputs.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

#[test]
fn waits_keep_their_meaning() {
    check_fixture("ordering.txt");
}

#[test]
fn keeps_the_order_that_other_waves_may_observe() {
    check_fixture("memory_order.txt");
}

#[test]
fn respects_hardware_state_and_constraints() {
    check_fixture("hardware_state.txt");
}

#[test]
fn fillers_are_the_least_that_is_safe() {
    check_fixture("finalize.txt");
}

#[test]
fn only_what_may_move_moves() {
    check_fixture("schedule.txt");
}

#[test]
fn each_hazard_is_fixed_as_in_its_correct_counterpart() {
    let without_hints = |text: &str| -> Vec<String> {
        let code = text.lines().map(|line| line.split(';').next().unwrap().trim().to_owned());
        code.filter(|line| !line.starts_with("s_delay_alu") && !line.starts_with("s_clause")).collect()
    };
    for entry in fs::read_dir(fixtures().join("check/pairs")).unwrap() {
        let path = entry.unwrap().path().display().to_string();
        let Some(stem) = path.strip_suffix(".bad.s") else { continue };
        let [repaired, good] =
            [path.clone(), format!("{stem}.good.s")].map(|path| fs::read_to_string(path).unwrap());
        assert_eq!(without_hints(&optimized(&repaired, &["-O1"])), without_hints(&good), "{stem}");
    }
}

#[test]
fn a_count_stops_below_the_largest_that_its_field_holds() {
    let younger: String =
        (2..72).map(|register| format!("  global_load_b32 v{register}, v0, s[0:1]\n")).collect();
    let text = format!("  global_load_b32 v1, v0, s[0:1]\n{younger}  v_add_f32 v100, v1, v1\n  s_endpgm\n");
    assert!(optimized(&text, &["--arch", "gfx1250", "-O1"]).contains("s_wait_loadcnt 0x3e\n"));
}

#[test]
fn a_branch_that_padding_puts_out_of_reach_is_relayed() {
    let text = "  s_cbranch_scc1 past\n  ds_read_b32 v2, v0\n.rept 32765\n  v_add_f32 v3, v2, v3\n.endr\npast:\n  s_endpgm\n";
    let output = optimized(text, &["--arch", "gfx942", "-O1"]);
    let branches: Vec<&str> =
        output.lines().filter_map(|line| line.trim().strip_prefix("s_branch ")).collect();
    assert_eq!((branches.len(), branches[1]), (2, "past"));
    assert!(run(&output, &["asm", "--arch", "gfx942", "-o", "/dev/null"]).status.success());
}

#[test]
fn preloaded_arguments_still_start_at_byte_256() {
    let kernel = |prologue: &str, nops: usize| {
        format!(
            "k:\n{prologue}s_branch body\n.rept {nops}\ns_nop 0\n.endr\ns_mov_b32 s4, s2\nbody:\n\
             global_store_dword v0, v0, s[4:5]\ns_endpgm\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 4\n\
             .amdhsa_next_free_sgpr 8\n.amdhsa_accum_offset 4\n.amdhsa_user_sgpr_kernarg_preload_length 2\n\
             .end_amdhsa_kernel\n"
        )
    };
    let first_work_from_byte_256 = |text: &str| {
        let module = wavesmith::read("k.s", text.into(), &gfx942()).unwrap();
        let mut offset = 0;
        let mut skipped = module.functions[0].code.iter().skip_while(|inst| {
            offset += inst.size();
            offset <= 256
        });
        skipped.find(|inst| inst.opcode.sync_kind().is_none()).unwrap().opcode.name()
    };
    let load = "s_load_dword s4, s[0:1], 0x0\n";
    let shrinks = kernel(&format!("{load}{}", "s_waitcnt lgkmcnt(0)\n".repeat(3)), 58);
    let grows = kernel(&format!("{load}s_add_u32 s4, s4, 1\n"), 60);
    for text in [shrinks, grows] {
        assert_eq!(first_work_from_byte_256(&text), "s_mov_b32");
        for options in [&["-O1"][..], &["--relax-waits"], &["--passes=unreachable-blocks"]] {
            let output = optimized(&text, &[&["--arch", "gfx942"], options].concat());
            assert_eq!(first_work_from_byte_256(&output), "s_mov_b32", "{output}");
        }
    }
    let full = kernel(&format!("{load}{}", "s_add_u32 s4, s4, 1\n".repeat(61)), 0);
    let error_text = String::from_utf8(run(&full, &["opt", "--arch", "gfx942"]).stderr).unwrap();
    assert!(error_text.contains("no longer fits in 256 bytes"), "{error_text}");
}

fn gfx942() -> wavesmith::ReadOptions {
    wavesmith::ReadOptions { arch: Some(wavesmith::Arch::Gfx942), ..Default::default() }
}

#[test]
fn the_example_is_proved_and_gains() {
    let text = include_str!("../../../../examples/gemm.s");
    let summary = String::from_utf8(run(text, &["opt"]).stderr).unwrap();
    let cycles: Vec<u32> =
        summary.rsplit(';').next().unwrap().split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(summary.contains("1 function proved") && summary.contains("modelled"), "{summary}");
    assert!(cycles[1] * 2 < cycles[0], "{summary}");
}

#[test]
fn a_fault_that_padding_cannot_mend_stops_the_run_and_spares_the_output() {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("out.s");
    fs::write(&output, "earlier").unwrap();
    let text = fs::read_to_string(fixtures().join("check/reports/msb-across-call.s")).unwrap();
    let stopped = run(&text, &["opt", "-o", output.to_str().unwrap()]);
    let finding = String::from_utf8(run(&text, &["check"]).stdout).unwrap();
    assert_eq!((stopped.status.code(), String::from_utf8(stopped.stderr).unwrap()), (Some(1), finding));
    assert_eq!(fs::read_to_string(output).unwrap(), "earlier");
}

#[test]
fn passes_can_be_listed_chosen_shown_and_timed() {
    let list = String::from_utf8(run("", &["opt", "--list-passes"]).stdout).unwrap();
    assert!(list.lines().any(|line| line.starts_with("schedule") && line.contains("-O2")), "{list}");
    let text = "  v_add_f32 v300, v0, v0\n  ds_load_b32 v1, v0\n  v_add_f32 v2, v1, v1\n  s_endpgm\n";
    let shown =
        run(text, &["opt", "--arch=gfx1250", "--passes=schedule", "--print-after=schedule", "--time-passes"]);
    let reported = String::from_utf8(shown.stderr).unwrap();
    assert!(
        reported.contains("after schedule\n  ds_load_b32 v1, v0\n  v_add_f32_e32 v300")
            && reported.contains("ms  verify"),
        "{reported}"
    );
    assert_eq!(run(text, &["opt", "--passes=shedule"]).status.code(), Some(2));
}

fn check_fixture(name: &str) {
    let path = fixtures().join("opt").join(name);
    let expected = fs::read_to_string(&path).unwrap();
    let mut parts = expected.split("=== ");
    let mut actual = parts.next().unwrap().to_owned();
    for case in parts {
        let (header, rest) = case.split_once('\n').unwrap();
        let input = rest.split("---\n").next().unwrap();
        let options: Vec<&str> =
            ["--arch"].into_iter().chain(header.split(" | ").nth(1).unwrap().split(' ')).collect();
        actual += &format!("=== {header}\n{input}---\n{}\n", optimized(input, &options));
    }
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        return fs::write(path, actual).unwrap();
    }
    for (actual, expected) in actual.split("=== ").zip(expected.split("=== ")) {
        assert!(actual == expected, "expected:\n{expected}actual:\n{actual}");
    }
}

/// The output of a run that proves all of it.
fn optimized(text: &str, options: &[&str]) -> String {
    let output = run(text, &[&["opt", "--quiet"], options].concat());
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn run(text: &str, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    command.args(arguments).arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A run that stops at its options reads nothing.
    child.stdin.take().unwrap().write_all(text.as_bytes()).ok();
    child.wait_with_output().unwrap()
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}
