//! Text offload bundles, as `clang -S` writes them: each member's assembly between two marker comments.

use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxHashSet;
use wavesmith_ir::{Diagnostic, Source};

use super::{Entry, check_entry_count};
use wavesmith_asm::cursor::{Cursor, Parsed, SyntaxError};
use wavesmith_asm::lines;

const MARKER_PREFIX: &[u8] = b"# __CLANG_OFFLOAD_BUNDLE____";
const START: &[u8] = b"START__";
const END: &[u8] = b"END__";

/// The text before each member and after the last one, markers included.
#[derive(Debug)]
pub(super) struct Layout(Vec<Vec<u8>>);

/// A marker's line, with its line break.
struct Marker<'a> {
    line: Range<usize>,
    is_start: bool,
    id: &'a [u8],
}

pub(super) fn is_bundle(text: &[u8]) -> bool {
    find_markers(text).next().is_some()
}

fn find_markers(text: &[u8]) -> impl Iterator<Item = Marker<'_>> {
    memmem::find_iter(text, MARKER_PREFIX).filter_map(|marker| {
        let start = marker - text[..marker].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        if start != lines::find_first_line(text) && !matches!(text[..start].last(), Some(b'\n' | b'\r')) {
            return None;
        }
        let end = memchr::memchr2(b'\n', b'\r', &text[marker..]).map_or(text.len(), |length| marker + length);
        let rest = &text[marker + MARKER_PREFIX.len()..end];
        let id = rest.strip_prefix(START).or_else(|| rest.strip_prefix(END))?.trim_ascii();
        Some(Marker { line: start..lines::skip_line_break(text, end), is_start: rest.starts_with(START), id })
    })
}

pub(super) fn parse(name: &str, text: Vec<u8>) -> Result<(Vec<Entry>, Layout), Vec<Diagnostic>> {
    parse_entries(&text).map_err(|error| {
        let span = Source::of_file(name, text).span(error.range.start as u32..error.range.end as u32);
        vec![Diagnostic::error(span, error.message)]
    })
}

fn parse_entries(text: &[u8]) -> Parsed<(Vec<Entry>, Layout)> {
    let (mut entries, mut separators) = (Vec::new(), Vec::new());
    let (mut markers, mut ids) = (find_markers(text), FxHashSet::default());
    let (mut separator_start, mut line_count, mut bundle_index) = (lines::find_first_line(text), 0, 0);
    while let Some(start) = markers.next() {
        let end = markers.next().filter(|end| start.is_start && !end.is_start && end.id == start.id);
        let Some(end) = end else {
            let message = format!("unmatched offload bundle marker for `{}`", start.id.escape_ascii());
            return Err(SyntaxError::new(start.line, message));
        };
        check_entry_count(entries.len() + 1)
            .map_err(|message| SyntaxError::new(start.line.clone(), message))?;
        check_separator(text, separator_start..start.line.end)?;
        // An ID that repeats starts the next bundle.
        if !ids.insert(start.id) {
            (ids, bundle_index) = (FxHashSet::from_iter([start.id]), bundle_index + 1);
        }
        let (separator, contents) =
            (&text[separator_start..start.line.end], &text[start.line.end..end.line.start]);
        let offset = line_count + lines::count_breaks(separator);
        entries.push(Entry { id: start.id.to_vec(), bytes: contents.to_vec(), bundle_index, offset });
        separators.push(separator.to_vec());
        (separator_start, line_count) = (end.line.start, offset + lines::count_breaks(contents));
    }
    check_separator(text, separator_start..text.len())?;
    separators.push(text[separator_start..].to_vec());
    Ok((entries, Layout(separators)))
}

/// Only comments are allowed between members.
fn check_separator(text: &[u8], range: Range<usize>) -> Parsed<()> {
    let (text, mut line) = (&text[..range.end], range.start);
    while line < range.end {
        let cursor = Cursor::new(text, line);
        if !cursor.is_at_end() && cursor.peek() != b'#' {
            return Err(cursor.create_error("this statement is outside every member of the offload bundle"));
        }
        line = lines::Comments::from_line_start(text, line).find_next_line();
    }
    Ok(())
}

impl Layout {
    /// Clang looks for a line break before each marker.
    pub(super) fn new(entries: &[Entry]) -> Layout {
        let mut separators = vec![Vec::new()];
        for entry in entries {
            // A line break in an ID would turn the rest of it into a statement.
            let id = entry.id.escape_ascii().to_string();
            let format_marker = |kind| [MARKER_PREFIX, kind, b" ", id.as_bytes(), b"\n"].concat();
            separators
                .last_mut()
                .expect("there is a first separator")
                .extend([b"\n", &format_marker(START)[..]].concat());
            separators.push(format_marker(END));
        }
        Layout(separators)
    }
}

pub(super) fn write(entries: &[Entry], Layout(separators): &Layout) -> Vec<u8> {
    let mut text = separators[0].clone();
    for (entry, separator) in entries.iter().zip(&separators[1..]) {
        text.extend(&entry.bytes);
        if !matches!(text.last(), Some(b'\n' | b'\r')) {
            text.push(b'\n');
        }
        text.extend(separator);
    }
    text
}
