//! The lines that a statement occupies, with the comments that belong to it.

use wavesmith_ir::{Source, SourceId, StatementKind};

use crate::cursor::Cursor;
use crate::lines::{self, Comments};

/// Positions are within `text`.
pub(super) struct Extent<'a> {
    pub(super) frame: u32,
    /// All of the frame's text.
    pub(super) text: &'a [u8],
    base: u32,
    kind: StatementKind,
    /// The start of the comment lines just before it.
    pub(super) comments_start: usize,
    /// The start of its line, unless it follows a label there.
    pub(super) line_start: Option<usize>,
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) line_end: usize,
}

impl<'a> Extent<'a> {
    pub(super) fn from_statement(source: &'a Source, id: SourceId) -> Extent<'a> {
        let extent @ Extent { text, base, start, .. } = Extent::from_start(source, id);
        let previous = find_previous_in_frame(source, id).map(|(kind, end)| (kind, (end - base) as usize));
        let gap = match previous {
            Some((StatementKind::Label, end)) => Comments::from_line_start(text, end).find_next_line(),
            Some((_, end)) => Comments::from_token_end(text, end).find_next_line(),
            None => lines::find_first_line(text),
        };
        let (mut comments_start, mut line_start) = match previous {
            Some((_, end)) if gap > start => (end.min(start), None),
            _ => (gap, Some(gap)),
        };
        while let Some(line) = line_start.filter(|&line| Cursor::new(text, line).position() < start) {
            let mut comments = Comments::from_line_start(text, line);
            let is_attached = comments.next().is_some_and(|comment| !is_block_comment(&text[comment]));
            let next = comments.find_next_line();
            line_start = (next <= start).then_some(next);
            if !is_attached {
                comments_start = next.min(start);
            }
        }
        Extent { comments_start, line_start, ..extent }
    }

    /// Faster, since it assumes that nothing before the statement belongs to it.
    pub(super) fn from_start(source: &'a Source, id: SourceId) -> Extent<'a> {
        let statement = source.statement(id);
        let frame = &source.frames[statement.frame as usize];
        let (text, base) = (source.text(frame.text.clone()), frame.text.start);
        let (start, end) = ((statement.start - base) as usize, (statement.end - base) as usize);
        let (kind, line_end) = (statement.kind, Comments::from_token_end(text, end).find_line_end());
        Extent {
            frame: statement.frame,
            text,
            base,
            kind,
            comments_start: start,
            line_start: None,
            start,
            end,
            line_end,
        }
    }

    /// Among the positions of the whole source.
    pub(super) fn to_source_position(&self, within: usize) -> u32 {
        self.base + within as u32
    }

    pub(super) fn owns_line(&self) -> bool {
        self.line_start.is_some()
    }

    pub(super) fn find_next_line(&self) -> usize {
        lines::skip_line_break(self.text, self.line_end)
    }

    pub(super) fn get_indentation(&self) -> Option<&'a [u8]> {
        let before = &self.text[self.line_start?..self.start];
        Some(&before[..before.len() - before.trim_ascii_start().len()])
    }

    /// The indentation, if this is an instruction or expands to some.
    pub(super) fn get_code_indentation(&self) -> Option<&'a [u8]> {
        let is_macro = self.kind == StatementKind::Use && self.text[self.start] != b'.';
        self.get_indentation()
            .filter(|_| is_macro || matches!(self.kind, StatementKind::Instruction | StatementKind::Encoded))
    }
}

/// The kind and the end of the statement before `id` in the same text.
fn find_previous_in_frame(source: &Source, id: SourceId) -> Option<(StatementKind, u32)> {
    let frame = source.statement(id).frame;
    let mut previous = source.statement(SourceId(id.0.checked_sub(1)?));
    while previous.frame > frame {
        previous = source.statement(source.frames[previous.frame as usize].parent?);
    }
    (previous.frame == frame).then_some((previous.kind, previous.end))
}

/// LLVM heads a block that has no label with `; %bb.3:`, and indents further remarks on it to its comment column.
fn is_block_comment(comment: &[u8]) -> bool {
    let body = lines::get_comment_body(comment);
    ["%bb.", "=>", "in Loop:", "Parent Loop", "Child Loop"]
        .iter()
        .any(|start| body.starts_with(start.as_bytes()))
}
