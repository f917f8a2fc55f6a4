//! Backward liveness analysis, lane by lane.
//!
//! A vector write keeps the inactive lanes. So it ends a value's life only for readers under the same EXEC,
//! or for all readers if EXEC holds every lane that the function started with.

use wavesmith_ir::{BlockId, Exit, UnitSet, Worklist};
use wavesmith_isa::{Access, AccessMode, Operand, Role, Traits, Unit, Units};

use crate::body::{Body, OpId, OpKind};
use crate::dataflow::{self, State};
use crate::layout::Sequence;

pub(crate) struct Liveness {
    at_entry: Vec<Live>,
    /// For each index of the sequence, whether EXEC is known to hold all of the function's lanes.
    all_lanes: Vec<bool>,
    keeps_final_values: bool,
}

/// What is live at one point.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Live {
    /// Vector registers that are needed only in the lanes that are active here.
    in_active_lanes: UnitSet,
    /// Scalar state, and vector registers that may be needed in any lane.
    in_any_lane: UnitSet,
}

impl Liveness {
    pub(crate) fn new(body: &Body, sequence: &Sequence) -> Liveness {
        Liveness::without(body, sequence, false, |_, _, _| false)
    }

    /// Leaves out each operation that `is_skipped`, given its index, what is live after it and whether it runs
    /// in all lanes. The last call for an index is the true one. With `keeps_final_values`, what the registers
    /// hold when the wave ends counts as read.
    pub(crate) fn without(
        body: &Body,
        sequence: &Sequence,
        keeps_final_values: bool,
        mut is_skipped: impl FnMut(usize, &Live, bool) -> bool,
    ) -> Liveness {
        let flow = &body.flow;
        let at_entry = vec![Live::default(); flow.order().len()];
        let mut liveness =
            Liveness { at_entry, all_lanes: runs_in_all_lanes(body, sequence), keeps_final_values };
        let from_end = |rank: usize| flow.order().len() - 1 - rank;
        let mut worklist = Worklist::full(flow.order().len());
        while let Some(node) = worklist.pop() {
            let block = flow.order()[from_end(node)];
            let mut live = liveness.at_exit(body, block);
            for index in sequence.range(block).rev() {
                if !is_skipped(index, &live, liveness.all_lanes[index]) {
                    live.step_back(body, sequence.ops[index], liveness.all_lanes[index]);
                }
            }
            if liveness.at_entry[block.index()].union_with(&live) {
                flow.predecessors(block)
                    .iter()
                    .for_each(|&before| worklist.push(from_end(flow.rank(before))));
            }
        }
        liveness
    }

    pub(crate) fn at_entry(&self, block: BlockId) -> &Live {
        &self.at_entry[block.index()]
    }

    /// After the block's last operation.
    pub(crate) fn at_exit(&self, body: &Body, block: BlockId) -> Live {
        let exit = body.flow.exit(block);
        if matches!(exit, Exit::Call | Exit::LocalCall | Exit::Indirect | Exit::Leaves)
            || exit == Exit::End && self.keeps_final_values
        {
            return Live::EVERYTHING;
        }
        let Some((&first, others)) = body.flow.successors(block).split_first() else {
            return Live::default();
        };
        let mut live = self.at_entry(first).clone();
        for &successor in others {
            live.union_with(self.at_entry(successor));
        }
        live
    }

    pub(crate) fn runs_in_all_lanes(&self, index: usize) -> bool {
        self.all_lanes[index]
    }
}

impl Live {
    const EVERYTHING: Live = Live { in_active_lanes: UnitSet::ALL, in_any_lane: UnitSet::ALL };

    pub(crate) fn intersects(&self, units: Units) -> bool {
        self.in_active_lanes.intersects(units) || self.in_any_lane.intersects(units)
    }

    pub(crate) fn units(&self) -> UnitSet {
        let mut units = self.in_any_lane.clone();
        units.union_with(&self.in_active_lanes);
        units
    }

    /// From after the operation to before it.
    pub(crate) fn step_back(&mut self, body: &Body, id: OpId, runs_in_all_lanes: bool) {
        let (op, accesses) = (&body[id], body.accesses(id));
        // What an indexed access reads is unknown.
        if op.is(Traits::OPAQUE) {
            *self = Live::EVERYTHING;
        }
        if op.kind != OpKind::Instruction {
            return;
        }
        if accesses.iter().any(writes_exec) {
            self.in_any_lane.union_with(&std::mem::take(&mut self.in_active_lanes));
        }
        for access in accesses.iter().filter(|access| access.mode == AccessMode::Write) {
            self.in_active_lanes.remove(access.units);
            if runs_in_all_lanes || !access.units.first.is_vector() {
                self.in_any_lane.remove(access.units);
            }
        }
        let reads_other_lanes = reads_other_lanes(op.traits);
        for access in accesses.iter().filter(|access| access.mode.reads()) {
            let is_lane_local = access.units.first.is_vector() && !reads_other_lanes;
            (if is_lane_local { &mut self.in_active_lanes } else { &mut self.in_any_lane })
                .insert(access.units);
        }
    }

    fn union_with(&mut self, other: &Live) -> bool {
        self.in_active_lanes.union_with(&other.in_active_lanes)
            | self.in_any_lane.union_with(&other.in_any_lane)
    }
}

pub(crate) fn reads_other_lanes(traits: Traits) -> bool {
    traits.intersects(
        Traits::CROSS_LANE
            | Traits::MATRIX
            | Traits::LANE_SELECT
            | Traits::READ_FIRST_LANE
            | Traits::DPP
            | Traits::PERMLANE,
    )
}

/// For each operation from the last to the first, whether SCC may be read after it before it is written again.
pub(crate) fn scc_is_read_after<'a>(body: &'a Body, ops: &'a [OpId]) -> impl Iterator<Item = bool> + 'a {
    ops.iter().rev().scan(true, |is_live, &id| {
        let after = *is_live;
        let mut scc = body.accesses(id).iter().filter(|access| access.units.first == Unit::SCC).peekable();
        if scc.peek().is_some() {
            *is_live = scc.any(|access| access.mode.reads());
        }
        Some(after)
    })
}

pub(crate) fn writes_exec(access: &Access) -> bool {
    access.mode.writes() && access.units.first < Unit::SCC && access.units.scalar_mask() & EXEC != 0
}

const EXEC: u128 = 3 << Unit::EXEC_LO.0;

/// The first units of the scalar operands known to hold at least the lanes that the function started with.
#[derive(Clone, Copy)]
struct FullMasks(u128);

fn runs_in_all_lanes(body: &Body, sequence: &Sequence) -> Vec<bool> {
    let mut all_lanes = vec![false; sequence.ops.len()];
    let exec = 1 << Unit::EXEC_LO.0;
    let starts_full = body.input.has_whole_waves || !enables_every_lane(body, sequence);
    dataflow::forward(
        &body.flow,
        |block| FullMasks(if block == BlockId::ENTRY && starts_full { exec } else { 0 }),
        |block, &entry| {
            let mut full = entry;
            for index in sequence.range(block) {
                all_lanes[index] = full.0 & exec != 0;
                full.step(body, sequence.ops[index]);
            }
            if body.flow.exit(block) == Exit::Call { FullMasks(0) } else { full }
        },
    );
    all_lanes
}

/// Whether the code sets EXEC to all ones. In a partial wave, that is more than the lanes that it started with.
fn enables_every_lane(body: &Body, sequence: &Sequence) -> bool {
    sequence.ops.iter().filter(|&&id| body[id].is(Traits::SALU)).any(|&id| {
        body.writes(id).any(|access| writes_exec(access) && FullMasks(0).is_full_result(body, id, access))
    })
}

impl FullMasks {
    fn step(&mut self, body: &Body, id: OpId) {
        let (before, mask_words) = (*self, body.target.wave.mask_words());
        for access in
            body.accesses(id).iter().filter(|access| access.mode.writes() && access.units.first < Unit::SCC)
        {
            // A mask of two words is spoilt by a write of its second.
            let written = access.units.scalar_mask();
            self.0 &= !(written | written >> (mask_words - 1));
            if body[id].is(Traits::SALU)
                && access.units.count == mask_words
                && before.is_full_result(body, id, access)
            {
                self.0 |= 1 << access.units.first.0;
            }
        }
    }

    fn is_full_result(self, body: &Body, id: OpId, result: &Access) -> bool {
        let inst = body.inst(id);
        let Some(logic) = inst.opcode.bitwise() else { return false };
        let holds = |unit: Unit| self.0 >> unit.0 & 1 != 0;
        let is_full = |role: Role| {
            let index = inst.opcode.operands().iter().position(|spec| spec.role == role);
            index.is_some_and(|index| match inst.operands[index] {
                Operand::Reg(reg) => holds(reg.units().first),
                Operand::Inline(_) => inst.constant(index).is_some_and(|bits| bits as u32 == u32::MAX),
                _ => false,
            })
        };
        if logic.saves_exec && result.role != Role::Implicit {
            return holds(Unit::EXEC_LO);
        }
        let known =
            [is_full(Role::Src0), if logic.saves_exec { holds(Unit::EXEC_LO) } else { is_full(Role::Src1) }];
        // The truth table must give one for every input that the known sources leave possible.
        let possible = (if known[0] { 0b1100 } else { 0b1111 }) & (if known[1] { 0b1010 } else { 0b1111 });
        logic.table & possible == possible
    }
}

impl State for FullMasks {
    fn join(&mut self, other: &FullMasks, _round: u32) -> bool {
        let common = self.0 & other.0;
        std::mem::replace(&mut self.0, common) != common
    }
}
