//! Which memory accesses another wave may see in their order. `docs/what-a-listing-means.md` has the rules.
//!
//! At workgroup scope an acquire, a release and a volatile access look like plain accesses, so each access is taken
//! to be one unless it is an *invariant load*: a load from LDS in a barrier phase in which no wave writes LDS.
//!
//! Phases come from a may-happen-in-parallel analysis by unification. Two program points share a phase if a wave
//! can get from one to the other without a barrier, or if they follow barriers that end one phase. Any branch may
//! differ between the waves of a workgroup, so the result holds for wave-specialized kernels too.

use wavesmith_isa::{Barrier, Counter, Counters, Events, MemoryKind, Spaces, Traits};

use crate::{BlockId, Exit, Flow, Function, FunctionKind, Inst, UnionFind, Worklist};

#[derive(Clone, Debug, Default)]
pub struct MemoryOrder {
    /// False if the function has loads and no wait: it cannot run as written, so its order states nothing.
    is_stated: bool,
    /// By position. May be empty.
    invariant_loads: Vec<bool>,
}

impl MemoryOrder {
    pub fn new(function: &Function, flow: &Flow) -> MemoryOrder {
        let is_wait =
            |inst: &Inst| inst.wait().is_some_and(|wait| wait.counters().intersects(Counters::COMPLETIONS));
        let needs_wait = |inst: &Inst| {
            let has_result = || inst.opcode.operands().iter().any(|spec| spec.mode.writes());
            inst.memory().is_some_and(|memory| {
                !memory.reads.is_empty() && (memory.kind != MemoryKind::Atomic || has_result())
            }) && function.spill_slot(inst).is_none()
        };
        let is_stated = function.code.iter().any(is_wait) || !function.code.iter().any(needs_wait);
        let invariant_loads = is_stated.then(|| find_invariant_loads(function, flow)).flatten();
        MemoryOrder { is_stated, invariant_loads: invariant_loads.unwrap_or_default() }
    }

    /// Whether the input has the waits that it needs to run, as far as their presence shows.
    pub fn is_stated(&self) -> bool {
        self.is_stated
    }

    /// Whether the load at `position` gives the same value anywhere between the barriers around it.
    #[inline]
    pub fn is_invariant_load(&self, position: usize) -> bool {
        self.invariant_loads.get(position).is_some_and(|&is_invariant| is_invariant)
    }

    /// Whether the access at `position` keeps its order among all others of which this holds. Scalar loads are
    /// performed in no order, and memory tokens state the dependences of an LDS access themselves.
    pub fn keeps_issue_order(&self, function: &Function, position: usize) -> bool {
        let inst = &function.code[position];
        self.is_stated
            && inst.is(Traits::VMEM | Traits::DS)
            && inst.memory().is_some_and(|memory| !(memory.reads | memory.writes).is_empty())
            && !self.is_invariant_load(position)
            && function.tokens_of(inst.origin).next().is_none()
    }
}

fn is_lds_load(inst: &Inst) -> bool {
    inst.events().contains(Events::LDS) && inst.memory().is_some_and(|memory| memory.kind == MemoryKind::Load)
}

/// `None` if the function's code is not all that its workgroups run, or if its phases cannot be distinguished.
fn find_invariant_loads(function: &Function, flow: &Flow) -> Option<Vec<bool>> {
    let is_closed = function.kind == FunctionKind::Kernel
        && function.block_ids().all(|block| matches!(flow.exit(block), Exit::Local | Exit::End))
        && function.labels.iter().all(|label| !label.escapes || label.block == BlockId::ENTRY);
    if !is_closed || !function.code.iter().any(is_lds_load) {
        return None;
    }
    let mut phases = Phases::new(function, flow)?;
    // A kernel that reads LDS and never writes it has a writer that this analysis does not see.
    phases.writing_intervals.first()?;
    let mut is_written = vec![false; phases.next_intervals.len()];
    for &interval in &phases.writing_intervals {
        is_written[phases.sets.find_root(interval as u32) as usize] = true;
    }
    let mut invariant_loads = vec![false; function.code.len()];
    for &(position, interval) in &phases.loads {
        invariant_loads[position] = !is_written[phases.sets.find_root(interval as u32) as usize];
    }
    Some(invariant_loads)
}

/// The code cut into intervals, at each block's start and at each barrier. Interval N starts block N.
struct Phases {
    sets: UnionFind,
    /// For the root of each phase: an interval of the phase that follows it.
    next_intervals: Vec<Option<usize>>,
    writing_intervals: Vec<usize>,
    /// The position and the interval of each LDS load.
    loads: Vec<(usize, usize)>,
}

impl Phases {
    fn new(function: &Function, flow: &Flow) -> Option<Phases> {
        let barrier_count = function.code.iter().filter(|inst| inst.is(Traits::BARRIER_WAIT)).count();
        let interval_count = function.blocks.len() + barrier_count;
        let mut phases = Phases {
            sets: UnionFind::new(interval_count),
            next_intervals: vec![None; interval_count],
            writing_intervals: Vec::new(),
            loads: Vec::new(),
        };
        let in_flight_on_entry = find_accesses_in_flight(function, flow);
        let mut new_intervals = function.blocks.len()..interval_count;
        for block in function.block_ids() {
            let (mut interval, mut is_signalled) = (block.index(), false);
            let mut in_flight = in_flight_on_entry[block.index()];
            for position in function.block(block).range() {
                let inst = &function.code[position];
                if inst.is(Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT) {
                    let is_signal = inst.is(Traits::BARRIER_SIGNAL);
                    (inst.barrier() == Some(Barrier::Workgroup) && is_signal != is_signalled).then_some(())?;
                    if is_signal {
                        let next = new_intervals.next()?;
                        phases.add_barrier(interval, next, in_flight != Counters::NONE);
                        interval = next;
                    }
                    is_signalled = !inst.is(Traits::BARRIER_WAIT);
                } else if let Some(memory) = inst.memory().filter(|memory| memory.touches_lds()) {
                    // Between signal and wait both phases run. An async copy may write another workgroup's LDS.
                    (!is_signalled && !inst.events().intersects(ASYNC_COPIES)).then_some(())?;
                    phases.writing_intervals.extend(memory.writes.contains(Spaces::LDS).then_some(interval));
                    phases.loads.extend(is_lds_load(inst).then_some((position, interval)));
                } else if inst.is_opaque() {
                    return None;
                }
                in_flight = update_in_flight(in_flight, inst);
            }
            (!is_signalled).then_some(())?;
            flow.successors(block).iter().for_each(|successor| phases.unify(interval, successor.index()));
        }
        // Code that no edge reaches may be entered at launch, as a preload entry is.
        flow.entries().iter().for_each(|entry| phases.unify(BlockId::ENTRY.index(), entry.index()));
        Some(phases)
    }

    /// An access that is still in flight at the barrier may be performed in either phase.
    fn add_barrier(&mut self, before: usize, after: usize, has_access_in_flight: bool) {
        let root = self.sets.find_root(before as u32) as usize;
        let known = *self.next_intervals[root].get_or_insert(after);
        self.unify(known, after);
        if has_access_in_flight {
            self.unify(before, after);
        }
    }

    /// Merges two phases, then the two that follow them, and so on.
    fn unify(&mut self, mut first: usize, mut second: usize) {
        while let Some(roots) = self.sets.merge_sets(first as u32, second as u32) {
            let [root, child] = roots.map(|root| root as usize);
            match (self.next_intervals[root], self.next_intervals[child]) {
                (Some(next), Some(other_next)) => (first, second) = (next, other_next),
                (next, other_next) => self.next_intervals[root] = next.or(other_next),
            }
        }
    }
}

const ASYNC_COPIES: Events =
    Events::ASYNC_LOAD.union(Events::TENSOR_LOAD).union(Events::ASYNC_STORE).union(Events::TENSOR_STORE);

/// For each block, the counters on which an LDS access may be in flight at its start.
fn find_accesses_in_flight(function: &Function, flow: &Flow) -> Vec<Counters> {
    let mut on_entry = vec![Counters::NONE; function.blocks.len()];
    let mut worklist = Worklist::full(function.blocks.len());
    while let Some(rank) = worklist.pop() {
        let block = flow.order()[rank];
        let on_exit = function.block_code(block).iter().fold(on_entry[block.index()], update_in_flight);
        for &successor in flow.successors(block) {
            if on_exit.without(on_entry[successor.index()]) != Counters::NONE {
                on_entry[successor.index()] = on_entry[successor.index()].or(on_exit);
                worklist.push(flow.rank(successor));
            }
        }
    }
    on_entry
}

#[inline]
fn update_in_flight(in_flight: Counters, inst: &Inst) -> Counters {
    if let Some(memory) = inst.memory().filter(|memory| memory.touches_lds()) {
        let counter = if memory.kind == MemoryKind::CopyToLds { Counter::Load } else { Counter::Ds };
        return in_flight.or(Counters::of(counter));
    }
    let Some(wait) = inst.wait() else { return in_flight };
    in_flight.iter().filter(|&counter| wait.get(counter) != Some(0)).collect()
}
