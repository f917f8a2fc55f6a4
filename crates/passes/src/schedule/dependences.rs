//! Builds the dependence graph of a run of movable operations, in one pass over last-writer tables.

use wavesmith_isa::rules::Measure;
use wavesmith_isa::{Access, Counter, Counters, MemoryKind, Spaces, Traits, Unit};
use wavesmith_timing::{Numbers, Pipeline};

use super::graph::{Graph, NO_NODE, NodeId};
use crate::body::{Body, Op, OpId};
use crate::liveness::scc_is_read_after;
use crate::mobility::Mobility;
use crate::ordering::{Level, Levels, ORDERING_COUNTERS};

/// Memory is tracked like registers, in places after the last unit.
const SYNCHRONIZATION: usize = Unit::COUNT;
const ISSUE_ORDER: usize = SYNCHRONIZATION + 1;
const GLOBAL: usize = ISSUE_ORDER + 1;
const SCRATCH: usize = GLOBAL + 1;
const FIRST_QUEUE: usize = SCRATCH + 1;
const FIRST_LDS: usize = FIRST_QUEUE + ORDERING_COUNTERS;
/// Tokens that share a part merely cost a needless ordering.
const LDS_PARTS: usize = 32;
const FIRST_SPILL_SLOT: usize = FIRST_LDS + LDS_PARTS;
/// Slots this far apart are taken to be the same.
const SPILL_SLOTS: usize = 256;
const PLACES: usize = FIRST_SPILL_SLOT + SPILL_SLOTS;

pub(super) struct Dependences<'a> {
    body: &'a Body<'a>,
    numbers: Numbers,
    pub graph: Graph,
    places: Vec<Place>,
    /// The cells of every place's list of readers.
    readers: Vec<Reader>,
    /// Tells this run's entries in `places` from stale ones.
    run: u32,
    /// Writes of SCC that nothing reads. They need no order among themselves.
    dead_scc_writers: Vec<NodeId>,
    scc_is_read: Vec<bool>,
    queues: [Queue; ORDERING_COUNTERS],
    /// Says which registers the caller keeps in order itself.
    is_exempt: Option<fn(Unit) -> bool>,
}

/// The order that `ops` must keep apart from their use of the registers that are exempt.
pub(crate) fn orderings(body: &Body, ops: &[OpId], at_exit: &Levels, is_exempt: fn(Unit) -> bool) -> Graph {
    let mut dependences = Dependences { is_exempt: Some(is_exempt), ..Dependences::new(body, Numbers::Llvm) };
    dependences.build(ops, at_exit, |_| 0);
    dependences.graph
}

#[derive(Clone, Copy)]
struct Place {
    run: u32,
    writer: NodeId,
    last_reader: u32,
}

#[derive(Clone, Copy)]
struct Reader {
    node: NodeId,
    previous: u32,
}

/// The run's operations on one counter.
#[derive(Default)]
struct Queue {
    /// By position; those before `joined` are behind a join already.
    members: Vec<(u32, NodeId)>,
    joined: usize,
    /// Nodes that stand for the completion of everything through a position.
    joins: Vec<(u32, NodeId)>,
}

impl<'a> Dependences<'a> {
    pub(super) fn new(body: &'a Body<'a>, numbers: Numbers) -> Dependences<'a> {
        Dependences {
            body,
            numbers,
            graph: Graph::default(),
            places: vec![Place { run: 0, writer: NO_NODE, last_reader: u32::MAX }; PLACES],
            readers: Vec::new(),
            run: 0,
            dead_scc_writers: Vec::new(),
            scc_is_read: Vec::new(),
            queues: Default::default(),
            is_exempt: None,
        }
    }

    /// `at_exit` is what the block completes; `earliest` says when an operation's inputs from before the run
    /// are ready.
    pub(super) fn build(&mut self, ops: &[OpId], at_exit: &Levels, earliest: impl Fn(OpId) -> u32) {
        self.start_run(ops);
        for (index, &id) in ops.iter().enumerate() {
            let op = &self.body[id];
            let joins = self.body.levels(op).map(|levels| self.joins_for(levels));
            let first_edge = self.graph.edges.len();
            let node = self.graph.add_node(Some(id), op.cost_by(self.numbers).latency, earliest(id));
            for (counter, join) in joins.into_iter().flatten() {
                self.graph.follow(join, counter.counts_completions());
            }
            self.add_register_edges(op, self.body.accesses(id), node, self.scc_is_read[index]);
            if op.is_spill {
                self.add_spill_edges(id, node);
            } else if op.memory.is_some() || op.mobility == Mobility::Synchronizing {
                self.add_memory_edges(id, node, at_exit);
            }
            self.add_spacing(id, first_edge);
        }
    }

    fn start_run(&mut self, ops: &[OpId]) {
        self.run += 1;
        self.graph.clear();
        self.readers.clear();
        self.dead_scc_writers.clear();
        for queue in &mut self.queues {
            queue.members.clear();
            queue.joins.clear();
            queue.joined = 0;
        }
        self.scc_is_read.resize(ops.len(), true);
        for (index, is_read) in (0..ops.len()).rev().zip(scc_is_read_after(self.body, ops)) {
            // A late write of SCC keeps its place, since its wait would otherwise move too.
            self.scc_is_read[index] = is_read || self.body[ops[index]].mobility != Mobility::Free;
        }
    }

    fn add_register_edges(&mut self, op: &Op, accesses: &[Access], node: NodeId, scc_is_read: bool) {
        // Without its interlocks, memory must not touch a register until the VALU is done with it.
        let awaits_valu = self.body.uses_expert_mode && op.is(Traits::VMEM | Traits::DS);
        let is_exempt = self.is_exempt;
        let accesses = || {
            accesses
                .iter()
                .filter(move |access| !is_exempt.is_some_and(|is_exempt| is_exempt(access.units.first)))
        };
        for access in accesses().filter(|access| !access.mode.writes()) {
            let is_accumulator = Pipeline::is_accumulator(op.cost, access);
            let mut followed = NO_NODE;
            for place in access.units.indices() {
                let writer = self.read(place, node);
                if std::mem::replace(&mut followed, writer) != writer {
                    self.graph.follow(writer, !(is_accumulator && self.is(writer, Traits::MATRIX)));
                }
            }
        }
        for access in accesses().filter(|access| access.mode.writes()) {
            if access.units.first == Unit::SCC && self.write_dead_scc(node, scc_is_read, access) {
                continue;
            }
            let is_accumulator = Pipeline::is_accumulator(op.cost, access);
            let mut followed = NO_NODE;
            for place in access.units.indices() {
                let writer = self.write(place, node, awaits_valu && access.units.first.is_vector());
                if std::mem::replace(&mut followed, writer) != writer && writer != node {
                    let reads_result =
                        access.mode.reads() && !(is_accumulator && self.is(writer, Traits::MATRIX));
                    self.graph.follow(
                        writer,
                        reads_result || awaits_valu || !self.is(writer, Traits::VALU | Traits::SALU),
                    );
                }
            }
        }
    }

    /// A dead write only has to stay out of the live ranges around it. Returns whether that settled it.
    fn write_dead_scc(&mut self, node: NodeId, is_read: bool, access: &Access) -> bool {
        if is_read || access.mode.reads() {
            self.dead_scc_writers.drain(..).for_each(|writer| self.graph.follow(writer, false));
            return false;
        }
        let place = *self.place(Unit::SCC.index());
        self.graph.follow(place.writer, false);
        self.follow_readers(place.last_reader, false);
        self.dead_scc_writers.push(node);
        true
    }

    fn add_memory_edges(&mut self, id: OpId, node: NodeId, at_exit: &Levels) {
        let op = &self.body[id];
        // A prefetch has no effect that would hold it in place, and is useless at the end of the block.
        let orders_all =
            op.mobility == Mobility::Synchronizing || op.memory_kind() == Some(MemoryKind::Prefetch);
        self.access(SYNCHRONIZATION, node, orders_all);
        if let Some(memory) = op.memory {
            if self.body.memory_order.keeps_issue_order(self.body.input, op.position as usize) {
                self.access(ISSUE_ORDER, node, true);
            }
            for (space, place) in [(Spaces::GLOBAL, GLOBAL), (Spaces::SCRATCH, SCRATCH)] {
                if (memory.reads | memory.writes).contains(space) {
                    self.access(place, node, memory.writes.contains(space));
                }
            }
            if op.touches_lds() {
                self.access_lds(id, node, memory.writes.contains(Spaces::LDS));
            }
        }
        for counter in op.cost.counters.iter().take_while(|&counter| (counter as usize) < ORDERING_COUNTERS) {
            let members = &mut self.queues[counter as usize].members;
            let younger = members.iter().rev().take_while(|&&(position, _)| position > op.position).count();
            members.insert(members.len() - younger, (op.position, node));
            // What is still in flight at the block's end keeps its order, behind all that is not.
            let is_ordered =
                self.body.subtarget.counter(counter).is_some_and(|rule| rule.is_ordered(op.events));
            if counter.counts_completions() && is_ordered {
                let outlives_block =
                    !at_exit.get(counter).covers(op.position) || Counters::COPIES.contains(counter);
                self.access(FIRST_QUEUE + counter as usize, node, outlives_block || op.is_copy());
            }
        }
    }

    /// A spill follows the other accesses of its slots, and no other memory operation.
    fn add_spill_edges(&mut self, id: OpId, node: NodeId) {
        let inst = self.body.inst(id);
        let first = inst.offset().unwrap_or(0) as usize / 4;
        let count: usize = inst.registers().map(|(_, data)| usize::from(data.count())).sum();
        for slot in first..first + count {
            self.access(
                FIRST_SPILL_SLOT + slot % SPILL_SLOTS,
                node,
                self.body[id].memory_kind() == Some(MemoryKind::Store),
            );
        }
    }

    fn access_lds(&mut self, id: OpId, node: NodeId, writes: bool) {
        let function = self.body.input;
        let tokens = function.tokens_of(self.body.inst(id).origin);
        if tokens.clone().next().is_none() {
            let parts = if function.tokens.is_empty() { 1 } else { LDS_PARTS };
            (0..parts).for_each(|part| self.access(FIRST_LDS + part, node, writes));
        }
        tokens.for_each(|token| self.access(FIRST_LDS + token as usize % LDS_PARTS, node, writes));
    }

    /// For each counter with a level, the node that stands for that much being complete.
    fn joins_for(&mut self, levels: &Levels) -> smallvec::SmallVec<(Counter, NodeId), 4> {
        levels.iter().filter_map(|(counter, level)| Some((counter, self.join(counter, level)?))).collect()
    }

    fn join(&mut self, counter: Counter, level: Level) -> Option<NodeId> {
        let queue = &mut self.queues[counter as usize];
        let covered = queue.members.partition_point(|&(position, _)| level.covers(position));
        let (last_position, _) = *queue.members.get(covered.checked_sub(1)?)?;
        if covered > queue.joined {
            let join = self.graph.add_node(None, 0, 0);
            let earlier = queue.joins.last().into_iter().chain(&queue.members[queue.joined..covered]);
            earlier.for_each(|&(_, node)| self.graph.follow(node, counter.counts_completions()));
            queue.joined = covered;
            queue.joins.push((last_position, join));
        }
        Some(queue.joins[queue.joins.partition_point(|&(position, _)| position < last_position)].1)
    }

    /// Notes on the new edges what padding the newest node needs behind each predecessor.
    fn add_spacing(&mut self, id: OpId, first_edge: usize) {
        let body = self.body;
        let (rules, candidates) = (body.target.spacing_rules(), body.target.rules_hit_by(body[id].traits));
        for edge in &mut self.graph.edges[first_edge..] {
            let Some(producer) = self.graph.nodes[edge.from as usize].op else { continue };
            for window in
                body.windows(&body[producer]).iter().filter(|window| candidates.contains(window.rule))
            {
                let needed = match rules[usize::from(window.rule)].measure {
                    Measure::ValuSlots | Measure::RealValu => &mut edge.valu_slots,
                    Measure::WaitStates | Measure::Outside(_) => &mut edge.wait_states,
                    Measure::ScalarWrites { .. } | Measure::WholeVccWrites => continue,
                };
                if *needed < window.distance
                    && window.is_hit_by(body.target, body.inst(id), body.accesses(id))
                {
                    *needed = window.distance;
                }
            }
        }
    }

    fn access(&mut self, place: usize, node: NodeId, writes: bool) {
        let writer = if writes { self.write(place, node, false) } else { self.read(place, node) };
        self.graph.follow(writer, false);
    }

    /// Records a read and returns the last writer.
    #[inline]
    fn read(&mut self, place: usize, node: NodeId) -> NodeId {
        let cell = self.readers.len() as u32;
        let place = self.place(place);
        let (writer, previous) = (place.writer, std::mem::replace(&mut place.last_reader, cell));
        self.readers.push(Reader { node, previous });
        writer
    }

    /// Records a write, which follows the readers, and returns the last writer.
    #[inline]
    fn write(&mut self, place: usize, node: NodeId, awaits_valu: bool) -> NodeId {
        let fresh = Place { run: self.run, writer: node, last_reader: u32::MAX };
        let old = std::mem::replace(self.place(place), fresh);
        self.follow_readers(old.last_reader, awaits_valu);
        old.writer
    }

    #[inline]
    fn follow_readers(&mut self, mut cell: u32, awaits_valu: bool) {
        while let Some(&Reader { node, previous }) = self.readers.get(cell as usize) {
            self.graph.follow(node, awaits_valu && self.is(node, Traits::VALU));
            cell = previous;
        }
    }

    #[inline]
    fn place(&mut self, place: usize) -> &mut Place {
        let place = &mut self.places[place];
        if place.run != self.run {
            *place = Place { run: self.run, writer: NO_NODE, last_reader: u32::MAX };
        }
        place
    }

    fn is(&self, node: NodeId, traits: Traits) -> bool {
        self.graph
            .nodes
            .get(node as usize)
            .and_then(|node| node.op)
            .is_some_and(|id| self.body[id].is(traits))
    }
}
