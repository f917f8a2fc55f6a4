//! A function: one flat list of instructions, cut into blocks.

use std::ops::{Deref, DerefMut, Range};

use wavesmith_isa::{Banks, Instruction, Operand, Target, Unit};

use crate::{Reference, SharedState, SymbolId, VirtualNames};

/// Holds all that passes and checks need, so that functions can be worked on apart from their module.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub kind: FunctionKind,
    pub target: Target,
    pub code: Vec<Inst>,
    /// In layout order; together they cover `code`. The first is the entry.
    pub blocks: Vec<Block>,
    pub labels: Vec<Label>,
    pub references: Vec<Reference>,
    /// Why passes inserted what they did.
    pub reasons: Vec<Reason>,
    /// What the kernel descriptor declares.
    pub resources: Option<Resources>,
    /// The descriptors that also launch this function, by kernel name, and that the writer cannot update: those
    /// of its other names, and those written as data.
    pub fixed_descriptors: Vec<(String, Resources)>,
    /// The metadata requires a workgroup size that is a multiple of the wave size.
    pub has_whole_waves: bool,
    pub shared_state: SharedState,
    /// LDS memory tokens, sorted by statement.
    pub tokens: Vec<(SourceId, u32)>,
    /// Rules that a comment allows on one statement, sorted by statement.
    pub allowed_rules: Vec<(SourceId, String)>,
    /// Why the function can be neither changed nor checked, such as words that decode to nothing.
    pub opaque: Option<(SourceId, String)>,
    pub virtual_names: VirtualNames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// Has a kernel descriptor.
    Kernel,
    /// Declared `@function`, has no descriptor, and returns or tail-calls: its caller may leave loads in flight.
    Callable,
    /// Any other run of code. Nothing is in flight at its start, and every register is live at its end.
    Fragment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub instruction: Instruction,
    pub origin: Origin,
}

/// A statement of the input, after macro expansion. Later statements have larger numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub u32);

/// Where an instruction came from: a statement, or a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(u32);

/// Why a pass inserted an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    pub summary: &'static str,
    pub register: Option<Unit>,
    pub producer: Option<SourceId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

/// Entered only at its top. It ends after any instruction that transfers control, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: u32,
    pub end: u32,
    /// The first statement that belongs to the block; `None` for a block that a pass made or split off.
    pub source: Option<SourceId>,
    /// The block starts at a multiple of this many bytes.
    pub alignment: u32,
    /// Bytes of data that stand before the block and are never run.
    pub data_before: u32,
    /// The author asked that nothing in it moves.
    pub pinned: bool,
    /// See [`Function::preload_entry`].
    pub is_preload_entry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelId(pub u32);

/// A name for the start of a block. Labels that only debug information uses are not among these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// `None` for a label that Wavesmith made, which the writer names.
    pub symbol: Option<SymbolId>,
    pub block: BlockId,
    /// Data, another function or a [`Reference::Expression`] names it, so unknown jumps may land on it.
    pub escapes: bool,
}

/// The registers that a kernel may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// `.amdhsa_next_free_vgpr`, which covers the AGPRs too where there are any.
    pub next_free_vgpr: u16,
    pub next_free_sgpr: u16,
    pub accum_offset: Option<u16>,
    pub reserves_vcc: bool,
    /// How many SGPRs the launch fills.
    pub entry_sgprs: u16,
    /// `.amdhsa_private_segment_fixed_size`, which ends with any spill slots.
    pub scratch_size: u32,
    pub has_dynamic_stack: bool,
    /// An arithmetic exception causes a trap.
    pub enables_exception_traps: bool,
    /// A new value for `.amdhsa_inst_pref_size`.
    pub dispatched_lines: Option<u8>,
    pub spills: Spills,
}

/// What the allocator has added to a kernel since it was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spills {
    /// The slots that hold VGPRs and AGPRs.
    pub vgprs: u32,
    pub sgprs: u32,
    /// Of scratch memory.
    pub bytes: u32,
}

impl Function {
    /// This function with other code.
    pub fn with_code(&self, code: Vec<Inst>, blocks: Vec<Block>, reasons: Vec<Reason>) -> Function {
        Function {
            name: self.name.clone(),
            code,
            blocks,
            labels: self.labels.clone(),
            references: self.references.clone(),
            reasons,
            fixed_descriptors: self.fixed_descriptors.clone(),
            tokens: self.tokens.clone(),
            allowed_rules: self.allowed_rules.clone(),
            opaque: self.opaque.clone(),
            virtual_names: self.virtual_names.clone(),
            ..*self
        }
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn block(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }

    /// The block of the instruction at `position`.
    pub fn block_at(&self, position: usize) -> BlockId {
        BlockId(self.blocks.partition_point(|block| block.range().end <= position) as u32)
    }

    pub fn block_code(&self, block: BlockId) -> &[Inst] {
        &self.code[self.block(block).range()]
    }

    /// For a block that ends in a call or a return: the register that holds the return address.
    pub fn link_register(&self, block: BlockId) -> Option<Operand> {
        self.block_code(block).last().map(|last| last.operands[0])
    }

    /// Each block with its offset in bytes, given that the function starts as well aligned as any of them.
    pub fn block_offsets(&self) -> impl Iterator<Item = (&Block, u32)> {
        self.blocks.iter().scan(0u32, |end, block| {
            let start = (*end + block.data_before).next_multiple_of(block.alignment.max(1));
            *end = start + self.code[block.range()].iter().map(|inst| inst.size()).sum::<u32>();
            Some((block, start))
        })
    }

    pub fn label(&self, label: LabelId) -> &Label {
        &self.labels[label.0 as usize]
    }

    pub fn reference(&self, instruction: &Instruction) -> Option<&Reference> {
        let symbolic = instruction
            .operands
            .iter()
            .any(|operand| matches!(operand, Operand::Reference | Operand::Reference64));
        symbolic.then(|| &self.references[instruction.literal() as usize])
    }

    /// Whether it names a VGPR directly that no encoding can, so that bank switches are still to be supplied.
    pub fn names_high_vgprs(&self) -> bool {
        let is_high = |operand: &Operand| matches!(operand, Operand::Reg(reg) if reg.first() >= Banks::REGISTERS_PER_BANK);
        self.code.iter().any(|inst| inst.operands.iter().any(is_high))
    }

    /// The memory tokens of an instruction.
    pub fn tokens_of(&self, origin: Origin) -> impl Iterator<Item = u32> + Clone {
        let source = origin.source();
        let first = self.tokens.partition_point(|&(tagged, _)| Some(tagged) < source);
        self.tokens[first..]
            .iter()
            .take_while(move |&&(tagged, _)| Some(tagged) == source)
            .map(|&(_, token)| token)
    }
}

impl Reason {
    pub const fn plain(summary: &'static str) -> Reason {
        Reason { summary, register: None, producer: None }
    }
}

impl Block {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Origin {
    const INSERTED: u32 = 1 << 31;
    /// Inserted, with no reason recorded.
    pub const UNEXPLAINED: Origin = Origin(u32::MAX);

    pub const fn from_source(source: SourceId) -> Origin {
        Origin(source.0)
    }

    /// `reason` indexes [`Function::reasons`].
    pub const fn inserted(reason: usize) -> Origin {
        Origin(Origin::INSERTED | reason as u32)
    }

    pub fn source(self) -> Option<SourceId> {
        (self.0 & Origin::INSERTED == 0).then_some(SourceId(self.0))
    }

    pub fn reason(self) -> Option<usize> {
        (self.0 & Origin::INSERTED != 0 && self != Origin::UNEXPLAINED)
            .then_some((self.0 & !Origin::INSERTED) as usize)
    }
}

impl Deref for Inst {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

impl DerefMut for Inst {
    fn deref_mut(&mut self) -> &mut Instruction {
        &mut self.instruction
    }
}

const _: () = assert!(size_of::<Inst>() == 64, "one cache line");
