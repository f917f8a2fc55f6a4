//! Runs the installed LLVM: the probe that is built against its libraries, and its assembler.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools::{output_of, project_root};

/// A processor with its features, as LLVM names them.
#[derive(Clone, Copy)]
pub(crate) struct Processor<'a> {
    pub(crate) name: &'a str,
    pub(crate) features: &'a str,
}

/// What the assembler made of one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Encoded { text: String, bytes: Vec<u8> },
    Rejected(String),
}

impl Verdict {
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Verdict::Encoded { bytes, .. } => Some(bytes),
            Verdict::Rejected(_) => None,
        }
    }
}

/// Assembles each line by itself.
pub(crate) fn assemble(processor: Processor, lines: &[impl AsRef<str>]) -> Result<Vec<Verdict>> {
    let mut source = String::new();
    for (index, line) in lines.iter().enumerate() {
        writeln!(source, "{}\n.Lend{index}:", line.as_ref())?;
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, source)?;
    let output = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn-amd-amdhsa", "-show-encoding"])
        .args([format!("-mcpu={}", processor.name), format!("-mattr={}", processor.features)])
        .stdin(file.reopen()?)
        .output()
        .context("cannot run llvm-mc-22")?;
    if output.status.code().is_none() {
        return assemble_around_crash(processor, lines);
    }
    let mut verdicts = vec![Verdict::Rejected(String::new()); lines.len()];
    let mut last = None;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some((text, encoding)) = line.split_once("; encoding: [") {
            let bytes = encoding.trim_end_matches(']').split(',');
            let bytes = bytes.map(|byte| u8::from_str_radix(byte.trim_start_matches("0x"), 16).unwrap_or(0));
            last = Some(Verdict::Encoded { text: text.trim().to_owned(), bytes: bytes.collect() });
        } else if let Some(label) = line.strip_prefix(".Lend")
            && let Some(verdict) = last.take()
        {
            verdicts[label.trim_end_matches(':').parse::<usize>()?] = verdict;
        }
    }
    // It still prints an encoding for some lines that it rejects.
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        if let Some((place, message)) =
            line.strip_prefix("<stdin>:").and_then(|line| line.split_once(" error: "))
        {
            let number: usize = place.split(':').next().unwrap_or_default().parse()?;
            verdicts[(number - 1) / 2] = Verdict::Rejected(message.to_owned());
        }
    }
    Ok(verdicts)
}

fn assemble_around_crash(processor: Processor, lines: &[impl AsRef<str>]) -> Result<Vec<Verdict>> {
    if lines.len() == 1 {
        return Ok(vec![Verdict::Rejected("llvm-mc crashed".to_owned())]);
    }
    let parts = lines.chunks(lines.len().div_ceil(8)).map(|part| assemble(processor, part));
    Ok(parts.collect::<Result<Vec<_>>>()?.concat())
}

/// The probe, built in a directory that lives as long as it does.
pub(super) struct Probe(tempfile::TempDir);

impl Probe {
    pub(super) fn build() -> Result<Probe> {
        let probe = Probe(tempfile::tempdir()?);
        let flags = ["--cxxflags", "--ldflags", "--link-static", "--libs", "amdgpudisassembler"];
        let flags = String::from_utf8(output_of(Command::new("llvm-config-22").args(flags))?)?;
        output_of(
            Command::new("clang++-22")
                .arg(project_root().join("xtask/src/isa/probe.cpp"))
                .args(["-O1", "-fuse-ld=lld", "-Wl,--gc-sections", "-o"])
                .arg(probe.program())
                .args(flags.split_whitespace()),
        )?;
        Ok(probe)
    }

    fn program(&self) -> PathBuf {
        self.0.path().join("probe")
    }

    pub(super) fn run(&self, processor: Processor) -> Result<String> {
        let report = output_of(Command::new(self.program()).args([processor.name, processor.features]))?;
        Ok(String::from_utf8_lossy_owned(report))
    }
}
