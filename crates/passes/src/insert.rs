//! Adds given sync instructions to a function and changes nothing else that it can avoid.

use wavesmith_ir::{Function, Inst, Origin};
use wavesmith_isa::Instruction;

use crate::finalize;

/// Puts each sync instruction before the instruction at its position. A wait that a new one right after it makes
/// redundant is replaced. Clauses, position-relative addends and branch ranges are kept right.
pub fn insert_sync_insts(input: &Function, insertions: &[(usize, Instruction)]) -> Function {
    let mut insertions = insertions.to_vec();
    insertions.sort_by_key(|&(position, _)| position);
    let mut insertions = insertions.into_iter().peekable();
    let mut code: Vec<Inst> = Vec::with_capacity(input.code.len() + insertions.len());
    let mut blocks = input.blocks.clone();
    for block in &mut blocks {
        let positions = block.range();
        block.start = code.len() as u32;
        for position in positions {
            while let Some((_, sync_inst)) = insertions.next_if(|&(before, _)| before == position) {
                insert(&mut code, block.start as usize, sync_inst);
            }
            code.push(input.code[position]);
        }
        block.end = code.len() as u32;
    }
    code.extend(insertions.map(|(_, instruction)| Inst { instruction, origin: Origin::UNEXPLAINED }));
    if let Some(last) = blocks.last_mut() {
        last.end = code.len() as u32;
    }
    let mut function = input.with_code(code, blocks, input.reasons.clone());
    finalize::settle_positions(input, &mut function);
    function
}

/// Appends `sync_inst`, but ahead of the hints that apply to the instruction after it.
fn insert(code: &mut Vec<Inst>, block_start: usize, sync_inst: Instruction) {
    use wavesmith_isa::SyncKind::{Clause, DelayAlu};
    let hints = code[block_start..]
        .iter()
        .rev()
        .take_while(|inst| matches!(inst.opcode.sync_kind(), Some(Clause | DelayAlu)));
    let place = code.len() - hints.count();
    let is_subsumed = |old: &&mut Inst| {
        sync_inst
            .wait()
            .zip(old.wait())
            .is_some_and(|(new, old)| new.implies(old) && new.counters() == old.counters())
    };
    match code[block_start..place].last_mut().filter(is_subsumed) {
        Some(weaker) => weaker.instruction = sync_inst,
        None => code.insert(place, Inst { instruction: sync_inst, origin: Origin::UNEXPLAINED }),
    }
}
