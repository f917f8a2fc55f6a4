//! The sections being filled, and the directives that switch between them.

use rustc_hash::FxHashMap;
use wavesmith_ir::{Content, Inst, Piece, Section, SectionId, SourceId, Statement, StatementKind, SymbolId};
use wavesmith_isa::Instruction;

use super::code_buffer::{CodeBuffer, Marker, MarkerKind};
use super::{Reader, symbols};
use crate::cursor::{Cursor, Parsed};
use crate::limits::MAX_INPUT_SIZE;

const NOT_UNIQUE: i64 = -1;

pub(super) struct Sections {
    pub(super) sections: Vec<Section>,
    /// Parallel to `sections`.
    buffers: Vec<CodeBuffer>,
    /// The code before the functions that `buffers` start with, in source order.
    closed_buffers: Vec<(SectionId, CodeBuffer)>,
    by_name: FxHashMap<(String, Option<SymbolId>, i64), SectionId>,
    current: SectionId,
    previous: Option<SectionId>,
    pushed: Vec<(SectionId, Option<SectionId>)>,
    /// The size of all sections that have contents, and of the padding that may come before them.
    total_size: u64,
    /// The number of data fragments that depend on an address.
    pub(super) symbolic_value_count: usize,
    /// Set once a limit is exceeded, after which further errors would be redundant.
    pub(super) is_full: bool,
}

impl Sections {
    pub(super) fn new() -> Sections {
        let mut sections = Sections {
            sections: Vec::new(),
            buffers: Vec::new(),
            closed_buffers: Vec::new(),
            by_name: FxHashMap::default(),
            current: SectionId(0),
            previous: None,
            pushed: Vec::new(),
            total_size: 0,
            symbolic_value_count: 0,
            is_full: false,
        };
        sections.find_or_add(Section { alignment: 4, ..create_standard_section(".text") }, NOT_UNIQUE);
        sections.find_or_add(create_standard_section(".bss"), NOT_UNIQUE);
        sections
    }

    pub(super) fn into_sections(self) -> Vec<Section> {
        self.sections
    }

    #[inline]
    pub(super) fn get_location(&self) -> (SectionId, u32) {
        (self.current, self.get_current().size)
    }

    #[inline]
    pub(super) fn get_current(&self) -> &Section {
        &self.sections[self.current.index()]
    }

    #[inline]
    pub(super) fn add_instruction(&mut self, inst: Inst) -> Result<(), &'static str> {
        let section = &mut self.sections[self.current.index()];
        if section.kind == Section::NO_BITS {
            return Err("a `@nobits` section can contain only zeros");
        }
        let buffer = &mut self.buffers[self.current.index()];
        buffer.code.push(inst);
        buffer.offsets.push(section.size);
        section.size += inst.size();
        Ok(())
    }

    /// Called before a function's label. Splitting here, where that is safe, saves copying the code later.
    pub(super) fn start_function(&mut self) {
        let (section, buffer) =
            (&self.sections[self.current.index()], &mut self.buffers[self.current.index()]);
        let mut here = buffer.markers.iter().rev().take_while(|marker| marker.offset == section.size);
        if section.is_code() && !buffer.code.is_empty() && here.all(|marker| marker.as_label().is_none()) {
            buffer.code.shrink_to_fit();
            self.closed_buffers.push((self.current, std::mem::take(buffer)));
        }
    }

    /// By section, and within it in order. Each but a section's first starts with a function's label.
    pub(super) fn take_buffers(&mut self) -> Vec<(SectionId, CodeBuffer)> {
        let mut buffers = std::mem::take(&mut self.closed_buffers);
        buffers.extend((0..).map(SectionId).zip(std::mem::take(&mut self.buffers)));
        buffers.sort_by_key(|(section, _)| section.index());
        buffers
    }

    /// Records a marker before the next instruction.
    pub(super) fn add_marker(&mut self, kind: MarkerKind, source: SourceId) {
        let (section, buffer) =
            (&self.sections[self.current.index()], &mut self.buffers[self.current.index()]);
        if section.is_code() || !buffer.code.is_empty() || matches!(kind, MarkerKind::Label(_)) {
            buffer.markers.push(Marker {
                kind,
                source,
                position: buffer.code.len() as u32,
                offset: section.size,
            });
        }
    }

    /// Records a marker before `statement`, which was just read.
    pub(super) fn add_marker_before(&mut self, kind: MarkerKind, source: SourceId, statement: &Statement) {
        let CodeBuffer { code, markers, .. } = &mut self.buffers[statement.section.index()];
        let position = code.len() as u32 - u32::from(statement.kind == StatementKind::Instruction);
        let index = markers.len()
            - markers
                .iter()
                .rev()
                .take_while(|marker| marker.source >= source && !matches!(marker.kind, MarkerKind::Pin(_)))
                .count();
        markers.insert(index, Marker { kind, source, position, offset: statement.offset });
    }

    pub(super) fn add_bytes(&mut self, bytes: &[u8], source: SourceId) -> Result<(), String> {
        let section = &mut self.sections[self.current.index()];
        if section.kind == Section::NO_BITS && bytes.iter().all(|&byte| byte == 0) {
            return self.add_content(Content::Fill { pattern: 0, width: 1 }, bytes.len() as u64, source);
        }
        let content = Content::Bytes(section.bytes.len() as u32);
        self.add_content(content, bytes.len() as u64, source)?;
        self.sections[self.current.index()].bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub(super) fn add_content(
        &mut self,
        content: Content,
        size: u64,
        source: SourceId,
    ) -> Result<(), String> {
        let size = self.check_capacity(content, size)?;
        if size == 0 {
            return Ok(());
        }
        self.symbolic_value_count += usize::from(matches!(content, Content::Value(_)));
        match (self.buffers[self.current.index()].markers.last_mut(), content) {
            // The values of one statement share a mark.
            (
                Some(Marker {
                    kind: MarkerKind::Data { content: Content::Bytes(_), size: known },
                    source: last,
                    ..
                }),
                Content::Bytes(_),
            ) if *last == source => *known += size,
            _ => self.add_marker(MarkerKind::Data { content, size }, source),
        }
        self.push_fragment(content, size, source);
        Ok(())
    }

    /// Pads with `fill`, or else with the section's default, unless the padding exceeds `limit` bytes.
    pub(super) fn add_alignment(
        &mut self,
        alignment: u32,
        fill: Option<Content>,
        limit: u32,
        source: SourceId,
    ) -> Result<(), String> {
        const ZEROS: Content = Content::Fill { pattern: 0, width: 1 };
        const NOPS: Content = Content::Fill { pattern: Instruction::ALIGNMENT_WORD as u64, width: 4 };
        self.reserve_size(alignment.saturating_sub(self.get_current().alignment).into())?;
        let section = &mut self.sections[self.current.index()];
        section.alignment = section.alignment.max(alignment);
        let padding = Some(section.size.wrapping_neg() & (alignment - 1))
            .filter(|&padding| padding <= limit)
            .unwrap_or(0);
        let parts = match fill {
            None if section.is_code() => [(ZEROS, padding % 4), (NOPS, padding / 4 * 4)],
            _ => [(fill.unwrap_or(ZEROS), padding), (ZEROS, 0)],
        };
        self.add_marker(MarkerKind::Align(alignment), source);
        for (content, size) in parts.into_iter().filter(|&(_, size)| size > 0) {
            self.check_capacity(content, size.into())?;
            self.push_fragment(content, size, source);
        }
        Ok(())
    }

    fn check_capacity(&mut self, content: Content, size: u64) -> Result<u32, String> {
        let section = &self.sections[self.current.index()];
        if section.kind != Section::NO_BITS {
            self.reserve_size(size)?;
        } else if !matches!(content, Content::Fill { pattern: 0, .. }) {
            return Err("a `@nobits` section can contain only zeros".to_owned());
        } else if size > u64::from(u32::MAX - section.size) {
            return Err("this section would be larger than 4 GiB".to_owned());
        }
        Ok(size as u32)
    }

    fn reserve_size(&mut self, size: u64) -> Result<(), String> {
        self.total_size = self.total_size.saturating_add(size);
        if self.total_size > MAX_INPUT_SIZE as u64 {
            self.is_full = true;
            return Err(format!("the sections would contain more than {} MiB of data", MAX_INPUT_SIZE >> 20));
        }
        Ok(())
    }

    fn push_fragment(&mut self, content: Content, size: u32, source: SourceId) {
        let section = &mut self.sections[self.current.index()];
        match (section.pieces.last_mut(), content) {
            (Some(last @ Piece { content: Content::Bytes(_), .. }), Content::Bytes(_))
                if last.offset + last.size == section.size =>
            {
                last.size += size;
            }
            _ => section.pieces.push(Piece { offset: section.size, size, source, content }),
        }
        section.size += size;
    }

    /// Switches to `.bss` until [`Sections::resume_section`], without affecting `.previous`.
    pub(super) fn enter_bss(&mut self) -> SectionId {
        std::mem::replace(&mut self.current, SectionId(1))
    }

    pub(super) fn resume_section(&mut self, section: SectionId) {
        self.current = section;
    }

    pub(super) fn pop_section(&mut self) -> Result<(), &'static str> {
        (self.current, self.previous) =
            self.pushed.pop().ok_or("`.popsection` without a matching `.pushsection`")?;
        Ok(())
    }

    pub(super) fn swap_sections(&mut self) -> Result<(), &'static str> {
        let previous = self.previous.ok_or("`.previous` without a previous section")?;
        self.previous = Some(std::mem::replace(&mut self.current, previous));
        Ok(())
    }

    fn switch_section(&mut self, section: Section, unique: i64, cursor: &Cursor) -> Parsed<()> {
        const MAX_SECTIONS: usize = 20_000;
        if self.sections.len() == MAX_SECTIONS {
            self.is_full = true;
            return Err(cursor.create_error(format!("a file has at most {MAX_SECTIONS} sections")));
        }
        let section = self.find_or_add(section, unique);
        self.previous = Some(std::mem::replace(&mut self.current, section));
        Ok(())
    }

    fn find_or_add(&mut self, section: Section, unique: i64) -> SectionId {
        *self.by_name.entry((section.name.clone(), section.group, unique)).or_insert_with(|| {
            self.sections.push(section);
            self.buffers.push(CodeBuffer::default());
            SectionId(self.sections.len() as u16 - 1)
        })
    }
}

/// An empty section, of the kind that its name implies.
fn create_standard_section(name: &str) -> Section {
    let is =
        |prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let flags = match () {
        () if is(".text") => Section::ALLOCATED | Section::EXECUTABLE,
        () if is(".rodata") => Section::ALLOCATED,
        () if is(".data") || is(".bss") || is(".init_array") || is(".fini_array") => {
            Section::ALLOCATED | Section::WRITABLE
        }
        () => 0,
    };
    let by_name = Section::KINDS.iter().find(|(kind, _)| is(&format!(".{kind}")));
    let kind =
        if is(".bss") { Section::NO_BITS } else { by_name.map_or(Section::PROGRAM_BITS, |&(_, kind)| kind) };
    Section { name: name.to_owned(), kind, flags, alignment: 1, ..Section::default() }
}

impl Reader<'_> {
    /// `.text`, `.data`, `.rodata` and `.bss`.
    pub(super) fn parse_standard_section(&mut self, name: &[u8], cursor: &mut Cursor) -> Parsed<()> {
        self.sections.switch_section(
            create_standard_section(&String::from_utf8_lossy(name)),
            NOT_UNIQUE,
            cursor,
        )?;
        self.parse_subsection(cursor)
    }

    pub(super) fn parse_subsection(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        if !cursor.is_at_end() && self.parse_bounded(0, i64::MAX, cursor)? != 0 {
            let error = cursor.create_error_since(start, "subsections are not supported");
            return Err(error.with_help("put the text in order, or give the part a section of its own"));
        }
        Ok(())
    }

    /// `.section name[, "flags"[, @type[, entry size][, group[, comdat]][, unique, id]]]`.
    pub(super) fn parse_section(&mut self, push: bool, cursor: &mut Cursor) -> Parsed<()> {
        let mut section = create_standard_section(&String::from_utf8_lossy(parse_section_name(cursor)?));
        if cursor.eat(b',') {
            section.flags |= parse_section_flags(cursor)?;
        }
        if cursor.eat(b',') {
            section.kind = self.parse_section_kind(cursor)?;
        }
        if section.flags & Section::MERGED != 0 {
            cursor.expect(b',')?;
            section.entry_size = self.parse_bounded(1, u32::MAX.into(), cursor)? as u64;
        }
        if section.flags & Section::GROUPED != 0 {
            cursor.expect(b',')?;
            section.group = Some(self.environment.symbols.intern(symbols::parse_name(cursor)?));
        }
        let mut unique = NOT_UNIQUE;
        while cursor.eat(b',') {
            if cursor.eat_keyword("unique") {
                cursor.expect(b',')?;
                unique = self.parse_bounded(0, u32::MAX.into(), cursor)?;
            } else if !cursor.eat_keyword("comdat") {
                return Err(cursor.create_expected_error("`comdat` or `unique`"));
            }
        }
        if push {
            self.sections.pushed.push((self.sections.current, self.sections.previous));
        }
        self.sections.switch_section(section, unique, cursor)
    }

    fn parse_section_kind(&mut self, cursor: &mut Cursor) -> Parsed<u32> {
        let start = cursor.position();
        if (cursor.eat(b'@') || cursor.eat(b'%')) && cursor.peek().is_ascii_digit() {
            return Ok(self.parse_bounded(0, u32::MAX.into(), cursor)? as u32);
        }
        let name = symbols::parse_name(cursor)?;
        let kind = Section::KINDS.iter().find(|(kind, _)| name.eq_ignore_ascii_case(kind.as_bytes()));
        kind.map(|&(_, kind)| kind).ok_or_else(|| cursor.create_error_since(start, "unknown section type"))
    }
}

/// Unlike a symbol's name, it may contain `-` and other punctuation without quotes.
fn parse_section_name<'text>(cursor: &mut Cursor<'text>) -> Parsed<&'text [u8]> {
    if cursor.peek() == b'"' {
        return cursor.parse_quoted();
    }
    let start = cursor.position();
    while !cursor.is_at_end()
        && cursor.peek() != b','
        && (cursor.position() == start || cursor.token_end() == cursor.position())
    {
        cursor.advance(1);
    }
    Some(cursor.get_consumed_since(start))
        .filter(|name| !name.is_empty())
        .ok_or_else(|| cursor.create_expected_error("a section's name"))
}

/// `"aw"`, or `#alloc, #write`.
fn parse_section_flags(cursor: &mut Cursor) -> Parsed<u64> {
    let start = cursor.position();
    let mut letters = Vec::new();
    while cursor.eat(b'#') {
        let tokens = [("alloc", b'a'), ("write", b'w'), ("execinstr", b'x')];
        let token = tokens.into_iter().find(|(token, _)| cursor.eat_keyword(token));
        letters.push(token.ok_or_else(|| cursor.create_expected_error("`alloc`, `write` or `execinstr`"))?.1);
        let mut ahead = *cursor;
        if ahead.eat(b',') && ahead.peek() == b'#' {
            *cursor = ahead;
        }
    }
    if letters.is_empty() {
        letters.extend_from_slice(cursor.parse_quoted()?);
    }
    letters.into_iter().try_fold(0, |flags, letter| {
        let flag = Section::FLAG_LETTERS.iter().find(|flag| flag.0 == letter);
        let unknown =
            || cursor.create_error_since(start, format!("unknown section flag `{}`", letter.escape_ascii()));
        Ok(flags | flag.ok_or_else(unknown)?.1)
    })
}
