//! `cargo xtask compare-litmus`: `opt` must keep the code sequences of LLVM's memory model.
//!
//! `llc` compiles a kernel for each ordering, scope and address space. At every level, the output must issue the same
//! memory operations in the same order, each with at least as many earlier ones complete.

mod kernels;
mod sequence;

use std::process::Command;

use anyhow::{anyhow, ensure};
use wavesmith::{Module, OptimizeOptions, ReadOptions, WriteOptions};

use crate::tools::output_of;

/// Each processor with the `llc` flags of one mode.
const MODES: &[(&str, &[&str])] = &[
    ("gfx942", &[]),
    ("gfx942", &["-mattr=+tgsplit"]),
    ("gfx950", &[]),
    ("gfx950", &["-mattr=+tgsplit"]),
    ("gfx1201", &[]),
    ("gfx1201", &["-mattr=+cumode"]),
    ("gfx1201", &["-mattr=+wavefrontsize64"]),
    ("gfx1201", &["-amdgpu-expert-scheduling-mode"]),
    ("gfx1250", &[]),
    ("gfx1250", &["-amdgpu-expert-scheduling-mode"]),
];

pub(crate) fn run_comparison() -> anyhow::Result<()> {
    let source = tempfile::NamedTempFile::new()?;
    std::fs::write(&source, kernels::generate_module())?;
    let mut failures = Vec::new();
    println!(
        "| Target | Mode | Kernels | Changed by `-O1` to `-O3` | Changed with `--relax-waits` |\n|---|---|--:|--:|--:|"
    );
    for (processor, flags) in MODES {
        let mut llc = Command::new("llc-22");
        llc.args(["-mtriple=amdgcn-amd-amdhsa", &format!("-mcpu={processor}"), "-o", "-"]);
        let input = String::from_utf8(output_of(llc.args(*flags).arg(source.path()))?)?;
        let module = wavesmith::read(processor, input.clone().into(), &ReadOptions::default())
            .map_err(|errors| anyhow!("{}", wavesmith::render(&errors[0])))?;
        let (mode, known_count) = (flags.join(" "), failures.len());
        for level in 1..=3 {
            let changes =
                sequence::find_changes(&input, &optimize_module(&module, OptimizeOptions::level(level))?)?;
            failures.extend(changes.iter().map(|change| format!("{processor} {mode} -O{level}: {change}")));
        }
        // The control: these kernels must tempt an optimizer that takes their waits to order nothing.
        let relaxed =
            optimize_module(&module, OptimizeOptions { relax_waits: true, ..OptimizeOptions::level(2) })?;
        let relaxed_count = sequence::find_changes(&input, &relaxed)?.len();
        ensure!(
            relaxed_count > 0,
            "{processor} {mode}: expected --relax-waits to change a sequence, found none changed"
        );
        let (kernel_count, changed_count) = (module.kernels.len(), failures.len() - known_count);
        println!("| {processor} | {mode} | {kernel_count} | {changed_count} | {relaxed_count} |");
    }
    ensure!(
        failures.is_empty(),
        "{} sequences changed:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
    Ok(())
}

/// A function that is left unchanged would pass for the wrong reason, so that is an error.
fn optimize_module(module: &Module, options: OptimizeOptions) -> anyhow::Result<String> {
    let mut optimized = module.clone();
    let threads = std::thread::available_parallelism()?.get();
    let diagnostics = wavesmith::optimize(&mut optimized, &OptimizeOptions { threads, ..options })
        .map_or_else(|errors| errors, |result| [result.warnings, result.notes].concat());
    ensure!(
        diagnostics.is_empty(),
        "{} diagnostics, the first:\n{}",
        diagnostics.len(),
        wavesmith::render(&diagnostics[0])
    );
    Ok(String::from_utf8(wavesmith::write(&optimized, &WriteOptions::default()))?)
}
