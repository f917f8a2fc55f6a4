//! An identifier or a string of a `.stir` line, and its conversions to values.

use std::borrow::Cow;

use smallvec::SmallVec;

use wavesmith_asm::cursor::{Parsed, SyntaxError};

#[derive(Clone, Copy, Default)]
pub(super) struct Token<'text> {
    /// With its quotes, if it has any.
    pub(super) raw: &'text [u8],
    pub(super) start: usize,
}

impl<'text> Token<'text> {
    /// Without quotes and escapes.
    #[inline]
    pub(super) fn to_bytes(self) -> Cow<'text, [u8]> {
        if let [b'"', inner @ .., b'"'] = self.raw { Token::unescape(inner) } else { Cow::Borrowed(self.raw) }
    }

    fn unescape(inner: &[u8]) -> Cow<'_, [u8]> {
        if !inner.contains(&b'\\') {
            return Cow::Borrowed(inner);
        }
        let mut escaped = inner.iter().copied();
        let unescaped = std::iter::from_fn(|| match escaped.next()? {
            b'\\' => escaped.next().map(|byte| match byte {
                b'n' => b'\n',
                b't' => b'\t',
                b'r' => b'\r',
                other => other,
            }),
            byte => Some(byte),
        });
        Cow::Owned(unescaped.collect())
    }

    pub(super) fn to_text(self) -> Cow<'text, str> {
        match self.to_bytes() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy_owned(bytes)),
        }
    }

    pub(super) fn parse_integer<T: TryFrom<i64>>(&self) -> Parsed<T> {
        let value =
            crate::stir::parts::parse_integer(&self.to_bytes()).and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.create_error("expected an integer in this field's range"))
    }

    pub(super) fn parse_boolean(&self) -> Parsed<bool> {
        match &*self.to_bytes() {
            b"true" | b"1" => Ok(true),
            b"false" | b"0" => Ok(false),
            _ => Err(self.create_error("expected `true` or `false`")),
        }
    }

    /// The elements of `[1,0]`.
    pub(super) fn parse_integers(&self) -> Parsed<SmallVec<u32, 8>> {
        let [b'[', inner @ .., b']'] = self.raw else {
            return Err(self.create_error("expected a list such as `[1,0]`"));
        };
        let elements =
            inner.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|element| !element.is_empty());
        elements.map(|raw| Token { raw, ..*self }.parse_integer()).collect()
    }

    #[cold]
    pub(super) fn create_error(&self, message: impl Into<String>) -> Box<SyntaxError> {
        SyntaxError::new(self.start..self.start + self.raw.len(), message)
    }
}
