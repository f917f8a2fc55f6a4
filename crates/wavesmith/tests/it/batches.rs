//! Many files in one run.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{KERNEL, command, create_directory_with, put, run, shell, text_of};

/// The first kernel is long, so that with several threads the others overtake it.
fn library() -> TempDir {
    let directory = create_directory_with(&[("in/a/bad.s", "junk"), ("in/notes.txt", "")]);
    put(
        &directory,
        "in/a/a.s",
        KERNEL.replace("  s_endpgm", ".rept 3000\nv_not_b32 v1, v1\n.endr\ns_endpgm"),
    );
    (0..20).for_each(|number| put(&directory, &format!("in/b/{number}.s"), KERNEL));
    directory
}

#[test]
fn every_command_carries_on_past_a_bad_file_and_says_the_same_on_any_number_of_threads() {
    let directory = library();
    put(&directory, "objects/bad.o", "\x7fELF");
    let summaries = [
        ("asm in -o objects", "assembled 21 of 22 files; 1 file failed: in/a/bad.s"),
        ("disasm objects", "disassembled 21 of 22 files; 1 file failed: objects/bad.o"),
        ("opt -O0 in", "optimized 21 of 22 files; 1 file failed: in/a/bad.s"),
        ("opt in -o out", "waits 0 -> 21, nops 0 -> 0; 1 file failed: in/a/bad.s"),
        ("verify in out", "proved 21 of 22 files; 1 file failed: in/a/bad.s"),
        ("report in", "reported on 21 of 22 files; 1 file failed: in/a/bad.s"),
        ("check out in/a/bad.s", "no hazards in 21 files; 1 file not checked: in/a/bad.s"),
        ("check --format sarif in", "in 21 files; 21 fixable with `--fix`; 1 file not checked: in/a/bad.s"),
    ];
    for (arguments, summary) in summaries {
        let (status, messages) = run(&directory, &format!("{arguments} -j 1"));
        assert!(status == 1 && messages.ends_with(&format!("{summary}\n")), "{arguments}: {messages}");
        assert_eq!(run(&directory, &format!("{arguments} -j 5")), (status, messages), "{arguments}");
    }
    assert!(directory.path().join("objects/b/19.o").is_file());
}

#[test]
fn directories_are_proved_by_name_whatever_the_extension() {
    let directory = create_directory_with(&[("old/a.s", KERNEL), ("old/b/c.s", KERNEL)]);
    assert_eq!(run(&directory, "opt old --emit stir -o new").0, 0);
    let proved = "new/a.stir: equivalent: 1 function proved\nnew/b/c.stir: equivalent: 1 function proved\n";
    assert_eq!(run(&directory, "verify old new"), (0, format!("{proved}proved 2 of 2 files\n")));

    put(&directory, "new/a.s", KERNEL.replace("v0, v1", "v1, v0"));
    put(&directory, "new/extra.s", KERNEL);
    put(&directory, "old/lost.s", KERNEL);
    let (status, messages) = run(&directory, "verify old new");
    assert!(
        status == 1 && messages.ends_with("3 files failed: new/a.s, new/extra.s, old/lost.s\n"),
        "{messages}"
    );
    assert!(messages.contains("old/lost.s: error: this file has no counterpart in new"), "{messages}");
}

#[test]
fn no_output_replaces_another_or_a_source() {
    let directory = create_directory_with(&[
        ("a/k.s", KERNEL),
        ("b/k.s", KERNEL),
        ("c/k.s", KERNEL),
        ("c/k.asm", KERNEL),
    ]);
    let errors = [
        ("opt a/k.s b/k.s -o out", "would share out/k.s"),
        ("opt a b -o out", "would share out/k.s"),
        ("asm c -o out", "would share out/k.o"),
        ("opt a/k.s b/k.s -o ./b", "./b/k.s is an input"),
        ("asm a/k.s -o a/../a/k.s", "is an input"),
        ("opt a/k.s --emit obj -o a/k.s", "is an input"),
        ("opt a/k.s -o out --depfile a/k.s", "is an input"),
        ("opt a/k.s -o out --depfile ./out", "both the output and its depfile"),
    ];
    for (arguments, reason) in errors {
        let (status, messages) = run(&directory, arguments);
        assert!(status == 2 && messages.contains(reason), "{arguments}: {messages}");
    }
    assert!(!directory.path().join("out").exists());
    assert_eq!([text_of(&directory, "a/k.s"), text_of(&directory, "b/k.s")], [KERNEL, KERNEL]);
    assert_eq!(run(&directory, "opt a -o a").0, 0);
    assert!(text_of(&directory, "a/k.s").contains("s_wait_dscnt"));
}

#[test]
fn a_search_omits_the_output_directory() {
    let directory = create_directory_with(&[("k.s", KERNEL)]);
    assert_eq!(run(&directory, "opt . -o out"), run(&directory, "opt . -o out"));
    assert_eq!(fs::read_dir(directory.path().join("out")).unwrap().count(), 1);
}

#[test]
fn a_file_that_is_named_twice_is_fixed_once() {
    let directory = create_directory_with(&[("in/k.s", KERNEL)]);
    let messages = "in/k.s: added 1 instruction\nno hazards in 1 file\n";
    assert_eq!(run(&directory, "check --fix -j 2 in ./in/k.s"), (0, messages.to_owned()));
}

#[test]
fn json_and_sarif_tell_why_a_file_was_not_checked() {
    let directory = create_directory_with(&[("bad.s", "\ns_endpgn"), ("k.s", KERNEL)]);
    let output = |format: &str| {
        command(&directory, &format!("check --arch gfx1250 --format {format} bad.s missing.s k.s"))
            .output()
            .unwrap()
    };
    let lines = String::from_utf8(output("json").stdout).unwrap();
    let findings = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(
        Value::from_iter(findings.map(|found| json!([found["file"], found["line"], found["rule"]]))),
        json!([["bad.s", 2, "invalid-input"], ["missing.s", 1, "failure"], ["k.s", 6, "missing-wait"]])
    );
    let sarif = output("sarif");
    let log = &serde_json::from_slice::<Value>(&sarif.stdout).unwrap()["runs"][0];
    assert_eq!((sarif.status.code(), log["results"].as_array().unwrap().len()), (Some(2), 3));
    assert_eq!(log["invocations"][0]["executionSuccessful"], false);
}

#[cfg(unix)]
#[test]
fn a_link_that_leads_nowhere_is_a_failure_and_stops_nothing() {
    let directory = create_directory_with(&[("in/k.s", KERNEL)]);
    let (status, messages) = shell(&directory, "ln -s gone in/broken.s; wavesmith asm in -o out");
    assert!(
        status == 2 && messages.ends_with("assembled 1 of 2 files; 1 file failed: in/broken.s\n"),
        "{messages}"
    );
}

#[test]
fn a_depfile_names_every_file_that_was_read() {
    let source =
        format!("{KERNEL}.include \"a b.inc\"\n.if 0\n.include \"unused\"\n.endif\n.include \"a b.inc\"\n");
    let directory =
        create_directory_with(&[("src/k.s", &source), ("src/a b.inc", ".incbin \"$#\""), ("lib/$#", "data")]);
    let rules = |output| format!("{output}: src/k.s src/a\\ b.inc lib/$$\\#\nsrc/a\\ b.inc:\nlib/$$\\#:\n");
    assert_eq!(run(&directory, "opt src/k.s -I lib -o k.hsaco --depfile k.d").0, 0);
    assert_eq!(text_of(&directory, "k.d"), rules("k.hsaco"));
    assert_eq!(run(&directory, "asm src -I lib -o out --depfiles").0, 0);
    assert_eq!(text_of(&directory, "out/k.o.d"), rules("out/k.o"));
    assert_eq!(run(&directory, "asm src -I lib -o out --depfile k.d").0, 2);
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let (status, script) = run(&create_directory_with(&[]), &format!("completions {shell}"));
        assert!(status == 0 && script.contains("relax-waits"), "{shell}");
    }
}
