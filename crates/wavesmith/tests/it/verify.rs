//! The proof on the fixtures, and the `verify` command.
//!
//! A fixture holds cases. Each starts with `=== name | settings | result`, where the result is `equivalent` or a
//! part of the message. Lines that start with `-` are in the first listing only, and those with `+` in the
//! second. `; <--` marks the line of the second listing that the message must point at.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use wavesmith::{Arch, Module, ReadOptions, Severity, VerifyOptions};
use wavesmith_check::{Prepared, ProofOptions, verify_function};

#[test]
fn values_and_lanes() {
    run_fixture("values", prove_functions);
}

#[test]
fn control_flow() {
    run_fixture("flow", prove_functions);
}

#[test]
fn the_order_of_memory_operations() {
    run_fixture("order", prove_functions);
}

#[test]
fn waits_that_order_memory() {
    run_fixture("waits", prove_functions);
}

#[test]
fn rejects_changes_that_hardware_state_makes_visible() {
    run_fixture("hardware_state", prove_modules);
}

#[test]
fn allocations() {
    run_fixture("allocations", prove_functions);
}

#[test]
fn whole_files() {
    run_fixture("files", prove_modules);
}

#[test]
fn a_deep_nest_over_many_registers() {
    let nest = |is_swapped: bool, odd_one: usize| {
        let level = |depth: usize| {
            let sum = format!("v_add_f32 v{0}, v{0}, v{1}\n", 8 + depth, 1 + usize::from(depth == odd_one));
            let (first, second) = if is_swapped {
                (&*sum, "v_mul_f32 v3, v3, v4\n")
            } else {
                ("v_mul_f32 v3, v3, v4\n", &*sum)
            };
            format!("l{depth}:\n{first}{second}")
        };
        let latches =
            (0..400).rev().map(|depth| format!("s_add_co_u32 s4, s4, 1\ns_cbranch_scc1 l{depth}\n"));
        read("nest", &(0..400).map(level).chain(latches).collect::<String>(), "gfx1250")
    };
    let before = nest(false, usize::MAX);
    assert_eq!(prove_functions(&[], [&before, &nest(true, usize::MAX)]), None);
    let (message, line) = prove_functions(&[], [&before, &nest(true, 300)]).unwrap();
    assert_eq!(
        (&*message, line),
        ("this reads v1 in the first and another value, from v2, in the second", Some(902))
    );
}

#[test]
fn the_command_shows_a_difference_in_both_files() {
    let store = "global_store_b32 v0, v1, s[0:1]\ns_endpgm\n";
    let before = format!("v_add_f32 v1, v2, v3\n{store}");
    let same = run_command(&before, &format!("v_add_f32_e64 v5, v2, v3\nv_mov_b32 v1, v5\n{store}"));
    assert_eq!(same.status.code(), Some(0));
    assert_eq!(String::from_utf8_lossy(&same.stdout), "equivalent: 1 function proved\n");
    let different = run_command(&before, &format!("s_nop 0\nv_sub_f32 v1, v2, v3\n{store}"));
    let message = String::from_utf8_lossy(&different.stderr);
    assert_eq!(different.status.code(), Some(1));
    assert!(message.starts_with("b.s:2:1: error: opcode mismatch: expected"), "{message}");
    assert!(message.contains("a.s:1:1: note: in the first"), "{message}");
    assert_eq!(run_command(&before, "v_unknown v0\n").status.code(), Some(1));
}

fn run_command(before: &str, after: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.s"), before).unwrap();
    fs::write(directory.path().join("b.s"), after).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    command.current_dir(&directory).args(["verify", "--arch", "gfx1250", "a.s", "b.s"]).output().unwrap()
}

/// The message and its line in the second listing, unless the two are equivalent.
type Outcome = Option<(String, Option<u32>)>;

fn prove_modules(settings: &[&str], [before, after]: [&Module; 2]) -> Outcome {
    let options = VerifyOptions { relax_waits: settings.contains(&"relax"), ..VerifyOptions::default() };
    let proof = wavesmith::verify(before, after, &options);
    let first = proof.diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error);
    first.map(|first| (first.message.clone(), first.location.span().map(|span| span.line)))
}

fn prove_functions(settings: &[&str], modules: [&Module; 2]) -> Outcome {
    let [before, after] = modules.map(|module| Prepared::new(&module.functions[0]));
    let options = ProofOptions {
        relax_waits: settings.contains(&"relax"),
        widen_stores: settings.contains(&"widen"),
        symbols: Some(modules.map(|module| &module.symbols)),
    };
    let difference = verify_function(&before, &after, &options).err()?;
    let source = difference.positions[1].and_then(|position| after.code[position].origin.source());
    Some((difference.to_string(), source.map(|source| modules[1].file_and_line(source).1)))
}

fn run_fixture(name: &str, prove: impl Fn(&[&str], [&Module; 2]) -> Outcome) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/verify/{name}.txt"));
    let fixture = fs::read_to_string(path).unwrap();
    let mut faults = Vec::new();
    for case in fixture.split("=== ").skip(1) {
        let (header, body) = case.split_once('\n').unwrap();
        let [name, settings, expected] = header.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{header}")
        };
        let settings: Vec<&str> = settings.split(' ').collect();
        let texts = ['-', '+'].map(|own| listing(body, own, &settings));
        let [before, after] = texts.each_ref().map(|text| read(name, text, settings[0]));
        let marked =
            texts[1].lines().zip(1..).find(|(line, _)| line.contains("; <--")).map(|(_, number)| number);
        let outcome = prove(&settings, [&before, &after]);
        let reversed = prove(&settings, [&after, &before]);
        let is_right = match &outcome {
            None => expected == "equivalent" && reversed.is_none() != settings.contains(&"one-way"),
            Some((message, line)) => message.contains(expected) && (marked.is_none() || marked == *line),
        };
        if !is_right || prove(&settings, [&before, &before]).is_some() {
            faults.push(format!(
                "{name}: expected {expected} at {marked:?}, got {outcome:?}; reversed, {reversed:?}"
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

const WHOLE_WAVE_METADATA: &str = "\
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - { .name: k, .symbol: k.kd, .reqd_workgroup_size: [64, 2, 1], .max_flat_workgroup_size: 128, .wavefront_size: 32,
      .kernarg_segment_size: 0, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
      .private_segment_fixed_size: 8, .sgpr_count: 64, .vgpr_count: 128 }
.end_amdgpu_metadata
";

fn listing(body: &str, own: char, settings: &[&str]) -> String {
    let lines = body.lines().filter_map(|line| {
        line.strip_prefix(own).or(Some(line).filter(|line| !line.starts_with(['-', '+'])))
    });
    let code = lines.collect::<Vec<_>>().join("\n");
    if settings.contains(&"kernel") {
        let (vgprs, scratch) = if own == '+' && settings.contains(&"spills") { (96, 24) } else { (128, 8) };
        let counts = format!(
            ".amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr 64\n.amdhsa_private_segment_fixed_size {scratch}"
        );
        let split = if settings[0].starts_with("gfx9") { ".amdhsa_accum_offset 64" } else { "" };
        let preloads =
            if settings.contains(&"preloads") { ".amdhsa_user_sgpr_kernarg_preload_length 1" } else { "" };
        let metadata = if settings.contains(&"whole-waves") { WHOLE_WAVE_METADATA } else { "" };
        format!(
            "k:\n{code}\n.rodata\n.amdhsa_kernel k\n{counts}\n{split}\n{preloads}\n.end_amdhsa_kernel\n{metadata}"
        )
    } else if settings.contains(&"callable") {
        format!(".type f,@function\nf:\n{code}\n")
    } else {
        code + "\n"
    }
}

fn read(name: &str, text: &str, arch: &str) -> Module {
    let options =
        ReadOptions { arch: Arch::from_name(arch), virtual_registers: true, ..ReadOptions::default() };
    let module = wavesmith::read(name, text.into(), &options);
    module.unwrap_or_else(|errors| panic!("{}", wavesmith::render(&errors[0])))
}
