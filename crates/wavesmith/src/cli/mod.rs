//! The command line: one module for each command, and the few that they share.

mod asm;
mod batch;
mod check;
mod depfile;
mod disasm;
mod input;
mod interrupts;
mod opt;
mod ordered;
mod output;
mod paths;
mod plan;
mod report;
mod search;
mod stinkytofu;
mod transcript;
mod verify;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser, Subcommand};
use transcript::Transcript;

/// An optimizer, checker and assembler for AMD GPU assembly.
#[derive(Parser)]
#[command(name = "wavesmith", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Optimize kernels, and insert their waits and nops
    Opt(opt::Arguments),
    /// Prove that two programs are equivalent, or show their first difference
    Verify(verify::Arguments),
    /// Report hazards, and with --fix insert the missing waits and nops
    Check(check::Arguments),
    /// Show registers, occupancy, modelled loop cycles and the causes of stalls
    Report(report::Arguments),
    /// Accept StinkyTofu's flags, passes and formats
    StinkytofuOpt,
    /// Assemble a relocatable or a loadable code object
    Asm(asm::Arguments),
    /// Disassemble a code object into text that can be reassembled
    Disasm(disasm::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// The exit status. That of a batch is the maximum over its files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    #[default]
    Done,
    /// The input has errors, hazards or differences.
    Rejected,
    /// A usage error or an I/O failure.
    Failed,
}

/// Runs a command line, which starts with the program's name, and returns its exit status. The process should then
/// exit.
pub fn run(arguments: Vec<OsString>) -> u8 {
    // StinkyTofu's flags are open-ended, so they bypass the parser.
    let is_stinkytofu =
        |argument: &OsString| Path::new(argument).file_stem().is_some_and(|name| name == stinkytofu::NAME);
    match &arguments[..] {
        [program, rest @ ..] if is_stinkytofu(program) => stinkytofu::run(rest) as u8,
        [_, command, rest @ ..] if command == stinkytofu::NAME => stinkytofu::run(rest) as u8,
        _ => run_command(Arguments::parse_from(arguments).command) as u8,
    }
}

fn run_command(command: Command) -> Status {
    let result = match command {
        Command::Opt(arguments) => opt::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::StinkytofuOpt => Ok(stinkytofu::run(&[])),
        Command::Asm(arguments) => asm::run(&arguments),
        Command::Disasm(arguments) => disasm::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Transcript::default();
            clap_complete::generate(shell, &mut Arguments::command(), "wavesmith", &mut script.stdout);
            Ok(script.print())
        }
    };
    result.unwrap_or_else(|error| {
        let mut transcript = Transcript::default();
        transcript.add_failure(error);
        transcript.print()
    })
}
