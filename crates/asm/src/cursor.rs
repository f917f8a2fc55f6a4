//! A cursor over the bytes of one statement.
//!
//! It is always at a token or at the statement's end: every method that consumes something also consumes the
//! whitespace and `/* */` comments after it. A line break, `;` or `//` ends the statement. To look ahead, copy it.

use std::ops::Range;

use crate::lexical::{
    continues_identifier, count_leading_whitespace, is_whitespace, measure_block_comment, measure_string,
    starts_identifier,
};

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'text> {
    /// May extend past the statement.
    text: &'text [u8],
    at: usize,
    token_end: usize,
}

pub type Parsed<T> = Result<T, Box<SyntaxError>>;

#[derive(Debug)]
pub struct SyntaxError {
    /// Positions of the cursor.
    pub range: Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

impl SyntaxError {
    #[cold]
    pub fn new(range: Range<usize>, message: impl Into<String>) -> Box<SyntaxError> {
        Box::new(SyntaxError { range, message: message.into(), help: None })
    }

    /// Suggests the candidate that is closest to `token`, if any is close.
    pub fn with_suggestion<'a>(
        self: Box<Self>,
        token: &[u8],
        candidates: impl Iterator<Item = &'a str>,
    ) -> Box<SyntaxError> {
        match super::nearest::find_nearest(&String::from_utf8_lossy(token), candidates) {
            Some(candidate) => self.with_help(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    pub fn with_help(mut self: Box<Self>, help: impl Into<String>) -> Box<SyntaxError> {
        self.help = Some(help.into());
        self
    }
}

impl<'text> Cursor<'text> {
    /// What [`Cursor::peek`] returns at the end of the text.
    const END: u8 = b'\n';

    #[inline]
    pub fn new(text: &'text [u8], at: usize) -> Cursor<'text> {
        let mut cursor = Cursor { text, at, token_end: at };
        cursor.advance(0);
        cursor
    }

    /// Where the next token starts.
    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    /// Where the last token ended.
    #[inline]
    pub fn token_end(&self) -> usize {
        self.token_end
    }

    /// The text from here on, later statements included.
    #[inline]
    pub fn rest(&self) -> &'text [u8] {
        &self.text[self.at..]
    }

    /// All the text, of which this statement is a part.
    pub fn text(&self) -> &'text [u8] {
        self.text
    }

    /// Consumes everything up to `position`, which may be on a later line.
    pub fn jump_to(&mut self, position: usize) {
        *self = Cursor::new(self.text, position);
    }

    /// Consumes the rest of the statement as it is written.
    pub fn take_rest(&mut self) -> &'text [u8] {
        let start = self.at;
        if !self.is_at_end() {
            self.jump_to(super::lines::find_statement_end(self.text, start).0);
        }
        self.get_consumed_since(start)
    }

    /// The tokens consumed since `start`, which was a [`Cursor::position`].
    pub fn get_consumed_since(&self, start: usize) -> &'text [u8] {
        &self.text[start..self.token_end.max(start)]
    }

    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    /// The byte at offset `ahead`, whitespace included.
    #[inline]
    pub fn peek_at(&self, ahead: usize) -> u8 {
        self.text.get(self.at + ahead).copied().unwrap_or(Cursor::END)
    }

    #[inline]
    pub fn is_at_end(&self) -> bool {
        match self.peek() {
            b'\n' | b'\r' | b';' => true,
            b'/' => self.peek_at(1) == b'/',
            _ => false,
        }
    }

    /// Consumes a token of `length` bytes.
    #[inline]
    pub fn advance(&mut self, length: usize) {
        self.at += length;
        self.token_end = self.at;
        if is_whitespace(self.peek()) {
            self.at += 1;
            if is_whitespace(self.peek()) {
                self.at += count_leading_whitespace(self.rest());
            }
        }
        if self.peek() == b'/' && self.peek_at(1) == b'*' {
            self.skip_block_comments();
        }
    }

    /// An unterminated comment is left for the parser to report.
    #[cold]
    fn skip_block_comments(&mut self) {
        while let Some(length) = measure_block_comment(self.rest()) {
            self.at += length;
            self.at += count_leading_whitespace(self.rest());
        }
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{}`", char::from(byte))))
        }
    }

    pub fn expect_end(&self) -> Parsed<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.create_expected_error("the end of the line")) }
    }

    /// The identifier here, or an empty slice. As in LLVM, it may contain `.`, `$`, `@` and `?`, as in `v1.l`.
    #[inline]
    pub fn peek_identifier(&self) -> &'text [u8] {
        let rest = self.rest();
        if !starts_identifier(self.peek()) {
            return &[];
        }
        &rest[..rest.iter().position(|&byte| !continues_identifier(byte)).unwrap_or(rest.len())]
    }

    #[inline]
    pub fn eat_identifier(&mut self) -> Option<&'text [u8]> {
        let identifier = self.peek_identifier();
        (!identifier.is_empty()).then(|| {
            self.advance(identifier.len());
            identifier
        })
    }

    /// Consumes the identifier here if it is `token`, in any letter case.
    #[inline]
    pub fn eat_keyword(&mut self, token: &str) -> bool {
        let found =
            self.rest().get(..token.len()).is_some_and(|text| text.eq_ignore_ascii_case(token.as_bytes()))
                && !continues_identifier(self.peek_at(token.len()));
        if found {
            self.advance(token.len());
        }
        found
    }

    /// Consumes an unsigned floating-point token such as `1.0`, `.5`, `1e-3` or `0x1.8p3`. Integers are left.
    #[inline]
    pub fn eat_float(&mut self) -> Option<f64> {
        if !matches!(self.peek(), b'0'..=b'9' | b'.') {
            return None;
        }
        let (value, length) = super::number::parse_float(self.rest())?;
        self.advance(length);
        Some(value)
    }

    /// Consumes a string, and returns the text between its quotes with its escapes unprocessed.
    pub fn parse_quoted(&mut self) -> Parsed<&'text [u8]> {
        if self.peek() != b'"' {
            return Err(self.create_expected_error("a string"));
        }
        let rest = self.rest();
        let length = measure_string(rest).ok_or_else(|| self.create_error("unterminated string"))?;
        self.advance(length);
        Ok(&rest[1..length - 1])
    }

    /// An error at the next token.
    #[cold]
    pub fn create_error(&self, message: impl Into<String>) -> Box<SyntaxError> {
        SyntaxError::new(self.at..self.at + self.peek_token().len(), message)
    }

    /// An error over the tokens consumed since `start`.
    #[cold]
    pub fn create_error_since(&self, start: usize, message: impl Into<String>) -> Box<SyntaxError> {
        SyntaxError::new(start..self.token_end.max(start), message)
    }

    /// "expected `expectation`, found ..." at the next token.
    #[cold]
    pub fn create_expected_error(&self, expectation: &str) -> Box<SyntaxError> {
        if self.rest().starts_with(b"/*") {
            self.create_error("unterminated comment")
        } else if self.is_at_end() {
            SyntaxError::new(
                self.token_end..self.token_end,
                format!("expected {expectation} before the end of the line"),
            )
        } else if let Some(character) = self.peek_unprintable() {
            self.create_error(format!(
                "expected {expectation}, found the character U+{:04X}",
                u32::from(character)
            ))
        } else {
            self.create_error(format!("expected {expectation}, found `{}`", self.peek_token().escape_ascii()))
        }
    }

    /// The next character, if it is not printable ASCII and so may be invisible, such as a no-break space.
    fn peek_unprintable(&self) -> Option<char> {
        let start = &self.rest()[..self.rest().len().min(4)];
        start.utf8_chunks().next()?.valid().chars().next().filter(|character| !character.is_ascii_graphic())
    }

    fn peek_token(&self) -> &'text [u8] {
        const MAX_TOKEN_LENGTH: usize = 80;
        let token =
            self.rest().iter().take(MAX_TOKEN_LENGTH).take_while(|&&byte| continues_identifier(byte)).count();
        &self.rest()[..token.max(usize::from(!self.is_at_end()))]
    }
}
