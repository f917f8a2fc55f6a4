//! The `format:` of typed buffer instructions.

use wavesmith_isa::Arch;

use super::digits::{push_decimal, push_str};
use super::written::parse_bounded;
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;

const DATA_PREFIX: &str = "BUF_DATA_FORMAT_";
const NUMBER_PREFIX: &str = "BUF_NUM_FORMAT_";
const NUMBER_FORMATS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
/// Each with a bit mask of the number formats that it has in the unified numbering.
const DATA_FORMATS: [(&str, u8); 16] = [
    ("INVALID", 0x01),
    ("8", 0x3f),
    ("16", 0xbf),
    ("8_8", 0x3f),
    ("32", 0xb0),
    ("16_16", 0xbf),
    ("10_11_11", 0x80),
    ("11_11_10", 0x80),
    ("10_10_10_2", 0x33),
    ("2_10_10_10", 0x3f),
    ("8_8_8_8", 0x3f),
    ("32_32", 0xb0),
    ("16_16_16_16", 0xbf),
    ("32_32_32", 0xb0),
    ("32_32_32_32", 0xb0),
    ("RESERVED_15", 0),
];

/// Indices of a data format and a number format.
type Pair = (usize, usize);
const DEFAULT: Pair = (1, 0);

/// In the order of their numbers.
fn iter_unified_formats() -> impl Iterator<Item = Pair> {
    (0..16)
        .flat_map(|data| (0..8).map(move |number| (data, number)))
        .filter(|&(data, number)| DATA_FORMATS[data].1 >> number & 1 == 1)
}

fn format_unified_name((data, number): Pair) -> String {
    if data == 0 {
        "BUF_FMT_INVALID".to_owned()
    } else {
        format!("BUF_FMT_{}_{}", DATA_FORMATS[data].0, NUMBER_FORMATS[number])
    }
}

pub(super) fn parse(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let start = cursor.position();
    if !cursor.eat(b'[') {
        return expression::parse_absolute(cursor, environment);
    }
    let is_split = environment.target.arch.subtarget().dialect.has_split_buffer_formats;
    let mut pair = DEFAULT;
    loop {
        let token = cursor.peek_identifier();
        let is = |prefix: &str, name: &str| token.strip_prefix(prefix.as_bytes()) == Some(name.as_bytes());
        let data =
            DATA_FORMATS.iter().position(|format| is(DATA_PREFIX, format.0)).map(|data| (data, pair.1));
        let number =
            NUMBER_FORMATS.iter().position(|format| is(NUMBER_PREFIX, format)).map(|number| (pair.0, number));
        let both = || {
            iter_unified_formats().find(|&pair| !is_split && format_unified_name(pair).as_bytes() == token)
        };
        pair =
            data.or(number).or_else(both).ok_or_else(|| cursor.create_expected_error("a buffer format"))?;
        cursor.advance(token.len());
        if !cursor.eat(b',') {
            break;
        }
    }
    cursor.expect(b']')?;
    let value = if is_split {
        Some(pair.0 | pair.1 << 4)
    } else {
        iter_unified_formats().position(|known| known == pair)
    };
    value
        .map(|value| value as i64)
        .ok_or_else(|| cursor.create_error_since(start, "this target has no such format"))
}

/// The old spelling `dfmt:N, nfmt:M`, after the colon of whichever comes first.
pub(super) fn parse_split(first: &[u8], cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    if !environment.target.arch.subtarget().dialect.has_split_buffer_formats {
        return Err(cursor.create_error("this target requires `format:` instead"));
    }
    let mut parts = [("dfmt", 15, 0, DEFAULT.0), ("nfmt", 7, 4, DEFAULT.1)];
    parts.rotate_left(usize::from(first == b"nfmt"));
    let [(name, max, shift, _), (other, other_max, other_shift, default)] = parts;
    let value = parse_bounded(cursor, environment, 0..=max, name)? << shift;
    let mut ahead = *cursor;
    ahead.eat(b',');
    if ahead.eat_keyword(other) && ahead.eat(b':') {
        *cursor = ahead;
        return Ok(value | parse_bounded(cursor, environment, 0..=other_max, other)? << other_shift);
    }
    Ok(value | (default as i64) << other_shift)
}

pub(super) fn print(value: u32, arch: Arch, out: &mut Vec<u8>) {
    let (data, number) = (value as usize & 15, value as usize >> 4);
    let names = if arch.subtarget().dialect.has_split_buffer_formats {
        let data = (data != DEFAULT.0).then(|| format!("{DATA_PREFIX}{}", DATA_FORMATS[data].0));
        let number = (number != DEFAULT.1).then(|| format!("{NUMBER_PREFIX}{}", NUMBER_FORMATS[number]));
        Some(data.into_iter().chain(number).collect::<Vec<_>>().join(","))
    } else {
        iter_unified_formats().nth(value as usize).map(format_unified_name)
    };
    match names {
        Some(names) => push_str(&format!("[{names}]"), out),
        None => push_decimal(value.into(), out),
    }
}
