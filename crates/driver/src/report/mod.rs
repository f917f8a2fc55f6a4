//! The resource usage and the stalls of a module's functions. All cycle counts are modelled.
//!
//! A [`Report`] prints as text and serializes as JSON; [`html`] draws it.

mod page;
mod resources;
mod stalls;
mod text;

use serde::Serialize;
use wavesmith_check::Prepared;
use wavesmith_ir::{Function, FunctionKind, Module};
use wavesmith_timing::Listing;

pub use page::html;
pub use resources::{Occupancy, Registers, Resources};
pub use stalls::{Cause, Place, Region, Stall};

/// The figures of one module. It displays as text, and serializes as `--format json` shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The name of the input.
    pub file: String,
    /// The name of the member, if the input is an offload bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Such as `gfx942`.
    pub arch: &'static str,
    /// 32 or 64 lanes.
    pub wave_size: u32,
    /// In source order.
    pub functions: Vec<FunctionReport>,
}

/// The figures of one function.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionReport {
    /// Its first label, or else the name of its section.
    pub name: String,
    /// `kernel`, `function` or `fragment`.
    pub kind: &'static str,
    /// All of them, with waits and nops.
    pub instructions: usize,
    /// The size of its instructions.
    pub code_bytes: u32,
    /// Why the function was not analysed.
    pub not_analysed: Option<String>,
    /// Absent if it was not analysed.
    #[serde(flatten)]
    pub resources: Option<Resources>,
    /// The innermost loops, in source order.
    pub loops: Vec<Region>,
    /// Every instruction once, in source order.
    pub single_pass: Option<Region>,
    /// Its index among the module's functions.
    #[serde(skip)]
    index: usize,
}

impl Report {
    /// Reports on the functions that `selects` picks.
    pub fn of(module: &Module, selects: impl Fn(&Function) -> bool) -> Report {
        let selected = (0..module.functions.len()).filter(|&index| selects(&module.functions[index]));
        let sizes: std::collections::HashMap<&str, u32> = module.iter_workgroup_sizes().collect();
        let report = |index: usize| {
            FunctionReport::from_function(module, index, sizes.get(&*module.functions[index].name).copied())
        };
        Report {
            file: module.name().to_owned(),
            member: module.source.member.as_ref().map(|member| member.name.clone()),
            arch: module.target.arch.name(),
            wave_size: 32 * u32::from(module.target.wave.mask_words()),
            functions: selected.map(report).collect(),
        }
    }
}

impl FunctionReport {
    fn from_function(module: &Module, index: usize, workgroup_size: Option<u32>) -> FunctionReport {
        let function = &module.functions[index];
        let mut report = FunctionReport {
            name: function.name.clone(),
            kind: match function.kind {
                FunctionKind::Kernel => "kernel",
                FunctionKind::Callable => "function",
                FunctionKind::Fragment => "fragment",
            },
            instructions: function.code.len(),
            code_bytes: wavesmith_passes::code_size(function),
            not_analysed: function.opaque.as_ref().map(|(_, reason)| reason.clone()),
            resources: None,
            loops: Vec::new(),
            single_pass: None,
            index,
        };
        if function.has_virtual_registers() {
            report.not_analysed =
                Some("its registers are virtual; report on what `opt` makes of it".to_owned());
        }
        if report.not_analysed.is_none() {
            let prepared = Prepared::new(function);
            let listing = create_timing_input(&prepared);
            let labels = stalls::get_block_labels(module, function);
            for found in prepared.flow.innermost_loops() {
                let trace = listing.trace_loop(found.positions(function));
                report.loops.push(Region::from_trace(module, function, labels[found.first.index()], trace));
            }
            report.single_pass = (!function.code.is_empty())
                .then(|| Region::from_trace(module, function, None, listing.trace_once()));
            report.resources = Some(Resources::from_function(module, index, &prepared, workgroup_size));
        }
        report
    }
}

pub(crate) fn create_timing_input<'a>(prepared: &'a Prepared) -> Listing<'a> {
    Listing {
        code: &prepared.code,
        accesses: &prepared.accesses,
        subtarget: prepared.function.target.subtarget(),
    }
}
