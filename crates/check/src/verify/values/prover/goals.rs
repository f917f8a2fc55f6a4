//! The rules that replace a goal by goals about earlier values.

use std::collections::hash_map::Entry;

use super::{EVERY_LANE, Goal, LaneSets, PhiTranslation, Prover, UseSite};
use crate::verify::difference::Difference;
use crate::verify::values::bdd::Lanes;
use crate::verify::values::graph::{Node, NodeKind, Value};
use crate::verify::{AFTER, BEFORE, BOTH};

/// In how many sets of lanes two values are compared before a set forgets the masks that came after them.
const MAX_EXACT_SETS: usize = 4;
/// In how many before it becomes the whole wave, which bounds the work.
const MAX_SETS: usize = 24;

/// How the lanes of a goal lie to those that a value's instruction wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Coverage {
    /// The value is not masked.
    Unmasked,
    Inside,
    Outside,
    Across,
}

impl Prover<'_> {
    /// Takes one step on a goal. Returns whether its values are simply the same result of two nodes that
    /// must now correspond.
    #[inline]
    pub(super) fn reduce_goal(&mut self, mut goal: Goal) -> Result<bool, Difference> {
        let stated = goal.values;
        let mut covers = self.simplify_goal(&mut goal);
        if goal.translation.is_some() && self.finish_translation(&mut goal)? {
            covers = self.simplify_goal(&mut goal);
        }
        let pair = BOTH.map(|side| self.graphs[side].get_node(goal.values[side]));
        if goal.lanes.contains(&Lanes::NONE) || self.is_undefined(goal.values[BEFORE], pair[BEFORE]) {
            return Ok(false);
        }
        if covers == [Coverage::Unmasked; 2] && pair.iter().all(|node| node.kind != NodeKind::Phi) {
            self.match_results(goal, pair)?;
            if self.preconditions.is_some() && pair[BEFORE].kind == NodeKind::Input(None) {
                self.add_precondition(
                    pair[BEFORE].payload + goal.values[BEFORE].result() as u32,
                    goal.lanes[BEFORE],
                );
                return Ok(false);
            }
            return Ok(stated.map(Value::unmasked) == goal.values && goal.translation.is_none());
        }
        if let Some(goal) = self.assume(goal)? {
            self.split(goal)?;
        }
        Ok(false)
    }

    #[inline]
    fn is_undefined(&self, value: Value, node: &Node) -> bool {
        matches!(node.kind, NodeKind::Input(None) | NodeKind::Phi)
            && self.preconditions.is_none()
            && self.product.storage().starts_undefined(node.payload as usize + value.result())
            && (node.kind != NodeKind::Phi || self.is_undefined_phi(value))
    }

    /// A register that only the second function writes has a phi in the first too, with nothing in it.
    fn is_undefined_phi(&self, phi: Value) -> bool {
        const MAX_PHIS: usize = 16;
        let graph = &self.graphs[BEFORE];
        let mut phis = smallvec::SmallVec::<Value, MAX_PHIS>::from([phi]);
        let mut next = 0;
        while let Some(node) = phis.get(next).map(|&phi| graph.get_node(phi)) {
            next += 1;
            for slot in 0..self.product.segments[node.segment as usize].predecessors.len() {
                let arriving = graph.get_argument(node, slot);
                match graph.get_node(arriving) {
                    _ if phis.contains(&arriving) => {}
                    source if source.kind == NodeKind::Phi && phis.len() < MAX_PHIS => phis.push(arriving),
                    source if source.kind != NodeKind::Phi && self.is_undefined(arriving, source) => {}
                    _ => return false,
                }
            }
        }
        true
    }

    /// Ends a phi translation at a value that exists on the edge already. Only pure work may lie in between.
    fn finish_translation(&mut self, goal: &mut Goal) -> Result<bool, Difference> {
        let Some(PhiTranslation { is_after, join, slot }) = goal.translation else { return Ok(false) };
        let side = usize::from(is_after);
        let node = self.graphs[side].get_node(goal.values[side]);
        if node.segment < join || node.kind == NodeKind::Phi && node.segment == join {
            self.cross_edge(goal, side, join, slot as usize);
            goal.translation = None;
            return Ok(true);
        }
        let is_pure =
            matches!(node.kind, NodeKind::Pure | NodeKind::Copy) || goal.lanes.contains(&Lanes::NONE);
        if is_pure { Ok(false) } else { Err(self.report_value_mismatch(goal.use_site, goal.get_nodes())) }
    }

    /// Looks through copies, and through masks that hold all of the goal's lanes.
    #[inline]
    fn simplify_goal(&mut self, goal: &mut Goal) -> [Coverage; 2] {
        loop {
            let mut covers = [Coverage::Unmasked; 2];
            for side in BOTH {
                let (graph, value) = (&self.graphs[side], &mut goal.values[side]);
                while !value.is_masked() && graph.get_node(*value).kind == NodeKind::Copy {
                    *value = graph.get_argument(graph.get_node(*value), 0);
                }
                covers[side] = self.compute_coverage(side, *value, goal.lanes[side]);
            }
            if !covers.contains(&Coverage::Inside)
                || covers.contains(&Coverage::Across) && self.are_counterparts(goal.values)
            {
                return covers;
            }
            for side in BOTH.into_iter().filter(|&side| covers[side] == Coverage::Inside) {
                goal.values[side] = goal.values[side].unmasked();
            }
        }
    }

    #[inline]
    fn compute_coverage(&mut self, side: usize, value: Value, lanes: Lanes) -> Coverage {
        if !value.is_masked() {
            return Coverage::Unmasked;
        }
        let node = self.graphs[side].get_node(value);
        let written = self.get_written_lanes(side, node);
        if lanes == written {
            return Coverage::Inside;
        }
        match self.masks[side].bdd.without(lanes, written) {
            Some(Lanes::NONE) => Coverage::Inside,
            Some(rest) if rest == lanes && !node.crosses_lanes => Coverage::Outside,
            _ => Coverage::Across,
        }
    }

    #[inline]
    fn get_written_lanes(&mut self, side: usize, node: &Node) -> Lanes {
        let active = self.masks[side].get_active_lanes(node);
        self.masks[side].restrict_to_half(active, node.half)
    }

    /// Whether two masked values look like one instruction's.
    fn are_counterparts(&self, values: [Value; 2]) -> bool {
        let [before, after] = BOTH.map(|side| self.graphs[side].get_node(values[side]));
        before.kind != NodeKind::Copy && after.kind != NodeKind::Copy && before.hash == after.hash
    }

    /// Two unmasked values that no phi made are equal only as the same result of corresponding nodes.
    #[inline]
    fn match_results(&mut self, goal: Goal, [before, after]: [&Node; 2]) -> Result<(), Difference> {
        let are_paired = |before: u32, after: u32| {
            self.pairing.get_partner(BEFORE, before as usize) == Some(after as usize)
        };
        let corresponds = match (before.kind, after.kind) {
            (NodeKind::Pure, NodeKind::Pure) => true,
            (NodeKind::Input(None), NodeKind::Input(None)) => before.payload == after.payload,
            (NodeKind::Input(Some(first)), NodeKind::Input(Some(second))) => {
                before.payload == after.payload && are_paired(first, second)
            }
            (NodeKind::Effect(first), NodeKind::Effect(second)) if are_paired(first, second) => true,
            (NodeKind::Effect(first), NodeKind::Effect(second)) => {
                let are_alike = before.hash == after.hash && before.segment == after.segment;
                let only_yield = self.product.effects[BEFORE][first as usize].is_removable_if_dead()
                    && self.product.effects[AFTER][second as usize].is_removable_if_dead();
                let suggested = self.suggested_pairs.as_mut().filter(|_| are_alike && only_yield);
                suggested.map(|suggested| suggested.push([first, second])).is_some()
            }
            _ => false,
        };
        if !corresponds || goal.values[BEFORE].result() != goal.values[AFTER].result() {
            return Err(self.report_value_mismatch(goal.use_site, goal.get_nodes()));
        }
        if before.kind == NodeKind::Pure {
            let nodes = goal.get_nodes();
            let first = &mut self.first_partners[nodes[BEFORE] as usize];
            let is_new = match goal.translation {
                None if *first == u32::MAX => {
                    *first = nodes[AFTER];
                    true
                }
                None if *first == nodes[AFTER] => false,
                _ => self.other_partners.insert((nodes, goal.translation)),
            };
            if is_new {
                self.consume_budget(goal.use_site)?;
                self.operations.push((nodes, goal.translation, goal.use_site));
            }
        }
        Ok(())
    }

    /// Records the goal and returns it, perhaps widened, unless an earlier one implies it.
    fn assume(&mut self, mut goal: Goal) -> Result<Option<Goal>, Difference> {
        self.consume_budget(goal.use_site)?;
        let masks = &mut self.masks;
        let mut is_within = |inner: [Lanes; 2], outer: [Lanes; 2]| {
            BOTH.iter().all(|&side| masks[side].bdd.is_within(inner[side], outer[side]))
        };
        let first = match goal.translation.is_none().then(|| self.first_assumed.entry(goal.values)) {
            Some(Entry::Vacant(entry)) => {
                entry.insert(goal.lanes);
                return Ok(Some(goal));
            }
            Some(Entry::Occupied(entry)) if is_within(goal.lanes, *entry.get()) => return Ok(None),
            Some(Entry::Occupied(entry)) => Some(*entry.get()),
            None => None,
        };
        let sets =
            self.assumed.entry((goal.values, goal.translation)).or_insert_with(|| LaneSets::from_iter(first));
        if sets.iter().any(|&set| is_within(goal.lanes, set)) {
            return Ok(None);
        }
        if sets.len() >= MAX_SETS {
            let on_entry = BOTH.map(|side| self.masks[side].on_entry());
            let fits =
                BOTH.iter().all(|&side| self.masks[side].bdd.is_within(goal.lanes[side], on_entry[side]));
            goal.lanes = if fits { on_entry } else { EVERY_LANE };
        } else if sets.len() >= MAX_EXACT_SETS && goal.translation.is_none() {
            let [before, after] = BOTH.map(|side| self.graphs[side].get_node(goal.values[side]).segment);
            goal.lanes =
                BOTH.map(|side| self.masks[side].project_to_segment(goal.lanes[side], before.max(after)));
        }
        sets.push(goal.lanes);
        Ok(Some(goal))
    }

    /// Takes apart a goal with a masked value or a phi in it, starting with the later of its values.
    fn split(&mut self, goal: Goal) -> Result<(), Difference> {
        let covers = BOTH.map(|side| self.compute_coverage(side, goal.values[side], goal.lanes[side]));
        let pair = BOTH.map(|side| self.graphs[side].get_node(goal.values[side]));
        if let Some(side) = covers.iter().position(|&cover| cover == Coverage::Outside) {
            let mut values = goal.values;
            values[side] = self.graphs[side].get_old_value(values[side]);
            self.goals.push(Goal { values, ..goal });
            return Ok(());
        }
        if !covers.contains(&Coverage::Unmasked) && self.have_same_mask(goal.values, pair) {
            let use_site =
                if goal.use_site.is_suspect { goal.use_site } else { UseSite::from_nodes(goal.get_nodes()) };
            self.require_equal_masks(pair, goal.translation, use_site)?;
            self.split_by_mask(goal, &BOTH);
            return Ok(());
        }
        let lateness = pair.map(|node| (node.segment, node.kind != NodeKind::Phi));
        let later = match goal.translation {
            Some(translation) => usize::from(translation.is_after),
            None => usize::from(lateness[AFTER] > lateness[BEFORE]),
        };
        let masked = [later, 1 - later].into_iter().find(|&side| covers[side] != Coverage::Unmasked);
        match (pair[later].kind, masked) {
            (NodeKind::Phi, _) => self.split_by_edge(goal, pair[later].segment, None),
            (_, Some(side)) if !pair[side].crosses_lanes => self.split_by_mask(goal, &[side]),
            // A move of a constant gives the same at every program point.
            (NodeKind::Pure, None) if goal.translation.is_none() && self.is_constant(later, pair[later]) => {
                self.split_by_edge(goal, pair[1 - later].segment, None)
            }
            (NodeKind::Pure, None) if goal.translation.is_none() => {
                self.split_by_edge(goal, pair[1 - later].segment, Some(later))
            }
            _ => return Err(self.report_value_mismatch(goal.use_site, goal.get_nodes())),
        }
        Ok(())
    }

    fn is_constant(&self, side: usize, node: &Node) -> bool {
        let operation = self.graphs[side].get_operation(node.payload);
        node.arguments == node.old_values
            && operation.is_some_and(|operation| operation.instruction.is(wavesmith_isa::Traits::MOVE))
    }

    /// Whether two masked values were likely written under one mask.
    fn have_same_mask(&self, values: [Value; 2], pair: [&Node; 2]) -> bool {
        let hash = |side: usize| {
            self.graphs[side].masks[pair[side].mask as usize].map(|dword| self.graphs[side].get_hash(dword))
        };
        pair[BEFORE].half == pair[AFTER].half
            && pair[BEFORE].crosses_lanes == pair[AFTER].crosses_lanes
            && (self.are_counterparts(values) || hash(BEFORE) == hash(AFTER))
    }

    /// One goal for the lanes that `sides` wrote, and one for the rest. Two sides must have equal masks.
    fn split_by_mask(&mut self, goal: Goal, sides: &[usize]) {
        let (mut inside, mut outside) = (goal, goal);
        for &side in sides {
            let (value, lanes) = (goal.values[side], goal.lanes[side]);
            let node = self.graphs[side].get_node(value);
            let written = self.get_written_lanes(side, node);
            let bdd = &mut self.masks[side].bdd;
            inside.values[side] = value.unmasked();
            // What crosses lanes may write any of them, so its operation is compared even if the goal has none.
            inside.lanes[side] =
                if node.crosses_lanes { Lanes::ALL } else { bdd.and(lanes, written).unwrap_or(lanes) };
            outside.values[side] = self.graphs[side].get_old_value(value);
            outside.lanes[side] = bdd.without(lanes, written).unwrap_or(lanes);
        }
        self.goals.extend([outside, inside]);
    }

    /// One goal for each edge into `join`. A value that is not one of its phis dominates it, or is phi-translated.
    fn split_by_edge(&mut self, goal: Goal, join: u32, translated: Option<usize>) {
        for slot in (0..self.product.segments[join as usize].predecessors.len()).rev() {
            let translation =
                translated.map(|side| PhiTranslation { is_after: side == AFTER, join, slot: slot as u32 });
            let mut arriving = Goal { translation, ..goal };
            for side in BOTH.into_iter().filter(|&side| Some(side) != translated) {
                self.cross_edge(&mut arriving, side, join, slot);
            }
            self.goals.push(arriving);
        }
    }

    /// Restates one side of a goal for the end of the segment that leads into `join` by `slot`.
    #[inline]
    fn cross_edge(&mut self, goal: &mut Goal, side: usize, join: u32, slot: usize) {
        let node = self.graphs[side].get_node(goal.values[side]);
        if node.kind == NodeKind::Phi && node.segment == join {
            goal.values[side] = self.graphs[side].get_argument(node, slot);
        }
        if goal.lanes[side] != Lanes::ALL {
            goal.lanes[side] = self.masks[side].before_edge(goal.lanes[side], join, slot);
        }
    }
}
