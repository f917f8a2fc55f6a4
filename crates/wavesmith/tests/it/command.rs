//! Runs the `wavesmith` command in a directory of its own.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

/// It lacks one wait.
pub(crate) const KERNEL: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1250\"
.globl k
.p2align 8
k:
  ds_load_b32 v1, v0
  ds_store_b32 v0, v1
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_vgpr 2
  .amdhsa_next_free_sgpr 0
.end_amdhsa_kernel
";

pub(crate) fn create_directory_with(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| put(&directory, name, text));
    directory
}

pub(crate) fn put(directory: &TempDir, name: &str, bytes: impl AsRef<[u8]>) {
    let path = directory.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub(crate) fn text_of(directory: &TempDir, name: &str) -> String {
    String::from_utf8_lossy_owned(fs::read(directory.path().join(name)).unwrap())
}

pub(crate) fn command(directory: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    command.current_dir(directory).args(arguments.split(' '));
    command
}

/// The exit status, and standard output followed by standard error.
pub(crate) fn run(directory: &TempDir, arguments: &str) -> (i32, String) {
    outcome(&mut command(directory, arguments))
}

/// As [`run`], for a script that finds the command on its path, and that stops at its first failure.
pub(crate) fn shell(directory: &TempDir, script: &str) -> (i32, String) {
    let own = Path::new(env!("CARGO_BIN_EXE_wavesmith")).parent().unwrap();
    let path = format!("{}:{}", own.display(), std::env::var("PATH").unwrap());
    outcome(
        Command::new("sh")
            .current_dir(directory)
            .env("PATH", path)
            .env("HOME", directory.path())
            .args(["-ec", script]),
    )
}

fn outcome(command: &mut Command) -> (i32, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8_lossy_owned([stdout, stderr].concat()))
}
