//! An instruction's parsed operands and modifiers, before an opcode is selected.

use std::ops::Range;

use arrayvec::ArrayVec;
use wavesmith_ir::Value;
use wavesmith_isa::{Candidates, MAX_OPERANDS, Operand, OperandKind, OperandSpec, SourceModifiers};

use super::modifiers::{self, WrittenModifier};
use super::{exact, registers, symbolic};
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;

pub(super) struct ParsedInstruction<'text> {
    pub(super) mnemonic: Range<usize>,
    pub(super) operands: ArrayVec<WrittenOperand, MAX_OPERANDS>,
    pub(super) modifiers: ArrayVec<WrittenModifier<'text>, 16>,
    /// The [`Modifier::bit`](wavesmith_isa::Modifier::bit) of each of them.
    pub(super) modifier_set: u64,
    pub(super) unused_bits: exact::UnusedBits,
    /// How many operands come before a `::`.
    pub(super) second_half: usize,
    /// Where the last token ends.
    pub(super) end: usize,
}

pub(super) struct WrittenOperand {
    pub(super) term: Term,
    pub(super) modifiers: SourceModifiers,
    pub(super) forced: ForcedEncoding,
    pub(super) range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Term {
    /// A register, `null` or a special source; `off` is [`Operand::None`].
    Named(Operand),
    Integer(i64),
    Float(f64),
    /// The id of an expression whose value is not known yet.
    Symbolic(u32),
}

/// The encoding that the text requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ForcedEncoding {
    No,
    /// `lit(...)`.
    Literal,
    /// `lit64(...)`.
    Literal64,
}

impl<'text> ParsedInstruction<'text> {
    #[inline]
    pub(super) fn new(mnemonic: Range<usize>) -> ParsedInstruction<'text> {
        ParsedInstruction {
            end: mnemonic.end,
            mnemonic,
            operands: ArrayVec::new(),
            modifiers: ArrayVec::new(),
            modifier_set: 0,
            unused_bits: ArrayVec::new(),
            second_half: 0,
        }
    }

    /// Reads up to the statement's end or a `::`. Commas are optional, as they are for LLVM.
    #[inline]
    pub(super) fn parse_operands(
        &mut self,
        candidates: Option<&Candidates>,
        cursor: &mut Cursor<'text>,
        environment: &mut Environment,
    ) -> Parsed<()> {
        let specs = candidates.map_or(&[][..], |candidates| candidates.representative().operands());
        while !cursor.is_at_end() && cursor.peek() != b':' {
            let (start, before) = (cursor.position(), *cursor);
            let kind = specs.get(self.operands.len()).map(|spec| spec.kind);
            if let Some(register) = registers::eat_simple(cursor, environment.target.arch) {
                self.push_operand(create_unmodified_operand(Term::Named(register), start, cursor), cursor)?;
            } else if let Some(integer) = eat_simple_integer(cursor) {
                self.push_operand(create_unmodified_operand(Term::Integer(integer), start, cursor), cursor)?;
            } else if let Some(register) = registers::eat_indexed(cursor, environment)? {
                self.push_operand(create_unmodified_operand(Term::Named(register), start, cursor), cursor)?;
            } else if exact::is_at_unused_bits(cursor) {
                self.unused_bits = exact::parse_unused_bits(cursor, environment)?;
            } else if let Some(kind) = kind.filter(|&kind| symbolic::has_own_syntax(kind)) {
                let value = symbolic::parse(kind, cursor, environment)?;
                self.push_operand(create_unmodified_operand(Term::Integer(value), start, cursor), cursor)?;
            } else if let Some(modifier) = modifiers::parse(cursor, environment, |flag| {
                // Elsewhere a flag's name is a symbol, as in `s_branch done`, or the AGPR `a16`.
                kind.is_none() && !registers::is_at_register(&before)
                    || candidates
                        .cloned()
                        .into_iter()
                        .flatten()
                        .any(|opcode| opcode.modifier_field(flag).is_some())
            })? {
                self.modifier_set |= modifier.modifier.bit();
                self.modifiers
                    .try_push(modifier)
                    .map_err(|_| cursor.create_error_since(start, "too many modifiers"))?;
            } else if kind == Some(OperandKind::ImageAddress) && cursor.eat(b'[') {
                self.parse_addresses(cursor, environment)?;
            } else {
                self.push_operand(parse_operand(cursor, environment)?, cursor)?;
            }
            if kind == Some(OperandKind::ImageAddress) {
                self.skip_unused_addresses(specs, cursor)?;
            }
            self.end = cursor.token_end();
            cursor.eat(b',');
        }
        Ok(())
    }

    #[inline]
    fn push_operand(&mut self, operand: WrittenOperand, cursor: &Cursor) -> Parsed<()> {
        self.operands
            .try_push(operand)
            .map_err(|full| cursor.create_error_since(full.element().range.start, "too many operands"))
    }

    fn parse_addresses(&mut self, cursor: &mut Cursor, environment: &mut Environment) -> Parsed<()> {
        loop {
            self.push_operand(parse_operand(cursor, environment)?, cursor)?;
            if !cursor.eat(b',') {
                return cursor.expect(b']');
            }
        }
    }

    #[inline]
    fn skip_unused_addresses(&mut self, specs: &[OperandSpec], cursor: &Cursor) -> Parsed<()> {
        while specs
            .get(self.operands.len())
            .is_some_and(|spec| spec.kind == OperandKind::ImageAddress && spec.count == 0)
        {
            self.push_operand(
                create_unmodified_operand(Term::Named(Operand::None), cursor.token_end(), cursor),
                cursor,
            )?;
        }
        Ok(())
    }
}

#[inline]
fn create_unmodified_operand(term: Term, start: usize, cursor: &Cursor) -> WrittenOperand {
    WrittenOperand {
        term,
        modifiers: SourceModifiers::empty(),
        forced: ForcedEncoding::No,
        range: start..cursor.token_end(),
    }
}

/// Consumes a short decimal or hex number that ends its operand, as most constants are.
#[inline]
fn eat_simple_integer(cursor: &mut Cursor) -> Option<i64> {
    let text = cursor.rest().first_chunk::<12>()?;
    let (radix, start) = match text {
        [b'0', b'x', ..] => (16, 2),
        [b'1'..=b'9', ..] | [b'0', b',' | b'\n' | b' ', ..] => (10, 0),
        _ => return None,
    };
    let (mut value, mut end) = (0, start);
    while let Some(digit) = char::from(*text.get(end)?).to_digit(radix) {
        (value, end) = (value * i64::from(radix) + i64::from(digit), end + 1);
    }
    let mut ahead = *cursor;
    ahead.advance(end);
    let is_last = match text[end] {
        b',' | b'\n' => true,
        b' ' => ahead.is_at_end() || ahead.peek().is_ascii_alphabetic(),
        _ => false,
    };
    (end > start && is_last).then(|| {
        *cursor = ahead;
        value
    })
}

/// A register or a constant inside any of `-`, `neg()`, `abs()`, `||`, `sext()`, `lit()` and `lit64()`.
fn parse_operand(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<WrittenOperand> {
    let start = cursor.position();
    if cursor.peek().is_ascii_digit() {
        let term = parse_number(cursor, environment, false)?;
        return Ok(create_unmodified_operand(term, start, cursor));
    }
    let mut closers = ArrayVec::<u8, 4>::new();
    let mut modifiers = SourceModifiers::empty();
    let mut opens = |cursor: &mut Cursor, token| eat_call(cursor, token) && closers.try_push(b')').is_ok();
    modifiers.set(SourceModifiers::SEXT, opens(cursor, "sext"));
    modifiers.set(SourceModifiers::NEG, eat_negation(cursor) || opens(cursor, "neg"));
    modifiers.set(SourceModifiers::ABS, opens(cursor, "abs"));
    if !modifiers.contains(SourceModifiers::ABS) && cursor.eat(b'|') {
        modifiers |= SourceModifiers::ABS;
        closers.push(b'|');
    }
    let forced = match () {
        () if eat_call(cursor, "lit") => ForcedEncoding::Literal,
        () if eat_call(cursor, "lit64") => ForcedEncoding::Literal64,
        () => ForcedEncoding::No,
    };
    closers.extend((forced != ForcedEncoding::No).then_some(b')'));
    let term = match registers::parse(cursor, environment)? {
        Some(_) if forced != ForcedEncoding::No => {
            return Err(cursor.create_error_since(start, "a literal cannot be a register"));
        }
        Some(register) => Term::Named(register),
        None => parse_number(cursor, environment, closers.last() == Some(&b'|'))?,
    };
    closers.iter().rev().try_for_each(|&closer| cursor.expect(closer))?;
    Ok(WrittenOperand { term, modifiers, forced, range: start..cursor.token_end() })
}

/// Consumes `word(`.
#[inline]
pub(super) fn eat_call(cursor: &mut Cursor, token: &str) -> bool {
    if cursor.peek() != token.as_bytes()[0] {
        return false;
    }
    let mut ahead = *cursor;
    let found = ahead.eat_keyword(token) && ahead.eat(b'(');
    if found {
        *cursor = ahead;
    }
    found
}

/// A minus sign before a number belongs to the number.
fn eat_negation(cursor: &mut Cursor) -> bool {
    let mut ahead = *cursor;
    let found = ahead.eat(b'-')
        && (ahead.peek() == b'|' || registers::is_at_register(&ahead) || eat_call(&mut { ahead }, "abs"));
    if found {
        *cursor = ahead;
    }
    found
}

#[inline]
fn parse_number(cursor: &mut Cursor, environment: &mut Environment, bar_ends: bool) -> Parsed<Term> {
    let mut ahead = *cursor;
    let is_negative = ahead.eat(b'-');
    if let Some(float) = ahead.eat_float() {
        *cursor = ahead;
        return Ok(Term::Float(if is_negative { -float } else { float }));
    }
    let value = if bar_ends {
        expression::parse_until_bar(cursor, environment)
    } else {
        expression::parse(cursor, environment)
    };
    Ok(match value? {
        Value::Absolute(integer) => Term::Integer(integer),
        Value::Symbolic(expression) => Term::Symbolic(expression.0),
    })
}

/// An expression whose value must lie in `range`; `description` names it in the error.
pub(super) fn parse_bounded(
    cursor: &mut Cursor,
    environment: &mut Environment,
    range: std::ops::RangeInclusive<i64>,
    description: &str,
) -> Parsed<i64> {
    let start = cursor.position();
    match expression::parse_absolute(cursor, environment)? {
        value if range.contains(&value) => Ok(value),
        _ => Err(cursor.create_error_since(
            start,
            format!("{description} must be from {} to {}", range.start(), range.end()),
        )),
    }
}

/// Consumes an identifier if it is among `names`, and returns its index.
pub(super) fn eat_one_of(cursor: &mut Cursor, names: &[&str]) -> Option<i64> {
    let token = cursor.peek_identifier();
    let index = names.iter().position(|name| !name.is_empty() && name.as_bytes() == token)?;
    cursor.advance(token.len());
    Some(index as i64)
}

/// As [`eat_one_of`], but any other token is an error.
pub(super) fn expect_one_of(cursor: &mut Cursor, names: &[&str]) -> Parsed<i64> {
    eat_one_of(cursor, names)
        .ok_or_else(|| cursor.create_expected_error(&format_one_of(names.iter().copied())))
}

pub(super) fn format_one_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!("one of {}", names.filter(|name| !name.is_empty()).collect::<Vec<_>>().join(", "))
}
