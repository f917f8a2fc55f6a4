//! Rounds floating-point literals to narrower formats.

pub struct Narrowed {
    pub bits: i64,
    /// It neither became infinite nor lost bits as a denormal.
    pub is_in_range: bool,
}

/// Rounds to nearest, ties to even.
pub fn narrow_float(float: f64, exponent_bits: i32, fraction_bits: i32) -> Narrowed {
    let sign = i64::from(float.is_sign_negative()) << (exponent_bits + fraction_bits);
    let min_exponent = 2 - (1 << (exponent_bits - 1));
    let exponent = ((float.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(min_exponent);
    let scaled = float.abs() * 2f64.powi(fraction_bits - exponent);
    let rounded = scaled.round_ties_even();
    // A significand that rounds up to the next power of two carries into the exponent.
    let bits = (i64::from(exponent - min_exponent) << fraction_bits).saturating_add(rounded as i64);
    let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    let underflows = bits >> fraction_bits == 0 && rounded != scaled;
    Narrowed { bits: sign | bits.min(infinity), is_in_range: !underflows && bits < infinity }
}
