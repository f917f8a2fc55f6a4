//! The transfer function: applies a block's instructions to the scoreboard.

use rustc_hash::FxHashMap;
use wavesmith_ir::{BlockId, Exit, FunctionKind, Inst};
use wavesmith_isa::{
    Control, Counter, Counters, Events, HwField, Operand, Role, Target, Traits, Wait, set_bits,
};

use super::ordering::OrderingKeys;
use super::registers::{IssueEffect, TableKinds};
use super::scoreboard::{Scoreboard, Snapshot};
use super::violation::Violation;
use crate::Prepared;
use crate::dataflow::Join;
use crate::hazards::rule;

/// What may be concluded from a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inference {
    /// Only what is documented.
    Documented,
    /// Also that each kind on a counter keeps its own order whatever else is counted, that a finished
    /// operation has finished its address translation, and that a WMMA's result is written in order.
    Logical,
}

#[derive(Clone)]
pub(super) struct BlockState {
    snapshot: Snapshot,
    /// The events that some path has switched on.
    counted: Events,
}

impl Join for BlockState {
    fn join(&mut self, other: &BlockState) -> bool {
        let counts_more = !self.counted.contains(other.counted);
        self.counted |= other.counted;
        self.snapshot.join(&other.snapshot) || counts_more
    }
}

pub(super) struct WaitChecker<'a> {
    pub(super) prepared: &'a Prepared<'a>,
    pub(super) target: Target,
    pub(super) ordering_keys: &'a OrderingKeys,
    pub(super) inference: Inference,
    pub(super) scoreboard: Scoreboard,
    pub(super) kinds: TableKinds,
    pub(super) effects: FxHashMap<Events, IssueEffect>,
    pub(super) violations: Vec<Violation>,

    counted: Events,
}

const TRANSLATIONS: Events = Events::VECTOR_TRANSLATION.union(Events::SCALAR_TRANSLATION);
const EXPERT_MODE: u32 = 2;
/// The calling convention keeps the return address in `s[30:31]`.
const RETURN_ADDRESS: u16 = 30;

impl<'a> WaitChecker<'a> {
    pub(super) fn new(
        prepared: &'a Prepared<'a>,
        ordering_keys: &'a OrderingKeys,
        inference: Inference,
    ) -> WaitChecker<'a> {
        let target = prepared.function.target;
        WaitChecker {
            prepared,
            target,
            ordering_keys,
            inference,
            scoreboard: Scoreboard::new(target.subtarget(), ordering_keys.key_count()),
            kinds: TableKinds::default(),
            effects: FxHashMap::default(),
            violations: Vec::new(),

            counted: Events::empty(),
        }
    }

    pub(super) fn create_initial_state(&self) -> BlockState {
        let has_caller = self.prepared.function.kind == FunctionKind::Callable;
        let busy = if has_caller { self.scoreboard.queues.select_by_counter(Counter::Store) } else { 0 };
        let all =
            self.target.subtarget().counters.iter().fold(Events::empty(), |all, rule| all | rule.events);
        BlockState {
            snapshot: Snapshot::with_busy(busy),
            counted: all - self.get_expert_events() - Events::ALU_UNKNOWN_PIPE,
        }
    }

    pub(super) fn check_block(
        &mut self,
        block: BlockId,
        entry: &BlockState,
        violations: &mut Vec<Violation>,
    ) -> BlockState {
        self.scoreboard.restore(&entry.snapshot);
        self.counted = entry.counted;
        for position in self.prepared.function.block(block).range() {
            self.check_instruction(position);
        }
        self.check_block_exit(block);
        violations.append(&mut self.violations);
        BlockState { snapshot: self.scoreboard.save(), counted: self.counted }
    }

    #[inline]
    fn check_instruction(&mut self, position: usize) {
        let inst = &self.prepared.code[position];
        if inst.is(Traits::VALU) {
            let events = inst.events() & self.counted;
            self.check_registers(position, events);
            if !events.is_empty() {
                self.issue(position, events);
            }
            return;
        }
        if let Some(wait) = inst.wait() {
            self.apply_input_wait(wait);
        } else if inst.opcode.sync_kind().is_none() {
            self.check_non_valu(position, inst);
        }
        if self.scoreboard.queues.get_busy() & self.scoreboard.queues.select_by_counter(Counter::X) != 0
            && inst.drains_translations()
        {
            self.retire(TRANSLATIONS);
        }
    }

    fn check_non_valu(&mut self, position: usize, inst: &Inst) {
        let events = inst.events() & self.counted;
        if inst.is(Traits::PREFETCH_CODE) {
            self.check_code_prefetch(position);
        }
        if events.intersects(TRANSLATIONS) {
            // The hardware finishes one kind of translation before it starts the other.
            self.retire(TRANSLATIONS - events);
        }
        if inst.is(Traits::BARRIER_WAIT) {
            self.retire_late_scc(inst);
        }
        self.check_registers(position, events);
        self.check_ordering(position);
        if !events.is_empty() {
            let effect = self.issue(position, events);
            self.record_classes(position, effect);
        }
        if inst.is(Traits::SET_HWREG) {
            self.switch_modes(inst);
        }
    }

    fn apply_input_wait(&mut self, wait: Wait) {
        self.apply_wait(wait);
        self.record_input_wait(wait);
    }

    pub(super) fn apply_wait(&mut self, wait: Wait) {
        let queues = &mut self.scoreboard.queues;
        for (counter, count) in wait.iter() {
            if queues.get_busy() & queues.select_by_counter(counter) == 0 {
                continue;
            }
            // LLVM 24 relies on counts of VALU instructions while several kinds are outstanding.
            if count > 0 && counter != Counter::VaVdst && queues.is_mixed(counter) {
                if self.inference == Inference::Documented {
                    continue;
                }
                self.scoreboard.used_logical_inference = true;
            }
            queues.retire(queues.select_by_counter(counter), count);
        }
        if queues.get_busy() & queues.select_by_counter(Counter::X) == 0 {
            return;
        }
        if wait.get(Counter::Km) == Some(0) {
            queues.retire(queues.select_by_events(Events::SCALAR_TRANSLATION), 0);
        }
        // With only loads outstanding, the two counters count the same operations.
        if let Some(count) = wait.get(Counter::Load)
            && queues.get_busy() & queues.select_by_counter(Counter::Store) == 0
        {
            queues.retire(queues.select_by_events(Events::VECTOR_TRANSLATION), count);
        }
    }

    fn retire(&mut self, events: Events) {
        self.scoreboard.queues.retire(self.scoreboard.queues.select_by_events(events), 0);
    }

    /// Waiting at a barrier delivers the SCC of the signal at the same barrier.
    fn retire_late_scc(&mut self, barrier_wait: &Inst) {
        let barrier = |inst: &Inst| inst.immediate().or_else(|| Some(inst.constant(0)? as u16));
        let (code, mut is_delivered) = (&self.prepared.code, false);
        self.scoreboard.for_each_pending(wavesmith_isa::Unit::SCC.alone().indices(), u64::MAX, |pending| {
            is_delivered |= barrier(&code[pending.producer]) == barrier(barrier_wait);
        });
        if is_delivered {
            self.retire(Events::LATE_SCC);
        }
    }

    fn switch_modes(&mut self, setreg: &Inst) {
        let arch = self.target.arch;
        if setreg.writes_field(HwField::SchedulingMode, arch) {
            let written = setreg.hwreg().zip(setreg.hwreg_value());
            let mode =
                written.and_then(|(hwreg, value)| hwreg.written_value(value, HwField::SchedulingMode, arch));
            self.set_counted(self.get_expert_events(), mode.is_none_or(|mode| mode == EXPERT_MODE));
        }
        if let Some(replays) = setreg.replay_mode() {
            self.set_counted(self.get_counter_events(Counter::X), replays);
        }
    }

    fn set_counted(&mut self, events: Events, is_on: bool) {
        self.counted.set(events, is_on);
        if !is_on {
            self.retire(events);
        }
    }

    fn get_expert_events(&self) -> Events {
        (self.get_counter_events(Counter::VaVdst) - Events::ALU_UNKNOWN_PIPE)
            | self.get_counter_events(Counter::VmVsrc)
    }

    fn get_counter_events(&self, counter: Counter) -> Events {
        self.target.subtarget().counter(counter).map_or(Events::empty(), |rule| rule.events)
    }

    /// Applies the calling convention to a block that ends in a call or a return.
    fn check_block_exit(&mut self, block: BlockId) {
        let Some(position) = self.prepared.function.block(block).range().last() else { return };
        match self.prepared.flow.exit(block) {
            Exit::Call => {
                let queues = &mut self.scoreboard.queues;
                for queue in set_bits(queues.get_busy()) {
                    if Counters::DRAINED_BY_CALLS.contains(queues[queue].counter) {
                        queues.retire(1 << queue, 0);
                    }
                }
                queues.assume_busy(queues.select_by_counter(Counter::Store));
            }
            Exit::Leaves if self.is_return(position) => self.check_return(position),
            _ => return,
        }
        if self.counted.intersects(self.get_expert_events()) {
            self.violations.push(Violation::without_producer(rule::EXPERT_CALL, position, Wait::NONE));
        }
    }

    /// A tail call is no return: its target drains the counters.
    fn is_return(&self, position: usize) -> bool {
        let jump = &self.prepared.code[position];
        let mut operands = jump.opcode.operands().iter().zip(jump.operands);
        self.prepared.function.kind == FunctionKind::Callable
            && jump.opcode.control() == Control::IndirectJump
            && operands.any(|(spec, operand)| {
                spec.role != Role::Result
                    && matches!(operand, Operand::Reg(address) if address.first() == RETURN_ADDRESS)
            })
    }
}
