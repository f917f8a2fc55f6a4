//! Parses a virtual register operand, such as `%v_acc[0:3]`.

use wavesmith_isa::{Reg, RegFile};

use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;
use crate::virtual_registers::MAX_TUPLE_LENGTH;

const INDEX_LIMIT: i64 = 1 << 30;

/// Consumes the virtual register that starts here, at its `%`.
pub(super) fn parse(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Reg> {
    let start = cursor.position();
    cursor.advance(1);
    let token = cursor.eat_identifier().unwrap_or_default();
    let (name, mut half) = token.split_at(memchr::memchr(b'.', token).unwrap_or(token.len()));
    let (file, array, number) = split_name(name).ok_or_else(|| {
        cursor.create_error_since(start, "expected a virtual register, such as `%v_sum`, `%s[0:1]` or `%a3`")
    })?;
    let (mut first, mut last) = (number.unwrap_or(0), number.unwrap_or(0));
    if number.is_none() && half.is_empty() && (array.len() == 1 || cursor.peek() == b'[') {
        cursor.expect(b'[')?;
        first = expression::parse_absolute(cursor, environment)?;
        last = if cursor.eat(b':') { expression::parse_absolute(cursor, environment)? } else { first };
        cursor.expect(b']')?;
        half = [".l", ".h"].into_iter().find(|half| cursor.eat_keyword(half)).unwrap_or_default().as_bytes();
    }
    let reject = |problem: &str| Err(cursor.create_error_since(start, problem));
    let file = match (file, half) {
        _ if !environment.virtual_registers.are_allowed => {
            let error = cursor.create_error_since(start, "this register is virtual");
            return Err(error.with_help("`wavesmith opt` allocates registers, at -O1 and above"));
        }
        _ if first < 0 || last >= INDEX_LIMIT => return reject("this index is out of range"),
        _ if last < first => return reject("the last register comes before the first"),
        _ if last - first >= MAX_TUPLE_LENGTH.into() => return reject("a tuple has at most 32 registers"),
        (RegFile::Accumulator, _) if environment.target.subtarget().agprs == 0 => {
            return reject("this target has no AGPRs");
        }
        (_, b"") => file,
        (RegFile::Vector, b".l") if first == last => RegFile::VectorLow,
        (RegFile::Vector, b".h") if first == last => RegFile::VectorHigh,
        _ => return reject("only a single VGPR has halves, `.l` and `.h`"),
    };
    let rank = environment.virtual_registers.record_use(array, first as u32);
    Ok(Reg::new(file, file.virtual_numbers().start + MAX_TUPLE_LENGTH * rank, (last - first + 1) as u8))
}

/// The file, the array's name, and the index if the name contains it, as `v12` does.
fn split_name(name: &[u8]) -> Option<(RegFile, &[u8], Option<i64>)> {
    let (&letter, rest) = name.split_first()?;
    let file = [RegFile::Vector, RegFile::Scalar, RegFile::Accumulator]
        .into_iter()
        .find(|file| file.letter() == char::from(letter))?;
    if rest.first().is_some_and(u8::is_ascii_digit) {
        return Some((file, &name[..1], Some(str::from_utf8(rest).ok()?.parse().ok()?)));
    }
    let is_identifier = rest.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_identifier && matches!(rest, [] | [b'_', ..])).then_some((file, name, None))
}
