//! Single steps of the pipeline, run as asked: nothing else is rebuilt, and nothing is checked or proved.
//!
//! Pinned blocks stay exactly as they are, but for the bank switches that high VGPRs need.

use wavesmith_ir::Function;

use crate::cleanup::moves::{self, Sources};
use crate::cleanup::peephole;
use crate::layout::Gap;
use crate::pipeline::Work;
use crate::registry::{Properties, Run};
use crate::sync_kinds::Rebuild;
use crate::{Fault, Pass, SyncKinds, finalize};

pub fn run(function: &Function, pass: &Pass) -> Result<Function, Fault> {
    match pass.run {
        Run::Raised(run) => transform(function, !pass.has(Properties::REWRITES), run),
        Run::Finished(run) => Ok(run(function.clone())),
    }
}

/// Copy propagation that rewrites every reader it can, whether or not a move goes.
pub fn propagate_copies(function: &Function) -> Result<Function, Fault> {
    transform(function, false, |work| {
        moves::remove_redundant(work);
        moves::propagate(work, Sources::SameFile, true);
    })
}

/// Forwards constants into their readers and folds them, which may change the last bit of a result.
pub fn fold_constants(function: &Function) -> Result<Function, Fault> {
    transform(function, false, |work| {
        moves::propagate(work, Sources::Any, false);
        peephole::fold_constants(work);
    })
}

/// Code that lacked no sync instruction lacks none afterwards. Other code gets no kind of sync instruction that it did
/// not have.
fn transform(function: &Function, reorders: bool, run: impl FnOnce(&mut Work)) -> Result<Function, Fault> {
    let used = SyncKinds::used_by(function);
    let hints = SyncKinds { clauses: used.clauses, delays: used.delays, ..SyncKinds::NONE };
    let strips = if reorders { used } else { hints };
    let is_complete = insert(function, SyncKinds::NEEDED)?.code.len() == function.code.len();
    let derives =
        strips.or(if is_complete { SyncKinds::NEEDED } else { with_banks(function, SyncKinds::NONE) });
    let mut work = Work::raise(function, false, Rebuild::new(strips, SyncKinds::ALL))?;
    let raised = work.sequence().ops.clone();
    run(&mut work);
    let sequence = work.sequence().clone();
    if sequence.ops == raised {
        return Ok(function.clone());
    }
    work.body.rebuild.derives = derives;
    let layout = finalize::fill_gaps(&mut work.body, sequence);
    Ok(finalize::emit(&work.body, layout, false))
}

/// Registers that raise gave their true numbers need their bank switches.
fn with_banks(function: &Function, kinds: SyncKinds) -> SyncKinds {
    SyncKinds { bank_switches: kinds.bank_switches || SyncKinds::used_by(function).bank_switches, ..kinds }
}

/// Adds the missing sync instructions of these kinds. Hints are positional, so those of these kinds are all rebuilt.
pub fn insert(function: &Function, kinds: SyncKinds) -> Result<Function, Fault> {
    insert_in_mode(function, kinds, false)
}

/// [`insert`], for code that may start with expert scheduling mode on.
pub fn insert_in_mode(
    function: &Function,
    kinds: SyncKinds,
    starts_in_expert_mode: bool,
) -> Result<Function, Fault> {
    let strips = SyncKinds { clauses: kinds.clauses, delays: kinds.delays, ..SyncKinds::NONE };
    let rebuild = Rebuild { strips, derives: with_banks(function, kinds), starts_in_expert_mode };
    let mut work = Work::raise(function, false, rebuild)?;
    let mut layout = work.take_layout();
    for block in function.block_ids().filter(|&block| function.block(block).pinned) {
        for gap in &mut layout.gaps[layout.sequence.range(block)] {
            *gap = Gap { bank_switch: gap.bank_switch, ..Gap::EMPTY };
        }
    }
    Ok(finalize::emit(&work.body, layout, false))
}

/// Derives the fewest bank switches, for the banks that the input has at the top of each block.
pub fn rebuild_banks(function: &Function) -> Result<Function, Fault> {
    strip_banks(function, SyncKinds::BANK_SWITCHES)
}

/// Gives every VGPR its true number. A switch that stayed would change their meaning, so pinned blocks lose
/// their switches too.
pub fn fold_banks(function: &Function) -> Result<Function, Fault> {
    let mut unpinned = function.clone();
    unpinned.blocks.iter_mut().for_each(|block| block.pinned = false);
    let mut folded = strip_banks(&unpinned, SyncKinds::NONE)?;
    folded.blocks.iter_mut().zip(&function.blocks).for_each(|(new, old)| new.pinned = old.pinned);
    Ok(folded)
}

fn strip_banks(function: &Function, derives: SyncKinds) -> Result<Function, Fault> {
    let mut work = Work::raise(function, false, Rebuild::new(SyncKinds::BANK_SWITCHES, derives))?;
    let layout = work.take_layout();
    Ok(finalize::emit(&work.body, layout, false))
}
