//! One wave's progress through a sequence of instructions.

use wavesmith_isa::{Access, Counter, Instruction, Role, SyncKind, Unit, Wait};

use crate::cost::{Cost, Gate};

#[derive(Clone)]
pub struct Pipeline {
    now: u32,
    matrix_free: u32,
    /// The cycles before `matrix_free` in which no vector instruction issues, the last as the top bit.
    closed_to_vectors: u32,
    barrier_ready: u32,
    /// Twice the cycle at which each unit's value is ready, plus one if a matrix instruction wrote it.
    ready: Box<[u32; Unit::COUNT]>,
    queues: Box<[Queue; Counter::COUNT]>,
    /// When everything issued so far has finished.
    drained: u32,
}

/// When the latest operations on one counter finish.
#[derive(Clone, Copy)]
struct Queue {
    finishes: [u32; Queue::LENGTH],
    issued: usize,
}

impl Default for Pipeline {
    fn default() -> Pipeline {
        Pipeline {
            now: 0,
            matrix_free: 0,
            closed_to_vectors: 0,
            barrier_ready: 0,
            ready: Box::new([0; Unit::COUNT]),
            queues: Box::new([Queue { finishes: [0; Queue::LENGTH], issued: 0 }; Counter::COUNT]),
            drained: 0,
        }
    }
}

impl Pipeline {
    /// The cycle at which the next instruction could issue.
    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn matrix_free(&self) -> u32 {
        self.matrix_free
    }

    pub fn drained(&self) -> u32 {
        self.drained.max(self.now)
    }

    /// Lets everything in flight finish, which makes this as good as a new pipeline.
    pub fn drain(&mut self) {
        self.now = self.drained().max(self.matrix_free).max(self.barrier_ready);
    }

    /// Spends issue cycles on nops, waits or bank switches.
    pub fn spend(&mut self, cycles: u32) {
        self.now += cycles;
    }

    /// Lets the next instruction issue in the cycle of the last one, as the halves of a dual instruction do.
    pub fn take_back_cycle(&mut self) {
        self.now -= 1;
    }

    pub fn stall_until(&mut self, cycle: u32) {
        self.now = self.now.max(cycle);
    }

    /// Stalls until the counters have fallen far enough. The wait instructions' own cycles are not included.
    pub fn wait(&mut self, wait: Wait) {
        for (counter, count) in wait.iter() {
            self.now = self.now.max(self.finish_of(counter, count));
        }
    }

    /// When at most `count` operations are left on `counter`.
    pub fn finish_of(&self, counter: Counter, count: u8) -> u32 {
        self.queues[counter as usize].finish_before_youngest(count.into())
    }

    /// When the instruction's register operands are ready.
    #[inline]
    pub fn operands_ready(&self, cost: Cost, accesses: &[Access]) -> u32 {
        let mut latest = 0;
        for access in accesses.iter().filter(|access| access.mode.reads()) {
            let times = &self.ready[access.units.indices()];
            let ready = times.iter().copied().max().unwrap_or(0);
            let is_forwarded = ready & 1 == 1 && Pipeline::is_accumulator(cost, access);
            if !is_forwarded {
                latest = latest.max(ready);
            }
        }
        latest / 2
    }

    /// The first cycle from `cycle` on in which the limits on issue let the instruction through.
    #[inline]
    pub fn admits_from(&self, cost: Cost, cycle: u32) -> u32 {
        match cost.gate {
            Gate::Vector => match self.matrix_free.saturating_sub(cycle) {
                left @ 1..=u32::BITS => {
                    cycle + (self.closed_to_vectors >> (u32::BITS - left)).trailing_ones()
                }
                _ => cycle,
            },
            Gate::LdsRead { queue_depth } => cycle.max(self.finish_of(Counter::Ds, queue_depth - 1)),
            Gate::BarrierWait => cycle.max(self.barrier_ready),
            Gate::Open | Gate::Matrix { .. } | Gate::BarrierSignal { .. } => cycle,
        }
    }

    /// The matrix unit feeds its own accumulator without delay.
    pub fn is_accumulator(cost: Cost, access: &Access) -> bool {
        cost.matrix_busy > 0 && matches!(access.role, Role::Src2 | Role::Result)
    }

    /// Runs one instruction of a listing, be it a sync instruction or not.
    pub fn run(&mut self, instruction: &Instruction, cost: Cost, accesses: &[Access]) {
        match instruction.opcode.sync_kind() {
            None => drop(self.issue(cost, accesses)),
            // Hints are decoded ahead, and take no issue cycle.
            Some(SyncKind::Clause | SyncKind::DelayAlu) => {}
            Some(SyncKind::ScalarNop) => self.spend(1 + u32::from(instruction.immediate().unwrap_or(0))),
            Some(SyncKind::VectorNop | SyncKind::SetBanks) => self.spend(1),
            Some(SyncKind::Wait) => {
                self.wait(instruction.wait().unwrap_or(Wait::NONE));
                self.spend(1);
            }
        }
    }

    /// The cycles that two iterations take once a loop is in its steady state.
    pub fn measure_two_iterations(&mut self, mut run_iteration: impl FnMut(&mut Pipeline)) -> u32 {
        /// A first iteration of this many cycles outlasts every latency, so the second is like the third.
        const LONG_ITERATION: u32 = 400;
        self.drain();
        let entered = self.now;
        run_iteration(self);
        let start = self.now;
        run_iteration(self);
        if start - entered >= LONG_ITERATION {
            return 2 * (self.now - start);
        }
        run_iteration(self);
        self.now - start
    }

    /// Issues one instruction and returns the cycle at which it finishes.
    #[inline]
    pub fn issue(&mut self, cost: Cost, accesses: &[Access]) -> u32 {
        self.now = self.admits_from(cost, self.now.max(self.operands_ready(cost, accesses)));
        let is_matrix = cost.matrix_busy > 0;
        if is_matrix {
            self.now = self.now.max(self.matrix_free);
            self.matrix_free = self.now + u32::from(cost.matrix_busy);
        }
        match cost.gate {
            Gate::Matrix { co_issue } => {
                self.closed_to_vectors = !u32::from(co_issue) << (u32::BITS - u32::from(cost.matrix_busy))
            }
            Gate::BarrierSignal { latency } => self.barrier_ready = self.now + u32::from(latency),
            _ => {}
        }
        let mut finish = self.now + u32::from(cost.latency);
        for counter in cost.counters.iter() {
            let queue = &mut self.queues[counter as usize];
            if counter.counts_completions() {
                finish = queue.push(finish);
            } else if counter == Counter::VaVdst {
                queue.push(finish);
            }
        }
        for access in accesses.iter().filter(|access| access.mode.writes()) {
            self.ready[access.units.indices()].fill(2 * finish + u32::from(is_matrix));
        }
        self.drained = self.drained.max(finish);
        self.now += 1;
        finish
    }
}

impl Queue {
    /// Above every counter's largest value.
    const LENGTH: usize = 64;

    fn finish_before_youngest(&self, count: usize) -> u32 {
        self.issued.checked_sub(count + 1).map_or(0, |index| self.finishes[index % Queue::LENGTH])
    }

    /// Operations leave a counter in order, so none finishes before the one ahead of it.
    fn push(&mut self, finish: u32) -> u32 {
        let finish = finish.max(self.finish_before_youngest(0));
        self.finishes[self.issued % Queue::LENGTH] = finish;
        self.issued += 1;
        finish
    }
}
