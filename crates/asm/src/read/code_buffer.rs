//! Code as it was read, before it is split into functions and blocks.

use wavesmith_ir::{Content, Inst, PRELOAD_ENTRY, SourceId, SymbolId};
use wavesmith_isa::SyncKind;

/// The code of a section, or of one function.
#[derive(Default)]
pub(super) struct CodeBuffer {
    pub(super) code: Vec<Inst>,
    /// Parallel to `code`: where each instruction is in the section.
    pub(super) offsets: Vec<u32>,
    /// In the order of their positions.
    pub(super) markers: Vec<Marker>,
}

/// A label, an alignment, data or a pin between instructions.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    pub(super) kind: MarkerKind,
    pub(super) source: SourceId,
    /// How many instructions come before it.
    pub(super) position: u32,
    pub(super) offset: u32,
}

#[derive(Clone, Copy)]
pub(super) enum MarkerKind {
    Label(SymbolId),
    Align(u32),
    Data { content: Content, size: u32 },
    Pin(bool),
}

impl Marker {
    pub(super) fn as_label(&self) -> Option<SymbolId> {
        if let MarkerKind::Label(symbol) = self.kind { Some(symbol) } else { None }
    }
}

impl CodeBuffer {
    /// Splits off the marker with this index and everything after it.
    pub(super) fn split_off(&mut self, marker: usize) -> CodeBuffer {
        let first = self.markers[marker].position;
        let mut markers = self.markers.split_off(marker);
        markers.iter_mut().for_each(|marker| marker.position -= first);
        if first == 0 {
            return CodeBuffer {
                code: std::mem::take(&mut self.code),
                offsets: std::mem::take(&mut self.offsets),
                markers,
            };
        }
        let tail = CodeBuffer {
            code: self.code.split_off(first as usize),
            offsets: self.offsets.split_off(first as usize),
            markers,
        };
        // Frees memory as the functions take their copies.
        if self.code.len() < self.code.capacity() / 4 * 3 {
            self.code.shrink_to_fit();
        }
        tail
    }

    /// The offset just past the last instruction.
    pub(super) fn get_end_offset(&self) -> u32 {
        self.code.last().zip(self.offsets.last()).map_or(0, |(last, offset)| offset + last.size())
    }

    /// The position of the instruction at `offset`, or of the `end` of the code.
    pub(super) fn find_position(&self, offset: i64, end: u32) -> Option<u32> {
        let offset = u32::try_from(offset).ok()?;
        let end = (offset == end).then_some(self.code.len());
        self.offsets.binary_search(&offset).ok().or(end).map(|position| position as u32)
    }

    /// The effective entry of a wave that skips the prologue that loads its arguments: the start of the padding
    /// that contains the preload entry.
    pub(super) fn find_preload_entry(&self) -> Option<usize> {
        let offset = self.offsets.first()? + PRELOAD_ENTRY;
        let entry = self.offsets.binary_search(&offset).ok()?;
        let is_nop = |inst: &Inst| inst.opcode.sync_kind() == Some(SyncKind::ScalarNop);
        let is_aligned = |marker: &Marker| {
            marker.position as usize == entry && matches!(marker.kind, MarkerKind::Align(PRELOAD_ENTRY..))
        };
        if self.markers.iter().any(is_aligned) {
            return Some(entry);
        }
        Some(entry - self.code[..entry].iter().rev().take_while(|inst| is_nop(inst)).count())
    }

    /// The number of instructions before the padding at the end: `s_code_end`, and unreachable nops. No branch
    /// targets an instruction past the first `reached`.
    pub(super) fn measure_unpadded(&self, reached: usize) -> usize {
        let is_padding =
            |inst: &&Inst| inst.is_end_padding() || inst.opcode.sync_kind() == Some(SyncKind::ScalarNop);
        let length = self.code.len() - self.code.iter().rev().take_while(is_padding).count();
        if length >= reached.max(1) && !self.code[length - 1].falls_through() {
            return length;
        }
        self.code.len() - self.code.iter().rev().take_while(|inst| inst.is_end_padding()).count()
    }
}
