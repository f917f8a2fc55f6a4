//! `wavesmith opt`.

use std::fmt::Write as _;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use wavesmith::{
    ALLOCATE, Destination, Diagnostic, FINALIZE, Limits, Linkage, Location, Module, OptimizeOptions,
    Optimized, PASSES, Pass, RAISE, StirOptions, Summary, WriteOptions,
};

use super::batch::Files;
use super::depfile::DepfileOptions;
use super::input::{Input, InputOptions};
use super::plan::{Format, Plan, Request};
use super::transcript::{Transcript, format_count};
use super::{Status, search};
use wavesmith_driver::qualify_file_name;

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("list_passes")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// The file to write; with several inputs, the directory [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// 0 only reads and writes, 1 rebuilds waits, nops and bank switches, 2 also cleans up and schedules,
    /// 3 searches harder
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=3))]
    level: u8,
    /// The format to write [default: by the output's extension, else asm]
    #[arg(long, value_enum, value_name = "FORMAT")]
    emit: Option<Format>,
    /// Assume that no other wave depends on the input's waits, nops or order of memory accesses
    #[arg(long)]
    relax_waits: bool,
    /// Add a comment with the reason for each wait and nop
    #[arg(long)]
    explain: bool,
    /// Print every instruction from the IR, in one spelling
    #[arg(long)]
    canonical: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    passes: PassOptions,
    #[command(flatten)]
    limits: LimitOptions,
    #[command(flatten)]
    depfiles: DepfileOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Registers")]
struct LimitOptions {
    /// Fit each kernel into this many VGPRs, AGPRs included, spilling if necessary
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_vgprs: Option<u16>,
    /// Allow this many AGPRs beside those of --max-vgprs
    #[arg(long, value_name = "N")]
    max_agprs: Option<u16>,
    /// Fit each kernel into this many SGPRs, not counting VCC
    #[arg(long, value_name = "N")]
    max_sgprs: Option<u16>,
    /// Limit each kernel's registers to reach this occupancy, in waves per SIMD
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    waves: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Passes")]
struct PassOptions {
    /// Run these passes between raise and finalize, in place of a level's
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "level")]
    #[arg(value_parser = parse_pass)]
    passes: Option<Vec<&'static Pass>>,
    /// List the passes and the levels that run them
    #[arg(long)]
    list_passes: bool,
    /// Print the module on standard error after these passes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(PASSES.iter().map(|pass| pass.name).chain([ALLOCATE, RAISE, FINALIZE])))]
    print_after: Vec<String>,
    /// Print how long each pass took
    #[arg(long)]
    time_passes: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    if arguments.passes.list_passes {
        return Ok(Transcript { stdout: format_pass_list().into_bytes(), ..Transcript::default() }.print());
    }
    let Arguments { files, level, depfiles, .. } = arguments;
    let mut options = arguments.get_optimize_options();
    anyhow::ensure!(*level > 0 || options.limits.is_none(), "a register limit requires -O1 or above");
    let plan = Plan::new(Request {
        files,
        extensions: &[search::TEXT, search::OBJECTS, search::MLIR],
        output: arguments.output.as_deref(),
        format: arguments.emit,
        depfiles,
        may_replace: true,
    })?;
    if plan.inputs.len() == 1 {
        options.threads = files.threads.get_count();
    }
    let (mut total, mut unchanged) = (Summary::default(), 0);
    let batch_summary = plan.create_batch().fold(
        |index, transcript| arguments.optimize_file(&plan, &plan.inputs[index], &options, transcript),
        |_, result, _| {
            let (summary, warnings) = result.unwrap_or_default();
            total.add(&summary);
            unchanged += warnings;
        },
    );
    total.loop_cycles = None;
    let unchanged =
        (unchanged > 0).then(|| format!("; {} left unoptimized", format_count(unchanged, "function")));
    let details = (*level > 0).then(|| format!("{total}{}", unchanged.unwrap_or_default()));
    Ok(batch_summary.finish(!files.is_single_file() && !arguments.quiet, "optimized", details))
}

impl Arguments {
    /// Returns the summary, and the number of functions that were not optimized.
    fn optimize_file(
        &self,
        plan: &Plan,
        input: &Input,
        options: &OptimizeOptions,
        transcript: &mut Transcript,
    ) -> Option<(Summary, usize)> {
        let (members, container) = self.input.split_members(input, transcript)?;
        transcript.add_diagnostics(&container.warning);
        let formats = members.iter().map(|member| plan.choose_format(input, member, &container));
        let formats: Vec<Format> = transcript.unwrap_or_fail(formats.collect())?;
        let objects =
            members.iter().map(|member| wavesmith::is_object(&member.bytes).then(|| member.bytes.clone()));
        let objects = Vec::from_iter(objects);
        let (mut summary, mut unoptimized_count, mut included) = (Summary::default(), 0, Vec::new());
        let outputs = self.input.map_modules(
            input,
            members,
            self.level > 0,
            transcript,
            |mut module, transcript| {
                transcript.add_diagnostics(&module.notes);
                if self.level > 0 {
                    let optimized = transcript.unwrap_or_report(wavesmith::optimize(&mut module, options))?;
                    let member = module.source.member.as_ref().map(|member| &*member.name);
                    self.report_results(&qualify_file_name(module.name(), member), &optimized, transcript);
                    summary.add(&optimized.summary);
                    unoptimized_count += optimized.warnings.len();
                } else if self.input.get_read_options().names_cu_stores() {
                    module.functions.iter_mut().for_each(wavesmith_passes::widen_stores);
                }
                included.extend_from_slice(&module.source.included);
                let (object, format) = (objects[module.index].as_deref(), formats[module.index]);
                let result = self.write_module(plan, input, &module, object, format);
                let (output, warning) = transcript.unwrap_or_report(result)?;
                transcript.add_diagnostics(&warning);
                Some(output)
            },
        )?;
        plan.write_output(input, &included, container.join(outputs), transcript)?;
        Some((summary, unoptimized_count))
    }

    /// Returns the output, and a warning about what it lacks. `object` is the code object that `module` came from.
    fn write_module(
        &self,
        plan: &Plan,
        input: &Input,
        module: &Module,
        object: Option<&[u8]>,
        format: Format,
    ) -> Result<(Vec<u8>, Option<Diagnostic>), Vec<Diagnostic>> {
        let read_options = self.input.get_read_options();
        let writing = WriteOptions { canonical: self.canonical, explain: self.explain };
        let text_warning = || wavesmith::warn_of_omitted_sections(module.name(), object?);
        let linkage = match format {
            Format::Asm => {
                let is_filter = self.level == 0 && !plan.writes_files();
                let destination = if is_filter {
                    Destination::SameDirectory
                } else {
                    plan.choose_destination(input, module)
                };
                return Ok((wavesmith::write_to(module, &writing, destination), text_warning()));
            }
            Format::Stir => {
                let options = StirOptions { writing, ..StirOptions::default() };
                return Ok((wavesmith::write_stir(module, &read_options, options)?, text_warning()));
            }
            Format::Obj => Linkage::Relocatable,
            Format::Hsaco => Linkage::Loadable,
        };
        let Some(object) = object else {
            let output = wavesmith::emit_object(module, &read_options, linkage)?;
            return Ok((output, wavesmith::warn_of_debug_information(module)));
        };
        let (output, missing) = wavesmith::rewrite_object(module, object, &read_options, linkage)?;
        let location = Location::File(module.name().to_owned());
        match missing {
            Some(list) if plan.replaces_input(input) => {
                let message =
                    format!("replacing this file would lose sections that cannot be updated: {list}");
                Err(vec![Diagnostic::error(location, message).with_help("write the output to another file")])
            }
            _ => Ok((
                output,
                missing.map(|list| {
                    Diagnostic::warning(
                        location,
                        format!("the output omits sections that cannot be updated: {list}"),
                    )
                }),
            )),
        }
    }

    fn get_optimize_options(&self) -> OptimizeOptions {
        OptimizeOptions {
            passes: self.passes.passes.clone().unwrap_or_else(|| Pass::of_level(self.level)),
            relax_waits: self.relax_waits,
            explain: self.explain,
            limits: Limits {
                vgprs: self.limits.max_vgprs,
                agprs: self.limits.max_agprs,
                sgprs: self.limits.max_sgprs,
                waves: self.limits.waves,
            },
            only: self.input.only.clone(),
            print_after: self.passes.print_after.clone(),
            threads: 1,
        }
    }

    fn report_results(&self, name: &str, optimized: &Optimized, transcript: &mut Transcript) {
        optimized
            .warnings
            .iter()
            .chain(&optimized.notes)
            .for_each(|diagnostic| transcript.add_diagnostic(diagnostic));
        for (stage, text) in &optimized.listings {
            transcript.stderr +=
                &format!("; {name} after {stage}\n{}\n", String::from_utf8_lossy(text).trim_end());
        }
        for (stage, time) in optimized.times.iter().filter(|_| self.passes.time_passes) {
            transcript.add_time(stage, *time);
        }
        if !self.quiet {
            transcript.stderr += &format!("{name}: {}\n", optimized.summary);
        }
    }
}

/// Accepts Wavesmith's name for the pass, or StinkyTofu's.
fn parse_pass(name: &str) -> Result<&'static Pass, &'static str> {
    let is_named = |pass: &&Pass| {
        pass.name == name || wavesmith_stinkytofu::catalog::iter_aliases(pass).any(|alias| alias == name)
    };
    PASSES
        .iter()
        .find(is_named)
        .ok_or("--list-passes shows the passes; those that no proof covers run in `wavesmith stinkytofu-opt`")
}

fn format_pass_list() -> String {
    let always = |name, summary| (name, Some(1), summary);
    let rows = [
        always(ALLOCATE, "Allocates virtual registers, and enforces the register limits"),
        always(RAISE, "Turns waits into orderings, and bank switches into true register numbers"),
    ]
    .into_iter()
    .chain(PASSES.iter().map(|pass| (pass.name, pass.level, pass.summary)))
    .chain([always(FINALIZE, "Derives waits, nops, bank switches, clauses, hints and branch ranges")]);
    rows.fold(String::new(), |mut list, (name, level, summary)| {
        let level = level.map_or("on request".to_owned(), |level| format!("from -O{level}"));
        writeln!(list, "{name:<20} {level:<11} {summary}").expect("writing to a `String` cannot fail");
        list
    })
}
