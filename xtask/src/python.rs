//! The tasks that need the Python package: the project's tests, and the run under Triton.
//!
//! They build it in place, in a virtual environment of their own under the target directory.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::tools::{Corpus, interpreter, project_root, target_directory};

/// The Rust tests, then the Python tests.
pub(crate) fn test() -> anyhow::Result<()> {
    run(Command::new(env!("CARGO")).args(["test", "--workspace"]))?;
    let environment = Environment::with_package()?;
    run(&mut environment.module("pytest"))
}

/// Formatting, lints and types of the Python code.
pub(crate) fn lint() -> anyhow::Result<()> {
    let environment = Environment::with_package()?;
    run(environment.module("ruff").args(["format", "--check"]))?;
    run(environment.module("ruff").arg("check"))?;
    run(&mut environment.module("mypy"))
}

/// Has Triton compile the corpus's kernels with Wavesmith enabled. `PYTHON` names an interpreter that has it.
pub(crate) fn compare_triton(corpus: &Corpus) -> anyhow::Result<()> {
    Environment::with_package()?;
    let sources = std::path::absolute(corpus.directory.join("src"))?;
    let mut python = interpreter();
    python.env("PYTHONPATH", std::env::join_paths([project_root().join("python"), sources])?);
    run(python.args(["-B", "xtask/python/compare_triton.py"]))
}

/// Prints the benchmark's tables for the calls and the builder. `bench.py` says what the `samples` are.
pub(crate) fn bench(profile: &str, samples: &[String]) -> anyhow::Result<()> {
    let environment = Environment::new()?;
    environment.build(profile)?;
    run(environment.python().arg("xtask/python/bench.py").args(samples))
}

struct Environment(PathBuf);

impl Environment {
    fn with_package() -> anyhow::Result<Environment> {
        let environment = Environment::new()?;
        environment.build("dev")?;
        Ok(environment)
    }

    fn new() -> anyhow::Result<Environment> {
        let environment = Environment(target_directory().join("python"));
        if !environment.0.join("pyvenv.cfg").exists() {
            run(interpreter().args(["-m", "venv"]).arg(&environment.0))?;
        }
        // Dependency groups need a newer pip than some interpreters come with.
        for requirements in [&["pip>=25.1"][..], &["--group", "test"]] {
            run(environment
                .module("pip")
                .args(["install", "--quiet", "--disable-pip-version-check"])
                .args(requirements))?;
        }
        Ok(environment)
    }

    /// Puts the native module beside the package's sources, and those on the environment's path.
    fn build(&self, profile: &str) -> anyhow::Result<()> {
        let mut maturin = Command::new(self.0.join("bin/maturin"));
        run(maturin
            .args(["develop", "--quiet", "--profile", profile])
            .env("VIRTUAL_ENV", &self.0)
            .env_remove("CONDA_PREFIX")
            .stdout(std::io::stderr()))
    }

    fn python(&self) -> Command {
        Command::new(self.0.join("bin/python"))
    }

    fn module(&self, name: &str) -> Command {
        let mut python = self.python();
        python.args(["-m", name]);
        python
    }
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    let name = command.get_program().display().to_string();
    let status =
        command.current_dir(project_root()).status().with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
