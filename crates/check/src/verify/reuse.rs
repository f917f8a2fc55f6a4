//! Validates matrix reuse flags. A valid flag changes no result.

use wavesmith_ir::Inst;
use wavesmith_isa::{Instruction, Modifier, Operand, Traits, Unit, Units};

use super::function_view::FunctionView;

/// Each flag, and the index of its matrix among the operands.
const FLAGS: [(Modifier, usize); 2] = [(Modifier::MatrixAReuse, 1), (Modifier::MatrixBReuse, 2)];

/// The positions of the instructions that have a flag.
pub(super) fn iter_flagged(code: &[Inst]) -> impl Iterator<Item = usize> {
    (0..code.len()).filter(|&position| code[position].is(Traits::MATRIX) && code[position].reuses_matrix())
}

pub(super) fn differ_only_in_flags(before: &Instruction, after: &Instruction) -> bool {
    let mut flagged = *before;
    FLAGS.iter().all(|&(flag, _)| flagged.set_modifier(flag, after.has(flag).into()))
        && flagged.operation_modifiers() == after.operation_modifiers()
}

/// Whether, for each flag that the instruction has, the block's next matrix instruction is of its kind and
/// finds that matrix unchanged.
pub(super) fn are_flags_valid(side: &FunctionView, position: usize) -> bool {
    let (first, end) = (&side.code[position], side.range(side.function.block_at(position)).end);
    FLAGS.iter().filter(|(flag, _)| first.has(*flag)).all(|&(_, operand_index)| {
        let next = (position + 1..end).find(|&next| side.code[next].is(Traits::MATRIX));
        let (Operand::Reg(matrix), Some(next)) = (first.operands[operand_index], next) else { return false };
        let needed = [matrix.units(), Units { first: Unit::EXEC_LO, count: 2 }];
        let clobbers = |between: usize| {
            let mut writes = side.prepared.accesses[between].iter().filter(|access| access.mode.writes());
            side.code[between].is_opaque()
                || writes.any(|write| needed.iter().any(|units| units.overlaps(write.units)))
        };
        let next_inst = &side.code[next];
        (next_inst.opcode, next_inst.operands[operand_index], next_inst.matrix_formats())
            == (first.opcode, first.operands[operand_index], first.matrix_formats())
            && !(position..next).any(clobbers)
    })
}
