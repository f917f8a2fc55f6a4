//! Expands macro uses, repetitions and includes, within the limits.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavesmith_ir::{Frame, FrameKind, StatementKind};

use super::macros::{self, Counters, Macro, Parameter};
use super::{Halt, Reader, data};
use crate::cursor::{Cursor, Parsed};
use crate::limits::{self, MAX_EXPANSION, MAX_INPUT_SIZE};
use crate::lines::{self, Comments};

/// How deep macros, repetitions and includes may nest, all together.
const MAX_DEPTH: usize = 100;
/// The maximum total number of iterations of all repetitions, which bounds the time of empty ones.
const MAX_ITERATIONS: u64 = limits::scale_limit(16_000_000) as u64;
/// What each use counts toward [`MAX_EXPANSION`] beside its text.
const COST_OF_USE: usize = 32;

#[derive(Default)]
pub(super) struct Expander {
    macros: FxHashMap<Box<[u8]>, Rc<Macro>>,
    /// `.macros_off`.
    pub(super) is_off: bool,
    /// `.altmacro`.
    pub(super) is_alternate: bool,
    macro_uses: u64,
    iteration_count: u64,
    /// Toward [`MAX_EXPANSION`].
    expanded_size: usize,
    depth: usize,
    /// The frame that the statement being read expands to, with its text.
    pending: Option<(Frame, Vec<u8>)>,
    spare_buffers: Vec<Vec<u8>>,
    /// By the including file's directory and the name, with the path at which each was found.
    files: FxHashMap<(PathBuf, PathBuf), FoundFile>,
}

type FoundFile = (PathBuf, Arc<[u8]>);

impl Expander {
    #[inline]
    pub(super) fn is_macro(&self, name: &[u8]) -> bool {
        !self.macros.is_empty() && !self.is_off && self.macros.contains_key(name)
    }

    #[inline]
    pub(super) fn has_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub(super) fn cancel_pending(&mut self) {
        self.pending = None;
    }

    fn take_buffer(&mut self) -> Vec<u8> {
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        buffer.clear();
        buffer
    }
}

impl Reader<'_> {
    /// `.macro`.
    pub(super) fn define_macro(&mut self, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let header = macros::parse_header(cursor);
        let name_error = cursor.create_error_since(start, "a macro with this name is already defined");
        let body = take_body(cursor, start, &[".macro"], &[".endm", ".endmacro"]);
        let ((name, parameters), body) = (header?, body?);
        if self.expander.macros.contains_key(name) {
            return Err(name_error);
        }
        let definition = Macro::new(parameters, &cursor.text()[body.clone()], self.to_source_range(body));
        self.expander.macros.insert(name.into(), Rc::new(definition));
        Ok(())
    }

    /// `.purgem`.
    pub(super) fn purge_macro(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let name = super::symbols::parse_name(cursor)?;
        self.expander
            .macros
            .remove(name)
            .map(drop)
            .ok_or_else(|| cursor.create_error_since(start, "undefined macro"))
    }

    /// `.exitm`, or an `.endm` that a macro's arguments put in its body.
    pub(super) fn exit_macro(&mut self, start: usize, cursor: &Cursor) -> Parsed<()> {
        if matches!(self.source.frames[self.frame as usize].kind, FrameKind::File { .. }) {
            return Err(cursor.create_error_since(start, "this directive is only valid inside a macro"));
        }
        self.set_kind(StatementKind::Conditional);
        self.halt = Some(Halt::Exit);
        Ok(())
    }

    pub(super) fn use_macro(&mut self, name: &[u8], cursor: &mut Cursor) -> Parsed<()> {
        let definition = self.expander.macros[name].clone();
        let arguments = self.parse_macro_arguments(&definition.parameters, cursor)?;
        let mut counters = Counters::new(Some(self.expander.macro_uses), definition.count_use());
        self.expander.macro_uses += 1;
        let mut text = self.expander.take_buffer();
        let is_alternate = self.expander.is_alternate;
        macros::substitute_parameters(
            &definition.body,
            &definition.parameters,
            &arguments,
            is_alternate,
            &mut counters,
            &mut text,
        );
        let frame = Frame {
            counts_macros: counters.used_total,
            depends_on_place: counters.used_own,
            ..Frame::new(FrameKind::Macro { body: definition.source_range.clone() }, 0..0, None)
        };
        self.expander.expanded_size += definition.estimate_cost().saturating_sub(text.len());
        self.schedule_expansion(frame, text);
        Ok(())
    }

    /// `.rept`.
    pub(super) fn parse_repeat(&mut self, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let count = self.evaluate_now(cursor).and_then(|count| {
            cursor.expect_end()?;
            u64::try_from(count).map_err(|_| cursor.create_error_since(start, "the count is negative"))
        });
        let body = take_repeated_body(cursor, start);
        self.expand_iterations(cursor.text(), body?, None, count?, |_| Vec::new());
        Ok(())
    }

    /// `.irp`, or for each character `.irpc`.
    pub(super) fn parse_repeat_over(
        &mut self,
        by_character: bool,
        start: usize,
        cursor: &mut Cursor,
    ) -> Parsed<()> {
        let header = super::symbols::parse_name(cursor).and_then(|name| {
            cursor.expect(b',')?;
            Ok((name, self.parse_macro_values(cursor)?))
        });
        let body = take_repeated_body(cursor, start);
        let ((name, values), body) = (header?, body?);
        let (text, parameter) = (cursor.text(), Some(Parameter::from_name(name)));
        if by_character {
            let bytes = values.concat();
            self.expand_iterations(text, body, parameter, bytes.len() as u64, |iteration| {
                vec![bytes[iteration as usize]]
            });
        } else {
            self.expand_iterations(text, body, parameter, values.len() as u64, |iteration| {
                values[iteration as usize].clone()
            });
        }
        Ok(())
    }

    fn expand_iterations(
        &mut self,
        text: &[u8],
        body: Range<usize>,
        parameter: Option<Parameter>,
        iteration_count: u64,
        value: impl Fn(u64) -> Vec<u8>,
    ) {
        let mut frame =
            Frame::new(FrameKind::Repetition { body: self.to_source_range(body.clone()) }, 0..0, None);
        self.expander.iteration_count = self.expander.iteration_count.saturating_add(iteration_count);
        if self.expander.iteration_count > MAX_ITERATIONS {
            return self.abort_statement(format!("repetitions have more than {MAX_ITERATIONS} iterations"));
        }
        if iteration_count * body.len() as u64 > self.get_expansion_budget() as u64 {
            return self.abort_on_size();
        }
        let total = parameter.as_ref().map(|_| self.expander.macro_uses);
        let mut expansion = self.expander.take_buffer();
        for iteration in 0..iteration_count {
            let mut counters = Counters::new(total, iteration);
            let (body, is_alternate) = (&text[body.clone()], self.expander.is_alternate);
            macros::substitute_parameters(
                body,
                parameter.as_slice(),
                &[value(iteration)],
                is_alternate,
                &mut counters,
                &mut expansion,
            );
            frame.counts_macros |= counters.used_total;
        }
        self.expander.expanded_size +=
            (iteration_count as usize * body.len()).saturating_sub(expansion.len());
        self.schedule_expansion(frame, expansion);
    }

    /// `.include`.
    pub(super) fn parse_include(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (path, bytes) = self.load_included_file(cursor)?;
        let (main, including) = (self.source.file_of(0), self.source.file_of(self.frame));
        let directory = |file| Path::new(file).parent();
        let is_location_dependent = directory(main) != directory(including);
        let frame = Frame::new(FrameKind::File { name: path.to_string_lossy().into() }, 0..0, None);
        let mut text = self.expander.take_buffer();
        text.extend_from_slice(&bytes[..bytes.len().min(MAX_EXPANSION)]);
        self.schedule_expansion(Frame { depends_on_place: is_location_dependent, ..frame }, text);
        Ok(())
    }

    /// Consumes a file name, and searches the including file's directory, the working directory, then the `-I`
    /// paths.
    pub(super) fn load_included_file(&mut self, cursor: &mut Cursor) -> Parsed<FoundFile> {
        let start = cursor.position();
        let name = PathBuf::from(String::from_utf8_lossy_owned(data::parse_string(cursor)?));
        let including_directory =
            Path::new(self.source.file_of(self.frame)).parent().unwrap_or(Path::new(""));
        let key = (including_directory.to_owned(), name);
        if let Some(known) = self.expander.files.get(&key) {
            return Ok(known.clone());
        }
        let directories = [including_directory, Path::new("")]
            .into_iter()
            .chain(self.options.include_folders.iter().map(PathBuf::as_path));
        let path = directories
            .map(|directory| directory.join(&key.1))
            .find(|path| path.is_file())
            .ok_or_else(|| {
                let error = cursor.create_error_since(start, format!("cannot find `{}`", key.1.display()));
                error.with_help(
                    "the search path is the including file's directory, the working directory, then each -I",
                )
            })?;
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_INPUT_SIZE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                cursor.create_error_since(start, format!("cannot read {}: {error}", path.display()))
            })?;
        if bytes.len() > MAX_INPUT_SIZE {
            let message = format!("{} is larger than {} MiB", path.display(), MAX_INPUT_SIZE >> 20);
            return Err(cursor.create_error_since(start, message));
        }
        if !self.source.included.contains(&path) {
            self.source.included.push(path.clone());
        }
        Ok(self.expander.files.entry(key).or_insert((path, bytes.into())).clone())
    }

    fn schedule_expansion(&mut self, frame: Frame, text: Vec<u8>) {
        self.set_kind(StatementKind::Use);
        if self.expander.depth == MAX_DEPTH {
            self.abort_statement(format!("macros, repetitions and includes nest more than {MAX_DEPTH} deep"));
        } else if text.len() + COST_OF_USE > self.get_expansion_budget() {
            self.abort_on_size();
        } else {
            self.expander.expanded_size += text.len() + COST_OF_USE;
            self.expander.pending =
                Some((Frame { parent: Some(self.get_current_statement()), ..frame }, text));
        }
    }

    pub(super) fn run_pending(&mut self) {
        let Some((frame, text)) = self.expander.pending.take() else { return };
        let frame = Frame { text: self.source.append(&text), ..frame };
        self.source.frames.push(frame);
        self.expander.depth += 1;
        self.read_frame(&text, self.source.frames.len() as u32 - 1);
        self.expander.depth -= 1;
        self.expander.spare_buffers.push(text);
    }

    /// Ends the current frame, whose reading stopped at `at`.
    pub(super) fn leave_frame(&mut self, text: &[u8], at: usize) {
        let frame = &mut self.source.frames[self.frame as usize];
        frame.statements_end = self.source.statements.len() as u32;
        if self.halt == Some(Halt::Exit) {
            frame.text.end = self.base + at.min(text.len()) as u32;
            self.halt = None;
        }
    }

    fn get_expansion_budget(&self) -> usize {
        MAX_EXPANSION.saturating_sub(self.expander.expanded_size)
    }

    fn abort_on_size(&mut self) {
        self.abort_statement(format!(
            "macros, repetitions and includes expand to more than {} MiB",
            MAX_EXPANSION >> 20
        ));
    }

    fn abort_statement(&mut self, message: String) {
        let start = self.source.statement(self.get_current_statement()).start;
        self.abort(start..start, message);
    }

    pub(super) fn to_source_range(&self, range: Range<usize>) -> Range<u32> {
        self.base + range.start as u32..self.base + range.end as u32
    }
}

fn take_repeated_body(cursor: &mut Cursor, start: usize) -> Parsed<Range<usize>> {
    take_body(cursor, start, &[".rept", ".rep", ".irp", ".irpc"], &[".endr"])
}

/// Consumes the lines up to the directive that closes the one at `start`, and that directive too.
pub(super) fn take_body(
    cursor: &mut Cursor,
    start: usize,
    openers: &[&str],
    closers: &[&str],
) -> Parsed<Range<usize>> {
    let text = cursor.text();
    let (header_end, first_line) = lines::find_statement_end(text, cursor.token_end());
    let (mut line, mut depth) = (first_line, 0usize);
    while line < text.len() {
        let mut inner = Cursor::new(text, line);
        if inner.peek() == b'.' {
            if closers.iter().any(|closer| inner.eat_keyword(closer)) {
                let Some(outer) = depth.checked_sub(1) else {
                    *cursor = inner;
                    return Ok(first_line..line);
                };
                depth = outer;
            } else if openers.iter().any(|opener| inner.eat_keyword(opener)) {
                depth += 1;
            }
        }
        line = Comments::from_line_start(text, line).find_next_line();
    }
    cursor.jump_to(text.len());
    Err(crate::cursor::SyntaxError::new(
        start..header_end,
        format!("unterminated directive; expected `{}`", closers[0]),
    ))
}
