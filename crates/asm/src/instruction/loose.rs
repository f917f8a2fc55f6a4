//! Instructions that cannot be encoded, kept as they are written.
//!
//! Test inputs for a single pass often omit operands, or use tuples of any size and alignment. Passes need only the
//! registers. Such an instruction can be printed, but never encoded.

use wavesmith_isa::{Arch, Candidates, Instruction, Opcode, OperandKind, Target};

use super::modifiers;
use super::select::set_operand;
use super::written::{ParsedInstruction, Term};

/// The mnemonic's opcodes on another target of the same generation.
pub(super) fn find_on_related_target(mnemonic: &[u8], arch: Arch) -> Option<Candidates> {
    let is_kin = |other: &Arch| other.subtarget().default_wave == arch.subtarget().default_wave;
    Arch::ALL.into_iter().filter(is_kin).find_map(|other| Candidates::of(other, mnemonic))
}

/// The opcode with the fewest mismatched operands. It must have a field for every operand and modifier.
pub(super) fn select_closest(
    candidates: Candidates,
    written: &ParsedInstruction,
    target: Target,
) -> Option<Instruction> {
    let built = candidates
        .filter(|opcode| opcode.exists_in(target.wave))
        .filter_map(|opcode| build_instruction(opcode, written, target));
    built.min_by_key(|&(_, mismatch_count)| mismatch_count).map(|(instruction, _)| instruction)
}

fn build_instruction(
    opcode: Opcode,
    written: &ParsedInstruction,
    target: Target,
) -> Option<(Instruction, usize)> {
    let (mut instruction, specs) = (Instruction::new(opcode, &[]), opcode.operands());
    let missing = opcode.modifiers().iter().filter(|field| field.is_required).count();
    let mut mismatch_count = specs.len().checked_sub(written.operands.len())? + missing;
    for (operand_index, (spec, operand)) in specs.iter().zip(&written.operands).enumerate() {
        if set_operand(&mut instruction, operand_index, spec, operand, target).is_err() {
            let (Term::Named(named), OperandKind::Register) = (operand.term, spec.kind) else { return None };
            instruction.operands[operand_index] = named;
            instruction.set_source_modifiers(operand_index, operand.modifiers).then_some(())?;
            mismatch_count += 2;
        }
    }
    let has_all =
        written.modifiers.iter().all(|written| modifiers::find_field(opcode, written.modifier).is_some());
    (has_all && modifiers::apply_modifiers(&mut instruction, &written.modifiers).is_ok())
        .then_some((instruction, mismatch_count))
}
