//! A code region in the cycle model: its cycles, their lower bound, and its stalls with their locations.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use wavesmith_asm::format_instruction;
use wavesmith_ir::{Function, Module, StatementKind};
use wavesmith_isa::{SyncKind, Traits};
use wavesmith_timing::{self as timing, Step, Trace};

const TOP_STALLS: usize = 10;

/// A loop or a whole function, as the cycle model runs it.
#[derive(Clone, Debug, Serialize)]
pub struct Region {
    /// The label at its start.
    pub label: Option<String>,
    /// Of its first instruction.
    pub line: u32,
    /// Of its last instruction.
    pub last_line: u32,
    /// Those that do work: no waits, nops, hints or bank switches.
    pub instructions: u32,
    /// For a loop, of one iteration in its steady state.
    pub modelled_cycles: u32,
    /// The lower bound on the cycles of any schedule: the larger of `instructions` and `matrix_cycles`.
    pub floor: u32,
    /// The cycles for which the matrix unit is busy, and their share of all.
    pub matrix_cycles: u32,
    /// From 0 to 1.
    pub matrix_use: f64,
    /// The cycles in which no work issues.
    pub lost_cycles: BTreeMap<Cause, u32>,
    /// The longest. If the matrix unit sets the lower bound, stalls on it come last.
    pub stalls: Vec<Stall>,
    #[serde(skip)]
    pub(super) trace: Trace,
}

/// An interval in which no work issues.
#[derive(Clone, Debug, Serialize)]
pub struct Stall {
    /// How long it lasts.
    pub modelled_cycles: u32,
    /// The kind of result or resource that it waits for.
    pub cause: Cause,
    /// The register or the counter that it waits for.
    pub waits_for: Option<String>,
    /// The stalled instruction.
    #[serde(flatten)]
    pub place: Place,
    /// The instruction that it waits for.
    pub producer: Option<Place>,
    #[serde(skip)]
    pub(super) position: usize,
}

/// Why cycles are lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A vector memory access.
    Memory,
    /// An LDS access.
    Lds,
    /// A scalar memory access.
    ScalarMemory,
    /// The result of a vector or a scalar operation.
    AluResult,
    /// The result of a matrix operation.
    MatrixResult,
    /// The matrix unit is still busy.
    MatrixUnit,
    /// Nops that keep instructions apart.
    Padding,
    /// The issue cycles of waits that had nothing to wait for, and of bank switches.
    Overhead,
    /// Any other limit of the model on how fast instructions issue.
    Issue,
}

/// An instruction in the input.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Place {
    /// The input, or a file that it includes.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// In a code object, where `line` is that of its disassembly.
    pub address: Option<u64>,
    /// Its text.
    pub instruction: String,
}

impl Region {
    pub(super) fn from_trace(
        module: &Module,
        function: &Function,
        label: Option<&str>,
        trace: Trace,
    ) -> Region {
        let mut lost_cycles = BTreeMap::new();
        let mut stalled: Vec<(usize, Step, Cause)> = Vec::new();
        for (position, step) in trace.positions.clone().zip(&trace.steps) {
            if let Some(cause) = Cause::from_step(function, step) {
                *lost_cycles.entry(cause).or_default() += step.lost;
                match stalled.last_mut() {
                    // Consecutive nops are one stall.
                    Some((_, run, Cause::Padding))
                        if cause == Cause::Padding && run.reached + run.lost == step.reached =>
                    {
                        run.lost += step.lost
                    }
                    _ => stalled.push((position, *step, cause)),
                }
            }
        }
        let is_expected = |cause| cause == Cause::MatrixUnit && trace.matrix_busy >= trace.work;
        stalled.sort_by_key(|&(_, step, cause)| (is_expected(cause), Reverse(step.lost)));
        let stall = |&(position, ref step, cause): &(usize, Step, Cause)| Stall {
            modelled_cycles: step.lost,
            cause,
            waits_for: get_awaited_name(function, step),
            place: Place::from_position(module, function, position),
            producer: step.producer.map(|producer| Place::from_position(module, function, producer as usize)),
            position,
        };
        let mut lines = function.code[trace.positions.clone()].iter().filter_map(|inst| inst.origin.source());
        let (first, last) = (lines.next(), lines.next_back());
        let line = |source: Option<_>| source.map_or(0, |source| module.file_and_line(source).1);
        Region {
            label: label.map(str::to_owned),
            line: line(first),
            last_line: line(last.or(first)),
            instructions: trace.work,
            modelled_cycles: trace.cycles,
            floor: trace.floor(),
            matrix_cycles: trace.matrix_busy,
            matrix_use: (1e3 * f64::from(trace.matrix_busy) / f64::from(trace.cycles.max(1)))
                .round()
                .min(1e3)
                / 1e3,
            lost_cycles,
            stalls: stalled.iter().take(TOP_STALLS).map(stall).collect(),
            trace,
        }
    }
}

impl Cause {
    pub(super) const ALL: [Cause; 9] = {
        use Cause::*;
        [Memory, Lds, ScalarMemory, AluResult, MatrixResult, MatrixUnit, Padding, Overhead, Issue]
    };

    /// A stall is attributed to the kind of instruction that it waits for.
    pub(super) fn from_step(function: &Function, step: &Step) -> Option<Cause> {
        let producer = step.producer.map(|position| &function.code[position as usize]);
        Some(match (step.cause?, producer) {
            (timing::Cause::MatrixUnit, _) => Cause::MatrixUnit,
            (timing::Cause::SyncKind(SyncKind::ScalarNop | SyncKind::VectorNop), _) => Cause::Padding,
            (timing::Cause::SyncKind(_), _) => Cause::Overhead,
            (timing::Cause::Issue, _) | (_, None) => Cause::Issue,
            (_, Some(producer)) if producer.is(Traits::MATRIX) => Cause::MatrixResult,
            (_, Some(producer)) if producer.is(Traits::DS) => Cause::Lds,
            (_, Some(producer)) if producer.is(Traits::VMEM) => Cause::Memory,
            (_, Some(producer)) if producer.is(Traits::SMEM | Traits::MESSAGE) => Cause::ScalarMemory,
            _ => Cause::AluResult,
        })
    }

    /// In words, as the report shows it.
    pub fn description(self) -> &'static str {
        match self {
            Cause::Memory => "memory latency",
            Cause::Lds => "LDS latency",
            Cause::ScalarMemory => "scalar memory latency",
            Cause::AluResult => "ALU latency",
            Cause::MatrixResult => "matrix result",
            Cause::MatrixUnit => "matrix unit busy",
            Cause::Padding => "hazard padding",
            Cause::Overhead => "waits and bank switches",
            Cause::Issue => "issue limit",
        }
    }
}

impl Place {
    fn from_position(module: &Module, function: &Function, position: usize) -> Place {
        let instruction = get_instruction_text(module, function, position);
        let Some(source) = function.code[position].origin.source() else {
            return Place { file: module.name().to_owned(), instruction, ..Place::default() };
        };
        let span = module.locate(source);
        Place {
            file: span.file,
            line: span.line,
            address: span.address.map(|(_, address)| address),
            instruction,
        }
    }
}

/// The source text, unless the instruction was inserted or decoded from data.
pub(super) fn get_instruction_text(module: &Module, function: &Function, position: usize) -> String {
    let inst = &function.code[position];
    match inst
        .origin
        .source()
        .filter(|&source| module.source.statement(source).kind == StatementKind::Instruction)
    {
        Some(source) => String::from_utf8_lossy(module.source.statement_text(source))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        None => format_instruction(inst, function.target),
    }
}

pub(super) fn get_awaited_name(function: &Function, step: &Step) -> Option<String> {
    match step.cause? {
        timing::Cause::Operand(unit) => Some(unit.to_string()),
        timing::Cause::Counter(counter) => {
            Some(function.target.subtarget().counter(counter)?.name.to_owned())
        }
        _ => None,
    }
}

/// A name for each block that has one.
pub(super) fn get_block_labels<'a>(module: &'a Module, function: &Function) -> Vec<Option<&'a str>> {
    let mut labels = vec![None; function.blocks.len()];
    for label in &function.labels {
        let name = label.symbol.map(|symbol| module.symbol_name(symbol)).filter(|name| !name.is_empty());
        labels[label.block.index()] = name.or(labels[label.block.index()]);
    }
    labels
}
