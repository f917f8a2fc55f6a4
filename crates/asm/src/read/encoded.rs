//! Decodes the executable data in a function, such as instructions that are written as `.long`.
//!
//! Data is reachable where code falls through or jumps to it, or where it directly precedes code. Decoding then
//! continues to its end. What fails to decode after a jump is data again, unless it is a jump target.

use std::collections::BTreeSet;

use wavesmith_ir::{Content, Inst, Origin, SourceId, StatementKind, SymbolKind};
use wavesmith_isa::Instruction;

use super::Reader;
use super::code_buffer::{CodeBuffer, Marker, MarkerKind};
use super::functions::FunctionBuilder;
use crate::limits::MAX_STATEMENTS;

/// More than the longest instruction.
const LOOKAHEAD: usize = 32;

struct Decoder<'a, 'options> {
    reader: &'a mut Reader<'options>,
    builder: &'a mut FunctionBuilder,
    /// The offsets that code jumps to.
    targets: BTreeSet<i64>,
    is_reached: bool,
}

/// How far decoding got.
#[derive(Clone, Copy)]
struct Progress {
    instructions: usize,
    offset: u32,
}

impl Reader<'_> {
    pub(super) fn decode_data(&mut self, builder: &mut FunctionBuilder) {
        let CodeBuffer { code, offsets, markers } = &builder.buffer;
        // Fills after the last code and the last other data are padding.
        let is_content = |marker: &Marker| match marker.kind {
            MarkerKind::Data { content, .. } => {
                (marker.position as usize) < code.len() || !matches!(content, Content::Fill { .. })
            }
            _ => false,
        };
        let Some(last_content) = markers.iter().rposition(is_content) else { return };
        let targets = code
            .iter()
            .zip(offsets)
            .filter_map(|(inst, &offset)| self.find_jump_target(inst, builder.section, offset))
            .collect();
        let old = std::mem::take(&mut builder.buffer);
        let mut decoder = Decoder { reader: self, builder, targets, is_reached: true };
        let (mut index, mut copied) = (0, 0);
        while let Some(marker) = old.markers.get(index) {
            decoder.copy_code(&old, copied..marker.position as usize);
            copied = marker.position as usize;
            let candidates = old.markers[index..].iter().take((last_content + 1).saturating_sub(index));
            let group = candidates.take_while(|next| {
                next.position == marker.position && !matches!(next.kind, MarkerKind::Align(_))
            });
            let group = &old.markers[index..][..group.count()];
            let is_last =
                old.markers.get(index + group.len()).is_none_or(|next| next.position != marker.position);
            match group {
                [] => decoder.keep_marker(marker),
                _ => decoder.process_markers(group, is_last && copied < old.code.len()),
            }
            index += group.len().max(1);
        }
        decoder.copy_code(&old, copied..old.code.len());
    }
}

impl Decoder<'_, '_> {
    fn copy_code(&mut self, old: &CodeBuffer, range: std::ops::Range<usize>) {
        self.is_reached = old.code[range.clone()].last().map_or(self.is_reached, |last| last.falls_through());
        self.builder.buffer.code.extend_from_slice(&old.code[range.clone()]);
        self.builder.buffer.offsets.extend_from_slice(&old.offsets[range]);
    }

    fn keep_marker(&mut self, marker: &Marker) {
        let position = self.builder.buffer.code.len() as u32;
        self.builder.buffer.markers.push(Marker { position, ..*marker });
    }

    /// `markers` have no instruction and no alignment among them.
    fn process_markers(&mut self, mut markers: &[Marker], mut runs_into_code: bool) {
        while let [marker, rest @ ..] = markers {
            if let Some(label) = marker.as_label()
                && self.reader.environment.symbols[label].kind == SymbolKind::Object
            {
                (self.is_reached, runs_into_code) = (false, false);
            }
            if let MarkerKind::Data { size, .. } = marker.kind
                && self.builder.function.opaque.is_none()
            {
                let is_target = self.is_jumped_into(marker.offset, marker.offset + size);
                let is_certain = self.is_reached || is_target;
                let starts_statement = self.reader.source.statement(marker.source).offset == marker.offset;
                if starts_statement && (std::mem::take(&mut runs_into_code) || is_certain) {
                    let decoded = self.decode_markers(markers, is_certain);
                    if decoded > 0 {
                        markers = &markers[decoded..];
                        continue;
                    }
                } else if is_target {
                    self.builder.mark_opaque(marker.source, "a branch leads into the middle of this data");
                }
                self.is_reached = false;
            }
            self.keep_marker(marker);
            markers = rest;
        }
    }

    fn is_jumped_into(&self, start: u32, end: u32) -> bool {
        self.targets.range(i64::from(start)..i64::from(end)).next().is_some()
    }

    /// Decodes from the first of `markers` on. Returns how many of them are now code.
    fn decode_markers(&mut self, markers: &[Marker], is_certain: bool) -> usize {
        let start = Progress { instructions: self.builder.buffer.code.len(), offset: markers[0].offset };
        let (mut reached, mut last_jump) = (start, start);
        let mut bytes = Vec::new();
        let (mut loaded, mut current) = (0, 0);
        let failure = loop {
            let used = (reached.offset - start.offset) as usize;
            while bytes.len() < used + LOOKAHEAD
                && markers.get(loaded).is_some_and(|marker| self.load_bytes(marker, &mut bytes))
            {
                loaded += 1;
            }
            current += markers[current..]
                .iter()
                .take_while(|marker| get_end_offset(marker) <= reached.offset)
                .count();
            let Some(marker) = markers.get(current) else { break None };
            let after_jump = reached.instructions > start.instructions && !self.is_reached;
            if after_jump && self.reader.source.statement(marker.source).offset == reached.offset {
                last_jump = reached;
            }
            let instruction = Instruction::decode(self.builder.function.target, &bytes[used..]);
            let Some(instruction) = instruction.filter(|_| reached.instructions < MAX_STATEMENTS) else {
                break Some(marker.source);
            };
            self.add_instruction(
                Inst { instruction, origin: Origin::from_source(marker.source) },
                reached.offset,
            );
            reached = Progress {
                instructions: reached.instructions + 1,
                offset: reached.offset + instruction.size(),
            };
        };
        if let Some(source) = failure {
            let is_executed = is_certain && last_jump.offset == start.offset
                || self.is_jumped_into(last_jump.offset, reached.offset + 1);
            self.roll_back(source, is_executed, last_jump);
            reached = last_jump;
        }
        self.commit_decoded(markers, reached.offset)
    }

    /// Returns false for data whose bytes are not known yet.
    fn load_bytes(&self, marker: &Marker, bytes: &mut Vec<u8>) -> bool {
        let MarkerKind::Data { content, size } = marker.kind else { return true };
        let known = bytes.len();
        bytes.resize(known + size as usize, 0);
        let is_known =
            content.write(&self.reader.sections.sections[self.builder.section.index()], &mut bytes[known..]);
        if !is_known {
            bytes.truncate(known);
        }
        is_known
    }

    fn add_instruction(&mut self, inst: Inst, offset: u32) {
        self.targets.extend(self.reader.find_jump_target(&inst, self.builder.section, offset));
        self.is_reached = inst.falls_through();
        self.builder.buffer.code.push(inst);
        self.builder.buffer.offsets.push(offset);
    }

    fn roll_back(&mut self, source: SourceId, is_executed: bool, back_to: Progress) {
        if is_executed {
            self.builder.mark_opaque(source, "reachable data cannot be decoded as an instruction");
        }
        self.builder.buffer.code.truncate(back_to.instructions);
        self.builder.buffer.offsets.truncate(back_to.instructions);
        self.is_reached = false;
    }

    /// Marks the statements before `end` as code, and positions their labels. Returns the number of markers
    /// consumed.
    fn commit_decoded(&mut self, markers: &[Marker], end: u32) -> usize {
        let count = markers.iter().take_while(|marker| marker.offset < end).count();
        for marker in &markers[..count] {
            if let MarkerKind::Data { .. } = marker.kind {
                self.reader.source.statements[marker.source.0 as usize].kind = StatementKind::Encoded;
            } else if let Some(position) = self.builder.buffer.find_position(marker.offset.into(), end) {
                self.builder.buffer.markers.push(Marker { position, ..*marker });
            } else {
                self.builder.mark_opaque(marker.source, "a label or a directive is inside an instruction");
            }
        }
        count
    }
}

fn get_end_offset(marker: &Marker) -> u32 {
    if let MarkerKind::Data { size, .. } = marker.kind { marker.offset + size } else { marker.offset }
}
