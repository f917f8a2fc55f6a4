//! The `swizzle(...)` spelling of `ds_swizzle_b32`'s offset.

use super::digits::{push_arguments, push_decimal, push_str};
use super::written::{eat_call, expect_one_of, parse_bounded};
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;

const MODES: [&str; 7] = ["QUAD_PERM", "BITMASK_PERM", "SWAP", "REVERSE", "BROADCAST", "FFT", "ROTATE"];
const QUAD_PERM: u32 = 0x8000;
const ROTATE: u32 = 0xc000;
const FFT: u32 = 0xe000;
/// Each letter of a bit mask with its bits in the masks that are anded, ored and xored into a lane's number.
const LETTERS: [(u8, u32); 4] =
    [(b'0', 0), (b'1', pack_masks(0, 1, 0)), (b'p', pack_masks(1, 0, 0)), (b'i', pack_masks(1, 0, 1))];

const fn pack_masks(and: u32, or: u32, xor: u32) -> u32 {
    and | or << 5 | xor << 10
}

pub(super) fn is_at_swizzle(cursor: &Cursor) -> bool {
    eat_call(&mut { *cursor }, "swizzle")
}

pub(super) fn parse(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    eat_call(cursor, "swizzle");
    let mode = MODES[expect_one_of(cursor, &MODES)? as usize];
    let mut argument = |min: u32, max: u32, is_group: bool| {
        cursor.expect(b',')?;
        let start = cursor.position();
        match parse_bounded(cursor, environment, min.into()..=max.into(), "this argument")? as u32 {
            size if is_group && !size.is_power_of_two() => {
                Err(cursor.create_error_since(start, "a group's size must be a power of two"))
            }
            value => Ok(value),
        }
    };
    let value = match mode {
        "QUAD_PERM" => (0..4).try_fold(QUAD_PERM, |value, lane| {
            argument(0, 3, false).map(|from| value | from << (2 * lane))
        })?,
        "SWAP" => pack_masks(31, 0, argument(1, 16, true)?),
        "REVERSE" => pack_masks(31, 0, argument(2, 32, true)? - 1),
        "BROADCAST" => {
            let size = argument(2, 32, true)?;
            pack_masks(32 - size, argument(0, size - 1, false)?, 0)
        }
        "FFT" => FFT | argument(0, 31, false)?,
        "ROTATE" => ROTATE | argument(0, 1, false)? << 10 | argument(0, 31, false)? << 5,
        _ => parse_bit_mask(cursor)?,
    };
    cursor.expect(b')')?;
    Ok(value.into())
}

fn parse_bit_mask(cursor: &mut Cursor) -> Parsed<u32> {
    cursor.expect(b',')?;
    let start = cursor.position();
    let letters = Some(cursor.parse_quoted()?).filter(|letters| letters.len() == 5);
    let add = |value: u32, letter: &u8| Some(value << 1 | LETTERS.iter().find(|known| known.0 == *letter)?.1);
    letters
        .and_then(|letters| letters.iter().try_fold(0, add))
        .ok_or_else(|| cursor.create_error_since(start, "expected five letters, each one of 0, 1, p and i"))
}

/// A value that no spelling represents exactly is printed as a number.
pub(super) fn print(value: u32, out: &mut Vec<u8>) {
    let (and, or, xor) = (value & 31, value >> 5 & 31, value >> 10);
    let letter = |bit: u32| {
        LETTERS.iter().find(|letter| letter.1 == value >> bit & pack_masks(1, 1, 1)).map(|letter| letter.0)
    };
    let (mode, arguments): (_, &[u32]) = match value {
        _ if value & !0xff == QUAD_PERM => ("QUAD_PERM", &[0, 2, 4, 6].map(|shift| value >> shift & 3)),
        _ if value & !31 == FFT => ("FFT", &[and]),
        _ if value & !0x7e0 == ROTATE => ("ROTATE", &[xor & 1, or]),
        QUAD_PERM.. => return push_decimal(value.into(), out),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => ("SWAP", &[xor]),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => ("REVERSE", &[xor + 1]),
        _ if and < 31 && (32 - and).is_power_of_two() && or < 32 - and && xor == 0 => {
            ("BROADCAST", &[32 - and, or])
        }
        _ if (0..5).all(|bit| letter(bit).is_some()) => {
            push_str("swizzle(BITMASK_PERM,\"", out);
            out.extend((0..5).rev().filter_map(letter));
            return push_str("\")", out);
        }
        _ => return push_decimal(value.into(), out),
    };
    push_str("swizzle(", out);
    push_str(mode, out);
    push_arguments(arguments, ",", out);
    out.push(b')');
}
