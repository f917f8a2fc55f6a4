//! The parser of `.stir` lines.

use std::fmt::Display;
use std::ops::Range;

use super::token::Token;
use crate::stir::continues_name;
use wavesmith_asm::cursor::{Parsed, SyntaxError};
use wavesmith_asm::lexical::{byte_table, count_leading_whitespace};
use wavesmith_asm::lines;

const MAX_PARTS: usize = 256;

pub(super) struct Line<'text> {
    pub(super) item: Item<'text>,
    /// Without the surrounding whitespace and comments.
    pub(super) range: Range<usize>,
    /// With its marker.
    pub(super) comment: &'text [u8],
}

pub(super) enum Item<'text> {
    Nothing,
    Module,
    Function(Token<'text>),
    /// The `}` of a function or a module.
    End,
    Block {
        name: Token<'text>,
        is_label: bool,
        alignment: u32,
    },
    Label {
        name: Token<'text>,
        alignment: u32,
    },
    Successors(Vec<Token<'text>>),
    /// The parser has filled in the [`Operation`] that it was given.
    Operation,
}

#[derive(Default)]
pub(super) struct Operation<'text> {
    pub(super) results: Vec<Token<'text>>,
    /// Without its quotes and its dialect.
    pub(super) name: Token<'text>,
    pub(super) sources: Vec<Token<'text>>,
    pub(super) attributes: Vec<Attribute<'text>>,
}

/// One field of a `mod.*` attribute. An empty attribute has one with no name.
pub(super) struct Attribute<'text> {
    pub(super) key: Token<'text>,
    pub(super) field: Token<'text>,
    pub(super) value: Token<'text>,
}

pub(super) struct Parser<'text> {
    text: &'text [u8],
    /// The unparsed suffix of `text`.
    rest: &'text [u8],
}

impl<'text> Parser<'text> {
    pub(super) fn new(text: &'text [u8]) -> Parser<'text> {
        Parser { text, rest: &text[lines::find_first_line(text)..] }
    }

    /// One `operation` serves all lines, so that none allocates.
    pub(super) fn next_line(&mut self, operation: &mut Operation<'text>) -> Option<Parsed<Line<'text>>> {
        if self.rest.is_empty() {
            return None;
        }
        let line = self.parse_line(operation);
        if line.is_err() {
            self.skip_line();
        }
        Some(line)
    }

    fn parse_line(&mut self, operation: &mut Operation<'text>) -> Parsed<Line<'text>> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t'));
        let (start, from_item) = (self.get_position(), self.rest);
        let is_comment = self.rest.starts_with(b"/*") || self.is_at_line_end();
        let item = if is_comment { Item::Nothing } else { self.parse_item(operation)? };
        let range = start..start + self.get_consumed_since(from_item).trim_ascii_end().len();
        if let [b'\n', rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(Line { item, range, comment: &[] });
        }
        let from_comment = self.rest;
        self.skip_whitespace();
        // A brace may share its line with what it opens or closes.
        let may_continue = !matches!(item, Item::Successors(_) | Item::Operation) || self.peek() == b'}';
        if self.is_at_line_end() {
            self.skip_line();
        } else if !may_continue {
            return Err(self.create_expected_error("the end of the line"));
        }
        Ok(Line { item, range, comment: self.get_consumed_since(from_comment).trim_ascii() })
    }

    fn parse_item(&mut self, operation: &mut Operation<'text>) -> Parsed<Item<'text>> {
        if self.eat(b'}') {
            return Ok(Item::End);
        } else if self.eat(b'^') {
            let name = self.parse_name("a block's name")?;
            self.expect(b':')?;
            let (is_label, alignment) = self.parse_label_attributes()?;
            return Ok(Item::Block { name, is_label, alignment });
        }
        let first = if self.peek() == b'"' { self.parse_string()? } else { self.take_identifier() };
        match first.raw {
            b"st.func" | b"st.module" => self.parse_header(first),
            b"Successors" if self.eat(b':') => self.parse_successors(),
            [_, ..] if self.eat(b':') => {
                Ok(Item::Label { name: first, alignment: self.parse_label_attributes()?.1 })
            }
            _ => self.parse_operation(first, operation).map(|()| Item::Operation),
        }
    }

    fn parse_header(&mut self, keyword: Token) -> Parsed<Item<'text>> {
        self.expect(b'@')?;
        let name = if self.peek() == b'"' { self.parse_string()? } else { self.take_identifier() };
        if self.eat(b'(') {
            self.expect(b')')?;
        }
        self.expect(b'{')?;
        Ok(if keyword.raw == b"st.func" { Item::Function(name) } else { Item::Module })
    }

    fn parse_successors(&mut self) -> Parsed<Item<'text>> {
        let mut names = Vec::new();
        while self.eat(b'^') {
            names.push(self.parse_name("a block's name")?);
            self.eat(b',');
        }
        Ok(Item::Successors(names))
    }

    /// `{ label, alignment = 16 }`.
    fn parse_label_attributes(&mut self) -> Parsed<(bool, u32)> {
        let (mut is_label, mut alignment) = (false, 1);
        if self.eat(b'{') {
            self.parse_entries(|parser, name| {
                match name.raw {
                    b"label" => is_label = true,
                    b"alignment" => alignment = parser.parse_value()?.parse_integer()?,
                    _ => return Err(name.create_error("expected `label` or `alignment`")),
                }
                Ok(())
            })?;
        }
        Ok((is_label, alignment))
    }

    /// `first` is the operation's first token, which has been consumed.
    fn parse_operation(&mut self, first: Token<'text>, operation: &mut Operation<'text>) -> Parsed<()> {
        operation.results.clear();
        operation.sources.clear();
        operation.attributes.clear();
        let mut quoted = first;
        if !first.raw.starts_with(b"\"") || self.eat(b',') || self.eat(b'=') {
            self.rest = &self.text[first.start..];
            while operation.results.is_empty() || self.eat(b',') {
                operation.results.push(self.parse_operand()?);
            }
            if !self.eat(b'=') {
                return Err(self.create_expected_error("`=`, as in `v0 = \"st.v_mov_b32\"(v1)`"));
            }
            self.skip_whitespace();
            quoted = self.parse_string()?;
        }
        let skipped = quoted.raw.iter().position(|&byte| byte == b'.').unwrap_or(0) + 1;
        operation.name =
            Token { raw: &quoted.raw[skipped..quoted.raw.len() - 1], start: quoted.start + skipped };
        if self.eat(b'(') {
            while !self.eat(b')') {
                if !operation.sources.is_empty() {
                    self.expect(b',')?;
                }
                operation.sources.push(self.parse_operand()?);
            }
        }
        if self.eat(b'{') {
            self.rest = strip_cycle_counts(self.rest).unwrap_or(self.rest);
            self.parse_entries(|parser, name| parser.parse_attribute(name, operation))?;
        }
        if operation.results.len() + operation.sources.len() + operation.attributes.len() > MAX_PARTS {
            return Err(operation
                .name
                .create_error(format!("an operation has at most {MAX_PARTS} operands and fields")));
        }
        Ok(())
    }

    /// Cycle counts in the file are ignored: the target defines them.
    fn parse_attribute(&mut self, name: Token<'text>, operation: &mut Operation<'text>) -> Parsed<()> {
        if matches!(name.raw, b"issueCycles" | b"latencyCycles") {
            return self.parse_value()?.parse_integer::<i32>().map(drop);
        }
        let raw = name.raw.strip_prefix(b"mod.");
        let raw = raw.ok_or_else(|| name.create_error(format!("unknown attribute `{}`", name.to_text())))?;
        let (key, previous_count) = (Token { raw, start: name.start + 4 }, operation.attributes.len());
        self.expect(b'=')?;
        self.expect(b'{')?;
        self.parse_entries(|parser, field| {
            operation.attributes.push(Attribute { key, field, value: parser.parse_value()? });
            Ok(())
        })?;
        if operation.attributes.len() == previous_count {
            operation.attributes.push(Attribute { key, field: Token::default(), value: Token::default() });
        }
        Ok(())
    }

    /// Parses the entries up to a `}`, which may span several lines. `entry` receives each name.
    fn parse_entries(&mut self, mut entry: impl FnMut(&mut Self, Token<'text>) -> Parsed<()>) -> Parsed<()> {
        loop {
            let before = self.rest;
            self.skip_whitespace();
            while !self.rest.is_empty() && self.is_at_line_end() {
                self.skip_line();
                self.skip_whitespace();
            }
            if let [b'}', rest @ ..] = self.rest {
                self.rest = rest;
                return Ok(());
            }
            let name = self.take_identifier();
            if name.raw.is_empty() {
                self.rest = before;
                return Err(self.create_expected_error("a name or `}`"));
            }
            entry(self, name)?;
            self.eat(b',');
        }
    }

    #[inline(always)]
    fn parse_value(&mut self) -> Parsed<Token<'text>> {
        self.expect(b'=')?;
        self.parse_operand()
    }

    /// A string, or the text up to a separator outside brackets.
    #[inline(always)]
    fn parse_operand(&mut self) -> Parsed<Token<'text>> {
        static IS_ORDINARY: [bool; 256] = byte_table!(|byte| !matches!(
            byte,
            b'\n' | b'\r' | b'#' | b'/' | b'(' | b'[' | b')' | b']' | b',' | b'=' | b'{' | b'}' | b'"'
        ));
        self.skip_whitespace();
        if self.peek() == b'"' {
            return self.parse_string();
        }
        let (start, from, mut depth) = (self.get_position(), self.rest, 0u32);
        loop {
            self.take_while(|byte| IS_ORDINARY[usize::from(byte)]);
            match self.peek() {
                b',' | b'=' | b')' | b'{' | b'}' | b'"' if depth == 0 => break,
                b'(' | b'[' => depth += 1,
                b')' | b']' if depth > 0 => depth -= 1,
                _ if self.is_at_line_end() || self.rest.starts_with(b"/*") => break,
                _ => {}
            }
            self.take(1);
        }
        let raw = self.get_consumed_since(from).trim_ascii_end();
        if raw.is_empty() { Err(self.create_expected_error("a value")) } else { Ok(Token { raw, start }) }
    }

    fn parse_string(&mut self) -> Parsed<Token<'text>> {
        let start = self.get_position();
        if self.peek() != b'"' {
            return Err(self.create_expected_error("an operation's name in quotes, such as \"st.s_nop\""));
        }
        let length = measure_string(self.rest)
            .ok_or_else(|| SyntaxError::new(start..start + 1, "unterminated string"))?;
        Ok(Token { raw: self.take(length), start })
    }

    fn parse_name(&mut self, expectation: &str) -> Parsed<Token<'text>> {
        Some(self.take_identifier())
            .filter(|token| !token.raw.is_empty())
            .ok_or_else(|| self.create_expected_error(expectation))
    }

    #[inline]
    fn take_identifier(&mut self) -> Token<'text> {
        static IS_IDENTIFIER_BYTE: [bool; 256] = byte_table!(|byte| continues_name(byte) || byte == b'$');
        Token {
            start: self.get_position(),
            raw: self.take_while(|byte| IS_IDENTIFIER_BYTE[usize::from(byte)]),
        }
    }

    /// Consumes nothing if `byte` is not next, so that no comment is skipped.
    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let next = if self.peek() == byte { self.rest } else { strip_whitespace(self.rest) };
        next.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.create_expected_error(format_args!("`{}`", char::from(byte))))
        }
    }

    #[cold]
    fn create_expected_error(&self, expectation: impl Display) -> Box<SyntaxError> {
        let start = self.get_position() + count_leading_whitespace(self.rest);
        SyntaxError::new(start..start, format!("expected {expectation}"))
    }

    #[inline(always)]
    fn skip_whitespace(&mut self) {
        self.rest = strip_whitespace(self.rest);
    }

    /// Whether nothing but a comment is left on the line.
    #[inline]
    fn is_at_line_end(&self) -> bool {
        matches!(self.rest, [] | [b'\n' | b'\r' | b'#', ..] | [b'/', b'/', ..])
    }

    fn skip_line(&mut self) {
        let end = memchr::memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len());
        self.take(lines::skip_line_break(self.rest, end));
    }

    #[inline]
    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'text [u8] {
        self.take(self.rest.iter().position(|&byte| !test(byte)).unwrap_or(self.rest.len()))
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'text [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    /// `earlier` is a previous value of `rest`.
    #[inline]
    fn get_consumed_since(&self, earlier: &'text [u8]) -> &'text [u8] {
        &earlier[..earlier.len() - self.rest.len()]
    }

    #[inline]
    fn get_position(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.rest.first().copied().unwrap_or(0)
    }
}

/// Skips `/* */` comments too.
#[inline(always)]
fn strip_whitespace(text: &[u8]) -> &[u8] {
    let rest = text.strip_prefix(b" ").unwrap_or(text);
    if let [b' ' | b'\t' | b'/', ..] = rest { strip_long_whitespace(rest) } else { rest }
}

#[cold]
fn strip_long_whitespace(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b' ' | b'\t', rest @ ..] => rest,
            [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/").map_or(&[], |end| &body[end + 2..]),
            _ => return text,
        };
    }
}

/// The length of the string that `text` starts with. Unlike in assembly, no escape continues it on the next line.
fn measure_string(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', text.get(at..)?)?;
        match text[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\n', ..] | [_, b'\n', ..] => return None,
            _ => at += 2,
        }
    }
}

/// Skips the cycle counts that nearly every operation has, in their printed format.
fn strip_cycle_counts(mut rest: &[u8]) -> Option<&[u8]> {
    for name in [&b" issueCycles = "[..], b", latencyCycles = "] {
        rest = match rest.strip_prefix(name)? {
            [b'1'..=b'9', b'0'..=b'9', rest @ ..] | [b'0'..=b'9', rest @ ..] => rest,
            _ => return None,
        };
    }
    rest.strip_prefix(b",").or(rest.starts_with(b" }").then_some(rest))
}

impl<'text> Operation<'text> {
    pub(super) fn get_value(&self, key: impl AsRef<[u8]>, field: &str) -> Option<Token<'text>> {
        let is_match = |attribute: &&Attribute| {
            attribute.field.raw == field.as_bytes() && attribute.key.raw == key.as_ref()
        };
        self.attributes.iter().find(is_match).map(|attribute| attribute.value)
    }

    /// The fields of each `mod.*` attribute.
    pub(super) fn iter_groups(&self) -> impl Iterator<Item = &[Attribute<'text>]> {
        self.attributes.chunk_by(|left, right| left.key.start == right.key.start)
    }

    #[inline]
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.key.raw == key.as_bytes())
    }

    pub(super) fn is_set(&self, key: &[u8], field: &str) -> Parsed<bool> {
        self.get_value(key, field).map_or(Ok(false), |value| value.parse_boolean())
    }
}
