//! How fast a block could be with any number of registers, which tells whether renaming is worth a try.

use wavesmith_isa::{Access, Traits, Unit};

use super::values::holds_values;
use crate::body::{Body, OpId};
use crate::schedule;

/// The longest chain of true dependences and memory orderings, in cycles by LLVM's numbers.
pub(in crate::loops) fn least_cycles(body: &Body, block: &[OpId]) -> u32 {
    let graph = schedule::orderings(body, block, &body.levels_at_end(block), holds_values);
    let (mut starts, mut ready) = (Vec::with_capacity(graph.nodes.len()), [0u32; Unit::COUNT]);
    let mut edges = graph.edges.iter().peekable();
    for (node, index) in graph.nodes.iter().zip(0..) {
        let mut start = 0;
        while let Some(edge) = edges.next_if(|edge| edge.to == index) {
            let latency = if edge.awaits_finish { graph.nodes[edge.from as usize].latency } else { 0 };
            start = start.max(starts[edge.from as usize] + u32::from(latency));
        }
        if let Some(id) = node.op {
            let ready_at = |access: &Access| ready[access.units.indices()].iter().copied().max();
            // A dual instruction ties two chains together only until it is split.
            if !body[id].is(Traits::DUAL) {
                start = body.reads(id).filter_map(ready_at).fold(start, u32::max);
            }
            // An accumulator is forwarded.
            let latency = if body[id].is(Traits::MATRIX) { 1 } else { node.latency.into() };
            body.writes(id).for_each(|access| ready[access.units.indices()].fill(start + latency));
        }
        starts.push(start);
    }
    starts.into_iter().max().unwrap_or(0)
}
