//! List scheduling of a region for low pressure. A model of the registers as a cache chooses each node, and rates the
//! result.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::graph::{Graph, ValueId};

/// Only the first so many ready nodes are weighed.
const MOST_CANDIDATES: usize = 48;
/// What a node costs for each register that it fills, each pair that it must load, and each that it must save.
const WORD: i32 = 12;
const MISS: i32 = 12;
const REPLACEMENT: i32 = 36;

/// `None` if the order that the run has is as good.
pub(super) fn better_order(graph: &Graph, size: usize) -> Option<Vec<usize>> {
    let model = Model::new(graph, size);
    let mut old = Cache::new(&model);
    (0..graph.nodes.len()).for_each(|node| old.run(node));
    let new = greedy(&model);
    ((new.misses, new.peak) < (old.misses, old.peak)).then_some(new.order)
}

fn greedy<'a>(model: &'a Model) -> Cache<'a> {
    let (nodes, mut cache) = (&model.graph.nodes, Cache::new(model));
    let mut blockers: Vec<usize> = nodes.iter().map(|node| node.predecessors.len()).collect();
    let mut released: Vec<usize> = (0..nodes.len()).filter(|&node| blockers[node] == 0).collect();
    let mut ready: Vec<usize> = Vec::new();
    loop {
        while let Some(node) = released.pop() {
            if cache.has_run[node] || model.is_lazy(node) {
                for &successor in &nodes[node].successors {
                    blockers[successor as usize] -= 1;
                    released.extend((blockers[successor as usize] == 0).then_some(successor as usize));
                }
            } else {
                ready.insert(ready.partition_point(|&other| other < node), node);
            }
        }
        let candidates = 0..ready.len().min(MOST_CANDIDATES);
        let Some(best) = candidates.min_by_key(|&index| cache.cost(ready[index])) else { return cache };
        let node = ready.remove(best);
        cache.run_after_lazy_nodes(node);
        released.push(node);
    }
}

/// The run in terms of pairs, which is how values go to memory and come back.
struct Model<'a> {
    graph: &'a Graph,
    size: usize,
    /// By node.
    reads: Vec<SmallVec<ValueId, 6>>,
    /// By node: the pairs from before the run that its results replace, other than those that it reads.
    replaces: Vec<SmallVec<ValueId, 2>>,
    /// By the value that a pair is known by.
    pairs: Vec<Pair>,
}

#[derive(Clone, Copy, Default)]
struct Pair {
    words: u8,
    outlives_run: bool,
    /// Those that have yet to run.
    readers: u32,
    /// While it is in the cache.
    last_use: Option<usize>,
}

impl Model<'_> {
    fn new(graph: &Graph, size: usize) -> Model<'_> {
        let mut pairs = vec![Pair::default(); graph.values.len()];
        graph.values.iter().for_each(|value| pairs[value.pair].words += 1);
        let mut reads = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let mut read: SmallVec<ValueId, 6> = SmallVec::new();
            for pair in node.reads.iter().map(|&value| graph.values[value].pair) {
                if !read.contains(&pair) {
                    read.push(pair);
                    pairs[pair].readers += 1;
                }
            }
            reads.push(read);
        }
        let mut replaces = vec![SmallVec::new(); graph.nodes.len()];
        for &(variable, value) in &graph.finals {
            pairs[graph.values[value].pair].outlives_run = true;
            if let Some((maker, old)) = graph.values[value].maker.zip(graph.initial(variable))
                && !replaces[maker as usize].contains(&graph.values[old].pair)
            {
                replaces[maker as usize].push(graph.values[old].pair);
            }
        }
        Model { graph, size, reads, replaces, pairs }
    }

    /// A node that makes a value from nothing counts as done as soon as it could be, and runs when it is needed.
    fn is_lazy(&self, node: usize) -> bool {
        let node = &self.graph.nodes[node];
        node.reads.is_empty() && !node.results.is_empty() && !node.successors.is_empty()
    }
}

/// The registers, as a cache that drops the pair which was used longest ago.
struct Cache<'a> {
    model: &'a Model<'a>,
    order: Vec<usize>,
    has_run: Vec<bool>,
    pairs: Vec<Pair>,
    /// Each use, as a pair and a time.
    uses: VecDeque<(ValueId, usize)>,
    words: usize,
    misses: u32,
    /// Above the pressure before the run.
    pressure: i32,
    peak: i32,
}

impl<'a> Cache<'a> {
    fn new(model: &'a Model) -> Cache<'a> {
        let nodes = model.graph.nodes.len();
        Cache {
            model,
            order: Vec::with_capacity(nodes),
            has_run: vec![false; nodes],
            pairs: model.pairs.clone(),
            uses: VecDeque::new(),
            words: 0,
            misses: 0,
            pressure: 0,
            peak: 0,
        }
    }

    fn cost(&self, node: usize) -> i32 {
        let model = self.model;
        let mut cost = WORD * model.graph.nodes[node].results.len() as i32;
        for pair in model.reads[node].iter().map(|&pair| &self.pairs[pair]) {
            // Each reader gets a share of the registers that the last one frees.
            let gain = if pair.outlives_run { WORD / 2 } else { WORD } * i32::from(pair.words);
            cost += match pair.last_use {
                None => MISS - if pair.readers == 1 { gain } else { 0 },
                Some(_) => -gain / pair.readers as i32,
            };
        }
        // A value that is replaced while it is still needed takes a copy, which may have to be stored.
        let is_needed =
            |&&pair: &&ValueId| self.pairs[pair].readers > u32::from(model.reads[node].contains(&pair));
        cost + REPLACEMENT * model.replaces[node].iter().filter(is_needed).count() as i32
    }

    fn run_after_lazy_nodes(&mut self, node: usize) {
        for &earlier in &self.model.graph.nodes[node].predecessors {
            if !self.has_run[earlier as usize] {
                self.run_after_lazy_nodes(earlier as usize);
            }
        }
        self.run(node);
    }

    fn run(&mut self, node: usize) {
        let model = self.model;
        self.has_run[node] = true;
        self.order.push(node);
        for &pair in &model.reads[node] {
            self.misses += u32::from(self.pairs[pair].last_use.is_none());
            self.pairs[pair].readers -= 1;
            self.pressure += self.touch(pair) - i32::from(self.pairs[pair].words);
        }
        for pair in model.graph.nodes[node].results.clone() {
            self.pressure += self.touch(pair);
        }
        self.peak = self.peak.max(self.pressure);
        while self.words > model.size
            && let Some((pair, time)) = self.uses.pop_front()
        {
            if self.pairs[pair].last_use.take_if(|last| *last == time).is_some() {
                self.words -= usize::from(self.pairs[pair].words);
            }
        }
    }

    /// Returns the words that live on. A pair that the run is done with is the first to leave.
    fn touch(&mut self, id: ValueId) -> i32 {
        let (time, pair) = (self.order.len(), &mut self.pairs[id]);
        let (is_needed, words) = (pair.readers > 0, usize::from(pair.words));
        let was_in = std::mem::replace(&mut pair.last_use, is_needed.then_some(time)).is_some();
        self.words = self.words + words * usize::from(is_needed) - words * usize::from(was_in);
        self.uses.extend(is_needed.then_some((id, time)));
        if is_needed || pair.outlives_run { words as i32 } else { 0 }
    }
}
