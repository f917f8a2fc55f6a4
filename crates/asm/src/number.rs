//! Number tokens, as LLVM's lexer reads them.

use super::lexical::continues_identifier;

/// The integer that `text` starts with, and its length: decimal, `0x1f`, `0b11` or octal, with C's
/// `U` and `L` suffixes ignored.
#[inline]
pub fn parse_integer(text: &[u8]) -> Result<(i64, usize), &'static str> {
    let (radix, prefix) = match text {
        [b'0', b'x' | b'X', ..] => (16, 2),
        [b'0', b'b' | b'B', b'0'..=b'9', ..] => (2, 2),
        [b'0', b'0'..=b'9', ..] => (8, 1),
        _ => (10, 0),
    };
    let (value, digits) = parse_digits(&text[prefix..], radix);
    let length = prefix + digits;
    match (value, text.get(length)) {
        (Some(value), next) if digits > 0 && !next.is_some_and(|&next| continues_identifier(next)) => {
            Ok((value as i64, length))
        }
        _ => parse_suffixed_integer(text, value.filter(|_| digits > 0), length),
    }
}

#[cold]
fn parse_suffixed_integer(
    text: &[u8],
    value: Option<u64>,
    length: usize,
) -> Result<(i64, usize), &'static str> {
    let token = &text[..text.iter().take_while(|&&byte| continues_identifier(byte)).count()];
    let is_suffix = ["", "u", "l", "ul", "ll", "ull"]
        .iter()
        .any(|suffix| token[length..].eq_ignore_ascii_case(suffix.as_bytes()));
    match value {
        Some(value) if is_suffix => Ok((value as i64, token.len())),
        None if is_suffix && length > 2 => Err("this number does not fit in 64 bits"),
        _ => Err("invalid number"),
    }
}

/// The value of the leading digits, unless it overflows, and their count.
#[inline]
fn parse_digits(text: &[u8], radix: u32) -> (Option<u64>, usize) {
    let mut value = Some(0u64);
    let mut length = 0;
    while let Some(digit) = text.get(length).and_then(|&byte| char::from(byte).to_digit(radix)) {
        value = value.and_then(|value| value.checked_mul(radix.into())?.checked_add(digit.into()));
        length += 1;
    }
    (value, length)
}

/// The floating-point number that `text` starts with, and its length.
#[inline]
pub fn parse_float(text: &[u8]) -> Option<(f64, usize)> {
    let (prefix, radix) = if let [b'0', b'x' | b'X', ..] = text { (2, 16) } else { (0, 10) };
    let whole = prefix + count_digits(&text[prefix..], radix);
    match text.get(whole)? {
        b'.' | b'p' | b'P' if radix == 16 => parse_hexadecimal_float(text, whole),
        b'.' | b'e' | b'E' => parse_decimal_float(text, whole),
        _ => None,
    }
}

fn parse_decimal_float(text: &[u8], whole: usize) -> Option<(f64, usize)> {
    let mut length = find_fraction_end(text, whole, 10);
    if matches!(text.get(length), Some(b'e' | b'E')) {
        length = find_exponent_end(text, length);
    }
    if text.get(length).is_some_and(|&next| continues_identifier(next)) {
        return None;
    }
    Some((str::from_utf8(&text[..length]).ok()?.parse().ok()?, length))
}

fn parse_hexadecimal_float(text: &[u8], whole: usize) -> Option<(f64, usize)> {
    let mantissa_end = find_fraction_end(text, whole, 16);
    text.get(mantissa_end).filter(|letter| letter.eq_ignore_ascii_case(&b'p'))?;
    let length = find_exponent_end(text, mantissa_end);
    let exponent: i32 = str::from_utf8(&text[mantissa_end + 1..length]).ok()?.parse().ok()?;
    let digits = text[2..mantissa_end].iter().filter_map(|&byte| char::from(byte).to_digit(16));
    let mantissa = digits.fold(0.0, |value, digit| value * 16.0 + f64::from(digit));
    let scale = exponent.saturating_sub(4 * (mantissa_end - whole).saturating_sub(1) as i32);
    // In two steps, since the scale alone may be out of range.
    Some((mantissa * 2f64.powi(scale / 2) * 2f64.powi(scale - scale / 2), length))
}

fn find_fraction_end(text: &[u8], whole: usize, radix: u32) -> usize {
    if text[whole] == b'.' { whole + 1 + count_digits(&text[whole + 1..], radix) } else { whole }
}

fn find_exponent_end(text: &[u8], letter: usize) -> usize {
    let first_digit = letter + 1 + usize::from(matches!(text.get(letter + 1), Some(b'+' | b'-')));
    first_digit + count_digits(&text[first_digit..], 10)
}

#[inline]
fn count_digits(text: &[u8], radix: u32) -> usize {
    text.iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count()
}
