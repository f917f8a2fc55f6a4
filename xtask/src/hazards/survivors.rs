//! Why the checker accepts a mutant. Each kind is decided by a rule of its own here, or by the proof, and
//! not by the checker.

use std::collections::HashSet;
use std::hash::Hash;

use wavesmith_check::{Prepared, ProofOptions, verify_function};
use wavesmith_ir::{Function, Inst};
use wavesmith_isa::{Access, Control, Counter, Counters, Modifier, Traits, Unit, Wait};

use super::mutants::Mutant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    OrdersMemory,
    NoExports,
    Covered,
    Drained,
    Committed,
    PackedResult,
    AfterOverwrite,
    Unexplained,
}

impl Kind {
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Kind::OrdersMemory => {
                "orders memory for other waves or paces copies, which no register shows; `verify` rejects it"
            }
            Kind::NoExports => "waits for exports, which a compute kernel does not have",
            Kind::Covered => "an earlier wait, a full counter or the reader's completion covers the register",
            Kind::Drained => "a branch, barrier, bank switch or completed store drains xcnt there",
            Kind::Committed => "no SGPR write that the next instruction needs is pending on any path",
            Kind::PackedResult => "LLVM takes op_sel_hi of a packed instruction for a partial write",
            Kind::AfterOverwrite => {
                "ends a soft clause after a store, where it no longer protects that store"
            }
            Kind::Unexplained => "unexplained",
        }
    }
}

pub(super) fn classify(original: &Function, mutant: &Mutant) -> Kind {
    let view = Prepared::new(&mutant.function);
    let is_real = |&next: &usize| view.code[next].opcode.sync_kind().is_none();
    let Some(next) = (mutant.position..view.code.len()).find(is_real) else { return Kind::Unexplained };
    let consumer = Consumer { view: &view, position: next };
    let before = &original.code[..mutant.position];
    let is_rejected = || verify_function(&Prepared::new(original), &view, &ProofOptions::default()).is_err();
    match mutant.counter {
        Some(Counter::Export) => Kind::NoExports,
        Some(Counter::X) if consumer.is_drained() => Kind::Drained,
        Some(counter @ (Counter::SaSdst | Counter::VaSdst)) if consumer.is_committed(counter) => {
            Kind::Committed
        }
        Some(_) if is_rejected() => Kind::OrdersMemory,
        Some(counter)
            if !matches!(counter, Counter::SaSdst | Counter::VaSdst) && consumer.is_covered(counter) =>
        {
            Kind::Covered
        }
        None if before.last().is_some_and(|last| last.has(Modifier::OpSelHi)) => Kind::PackedResult,
        None if before.iter().rev().take_while(|inst| inst.is(Traits::VMEM)).any(is_store) => {
            Kind::AfterOverwrite
        }
        _ => Kind::Unexplained,
    }
}

fn is_store(inst: &Inst) -> bool {
    inst.memory().is_some_and(|memory| !memory.writes.is_empty())
}

/// The instruction that the wait stood before, in the mutant.
struct Consumer<'a> {
    view: &'a Prepared<'a>,
    position: usize,
}

/// What a search backwards makes of an instruction.
enum Step<State> {
    Pass(State),
    Stop,
    Found,
}

impl Consumer<'_> {
    /// Counts back from each wait, with each counter in the order of issue.
    fn is_covered(&self, counter: Counter) -> bool {
        let subtarget = self.view.function.target.subtarget();
        let full = subtarget.counters.iter().fold(Wait::NONE, |wait, rule| wait.and(rule.counter, rule.max));
        !self.some_path(full, |position, allowed| {
            let inst = &self.view.code[position];
            let raised = subtarget.counters_raised_by(inst.events());
            let is_done = |counter| allowed.get(counter) == Some(0);
            if is_done(counter) {
                return Step::Stop;
            }
            let is_complete = raised.and(Counters::COMPLETIONS).iter().any(is_done);
            if raised.contains(counter) && !is_complete && self.conflicts_with(position, counter) {
                return Step::Found;
            }
            let one_fewer =
                |wait: Wait, counter| wait.and(counter, wait.get(counter).unwrap_or(0).saturating_sub(1));
            Step::Pass(raised.iter().fold(allowed.merge(inst.wait().unwrap_or(Wait::NONE)), one_fewer))
        })
    }

    fn conflicts_with(&self, producer: usize, counter: Counter) -> bool {
        self.overlaps(producer, |earlier, later| match counter {
            Counter::VmVsrc | Counter::X => earlier.mode.reads() && later.mode.writes(),
            Counter::VaVdst => {
                earlier.units.first.is_vector() && (earlier.mode.writes() || later.mode.writes())
            }
            _ => earlier.mode.writes(),
        })
    }

    fn is_drained(&self) -> bool {
        let is_volatile = self.view.code[self.position].is(Traits::VMEM);
        !self.some_path((), |position, ()| match &self.view.code[position] {
            inst if inst.drains_translations() || waits_for_all(inst, Counter::Store) => Step::Stop,
            inst if !inst.is(Traits::VMEM | Traits::SMEM) => Step::Pass(()),
            _ if is_volatile || self.conflicts_with(position, Counter::X) => Step::Found,
            _ => Step::Pass(()),
        })
    }

    /// Looks for an uncommitted write, and then for the VALU read that makes it matter.
    fn is_committed(&self, counter: Counter) -> bool {
        let is_call = |inst: &Inst| matches!(inst.opcode.control(), Control::Call | Control::IndirectCall);
        let is_sgpr = |access: &Access| access.units.first < Unit::M0;
        let reads = |position: usize| {
            self.view.accesses[position].iter().filter(|access| is_sgpr(access) && access.mode.reads())
        };
        let writer = if counter == Counter::SaSdst { Traits::SALU } else { Traits::VALU };
        let needs_all = is_call(&self.view.code[self.position]);
        !self.some_path(None, |position, written_pair: Option<u16>| {
            let inst = &self.view.code[position];
            if let Some(pair) = written_pair {
                let tracks =
                    inst.is(Traits::VALU) && reads(position).any(|read| read.units.first.0 / 2 == pair);
                return if tracks || is_call(inst) { Step::Found } else { Step::Pass(written_pair) };
            }
            let interlocks =
                writer == Traits::VALU && inst.is(Traits::SALU) && reads(position).next().is_some();
            if waits_for_all(inst, counter) || inst.is(Traits::SMEM) || is_call(inst) || interlocks {
                return Step::Stop;
            }
            let is_needed = |write: &&Access| {
                needs_all || reads(self.position).any(|read| read.units.overlaps(write.units))
            };
            let mut writes =
                self.view.accesses[position].iter().filter(|access| is_sgpr(access) && access.mode.writes());
            Step::Pass(
                writes.find(is_needed).filter(|_| inst.is(writer)).map(|write| write.units.first.0 / 2),
            )
        })
    }

    fn overlaps(&self, producer: usize, test: impl Fn(&Access, &Access) -> bool) -> bool {
        let own = &self.view.accesses[self.position];
        let mut earlier = self.view.accesses[producer].iter();
        earlier.any(|earlier| {
            own.iter().any(|later| earlier.units.overlaps(later.units) && test(earlier, later))
        })
    }

    /// Whether some path backwards from here finds what `step` looks for.
    fn some_path<State: Copy + Eq + Hash>(
        &self,
        start: State,
        step: impl Fn(usize, State) -> Step<State>,
    ) -> bool {
        let function = self.view.function;
        let own = function.block_ids().find(|&block| function.block(block).range().contains(&self.position));
        let mut paths = Vec::from_iter(own.map(|block| (block, self.position, start)));
        let mut seen = HashSet::new();
        'paths: while let Some((block, end, mut state)) = paths.pop() {
            for position in (function.block(block).start as usize..end).rev() {
                match step(position, state) {
                    Step::Pass(next) => state = next,
                    Step::Stop => continue 'paths,
                    Step::Found => return true,
                }
            }
            let unseen =
                self.view.flow.predecessors(block).iter().filter(|&&block| seen.insert((block, state)));
            paths.extend(unseen.map(|&block| (block, function.block(block).end as usize, state)));
        }
        false
    }
}

fn waits_for_all(inst: &Inst, counter: Counter) -> bool {
    inst.wait().is_some_and(|wait| wait.get(counter) == Some(0))
}
