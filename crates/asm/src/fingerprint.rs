//! Hashes of instructions and functions, with which the writer detects what a pass has changed.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use wavesmith_ir::{Function, Inst, Reference};
use wavesmith_isa::{Instruction, Operand};

/// `references` are those of the instruction's function.
#[inline]
pub(crate) fn hash_instruction(instruction: &Instruction, references: &[Reference]) -> u64 {
    let mut literal = instruction.literal();
    let mut state = instruction.opcode.index() as u64;
    for &operand in instruction.operands.iter().take(instruction.opcode.operands().len()) {
        let code = match operand {
            Operand::Reg(register) => {
                register.file() as u64 | u64::from(register.count()) << 8 | u64::from(register.first()) << 16
            }
            Operand::Reference | Operand::Reference64 => {
                literal = references.get(instruction.literal() as usize).map_or(0, hash_value);
                hash_value(operand) | 1 << 63
            }
            _ => hash_value(operand) | 1 << 63,
        };
        state = mix_hashes(state, code);
    }
    let [first, second, third, fourth] = instruction.modifier_bits().map(u64::from);
    mix_hashes(mix_hashes(state, literal), mix_hashes(first | second << 32, third | fourth << 32))
}

/// `hash_inst` returns each instruction's fingerprint.
pub(crate) fn hash_function(function: &Function, hash_inst: impl Fn(&Inst) -> u64) -> u64 {
    let get_statement = |inst: &Inst| inst.origin.source().map_or(u64::MAX, |source| source.0.into());
    let code = function
        .code
        .iter()
        .fold(0, |state, inst| mix_hashes(state, hash_inst(inst).wrapping_add(get_statement(inst))));
    let labelled = function.labels.iter().map(|label| function.block(label.block).start);
    labelled.fold(code, |state, start| mix_hashes(state, start.into()))
}

fn hash_value(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// Folds a full product, so that each bit of either side reaches every bit of the result.
#[inline]
fn mix_hashes(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x9e37_79b9_7f4a_7c15) * u128::from(right ^ 0xc2b2_ae3d_27d4_eb4f);
    product as u64 ^ (product >> 64) as u64
}
