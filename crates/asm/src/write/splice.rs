//! Copies source text to the output, forwards only. A frame is written out in place of its use the first time
//! that something inside it has to change.

use std::collections::BTreeSet;

use wavesmith_ir::{FrameKind, Source, SourceId, StatementKind};

use super::extent::Extent;
use crate::lines;

pub(super) struct Splice<'a> {
    pub(super) source: &'a Source,
    pub(super) out: Vec<u8>,
    line_break: &'static [u8],
    /// The frame being copied, and those around it.
    current: FrameCursor,
    outer: Vec<FrameCursor>,
    /// The last frame that was opened, or 0. Frames are opened in ascending order.
    last_opened: u32,
    /// Frames to write out when the copy passes their use, even if nothing inside them changes.
    requested_frames: BTreeSet<u32>,
    /// The last frame that uses `\@`.
    last_counting: Option<usize>,
    /// An empty macro, used once for each use that is written out, so that `\@` goes on as before.
    placeholder: Option<String>,
}

#[derive(Clone, Copy)]
struct FrameCursor {
    frame: u32,
    position: u32,
    /// In a macro or a repetition, the first statement that has not been passed.
    statement: Option<u32>,
}

/// The first line break of `text`.
pub(super) fn detect_line_break(text: &[u8]) -> &'static [u8] {
    match memchr::memchr2(b'\n', b'\r', text).map(|at| &text[at..]) {
        Some([b'\r', b'\n', ..]) => b"\r\n",
        Some([b'\r', ..]) => b"\r",
        _ => b"\n",
    }
}

impl<'a> Splice<'a> {
    /// LLVM rejects a byte-order mark, so it is not copied.
    pub(super) fn new(source: &'a Source) -> Splice<'a> {
        let main = source.main();
        Splice {
            source,
            out: Vec::with_capacity(main.len() + main.len() / 2),
            line_break: detect_line_break(main),
            current: FrameCursor { frame: 0, position: lines::find_first_line(main) as u32, statement: None },
            outer: Vec::new(),
            last_opened: 0,
            requested_frames: BTreeSet::new(),
            last_counting: source.frames.iter().rposition(|frame| frame.counts_macros),
            placeholder: None,
        }
    }

    /// Returns the text, and whether any frame was written out.
    pub(super) fn finish(mut self) -> (Vec<u8>, bool) {
        self.copy_to(0, self.source.frames[0].text.end);
        (self.out, self.last_opened > 0)
    }

    /// Does nothing for a position that has been passed.
    #[inline]
    pub(super) fn copy_to(&mut self, frame: u32, position: u32) {
        if frame != self.current.frame {
            self.enter_frame(frame);
        }
        if !self.requested_frames.is_empty() {
            self.expand_requested_before(position);
        }
        if self.current.statement.is_some() {
            self.drop_conditionals_before(position);
        }
        self.copy_verbatim(position);
    }

    #[inline]
    pub(super) fn skip_to(&mut self, position: u32) {
        self.current.position = self.current.position.max(position);
    }

    #[inline]
    fn copy_verbatim(&mut self, position: u32) {
        if position > self.current.position {
            self.out.extend_from_slice(self.source.text(self.current.position..position));
            self.current.position = position;
        }
    }

    /// Leaves the output at the start of a line before the statement and its comments.
    pub(super) fn open_line_before(&mut self, extent: &Extent) {
        self.copy_to(extent.frame, extent.to_source_position(extent.comments_start));
        self.end_line();
    }

    pub(super) fn open_line_after(&mut self, extent: &Extent) {
        self.copy_to(extent.frame, extent.to_source_position(extent.find_next_line()));
        self.end_line();
    }

    pub(super) fn cut_with_comments(&mut self, extent: &Extent) {
        self.open_line_before(extent);
        self.skip_to(extent.to_source_position(extent.find_next_line()));
    }

    /// Omits a statement's line, but not the comment lines before it.
    pub(super) fn cut_line(&mut self, extent: &Extent) {
        self.copy_to(extent.frame, extent.to_source_position(extent.line_start.unwrap_or(extent.start)));
        self.end_line();
        self.skip_to(extent.to_source_position(extent.find_next_line()));
    }

    /// Ends the line, unless it has only whitespace.
    pub(super) fn end_line(&mut self) {
        let whitespace_length = self.out.iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        self.out.truncate(self.out.len() - whitespace_length);
        if !matches!(self.out.last(), None | Some(b'\n' | b'\r')) {
            self.out.extend_from_slice(self.line_break);
        }
    }

    pub(super) fn finish_line(&mut self, text: &[u8]) {
        self.out.extend_from_slice(text);
        self.out.extend_from_slice(self.line_break);
    }

    /// For a frame whose use would expand differently now that an earlier one is written out.
    pub(super) fn expand_if_invalidated(&mut self, frame: u32) {
        if self.last_opened > 0 || self.requested_frames.first().is_some_and(|&first| first < frame) {
            self.request_expansion(frame);
        }
    }

    /// The frame is not opened at once, since code may still be inserted before its use.
    pub(super) fn request_expansion(&mut self, frame: u32) {
        let last_opened = self.last_opened;
        self.requested_frames.extend(self.source.enclosing(frame).take_while(|&outer| outer > last_opened));
    }

    fn expand_requested_before(&mut self, position: u32) {
        while let Some(&frame) = self.requested_frames.first()
            && let Some(parent) = self.source.frames[frame as usize].parent
            && let statement = self.source.statement(parent)
            && statement.frame == self.current.frame
            && statement.start < position
        {
            self.open_frame(frame);
            self.close_frame();
        }
    }

    /// Replaces a statement by directives that give `data`, unless it has been rewritten as code.
    pub(super) fn replace_with_data(&mut self, extent: &Extent, data: &[u8]) {
        if self.current.frame != extent.frame
            || self.current.position <= extent.to_source_position(extent.start)
        {
            self.comment_out(extent);
            super::write_data(data, self.line_break, &mut self.out);
        }
    }

    fn enter_frame(&mut self, frame: u32) {
        while !self.source.enclosing(frame).any(|outer| outer == self.current.frame) {
            self.close_frame();
        }
        let current = self.current.frame;
        let inner: Vec<u32> = self.source.enclosing(frame).take_while(|&outer| outer != current).collect();
        inner.into_iter().rev().for_each(|frame| self.open_frame(frame));
    }

    fn close_frame(&mut self) {
        let frame = self.current.frame;
        self.copy_to(frame, self.source.frames[frame as usize].text.end);
        self.end_line();
        self.current = self.outer.pop().expect("the main file encloses every frame");
    }

    fn open_frame(&mut self, index: u32) {
        let frame = &self.source.frames[index as usize];
        let parent = frame.parent.expect("the main file is open from the start");
        self.comment_out(&Extent::from_statement(self.source, parent));
        if matches!(frame.kind, FrameKind::Macro { .. }) && Some(index as usize) < self.last_counting {
            self.count_macro_use();
        }
        let position = frame.text.start + lines::find_first_line(self.source.text(frame.text.clone())) as u32;
        let statement = (!matches!(frame.kind, FrameKind::File { .. })).then_some(parent.0 + 1);
        self.outer
            .push(std::mem::replace(&mut self.current, FrameCursor { frame: index, position, statement }));
        self.last_opened = index;
        self.requested_frames.remove(&index);
    }

    /// Leaves the first line of a use as a comment.
    fn comment_out(&mut self, extent: &Extent) {
        self.copy_to(extent.frame, extent.to_source_position(extent.start));
        let text = &extent.text[extent.start..extent.line_end];
        self.out.extend_from_slice(b"; expanded: ");
        self.finish_line(&text[..memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())]);
        self.skip_to(extent.to_source_position(extent.find_next_line()));
    }

    fn count_macro_use(&mut self) {
        let name = self.placeholder.take().unwrap_or_else(|| {
            let name = super::names::make_unique_name("expanded_macro", |name| {
                memchr::memmem::find(self.source.main(), name.as_bytes()).is_some()
            });
            self.finish_line(format!(".macro {name} ; keeps the count in \\@").as_bytes());
            self.finish_line(b".endm");
            name
        });
        self.finish_line(name.as_bytes());
        self.placeholder = Some(name);
    }

    /// The arguments have decided an expansion's conditions, and `.exitm` would be wrong outside it.
    fn drop_conditionals_before(&mut self, position: u32) {
        let FrameCursor { frame, statement: Some(mut next), .. } = self.current else { return };
        while next < self.source.frames[frame as usize].statements_end {
            let statement = self.source.statement(SourceId(next));
            if statement.frame == frame && statement.start >= position {
                break;
            }
            if statement.frame == frame && statement.kind == StatementKind::Conditional {
                let extent = Extent::from_statement(self.source, SourceId(next));
                self.copy_verbatim(extent.to_source_position(extent.line_start.unwrap_or(extent.start)));
                self.end_line();
                self.skip_to(extent.to_source_position(extent.find_next_line()));
            }
            next += 1;
        }
        self.current.statement = Some(next);
    }
}
