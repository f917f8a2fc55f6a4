//! Sets `matrix_a_reuse` and `matrix_b_reuse` where the next matrix instruction takes the same matrix, and
//! clears them everywhere else.

use wavesmith_ir::{Function, Inst};
use wavesmith_isa::{HwField, Modifier, Operand, SyncKind, Traits};

use crate::edit;
use crate::liveness::writes_exec;

/// Each flag, and the place of its matrix among the operands.
const FLAGS: [(Modifier, usize); 2] = [(Modifier::MatrixAReuse, 1), (Modifier::MatrixBReuse, 2)];

pub(crate) fn set_flags(function: Function) -> Function {
    edit::filter_map(&function, |position, inst| {
        let mut instruction = inst.instruction;
        if inst.is(Traits::MATRIX) {
            let block = function.block(function.block_at(position));
            for (flag, place) in FLAGS {
                let is_reused = is_reused(&function, &function.code[position..block.range().end], place);
                // An opcode without the flag stays as it is.
                let _ = instruction.set_modifier(flag, is_reused.into());
            }
        }
        Some(instruction)
    })
}

/// Whether the next matrix instruction is of the same kind as the first of `code`, and finds the same values
/// in the same registers.
fn is_reused(function: &Function, code: &[Inst], place: usize) -> bool {
    let first = &code[0];
    let (Operand::Reg(matrix), Some(distance)) =
        (first.operands[place], code[1..].iter().position(|inst| inst.is(Traits::MATRIX)))
    else {
        return false;
    };
    let disturbs = |inst: &Inst| {
        let mut disturbs = inst.is_opaque() || inst.writes_field(HwField::Mode, function.target.arch);
        inst.for_each_access(function.target, |access| {
            disturbs |= access.mode.writes() && access.units.overlaps(matrix.units()) || writes_exec(&access);
        });
        disturbs || inst.opcode.sync_kind() == Some(SyncKind::SetBanks)
    };
    let next = &code[distance + 1];
    next.opcode == first.opcode
        && next.operands[place] == first.operands[place]
        && next.matrix_formats() == first.matrix_formats()
        && !code[..=distance].iter().any(disturbs)
}
