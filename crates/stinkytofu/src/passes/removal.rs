//! Deletes instructions outside pinned regions.

use wavesmith_ir::Function;
use wavesmith_isa::{Counters, Instruction, SyncKind, Wait};
use wavesmith_passes::{SyncKinds, edit};

/// Deletes the waits, nops and hints of these kinds. A wait keeps its other counters.
pub(crate) fn remove_kinds(function: &Function, kinds: SyncKinds) -> Function {
    edit::filter_map(function, |_, inst| {
        match inst.wait().filter(|_| inst.opcode.sync_kind() == Some(SyncKind::Wait)) {
            Some(wait) if wait.counters().intersects(kinds.waits) => {
                remove_counters(function, wait, kinds.waits)
            }
            Some(_) => Some(*inst),
            None => (!kinds.cover(&inst)).then_some(*inst),
        }
    })
}

fn remove_counters(function: &Function, wait: Wait, removed: Counters) -> Option<Instruction> {
    let mut rest = None;
    removed
        .iter()
        .fold(wait, Wait::without)
        .for_each_instruction(function.target.arch, |wait| rest = Some(wait));
    rest
}

pub(crate) fn remove_instructions(
    function: &Function,
    is_removed: impl Fn(&Instruction) -> bool,
) -> Function {
    edit::filter_map(function, |_, inst| (!is_removed(&inst)).then_some(*inst))
}
