//! A function as the allocator rewrites it: blocks in reverse postorder, and true VGPR numbers.

use std::ops::Range;

use wavesmith_ir::{BlockId, Exit, Flow, Function, Inst, Origin};
use wavesmith_isa::{Arch, Banks, Control, HwField, Instruction, Operand, Reg, RegFile, SyncKind, Traits};

use crate::{Fault, finalize, raise};

/// A place in the input: the top of a block, an instruction, or the end of a block. Code that the allocator
/// inserts shares the time of what follows it, so all that is known by time stays true.
pub(super) type Time = u32;

/// Blocks come after this time.
pub(super) const BEFORE_ENTRY: Time = 1;

#[derive(Clone)]
pub(super) struct Listing {
    pub lines: Vec<Line>,
    /// Where each block's lines start, and where the last one's end.
    pub starts: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub inst: Inst,
    pub time: Time,
}

/// The control flow, which allocation never changes. A block is known by its rank in reverse postorder.
pub(super) struct Shape<'a> {
    pub function: &'a Function,
    flow: Flow,
    pub blocks: Vec<BlockShape>,
}

#[derive(Clone, Default)]
pub(super) struct BlockShape {
    pub enter: Time,
    pub exit: Time,
    /// Its last instruction must stay last.
    pub has_terminator: bool,
    /// The input asked that nothing in it moves.
    pub is_pinned: bool,
    /// A wave may start here.
    pub is_entry: bool,
    /// It ends where every register is live.
    pub is_opaque: bool,
    /// It ends in a call or a computed jump.
    pub calls: bool,
    /// The blocks of the loop that it heads, if any.
    pub heads: Range<u32>,
    /// The header of the innermost loop around it, not counting one that it heads.
    pub within: Option<u32>,
    pub depth: u32,
    /// No block before this one can be reached from it.
    pub earliest: u32,
}

impl Listing {
    /// Folds the bank switches into the register numbers, and drops them.
    pub(super) fn new(shape: &Shape) -> Result<Listing, Fault> {
        let (function, arch) = (shape.function, shape.function.target.arch);
        let entry_banks = raise::banks_at_block_entries(function, &shape.flow);
        let mut listing = Listing { lines: Vec::with_capacity(function.code.len()), starts: vec![0] };
        for (&block, place) in shape.flow.order().iter().zip(&shape.blocks) {
            let mut banks = entry_banks.get(block.index()).copied();
            for (mut inst, time) in function.block_code(block).iter().copied().zip(place.enter + 1..) {
                if let Some(banks) = &mut banks {
                    raise::fold_banks(&mut inst, banks, arch)?;
                }
                if inst.opcode.sync_kind() != Some(SyncKind::SetBanks) {
                    listing.lines.push(Line { inst, time });
                }
                let selected =
                    inst.hwreg_value().map(Banks::from_mode).filter(|&set| set != Banks::default());
                if let Some(selected) =
                    selected.filter(|_| banks.is_some() && inst.writes_field(HwField::Mode, arch))
                {
                    let instruction = Instruction::set_banks(arch, selected, Banks::default());
                    listing.lines.push(Line {
                        inst: Inst { instruction, origin: Origin::UNEXPLAINED },
                        time: time + 1,
                    });
                }
            }
            listing.starts.push(listing.lines.len() as u32);
        }
        Ok(listing)
    }

    pub(super) fn block(&self, rank: usize) -> Range<usize> {
        self.starts[rank] as usize..self.starts[rank + 1] as usize
    }

    /// Every register operand of one file, with its line.
    pub(super) fn registers(&self, file: RegFile) -> impl Iterator<Item = (&Line, Reg)> {
        let all = self
            .lines
            .iter()
            .flat_map(|line| line.inst.registers().map(move |(_, register)| (line, register)));
        all.filter(move |(_, register)| register.file().whole() == file)
    }

    pub(super) fn first_free_virtual_vgpr(&self) -> u16 {
        let ends = self
            .registers(RegFile::Vector)
            .map(|(_, register)| register.first() + u16::from(register.count()));
        ends.fold(RegFile::Vector.virtual_numbers().start, u16::max)
    }

    /// AGPRs that are only copied, loaded and stored are a compiler's overflow. They become virtual VGPRs, so that
    /// the two files need not share the registers by a guess.
    pub(super) fn dissolve_overflow_agprs(&mut self, arch: Arch) {
        let is_copy = |inst: &Inst| {
            inst.is_plain_move()
                && inst.registers().filter(|(_, register)| register.units().first.is_vector()).count() == 2
        };
        if !self
            .registers(RegFile::Accumulator)
            .all(|(line, _)| is_copy(&line.inst) || line.inst.memory().is_some())
        {
            return;
        }
        let first = self.first_free_virtual_vgpr();
        for Line { inst, .. } in &mut self.lines {
            let (old, was_copy) = (inst.operands, is_copy(inst));
            for operand in &mut inst.operands {
                if let Operand::Reg(register) = operand
                    && register.file() == RegFile::Accumulator
                {
                    *register = Reg::new(RegFile::Vector, first + register.first(), register.count());
                }
            }
            if let [Operand::Reg(to), Operand::Reg(from), ..] = inst.operands
                && was_copy
                && inst.operands != old
            {
                inst.instruction = Instruction::vector_move(arch, to, from);
            }
        }
    }

    pub(super) fn into_function(self, shape: &Shape) -> Function {
        let input = shape.function;
        let (mut code, mut blocks) = (Vec::with_capacity(self.lines.len()), input.blocks.clone());
        for (id, block) in input.block_ids().zip(&mut blocks) {
            block.start = code.len() as u32;
            code.extend(self.lines[self.block(shape.flow.rank(id))].iter().map(|line| line.inst));
            block.end = code.len() as u32;
        }
        let mut function = input.with_code(code, blocks, input.reasons.clone());
        function.virtual_names = Default::default();
        finalize::settle_positions(input, &mut function);
        function
    }
}

impl<'a> Shape<'a> {
    pub(super) fn new(function: &'a Function) -> Shape<'a> {
        let flow = Flow::new(function);
        let mut time = BEFORE_ENTRY;
        let describe = |&block: &BlockId| {
            let code = function.block_code(block);
            // A label right after `s_getpc` names its result.
            let has_terminator = code
                .last()
                .is_some_and(|last| last.opcode.control() != Control::Continue || last.is(Traits::GET_PC));
            let enter = time + 1;
            time = enter + code.len() as u32 + u32::from(!has_terminator);
            BlockShape {
                enter,
                exit: time,
                has_terminator,
                is_pinned: function.block(block).pinned,
                is_entry: block != BlockId::ENTRY && function.block(block).is_preload_entry,
                is_opaque: !matches!(flow.exit(block), Exit::Local | Exit::End),
                calls: matches!(flow.exit(block), Exit::Call | Exit::LocalCall | Exit::Indirect),
                ..BlockShape::default()
            }
        };
        let mut blocks: Vec<BlockShape> = flow.order().iter().map(describe).collect();
        flow.entries().iter().for_each(|&entry| blocks[flow.rank(entry)].is_entry = true);
        let mut shape = Shape { function, flow, blocks };
        shape.find_loops();
        shape
    }

    /// A loop is the run of blocks from a header to the last one that leads back to it, or into it.
    fn find_loops(&mut self) {
        let mut inner: Vec<Range<u32>> = Vec::new();
        for header in (0..self.blocks.len() as u32).rev() {
            let Some(latch) = self.predecessors(header).max().filter(|&latch| latch >= header) else {
                continue;
            };
            let mut end = latch + 1;
            while let Some(nested) = inner.pop_if(|nested| nested.start < end) {
                end = end.max(nested.end);
            }
            self.blocks[header as usize].heads = header..end;
            inner.push(header..end);
        }
        let mut open: Vec<Range<u32>> = Vec::new();
        for (block, rank) in self.blocks.iter_mut().zip(0..) {
            while open.pop_if(|around| around.end <= rank).is_some() {}
            block.within = open.last().map(|around| around.start);
            open.extend(Some(block.heads.clone()).filter(|heads| !heads.is_empty()));
            block.depth = open.len() as u32;
            block.earliest = open.first().map_or(rank, |outermost| outermost.start);
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| block.calls)
    }

    pub(super) fn predecessors(&self, rank: u32) -> impl Iterator<Item = u32> + Clone {
        self.flow
            .predecessors(self.flow.order()[rank as usize])
            .iter()
            .map(|&block| self.flow.rank(block) as u32)
    }
}

impl BlockShape {
    /// How often it is taken to run.
    pub(super) fn frequency(&self) -> u64 {
        1 << (4 * self.depth.min(8))
    }
}
