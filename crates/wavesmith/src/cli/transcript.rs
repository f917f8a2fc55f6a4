//! The buffered output of a command for one input, so that parallel runs print in input order.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::time::Duration;

use wavesmith::{Diagnostic, Severity};

use super::Status;

#[derive(Default)]
pub(crate) struct Transcript {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
    pub(crate) status: Status,
    /// The errors and the failures in `stderr`, for machine-readable formats.
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) failures: Vec<String>,
}

impl Transcript {
    /// Appends a resolved diagnostic to `stderr`. An error sets the status to `Rejected`.
    pub(crate) fn add_diagnostic(&mut self, diagnostic: &Diagnostic) {
        write!(self.stderr, "{}", wavesmith::render(diagnostic)).expect("writing to a `String` cannot fail");
        if diagnostic.severity == Severity::Error {
            self.status = self.status.max(Status::Rejected);
            self.errors.push(diagnostic.clone());
        }
    }

    pub(crate) fn add_diagnostics<'a>(&mut self, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
        diagnostics.into_iter().for_each(|diagnostic| self.add_diagnostic(diagnostic));
    }

    pub(crate) fn add_time(&mut self, stage: &str, time: Duration) {
        self.stderr += &format!("{:>10.3} ms  {stage}\n", time.as_secs_f64() * 1e3);
    }

    /// Returns the value, or records the diagnostics.
    pub(crate) fn unwrap_or_report<T>(&mut self, result: Result<T, Vec<Diagnostic>>) -> Option<T> {
        result.map_err(|errors| self.add_diagnostics(&errors)).ok()
    }

    /// Records a usage error or an I/O failure.
    pub(crate) fn add_failure(&mut self, error: anyhow::Error) {
        let message = format!("{error:#}");
        self.stderr += &format!("error: {}\n", wavesmith_driver::escape_control_characters(&message));
        self.failures.push(message);
        self.status = Status::Failed;
    }

    /// Returns the value, or records the failure.
    pub(crate) fn unwrap_or_fail<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.add_failure(error)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }

    pub(crate) fn print(mut self) -> Status {
        self.write_streams();
        self.status
    }

    /// Returns whether standard output is still open. A broken pipe is not a failure.
    pub(crate) fn write_streams(&mut self) -> bool {
        let mut stdout = io::stdout().lock();
        let result = stdout.write_all(&self.stdout).and_then(|()| stdout.flush());
        let is_open = result.is_ok();
        if let Some(error) = result.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            self.add_failure(anyhow::Error::new(error).context("cannot write to standard output"));
        }
        // A failure to write to standard error cannot be reported.
        io::stderr().write_all(self.stderr.as_bytes()).ok();
        is_open
    }
}

pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
