//! Proves that paired effects have equal operands, by value-graph translation validation (Tristan, Govereau and
//! Morrisett, "Evaluating Value-Graph Translation Validation for LLVM", PLDI 2011).
//!
//! Both functions become SSA value graphs over the same segments, and `prover` compares the graphs from the effects
//! backwards. So the result is independent of instruction order, register names and dead code.

mod bdd;
mod builder;
mod dominance;
mod graph;
mod locations;
mod masks;
mod prover;

pub(super) use prover::{prove, suggest_pairs};

use super::BOTH;
use super::product::Product;
use dominance::Dominance;
use graph::{Graph, Value};
use locations::Locations;

/// The most arguments that the phis at all joins of one function may have together.
const MAX_PHI_ARGUMENTS: usize = 1 << 23;
/// So many for each instruction are quick. Only a deep nest of loops over many registers has more.
const QUICK_PHI_ARGUMENTS: usize = 2;

/// How far values are followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProofScope {
    /// Through the whole function, if that is quick.
    Quick,
    /// Within each segment: all start in one state, and must leave equal what later ones read.
    Segment,
    Function,
}

pub(super) struct Graphs<'a> {
    graphs: [Graph<'a>; 2],
    dominance: Dominance,
    locations: Locations,
    scope: ProofScope,
}

impl<'a> Graphs<'a> {
    /// `None` if they would be too large.
    pub(super) fn new(product: &'a Product, scope: ProofScope) -> Option<Graphs<'a>> {
        let size: usize = product.sides.iter().map(|side| side.code.len()).sum();
        let (dominance, max_phi_arguments) = match scope {
            ProofScope::Quick => {
                (Dominance::new(&product.segments), Some(QUICK_PHI_ARGUMENTS * (size + 4096)))
            }
            ProofScope::Segment => (Dominance::from_parents(vec![0; product.segments.len()]), None),
            ProofScope::Function => (Dominance::new(&product.segments), Some(MAX_PHI_ARGUMENTS)),
        };
        let locations = Locations::new(product, &dominance, max_phi_arguments)?;
        let graphs = BOTH.map(|side| builder::build_graph(product, side, &dominance, &locations, scope));
        let fits = graphs.iter().all(|graph| graph.nodes.len() <= Value::MAX_NODES);
        fits.then_some(Graphs { graphs, dominance, locations, scope })
    }

    /// Likely to be equal for effects that correspond, and for no others.
    pub(super) fn get_effect_hash(&self, side: usize, effect: usize) -> u32 {
        let graph = &self.graphs[side];
        graph.nodes[graph.effects[effect] as usize].hash
    }
}
