//! What is left when a write is cut short: the old output whole, or the new one.
#![cfg(unix)]

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::command::{KERNEL, command, create_directory_with, put, shell, text_of};

/// It takes longer to write than to read.
fn long_listing() -> String {
    format!("{KERNEL}; {}\n", "x".repeat(1 << 20))
}

fn names_in(directory: &TempDir, name: &str) -> Vec<String> {
    let entries = fs::read_dir(directory.path().join(name)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let directory = create_directory_with(&[]);
    let mut command = command(&directory, "opt -O0 -");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(KERNEL.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn a_closed_pipe_ends_a_run_but_hides_no_verdict() {
    let directory = create_directory_with(&[("a.s", KERNEL), ("bad.s", "junk")]);
    let with_closed_pipe = |arguments| {
        let (_, closed) = std::io::pipe().unwrap();
        let output = command(&directory, arguments).stdout(closed).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap().contains("bad.s"))
    };
    assert_eq!(with_closed_pipe("opt -O0 -j 1 a.s bad.s"), (0, false));
    assert_eq!(with_closed_pipe("check -j 1 a.s bad.s"), (1, false));
    put(&directory, "a.s", KERNEL.replace("  ds_store_b32 v0, v1", ".long -1"));
    assert_eq!(with_closed_pipe("check -j 1 a.s bad.s"), (1, true));
}

#[test]
fn a_full_disk_leaves_the_old_output() {
    let directory = create_directory_with(&[("k.s", &long_listing()), ("out/k.s", "old")]);
    let (status, messages) = shell(&directory, "ulimit -f 8; wavesmith opt -O0 k.s -o out/k.s");
    assert!(status == 2 && messages.starts_with("error: cannot write out/k.s: "), "{messages}");
    assert_eq!(
        (text_of(&directory, "out/k.s"), names_in(&directory, "out")),
        ("old".into(), vec!["k.s".into()])
    );
    if cfg!(target_os = "linux") {
        let (status, messages) = shell(&directory, "wavesmith opt -O0 k.s k.s > /dev/full");
        assert_eq!(
            (status, messages.matches("cannot write to standard output").count()),
            (2, 1),
            "{messages}"
        );
    }
}

#[test]
fn a_signal_during_a_write_leaves_whole_files() {
    const FILES: usize = 40;
    let (directory, listing) = (create_directory_with(&[]), long_listing());
    (0..FILES).for_each(|number| put(&directory, &format!("in/{number}.s"), &listing));
    for (signal, threads) in [(Signal::SIGTERM, 1), (Signal::SIGTERM, 3), (Signal::SIGKILL, 3)] {
        (0..FILES).for_each(|number| put(&directory, &format!("out/{number}.s"), "old"));
        let mut child = command(&directory, &format!("opt -q -O0 in -o out -j {threads}")).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if names_in(&directory, "out").len() > FILES {
                kill(Pid::from_raw(child.id() as i32), signal).unwrap();
                break;
            }
        }
        let status = child.wait().unwrap();
        assert!(status.success() || status.signal() == Some(signal as i32), "{status}");
        for number in 0..FILES {
            assert!(["old", &listing].contains(&&*text_of(&directory, &format!("out/{number}.s"))));
        }
        assert!(
            signal == Signal::SIGKILL || names_in(&directory, "out").len() == FILES,
            "a temporary file is left"
        );
    }
}
