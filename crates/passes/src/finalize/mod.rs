//! Derives every sync instruction that an order needs, and turns the result back into a function.
//!
//! Each step only adds instructions, and added distance never opens a hazard, so one run of each is a fixed
//! point.

mod banks;
mod branches;
mod clauses;
mod delays;
mod emit;
mod padding;
mod positions;
mod prefixes;
mod resources;
mod sgpr_hazards;
mod waits;

use wavesmith_ir::Function;
use wavesmith_isa::Counter;

use crate::body::Body;
use crate::layout::{Layout, Sequence};
pub(crate) use banks::add_bank_switches;
pub(crate) use branches::may_interrupt;
pub(crate) use emit::emit_bare;
pub(crate) use padding::{Spacers, add_padding};
pub(crate) use resources::{ACCUMULATOR_ALIGNMENT, Usage, covering_resources};

/// Adds the sync instructions that correctness needs, which are also the ones that take time.
pub(crate) fn fill_gaps(body: &mut Body, sequence: Sequence) -> Layout {
    let mut layout = Layout::without_sync_insts(sequence);
    waits::add_waits(body, &mut layout);
    let derives = body.rebuild.derives;
    if derives.waits.contains(Counter::SaSdst) {
        sgpr_hazards::add_waits(body, &mut layout);
    }
    if derives.bank_switches {
        add_bank_switches(body, &mut layout);
    }
    // Two waits that merge give less distance, so they do so before the padding counts them.
    prefixes::hoist_sync_insts(body, &mut layout);
    if derives.nops {
        add_padding(body, &mut layout, Spacers::AllSyncInsts);
        prefixes::hoist_sync_insts(body, &mut layout);
    }
    match padding::with_self_moves(body, &layout) {
        // A move has registers, so it may need waits and banks of its own.
        Some(sequence) => fill_gaps(body, sequence),
        None => layout,
    }
}

/// Adds the hints and writes out the instructions.
pub(crate) fn emit(body: &Body, mut layout: Layout, explain: bool) -> Function {
    if body.rebuild.derives.clauses {
        clauses::add_clauses(body, &mut layout);
    }
    if body.rebuild.derives.delays {
        delays::add_delay_hints(body, &mut layout);
    }
    let resources = covering_resources(body, &layout.sequence);
    let mut function = emit::instructions(body, layout, explain);
    function.resources = resources;
    settle_positions(body.input, &mut function);
    function
}

/// Repairs what counts instructions or bytes, now that `function` has grown out of `input`.
pub(crate) fn settle_positions(input: &Function, function: &mut Function) {
    clauses::cut_interrupted(function);
    positions::pad_to_preload_entry(function);
    branches::relax(function);
    positions::update_relative_addends(input, function);
}
