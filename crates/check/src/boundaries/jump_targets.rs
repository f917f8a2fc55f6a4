//! Finds indirect jumps whose target is an address plus an offset that no label expresses.
//!
//! A backward reaching-definitions search follows the low dword of each target through copies. A target that is
//! loaded, passed in, or computed from `s_getpc` and a reference is some label's address; any other is computed.

use rustc_hash::FxHashSet;
use wavesmith_ir::{BlockId, FunctionKind};
use wavesmith_isa::{Access, Control, Operand, Role, Traits, Unit};

use crate::Prepared;

/// The search visits at most this many times the function's instruction count. After that a jump counts as computed.
const MAX_VISITS_PER_INSTRUCTION: usize = 256;

/// What the module's data says about code addresses.
pub(super) struct JumpContext {
    /// Data has the address of a label in code.
    pub has_code_pointers: bool,
    /// Data has distances to labels of this function, which the assembler keeps current.
    pub has_table: bool,
    /// Set by the search: a jump adds a loaded value to an address.
    pub uses_table: bool,
}

/// One dword that is read before the instruction at `position`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Use {
    block: BlockId,
    position: usize,
    unit: Unit,
    /// The one lane of a VGPR that is read.
    lane: Option<u64>,
}

enum Definition {
    FunctionEntry,
    Instruction(usize),
}

struct Search<'a> {
    prepared: &'a Prepared<'a>,
    remaining_visits: usize,
}

/// The position of the first computed jump.
pub(super) fn find_computed_jump(prepared: &Prepared, context: &mut JumpContext) -> Option<usize> {
    let mut search = Search { prepared, remaining_visits: MAX_VISITS_PER_INSTRUCTION * prepared.code.len() };
    let mut visited = FxHashSet::default();
    let mut jumps = prepared.function.blocks.iter().filter_map(|block| block.range().next_back());
    jumps.find(|&jump| match prepared.code[jump].opcode.control() {
        Control::RelativeJump => {
            !prepared.code[jump].has_reference() && search.iter_sources(jump).next().is_some()
        }
        Control::IndirectJump | Control::IndirectCall => {
            let uses =
                search.iter_sources(jump).map(|source| search.create_use(jump, source.units.first)).collect();
            search.collect_definitions(uses, &mut visited).is_none_or(|definitions| {
                definitions.into_iter().any(|definition| match definition {
                    Definition::Instruction(position) if search.is_arithmetic(position) => {
                        search.adds_unknown_offset(position, jump, context).unwrap_or(true)
                    }
                    _ => false,
                })
            })
        }
        _ => false,
    })
}

impl<'a> Search<'a> {
    fn create_use(&self, position: usize, unit: Unit) -> Use {
        Use { block: self.prepared.function.block_at(position), position, unit, lane: None }
    }

    fn iter_sources(&self, position: usize) -> impl Iterator<Item = &'a Access> + use<'a> {
        let accesses = self.prepared.accesses[position].iter();
        accesses.filter(|access| access.mode.reads() && access.role != Role::Implicit)
    }

    /// Whether the instruction computes its result from registers, and is no copy.
    fn is_arithmetic(&self, position: usize) -> bool {
        let inst = &self.prepared.code[position];
        inst.is(Traits::SALU | Traits::VALU)
            && !inst.is(Traits::GET_PC | Traits::DUAL)
            && inst.opcode.control() == Control::Continue
            && !inst.is_copy_or_select()
    }

    /// Whether the operands of the arithmetic at `root` include an address and an offset that is no reference.
    /// `None` if the search runs out of visits.
    fn adds_unknown_offset(&mut self, root: usize, jump: usize, context: &mut JumpContext) -> Option<bool> {
        let Prepared { function, code, .. } = self.prepared;
        // From another block, the value may be a temporary on a path that no wave takes to the jump.
        let mut has_address = function.block_at(root) == function.block_at(jump);
        let (mut has_unknown_offset, mut has_load) = (false, false);
        let (mut pending, mut visited) = (vec![Definition::Instruction(root)], FxHashSet::default());
        while let Some(definition) = pending.pop().filter(|_| !(has_address && has_unknown_offset)) {
            let Definition::Instruction(position) = definition else {
                has_address |= function.kind != FunctionKind::Kernel;
                has_unknown_offset = true;
                continue;
            };
            let inst = &code[position];
            let is_call = inst.opcode.control() != Control::Continue;
            has_address |= is_call || inst.is(Traits::GET_PC) || inst.has_reference();
            if self.is_arithmetic(position) {
                let has_constant = (0..inst.operands.len()).any(|index| inst.constant(index).is_some());
                has_unknown_offset |= !inst.is_address_addition() || has_constant && !inst.has_reference();
                let uses =
                    self.iter_sources(position).map(|source| self.create_use(position, source.units.first));
                pending.extend(self.collect_definitions(uses.collect(), &mut visited)?);
            } else if inst.memory().is_some() {
                has_address |= context.has_code_pointers;
                has_unknown_offset |= !context.has_table;
                has_load = true;
            } else {
                has_unknown_offset |= !inst.is(Traits::GET_PC) && !inst.has_reference();
            }
        }
        context.uses_table |= has_address && has_load;
        Some(has_address && has_unknown_offset)
    }

    /// The definitions that reach `uses` through copies. A copy of a constant or a reference is a definition.
    /// `None` if the search runs out of visits.
    fn collect_definitions(
        &mut self,
        mut uses: Vec<Use>,
        visited: &mut FxHashSet<Use>,
    ) -> Option<Vec<Definition>> {
        let Prepared { function, flow, code, accesses, .. } = self.prepared;
        let mut definitions = Vec::new();
        while let Some(current) = uses.pop() {
            if !visited.insert(current) {
                continue;
            }
            let start = function.block(current.block).range().start;
            let find_write = |position: usize| {
                let is_write =
                    |access: &&Access| access.mode.writes() && access.units.overlaps(current.unit.alone());
                let write = accesses[position].iter().find(is_write)?;
                let lanes = self.prepared.get_selected_lane(position).zip(current.lane);
                lanes.is_none_or(|(written, read)| written == read).then_some((position, write))
            };
            let found = (start..current.position).rev().find_map(find_write);
            let scanned = current.position - found.map_or(start, |(position, _)| position);
            self.remaining_visits = self.remaining_visits.checked_sub(scanned + 1)?;
            let Some((position, write)) = found else {
                let predecessors = flow.predecessors(current.block);
                if current.block == BlockId::ENTRY || predecessors.is_empty() {
                    definitions.push(Definition::FunctionEntry);
                }
                let at_end =
                    |&block: &BlockId| Use { block, position: function.block(block).range().end, ..current };
                uses.extend(predecessors.iter().map(at_end));
                continue;
            };
            let inst = &code[position];
            if !inst.is_copy_or_select() || inst.is(Traits::DUAL) {
                definitions.push(Definition::Instruction(position));
                continue;
            }
            let is_copied =
                |role: Role| role == Role::Src0 || role == Role::Src1 && !inst.is(Traits::LANE_SELECT);
            let operands =
                inst.opcode.operands().iter().zip(inst.operands).filter(|(spec, _)| is_copied(spec.role));
            for (_, operand) in operands {
                let Operand::Reg(source) = operand else {
                    definitions.push(Definition::Instruction(position));
                    continue;
                };
                let unit = Unit(source.units().first.0 + (current.unit.0 - write.units.first.0));
                let lane =
                    self.prepared.get_selected_lane(position).or(current.lane).filter(|_| unit.is_vector());
                uses.push(Use { position, unit, lane, ..current });
            }
        }
        Some(definitions)
    }
}
