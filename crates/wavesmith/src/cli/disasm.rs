//! `wavesmith disasm`.

use std::path::PathBuf;

use wavesmith::Arch;

use super::batch::Files;
use super::depfile::DepfileOptions;
use super::plan::{Format, Plan, Request};
use super::{Status, search};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// The file to write; with several inputs, the directory [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The target of the offload bundle members to write [default: all]
    #[arg(long, visible_alias = "mcpu", value_parser = Arch::parse)]
    arch: Option<Arch>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments { files, output, arch } = arguments;
    let plan = Plan::new(Request {
        files,
        extensions: &[search::OBJECTS],
        output: output.as_deref(),
        format: Some(Format::Asm),
        depfiles: DepfileOptions::NONE,
        may_replace: false,
    })?;
    let summary = plan.create_batch().run(|index, transcript| {
        let input = &plan.inputs[index];
        let bytes = transcript.unwrap_or_fail(input.read_bytes())?;
        let disassembly =
            transcript.unwrap_or_report(wavesmith::disassemble(&input.get_name(), &bytes, *arch))?;
        transcript.add_diagnostics(&disassembly.notes);
        plan.write_output(input, &[], disassembly.text, transcript)
    });
    Ok(summary.finish(!files.is_single_file(), "disassembled", None))
}
