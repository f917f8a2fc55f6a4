//! The time and the memory of whole processes.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};

pub(super) fn command<Word: AsRef<OsStr>>(
    program: impl AsRef<OsStr>,
    words: impl IntoIterator<Item = Word>,
) -> Command {
    let mut command = Command::new(program);
    command.args(words);
    command
}

pub(super) fn llvm_mc(arch: &str, input: &Path) -> Command {
    let mut command = command("llvm-mc-22", ["-triple=amdgcn-amd-amdhsa", "-filetype=obj", "-o", "-"]);
    command.arg(format!("-mcpu={arch}")).arg(input);
    command
}

pub(super) fn llvm_objdump(input: &Path) -> Command {
    command("llvm-objdump-22", ["-d".as_ref(), input])
}

/// Each command's fastest run, in seconds. They take turns, so that a busy moment falls on all of them.
pub(super) fn seconds(commands: &mut [Command], runs: usize) -> anyhow::Result<Vec<f64>> {
    let mut times = vec![f64::MAX; commands.len()];
    for _ in 0..runs {
        for (command, fastest) in commands.iter_mut().zip(&mut times) {
            let start = Instant::now();
            finish(command.stderr(Stdio::null()))?;
            *fastest = start.elapsed().as_secs_f64().min(*fastest);
        }
    }
    Ok(times)
}

/// The peak resident size. GNU time measures it, since a child of this process would count our own too.
pub(super) fn megabytes(command: &Command) -> anyhow::Result<f64> {
    let figure = tempfile::NamedTempFile::new()?;
    let mut time = self::command("time", ["--quiet", "--format=%M", "--output"]);
    finish(
        time.arg(figure.path()).arg(command.get_program()).args(command.get_args()).stderr(Stdio::null()),
    )?;
    Ok(std::fs::read_to_string(&figure)?.trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn finish(command: &mut Command) -> anyhow::Result<()> {
    let status = command.stdout(Stdio::null()).status().with_context(|| format!("cannot run {command:?}"))?;
    // LLVM's own output has a few real hazards.
    let found_hazards = status.code() == Some(1) && command.get_args().any(|word| word == "check");
    ensure!(status.success() || found_hazards, "{command:?} failed");
    Ok(())
}
