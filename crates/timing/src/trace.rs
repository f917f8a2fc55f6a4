//! Watches the model run a listing, to say where its cycles go. It decides no cycle itself.

use std::ops::Range;

use wavesmith_ir::{AccessTable, Inst};
use wavesmith_isa::{Access, Counter, Subtarget, SyncKind, Unit, Units, Wait};

use crate::{Cost, Numbers, Pipeline};

/// Instructions with their true register numbers.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub code: &'a [Inst],
    pub accesses: &'a AccessTable,
    pub subtarget: &'static Subtarget,
}

/// One iteration of a loop in its steady state, or one pass through straight code.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The positions of its instructions in the listing.
    pub positions: Range<usize>,
    /// One for each of those.
    pub steps: Vec<Step>,
    pub cycles: u32,
    /// The instructions that are no sync instructions.
    pub work: u32,
    /// The cycles for which the matrix unit is busy.
    pub matrix_busy: u32,
}

/// One instruction's times, from the start of the iteration.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// When its turn came.
    pub reached: u32,
    /// The cycles that it lost: those for which it waited, and for a sync instruction its own too.
    pub lost: u32,
    pub cause: Option<Cause>,
    /// The position of the instruction that it waited for, which may belong to an earlier iteration.
    pub producer: Option<u32>,
    /// How long it keeps its unit busy, and how long its result takes, once it has issued.
    pub busy: u16,
    pub latency: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A register that it reads was not ready.
    Operand(Unit),
    /// It is a wait, and this counter had not fallen far enough.
    Counter(Counter),
    MatrixUnit,
    /// It is a nop, a bank switch, or a wait that had nothing to wait for.
    SyncKind(SyncKind),
    /// A limit on issue held it back: the matrix unit's co-issue slots, the LDS queue or a barrier's latency.
    Issue,
}

impl Trace {
    /// The fewest cycles that any order of these instructions could take.
    pub fn floor(&self) -> u32 {
        self.work.max(self.matrix_busy)
    }
}

impl Listing<'_> {
    /// The cycles of one iteration of the loop at `positions`.
    pub fn measure_iteration(self, positions: Range<usize>) -> u32 {
        let costs = self.costs(positions.clone());
        let run_iteration = |pipeline: &mut Pipeline| {
            for (position, &cost) in positions.clone().zip(&costs) {
                pipeline.run(&self.code[position], cost, &self.accesses[position]);
            }
        };
        Pipeline::default().measure_two_iterations(run_iteration) / 2
    }

    /// The loop at `positions`, with every block of it run on every iteration.
    pub fn trace_loop(self, positions: Range<usize>) -> Trace {
        let mut observer = Observer::new(self, positions);
        let cycles = Pipeline::default().measure_two_iterations(|pipeline| observer.watch(pipeline)) / 2;
        observer.into_trace(cycles)
    }

    /// Every instruction once, as they are laid out.
    pub fn trace_once(self) -> Trace {
        let (mut observer, mut pipeline) = (Observer::new(self, 0..self.code.len()), Pipeline::default());
        observer.watch(&mut pipeline);
        observer.into_trace(pipeline.now())
    }

    fn costs(self, positions: Range<usize>) -> Vec<Cost> {
        self.code[positions].iter().map(|inst| Cost::of(inst, self.subtarget, Numbers::Tuned)).collect()
    }
}

struct Observer<'a> {
    listing: Listing<'a>,
    positions: Range<usize>,
    costs: Vec<Cost>,
    steps: Vec<Step>,
    writers: Vec<Option<u32>>,
    /// For each operation on each counter, oldest first: when it leaves, and the position of the one that
    /// decides that, which is a slower one ahead of it if there is any.
    raised: [Vec<(u32, u32)>; Counter::COUNT],
    last_matrix: Option<u32>,
}

/// Until when something holds an instruction back.
struct Hold {
    until: u32,
    cause: Cause,
    producer: Option<u32>,
}

impl<'a> Observer<'a> {
    fn new(listing: Listing<'a>, positions: Range<usize>) -> Observer<'a> {
        Observer {
            listing,
            costs: listing.costs(positions.clone()),
            positions,
            steps: Vec::new(),
            writers: vec![None; Unit::COUNT],
            raised: Default::default(),
            last_matrix: None,
        }
    }

    /// Runs one iteration, whose steps replace those of the iteration before.
    fn watch(&mut self, pipeline: &mut Pipeline) {
        let start = pipeline.now();
        self.steps.clear();
        for (index, position) in self.positions.clone().enumerate() {
            let (inst, accesses, cost) =
                (&self.listing.code[position], &self.listing.accesses[position], self.costs[index]);
            let (reached, sync_kind) = (pipeline.now(), inst.opcode.sync_kind());
            let hold = match sync_kind {
                None => self.operand_or_unit(pipeline, cost, accesses),
                Some(_) => self.counter(pipeline, inst.wait().unwrap_or(Wait::NONE)),
            };
            let hold = hold.filter(|hold| hold.until > reached);
            pipeline.run(inst, cost, accesses);
            let lost = (pipeline.now() - reached).saturating_sub(sync_kind.is_none().into());
            let has_result = inst.memory().is_some() || accesses.iter().any(|access| access.mode.writes());
            let unexplained = sync_kind.map_or(Cause::Issue, Cause::SyncKind);
            self.steps.push(Step {
                reached: reached - start,
                lost,
                cause: (lost > 0).then(|| hold.as_ref().map_or(unexplained, |hold| hold.cause)),
                producer: hold.and_then(|hold| hold.producer),
                busy: if sync_kind.is_some() { 0 } else { cost.matrix_busy.max(1).into() },
                latency: if sync_kind.is_none() && has_result { cost.latency } else { 0 },
            });
            if sync_kind.is_none() {
                self.record(pipeline, position as u32, cost, accesses);
            }
        }
    }

    fn operand_or_unit(&self, pipeline: &Pipeline, cost: Cost, accesses: &[Access]) -> Option<Hold> {
        let latest = accesses.iter().max_by_key(|&&access| pipeline.operands_ready(cost, &[access]));
        let operand = latest.into_iter().flat_map(|&access| {
            access.units.iter().map(move |unit| Hold {
                until: pipeline
                    .operands_ready(cost, &[Access { units: Units { first: unit, count: 1 }, ..access }]),
                cause: Cause::Operand(unit),
                producer: self.writers[unit.index()],
            })
        });
        let unit =
            Hold { until: pipeline.matrix_free(), cause: Cause::MatrixUnit, producer: self.last_matrix };
        (cost.matrix_busy > 0).then_some(unit).into_iter().chain(operand).min_by_key(|hold| !hold.until)
    }

    fn counter(&self, pipeline: &Pipeline, wait: Wait) -> Option<Hold> {
        let holds = wait.iter().map(|(counter, count)| Hold {
            until: pipeline.finish_of(counter, count),
            cause: Cause::Counter(counter),
            producer: self.raised[counter as usize]
                .iter()
                .rev()
                .nth(count.into())
                .map(|&(_, position)| position),
        });
        holds.max_by_key(|hold| hold.until)
    }

    fn record(&mut self, pipeline: &Pipeline, position: u32, cost: Cost, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.mode.writes()) {
            self.writers[access.units.indices()].fill(Some(position));
        }
        for counter in cost.counters.iter() {
            let (raised, finish) = (&mut self.raised[counter as usize], pipeline.finish_of(counter, 0));
            raised.push(
                raised.last().copied().filter(|&(ahead, _)| ahead == finish).unwrap_or((finish, position)),
            );
        }
        if cost.matrix_busy > 0 {
            self.last_matrix = Some(position);
        }
    }

    fn into_trace(self, cycles: u32) -> Trace {
        Trace {
            cycles,
            work: self.steps.iter().filter(|step| step.busy > 0).count() as u32,
            matrix_busy: self.costs.iter().map(|cost| u32::from(cost.matrix_busy)).sum(),
            positions: self.positions,
            steps: self.steps,
        }
    }
}
