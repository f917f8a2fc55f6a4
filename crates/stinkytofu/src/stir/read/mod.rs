//! Translates every version of `.stir` to assembly, and records the origin of each line.

mod instruction;
mod modifiers;
mod names;
mod operands;
mod syntax;
mod token;

use std::ops::Range;

use wavesmith_ir::{Diagnostic, Module, Source, Translation};
use wavesmith_isa::{Arch, Candidates, Target};

use super::{DEFAULT_ARCH, FENCE};
use instruction::InstructionTranslator;
use names::{Names, Role};
use syntax::{Item, Line, Operation, Parser};
use token::Token;
use wavesmith_asm::cursor::{Parsed, SyntaxError};
use wavesmith_asm::limits::{self, MAX_ERRORS, MAX_STATEMENTS};
use wavesmith_asm::{self as asm, ReadOptions, lines, write_symbol_name};

const MAX_NESTING: usize = 64;
const MAX_NAMES: usize = 2 * MAX_STATEMENTS;

/// Decides by the name, or else by the first line that is neither a comment nor a label.
pub fn is_stir(name: &str, bytes: &[u8]) -> bool {
    let first = || {
        let (mut parser, mut operation) = (Parser::new(bytes), Operation::default());
        let mut items = std::iter::from_fn(|| Some(parser.next_line(&mut operation)?.map(|line| line.item)));
        items.find(|item| !matches!(item, Ok(Item::Nothing | Item::Label { .. })))
    };
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("stir"))
        || matches!(
            first(),
            Some(Ok(Item::Module | Item::Function(_) | Item::Block { .. } | Item::Operation))
        )
}

/// Reads a `.stir` file, or returns every error in it.
pub fn read(name: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    let bytes = limits::check_text(name, bytes)?;
    let arch = find_declared_arch(&bytes).or(options.arch).unwrap_or(DEFAULT_ARCH);
    let Translator { text, origins, mut errors, .. } = Translator::run(&bytes, Target::new(arch));
    errors.extend(asm::check_native_syntax(name, &bytes).err());
    let origins = origins.into_iter().map(|[start, end]| start..end).collect();
    let translation = Translation { original: Source::of_file(name, bytes), origins };
    let located = |error: Box<SyntaxError>| {
        let span = translation.original.span(error.range.start as u32..error.range.end as u32);
        Diagnostic { help: error.help, ..Diagnostic::error(span, error.message) }
    };
    let mut diagnostics: Vec<Diagnostic> = errors.into_iter().map(located).collect();
    match asm::read(name, text, &ReadOptions { arch: Some(arch), ..options.clone() }) {
        Ok(mut module) if diagnostics.is_empty() => {
            module.notes.iter_mut().for_each(|note| translation.relocate(note));
            module.source.translation = Some(Box::new(translation));
            return Ok(module);
        }
        Ok(_) => {}
        Err(mut more) => {
            more.iter_mut().for_each(|error| translation.relocate(error));
            diagnostics.extend(more);
        }
    }
    diagnostics.sort_by_key(|diagnostic| diagnostic.location.span().map(|span| span.line));
    Err(diagnostics)
}

/// A phi over one physical register needs no instruction. One that moves a value would, so it cannot be omitted.
fn check_phi(phi: &Operation) -> Parsed<()> {
    let is_register = |token: &&Token| matches!(token.raw, [b'v' | b's' | b'a', digits @ ..] if digits.iter().all(u8::is_ascii_digit));
    let Some(result) = phi.results.iter().find(is_register) else { return Ok(()) };
    match phi.sources.iter().filter(is_register).find(|source| source.raw != result.raw) {
        Some(source) => Err(source.create_error(format!(
            "expected `{}`: a PHI cannot move a value between registers",
            result.raw.escape_ascii()
        ))),
        None => Ok(()),
    }
}

fn find_declared_arch(text: &[u8]) -> Option<Arch> {
    let mut searched = 0;
    memchr::memmem::find_iter(text, b".amdgcn_target").find_map(|at| {
        let start = searched + memchr::memrchr(b'\n', text.get(searched..at)?).map_or(0, |end| end + 1);
        searched = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length);
        let names = |arch: &Arch| memchr::memmem::find(&text[at..searched], arch.name().as_bytes()).is_some();
        Arch::ALL.into_iter().find(names).filter(|_| {
            text[start.max(lines::find_first_line(text))..at].trim_ascii_start().starts_with(b"\"")
        })
    })
}

struct Translator<'text> {
    input: &'text [u8],
    instructions: InstructionTranslator<'text>,
    names: Names<'text>,
    text: Vec<u8>,
    /// A reusable buffer for the comments of one line.
    comment: Vec<u8>,
    /// For each line of `text`, what it came from.
    origins: Vec<[u32; 2]>,
    #[expect(clippy::vec_box, reason = "the parsers give their errors boxed")]
    errors: Vec<Box<SyntaxError>>,
    /// The headers that are not closed yet, and whether each is a function's.
    open: Vec<(Range<usize>, bool)>,
    /// The line that is written up to its `::`, and the comments that it has so far.
    first_half: Option<(Range<usize>, Vec<u8>)>,
}

impl<'text> Translator<'text> {
    fn run(input: &'text [u8], target: Target) -> Translator<'text> {
        let mut translator = Translator {
            input,
            instructions: InstructionTranslator::new(target),
            names: Names::default(),
            text: Vec::with_capacity(input.len() / 2),
            comment: Vec::new(),
            origins: Vec::with_capacity(input.len() / 64),
            errors: Vec::new(),
            open: Vec::new(),
            first_half: None,
        };
        let (mut parser, mut operation) = (Parser::new(input), Operation::default());
        let mut is_whole = true;
        while is_whole && let Some(line) = parser.next_line(&mut operation) {
            let previous_length = translator.text.len();
            if let Err(error) = line.and_then(|line| translator.translate(&line, &operation)) {
                translator.truncate(previous_length);
                translator.errors.push(error);
                is_whole = translator.errors.len() < MAX_ERRORS && translator.names.len() <= MAX_NAMES;
            }
        }
        translator.reject_unpaired_half();
        let unknown_blocks = translator.names.resolve(&mut translator.text, &mut translator.origins);
        let unclosed = translator
            .open
            .drain(..)
            .map(|(header, _)| SyntaxError::new(header, "unterminated region; expected `}`"));
        translator.errors.extend(unknown_blocks.chain(unclosed).take(if is_whole { MAX_ERRORS } else { 0 }));
        translator
    }

    fn translate(&mut self, line: &Line<'text>, operation: &Operation<'text>) -> Parsed<()> {
        if self.names.len() > MAX_NAMES {
            let message = format!("the file has more than {MAX_NAMES} labels and symbolic operands");
            return Err(SyntaxError::new(line.range.clone(), message));
        }
        let continues_pair = match line.item {
            Item::Operation => Candidates::is_dual_half(operation.name.raw),
            ref item => matches!(item, Item::Nothing),
        };
        if !continues_pair {
            self.reject_unpaired_half();
        }
        let start = self.text.len();
        let mut comment = std::mem::take(&mut self.comment);
        comment.clear();
        match &line.item {
            Item::Nothing => {}
            Item::Module | Item::Function(_) if self.open.len() == MAX_NESTING => {
                return Err(SyntaxError::new(
                    line.range.clone(),
                    format!("modules nest more than {MAX_NESTING} deep"),
                ));
            }
            Item::Module => self.open.push((line.range.clone(), false)),
            Item::Function(name) => self.translate_function(name, line)?,
            Item::End if self.open.pop().is_some() => {}
            Item::End => return Err(SyntaxError::new(line.range.clone(), "unmatched `}`")),
            Item::Block { name, is_label: false, alignment } => {
                self.translate_label(name, *alignment, Role::BareBlock)
            }
            Item::Block { name, alignment, .. } | Item::Label { name, alignment } => {
                self.translate_label(name, *alignment, Role::Label)
            }
            Item::Successors(names) => self.record_unwritten(names, Role::Successor),
            Item::Operation => self.translate_operation(operation, line, &mut comment)?,
        }
        write_comment(line.comment, &mut comment);
        let is_half = continues_pair && !matches!(line.item, Item::Nothing);
        match self.first_half.take() {
            None if is_half => {
                self.text.extend_from_slice(b" ::");
                self.first_half = Some((line.range.clone(), comment));
            }
            Some((first, earlier)) if is_half => self.end_line(start, &[earlier, comment].concat(), &first),
            Some((first, earlier)) => self.first_half = Some((first, [earlier, comment].concat())),
            None => {
                self.end_line(start, &comment, &line.range);
                self.comment = comment;
            }
        }
        Ok(())
    }

    fn reject_unpaired_half(&mut self) {
        if let Some((range, _)) = self.first_half.take() {
            self.errors
                .push(SyntaxError::new(range, "the other half of this dual instruction must follow it"));
            self.truncate(memchr::memrchr(b'\n', &self.text).map_or(0, |end| end + 1));
        }
    }

    fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        self.names.truncate(length);
    }

    fn record_unwritten(&mut self, names: &[Token<'text>], role: Role) {
        names.iter().for_each(|&name| self.names.record_use(name, role, 0, &[]));
    }

    fn end_line(&mut self, start: usize, comment: &[u8], origin: &Range<usize>) {
        self.text.extend_from_slice(if self.text.len() == start {
            comment.trim_ascii_start()
        } else {
            comment
        });
        if self.text.len() > start && self.text.last() != Some(&b'\n') {
            self.text.push(b'\n');
        }
        let line_count = self.origins.len() + lines::count_breaks(&self.text[start..]);
        self.origins.resize(line_count, [origin.start as u32, origin.end as u32]);
    }

    fn translate_function(&mut self, name: &Token<'text>, line: &Line) -> Parsed<()> {
        let is_nested = self.open.iter().any(|&(_, is_function)| is_function);
        self.open.push((line.range.clone(), true));
        let declared = if is_nested { Token::default() } else { *name };
        self.names.enter_function(declared, self.origins.len(), &mut self.text);
        if is_nested {
            Err(name.create_error("the previous function is unterminated; expected `}`"))
        } else {
            Ok(())
        }
    }

    fn translate_label(&mut self, name: &Token<'text>, alignment: u32, role: Role) {
        if alignment > 1 {
            self.text.extend_from_slice(format!(".balign {alignment}\n").as_bytes());
        }
        let start = self.text.len();
        write_symbol_name(&name.to_bytes(), &mut self.text);
        self.names.record_use(*name, role, start, &self.text);
        self.text.push(b':');
    }

    fn translate_operation(
        &mut self,
        operation: &Operation<'text>,
        line: &Line,
        comment: &mut Vec<u8>,
    ) -> Parsed<()> {
        match (operation.name.raw, &operation.sources[..]) {
            (b"PHI", _) => check_phi(operation)?,
            (b"FENCE" | b"scheduling_fence", _) => self.translate_fence(line),
            // The earliest files lost the value.
            (b"asm_directive", [name, _]) if *name.to_bytes() == *b".set" => self.translate_fence(line),
            (b"asm_directive", [tag, text])
                if [&b"TEXTBLOCK"[..], b"MACRO", b"IF", b"ENDIF"].contains(&&*tag.to_bytes()) =>
            {
                self.text.extend_from_slice(text.to_bytes().trim_ascii_end());
            }
            (b"asm_directive", [tag]) if *tag.to_bytes() == *b"TEXTBLOCK" => {}
            (b"asm_directive", parts) => {
                for (part, separator) in
                    parts.iter().zip(["", " "].into_iter().chain(std::iter::repeat(", ")))
                {
                    self.text.extend_from_slice(separator.as_bytes());
                    self.text.extend_from_slice(&part.to_bytes());
                }
            }
            _ => return self.instructions.translate(operation, &mut self.names, &mut self.text, comment),
        }
        self.record_unwritten(&operation.sources, Role::PseudoOperand);
        Ok(())
    }

    fn translate_fence(&mut self, line: &Line) {
        let written = String::from_utf8_lossy(&self.input[line.range.clone()]).replace(['\n', '\r'], " ");
        self.text.extend_from_slice(format!("// {}{written}\n// {}", FENCE[0], FENCE[1]).as_bytes());
    }
}

/// Assembly accepts `#` only at the start of a line, so it becomes `//`.
fn write_comment(comment: &[u8], out: &mut Vec<u8>) {
    match comment {
        [] => {}
        [b'#', text @ ..] => [b" //", text].iter().for_each(|part| out.extend_from_slice(part)),
        _ if comment.starts_with(b"/*") && !comment.ends_with(b"*/") => {
            out.extend(b" //".iter().chain(comment.iter().filter(|byte| !matches!(byte, b'\n' | b'\r'))));
        }
        _ => [b" ", comment].iter().for_each(|part| out.extend_from_slice(part)),
    }
}
