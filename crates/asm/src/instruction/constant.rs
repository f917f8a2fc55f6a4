//! Chooses between an inline constant and a literal as LLVM does, and prints each so that it parses back.

use wavesmith_isa::{
    InlineConstant, Opcode, Operand, OperandKind, OperandSpec, SourceModifiers, Takes, ValueType,
};

use super::digits::{push_decimal, push_hex, push_str};
use super::failure::Cause;
use super::written::{ForcedEncoding, Term};

/// An operand of an opcode that accepts a constant.
#[derive(Clone, Copy)]
pub(super) struct ConstantOperand {
    pub(super) opcode: Opcode,
    pub(super) spec: &'static OperandSpec,
}

/// The operand, and its literal if it has one.
type Encoded = (Operand, u64);

impl ConstantOperand {
    /// `folded` are the source modifiers that the opcode has no bits for, which change the constant instead.
    #[inline]
    pub(super) fn encode(
        self,
        term: Term,
        forced: ForcedEncoding,
        folded: SourceModifiers,
    ) -> Result<Encoded, Cause> {
        let bits = match term {
            Term::Symbolic(expression) => {
                let is_wide = self.accepts_wide_literal() && forced != ForcedEncoding::Literal;
                return Ok((
                    if is_wide { Operand::Reference64 } else { Operand::Reference },
                    expression.into(),
                ));
            }
            Term::Integer(integer) => {
                self.fold_modifiers(self.encode_integer(integer, forced)?, self.spec.value.bits(), folded)
            }
            Term::Float(float) => self.encode_float(
                f64::from_bits(self.fold_modifiers(float.to_bits() as i64, 64, folded) as u64),
                forced,
            )?,
            Term::Named(_) => return Err(Cause::Class),
        };
        if forced == ForcedEncoding::No
            && self.spec.takes.contains(Takes::INLINE)
            && let Some(inline) = self.spec.value.inline(bits)
        {
            return Ok((inline, 0));
        }
        if forced == ForcedEncoding::Literal64
            && (self.spec.value.bits() < 64 || !self.opcode.arch().has_64_bit_literals())
        {
            return Err(Cause::NoWideLiteral);
        }
        let (low, high) = (bits as u64 & 0xffff_ffff, bits as u64 >> 32);
        let needs_wide = match self.spec.value {
            ValueType::F16 | ValueType::Bf16 if self.spec.kind != OperandKind::Literal => {
                return Ok((Operand::Literal, low & 0xffff));
            }
            ValueType::F64 => low != 0 || self.spec.kind == OperandKind::Literal,
            ValueType::I64 => !(0..=i32::MAX.into()).contains(&bits),
            _ => false,
        };
        let allows_wide = forced != ForcedEncoding::Literal || self.spec.kind == OperandKind::Literal;
        Ok(match self.spec.value {
            _ if self.accepts_wide_literal() && needs_wide && allows_wide
                || forced == ForcedEncoding::Literal64 =>
            {
                (Operand::Literal64, bits as u64)
            }
            ValueType::F64 => (Operand::Literal, high),
            _ => (Operand::Literal, low),
        })
    }

    #[inline]
    fn accepts_wide_literal(self) -> bool {
        self.spec.value.bits() == 64 && self.opcode.takes_64_bit_literal()
    }

    /// The value of `s_setreg_imm32_b32`.
    fn is_raw_integer(self) -> bool {
        self.spec.kind == OperandKind::Literal && self.spec.value == ValueType::I32
    }

    #[inline]
    fn fold_modifiers(self, bits: i64, width: u32, modifiers: SourceModifiers) -> i64 {
        if modifiers.is_empty() {
            return bits;
        }
        let bits = bits & (u64::MAX >> (64 - width)) as i64;
        let sign = |modifier| i64::from(modifiers.contains(modifier)) << (width - 1);
        bits & !sign(SourceModifiers::ABS) ^ sign(SourceModifiers::NEG)
    }

    #[inline]
    fn encode_integer(self, integer: i64, forced: ForcedEncoding) -> Result<i64, Cause> {
        let value = self.spec.value;
        if value.bits() < 64 {
            return if fits_in_bits(integer, value.bits()) { Ok(integer) } else { Err(Cause::Overflow) };
        }
        let may_inline = forced == ForcedEncoding::No
            && self.spec.kind != OperandKind::Literal
            && value.inline(integer).is_some();
        match fits_in_bits(integer, 32) {
            _ if may_inline => Ok(integer),
            is_short if forced == ForcedEncoding::Literal64 && (is_short || self.accepts_wide_literal()) => {
                Ok(integer)
            }
            // A 32-bit number is the high dword of a double.
            true if value == ValueType::F64 => Ok(integer << 32),
            true => Ok(integer),
            false if self.accepts_wide_literal() || value == ValueType::F64 && integer as u32 == 0 => {
                Ok(integer)
            }
            false => Err(Cause::Overflow),
        }
    }

    fn encode_float(self, float: f64, forced: ForcedEncoding) -> Result<i64, Cause> {
        /// What LLVM prints for the inline 1/(2*pi), which it truncates to a bf16 instead of rounding it.
        const INVERSE_TWO_PI: f64 = 0.159_154_94;
        let bits = float.to_bits() as i64;
        match self.spec.value {
            _ if self.is_raw_integer() => return Err(Cause::Class),
            ValueType::F64 => Some(bits),
            ValueType::I64 if forced == ForcedEncoding::No && ValueType::I64.inline(bits).is_some() => {
                Some(bits)
            }
            ValueType::I64 => return Err(Cause::FloatForInteger),
            ValueType::F16 | ValueType::PackedF16 | ValueType::SplatF16 => narrow_in_range(float, 5, 10),
            ValueType::Bf16 | ValueType::PackedBf16
                if float == INVERSE_TWO_PI && forced == ForcedEncoding::No =>
            {
                Some(0x3e22)
            }
            ValueType::Bf16 | ValueType::PackedBf16 => narrow_in_range(float, 8, 7),
            // The bits are those of an f32, but the range is that of an f16.
            ValueType::I16 => narrow_in_range(float, 5, 10).and(narrow_in_range(float, 8, 23)),
            _ => narrow_in_range(float, 8, 23),
        }
        .ok_or(Cause::Overflow)
    }

    /// Appends an inline constant or a literal. `is_modified` is set if it is inside `neg()` or `||`.
    pub(super) fn print(self, operand: Operand, literal: u64, is_modified: bool, out: &mut Vec<u8>) {
        let Operand::Inline(code) = operand else {
            return self.print_literal(operand, literal, is_modified, out);
        };
        match self.spec.value.inline_constant(code) {
            InlineConstant::Integer(integer) => push_decimal(integer.into(), out),
            // A float would be read as one half only.
            InlineConstant::Float(_) if self.spec.value == ValueType::SplatF16 => {
                push_hex(self.spec.value.inline_bits(code), out)
            }
            InlineConstant::Float(text) => push_str(text, out),
        }
    }

    fn print_literal(self, operand: Operand, literal: u64, is_modified: bool, out: &mut Vec<u8>) {
        let term = self.choose_term(operand, literal, is_modified);
        let is_wrapped =
            !self.encodes_as(term, operand, literal) || (operand, literal) == (Operand::Literal64, 0);
        if is_wrapped {
            push_str(if operand == Operand::Literal64 { "lit64(" } else { "lit(" }, out);
        }
        match term {
            Term::Float(float) => push_str(&format!("{float:?}"), out),
            Term::Integer(integer) if self.is_raw_integer() && (-16..=64).contains(&(integer as i32)) => {
                push_decimal((integer as i32).into(), out)
            }
            Term::Integer(integer) if integer < 0 && self.spec.value.bits() == 16 => {
                push_decimal(integer, out)
            }
            Term::Integer(integer) => push_hex(integer as u64, out),
            _ => {}
        }
        out.extend(is_wrapped.then_some(b')'));
    }

    fn encodes_as(self, term: Term, operand: Operand, literal: u64) -> bool {
        self.encode(term, ForcedEncoding::No, SourceModifiers::empty()) == Ok((operand, literal))
    }

    /// The term to print, which is usually the literal's own bits.
    fn choose_term(self, operand: Operand, literal: u64, is_modified: bool) -> Term {
        let (bits, single, double) =
            (Term::Integer(literal as i64), f32::from_bits(literal as u32), f64::from_bits(literal << 32));
        match (self.spec.value, operand) {
            // A decoded `v_fma_mix*`, whose `op_sel_hi` may select all 32 bits.
            _ if self.spec.takes & (Takes::INLINE | Takes::LITERAL) == Takes::INLINE => bits,
            (ValueType::I16 | ValueType::F16, _)
                if literal > 0xffff && fits_in_bits((literal as i32).into(), 16) =>
            {
                Term::Integer((literal as i32).into())
            }
            (ValueType::I16, _) if literal > 0xffff && single.is_finite() => Term::Float(single.into()),
            (ValueType::I16 | ValueType::F16 | ValueType::Bf16, _) => Term::Integer(literal as i64 & 0xffff),
            // LLVM accepts no modifier on an integer that represents a double, and a small one would be inline.
            (ValueType::F64, Operand::Literal)
                if (is_modified || (1..=64).contains(&literal)) && double.is_finite() =>
            {
                Term::Float(double)
            }
            (ValueType::F64, Operand::Literal64)
                if self.spec.kind == OperandKind::Literal && literal as u32 == 0 =>
            {
                Term::Integer((literal >> 32) as i64)
            }
            _ => bits,
        }
    }
}

/// Whether `integer` fits in `bits`, signed or unsigned.
#[inline]
pub(super) fn fits_in_bits(integer: i64, bits: u32) -> bool {
    (-(1 << (bits - 1))..1 << bits).contains(&integer)
}

/// Rounds to the nearest float of a narrower format. `None` on overflow, and on underflow that loses bits.
fn narrow_in_range(float: f64, exponent_bits: i32, fraction_bits: i32) -> Option<i64> {
    let narrowed = crate::float::narrow_float(float, exponent_bits, fraction_bits);
    narrowed.is_in_range.then_some(narrowed.bits)
}
