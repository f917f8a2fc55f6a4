//! The list scheduler: cycle by cycle, it issues the most urgent operation that would not stall.
//!
//! While the matrix unit is busy its instructions are no candidates, so other work fills their shadow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wavesmith_isa::{Counter, Counters, Instruction, SyncKind, Traits};
use wavesmith_timing::{Numbers, Pipeline};

use super::Region;
use super::dependences::Dependences;
use super::graph::NodeId;
use super::strategy::Strategy;
use crate::banks::KnownBanks;
use crate::body::{Body, OpId, OpKind};
use crate::layout::Sequence;
use crate::mobility::Mobility;
use crate::ordering::{Level, Levels, ORDERING_COUNTERS};

/// Longer runs are cut, which keeps the graph in the cache and every list short.
const LONGEST_RUN: usize = 2048;
const RANK_WORDS: usize = LONGEST_RUN / 64;

pub(super) struct Scheduler<'a> {
    body: &'a Body<'a>,
    strategy: Strategy,
    dependences: Dependences<'a>,
    wave: Wave,
    /// The run's operations, most urgent first, and what each is held back by.
    by_rank: Vec<NodeId>,
    states: Vec<NodeState>,
    /// Operations whose predecessors have issued, by the cycle at which they become ready.
    waiting: BinaryHeap<Reverse<(u32, NodeId)>>,
    /// The ready operations by rank: all but the matrix instructions, then those.
    ready: [[u64; RANK_WORDS]; 2],
    /// The neighbours that are to issue as one dual instruction.
    pub pairs: Vec<[OpId; 2]>,
}

/// What the scheduler tracks of the wave as it issues.
#[derive(Default)]
struct Wave {
    pipeline: Pipeline,
    valu_slots: u32,
    wait_states: u32,
    /// The slots that the last bank switch has had to fix so far. It can still serve any value in the others.
    banks: Option<KnownBanks>,
    /// The position and finishing cycle of the block's operations on each counter.
    in_block: [Vec<(u32, u32)>; ORDERING_COUNTERS],
    /// For each counter, the cycle up to which finished operations have been waited for.
    waited_until: [u32; ORDERING_COUNTERS],
}

#[derive(Clone, Copy, Default)]
struct NodeState {
    rank: u16,
    /// What the wave's counts must reach before this needs no padding.
    valu_slots: u32,
    wait_states: u32,
    /// The counter and the finishing cycle of the last memory result that it needs.
    awaited: Option<(Counter, u32)>,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(body: &'a Body<'a>, strategy: Strategy) -> Scheduler<'a> {
        Scheduler {
            body,
            strategy,
            dependences: Dependences::new(body, strategy.numbers),
            wave: Wave::default(),
            by_rank: Vec::new(),
            states: Vec::new(),
            waiting: BinaryHeap::new(),
            ready: [[0; RANK_WORDS]; 2],
            pairs: Vec::new(),
        }
    }

    /// A loop starts with its previous iteration in flight.
    pub(super) fn start_region(&mut self, sequence: &Sequence, region: &Region) {
        self.wave.pipeline.drain();
        for block in region.blocks.blocks().filter(|_| region.repeats) {
            self.wave.in_block.iter_mut().for_each(Vec::clear);
            sequence.block(block).iter().for_each(|&id| self.issue_in_place(id));
        }
    }

    pub(super) fn reorder_block(&mut self, ops: &mut [OpId], entry_banks: Option<KnownBanks>) {
        let body = self.body;
        self.wave.in_block.iter_mut().for_each(Vec::clear);
        self.wave.banks = entry_banks;
        let at_exit = body.levels_at_end(ops);
        for run in ops.split_inclusive_mut(|&id| body[id].mobility == Mobility::Pinned) {
            let (pinned, movable) = run.split_last_mut().expect("a block ends with a pinned operation");
            for window in movable.chunks_mut(LONGEST_RUN) {
                self.reorder_run(window, &at_exit);
            }
            self.issue_in_place(*pinned);
        }
    }

    fn issue_in_place(&mut self, id: OpId) {
        let earliest = self.wave.ordering_met(self.body, id);
        self.wave.issue(self.body, id, self.strategy.numbers, earliest);
    }

    fn reorder_run(&mut self, ops: &mut [OpId], at_exit: &Levels) {
        if let [only] = *ops {
            return self.issue_in_place(only);
        }
        let (body, wave) = (self.body, &self.wave);
        let earliest = |id: OpId| {
            wave.pipeline.operands_ready(body[id].cost, body.accesses(id)).max(wave.ordering_met(body, id))
        };
        self.dependences.build(ops, at_exit, earliest);
        self.rank_nodes();
        let mut slots = ops.iter_mut();
        while let Some(slot) = slots.next() {
            let node = self.pick();
            let partner = if self.strategy.pairs { self.partner_for(node) } else { None };
            *slot = self.issue(node);
            if let Some(partner) = partner {
                self.toggle_ready(partner);
                self.wave.share_last_cycle();
                let second = self.issue(partner);
                self.pairs.push([*slot, second]);
                *slots.next().expect("the partner has a slot too") = second;
            }
        }
    }

    fn rank_nodes(&mut self) {
        let (body, graph) = (self.body, &mut self.dependences.graph);
        let mut edges = graph.edges.iter().rev().peekable();
        let mut matrix_queue = 0;
        for index in (0..graph.nodes.len()).rev() {
            let node = &mut graph.nodes[index];
            if let Some(op) = node.op.map(|id| &body[id]) {
                let quarters = if op.memory.is_some() { self.strategy.exit_latency_quarters } else { 4 };
                node.height = node.height.max(u32::from(node.latency) * quarters / 4);
                if op.cost.matrix_busy > 0 && self.strategy.follows_matrix_order {
                    node.height = node.height.max(matrix_queue + u32::from(op.cost.matrix_busy));
                    matrix_queue = node.height;
                }
            }
            let height = node.height;
            while let Some(edge) = edges.next_if(|edge| edge.to as usize == index) {
                let from = &mut graph.nodes[edge.from as usize];
                let padding = 1 + u32::from(edge.valu_slots.max(edge.wait_states));
                let delay = if edge.awaits_finish { padding.max(from.latency.into()) } else { padding };
                from.height = from.height.max(height + delay);
            }
        }
        let count = graph.nodes.len() as u32;
        for (index, node) in (0..).zip(&mut graph.nodes) {
            let Strategy { inertia, jitter, seed, .. } = self.strategy;
            let noise = (index ^ seed).wrapping_mul(0x9e37_79b9) >> 24;
            node.height += (count - index) * inertia / 4 + noise * jitter / 256;
        }
        self.by_rank.clear();
        self.by_rank
            .extend((0..graph.nodes.len() as NodeId).filter(|&node| graph.nodes[node as usize].op.is_some()));
        self.by_rank.sort_unstable_by_key(|&node| {
            u64::from(!graph.nodes[node as usize].height) << 32 | u64::from(node)
        });
        self.states.clear();
        self.states.resize(graph.nodes.len(), NodeState::default());
        for (rank, &node) in self.by_rank.iter().enumerate() {
            self.states[node as usize].rank = rank as u16;
            if graph.nodes[node as usize].unscheduled_predecessors == 0 {
                self.waiting.push(Reverse((graph.nodes[node as usize].earliest, node)));
            }
        }
    }

    fn pick(&mut self) -> NodeId {
        let mut cycle = self.wave.pipeline.now();
        loop {
            while let Some(&Reverse((_, node))) = self.waiting.peek().filter(|waiting| waiting.0.0 <= cycle) {
                self.waiting.pop();
                self.toggle_ready(node);
            }
            if let Some(node) = self.best_ready(cycle) {
                self.toggle_ready(node);
                return node;
            }
            let matrix_free =
                self.ready[1].iter().any(|&word| word != 0).then(|| self.wave.pipeline.matrix_free());
            let next_ready = self.waiting.peek().map(|waiting| waiting.0.0);
            cycle = matrix_free.into_iter().chain(next_ready).min().expect("the graph has no cycle");
        }
    }

    fn toggle_ready(&mut self, node: NodeId) {
        let is_matrix = self.op_of(node).is_some_and(|id| self.body[id].cost.matrix_busy > 0);
        let rank = usize::from(self.states[node as usize].rank);
        self.ready[usize::from(is_matrix)][rank / 64] ^= 1 << (rank % 64);
    }

    fn ready_by_urgency(&self, with_matrix: bool) -> impl Iterator<Item = NodeId> {
        let matrix_mask = if with_matrix { u64::MAX } else { 0 };
        let (mut next_word, mut ranks) = (0, 0u64);
        std::iter::from_fn(move || {
            while ranks == 0 {
                if next_word * 64 >= self.by_rank.len() {
                    return None;
                }
                ranks = self.ready[0][next_word] | self.ready[1][next_word] & matrix_mask;
                next_word += 1;
            }
            let rank = (next_word - 1) * 64 + ranks.trailing_zeros() as usize;
            ranks &= ranks - 1;
            Some(self.by_rank[rank])
        })
    }

    fn best_ready(&self, cycle: u32) -> Option<NodeId> {
        let mut best: Option<(i64, NodeId)> = None;
        for node in
            self.ready_by_urgency(self.wave.pipeline.matrix_free() <= cycle).take(self.strategy.lookahead)
        {
            let penalty = self.overhead(node) * self.strategy.overhead_weight
                + self.held_for(node, cycle) * self.strategy.limit_weight;
            let height = self.dependences.graph.nodes[node as usize].height;
            let score = i64::from(height) - i64::from(penalty);
            if best.is_none_or(|(best, _)| score > best) {
                best = Some((score, node));
            }
            // Those after it are less urgent, so none can beat an operation that costs nothing.
            if penalty == 0 {
                break;
            }
        }
        best.map(|(_, node)| node)
    }

    /// The most urgent ready operation that can share an instruction with `node` at no cost.
    fn partner_for(&self, node: NodeId) -> Option<NodeId> {
        let body = self.body;
        let pairable = |node: NodeId| self.op_of(node).filter(|&id| body.inst(id).opcode.may_pair());
        let first = pairable(node)?;
        let fits = |&other: &NodeId| {
            pairable(other).is_some_and(|second| {
                self.padding(other) <= self.padding(node)
                    && !self.needs_wait(other)
                    && Instruction::pair(body.inst(first), body.inst(second), body.target).is_some()
            })
        };
        self.ready_by_urgency(false).take(self.strategy.lookahead).find(fits)
    }

    /// The cycles of sync instructions that `node` would need if it issued next.
    fn overhead(&self, node: NodeId) -> u32 {
        let banks = self.wave.banks.zip(self.op_of(node));
        let needs_switch = banks.is_some_and(|(banks, id)| !banks.agrees_with(self.body[id].banks));
        self.padding(node) + u32::from(self.needs_wait(node)) + u32::from(needs_switch)
    }

    /// The cycles that a limit on issue would hold `node` back from `cycle`.
    fn held_for(&self, node: NodeId, cycle: u32) -> u32 {
        let Some(id) = self.op_of(node).filter(|_| self.strategy.limit_weight > 0) else { return 0 };
        self.wave.pipeline.admits_from(self.body[id].cost_by(self.strategy.numbers), cycle) - cycle
    }

    fn padding(&self, node: NodeId) -> u32 {
        let (state, wave) = (&self.states[node as usize], &self.wave);
        state
            .valu_slots
            .saturating_sub(wave.valu_slots)
            .max(state.wait_states.saturating_sub(wave.wait_states))
    }

    fn needs_wait(&self, node: NodeId) -> bool {
        let awaited = self.states[node as usize].awaited;
        awaited.is_some_and(|(counter, finish)| finish > self.wave.waited_until[counter as usize])
    }

    fn issue(&mut self, node: NodeId) -> OpId {
        let id = self.op_of(node).expect("only operations are ranked");
        let (overhead, state) = (self.overhead(node), self.states[node as usize]);
        let wave = &mut self.wave;
        wave.pipeline.spend(overhead);
        wave.wait_states += overhead;
        wave.valu_slots = wave.valu_slots.max(state.valu_slots);
        if let Some((counter, finish)) = state.awaited {
            wave.waited_until[counter as usize] = wave.waited_until[counter as usize].max(finish);
        }
        // What a wait of the input's covers is known only now, when its predecessors have issued.
        let waited =
            if self.body[id].kind == OpKind::Instruction { 0 } else { wave.ordering_met(self.body, id) };
        let finish = wave.issue(
            self.body,
            id,
            self.strategy.numbers,
            self.dependences.graph.nodes[node as usize].earliest.max(waited),
        );
        let counter = self.body[id].cost.counters.and(Counters::COMPLETIONS).iter().next();
        self.release_successors(node, finish, counter);
        id
    }

    fn release_successors(&mut self, node: NodeId, finish: u32, counter: Option<Counter>) {
        let mut next = self.dependences.graph.first_outgoing(node);
        while let Some(edge) = next {
            next = self.dependences.graph.next_outgoing(&edge);
            let (successor, state) =
                (&mut self.dependences.graph.nodes[edge.to as usize], &mut self.states[edge.to as usize]);
            if edge.awaits_finish {
                successor.earliest = successor.earliest.max(finish);
                if let Some(counter) =
                    counter.filter(|_| state.awaited.is_none_or(|(_, awaited)| awaited < finish))
                {
                    state.awaited = Some((counter, finish));
                }
            }
            state.valu_slots = state.valu_slots.max(self.wave.valu_slots + u32::from(edge.valu_slots));
            state.wait_states = state.wait_states.max(self.wave.wait_states + u32::from(edge.wait_states));
            successor.unscheduled_predecessors -= 1;
            match (successor.unscheduled_predecessors, successor.op, successor.earliest) {
                (0, Some(_), earliest) => self.waiting.push(Reverse((earliest, edge.to))),
                (0, None, earliest) => {
                    let counter = state.awaited.map(|(counter, _)| counter);
                    self.release_successors(edge.to, earliest, counter);
                }
                _ => {}
            }
        }
    }

    fn op_of(&self, node: NodeId) -> Option<OpId> {
        self.dependences.graph.nodes[node as usize].op
    }
}

impl Wave {
    /// When what `id` must follow has completed, among the operations that have issued.
    fn ordering_met(&self, body: &Body, id: OpId) -> u32 {
        let finish_of = |(counter, level): (Counter, Level)| {
            let issued = &self.in_block[counter as usize];
            let recent = issued.iter().rev().take(Level::LAST_INHERITED as usize);
            let local =
                recent.filter(|&&(position, _)| level.covers(position)).map(|&(_, finish)| finish).next();
            let younger = issued.len() + (Level::LAST_INHERITED - level.inherited_score()) as usize;
            let is_remembered = younger < Level::LAST_INHERITED as usize;
            local.unwrap_or_else(|| {
                if is_remembered { self.pipeline.finish_of(counter, younger as u8) } else { 0 }
            })
        };
        let ordered = body.levels(&body[id]).and_then(|levels| levels.iter().map(finish_of).max());
        let kept_wait =
            (body[id].kind == OpKind::Kept(SyncKind::Wait)).then(|| body.inst(id).wait()).flatten();
        let waited = kept_wait.and_then(|wait| {
            wait.iter().map(|(counter, count)| self.pipeline.finish_of(counter, count)).max()
        });
        ordered.max(waited).unwrap_or(0)
    }

    /// Lets the next operation issue together with the last one.
    fn share_last_cycle(&mut self) {
        self.pipeline.take_back_cycle();
        self.valu_slots -= 1;
        self.wait_states -= 1;
    }

    /// Returns the cycle at which the operation finishes.
    fn issue(&mut self, body: &Body, id: OpId, numbers: Numbers, earliest: u32) -> u32 {
        let op = &body[id];
        self.pipeline.stall_until(earliest);
        let finish = self.pipeline.issue(op.cost_by(numbers), body.accesses(id));
        for counter in op.cost.counters.and(Counters::COMPLETIONS).iter() {
            self.in_block[counter as usize].push((op.position, finish));
        }
        self.valu_slots += u32::from(op.is(Traits::VALU));
        self.wait_states += 1;
        self.banks =
            self.banks.map(|banks| if banks.agrees_with(op.banks) { banks.or(op.banks) } else { op.banks });
        finish
    }
}
