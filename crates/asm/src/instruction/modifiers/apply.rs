//! Puts written modifiers into an opcode's fields.

use wavesmith_isa::{Instruction, Modifier, ModifierField, Opcode};

use super::{Style, WrittenModifier, get_style, has_positional_offset, is_list};
use crate::instruction::failure::{Cause, Failure, FailureLocation};

/// The field that a written modifier sets. Two pairs of modifiers share a spelling.
#[inline]
pub(in crate::instruction) fn find_field(
    opcode: Opcode,
    modifier: Modifier,
) -> Option<&'static ModifierField> {
    opcode.modifier_field(modifier).or_else(|| match modifier {
        Modifier::Offset => opcode.modifier_field(Modifier::Swizzle),
        Modifier::Fi => opcode.modifier_field(Modifier::Dpp8Fi),
        _ => None,
    })
}

/// Whether the opcode has each written modifier, and each that it requires was written.
#[inline]
pub(in crate::instruction) fn check_presence(
    opcode: Opcode,
    written: &[WrittenModifier],
) -> Result<(), Failure> {
    let is_unset_flag = |modifier: &WrittenModifier| {
        modifier.value == 0 && matches!(get_style(modifier.modifier), Style::Flag)
    };
    let is_foreign = |modifier: &WrittenModifier| {
        find_field(opcode, modifier.modifier).is_none() && !is_unset_flag(modifier)
    };
    if let Some(index) = written.iter().position(is_foreign) {
        return Err(Failure { location: FailureLocation::Modifier(index), cause: Cause::ForeignModifier });
    }
    // A scalar access prints `offset:0x0`, but does not require it.
    let mut required =
        opcode.modifiers().iter().filter(|field| field.is_required && field.modifier != Modifier::Offset);
    match required.find(|field| written.iter().all(|modifier| modifier.modifier != field.modifier)) {
        Some(field) => {
            Err(Failure { location: FailureLocation::Whole, cause: Cause::MissingModifier(field.modifier) })
        }
        None => Ok(()),
    }
}

#[inline]
pub(in crate::instruction) fn apply_modifiers(
    instruction: &mut Instruction,
    written: &[WrittenModifier],
) -> Result<(), Failure> {
    let mut hint = None;
    for (index, modifier) in written.iter().enumerate() {
        let fail = |cause| Failure { location: FailureLocation::Modifier(index), cause };
        if written[..index].iter().any(|earlier| earlier.modifier == modifier.modifier) {
            return Err(fail(Cause::RepeatedModifier));
        }
        match find_field(instruction.opcode, modifier.modifier) {
            Some(field) if field.modifier == Modifier::Th => hint = Some((index, field)),
            Some(field)
                if field.modifier == Modifier::Offset && has_positional_offset(instruction.opcode) =>
            {
                return Err(fail(Cause::RepeatedModifier));
            }
            Some(field) => set_modifier(instruction, field, modifier.value).map_err(fail)?,
            None => {}
        }
    }
    // The names of `th` depend on the scope, so it comes last.
    let Some((index, field)) = hint else { return Ok(()) };
    let name = match written[index].hint {
        b"TH_DEFAULT" => instruction.temporal_hint_names()[0].as_bytes(),
        b"TH_ATOMIC_RT_RETURN" => b"TH_ATOMIC_RETURN",
        name => name,
    };
    let value = instruction
        .temporal_hint_names()
        .iter()
        .position(|known| known.as_bytes() == name)
        .map_or(-1, |value| value as i64);
    set_modifier(instruction, field, value)
        .map_err(|cause| Failure { location: FailureLocation::Modifier(index), cause })
}

#[inline]
fn set_modifier(instruction: &mut Instruction, field: &ModifierField, value: i64) -> Result<(), Cause> {
    let mask = (1 << field.width.max(1)) - 1;
    let bits = match field.modifier {
        Modifier::Dpp8Fi => value.wrapping_add(1) as u32,
        // LLVM ignores the elements that the opcode has no source for.
        modifier if is_list(modifier) => value as u32 & mask,
        _ if i64::from(field.extend(value as u32 & mask)) == value => value as u32 & mask,
        _ => return Err(Cause::ModifierValue),
    };
    if field.modifier == Modifier::Dpp8Fi && !(0..=1).contains(&value) || !instruction.set_field(field, bits)
    {
        Err(Cause::ModifierValue)
    } else if field.modifier == Modifier::OpSel && bits != 0 && instruction.field_value(field) != bits {
        Err(Cause::HalfConflict)
    } else {
        Ok(())
    }
}
