//! The text that a module was read from: its files, what its macros expanded to, and its statements.
//!
//! All of it shares one space of byte positions, in which the main file comes first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::{Expansion, SectionId, SourceId, Span, SymbolId, Translation, Value};

#[derive(Clone, Debug, Default)]
pub struct Source {
    main: Vec<u8>,
    /// Included files and expansions, one after another.
    appended: Vec<u8>,
    /// In the order of their positions. The first is the main file.
    pub frames: Vec<Frame>,
    /// Indexed by [`SourceId`].
    pub statements: Vec<Statement>,
    /// Every value that a variable took, with the first statement that saw it; sorted.
    pub assignments: Vec<(SymbolId, SourceId, Value)>,
    /// Parallel to the module's functions.
    pub functions: Vec<FunctionText>,
    /// The files that `.include` and `.incbin` read, each once.
    pub included: Vec<PathBuf>,
    /// The data of each `.incbin`.
    pub included_data: Vec<IncludedData>,
    /// By name, the symbols whose definition on the command line decides what the text means.
    pub external_symbols: BTreeMap<Box<[u8]>, ExternalSymbol>,
    /// Set if the main text is a member of an offload bundle.
    pub member: Option<MemberLocation>,
    /// Set if the text is a disassembly: each section's address in the code object.
    pub section_addresses: Option<Vec<u64>>,
    /// Set if the main text was made from a file in another format, which messages then show.
    pub translation: Option<Box<Translation>>,
    line_starts: OnceLock<Vec<u32>>,
    /// The number of characters before each multiple of [`CHUNK_SIZE`], in `main` and in `appended`.
    character_counts: OnceLock<[Vec<u32>; 2]>,
}

/// Bounds the bytes that are scanned to find one column of a long line.
const CHUNK_SIZE: usize = 1024;

/// What one `.incbin` statement added.
#[derive(Clone, Debug)]
pub struct IncludedData {
    pub statement: SourceId,
    pub file: Arc<[u8]>,
    pub range: Range<usize>,
}

/// The state in which a symbol was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternalSymbol {
    /// `--defsym` gave it this value.
    Defined(i64),
    /// `.ifdef` or `.ifndef` found it undefined.
    Undefined,
}

/// Where a module is within an offload bundle.
#[derive(Clone, Debug)]
pub struct MemberLocation {
    /// Its target ID, such as `gfx942:xnack-`, followed by `#2` in the file's second bundle.
    pub name: String,
    /// The number of lines that come before it in a text bundle.
    pub line_offset: u32,
}

/// A file, or what one use of a macro or a repetition expanded to.
#[derive(Clone, Debug)]
pub struct Frame {
    pub kind: FrameKind,
    pub text: Range<u32>,
    /// The statement that it stands for.
    pub parent: Option<SourceId>,
    /// One past its last statement, those of nested frames included.
    pub statements_end: u32,
    /// It uses `\@`, so its text depends on how many macros were used before it.
    pub counts_macros: bool,
    /// Its use gives this text only while the frames before and around it stay unexpanded.
    pub depends_on_place: bool,
}

#[derive(Clone, Debug)]
pub enum FrameKind {
    File {
        name: Box<str>,
    },
    Macro {
        body: Range<u32>,
    },
    /// `.rept`, `.irp` or `.irpc`: the body, once for each round.
    Repetition {
        body: Range<u32>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// Its text, without the whitespace and comments around it.
    pub start: u32,
    pub end: u32,
    pub frame: u32,
    /// Where it stands in its section.
    pub offset: u32,
    pub section: SectionId,
    pub kind: StatementKind,
    /// Its text means something else once code changes size or moves, as `s_branch 5` does.
    pub is_positional: bool,
    /// For an instruction, a hash of it as it was read.
    pub fingerprint: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Instruction,
    /// Data that was decoded as instructions.
    Encoded,
    Label,
    Assignment,
    /// `.loc`.
    DebugLine,
    /// `.file`.
    DebugFile,
    /// `.if` or one of its kin, with any text that it skips.
    Conditional,
    /// Stands for a frame: a macro use, a repetition or an include.
    Use,
    /// Any other directive, or a comment that Wavesmith reads.
    Directive,
}

/// What a function was when it was read.
#[derive(Clone, Debug)]
pub struct FunctionText {
    pub section: SectionId,
    /// Statements of other sections may lie among these.
    pub statements: Range<u32>,
    /// For each label, its offset in the section.
    pub label_offsets: Vec<u32>,
    /// Its index among the module's kernels.
    pub kernel: Option<usize>,
    pub fingerprint: u64,
}

impl Frame {
    pub fn new(kind: FrameKind, text: Range<u32>, parent: Option<SourceId>) -> Frame {
        Frame { kind, text, parent, statements_end: 0, counts_macros: false, depends_on_place: false }
    }
}

impl Source {
    /// One file, with no statements.
    pub fn of_file(name: &str, text: Vec<u8>) -> Source {
        let frames = vec![Frame::new(FrameKind::File { name: name.into() }, 0..text.len() as u32, None)];
        Source { main: text, frames, ..Source::default() }
    }

    pub fn main(&self) -> &[u8] {
        &self.main
    }

    /// The reader borrows the main text while it fills in the rest, and hands it over last.
    pub fn set_main(&mut self, text: Vec<u8>) {
        self.main = text;
    }

    /// Adds text after all that there is.
    pub fn append(&mut self, text: &[u8]) -> Range<u32> {
        let start = self.appended_start() + self.appended.len() as u32;
        self.appended.extend_from_slice(text);
        start..start + text.len() as u32
    }

    /// The main text, and all included and expanded text.
    pub fn buffers(&self) -> [&[u8]; 2] {
        [&self.main, &self.appended]
    }

    /// One position is left free, so that the end of the main file belongs to it.
    fn appended_start(&self) -> u32 {
        self.frames[0].text.end + 1
    }

    /// `range` lies within one frame.
    #[inline]
    pub fn text(&self, range: Range<u32>) -> &[u8] {
        match range.start.checked_sub(self.appended_start()) {
            Some(start) => &self.appended[start as usize..][..range.len()],
            None => &self.main[range.start as usize..range.end as usize],
        }
    }

    #[inline]
    pub fn statement(&self, source: SourceId) -> &Statement {
        &self.statements[source.0 as usize]
    }

    pub fn statement_text(&self, source: SourceId) -> &[u8] {
        let statement = self.statement(source);
        self.text(statement.start..statement.end)
    }

    /// The frame that a [`StatementKind::Use`] stands for.
    pub fn frame_of_use(&self, source: SourceId) -> Option<u32> {
        self.frames.binary_search_by_key(&Some(source), |frame| frame.parent).ok().map(|frame| frame as u32)
    }

    /// A frame and those around it, innermost first.
    pub fn enclosing(&self, frame: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(frame), |&frame| {
            Some(self.statement(self.frames[frame as usize].parent?).frame)
        })
    }

    /// The name of the file in which `frame` is expanded, or which it is.
    pub fn file_of(&self, frame: u32) -> &str {
        let mut kinds = self.enclosing(frame).map(|frame| &self.frames[frame as usize].kind);
        kinds
            .find_map(|kind| if let FrameKind::File { name } = kind { Some(&**name) } else { None })
            .unwrap_or_default()
    }

    /// The place in the main file that leads to `position`.
    pub fn position_in_main(&self, position: u32) -> u32 {
        self.frame_at(position)
            .parent
            .map_or(position, |parent| self.position_in_main(self.statement(parent).start))
    }

    /// The value of the variable `symbol` as the statement `at` is reached.
    pub fn value_at(&self, symbol: SymbolId, at: SourceId) -> Option<Value> {
        let after =
            self.assignments.partition_point(|&(variable, source, _)| (variable, source) <= (symbol, at));
        self.assignments[..after].last().filter(|last| last.0 == symbol).map(|last| last.2)
    }

    /// The file and the line of a position; inside a macro, those of its outermost use.
    pub fn file_and_line(&self, position: u32) -> (&str, u32) {
        if let Some(translation) = &self.translation {
            return translation.file_and_line(self.line_index(self.position_in_main(position)) + 1);
        }
        let mut outermost = position;
        let mut frame = self.frame_at(position);
        while let (Some(parent), false) = (frame.parent, matches!(frame.kind, FrameKind::File { .. })) {
            let parent = self.statement(parent);
            if matches!(frame.kind, FrameKind::Macro { .. }) {
                outermost = parent.start;
            }
            frame = &self.frames[parent.frame as usize];
        }
        self.written_at(outermost)
    }

    /// The first line of `range`, ready to show.
    pub fn span(&self, range: Range<u32>) -> Span {
        const CONTEXT: u32 = 200;
        if let Some(translation) = &self.translation {
            return translation.span(self.line_index(self.position_in_main(range.start)) + 1);
        }
        let frame = &self.frame_at(range.start).text;
        let is_break = |&byte: &u8| byte == b'\n' || byte == b'\r';
        let line_index = self.line_index(range.start) as usize;
        let line_start =
            line_index.checked_sub(1).map_or(0, |index| self.line_starts()[index]).max(frame.start);
        let mut excerpt_start = range.start.saturating_sub(CONTEXT).max(line_start);
        let mut text_offset = 0;
        if excerpt_start > line_start {
            let excerpt = self.text(excerpt_start..range.start);
            excerpt_start += excerpt.iter().take_while(|&&byte| is_continuation_byte(byte)).count() as u32;
            text_offset =
                self.count_characters_before(excerpt_start) - self.count_characters_before(line_start);
        }
        let before = self.text(excerpt_start..range.start);
        let before = before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before);
        let after = self.text(range.start..(range.start + CONTEXT).min(frame.end).max(range.start));
        let after = after.split(is_break).next().unwrap_or_default();
        let characters = |bytes| String::from_utf8_lossy(bytes).chars().count() as u32;
        let (file, line) = self.file_and_line(range.start);
        Span {
            file: file.to_owned(),
            member: self.member.as_ref().map(|member| member.name.clone()),
            line,
            column: text_offset + characters(before) + 1,
            text_offset,
            width: characters(&after[..range.len().min(after.len())]).max(1),
            text: String::from_utf8_lossy_owned([before, after].concat()),
            address: None,
            expansions: self.expansions(range.start),
        }
    }

    /// Counts from the start of the buffer that contains `position`.
    fn count_characters_before(&self, position: u32) -> u32 {
        let count = |bytes: &[u8]| bytes.iter().filter(|&&byte| !is_continuation_byte(byte)).count() as u32;
        let counts = self.character_counts.get_or_init(|| {
            self.buffers().map(|buffer| {
                let totals = buffer.chunks(CHUNK_SIZE).scan(0, |total, chunk| {
                    *total += count(chunk);
                    Some(*total)
                });
                std::iter::once(0).chain(totals).collect()
            })
        });
        let (index, offset) =
            position.checked_sub(self.appended_start()).map_or((0, position), |offset| (1, offset));
        let chunk = offset as usize / CHUNK_SIZE;
        counts[index][chunk] + count(&self.buffers()[index][chunk * CHUNK_SIZE..offset as usize])
    }

    fn expansions(&self, mut position: u32) -> Vec<Expansion> {
        let mut expansions = Vec::new();
        while let Frame { kind, parent: Some(parent), .. } = self.frame_at(position) {
            let used_at = self.statement(*parent).start;
            let step = match kind {
                FrameKind::File { .. } => Some(("included from".to_owned(), used_at)),
                FrameKind::Macro { .. } => {
                    const MAX_NAME_LENGTH: usize = 256;
                    let text = self.statement_text(*parent).iter().copied().take(MAX_NAME_LENGTH);
                    let name = text.take_while(|byte| !b" \t,(".contains(byte)).collect();
                    let name = String::from_utf8_lossy_owned(name);
                    Some((format!("in macro `{name}` at"), position))
                }
                FrameKind::Repetition { .. } => None,
            };
            expansions.extend(step.map(|(description, position)| {
                let (file, line) = self.written_at(position);
                Expansion { description, file: file.to_owned(), line }
            }));
            position = used_at;
        }
        expansions
    }

    /// The file and the line that the text at `position` was copied from.
    fn written_at(&self, mut position: u32) -> (&str, u32) {
        let mut line = self.line_index(position);
        loop {
            let frame = self.frame_at(position);
            let within = line - self.line_index(frame.text.start);
            match &frame.kind {
                FrameKind::File { name } => {
                    let member = self.member.as_ref().filter(|_| frame.parent.is_none());
                    return (name, member.map_or(0, |member| member.line_offset) + within + 1);
                }
                FrameKind::Macro { body } | FrameKind::Repetition { body } => {
                    let first = self.line_index(body.start);
                    line = first + within % (self.line_index(body.end) - first).max(1);
                    position = body.start;
                }
            }
        }
    }

    fn frame_at(&self, position: u32) -> &Frame {
        &self.frames[self.frames.partition_point(|frame| frame.text.start <= position).saturating_sub(1)]
    }

    fn line_index(&self, position: u32) -> u32 {
        self.line_starts().partition_point(|&start| start <= position) as u32
    }

    /// The start of each line but the first.
    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let after_breaks = |text, base: u32| {
                let breaks = memchr::memchr2_iter(b'\n', b'\r', text);
                let breaks = breaks.filter(move |&at| !text[at..].starts_with(b"\r\n"));
                breaks.map(move |at| base + at as u32 + 1)
            };
            after_breaks(&self.main, 0).chain(after_breaks(&self.appended, self.appended_start())).collect()
        })
    }
}

/// Whether `byte` continues a UTF-8 character.
fn is_continuation_byte(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
