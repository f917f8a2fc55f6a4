//! One of the two functions of a proof: each block's effects and successors.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit, Function, Inst, MemoryOrder, Place, Symbols};
use wavesmith_isa::{Control, Traits};

use super::addresses::AddressAnalysis;
use super::effect::{Effect, EffectClass};
use super::reuse;
use super::storage::Storage;
use crate::Prepared;

pub(super) struct FunctionView<'a> {
    pub prepared: &'a Prepared<'a>,
    pub function: &'a Function,
    pub code: &'a [Inst],
    pub addresses: AddressAnalysis<'a>,
    pub storage: &'a Storage<'a>,
    /// One more than the function has: the last represents running off the end.
    blocks: Vec<BlockView>,
    effects: Vec<Effect>,
    /// An instruction whose meaning is unknown, and why.
    pub unsupported: Option<(usize, &'static str)>,
}

struct BlockView {
    effects: Range<u32>,
    /// Where it goes without any terminator.
    next: Option<BlockId>,
    is_join: bool,
}

impl<'a> FunctionView<'a> {
    pub(super) fn new(
        prepared: &'a Prepared<'a>,
        storage: &'a Storage<'a>,
        symbols: Option<&'a Symbols>,
        may_add_reuse: bool,
        memory_order: &MemoryOrder,
        is_order_sensitive: bool,
    ) -> FunctionView<'a> {
        let function = prepared.function;
        let violation = prepared.msb_violations.first();
        let mut side = FunctionView {
            prepared,
            function,
            code: &prepared.code,
            addresses: AddressAnalysis::new(prepared, symbols),
            storage,
            blocks: Vec::with_capacity(function.blocks.len() + 1),
            effects: Vec::new(),
            unsupported: violation
                .map(|violation| (violation.position, "the VGPR MSBs are invalid or unknown here")),
        };
        if function.misses_preload_entry() {
            side.unsupported = Some((0, "the prologue that loads the arguments no longer fits in 256 bytes"));
        }
        let ties_matrices = reuse::iter_flagged(side.code)
            .any(|position| !(may_add_reuse && reuse::are_flags_valid(&side, position)));
        for block in function.block_ids() {
            side.add_block(block, ties_matrices, is_order_sensitive);
        }
        for effect in side.effects.iter_mut().filter(|effect| effect.class == EffectClass::Access) {
            effect.keeps_issue_order = memory_order.keeps_issue_order(function, effect.position as usize);
            effect.is_invariant_load = memory_order.is_invariant_load(effect.position as usize);
        }
        let first = side.effects.len() as u32;
        side.effects.push(Effect::opaque(side.code.len(), EffectClass::Synchronizing));
        side.blocks.push(BlockView { effects: first..first + 1, next: None, is_join: false });
        for root in side.collect_entries().into_iter().chain(prepared.flow.entries().iter().copied()) {
            side.blocks[root.index()].is_join = true;
        }
        side
    }

    fn add_block(&mut self, block: BlockId, ties_matrices: bool, is_order_sensitive: bool) {
        let first = self.effects.len() as u32;
        let mut next = Some(BlockId(block.0 + 1));
        let (mut indexed_since, mut follows_prefix) = (None, false);
        for position in self.function.block(block).range() {
            let inst = &self.code[position];
            if inst.opcode.sync_kind().is_some() {
                continue;
            }
            if inst.is(Traits::INDEXED)
                && let Some(is_on) = inst.opcode.index_mode()
            {
                indexed_since = is_on.then_some(position);
            }
            if inst.opcode.control() != Control::Continue {
                next = self.add_exit(block, position);
            } else if inst.is(Traits::VALU) && (indexed_since.is_some() || follows_prefix) {
                self.effects.push(Effect::opaque(position, EffectClass::Boundary));
            } else if let Some(effect) = self.find_hidden_effect(position, is_order_sensitive) {
                self.effects.push(effect);
            } else if ties_matrices && inst.is(Traits::MATRIX) {
                self.effects.push(Effect::new(position, EffectClass::Matrix));
            } else if !self.storage.is_spill(inst) {
                self.effects.extend(Effect::from_instruction(
                    position,
                    inst,
                    &self.prepared.accesses[position],
                ));
            }
            follows_prefix = inst.is(Traits::MATRIX_PREFIX);
        }
        if let Some(position) = indexed_since {
            self.unsupported
                .get_or_insert((position, "register indexing stays on past the end of the block"));
        }
        let is_join = self.prepared.flow.predecessors(block).len() > 1;
        self.blocks.push(BlockView { effects: first..self.effects.len() as u32, next, is_join });
    }

    /// The effect that an instruction has only because of the function's [`HiddenState`](wavesmith_ir::HiddenState).
    #[inline]
    fn find_hidden_effect(&self, position: usize, is_order_sensitive: bool) -> Option<Effect> {
        let (inst, hidden_state) = (&self.code[position], &self.prepared.hidden_state);
        if hidden_state.has_skippable_instruction() {
            // The same operations in the same order, so a proof with none skipped holds with any skipped.
            let class =
                if inst.memory().is_some() { EffectClass::Synchronizing } else { EffectClass::Boundary };
            let has_result = self.prepared.accesses[position].iter().any(|access| access.mode.writes());
            let is_skippable = hidden_state.is_skippable(position);
            if is_skippable || inst.memory().is_some() && !self.storage.is_spill(inst) {
                let is_opaque = is_skippable && has_result || inst.is_opaque();
                return Some(Effect { is_opaque, ..Effect::new(position, class) });
            }
        }
        // A debugger sees every register, but an allocation was asked to rename them.
        if inst.is(Traits::TRAP) && inst.is_opaque() && !self.storage.is_allocation {
            return Some(Effect::opaque(position, EffectClass::Boundary));
        }
        let is_counted = is_order_sensitive
            && !inst.is(Traits::BOUNDARY)
            && (inst.is(Traits::VALU) || inst.may_raise_exception());
        is_counted.then(|| Effect::new(position, EffectClass::Boundary))
    }

    /// Records the instruction that ends `block`, or returns its target if it is a unconditional jump.
    fn add_exit(&mut self, block: BlockId, position: usize) -> Option<BlockId> {
        let control = self.code[position].opcode.control();
        let is_direct = !matches!(control, Control::IndirectCall | Control::IndirectJump | Control::End);
        if is_direct && !self.addresses.has_exact_target(position) {
            self.unsupported
                .get_or_insert((position, "the target of this jump depends on the size of the code"));
        }
        let exit = match (control, self.get_local_target(position)) {
            (Control::Branch | Control::RelativeJump, Some(target)) => return Some(target),
            (Control::ConditionalBranch, Some(_)) if self.code[position].is_opaque() => Exit::Indirect,
            (Control::ConditionalBranch, Some(_)) => Exit::Local,
            _ => self.prepared.flow.exit(block),
        };
        self.effects.push(Effect::from_exit(position, exit));
        None
    }

    pub(super) fn get_local_target(&self, position: usize) -> Option<BlockId> {
        match self.function.reference(&self.code[position])?.place()? {
            Place::Label(label) => Some(self.function.label(label).block),
            Place::Symbol(_) => None,
        }
    }

    /// The blocks that a wave may enter from outside, in an order that two versions of a function share.
    pub(super) fn collect_entries(&self) -> Vec<BlockId> {
        let mut entries = vec![BlockId::ENTRY];
        entries.extend(self.function.preload_entry());
        entries.extend(self.addresses.iter_indirect_targets());
        entries
    }

    /// The first block of each region of code that nothing is known to reach.
    pub(super) fn find_unreachable_roots(&self) -> Vec<BlockId> {
        let flow = &self.prepared.flow;
        let starts = &flow.entries()[1.min(flow.entries().len())..];
        let ends = starts.iter().skip(1).map(|&next| flow.rank(next)).chain([flow.order().len()]);
        let has_operations = |&block: &BlockId| self.iter_operations(block).next().is_some();
        let mut entries = self.collect_entries();
        entries.sort_unstable();
        let regions = starts.iter().zip(ends).filter(|&(&start, end)| {
            entries.binary_search(&start).is_err()
                && flow.order()[flow.rank(start)..end].iter().any(has_operations)
        });
        regions.map(|(&start, _)| start).collect()
    }

    /// The positions of the block's instructions.
    pub(super) fn range(&self, block: BlockId) -> Range<usize> {
        self.function.blocks.get(block.index()).map_or(0..0, |block| block.range())
    }

    /// The positions of the block's instructions, without waits, nops, hints and unconditional jumps.
    pub(super) fn iter_operations(&self, block: BlockId) -> impl Iterator<Item = usize> {
        let mut range = self.range(block);
        let jumps = |last: usize| self.code[last].opcode.control() != Control::Continue;
        if self.next(block).is_some() && range.clone().next_back().is_some_and(jumps) {
            range.end -= 1;
        }
        range.filter(|&position| self.code[position].opcode.sync_kind().is_none())
    }

    pub(super) fn get_effects(&self, block: BlockId) -> &[Effect] {
        let range = &self.blocks[block.index()].effects;
        &self.effects[range.start as usize..range.end as usize]
    }

    /// Where the block leads, unless it ends in a terminator.
    pub(super) fn next(&self, block: BlockId) -> Option<BlockId> {
        self.blocks[block.index()].next
    }

    pub(super) fn is_join(&self, block: BlockId) -> bool {
        self.blocks[block.index()].is_join
    }

    /// The next join, if the way there from `block` has no effect and no terminator.
    pub(super) fn find_idle_join(&self, mut block: BlockId) -> Option<BlockId> {
        loop {
            block = self.next(block).filter(|_| self.get_effects(block).is_empty())?;
            if self.is_join(block) {
                return Some(block);
            }
        }
    }

    /// Where the terminator that ends `block` may lead. A test lists its outcome for zero first.
    pub(super) fn get_successors(&self, block: BlockId) -> SmallVec<BlockId, 2> {
        let Some(last) = self.range(block).next_back() else { return SmallVec::new() };
        let opcode = self.code[last].opcode;
        let following = BlockId(block.0 + 1);
        match (opcode.control(), self.get_local_target(last)) {
            (Control::ConditionalBranch, Some(target)) => match opcode.branch_test() {
                Some(test) if test.taken_on_zero => SmallVec::from([target, following]),
                _ => SmallVec::from([following, target]),
            },
            (Control::ConditionalBranch, None) => SmallVec::from([following]),
            _ if self.prepared.flow.exit(block) == Exit::Call => SmallVec::from([following]),
            _ => SmallVec::from(self.prepared.flow.successors(block)),
        }
    }

    /// An effect's position in the code, if it is an instruction.
    pub(super) fn position(&self, effect: &Effect) -> Option<usize> {
        Some(effect.position as usize).filter(|&position| position < self.code.len())
    }

    /// The memory tokens on the instruction at `position`.
    pub(super) fn iter_tokens(&self, position: u32) -> impl Iterator<Item = u32> + Clone {
        self.function.tokens_of(self.code[position as usize].origin)
    }
}
