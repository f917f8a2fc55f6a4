//! A dependence graph in flat arrays, reused from one region to the next.

use crate::body::OpId;

pub(crate) type NodeId = u32;
pub(super) const NO_NODE: NodeId = NodeId::MAX;

/// Nodes are added in a valid order, and each gets all its incoming edges before the next is added.
#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub(crate) struct Node {
    /// `None` for a node that only joins others: it stands for their completion.
    pub op: Option<OpId>,
    pub latency: u16,
    pub unscheduled_predecessors: u32,
    /// The first cycle at which it can issue without a stall, as far as is known.
    pub earliest: u32,
    /// The longest path from here to the end.
    pub height: u32,
    last_outgoing: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    /// The successor needs the predecessor finished, not just issued.
    pub awaits_finish: bool,
    /// The padding that the two would need as neighbours.
    pub valu_slots: u8,
    pub wait_states: u8,
    previous_outgoing: u32,
}

impl Graph {
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.edges.clear();
    }

    pub(super) fn add_node(&mut self, op: Option<OpId>, latency: u16, earliest: u32) -> NodeId {
        self.nodes.push(Node {
            op,
            latency,
            unscheduled_predecessors: 0,
            earliest,
            height: 0,
            last_outgoing: u32::MAX,
        });
        self.nodes.len() as NodeId - 1
    }

    /// Makes the newest node follow `from`.
    #[inline]
    pub(super) fn follow(&mut self, from: NodeId, awaits_finish: bool) {
        let to = self.nodes.len() as NodeId - 1;
        if from >= to {
            return;
        }
        let previous_outgoing = self.nodes[from as usize].last_outgoing;
        if let Some(edge) = self.edges.get_mut(previous_outgoing as usize).filter(|edge| edge.to == to) {
            edge.awaits_finish |= awaits_finish;
            return;
        }
        self.nodes[from as usize].last_outgoing = self.edges.len() as u32;
        self.nodes[to as usize].unscheduled_predecessors += 1;
        self.edges.push(Edge { from, to, awaits_finish, valu_slots: 0, wait_states: 0, previous_outgoing });
    }

    pub(super) fn first_outgoing(&self, node: NodeId) -> Option<Edge> {
        self.edges.get(self.nodes[node as usize].last_outgoing as usize).copied()
    }

    pub(super) fn next_outgoing(&self, edge: &Edge) -> Option<Edge> {
        self.edges.get(edge.previous_outgoing as usize).copied()
    }
}
