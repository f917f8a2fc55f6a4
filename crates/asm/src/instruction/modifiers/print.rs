//! Writes modifiers as LLVM prints them.

use wavesmith_isa::{Arch, Instruction, Modifier, ModifierField, Takes};

use super::{
    DIMENSION_PREFIX, DIMENSIONS, DPP_MIRRORS, OUTPUT_SCALES, Style, get_style, has_positional_offset,
    iter_dpp_controls,
};
use crate::instruction::digits::{push_decimal, push_hex, push_name, push_str};
use crate::instruction::{buffer_format, swizzle};

/// Appends each modifier that LLVM prints, after a space.
#[inline]
pub(in crate::instruction) fn print(instruction: &Instruction, out: &mut Vec<u8>) {
    use Modifier::*;
    let opcode = instruction.opcode;
    let mut shown = [RowMask, BankMask, DstSel, DstUnused, Src0Sel, Src1Sel, WaitExp, WaitVaVdst, WaitVmVsrc]
        .iter()
        .fold(opcode.required_modifier_set(), |set, modifier| set | modifier.bit());
    if instruction.has_default_modifiers() && opcode.modifier_set() & (shown | OpSel.bit()) == 0 {
        return;
    }
    if instruction.matrix_formats().is_some() {
        shown |= OpSelHi.bit();
    }
    for field in opcode.modifiers() {
        if shown & field.modifier.bit() != 0 || !instruction.is_default(field) {
            print_modifier(instruction, field, out);
        }
    }
}

/// Whether the modifier's text is guaranteed to parse back to its bits, for any operands.
pub(in crate::instruction) fn has_standard_spelling(
    instruction: &Instruction,
    field: &ModifierField,
) -> bool {
    let value = instruction.field_value(field);
    match get_style(field.modifier) {
        Style::Names(names) => (value as usize) < names.len(),
        _ if field.modifier == Modifier::Th => !instruction.temporal_hint_names()[value as usize].is_empty(),
        _ if field.modifier == Modifier::Dpp => instruction.dpp_control().is_some(),
        _ => {
            field.modifier != Modifier::OpSel
                || !instruction.opcode.operands().iter().any(|spec| spec.takes.contains(Takes::HALF))
        }
    }
}

fn print_modifier(instruction: &Instruction, field: &ModifierField, out: &mut Vec<u8>) {
    let (value, arch) = (instruction.field_value(field), instruction.opcode.arch());
    let is_elsewhere = match field.modifier {
        Modifier::Offset => has_positional_offset(instruction.opcode),
        Modifier::OpSel => instruction.halves_replace_op_sel(field),
        _ => false,
    };
    if is_elsewhere {
        return;
    }
    out.push(b' ');
    match field.modifier {
        Modifier::Omod => return push_name(&OUTPUT_SCALES, value, out),
        Modifier::Dpp => return print_dpp(value, arch, out),
        modifier => push_str(modifier.name(), out),
    }
    let style = get_style(field.modifier);
    out.extend((!matches!(style, Style::Flag)).then_some(b':'));
    match (field.modifier, style) {
        (_, Style::Flag) => {}
        (Modifier::Offset, _) if field.is_required => print_scalar_offset(field.extend(value), out),
        (Modifier::Swizzle, _) => swizzle::print(value, out),
        (Modifier::Format, _) => buffer_format::print(value, arch, out),
        (Modifier::Th, _) => push_name(&instruction.temporal_hint_names(), value, out),
        (Modifier::Dim, _) => {
            push_str(DIMENSION_PREFIX, out);
            push_name(DIMENSIONS, value, out);
        }
        (Modifier::Dpp8Fi, _) => out.push(b'1'),
        (Modifier::Bitop3, _) if value > 10 => push_hex(value.into(), out),
        (_, Style::Hex) => push_hex(value.into(), out),
        (_, Style::List(bits)) => print_list(value, bits, field.width / bits, out),
        (_, Style::Names(names)) => push_name(names, value, out),
        _ => push_decimal(field.extend(value).into(), out),
    }
}

pub(in crate::instruction) fn print_scalar_offset(offset: i32, out: &mut Vec<u8>) {
    out.extend((offset < 0).then_some(b'-'));
    push_hex(offset.unsigned_abs().into(), out);
}

fn print_list(value: u32, bits: u8, length: u8, out: &mut Vec<u8>) {
    for index in 0..length {
        out.extend([
            if index == 0 { b'[' } else { b',' },
            b'0' + (value >> (bits * index) & ((1 << bits) - 1)) as u8,
        ]);
    }
    out.push(b']');
}

/// The DPP control with these nine bits, as a modifier.
pub fn format_dpp_control(bits: u32, arch: Arch) -> Option<String> {
    let mut text = Vec::new();
    wavesmith_isa::DppControl::from_bits(bits).inspect(|_| print_dpp(bits, arch, &mut text))?;
    String::from_utf8(text).ok()
}

fn print_dpp(value: u32, arch: Arch, out: &mut Vec<u8>) {
    let amount =
        |control: &(_, std::ops::RangeInclusive<i64>, i64)| i64::from(value) - control.2 + control.1.start();
    if let Some(control) = iter_dpp_controls(arch).find(|control| control.1.contains(&amount(control))) {
        push_str(control.0, out);
        out.push(b':');
        push_decimal(amount(&control), out);
    } else if let Some((name, _)) = DPP_MIRRORS.iter().find(|mirror| mirror.1 == value.into()) {
        push_str(name, out);
    } else {
        push_str("quad_perm:", out);
        print_list(value, 2, 4, out);
    }
}
