//! `wavesmith stinkytofu-opt`: StinkyTofu's flags and formats over Wavesmith's passes.
//!
//! Named passes run as requested, with no hazard check and no proof. `-O` is `wavesmith opt`, with both.

mod arguments;
mod host;
mod inspect;
mod steps;

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use wavesmith_asm::{Destination, ReadOptions};
use wavesmith_ir::{Definition, Diagnostic, Location, Module, Place, Severity, SourceId};
use wavesmith_passes::alone;

use crate::catalog::{self, Action};
use crate::passes;
use crate::stir::{self, DialectOptions, StirOptions};
use arguments::{Arguments, USAGE};
pub use host::Host;

/// The name of the subcommand, and of a link to the binary that runs it.
pub const NAME: &str = "stinkytofu-opt";

/// Runs a command line, without the program's name.
pub fn run(tokens: &[OsString], host: &mut dyn Host) -> Result<(), CommandError> {
    let tokens: Vec<String> = tokens.iter().map(|token| token.to_string_lossy().into_owned()).collect();
    let has = |flags: &[&str]| tokens.iter().any(|token| flags.contains(&token.as_str()));
    if has(&["--help", "-h"]) {
        host.write_stdout(USAGE.as_bytes());
    } else if has(&["--version"]) {
        host.write_stdout(format!("{NAME} (wavesmith {})\n", env!("CARGO_PKG_VERSION")).as_bytes());
    } else if has(&["--list-passes"]) {
        host.write_stdout(catalog::format_list().as_bytes());
    } else {
        run_session(&Arguments::parse(&tokens)?, host)?;
    }
    Ok(())
}

/// Why the command failed.
pub enum CommandError {
    /// Errors in the input.
    Rejected(Vec<Diagnostic>),
    /// A usage or I/O error.
    Failed(anyhow::Error),
}

struct Session<'a> {
    arguments: &'a Arguments,
    host: &'a mut dyn Host,
    module: Module,
    read_options: ReadOptions,
    /// The errors of the instructions that parse but cannot be encoded.
    encoding_errors: Vec<Diagnostic>,
    dead_labels: Vec<SourceId>,
}

fn run_session(arguments: &Arguments, host: &mut dyn Host) -> Result<(), CommandError> {
    arguments.notices.iter().for_each(|notice| host.write_stderr(&format!("note: {notice}\n")));
    let (name, bytes) = host.read_input(&arguments.input)?;
    let is_stir = stir::is_stir(&name, &bytes);
    let read = |options: &ReadOptions| {
        if is_stir {
            stir::read(&name, bytes.clone(), options)
        } else {
            stir::read_dialect(&name, &bytes, options)
        }
    };
    let mut read_options = ReadOptions { arch: arguments.arch, ..ReadOptions::default() };
    let (module, encoding_errors) = match read(&read_options) {
        Ok(module) => (module, Vec::new()),
        Err(errors) if arguments.level.is_some() || arguments.verifies_each => return Err(errors.into()),
        Err(errors) => {
            read_options.is_loose = true;
            (read(&read_options)?, errors)
        }
    };
    let mut session =
        Session { arguments, host, module, read_options, encoding_errors, dead_labels: Vec::new() };
    session.module.notes.iter().for_each(|note| session.host.report_diagnostic(note));
    session.pin_outside_region()?;
    session.run_passes()?;
    session.write_result(is_stir)
}

impl Session<'_> {
    /// Pins the code outside the labels.
    fn pin_outside_region(&mut self) -> Result<(), CommandError> {
        let Some(region) = self.find_region()? else { return Ok(()) };
        for function in &mut self.module.functions {
            *function = passes::pin_outside_region(function, region.clone());
        }
        Ok(())
    }

    fn find_region(&self) -> Result<Option<Range<SourceId>>, CommandError> {
        let (module, Arguments { from_label, to_label, to_after_branch_to, .. }) =
            (&self.module, self.arguments);
        let missing = |message: String| {
            CommandError::Rejected(vec![Diagnostic::error(Location::File(module.name().to_owned()), message)])
        };
        let statement_of = |label: &String| match module
            .symbols
            .find(label.as_bytes())
            .map(|symbol| module.symbols[symbol].definition)
        {
            Some(Definition::Label { source, .. }) => Ok(source),
            _ => Err(missing(format!("undefined label `{label}`"))),
        };
        let start = from_label.as_ref().map(statement_of).transpose()?;
        let mut end = to_label.as_ref().map(statement_of).transpose()?;
        if let Some(label) = to_after_branch_to {
            let branches = module.functions.iter().flat_map(|function| {
                let is_to_label = |target| matches!(target, Place::Label(id) if function.label(id).symbol.is_some_and(|symbol| module.symbol_name(symbol) == label));
                function.code.iter().filter(move |inst| function.reference(inst).and_then(|reference| reference.place()).is_some_and(is_to_label))
            });
            let branch =
                branches.filter_map(|branch| branch.origin.source()).find(|&branch| Some(branch) > start);
            end =
                Some(SourceId(branch.ok_or_else(|| missing(format!("no branch to `{label}` found")))?.0 + 1));
        }
        if end.is_some() && end < start {
            return Err(missing("the region ends before it starts".to_owned()));
        }
        Ok(start.or(end).map(|_| start.unwrap_or(SourceId(0))..end.unwrap_or(SourceId(u32::MAX))))
    }

    fn run_passes(&mut self) -> Result<(), CommandError> {
        let arguments = self.arguments;
        let mut dumps = [Vec::new(), Vec::new()];
        for request in &arguments.passes {
            let (name, started) = (request.entry.name, Instant::now());
            let is_debugged =
                arguments.debugged_passes.iter().any(|debugged| request.entry.is_named(debugged));
            self.dump_module("before", name, is_debugged, &mut dumps[0])?;
            self.run_pass(request)?;
            if arguments.times_passes {
                self.host.report_time(name, started.elapsed());
            }
            self.dump_module("after", name, is_debugged, &mut dumps[1])?;
        }
        if let Some(level) = arguments.level {
            let is_debugged = !arguments.debugged_passes.is_empty();
            self.dump_module("before", "the pipeline", is_debugged, &mut dumps[0])?;
            self.run_level(level)?;
            self.dump_module("after", "the pipeline", is_debugged, &mut dumps[1])?;
        }
        if arguments.remarks && !self.is_requested(Action::LoopRemarks) {
            self.report_diagnostics(inspect::report_loops(&self.module));
        }
        for (path, dump) in
            ["before.txt", "after.txt"].into_iter().zip(dumps).filter(|_| arguments.dumps_passes)
        {
            self.host.write_dump(Path::new(path), &dump)?;
        }
        Ok(())
    }

    /// StinkyTofu schedules from `-O1` on. At `-O0` it inserts no waits, but does set the VGPR MSBs.
    fn run_level(&mut self, level: u8) -> Result<(), CommandError> {
        if level == 0 {
            return self.change_functions(|function| {
                if function.names_high_vgprs() {
                    alone::rebuild_banks(function)
                } else {
                    Ok(function.clone())
                }
            });
        }
        Ok(self.host.optimize_module(&mut self.module, level.max(2), self.arguments.times_passes)?)
    }

    fn dump_module(
        &mut self,
        phase: &str,
        pass: &str,
        is_debugged: bool,
        dump: &mut Vec<u8>,
    ) -> Result<(), CommandError> {
        if is_debugged || self.arguments.dumps_passes {
            let text = [format!("// {phase} {pass}\n").into_bytes(), self.print_stir()?].concat();
            if is_debugged {
                self.host.write_stderr(&String::from_utf8_lossy(&text));
            }
            dump.extend(text);
        }
        Ok(())
    }

    fn is_requested(&self, action: Action) -> bool {
        self.arguments.passes.iter().any(|request| request.entry.action == action)
    }

    fn report_diagnostics(&mut self, notes: Vec<Diagnostic>) {
        notes.into_iter().for_each(|note| self.host.report_diagnostic(&note.resolved(&self.module)));
    }

    fn print_stir(&self) -> Result<Vec<u8>, Vec<Diagnostic>> {
        let options = StirOptions {
            drops_comments: !self.arguments.dialect.keeps_comments
                || self.module.source.translation.is_some(),
            shows_implicit_operands: self.is_requested(Action::ShowImplicitOperands),
            dead_labels: &self.dead_labels,
            ..StirOptions::default()
        };
        stir::write(&self.module, &self.read_options, options)
    }

    fn write_result(&mut self, is_stir: bool) -> Result<(), CommandError> {
        let Arguments { output, prints_assembly, prints_stir, dialect, .. } = self.arguments;
        if let Some(first) = self.encoding_errors.first() {
            let count = self.encoding_errors.len();
            let message = format!(
                "kept unchanged, like {} more that cannot be assembled: {}",
                count - 1,
                first.message
            );
            let message = if count == 1 {
                format!("kept unchanged, though it cannot be assembled: {}", first.message)
            } else {
                message
            };
            self.host.report_diagnostic(&Diagnostic::new(Severity::Note, first.location.clone(), message));
        }
        let shows_banks = self.is_requested(Action::RebuildBanks);
        let output = output.as_ref().filter(|path| path.as_os_str() != "-");
        let directory = output.and_then(|path| path.parent());
        let destination =
            directory.map(|directory| Destination::choose(&self.module, directory)).unwrap_or_default();
        let dialect = DialectOptions { dead_labels: &self.dead_labels, shows_banks, destination, ..*dialect };
        let text = match () {
            () if *prints_assembly || !is_stir => {
                stir::write_dialect(&self.module, &self.read_options, dialect)?
            }
            () if *prints_stir || self.arguments.output.is_some() => self.print_stir()?,
            () => return Ok(()),
        };
        match output {
            Some(path) => {
                self.host.write_output(path, &text, &self.arguments.input, &self.module.source.included)?
            }
            None => self.host.write_stdout(&text),
        }
        Ok(())
    }
}

impl From<Vec<Diagnostic>> for CommandError {
    fn from(errors: Vec<Diagnostic>) -> CommandError {
        CommandError::Rejected(errors)
    }
}

impl From<anyhow::Error> for CommandError {
    fn from(error: anyhow::Error) -> CommandError {
        CommandError::Failed(error)
    }
}
