//! `wavesmith report`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use wavesmith::report;

use super::batch::{Batch, Files, Purpose};
use super::input::{Input, InputOptions, LoadedModule};
use super::output::FileKind;
use super::paths::resolve_path;
use super::transcript::Transcript;
use super::{Status, output, search};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// How the report is written to standard output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Also write a page with timelines, register pressure and the listing; two files are shown side by side
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// One object a line, for each file or bundle member
    Json,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments { files, .. } = arguments;
    let inputs = files.find_inputs(&[search::TEXT, search::OBJECTS], None)?;
    if let Some(page) = &arguments.html {
        return write_html_report(arguments, &inputs, page);
    }
    let summary = Batch { inputs: &inputs, threads: files.threads, purpose: Purpose::Printing }
        .run(|index, transcript| arguments.report_file(&inputs[index], transcript, |_, _| ()).map(drop));
    Ok(summary.finish(!files.is_single_file(), "reported on", None))
}

/// The page is written only if every input can be read.
fn write_html_report(arguments: &Arguments, inputs: &[Input], path: &Path) -> anyhow::Result<Status> {
    ensure!(inputs.len() <= 2, "--html accepts one or two files, found {}", inputs.len());
    let is_input =
        inputs.iter().filter_map(Input::get_file_path).any(|input| resolve_path(input) == resolve_path(path));
    ensure!(!is_input, "--html would replace the input {}", path.display());
    let is_other_file =
        output::read_header(path).is_some_and(|header| !header.trim_ascii_start().starts_with(b"<"));
    ensure!(
        !is_other_file || path.as_os_str() == "-" || search::has_extension(path, &["html", "htm"]),
        "--html would replace {}, which is not an HTML file",
        path.display()
    );
    let mut transcript = Transcript::default();
    let results = Vec::from_iter(
        inputs
            .iter()
            .map(|input| arguments.report_file(input, &mut transcript, |module, report| (module, report))),
    );
    let Some(results) = results.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(transcript.print());
    };
    let reports = Vec::from_iter(results.iter().flatten().map(|(module, report)| (&**module, report)));
    let included =
        Vec::from_iter(reports.iter().flat_map(|(module, _)| module.source.included.iter().cloned()));
    output::check_replaceable(path, FileKind::Other, &included)?;
    let page = report::html(&reports);
    if path.as_os_str() == "-" {
        transcript.stdout = page.into_bytes();
    } else {
        transcript.unwrap_or_fail(output::write_file(path, page.as_bytes()));
    }
    Ok(transcript.print())
}

impl Arguments {
    /// Prints the report of each selected member of `input`, and returns the result of `keep` for each.
    fn report_file<T>(
        &self,
        input: &Input,
        transcript: &mut Transcript,
        keep: impl Fn(LoadedModule, report::Report) -> T,
    ) -> Option<Vec<T>> {
        let (members, container) = self.input.split_members(input, transcript)?;
        transcript.add_diagnostics(&container.warning);
        let (member_count, mut kept) = (members.len(), Vec::new());
        self.input.map_modules(input, members, false, transcript, |module, transcript| {
            transcript.add_diagnostics(&module.notes);
            if module.is_selected {
                let report = report::Report::of(&module, |function| self.input.is_selected(function));
                let is_last = input.is_last && module.index + 1 == member_count;
                let text = match self.format {
                    Format::Text => format!("{report}{}", if is_last { "" } else { "\n" }),
                    Format::Json => {
                        serde_json::to_string(&report).expect("a report has only strings as keys") + "\n"
                    }
                };
                transcript.stdout.extend(text.as_bytes());
                kept.push(keep(module, report));
            }
            Some(())
        })?;
        Some(kept)
    }
}
