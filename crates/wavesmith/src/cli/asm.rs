//! `wavesmith asm`.

use std::path::PathBuf;

use wavesmith::Linkage;

use super::batch::Files;
use super::depfile::DepfileOptions;
use super::input::InputOptions;
use super::plan::{Format, Plan, Request};
use super::{Status, search};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// The file to write: .hsaco or .co is loadable, any other relocatable. With several inputs, the directory
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The kind of object, regardless of OUT's extension
    #[arg(long, value_name = "FORMAT")]
    emit: Option<ObjectFormat>,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    depfiles: DepfileOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ObjectFormat {
    /// A relocatable object
    Obj,
    /// A loadable code object
    Hsaco,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments { files, output, depfiles, .. } = arguments;
    let (format, linkage) = match (arguments.emit, output.as_deref().and_then(Format::from_path)) {
        (Some(ObjectFormat::Hsaco), _) | (None, Some(Format::Hsaco)) => (Format::Hsaco, Linkage::Loadable),
        _ => (Format::Obj, Linkage::Relocatable),
    };
    let (output, format) = (output.as_deref(), Some(format));
    let plan = Plan::new(Request {
        files,
        extensions: &[search::TEXT],
        output,
        format,
        depfiles,
        may_replace: false,
    })?;
    let summary = plan.create_batch().run(|index, transcript| {
        let input = &plan.inputs[index];
        let (members, container) = arguments.input.split_members(input, transcript)?;
        transcript.add_diagnostics(&container.warning);
        transcript.add_diagnostics(&Vec::from_iter(
            members
                .iter()
                .filter_map(|member| wavesmith::warn_of_omitted_sections(&input.get_name(), &member.bytes)),
        ));
        let mut included = Vec::new();
        let objects =
            arguments.input.map_modules(input, members, false, transcript, |module, transcript| {
                transcript.add_diagnostics(&module.notes);
                included.extend_from_slice(&module.source.included);
                transcript.add_diagnostics(&wavesmith::warn_of_debug_information(&module));
                transcript.unwrap_or_report(wavesmith::assemble(&module, linkage))
            })?;
        plan.write_output(input, &included, container.join(objects), transcript)
    });
    Ok(summary.finish(!files.is_single_file(), "assembled", None))
}
