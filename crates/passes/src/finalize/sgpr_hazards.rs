//! `s_wait_alu` for targets where a VALU read of an SGPR pair defeats the interlock on later writes of it.

use wavesmith_ir::{BlockId, Exit, FunctionKind, Reason};
use wavesmith_isa::{Access, Counter, Features, SyncKind, Traits, Unit, Wait};

use crate::body::{Body, OpId, OpKind};
use crate::dataflow::{self, State};
use crate::layout::Layout;

pub(super) fn add_waits(body: &Body, layout: &mut Layout) {
    if !body.subtarget.has(Features::VALU_READ_SGPR_HAZARD) {
        return;
    }
    let Layout { sequence, gaps, reasons, .. } = layout;
    let reason = reasons.len() as u32;
    reasons.push(Reason::plain("a VALU has read this SGPR pair, so a write of it is not interlocked"));
    let is_called = |block: BlockId| body.input.kind == FunctionKind::Callable || block != BlockId::ENTRY;
    let mut needed = vec![Wait::NONE; gaps.len()];
    dataflow::forward_within(
        &body.flow,
        sequence.block_numbers(),
        |block| Pending { tracked: if is_called(block) { u128::MAX } else { 0 }, ..Pending::default() },
        |block, &entry| {
            let (mut pending, range) = (entry, sequence.range(block));
            let leaves =
                matches!(body.flow.exit(block), Exit::Call | Exit::Leaves | Exit::Indirect | Exit::LocalCall);
            for index in range.clone() {
                let flushes =
                    leaves && index + 1 == range.end && body[sequence.ops[index]].kind != OpKind::BlockEnd;
                pending.apply(gaps[index].wait);
                needed[index] = pending.step(body, sequence.ops[index], flushes);
            }
            if body.flow.exit(block) == Exit::Call {
                pending.tracked = u128::MAX;
            }
            pending
        },
    );
    for (gap, wait) in gaps.iter_mut().zip(needed).filter(|(_, wait)| !wait.is_none()) {
        if gap.wait.is_none() {
            gap.wait_reason = reason;
        }
        gap.wait = gap.wait.merge(wait);
    }
}

/// Sets of scalar units.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Pending {
    /// The pairs that a VALU has read.
    tracked: u128,
    salu_writes: u128,
    valu_writes: u128,
}

const VCC: u128 = 3 << Unit::VCC_LO.0;
/// M0 and EXEC are exempt.
const AFFECTED: u128 = (1 << Unit::M0.0) - 1;

impl Pending {
    /// Steps past one operation and returns the wait that it needs.
    fn step(&mut self, body: &Body, id: OpId, flushes: bool) -> Wait {
        let op = &body[id];
        if op.kind == OpKind::Kept(SyncKind::Wait) {
            self.apply(body.inst(id).wait().unwrap_or(Wait::NONE));
        }
        if op.is(Traits::SMEM) || op.is(Traits::VMEM) && !op.is(Traits::FLAT_ENCODED) {
            (self.salu_writes, self.valu_writes) = (0, 0);
        }
        if !op.is(Traits::SALU | Traits::VALU) {
            return Wait::NONE;
        }
        let is_valu = op.is(Traits::VALU);
        let reads = scalar_units(body.accesses(id), |access| access.mode.reads());
        let (salu_exposed, valu_exposed) =
            if flushes { (u128::MAX, u128::MAX) } else { (reads, if is_valu { reads } else { 0 }) };
        let fields = [
            (self.salu_writes & salu_exposed, Counter::SaSdst),
            (self.valu_writes & valu_exposed & !VCC, Counter::VaSdst),
            (self.valu_writes & valu_exposed & VCC, Counter::VaVcc),
        ];
        let wait = fields
            .iter()
            .filter(|(hit, _)| *hit != 0)
            .fold(Wait::NONE, |wait, &(_, field)| wait.and(field, 0));
        self.apply(wait);
        if is_valu {
            self.tracked |= pairs(reads);
        } else {
            // An SALU read is interlocked against the VALU, and so waits for its writes.
            for group in [VCC, !VCC].into_iter().filter(|group| reads & group != 0) {
                self.valu_writes &= !group;
            }
        }
        let mut writes = scalar_units(body.accesses(id), |access| access.mode.writes()) & self.tracked;
        if writes & VCC != 0 {
            writes |= VCC;
            self.salu_writes &= !VCC;
            self.valu_writes &= !VCC;
        }
        *(if is_valu { &mut self.valu_writes } else { &mut self.salu_writes }) |= writes;
        wait
    }

    fn apply(&mut self, wait: Wait) {
        let cleared_by = |field: Counter, units: u128| if wait.get(field) == Some(0) { units } else { 0 };
        self.salu_writes &= !cleared_by(Counter::SaSdst, u128::MAX);
        self.valu_writes &= !(cleared_by(Counter::VaSdst, !VCC) | cleared_by(Counter::VaVcc, VCC));
    }
}

fn scalar_units(accesses: &[Access], is_selected: impl Fn(&Access) -> bool) -> u128 {
    let scalars = accesses.iter().filter(|access| access.units.first < Unit::SCC && is_selected(access));
    scalars.fold(0, |units, access| units | access.units.scalar_mask()) & AFFECTED
}

/// Both registers of each aligned pair that `units` touches.
fn pairs(units: u128) -> u128 {
    ((units | units >> 1) & (u128::MAX / 3)) * 3
}

impl State for Pending {
    fn join(&mut self, other: &Pending, _round: u32) -> bool {
        let before = *self;
        self.tracked |= other.tracked;
        self.salu_writes |= other.salu_writes;
        self.valu_writes |= other.valu_writes;
        *self != before
    }
}
