//! `wavesmith stinkytofu-opt`: connects StinkyTofu's command line to files, streams and the driver.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use wavesmith::{Diagnostic, Module, OptimizeOptions};
pub(super) use wavesmith_stinkytofu::command::NAME;
use wavesmith_stinkytofu::command::{self, CommandError, Host};

use super::Status;
use super::input::Input;
use super::output::{self, FileKind};
use super::paths::resolve_path;
use super::transcript::Transcript;

/// Every failure exits with status 1, as in StinkyTofu.
pub(super) fn run(arguments: &[OsString]) -> Status {
    let mut transcript = Transcript::default();
    match command::run(arguments, &mut transcript) {
        Ok(()) => {}
        Err(CommandError::Failed(error)) => transcript.add_failure(error),
        Err(CommandError::Rejected(errors)) => transcript.add_diagnostics(&errors),
    }
    transcript.print().min(Status::Rejected)
}

impl Host for Transcript {
    fn read_input(&mut self, path: &Path) -> anyhow::Result<(String, Vec<u8>)> {
        let input = Input::new(path);
        Ok((input.get_name(), input.read_bytes()?))
    }

    fn write_output(
        &mut self,
        path: &Path,
        text: &[u8],
        input: &Path,
        included: &[PathBuf],
    ) -> anyhow::Result<()> {
        // The output drops comments and names, and may be in the other format.
        let is_input = path.is_file() && resolve_path(path) == resolve_path(input);
        ensure!(!is_input, "the output would replace the input {}", path.display());
        output::check_replaceable(path, FileKind::Source, included)?;
        output::write_file(path, text)
    }

    fn write_dump(&mut self, path: &Path, text: &[u8]) -> anyhow::Result<()> {
        output::write_file(path, text)
    }

    fn write_stdout(&mut self, bytes: &[u8]) {
        self.stdout.extend(bytes);
    }

    fn write_stderr(&mut self, text: &str) {
        self.stderr += text;
    }

    fn report_diagnostic(&mut self, diagnostic: &Diagnostic) {
        self.add_diagnostic(diagnostic);
    }

    fn report_time(&mut self, stage: &str, time: Duration) {
        self.add_time(stage, time);
    }

    fn optimize_module(
        &mut self,
        module: &mut Module,
        level: u8,
        reports_times: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        let optimized = wavesmith::optimize(module, &OptimizeOptions::level(level))?;
        self.add_diagnostics(&optimized.warnings);
        for (stage, time) in optimized.times.iter().filter(|_| reports_times) {
            self.add_time(stage, *time);
        }
        Ok(())
    }

    fn find_hazards(&self, module: &Module) -> Vec<Diagnostic> {
        wavesmith::check(module, |_| true).into_iter().map(|hazard| hazard.diagnostic).collect()
    }
}
