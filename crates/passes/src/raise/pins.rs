//! Instructions whose meaning depends on their neighbours.

use std::ops::Range;

use wavesmith_ir::{Flow, Function, Inst, UnitSet};
use wavesmith_isa::{Control, Counter, Counters, Instruction, MemoryAccess, MemoryKind, Traits};

use crate::body::Body;
use crate::dataflow;
use crate::layout::Sequence;

/// Keeps each `s_getpc` and the instructions that add a distance to it together and in order.
pub(super) fn pin_position_dependent(body: &mut Body, sequence: &Sequence) {
    let mut unpinned_from = None;
    for (index, &id) in sequence.ops.iter().enumerate() {
        if body[id].is(Traits::GET_PC) {
            unpinned_from = Some(index);
        } else if let Some(first) = unpinned_from {
            let inst = body.inst(id);
            if inst.opcode.control() != Control::Continue {
                unpinned_from = None;
            } else if body.input.reference(inst).is_some_and(|reference| reference.is_position_relative()) {
                sequence.ops[first..=index].iter().for_each(|&id| body.pin(id));
                unpinned_from = Some(index);
            }
        }
    }
}

/// While indexing is on, operands are not the registers that they name, so their order is all that is known.
pub(super) fn pin_indexed(body: &mut Body, sequence: &Sequence) {
    let mut is_on = false;
    for &id in &sequence.ops {
        if body[id].is(Traits::INDEXED) {
            is_on = body.inst(id).opcode.index_mode().unwrap_or(is_on);
        } else if is_on {
            body.pin(id);
        }
    }
}

/// Keeps a scale prefix with its matrix instruction, and a table lookup with the VALU instruction that the input
/// put after it, since it is not public which instructions clear that hazard.
pub(super) fn pin_required_followers(body: &mut Body, sequence: &Sequence) {
    /// LLVM may save and set EXEC before the follower.
    const MAX_DISTANCE: usize = 4;
    let leaders = Traits::MATRIX_PREFIX | Traits::TABLE_LOOKUP;
    if !body.hidden_state.traits.intersects(leaders) {
        return;
    }
    for (index, &id) in sequence.ops.iter().enumerate() {
        if !body[id].is(leaders) {
            continue;
        }
        let following = &sequence.ops[index + 1..];
        let distance = following.iter().take(MAX_DISTANCE).position(|&next| body[next].is(Traits::VALU));
        sequence.ops[index..=index + distance.map_or(0, |distance| distance + 1)]
            .iter()
            .for_each(|&id| body.pin(id));
        // No switch fits between the two halves of one instruction.
        if let Some(&matrix) = following.first().filter(|_| body[id].is(Traits::MATRIX_PREFIX)) {
            body.op_mut(id).banks = body[id].banks.or(body[matrix].banks);
        }
    }
}

/// The sorted positions of the `xcnt` waits that may guard the sources of an async or tensor copy. LLVM emits none
/// and AMD's emulator asks for them, so they are neither derived nor removed.
pub(super) fn find_copy_source_waits(function: &Function) -> Vec<usize> {
    let subtarget = function.target.subtarget();
    let is_copy = |inst: &Inst| {
        inst.is(Traits::VMEM) && subtarget.counters_raised_by(inst.events()).intersects(Counters::COPIES)
    };
    if subtarget.counter(Counter::X).is_none() || !function.code.iter().any(is_copy) {
        return Vec::new();
    }
    // Bank switches are not folded in yet, which can only add matches.
    let mut sources = UnitSet::default();
    for copy in function.code.iter().filter(|inst| is_copy(inst)) {
        copy.registers().for_each(|(_, register)| sources.insert(register.units()));
    }
    let overwrites_source = |inst: &Inst| {
        let mut overwrites = false;
        inst.for_each_access(function.target, |access| {
            overwrites |= access.mode.writes() && sources.intersects(access.units)
        });
        overwrites
    };
    let is_guard = |&position: &usize| {
        let following = function.code[position + 1..].iter().take_while(|inst| {
            inst.wait().is_none_or(|wait| wait.get(Counter::X).is_none()) && !inst.is(Traits::VMEM)
        });
        function.code[position].wait().is_some_and(|wait| wait.get(Counter::X).is_some())
            && following.into_iter().any(overwrites_source)
    };
    (0..function.code.len()).filter(is_guard).collect()
}

/// A reuse flag speaks of the matrix instruction before or after its own, so all three stay as they are.
pub(super) fn pin_matrix_reuse(body: &mut Body, sequence: &Sequence) {
    let mut previous: Option<(usize, bool)> = None;
    for (index, &id) in sequence.ops.iter().enumerate() {
        if !body[id].is(Traits::MATRIX) {
            continue;
        }
        let reuses = body.inst(id).reuses_matrix();
        let first = previous.filter(|&(_, reused)| reuses || reused).map(|(first, _)| first);
        if let Some(first) = first.or(reuses.then_some(index)) {
            sequence.ops[first..=index].iter().for_each(|&id| body.pin(id));
        }
        previous = Some((index, reuses));
    }
}

/// Where the function has LLVM's entry prologue, which its assembler looks for.
pub(super) fn entry_prologue(function: &Function) -> Range<usize> {
    /// Only the setting of modes comes before it.
    const LATEST_START: usize = 4;
    let start = Instruction::entry_prologue(function.target.arch).and_then(|prologue| {
        let mut starts = function.code.windows(prologue.len()).take(LATEST_START);
        starts.position(|code| code.iter().map(|inst| &inst.instruction).eq(&prologue))
    });
    start.map_or(0..0, |start| start..start + 3)
}

/// Where copies share their counter with loads: enough of the input's waits on it that each copy which reached
/// one before an LDS access still does. They say that the input looks after the copies, so they stay even if
/// they complete nothing. Sorted.
pub(super) fn waits_for_copies(function: &Function, flow: &Flow) -> Vec<usize> {
    let code = &function.code;
    let is_copy = |inst: &Inst| inst.memory().is_some_and(|memory| memory.kind == MemoryKind::CopyToLds);
    if function.target.subtarget().counter(Counter::Async).is_some() || !code.iter().any(is_copy) {
        return Vec::new();
    }
    let touches_lds = |inst: &Inst| inst.memory().is_some_and(MemoryAccess::touches_lds);
    let reaches_lds =
        dataflow::reaches(flow, |block| function.block_code(block).iter().any(touches_lds), |_| true);
    let mut follows_copy = vec![false; function.blocks.len()];
    for block in function.block_ids().filter(|&block| function.block_code(block).iter().any(is_copy)) {
        dataflow::flood(&mut follows_copy, block, |block| flow.successors(block));
    }
    let (mut waits, mut reaches_kept) = (Vec::new(), vec![false; function.blocks.len()]);
    for block in function.block_ids().rev() {
        let inside = function.block_code(block);
        let first = if follows_copy[block.index()] { Some(0) } else { inside.iter().position(is_copy) };
        let end = if reaches_lds[block.index()] {
            Some(inside.len())
        } else {
            inside.iter().rposition(touches_lds)
        };
        let (Some(first), Some(end), false) = (first, end, reaches_kept[block.index()]) else { continue };
        let is_wait =
            |&index: &usize| inside[index].wait().is_some_and(|wait| wait.get(Counter::Load).is_some());
        if let Some(index) = (first..end).rfind(is_wait) {
            waits.push(function.block(block).range().start + index);
            dataflow::flood(&mut reaches_kept, block, |block| flow.predecessors(block));
        }
    }
    waits.reverse();
    waits
}
