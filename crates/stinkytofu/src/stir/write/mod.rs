//! Writes a module in the latest version of `.stir`, with its macros expanded and all its other text as directives.

mod blocks;
mod instruction;

use std::io::Write;

use wavesmith_ir::{Diagnostic, Module, SourceId, StatementKind, SymbolId, SymbolKind};
use wavesmith_isa::{Arch, Candidates};

use super::final_text::FinalText;
use super::{FENCE, KEPT_ATTRIBUTES, continues_name, parse_block_label, parts};
use blocks::Body;
use wavesmith_asm::lines::{self, Comments};
use wavesmith_asm::{Destination, ReadOptions, WriteOptions};

#[derive(Clone, Copy, Debug, Default)]
pub struct StirOptions<'a> {
    /// The labels of deleted blocks, which are omitted.
    pub dead_labels: &'a [SourceId],
    pub writing: WriteOptions,
    /// Omit the comments that Wavesmith does not read.
    pub drops_comments: bool,
    /// List SCC and the memory tokens among the operands of every instruction that has them.
    pub shows_implicit_operands: bool,
}

/// `reading` is how the module was read.
pub fn write(
    module: &Module,
    read_options: &ReadOptions,
    options: StirOptions,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let final_text = FinalText::new(
        module,
        read_options,
        &options.writing,
        Destination::OtherDirectory,
        options.dead_labels,
    )?;
    let source = &final_text.module.source;
    let mut writer = Writer {
        final_text: &final_text,
        options,
        body: Body::new(&final_text),
        out: Vec::with_capacity(3 * source.main().len()),
        comment_positions: source.frames.iter().map(|frame| frame.text.start).collect(),
    };
    writer.comment_positions[0] = lines::find_first_line(source.main()) as u32;
    let mut next = 0;
    while next < source.statements.len() as u32 {
        next += writer.write_statement(SourceId(next));
    }
    writer.write_comments_until(0, source.frames[0].text.end);
    writer.body.finish(&mut writer.out);
    Ok(writer.out)
}

struct Writer<'a> {
    final_text: &'a FinalText<'a>,
    options: StirOptions<'a>,
    body: Body<'a>,
    out: Vec<u8>,
    /// For each frame, the position up to which its comments are written.
    comment_positions: Vec<u32>,
}

impl<'a> Writer<'a> {
    /// Returns the number of statements that it consumed.
    fn write_statement(&mut self, id: SourceId) -> u32 {
        let source = &self.final_text.module.source;
        let (statement, text) = (source.statement(id), source.statement_text(id));
        if is_comment(text) {
            return 1;
        }
        self.write_comments_until(statement.frame, statement.start);
        if let Some(name) = self.find_declared_function(id) {
            self.body.start_function(name, &mut self.out);
            self.comment_positions[0] = source.statement(SourceId(id.0 + 2)).end;
            return 3;
        }
        let (attributes, comment) = self.take_trailing_comments(id);
        match statement.kind {
            StatementKind::Label if self.final_text.is_dead_label(text) => {}
            StatementKind::Label => self.write_label(id, text),
            StatementKind::Instruction => self.write_instruction(id, text, &attributes),
            StatementKind::Assignment if let Some((name, value)) = parse_set_directive(text) => {
                write_directive(&[b".set", name, value], self.body.get_open_line());
            }
            StatementKind::Conditional | StatementKind::Use => {}
            _ if is_obsolete(text, self.final_text.module.target.arch) => {}
            _ if text.starts_with(b".macro") => {
                write_directive(&[b"MACRO", &[text, b"\n"].concat()], self.body.get_open_line())
            }
            _ => write_text_block(text, self.body.get_open_line()),
        }
        self.body.end_line(&comment);
        1
    }

    /// The name of the function whose `st.func` line these three statements were made from.
    fn find_declared_function(&self, id: SourceId) -> Option<&'a [u8]> {
        let source = &self.final_text.module.source;
        let is_marker = |label: &[u8]| parse_block_label(label) == Some(b":");
        let follows = (id.0 as usize + 2 < source.statements.len())
            .then(|| [1, 2].map(|ahead| source.statement_text(SourceId(id.0 + ahead))));
        let [label, _] = follows
            .filter(|&[_, marker]| is_marker(marker) && source.statement_text(id).starts_with(b".type"))?;
        Some(get_label_name(label))
    }

    fn write_label(&mut self, id: SourceId, text: &[u8]) {
        let (module, name) = (&self.final_text.module, get_label_name(text));
        let symbol = module.symbols.find(name);
        let is_code = module.sections[module.source.statement(id).section.index()].is_code();
        let names_function = |symbol: SymbolId| {
            module.symbols[symbol].kind == SymbolKind::Function || self.final_text.is_kernel(symbol)
        };
        if symbol.is_some_and(names_function) {
            self.body.enter_function(name, &mut self.out);
        }
        let starts_block = symbol.is_some_and(|symbol| self.final_text.starts_block(symbol));
        match parse_block_label(name) {
            Some(block) => {
                self.body.start_block(block.strip_suffix(b".").unwrap_or(block), symbol, starts_block)
            }
            None if is_code && (starts_block || !name.starts_with(b".L")) && is_block_name(name) => {
                self.body.start_block(name, symbol, true)
            }
            None => {
                let out = self.body.get_open_line();
                write_name(name, out);
                out.push(b':');
            }
        }
    }

    fn write_instruction(&mut self, id: SourceId, text: &[u8], attributes: &[u8]) {
        self.body.record_instruction(self.final_text.get_position(id));
        let out = self.body.get_open_line();
        let previous_length = out.len();
        let final_instruction = self.final_text.get_instruction(id);
        if final_instruction
            .and_then(|final_instruction| {
                instruction::write_operation(&final_instruction, attributes, self.options, out)
            })
            .is_none()
        {
            out.truncate(previous_length);
            write_text_block(text, out);
        }
    }

    /// The attributes that the comments on a statement's line carry, and the rest of those comments.
    fn take_trailing_comments(&mut self, id: SourceId) -> (Vec<u8>, Vec<u8>) {
        let source = &self.final_text.module.source;
        let statement = source.statement(id);
        let next = source
            .statements
            .get(id.0 as usize + 1)
            .filter(|next| next.frame == statement.frame && next.start >= statement.end);
        let rest = source.text(
            statement.end..next.map_or(source.frames[statement.frame as usize].text.end, |next| next.start),
        );
        let (mut attributes, mut kept, mut comments) =
            (Vec::new(), Vec::new(), Comments::from_token_end(rest, 0));
        for comment in comments.by_ref().map(|comment| &rest[comment]) {
            if let Some(preserved) = lines::get_comment_body(comment).strip_prefix(KEPT_ATTRIBUTES.as_bytes())
            {
                attributes.extend([b", ", preserved].concat());
            } else if let Some(comment) = parts::strip_tokens(comment) {
                self.write_comment(&comment, &mut kept);
            }
        }
        self.comment_positions[statement.frame as usize] = statement.end + comments.find_line_end() as u32;
        (attributes, kept)
    }

    fn write_comments_until(&mut self, frame: u32, end: u32) {
        let text = self.final_text.module.source.text(self.comment_positions[frame as usize].min(end)..end);
        let mut at = 0;
        while at < text.len() {
            let (mut comments, mut kept) = (Comments::from_line_start(text, at), Vec::new());
            for comment in comments.by_ref().map(|comment| &text[comment]) {
                let body = lines::get_comment_body(comment);
                if let Some(line) = body.strip_prefix(FENCE[0].as_bytes()) {
                    self.body.get_open_line().extend_from_slice(line);
                } else if let Some(comment) =
                    parts::strip_tokens(comment).filter(|_| body != FENCE[1].as_bytes())
                {
                    self.write_comment(&comment, &mut kept);
                }
            }
            self.body.end_line(&kept);
            at = comments.find_next_line();
        }
    }

    fn write_comment(&self, comment: &[u8], out: &mut Vec<u8>) {
        if !self.options.drops_comments || lines::get_comment_body(comment).starts_with(b"wavesmith:") {
            out.extend_from_slice(if out.is_empty() { b"" } else { b" " });
            match comment {
                [b';' | b'#', text @ ..] => out.extend([b"//", text].concat()),
                _ => out.extend_from_slice(comment),
            }
        }
    }
}

/// A comment that Wavesmith reads is a statement too.
pub(super) fn is_comment(statement: &[u8]) -> bool {
    matches!(statement, [b';' | b'#' | b'/', ..])
}

/// Whether a directive must be omitted once macros are expanded: one that exits a macro, or one about a macro that
/// shadows an instruction.
fn is_obsolete(directive: &[u8], arch: Arch) -> bool {
    let mut tokens = directive.split(|byte| b" \t,\r\n".contains(byte)).filter(|token| !token.is_empty());
    match &tokens.next().unwrap_or_default().to_ascii_lowercase()[..] {
        b".exitm" => true,
        b".macro" | b".purgem" => {
            tokens.next().is_some_and(|name| Candidates::of(arch, &name.to_ascii_lowercase()).is_some())
        }
        _ => false,
    }
}

fn get_label_name(statement: &[u8]) -> &[u8] {
    match statement.strip_suffix(b":").unwrap_or(statement).trim_ascii_end() {
        [b'"', name @ .., b'"'] | name => name,
    }
}

fn parse_set_directive(statement: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest =
        statement.strip_prefix(b".set").filter(|rest| rest.first().is_some_and(u8::is_ascii_whitespace))?;
    let comma = memchr::memchr(b',', rest)?;
    Some((rest[..comma].trim_ascii(), rest[comma + 1..].trim_ascii()))
}

fn write_text_block(text: &[u8], out: &mut Vec<u8>) {
    write_directive(&[b"TEXTBLOCK", &[text, b"\n"].concat()], out);
}

fn write_directive(parts: &[&[u8]], out: &mut Vec<u8>) {
    for (index, part) in parts.iter().enumerate() {
        write!(out, "{}", if index == 0 { "\"st.asm_directive\"(" } else { ", " })
            .expect("writing to a `Vec` cannot fail");
        write_quoted(part, out);
    }
    out.push(b')');
}

fn is_block_name(name: &[u8]) -> bool {
    name.iter().all(|&byte| continues_name(byte)) && !name.iter().all(u8::is_ascii_digit)
}

/// In quotes, unless it reads back as it is.
fn write_name(name: &[u8], out: &mut Vec<u8>) {
    let is_bare =
        is_block_name(name) && (name[0].is_ascii_alphabetic() || name[0] == b'_') && name != b"Successors";
    if is_bare { out.extend_from_slice(name) } else { write_quoted(name, out) }
}

fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\\' | b'"' => out.extend([b'\\', byte]),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
