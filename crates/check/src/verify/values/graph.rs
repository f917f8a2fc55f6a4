//! One function as an SSA value graph: each value is defined once, and has no register.

use wavesmith_ir::{AccessTable, Exit};
use wavesmith_isa::{
    Access, AccessMode, Control, Half, Instruction, Operand, Role, SpecialSource, Traits, Unit, Units,
};

use crate::verify::function_view::FunctionView;
use crate::verify::operation::Operation;

/// One 32-bit result of a node.
///
/// A vector result comes in two forms. The *masked* one is what the register contains: the new value in the lanes
/// that were written, and the old one elsewhere. The unmasked one is the new value, and matches anything in the
/// other lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Value(pub u32);

impl Value {
    pub(super) const RESULTS_PER_NODE: usize = 64;
    const MASKED: u32 = Value::RESULTS_PER_NODE as u32;
    /// Leaves the largest numbers free for other uses.
    pub(super) const MAX_NODES: usize = (1 << 25) - 1;

    #[inline]
    pub(super) fn new(node: usize, result: usize) -> Value {
        Value((node as u32) << 7 | result as u32)
    }

    #[inline]
    pub(super) fn node(self) -> usize {
        (self.0 >> 7) as usize
    }

    #[inline]
    pub(super) fn result(self) -> usize {
        (self.0 & (Value::MASKED - 1)) as usize
    }

    #[inline]
    pub(super) fn is_masked(self) -> bool {
        self.0 & Value::MASKED != 0
    }

    #[inline]
    pub(super) fn masked(self) -> Value {
        Value(self.0 | Value::MASKED)
    }

    #[inline]
    pub(super) fn unmasked(self) -> Value {
        Value(self.0 & !Value::MASKED)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub kind: NodeKind,
    /// The part of its vector results that it writes.
    pub half: Half,
    /// It may write lanes outside its mask.
    pub crosses_lanes: bool,
    pub segment: u32,
    /// For [`NodeKind::Input`], its first location; for [`NodeKind::Phi`], its location; else see [`Graph::operation`].
    pub payload: u32,
    /// Where its arguments start in [`Graph::arguments`]. The old value of each result follows them.
    pub arguments: u32,
    pub old_values: u32,
    /// An index into [`Graph::masks`], or [`Node::UNMASKED`].
    pub mask: u32,
    /// A hash of how it is computed on one path, which renaming and copies leave alone. Only for heuristics.
    pub hash: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeKind {
    /// 64 locations as they are on entry, or after this opaque effect.
    Input(Option<u32>),
    /// One argument for each predecessor of its segment.
    Phi,
    /// One vector register's copy of its one argument.
    Copy,
    Pure,
    Effect(u32),
}

impl Node {
    pub(super) const UNMASKED: u32 = u32::MAX;
}

pub(super) struct Graph<'a> {
    pub side: &'a FunctionView<'a>,
    /// A node comes after those that dominate it.
    pub nodes: Vec<Node>,
    pub arguments: Vec<Value>,
    /// The values of EXEC that instructions ran under. In wave32 both dwords are the low one.
    pub masks: Vec<[Value; 2]>,
    /// By segment.
    pub spans: Vec<SegmentSpan>,
    /// With [`ProofScope::Segment`](super::Reach): what each segment leaves in each location that it writes, sorted by
    /// location.
    pub exits: Vec<(u32, Value)>,
    /// The node of each effect.
    pub effects: Vec<u32>,
    /// The halves of dual instructions, each with the position of the whole.
    pub halves: Vec<(Instruction, u32)>,
    pub half_accesses: AccessTable,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SegmentSpan {
    pub first_node: u32,
    pub end_node: u32,
    /// Its part of [`Graph::exits`].
    pub first_exit: u32,
    pub end_exit: u32,
    /// EXEC at its end.
    pub last_mask: u32,
    /// Its first outgoing edge is taken only if that is empty.
    pub tests_mask: bool,
}

impl Graph<'_> {
    #[inline]
    pub(super) fn get_node(&self, value: Value) -> &Node {
        &self.nodes[value.node()]
    }

    #[inline]
    pub(super) fn get_argument(&self, node: &Node, index: usize) -> Value {
        self.arguments[node.arguments as usize + index]
    }

    /// What the register of a masked value held before.
    #[inline]
    pub(super) fn get_old_value(&self, value: Value) -> Value {
        self.arguments[self.get_node(value).old_values as usize + value.result()]
    }

    #[inline]
    pub(super) fn get_hash(&self, value: Value) -> u32 {
        self.get_node(value).hash.wrapping_add(value.result() as u32)
    }

    pub(super) fn get_exit_values(&self, segment: usize) -> &[(u32, Value)] {
        &self.exits[self.spans[segment].first_exit as usize..self.spans[segment].end_exit as usize]
    }

    /// Payloads number the function's instructions, then running off its end, then the dual halves.
    #[inline]
    pub(super) fn get_operation(&self, payload: u32) -> Option<Operation<'_>> {
        let (side, payload) = (self.side, payload as usize);
        match payload.checked_sub(side.code.len()) {
            None => Some(Operation::new(side, payload)),
            Some(0) => None,
            Some(half) => {
                let (instruction, position) = &self.halves[half - 1];
                let accesses = &self.half_accesses[half - 1];
                Some(Operation { side, instruction, accesses, position: *position as usize })
            }
        }
    }

    /// The instruction that made a node.
    pub(super) fn position(&self, node: &Node) -> Option<usize> {
        match node.kind {
            NodeKind::Input(_) | NodeKind::Phi => None,
            _ => self.get_operation(node.payload).map(|operation| operation.position),
        }
    }
}

impl Operation<'_> {
    /// Whether the access is the EXEC that selects the lanes, as opposed to an operand.
    #[inline]
    pub(super) fn is_mask(&self, access: &Access) -> bool {
        access.role == Role::Implicit
            && access.units.first == Unit::EXEC_LO
            && access.mode.reads()
            && !self.instruction.is(Traits::SALU | Traits::LANE_SELECT)
    }

    /// Whether the access writes one half of a register and leaves the other alone.
    #[inline]
    pub(super) fn writes_half(&self, access: &Access) -> bool {
        access.half != Half::Both
            && access.mode == AccessMode::Merge
            && self.instruction.opcode.traits()
                & (Traits::VALU | Traits::DPP | Traits::SDWA | Traits::CROSS_LANE)
                == Traits::VALU
    }

    /// Whether the units of the access are arguments of the node.
    #[inline]
    pub(super) fn is_argument(&self, access: &Access) -> bool {
        access.mode.reads() && !self.is_mask(access) && !self.writes_half(access)
    }

    /// Whether a result depends on more of EXEC than its own lane's bit.
    #[inline]
    pub(super) fn sees_whole_mask(&self) -> bool {
        self.accesses.iter().any(|access| access.mode.writes() && !access.units.first.is_vector())
            || self.instruction.operands.contains(&Operand::Special(SpecialSource::EXECZ))
    }

    /// For an operation that may access any register: no code outside the function runs, and it writes no scalar
    /// that could be EXEC.
    pub(super) fn preserves_exec(&self) -> bool {
        let may_be_exec = |access: &Access| {
            let is_indexed = self.instruction.is(Traits::INDEXED) && access.role != Role::Implicit;
            access.mode.writes()
                && !access.units.first.is_vector()
                && (is_indexed || access.units.overlaps(Units { first: Unit::EXEC_LO, count: 2 }))
        };
        let exit = || self.side.prepared.flow.exit(self.side.function.block_at(self.position));
        let is_unknown = self.instruction.is(Traits::OPAQUE) && !self.instruction.is(Traits::INDEXED);
        !is_unknown
            && !self.accesses.iter().any(may_be_exec)
            && (self.instruction.opcode.control() == Control::Continue
                || matches!(exit(), Exit::LocalCall | Exit::Indirect))
    }

    #[inline]
    pub(super) fn crosses_lanes(&self) -> bool {
        self.instruction.is(Traits::CROSS_LANE)
    }
}
