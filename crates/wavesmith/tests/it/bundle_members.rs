//! Every member of an offload bundle is read, and none is lost or skipped in silence.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;
use wavesmith::{Linkage, ReadOptions};

use crate::command::{create_directory_with, put, run, text_of};

const HOST: &str = "host-x86_64-unknown-linux-gnu-";
/// Two bundles that Clang compressed with zstd. The kernel `racy` of the second lacks a wait.
const COMPRESSED: &[u8] = include_bytes!("../fixtures/bundles/two_bundles_compressed.fatbin");

fn format_id(target: &str) -> String {
    format!("hipv4-amdgcn-amd-amdhsa--{target}")
}

/// A function that lacks a wait if `is_racy`.
fn create_source(target: &str, name: &str, is_racy: bool) -> String {
    let wait = if is_racy { "" } else { "s_waitcnt lgkmcnt(0)\n" };
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n.globl {name}\n.type {name},@function\n{name}:\n\
         ds_read_b32 v1, v0\n{wait}ds_write_b32 v0, v1\ns_endpgm\n"
    )
}

fn create_member(target: &str, name: &str, is_racy: bool) -> (String, Vec<u8>) {
    let module = wavesmith::read("k.s", create_source(target, name, is_racy).into(), &ReadOptions::default());
    (format_id(target), wavesmith::assemble(&module.unwrap(), Linkage::Loadable).unwrap())
}

fn create_bundle(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut header = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &(members.len() as u64).to_le_bytes()].concat();
    let mut bundle = vec![0; 4096];
    for (id, bytes) in members {
        header
            .extend([bundle.len(), bytes.len(), id.len()].map(|field| (field as u64).to_le_bytes()).concat());
        header.extend(id.bytes());
        bundle.extend(bytes);
        bundle.resize(bundle.len().next_multiple_of(4096), 0);
    }
    bundle[..header.len()].copy_from_slice(&header);
    bundle
}

fn create_text_bundle(members: &[(String, String)]) -> String {
    let marker = "# __CLANG_OFFLOAD_BUNDLE____";
    members.iter().map(|(id, text)| format!("\n{marker}START__ {id}\n{text}{marker}END__ {id}\n")).collect()
}

fn create_directory(bundle: &[u8]) -> TempDir {
    let directory = create_directory_with(&[]);
    put(&directory, "b.fatbin", bundle);
    directory
}

/// The value of each of `keys` in each JSON line that `arguments` print.
fn query_json<const N: usize>(directory: &TempDir, arguments: &str, keys: [&str; N]) -> Vec<[Value; N]> {
    let (_, output) = run(directory, &format!("{arguments} --format json"));
    let objects = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    objects.map(|object| keys.map(|key| object[key].clone())).collect()
}

#[test]
fn check_and_report_read_every_bundle_of_a_file() {
    let bundles = [("clean", false), ("racy", true)].map(|(name, is_racy)| {
        create_bundle(&[(HOST.into(), Vec::new()), create_member("gfx942", name, is_racy)])
    });
    for file in [&bundles.concat()[..], COMPRESSED] {
        let directory = create_directory(file);
        let findings = query_json(&directory, "check b.fatbin", ["file", "member", "function", "rule"]);
        assert_eq!(findings, [["b.fatbin", "gfx942#2", "racy", "missing-wait"]]);
        let (status, output) = run(&directory, "check .");
        assert!(status == 1 && output.starts_with("./b.fatbin(gfx942#2):racy:0x"), "{output}");
        assert_eq!(query_json(&directory, "report b.fatbin", ["member"]), [["gfx942"], ["gfx942#2"]]);
        assert_eq!(query_json(&directory, "report b.fatbin --only racy", ["member"]), [["gfx942#2"]]);
        assert_eq!(run(&directory, "check b.fatbin --only clean").0, 0);
        assert!(run(&directory, "check b.fatbin --only absent").1.contains("no function is named `absent`"));
    }
}

#[test]
fn features_select_among_members_of_one_architecture() {
    let members = [create_member("gfx942:xnack+", "on", false), create_member("gfx942:xnack-", "off", true)];
    let directory = create_directory(&create_bundle(&members));
    assert_eq!(query_json(&directory, "check b.fatbin --arch gfx942", ["member"]), [["gfx942:xnack-"]]);
    assert_eq!(run(&directory, "check b.fatbin --mattr=+xnack").0, 0);
    let (status, text) = run(&directory, "opt -q b.fatbin --arch gfx942 --mattr=-xnack");
    assert!(status == 0 && text.contains("\noff:") && !text.contains("xnack+"), "{text}");
    let errors = wavesmith::read("b", create_bundle(&members), &ReadOptions::default()).unwrap_err();
    assert_eq!(errors[0].message, "expected one member in this offload bundle, found 2");
}

#[test]
fn opt_keeps_every_member() {
    let unsupported = (format_id("gfx90a"), b"another GPU's object".to_vec());
    let (other, host) = (create_member("gfx950", "other", true), (HOST.to_owned(), b"host data".to_vec()));
    let members = [host.clone(), create_member("gfx942", "first", true), other.clone(), unsupported.clone()];
    let original =
        [create_bundle(&members), create_bundle(&[create_member("gfx942", "second", true)])].concat();
    for output in ["b.fatbin", "new.co", "new.bin"] {
        let directory = create_directory(&original);
        assert_eq!(run(&directory, &format!("opt -q b.fatbin --arch gfx942 -o {output}")).0, 0);
        assert_eq!(query_json(&directory, &format!("check {output}"), ["function"]), [[""], ["other"]]);
        let bytes = fs::read(directory.path().join(output)).unwrap();
        assert_eq!(bytes.len(), original.len());
        for (_, member) in [&host, &other, &unsupported] {
            assert!(bytes.windows(member.len()).any(|window| window == member));
        }
        put(&directory, "original.fatbin", &original);
        let (status, verdict) = run(&directory, &format!("verify original.fatbin {output} --arch gfx942"));
        assert!(status == 0 && verdict.starts_with("equivalent: 2 functions proved"), "{verdict}");
    }
}

#[test]
fn a_compressed_bundle_stays_compressed() {
    let directory = create_directory(COMPRESSED);
    assert_eq!(run(&directory, "opt -q b.fatbin -o new.fatbin"), (0, String::new()));
    assert_eq!(fs::read(directory.path().join("new.fatbin")).unwrap()[..8], COMPRESSED[..8]);
    assert_eq!(run(&directory, "check new.fatbin").0, 0);
    assert_eq!(run(&directory, "verify b.fatbin new.fatbin").1, "equivalent: 2 functions proved\n");
    assert_eq!(run(&directory, "verify new.fatbin b.fatbin").0, 1);
}

#[test]
fn the_text_of_several_members_is_a_bundle_that_assembles_back() {
    let directory = create_directory(COMPRESSED);
    for command in ["opt -q", "disasm"] {
        assert_eq!(run(&directory, &format!("{command} b.fatbin -o b.s")).0, 0);
        let text = text_of(&directory, "b.s");
        assert!(text.contains("\nclean:") && text.contains("\nracy:"), "{text}");
        assert_eq!(run(&directory, "asm b.s -o new.co").0, 0);
        assert!(run(&directory, "verify b.fatbin new.co").1.starts_with("equivalent: 2 functions proved\n"));
    }
    put(&directory, "one.co", create_member("gfx942", "clean", false).1);
    assert!(run(&directory, "verify b.fatbin one.co").1.contains("count mismatch: expected 2, found 1"));
}

#[test]
fn an_unsupported_member_is_named_and_alone_is_an_error() {
    let members = [(format_id("gfx9-4-generic"), b"object".to_vec()), create_member("gfx942", "k", false)];
    let directory = create_directory(&create_bundle(&members));
    for command in ["check", "report", "opt", "disasm", "verify b.fatbin"] {
        let (status, output) = run(&directory, &format!("{command} b.fatbin"));
        let is_named = output.contains("unsupported target: hipv4-amdgcn-amd-amdhsa--gfx9-4-generic");
        assert!(status == 0 && is_named, "{command}: {output}");
    }
    assert_eq!(query_json(&directory, "check b.fatbin", ["rule"]), [["not-checked"]]);
    assert_eq!(run(&create_directory(&create_bundle(&members[..1])), "check b.fatbin").0, 1);
}

#[test]
fn a_corrupt_member_or_trailing_data_is_an_error() {
    let members = [(format_id("gfx950"), b"\x7fELF".to_vec()), create_member("gfx942", "k", true)];
    let (status, output) = run(&create_directory(&create_bundle(&members)), "check b.fatbin");
    assert!(
        status == 1 && output.contains("in member gfx950: ") && output.contains("[missing-wait]"),
        "{output}"
    );
    let bundle = create_bundle(&[create_member("gfx942", "k", false)]);
    let (status, output) = run(&create_directory(&[&bundle[..], b"junk"].concat()), "check b.fatbin");
    assert!(status == 1 && output.contains(&format!("padding at offset {:#x}", bundle.len())), "{output}");
}

#[test]
fn a_text_bundle_is_checked_and_fixed_member_by_member() {
    let create_text = |is_racy| {
        create_text_bundle(&[
            (format_id("gfx942"), create_source("gfx942", "k", false)),
            (HOST.to_owned(), "movq %rsp, %rbp\n".to_owned()),
            (format_id("gfx950"), create_source("gfx950", "k", is_racy)),
        ])
    };
    let directory = create_directory_with(&[("b.s", &create_text(true))]);
    assert_eq!(query_json(&directory, "check b.s", ["member", "line"]), [[Value::from("gfx950"), 23.into()]]);
    assert_eq!(run(&directory, "opt -O0 b.s"), (0, create_text(true)));
    assert_eq!(run(&directory, "check --fix b.s").0, 0);
    assert_eq!(text_of(&directory, "b.s"), create_text(false));

    put(&directory, "b.s", create_text(true).replace("ds_write_b32", "ds_wrote_b32"));
    assert_eq!(query_json(&directory, "check b.s", ["line"]), [[9], [23]]);
    put(&directory, "b.s", create_text(true) + "s_nop 0\n");
    assert!(
        run(&directory, "check b.s").1.starts_with("b.s:26:1: error: this statement is outside every member")
    );
    put(&directory, "b.s", create_text(true).replacen("END__", "FIN__", 1));
    assert!(run(&directory, "check b.s").1.starts_with("b.s:2:1: error: unmatched offload bundle marker"));
}
