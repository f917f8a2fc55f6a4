//! Compares the two value graphs, from the effects back to the entry, by coinduction.
//!
//! A goal states that two values are equal in some lanes wherever both are in scope. Each goal is reduced to goals
//! about earlier values that imply it. A goal that recurs is assumed: the only cycles pass through the phi of a loop
//! header, so this is induction over the iterations.

mod error_location;
mod goals;
mod preconditions;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavesmith_ir::FunctionKind;
use wavesmith_isa::{Access, AccessMode, Half, Unit};

use super::bdd::Lanes;
use super::graph::{Graph, Node, NodeKind, Value};
use super::masks::Masks;
use super::{Graphs, ProofScope};
use crate::verify::difference::{Difference, Positions};
use crate::verify::effect::EffectClass;
use crate::verify::operation::{self, Operation};
use crate::verify::pairing::Pairing;
use crate::verify::product::Product;
use crate::verify::{AFTER, BEFORE, BOTH, ProofOptions};
use error_location::UseSite;
use preconditions::Preconditions;

/// The goals that the proof may take on for each node of the graphs.
const GOALS_PER_NODE: usize = 256;
const EVERY_LANE: [Lanes; 2] = [Lanes::ALL; 2];

type LaneSets = SmallVec<[Lanes; 2], 1>;

pub(in crate::verify) fn prove(
    product: &Product,
    graphs: &Graphs,
    pairing: &Pairing,
    options: &ProofOptions,
) -> Result<(), Difference> {
    Prover::new(product, graphs, pairing, options).prove_all()
}

/// Loads that look alike differ only in who reads them. These are the pairs that the readers ask for and
/// `pairing` lacks, which makes another matching and proves nothing.
pub(in crate::verify) fn suggest_pairs(
    product: &Product,
    graphs: &Graphs,
    pairing: &Pairing,
    options: &ProofOptions,
) -> Vec<[u32; 2]> {
    let mut prover =
        Prover { suggested_pairs: Some(Vec::new()), ..Prover::new(product, graphs, pairing, options) };
    prover.prove_all().ok().and(prover.suggested_pairs).unwrap_or_default()
}

struct Prover<'a> {
    product: &'a Product<'a>,
    graphs: &'a [Graph<'a>; 2],
    exposed: &'a [u32],
    pairing: &'a Pairing,
    options: &'a ProofOptions<'a>,
    masks: [Masks<'a>; 2],
    /// The lanes in which the first function's registers may hold anything: a kernel's launch fills no others.
    defined_lanes: [Lanes; 2],
    /// The exceptions: the first function's VGPRs in which `v_writelane` may define any lane.
    spill_vgprs: FxHashSet<Unit>,
    /// Set where the given values are those at the top of each segment, and not of the function.
    preconditions: Option<Preconditions>,
    goals: Vec<Goal>,
    /// Pairs of nodes that must compute the same.
    operations: Vec<([u32; 2], Option<PhiTranslation>, UseSite)>,
    /// The pairs that have been in `operations`: most nodes meet one partner only.
    first_partners: Vec<u32>,
    other_partners: FxHashSet<([u32; 2], Option<PhiTranslation>)>,
    /// The goals that have come up: most pairs of values do so in one set of lanes only.
    first_assumed: FxHashMap<[Value; 2], [Lanes; 2]>,
    assumed: FxHashMap<([Value; 2], Option<PhiTranslation>), LaneSets>,
    /// The last pair of masks that became a goal.
    equal_masks: ([u32; 2], Option<PhiTranslation>),
    budget: usize,
    /// Set for [`suggest_pairs`] alone.
    suggested_pairs: Option<Vec<[u32; 2]>>,
}

#[derive(Clone, Copy)]
struct Goal {
    values: [Value; 2],
    /// The lanes that matter, as each function describes them. The goal is about those in both sets.
    lanes: [Lanes; 2],
    translation: Option<PhiTranslation>,
    use_site: UseSite,
}

impl Goal {
    fn get_nodes(&self) -> [u32; 2] {
        self.values.map(|value| value.node() as u32)
    }
}

/// One side's value is yet to be computed: it is what it will be after the wave takes an edge into a join.
/// This is how a value that one function computes an iteration early is matched with its counterpart in the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PhiTranslation {
    is_after: bool,
    join: u32,
    slot: u32,
}

impl<'a> Prover<'a> {
    fn new(
        product: &'a Product,
        graphs: &'a Graphs,
        pairing: &'a Pairing,
        options: &'a ProofOptions,
    ) -> Prover<'a> {
        let [before, after] = &graphs.graphs;
        let analyze_masks = |is_whole_wave| {
            [before, after].map(|graph| Masks::new(product, graph, &graphs.dominance, is_whole_wave))
        };
        let mut masks = analyze_masks(false);
        let starts_at_launch =
            graphs.scope != ProofScope::Segment && before.side.function.kind == FunctionKind::Kernel;
        let spill_vgprs = starts_at_launch.then(|| masks[BEFORE].find_spill_vgprs_if_confined()).flatten();
        let is_confined = spill_vgprs.is_some();
        let has_whole_waves = before.side.function.has_whole_waves;
        if starts_at_launch && !is_confined && has_whole_waves && masks[BEFORE].needs_whole_waves() {
            masks = analyze_masks(true);
        }
        let defined_lanes = if is_confined { masks.each_ref().map(Masks::on_entry) } else { EVERY_LANE };
        Prover {
            suggested_pairs: None,
            product,
            graphs: &graphs.graphs,
            exposed: &graphs.locations.exposed,
            pairing,
            options,
            masks,
            defined_lanes,
            spill_vgprs: spill_vgprs.unwrap_or_default(),
            preconditions: (graphs.scope == ProofScope::Segment)
                .then(|| Preconditions::new(product, &graphs.locations.used)),
            goals: Vec::new(),
            operations: Vec::new(),
            first_partners: vec![u32::MAX; before.nodes.len()],
            other_partners: FxHashSet::default(),
            first_assumed: FxHashMap::default(),
            assumed: FxHashMap::default(),
            equal_masks: ([Node::UNMASKED; 2], None),
            budget: GOALS_PER_NODE * (before.nodes.len() + after.nodes.len())
                + graphs.locations.phis.iter().map(|phis| phis.argument_count()).sum::<usize>(),
        }
    }

    fn prove_all(&mut self) -> Result<(), Difference> {
        for (index, segment) in self.product.segments.iter().enumerate() {
            self.enter(index);
            for effects in self.pairing.iter_pairs(BEFORE, segment.get_effects(BEFORE)) {
                self.prove_effect(effects)?;
            }
        }
        self.prove_preconditions()
    }

    fn prove_effect(&mut self, effects: [usize; 2]) -> Result<(), Difference> {
        let nodes = BOTH.map(|side| self.graphs[side].effects[effects[side]]);
        match BOTH.map(|side| self.product.effects[side][effects[side]].is_opaque) {
            [false, false] => self.compare_operations(nodes, None, UseSite::from_nodes(nodes))?,
            [true, true] => {
                self.compare_opaque(nodes, self.product.effects[BEFORE][effects[BEFORE]].class)?
            }
            _ => return Err(self.product.report_effect_mismatch(effects)),
        }
        self.finish()
    }

    fn finish(&mut self) -> Result<(), Difference> {
        loop {
            if let Some(goal) = self.goals.pop() {
                self.reduce_goal(goal)?;
            } else if let Some((nodes, translation, use_site)) = self.operations.pop() {
                self.compare_operations(nodes, translation, use_site)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Effects that may read any register need all of them equal, under the same names.
    fn compare_opaque(&mut self, nodes: [u32; 2], class: EffectClass) -> Result<(), Difference> {
        let (pair, storage) = (self.get_nodes(nodes), self.product.storage());
        let positions = self.get_positions(nodes);
        let mut link = None;
        match BOTH.map(|side| self.graphs[side].get_operation(pair[side].payload)) {
            [None, None] => {}
            [Some(before), Some(after)] => {
                operation::compare([before, after], self.options)?;
                let mut named = before.accesses.iter().zip(after.accesses);
                // A jump's address may be in any register; what a call writes, and what is indexed, may not.
                let is_free = |access: &Access| class == EffectClass::Synchronizing && !access.mode.writes();
                if named.any(|(before, after)| before.units != after.units && !is_free(before)) {
                    return Err(Difference::inconclusive(positions, "this names other registers"));
                }
                self.compare_operations(nodes, None, UseSite::from_nodes(nodes))?;
                // A call writes its return address before the callee can read that register.
                link = before
                    .accesses
                    .iter()
                    .find(|access| class == EffectClass::Synchronizing && access.mode == AccessMode::Write);
            }
            _ => return Err(Difference::mismatch(positions, "only one of the functions ends here")),
        }
        for (index, &location) in self.exposed.iter().enumerate() {
            let location = location as usize;
            let seen = if class == EffectClass::Synchronizing {
                storage.get_visible_unit(location)
            } else {
                storage.get_unit(location)
            };
            let Some(unit) = seen.filter(|unit| link.is_none_or(|link| !link.units.overlaps(unit.alone())))
            else {
                continue;
            };
            let values = BOTH.map(|side| self.graphs[side].arguments[pair[side].old_values as usize + index]);
            let use_site = UseSite { units: [unit; 2], ..UseSite::from_nodes(nodes) };
            self.reduce_goal(Goal { values, lanes: EVERY_LANE, translation: None, use_site })?;
        }
        Ok(())
    }

    /// Requires the same operation on equal arguments.
    fn compare_operations(
        &mut self,
        nodes: [u32; 2],
        translation: Option<PhiTranslation>,
        use_site: UseSite,
    ) -> Result<(), Difference> {
        let pair = self.get_nodes(nodes);
        let operations =
            BOTH.map(|side| self.graphs[side].get_operation(pair[side].payload).expect("an instruction"));
        operation::compare(operations, self.options)
            .map_err(|difference| self.locate_error(use_site, nodes, difference))?;
        let reading =
            |units| if use_site.is_suspect { use_site } else { UseSite { nodes, units, is_suspect: false } };
        // A lane of a vector result needs no other lane, so only the lanes that both computed matter.
        if pair[BEFORE].kind != NodeKind::Pure
            || pair[BEFORE].crosses_lanes
            || operations[BEFORE].sees_whole_mask()
        {
            self.require_equal_masks(pair, translation, reading([Unit::EXEC_LO; 2]))?;
        }
        let lanes = self.get_read_lanes(pair);
        let arguments = |operation: Operation<'a>| {
            operation.accesses.iter().filter(move |access| operation.is_argument(access))
        };
        let mut index = 0;
        for (before, after) in arguments(operations[BEFORE]).zip(arguments(operations[AFTER])) {
            let is_vector = before.units.first.is_vector() || after.units.first.is_vector();
            let half =
                if pair[BEFORE].crosses_lanes || before.mode.writes() { Half::Both } else { before.half };
            let lanes = if is_vector {
                BOTH.map(|side| self.masks[side].restrict_to_half(lanes[side], half))
            } else {
                EVERY_LANE
            };
            let mut follows = None;
            for units in before.units.iter().zip(after.units.iter()) {
                let values = BOTH.map(|side| self.graphs[side].get_argument(pair[side], index));
                index += 1;
                // The next results of two nodes that already correspond need no goal of their own.
                let goal = || Goal { values, lanes, translation, use_site: reading(units.into()) };
                if follows == Some(values) || self.reduce_goal(self.mark_suspect(goal()))? {
                    follows = Some(values.map(|value| Value(value.0 + 1)));
                }
            }
        }
        Ok(())
    }

    /// The lanes of their vector arguments that two nodes depend on.
    fn get_read_lanes(&self, pair: [&Node; 2]) -> [Lanes; 2] {
        if pair[BEFORE].crosses_lanes {
            let operation = self.graphs[BEFORE].get_operation(pair[BEFORE].payload);
            let is_spill = operation.is_some_and(|operation| operation.accesses_any(&self.spill_vgprs));
            if is_spill { EVERY_LANE } else { self.defined_lanes }
        } else {
            BOTH.map(|side| self.masks[side].get_active_lanes(pair[side]))
        }
    }

    fn require_equal_masks(
        &mut self,
        pair: [&Node; 2],
        translation: Option<PhiTranslation>,
        use_site: UseSite,
    ) -> Result<(), Difference> {
        let masks = pair.map(|node| node.mask);
        if std::mem::replace(&mut self.equal_masks, (masks, translation)) == (masks, translation)
            || masks == [Node::UNMASKED; 2]
        {
            return Ok(());
        }
        let [Some(before), Some(after)] = BOTH.map(|side| self.graphs[side].masks.get(masks[side] as usize))
        else {
            return Err(Difference::mismatch(
                self.get_positions(use_site.nodes),
                "only one of these depends on EXEC",
            ));
        };
        for dword in 0..2 {
            self.goals.push(Goal {
                values: [before[dword], after[dword]],
                lanes: EVERY_LANE,
                translation,
                use_site,
            });
        }
        Ok(())
    }

    fn consume_budget(&mut self, use_site: UseSite) -> Result<(), Difference> {
        self.budget = self.budget.checked_sub(1).ok_or_else(|| {
            Difference::inconclusive(self.get_positions(use_site.nodes), "the proof exceeds its step limit")
        })?;
        Ok(())
    }

    fn get_nodes(&self, nodes: [u32; 2]) -> [&'a Node; 2] {
        BOTH.map(|side| &self.graphs[side].nodes[nodes[side] as usize])
    }

    fn get_positions(&self, nodes: [u32; 2]) -> Positions {
        BOTH.map(|side| self.graphs[side].position(self.get_nodes(nodes)[side]))
    }
}
