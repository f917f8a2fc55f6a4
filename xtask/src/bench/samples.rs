//! One target's inputs as files, each made when it is first needed, and the commands that take them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::inputs::{Kernels, Shape};
use super::measure;
use crate::tools::{self, Corpus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Asm,
    Disasm,
    Check,
    Opt(u8),
    Verify,
    Report,
    StinkytofuOpt,
}

impl Job {
    fn words(self) -> String {
        match self {
            Job::Asm => "asm",
            Job::Disasm => "disasm",
            Job::Check => "check",
            Job::Opt(2) => "opt",
            Job::Opt(level) => return format!("opt -O{level}"),
            Job::Verify => "verify",
            Job::Report => "report",
            Job::StinkytofuOpt => "stinkytofu-opt -O2",
        }
        .to_owned()
    }

    pub(super) fn title(self) -> String {
        format!("`{}`", self.words())
    }
}

pub(super) struct Samples {
    pub(super) arch: String,
    wavesmith: PathBuf,
    kernels: Kernels,
}

/// The files stay there after a run, for a profiler.
pub(super) fn directory() -> PathBuf {
    tools::target_directory().join("bench")
}

impl Samples {
    /// Deletes the files of earlier runs.
    pub(super) fn new(wavesmith: &Path, corpus: &Corpus, arch: &str) -> anyhow::Result<Samples> {
        fs::remove_dir_all(directory()).ok();
        fs::create_dir_all(directory())?;
        let kernels = Kernels::new(corpus, arch, &directory().join("kernel.s"))?;
        Ok(Samples { arch: arch.to_owned(), wavesmith: wavesmith.to_owned(), kernels })
    }

    pub(super) fn listing(&self, shape: Shape, size: usize) -> anyhow::Result<PathBuf> {
        let extension = if shape == Shape::Mlir { "mlir" } else { "s" };
        let path = directory().join(format!("{}-{shape:?}-{size}.{extension}", self.arch).to_lowercase());
        if !path.exists() {
            fs::write(&path, self.kernels.listing(shape, size))?;
            if shape.lacks_waits() {
                self.convert(&path, &["opt", "-O1"], &path)?;
            }
        }
        Ok(path)
    }

    pub(super) fn object(&self, input: &Path) -> anyhow::Result<PathBuf> {
        self.derived(input, &["asm", "--emit=hsaco"], "hsaco")
    }

    pub(super) fn stir(&self, input: &Path) -> anyhow::Result<PathBuf> {
        self.derived(input, &["opt", "-O0"], "stir")
    }

    pub(super) fn optimized(&self, input: &Path) -> anyhow::Result<PathBuf> {
        self.derived(input, &["opt"], "opt.s")
    }

    /// On one core.
    pub(super) fn commands(&self, jobs: &[Job], input: &Path) -> anyhow::Result<Vec<Command>> {
        jobs.iter().map(|&job| self.command(job, input, 1)).collect()
    }

    /// `input` is a file or a directory of listings, whatever `job` takes.
    pub(super) fn command(&self, job: Job, input: &Path, threads: usize) -> anyhow::Result<Command> {
        let mut command = measure::command(&self.wavesmith, job.words().split(' '));
        match job {
            Job::StinkytofuOpt => command.arg(input),
            Job::Disasm => command.arg(self.object(input)?),
            Job::Verify => command.arg(input).arg(self.optimized(input)?),
            _ => command.arg(input),
        };
        if job != Job::StinkytofuOpt {
            command.arg(format!("-j{threads}"));
        }
        if input.is_dir() && matches!(job, Job::Asm | Job::Disasm | Job::Opt(_)) {
            command.arg("-o").arg(input.with_extension(format!("{}-j{threads}", job.words())));
        }
        Ok(command)
    }

    fn derived(&self, input: &Path, words: &[&str], extension: &str) -> anyhow::Result<PathBuf> {
        let path = input.with_extension(extension);
        if !path.exists() {
            self.convert(input, words, &path)?;
        }
        Ok(path)
    }

    fn convert(&self, input: &Path, words: &[&str], output: &Path) -> anyhow::Result<()> {
        tools::output_of(measure::command(&self.wavesmith, words).arg(input).arg("-o").arg(output)).map(drop)
    }
}
