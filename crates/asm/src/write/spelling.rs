//! Whether an instruction's source text is still valid at another statement, and that text with its VGPRs lowered.

use std::io::Write;
use std::ops::Range;

use wavesmith_ir::{Definition, Evaluator, Module, SourceId, Value};
use wavesmith_isa::{Banks, Instruction, Reg, RegFile, Target};

use super::msbs;
use crate::cursor::Cursor;
use crate::environment::Environment;
use crate::lexical::continues_identifier;
use crate::{expression, format_instruction};

fn iter_identifiers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let tokens = text.split(|&byte| !continues_identifier(byte) || byte == b'@');
    tokens.filter(|token| !token.is_empty())
}

/// Whether every variable that the statement `origin` names has the same value at `destination`.
pub(super) fn has_same_meaning(module: &Module, origin: SourceId, destination: SourceId) -> bool {
    let text = module.source.statement_text(origin);
    let mut symbols = iter_identifiers(text).filter_map(|token| module.symbols.find(token));
    !text.contains(&b'"')
        && symbols.all(|symbol| {
            module.source.value_at(symbol, origin) == module.source.value_at(symbol, destination)
        })
}

/// Appends the statement `origin` with each VGPR above 255 reduced to its low 8 bits: `v[acc+8-256] /*v264*/`.
pub(super) fn write_lowered(module: &Module, origin: SourceId, destination: SourceId, out: &mut Vec<u8>) {
    let text = module.source.statement_text(origin);
    let mut environment = Environment::new(module.target);
    let mut evaluator = Evaluator::new(&module.symbols, module.target.arch);
    for (token, symbol) in
        iter_identifiers(text).filter_map(|token| Some((token, module.symbols.find(token)?)))
    {
        let number =
            module.source.value_at(symbol, destination).and_then(|value| evaluator.absolute(value).ok());
        if let Some(value) = number.map(Value::Absolute) {
            let copy = environment.symbols.intern(token);
            environment.symbols[copy].definition = Definition::Variable { first: value, latest: value };
        }
    }
    let mut cursor = Cursor::new(text, 0);
    let mut copied = 0;
    while !cursor.is_at_end() {
        let start = cursor.position();
        let Some(token) = cursor.eat_identifier() else {
            cursor
                .advance(cursor.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric()).count().max(1));
            continue;
        };
        if let Some(vgpr) =
            Vgpr::parse(token, &mut cursor, &mut environment).filter(|vgpr| vgpr.get_msbs() > 0)
        {
            out.extend_from_slice(&text[copied..start]);
            vgpr.write(text, out);
            copied = cursor.token_end();
        }
    }
    out.extend_from_slice(&text[copied..]);
}

/// Appends an instruction that LLVM has no text for as `.long` dwords, with a comment that decodes it.
pub fn write_dwords(instruction: &Instruction, target: Target, out: &mut Vec<u8>) {
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    let dwords: Vec<String> =
        bytes.as_chunks().0.iter().map(|&dword| format!("{:#010x}", u32::from_le_bytes(dword))).collect();
    write!(out, ".long {} /* decoded: {} */", dwords.join(", "), format_instruction(instruction, target))
        .expect("writing to a `Vec` cannot fail");
}

/// Appends whole lines of `.ascii` that give `data`.
pub fn write_data(data: &[u8], line_break: &[u8], out: &mut Vec<u8>) {
    const BYTES_PER_LINE: usize = 128;
    for chunk in data.chunks(BYTES_PER_LINE) {
        out.extend_from_slice(b".ascii \"");
        for &byte in chunk {
            match byte {
                b' '..=b'~' if !b"\"\\".contains(&byte) => out.push(byte),
                _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
            }
        }
        out.push(b'"');
        out.extend_from_slice(line_break);
    }
}

struct Vgpr {
    register: Reg,
    /// The text of its one or two numbers, if it has brackets.
    bounds: Vec<Range<usize>>,
}

impl Vgpr {
    /// `token` has just been consumed.
    fn parse(token: &[u8], cursor: &mut Cursor, environment: &mut Environment) -> Option<Vgpr> {
        let number = token.strip_prefix(b"v").or_else(|| token.strip_prefix(b"V"))?;
        let (mut bounds, mut values) = (Vec::new(), Vec::new());
        let (digits, mut half) =
            number.split_at(number.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if number.is_empty() {
            while cursor.eat(if bounds.is_empty() { b'[' } else { b':' }) {
                let start = cursor.position();
                values.push(u16::try_from(expression::parse_absolute(cursor, environment).ok()?).ok()?);
                bounds.push(start..cursor.token_end());
            }
            cursor.expect(b']').ok()?;
            half = if cursor.peek() == b'.' { cursor.eat_identifier()? } else { b"" };
        } else {
            values.push(str::from_utf8(digits).ok()?.parse().ok()?);
        }
        let file = match half {
            b"" => RegFile::Vector,
            b".l" | b".L" => RegFile::VectorLow,
            b".h" | b".H" => RegFile::VectorHigh,
            _ => return None,
        };
        let (&first, &last) = values.first().zip(values.last())?;
        Some(Vgpr { register: Reg::new(file, first, (last.checked_sub(first)? + 1) as u8), bounds })
    }

    fn get_msbs(&self) -> u16 {
        self.register.first() / Banks::REGISTERS_PER_BANK
    }

    fn write(&self, text: &[u8], out: &mut Vec<u8>) {
        let shift = self.get_msbs() * Banks::REGISTERS_PER_BANK;
        let bounds = || self.bounds.iter().map(|bound| &text[bound.clone()]);
        if bounds().flatten().all(u8::is_ascii_digit) {
            return msbs::write_high_vgpr(
                self.register.with_first(self.register.first() - shift),
                self.get_msbs(),
                out,
            );
        }
        for (bound, opening) in bounds().zip(["v[", ":"]) {
            let binds_loosely = bound.iter().any(|byte| b"<>=&|".contains(byte));
            let (open, close) = if binds_loosely { ("(", ")") } else { ("", "") };
            write!(out, "{opening}{open}{}{close}-{shift}", String::from_utf8_lossy(bound))
                .expect("writing to a `Vec` cannot fail");
        }
        out.extend_from_slice(match self.register.file() {
            RegFile::VectorLow => b"].l",
            RegFile::VectorHigh => b"].h",
            _ => b"]",
        });
        msbs::write_full_name(self.register, out);
    }
}
