//! The wave's control flow between the blocks of a function.

use smallvec::SmallVec;
use wavesmith_isa::{Control, Instruction, Operand, Role, Traits, Unit};

use crate::{BlockId, Function, Place, returns};

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Falls through or branches, long branches included; its successors are all the places it can go.
    Local,
    /// Calls a subroutine among this function's own blocks, which are its successors. No convention
    /// applies: state flows in, and back out through the subroutine's `Indirect` exit.
    LocalCall,
    /// Calls another function, by the calling convention, and goes on at its successor.
    Call,
    /// Jumps to an address in a register: to its successors if it has any, else out of the function.
    Indirect,
    /// Leaves the function, or may: a return, a branch to another function, or the end of a fragment.
    Leaves,
    /// Ends the wave.
    End,
}

#[derive(Clone, Debug)]
pub struct Flow {
    exits: Vec<Exit>,
    successors: Vec<SmallVec<BlockId, 2>>,
    predecessors: Vec<SmallVec<BlockId, 2>>,
    entries: Vec<BlockId>,
    order: Vec<BlockId>,
    rank: Vec<u32>,
}

/// How far back from an indirect jump its address is traced.
const LONG_BRANCH_REACH: usize = 24;

impl Flow {
    pub fn new(function: &Function) -> Flow {
        let count = function.blocks.len();
        let mut flow = Flow {
            exits: Vec::with_capacity(count),
            successors: Vec::with_capacity(count),
            predecessors: vec![SmallVec::new(); count],
            entries: Vec::new(),
            order: Vec::with_capacity(count),
            rank: vec![0; count],
        };
        let taken = taken_blocks(function);
        let mut return_sites = Vec::new();
        for block in function.block_ids() {
            let (exit, successors) = exit_of(function, block, &taken);
            if exit == Exit::LocalCall && block.index() + 1 < count {
                return_sites.push(BlockId(block.0 + 1));
            }
            flow.exits.push(exit);
            flow.successors.push(successors);
        }
        let mut own_sites = returns::sites_of_each_jump(function, &flow, &return_sites);
        let any_site = if return_sites.is_empty() { &taken } else { &return_sites };
        for block in function.block_ids() {
            if flow.exits[block.index()] == Exit::Indirect {
                let own_sites = own_sites.remove(&block);
                let target_sites = own_sites.as_ref().unwrap_or(any_site);
                flow.successors[block.index()].extend(target_sites);
                if target_sites.is_empty() {
                    flow.exits[block.index()] = Exit::Leaves;
                }
            }
            for &successor in &flow.successors[block.index()] {
                flow.predecessors[successor.index()].push(block);
            }
        }
        flow.sort_blocks();
        flow
    }

    pub fn exit(&self, block: BlockId) -> Exit {
        self.exits[block.index()]
    }

    /// A conditional branch lists its fall-through first.
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[block.index()]
    }

    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    /// The entry block, then one block for each piece of code that no known edge reaches.
    pub fn entries(&self) -> &[BlockId] {
        &self.entries
    }

    /// Every block, in reverse postorder: apart from back edges, predecessors come first.
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The position of `block` in [`Flow::order`].
    pub fn rank(&self, block: BlockId) -> usize {
        self.rank[block.index()] as usize
    }

    fn sort_blocks(&mut self) {
        let mut seen = vec![false; self.exits.len()];
        let mut stack = Vec::new();
        for root in 0..seen.len() {
            if std::mem::replace(&mut seen[root], true) {
                continue;
            }
            self.entries.push(BlockId(root as u32));
            let first = self.order.len();
            stack.push((BlockId(root as u32), self.successors[root].len()));
            // Fall-throughs are visited last, which keeps the order close to the layout.
            while let Some((block, unvisited)) = stack.last_mut() {
                let Some(next) = unvisited.checked_sub(1) else {
                    self.order.push(*block);
                    stack.pop();
                    continue;
                };
                *unvisited = next;
                let successor = self.successors[block.index()][next];
                if !std::mem::replace(&mut seen[successor.index()], true) {
                    stack.push((successor, self.successors[successor.index()].len()));
                }
            }
            self.order[first..].reverse();
        }
        for (rank, block) in self.order.iter().enumerate() {
            self.rank[block.index()] = rank as u32;
        }
    }
}

fn exit_of(function: &Function, block: BlockId, taken: &[BlockId]) -> (Exit, SmallVec<BlockId, 2>) {
    let next = (block.index() + 1 < function.blocks.len()).then_some(BlockId(block.0 + 1));
    let last = function.block_code(block).last();
    let control = last.map_or(Control::Continue, |last| last.opcode.control());
    let place = match control {
        Control::Continue | Control::End => None,
        Control::IndirectCall | Control::IndirectJump => {
            traced_place(function, function.block(block).end as usize - 1)
        }
        _ => last.and_then(|last| function.reference(last)?.place()),
    };
    let target = place.and_then(|place| local_block(function, place));
    let local_if = |known: bool| if known { Exit::Local } else { Exit::Leaves };
    let list = |blocks: &[Option<BlockId>]| blocks.iter().flatten().copied().collect();
    match control {
        Control::End => (Exit::End, list(&[])),
        Control::Continue => (local_if(next.is_some()), list(&[next])),
        Control::ConditionalBranch => (local_if(next.is_some() && target.is_some()), list(&[next, target])),
        Control::IndirectJump | Control::RelativeJump if place.is_none() => (Exit::Indirect, list(&[])),
        Control::Branch | Control::IndirectJump | Control::RelativeJump => {
            (local_if(target.is_some()), list(&[target]))
        }
        Control::Call | Control::IndirectCall => match target.filter(|&target| target != BlockId::ENTRY) {
            Some(subroutine) => (Exit::LocalCall, list(&[Some(subroutine)])),
            None if place.is_none() && !taken.is_empty() => (Exit::LocalCall, SmallVec::from(taken)),
            None => (Exit::Call, list(&[next])),
        },
    }
}

fn local_block(function: &Function, place: Place) -> Option<BlockId> {
    match place {
        Place::Label(label) => Some(function.label(label).block),
        Place::Symbol(_) => None,
    }
}

/// The one place that the address of the indirect jump at `jump` is computed from, if the straight
/// code before it shows that.
fn traced_place(function: &Function, jump: usize) -> Option<Place> {
    trace_address(function, jump, |_| ())
}

/// Follows the jump's address back to `s_getpc`, showing `visit` each reference on the way.
fn trace_address(function: &Function, jump: usize, mut visit: impl FnMut(usize)) -> Option<Place> {
    let mut needed_units = scalar_sources(function, &function.code[jump]);
    let mut place = None;
    for position in (jump.saturating_sub(LONG_BRANCH_REACH)..jump).rev() {
        let inst = &function.code[position];
        let mut written = 0u128;
        inst.for_each_access(function.target, |access| {
            if access.mode.writes() && access.units.first < Unit::SCC {
                written |= access.units.scalar_mask();
            }
        });
        if !matches!(
            inst.opcode.control(),
            Control::Continue | Control::ConditionalBranch | Control::IndirectJump
        ) {
            return None;
        }
        if written & needed_units == 0 {
            continue;
        }
        if let Some(reference) = function.reference(inst) {
            if reference.place().is_none() || place.is_some_and(|place| Some(place) != reference.place()) {
                return None;
            }
            place = reference.place();
            visit(position);
        } else if !inst.is(Traits::SALU) {
            return None;
        }
        needed_units = needed_units & !written | scalar_sources(function, inst);
        if needed_units == 0 {
            return place;
        }
    }
    None
}

fn scalar_sources(function: &Function, instruction: &Instruction) -> u128 {
    let mut sources = 0;
    instruction.for_each_access(function.target, |access| {
        if access.mode.reads() && access.role != Role::Implicit && access.units.first < Unit::SCC {
            sources |= access.units.scalar_mask();
        }
    });
    sources
}

impl Function {
    /// The sorted positions of the references that compute the target of an indirect jump or call right after them.
    pub fn find_traced_references(&self) -> Vec<usize> {
        let mut traced = Vec::new();
        for block in self.blocks.iter().filter(|block| block.end > block.start) {
            let last = block.end as usize - 1;
            if matches!(self.code[last].opcode.control(), Control::IndirectJump | Control::IndirectCall) {
                let known = traced.len();
                if trace_address(self, last, |position| traced.push(position)).is_none() {
                    traced.truncate(known);
                }
            }
        }
        traced.sort_unstable();
        traced
    }
}

/// The blocks whose address is kept somewhere, and not just used by one traced jump.
fn taken_blocks(function: &Function) -> Vec<BlockId> {
    let mut taken: Vec<BlockId> =
        function.labels.iter().filter(|label| label.escapes).map(|label| label.block).collect();
    let traced = function.find_traced_references();
    for (position, inst) in function.code.iter().enumerate() {
        let is_literal = inst.operands[1..4]
            .iter()
            .any(|operand| matches!(operand, Operand::Reference | Operand::Reference64));
        if is_literal
            && inst.opcode.control() == Control::Continue
            && traced.binary_search(&position).is_err()
        {
            taken.extend(
                function.reference(inst).and_then(|reference| local_block(function, reference.place()?)),
            );
        }
    }
    taken.retain(|&block| block != BlockId::ENTRY);
    taken.sort_unstable();
    taken.dedup();
    taken
}
