//! Assembly text as StinkyTofu reads and prints it.

use std::borrow::Cow;

use wavesmith_ir::{Diagnostic, Module, SourceId, Statement, StatementKind};
use wavesmith_isa::{Banks, Modifier, Operand};

use super::DEFAULT_ARCH;
use super::final_text::{FinalInstruction, FinalText};
use super::parts::{self, InstructionParts};
use super::{KEPT_ATTRIBUTES, parse_block_label};
use wavesmith_asm::lines::{self, Comments};
use wavesmith_asm::{self as asm, Destination, ReadOptions, WriteOptions};

#[derive(Clone, Copy, Debug, Default)]
pub struct DialectOptions<'a> {
    /// The labels of deleted blocks, which are omitted.
    pub dead_labels: &'a [SourceId],
    /// Write a VGPR above 255 with its full number, as `v[257-256]`.
    pub shows_banks: bool,
    /// Keep `v[name+1]`, in place of the register's number.
    pub keeps_register_names: bool,
    /// Keep the comments that run to the end of a line. Those that Wavesmith reads always stay.
    pub keeps_comments: bool,
    /// Where the text will be stored.
    pub destination: Destination,
}

/// Reads assembly in which `hwreg` may have an offset and no size, and `#` comments mean nothing at all.
pub fn read_dialect(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    let mut text = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let comment = line[lines::find_first_line(line)..].trim_ascii_start().strip_prefix(b"#");
        let is_comment = comment.is_some_and(|comment| !asm::is_preprocessor_directive(comment, false));
        text.extend_from_slice(&if is_comment { Cow::from(b"#\n") } else { add_hwreg_sizes(line) });
    }
    asm::read(name, text, &ReadOptions { arch: options.arch.or(Some(DEFAULT_ARCH)), ..options.clone() })
}

/// `hwreg(2,4)` as `hwreg(2,4,32)`.
pub(super) fn add_hwreg_sizes(line: &[u8]) -> Cow<'_, [u8]> {
    let end = memchr::memmem::find(line, b"hwreg(").and_then(|start| {
        let end = start + memchr::memchr(b')', &line[start..])?;
        let count = |expected: u8| line[start..end].iter().filter(|&&byte| byte == expected).count();
        (count(b',') == 1 && count(b'(') == 1).then_some(end)
    });
    end.map_or(line.into(), |end| [&line[..end], b",32", &line[end..]].concat().into())
}

/// The module's assembly text, with registers, offsets and hardware registers by number. Macros stay as they
/// are written. `reading` is how the module was read.
pub fn write_dialect(
    module: &Module,
    read_options: &ReadOptions,
    options: DialectOptions,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let final_text = FinalText::new(
        module,
        read_options,
        &WriteOptions::default(),
        options.destination,
        options.dead_labels,
    )?;
    let source = &final_text.module.source;
    let mut writer = Writer {
        options,
        out: Vec::with_capacity(source.main().len()),
        line_start: 0,
        has_dropped: false,
        tokens: Vec::new(),
    };
    let mut copied = lines::find_first_line(source.main());
    let is_comment =
        |statement: &Statement| super::write::is_comment(source.text(statement.start..statement.end));
    for (statement, id) in source
        .statements
        .iter()
        .zip((0..).map(SourceId))
        .filter(|(statement, _)| statement.frame == 0 && !is_comment(statement))
    {
        writer
            .write_separator(&source.main()[copied.min(statement.start as usize)..statement.start as usize]);
        copied = copied.max(statement.end as usize);
        let text = source.statement_text(id);
        match statement.kind {
            StatementKind::Instruction if let Some(final_instruction) = final_text.get_instruction(id) => {
                writer.write_instruction(final_instruction, text)
            }
            StatementKind::Label
                if is_unused_block_label(&final_text, text) || final_text.is_dead_label(text) =>
            {
                writer.has_dropped = true
            }
            _ => writer.out.extend_from_slice(text),
        }
    }
    writer.write_separator(&source.main()[copied..]);
    if writer.out.len() > writer.line_start {
        writer.end_line();
    }
    Ok(writer.out)
}

fn is_unused_block_label(final_text: &FinalText, label: &[u8]) -> bool {
    let name = label.strip_suffix(b":").unwrap_or(label);
    parse_block_label(name).is_some()
        && final_text.module.symbols.find(name).is_some_and(|symbol| !final_text.starts_block(symbol))
}

struct Writer<'a> {
    options: DialectOptions<'a>,
    out: Vec<u8>,
    line_start: usize,
    /// Whether something was omitted from this line, in which case it is dropped if it is empty.
    has_dropped: bool,
    /// Of the instruction on this line.
    tokens: Vec<u32>,
}

impl Writer<'_> {
    /// Copies the whitespace and the comments between two statements.
    fn write_separator(&mut self, text: &[u8]) {
        let mut at = 0;
        while at < text.len() {
            let mut comments = Comments::from_line_start(text, at);
            for comment in comments.by_ref() {
                self.out.extend_from_slice(&text[at..comment.start]);
                at = comment.end;
                self.write_comment(&text[comment]);
            }
            let line_end = comments.find_line_end();
            self.out.extend_from_slice(&text[at..line_end]);
            if line_end < text.len() {
                self.end_line();
            }
            at = lines::skip_line_break(text, line_end);
        }
    }

    fn write_comment(&mut self, comment: &[u8]) {
        let body = lines::get_comment_body(comment);
        let is_kept = match comment {
            _ if body.starts_with(KEPT_ATTRIBUTES.as_bytes()) => false,
            _ if body.starts_with(b"wavesmith:") => true,
            [b'#', ..] => false,
            _ => comment.starts_with(b"/*") || self.options.keeps_comments,
        };
        let is_on_instruction = !self.tokens.is_empty();
        let kept = if is_on_instruction { parts::strip_tokens(comment) } else { Some(comment.into()) };
        match kept.filter(|_| is_kept) {
            Some(kept) => self.out.extend_from_slice(&kept),
            None => self.has_dropped = true,
        }
    }

    fn end_line(&mut self) {
        let length = self.out[self.line_start..].trim_ascii_end().len();
        self.out.truncate(self.line_start + length);
        parts::write_tokens(self.tokens.drain(..), &mut self.out);
        if !std::mem::take(&mut self.has_dropped) || length > 0 {
            self.out.push(b'\n');
        }
        self.line_start = self.out.len();
    }

    fn write_instruction(&mut self, final_instruction: FinalInstruction, text: &[u8]) {
        let starts = [0, final_instruction.instruction.opcode.second_half().unwrap_or(0)];
        let halves = final_instruction.iter_halves().zip(starts);
        let halves: Vec<Option<String>> = halves
            .map(|((canonical, written), start)| {
                self.format_half(&final_instruction, start, &canonical, written.as_ref())
            })
            .collect();
        match halves.into_iter().collect::<Option<Vec<String>>>() {
            Some(halves) => self.out.extend_from_slice(halves.join(" :: ").as_bytes()),
            None => self.out.extend_from_slice(text),
        }
        self.tokens = final_instruction.tokens;
    }

    /// `None` if only the source text has the instruction's meaning.
    fn format_half<'a>(
        &self,
        final_instruction: &FinalInstruction,
        first_index: usize,
        canonical: &InstructionParts<'a>,
        written: Option<&InstructionParts<'a>>,
    ) -> Option<String> {
        let instruction = &final_instruction.instruction;
        if written.is_none()
            && (self.options.keeps_register_names || final_instruction.canonical.contains('?'))
        {
            return None;
        }
        let written = written.unwrap_or(canonical);
        let operands = canonical.operands.iter().zip(&written.operands).zip(first_index..);
        let operands = operands.map(|((canonical, written), operand_index)| {
            self.format_operand(final_instruction, operand_index, canonical, written)
        });
        let mut line = if instruction.opcode.second_half().is_some() {
            written.mnemonic.into()
        } else {
            final_instruction.get_written_mnemonic()
        }
        .into_owned();
        for (index, operand) in operands.enumerate() {
            line.extend([if index == 0 { " " } else { ", " }, &operand]);
        }
        if instruction.has(Modifier::Offen) && !written.modifiers.contains(&"offen") {
            line.push_str(" offen");
        }
        for &modifier in &written.modifiers {
            let is_sum = |&(name, value): &(&str, &str)| {
                name.starts_with("offset")
                    && parts::parse_integer(value.as_bytes()).is_none()
                    && !value.contains("swizzle")
            };
            let folded = modifier.split_once(':').filter(is_sum).map(|(name, _)| {
                let value =
                    canonical.modifiers.iter().find_map(|known| known.strip_prefix(name)?.strip_prefix(':'));
                format!("{name}:{}", value.unwrap_or("0"))
            });
            line.extend([" ", folded.as_deref().unwrap_or(modifier)]);
        }
        Some(line)
    }

    fn format_operand<'a>(
        &self,
        final_instruction: &FinalInstruction,
        operand_index: usize,
        canonical: &'a str,
        written: &'a str,
    ) -> Cow<'a, str> {
        let is_named = written
            .split_once('[')
            .is_some_and(|(_, index)| index.trim_end_matches(['l', 'h']).contains(char::is_alphabetic));
        let with_msbs = (self.options.shows_banks && !(is_named && self.options.keeps_register_names))
            .then(|| format_with_msbs(final_instruction, operand_index, canonical));
        match (final_instruction.instruction.hwreg(), with_msbs.flatten()) {
            (Some(hwreg), _) if canonical.starts_with("hwreg(") => parts::format_hwreg(hwreg).into(),
            (_, Some(with_msbs)) => with_msbs.into(),
            _ if canonical == "null" => canonical.into(),
            _ if written.contains('[') && !canonical.contains('?') && !self.options.keeps_register_names => {
                canonical.into()
            }
            _ => written.into(),
        }
    }
}

/// The operand with its VGPR as `v[257-256]`, if its MSBs are not zero.
fn format_with_msbs(
    final_instruction: &FinalInstruction,
    operand_index: usize,
    canonical: &str,
) -> Option<String> {
    let spec = final_instruction.instruction.opcode.operands().get(operand_index)?;
    let shift = u16::from(final_instruction.banks.get(spec.bank_slot?)) * Banks::REGISTERS_PER_BANK;
    let Operand::Reg(register) = final_instruction.instruction.operands[operand_index] else { return None };
    let (first, last) = (register.first(), register.first() + u16::from(register.count()) - 1);
    let (encoded, with_msbs) = if first == last {
        (format!("v{first}"), format!("v[{}-{shift}]", first + shift))
    } else {
        (format!("v[{first}:{last}]"), format!("v[{}-{shift}:{}-{shift}]", first + shift, last + shift))
    };
    (shift > 0 && canonical.contains(&encoded)).then(|| canonical.replace(&encoded, &with_msbs))
}
