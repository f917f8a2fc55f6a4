//! Measures the register allocator against LLVM's.
//!
//! Each output is read back from its text, and must be hazard-free and proved equal to the input on its own.

pub(crate) mod rename;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use wavesmith::{
    ALLOCATE, Diagnostic, Limits, Module, OptimizeOptions, ReadOptions, Severity, VerifyOptions, WriteOptions,
};
use wavesmith_ir::{Flow, Function};
use wavesmith_isa::{Arch, Spaces, SyncKind, Traits};

use rename::Naming;

use crate::tools::{Corpus, output_of};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// Only the kernels whose path contains this
    #[arg(long, default_value = "")]
    only: String,
}

const SQUEEZED_KERNELS: [&str; 2] = ["clang_sgemm_lds.s", "clang_nbody_f64.s"];
const SQUEEZED_VGPRS: u16 = 24;
/// The values of `T` in `spills.cl`, which keeps 20 times as many values live. The corpus has 4.
const SPILLS_SHAPES: [u32; 5] = [2, 3, 4, 6, 8];
const SPILLS_VGPRS: u16 = 32;
const SMALLEST_GRANULE: u16 = 8;

pub(crate) fn run(Arguments { corpus, only }: &Arguments) -> anyhow::Result<()> {
    let mut failures = 0;
    let mut tell = |path: &Path, job: &str, measure: &dyn Fn() -> anyhow::Result<String>| {
        if path.to_string_lossy().contains(only.as_str()) {
            let name =
                path.strip_prefix(corpus.directory.join("kernels")).unwrap_or(path).display().to_string();
            let result =
                measure().inspect_err(|_| failures += 1).unwrap_or_else(|error| format!("FAILED: {error:#}"));
            println!("{name:<48} {job:<8} {result}");
        }
    };
    for arch in Arch::ALL {
        for path in corpus.kernels(arch.name())? {
            tell(&path, "numbered", &|| allocate_renamed(&path, Naming::Numbered));
            tell(&path, "named", &|| allocate_renamed(&path, Naming::Named));
            if SQUEEZED_KERNELS.iter().any(|name| path.ends_with(name)) {
                tell(&path, "squeezed", &|| squeeze(&path));
            } else if path.ends_with("clang_spills.s") {
                // Where AGPRs share the file, LLVM allows twice the registers that the attribute asks for.
                let asked = [SPILLS_VGPRS, SPILLS_VGPRS / 2]
                    .into_iter()
                    .take(1 + usize::from(arch.subtarget().agprs > 0));
                for (asked, shape) in asked.flat_map(|asked| SPILLS_SHAPES.map(|shape| (asked, shape))) {
                    tell(&path, &format!("T={shape}"), &|| spill(corpus, arch, shape, asked));
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} measurements fell short");
    Ok(())
}

/// With all of LLVM's registers made virtual, no kernel may need more than one granule beyond LLVM's count.
fn allocate_renamed(path: &Path, naming: Naming) -> anyhow::Result<String> {
    let original = read(fs::read(path)?)?;
    let Allocated { module, microseconds } =
        allocate(rename::with_virtual_registers(&original, naming).into_bytes(), Limits::default())?;
    let mut figures = Vec::new();
    for (old, new) in
        original.functions.iter().zip(&module.functions).filter(|(old, _)| rename::is_renamed(old))
    {
        let (reference_result, own_result) =
            old.resources.zip(new.resources).context("a kernel lost its descriptor")?;
        let figure = format!(
            "VGPRs {:>3} (LLVM {:>3})  SGPRs {:>3} ({:>3})  pairs {:>3} ({:>3})  bank switches in the loop {:>3} ({:>3})",
            own_result.next_free_vgpr,
            reference_result.next_free_vgpr,
            own_result.next_free_sgpr,
            reference_result.next_free_sgpr,
            pairs(new),
            pairs(old),
            bank_switches(new),
            bank_switches(old),
        );

        ensure!(own_result.next_free_vgpr <= reference_result.next_free_vgpr + SMALLEST_GRANULE, "{figure}");
        // Where LLVM took the last register there is, only its own numbers are sure to fit.
        let is_full =
            naming == Naming::Named && reference_result.next_free_vgpr == old.target.subtarget().vgprs;
        let spilled = own_result.scratch_size - reference_result.scratch_size;
        let figure = if spilled > 0 { format!("{figure}  {spilled} more bytes of scratch") } else { figure };
        ensure!(spilled == 0 || is_full && reference_result.scratch_size > 0, "{figure}");
        figures.push(figure);
    }
    ensure!(!figures.is_empty(), "no kernel in it can be renamed");
    Ok(format!("{}  {microseconds:.1} us an instruction", figures.join("; ")))
}

fn squeeze(path: &Path) -> anyhow::Result<String> {
    let (accesses, microseconds) = fit(fs::read(path)?, SQUEEZED_VGPRS)?;
    Ok(format!(
        "{SQUEEZED_VGPRS} VGPRs, {accesses} scratch accesses in the loop  {microseconds:.1} us an instruction"
    ))
}

/// Builds `spills.cl` with `amdgpu_num_vgpr(asked)` and without, and fits the second into as many VGPRs as the first
/// has.
fn spill(corpus: &Corpus, arch: Arch, shape: u32, asked: u16) -> anyhow::Result<String> {
    let build = |attribute: &str| {
        let mut clang = Command::new("clang-22");
        clang.args("-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O3 -S -w -o -".split(' '));
        clang.args([
            format!("-mcpu={}", arch.name()),
            format!("-DT={shape}"),
            format!("-Damdgpu_num_vgpr(count)={attribute}"),
        ]);
        output_of(clang.arg(corpus.directory.join("src/spills.cl")))
    };
    let limited = read(build(&format!("amdgpu_num_vgpr({asked})"))?)?;
    let llvm = kernel_of(&limited)?;
    let (reference_result, vgprs) =
        (scratch_accesses(llvm), llvm.resources.map_or(0, |resources| resources.next_free_vgpr));
    let (own_result, microseconds) = fit(build("")?, vgprs)?;
    let figure =
        format!("{vgprs} VGPRs, {own_result} scratch accesses in the loop (LLVM {reference_result})");
    ensure!(own_result <= reference_result, "{figure}");
    Ok(format!("{figure}  {microseconds:.1} us an instruction"))
}

/// Returns the scratch accesses in the kernel's loop, and the time taken.
fn fit(text: Vec<u8>, vgprs: u16) -> anyhow::Result<(usize, f64)> {
    let Allocated { module, microseconds } =
        allocate(text, Limits { vgprs: Some(vgprs), ..Limits::default() })?;
    let kernel = kernel_of(&module)?;
    ensure!(
        kernel.resources.is_some_and(|resources| resources.next_free_vgpr <= vgprs),
        "the limit is not met"
    );
    Ok((scratch_accesses(kernel), microseconds))
}

struct Allocated {
    module: Module,
    /// For each instruction of the input.
    microseconds: f64,
}

fn allocate(text: Vec<u8>, limits: Limits) -> anyhow::Result<Allocated> {
    let input = read(text)?;
    let mut module = input.clone();
    let optimized =
        wavesmith::optimize(&mut module, &OptimizeOptions { limits, ..OptimizeOptions::level(2) })
            .map_err(first)?;
    ensure!(optimized.warnings.is_empty(), "{}", first(optimized.warnings));
    let module = read(wavesmith::write(&module, &WriteOptions::default()))?;
    let hazards = wavesmith::check(&module, |_| true).into_iter().map(|hazard| hazard.diagnostic);
    let errors: Vec<Diagnostic> = hazards.filter(|hazard| hazard.severity == Severity::Error).collect();
    ensure!(errors.is_empty(), "{}", first(errors));
    for kernel in input.functions.iter().filter(|function| function.resources.is_some()) {
        let proof = wavesmith::verify(
            &input,
            &module,
            &VerifyOptions { only: Some(kernel.name.clone()), ..VerifyOptions::default() },
        );
        ensure!(proof.is_equivalent(), "{}", first(proof.diagnostics));
    }
    let time = optimized
        .times
        .iter()
        .find(|(stage, _)| *stage == ALLOCATE)
        .map_or(0.0, |(_, time)| time.as_secs_f64());
    let instructions = input
        .functions
        .iter()
        .filter(|function| function.resources.is_some())
        .map(|function| function.code.len());
    Ok(Allocated { module, microseconds: time * 1e6 / instructions.sum::<usize>() as f64 })
}

fn read(text: Vec<u8>) -> anyhow::Result<Module> {
    wavesmith::read("kernel.s", text, &ReadOptions { virtual_registers: true, ..ReadOptions::default() })
        .map_err(first)
}

fn first(diagnostics: Vec<Diagnostic>) -> anyhow::Error {
    anyhow!("{}", diagnostics.first().map(|first| wavesmith::render(first).to_string()).unwrap_or_default())
}

fn kernel_of(module: &Module) -> anyhow::Result<&Function> {
    module.functions.iter().find(|function| function.resources.is_some()).context("it holds no kernel")
}

fn pairs(function: &Function) -> usize {
    function.code.iter().filter(|inst| inst.is(Traits::DUAL)).count()
}

fn bank_switches(function: &Function) -> usize {
    in_longest_loop(function)
        .iter()
        .filter(|inst| inst.opcode.sync_kind() == Some(SyncKind::SetBanks))
        .count()
}

fn scratch_accesses(function: &Function) -> usize {
    let accesses = in_longest_loop(function).iter().filter_map(|inst| inst.memory());
    accesses.filter(|memory| memory.reads | memory.writes == Spaces::SCRATCH).count()
}

fn in_longest_loop(function: &Function) -> &[wavesmith_ir::Inst] {
    let loops = Flow::new(function).innermost_loops().into_iter();
    let positions =
        loops.map(|found| function.block(found.first).range().start..function.block(found.last).range().end);
    &function.code[positions.max_by_key(ExactSizeIterator::len).unwrap_or(0..0)]
}
