//! What several tasks need: the corpus, other programs, and the `wavesmith` command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

#[derive(clap::Args)]
pub(crate) struct Corpus {
    /// The directory that holds kernels/, isa/ and hazards/
    #[arg(long = "corpus", value_name = "DIRECTORY", default_value = "../shared/corpus")]
    pub(crate) directory: PathBuf,
}

impl Corpus {
    /// The kernels of one architecture, sorted.
    pub(crate) fn kernels(&self, arch: &str) -> anyhow::Result<Vec<PathBuf>> {
        listings_in(&self.directory.join("kernels").join(arch))
    }

    /// One of the Python tools that come with the corpus.
    pub(crate) fn tool(&self, name: &str) -> Command {
        let mut command = interpreter();
        command.arg("-B").arg(self.directory.join("../tools").join(name));
        command
    }
}

/// The Python that `PYTHON` names, or else `python3`.
pub(crate) fn interpreter() -> Command {
    Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
}

/// The `.s` files of a directory, sorted.
pub(crate) fn listings_in(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "s"));
    ensure!(!paths.is_empty(), "{} holds no kernel", directory.display());
    paths.sort();
    Ok(paths)
}

/// Runs a program to its end and returns its standard output. A missing program is an error like any other.
pub(crate) fn output_of(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

pub(crate) fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the project")
}

/// Builds the `wavesmith` command with a Cargo profile and returns its path.
pub(crate) fn build_wavesmith(profile: &str) -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    output_of(cargo.current_dir(project_root()).args([
        "build",
        "--package",
        "wavesmith",
        "--profile",
        profile,
    ]))?;
    Ok(target_directory().join(if profile == "dev" { "debug" } else { profile }).join("wavesmith"))
}

pub(crate) fn target_directory() -> PathBuf {
    project_root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}
