//! Integers of 1 to 64 bits, computed in dwords. Constants fold, so a constant high dword costs nothing.

use super::{Dword, Emitter};

/// The bits above its width are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    pub low: Dword,
    pub high: Dword,
    pub bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerOperation {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight { signed: bool },
    Min { signed: bool },
    Max { signed: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less { signed: bool },
    LessOrEqual { signed: bool },
}

use Dword::Constant;
use IntegerOperation::*;

const SIGN: Dword = Constant(1 << 31);

impl Integer {
    /// The low `bits` bits of `value`.
    pub fn from_constant(value: u64, bits: u32) -> Integer {
        let value = value & u64::MAX >> (64 - bits);
        Integer { low: Constant(value as u32), high: Constant((value >> 32) as u32), bits }
    }

    /// From one dword or two.
    pub fn from_dwords(dwords: &[Dword], bits: u32) -> Integer {
        Integer { low: dwords[0], high: dwords.get(1).copied().unwrap_or(Dword::ZERO), bits }
    }

    pub fn as_constant(self) -> Option<u64> {
        Some(u64::from(self.low.as_constant()?) | u64::from(self.high.as_constant()?) << 32)
    }

    pub fn to_dwords(self) -> super::Dwords {
        super::Dwords::from(&[self.low, self.high][..self.bits.div_ceil(32) as usize])
    }

    /// A constant of the same width.
    pub(super) fn with_value(self, value: u64) -> Integer {
        Integer::from_constant(value, self.bits)
    }
}

impl Emitter {
    /// Both have one width, and the result wraps around at it.
    pub fn emit_integer_operation(&mut self, operation: IntegerOperation, a: Integer, b: Integer) -> Integer {
        if a.bits > 32 {
            let [low, high] = self.emit_wide_operation(operation, a, b);
            return Integer { low, high, ..a };
        }
        let signed =
            matches!(operation, ShiftRight { signed: true } | Min { signed: true } | Max { signed: true });
        let [x, y] = [a, b].map(|integer| self.resize_integer(integer, 32, signed).low);
        let low = self.emit_dword_operation(operation, x, y);
        let stays_narrow = !signed && !matches!(operation, Add | Subtract | Multiply | ShiftLeft);
        if stays_narrow {
            Integer { low, ..a }
        } else {
            self.resize_integer(Integer::from_dwords(&[low], 32), a.bits, false)
        }
    }

    /// Truncates, or extends with zeros or with the sign.
    pub fn resize_integer(
        &mut self,
        Integer { mut low, mut high, bits: old }: Integer,
        bits: u32,
        signed: bool,
    ) -> Integer {
        let extends_sign = signed && bits > old;
        if extends_sign && old < 32 {
            low = self.emit_dword_operation(ShiftLeft, low, Constant(32 - old));
            low = self.emit_dword_operation(ShiftRight { signed }, low, Constant(32 - old));
        }
        if bits < 32 && (extends_sign || bits < old) {
            low = self.emit_dword_operation(And, low, Constant((1 << bits) - 1));
        }
        if bits <= 32 {
            high = Dword::ZERO;
        } else if extends_sign {
            high = self.emit_dword_operation(ShiftRight { signed }, low, Constant(31));
        }
        Integer { low, high, bits }
    }

    pub fn compare_integers(&mut self, comparison: Comparison, a: Integer, b: Integer) -> Dword {
        use Comparison::*;
        let signed = matches!(comparison, Less { signed: true } | LessOrEqual { signed: true });
        if a.bits <= 32 {
            let [x, y] = [a, b].map(|integer| self.resize_integer(integer, 32, signed).low);
            return self.compare_dwords(comparison, x, y);
        }
        // Flipping both signs turns the signed order into the unsigned one.
        let flip = if signed { SIGN } else { Dword::ZERO };
        let [a_high, b_high] = [a, b].map(|integer| self.emit_dword_operation(Xor, integer.high, flip));
        match comparison {
            Less { .. } if a_high == b_high => self.compare_dwords(Less { signed: false }, a.low, b.low),
            Less { .. } if a.as_constant().and(b.as_constant()).is_some() => {
                Constant((a_high.as_constant() < b_high.as_constant()).into())
            }
            Less { .. } => self.emit_pure_dword("wide.below", &[a.low, a_high, b.low, b_high]),
            LessOrEqual { signed } => {
                let is_greater = self.compare_integers(Less { signed }, b, a);
                self.emit_dword_operation(Xor, is_greater, Constant(1))
            }
            Equal | NotEqual => {
                let difference = self.emit_integer_operation(Xor, a, b);
                let any = self.emit_dword_operation(Or, difference.low, difference.high);
                self.compare_dwords(comparison, any, Dword::ZERO)
            }
        }
    }

    pub fn select_dword(&mut self, condition: Dword, if_true: Dword, if_false: Dword) -> Dword {
        match condition {
            Constant(0) => if_false,
            Constant(_) => if_true,
            _ if if_true == if_false => if_true,
            _ => self.emit_pure_dword("select", &[condition, if_true, if_false]),
        }
    }

    pub(super) fn select_integer(
        &mut self,
        condition: Dword,
        if_true: Integer,
        if_false: Integer,
    ) -> Integer {
        Integer {
            low: self.select_dword(condition, if_true.low, if_false.low),
            high: self.select_dword(condition, if_true.high, if_false.high),
            ..if_true
        }
    }

    /// One operation on 32 bits.
    pub fn emit_dword_operation(&mut self, operation: IntegerOperation, a: Dword, b: Dword) -> Dword {
        let commutes = !matches!(operation, Subtract | ShiftLeft | ShiftRight { .. });
        // Only the first source of a short vector encoding can be a constant or an SGPR.
        let should_swap = b.as_constant().is_some() || (self.is_divergent(a) && !self.is_divergent(b));
        let (a, b) = if commutes && should_swap { (b, a) } else { (a, b) };
        match (operation, a, b) {
            (_, Constant(a), Constant(b)) => Constant(operation.fold_constants(a, b)),
            (Add | Or | Xor, Constant(0), other) | (Multiply, Constant(1), other) => other,
            (And, Constant(u32::MAX), other)
            | (Subtract | ShiftLeft | ShiftRight { .. }, other, Constant(0)) => other,
            (Multiply | And | ShiftLeft | ShiftRight { .. }, Constant(0), _) => Dword::ZERO,
            (Multiply, Constant(factor), other) if factor.is_power_of_two() => {
                self.emit_dword_operation(ShiftLeft, other, Constant(factor.ilog2()))
            }
            _ => self.emit_pure_dword(operation.get_pattern_name(), &[a, b]),
        }
    }

    /// The high dword of an unsigned product.
    pub(super) fn multiply_high(&mut self, a: Dword, b: Dword) -> Dword {
        match (a, b) {
            (Constant(a), Constant(b)) => Constant(((u64::from(a) * u64::from(b)) >> 32) as u32),
            (Constant(0 | 1), _) | (_, Constant(0 | 1)) => Dword::ZERO,
            _ => self.emit_pure_dword("multiply.high", &[a, b]),
        }
    }

    fn compare_dwords(&mut self, comparison: Comparison, a: Dword, b: Dword) -> Dword {
        let (pattern, evaluate): (_, fn(u32, u32) -> bool) = match comparison {
            Comparison::Equal => ("unsigned.eq", |a, b| a == b),
            Comparison::NotEqual => ("unsigned.ne", |a, b| a != b),
            Comparison::Less { signed: false } => ("unsigned.lt", |a, b| a < b),
            Comparison::LessOrEqual { signed: false } => ("unsigned.le", |a, b| a <= b),
            Comparison::Less { signed: true } => ("signed.lt", |a, b| (a as i32) < b as i32),
            Comparison::LessOrEqual { signed: true } => ("signed.le", |a, b| a as i32 <= b as i32),
        };
        match (a, b) {
            (Constant(a), Constant(b)) => Constant(evaluate(a, b).into()),
            _ => self.emit_pure_dword(pattern, &[a, b]),
        }
    }

    fn emit_wide_operation(&mut self, operation: IntegerOperation, a: Integer, b: Integer) -> [Dword; 2] {
        let high = match operation {
            ShiftLeft | ShiftRight { .. } => return self.emit_wide_shift(operation, a, b.low),
            Min { signed } | Max { signed } => {
                let is_less = self.compare_integers(Comparison::Less { signed }, a, b);
                let (if_true, if_false) = if matches!(operation, Min { .. }) { (a, b) } else { (b, a) };
                let chosen = self.select_integer(is_less, if_true, if_false);
                return [chosen.low, chosen.high];
            }
            Multiply => {
                let carried = self.multiply_high(a.low, b.low);
                [(a.low, b.high), (a.high, b.low)].into_iter().fold(carried, |sum, (x, y)| {
                    let product = self.emit_dword_operation(Multiply, x, y);
                    self.emit_dword_operation(Add, sum, product)
                })
            }
            Add | Subtract => match (a.low, b.low) {
                (Constant(x), Constant(y)) => {
                    let carries = if operation == Add { x.checked_add(y).is_none() } else { x < y };
                    let high = self.emit_dword_operation(operation, a.high, b.high);
                    self.emit_dword_operation(operation, high, Constant(carries.into()))
                }
                (_, Constant(0)) => self.emit_dword_operation(operation, a.high, b.high),
                (Constant(0), _) if operation == Add => self.emit_dword_operation(Add, a.high, b.high),
                _ => {
                    let pattern = if operation == Add { "wide.add.high" } else { "wide.subtract.high" };
                    self.emit_pure_dword(pattern, &[a.low, a.high, b.low, b.high])
                }
            },
            And | Or | Xor => self.emit_dword_operation(operation, a.high, b.high),
        };
        [self.emit_dword_operation(operation, a.low, b.low), high]
    }

    fn emit_wide_shift(&mut self, operation: IntegerOperation, a: Integer, amount: Dword) -> [Dword; 2] {
        let Constant(amount) = amount else {
            let shifted =
                self.emit_pure(&format!("wide.{}", operation.get_pattern_name()), &[a.low, a.high, amount]);
            return [shifted[0], shifted[1]];
        };
        let logical = ShiftRight { signed: false };
        // Bits move from the dword `from` into the dword `into`.
        let (from, into, onward, backward) = match operation {
            ShiftLeft => (a.low, a.high, ShiftLeft, logical),
            _ => (a.high, a.low, logical, ShiftLeft),
        };
        let (from, into) = match amount % 64 {
            0 => (from, into),
            amount @ ..32 => {
                let kept = self.emit_dword_operation(onward, into, Constant(amount));
                let crossing = self.emit_dword_operation(backward, from, Constant(32 - amount));
                (
                    self.emit_dword_operation(operation, from, Constant(amount)),
                    self.emit_dword_operation(Or, kept, crossing),
                )
            }
            amount => {
                let is_signed = operation == ShiftRight { signed: true };
                let filling = if is_signed {
                    self.emit_dword_operation(operation, from, Constant(31))
                } else {
                    Dword::ZERO
                };
                (filling, self.emit_dword_operation(operation, from, Constant(amount - 32)))
            }
        };
        if operation == ShiftLeft { [from, into] } else { [into, from] }
    }
}

impl IntegerOperation {
    fn get_pattern_name(self) -> &'static str {
        match self {
            Add => "add",
            Subtract => "subtract",
            Multiply => "multiply",
            And => "and",
            Or => "or",
            Xor => "xor",
            ShiftLeft => "shift.left",
            ShiftRight { signed: false } => "shift.right",
            ShiftRight { signed: true } => "shift.signed",
            Min { signed: false } => "min.unsigned",
            Min { signed: true } => "min.signed",
            Max { signed: false } => "max.unsigned",
            Max { signed: true } => "max.signed",
        }
    }

    fn fold_constants(self, a: u32, b: u32) -> u32 {
        match self {
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            Multiply => a.wrapping_mul(b),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            ShiftLeft => a.wrapping_shl(b),
            ShiftRight { signed: false } => a.wrapping_shr(b),
            ShiftRight { signed: true } => (a as i32).wrapping_shr(b) as u32,
            Min { signed: false } => a.min(b),
            Min { signed: true } => (a as i32).min(b as i32) as u32,
            Max { signed: false } => a.max(b),
            Max { signed: true } => (a as i32).max(b as i32) as u32,
        }
    }
}
