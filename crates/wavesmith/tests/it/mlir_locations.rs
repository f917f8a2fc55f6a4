//! Diagnostics about MLIR input point at the MLIR source, whichever stage reports them.

use crate::command::{create_directory_with, run};

const SAXPY: &str = include_str!("../../../../examples/saxpy.mlir");

#[track_caller]
fn assert_output_contains(source: &str, arguments: &str, expected: &[&str]) {
    let directory =
        create_directory_with(&[("k.mlir", source), ("other.mlir", &source.replace("addf", "subf"))]);
    let (_, output) = run(&directory, &format!("{arguments} --arch gfx942"));
    assert!(!output.contains("(lowered)") && expected.iter().all(|text| output.contains(text)), "{output}");
}

#[test]
fn messages_about_the_file_use_its_name() {
    assert_output_contains(SAXPY, "opt k.mlir -o k.s", &["k.mlir: 1 function proved"]);
    assert_output_contains(SAXPY, "opt k.mlir --only missing", &["k.mlir: error: "]);
    for command in ["check", "report", "asm -o k.o"] {
        assert_output_contains(SAXPY, &format!("{command} k.mlir"), &["k.mlir: error: "]);
    }
}

#[test]
fn an_error_about_a_function_points_at_its_name() {
    assert_output_contains(SAXPY, "opt k.mlir --max-sgprs 2", &["k.mlir:3:12: error: ", "gpu.func @saxpy"]);
}

#[test]
fn a_difference_points_at_the_operation_in_both_files() {
    let expected = ["k.mlir:18:14: ", "other.mlir:18:14: ", "%sum = arith.addf", "%sum = arith.subf"];
    assert_output_contains(SAXPY, "verify k.mlir other.mlir", &expected);
}

#[test]
fn an_error_in_the_generated_assembly_points_at_its_origin() {
    let source = "gpu.func @k() kernel {\n  gpu.return\n}\nfunc.func @k.kd() {\n  return\n}\n";
    assert_output_contains(source, "opt k.mlir -o k.hsaco", &["k.mlir:4:11: error: ", "func.func @k.kd"]);
}

#[test]
fn an_allocation_error_points_at_the_operation() {
    assert_output_contains(SAXPY, "opt k.mlir --max-vgprs 1", &["k.mlir:4:15: error: ", "gpu.thread_id"]);
}

/// MLIR cannot refer to an undefined symbol, so `.stir` tests the mapping that both formats share.
#[test]
fn a_link_error_points_at_the_original_line() {
    let line = r#"s0 = "st.s_mov_b32"("external@rel32@lo")"#;
    let source = format!("st.func @f() {{\n^entry:\n{line}\n\"st.s_endpgm\"()\n}}\n");
    let (_, output) = run(&create_directory_with(&[("k.stir", &source)]), "opt -O0 k.stir -o k.hsaco");
    assert!(output.contains("k.stir:3:1: error: ") && output.contains(line), "{output}");
}
