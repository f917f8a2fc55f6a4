//! Iterative forward dataflow analysis: the worklist algorithm (Kildall, "A Unified Approach to Global Program
//! Optimization", POPL 1973).
//!
//! It terminates if [`Join::join`] is monotone over a lattice of finite height. An unreachable node has no state.

use wavesmith_ir::{BlockId, Flow, Worklist};

/// The lattice value at the entry of a block.
pub(crate) trait Join: Clone {
    /// Joins `other` into `self`. Returns whether `self` changed.
    fn join(&mut self, other: &Self) -> bool;
}

/// A control-flow graph whose nodes are numbered in reverse postorder. Several nodes may share a block.
pub(crate) trait Graph {
    fn node_count(&self) -> usize;
    fn iter_entry_nodes(&self) -> impl Iterator<Item = usize>;
    fn get_block(&self, node: usize) -> BlockId;
    fn iter_successors(&self, node: usize) -> impl Iterator<Item = usize>;
}

/// Runs `transfer`, which maps a node's entry state to its exit state, until nothing changes.
/// Each node's last visit sees its final entry state; those states are returned, by node.
pub(crate) fn solve<State: Join>(
    graph: &impl Graph,
    initial: &State,
    mut transfer: impl FnMut(usize, &State) -> State,
) -> Vec<Option<State>> {
    let mut states: Vec<Option<State>> = vec![None; graph.node_count()];
    let mut worklist = Worklist::empty(states.len());
    for entry in graph.iter_entry_nodes() {
        states[entry] = Some(initial.clone());
        worklist.push(entry);
    }
    while let Some(node) = worklist.pop() {
        let exit = transfer(node, states[node].as_ref().expect("queued nodes have a state"));
        for successor in graph.iter_successors(node) {
            let changed = match &mut states[successor] {
                Some(state) => state.join(&exit),
                unreached => {
                    *unreached = Some(exit.clone());
                    true
                }
            };
            if changed {
                worklist.push(successor);
            }
        }
    }
    states
}

impl Graph for Flow {
    fn node_count(&self) -> usize {
        self.order().len()
    }

    fn iter_entry_nodes(&self) -> impl Iterator<Item = usize> {
        self.entries().iter().map(|&entry| self.rank(entry))
    }

    fn get_block(&self, node: usize) -> BlockId {
        self.order()[node]
    }

    fn iter_successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.successors(self.order()[node]).iter().map(|&successor| self.rank(successor))
    }
}
