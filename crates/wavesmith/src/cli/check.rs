//! `wavesmith check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{anyhow, ensure};
use wavesmith::{
    Container, Destination, Diagnostic, Hazard, Location, Member, Sarif, Severity, StirOptions, WriteOptions,
};

use super::batch::{Batch, BatchSummary, Files, Purpose};
use super::input::{Input, InputOptions};
use super::transcript::{Transcript, format_count};
use super::{Status, output, paths, search};

/// The rules under which JSON and SARIF report a file that was not checked.
const INVALID_INPUT: &str = "invalid-input";
const FAILURE: &str = "failure";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// How findings are written to standard output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Add the missing waits and nops, in place, and report what remains
    #[arg(long)]
    fix: bool,
    /// Neither report nor fix these rules
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = parse_rule)]
    allow: Vec<&'static str>,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// One object a line
    Json,
    Sarif,
}

fn parse_rule(name: &str) -> Result<&'static str, String> {
    let names = wavesmith::rule_names();
    names
        .iter()
        .copied()
        .find(|&known| known == name)
        .ok_or_else(|| format!("unknown rule `{name}`; expected one of {}", names.join(", ")))
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments { files, format, fix, .. } = arguments;
    let mut inputs = files.find_inputs(&[search::TEXT, search::OBJECTS], None)?;
    let prints_code = *fix && inputs.iter().any(Input::is_stdin);
    ensure!(
        !prints_code || *format == Format::Text,
        "--fix puts standard input's fixed text on standard output, so it cannot be used with --format"
    );
    if *fix {
        inputs = remove_duplicates(inputs);
    }
    let (mut totals, mut status) = (Totals::default(), Status::Done);
    if *format == Format::Sarif {
        status = Transcript { stdout: Sarif::START.into(), ..Transcript::default() }.print();
    }
    let check = |index: usize, transcript: &mut Transcript| {
        let (hazards, is_complete) = arguments.check_file(&inputs[index], transcript);
        let text = String::from_iter(hazards.iter().map(|hazard| format.format_finding(hazard)));
        if prints_code {
            transcript.stderr += &text
        } else {
            transcript.stdout.extend(text.as_bytes())
        }
        let found = Totals::from_hazards(&hazards);
        transcript.status =
            transcript.status.max(if found.error_count > 0 { Status::Rejected } else { Status::Done });
        is_complete.then_some(found)
    };
    let mut is_first = true;
    let purpose = if *fix { Purpose::WritingFiles } else { Purpose::Checking };
    let summary =
        Batch { inputs: &inputs, threads: files.threads, purpose }.fold(check, |input, found, transcript| {
            match found {
                Some(found) => totals.add(found),
                None if *format == Format::Text => {}
                None => transcript.stdout.extend(
                    collect_input_errors(input, transcript)
                        .iter()
                        .flat_map(|finding| format.format_finding(finding).into_bytes()),
                ),
            }
            if *format == Format::Sarif && !transcript.stdout.is_empty() && std::mem::take(&mut is_first) {
                transcript.stdout.drain(..Sarif::SEPARATOR.len());
            }
        });
    let mut end = Transcript { status: status.max(summary.status), ..Transcript::default() };
    if summary.is_complete() {
        if *format == Format::Sarif {
            let has_failures = summary.format_failures("").is_some();
            let input_error_rules = [INVALID_INPUT, FAILURE].into_iter().filter(|_| has_failures);
            end.stdout =
                Sarif::end(totals.by_rule.keys().copied().chain(input_error_rules), !has_failures).into();
        }
        if *format == Format::Text || !files.is_single_file() {
            end.stderr = totals.format_summary(&summary);
        }
    }
    Ok(end.print())
}

/// A file that is listed twice is fixed once.
fn remove_duplicates(inputs: Vec<Input>) -> Vec<Input> {
    let pairs =
        paths::find_duplicates(inputs.len(), |index| inputs[index].get_file_path().map(Path::to_owned));
    let duplicates = BTreeSet::from_iter(pairs.into_iter().map(|(_, second)| second));
    inputs
        .into_iter()
        .enumerate()
        .filter(|(index, _)| !duplicates.contains(index))
        .map(|(_, input)| input)
        .collect()
}

/// The errors that prevented checking `input`, as findings.
fn collect_input_errors(input: &Input, transcript: &Transcript) -> Vec<Hazard> {
    let errors = transcript.errors.iter().map(|error| error.clone().with_rule(INVALID_INPUT));
    let failure =
        |message: &String| Diagnostic::error(Location::File(input.get_name()), message).with_rule(FAILURE);
    errors.chain(transcript.failures.iter().map(failure)).map(Hazard::outside_functions).collect()
}

impl Format {
    fn format_finding(self, hazard: &Hazard) -> String {
        match self {
            Format::Text => wavesmith::render(&hazard.diagnostic).to_string(),
            Format::Json => format!("{}\n", hazard.to_json()),
            Format::Sarif => format!("{}\n{}", Sarif::SEPARATOR, Sarif::result(hazard)),
        }
    }
}

impl Arguments {
    /// Returns the findings, and whether every member could be checked. If not, `transcript` has the reason.
    fn check_file(&self, input: &Input, transcript: &mut Transcript) -> (Vec<Hazard>, bool) {
        let mut hazards = Vec::new();
        let result = self.input.split_members(input, transcript).and_then(|(mut members, mut container)| {
            hazards.extend(container.warning.take().map(Hazard::not_checked));
            if self.fix {
                members = self.fix_file(input, members, container, transcript)?;
            }
            self.input.map_modules(input, members, false, transcript, |module, transcript| {
                transcript.add_diagnostics(&module.notes);
                hazards.extend(wavesmith::check(&module, |function| self.input.is_selected(function)));
                Some(())
            })
        });
        hazards.retain(|hazard| hazard.diagnostic.rule.is_none_or(|rule| !self.allow.contains(&rule)));
        (hazards, result.is_some())
    }

    /// Writes the fixed text, if anything was missing. Returns its members, so that findings name its lines.
    fn fix_file(
        &self,
        input: &Input,
        members: Vec<Member>,
        container: Container,
        transcript: &mut Transcript,
    ) -> Option<Vec<Member>> {
        if members.iter().any(|member| wavesmith::is_object(&member.bytes)) {
            transcript.add_failure(anyhow!(
                "--fix edits text, and {} is a code object; use `opt -O1`",
                input.get_name()
            ));
            return None;
        }
        let original_members = members.clone();
        let (read_options, mut added_count) = (self.input.get_read_options(), 0);
        let texts = self.input.map_modules(input, members, false, transcript, |mut module, transcript| {
            added_count +=
                wavesmith::fix_except(&mut module, |function| self.input.is_selected(function), &self.allow);
            match module.source.translation {
                Some(_) => transcript.unwrap_or_report(wavesmith::write_stir(
                    &module,
                    &read_options,
                    StirOptions::default(),
                )),
                None => Some(wavesmith::write_to(&module, &WriteOptions::default(), Destination::SourceEdit)),
            }
        })?;
        if added_count == 0 && !input.is_stdin() {
            return Some(original_members);
        }
        let text = container.join(texts);
        let (members, _) = transcript.unwrap_or_report(wavesmith::split_bundle(
            &input.get_name(),
            text.clone(),
            &read_options,
        ))?;
        // Text that fails to parse never replaces the input.
        self.input.map_modules(input, members.clone(), false, transcript, |_, _| Some(()))?;
        match input.get_file_path() {
            Some(path) => transcript.unwrap_or_fail(output::write_file(path, &text))?,
            None => transcript.stdout = text,
        }
        transcript.stderr +=
            &format!("{}: added {}\n", input.get_name(), format_count(added_count, "instruction"));
        Some(members)
    }
}

/// With more findings than this, the summary also counts them by rule.
const RULE_TABLE_THRESHOLD: usize = 10;

#[derive(Default)]
struct Totals {
    file_count: usize,
    error_count: usize,
    warning_count: usize,
    fixable_count: usize,
    by_rule: BTreeMap<&'static str, usize>,
}

impl Totals {
    fn from_hazards(hazards: &[Hazard]) -> Totals {
        let errors = hazards.iter().filter(|hazard| hazard.diagnostic.severity == Severity::Error).count();
        let fixable = hazards.iter().filter(|hazard| hazard.is_fixable).count();
        let mut by_rule = BTreeMap::new();
        for rule in hazards.iter().filter_map(|hazard| hazard.diagnostic.rule) {
            *by_rule.entry(rule).or_default() += 1;
        }
        Totals {
            file_count: 1,
            error_count: errors,
            warning_count: hazards.len() - errors,
            fixable_count: fixable,
            by_rule,
        }
    }

    fn add(&mut self, other: Totals) {
        self.file_count += other.file_count;
        self.error_count += other.error_count;
        self.warning_count += other.warning_count;
        self.fixable_count += other.fixable_count;
        other.by_rule.into_iter().for_each(|(rule, count)| *self.by_rule.entry(rule).or_default() += count);
    }

    fn format_summary(&self, summary: &BatchSummary) -> String {
        let found = match (self.error_count, self.warning_count) {
            (0, 0) => "no hazards".to_owned(),
            (errors, warnings) => {
                format!("{} and {}", format_count(errors, "error"), format_count(warnings, "warning"))
            }
        };
        let mut parts = Vec::new();
        parts.extend(
            (self.file_count > 0).then(|| format!("{found} in {}", format_count(self.file_count, "file"))),
        );
        parts
            .extend((self.fixable_count > 0).then(|| format!("{} fixable with `--fix`", self.fixable_count)));
        parts.extend(summary.format_failures("not checked"));
        let rules =
            self.by_rule.iter().filter(|_| self.error_count + self.warning_count > RULE_TABLE_THRESHOLD);
        String::from_iter(rules.map(|(rule, count)| format!("{count:>8} {rule}\n")))
            + &parts.join("; ")
            + "\n"
    }
}
