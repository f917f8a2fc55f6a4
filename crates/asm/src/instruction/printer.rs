//! Writes an instruction as LLVM prints it.

use wavesmith_isa::names::REGISTERS;
use wavesmith_isa::{
    DelayAlu, HwReg, Instruction, Operand, OperandKind, OperandSpec, SourceModifiers, Target,
};

use super::constant::ConstantOperand;
use super::digits::{push_decimal, push_hex, push_str};
use super::{Names, exact, modifiers, registers, symbolic};

/// Appends `instruction` as LLVM prints it, with no indentation and no line break.
pub(crate) fn print(instruction: &Instruction, target: Target, names: &impl Names, out: &mut Vec<u8>) {
    let printer = Printer { instruction, target, names };
    let (opcode, count) = (instruction.opcode, instruction.opcode.operands().len());
    match opcode.second_half().and_then(|start| Some((start, opcode.name().split_once(':')?))) {
        Some((start, (first, second))) => {
            printer.print_half(first, 0..start, out);
            push_str(" :: ", out);
            printer.print_half(&second[1..], start..count, out);
        }
        None if instruction.needs_suffix() => {
            printer.print_half(&format!("{}_e64", opcode.name()), 0..count, out)
        }
        None => printer.print_half(opcode.name(), 0..count, out),
    }
    modifiers::print(instruction, out);
    if instruction.has_unused_bits() {
        exact::print_unused_bits(instruction, out);
    }
}

struct Printer<'a, N> {
    instruction: &'a Instruction,
    target: Target,
    names: &'a N,
}

impl<N: Names> Printer<'_, N> {
    #[inline]
    fn print_half(&self, mnemonic: &str, indices: std::ops::Range<usize>, out: &mut Vec<u8>) {
        push_str(mnemonic, out);
        let specs = self.instruction.opcode.operands();
        let mut needs_comma = false;
        for index in indices {
            let (spec, operand) = (&specs[index], self.instruction.operands[index]);
            if let (OperandKind::Optional, Operand::Immediate(0))
            | (OperandKind::ImageAddress, Operand::None) = (spec.kind, operand)
            {
                continue;
            }
            if needs_comma {
                out.extend_from_slice(b", ")
            } else {
                out.push(b' ')
            }
            needs_comma = spec.kind != OperandKind::ExportTarget;
            if spec.kind == OperandKind::ImageAddress {
                self.print_image_address(index, spec, out);
            } else if self.instruction.has_default_modifiers() {
                self.print_operand(index, spec, out);
            } else {
                self.print_modified_operand(index, spec, out);
            }
        }
    }

    /// Several addresses are enclosed in brackets.
    fn print_image_address(&self, index: usize, spec: &'static OperandSpec, out: &mut Vec<u8>) {
        let is_address = |index: usize| {
            self.instruction.opcode.operands()[index].kind == OperandKind::ImageAddress
                && self.instruction.operands[index] != Operand::None
        };
        let (follows, precedes) = (is_address(index - 1), is_address(index + 1));
        out.extend((precedes && !follows).then_some(b'['));
        self.print_operand(index, spec, out);
        out.extend((follows && !precedes).then_some(b']'));
    }

    fn print_modified_operand(&self, index: usize, spec: &'static OperandSpec, out: &mut Vec<u8>) {
        let is_register =
            matches!(self.instruction.operands[index], Operand::Reg(_) | Operand::Special(_) | Operand::Null);
        let (before, after) = match self.instruction.source_modifiers(index) {
            modifiers if modifiers.is_empty() => return self.print_operand(index, spec, out),
            SourceModifiers::SEXT => ("sext(", ")"),
            SourceModifiers::ABS => ("|", "|"),
            SourceModifiers::NEG if is_register => ("-", ""),
            // A minus sign would become a part of the constant.
            SourceModifiers::NEG => ("neg(", ")"),
            _ => ("-|", "|"),
        };
        push_str(before, out);
        self.print_operand(index, spec, out);
        push_str(after, out);
    }

    #[inline]
    fn print_operand(&self, index: usize, spec: &'static OperandSpec, out: &mut Vec<u8>) {
        match self.instruction.operands[index] {
            Operand::Reg(register) if !self.names.register(index, out) => {
                registers::print(register, self.target.arch, out)
            }
            Operand::Reg(_) => {}
            other => self.print_non_register(other, index, spec, out),
        }
    }

    fn print_non_register(
        &self,
        operand: Operand,
        index: usize,
        spec: &'static OperandSpec,
        out: &mut Vec<u8>,
    ) {
        let (opcode, arch) = (self.instruction.opcode, self.target.arch);
        match operand {
            Operand::Inline(_) | Operand::Literal | Operand::Literal64 => {
                let is_modified = !self.instruction.source_modifiers(index).is_empty();
                ConstantOperand { opcode, spec }.print(operand, self.instruction.literal(), is_modified, out);
            }
            Operand::Reference if spec.value.bits() == 64 && opcode.takes_64_bit_literal() => {
                push_str("lit(", out);
                self.names.reference(out);
                out.push(b')');
            }
            Operand::Reference | Operand::Reference64 => self.names.reference(out),
            Operand::Immediate(value) | Operand::HwReg(HwReg(value)) | Operand::DelayAlu(DelayAlu(value)) => {
                match spec.kind {
                    OperandKind::Target | OperandKind::Decimal | OperandKind::Optional => {
                        push_decimal(value.into(), out)
                    }
                    OperandKind::Small if value <= 64 => push_decimal(value.into(), out),
                    OperandKind::Small | OperandKind::Hex => push_hex(value.into(), out),
                    kind => symbolic::print(kind, value, arch, out),
                }
            }
            Operand::None if spec.kind == OperandKind::Offset => {
                modifiers::print_scalar_offset(self.instruction.offset().unwrap_or(0), out);
            }
            _ => push_str(REGISTERS.name(operand, arch).unwrap_or("off"), out),
        }
    }
}
