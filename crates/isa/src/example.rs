//! A plausible instruction for any opcode, for tests and for tools that walk a whole instruction set.

use crate::{
    DelayAlu, HwReg, Instruction, Modifier, Opcode, Operand, OperandKind, Reg, RegFile, Takes, Unit,
};

impl Instruction {
    /// The opcode with registers that overlap nowhere, in the first class that each place takes.
    pub fn example(opcode: Opcode) -> Instruction {
        let mut example = Instruction::new(opcode, &[]);
        let name = opcode.stem();
        let needed = [
            (Modifier::Dmask, if name.contains("cmpswap") { 3 } else { 1 }),
            (Modifier::Dim, if name.contains("msaa") { 6 } else { 0 }),
            (Modifier::Dpp, 0x151),
        ];
        for (modifier, value) in needed {
            // Most opcodes have none of these.
            _ = example.set_modifier(modifier, value);
        }
        for (place, spec) in opcode.operands().iter().enumerate() {
            let count = example.register_count(place).unwrap_or(0);
            // The second half of a dual instruction needs other banks than the first.
            let bank = u16::from(opcode.second_half().is_some_and(|start| place >= start))
                * if count == 1 { 3 } else { 2 };
            let vector = |file| Operand::Reg(Reg::new(file, 32 * place as u16 + bank, count));
            example.operands[place] = match spec.kind {
                _ if count == 0 => Operand::None,
                OperandKind::Register | OperandKind::ImageAddress => match spec.takes {
                    takes if takes.contains(Takes::HALF) => vector(RegFile::VectorLow),
                    takes if takes.contains(Takes::VGPR) => vector(RegFile::Vector),
                    takes if takes.contains(Takes::AGPR) => vector(RegFile::Accumulator),
                    takes if takes.contains(Takes::INLINE) && place > 1 || takes == Takes::INLINE => {
                        Operand::Inline(129)
                    }
                    takes if takes.contains(Takes::SGPR) => {
                        Operand::Reg(Reg::new(RegFile::Scalar, 12 * place as u16, count))
                    }
                    _ => Operand::Reg(Reg::new(RegFile::Scalar, Unit::M0.0, 1)),
                },
                OperandKind::Vcc => Operand::Reg(spec.vcc()),
                OperandKind::Off | OperandKind::Offset => Operand::None,
                OperandKind::Literal => {
                    example.set_literal(0x1234);
                    if spec.value.bits() == 64 { Operand::Literal64 } else { Operand::Literal }
                }
                OperandKind::Hwreg => Operand::HwReg(HwReg::new(1, 0, 4)),
                OperandKind::DelayAlu => Operand::DelayAlu(DelayAlu(1)),
                _ => Operand::Immediate(1),
            };
        }
        example
    }
}
