//! Conditional assembly. A conditional statement includes the text that it skips.

use wavesmith_ir::{ExternalSymbol, SourceId, StatementKind, Value};

use super::Reader;
use crate::cursor::{Cursor, Parsed};
use crate::expression;
use crate::lines::{self, Comments};

pub(super) struct Condition {
    opened_by: SourceId,
    frame: u32,
    /// One of its branches has been read.
    is_met: bool,
    has_else: bool,
}

/// The condition of an `.if` directive.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Value(fn(i64) -> bool),
    Defined(bool),
    Blank(bool),
    SameText(bool),
    SameString(bool),
}

impl Test {
    /// `name` is in lower case.
    pub(super) fn from_name(name: &[u8]) -> Option<Test> {
        Some(match name.strip_prefix(b".if")? {
            b"" | b"ne" => Test::Value(|value| value != 0),
            b"eq" => Test::Value(|value| value == 0),
            b"ge" => Test::Value(|value| value >= 0),
            b"gt" => Test::Value(|value| value > 0),
            b"le" => Test::Value(|value| value <= 0),
            b"lt" => Test::Value(|value| value < 0),
            b"def" => Test::Defined(true),
            b"ndef" | b"notdef" => Test::Defined(false),
            b"b" => Test::Blank(true),
            b"nb" => Test::Blank(false),
            b"c" => Test::SameText(true),
            b"nc" => Test::SameText(false),
            b"eqs" => Test::SameString(true),
            b"nes" => Test::SameString(false),
            _ => return None,
        })
    }
}

impl Reader<'_> {
    pub(super) fn open_condition(&mut self, test: Test, cursor: &mut Cursor) -> Parsed<()> {
        self.conditions.push(Condition {
            opened_by: self.get_current_statement(),
            frame: self.frame,
            is_met: false,
            has_else: false,
        });
        self.take_branch_if(test, cursor)
    }

    /// `.elseif`, or without a test `.else`.
    pub(super) fn enter_next_branch(
        &mut self,
        test: Option<Test>,
        start: usize,
        cursor: &mut Cursor,
    ) -> Parsed<()> {
        let condition = self.get_open_condition(start, cursor)?;
        if std::mem::replace(&mut condition.has_else, test.is_none()) {
            return Err(
                cursor.create_error_since(start, "unexpected directive after `.else`; expected `.endif`")
            );
        }
        match test {
            _ if condition.is_met => skip_branch(cursor),
            Some(test) => return self.take_branch_if(test, cursor),
            None => condition.is_met = true,
        }
        Ok(())
    }

    pub(super) fn close_condition(&mut self, start: usize, cursor: &Cursor) -> Parsed<()> {
        self.get_open_condition(start, cursor)?;
        self.conditions.pop();
        Ok(())
    }

    /// Ends the conditions that a frame leaves open, which only `.exitm` and `.end` may.
    pub(super) fn close_conditions(&mut self, outer: usize) {
        for condition in self.conditions.split_off(outer) {
            if self.halt.is_none() {
                self.report_on(condition.opened_by, "unterminated `.if` directive; expected `.endif`");
            }
        }
    }

    fn get_open_condition(&mut self, start: usize, cursor: &Cursor) -> Parsed<&mut Condition> {
        self.set_kind(StatementKind::Conditional);
        let condition = self.conditions.last_mut().filter(|condition| condition.frame == self.frame);
        condition.ok_or_else(|| cursor.create_error_since(start, "no matching `.if` in this file or macro"))
    }

    fn take_branch_if(&mut self, test: Test, cursor: &mut Cursor) -> Parsed<()> {
        self.set_kind(StatementKind::Conditional);
        let holds =
            self.evaluate_condition(test, cursor).and_then(|holds| cursor.expect_end().map(|()| holds));
        if let Some(condition) = self.conditions.last_mut() {
            // After an error no branch is read, since any of them could cause spurious errors.
            condition.is_met = !matches!(holds, Ok(false));
        }
        if !matches!(holds, Ok(true)) {
            skip_branch(cursor);
        }
        holds.map(drop)
    }

    fn evaluate_condition(&mut self, test: Test, cursor: &mut Cursor) -> Parsed<bool> {
        Ok(match test {
            Test::Value(holds) => holds(self.evaluate_now(cursor)?),
            Test::Defined(expected) => {
                let name = super::symbols::parse_name(cursor)?;
                let is_defined = self.environment.is_defined(name);
                if !is_defined {
                    self.source.external_symbols.insert(name.into(), ExternalSymbol::Undefined);
                }
                expected == is_defined
            }
            Test::Blank(expected) => expected == cursor.take_rest().is_empty(),
            Test::SameText(expected) => {
                let start = cursor.position();
                let both = cursor.take_rest();
                let comma = memchr::memchr(b',', both).ok_or_else(|| {
                    cursor.create_error_since(start, "expected two texts and a `,` between")
                })?;
                expected == (both[..comma].trim_ascii() == both[comma + 1..].trim_ascii())
            }
            Test::SameString(expected) => {
                let first = cursor.parse_quoted()?;
                cursor.expect(b',')?;
                expected == (first == cursor.parse_quoted()?)
            }
        })
    }

    /// A value that decides what is read. Code whose size it depends on must keep that size.
    pub(super) fn evaluate_now(&mut self, cursor: &mut Cursor) -> Parsed<i64> {
        let start = cursor.position();
        let value = expression::parse(cursor, &mut self.environment)?;
        if let Value::Absolute(value) = value {
            return Ok(value);
        }
        let mut layout = self.create_layout_evaluator();
        let value = layout
            .absolute(value)
            .map_err(|_| cursor.create_error_since(start, "expected a value that is known here"))?;
        let (measured, source) = (layout.measured, self.get_current_statement());
        self.measured.extend(measured.into_iter().map(|(section, range)| (source, section, range)));
        Ok(value)
    }
}

/// Moves to the end of the line before the one that ends this branch.
fn skip_branch(cursor: &mut Cursor) {
    let text = cursor.text();
    let mut line_end = Comments::from_token_end(text, cursor.token_end()).find_line_end();
    let mut depth = 0usize;
    while line_end < text.len() {
        let line = lines::skip_line_break(text, line_end);
        let token = Cursor::new(text, line).peek_identifier();
        let is = |name: &str| token.eq_ignore_ascii_case(name.as_bytes());
        if token.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(b".if")) {
            depth += usize::from(Test::from_name(&token.to_ascii_lowercase()).is_some());
        } else if depth == 0 && (is(".endif") || is(".else") || is(".elseif")) {
            break;
        } else if is(".endif") {
            depth -= 1;
        }
        line_end = Comments::from_line_start(text, line).find_line_end();
    }
    cursor.jump_to(line_end);
}
