//! A macro's parameters and arguments, split and substituted as LLVM does it.

use std::cell::Cell;
use std::io::Write;
use std::ops::Range;

use super::{Reader, symbols};
use crate::cursor::{Cursor, Parsed};
use crate::lexical::continues_identifier;
use crate::limits::MAX_EXPANSION;

pub(super) struct Macro {
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Box<[u8]>,
    /// Where the body is in the source.
    pub(super) source_range: Range<u32>,
    uses: Cell<u64>,
}

pub(super) struct Parameter {
    name: Box<[u8]>,
    default: Vec<u8>,
    is_required: bool,
    is_vararg: bool,
}

/// The values of `\@` and `\+`, and whether a body used them.
pub(super) struct Counters {
    total: Option<u64>,
    own: u64,
    pub(super) used_total: bool,
    pub(super) used_own: bool,
}

impl Macro {
    pub(super) fn new(parameters: Vec<Parameter>, body: &[u8], source_range: Range<u32>) -> Macro {
        Macro { parameters, body: body.into(), source_range, uses: Cell::new(0) }
    }

    /// The cost of one use, in bytes of ordinary text that take as long. It may far exceed the size of the
    /// expansion.
    pub(super) fn estimate_cost(&self) -> usize {
        let defaults: usize = self.parameters.iter().map(|parameter| 8 + parameter.default.len()).sum();
        defaults + self.body.len() * (1 + self.parameters.len() / 32)
    }

    /// Returns how many uses came before.
    pub(super) fn count_use(&self) -> u64 {
        self.uses.replace(self.uses.get() + 1)
    }
}

impl Parameter {
    pub(super) fn from_name(name: &[u8]) -> Parameter {
        Parameter { name: name.into(), default: Vec::new(), is_required: false, is_vararg: false }
    }
}

impl Counters {
    pub(super) fn new(total: Option<u64>, own: u64) -> Counters {
        Counters { total, own, used_total: false, used_own: false }
    }
}

/// The name and the parameters after `.macro`.
pub(super) fn parse_header<'text>(cursor: &mut Cursor<'text>) -> Parsed<(&'text [u8], Vec<Parameter>)> {
    const MAX_PARAMETERS: usize = 1000;
    let name = symbols::parse_name(cursor)?;
    let mut parameters: Vec<Parameter> = Vec::new();
    cursor.eat(b',');
    while !cursor.is_at_end() {
        let start = cursor.position();
        let parameter = parse_parameter(cursor)?;
        if parameters.last().is_some_and(|last| last.is_vararg) {
            return Err(cursor.create_error_since(start, "no parameter can follow one that is `:vararg`"));
        }
        if parameters.iter().any(|other| other.name == parameter.name) {
            return Err(cursor.create_error_since(
                start,
                format!("duplicate parameter `{}`", parameter.name.escape_ascii()),
            ));
        }
        if parameters.len() == MAX_PARAMETERS {
            return Err(
                cursor.create_error_since(start, format!("a macro has at most {MAX_PARAMETERS} parameters"))
            );
        }
        parameters.push(parameter);
        cursor.eat(b',');
    }
    Ok((name, parameters))
}

fn parse_parameter(cursor: &mut Cursor) -> Parsed<Parameter> {
    let mut parameter = Parameter::from_name(symbols::parse_name(cursor)?);
    if cursor.eat(b':') {
        parameter.is_required = cursor.eat_keyword("req");
        parameter.is_vararg = !parameter.is_required && cursor.eat_keyword("vararg");
        if !parameter.is_required && !parameter.is_vararg {
            return Err(cursor.create_expected_error("`req` or `vararg`"));
        }
    }
    if cursor.eat(b'=') {
        parameter.default = parse_argument(cursor)?.unwrap_or_default();
    }
    Ok(parameter)
}

impl Reader<'_> {
    /// The text for each of `parameters`.
    pub(super) fn parse_macro_arguments(
        &mut self,
        parameters: &[Parameter],
        cursor: &mut Cursor,
    ) -> Parsed<Vec<Vec<u8>>> {
        let mut arguments = vec![None; parameters.len()];
        let mut next = Some(0);
        let first = cursor.position();
        while !cursor.is_at_end() {
            let index = match parse_keyword(cursor, parameters)? {
                Some(index) => {
                    next = None;
                    index
                }
                None => next.ok_or_else(|| {
                    cursor.create_error("an argument without a name cannot follow one with a name")
                })?,
            };
            let too_many =
                || cursor.create_error(format!("too many arguments: the macro accepts {}", parameters.len()));
            arguments[index] = match parameters.get(index).ok_or_else(too_many)?.is_vararg {
                true => Some(cursor.take_rest().to_vec()),
                false => self.parse_macro_argument(cursor)?,
            };
            next = next.map(|next| next + 1);
            cursor.eat(b',');
        }
        let complete = |(argument, parameter): (Option<Vec<u8>>, &Parameter)| match argument {
            None if parameter.is_required => Err(cursor.create_error_since(
                first,
                format!("the argument `{}` is required", parameter.name.escape_ascii()),
            )),
            _ => Ok(argument.unwrap_or_else(|| parameter.default.clone())),
        };
        arguments.into_iter().zip(parameters).map(complete).collect()
    }

    /// The list after `.irp`.
    pub(super) fn parse_macro_values(&mut self, cursor: &mut Cursor) -> Parsed<Vec<Vec<u8>>> {
        let mut values = Vec::new();
        let mut stated = 0;
        while !cursor.is_at_end() {
            let value = self.parse_macro_argument(cursor)?;
            if value.is_some() {
                stated = values.len() + 1;
            }
            values.push(value.unwrap_or_default());
            cursor.eat(b',');
        }
        values.truncate(stated);
        Ok(values)
    }

    fn parse_macro_argument(&mut self, cursor: &mut Cursor) -> Parsed<Option<Vec<u8>>> {
        if self.expander.is_alternate && cursor.eat(b'%') {
            return Ok(Some(self.evaluate_now(cursor)?.to_string().into_bytes()));
        }
        if self.expander.is_alternate
            && let Some(text) = parse_bracketed(cursor)
        {
            return Ok(Some(text));
        }
        parse_argument(cursor)
    }
}

/// Consumes `name=`, and returns that parameter's index.
fn parse_keyword(cursor: &mut Cursor, parameters: &[Parameter]) -> Parsed<Option<usize>> {
    let mut ahead = *cursor;
    let Some(name) = ahead.eat_identifier().filter(|_| ahead.peek() == b'=' && ahead.peek_at(1) != b'=')
    else {
        return Ok(None);
    };
    let index = parameters.iter().position(|parameter| *parameter.name == *name);
    let index = index.ok_or_else(|| {
        cursor.create_error(format!("the macro has no parameter `{}`", name.escape_ascii()))
    })?;
    ahead.advance(1);
    *cursor = ahead;
    Ok(Some(index))
}

/// One argument, unless it is omitted. Outside parentheses a comma ends it, and so does whitespace that has no
/// operator on either side. Strings lose their quotes.
fn parse_argument(cursor: &mut Cursor) -> Parsed<Option<Vec<u8>>> {
    let start = cursor.position();
    let mut text = Vec::new();
    let (mut depth, mut joins_next) = (0usize, true);
    while !cursor.is_at_end() && (depth > 0 || cursor.peek() != b',') {
        let is_operator = match cursor.peek() {
            b'.' => !continues_identifier(cursor.peek_at(1)),
            byte => b"+-~/*=|^&!<>".contains(&byte),
        };
        let is_after_whitespace = cursor.token_end() < cursor.position();
        if is_after_whitespace && depth > 0 {
            text.push(b' ');
        } else if is_after_whitespace && !joins_next && !is_operator {
            break;
        }
        joins_next = is_operator;
        let token = cursor.rest().iter().take_while(|&&byte| continues_identifier(byte)).count();
        let length = match cursor.rest() {
            [b'"', ..] => {
                text.extend_from_slice(cursor.parse_quoted()?);
                continue;
            }
            [b'/', b'*', ..] => return Err(cursor.create_expected_error("an argument")),
            [b'\'', _, b'\'', ..] => 3,
            _ => token.max(1),
        };
        depth =
            (depth + usize::from(cursor.peek() == b'(')).saturating_sub(usize::from(cursor.peek() == b')'));
        text.extend_from_slice(&cursor.rest()[..length]);
        cursor.advance(length);
    }
    if depth > 0 {
        return Err(cursor.create_error_since(start, "unclosed parenthesis in a macro argument"));
    }
    Ok((cursor.position() > start).then_some(text))
}

/// `.altmacro`'s `<text>`, in which `!` quotes the next byte.
fn parse_bracketed(cursor: &mut Cursor) -> Option<Vec<u8>> {
    let mut bytes =
        cursor.rest().strip_prefix(b"<")?.iter().take_while(|byte| !b"\r\n".contains(byte)).zip(2..);
    let mut text = Vec::new();
    loop {
        match bytes.next()? {
            (b'>', length) => {
                cursor.advance(length);
                return Some(text);
            }
            (b'!', _) => text.push(*bytes.next()?.0),
            (&byte, _) => text.push(byte),
        }
    }
}

/// Appends `body` with its parameters replaced. Stops once `out` is past the size limit.
pub(super) fn substitute_parameters(
    mut body: &[u8],
    parameters: &[Parameter],
    arguments: &[Vec<u8>],
    is_alternate: bool,
    counters: &mut Counters,
    out: &mut Vec<u8>,
) {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_$.".contains(&byte);
    let next_candidate = |body: &[u8]| match is_alternate {
        true => body.iter().position(|&byte| byte == b'\\' || in_name(byte)),
        false => memchr::memchr(b'\\', body),
    };
    while let Some(literal_length) = next_candidate(body).filter(|_| out.len() <= MAX_EXPANSION) {
        out.extend_from_slice(&body[..literal_length]);
        body = &body[literal_length..];
        let taken = match (body, counters.total) {
            ([b'\\', b'(', b')', ..], _) => 3,
            ([b'\\', b'@', ..], Some(total)) => write_counter(total, &mut counters.used_total, out),
            ([b'\\', b'+', ..], _) => write_counter(counters.own, &mut counters.used_own, out),
            _ => {
                let slash = usize::from(body[0] == b'\\');
                let end = slash + body[slash..].iter().take_while(|&&byte| in_name(byte)).count();
                let index = parameters.iter().position(|parameter| *parameter.name == body[slash..end]);
                out.extend_from_slice(index.map_or(&body[..end], |index| &arguments[index]));
                end + usize::from(
                    is_alternate && (index.is_some() || slash == 1) && body.get(end) == Some(&b'&'),
                )
            }
        };
        body = &body[taken..];
    }
    if out.len() <= MAX_EXPANSION {
        out.extend_from_slice(body);
    }
}

/// Returns the length of what it replaces.
fn write_counter(value: u64, is_used: &mut bool, out: &mut Vec<u8>) -> usize {
    *is_used = true;
    write!(out, "{value}").expect("writing to a `Vec` cannot fail");
    2
}
