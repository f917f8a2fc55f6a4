//! VGPRs above 255, written as LLVM writes them: `v8 /*v264*/`.

use wavesmith_ir::{Flow, Function, Inst};
use wavesmith_isa::{Banks, Half, HwField, Operand, Reg, SyncKind};

use crate::instruction::push_decimal;

pub(super) fn apply_msbs(inst: &Inst, banks: Banks) -> Inst {
    let mut result = *inst;
    for (index, operand) in result.operands.iter_mut().enumerate() {
        if let Some((register, bank)) = get_high_vgpr(inst, index, banks) {
            *operand = Operand::Reg(register.with_first(register.first() + bank * Banks::REGISTERS_PER_BANK));
        }
    }
    result
}

/// The VGPR MSBs at each position. At a join the first predecessor decides: these affect only comments and
/// spellings.
pub fn compute_msbs(function: &Function) -> Vec<Banks> {
    let selects = |inst: &Inst| inst.opcode.sync_kind() == Some(SyncKind::SetBanks);
    if !function.target.subtarget().has_vgpr_banks() || !function.code.iter().any(selects) {
        return Vec::new();
    }
    let flow = Flow::new(function);
    let mut by_position = vec![Banks::default(); function.code.len()];
    let mut at_exit = vec![None; function.blocks.len()];
    for &block in flow.order() {
        let mut banks =
            flow.predecessors(block).iter().find_map(|from| at_exit[from.index()]).unwrap_or_default();
        for position in function.block(block).range() {
            let inst = &function.code[position];
            by_position[position] = banks;
            if selects(inst) {
                banks = Banks(inst.immediate().unwrap_or(0) as u8);
            } else if let Some(mode) =
                inst.hwreg_value().filter(|_| inst.writes_field(HwField::Mode, function.target.arch))
            {
                banks = Banks::from_mode(mode);
            }
        }
        at_exit[block.index()] = Some(banks);
    }
    by_position
}

/// A VGPR operand and its MSBs, unless those are zero.
pub(super) fn get_high_vgpr(inst: &Inst, operand: usize, banks: Banks) -> Option<(Reg, u16)> {
    let Operand::Reg(register) = inst.operands[operand] else { return None };
    let bank = banks.get(inst.opcode.operands().get(operand)?.bank_slot?);
    (bank > 0 && register.is_vgpr() && register.first() < Banks::REGISTERS_PER_BANK)
        .then_some((register, bank.into()))
}

/// `v8 /*v264*/`.
pub(super) fn write_high_vgpr(register: Reg, bank: u16, out: &mut Vec<u8>) {
    write_vgpr(register, out);
    write_full_name(register.with_first(register.first() + bank * Banks::REGISTERS_PER_BANK), out);
}

pub(super) fn write_full_name(register: Reg, out: &mut Vec<u8>) {
    out.extend_from_slice(b" /*");
    write_vgpr(register, out);
    out.extend_from_slice(b"*/");
}

fn write_vgpr(register: Reg, out: &mut Vec<u8>) {
    let (first, count) = (i64::from(register.first()), i64::from(register.count()));
    out.extend_from_slice(if count == 1 { b"v" } else { b"v[" });
    push_decimal(first, out);
    match register.half() {
        Half::Low => out.extend_from_slice(b".l"),
        Half::High => out.extend_from_slice(b".h"),
        Half::Both if count == 1 => {}
        Half::Both => {
            out.push(b':');
            push_decimal(first + count - 1, out);
            out.push(b']');
        }
    }
}
