//! Registers in text: `v1`, `v1.h`, `s[4:7]`, `v[base+1]`, `[s0, s1]`, `vcc_lo`.

use wavesmith_isa::names::REGISTERS;
use wavesmith_isa::{Arch, Operand, Reg, RegFile, Unit};

use super::digits::ShortText;
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;
use crate::lexical::continues_identifier;

const TRAP_REGISTERS: u16 = 16;
const LOOSE_AGPRS: u16 = 256;
const MAX_TUPLE_LENGTH: i64 = 32;

/// The registers that share a prefix.
#[derive(Clone, Copy)]
struct Group {
    file: RegFile,
    first: u16,
    size: u16,
}

/// The fast path: consumes a valid `v1`, `s1`, `a1` or `v[0:3]` without expressions or whitespace.
#[inline]
pub(super) fn eat_simple(cursor: &mut Cursor, arch: Arch) -> Option<Operand> {
    let text = cursor.rest().first_chunk::<16>()?;
    let file = match text[0] {
        b'v' => RegFile::Vector,
        b's' => RegFile::Scalar,
        b'a' => RegFile::Accumulator,
        _ => return None,
    };
    let (first, last, end) = if text[1] == b'[' {
        let (first, colon) = parse_short_number(text, 2)?;
        let (last, bracket) = parse_short_number(text, colon + 1)?;
        let is_valid = text[colon] == b':'
            && text[bracket] == b']'
            && first <= last
            && last - first < MAX_TUPLE_LENGTH as u16;
        is_valid.then_some((first, last, bracket + 1))?
    } else {
        parse_short_number(text, 1).map(|(number, end)| (number, number, end))?
    };
    if continues_identifier(text[end % 16]) || last >= get_group(file, arch).size {
        return None;
    }
    cursor.advance(end);
    Some(Operand::Reg(Reg::new(file, first, (last - first + 1) as u8)))
}

/// Consumes `v[...]`, `s[...]` or `a[...]`, as generators write most operands, if one starts here.
#[inline]
pub(super) fn eat_indexed(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Option<Operand>> {
    match cursor.rest() {
        text @ [b'v' | b's' | b'a', b'[', ..] => parse_numbered([&text[..1], &[], &[]], cursor, environment)
            .map(|register| Some(Operand::Reg(register))),
        _ => Ok(None),
    }
}

/// Up to three digits with no leading zero, and where they end.
#[inline]
fn parse_short_number(text: &[u8; 16], start: usize) -> Option<(u16, usize)> {
    let digit = |offset: usize| {
        Some(u16::from(text[(start + offset) % 16].wrapping_sub(b'0'))).filter(|&digit| digit < 10)
    };
    Some(match (digit(0)?, digit(1), digit(2)) {
        (0, ..) => (0, start + 1),
        (first, None, _) => (first, start + 1),
        (first, Some(second), None) => (10 * first + second, start + 2),
        (first, Some(second), Some(third)) => (100 * first + 10 * second + third, start + 3),
    })
}

#[inline]
fn get_group(file: RegFile, arch: Arch) -> Group {
    let subtarget = arch.subtarget();
    let size = match file {
        RegFile::Scalar => subtarget.sgprs,
        RegFile::Accumulator => subtarget.agprs,
        _ => subtarget.vgprs,
    };
    Group { file, first: 0, size }
}

/// Splits `v12.l` into `v`, `12` and `.l`. The digits are missing in `v[0:1]`.
fn split_register_name(token: &[u8]) -> Option<[&[u8]; 3]> {
    let (prefix, rest) = token.split_at(token.iter().take_while(|byte| byte.is_ascii_lowercase()).count());
    let (digits, half) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_register = matches!(prefix, b"v" | b"s" | b"a" | b"acc" | b"ttmp")
        && (half.is_empty() || !digits.is_empty() && matches!(half, b".l" | b".h"));
    is_register.then_some([prefix, digits, half])
}

pub(super) fn is_at_register(cursor: &Cursor) -> bool {
    if cursor.peek() == b'%' {
        return true;
    }
    let mut ahead = *cursor;
    ahead.eat(b'[');
    let token = ahead.eat_identifier().unwrap_or_default();
    match split_register_name(token) {
        Some([_, digits, _]) => !digits.is_empty() || ahead.peek() == b'[',
        None => REGISTERS.exists_anywhere(token),
    }
}

/// Consumes a register, or `off` as [`Operand::None`], if one starts here.
pub(super) fn parse(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Option<Operand>> {
    if cursor.peek() == b'%' {
        return super::virtual_register::parse(cursor, environment)
            .map(|register| Some(Operand::Reg(register)));
    }
    if cursor.peek() == b'[' && is_at_register(cursor) {
        return parse_list(cursor, environment).map(Some);
    }
    let (arch, token) = (environment.target.arch, cursor.peek_identifier());
    let named = if token == b"off" { Some(Operand::None) } else { REGISTERS.value(token, arch) };
    if named.is_some() {
        cursor.advance(token.len());
        return Ok(named);
    }
    if token.is_empty() || !is_at_register(cursor) {
        return Ok(None);
    }
    let parts = split_register_name(token)
        .ok_or_else(|| cursor.create_error(format!("{} does not have this register", arch.name())))?;
    parse_numbered(parts, cursor, environment).map(|register| Some(Operand::Reg(register)))
}

fn parse_numbered(
    [prefix, digits, mut half]: [&[u8]; 3],
    cursor: &mut Cursor,
    environment: &mut Environment,
) -> Parsed<Reg> {
    let (start, arch) = (cursor.position(), environment.target.arch);
    let group = match prefix {
        b"v" => get_group(RegFile::Vector, arch),
        b"s" => get_group(RegFile::Scalar, arch),
        b"ttmp" => Group { file: RegFile::Scalar, first: Unit::FIRST_TTMP.0, size: TRAP_REGISTERS },
        _ if environment.is_loose => Group { file: RegFile::Accumulator, first: 0, size: LOOSE_AGPRS },
        _ => get_group(RegFile::Accumulator, arch),
    };
    cursor.eat_identifier();
    let (first, last) = if digits.is_empty() {
        cursor.expect(b'[')?;
        let first = expression::parse_absolute(cursor, environment)?;
        let last = if cursor.eat(b':') { expression::parse_absolute(cursor, environment)? } else { first };
        cursor.expect(b']')?;
        if cursor.peek() == b'.' {
            half =
                [".l", ".h"].into_iter().find(|half| cursor.eat_keyword(half)).unwrap_or_default().as_bytes();
        }
        (first, last)
    } else {
        let number = digits
            .iter()
            .fold(0i64, |number, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()));
        (number, number)
    };
    let prefix = prefix.escape_ascii();
    let problem = match () {
        () if group.size == 0 => format!("{} has no `{prefix}` registers", arch.name()),
        () if first < 0 || last >= group.size.into() => {
            format!("register out of range: {} has {prefix}0 to {prefix}{}", arch.name(), group.size - 1)
        }
        () if last < first => "the last register comes before the first".to_owned(),
        () if last - first >= MAX_TUPLE_LENGTH => format!("a tuple has at most {MAX_TUPLE_LENGTH} registers"),
        () if !half.is_empty() && (group.file != RegFile::Vector || first != last) => {
            "only a single VGPR has halves".to_owned()
        }
        () => {
            let file = match half {
                b".l" => RegFile::VectorLow,
                b".h" => RegFile::VectorHigh,
                _ => group.file,
            };
            return Ok(Reg::new(file, group.first + first as u16, (last - first + 1) as u8));
        }
    };
    Err(cursor.create_error_since(start, problem))
}

/// `[s0, s1]`: consecutive single registers.
fn parse_list(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Operand> {
    cursor.expect(b'[')?;
    let mut tuple: Option<Reg> = None;
    loop {
        let start = cursor.position();
        let element = if cursor.peek() == b'[' { None } else { parse(cursor, environment)? };
        tuple = match (tuple, element) {
            (None, Some(Operand::Reg(first))) if first.count() == 1 => Some(first),
            (Some(all), Some(Operand::Reg(next)))
                if next == Reg::new(all.file(), all.first() + u16::from(all.count()), 1)
                    && i64::from(all.count()) < MAX_TUPLE_LENGTH =>
            {
                Some(Reg::new(all.file(), all.first(), all.count() + 1))
            }
            _ => {
                return Err(
                    cursor.create_error_since(start, "expected consecutive single registers in a list")
                );
            }
        };
        if let (Some(tuple), false) = (tuple, cursor.eat(b',')) {
            cursor.expect(b']')?;
            return Ok(Operand::Reg(tuple));
        }
    }
}

#[inline]
pub(super) fn print(register: Reg, arch: Arch, out: &mut Vec<u8>) {
    let mut first = register.first();
    let letter = match register.file() {
        RegFile::Scalar if first >= arch.subtarget().sgprs => {
            if let Some(name) = REGISTERS.name(Operand::Reg(register), arch) {
                return out.extend_from_slice(name.as_bytes());
            }
            out.extend_from_slice(b"ttm");
            first = first.wrapping_sub(Unit::FIRST_TTMP.0);
            b'p'
        }
        RegFile::Scalar => b's',
        RegFile::Accumulator => b'a',
        _ => b'v',
    };
    let text = ShortText::default().with_byte(letter);
    match register.file() {
        _ if register.count() > 1 => {
            text.with_byte(b'[').with_number(first).with_byte(b':').append_to(out);
            ShortText::default()
                .with_number(first.wrapping_add(u16::from(register.count()) - 1))
                .with_byte(b']')
        }
        RegFile::VectorLow => text.with_number(first).with_byte(b'.').with_byte(b'l'),
        RegFile::VectorHigh => text.with_number(first).with_byte(b'.').with_byte(b'h'),
        _ => text.with_number(first),
    }
    .append_to(out);
}
