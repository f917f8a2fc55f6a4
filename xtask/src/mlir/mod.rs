//! Compiles buffer accesses of ranks 0 to 4 with Wavesmith and with MLIR and LLVM 22, runs one lane of each result
//! on the same arguments, and compares the descriptors, the offsets and the kernels' argument layouts.

mod cases;
mod lane;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use wavesmith::{Arch, Module, OptimizeOptions, ReadOptions, WriteOptions};
use wavesmith_ir::{Metadata, Node};

use crate::tools::output_of;
use cases::Case;
use lane::Lane;

/// Or else LLVM would let one lane do the atomics of all.
const NO_ATOMIC_MERGING: &str = "-amdgpu-atomic-optimizer-strategy=None";

pub(crate) fn run() -> anyhow::Result<()> {
    let (cases, directory) = (cases::all(), tempfile::tempdir()?);
    let mut faults = Vec::new();
    for arch in Arch::ALL {
        for is_kernel in [true, false] {
            let text = cases::file(&cases, is_kernel);
            let own_result = compile(&text, arch)?;
            let reference_result =
                read("llvm.s", compile_with_llvm(&text, arch, is_kernel, directory.path())?, arch)?;
            let modules = [&own_result, &reference_result].map(|module| (module, listing(module)));
            for case in &cases {
                let [own_result, reference_result] =
                    modules.each_ref().map(|(module, listing)| observe(module, listing, case));
                let (own_result, reference_result) = (own_result?, reference_result?);
                let differences = own_result
                    .iter()
                    .zip(&reference_result)
                    .filter(|(own_result, reference_result)| own_result != reference_result);
                let name = format!("{} {}", arch.name(), case.function(is_kernel));
                faults.extend(differences.map(|(own_result, reference_result)| {
                    format!("{name}\n  ours:   {own_result}\n  LLVM's: {reference_result}")
                }));
            }
        }
        println!("{}: compared {} kernels and as many callable functions", arch.name(), cases.len());
    }
    ensure!(faults.is_empty(), "{} differences:\n{}", faults.len(), faults.join("\n"));
    Ok(())
}

fn read(name: &str, text: Vec<u8>, arch: Arch) -> anyhow::Result<Module> {
    wavesmith::read(
        name,
        text,
        &ReadOptions { arch: Some(arch), virtual_registers: true, ..ReadOptions::default() },
    )
    .map_err(first_error)
}

fn first_error(errors: Vec<wavesmith::Diagnostic>) -> anyhow::Error {
    anyhow!("{}", wavesmith::render(&errors[0]))
}

fn listing(module: &Module) -> String {
    String::from_utf8_lossy(&wavesmith::write(
        module,
        &WriteOptions { canonical: true, ..WriteOptions::default() },
    ))
    .into()
}

fn compile(text: &str, arch: Arch) -> anyhow::Result<Module> {
    let mut module = read("cases.mlir", text.into(), arch)?;
    wavesmith::optimize(&mut module, &OptimizeOptions::level(2)).map_err(first_error)?;
    Ok(module)
}

fn compile_with_llvm(text: &str, arch: Arch, is_kernel: bool, directory: &Path) -> anyhow::Result<Vec<u8>> {
    let (file, chip) = (directory.join("cases"), arch.name());
    let through = |input: &[u8], command: &mut Command| {
        std::fs::write(&file, input)?;
        output_of(command.arg(&file))
    };
    let buffers = format!("convert-amdgpu-to-rocdl{{chipset={chip}}}");
    let passes = match is_kernel {
        true => format!("gpu.module({buffers},convert-gpu-to-rocdl{{chipset={chip}}})"),
        false => format!("{buffers},convert-arith-to-llvm,convert-func-to-llvm"),
    };
    let pipeline = format!("--pass-pipeline=builtin.module({passes},reconcile-unrealized-casts)");
    let lowered = String::from_utf8(through(text.as_bytes(), Command::new("mlir-opt-22").arg(pipeline))?)?;
    // The translator takes the functions of the outermost module only.
    let lines: Vec<&str> = lowered.trim_end().lines().collect();
    let lowered = if is_kernel {
        lines[1..lines.len() - 1].join("\n").replacen("gpu.module", "module", 1)
    } else {
        lowered
    };
    let llvm = through(lowered.as_bytes(), Command::new("mlir-translate-22").arg("--mlir-to-llvmir"))?;
    through(
        &llvm,
        Command::new("llc-22").args([
            "-mtriple=amdgcn-amd-amdhsa",
            &format!("-mcpu={chip}"),
            "-o",
            "-",
            NO_ATOMIC_MERGING,
        ]),
    )
}

/// A kernel's own arguments as (offset, size), and a description of all that a loader must know about them.
fn layout(kernel: &Metadata) -> (Vec<(u64, u64)>, String) {
    let fields = |map: &Metadata, keys: &[&str]| {
        Vec::from_iter(keys.iter().map(|key| map.get(key).map(|value| value.node.clone())))
    };
    let is_own = |argument: &&Metadata| {
        !argument.get(".value_kind").and_then(Metadata::as_str).unwrap_or_default().starts_with("hidden_")
    };
    let own: Vec<&Metadata> =
        kernel.get(".args").map_or(&[][..], Metadata::items).iter().filter(is_own).collect();
    let places = own.iter().filter_map(|argument| match fields(argument, &[".offset", ".size"])[..] {
        [Some(Node::Unsigned(offset)), Some(Node::Unsigned(size))] => Some((offset, size)),
        _ => None,
    });
    let arguments =
        own.iter().map(|argument| fields(argument, &[".offset", ".size", ".value_kind", ".address_space"]));
    let whole = fields(kernel, &[".kernarg_segment_align", ".max_flat_workgroup_size", ".wavefront_size"]);
    (places.collect(), format!("{whole:?} {:?}", Vec::from_iter(arguments)))
}

/// The argument layout, and then the buffer accesses of one lane.
fn observe(module: &Module, listing: &str, case: &Case) -> anyhow::Result<[String; 2]> {
    let mut kernels = module.metadata.iter().flat_map(|(_, document)| document.kernels());
    let kernel = kernels.find(|kernel| kernel.get(".name").and_then(Metadata::as_str) == Some(&case.name));
    let (places, description) = kernel.map(layout).unwrap_or_default();
    let lane = match kernel
        .and(module.kernels.iter().find(|kernel| module.symbol_name(kernel.symbol) == case.name))
    {
        Some(kernel) => Lane::launched(kernel, &places, &case.arguments),
        None => Lane::called(&case.arguments),
    };
    let accesses =
        lane.run(listing, &case.name).with_context(|| format!("in {} of {}", case.name, module.name()))?;
    ensure!(
        accesses.len() == case.accesses.len(),
        "{} of {} makes these accesses: {accesses:?}",
        case.name,
        module.name()
    );
    Ok([description, accesses.join("; ")])
}
