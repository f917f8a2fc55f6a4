//! Text for decoded instructions, which other assemblers may have encoded in ways that LLVM has no text for.
//!
//! `unused_bits:[0x0,0x400000]` lists, for each dword of the encoding, the bits in which it differs from the
//! encoding of the rest of the text. The list's length also selects between encodings of different sizes.

use arrayvec::ArrayVec;
use wavesmith_isa::{Instruction, Operand, OperandKind, Takes, Target, Traits};

use super::digits::{push_hex, push_str};
use super::written::parse_bounded;
use super::{Names, format_instruction, modifiers, parse_instruction, printer};
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;

const OPENING: &str = "unused_bits:[";

pub(super) type UnusedBits = ArrayVec<u32, 4>;

/// The kind of text that reassembles to an instruction's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// The ordinary one, which LLVM reads too.
    Standard,
    /// One with `unused_bits:`.
    Extended,
    /// None: it breaks a rule of the assembler or uses a reserved value, so only its dwords can be written.
    Dwords,
}

pub fn choose_spelling(instruction: &Instruction, target: Target) -> Spelling {
    let mut known = *instruction;
    if instruction.has_reference() {
        // Any value that needs a literal of the same size will do.
        known.set_literal(if instruction.literal_size() == 8 { 0x1234_0000_1234 } else { 0x1234 });
        known.operands = known.operands.map(|operand| match operand {
            Operand::Reference if instruction.has_branch_target() => Operand::Immediate(0),
            Operand::Reference => Operand::Literal,
            Operand::Reference64 => Operand::Literal64,
            _ => operand,
        });
    }
    if is_surely_standard(&known) {
        return Spelling::Standard;
    }
    let round_trips = |text: &str| {
        parse_instruction(text, target)
            .is_ok_and(|parsed| encode_instruction(&parsed) == encode_instruction(&known))
    };
    let mut text = format_instruction(&known, target).into_bytes();
    if !known.has_unused_bits() {
        if round_trips(&String::from_utf8_lossy(&text)) {
            return Spelling::Standard;
        }
        print_unused_bits(&known, &mut text);
    }
    if round_trips(&String::from_utf8_lossy(&text)) { Spelling::Extended } else { Spelling::Dwords }
}

/// A fast test that avoids the round trip through text for most instructions.
fn is_surely_standard(instruction: &Instruction) -> bool {
    let opcode = instruction.opcode;
    let has_standard_operands =
        opcode.operands().iter().zip(instruction.operands).all(|(spec, operand)| match operand {
            Operand::Literal => spec.value.bits() == 32 && spec.takes.contains(Takes::LITERAL),
            Operand::Literal64 => false,
            Operand::Reg(register) if register.count() > 1 && register.first() % 2 == 1 => {
                spec.takes.contains(Takes::ODD)
            }
            _ => !matches!(spec.kind, OperandKind::GprIndex | OperandKind::ExportTarget),
        });
    let has_standard_modifiers = || {
        opcode.modifiers().iter().all(|field| {
            instruction.is_default(field) || modifiers::has_standard_spelling(instruction, field)
        })
    };
    // The text of these may also be that of another encoding.
    let is_ambiguous = match opcode.second_half() {
        Some(_) => instruction.size() - instruction.literal_size() > 8,
        None => instruction.is(Traits::SMEM) && instruction.offset().is_none(),
    };
    has_standard_operands
        && !is_ambiguous
        && !instruction.has_unused_bits()
        && has_standard_modifiers()
        && instruction.check().is_ok()
}

fn encode_instruction(instruction: &Instruction) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(20);
    instruction.encode(&mut bytes);
    bytes
}

/// As `print`, but the text reassembles to the same bytes. For [`Spelling::Dwords`] it appends
/// nothing.
pub fn print_exact(
    instruction: &Instruction,
    target: Target,
    names: &impl Names,
    out: &mut Vec<u8>,
) -> Spelling {
    let spelling = choose_spelling(instruction, target);
    if spelling != Spelling::Dwords {
        printer::print(instruction, target, names, out);
    }
    if spelling == Spelling::Extended && !instruction.has_unused_bits() {
        print_unused_bits(instruction, out);
    }
    spelling
}

#[cold]
pub(super) fn print_unused_bits(instruction: &Instruction, out: &mut Vec<u8>) {
    let dwords = (instruction.size() - instruction.literal_size()) as usize / 4;
    out.push(b' ');
    for (index, &dword) in instruction.unused_bits()[..dwords].iter().enumerate() {
        push_str(if index == 0 { OPENING } else { "," }, out);
        push_hex(dword.into(), out);
    }
    out.push(b']');
}

#[inline]
pub(super) fn is_at_unused_bits(cursor: &Cursor) -> bool {
    cursor.peek() == b'u' && cursor.rest().starts_with(OPENING.as_bytes())
}

pub(super) fn parse_unused_bits(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<UnusedBits> {
    cursor.advance(OPENING.len());
    let mut dwords = UnusedBits::new();
    while dwords.is_empty() || !dwords.is_full() && cursor.eat(b',') {
        dwords.push(parse_bounded(cursor, environment, 0..=u32::MAX.into(), "a dword")? as u32);
    }
    cursor.expect(b']')?;
    Ok(dwords)
}
