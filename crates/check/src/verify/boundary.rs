//! Compares what the rest of a module requires of a function: its layout, and its code after an unknown entry.

use wavesmith_ir::{BlockId, Flow, Function, Inst, Module};
use wavesmith_isa::{Control, SyncKind};

use super::{AFTER, BEFORE, BOTH, Difference, ProofOptions};
use crate::boundaries::find_reachable_blocks;
use crate::launch::get_start_offset;
use crate::{Boundary, Prepared};

/// Fails if the function changed or moved although `boundary` fixes its layout.
pub(super) fn compare_layouts(
    modules: [&Module; 2],
    indices: [usize; 2],
    boundary: &Boundary,
) -> Result<(), Difference> {
    if boundary.fixed_layout.is_none() {
        return Ok(());
    }
    let code = BOTH.map(|side| &modules[side].functions[indices[side]].code);
    let get_offset = |side: usize, inst: &Inst| {
        let offset = modules[side].source.statement(inst.origin.source()?).offset;
        offset.checked_sub(get_start_offset(modules[side], indices[side]))
    };
    let is_unchanged = |position: usize| match code.map(|code| code.get(position)) {
        [Some(before), Some(after)] if before.has_reference() || after.has_reference() => {
            before.opcode == after.opcode && get_offset(BEFORE, before) == get_offset(AFTER, after)
        }
        [Some(before), Some(after)] => {
            (before.opcode, before.operands) == (after.opcode, after.operands)
                && before.wait() == after.wait()
                && (before.opcode.sync_kind().is_some()
                    || get_offset(BEFORE, before) == get_offset(AFTER, after))
        }
        _ => false,
    };
    let has_moved = boundary.has_unknown_offset
        && get_start_offset(modules[BEFORE], indices[BEFORE])
            != get_start_offset(modules[AFTER], indices[AFTER]);
    match (0..code[BEFORE].len().max(code[AFTER].len()))
        .find(|&position| has_moved || !is_unchanged(position))
    {
        Some(position) => Err(Difference::inconclusive(
            [Some(position); 2],
            "the program observes byte offsets in this code, and the code changed or moved",
        )),
        None => Ok(()),
    }
}

/// Fails unless the second function keeps every instruction that an unknown entry reaches, and every wait that no
/// known path reaches. It may add waits and nops.
pub fn compare_unknown_entries(
    functions: [&Prepared; 2],
    boundaries: [&Boundary; 2],
    options: &ProofOptions,
) -> Result<(), Difference> {
    let reached = BOTH.map(|side| boundaries[side].find_externally_reached_blocks(functions[side].function));
    let is_kept = |inst: &Inst| match inst.opcode.sync_kind() {
        Some(kind) => matches!(kind, SyncKind::Wait | SyncKind::ScalarNop | SyncKind::VectorNop),
        None => inst.opcode.control() == Control::Continue,
    };
    let positions = BOTH.map(|side| collect_positions(functions[side], &reached[side], is_kept));
    compare_sequences(
        functions,
        positions,
        "unknown code can enter before this instruction, so it must be unchanged",
    )?;
    if options.relax_waits || functions[AFTER].flow.entries().len() <= 1 {
        return Ok(());
    }
    let unreachable = functions.map(|prepared| find_unreachable_blocks(prepared.function, &prepared.flow));
    // Unreachable code may be deleted as a whole.
    if collect_positions(functions[AFTER], &unreachable[AFTER], |inst| inst.opcode.sync_kind().is_none())
        .is_empty()
    {
        return Ok(());
    }
    let waits =
        BOTH.map(|side| collect_positions(functions[side], &unreachable[side], |inst| inst.wait().is_some()));
    compare_sequences(
        functions,
        waits,
        "no known path reaches this wait, so the loads in flight are unknown and it must be unchanged",
    )
}

/// By block: whether no path from the entry or the preload entry reaches it.
pub fn find_unreachable_blocks(function: &Function, flow: &Flow) -> Vec<bool> {
    let roots = [BlockId::ENTRY].into_iter().chain(function.preload_entry()).collect();
    find_reachable_blocks(function, flow, roots).into_iter().map(|is_reachable| !is_reachable).collect()
}

fn collect_positions(
    prepared: &Prepared,
    selected_blocks: &[bool],
    is_selected: impl Fn(&Inst) -> bool,
) -> Vec<usize> {
    let blocks =
        prepared.function.blocks.iter().zip(selected_blocks).filter(|&(_, &is_selected)| is_selected);
    blocks
        .flat_map(|(block, _)| block.range())
        .filter(|&position| is_selected(&prepared.code[position]))
        .collect()
}

/// Fails unless the second sequence is the first, with more or stricter waits and nops.
fn compare_sequences(
    functions: [&Prepared; 2],
    positions: [Vec<usize>; 2],
    message: &'static str,
) -> Result<(), Difference> {
    let [expected_positions, actual_positions] = positions;
    let mut actual_positions = actual_positions.into_iter();
    for expected_position in expected_positions {
        let expected = &functions[BEFORE].code[expected_position];
        let is_match = |position: usize| {
            let actual = &functions[AFTER].code[position];
            match expected.wait().zip(actual.wait()) {
                Some((expected, actual)) => actual.implies(expected),
                None => (expected.opcode, expected.operands) == (actual.opcode, actual.operands),
            }
        };
        let is_added_sync_inst =
            |position: usize| functions[AFTER].code[position].opcode.sync_kind().is_some();
        let found = actual_positions.find(|&position| is_match(position) || !is_added_sync_inst(position));
        if !found.is_some_and(is_match) {
            return Err(Difference::inconclusive([Some(expected_position), found], message));
        }
    }
    Ok(())
}
