//! The checker on the fixtures, where `; <--` marks each line to report, and the `check` command.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use wavesmith::{Hazard, Module, ReadOptions, Severity, WriteOptions};

#[test]
fn each_pair_differs_in_the_marked_hazard_and_its_least_fix() {
    let bad_files = fixtures("pairs").into_iter().filter(|(name, _)| name.ends_with(".bad.s"));
    for (name, bad) in bad_files {
        let good = fs::read_to_string(directory("pairs").join(name.replace(".bad.", ".good."))).unwrap();
        assert_eq!(check(&good), [], "{name}");
        let found = check(&bad).into_iter().map(|hazard| (line_of(&hazard), hazard.diagnostic.severity));
        assert_eq!(Vec::from_iter(found), [(marks(&bad)[0].line, Severity::Error)], "{name}");
        let mut fixed = read(&bad);
        assert_eq!(wavesmith::fix(&mut fixed, |_| true), 1, "{name}");
        assert_eq!(check(&text_of(&fixed)), [], "{name}");
    }
}

#[test]
fn reported_faults_get_the_result_that_their_header_states() {
    let faults: Vec<String> =
        fixtures("reports").iter().flat_map(|(name, text)| mismatch(name, text)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn cases_have_exactly_their_marked_findings() {
    let faults: Vec<String> = cases().iter().flat_map(|(name, text)| mismatch(name, text)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn fixing_a_case_leaves_only_what_padding_cannot_mend() {
    for (name, text) in cases() {
        let text = without_marks(&text);
        let mut module = read(&text);
        wavesmith::fix(&mut module, |_| true);
        let fixed = text_of(&module);
        let rules =
            |hazards: Vec<Hazard>| Vec::from_iter(hazards.iter().map(|hazard| hazard.diagnostic.rule));
        let unfixable = check(&text).into_iter().filter(|hazard| !hazard.is_fixable).collect();
        assert_eq!(rules(check(&fixed)), rules(unfixable), "{name}:\n{fixed}");
        // A wait that is too weak is replaced.
        let (mut written, mut kept) = (text.lines().filter(|line| !line.contains("s_wait")), fixed.lines());
        assert!(written.all(|line| kept.any(|other| other == line)), "{name} lost a line:\n{fixed}");
    }
}

#[test]
fn every_rule_has_an_entry_in_the_manual_and_a_fixture() {
    let rules = BTreeSet::from_iter(wavesmith::rule_names());
    let manual = include_str!("../../../../docs/rules.md");
    let tables = manual.split("\n| Rule |").skip(1).flat_map(|table| table.split("\n\n").next());
    let entries = tables.flat_map(str::lines).filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    assert_eq!(BTreeSet::from_iter(entries), rules);
    let texts = [cases(), fixtures("pairs")].concat();
    let found = texts.iter().flat_map(|(_, text)| check(&without_marks(text)));
    assert_eq!(BTreeSet::from_iter(found.filter_map(|hazard| hazard.diagnostic.rule)), rules);
}

const FAULTY: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1250\"
k:
  global_load_b32 v1, v0, s[0:1] // first
  v_mov_b32 v2, v1
  s_endpgm
";

#[test]
fn text_names_the_line_the_producer_the_register_and_the_fix() {
    let (output, _) = run(FAULTY, &[]);
    assert_eq!(output.status.code(), Some(1));
    let expected = "\
a k.s:4:3: error: v_mov_b32_e32 reads v1 while global_load_b32 may still be writing it [missing-wait]
  |   v_mov_b32 v2, v1
  |   ^^^^^^^^^^^^^^^^
a k.s:3:3: note: the global_load_b32 is here
  |   global_load_b32 v1, v0, s[0:1] // first
  |   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  help: add `s_wait_loadcnt 0x0` before it
";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "1 error and 0 warnings in 1 file; 1 fixable with `--fix`\n"
    );
}

#[test]
fn json_and_sarif_carry_the_same_finding() {
    let parse =
        |format| serde_json::from_slice::<Value>(&run(FAULTY, &["--format", format]).0.stdout).unwrap();
    let line = parse("json");
    let fields = ["file", "line", "rule", "severity", "register", "function"].map(|key| line[key].clone());
    assert_eq!(json!(fields), json!(["a k.s", 4, "missing-wait", "error", "v1", "k"]));
    assert_eq!(line["producer"]["line"], 3);
    let run = &parse("sarif")["runs"][0];
    assert_eq!(run["tool"]["driver"]["rules"], json!([{ "id": "missing-wait" }]));
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&json!("a%20k.s"), &json!(4))
    );
}

#[test]
fn warnings_alone_do_not_fail() {
    let text = FAULTY.replace("global_load_b32 v1, v0, s[0:1]", "ds_store_b32 v0, v1\ns_barrier_signal -1");
    let (output, _) = run(&text, &[]);
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("[lds-barrier]"));
}

#[test]
fn a_shortfall_that_llvm_accepts_is_a_warning() {
    let severity = |between: &str| {
        let wmma = "v_wmma_f32_16x16x64_fp8_fp8 v[16:23], v[0:7], v[8:15], v[16:23]";
        let text = FAULTY.replace("global_load_b32 v1, v0, s[0:1]", &format!("{wmma}\n{between}"));
        check(&text)[0].diagnostic.severity
    };
    assert_eq!(severity("s_nop 0"), Severity::Error);
    assert_eq!(severity("v_nop"), Severity::Warning);
    assert_eq!(severity("global_load_async_to_lds_b32 v30, v31, s[0:1]"), Severity::Warning);
}

#[test]
fn a_shortfall_that_amd_relies_on_is_a_warning() {
    let mfma = |first: u8| format!("v_mfma_f32_16x16x16_f16 v[{first}:{}], v[0:1], v[2:3], 0", first + 3);
    let cases = [
        ("v_mov_b32 v1, 0\nv_add_f32_dpp v2, v1, v0 row_shr:1".to_owned(), Severity::Error),
        ("v_mov_b32 v1, 0\nv_add_f32_dpp v2, v0, v1 row_shr:1".to_owned(), Severity::Warning),
        ("v_readfirstlane_b32 s0, v0\ns_not_b32 s1, s0\nv_mov_b32 v1, s0".to_owned(), Severity::Error),
        ("v_readfirstlane_b32 s0, v0\ns_not_b32 s0, s0\nv_mov_b32 v1, s0".to_owned(), Severity::Warning),
        ([mfma(8), mfma(12), "v_mov_b32 v4, v8".into()].join("\n"), Severity::Error),
        ([mfma(8), mfma(12), mfma(16), "v_mov_b32 v4, v8".into()].join("\n"), Severity::Warning),
    ];
    for (code, severity) in cases {
        let hazards = check(&format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\n{code}\ns_endpgm\n"));
        assert_eq!(hazards[0].diagnostic.severity, severity, "{code}");
    }
}

#[test]
fn xcnt_is_a_warning_in_a_kernel_that_never_selects_replay() {
    let descriptor =
        ".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel\n";
    let kernel = FAULTY.replace("v_mov_b32 v2, v1", "v_mov_b32 v0, 0") + descriptor;
    assert_eq!(check(&kernel)[0].diagnostic.severity, Severity::Warning);
    let replaying = kernel.replace("k:\n", "k:\ns_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1\n");
    assert_eq!(check(&replaying)[0].diagnostic.severity, Severity::Error);
}

#[test]
fn an_allowed_rule_is_neither_reported_nor_fixed() {
    let (output, text) = run(FAULTY, &["--fix", "--allow", "clause,missing-wait"]);
    assert_eq!((output.status.code(), &output.stdout[..], &*text), (Some(0), &b""[..], FAULTY));
    assert_eq!(run(FAULTY, &["--allow", "missing-wiat"]).0.status.code(), Some(2));
}

#[test]
fn fix_edits_the_file_in_place() {
    let (output, text) = run(FAULTY, &["--fix"]);
    assert!(output.status.success());
    assert_eq!(text, FAULTY.replace("  v_mov", "  s_wait_loadcnt 0x0\n  v_mov"));
    assert_eq!(run(&text, &["--fix"]).1, text);
}

#[test]
fn fix_keeps_a_clause_legal() {
    let loads = "s_clause 1\n  global_load_b32 v0, v3, s[0:1]\n  global_load_b32 v1, v0, s[0:1]";
    let (output, text) = run(&FAULTY.replace("global_load_b32 v1, v0, s[0:1]", loads), &["--fix"]);
    assert!(output.status.success(), "{text}");
    assert_eq!(text.matches("s_wait_loadcnt").count(), 2, "{text}");
}

/// Runs `wavesmith check` on a file with this text, and reads the file back.
fn run(text: &str, arguments: &[&str]) -> (Output, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a k.s");
    fs::write(&path, text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    let output = command.current_dir(&directory).args(["check", "a k.s"]).args(arguments).output().unwrap();
    (output, fs::read_to_string(path).unwrap())
}

/// `; <-- rule: a part of the fix`, which a `//` comment may follow.
struct Mark<'a> {
    line: u32,
    whole: &'a str,
    rule: &'a str,
    fix: &'a str,
}

fn marks(text: &str) -> Vec<Mark<'_>> {
    let marks =
        text.lines().zip(1..).filter(|(text, _)| !text.starts_with("//")).filter_map(|(text, line)| {
            let whole = text[text.find(" ; <-- ")?..].split(" //").next()?;
            let mark = whole.trim_start_matches(" ; <-- ");
            let (rule, fix) = mark.split_once(": ").unwrap_or((mark, ""));
            Some(Mark { line, whole, rule, fix })
        });
    marks.collect()
}

fn without_marks(text: &str) -> String {
    marks(text).iter().fold(text.to_owned(), |text, mark| text.replacen(mark.whole, "", 1))
}

/// How the findings differ from the marks, if they do.
fn mismatch(name: &str, text: &str) -> Option<String> {
    let (marks, hazards) = (marks(text), check(&without_marks(text)));
    let agrees = |(mark, hazard): (&Mark, &Hazard)| {
        (mark.line, Some(mark.rule)) == (line_of(hazard), hazard.diagnostic.rule)
            && hazard.diagnostic.help.as_deref().unwrap_or_default().contains(mark.fix)
    };
    let found =
        || String::from_iter(hazards.iter().map(|hazard| wavesmith::render(&hazard.diagnostic).to_string()));
    (marks.len() != hazards.len() || !marks.iter().zip(&hazards).all(agrees))
        .then(|| format!("{name}:\n{}", found()))
}

/// Each case of each file, after the file's first line, which names the target.
fn cases() -> Vec<(String, String)> {
    let mut cases = Vec::new();
    for (file, text) in fixtures("cases") {
        let target = text.lines().next().unwrap();
        for (name, code) in text.split("// case: ").skip(1).map(|case| case.split_once('\n').unwrap()) {
            cases.push((format!("{file}: {name}"), format!("{target}\n{code}")));
        }
    }
    cases
}

fn fixtures(kind: &str) -> Vec<(String, String)> {
    let paths = fs::read_dir(directory(kind)).unwrap().map(|entry| entry.unwrap().path());
    let name = |path: &Path| path.file_name().unwrap().to_string_lossy().into_owned();
    let files: Vec<_> = paths.map(|path| (name(&path), fs::read_to_string(path).unwrap())).collect();
    assert!(!files.is_empty());
    files
}

fn directory(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/check").join(kind)
}

fn read(text: &str) -> Module {
    wavesmith::read("case.s", text.into(), &ReadOptions::default()).unwrap_or_else(|errors| {
        panic!("{}", String::from_iter(errors.iter().map(|error| wavesmith::render(error).to_string())))
    })
}

fn text_of(module: &Module) -> String {
    String::from_utf8(wavesmith::write(module, &WriteOptions::default())).unwrap()
}

fn check(text: &str) -> Vec<Hazard> {
    wavesmith::check(&read(text), |_| true)
}

fn line_of(hazard: &Hazard) -> u32 {
    hazard.diagnostic.location.span().unwrap().line
}
