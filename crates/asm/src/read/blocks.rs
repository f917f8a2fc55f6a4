//! Splits a function's code into basic blocks, and assigns the label IDs.

use rustc_hash::FxHashMap;
use wavesmith_ir::{Block, BlockId, Function, Label, LabelId, Place, Reference, SourceId, SymbolId, Symbols};
use wavesmith_isa::Control;

use super::code_buffer::{Marker, MarkerKind};
use super::functions::FunctionBuilder;
use super::references::LabelUses;

struct BlockBuilder<'a> {
    symbols: &'a Symbols,
    uses: &'a LabelUses,
    /// The last is still open.
    blocks: Vec<Block>,
    labels: Vec<Label>,
    offsets: Vec<u32>,
    ids: FxHashMap<SymbolId, LabelId>,
    last_labelled: Option<BlockId>,
}

/// Returns the offset of each label too.
pub(super) fn build_blocks(
    builder: FunctionBuilder,
    symbols: &Symbols,
    uses: &LabelUses,
) -> (Function, Vec<u32>) {
    let FunctionBuilder {
        buffer,
        mut function,
        generated_labels,
        end,
        alignment,
        is_pinned,
        has_preload_prologue,
        ..
    } = builder;
    let preload_entry = has_preload_prologue.then(|| buffer.find_preload_entry()).flatten();
    let entry = Block {
        start: 0,
        end: 0,
        source: None,
        alignment,
        data_before: 0,
        pinned: is_pinned,
        is_preload_entry: false,
    };
    let unnamed = Label { symbol: None, block: BlockId::ENTRY, escapes: false };
    let labels = vec![unnamed; generated_labels.len()];
    let offset_of = |&position: &u32| buffer.offsets.get(position as usize).copied().unwrap_or(end);
    let offsets = generated_labels.iter().map(offset_of).collect();
    let mut block_builder = BlockBuilder {
        symbols,
        uses,
        blocks: vec![entry],
        labels,
        offsets,
        ids: FxHashMap::default(),
        last_labelled: None,
    };

    let mut generated: Vec<(u32, usize)> = generated_labels.into_iter().zip(0..).collect();
    generated.sort_unstable();
    let mut generated = generated.into_iter().peekable();
    let mut markers = buffer.markers.chunk_by(|left, right| left.position == right.position).peekable();
    let mut follows_transfer = false;
    let mut first_generated = Vec::from_iter((0..block_builder.labels.len() as u32).map(LabelId));
    for position in 0..=buffer.code.len() as u32 {
        let inst = buffer.code.get(position as usize);
        if follows_transfer && inst.is_some() {
            block_builder.start_block(position, None);
        }
        if let Some(markers) = markers.next_if(|markers| markers[0].position == position) {
            block_builder.apply_markers(markers, inst.is_none());
        }
        let mut first = None;
        while let Some((_, label)) = generated.next_if(|generated| generated.0 == position) {
            block_builder.labels[label].block = block_builder.start_block(position, None);
            first_generated[label] = *first.get_or_insert(LabelId(label as u32));
        }
        if preload_entry == Some(position as usize) {
            block_builder.start_block(position, None);
            block_builder.get_open_block().is_preload_entry = true;
        }
        let block = block_builder.get_open_block();
        if let Some(inst) = inst {
            block.source = block.source.or(inst.origin.source());
            block.end = position + 1;
            follows_transfer = inst.opcode.control() != Control::Continue;
        }
    }
    for target in function.references.iter_mut().flat_map(Reference::iter_places_mut) {
        match *target {
            Place::Label(generated) => *target = Place::Label(first_generated[generated.0 as usize]),
            Place::Symbol(symbol) => {
                *target = block_builder.ids.get(&symbol).map_or(*target, |&label| Place::Label(label))
            }
        }
    }
    (
        Function {
            code: buffer.code,
            blocks: block_builder.blocks,
            labels: block_builder.labels,
            ..function
        },
        block_builder.offsets,
    )
}

impl BlockBuilder<'_> {
    fn get_open_block(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("the entry block is always there")
    }

    fn get_open_block_id(&self) -> BlockId {
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// Makes sure that a block starts at `position`.
    fn start_block(&mut self, position: u32, source: Option<SourceId>) -> BlockId {
        if self.get_open_block().start < position {
            self.push_block(position);
        }
        let block = self.get_open_block();
        block.source = block.source.or(source);
        self.get_open_block_id()
    }

    fn push_block(&mut self, position: u32) {
        let pinned = self.get_open_block().pinned;
        self.blocks.push(Block {
            start: position,
            end: position,
            source: None,
            alignment: 4,
            data_before: 0,
            pinned,
            is_preload_entry: false,
        });
    }

    /// Starts a block for padding or data, which separates the next instruction from any label before it.
    fn start_padded_block(&mut self, marker: &Marker, may_share: bool) -> &mut Block {
        if self.last_labelled == Some(self.get_open_block_id())
            || !may_share && self.get_open_block().source.is_some()
        {
            self.push_block(marker.position);
        }
        self.start_block(marker.position, Some(marker.source));
        self.get_open_block()
    }

    /// After the last instruction, only a label that a branch names makes a block.
    fn apply_markers(&mut self, markers: &[Marker], is_at_end: bool) {
        let last_data = markers.iter().rposition(|marker| matches!(marker.kind, MarkerKind::Data { .. }));
        for (index, marker) in markers.iter().enumerate() {
            match marker.kind {
                MarkerKind::Label(_) if Some(index) < last_data => {}
                MarkerKind::Label(symbol) if !is_at_end || self.uses.is_branched_to(symbol) => {
                    self.add_label(symbol, marker)
                }
                _ if is_at_end => {}
                MarkerKind::Align(bytes) if bytes > 4 => {
                    let may_share = self.get_open_block().data_before == 0;
                    let block = self.start_padded_block(marker, may_share);
                    block.alignment = block.alignment.max(bytes);
                }
                MarkerKind::Data { size, .. } => {
                    let may_share = self.get_open_block().alignment == 4;
                    self.start_padded_block(marker, may_share).data_before += size;
                }
                MarkerKind::Pin(pinned) if pinned != self.get_open_block().pinned => {
                    self.start_block(marker.position, Some(marker.source));
                    self.get_open_block().pinned = pinned;
                }
                _ => {}
            }
        }
    }

    fn add_label(&mut self, symbol: SymbolId, marker: &Marker) {
        let entry = &self.symbols[symbol];
        if entry.is_temporary() && !self.uses.is_named(symbol) {
            return;
        }
        let block = self.start_block(marker.position, Some(marker.source));
        self.last_labelled = Some(block);
        self.offsets.push(marker.offset);
        self.ids.insert(symbol, LabelId(self.labels.len() as u32));
        self.labels.push(Label {
            symbol: entry.name().map(|_| symbol),
            block,
            escapes: self.uses.escapes(symbol),
        });
    }
}
