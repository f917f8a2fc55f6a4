//! Keeps each instruction under the `.loc` that it was read under.

use wavesmith_ir::{Source, SourceId, StatementKind};

use super::extent::Extent;
use super::splice::Splice;

pub(super) struct DebugLines<'a> {
    source: &'a Source,
    lines: Vec<Line>,
    /// How many of `lines` the output has passed.
    passed: usize,
    /// The one in force in the output, and whether the output is marking statements.
    current: Option<usize>,
    is_statement: bool,
    files: Vec<SourceId>,
    files_passed: usize,
    /// A `.file` must come before its first use, so it is written early for an instruction that moves up.
    files_written: usize,
}

#[derive(Clone, Copy)]
struct Line {
    source: SourceId,
    /// `is_stmt` holds until another `.loc` states it.
    is_statement: bool,
    states_it: bool,
}

impl<'a> DebugLines<'a> {
    /// Does nothing unless `moves_code`.
    pub(super) fn new(source: &'a Source, moves_code: bool) -> DebugLines<'a> {
        let (mut lines, mut files) = (Vec::new(), Vec::new());
        let mut is_statement = true;
        for (id, statement) in (0..).map(SourceId).zip(source.statements.iter().take_while(|_| moves_code)) {
            if statement.kind == StatementKind::DebugFile {
                files.push(id);
            } else if statement.kind == StatementKind::DebugLine {
                let tokens = source
                    .statement_text(id)
                    .split(u8::is_ascii_whitespace)
                    .filter(|token| !token.is_empty());
                let stated = tokens.skip_while(|&token| token != b"is_stmt").nth(1);
                is_statement = stated.map_or(is_statement, |value| value != b"0");
                lines.push(Line { source: id, is_statement, states_it: stated.is_some() });
            }
        }
        DebugLines {
            source,
            lines,
            passed: 0,
            current: None,
            is_statement: true,
            files,
            files_passed: 0,
            files_written: 0,
        }
    }

    /// Records the directives that are copied before `statement`.
    #[inline]
    pub(super) fn advance_to(&mut self, statement: SourceId, splice: &mut Splice) {
        while let Some(line) = self.lines.get(self.passed).filter(|line| line.source < statement) {
            if line.states_it {
                self.is_statement = line.is_statement;
            }
            self.current = (self.is_statement == line.is_statement).then_some(self.passed);
            self.passed += 1;
        }
        while let Some(&file) = self.files.get(self.files_passed).filter(|&&file| file < statement) {
            if self.files_passed < self.files_written {
                splice.cut_line(&Extent::from_statement(self.source, file));
            }
            self.files_passed += 1;
        }
    }

    /// Omits the next `.loc`.
    pub(super) fn drop_line(&mut self, source: SourceId, splice: &mut Splice) {
        splice.cut_line(&Extent::from_statement(self.source, source));
        self.passed += 1;
    }

    fn find_line(&self, instruction: SourceId) -> Option<usize> {
        self.lines.partition_point(|line| line.source < instruction).checked_sub(1)
    }

    #[inline]
    pub(super) fn differs_at(&self, instruction: SourceId) -> bool {
        self.find_line(instruction).is_some_and(|line| self.current != Some(line))
    }

    /// Writes the `.loc` of `instruction`, at the start of a line.
    pub(super) fn write_line(&mut self, instruction: SourceId, splice: &mut Splice) {
        let Some(index) = self.find_line(instruction) else { return };
        let line = self.lines[index];
        self.files_written = self.files_written.max(self.files_passed);
        while let Some(&file) = self.files.get(self.files_written).filter(|&&file| file < line.source) {
            self.copy_statement(file, "", splice);
            self.files_written += 1;
        }
        let addition = match line.is_statement {
            _ if line.states_it || line.is_statement == self.is_statement => "",
            true => " is_stmt 1",
            false => " is_stmt 0",
        };
        self.copy_statement(line.source, addition, splice);
        (self.current, self.is_statement) = (Some(index), line.is_statement);
    }

    fn copy_statement(&self, source: SourceId, addition: &str, splice: &mut Splice) {
        let extent = Extent::from_statement(self.source, source);
        splice.out.extend_from_slice(&extent.text[extent.line_start.unwrap_or(extent.start)..extent.end]);
        splice.out.extend_from_slice(addition.as_bytes());
        splice.finish_line(&extent.text[extent.end..extent.line_end]);
    }
}
