//! The project's own tools: `cargo xtask --help`.

mod allocation;
mod bench;
mod compare_isa;
mod hazards;
mod isa;
mod litmus;
mod mlir;
mod objects;
mod occupancy;
mod programs;
mod proofs;
mod python;
mod schedules;
mod stir;
mod tools;
mod xml;

use clap::Parser;

/// Regenerates tables, compares Wavesmith with LLVM and runs benchmarks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the Rust tests, then the Python tests
    Test,
    /// Check the Python code's formatting, lints and types
    LintPython,
    /// Compile the corpus's Triton kernels with Wavesmith enabled; $PYTHON must have Triton
    CompareTriton(tools::Corpus),
    /// Measure each command and each Python call beside LLVM 22
    Bench(bench::Arguments),
    /// Allocate the corpus's registers anew, and compare the counts and spills with LLVM's
    CompareAllocation(allocation::Arguments),
    /// Measure the passes' output by the corpus's cycle model and by LLVM's assembler
    CompareSchedules(schedules::Arguments),
    /// Check the compiled corpus, and each mutant of it that lacks a wait or a nop
    CompareHazards(hazards::Arguments),
    /// Compare the instruction parser, printer, encoder and decoder with LLVM 22
    CompareIsa(compare_isa::Arguments),
    /// Compare our code objects with those of LLVM's assembler and linker, and disassemble LLVM's
    CompareObjects(objects::Arguments),
    /// Check that -O0 keeps the text, that --canonical keeps the bytes, and that LLVM reads the language as we do
    CompareText(objects::Arguments),
    /// Compile every memory ordering with llc, and check that opt keeps each sequence
    CompareLitmus,
    /// Compare the operands and effects of every reviewed opcode with AMD's machine-readable ISA
    CompareXml(tools::Corpus),
    /// Compare descriptors, offsets and argument layouts with those of MLIR and LLVM 22
    CompareMlir,
    /// Compare the report's occupancy with LLVM's
    CompareOccupancy(tools::Corpus),
    /// Try the proof on the corpus: on outputs of opt, on variants and on mutants
    CompareProofs(proofs::Arguments),
    /// Take the corpus through .stir and back, and run StinkyTofu's tests
    CompareStir(stir::Arguments),
    /// Run random programs through opt, with the checker and the proof as oracles
    RandomPrograms(programs::Arguments),
    /// Regenerate the instruction tables from the installed LLVM 22
    Isa {
        /// Fail if a committed table differs, and write nothing
        #[arg(long)]
        check: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => python::test(),
        Task::LintPython => python::lint(),
        Task::CompareTriton(corpus) => python::compare_triton(&corpus),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::CompareAllocation(arguments) => allocation::run(&arguments),
        Task::CompareSchedules(arguments) => schedules::run(&arguments),
        Task::CompareHazards(arguments) => hazards::run(&arguments),
        Task::CompareIsa(arguments) => compare_isa::run(&arguments),
        Task::CompareObjects(arguments) => objects::compare_objects(&arguments),
        Task::CompareText(arguments) => objects::compare_text(&arguments),
        Task::CompareLitmus => litmus::run_comparison(),
        Task::CompareXml(corpus) => xml::run_comparison(&corpus),
        Task::CompareMlir => mlir::run(),
        Task::CompareOccupancy(corpus) => occupancy::run(&corpus),
        Task::CompareProofs(arguments) => proofs::run(&arguments),
        Task::CompareStir(arguments) => stir::run(&arguments),
        Task::RandomPrograms(arguments) => programs::run(&arguments),
        Task::Isa { check } => isa::run(check),
    }
}
