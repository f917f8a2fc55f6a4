//! Symbolic values of address operands, which do not change when code moves.
//!
//! Every `s_getpc` counts as one value. That is sound because its distance to each literal that is added to it is
//! subtracted from that literal here. One with no such literal keeps its offset, unless only prefetches use it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::{BlockId, Exit, ExprId, Place, Reference, Relocation, SymbolId, Symbols};
use wavesmith_isa::{Control, Role, Traits, Unit};

use super::address_taint::{self, AllowedUses};
use crate::Prepared;

pub(crate) struct AddressAnalysis<'a> {
    prepared: &'a Prepared<'a>,
    symbols: Option<&'a Symbols>,
    /// The blocks whose address is a value, in layout order. Two functions pair them by that order.
    addressed: Vec<BlockId>,
    /// The byte offset of each instruction and of the end; empty if nothing depends on them.
    offsets: Vec<u32>,
    /// For an instruction with a reference, the `s_getpc` that it is measured from.
    anchors: FxHashMap<usize, usize>,
    /// Each `s_getpc` whose value matters as it is. Sorted.
    unanchored_pcs: Vec<usize>,
    /// One of those whose value is known to have another use than a prefetch.
    escaping_pc: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SymbolicAddress<'a> {
    Address {
        place: AddressTarget<'a>,
        from: Origin<'a>,
        addend: i64,
        relocation: Relocation,
        is_high_dword: bool,
    },
    /// A branch target, which the control flow pairs.
    Target,
    /// Comparable within one module only.
    Expression(ExprId),
    /// A program counter whose uses are unknown, in a function of this size.
    Offset { offset: u32, size: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddressTarget<'a> {
    Addressed(usize),
    Symbol(&'a [u8]),
    /// Comparable within one module only.
    Numbered(SymbolId),
}

/// What an address is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin<'a> {
    Zero,
    ProgramCounter,
    Place(AddressTarget<'a>),
    /// This offset in the function, as the label is at the other.
    Offsets(u32, u32),
}

impl SymbolicAddress<'_> {
    pub(super) fn is_comparable(&self, is_one_module: bool) -> bool {
        is_one_module
            || !matches!(
                self,
                SymbolicAddress::Expression(_)
                    | SymbolicAddress::Address { place: AddressTarget::Numbered(_), .. }
                    | SymbolicAddress::Address { from: Origin::Place(AddressTarget::Numbered(_)), .. }
            )
    }

    /// Whether it contains a raw offset into the code.
    pub(super) fn is_an_offset(&self) -> bool {
        matches!(
            self,
            SymbolicAddress::Offset { .. } | SymbolicAddress::Address { from: Origin::Offsets(..), .. }
        )
    }
}

impl<'a> AddressAnalysis<'a> {
    pub(crate) fn new(prepared: &'a Prepared<'a>, symbols: Option<&'a Symbols>) -> AddressAnalysis<'a> {
        let function = prepared.function;
        let mut addresses = AddressAnalysis {
            prepared,
            symbols,
            addressed: function
                .labels
                .iter()
                .filter(|label| label.escapes)
                .map(|label| label.block)
                .collect(),
            offsets: Vec::new(),
            anchors: FxHashMap::default(),
            unanchored_pcs: Vec::new(),
            escaping_pc: None,
        };
        let calls = function.block_ids().filter(|&block| prepared.flow.exit(block) == Exit::LocalCall);
        addresses.addressed.extend(calls.map(|call| BlockId(call.0 + 1)));
        let mut needs_offsets = false;
        for inst in prepared.code.iter() {
            let control = inst.opcode.control();
            needs_offsets |= inst.is(Traits::GET_PC) || control == Control::RelativeJump;
            if control == Control::Continue
                && let Some(reference) = function.reference(inst)
            {
                needs_offsets = true;
                addresses
                    .addressed
                    .extend(reference.place().and_then(|place| addresses.get_label_block(place)));
            }
        }
        addresses.addressed.sort_unstable();
        addresses.addressed.dedup();
        if needs_offsets {
            addresses.compute_offsets();
            addresses.find_anchors();
            addresses.find_unanchored_pcs();
        }
        addresses
    }

    fn compute_offsets(&mut self) {
        let mut offset = 0;
        for (block, start) in self.prepared.function.block_offsets() {
            offset = start;
            for inst in &self.prepared.code[block.range()] {
                self.offsets.push(offset);
                offset += inst.size();
            }
        }
        self.offsets.push(offset);
    }

    /// A reference is measured from the `s_getpc` that its instruction's sources derive from, or else from
    /// the last one before it.
    fn find_anchors(&mut self) {
        let mut derived_from = [None; Unit::SCC.index()];
        let mut latest = None;
        for (position, inst) in self.prepared.code.iter().enumerate() {
            let scalars = self.prepared.accesses[position]
                .iter()
                .filter(|access| access.role != Role::Implicit && access.units.first < Unit::SCC);
            let mut sources = scalars.clone().filter(|access| access.mode.reads() && inst.is(Traits::SALU));
            let mut source_anchor = sources.find_map(|access| derived_from[access.units.first.index()]);
            if inst.is(Traits::GET_PC) {
                (source_anchor, latest) = (Some(position), Some(position));
            } else if inst.opcode.control() == Control::Continue
                && let Some(reference) = self.prepared.function.reference(inst)
                && (reference.is_position_relative() || self.get_local_base(reference).is_some())
                && let Some(anchor) = source_anchor.or(latest)
            {
                self.anchors.insert(position, anchor);
            }
            for access in scalars.filter(|access| access.mode.writes()) {
                derived_from
                    .iter_mut()
                    .skip(access.units.first.index())
                    .take(access.units.count.into())
                    .for_each(|unit| *unit = source_anchor);
            }
        }
    }

    fn find_unanchored_pcs(&mut self) {
        let (_, unanchored) = self.partition_program_counters();
        if let Some(escaping) =
            address_taint::find_escaping(self.prepared, &unanchored, AllowedUses::PrefetchesOnly)
        {
            (self.unanchored_pcs, self.escaping_pc) = (unanchored, Some(escaping));
        }
    }

    /// The positions of the `s_getpc` instructions that a reference is measured from, and of the others.
    fn partition_program_counters(&self) -> (Vec<usize>, Vec<usize>) {
        let code = &self.prepared.code;
        let anchors: FxHashSet<usize> = self.anchors.values().copied().collect();
        (0..code.len())
            .filter(|&position| code[position].is(Traits::GET_PC))
            .partition(|position| anchors.contains(position))
    }

    /// The position of an `s_getpc` whose value is used other than for prefetches and to add a reference to.
    pub(crate) fn find_escaping_program_counter(&self) -> Option<usize> {
        let (anchors, _) = self.partition_program_counters();
        self.escaping_pc
            .or_else(|| address_taint::find_escaping(self.prepared, &anchors, AllowedUses::References))
    }

    /// How many bytes past its label the address leads that the reference at `position` computes. `None` if
    /// the reference is a distance that is added to no program counter.
    pub(crate) fn get_target_addend(&self, position: usize) -> Option<i64> {
        let inst = &self.prepared.code[position];
        let reference @ &Reference::Address { base, addend, .. } = self.prepared.function.reference(inst)?
        else {
            return None;
        };
        let program_counter = match inst.opcode.control() {
            _ if base.is_none() && !reference.is_position_relative() => return Some(addend),
            Control::RelativeJump => self.get_end_offset(position),
            _ => self.get_end_offset(*self.anchors.get(&position)?),
        };
        let measured_from = match base {
            Some(base) => self.get_block_offset(self.get_label_block(base)?),
            None => self.get_end_offset(position) - inst.literal_size(),
        };
        // TensileLite adds the distance from the program counter to the literal as a second operand.
        let constant = (0..inst.operands.len()).find_map(|index| inst.constant(index)).unwrap_or(0);
        Some(
            addend.wrapping_add(
                i64::from(constant as i32) + i64::from(program_counter) - i64::from(measured_from),
            ),
        )
    }

    /// The addressed blocks that no traced long jump accounts for, so that any jump may land there.
    pub(super) fn iter_indirect_targets(&self) -> impl Iterator<Item = BlockId> {
        let (function, flow) = (self.prepared.function, &self.prepared.flow);
        let escaping: FxHashSet<BlockId> =
            function.labels.iter().filter(|label| label.escapes).map(|label| label.block).collect();
        let is_long_jump = move |&block: &BlockId| {
            let last = function.block_code(block).last();
            flow.exit(block) == Exit::Local
                && last.is_some_and(|last| last.opcode.control() == Control::IndirectJump)
        };
        self.addressed.iter().copied().filter(move |&block| {
            block.index() < function.blocks.len()
                && (escaping.contains(&block) || !flow.predecessors(block).iter().any(is_long_jump))
        })
    }

    /// The rank of a block among those whose address is a value.
    pub(super) fn rank(&self, block: BlockId) -> Option<usize> {
        self.addressed.binary_search(&block).ok()
    }

    /// Whether the direct jump or call at `position` lands exactly on a label or a symbol.
    pub(super) fn has_exact_target(&self, position: usize) -> bool {
        let inst = &self.prepared.code[position];
        match self.prepared.function.reference(inst) {
            Some(reference @ &Reference::Address { addend, base, .. }) => {
                match self.get_local_base(reference) {
                    Some(base) if !self.offsets.is_empty() => {
                        addend
                            == i64::from(self.get_block_offset(base))
                                - i64::from(self.get_end_offset(position))
                    }
                    _ => addend == 0 && base.is_none(),
                }
            }
            _ => false,
        }
    }

    /// What the instruction at `position` takes from the layout, if anything.
    pub(super) fn resolve_address(&self, position: usize) -> Option<SymbolicAddress<'a>> {
        let inst = &self.prepared.code[position];
        if self.unanchored_pcs.binary_search(&position).is_ok() {
            let size = *self.offsets.last()?;
            return Some(SymbolicAddress::Offset { offset: self.offsets[position], size });
        }
        let reference = self.prepared.function.reference(inst)?;
        let (place, base, addend, relocation, is_high_dword) = match *reference {
            Reference::Address { place, base, addend, relocation } => {
                (place, base, addend, relocation, false)
            }
            Reference::HighWord { place, base, addend } => {
                (place, Some(base), addend, Relocation::None, true)
            }
            Reference::Expression(expression) => return Some(SymbolicAddress::Expression(expression)),
        };
        let (from, distance) = if inst.opcode.control() == Control::Continue {
            self.find_origin(position, reference, base)
        } else if self.get_label_block(place).is_some() {
            return Some(SymbolicAddress::Target);
        } else {
            (Origin::Zero, 0)
        };
        let addend = addend.wrapping_sub(distance);
        // A distance is the same whether the assembler works it out or leaves that to the linker.
        let (relocation, is_high_dword) = match relocation {
            Relocation::Rel32Lo | Relocation::Rel64 if from == Origin::ProgramCounter => {
                (Relocation::None, false)
            }
            Relocation::Rel32Hi if from == Origin::ProgramCounter => (Relocation::None, true),
            _ => (relocation, is_high_dword),
        };
        Some(SymbolicAddress::Address {
            place: self.get_target(place),
            from,
            addend,
            relocation,
            is_high_dword,
        })
    }

    /// What a literal is measured from, and the part of its addend that only compensates for the layout.
    fn find_origin(&self, position: usize, reference: &Reference, base: Option<Place>) -> (Origin<'a>, i64) {
        let measured_from = match (self.get_local_base(reference), base) {
            (Some(block), _) => self.get_block_offset(block),
            (None, Some(symbol)) => return (Origin::Place(self.get_target(symbol)), 0),
            (None, None) if reference.is_position_relative() => self.get_literal_origin(position, reference),
            (None, None) => return (Origin::Zero, 0),
        };
        match self.anchors.get(&position) {
            Some(&anchor) => {
                (Origin::ProgramCounter, i64::from(measured_from) - i64::from(self.get_end_offset(anchor)))
            }
            None => {
                let label = reference.place().and_then(|place| self.get_label_block(place));
                (Origin::Offsets(measured_from, label.map_or(0, |block| self.get_block_offset(block))), 0)
            }
        }
    }

    /// A linker measures from the literal itself. A bare label is measured from the end of its instruction.
    fn get_literal_origin(&self, position: usize, reference: &Reference) -> u32 {
        let is_relocated = !matches!(reference, Reference::Address { relocation: Relocation::None, .. });
        self.get_end_offset(position)
            - if is_relocated { self.prepared.code[position].literal_size() } else { 0 }
    }

    fn get_target(&self, place: Place) -> AddressTarget<'a> {
        match place {
            Place::Label(label) => {
                let block = self.prepared.function.label(label).block;
                AddressTarget::Addressed(self.rank(block).expect("the labels of literals are addressed"))
            }
            Place::Symbol(symbol) => match self.symbols.and_then(|symbols| symbols[symbol].name()) {
                Some(name) => AddressTarget::Symbol(name),
                None => AddressTarget::Numbered(symbol),
            },
        }
    }

    fn get_local_base(&self, reference: &Reference) -> Option<BlockId> {
        match *reference {
            Reference::Address { base, .. } => self.get_label_block(base?),
            Reference::HighWord { base, .. } => self.get_label_block(base),
            Reference::Expression(_) => None,
        }
    }

    fn get_label_block(&self, place: Place) -> Option<BlockId> {
        match place {
            Place::Label(label) => Some(self.prepared.function.label(label).block),
            Place::Symbol(_) => None,
        }
    }

    fn get_block_offset(&self, block: BlockId) -> u32 {
        self.offsets[self.prepared.function.block(block).start as usize]
    }

    fn get_end_offset(&self, position: usize) -> u32 {
        self.offsets[position] + self.prepared.code[position].size()
    }
}
