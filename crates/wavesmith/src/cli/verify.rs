//! `wavesmith verify`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use wavesmith::{Diagnostic, Location, VerifyOptions};

use super::batch::{Batch, Purpose, Threads};
use super::input::{Input, InputOptions};
use super::transcript::{Transcript, format_count};
use super::{Status, search};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The original program, or a directory of them; `-` is standard input
    before: PathBuf,
    /// The transformed program, or a directory with the same file names, regardless of extension
    after: PathBuf,
    /// Assume that no other wave depends on BEFORE's waits or order of memory accesses, as `opt --relax-waits` does
    #[arg(long)]
    relax_waits: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    input: InputOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments { before, after, .. } = arguments;
    let in_directory = |directory: &Path, file: &Path| directory.join(file.file_name().unwrap_or_default());
    let paths = match (before.is_dir(), after.is_dir()) {
        (true, true) => return arguments.compare_directories(),
        (true, false) => [in_directory(before, after), after.clone()],
        (false, true) => [before.clone(), in_directory(after, before)],
        (false, false) => [before.clone(), after.clone()],
    };
    let [before, after] = paths.map(|path| Input::new(&path).mark_last());
    ensure!(!(before.is_stdin() && after.is_stdin()), "standard input is specified twice");
    let summary = arguments.create_batch(std::slice::from_ref(&after)).run(|_, transcript| {
        transcript.stdout = format_verdict(arguments.compare_files(&before, &after, transcript)?).into();
        Some(())
    });
    Ok(summary.status)
}

fn format_verdict(proved: usize) -> String {
    format!("equivalent: {} proved\n", format_count(proved, "function"))
}

impl Arguments {
    fn create_batch<'a>(&self, inputs: &'a [Input]) -> Batch<'a> {
        Batch { inputs, threads: self.threads, purpose: Purpose::Checking }
    }

    /// Returns the number of proved functions if the two files are equivalent.
    fn compare_files(&self, before: &Input, after: &Input, transcript: &mut Transcript) -> Option<usize> {
        let [before, after] = [before, after]
            .map(|input| Some((input.get_name(), transcript.unwrap_or_fail(input.read_bytes())?)));
        let read_options = self.input.get_read_options();
        let options = VerifyOptions {
            relax_waits: self.relax_waits,
            widen_stores: read_options.names_cu_stores(),
            only: self.input.only.clone(),
        };
        let (proof, notes) = transcript.unwrap_or_report(wavesmith::verify_files(
            [before?, after?],
            &read_options,
            &options,
        ))?;
        transcript.add_diagnostics(notes.iter().chain(&proof.diagnostics));
        proof.is_equivalent().then_some(proof.proved)
    }

    /// Compares each file of `after` with its counterpart in `before`. A file without a counterpart is a
    /// difference.
    fn compare_directories(&self) -> anyhow::Result<Status> {
        let originals = Directory::new(&self.before, &self.after)?;
        let results = Directory::new(&self.after, &self.before)?;
        let missing = originals.0.iter().filter(|original| results.find_counterpart(original).is_none());
        let (result_count, missing) = (results.0.len(), Vec::from_iter(missing.cloned()));
        let mut inputs = results.0;
        inputs.extend(missing);
        let compare = |index: usize, transcript: &mut Transcript| {
            let (input, is_result) = (&inputs[index], index < result_count);
            let Some(original) = originals.find_counterpart(input).filter(|_| is_result) else {
                let other = if is_result { &self.before } else { &self.after };
                let message = format!("this file has no counterpart in {}", other.display());
                transcript.add_diagnostic(&Diagnostic::error(Location::File(input.get_name()), message));
                return None;
            };
            let proved = self.compare_files(original, input, transcript)?;
            transcript.stdout = format!("{}: {}", input.get_name(), format_verdict(proved)).into();
            Some(())
        };
        Ok(self.create_batch(&inputs).run(compare).finish(true, "proved", None))
    }
}

/// A directory's inputs, sorted by their names without extensions.
struct Directory(Vec<Input>);

impl Directory {
    fn new(path: &PathBuf, other: &Path) -> anyhow::Result<Directory> {
        let extensions = [search::TEXT, search::MLIR, search::OBJECTS];
        let mut inputs = search::find_inputs(std::slice::from_ref(path), &extensions, Some(other))?;
        inputs.iter_mut().for_each(|input| input.is_last = false);
        inputs.sort_by(|first, second| get_sort_key(first).cmp(&get_sort_key(second)));
        Ok(Directory(inputs))
    }

    /// The file of the same name, or else one that differs in its extension, text before an object.
    fn find_counterpart(&self, input: &Input) -> Option<&Input> {
        let first = self.0.partition_point(|other| get_sort_key(other) < get_sort_key(input));
        let candidates =
            self.0[first..].iter().take_while(|other| get_sort_key(other) == get_sort_key(input));
        candidates.min_by_key(|other| {
            (
                other.get_relative_path() != input.get_relative_path(),
                search::has_extension(&other.path, search::OBJECTS),
            )
        })
    }
}

fn get_sort_key(input: &Input) -> impl Ord {
    (input.get_relative_path().parent(), input.path.file_stem())
}
