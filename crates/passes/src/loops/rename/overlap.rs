//! Gives each operation in turn the earliest cycle at which its inputs are ready and some register is idle for
//! as long as its result will live.
//!
//! A later chain thus fits into the stalls of the earlier ones, even in a register that has only one instance,
//! such as VCC. How long a result lives is known only once its readers have their cycles: a guess that proves
//! too short is corrected, and planning goes back to the write. The registers also stay valid for the old order,
//! so there is always a cycle late enough.

use smallvec::SmallVec;
use wavesmith_isa::{AccessMode, Role, Traits};

use super::timelines::Timelines;
use super::values::{Run, Touch, Value, holds_values};
use crate::body::{Body, OpId};
use crate::mobility::Mobility;
use crate::schedule::{self, Graph};

/// The probes of a register that each operation may cost on average, and what planning it once counts as.
const MOST_PROBES: usize = 1500;
const PROBES_PER_STEP: usize = 24;
/// A value that lives for more ticks than this is taken to live for ever, since going back would cost too much.
const LONG_LIFE: u32 = 64;
const FOREVER: u32 = u32::MAX;

/// Which register a group takes where several are as good. Few registers fit well only in some of these.
#[derive(Clone, Copy, Debug)]
pub(in crate::loops) struct Packing {
    prefers_own: bool,
    /// Single registers are taken from the top and tuples from the bottom, or the other way round.
    singles_from_top: bool,
    /// Unless it is 0, a hash of this makes one group in eight choose from the other end.
    seed: u32,
}

impl Packing {
    pub(in crate::loops) const FIRST: Packing =
        Packing { prefers_own: false, singles_from_top: true, seed: 0 };

    pub(in crate::loops) fn numbered(number: u32) -> Packing {
        let seed = if number & 8 == 0 { 0 } else { number };
        Packing { prefers_own: number & 3 == 0, singles_from_top: number & 4 == 0, seed }
    }

    fn starts_at_top(self, group: usize, is_tuple: bool) -> bool {
        let strays = self.seed != 0 && (group as u32 ^ self.seed).wrapping_mul(0x9e37_79b9) >> 29 == 0;
        self.singles_from_top ^ is_tuple ^ strays
    }
}

pub(super) struct Plan {
    /// For each operation, and no two alike.
    pub cycles: Vec<u32>,
    /// For each group.
    pub shifts: Vec<i16>,
}

/// The plan, unless it takes too long, and the probes that were spent.
pub(super) fn plan(body: &Body, ops: &[OpId], run: &Run, packing: Packing) -> (Option<Plan>, usize) {
    if run.groups.iter().all(|group| group.is_fixed()) {
        return (None, 0);
    }
    let graph = schedule::orderings(body, ops, &run.at_exit, holds_values);
    let mut planner = Planner::new(body, ops, run, &graph, packing);
    (planner.plan(), planner.claims.probes)
}

struct Planner<'a> {
    body: &'a Body<'a>,
    ops: &'a [OpId],
    run: &'a Run,
    graph: &'a Graph,
    packing: Packing,
    /// The registers of the groups that have any, in the old order.
    claims: Timelines<'a>,
    shifts: Vec<Option<i16>>,
    /// The groups that keep their own registers.
    stays: Vec<bool>,
    /// For each register, the values that are planned in it, by their start.
    assigned_values: Vec<SmallVec<u32, 4>>,
    lives: Vec<Life>,
    /// The cycle until which each value is known to be needed.
    needed_until: Vec<u32>,
    /// For each node of the graph.
    node_cycles: Vec<u32>,
    steps: Vec<Step>,
    /// The lives that the steps have changed, as they were.
    journal: Vec<(u32, Life)>,
    /// One bit for each cycle in which an operation issues.
    issue_slots: Vec<u64>,
}

/// A value's cycles.
#[derive(Clone, Copy, Default)]
struct Life {
    start: u32,
    /// Of its last write, and when that is readable.
    written: u32,
    ready: u32,
    is_matrix_result: bool,
    /// Of its last use so far.
    end: u32,
}

/// One planned operation, and the state after it.
#[derive(Clone, Copy, Default)]
struct Step {
    cycle: u32,
    /// Nothing that follows may issue before `floor`, and all so far has issued before `ceiling`.
    floor: u32,
    ceiling: u32,
    matrix_free: u32,
    nodes: usize,
    edges: usize,
    journal: usize,
}

/// Planning must go on from the operation with this index.
struct Retry(usize);

impl<'a> Planner<'a> {
    fn new(body: &'a Body, ops: &'a [OpId], run: &'a Run, graph: &'a Graph, packing: Packing) -> Planner<'a> {
        let stays: Vec<bool> = run.groups.iter().map(|group| group.is_fixed()).collect();
        let mut assigned_values = vec![SmallVec::new(); run.unit_count()];
        for (index, value) in (0..).zip(&run.values).filter(|(_, value)| value.is_live_in) {
            assigned_values[value.shifted(0)].push(index);
        }
        let guess = |value: &Value| {
            let is_long = value.ticks.end == run.ticks || value.ticks.end - value.ticks.start > LONG_LIFE;
            if is_long || value.spans_lanes { FOREVER } else { 0 }
        };
        Planner {
            body,
            ops,
            run,
            graph,
            packing,
            claims: Timelines::new(run, |group| stays[group]),
            shifts: stays.iter().map(|&stays| stays.then_some(0)).collect(),
            stays,
            assigned_values,
            lives: vec![Life::default(); run.values.len()],
            needed_until: run.values.iter().map(guess).collect(),
            node_cycles: vec![0; graph.nodes.len()],
            steps: Vec::with_capacity(ops.len()),
            journal: Vec::new(),
            issue_slots: Vec::new(),
        }
    }

    fn plan(&mut self) -> Option<Plan> {
        while self.claims.probes < MOST_PROBES * self.ops.len() {
            self.claims.probes += PROBES_PER_STEP;
            if let Err(Retry(index)) = self.plan_next() {
                self.go_back_to(index);
            } else if self.steps.len() == self.ops.len() {
                let cycles = self.steps.iter().map(|step| step.cycle).collect();
                return Some(Plan { cycles, shifts: self.shifts.iter().flatten().copied().collect() });
            }
        }
        None
    }

    fn plan_next(&mut self) -> Result<(), Retry> {
        let (index, run) = (self.steps.len(), self.run);
        let (op, touches) = (&self.body[self.ops[index]], run.touches(index));
        let (uses, starts) =
            touches.split_at(touches.partition_point(|touch| touch.mode != AccessMode::Write));
        let mut step = self.steps.last().copied().unwrap_or(Step { floor: 1, ceiling: 1, ..Step::default() });
        let (is_pinned, is_matrix) = (op.mobility == Mobility::Pinned, op.is(Traits::MATRIX));
        let mut cycle = self.follow_graph(&mut step).max(if is_pinned { step.ceiling } else { step.floor });
        cycle = uses.iter().fold(cycle, |cycle, touch| cycle.max(self.usable_from(touch, is_matrix)));
        cycle = cycle.max(if is_matrix { step.matrix_free } else { 0 });
        let latency = u32::from(op.cost.latency);
        for touch in starts {
            self.choose_registers(run.values[touch.value as usize].group as usize, cycle, latency)?;
        }
        loop {
            let free = self.free_slot(cycle);
            cycle = starts.iter().fold(free, |cycle, touch| {
                self.idle_from(touch.value as usize, self.register_of(touch.value), cycle, latency)
            });
            if cycle == free {
                break;
            }
        }
        if let Some(cut_short) = uses.iter().find(|touch| self.successor_start(touch.value) < cycle) {
            self.needed_until[cut_short.value as usize] = cycle;
            return Err(Retry(run.values[cut_short.value as usize].ticks.start as usize / 2));
        }
        touches.iter().for_each(|touch| self.record(touch, cycle, latency, is_matrix));
        self.toggle_slot(cycle);
        self.node_cycles[step.nodes - 1] = cycle;
        self.steps.push(Step {
            cycle,
            floor: if is_pinned { cycle + 1 } else { step.floor },
            ceiling: step.ceiling.max(cycle + 1),
            matrix_free: if is_matrix { cycle + u32::from(op.cost.matrix_busy) } else { step.matrix_free },
            journal: self.journal.len(),
            ..step
        });
        Ok(())
    }

    /// Passes the joins up to the next operation, and returns the cycle that its edges allow.
    fn follow_graph(&mut self, step: &mut Step) -> u32 {
        loop {
            let mut cycle = 0;
            while let Some(edge) =
                self.graph.edges.get(step.edges).filter(|edge| edge.to as usize == step.nodes)
            {
                let latency =
                    if edge.awaits_finish { self.graph.nodes[edge.from as usize].latency } else { 0 };
                cycle = cycle.max(self.node_cycles[edge.from as usize] + u32::from(latency.max(1)));
                step.edges += 1;
            }
            self.node_cycles[step.nodes] = cycle;
            step.nodes += 1;
            if self.graph.nodes[step.nodes - 1].op.is_some() {
                return cycle;
            }
        }
    }

    fn usable_from(&self, touch: &Touch, by_matrix: bool) -> u32 {
        let life = &self.lives[touch.value as usize];
        let is_forwarded =
            by_matrix && life.is_matrix_result && matches!(touch.role, Role::Src2 | Role::Result);
        let readable = if is_forwarded { life.written + 1 } else { life.ready };
        if touch.mode.writes() { readable.max(life.end + 1) } else { readable }
    }

    /// Takes the registers that are idle soonest, unless the group has some.
    fn choose_registers(&mut self, group: usize, cycle: u32, latency: u32) -> Result<(), Retry> {
        if self.shifts[group].is_some() {
            return Ok(());
        }
        let run = self.run;
        let [mut others, new] = run.shifts(group, false);
        let from_top = self.packing.starts_at_top(group, run.groups[group].is_tuple());
        let others = std::iter::from_fn(|| if from_top { others.next_back() } else { others.next() });
        let mut best = (FOREVER, 0);
        for shift in self.packing.prefers_own.then_some(0).into_iter().chain(others).chain([0]).chain(new) {
            if self.claims.fits(group, shift) {
                let idle = run.members(group).fold(cycle, |cycle, (index, value)| {
                    self.idle_from(index, value.shifted(shift), cycle, latency)
                });
                best = if idle < best.0 { (idle, shift) } else { best };
                if idle == cycle {
                    break;
                }
            }
        }
        if best.0 == FOREVER {
            return Err(self.restore_input_registers(group));
        }
        self.claims.take(group, best.1);
        self.shifts[group] = Some(best.1);
        Ok(())
    }

    /// The groups that have moved leave this one no registers, so it gets its own back from them.
    fn restore_input_registers(&mut self, group: usize) -> Retry {
        while !self.claims.fits(group, 0) {
            self.go_back_to(self.steps.len().saturating_sub(1));
        }
        self.claims.take(group, 0);
        (self.stays[group], self.shifts[group]) = (true, Some(0));
        Retry(self.steps.len())
    }

    /// The first cycle from `cycle` on at which `register` can take the value for as long as it needs.
    fn idle_from(&self, value: usize, register: usize, mut cycle: u32, latency: u32) -> u32 {
        let (assigned_values, needed) = (self.assigned_values[register].as_slice(), self.needed_until[value]);
        let first = assigned_values.partition_point(|&other| self.lives[other as usize].end < cycle);
        for other in assigned_values[first..].iter().map(|&other| &self.lives[other as usize]) {
            if needed.max(cycle + latency) < other.start {
                break;
            }
            cycle = other.end + 1;
        }
        cycle
    }

    /// When the next value takes over this one's register.
    fn successor_start(&self, value: u32) -> u32 {
        let (assigned_values, start) =
            (&self.assigned_values[self.register_of(value)], self.lives[value as usize].start);
        let next = assigned_values.partition_point(|&other| self.lives[other as usize].start <= start);
        assigned_values.get(next).map_or(FOREVER, |&next| self.lives[next as usize].start)
    }

    fn register_of(&self, value: u32) -> usize {
        let value = &self.run.values[value as usize];
        value.shifted(self.shifts[value.group as usize].unwrap_or(0))
    }

    fn record(&mut self, touch: &Touch, cycle: u32, latency: u32, is_matrix: bool) {
        let old = self.lives[touch.value as usize];
        self.journal.push((touch.value, old));
        let mut life = Life { end: old.end.max(cycle), ..old };
        if touch.mode.writes() {
            life =
                Life { written: cycle, ready: cycle + latency.max(1), is_matrix_result: is_matrix, ..life };
        }
        if touch.mode == AccessMode::Write {
            life.start = cycle;
            let register = self.register_of(touch.value);
            let assigned_values = &mut self.assigned_values[register];
            assigned_values.insert(
                assigned_values.partition_point(|&other| self.lives[other as usize].start < cycle),
                touch.value,
            );
        }
        self.lives[touch.value as usize] = life;
    }

    /// Forgets the plan from the operation with this index on.
    fn go_back_to(&mut self, index: usize) {
        let run = self.run;
        let last_begun = self.steps.len();
        for undone in (index..=last_begun).rev() {
            if undone < last_begun {
                self.toggle_slot(self.steps[undone].cycle);
            }
            for touch in run.touches(undone).iter().rev().filter(|touch| touch.mode == AccessMode::Write) {
                let register = self.register_of(touch.value);
                self.assigned_values[register].retain(|other| *other != touch.value);
                let group = run.values[touch.value as usize].group as usize;
                let opens_group =
                    run.members(group).next().is_some_and(|(first, _)| first == touch.value as usize);
                if let Some(shift) = self.shifts[group].take_if(|_| opens_group && !self.stays[group]) {
                    self.claims.release(group, shift);
                }
            }
        }
        self.steps.truncate(index);
        for (value, life) in self.journal.drain(self.steps.last().map_or(0, |step| step.journal)..).rev() {
            self.lives[value as usize] = life;
        }
    }

    fn free_slot(&self, mut cycle: u32) -> u32 {
        while let Some(word) = self.issue_slots.get(cycle as usize / 64) {
            match (word >> (cycle % 64)).trailing_ones() {
                0 => break,
                taken => cycle += taken,
            }
        }
        cycle
    }

    fn toggle_slot(&mut self, cycle: u32) {
        let word = cycle as usize / 64;
        self.issue_slots.resize(self.issue_slots.len().max(word + 1), 0);
        self.issue_slots[word] ^= 1 << (cycle % 64);
    }
}
