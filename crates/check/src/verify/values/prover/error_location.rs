//! Turns a failed goal into a difference at the instruction that most likely caused it.

use wavesmith_isa::Unit;

use super::{Goal, Prover};
use crate::verify::difference::Difference;
use crate::verify::values::graph::NodeKind;
use crate::verify::{AFTER, BEFORE, BOTH};

/// The pair of instructions to report if a goal fails.
#[derive(Clone, Copy)]
pub(super) struct UseSite {
    pub nodes: [u32; 2],
    pub units: [Unit; 2],
    /// They read different registers with values that look different, so the error is likely here.
    pub is_suspect: bool,
}

impl UseSite {
    /// Two instructions, as readers of EXEC.
    pub(super) fn from_nodes(nodes: [u32; 2]) -> UseSite {
        UseSite { nodes, units: [Unit::EXEC_LO; 2], is_suspect: false }
    }
}

impl Prover<'_> {
    #[inline]
    pub(super) fn mark_suspect(&self, mut goal: Goal) -> Goal {
        goal.use_site.is_suspect |= goal.use_site.units[BEFORE] != goal.use_site.units[AFTER]
            && self.graphs[BEFORE].get_hash(goal.values[BEFORE])
                != self.graphs[AFTER].get_hash(goal.values[AFTER]);
        goal
    }

    /// Chooses between two operations that differ and the instructions that read their results.
    #[cold]
    pub(super) fn locate_error(
        &self,
        use_site: UseSite,
        nodes: [u32; 2],
        difference: Difference,
    ) -> Difference {
        if use_site.is_suspect {
            self.report_value_mismatch(use_site, nodes)
        } else if use_site.nodes == nodes {
            difference
        } else {
            difference.with_related(self.get_positions(use_site.nodes), "the result is used here")
        }
    }

    #[cold]
    pub(super) fn report_value_mismatch(&self, use_site: UseSite, producers: [u32; 2]) -> Difference {
        let [before, after] =
            BOTH.map(|side| self.product.sides[side].function.virtual_names.name(use_site.units[side]));
        let is_opaque = BOTH.iter().any(|&side| match self.get_nodes(use_site.nodes)[side].kind {
            NodeKind::Effect(effect) => self.product.effects[side][effect as usize].is_opaque,
            _ => false,
        });
        let message = match use_site.units {
            _ if is_opaque => format!("{before} holds another value where every register is live"),
            [Unit::EXEC_LO, Unit::EXEC_LO] => "this runs under another EXEC".to_owned(),
            _ if before == after => format!("this reads another value from {before}"),
            _ => format!("this reads {before} in the first and another value, from {after}, in the second"),
        };
        let difference = Difference::mismatch(self.get_positions(use_site.nodes), message);
        match self.get_positions(producers) {
            [None, None] => difference,
            positions => difference.with_related(positions, "the value comes from here"),
        }
    }
}
