//! Sets of lanes, as Boolean formulas over the bits that unknown masks have for a lane.
//!
//! Formulas are reduced ordered binary decision diagrams (Bryant, "Graph-Based Algorithms for Boolean Function
//! Manipulation", 1986), so equal sets have equal handles. Every operation has bounded work and returns `None` past
//! that bound.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lanes(u32);

impl Lanes {
    pub(super) const NONE: Lanes = Lanes(0);
    pub(super) const ALL: Lanes = Lanes(1);
}

/// Larger variables are tested first.
pub(super) type Variable = u32;

/// What [`Bdd::rewrite`] does with a variable.
pub(super) enum Rewrite {
    Keep,
    Replace(Lanes),
    /// The result contains the lanes that are in the set for some value of it.
    Some,
    /// The result contains the lanes that are in the set for every value of it.
    Every,
}

const STEPS_PER_OPERATION: u32 = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BddNode {
    variable: Variable,
    when_set: Lanes,
    when_clear: Lanes,
}

pub(super) struct Bdd {
    nodes: Vec<BddNode>,
    handles: FxHashMap<BddNode, Lanes>,
    selections: FxHashMap<[Lanes; 3], Lanes>,
    fuel: u32,
}

impl Bdd {
    pub(super) fn new() -> Bdd {
        let constant = |lanes| BddNode { variable: 0, when_set: lanes, when_clear: lanes };
        Bdd {
            nodes: vec![constant(Lanes::NONE), constant(Lanes::ALL)],
            handles: FxHashMap::default(),
            selections: FxHashMap::default(),
            fuel: 0,
        }
    }

    /// `variable` is above zero.
    pub(super) fn intern_variable(&mut self, variable: Variable) -> Lanes {
        self.intern_node(BddNode { variable, when_set: Lanes::ALL, when_clear: Lanes::NONE })
    }

    /// `inside` where `condition` holds, and `outside` elsewhere.
    pub(super) fn select(&mut self, condition: Lanes, inside: Lanes, outside: Lanes) -> Option<Lanes> {
        self.fuel = STEPS_PER_OPERATION;
        self.select_within_fuel([condition, inside, outside])
    }

    pub(super) fn and(&mut self, left: Lanes, right: Lanes) -> Option<Lanes> {
        self.select(left, right, Lanes::NONE)
    }

    pub(super) fn or(&mut self, left: Lanes, right: Lanes) -> Option<Lanes> {
        self.select(left, Lanes::ALL, right)
    }

    pub(super) fn without(&mut self, lanes: Lanes, removed: Lanes) -> Option<Lanes> {
        self.select(removed, Lanes::NONE, lanes)
    }

    /// False where it cannot be shown.
    pub(super) fn is_within(&mut self, inner: Lanes, outer: Lanes) -> bool {
        inner == outer || self.without(inner, outer) == Some(Lanes::NONE)
    }

    /// Applies `rule` to all variables from `lowest` up, at once.
    pub(super) fn rewrite(
        &mut self,
        lanes: Lanes,
        lowest: Variable,
        rule: &impl Fn(Variable) -> Rewrite,
    ) -> Option<Lanes> {
        self.fuel = STEPS_PER_OPERATION;
        self.rewrite_within_fuel(lanes, lowest.max(1), rule)
    }

    fn rewrite_within_fuel(
        &mut self,
        lanes: Lanes,
        lowest: Variable,
        rule: &impl Fn(Variable) -> Rewrite,
    ) -> Option<Lanes> {
        let node = self.nodes[lanes.0 as usize];
        if node.variable < lowest {
            return Some(lanes);
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let when_set = self.rewrite_within_fuel(node.when_set, lowest, rule)?;
        let when_clear = self.rewrite_within_fuel(node.when_clear, lowest, rule)?;
        let selection = match rule(node.variable) {
            Rewrite::Keep => [self.intern_variable(node.variable), when_set, when_clear],
            Rewrite::Replace(condition) => [condition, when_set, when_clear],
            Rewrite::Some => [when_set, Lanes::ALL, when_clear],
            Rewrite::Every => [when_set, when_clear, Lanes::NONE],
        };
        self.select_within_fuel(selection)
    }

    fn select_within_fuel(&mut self, [condition, inside, outside]: [Lanes; 3]) -> Option<Lanes> {
        let inside = if inside == condition { Lanes::ALL } else { inside };
        let outside = if outside == condition { Lanes::NONE } else { outside };
        let selection = [condition, inside, outside];
        match selection {
            [Lanes::ALL, _, _] => return Some(inside),
            [Lanes::NONE, _, _] => return Some(outside),
            [_, Lanes::ALL, Lanes::NONE] => return Some(condition),
            _ if inside == outside => return Some(inside),
            _ => {}
        }
        if let Some(&known) = self.selections.get(&selection) {
            return Some(known);
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let nodes = selection.map(|lanes| (lanes, self.nodes[lanes.0 as usize]));
        let variable = nodes.iter().map(|(_, node)| node.variable).max()?;
        let cofactor = |pick: fn(BddNode) -> Lanes| {
            nodes.map(|(lanes, node)| if node.variable == variable { pick(node) } else { lanes })
        };
        let when_set = self.select_within_fuel(cofactor(|node| node.when_set))?;
        let when_clear = self.select_within_fuel(cofactor(|node| node.when_clear))?;
        let lanes = self.intern_node(BddNode { variable, when_set, when_clear });
        self.selections.insert(selection, lanes);
        Some(lanes)
    }

    fn intern_node(&mut self, node: BddNode) -> Lanes {
        if node.when_set == node.when_clear {
            return node.when_set;
        }
        *self.handles.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Lanes(self.nodes.len() as u32 - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_arms_partition_the_outer_mask() {
        let mut bdd = Bdd::new();
        let [outer, condition] = [1, 2].map(|variable| bdd.intern_variable(variable));
        let then = bdd.and(outer, condition).unwrap();
        let otherwise = bdd.without(outer, then).unwrap();
        assert_eq!(bdd.or(then, otherwise), Some(outer));
        assert_eq!(bdd.and(then, otherwise), Some(Lanes::NONE));
        assert!(bdd.is_within(then, outer) && !bdd.is_within(outer, then));
        assert_eq!(bdd.rewrite(then, 2, &|_| Rewrite::Some), Some(outer));
        assert_eq!(bdd.rewrite(then, 2, &|_| Rewrite::Every), Some(Lanes::NONE));
    }
}
