//! The commands that the README and the manual show.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::command::{create_directory_with, put, shell, text_of};

/// These build or test the project itself, or have tests of their own.
const RUN_ELSEWHERE: [&str; 6] = ["cargo ", "pip ", "python ", "fuzz/", "cmake ", "ninja"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let (text, opening) = (fs::read_to_string(page).unwrap(), format!("```{language}\n"));
    text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// The examples, and the files that stand for the reader's own.
fn reader_directory() -> TempDir {
    let directory = create_directory_with(&[]);
    for entry in fs::read_dir(root().join("examples")).unwrap().map(Result::unwrap) {
        if let Ok(bytes) = fs::read(entry.path()) {
            put(&directory, &format!("examples/{}", entry.file_name().display()), bytes);
        }
    }
    let script = "wavesmith opt -O1 examples/gemm.s -o kernel.s
        mkdir kernels include; cp kernel.s kernels/gemm.s; cp kernel.s before.s; wavesmith opt before.s -o after.s";
    assert_eq!(shell(&directory, script).0, 0);
    directory
}

#[test]
fn every_command_in_the_manual_runs() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut count = 0;
    for page in pages.chain([root().join("README.md")]) {
        let script = blocks(&page, "sh").concat().replace("cargo run --release --", "wavesmith");
        let is_run_here = |line: &&str| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start));
        let directory = reader_directory();
        for line in script.lines().filter(is_run_here) {
            let (status, messages) = shell(&directory, line);
            assert_eq!(status, 0, "{}: {line}\n{messages}", page.display());
            count += 1;
        }
    }
    assert!(count > 20, "only {count} commands were found");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn the_build_rules_follow_included_files() {
    let page = root().join("docs/many-files.md");
    let commands = blocks(&page, "sh").concat();
    for (tool, file, output) in
        [("cmake", "CMakeLists.txt", "build/gemm.hsaco"), ("ninja", "build.ninja", "gemm.hsaco")]
    {
        let directory = reader_directory();
        put(&directory, file, blocks(&page, tool).concat());
        put(&directory, "kernels/gemm.s", text_of(&directory, "kernel.s") + ".data\n.include \"name.inc\"\n");
        let build = commands.lines().find(|line| line.starts_with(tool)).unwrap();
        for name in ["first name", "second name"] {
            put(&directory, "include/name.inc", format!(".asciz \"{name}\"\n"));
            let (status, messages) = shell(&directory, &format!("{build}\nsleep 0.1"));
            assert!(status == 0 && text_of(&directory, output).contains(name), "{messages}");
        }
        assert!(shell(&directory, build).1.contains("no work to do"));
    }
}
