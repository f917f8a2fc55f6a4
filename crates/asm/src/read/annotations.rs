//! The comments that Wavesmith reads: `wavesmith: pin`, `unpin`, `allow(..)` and `wave(..)`, and `st.token:`.

use std::ops::Range;

use wavesmith_ir::{Source, SourceId, StatementKind};
use wavesmith_isa::WaveSize;

use super::Reader;
use super::code_buffer::MarkerKind;
use crate::cursor::{Cursor, SyntaxError};
use crate::lexical::count_leading_whitespace;
use crate::limits::MAX_STATEMENTS;
use crate::lines::Comments;

/// Each with the statement on its line, or else the next one.
#[derive(Default)]
pub(super) struct Annotations {
    pub(super) tokens: Vec<(SourceId, u32)>,
    pub(super) allowed_rules: Vec<(SourceId, String)>,
    /// The wave size from each of these statements on; `None` if it is unknown.
    pub(super) wave_sizes: Vec<(SourceId, Option<WaveSize>)>,
}

/// Where the next line starts, if `cursor` is at the end of a statement that no annotation can follow, as most are.
#[inline]
pub(super) fn skip_unannotated_line_end(cursor: &Cursor) -> Option<usize> {
    let length = match cursor.rest() {
        [b'\n', ..] => 0,
        comment @ ([b';', ..] | [b'/', b'/', ..]) => {
            memchr::memchr3(b'\n', b'\r', b':', comment).filter(|&end| comment[end] == b'\n')?
        }
        _ => return None,
    };
    let passed = &cursor.text()[cursor.token_end()..cursor.position()];
    (passed.len() < 2 || count_leading_whitespace(passed) == passed.len())
        .then_some(cursor.position() + length + 1)
}

impl Reader<'_> {
    /// Reads the rest of a line whose last statement is `owner`. Returns where the next line starts.
    pub(super) fn read_comments(
        &mut self,
        text: &[u8],
        mut comments: Comments,
        owner: Option<SourceId>,
    ) -> usize {
        for comment in &mut comments {
            for colon in memchr::memchr_iter(b':', &text[comment.clone()]) {
                let (before, after) = text[comment.clone()].split_at(colon);
                let ends_with = |keyword: &[u8]| {
                    before
                        .len()
                        .checked_sub(keyword.len())
                        .is_some_and(|start| before[start..].eq_ignore_ascii_case(keyword))
                };
                let result = match () {
                    () if ends_with(b"wavesmith") => {
                        self.parse_annotation(&after[1..], comment.clone(), owner)
                    }
                    () if ends_with(b"st.token") => self.parse_memory_tokens(&after[1..], owner),
                    () => Ok(()),
                };
                if let Err(message) = result {
                    self.report_error(SyntaxError::new(comment.clone(), message));
                }
            }
        }
        comments.find_next_line()
    }

    fn get_annotated_statement(&self, owner: Option<SourceId>) -> SourceId {
        owner.unwrap_or(SourceId(self.source.statements.len() as u32))
    }

    /// Any other text after `wavesmith:` is treated as prose.
    fn parse_annotation(
        &mut self,
        text: &[u8],
        comment: Range<usize>,
        owner: Option<SourceId>,
    ) -> Result<(), &'static str> {
        let text = text.trim_ascii_start();
        let (keyword, rest) =
            text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        if keyword.eq_ignore_ascii_case(b"allow") {
            let list = rest.trim_ascii_start().strip_prefix(b"(");
            let list = list.and_then(|list| Some(&list[..memchr::memchr(b')', list)?]));
            let list = String::from_utf8_lossy(list.ok_or("expected `wavesmith: allow(rule, ...)`")?);
            let statement_index = self.get_annotated_statement(owner);
            let rules = list.split(',').map(str::trim).filter(|rule| !rule.is_empty());
            self.annotations
                .allowed_rules
                .extend(rules.map(|rule| (statement_index, rule.to_ascii_lowercase())));
        } else if keyword.eq_ignore_ascii_case(b"wave") && rest.starts_with(b"(") {
            self.annotate_wave_size(rest)?;
        } else if keyword.eq_ignore_ascii_case(b"pin") || keyword.eq_ignore_ascii_case(b"unpin") {
            self.set_pinned(keyword.len() == "pin".len(), comment, owner);
        }
        Ok(())
    }

    /// On an instruction's line, either comment includes that instruction in the pinned region.
    fn set_pinned(&mut self, pinned: bool, comment: Range<usize>, owner: Option<SourceId>) {
        let source = owner.unwrap_or_else(|| {
            let source = self.begin_statement(comment.start);
            self.source.statements[source.0 as usize].end = self.base + comment.end as u32;
            source
        });
        let statement = self.source.statement(source);
        match statement.kind {
            StatementKind::Instruction if pinned => {
                self.sections.add_marker_before(MarkerKind::Pin(true), source, statement)
            }
            StatementKind::Instruction => {
                self.sections.add_marker(MarkerKind::Pin(false), SourceId(source.0 + 1))
            }
            _ => self.sections.add_marker(MarkerKind::Pin(pinned), source),
        }
    }

    fn parse_memory_tokens(&mut self, text: &[u8], owner: Option<SourceId>) -> Result<(), &'static str> {
        let statement_index = self.get_annotated_statement(owner);
        for item in text.split(|&byte| byte == b',') {
            let item = item.trim_ascii_start();
            let (digits, rest) = item.split_at(item.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let token = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            self.annotations
                .tokens
                .push((statement_index, token.ok_or("expected numbers, as in `st.token:0,1`")?));
            if !rest.trim_ascii().is_empty() {
                break;
            }
        }
        Ok(())
    }
}

/// Moves each annotation to the instruction that it applies to, or to all the instructions of a macro use. The
/// error is the use at which their number exceeds `MAX_STATEMENTS`.
pub(super) fn attach_annotations<T: Clone>(
    annotations: Vec<(SourceId, T)>,
    source: &Source,
) -> Result<Vec<(SourceId, T)>, SourceId> {
    let is_code = |id: &u32| {
        matches!(source.statements[*id as usize].kind, StatementKind::Instruction | StatementKind::Encoded)
    };
    let mut attached = Vec::with_capacity(annotations.len());
    let (mut statement_index, mut passed) = (0, 0);
    for (first, value) in annotations {
        statement_index = statement_index.max(first.0);
        let kind = |id: u32| source.statements.get(id as usize).map(|statement| statement.kind);
        while let Some(StatementKind::Label | StatementKind::DebugLine) = kind(statement_index) {
            statement_index += 1;
        }
        let Some(kind) = kind(statement_index) else { break };
        let frame =
            (kind == StatementKind::Use).then(|| source.frame_of_use(SourceId(statement_index))).flatten();
        let end = frame.map_or(statement_index + 1, |frame| source.frames[frame as usize].statements_end);
        passed += (end - statement_index) as usize;
        if passed > MAX_STATEMENTS {
            return Err(SourceId(statement_index));
        }
        attached.extend((statement_index..end).filter(is_code).map(|id| (SourceId(id), value.clone())));
    }
    attached.sort_by_key(|&(source, _)| source);
    Ok(attached)
}
