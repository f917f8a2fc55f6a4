//! Integer division, for which no target has an instruction.

use super::IntegerOperation::*;
use super::{Comparison, Dword, Emitter, Integer};

impl Emitter {
    /// The quotient, rounded towards zero, and the remainder. Both are undefined if the divisor is zero.
    pub fn divide(&mut self, a: Integer, b: Integer, signed: bool) -> (Integer, Integer) {
        if !signed {
            return self.divide_unsigned(a, b);
        }
        let [a_sign, b_sign] = [a, b].map(|x| {
            self.emit_integer_operation(ShiftRight { signed }, x, x.with_value(u64::from(x.bits) - 1))
        });
        let (a, b) = (self.negate_if(a_sign, a), self.negate_if(b_sign, b));
        let (quotient, remainder) = self.divide_unsigned(a, b);
        let sign = self.emit_integer_operation(Xor, a_sign, b_sign);
        (self.negate_if(sign, quotient), self.negate_if(a_sign, remainder))
    }

    /// The quotient, rounded up or down.
    pub fn divide_rounding(&mut self, a: Integer, b: Integer, signed: bool, up: bool) -> Integer {
        let (quotient, remainder) = self.divide(a, b, signed);
        let signs = self.emit_integer_operation(Xor, a, b);
        let is_negative = if signed {
            self.compare_integers(Comparison::Less { signed }, signs, a.with_value(0))
        } else {
            Dword::ZERO
        };
        let moved = self.emit_integer_operation(if up { Add } else { Subtract }, quotient, a.with_value(1));
        let (negative, positive) = if up { (quotient, moved) } else { (moved, quotient) };
        let rounded = self.select_integer(is_negative, negative, positive);
        let is_exact = self.compare_integers(Comparison::Equal, remainder, a.with_value(0));
        self.select_integer(is_exact, quotient, rounded)
    }

    /// `sign` has all bits set, or none.
    fn negate_if(&mut self, sign: Integer, value: Integer) -> Integer {
        let flipped = self.emit_integer_operation(Xor, value, sign);
        self.emit_integer_operation(Subtract, flipped, sign)
    }

    fn divide_unsigned(&mut self, a: Integer, b: Integer) -> (Integer, Integer) {
        match (a.as_constant(), b.as_constant()) {
            (Some(x), Some(y @ 1..)) => (a.with_value(x / y), a.with_value(x % y)),
            (_, Some(divisor)) if divisor.is_power_of_two() => (
                self.emit_integer_operation(
                    ShiftRight { signed: false },
                    a,
                    a.with_value(divisor.ilog2().into()),
                ),
                self.emit_integer_operation(And, a, a.with_value(divisor - 1)),
            ),
            _ if a.high == Dword::ZERO && b.high == Dword::ZERO => {
                let (quotient, remainder) = self.divide_dwords(a.low, b.low);
                (Integer { low: quotient, ..a }, Integer { low: remainder, ..a })
            }
            _ => self.divide_bit_by_bit(a, b),
        }
    }

    /// Multiplies by the reciprocal, which underestimates the quotient by at most two.
    fn divide_dwords(&mut self, a: Dword, b: Dword) -> (Dword, Dword) {
        let inverse = match b {
            Dword::Constant(divisor) => Dword::Constant(u32::MAX / divisor.max(1)),
            _ => {
                let estimate = self.emit_pure_dword("inverse", &[b]);
                let negated = self.emit_dword_operation(Subtract, Dword::ZERO, b);
                let error = self.emit_dword_operation(Multiply, negated, estimate);
                let correction = self.multiply_high(estimate, error);
                self.emit_dword_operation(Add, estimate, correction)
            }
        };
        let mut quotient = self.multiply_high(a, inverse);
        let product = self.emit_dword_operation(Multiply, quotient, b);
        let mut remainder = self.emit_dword_operation(Subtract, a, product);
        for _ in 0..2 {
            let is_done = self.emit_pure_dword("unsigned.lt", &[remainder, b]);
            let (more, less) = (
                self.emit_dword_operation(Add, quotient, Dword::Constant(1)),
                self.emit_dword_operation(Subtract, remainder, b),
            );
            (quotient, remainder) =
                (self.select_dword(is_done, quotient, more), self.select_dword(is_done, remainder, less));
        }
        (quotient, remainder)
    }

    /// Restoring division: each iteration shifts one bit of the dividend into the remainder and produces one bit of
    /// the quotient.
    fn divide_bit_by_bit(&mut self, a: Integer, b: Integer) -> (Integer, Integer) {
        let is_varying = [a.low, a.high, b.low, b.high].iter().any(|&dword| self.is_divergent(dword));
        let mut initial = [a.low, a.high, Dword::ZERO, Dword::ZERO].map(|dword| (dword, is_varying)).to_vec();
        initial.push((Dword::Constant(64), false));
        let open = self.begin_loop(Dword::Constant(1), false, &initial);
        let (bits, remainder) =
            (Integer::from_dwords(&open.variables, 64), Integer::from_dwords(&open.variables[2..], 64));
        let top_bit = self.emit_integer_operation(ShiftRight { signed: false }, bits, a.with_value(63));
        let doubled = self.emit_integer_operation(ShiftLeft, remainder, a.with_value(1));
        let remainder = self.emit_integer_operation(Or, doubled, top_bit);
        let is_short = self.compare_integers(Comparison::Less { signed: false }, remainder, b);
        let reduced = self.emit_integer_operation(Subtract, remainder, b);
        let remainder = self.select_integer(is_short, remainder, reduced);
        let (shifted, digit) = (
            self.emit_integer_operation(ShiftLeft, bits, a.with_value(1)),
            self.select_integer(is_short, a.with_value(0), a.with_value(1)),
        );
        let bits = self.emit_integer_operation(Or, shifted, digit);
        let remaining_iterations = self.emit_dword_operation(Subtract, open.variables[4], Dword::Constant(1));
        let last = self.end_loop(
            open,
            &[bits.low, bits.high, remainder.low, remainder.high, remaining_iterations],
            remaining_iterations,
        );
        (Integer::from_dwords(&last, 64), Integer::from_dwords(&last[2..], 64))
    }
}
