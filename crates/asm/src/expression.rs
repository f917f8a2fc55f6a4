//! Expressions, with LLVM's grammar and precedence.
//!
//! Constant subexpressions are folded while parsing. As in LLVM, a floating-point token inside an expression is the
//! bits of a double, so callers that accept floats try [`Cursor::eat_float`] first.

use wavesmith_ir::{BinaryOp, Builtin, Expr, Relocation, UnaryOp, Value};

use super::cursor::{Cursor, Parsed};
use super::environment::Environment;
use super::lexical::continues_identifier;
use super::number;

/// How deep parentheses and prefix operators may nest.
const MAX_NESTING: u32 = 256;

pub(crate) const RELOCATIONS: [(&str, Relocation); 9] = [
    ("@rel32@lo", Relocation::Rel32Lo),
    ("@rel32@hi", Relocation::Rel32Hi),
    ("@rel64", Relocation::Rel64),
    ("@abs32@lo", Relocation::Abs32Lo),
    ("@abs32@hi", Relocation::Abs32Hi),
    ("@abs64", Relocation::Abs64),
    ("@gotpcrel", Relocation::GotPcRel),
    ("@gotpcrel32@lo", Relocation::GotPcRel32Lo),
    ("@gotpcrel32@hi", Relocation::GotPcRel32Hi),
];

#[inline]
pub(crate) fn parse(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Value> {
    if let Some(value) = eat_simple_sum(cursor, environment) {
        return Ok(Value::Absolute(value));
    }
    Parser { cursor, environment, nesting: 0, bar_ends: false }.parse_binary(1)
}

/// As [`parse`], but a `|` outside parentheses ends the expression, as it does in `|x|`.
pub(crate) fn parse_until_bar(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<Value> {
    Parser { cursor, environment, nesting: 0, bar_ends: true }.parse_binary(1)
}

/// An expression whose value must be known here.
#[inline]
pub(crate) fn parse_absolute(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let start = cursor.position();
    match parse(cursor, environment)? {
        Value::Absolute(value) => Ok(value),
        Value::Symbolic(_) => Err(cursor.create_error_since(start, "expected a value that is known here")),
    }
}

/// The fast path: consumes a sum of short decimal numbers and known variables that has no whitespace.
#[inline]
fn eat_simple_sum(cursor: &mut Cursor, environment: &Environment) -> Option<i64> {
    let (text, mut sum, mut at) = (cursor.rest(), 0i64, 0);
    loop {
        let rest = &text[at..];
        let (token, after) = rest.split_at(rest.iter().position(|&byte| !continues_identifier(byte))?);
        sum = sum.wrapping_add(match token {
            [b'0'] => 0,
            [b'1'..=b'9', ..] if token.len() <= 10 => token.iter().try_fold(0, |value, digit| {
                digit.is_ascii_digit().then(|| 10 * value + i64::from(digit - b'0'))
            })?,
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] if !token.contains(&b'@') => {
                environment.get_absolute_variable(token)?
            }
            _ => return None,
        });
        at += token.len();
        match after[0] {
            b'+' => at += 1,
            b',' | b':' | b']' | b')' | b'\n' => break,
            _ => return None,
        }
    }
    cursor.advance(at);
    Some(sum)
}

struct Parser<'a, 'text> {
    cursor: &'a mut Cursor<'text>,
    environment: &'a mut Environment,
    nesting: u32,
    bar_ends: bool,
}

impl Parser<'_, '_> {
    fn parse_binary(&mut self, min_precedence: u8) -> Parsed<Value> {
        let start = self.cursor.position();
        let mut left = self.parse_primary()?;
        while let Some((operator, precedence)) = self.peek_operator()
            && precedence >= min_precedence
        {
            self.cursor.advance(operator.spelling().len());
            let right = self.parse_binary(precedence + 1)?;
            left = match (left, right) {
                (Value::Absolute(left), Value::Absolute(right)) => Value::Absolute(
                    operator
                        .apply(left, right)
                        .ok_or_else(|| self.cursor.create_error_since(start, "division by zero"))?,
                ),
                _ => self.combine_operands(operator, left, right),
            };
        }
        Ok(left)
    }

    /// Merges `(x + a) + b`, so that a variable which counts up from a label stays shallow.
    fn combine_operands(&mut self, operator: BinaryOp, left: Value, right: Value) -> Value {
        if let (BinaryOp::Add, Value::Symbolic(inner), Value::Absolute(step)) = (operator, left, right)
            && let Expr::Binary(BinaryOp::Add, base, Value::Absolute(offset)) =
                self.environment.symbols[inner]
        {
            return self.environment.intern_expression(Expr::Binary(
                operator,
                base,
                Value::Absolute(offset.wrapping_add(step)),
            ));
        }
        self.environment.intern_expression(Expr::Binary(operator, left, right))
    }

    /// Unlike in C, `|`, `^` and `&` bind tighter than `+`, and shifts as tightly as `*`.
    #[inline]
    fn peek_operator(&self) -> Option<(BinaryOp, u8)> {
        Some(match (self.cursor.peek(), self.cursor.peek_at(1)) {
            (b'|', _) if self.bar_ends => return None,
            (b'/', b'/' | b'*') => return None,
            (b'|', b'|') => (BinaryOp::LogicalOr, 1),
            (b'&', b'&') => (BinaryOp::LogicalAnd, 2),
            (b'<', b'<') => (BinaryOp::ShiftLeft, 6),
            (b'>', b'>') => (BinaryOp::ShiftRight, 6),
            (b'=', b'=') => (BinaryOp::Equal, 3),
            (b'!', b'=') | (b'<', b'>') => (BinaryOp::NotEqual, 3),
            (b'<', b'=') => (BinaryOp::LessOrEqual, 3),
            (b'>', b'=') => (BinaryOp::GreaterOrEqual, 3),
            (b'<', _) => (BinaryOp::Less, 3),
            (b'>', _) => (BinaryOp::Greater, 3),
            (b'+', _) => (BinaryOp::Add, 4),
            (b'-', _) => (BinaryOp::Subtract, 4),
            (b'|', _) => (BinaryOp::Or, 5),
            (b'!', _) => (BinaryOp::OrNot, 5),
            (b'^', _) => (BinaryOp::Xor, 5),
            (b'&', _) => (BinaryOp::And, 5),
            (b'*', _) => (BinaryOp::Multiply, 6),
            (b'/', _) => (BinaryOp::Divide, 6),
            (b'%', _) => (BinaryOp::Remainder, 6),
            _ => return None,
        })
    }

    fn parse_primary(&mut self) -> Parsed<Value> {
        if let Some(float) = self.cursor.eat_float() {
            return Ok(Value::Absolute(float.to_bits() as i64));
        }
        match self.cursor.peek() {
            b'0'..=b'9' => self.parse_number(),
            b'(' => self.parse_nested(|parser| parser.parse_enclosed(b')')),
            b'[' => self.parse_nested(|parser| parser.parse_enclosed(b']')),
            b'+' => self.parse_nested(Parser::parse_primary),
            b'-' => self.parse_unary(UnaryOp::Negate),
            b'~' => self.parse_unary(UnaryOp::Complement),
            b'!' => self.parse_unary(UnaryOp::Not),
            b'\'' => self.parse_character(),
            b'"' => self.parse_quoted_symbol(),
            _ => self.parse_symbol_or_call(),
        }
    }

    /// Consumes one byte, and then calls `inside` one nesting level deeper.
    fn parse_nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.cursor.create_error(format!("expressions nest at most {MAX_NESTING} deep")));
        }
        self.cursor.advance(1);
        let bar_ends = self.bar_ends;
        self.nesting += 1;
        let result = inside(self);
        self.nesting -= 1;
        self.bar_ends = bar_ends;
        result
    }

    fn parse_enclosed(&mut self, close: u8) -> Parsed<Value> {
        self.bar_ends = false;
        let value = self.parse_binary(1)?;
        self.cursor.expect(close)?;
        Ok(value)
    }

    fn parse_unary(&mut self, operator: UnaryOp) -> Parsed<Value> {
        Ok(match self.parse_nested(Parser::parse_primary)? {
            Value::Absolute(value) => Value::Absolute(operator.apply(value)),
            value => self.environment.intern_expression(Expr::Unary(operator, value)),
        })
    }

    fn parse_number(&mut self) -> Parsed<Value> {
        match number::parse_integer(self.cursor.rest()) {
            Ok((value, length)) => {
                self.cursor.advance(length);
                Ok(Value::Absolute(value))
            }
            Err(message) => {
                self.parse_numeric_label().unwrap_or_else(|| Err(self.cursor.create_error(message)))
            }
        }
    }

    /// `1b` or `1f`.
    fn parse_numeric_label(&mut self) -> Option<Parsed<Value>> {
        let rest = self.cursor.rest();
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (number, _) = number::parse_integer(&rest[..digits]).ok()?;
        let symbol = match self.cursor.peek_at(digits) {
            _ if continues_identifier(self.cursor.peek_at(digits + 1)) => return None,
            b'f' => self.environment.get_next_label(number),
            b'b' => match self.environment.get_previous_label(number) {
                Some(symbol) => symbol,
                None => {
                    return Some(Err(self.cursor.create_error(format!("no preceding label `{number}:`"))));
                }
            },
            _ => return None,
        };
        self.cursor.advance(digits + 1);
        Some(Ok(self.environment.intern_expression(Expr::Symbol(symbol, Relocation::None))))
    }

    fn parse_character(&mut self) -> Parsed<Value> {
        let (value, length) = match *self.cursor.rest() {
            [_, b'\\', b'n', b'\'', ..] => (b'\n', 4),
            [_, b'\\', b't', b'\'', ..] => (b'\t', 4),
            [_, b'\\', b'r', b'\'', ..] => (b'\r', 4),
            [_, b'\\', b'b', b'\'', ..] => (8, 4),
            [_, b'\\', b'f', b'\'', ..] => (12, 4),
            [_, b'\\', byte, b'\'', ..] => (byte, 4),
            [_, byte, b'\'', ..] => (byte, 3),
            _ => return Err(self.cursor.create_error("expected one character between single quotes")),
        };
        self.cursor.advance(length);
        Ok(Value::Absolute(value.into()))
    }

    fn parse_quoted_symbol(&mut self) -> Parsed<Value> {
        let name = self.cursor.parse_quoted()?;
        let suffix = self.cursor.rest().iter().take_while(|&&byte| continues_identifier(byte)).count();
        let mut relocation = Relocation::None;
        if self.cursor.peek() == b'@' {
            relocation = self.parse_relocation(&self.cursor.rest()[..suffix])?;
            self.cursor.advance(suffix);
        }
        Ok(self.environment.evaluate_name(name, relocation))
    }

    fn parse_symbol_or_call(&mut self) -> Parsed<Value> {
        let token = self.cursor.peek_identifier();
        if token.is_empty() {
            return Err(self.cursor.create_expected_error("an expression"));
        }
        let (name, suffix) =
            token.split_at(token.iter().position(|&byte| byte == b'@').unwrap_or(token.len()));
        let relocation = if suffix.is_empty() { Relocation::None } else { self.parse_relocation(suffix)? };
        let start = self.cursor.position();
        self.cursor.advance(token.len());
        if self.cursor.peek() == b'('
            && let Some(builtin) = Builtin::ALL.into_iter().find(|builtin| builtin.name().as_bytes() == token)
        {
            return self.parse_call(builtin, start);
        }
        Ok(self.environment.evaluate_name(name, relocation))
    }

    fn parse_relocation(&self, suffix: &[u8]) -> Parsed<Relocation> {
        let known = RELOCATIONS.iter().find(|(name, _)| suffix.eq_ignore_ascii_case(name.as_bytes()));
        known.map(|&(_, relocation)| relocation).ok_or_else(|| {
            self.cursor.create_error(format!("unknown relocation `{}`", suffix.escape_ascii()))
        })
    }

    fn parse_call(&mut self, builtin: Builtin, start: usize) -> Parsed<Value> {
        let arguments = self.parse_nested(|parser| {
            parser.bar_ends = false;
            let mut arguments = vec![parser.parse_binary(1)?];
            while parser.cursor.eat(b',') {
                arguments.push(parser.parse_binary(1)?);
            }
            parser.cursor.expect(b')')?;
            Ok(arguments)
        })?;
        if let Some(count) = builtin.argument_count().filter(|&count| count != arguments.len()) {
            return Err(self
                .cursor
                .create_error_since(start, format!("`{}` requires {count} arguments", builtin.name())));
        }
        let call = self.environment.intern_expression(Expr::Call(builtin, arguments.into()));
        Ok(self.environment.fold_value(call))
    }
}
