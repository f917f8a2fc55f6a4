//! Deletes and weakens each wait and nop of a function in turn.

use wavesmith_ir::Function;
use wavesmith_isa::{Counter, Instruction, SyncKind, Wait};

pub(super) struct Mutant {
    /// Of the changed instruction, in the original.
    pub(super) position: usize,
    /// The counter that is waited for less; `None` for a nop.
    pub(super) counter: Option<Counter>,
    pub(super) function: Function,
}

/// For a wait, each of its counts dropped and raised by one; for a nop, all of it and one of its states.
pub(super) fn of(function: &Function) -> impl Iterator<Item = Mutant> {
    let arch = function.target.arch;
    let changes = move |instruction: &Instruction| -> Vec<(Option<Counter>, Vec<Instruction>)> {
        let spelled = |wait: Wait| {
            let mut instructions = Vec::new();
            wait.for_each_instruction(arch, |instruction| instructions.push(instruction));
            instructions
        };
        let mut changes = Vec::new();
        match (instruction.opcode.sync_kind(), instruction.immediate(), instruction.wait()) {
            (Some(SyncKind::Wait), _, Some(wait)) => {
                for (counter, count) in wait.iter() {
                    let rest = wait.without(counter);
                    changes.extend(
                        [rest, rest.and(counter, count + 1)].map(|wait| (Some(counter), spelled(wait))),
                    );
                }
            }
            (Some(SyncKind::ScalarNop), Some(more @ 1..), _) => {
                changes.extend([(None, vec![]), (None, vec![Instruction::scalar_nop(arch, more as u8)])]);
            }
            (Some(SyncKind::ScalarNop | SyncKind::VectorNop), ..) => changes.push((None, vec![])),
            _ => {}
        }
        changes.dedup();
        changes
    };
    function.code.iter().enumerate().flat_map(move |(position, inst)| {
        changes(inst).into_iter().map(move |(counter, replacement)| Mutant {
            position,
            counter,
            function: replaced(function, position, &replacement),
        })
    })
}

fn replaced(function: &Function, position: usize, replacement: &[Instruction]) -> Function {
    let mut mutant = function.clone();
    let original = function.code[position];
    let insts = replacement.iter().map(|&instruction| wavesmith_ir::Inst { instruction, ..original });
    mutant.code.splice(position..=position, insts);
    for bound in mutant.blocks.iter_mut().flat_map(|block| [&mut block.start, &mut block.end]) {
        if *bound as usize > position {
            *bound = *bound + replacement.len() as u32 - 1;
        }
    }
    mutant
}
