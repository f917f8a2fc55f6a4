//! Floating point, correctly rounded. The 16-bit formats compute in f32, which is wide enough to avoid double
//! rounding.

use super::Dword::Constant;
use super::IntegerOperation::*;
use super::{Dword, Dwords, Emitter, Integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F16,
    Bf16,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// If one operand is NaN, the result is NaN if `keeps_nan`, and otherwise the other operand.
    Min {
        keeps_nan: bool,
    },
    Max {
        keeps_nan: bool,
    },
}

impl Float {
    pub fn bits(self) -> u32 {
        match self {
            Float::F16 | Float::Bf16 => 16,
            Float::F32 => 32,
            Float::F64 => 64,
        }
    }

    /// The format that it computes in, and that format's name in the selection patterns.
    fn get_compute_format(self) -> (Float, &'static str) {
        if self == Float::F64 { (self, "f64") } else { (Float::F32, "f32") }
    }
}

impl Emitter {
    pub fn emit_float_operation(
        &mut self,
        operation: FloatOperation,
        format: Float,
        a: &[Dword],
        b: &[Dword],
    ) -> Dwords {
        let (name, keeps_nan) = match operation {
            FloatOperation::Add => ("add", false),
            FloatOperation::Subtract => ("sub", false),
            FloatOperation::Multiply => ("mul", false),
            FloatOperation::Divide => ("div", false),
            FloatOperation::Min { keeps_nan } => ("min", keeps_nan),
            FloatOperation::Max { keeps_nan } => ("max", keeps_nan),
        };
        let mut result = self.emit_binary(name, format, a, b);
        if keeps_nan {
            let is_unordered = self.compare_floats("u", format, a, b);
            let top = result.last_mut().expect("a result");
            *top = self.select_dword(is_unordered, Constant(u32::MAX), *top);
        }
        self.convert_float(&result, format.get_compute_format().0, format)
    }

    /// `relation` is named as in the selection patterns, such as `lt` or `nge`.
    pub fn compare_floats(&mut self, relation: &str, format: Float, a: &[Dword], b: &[Dword]) -> Dword {
        self.emit_binary(relation, format, a, b)[0]
    }

    pub fn negate_float(&mut self, format: Float, value: &[Dword]) -> Dwords {
        let bits = format.bits();
        self.emit_integer_operation(
            Xor,
            Integer::from_dwords(value, bits),
            Integer::from_constant(1 << (bits - 1), bits),
        )
        .to_dwords()
    }

    pub fn convert_float(&mut self, value: &[Dword], from: Float, to: Float) -> Dwords {
        let single = match from {
            _ if from == to => return Dwords::from(value),
            Float::F16 => self.emit_pure_dword("f32.from.f16", value),
            Float::Bf16 => self.emit_dword_operation(ShiftLeft, value[0], Constant(16)),
            Float::F32 => value[0],
            Float::F64 if to == Float::F32 => self.emit_pure_dword("f32.from.f64", value),
            Float::F64 => self.round_to_odd(value),
        };
        match to {
            Float::F16 => self.emit_pure("f16.from.f32", &[single]),
            Float::Bf16 => Dwords::from([self.round_to_bf16(single)]),
            Float::F32 => Dwords::from([single]),
            Float::F64 => self.emit_pure("f64.from.f32", &[single]),
        }
    }

    pub fn convert_integer_to_float(&mut self, value: Integer, signed: bool, to: Float) -> Dwords {
        let source = if signed { "i32" } else { "u32" };
        if value.bits <= 32 {
            // Only f64 represents every 32-bit integer, and only bf16 has the range for double rounding to matter.
            let (through, name) =
                if to == Float::Bf16 && value.bits > 24 { Float::F64 } else { to }.get_compute_format();
            let dword = self.resize_integer(value, 32, signed).low;
            let converted = self.emit_pure(&format!("{name}.from.{source}"), &[dword]);
            return self.convert_float(&converted, through, to);
        }
        let low = if to == Float::F64 { value.low } else { self.fold_sticky_bit(value, signed) };
        let (high, low) = (
            self.emit_pure(&format!("f64.from.{source}"), &[value.high]),
            self.emit_pure("f64.from.u32", &[low]),
        );
        let scaled = self.emit_binary("mul", Float::F64, &high, &create_f64_constant(2f64.powi(32)));
        let sum = self.emit_binary("add", Float::F64, &scaled, &low);
        self.convert_float(&sum, Float::F64, to)
    }

    /// Rounds towards zero. The result is undefined if the value is out of range.
    pub fn convert_float_to_integer(
        &mut self,
        value: &[Dword],
        from: Float,
        signed: bool,
        bits: u32,
    ) -> Integer {
        if bits <= 32 {
            let (working, name) = from.get_compute_format();
            let value = self.convert_float(value, from, working);
            let dword =
                self.emit_pure_dword(&format!("{}.from.{name}", if signed { "i32" } else { "u32" }), &value);
            return self.resize_integer(Integer::from_dwords(&[dword], 32), bits, false);
        }
        let value = self.convert_float(value, from, Float::F64);
        let magnitude = [value[0], self.emit_dword_operation(And, value[1], Constant(u32::MAX >> 1))];
        let scaled = self.emit_binary("mul", Float::F64, &magnitude, &create_f64_constant(2f64.powi(-32)));
        let high = self.emit_pure_dword("u32.from.f64", &scaled);
        let taken =
            self.convert_integer_to_float(Integer { low: Dword::ZERO, high, bits }, false, Float::F64);
        let rest = self.emit_binary("sub", Float::F64, &magnitude, &taken);
        let whole = Integer { low: self.emit_pure_dword("u32.from.f64", &rest), high, bits };
        let is_negative = self.emit_dword_operation(ShiftRight { signed: false }, value[1], Constant(31));
        let negated = self.emit_integer_operation(Subtract, whole.with_value(0), whole);
        self.select_integer(is_negative, negated, whole)
    }

    fn emit_binary(&mut self, name: &str, format: Float, a: &[Dword], b: &[Dword]) -> Dwords {
        let (working, prefix) = format.get_compute_format();
        let inputs: Dwords =
            [a, b].iter().flat_map(|value| self.convert_float(value, format, working)).collect();
        self.emit_pure(&[prefix, ".", name].concat(), &inputs)
    }

    /// Converts to f32 with round-to-odd, so that a second rounding gives the correctly rounded result.
    fn round_to_odd(&mut self, value: &[Dword]) -> Dword {
        let nearest = self.emit_pure_dword("f32.from.f64", value);
        let back = self.emit_pure("f64.from.f32", &[nearest]);
        let [value, back] = [value, &back]
            .map(|double| [double[0], self.emit_dword_operation(And, double[1], Constant(u32::MAX >> 1))]);
        let went_up = self.compare_floats("gt", Float::F64, &back, &value);
        let is_inexact = self.compare_floats("lg", Float::F64, &back, &value);
        let truncated = self.emit_dword_operation(Subtract, nearest, went_up);
        self.emit_dword_operation(Or, truncated, is_inexact)
    }

    /// If the integer may not fit in f64's significand, folds its lowest 11 bits into a sticky bit.
    fn fold_sticky_bit(&mut self, value: Integer, signed: bool) -> Dword {
        const DROPPED: Dword = Constant((1 << 11) - 1);
        let dropped = self.emit_dword_operation(And, value.low, DROPPED);
        let sticky = self.emit_dword_operation(Add, dropped, DROPPED);
        let marked = self.emit_dword_operation(Or, value.low, sticky);
        let shortened = self.emit_dword_operation(And, marked, Constant(u32::MAX << 11));
        let shifted = self.emit_dword_operation(Add, value.high, Constant(if signed { 1 << 20 } else { 0 }));
        let fits = self.emit_pure_dword("unsigned.lt", &[shifted, Constant(1 << 21)]);
        self.select_dword(fits, value.low, shortened)
    }

    /// Rounds to the nearest bf16, ties to even.
    fn round_to_bf16(&mut self, single: Dword) -> Dword {
        const HIGH_HALF: super::IntegerOperation = ShiftRight { signed: false };
        let truncated = self.emit_dword_operation(HIGH_HALF, single, Constant(16));
        let is_odd = self.emit_dword_operation(And, truncated, Constant(1));
        let bias = self.emit_dword_operation(Add, is_odd, Constant(0x7fff));
        let biased = self.emit_dword_operation(Add, single, bias);
        let rounded = self.emit_dword_operation(HIGH_HALF, biased, Constant(16));
        let is_nan = self.compare_floats("u", Float::F32, &[single], &[single]);
        self.select_dword(is_nan, Constant(0x7fc0), rounded)
    }
}

fn create_f64_constant(value: f64) -> Dwords {
    Integer::from_constant(value.to_bits(), 64).to_dwords()
}
