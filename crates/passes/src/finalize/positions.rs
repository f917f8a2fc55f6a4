//! Keeps true what counts bytes: the addends after an `s_getpc`, and the offset of a second entry.

use wavesmith_ir::{Function, Inst, Origin, PRELOAD_ENTRY, Reason, Reference, SourceId};
use wavesmith_isa::{Control, Instruction, Traits};

/// Makes up for a prologue that has shrunk. One that grows replaces the nops that follow it.
pub(super) fn pad_to_preload_entry(function: &mut Function) {
    let (Some(entry), Some(target_range)) = (function.preload_entry(), function.get_preload_target_range())
    else {
        return;
    };
    let instruction = Instruction::scalar_nop(function.target.arch, 1);
    let count = PRELOAD_ENTRY.saturating_sub(*target_range.end()) / instruction.size();
    if count == 0 {
        return;
    }
    let nop = Inst { instruction, origin: Origin::inserted(function.reasons.len()) };
    function.reasons.push(Reason::plain("a wave with preloaded arguments starts at byte 256"));
    let top = function.block(entry).range().start;
    function.code.splice(top..top, std::iter::repeat_n(nop, count as usize));
    function.blocks[entry.index()].end += count;
    for block in &mut function.blocks[entry.index() + 1..] {
        (block.start, block.end) = (block.start + count, block.end + count);
    }
}

pub(super) fn update_relative_addends(input: &Function, function: &mut Function) {
    if !function.code.iter().any(|inst| inst.is(Traits::GET_PC)) {
        return;
    }
    let mut old_distances = distances_from_get_pc(input);
    old_distances.sort_unstable_by_key(|distance| distance.source);
    for Distance { source, position, bytes } in distances_from_get_pc(function) {
        let Ok(old) = old_distances.binary_search_by_key(&source, |old| old.source) else { continue };
        let growth = bytes - old_distances[old].bytes;
        if let Some(mut reference) =
            function.reference(&function.code[position]).copied().filter(|_| growth != 0)
            && let Reference::Address { addend, .. } = &mut reference
        {
            *addend += growth;
            function.code[position].set_literal(function.references.len() as u64);
            function.references.push(reference);
        }
    }
}

/// How far an instruction with a position-relative literal is from the `s_getpc` before it.
struct Distance {
    source: Option<SourceId>,
    position: usize,
    bytes: i64,
}

fn distances_from_get_pc(function: &Function) -> Vec<Distance> {
    let mut distances = Vec::new();
    let mut since_get_pc = None;
    for (position, inst) in function.code.iter().enumerate() {
        if inst.is(Traits::GET_PC) {
            since_get_pc = Some(0);
        } else if inst.opcode.control() != Control::Continue {
            since_get_pc = None;
        } else if let Some(bytes) = &mut since_get_pc {
            if function.reference(inst).is_some_and(Reference::is_position_relative) {
                distances.push(Distance { source: inst.origin.source(), position, bytes: *bytes });
            }
            *bytes += i64::from(inst.size());
        }
    }
    distances
}
