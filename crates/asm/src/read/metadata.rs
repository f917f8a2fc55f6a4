//! `.amdgpu_metadata`: YAML, typed the way LLVM types it.

use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, StrInput};
use wavesmith_ir::{Metadata, Node};

use super::{Reader, expansion};
use crate::cursor::{Cursor, Parsed};
use crate::lines::Comments;

const MAX_DEPTH: u32 = 64;

const DOCUMENT_KEYS: &[&str] = &["amdhsa.version", "amdhsa.kernels"];
const KERNEL_KEYS: &[&str] = &[
    ".name",
    ".symbol",
    ".kernarg_segment_size",
    ".group_segment_fixed_size",
    ".private_segment_fixed_size",
    ".kernarg_segment_align",
    ".wavefront_size",
    ".sgpr_count",
    ".vgpr_count",
    ".max_flat_workgroup_size",
];
const ARGUMENT_KEYS: &[&str] = &[".size", ".offset", ".value_kind"];

type MetadataError = (Range<u32>, String);

impl Reader<'_> {
    pub(super) fn read_metadata(&mut self, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let body = expansion::take_body(cursor, start, &[], &[".end_amdgpu_metadata"])?;
        let yaml = blank_out_comments(&cursor.text()[body.clone()]);
        let base = self.to_source_range(body).start;
        let document = match str::from_utf8(&yaml) {
            Ok(yaml) => {
                Builder { events: Parser::new_from_str(yaml), yaml, base, reached: (0, 0) }.parse_document()
            }
            Err(error) => {
                let at = base + error.valid_up_to() as u32;
                Err((at..at + 1, "metadata must be UTF-8".to_owned()))
            }
        };
        match document {
            Ok(document) => {
                self.require_keys(&document, DOCUMENT_KEYS);
                for kernel in document.kernels() {
                    self.require_keys(kernel, KERNEL_KEYS);
                    let arguments = kernel.get(".args").map_or(&[][..], Metadata::items);
                    arguments.iter().for_each(|argument| self.require_keys(argument, ARGUMENT_KEYS));
                }
                self.metadata.push((self.get_current_statement(), document));
            }
            Err((range, message)) => self.report_at(range, message),
        }
        Ok(())
    }

    fn require_keys(&mut self, map: &Metadata, keys: &[&str]) {
        let missing: Vec<&str> = keys.iter().copied().filter(|key| map.get(key).is_none()).collect();
        if !missing.is_empty() {
            self.report_at(
                map.text.clone(),
                format!("this part of the metadata lacks `{}`", missing.join("`, `")),
            );
        }
    }
}

/// The assembler's comments count in metadata too. They become spaces, so that positions do not change.
fn blank_out_comments(text: &[u8]) -> Vec<u8> {
    let mut yaml = text.to_vec();
    let mut line = if text.iter().any(|byte| b";/#".contains(byte)) { 0 } else { text.len() };
    while line < text.len() {
        let mut comments = Comments::from_line_start(text, line);
        for comment in &mut comments {
            yaml[comment].iter_mut().filter(|byte| !b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
        }
        line = comments.find_next_line();
    }
    yaml
}

struct Builder<'yaml> {
    events: Parser<'yaml, StrInput<'yaml>>,
    yaml: &'yaml str,
    base: u32,
    /// The parser counts characters: its last character index, and the byte offset of that.
    reached: (usize, usize),
}

impl<'yaml> Builder<'yaml> {
    fn parse_document(&mut self) -> Result<Metadata, MetadataError> {
        self.parse_node(0)?.ok_or_else(|| (self.base..self.base, "the metadata is empty".to_owned()))
    }

    /// `None` at the end of a collection.
    fn parse_node(&mut self, depth: u32) -> Result<Option<Metadata>, MetadataError> {
        let (event, text) = self.next_event()?;
        if depth == MAX_DEPTH {
            return Err((text, format!("metadata nests at most {MAX_DEPTH} deep")));
        }
        let node = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart(_) => return self.parse_node(depth),
            Event::StreamEnd | Event::DocumentEnd | Event::SequenceEnd | Event::MappingEnd => {
                return Ok(None);
            }
            Event::Alias(_) => return Err((text, "metadata cannot use YAML aliases".to_owned())),
            Event::Scalar(value, _, _, tag) => parse_scalar(&value, tag.as_ref().map(|tag| &*tag.suffix)),
            Event::SequenceStart(..) => Node::Array(self.parse_children(depth)?),
            Event::MappingStart(..) => {
                let mut children = self.parse_children(depth)?.into_iter();
                Node::Map(std::iter::from_fn(|| children.next().zip(children.next())).collect())
            }
        };
        Ok(Some(Metadata { node, text }))
    }

    fn parse_children(&mut self, depth: u32) -> Result<Vec<Metadata>, MetadataError> {
        std::iter::from_fn(|| self.parse_node(depth + 1).transpose()).collect()
    }

    fn next_event(&mut self) -> Result<(Event<'yaml>, Range<u32>), MetadataError> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, self.locate_marker(span.start)..self.locate_marker(span.end)))
            }
            Some(Err(error)) => {
                let at = self.locate_marker(*error.marker());
                Err((at..at, format!("the metadata is not valid YAML: {}", error.info())))
            }
            None => Ok((Event::StreamEnd, self.base..self.base)),
        }
    }

    fn locate_marker(&mut self, marker: Marker) -> u32 {
        let (characters, bytes) = self.reached;
        let (before, after) = self.yaml.split_at(bytes);
        let bytes = match marker.index().checked_sub(characters) {
            Some(ahead) => bytes + after.chars().take(ahead).map(char::len_utf8).sum::<usize>(),
            None => {
                bytes
                    - before
                        .chars()
                        .rev()
                        .take(characters - marker.index())
                        .map(char::len_utf8)
                        .sum::<usize>()
            }
        };
        self.reached = (marker.index(), bytes);
        self.base + bytes as u32
    }
}

/// Quotes do not make a scalar a string: only the tag `!str` does.
pub fn parse_scalar(text: &str, tag: Option<&str>) -> Node {
    let string = || Node::String(text.to_owned());
    match tag {
        Some("nil") => Node::Nil,
        Some("str") => string(),
        Some("float") => text.parse().map_or_else(|_| string(), Node::Float),
        _ => parse_integer(text)
            .or_else(|| text.parse().ok().map(Node::Bool))
            .or_else(|| text.parse().ok().map(Node::Float))
            .unwrap_or_else(string),
    }
}

fn parse_integer(text: &str) -> Option<Node> {
    let (digits, is_negative) = text.strip_prefix('-').map_or((text, false), |digits| (digits, true));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', b'o', ..] => (8, &digits[2..]),
        [b'0', b'0'..=b'9', ..] => (8, &digits[1..]),
        _ => (10, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if is_negative { 0i64.checked_sub_unsigned(value).map(Node::Signed) } else { Some(Node::Unsigned(value)) }
}
