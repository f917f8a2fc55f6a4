//! Reads assembly text into a module, and reports every error in it.
//!
//! One pass over the statements expands macros, folds expressions and lays out the sections. What it had to
//! assume on the way (the target, the wave size, a size that is defined later) is checked as it becomes
//! known, and the text is read again if the assumption was wrong.

mod annotations;
mod assumptions;
mod blocks;
mod code_buffer;
mod conditionals;
mod data;
mod directives;
mod distances;
mod encoded;
mod expansion;
mod foreign;
mod functions;
mod kernels;
mod macros;
pub(super) mod metadata;
mod raw_descriptors;
mod references;
mod sections;
mod symbols;

use std::ops::Range;

use rustc_hash::FxHashSet;
use wavesmith_ir::{
    Definition, Diagnostic, Frame, FrameKind, Inst, Metadata, Module, Origin, SectionId, Severity, Source,
    SourceId, Statement, StatementKind,
};
use wavesmith_isa::{Operand, Traits};

use super::cursor::{Cursor, Parsed, SyntaxError};
use super::environment::Environment;
use super::lines::{self, Comments};
use super::{ReadOptions, fingerprint, instruction, number};
use crate::limits::{self, MAX_ERRORS, MAX_STATEMENTS};
use annotations::Annotations;
use assumptions::Assumptions;
use code_buffer::MarkerKind;
use conditionals::Condition;
use expansion::Expander;
use kernels::KernelBlock;
use sections::Sections;

/// Reads a file, or returns every error in it. `name` is its path; includes are resolved relative to it.
pub fn read(name: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    let create_error = |message: String| limits::create_file_error(name, message);
    let bytes = limits::check_text(name, bytes)?;
    let mut assumptions = Assumptions::new(options).map_err(create_error)?;
    loop {
        let mut reader = Reader::new(name, bytes.len(), options, assumptions);
        reader.read_frame(&bytes, 0);
        match reader.revise_assumptions().map_err(create_error)? {
            Some(revised) => assumptions = revised,
            None => return reader.finish(bytes),
        }
    }
}

struct Reader<'options> {
    options: &'options ReadOptions,
    assumptions: Assumptions,
    source: Source,
    environment: Environment,
    sections: Sections,
    expander: Expander,
    conditions: Vec<Condition>,
    annotations: Annotations,
    kernels: Vec<KernelBlock>,
    metadata: Vec<(SourceId, Metadata)>,
    code_object_version: u8,
    /// The ranges of code whose size decided what was read, with the statement that measured each.
    measured: Vec<(SourceId, SectionId, Range<u32>)>,
    /// The frame being read, and the position of its first byte.
    frame: u32,
    base: u32,
    halt: Option<Halt>,
    diagnostics: Vec<PendingDiagnostic>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Halt {
    /// `.exitm`: leaves the innermost macro or repetition.
    Exit,
    /// `.end`.
    End,
    /// A limit was exceeded, or the text must be read again.
    Abort,
}

/// A diagnostic whose line is looked up only at the end.
struct PendingDiagnostic {
    severity: Severity,
    range: Range<u32>,
    message: String,
    help: Option<String>,
}

impl<'options> Reader<'options> {
    fn new(
        name: &str,
        size: usize,
        options: &'options ReadOptions,
        assumptions: Assumptions,
    ) -> Reader<'options> {
        let mut source = Source::default();
        source.frames.push(Frame::new(FrameKind::File { name: name.into() }, 0..size as u32, None));
        let mut reader = Reader {
            options,
            environment: Environment::new(assumptions.target),
            assumptions,
            source,
            sections: Sections::new(),
            expander: Expander::default(),
            conditions: Vec::new(),
            annotations: Annotations::default(),
            kernels: Vec::new(),
            metadata: Vec::new(),
            code_object_version: 6,
            measured: Vec::new(),
            frame: 0,
            base: 0,
            halt: None,
            diagnostics: Vec::new(),
        };
        reader.environment.virtual_registers.are_allowed = options.virtual_registers;
        reader.environment.is_loose = options.is_loose;
        reader.define_external_symbols();
        reader
    }

    /// Reads the statements of `frame`, whose text is `text`.
    fn read_frame(&mut self, text: &[u8], frame: u32) {
        let outer = (self.frame, self.base);
        (self.frame, self.base) = (frame, self.source.frames[frame as usize].text.start);
        let conditions = self.conditions.len();
        let mut at = lines::find_first_line(text);
        self.reject_foreign_syntax(text);
        while at < text.len() && self.halt.is_none() {
            let start = at;
            at = self.read_statement(text, at);
            if self.count_terms() > MAX_STATEMENTS && self.halt.is_none() {
                self.abort_on_terms(start);
            }
            if self.expander.has_pending() {
                self.run_pending();
            }
        }
        self.close_conditions(conditions);
        self.leave_frame(text, at);
        (self.frame, self.base) = outer;
    }

    /// The number of items that are stored beside the statements, of which one line can have many.
    #[inline]
    fn count_terms(&self) -> usize {
        let Annotations { tokens, allowed_rules, .. } = &self.annotations;
        self.environment.symbols.expression_count()
            + self.sections.symbolic_value_count
            + tokens.len()
            + allowed_rules.len()
    }

    #[cold]
    fn abort_on_terms(&mut self, at: usize) {
        let message =
            format!("the input has more than {MAX_STATEMENTS} symbolic terms, tokens and allowed rules");
        self.abort(self.to_source_range(at..at), message);
    }

    /// Reads one statement or one line without any. Returns where the next may start.
    #[inline]
    fn read_statement(&mut self, text: &[u8], at: usize) -> usize {
        let mut cursor = Cursor::new(text, at);
        if cursor.is_at_end() || cursor.peek() == b'#' {
            return annotations::skip_unannotated_line_end(&cursor)
                .unwrap_or_else(|| self.read_comments(text, Comments::from_line_start(text, at), None));
        }
        let start = cursor.position();
        let source = self.begin_statement(start);
        let result = self.parse_statement(&mut cursor);
        if let Some(dot) = self.environment.dot.take() {
            self.sections.add_marker_before(MarkerKind::Label(dot), source, self.source.statement(source));
        }
        let statement = &mut self.source.statements[source.0 as usize];
        statement.end = self.base + cursor.token_end() as u32;
        statement.is_positional = std::mem::take(&mut self.environment.is_positional);
        let result = match result {
            Ok(()) if statement.kind == StatementKind::Label => {
                return self.continue_after_label(text, &cursor);
            }
            Ok(()) if let Some(next_line) = annotations::skip_unannotated_line_end(&cursor) => {
                return next_line;
            }
            result => result.and_then(|()| cursor.expect_end()),
        };
        if let Err(error) = result {
            self.report_error(error);
            self.halt = self.halt.or(self.sections.is_full.then_some(Halt::Abort));
            self.expander.cancel_pending();
        }
        self.read_comments(text, Comments::from_token_end(text, cursor.token_end()), Some(source))
    }

    fn continue_after_label(&mut self, text: &[u8], cursor: &Cursor) -> usize {
        if cursor.is_at_end() || cursor.peek() == b'#' {
            let label = self.get_current_statement();
            self.read_comments(text, Comments::from_line_start(text, cursor.token_end()), Some(label))
        } else {
            cursor.position()
        }
    }

    #[inline]
    fn begin_statement(&mut self, start: usize) -> SourceId {
        let source = SourceId(self.source.statements.len() as u32);
        let (section, offset) = self.sections.get_location();
        let start = self.base + start as u32;
        self.source.statements.push(Statement {
            start,
            end: start,
            frame: self.frame,
            offset,
            section,
            kind: StatementKind::Directive,
            is_positional: false,
            fingerprint: 0,
        });
        self.environment.here = Definition::Label { section, offset, source };
        if source.0 as usize == MAX_STATEMENTS {
            self.abort(start..start, format!("the input expands to more than {MAX_STATEMENTS} statements"));
        }
        source
    }

    #[inline]
    fn parse_statement(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let token = match cursor.eat_identifier() {
            Some(token) => token,
            None if cursor.peek() == b'"' => cursor.parse_quoted()?,
            None => return self.parse_numeric_label(cursor),
        };
        match cursor.peek() {
            b':' => self.parse_label(token, start, cursor),
            b'=' if cursor.peek_at(1) != b'=' => {
                cursor.advance(1);
                self.assign_variable(token, start, cursor)
            }
            _ if self.expander.is_macro(token) => self.use_macro(token, cursor),
            _ if token.first() == Some(&b'.') => self.parse_directive(token, start, cursor),
            _ => self.parse_instruction(token, start, cursor),
        }
    }

    fn parse_numeric_label(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let unexpected = cursor.create_expected_error("an instruction, a directive or a label");
        let Ok((number, length)) = number::parse_integer(cursor.rest()) else { return Err(unexpected) };
        cursor.advance(length);
        if !cursor.eat(b':') {
            return Err(unexpected);
        }
        let symbol = self.environment.define_numeric_label(number);
        self.define_label(symbol);
        self.set_kind(StatementKind::Label);
        Ok(())
    }

    #[inline]
    fn parse_instruction(&mut self, mnemonic: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        self.assumptions.target_was_needed = true;
        let source = self.get_current_statement();
        self.environment.virtual_registers.source = source.0;
        let instruction = instruction::parse(mnemonic, cursor, &mut self.environment)?;
        self.environment.count_registers(&instruction);
        let inst = Inst { instruction, origin: Origin::from_source(source) };
        self.sections.add_instruction(inst).map_err(|message| cursor.create_error_since(start, message))?;
        let statement = &mut self.source.statements[source.0 as usize];
        statement.kind = StatementKind::Instruction;
        // LLVM rejects a zero in place of `null`. With no fingerprint, the writer prints the instruction from the
        // IR.
        let names_null = || memchr::memmem::find(cursor.get_consumed_since(start), b"null").is_some();
        if instruction.operands[3] != Operand::Null || !instruction.is(Traits::VMEM) || names_null() {
            statement.fingerprint = fingerprint::hash_instruction(&instruction, &[]);
        }
        Ok(())
    }

    /// The statement being read.
    #[inline]
    fn get_current_statement(&self) -> SourceId {
        SourceId(self.source.statements.len() as u32 - 1)
    }

    fn set_kind(&mut self, kind: StatementKind) {
        let source = self.get_current_statement();
        self.source.statements[source.0 as usize].kind = kind;
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "parsers box their errors to keep their results small")]
    fn report_error(&mut self, error: Box<SyntaxError>) {
        let range = self.base + error.range.start as u32..self.base + error.range.end as u32;
        self.add_diagnostic(PendingDiagnostic {
            severity: Severity::Error,
            range,
            message: error.message,
            help: error.help,
        });
    }

    fn report_at(&mut self, range: Range<u32>, message: impl Into<String>) {
        self.add_diagnostic(PendingDiagnostic {
            severity: Severity::Error,
            range,
            message: message.into(),
            help: None,
        });
    }

    fn report_on(&mut self, source: SourceId, message: impl Into<String>) {
        let statement = self.source.statement(source);
        self.report_at(statement.start..statement.end, message);
    }

    /// Reports an error after which nothing more is read.
    #[cold]
    fn abort(&mut self, range: Range<u32>, message: String) {
        self.diagnostics.push(PendingDiagnostic { severity: Severity::Error, range, message, help: None });
        self.halt = Some(Halt::Abort);
    }

    fn add_diagnostic(&mut self, diagnostic: PendingDiagnostic) {
        if self.halt == Some(Halt::Abort) {
            return;
        }
        if self.diagnostics.len() < MAX_ERRORS {
            self.diagnostics.push(diagnostic);
        } else if diagnostic.severity == Severity::Error {
            self.abort(diagnostic.range, format!("stopping after {MAX_ERRORS} errors"));
        }
    }

    fn finish(mut self, bytes: Vec<u8>) -> Result<Module, Vec<Diagnostic>> {
        self.source.set_main(bytes);
        let (mut kernels, mut functions) = (Vec::new(), Vec::new());
        if self.halt != Some(Halt::Abort) {
            self.source.assignments.sort_by_key(|&(symbol, ..)| symbol);
            kernels = self.finish_kernels();
            self.check_data();
            functions = self.build_functions(&kernels);
        }
        let diagnostics = self.resolve_diagnostics();
        if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
            return Err(diagnostics);
        }
        let mut module = Module {
            target: self.environment.target,
            functions,
            symbols: self.environment.symbols,
            sections: self.sections.into_sections(),
            kernels,
            metadata: self.metadata,
            code_object_version: self.code_object_version,
            is_llvm_24: self.assumptions.is_llvm_24,
            source: self.source,
            notes: diagnostics,
        };
        module.link_callees();
        module.mark_whole_waves();
        module.mark_shared_state();
        Ok(module)
    }

    /// In the order of the main file's lines, with one for each location in a repetition's body.
    fn resolve_diagnostics(&mut self) -> Vec<Diagnostic> {
        let mut pending = std::mem::take(&mut self.diagnostics);
        pending.sort_by_key(|diagnostic| self.source.position_in_main(diagnostic.range.start));
        let mut seen = FxHashSet::default();
        let distinct =
            pending.into_iter().filter_map(|PendingDiagnostic { severity, range, message, help }| {
                let span = self.source.span(range);
                let lines: Vec<u32> =
                    span.expansions.iter().map(|step| step.line).chain([span.line]).collect();
                let is_new = seen.insert((span.file.clone(), lines, message.clone()));
                is_new.then(|| Diagnostic { help, ..Diagnostic::new(severity, span, message) })
            });
        distinct.collect()
    }
}
