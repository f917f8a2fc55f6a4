//! Finds the first of a mnemonic's opcodes that accepts the parsed operands and modifiers.

use wavesmith_isa::{
    Candidates, DelayAlu, HwReg, Instruction, Mismatch, Opcode, Operand, OperandKind, OperandSpec, Role,
    SourceModifiers, Takes, Target, ValueType,
};

use super::constant::{ConstantOperand, fits_in_bits};
use super::failure::{self, Cause, Failure, FailureLocation};
use super::modifiers;
use super::written::{ForcedEncoding, ParsedInstruction, Term, WrittenOperand};
use crate::cursor::Parsed;

#[inline]
pub(super) fn select_instruction(
    candidates: Candidates,
    written: &ParsedInstruction,
    target: Target,
) -> Parsed<Instruction> {
    for opcode in candidates.clone().filter(|opcode| opcode.exists_in(target.wave)) {
        if let Ok(instruction) = build_instruction(opcode, written, target) {
            return Ok(instruction);
        }
    }
    Err(failure::create_match_error(candidates, written, target))
}

#[inline]
pub(super) fn build_instruction(
    opcode: Opcode,
    written: &ParsedInstruction,
    target: Target,
) -> Result<Instruction, Failure> {
    if written.modifier_set & !opcode.modifier_set() != 0
        || opcode.required_modifier_set() & !written.modifier_set != 0
    {
        modifiers::check_presence(opcode, &written.modifiers)?;
    }
    let mut instruction = Instruction::new(opcode, &[]);
    let specs = opcode.operands();
    if opcode.second_half().is_some_and(|start| start != written.second_half) {
        return Err(Failure { location: FailureLocation::Whole, cause: Cause::OperandCount });
    }
    let mut omitted_count = specs.len().checked_sub(written.operands.len()).ok_or(Failure {
        location: FailureLocation::Operand { written: specs.len(), operand_index: specs.len() },
        cause: Cause::OperandCount,
    })?;
    let mut operands = written.operands.iter().enumerate();
    for (operand_index, spec) in specs.iter().enumerate() {
        if omitted_count > 0
            && let Some(operand) = get_implied_operand(spec, operand_index + 1 == specs.len())
        {
            instruction.operands[operand_index] = operand;
            omitted_count -= 1;
            continue;
        }
        let (index, operand) = operands.next().ok_or(Failure {
            location: FailureLocation::Missing(operand_index),
            cause: Cause::OperandCount,
        })?;
        if let Term::Named(Operand::Reg(register)) = operand.term
            && operand.modifiers.is_empty()
            && spec.surely_admits(register)
        {
            instruction.operands[operand_index] = Operand::Reg(register);
            continue;
        }
        set_operand(&mut instruction, operand_index, spec, operand, target).map_err(|cause| Failure {
            location: FailureLocation::Operand { written: index, operand_index },
            cause,
        })?;
    }
    modifiers::apply_modifiers(&mut instruction, &written.modifiers)?;
    // Shipped kernels break some of LLVM's rules, so those are not enforced on the text of an exact encoding.
    if written.unused_bits.is_empty() {
        let checked = instruction.check().map(|()| instruction);
        return checked.map_err(|violation| Failure {
            location: FailureLocation::Whole,
            cause: Cause::Rule(violation),
        });
    }
    instruction
        .with_unused_bits(&written.unused_bits)
        .ok_or(Failure { location: FailureLocation::Whole, cause: Cause::UsedBits })
}

/// The value of an operand that the text may omit.
fn get_implied_operand(spec: &OperandSpec, is_last: bool) -> Option<Operand> {
    match spec.kind {
        OperandKind::Vcc => Some(Operand::Reg(spec.vcc())),
        OperandKind::Optional => Some(Operand::Immediate(0)),
        OperandKind::Offset if is_last => Some(Operand::None),
        _ => None,
    }
}

#[inline]
pub(super) fn set_operand(
    instruction: &mut Instruction,
    operand_index: usize,
    spec: &'static OperandSpec,
    written: &WrittenOperand,
    target: Target,
) -> Result<(), Cause> {
    use OperandKind::*;
    let mut modifiers = written.modifiers;
    let operand = match (written.term, spec.kind) {
        (Term::Named(Operand::None), Off | ImageAddress) => Operand::None,
        (Term::Named(operand), Register | ImageAddress | Vcc) => {
            spec.admits(operand, target.arch).map_err(|mismatch| match mismatch {
                Mismatch::Class => Cause::Class,
                other => Cause::Register(other),
            })?;
            operand
        }
        (Term::Named(_), _) => return Err(Cause::Class),
        (_, Register | Literal) => {
            let has_sign = matches!(written.term, Term::Float(_))
                || matches!(written.term, Term::Integer(_)) && spec.value.bits() < 64;
            let folds = !modifiers.is_empty()
                && has_sign
                && spec.source_modifiers().is_empty()
                && instruction.folds_source_modifiers();
            let folded = if folds { modifiers - SourceModifiers::SEXT } else { SourceModifiers::empty() };
            modifiers -= folded;
            encode_constant(instruction, operand_index, spec, written, folded)?
        }
        _ if written.forced != ForcedEncoding::No => return Err(Cause::Class),
        (Term::Symbolic(expression), Target) => {
            instruction.set_literal(expression.into());
            Operand::Reference
        }
        (Term::Symbolic(_), _) => return Err(Cause::Unknown),
        (Term::Integer(integer), _) => encode_immediate(instruction, spec, integer)?,
        (Term::Float(_), _) => return Err(Cause::Class),
    };
    instruction.operands[operand_index] = operand;
    if modifiers.is_empty() || instruction.set_source_modifiers(operand_index, modifiers) {
        Ok(())
    } else {
        Err(Cause::SourceModifier)
    }
}

#[inline]
fn encode_constant(
    instruction: &mut Instruction,
    operand_index: usize,
    spec: &'static OperandSpec,
    written: &WrittenOperand,
    folded: SourceModifiers,
) -> Result<Operand, Cause> {
    if spec.kind == OperandKind::Register && !spec.takes.intersects(Takes::INLINE | Takes::LITERAL) {
        // Older targets and generators write a zero offset where newer ones need `null`.
        let is_null = written.term == Term::Integer(0)
            && spec.role == Role::Address
            && spec.takes.contains(Takes::NULL | Takes::M0);
        return if is_null && !instruction.is(wavesmith_isa::Traits::SMEM) {
            Ok(Operand::Null)
        } else {
            Err(Cause::Class)
        };
    }
    let (operand, literal) =
        ConstantOperand { opcode: instruction.opcode, spec }.encode(written.term, written.forced, folded)?;
    if matches!(operand, Operand::Inline(_)) {
        return Ok(operand);
    }
    if spec.kind == OperandKind::Register && !spec.takes.contains(Takes::LITERAL) {
        return Err(Cause::NoLiteral);
    }
    // Such an integer is the high word of a double, so it is unclear whose sign a modifier would change.
    if spec.value == ValueType::F64
        && matches!(written.term, Term::Integer(_))
        && !written.modifiers.is_empty()
    {
        return Err(Cause::SourceModifier);
    }
    let is_literal = |other: &&Operand| {
        matches!(other, Operand::Literal | Operand::Literal64 | Operand::Reference | Operand::Reference64)
    };
    if instruction.operands[..operand_index]
        .iter()
        .find(is_literal)
        .is_some_and(|&other| (other, instruction.literal()) != (operand, literal))
    {
        return Err(Cause::SecondLiteral);
    }
    instruction.set_literal(literal);
    Ok(operand)
}

fn encode_immediate(
    instruction: &mut Instruction,
    spec: &OperandSpec,
    integer: i64,
) -> Result<Operand, Cause> {
    let bits = integer as u16 & (u32::MAX >> (32 - spec.width.max(1))) as u16;
    match spec.kind {
        OperandKind::Offset if i32::try_from(integer).is_ok_and(|offset| instruction.set_offset(offset)) => {
            Ok(Operand::None)
        }
        OperandKind::Offset => Err(Cause::OffsetRange),
        _ if spec.width == 0 || spec.kind == OperandKind::ImageAddress => Err(Cause::Class),
        _ if !fits_in_bits(integer, spec.width.into()) => Err(Cause::Overflow),
        OperandKind::GprIndex if bits > 15 => Err(Cause::Class),
        OperandKind::Hwreg => Ok(Operand::HwReg(HwReg(bits))),
        OperandKind::DelayAlu => Ok(Operand::DelayAlu(DelayAlu(bits))),
        _ => Ok(Operand::Immediate(bits)),
    }
}
