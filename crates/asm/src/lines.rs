//! Finds line ends and comments in text that is not being parsed.

use std::ops::Range;

use super::lexical::{count_leading_whitespace, measure_block_comment, measure_string};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The comments from a position to the end of its line. A `/* */` comment can make that line a long one.
pub struct Comments<'text> {
    text: &'text [u8],
    at: usize,
    /// No token has been consumed, so `#` would start a comment.
    is_leading: bool,
}

impl<'text> Comments<'text> {
    /// `at` is where a statement may start.
    pub fn from_line_start(text: &'text [u8], at: usize) -> Comments<'text> {
        Comments { text, at, is_leading: true }
    }

    /// `at` is between two tokens of a statement, or after its last.
    pub fn from_token_end(text: &'text [u8], at: usize) -> Comments<'text> {
        Comments { text, at, is_leading: false }
    }

    /// The position of the line break, or of the end of the text.
    pub fn find_line_end(mut self) -> usize {
        while self.next().is_some() {}
        self.at
    }

    pub fn find_next_line(self) -> usize {
        let text = self.text;
        skip_line_break(text, self.find_line_end())
    }

    fn take_comment(&mut self, length: usize) -> Option<Range<usize>> {
        self.at += length;
        Some(self.at - length..self.at)
    }
}

impl Iterator for Comments<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let rest = &self.text[self.at..];
            let to_line_end = || memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            self.at += match rest {
                [] | [b'\n' | b'\r', ..] => return None,
                [b' ' | b'\t', ..] => {
                    self.at += count_leading_whitespace(rest);
                    continue;
                }
                [b';', ..] | [b'/', b'/', ..] => return self.take_comment(to_line_end()),
                [b'#', ..] if self.is_leading => return self.take_comment(to_line_end()),
                [b'/', b'*', ..] => {
                    return self.take_comment(measure_block_comment(rest).unwrap_or(rest.len()));
                }
                [b'"', ..] => measure_string(rest).unwrap_or_else(to_line_end),
                [b'\'', b';' | b'"', b'\'', ..] => 3,
                [_, others @ ..] => 1 + others.iter().take_while(|&&byte| !is_delimiter(byte)).count(),
            };
            self.is_leading = false;
        }
    }
}

#[inline]
fn is_delimiter(byte: u8) -> bool {
    const DELIMITERS: u64 = 1 << b'\n' | 1 << b'\r' | 1 << b'"' | 1 << b'\'' | 1 << b'/' | 1 << b';';
    byte < 64 && DELIMITERS >> byte & 1 != 0
}

/// The start of the line after the one that ends at `line_end`.
#[inline]
pub fn skip_line_break(text: &[u8], line_end: usize) -> usize {
    match text[line_end..] {
        [] => line_end,
        [b'\r', b'\n', ..] => line_end + 2,
        _ => line_end + 1,
    }
}

pub fn count_breaks(text: &[u8]) -> usize {
    let (mut at, mut count) = (0, 0);
    while at < text.len()
        && let Some(length) = memchr::memchr2(b'\n', b'\r', &text[at..])
    {
        (at, count) = (skip_line_break(text, at + length), count + 1);
    }
    count
}

/// The end of the statement that continues at `at`, and the start of the next line.
pub fn find_statement_end(text: &[u8], at: usize) -> (usize, usize) {
    let mut comments = Comments::from_token_end(text, at);
    let (mut end, mut from) = (at, at);
    let mut pass_tokens = |tokens: Range<usize>| match text[tokens.clone()].trim_ascii_end().len() {
        0 => {}
        length => end = tokens.start + length,
    };
    for comment in &mut comments {
        pass_tokens(from..comment.start);
        from = comment.end;
    }
    pass_tokens(from..comments.at);
    (end, comments.find_next_line())
}

/// Where the first line of a file starts.
pub fn find_first_line(text: &[u8]) -> usize {
    if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
}

/// The text of a comment, without its markers and the surrounding whitespace.
pub fn get_comment_body(comment: &[u8]) -> &[u8] {
    let comment = comment.strip_suffix(b"*/").unwrap_or(comment);
    let markers = comment.iter().take_while(|byte| matches!(byte, b';' | b'/' | b'*' | b'#')).count();
    comment[markers..].trim_ascii()
}
