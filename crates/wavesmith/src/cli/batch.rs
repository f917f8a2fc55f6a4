//! Runs a command over many files in parallel. Output stays in input order, and a failed file stops no other.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::input::Input;
use super::search::{self, Extensions};
use super::transcript::{Transcript, format_count};
use super::{Status, ordered};

/// The maximum number of failed files that the summary lists.
const MAX_LISTED_FAILURES: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Files {
    /// Files, or directories to search; `-` is standard input
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) threads: Threads,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Threads {
    /// The number of threads [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

/// The purpose of a batch, which decides when it stops after standard output is closed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Immediately.
    Printing,
    /// When the exit status is no longer 0.
    Checking,
    /// Never.
    WritingFiles,
}

pub(crate) struct Batch<'a> {
    pub(crate) inputs: &'a [Input],
    pub(crate) threads: Threads,
    pub(crate) purpose: Purpose,
}

/// The result counts of a batch.
#[derive(Default)]
pub(crate) struct BatchSummary {
    pub(crate) status: Status,
    input_count: usize,
    success_count: usize,
    failure_count: usize,
    listed_failures: Vec<String>,
}

impl Files {
    /// See [`search::find_inputs`].
    pub(crate) fn find_inputs(
        &self,
        extensions: &Extensions,
        output: Option<&Path>,
    ) -> anyhow::Result<Vec<Input>> {
        search::find_inputs(&self.paths, extensions, output)
    }

    /// Whether the input is a single file, in which case `-o` is a file too and no summary is printed.
    pub(crate) fn is_single_file(&self) -> bool {
        matches!(&self.paths[..], [path] if !path.is_dir())
    }
}

impl Threads {
    pub(crate) fn get_count(self) -> usize {
        self.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }
}

impl Batch<'_> {
    /// Calls `work` with the index of each input, and prints the transcripts in order.
    pub(crate) fn run(&self, work: impl Fn(usize, &mut Transcript) -> Option<()> + Sync) -> BatchSummary {
        self.fold(work, |_, _, _| {})
    }

    /// As [`Batch::run`], and passes each result to `gather`, in order, just before its transcript is printed.
    pub(crate) fn fold<T: Send>(
        &self,
        work: impl Fn(usize, &mut Transcript) -> Option<T> + Sync,
        mut gather: impl FnMut(&Input, Option<T>, &mut Transcript) + Send,
    ) -> BatchSummary {
        let count = self.inputs.len();
        let bar = (count > 1).then(|| create_progress_bar(count));
        let threads = if count > 1 { self.threads.get_count() } else { 1 };
        let mut summary = BatchSummary { input_count: count, ..BatchSummary::default() };
        let work = |index: usize| {
            let mut transcript = Transcript::default();
            let result = panic::catch_unwind(AssertUnwindSafe(|| work(index, &mut transcript)))
                .unwrap_or_else(|_| {
                    transcript.add_failure(anyhow!(
                        "internal error while processing {}; please report it",
                        self.inputs[index].get_name()
                    ));
                    None
                });
            bar.iter().for_each(|bar| bar.inc(1));
            let size = transcript.stdout.len() + transcript.stderr.len();
            ((index, result, transcript), size)
        };
        ordered::for_each(count, threads, work, |(index, result, mut transcript)| {
            let (input, has_result) = (&self.inputs[index], result.is_some());
            gather(input, result, &mut transcript);
            let is_stdout_open = match &bar {
                _ if transcript.is_empty() => true,
                Some(bar) => bar.suspend(|| transcript.write_streams()),
                None => transcript.write_streams(),
            };
            summary.record_result(
                input,
                has_result && transcript.status != Status::Failed,
                transcript.status,
            );
            let should_continue = match self.purpose {
                Purpose::Printing => is_stdout_open,
                Purpose::Checking => is_stdout_open || summary.status == Status::Done,
                Purpose::WritingFiles => true,
            };
            if should_continue { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        summary
    }
}

/// It is drawn only if standard error is a terminal.
fn create_progress_bar(count: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} files, {eta} left");
    ProgressBar::new(count as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

impl BatchSummary {
    fn record_result(&mut self, input: &Input, has_succeeded: bool, status: Status) {
        self.status = self.status.max(status);
        if has_succeeded {
            self.success_count += 1;
        } else {
            self.failure_count += 1;
            self.listed_failures
                .extend((self.failure_count <= MAX_LISTED_FAILURES).then(|| input.get_name()));
        }
    }

    /// Such as "2 files failed: a.s, b.s", if any did.
    pub(crate) fn format_failures(&self, label: &str) -> Option<String> {
        let names =
            wavesmith_driver::escape_control_characters(&self.listed_failures.join(", ")).into_owned();
        let more = if self.failure_count > MAX_LISTED_FAILURES { ", ..." } else { "" };
        (self.failure_count > 0)
            .then(|| format!("{} {label}: {names}{more}", format_count(self.failure_count, "file")))
    }

    /// Whether every input was processed.
    pub(crate) fn is_complete(&self) -> bool {
        self.success_count + self.failure_count == self.input_count
    }

    /// Returns the exit status. If `prints_summary`, prints a line such as "assembled 3 of 4 files; 1 file failed:
    /// a.s".
    pub(crate) fn finish(&self, prints_summary: bool, verb: &str, details: Option<String>) -> Status {
        let mut transcript = Transcript { status: self.status, ..Transcript::default() };
        if prints_summary && self.is_complete() {
            let done = format!("{verb} {} of {}", self.success_count, format_count(self.input_count, "file"));
            let parts = [Some(done), details, self.format_failures("failed")];
            transcript.stderr = Vec::from_iter(parts.into_iter().flatten()).join("; ") + "\n";
        }
        transcript.print()
    }
}
