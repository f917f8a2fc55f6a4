//! `.stir`, `stinkytofu-opt` and the clean-up passes.
//!
//! A fixture is a list of cases: `=== title | arguments`, the input, `---`, and the output. Indentation and
//! cycle counts are ignored. `--- unchanged` expects the input. After `--- fails` come the texts that standard error must hold.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

#[test]
fn stir_is_read_and_written() {
    run_cases("stir.txt");
}

#[test]
fn single_passes_do_their_one_job() {
    run_cases("passes.txt");
}

#[test]
fn clean_up_passes_are_proved() {
    run_cases("cleanup.txt");
}

#[test]
fn the_example_keeps_its_instructions_and_directives_through_stir() {
    let example = include_str!("../../../../examples/gemm.s");
    let stir = succeed("opt -O0 - --emit stir", example);
    assert_eq!(
        succeed("opt -O0 - --emit stir", &stir).matches("\"st.").count(),
        stir.matches("\"st.").count()
    );
    let statements = |text: &str| -> Vec<String> {
        let canonical = succeed("opt -O0 --canonical -", text);
        let code = canonical
            .lines()
            .filter_map(|line| line.split([';', '/']).next())
            .filter(|line| !line.starts_with(".Lst"));
        code.map(|line| line.split_whitespace().collect::<String>()).filter(|line| !line.is_empty()).collect()
    };
    assert_eq!(statements(&stir), statements(example));
}

#[test]
fn check_names_the_stir_line_and_fixes_it_in_place() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("k.stir");
    let text = "st.func @k() {\r\n^entry:\r\n  v0 = \"st.ds_load_b32\"(v1)\r\n  v2 = \"st.v_add_f32\"(v0, v0) // sum\r\n}\r\n";
    fs::write(&path, text).unwrap();
    let check =
        |flags: &[&str]| Command::new(WAVESMITH).arg("check").args(flags).arg(&path).output().unwrap();
    let found = String::from_utf8(check(&[]).stdout).unwrap();
    assert!(found.contains("k.stir:4:3: error") && found.contains("\"st.v_add_f32\""), "{found}");
    assert!(check(&["--fix"]).status.success());
    let fixed = fs::read_to_string(&path).unwrap();
    assert!(fixed.contains("\"st.s_wait_dscnt\"(0)") && fixed.contains("// sum"), "{fixed}");
}

#[test]
fn code_beyond_the_dispatchers_reach_is_prefetched_once() {
    let kernel = format!("{}s_endpgm\n", "v_add_f32 v0, v0, v1\n".repeat(10_000));
    let prefetches = |text: &str| {
        Vec::from_iter(
            text.lines().zip(0..).filter(|(line, _)| line.contains("s_prefetch")).map(|(_, index)| index),
        )
    };
    let once = succeed("stinkytofu-opt - --instruction-prefetch", &kernel);
    assert_eq!(prefetches(&once), [32_640 / 4 + 1, (32_640 + 4096) / 4 + 1], "each follows its wait");
    assert_eq!(prefetches(&succeed("stinkytofu-opt - --instruction-prefetch", &once)).len(), 2);
    assert!(prefetches(&succeed("opt - --arch gfx1250 --passes instruction-prefetch", &kernel)).len() >= 2);
}

#[test]
fn every_listed_pass_runs_by_both_names() {
    let list = succeed("stinkytofu-opt --list-passes", "");
    let example = include_str!("../../../../examples/gemm.s");
    let complete = succeed("opt -O1 -", example);
    for name in list.lines().skip(1).flat_map(str::split_whitespace) {
        let argument = if name.to_lowercase().starts_with("dump") { "=stdout" } else { "" };
        assert!(
            succeed(&format!("stinkytofu-opt - --{name}{argument}"), &complete).contains("s_endpgm"),
            "{name}"
        );
    }
}

#[cfg(unix)]
#[test]
fn the_binary_answers_to_stinkytofus_name() {
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("stinkytofu-opt");
    std::os::unix::fs::symlink(WAVESMITH, &link).unwrap();
    let listed = Command::new(link).arg("--list-passes").output().unwrap();
    assert!(String::from_utf8(listed.stdout).unwrap().contains("StinkyDAGSchedulerPass"));
}

const WAVESMITH: &str = env!("CARGO_BIN_EXE_wavesmith");

fn run_cases(fixture: &str) {
    let text = fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stinkytofu").join(fixture),
    );
    let faults: Vec<String> = text.unwrap().split("=== ").skip(1).filter_map(fault_of).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fault_of(case: &str) -> Option<String> {
    let (heading, rest) = case.split_once('\n').expect("a case has a heading");
    let (title, arguments) = heading.split_once(" | ").expect("a heading has arguments");
    let (input, rest) = rest.split_once("\n---").expect("a case has an outcome");
    let (outcome, expected) = rest.split_once('\n').expect("an outcome has its line");
    let output = run(arguments, &format!("{input}\n"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let is_right = match outcome.trim() {
        "fails" => {
            output.status.code() == Some(1)
                && lines(expected).iter().all(|line| stderr.contains(line) || stdout.contains(line))
        }
        "unchanged" => output.status.success() && lines(&stdout) == lines(input),
        _ => output.status.success() && lines(&stdout) == lines(expected) && !stderr.contains("warning"),
    };
    (!is_right).then(|| format!("=== {title}\n{}\n{stderr}", lines(&stdout).join("\n")))
}

fn lines(text: &str) -> Vec<String> {
    let without_cycles = |line: &str| {
        let Some((operation, attributes)) = line.split_once(" { issueCycles") else { return line.to_owned() };
        attributes
            .find("mod.")
            .map_or(operation.to_owned(), |start| format!("{operation} {{ {}", &attributes[start..]))
    };
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(without_cycles).collect()
}

fn succeed(arguments: &str, input: &str) -> String {
    let output = run(arguments, input);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run(arguments: &str, input: &str) -> Output {
    let mut command = Command::new(WAVESMITH);
    command
        .args(arguments.split_whitespace())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that rejects its arguments reads nothing.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    child.wait_with_output().unwrap()
}
