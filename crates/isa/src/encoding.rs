//! Instructions to bytes and back. Whatever decodes encodes to the same bytes, unused bits included.

mod length;

use crate::form::{Bit, Coding, Family};
use crate::modifier::from_dwords;
use crate::{
    Arch, Banks, DelayAlu, Features, HwReg, Instruction, Modifier, Opcode, Operand, OperandKind, OperandSpec,
    Reg, RegFile, SpecialSource, Takes, Target, Traits, Unit, ValueType, table,
};

const FIRST_VGPR: u32 = 256;
const LITERAL: u32 = 255;
const LITERAL64: u32 = 254;

impl Instruction {
    /// The encoded size in bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        u32::from(self.opcode.form().bytes) + self.literal_size()
    }

    /// The bytes that the literal takes at the end of the encoding.
    #[inline]
    pub fn literal_size(&self) -> u32 {
        let form = self.opcode.form();
        if !form.takes.contains(Takes::LITERAL) && !self.opcode.encodes_vop3p_literal() {
            return 0;
        }
        let size = |operand: &Operand| match operand {
            Operand::Literal | Operand::Reference => Some(4),
            Operand::Literal64 | Operand::Reference64 => Some(8),
            _ => None,
        };
        self.operands.iter().take(form.operand_count()).find_map(size).unwrap_or(0)
    }

    /// Whether a reference is a distance of 16 bits in the first dword, not a literal.
    #[inline]
    pub fn has_branch_target(&self) -> bool {
        self.opcode.operands().last().is_some_and(|spec| spec.kind == OperandKind::Target)
    }

    /// Appends the encoding. A reference encodes as zero, and a VGPR as its number within its bank.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let word = self.word_without_modifiers() ^ self.changed_bits();
        // Copying a fixed size and cutting it back needs no call.
        let end = out.len() + usize::from(self.opcode.form().bytes);
        out.extend_from_slice(&word.to_le_bytes());
        out.truncate(end);
        let size = self.literal_size() as usize;
        if size > 0 {
            let is_known =
                self.operands.iter().any(|operand| matches!(operand, Operand::Literal | Operand::Literal64));
            out.extend_from_slice(&if is_known { self.literal() } else { 0 }.to_le_bytes()[..size]);
        }
    }

    /// Changes its `encoded` bytes to LLVM 24's, which on gfx12 puts the constant 0, not `s0`, in each source
    /// field that a VOP3 instruction does not use.
    pub fn fill_unused_sources(&self, encoded: &mut [u8]) {
        let form = self.opcode.form();
        let is_vop3 = matches!(form.family, Family::Vop3 | Family::Vop3p) && form.bytes == 8;
        if !is_vop3
            || !self.opcode.arch().has(Features::ZERO_IN_UNUSED_SOURCES)
            || self.is(Traits::DPP)
            || self.has_unused_bits()
        {
            return;
        }
        for field in [32, 41, 50] {
            if !form.operands().iter().any(|spec| spec.coding != Coding::None && spec.position == field) {
                let bit = field + 7;
                encoded[usize::from(bit / 8)] |= 1 << (bit % 8);
            }
        }
    }

    fn word_without_modifiers(&self) -> u128 {
        let arch = self.opcode.arch();
        let places = self.opcode.operands().iter().zip(&self.operands);
        // No field straddles two dwords, and shifting a dword is cheaper than shifting all four.
        let (mut fields, mut word) = ([0; 4], self.opcode.word());
        for (spec, &operand) in places {
            let code = match operand {
                Operand::Reg(register)
                    if register.file() == RegFile::Vector && spec.coding != Coding::Enabled =>
                {
                    vector_code(register)
                }
                _ => {
                    let (code, bit) = spec.encode(operand, arch);
                    word |= bit.mask();
                    code
                }
            };
            fields[usize::from(spec.position / 32 % 4)] |=
                (code >> spec.shift & spec.field_mask()) << (spec.position % 32);
        }
        word | from_dwords(&fields)
    }

    /// Decodes the instruction that `bytes` start with; its [`Instruction::size`] says where the next one starts.
    /// 16-bit operands come out as `v0.l` and `v0.h`.
    pub fn decode(target: Target, bytes: &[u8]) -> Option<Instruction> {
        let word = match bytes.first_chunk() {
            Some(chunk) => u128::from_le_bytes(*chunk),
            None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte)),
        };
        table::by_encoding(target.arch, word as u32)
            .filter(|opcode| {
                (word ^ opcode.word()) & opcode.form().fixed == 0 && opcode.exists_in(target.wave)
            })
            .find_map(|opcode| Instruction::decode_as(opcode, word, bytes))
    }

    /// The same instruction with these [`Instruction::unused_bits`], if they are unused and fit its size.
    pub fn with_unused_bits(&self, dwords: &[u32]) -> Option<Instruction> {
        let bits = from_dwords(dwords);
        let mut changed = *self;
        changed.set_changed_bits(self.changed_bits() | bits);
        let meaning = |word| {
            Instruction::decode_as(self.opcode, word, &[0; 24])
                .map(|decoded| (decoded.operands, decoded.operation_modifiers()))
        };
        let word = self.word_without_modifiers() ^ self.changed_bits();
        let fits =
            4 * dwords.len() == usize::from(self.opcode.form().bytes) && bits & self.opcode.form().fixed == 0;
        (fits && meaning(word) == meaning(word ^ bits)).then_some(changed)
    }

    fn decode_as(opcode: Opcode, word: u128, bytes: &[u8]) -> Option<Instruction> {
        let (form, arch) = (opcode.form(), opcode.arch());
        let rest = bytes.get(usize::from(form.bytes)..)?;
        let word = word & u128::MAX >> (128 - 8 * u32::from(form.bytes));
        let mut instruction = Instruction::new(opcode, &[]);
        // Modifiers come first, as they decide how many registers some operands name.
        instruction.set_changed_bits(word ^ opcode.word());
        for (index, spec) in form.operands().iter().enumerate() {
            let count = if spec.count == 0 { instruction.register_count(index)? } else { spec.count };
            if count > 0 {
                instruction.operands[index] = spec.decode(word, count, instruction.operands[0], opcode)?;
            }
        }
        instruction.set_changed_bits(word ^ instruction.word_without_modifiers());
        let literal = rest.get(..instruction.literal_size() as usize)?;
        instruction.set_literal(literal.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
        let fits_literal = literal.len() < 8 || arch.has_64_bit_literals();
        // The two other values of this field are sources, not DPP8.
        let is_dpp8 = !matches!(instruction.modifier(Modifier::Dpp8Fi), Some(0 | 3));
        (fits_literal && is_dpp8).then_some(instruction)
    }
}

impl Arch {
    #[inline]
    pub fn has_64_bit_literals(self) -> bool {
        self.has(Features::LITERAL64)
    }
}

impl Opcode {
    /// Whether its 64-bit sources get an [`Operand::Literal64`] without asking for one.
    #[inline]
    pub fn takes_64_bit_literal(self) -> bool {
        self.arch().has_64_bit_literals() && self.form().bytes == 4
    }

    /// On gfx12 the hardware accepts a literal in any source of a VOP3P instruction, except with DPP or in a matrix
    /// instruction. LLVM has no syntax for one in `v_fma_mix*`.
    #[inline]
    fn encodes_vop3p_literal(self) -> bool {
        self.form().family == Family::Vop3p
            && self.arch().has(Features::VOP3_LITERAL)
            && !self.traits().intersects(Traits::DPP | Traits::MATRIX)
    }
}

impl OperandSpec {
    /// The field's code, and the bit outside it that the operand sets.
    fn encode(&self, operand: Operand, arch: Arch) -> (u32, Bit) {
        match operand {
            Operand::Reg(register) if register.file() != RegFile::Scalar => {
                let bit = match register.file() {
                    RegFile::VectorHigh => self.high,
                    RegFile::Accumulator => self.agpr,
                    _ if self.coding == Coding::Enabled => self.flag,
                    _ => Bit::NONE,
                };
                (vector_code(register), bit)
            }
            Operand::None => (0, Bit::NONE),
            Operand::Reference if self.kind == OperandKind::Target => (0, Bit::NONE),
            Operand::Immediate(value) | Operand::HwReg(HwReg(value)) | Operand::DelayAlu(DelayAlu(value)) => {
                (value.into(), Bit::NONE)
            }
            Operand::Reg(register) if self.has_vcc_flag() && register == self.vcc() => (0, Bit::NONE),
            _ => (scalar_code(operand, arch), self.flag),
        }
    }

    /// An SDWA comparison writes VCC unless its flag says otherwise.
    fn has_vcc_flag(&self) -> bool {
        self.flag.exists() && self.coding == Coding::Source
    }

    #[inline]
    fn field_mask(&self) -> u32 {
        (1 << self.width) - 1
    }

    #[inline]
    fn decode(&self, word: u128, count: u8, first_operand: Operand, opcode: Opcode) -> Option<Operand> {
        let arch = opcode.arch();
        let code = ((word >> self.position) as u32 & self.field_mask()) << self.shift;
        let has_flag = word & self.flag.mask() != 0;
        let operand = match (self.coding, self.kind) {
            (Coding::None, OperandKind::Vcc) => return Some(Operand::Reg(self.vcc())),
            (Coding::None, OperandKind::Literal) if self.value.bits() == 64 => {
                return Some(Operand::Literal64);
            }
            (Coding::None, OperandKind::Literal) => return Some(Operand::Literal),
            (Coding::None, _) => return Some(Operand::None),
            (Coding::Number, OperandKind::Hwreg) => return Some(Operand::HwReg(HwReg(code as u16))),
            (Coding::Number, OperandKind::DelayAlu) => return Some(Operand::DelayAlu(DelayAlu(code as u16))),
            (Coding::Number, _) => return Some(Operand::Immediate(code as u16)),
            (Coding::Enabled, _) if !has_flag => Operand::None,
            (Coding::Partner, _) => {
                let is_odd = matches!(first_operand, Operand::Reg(first) if first.first() % 2 == 0);
                self.vector(word, code | u32::from(is_odd), count)
            }
            (Coding::Source, _) if self.has_vcc_flag() && !has_flag => Operand::Reg(self.vcc()),
            (Coding::Source, _) if code < FIRST_VGPR => scalar_operand(code, count, arch)?,
            (Coding::Vector, _) if has_flag => scalar_operand(code, count, arch)?,
            _ => self.vector(word, code % FIRST_VGPR, count),
        };
        let is_plain = matches!(operand, Operand::Reg(register) if self.surely_admits(register));
        (is_plain || self.admits(operand, arch).is_ok() || self.is_hardware_only(operand, opcode))
            .then_some(operand)
    }

    /// Whether the hardware accepts an `operand` that LLVM, and so the tables, reject. Passes never create one.
    #[cold]
    fn is_hardware_only(&self, operand: Operand, opcode: Opcode) -> bool {
        match operand {
            Operand::Literal => opcode.encodes_vop3p_literal(),
            // Kernels that AMD ships for gfx1250 give memory instructions tuples such as `v[13:14]`.
            Operand::Reg(register) if register.file() == RegFile::Vector && register.first() % 2 == 1 => {
                let aligned = Operand::Reg(register.with_first(register.first() + 1));
                opcode.arch().has(Features::UNALIGNED_MEMORY_TUPLES)
                    && matches!(opcode.form().family, Family::Ds | Family::Flat | Family::Buffer)
                    && self.admits(aligned, opcode.arch()).is_ok()
            }
            _ => false,
        }
    }

    #[inline]
    fn vector(&self, word: u128, number: u32, count: u8) -> Operand {
        let file = match self.takes.contains(Takes::HALF) {
            true if word & self.high.mask() != 0 => RegFile::VectorHigh,
            true => RegFile::VectorLow,
            false if word & self.agpr.mask() != 0 || !self.takes.contains(Takes::VGPR) => {
                RegFile::Accumulator
            }
            false => RegFile::Vector,
        };
        let number = if self.has_half_in_field() { number % 128 } else { number };
        Operand::Reg(Reg::new(file, number as u16, count))
    }
}

#[inline]
fn vector_code(register: Reg) -> u32 {
    FIRST_VGPR + u32::from(register.first() % Banks::REGISTERS_PER_BANK)
}

const NULL: u32 = 124;

#[inline]
fn scalar_code(operand: Operand, arch: Arch) -> u32 {
    match operand {
        Operand::Reg(register) if register.first() == Unit::M0.0 => arch.subtarget().m0_code,
        Operand::Reg(register) => register.first().into(),
        Operand::Special(SpecialSource(code)) | Operand::Inline(code) => code.into(),
        Operand::Literal | Operand::Reference => LITERAL,
        Operand::Literal64 | Operand::Reference64 => LITERAL64,
        _ => NULL,
    }
}

#[inline]
fn scalar_operand(code: u32, count: u8, arch: Arch) -> Option<Operand> {
    Some(match code {
        _ if code == arch.subtarget().m0_code => Operand::Reg(Reg::new(RegFile::Scalar, Unit::M0.0, count)),
        NULL => Operand::Null,
        125 => return None,
        // The hardware ignores the low bits of a tuple's number.
        ..128 => Operand::Reg(Reg::new(
            RegFile::Scalar,
            code as u16 & !u16::from(count.next_power_of_two().min(4) - 1),
            count,
        )),
        LITERAL => Operand::Literal,
        LITERAL64 => Operand::Literal64,
        _ if ValueType::is_inline_code(code as u8) => Operand::Inline(code as u8),
        _ => Operand::Special(Some(SpecialSource(code as u8)).filter(|source| source.exists_on(arch))?),
    })
}
