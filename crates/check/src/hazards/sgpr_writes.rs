//! ALU writes to SGPRs that a VALU instruction has read, on targets where those need `s_wait_alu`.

use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit, FunctionKind};
use wavesmith_isa::{Access, Control, Counter, Features, Traits, Unit, Units, Wait};

use super::{Finding, Fix, find_on_all_paths, rule};
use crate::Prepared;
use crate::dataflow::Join;

pub(super) fn check_sgpr_writes(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let function = prepared.function;
    if !function.target.has(Features::VALU_READ_SGPR_HAZARD) {
        return;
    }
    let tracked = if function.kind == FunctionKind::Callable { ALL } else { 0 };
    findings.extend(find_on_all_paths(
        &prepared.flow,
        &SgprState { tracked, pending: SmallVec::new() },
        |block, entry, findings| {
            let mut state = entry.clone();
            for position in function.block(block).range() {
                state.check_instruction(prepared, position, findings);
            }
            state.check_block_exit(prepared, block, findings);
            state
        },
    ));
}

/// A set of scalar units. M0 and EXEC are exempt.
type SgprSet = u128;

const ALL: SgprSet = (1 << (Unit::M0.0 - 1)) - 1;
const VCC: SgprSet = 3 << Unit::VCC_LO.0;
const EVEN: SgprSet = SgprSet::MAX / 3;

#[derive(Clone)]
struct SgprState {
    /// Both registers of each pair that a VALU instruction has read.
    tracked: SgprSet,
    pending: SmallVec<PendingWrite, 4>,
}

/// A write that has not been committed.
#[derive(Clone, Copy)]
struct PendingWrite {
    units: Units,
    /// The field that commits it.
    counter: Counter,
    producer: u32,
}

impl SgprState {
    fn check_instruction(&mut self, prepared: &Prepared, position: usize, findings: &mut Vec<Finding>) {
        let inst = &prepared.code[position];
        if inst.is(Traits::SMEM) || inst.is(Traits::VMEM) && !inst.is(Traits::FLAT_ENCODED) {
            return self.pending.clear();
        }
        if let Some(wait) = inst.wait() {
            return self.apply_wait(wait);
        }
        if !inst.is(Traits::SALU | Traits::VALU) {
            return;
        }
        let is_valu = inst.is(Traits::VALU);
        let scalar = || prepared.accesses[position].iter().filter(|access| access.units.first < Unit::M0);
        let reads = scalar()
            .filter(|access| access.mode.reads())
            .fold(0, |set, access| set | to_sgpr_set(access.units));
        if reads != 0 && !self.pending.is_empty() {
            if !is_valu {
                // The scalar unit waits for VALU results by itself.
                self.pending.retain(|write| match write.counter {
                    Counter::VaVcc => reads & VCC == 0,
                    Counter::VaSdst => reads & !VCC == 0,
                    _ => true,
                });
            }
            self.require_committed(prepared, position, reads, "reads", findings);
        }
        if is_valu {
            let pairs = (reads | reads >> 1) & EVEN;
            self.tracked |= pairs | pairs << 1;
        }
        for access in scalar().filter(|access| access.mode.writes()) {
            self.record_write(access, is_valu, position);
        }
    }

    fn record_write(&mut self, access: &Access, is_valu: bool, position: usize) {
        let written = to_sgpr_set(access.units);
        if written & self.tracked == 0 {
            return;
        }
        let counter = match (is_valu, written == VCC) {
            (false, _) => Counter::SaSdst,
            (true, false) => Counter::VaSdst,
            (true, true) => Counter::VaVcc,
        };
        self.pending
            .retain(|old| to_sgpr_set(old.units) != written || old.counter != counter && written != VCC);
        self.pending.push(PendingWrite { units: access.units, counter, producer: position as u32 });
    }

    /// The target of a call or a return cannot know what is pending or tracked.
    fn check_block_exit(&mut self, prepared: &Prepared, block: BlockId, findings: &mut Vec<Finding>) {
        let Some(position) = prepared.function.block(block).range().last() else { return };
        let exit = prepared.flow.exit(block);
        let jumps = prepared.code[position].opcode.control() == Control::IndirectJump;
        if exit == Exit::Call || exit == Exit::Leaves && jumps {
            self.pending.retain(|write| write.producer as usize != position);
            self.require_committed(prepared, position, ALL, "passes on", findings);
            self.tracked = ALL;
        }
    }

    fn require_committed(
        &mut self,
        prepared: &Prepared,
        position: usize,
        used: SgprSet,
        verb: &str,
        findings: &mut Vec<Finding>,
    ) {
        let hits = || self.pending.iter().filter(|write| to_sgpr_set(write.units) & used != 0);
        let Some(&last) = hits().next_back() else { return };
        let wait = hits().fold(Wait::NONE, |wait, write| wait.and(write.counter, 0));
        let register = Unit((to_sgpr_set(last.units) & used).trailing_zeros() as u16);
        let name = prepared.code[position].opcode.name();
        let message = format!(
            "{name} {verb} {register} before its write is committed, and a VALU instruction has read that pair"
        );
        let finding = rule::SGPR_WRITE.create_finding(position, message, Fix::Wait(wait));
        findings.push(finding.with_cause(Some(last.producer as usize), Some(register)));
        self.apply_wait(wait);
    }

    fn apply_wait(&mut self, wait: Wait) {
        self.pending.retain(|write| wait.get(write.counter) != Some(0));
    }
}

/// VCC counts as one register.
fn to_sgpr_set(units: Units) -> SgprSet {
    let set = (((1 << units.count) - 1) << units.first.0) & ALL;
    if set & VCC != 0 { set | VCC } else { set }
}

impl Join for SgprState {
    fn join(&mut self, other: &SgprState) -> bool {
        let before = (self.tracked, self.pending.len());
        self.tracked |= other.tracked;
        for incoming in &other.pending {
            if !self
                .pending
                .iter()
                .any(|current| (current.units, current.counter) == (incoming.units, incoming.counter))
            {
                self.pending.push(*incoming);
            }
        }
        before != (self.tracked, self.pending.len())
    }
}
