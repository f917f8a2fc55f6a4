//! Moves an instruction's comments with it, apart from those that a change invalidates.

use std::ops::Range;

use wavesmith_ir::{Source, Statement};

use super::extent::Extent;
use crate::lines::{self, Comments};

/// How the comments of `--explain` start.
pub(super) const REASON: &str = "why:";

/// The kinds of comment to omit.
#[derive(Clone, Copy)]
pub(super) struct StaleComments {
    /// Those of `--explain`.
    pub(super) reasons: bool,
    /// `/*v264*/` and `/* decoded: ... */`, which printing an instruction writes anew.
    pub(super) spelling: bool,
    /// LLVM's `msbs: dst=1 ...`.
    pub(super) bank_settings: bool,
    /// `wavesmith: allow` and `st.token`, which would pass to another instruction.
    pub(super) annotations: bool,
}

impl StaleComments {
    const ALL: StaleComments =
        StaleComments { reasons: true, spelling: true, bank_settings: true, annotations: true };

    pub(super) fn is_in(self, extent: &Extent) -> bool {
        Comments::from_token_end(extent.text, extent.end)
            .any(|comment| self.matches_comment(&extent.text[comment]))
    }

    fn matches_comment(self, comment: &[u8]) -> bool {
        if let [b'/', b'*', b'v', number @ .., b'*', b'/'] = comment
            && number.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'[' | b':' | b']' | b'.' | b'l' | b'h'))
        {
            return self.spelling;
        }
        let body = lines::get_comment_body(comment);
        let starts = |prefix: &str| {
            body.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        let is_decoded_text = comment.starts_with(b"/* decoded: ");
        self.reasons && starts(REASON)
            || self.spelling && is_decoded_text
            || self.bank_settings && starts("msbs:")
            || self.annotations && (starts("wavesmith: allow") || starts("st.token:"))
    }
}

/// A quick test that is true of most instructions.
#[inline]
pub(super) fn has_no_comments(source: &Source, statement: &Statement) -> bool {
    let frame = &source.frames[statement.frame as usize];
    let (text, after) =
        source.text(statement.start..frame.text.end).split_at((statement.end - statement.start) as usize);
    matches!(after.first(), None | Some(b'\n' | b'\r')) && memchr::memchr(b'/', text).is_none()
}

/// Appends the comments after a statement, and if `with_inner` first those among its operands.
pub(super) fn write_trailing(extent: &Extent, with_inner: bool, stale: StaleComments, out: &mut Vec<u8>) {
    let mut from = extent.end;
    for Range { start, end } in
        Comments::from_token_end(extent.text, if with_inner { extent.start } else { extent.end })
    {
        let comment = &extent.text[start..end];
        if !stale.matches_comment(comment) {
            out.extend_from_slice(extent.text.get(from..start).unwrap_or(b" "));
            out.extend_from_slice(comment);
        }
        from = from.max(end);
    }
}

/// Appends the comments of a deleted statement, each at its original position on its line.
pub(super) fn write_orphans(extent: &Extent, out: &mut Vec<u8>) {
    let mut line = extent.comments_start;
    while line < extent.line_end {
        let mut comments = Comments::from_line_start(extent.text, line);
        let text = &extent.text[line..];
        let mut separator = &text[..text.iter().take_while(|byte| b" \t".contains(byte)).count()];
        let known = out.len();
        for comment in comments
            .by_ref()
            .map(|comment| &extent.text[comment])
            .filter(|comment| !StaleComments::ALL.matches_comment(comment))
        {
            out.extend_from_slice(std::mem::replace(&mut separator, b" "));
            out.extend_from_slice(comment);
        }
        let line_end = comments.find_line_end();
        line = lines::skip_line_break(extent.text, line_end);
        if out.len() > known {
            out.extend_from_slice(&extent.text[line_end..line]);
        }
    }
}
