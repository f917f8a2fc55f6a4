//! MLIR's tokens, scanned on demand and without recursion. Whitespace and comments are skipped.

use std::ops::Range;

use wavesmith_asm::lexical::{byte_table, count_leading_whitespace};

pub(super) type Parsed<T> = Result<T, Error>;

#[derive(Debug)]
pub(super) struct Error {
    pub(super) range: Range<usize>,
    /// Empty where an earlier error is the cause.
    pub(super) message: String,
}

#[derive(Clone, Copy)]
pub(super) struct Scanner<'text> {
    text: &'text [u8],
    /// The start of the next token.
    position: usize,
    /// The end of the token before it.
    previous_end: usize,
    line: u32,
    /// Whether there is a line break between those two.
    starts_line: bool,
}

impl<'text> Scanner<'text> {
    pub(super) fn new(text: &'text [u8]) -> Scanner<'text> {
        let mut scanner = Scanner { text, position: 0, previous_end: 0, line: 1, starts_line: true };
        scanner.advance(if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
        scanner
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn line(&self) -> u32 {
        self.line
    }

    pub(super) fn starts_line(&self) -> bool {
        self.starts_line
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.position == self.text.len()
    }

    /// Zero at the end.
    pub(super) fn peek(&self) -> u8 {
        self.rest().first().copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn eat(&mut self, punctuation: &str) -> bool {
        let is_next = self.rest().starts_with(punctuation.as_bytes());
        if is_next {
            self.advance(punctuation.len());
        }
        is_next
    }

    #[inline]
    pub(super) fn expect(&mut self, punctuation: &str) -> Parsed<()> {
        if self.eat(punctuation) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{punctuation}`")))
        }
    }

    /// A bare identifier, such as `arith.addi`.
    pub(super) fn eat_identifier(&mut self) -> Option<&'text str> {
        let starts_identifier = self.peek().is_ascii_alphabetic() || self.peek() == b'_';
        starts_identifier.then(|| self.take_token(self.count_matching(0, is_identifier_byte)))
    }

    #[inline]
    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.rest().get(keyword.len()).is_none_or(|&next| !is_identifier_byte(next)) && self.eat(keyword)
    }

    pub(super) fn expect_keyword(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{keyword}`")))
        }
    }

    /// A name with its sigil, such as `%sum` or `@kernel`.
    pub(super) fn eat_sigil_name(&mut self, sigil: u8) -> Option<&'text str> {
        let length = if self.peek() == sigil {
            self.count_matching(1, |byte| is_identifier_byte(byte) || byte == b'-')
        } else {
            0
        };
        // In `%x->%buffer`, the hyphen is the arrow's.
        let length = length - usize::from(length > 0 && self.rest()[length - 1..].starts_with(b"->"));
        (length > 1).then(|| self.take_token(length))
    }

    /// The text between the quotes, with its escapes unprocessed.
    pub(super) fn eat_string(&mut self) -> Option<&'text [u8]> {
        let rest = self.rest().strip_prefix(b"\"")?;
        let mut length = 0;
        loop {
            match rest.get(length)? {
                b'"' => break,
                b'\n' => return None,
                b'\\' => length += 2,
                _ => length += 1,
            }
        }
        self.advance(length + 2);
        Some(&rest[..length])
    }

    /// Decimal digits, which a letter may follow, as in `4x8xf32`.
    pub(super) fn parse_count(&mut self) -> Parsed<u64> {
        let (start, length) = (self.position, self.count_matching(0, |byte| byte.is_ascii_digit()));
        if length == 0 {
            return Err(self.create_expected_error("a number"));
        }
        let count = self.take_token(length).parse::<i64>();
        count.map(|count| count as u64).map_err(|_| self.create_error_since(start, "the number is too large"))
    }

    /// An integer or a float, without its sign.
    pub(super) fn parse_number(&mut self) -> Parsed<&'text str> {
        if !self.peek().is_ascii_digit() {
            return Err(self.create_expected_error("a number"));
        }
        let mut length = self.count_matching(0, is_identifier_byte);
        if matches!(self.rest()[length - 1..], [b'e' | b'E', b'+' | b'-', ..]) {
            length = self.count_matching(length + 1, |byte| byte.is_ascii_digit());
        }
        Ok(self.take_token(length))
    }

    pub(super) fn parse_integer(&mut self) -> Parsed<i128> {
        let start = self.position;
        let sign = if self.eat("-") { -1 } else { 1 };
        let text = self.parse_number()?;
        let magnitude =
            text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
        let not_integer = |_| self.create_error_since(start, "expected an integer of at most 64 bits");
        magnitude.map(|magnitude| sign * i128::from(magnitude)).map_err(not_integer)
    }

    /// Items that commas separate, up to `close`.
    pub(super) fn parse_list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.create_expected_error(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// An attribute dictionary, if one is next: each name, with a scanner at its value.
    pub(super) fn parse_attributes(&mut self) -> Parsed<Vec<(&'text [u8], Scanner<'text>)>> {
        if !self.eat("{") {
            return Ok(Vec::new());
        }
        self.parse_list("}", |scanner| {
            let name = scanner.eat_identifier().map(str::as_bytes).or_else(|| scanner.eat_string());
            let name = name.ok_or_else(|| scanner.create_expected_error("the name of an attribute"))?;
            scanner.eat("=");
            let value = *scanner;
            while !matches!(scanner.peek(), b',' | b'}') {
                scanner.skip_token()?;
            }
            Ok((name, value))
        })
    }

    /// Skips a trailing `loc(...)`.
    pub(super) fn skip_location(&mut self) -> Parsed<()> {
        if self.eat_keyword("loc") { self.skip_token() } else { Ok(()) }
    }

    /// Skips one token, or a bracket with its contents.
    pub(super) fn skip_token(&mut self) -> Parsed<()> {
        let start = self.position;
        let mut depth = 0usize;
        loop {
            if self.is_at_end() {
                let message = if depth > 0 { "unclosed bracket" } else { "unexpected end of file" };
                return Err(Error { range: start..self.text.len().min(start + 1), message: message.into() });
            }
            if !self.eat("->")
                && !self.eat(">=")
                && self.eat_string().is_none()
                && self.eat_identifier().is_none()
            {
                match self.peek() {
                    b'(' | b'[' | b'{' | b'<' => depth += 1,
                    b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
                    // An unterminated string extends to the end of its line.
                    b'"' => self.position += self.count_matching(0, |byte| byte != b'\n') - 1,
                    _ => {}
                }
                self.advance(1);
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub(super) fn create_expected_error(&self, expectation: &str) -> Error {
        let length = self.count_matching(1, is_identifier_byte).min(self.rest().len());
        Error { range: self.position..self.position + length, message: format!("expected {expectation}") }
    }

    /// An error about what has been read since `start`.
    pub(super) fn create_error_since(&self, start: usize, message: impl Into<String>) -> Error {
        Error { range: self.get_range_since(start), message: message.into() }
    }

    pub(super) fn get_range_since(&self, start: usize) -> Range<usize> {
        start..self.previous_end.max(start)
    }

    fn rest(&self) -> &'text [u8] {
        &self.text[self.position..]
    }

    /// `skipped`, plus the number of consecutive bytes after that offset that satisfy `test`.
    fn count_matching(&self, skipped: usize, test: impl Fn(u8) -> bool) -> usize {
        skipped
            + self.rest().get(skipped..).unwrap_or_default().iter().take_while(|&&byte| test(byte)).count()
    }

    fn take_token(&mut self, length: usize) -> &'text str {
        let token = str::from_utf8(&self.rest()[..length]).expect("tokens are ASCII");
        self.advance(length);
        token
    }

    fn advance(&mut self, length: usize) {
        self.position += length;
        self.previous_end = self.position;
        let line = self.line;
        loop {
            self.position += match self.rest() {
                [b'\n', rest @ ..] => {
                    self.line += 1;
                    1 + count_leading_whitespace(rest)
                }
                [b' ' | b'\t' | b'\r', ..] => 1,
                [b'/', b'/', comment @ ..] => {
                    2 + memchr::memchr2(b'\n', b'\r', comment).unwrap_or(comment.len())
                }
                _ => break,
            };
        }
        self.starts_line = self.line != line;
    }
}

fn is_identifier_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] =
        byte_table!(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$'));
    TABLE[usize::from(byte)]
}
