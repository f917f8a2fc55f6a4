//! Checks implicit memory orderings (see `docs/what-a-listing-means.md`), and counter drains that no register
//! dependence requires.
//!
//! An operation is pending on the key of each class that it belongs to, as it is on its registers.

use smallvec::SmallVec;
use wavesmith_ir::Inst;
use wavesmith_isa::{
    Control, Counter, Counters, Events, MemoryAccess, MemoryKind, Traits, Unit, Wait, set_bits,
};

use super::copies;
use super::registers::IssueEffect;
use super::scoreboard::{PendingEvent, TableSet};
use super::transfer::WaitChecker;
use super::violation::Violation;
use crate::Prepared;
use crate::hazards::Severity;
use crate::hazards::rule::{self, Rule};

/// Classes of operations. Each is a key of the scoreboard.
#[derive(Clone, Copy)]
enum OperationClass {
    /// Anything but an invalidate.
    Operation,
    /// What a write-back orders: vector memory and LDS accesses.
    Access,
    VectorLoad,
    /// A write-back, and the accesses before it.
    Released,
    /// An LDS access that no wait has followed; without and with tokens.
    Lds,
    TaggedLds,
    /// A copy that no wait of the input covers.
    Copy,
    TaggedCopy,
}

const FIRST_TOKEN_KEY: usize = Unit::COUNT;

impl OperationClass {
    /// Classes use the free units below the VGPRs, which keeps the scoreboard of a small function small.
    const fn key(self) -> usize {
        Unit::FIRST_VGPR.index() - 1 - OperationClass::TaggedCopy as usize + self as usize
    }
}

/// The register of `key`, unless it is the key of a class or a token.
pub(super) fn get_key_register(key: usize) -> Option<Unit> {
    let is_class = (OperationClass::Operation.key()..=OperationClass::TaggedCopy.key()).contains(&key)
        || key >= FIRST_TOKEN_KEY;
    (!is_class).then_some(Unit(key as u16))
}

/// What the ordering rules need to know of the whole function.
pub(super) struct OrderingKeys {
    /// Sorted. Each has a key for its accesses, and then one for its copies.
    tokens: Vec<u32>,
    /// Sorted positions.
    unawaited_copies: Vec<usize>,
}

impl OrderingKeys {
    pub(super) fn new(prepared: &Prepared) -> OrderingKeys {
        let mut tokens: Vec<u32> = prepared.function.tokens.iter().map(|&(_, token)| token).collect();
        tokens.sort_unstable();
        tokens.dedup();
        OrderingKeys { tokens, unawaited_copies: copies::find_unawaited(prepared) }
    }

    pub(super) fn key_count(&self) -> usize {
        FIRST_TOKEN_KEY + 2 * self.tokens.len()
    }

    fn get_token_key(&self, token: u32, is_copy: bool) -> usize {
        FIRST_TOKEN_KEY + 2 * self.tokens.partition_point(|&known| known < token) + usize::from(is_copy)
    }
}

type Keys = SmallVec<usize, 4>;

impl WaitChecker<'_> {
    /// Makes the last issued operation pending on its classes.
    pub(super) fn record_classes(&mut self, position: usize, effect: IssueEffect) {
        let inst = &self.prepared.code[position];
        let memory = inst.memory();
        if memory.is_none_or(|memory| memory.kind != MemoryKind::Invalidate) {
            self.add_pending(OperationClass::Operation.key(), effect.completions, position);
        }
        let Some(memory) = memory.filter(|_| !inst.is(Traits::SMEM)) else { return };
        let select_tables_by_counter = |checker: &Self, test: fn(Counter) -> bool| {
            set_bits(effect.completions)
                .filter(|&table| {
                    test(checker.scoreboard.queues[checker.scoreboard.get_table(table).queue].counter)
                })
                .fold(0, |set: TableSet, table| set | 1 << table)
        };
        match memory.kind {
            MemoryKind::Load | MemoryKind::Store | MemoryKind::Atomic => {
                self.add_pending(OperationClass::Access.key(), effect.completions, position);
                if memory.kind == MemoryKind::Load && inst.is(Traits::VMEM) {
                    self.add_pending(
                        OperationClass::VectorLoad.key(),
                        select_tables_by_counter(self, |counter| counter != Counter::Ds),
                        position,
                    );
                }
                if memory.touches_lds() {
                    self.record_lds_access(
                        position,
                        select_tables_by_counter(self, |counter| counter == Counter::Ds),
                        false,
                    );
                }
            }
            MemoryKind::CopyToLds | MemoryKind::CopyFromLds => {
                self.add_pending(
                    OperationClass::Access.key(),
                    select_tables_by_counter(self, |counter| counter == Counter::Load),
                    position,
                );
                self.record_lds_access(position, effect.completions, true);
            }
            MemoryKind::WriteBack | MemoryKind::WriteBackInvalidate => {
                for pending in self.collect_pending(&[OperationClass::Access.key()]) {
                    self.scoreboard.extend(pending, OperationClass::Released.key(), position);
                }
                self.add_pending(OperationClass::Released.key(), effect.completions, position);
            }
            MemoryKind::Shuffle | MemoryKind::Prefetch | MemoryKind::Invalidate => {}
        }
    }

    fn record_lds_access(&mut self, position: usize, tables: TableSet, is_copy: bool) {
        let tokens = self.collect_token_keys(position, is_copy);
        tokens.iter().for_each(|&key| self.add_pending(key, tables, position));
        let class = match (is_copy, tokens.is_empty()) {
            (false, true) => OperationClass::Lds,
            (false, false) => OperationClass::TaggedLds,
            (true, _) if self.ordering_keys.unawaited_copies.binary_search(&position).is_err() => return,
            (true, true) => OperationClass::Copy,
            (true, false) => OperationClass::TaggedCopy,
        };
        self.add_pending(class.key(), tables, position);
    }

    fn add_pending(&mut self, key: usize, tables: TableSet, position: usize) {
        set_bits(tables).for_each(|table| self.scoreboard.add_pending(table, key..key + 1, position));
    }

    /// Any wait of the input on the counter indicates deliberate pipelining.
    pub(super) fn record_input_wait(&mut self, wait: Wait) {
        if wait.get(Counter::Ds).is_some() {
            self.scoreboard
                .release(OperationClass::Lds.key()..OperationClass::TaggedLds.key() + 1, TableSet::MAX);
        }
    }

    pub(super) fn check_ordering(&mut self, position: usize) {
        let inst = &self.prepared.code[position];
        if self.scoreboard.queues.get_busy() == 0 {
            return;
        }
        if let Some(memory) = inst.memory() {
            self.check_memory(position, memory);
        } else if inst.is(Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT | Traits::MESSAGE)
            || matches!(inst.opcode.control(), Control::Call | Control::IndirectCall)
        {
            self.require_complete(rule::WRITE_BACK, position, &[OperationClass::Released.key()], |_| true);
            if inst.is(Traits::BARRIER_SIGNAL) {
                self.check_barrier(position);
            } else if inst.releases_vgprs(self.target) {
                let pending_events = self.collect_pending(&[OperationClass::Operation.key()]);
                let is_scratch = |pending: &PendingEvent| {
                    self.prepared.code[pending.producer].events().contains(Events::SCRATCH_STORE)
                };
                self.report_violation(
                    rule::DEALLOC_VGPRS,
                    position,
                    pending_events.into_iter().filter(is_scratch).collect(),
                );
            }
        }
    }

    fn check_memory(&mut self, position: usize, memory: MemoryAccess) {
        let inst = &self.prepared.code[position];
        match memory.kind {
            MemoryKind::Shuffle | MemoryKind::Prefetch | MemoryKind::WriteBack => return,
            MemoryKind::Invalidate | MemoryKind::WriteBackInvalidate => {
                if inst.is(Traits::VMEM) {
                    self.require_complete(
                        rule::INVALIDATE,
                        position,
                        &[OperationClass::VectorLoad.key()],
                        |_| true,
                    );
                }
                return;
            }
            _ => {
                self.require_complete(rule::WRITE_BACK, position, &[OperationClass::Released.key()], |_| true)
            }
        }
        if let Some(drain) = inst.drain_before(self.target) {
            self.check_drain(position, drain);
        }
        let must_wait = |copy: &Inst| {
            let is_same_kind =
                copy.events() == inst.events() && copy.memory().map(|copy| copy.kind) == Some(memory.kind);
            copy.memory().is_some_and(|copy| match copy.kind {
                _ if is_same_kind => false,
                MemoryKind::CopyToLds => memory.touches_lds(),
                _ => copy.may_conflict(memory),
            })
        };
        let tokens = self.collect_token_keys(position, true);
        self.require_complete(rule::TOKEN_WAIT, position, &tokens, must_wait);
        let copies = [OperationClass::Copy.key(), OperationClass::TaggedCopy.key()];
        self.require_complete(
            rule::COPY_ACCESS,
            position,
            select_class_keys(&copies, !tokens.is_empty()),
            must_wait,
        );
    }

    fn check_barrier(&mut self, position: usize) {
        let mut tokens = self.collect_token_keys(position, false);
        tokens.extend(self.collect_token_keys(position, true));
        self.require_complete(rule::TOKEN_WAIT, position, &tokens, |_| true);
        let (lds, copies) = (
            [OperationClass::Lds.key(), OperationClass::TaggedLds.key()],
            [OperationClass::Copy.key(), OperationClass::TaggedCopy.key()],
        );
        self.require_complete(
            rule::LDS_BARRIER,
            position,
            select_class_keys(&lds, !tokens.is_empty()),
            |_| true,
        );
        self.require_complete(
            rule::COPY_BARRIER,
            position,
            select_class_keys(&copies, !tokens.is_empty()),
            |_| true,
        );
    }

    fn check_drain(&mut self, position: usize, drain: Wait) {
        if drain.get(Counter::X).is_some() {
            let queues = &self.scoreboard.queues;
            if queues.get_busy() & queues.select_by_counter(Counter::X) != 0 {
                let exec = self.collect_pending(&[Unit::EXEC_LO.index()]);
                let pending_events = exec.into_iter().filter(|pending| pending.counter == Counter::X);
                let pending_events = pending_events.map(|pending| PendingEvent {
                    key: OperationClass::Operation.key(),
                    count: 0,
                    ..pending
                });
                self.report_violation(rule::XCNT_ATOMIC, position, pending_events.collect());
            }
        } else {
            let mut pending_events = self.collect_pending(&[OperationClass::Operation.key()]);
            pending_events.retain(|pending| drain.get(pending.counter).is_some());
            self.report_violation(rule::SYSTEM_STORE, position, pending_events);
        }
    }

    /// AMD's StinkyTofu drains `xcnt` here, and LLVM does not.
    pub(super) fn check_code_prefetch(&mut self, position: usize) {
        let queues = &self.scoreboard.queues;
        if queues.get_busy() & queues.select_by_events(Events::VECTOR_TRANSLATION) != 0 {
            self.violations.push(Violation::without_producer(
                rule::XCNT_PREFETCH,
                position,
                Wait::on(Counter::X, 0),
            ));
        }
    }

    pub(super) fn check_return(&mut self, position: usize) {
        let mut pending_events = self.collect_pending(&[OperationClass::Operation.key()]);
        pending_events.retain(|pending| Counters::DRAINED_BY_CALLS.contains(pending.counter));
        self.report_violation(rule::CALLEE_RETURN, position, pending_events);
    }

    fn collect_token_keys(&self, position: usize, is_copy: bool) -> Keys {
        if self.ordering_keys.tokens.is_empty() {
            return Keys::new();
        }
        let tokens = self.prepared.function.tokens_of(self.prepared.code[position].origin);
        tokens.map(|token| self.ordering_keys.get_token_key(token, is_copy)).collect()
    }

    #[inline]
    fn collect_pending(&mut self, keys: &[usize]) -> SmallVec<PendingEvent, 4> {
        let mut pending_events = SmallVec::new();
        for &key in keys {
            self.scoreboard
                .for_each_pending(key..key + 1, TableSet::MAX, |pending| pending_events.push(pending));
        }
        pending_events
    }

    /// Reports the operations that are pending on any of `keys` and pass `test`.
    #[inline]
    fn require_complete(
        &mut self,
        rule: Rule,
        position: usize,
        keys: &[usize],
        test: impl Fn(&Inst) -> bool,
    ) {
        let mut pending_events = self.collect_pending(keys);
        if !pending_events.is_empty() {
            pending_events.retain(|pending| test(&self.prepared.code[pending.producer]));
            self.report_violation(rule, position, pending_events);
        }
    }

    /// A warning's wait is not assumed, for it could hide an error.
    fn report_violation(&mut self, rule: Rule, position: usize, pending_events: SmallVec<PendingEvent, 4>) {
        let Some(violation) = Violation::from_pending(rule, position, pending_events.iter().copied()) else {
            return;
        };
        match rule.severity {
            Severity::Error => self.apply_wait(violation.wait),
            _ => pending_events.iter().for_each(|pending| {
                self.scoreboard.release(pending.key..pending.key + 1, 1 << pending.table)
            }),
        }
        self.violations.push(violation);
    }
}

/// Between two accesses with tokens, only the tokens count. `keys` lists the untagged class first.
fn select_class_keys(keys: &[usize; 2], has_tokens: bool) -> &[usize] {
    if has_tokens { &keys[..1] } else { keys }
}
