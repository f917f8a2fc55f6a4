//! The directives that put data or padding in a section.

use wavesmith_ir::{Content, Definition, Linear, Value};

use super::Reader;
use crate::cursor::{Cursor, Parsed};
use crate::expression;

const MAX_ALIGNMENT_EXPONENT: i64 = 24;

impl Reader<'_> {
    /// `None` if `name` is not a data directive.
    pub(super) fn parse_data_directive(&mut self, name: &[u8], cursor: &mut Cursor) -> Option<Parsed<()>> {
        Some(match name {
            b".byte" | b".dc.b" => self.parse_integers(1, cursor),
            b".short" | b".value" | b".2byte" | b".dc" | b".dc.w" => self.parse_integers(2, cursor),
            b".long" | b".int" | b".4byte" | b".dc.l" => self.parse_integers(4, cursor),
            b".quad" | b".8byte" | b".dc.a" => self.parse_integers(8, cursor),
            b".octa" => self.parse_data_list(cursor, |_, cursor| parse_octaword(cursor)),
            b".float" | b".single" | b".dc.s" => {
                self.parse_data_list(cursor, |_, cursor| Ok((parse_float(cursor)? as f32).to_le_bytes()))
            }
            b".double" | b".dc.d" => {
                self.parse_data_list(cursor, |_, cursor| Ok(parse_float(cursor)?.to_le_bytes()))
            }
            b".ascii" => self.parse_data_list(cursor, |_, cursor| parse_adjacent_strings(cursor)),
            b".asciz" | b".string" => {
                self.parse_data_list(cursor, |_, cursor| Ok([parse_string(cursor)?, vec![0]].concat()))
            }
            b".uleb128" | b".sleb128" => self
                .parse_data_list(cursor, |reader, cursor| reader.parse_leb128(name == b".sleb128", cursor)),
            b".incbin" => self.include_bytes(cursor),
            b".zero" | b".space" | b".skip" | b".ds.b" => self.parse_space(cursor),
            b".fill" => self.parse_fill(cursor),
            b".org" => self.parse_origin(cursor),
            b".align" | b".balign" => self.parse_align(false, 1, cursor),
            b".balignw" => self.parse_align(false, 2, cursor),
            b".balignl" | b".align32" => self.parse_align(false, 4, cursor),
            b".p2align" => self.parse_align(true, 1, cursor),
            b".p2alignw" => self.parse_align(true, 2, cursor),
            b".p2alignl" => self.parse_align(true, 4, cursor),
            _ => return None,
        })
    }

    fn parse_integers(&mut self, size: usize, cursor: &mut Cursor) -> Parsed<()> {
        let source = self.get_current_statement();
        for_each_item(cursor, |cursor| {
            let start = cursor.position();
            // Each value has a `.` of its own.
            let (section, offset) = self.sections.get_location();
            self.environment.here = Definition::Label { section, offset, source };
            let value = expression::parse(cursor, &mut self.environment);
            self.environment.dot = None;
            let result = match value? {
                Value::Absolute(value) if !fits_in_bytes(value, size as u32) => {
                    Err(format_overflow(size as u32))
                }
                Value::Absolute(value) => self.sections.add_bytes(&value.to_le_bytes()[..size], source),
                Value::Symbolic(value) => {
                    self.sections.add_content(Content::Value(value), size as u64, source)
                }
            };
            result.map_err(|message| cursor.create_error_since(start, message))
        })
    }

    fn parse_data_list<Bytes: AsRef<[u8]>>(
        &mut self,
        cursor: &mut Cursor,
        item: impl Fn(&mut Self, &mut Cursor) -> Parsed<Bytes>,
    ) -> Parsed<()> {
        let source = self.get_current_statement();
        for_each_item(cursor, |cursor| {
            let start = cursor.position();
            let bytes = item(self, cursor)?;
            self.sections
                .add_bytes(bytes.as_ref(), source)
                .map_err(|message| cursor.create_error_since(start, message))
        })
    }

    fn parse_leb128(&mut self, is_signed: bool, cursor: &mut Cursor) -> Parsed<Vec<u8>> {
        let value = expression::parse(cursor, &mut self.environment)?;
        // Debug sections are omitted from objects, so their sizes do not justify another pass.
        let value = if self.sections.get_current().is_debug() { 0 } else { self.evaluate_size(value) };
        let mut rest = if is_signed { i128::from(value) } else { i128::from(value as u64) };
        let mut bytes = Vec::new();
        loop {
            let is_last = if is_signed { (-64..64).contains(&rest) } else { rest < 128 };
            bytes.push(rest as u8 & 0x7f | u8::from(!is_last) << 7);
            rest >>= 7;
            if is_last {
                return Ok(bytes);
            }
        }
    }

    /// `.incbin "file"[, skip[, count]]`.
    fn include_bytes(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let (_, file) = self.load_included_file(cursor)?;
        let skip = self.parse_optional(0, i64::MAX, cursor)?.unwrap_or(0);
        let count = self.parse_optional(0, i64::MAX, cursor)?.unwrap_or(i64::MAX);
        let range = file.len().min(skip as usize)..file.len().min(skip.saturating_add(count) as usize);
        let statement = self.get_current_statement();
        let result = self.sections.add_bytes(&file[range.clone()], statement);
        self.source.included_data.push(wavesmith_ir::IncludedData { statement, file, range });
        result.map_err(|message| cursor.create_error_since(start, message))
    }

    /// `.space size[, byte]`.
    fn parse_space(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let size = expression::parse(cursor, &mut self.environment)?;
        let size = self.evaluate_size(size);
        self.add_padding(size, start, cursor)
    }

    /// `.org offset[, byte]`, or `. = offset`.
    pub(super) fn parse_origin(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let value = expression::parse(cursor, &mut self.environment)?;
        let (section, here) = self.sections.get_location();
        let label = match self.create_layout_evaluator().linear(value) {
            Ok(Linear { plus: Some(label), minus: None, constant, .. }) => {
                self.environment.symbols[label].place().zip(Some(constant))
            }
            _ => None,
        };
        let offset = match label {
            Some(((label_section, offset), addend)) if label_section == section => {
                addend.saturating_add(offset.into())
            }
            _ => self.evaluate_size(value),
        };
        self.add_padding(offset.saturating_sub(here.into()), start, cursor)
    }

    fn add_padding(&mut self, size: i64, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let pattern = self.parse_optional(i64::MIN, i64::MAX, cursor)?.unwrap_or(0) as u64 & 0xff;
        let size = u64::try_from(size)
            .map_err(|_| cursor.create_error_since(start, "the location counter cannot move backwards"))?;
        let result = self.sections.add_content(
            Content::Fill { pattern, width: 1 },
            size,
            self.get_current_statement(),
        );
        result.map_err(|message| cursor.create_error_since(start, message))
    }

    /// `.fill count[, width[, pattern]]`. As in LLVM, only the pattern's low 32 bits count.
    fn parse_fill(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let count = expression::parse(cursor, &mut self.environment)?;
        let count = self.evaluate_size(count).max(0) as u64;
        let width = self.parse_optional(i64::MIN, i64::MAX, cursor)?.unwrap_or(1).clamp(0, 8) as u8;
        let pattern = self.parse_optional(i64::MIN, i64::MAX, cursor)?.unwrap_or(0) as u64 & 0xffff_ffff;
        let result = self.sections.add_content(
            Content::Fill { pattern, width },
            count.saturating_mul(width.into()),
            self.get_current_statement(),
        );
        result.map_err(|message| cursor.create_error_since(start, message))
    }

    /// `.p2align exponent[, [pattern][, limit]]` and its variants.
    fn parse_align(&mut self, is_exponent: bool, width: u8, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let alignment = self.parse_alignment(is_exponent, cursor)?;
        let pattern = self.parse_optional(i64::MIN, i64::MAX, cursor)?;
        let limit = self.parse_optional(1, u32::MAX.into(), cursor)?.map_or(u32::MAX, |limit| limit as u32);
        let fill = pattern.map(|pattern| Content::Fill { pattern: pattern as u64, width });
        self.sections
            .add_alignment(alignment, fill, limit, self.get_current_statement())
            .map_err(|message| cursor.create_error_since(start, message))
    }

    /// In bytes.
    pub(super) fn parse_alignment(&mut self, is_exponent: bool, cursor: &mut Cursor) -> Parsed<u32> {
        let start = cursor.position();
        if is_exponent {
            return Ok(1 << self.parse_bounded(0, MAX_ALIGNMENT_EXPONENT, cursor)?);
        }
        let bytes = self.parse_bounded(0, 1 << MAX_ALIGNMENT_EXPONENT, cursor)?.max(1) as u32;
        if bytes.is_power_of_two() {
            Ok(bytes)
        } else {
            Err(cursor.create_error_since(
                start,
                format!("expected an alignment that is a power of two, found {bytes}"),
            ))
        }
    }

    /// A value after a comma, unless either is omitted.
    fn parse_optional(&mut self, min: i64, max: i64, cursor: &mut Cursor) -> Parsed<Option<i64>> {
        (cursor.eat(b',') && cursor.peek() != b',').then(|| self.parse_bounded(min, max, cursor)).transpose()
    }

    pub(super) fn parse_bounded(&mut self, min: i64, max: i64, cursor: &mut Cursor) -> Parsed<i64> {
        let start = cursor.position();
        match self.evaluate_now(cursor)? {
            value if value < min => Err(cursor
                .create_error_since(start, format!("expected a value of at least {min}, found {value}"))),
            value if value > max => {
                Err(cursor
                    .create_error_since(start, format!("expected a value of at most {max}, found {value}")))
            }
            value => Ok(value),
        }
    }

    /// Reports the values in data and in `.size` that can be neither evaluated nor relocated.
    pub(super) fn check_data(&mut self) {
        let mut problems = Vec::new();
        let mut layout = self.create_layout_evaluator();
        for fragment in self.sections.sections.iter().flat_map(|section| &section.pieces) {
            let Content::Value(value) = fragment.content else { continue };
            let checked =
                layout.linear(Value::Symbolic(value)).map_err(str::to_owned).and_then(|linear| match linear
                    .as_constant()
                {
                    Some(value) if !fits_in_bytes(value, fragment.size) => {
                        Err(format_overflow(fragment.size))
                    }
                    _ => [linear.plus, linear.minus]
                        .into_iter()
                        .flatten()
                        .try_for_each(|symbol| self.check_defined(symbol)),
                });
            problems.extend(checked.err().map(|message| (fragment.source, message)));
        }
        for &(symbol, after, _) in &self.source.assignments {
            if let Definition::Variable { first, .. } = self.environment.symbols[symbol].definition
                && layout.is_circular(first)
            {
                problems.push((
                    wavesmith_ir::SourceId(after.0.saturating_sub(1)),
                    "the symbol is defined in terms of itself".to_owned(),
                ));
                break;
            }
        }
        problems.into_iter().for_each(|(source, message)| self.report_on(source, message));
    }
}

fn for_each_item(cursor: &mut Cursor, mut item: impl FnMut(&mut Cursor) -> Parsed<()>) -> Parsed<()> {
    let mut has_more = !cursor.is_at_end();
    while has_more {
        item(cursor)?;
        has_more = cursor.eat(b',');
    }
    Ok(())
}

/// Whether `value` is a signed or an unsigned number of `size` bytes.
pub(super) fn fits_in_bytes(value: i64, size: u32) -> bool {
    size >= 8 || (-1 << (8 * size - 1)..1 << (8 * size)).contains(&value)
}

pub(super) fn format_overflow(size: u32) -> String {
    format!("this value does not fit in {} bits", 8 * size)
}

fn parse_octaword(cursor: &mut Cursor) -> Parsed<[u8; 16]> {
    let token =
        &cursor.rest()[..cursor.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
    let text = String::from_utf8_lossy(token).to_ascii_lowercase();
    let value =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u128::from_str_radix(digits, 16));
    let value = value.map_err(|_| cursor.create_expected_error("a number of at most 128 bits"))?;
    cursor.advance(token.len());
    Ok(value.to_le_bytes())
}

fn parse_float(cursor: &mut Cursor) -> Parsed<f64> {
    let is_negative = !cursor.eat(b'+') && cursor.eat(b'-');
    let digits =
        &cursor.rest()[..cursor.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
    let value = match cursor.eat_float() {
        Some(value) => value,
        None if cursor.eat_keyword("nan") => f64::from_bits(u64::MAX >> 1),
        None => {
            let value = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            let value = value.ok_or_else(|| cursor.create_expected_error("a floating-point number"))?;
            cursor.advance(digits.len());
            value
        }
    };
    Ok(if is_negative { -value } else { value })
}

fn parse_adjacent_strings(cursor: &mut Cursor) -> Parsed<Vec<u8>> {
    let mut bytes = parse_string(cursor)?;
    while cursor.peek() == b'"' {
        bytes.extend(parse_string(cursor)?);
    }
    Ok(bytes)
}

/// A string's bytes, with its escapes replaced.
pub(super) fn parse_string(cursor: &mut Cursor) -> Parsed<Vec<u8>> {
    let start = cursor.position();
    let mut rest = cursor.parse_quoted()?;
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(slash) = memchr::memchr(b'\\', rest) {
        bytes.extend_from_slice(&rest[..slash]);
        let (byte, length) = parse_escape(&rest[slash + 1..])
            .ok_or_else(|| cursor.create_error_since(start, "unknown escape sequence in string"))?;
        bytes.push(byte);
        rest = &rest[slash + 1 + length..];
    }
    bytes.extend_from_slice(rest);
    Ok(bytes)
}

/// The byte that the escape after a backslash denotes, and that escape's length.
fn parse_escape(text: &[u8]) -> Option<(u8, usize)> {
    let number = |text: &[u8], radix: u32, max: usize| {
        let digits = text.iter().take(max).map_while(|&byte| char::from(byte).to_digit(radix));
        digits.fold((0u32, 0), |(value, length), digit| {
            (value.wrapping_mul(radix).wrapping_add(digit), length + 1)
        })
    };
    match text.first()? {
        b'x' | b'X' => Some(number(&text[1..], 16, usize::MAX))
            .filter(|hex| hex.1 > 0)
            .map(|(value, length)| (value as u8, length + 1)),
        b'0'..=b'7' => {
            let (value, length) = number(text, 8, 3);
            Some((value.try_into().ok()?, length))
        }
        letter => b"bfnrt\"\\"
            .iter()
            .position(|known| known == letter)
            .map(|index| (b"\x08\x0c\n\r\t\"\\"[index], 1)),
    }
}
