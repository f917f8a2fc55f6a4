//! Reads a modifier, before any opcode is chosen.

use wavesmith_isa::Modifier;

use super::{
    DIMENSION_PREFIX, DIMENSIONS, DPP_MIRRORS, OUTPUT_SCALES, Style, WrittenModifier, get_style,
    iter_dpp_controls,
};
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;
use crate::instruction::written::{expect_one_of, format_one_of, parse_bounded};
use crate::instruction::{buffer_format, swizzle};

/// Consumes a modifier, if one starts here. A bare identifier is one only if `is_flag_here` accepts it.
#[inline]
pub(in crate::instruction) fn parse<'text>(
    cursor: &mut Cursor<'text>,
    environment: &mut Environment,
    is_flag_here: impl Fn(Modifier) -> bool,
) -> Parsed<Option<WrittenModifier<'text>>> {
    let (start, mut ahead) = (cursor.position(), *cursor);
    let Some(name) = ahead.eat_identifier() else { return Ok(None) };
    let mut hint = &[][..];
    let (modifier, value) = if ahead.peek_at(1) != b':' && ahead.eat(b':') {
        if name == b"th" {
            hint = ahead
                .eat_identifier()
                .ok_or_else(|| ahead.create_expected_error("a name such as TH_LOAD_NT"))?;
            (Modifier::Th, 0)
        } else {
            parse_value(name, &mut ahead, environment)?
                .ok_or_else(|| cursor.create_error("unknown modifier"))?
        }
    } else {
        let Some(flag) = find_flag(name).filter(|flag| is_flag_here(flag.0)) else { return Ok(None) };
        flag
    };
    *cursor = ahead;
    Ok(Some(WrittenModifier { modifier, value, hint, range: start..cursor.token_end() }))
}

#[inline]
fn find_flag(name: &[u8]) -> Option<(Modifier, i64)> {
    let named = |name, value| {
        Modifier::named(name).filter(|&flag| matches!(get_style(flag), Style::Flag)).map(|flag| (flag, value))
    };
    let mirror = || {
        DPP_MIRRORS.iter().find(|mirror| mirror.0.as_bytes() == name).map(|mirror| (Modifier::Dpp, mirror.1))
    };
    named(name, 1).or_else(|| named(name.strip_prefix(b"no")?, 0)).or_else(mirror)
}

/// What follows `name:`.
#[inline]
fn parse_value(
    name: &[u8],
    cursor: &mut Cursor,
    environment: &mut Environment,
) -> Parsed<Option<(Modifier, i64)>> {
    let Some(modifier) =
        Modifier::named(name).filter(|modifier| !matches!(modifier, Modifier::Omod | Modifier::Dpp))
    else {
        return parse_prefixed_value(name, cursor, environment);
    };
    let value = match (modifier, get_style(modifier)) {
        (Modifier::Offset, _) if swizzle::is_at_swizzle(cursor) => {
            return Ok(Some((Modifier::Swizzle, swizzle::parse(cursor, environment)?)));
        }
        (Modifier::Format, _) => buffer_format::parse(cursor, environment)?,
        (Modifier::Dim, _) => parse_dimension(cursor)?,
        (Modifier::BoundCtrl, _) => {
            parse_bounded(cursor, environment, 0..=1, "`bound_ctrl`")?
                | i64::from(environment.target.arch.subtarget().dialect.has_legacy_bound_ctrl)
        }
        (_, Style::Flag) => return Ok(None),
        (_, Style::List(1)) => parse_list(cursor, environment, 1, 1..=4)?,
        (_, Style::List(bits)) => parse_list(cursor, environment, bits, 8..=8)?,
        (_, Style::Names(names)) if cursor.peek().is_ascii_digit() => {
            parse_bounded(cursor, environment, 0..=names.len() as i64 - 1, "the value")?
        }
        (_, Style::Names(names)) => expect_one_of(cursor, names)?,
        _ => expression::parse_absolute(cursor, environment)?,
    };
    Ok(Some((modifier, value)))
}

/// The modifiers whose name is a part of their value.
fn parse_prefixed_value(
    name: &[u8],
    cursor: &mut Cursor,
    environment: &mut Environment,
) -> Parsed<Option<(Modifier, i64)>> {
    let start = cursor.position();
    match name {
        b"quad_perm" => return Ok(Some((Modifier::Dpp, parse_list(cursor, environment, 2, 4..=4)?))),
        b"dfmt" | b"nfmt" => {
            return Ok(Some((Modifier::Format, buffer_format::parse_split(name, cursor, environment)?)));
        }
        b"mul" | b"div" => {
            let value = match (name, expression::parse_absolute(cursor, environment)?) {
                (_, 1) => 0,
                (b"mul", factor @ (2 | 4)) => factor / 2,
                (b"div", 2) => 3,
                _ => {
                    return Err(cursor.create_error_since(
                        start,
                        format!("expected {}", format_one_of(OUTPUT_SCALES.into_iter())),
                    ));
                }
            };
            return Ok(Some((Modifier::Omod, value)));
        }
        _ => {}
    }
    let arch = environment.target.arch;
    let mut controls = iter_dpp_controls(arch).filter(|control| control.0.as_bytes() == name).peekable();
    if controls.peek().is_none() {
        return Ok(None);
    }
    let amount = expression::parse_absolute(cursor, environment)?;
    let (_, amounts, first) = controls.find(|control| control.1.contains(&amount)).ok_or_else(|| {
        cursor.create_error_since(
            start,
            format!("`{}` does not accept the value {amount}", name.escape_ascii()),
        )
    })?;
    Ok(Some((Modifier::Dpp, first + amount - amounts.start())))
}

fn parse_list(
    cursor: &mut Cursor,
    environment: &mut Environment,
    bits: u8,
    lengths: std::ops::RangeInclusive<u8>,
) -> Parsed<i64> {
    cursor.expect(b'[')?;
    let (mut value, mut length) = (0, 0);
    loop {
        value |= parse_bounded(cursor, environment, 0..=(1 << bits) - 1, "an element")? << (bits * length);
        length += 1;
        if length == *lengths.end() || lengths.contains(&length) && cursor.peek() != b',' {
            cursor.expect(b']')?;
            return Ok(value);
        }
        cursor.expect(b',')?;
    }
}

/// `SQ_RSRC_IMG_2D`, or just `2D`.
fn parse_dimension(cursor: &mut Cursor) -> Parsed<i64> {
    let mut ahead = *cursor;
    if ahead.rest().starts_with(DIMENSION_PREFIX.as_bytes()) {
        ahead.advance(DIMENSION_PREFIX.len());
    }
    let index = DIMENSIONS.iter().position(|name| ahead.eat_keyword(name));
    let index =
        index.ok_or_else(|| cursor.create_expected_error(&format_one_of(DIMENSIONS.iter().copied())))?;
    *cursor = ahead;
    Ok(index as i64)
}
