//! Rewrites a finished function instruction by instruction, keeping its blocks, labels and distances right.

use wavesmith_ir::{Block, BlockId, Function, Inst, Label, LabelId, Origin, Reason, Reference, SourceId};
use wavesmith_isa::{Control, Instruction, SyncKind};

use crate::finalize;

/// The function as far as it is rewritten.
pub struct Editor(Function);

/// A label that is still to be placed.
pub struct NewLabel {
    id: LabelId,
    /// What a branch to it takes.
    pub reference: u32,
}

/// Shows `visit` each instruction with its position. The result has what `visit` pushes.
pub fn edit(input: &Function, mut visit: impl FnMut(&mut Editor, usize, Inst)) -> Function {
    let code = Vec::with_capacity(input.code.len());
    let mut editor = Editor(input.with_code(code, Vec::new(), input.reasons.clone()));
    let mut new_ids = Vec::with_capacity(input.blocks.len());
    for block in &input.blocks {
        new_ids.push(editor.open(block.clone()));
        block.range().for_each(|position| visit(&mut editor, position, input.code[position]));
    }
    let mut output = editor.0;
    for label in &mut output.labels[..input.labels.len()] {
        label.block = new_ids[label.block.index()];
    }
    finalize::settle_positions(input, &mut output);
    output
}

/// Replaces or deletes single instructions outside pinned regions. A clause shrinks with its members.
pub fn filter_map(input: &Function, mut change: impl FnMut(usize, Inst) -> Option<Instruction>) -> Function {
    let mut changed: Vec<Option<Instruction>> =
        input.code.iter().map(|inst| Some(inst.instruction)).collect();
    for position in input.blocks.iter().filter(|block| !block.pinned).flat_map(Block::range) {
        changed[position] = change(position, input.code[position]);
    }
    edit(input, |editor, position, inst| {
        let Some(mut instruction) = changed[position] else { return };
        if instruction.opcode.sync_kind() == Some(SyncKind::Clause) {
            let length = usize::from(instruction.immediate().unwrap_or(0) & 63) + 1;
            match length
                - changed[position + 1..].iter().take(length).filter(|member| member.is_none()).count()
            {
                left if left == length => {}
                0 | 1 => return,
                left => instruction = Instruction::clause(input.target.arch, left as u8),
            }
        }
        editor.push(Inst { instruction, ..inst });
    })
}

impl Editor {
    pub fn push(&mut self, inst: Inst) {
        let has_ended = self.0.code.last().is_some_and(|last| last.opcode.control() != Control::Continue);
        if has_ended {
            self.start_block(None);
        }
        self.0.code.push(inst);
        self.block().end += 1;
    }

    pub fn insert(&mut self, instructions: impl IntoIterator<Item = Instruction>, why: &'static str) {
        let origin = Origin::inserted(self.0.reasons.len());
        self.0.reasons.push(Reason::plain(why));
        instructions.into_iter().for_each(|instruction| self.push(Inst { instruction, origin }));
    }

    pub fn new_label(&mut self) -> NewLabel {
        let id = LabelId(self.0.labels.len() as u32);
        self.0.labels.push(Label { symbol: None, block: BlockId::ENTRY, escapes: false });
        self.0.references.push(Reference::to_label(id));
        NewLabel { id, reference: self.0.references.len() as u32 - 1 }
    }

    pub fn place(&mut self, label: NewLabel) {
        self.start_block(None);
        self.0.labels[label.id.0 as usize].block = BlockId(self.0.blocks.len() as u32 - 1);
    }

    /// The block that the next instruction joins.
    pub fn block(&mut self) -> &mut Block {
        self.0.blocks.last_mut().expect("a block is open")
    }

    /// Makes the next instruction the first of a block.
    pub fn start_block(&mut self, source: Option<SourceId>) {
        let current = self.block().clone();
        if !current.range().is_empty() {
            self.open(Block { source, alignment: 1, data_before: 0, is_preload_entry: false, ..current });
        }
    }

    fn open(&mut self, block: Block) -> BlockId {
        let here = self.0.code.len() as u32;
        self.0.blocks.push(Block { start: here, end: here, ..block });
        BlockId(self.0.blocks.len() as u32 - 1)
    }
}
