//! EXEC analysis by abstract interpretation: lower and upper bounds on the lanes of each EXEC value of one function.
//!
//! Each dword that reaches EXEC gets a Boolean formula for its bit of any one lane. The formula's variables are the
//! bits of values that dominate it, so it is valid wherever the value is in scope. Bounds at loop headers are
//! assumed optimistically, and widened until they are inductive.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_isa::{Access, Half, Operand, Role, Traits, Unit, WaveSize};

use super::bdd::{Bdd, Lanes, Rewrite, Variable};
use super::dominance::Dominance;
use super::graph::{Graph, Node, NodeKind, Value};
use crate::verify::operation::Operation;
use crate::verify::product::{Edge, Product};

/// Holds for the upper 32 lanes of a wave64.
const UPPER_LANES: Variable = u32::MAX - 1;
/// Holds for the high half of each register, which is tracked like a lane of its own.
const HIGH_HALF: Variable = u32::MAX;
/// How often the assumptions about loops are revised before all of them are dropped.
const MAX_ITERATIONS: usize = 12;

pub(super) struct Masks<'a> {
    product: &'a Product<'a>,
    graph: &'a Graph<'a>,
    pub bdd: Bdd,
    dwords: FxHashMap<Value, Lanes>,
    /// By the graph's masks.
    lanes: Vec<Lanes>,
    /// The last set that was cut in two, with its low and its high halves.
    last_halved: [Lanes; 3],
}

/// The sets that a value is known to lie between.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bounds {
    lower: Lanes,
    upper: Lanes,
}

const UNKNOWN: Bounds = Bounds { lower: Lanes::NONE, upper: Lanes::ALL };

/// How one dword of a mask is computed.
enum MaskExpression {
    Unknown,
    Same(Value),
    /// A comparison, which sets bits for active lanes only.
    Within(Value),
    Logic {
        table: u8,
        inputs: [Input; 2],
    },
    /// Whether the bounds that hold on entry are taken to hold around loops too.
    Phi {
        keeps_lower: bool,
        growth: Growth,
        /// The dword of EXEC that it reaches.
        dword: usize,
    },
}

/// Which lanes a mask may gain around a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Growth {
    None,
    /// Those that entered the loop, as the mask of the lanes that have left it does.
    Entering,
    Any,
}

#[derive(Clone, Copy)]
enum Input {
    Value(Value),
    Constant(Bounds),
}

impl<'a> Masks<'a> {
    /// With `is_whole_wave`, EXEC contains every lane on entry.
    pub(super) fn new(
        product: &'a Product,
        graph: &'a Graph,
        dominance: &Dominance,
        is_whole_wave: bool,
    ) -> Masks<'a> {
        let mut masks = Masks {
            product,
            graph,
            bdd: Bdd::new(),
            dwords: FxHashMap::default(),
            lanes: Vec::new(),
            last_halved: [Lanes::NONE; 3],
        };
        let mut expressions = masks.collect_expressions();
        for (_, expression) in
            expressions.iter_mut().filter(|(value, _)| is_whole_wave && graph.masks[0].contains(value))
        {
            *expression = MaskExpression::Logic { table: 0b1111, inputs: [Input::Constant(UNKNOWN); 2] };
        }
        let mut round = 0;
        while !masks.evaluate(&mut expressions, dominance, round == MAX_ITERATIONS) {
            round += 1;
        }
        let upper = masks.bdd.intern_variable(UPPER_LANES);
        for dwords in &graph.masks {
            // The two dwords never share the variable at the top, so this takes one step.
            let lanes = masks.bdd.select(upper, masks.dwords[&dwords[1]], masks.dwords[&dwords[0]]);
            masks.lanes.push(lanes.expect("selecting by the first variable needs no search"));
        }
        masks
    }

    /// The lanes of EXEC on entry.
    pub(super) fn on_entry(&self) -> Lanes {
        self.lanes[0]
    }

    /// The lanes of EXEC at the end of a segment.
    pub(super) fn on_exit(&self, segment: usize) -> Lanes {
        self.lanes[self.graph.spans[segment].last_mask as usize]
    }

    /// The VGPRs that hold SGPR spills, if no other is ever written in a lane that was inactive on entry. Only
    /// `v_writelane` and `v_readlane` access these.
    pub(super) fn find_spill_vgprs_if_confined(&mut self) -> Option<FxHashSet<Unit>> {
        let graph = self.graph;
        let mut spill_vgprs = FxHashSet::default();
        for node in &graph.nodes {
            match node.kind {
                NodeKind::Input(Some(_)) => return None,
                NodeKind::Pure if node.crosses_lanes && node.mask == Node::UNMASKED => {
                    let Some(operation) = graph.get_operation(node.payload) else { continue };
                    let is_vector_write =
                        |access: &&Access| access.mode.writes() && access.units.first.is_vector();
                    for access in operation.accesses.iter().filter(is_vector_write) {
                        if !operation.instruction.is(Traits::LANE_SELECT) {
                            return None;
                        }
                        spill_vgprs.insert(access.units.first);
                    }
                }
                _ => {}
            }
        }
        let is_other_use = |operation: Operation| {
            !operation.instruction.is(Traits::LANE_SELECT) && operation.accesses_any(&spill_vgprs)
        };
        let mut operations = (0..graph.side.code.len()).map(|position| Operation::new(graph.side, position));
        let is_confined = self.lanes.iter().all(|&lanes| self.bdd.is_within(lanes, self.lanes[0]))
            && !operations.any(is_other_use);
        is_confined.then_some(spill_vgprs)
    }

    /// Whether a matrix instruction may run under the EXEC of the entry, which then has every lane. Where paths
    /// meet, the others may have set more.
    pub(super) fn needs_whole_waves(&mut self) -> bool {
        let graph = self.graph;
        let is_matrix = |node: &&Node| {
            matches!(node.kind, NodeKind::Pure | NodeKind::Effect(_))
                && graph
                    .get_operation(node.payload)
                    .is_some_and(|operation| operation.instruction.is(Traits::MATRIX))
        };
        graph.nodes.iter().filter(is_matrix).any(|node| {
            let active = self.get_active_lanes(node);
            active != Lanes::ALL && self.bdd.is_within(self.lanes[0], active)
        })
    }

    #[inline]
    pub(super) fn get_active_lanes(&self, node: &Node) -> Lanes {
        self.lanes.get(node.mask as usize).copied().unwrap_or(Lanes::ALL)
    }

    /// `lanes`, which hold whole registers, cut down to one half.
    #[inline]
    pub(super) fn restrict_to_half(&mut self, lanes: Lanes, half: Half) -> Lanes {
        if half == Half::Both {
            return lanes;
        }
        if self.last_halved[0] != lanes {
            let is_high = self.bdd.intern_variable(HIGH_HALF);
            let [low, high] = [[Lanes::NONE, lanes], [lanes, Lanes::NONE]].map(|[high, low]| {
                self.bdd.select(is_high, high, low).expect("selecting by the first variable needs no search")
            });
            self.last_halved = [lanes, low, high];
        }
        self.last_halved[1 + usize::from(half == Half::High)]
    }

    /// At least the lanes that `lanes` comes to, for a wave that enters `join` by the edge in `slot`, in terms of
    /// values that are in scope on that edge.
    pub(super) fn before_edge(&mut self, lanes: Lanes, join: u32, slot: usize) -> Lanes {
        let (graph, dwords) = (self.graph, &self.dwords);
        let rule = |variable| match get_value(variable) {
            None => Rewrite::Keep,
            Some(value) => match graph.get_node(value) {
                node if node.kind == NodeKind::Phi && node.segment == join => {
                    Rewrite::Replace(dwords[&graph.get_argument(node, slot)])
                }
                _ => Rewrite::Some,
            },
        };
        let lowest = first_variable(graph.spans[join as usize].first_node);
        let lanes = self.bdd.rewrite(lanes, lowest, &rule).unwrap_or(Lanes::ALL);
        let Edge { segment, slot: successor_index } = self.product.segments[join as usize].predecessors[slot];
        let span = graph.spans[segment as usize];
        let empty = if span.tests_mask && successor_index == 0 {
            self.on_exit(segment as usize)
        } else {
            Lanes::NONE
        };
        self.bdd.without(lanes, empty).unwrap_or(lanes)
    }

    /// At least `lanes`, in terms of the values that exist by the end of `segment`.
    pub(super) fn project_to_segment(&mut self, lanes: Lanes, segment: u32) -> Lanes {
        let lowest = first_variable(self.graph.spans[segment as usize].end_node);
        let rule = |variable| if get_value(variable).is_some() { Rewrite::Some } else { Rewrite::Keep };
        self.bdd.rewrite(lanes, lowest, &rule).unwrap_or(lanes)
    }

    /// The expressions of all values that reach EXEC, each after its inputs except around loops.
    fn collect_expressions(&self) -> Vec<(Value, MaskExpression)> {
        let mut worklist: Vec<(Value, usize)> =
            self.graph.masks.iter().flat_map(|dwords| dwords.iter().copied().zip(0..)).collect();
        let mut seen = FxHashSet::default();
        let mut expressions = Vec::new();
        while let Some((value, dword)) = worklist.pop() {
            if !seen.insert(value) {
                continue;
            }
            let expression = self.build_expression(value, dword);
            match expression {
                MaskExpression::Unknown => {}
                MaskExpression::Same(input) | MaskExpression::Within(input) => worklist.push((input, dword)),
                MaskExpression::Logic { inputs, .. } => {
                    worklist.extend(inputs.iter().filter_map(|input| match input {
                        Input::Value(value) => Some((*value, dword)),
                        Input::Constant(_) => None,
                    }))
                }
                MaskExpression::Phi { .. } => {
                    worklist.extend(self.iter_incoming(value).map(|(_, arriving)| (arriving, dword)))
                }
            }
            expressions.push((value, expression));
        }
        expressions.sort_unstable_by_key(|(value, _)| *value);
        expressions
    }

    fn build_expression(&self, value: Value, dword: usize) -> MaskExpression {
        let node = self.graph.get_node(value);
        let operation = match node.kind {
            NodeKind::Phi => return MaskExpression::Phi { keeps_lower: true, growth: Growth::None, dword },
            NodeKind::Pure => self.graph.get_operation(node.payload),
            _ => None,
        };
        operation
            .and_then(|operation| self.match_mask_operation(operation, node, value))
            .unwrap_or(MaskExpression::Unknown)
    }

    fn match_mask_operation(
        &self,
        operation: Operation,
        node: &Node,
        value: Value,
    ) -> Option<MaskExpression> {
        let written = operation.accesses.iter().filter(|access| access.mode.writes());
        let mut results = written
            .clone()
            .flat_map(|access| (0..access.units.count.into()).map(move |dword| (access, dword)));
        let (destination, dword) = results.nth(value.result())?;
        let instruction = operation.instruction;
        if instruction.is(Traits::VALU) {
            let dwords = if operation.side.function.target.wave == WaveSize::Wave64 { 2 } else { 1 };
            let is_comparison = !instruction.is(Traits::TRANS)
                && !operation.crosses_lanes()
                && written
                    .clone()
                    .all(|access| !access.units.first.is_vector() && access.units.count == dwords);
            let mask = self.graph.masks.get(node.mask as usize)?;
            return is_comparison.then(|| MaskExpression::Within(mask[dword]));
        }
        let logic = instruction.opcode.bitwise().filter(|_| destination.units.first != Unit::SCC)?;
        let is_exec = destination.role == Role::Implicit;
        let dword =
            if is_exec { destination.units.first.index() + dword - Unit::EXEC_LO.index() } else { dword };
        let argument = |role: Role| {
            let arguments = operation.accesses.iter().filter(|access| operation.is_argument(access));
            let roles = arguments.flat_map(|access| access.units.iter().map(|_| access.role)).enumerate();
            let (index, _) = roles.filter(|&(_, own)| own == role).nth(dword)?;
            Some(self.graph.get_argument(node, index))
        };
        let source = |role: Role| {
            let index = instruction.opcode.operands().iter().position(|spec| spec.role == role)?;
            let bounds = match instruction.operands[index] {
                Operand::Reg(_) => return argument(role).map(Input::Value),
                Operand::Inline(_) => {
                    match instruction.constant(index).map(|bits| (bits >> (32 * dword)) as u32) {
                        Some(0) => Bounds { lower: Lanes::NONE, upper: Lanes::NONE },
                        Some(u32::MAX) => Bounds { lower: Lanes::ALL, upper: Lanes::ALL },
                        _ => UNKNOWN,
                    }
                }
                _ => UNKNOWN,
            };
            Some(Input::Constant(bounds))
        };
        let first = source(Role::Src0)?;
        let second = if logic.saves_exec {
            let exec = argument(Role::Implicit)?;
            if !is_exec {
                return Some(MaskExpression::Same(exec));
            }
            Input::Value(exec)
        } else if instruction.opcode.operands().iter().any(|spec| spec.role == Role::Src1) {
            source(Role::Src1)?
        } else {
            first
        };
        Some(MaskExpression::Logic { table: logic.table, inputs: [first, second] })
    }

    /// The values that reach a phi, and whether each comes around a loop.
    fn iter_incoming(&self, phi: Value) -> impl Iterator<Item = (bool, Value)> + use<'a> {
        let (graph, node) = (self.graph, self.graph.get_node(phi));
        let edges = self.product.segments[node.segment as usize].predecessors.iter().enumerate();
        edges.map(move |(slot, from)| (from.segment >= node.segment, graph.get_argument(node, slot)))
    }

    /// Gives every value a formula, and returns whether the assumptions about loops held. It drops those that
    /// failed, or with `is_last` makes none.
    fn evaluate(
        &mut self,
        expressions: &mut [(Value, MaskExpression)],
        dominance: &Dominance,
        is_last: bool,
    ) -> bool {
        let mut assumptions = Vec::new();
        for (index, (value, expression)) in expressions.iter().enumerate() {
            let bounds = match *expression {
                MaskExpression::Unknown => None,
                MaskExpression::Same(input) => Some(self.get_bounds(Input::Value(input))),
                MaskExpression::Within(mask) => Some(Bounds { upper: self.dwords[&mask], ..UNKNOWN }),
                MaskExpression::Logic { table, inputs } => self.evaluate_logic(table, inputs),
                MaskExpression::Phi { keeps_lower, growth, dword } => {
                    let is_loop = self.iter_incoming(*value).any(|(is_back, _)| is_back);
                    let mut bounds = self.bounds_on_entry(*value, dominance).unwrap_or(UNKNOWN);
                    if is_loop {
                        bounds.lower = if keeps_lower && !is_last { bounds.lower } else { Lanes::NONE };
                        bounds.upper = match if is_last { Growth::Any } else { growth } {
                            Growth::None => bounds.upper,
                            Growth::Any => Lanes::ALL,
                            Growth::Entering => self
                                .with_entering_lanes(bounds.upper, *value, dword, dominance)
                                .unwrap_or(Lanes::ALL),
                        };
                        assumptions.push((index, bounds));
                    }
                    Some(bounds)
                }
            };
            let own = self.bdd.intern_variable(get_variable(*value));
            let lanes = bounds.and_then(|bounds| self.bdd.select(own, bounds.upper, bounds.lower));
            self.dwords.insert(*value, lanes.unwrap_or(own));
        }
        let mut are_all_valid = true;
        for (index, bounds) in assumptions {
            let (value, MaskExpression::Phi { keeps_lower, growth, .. }) = &mut expressions[index] else {
                continue;
            };
            let wider = if *growth == Growth::None { Growth::Entering } else { Growth::Any };
            for (_, arriving) in self.iter_incoming(*value).filter(|&(is_back, _)| is_back) {
                let arriving = self.dwords[&arriving];
                let is_lower_valid = self.bdd.is_within(bounds.lower, arriving);
                let is_upper_valid = self.bdd.is_within(arriving, bounds.upper);
                *keeps_lower &= is_lower_valid;
                if !is_upper_valid {
                    *growth = wider;
                }
                are_all_valid &= is_lower_valid && is_upper_valid;
            }
        }
        are_all_valid
    }

    fn with_entering_lanes(
        &mut self,
        lanes: Lanes,
        phi: Value,
        dword: usize,
        dominance: &Dominance,
    ) -> Option<Lanes> {
        let (graph, join) = (self.graph, self.graph.get_node(phi).segment);
        let forward_edges =
            self.product.segments[join as usize].predecessors.iter().filter(|from| from.segment < join);
        let masks = forward_edges
            .map(|from| graph.masks[graph.spans[from.segment as usize].last_mask as usize][dword]);
        let entering = self.bounds_above(join, masks, dominance)?.upper;
        self.bdd.or(lanes, entering)
    }

    fn get_bounds(&self, input: Input) -> Bounds {
        match input {
            Input::Value(value) => Bounds { lower: self.dwords[&value], upper: self.dwords[&value] },
            Input::Constant(bounds) => bounds,
        }
    }

    fn evaluate_logic(&mut self, table: u8, inputs: [Input; 2]) -> Option<Bounds> {
        let [first, second] = inputs.map(|input| self.get_bounds(input));
        let entry = |row: u8| if table >> row & 1 == 1 { Lanes::ALL } else { Lanes::NONE };
        let mut result = Bounds { lower: Lanes::ALL, upper: Lanes::NONE };
        for first in [first.lower, first.upper] {
            for second in [second.lower, second.upper] {
                let when_set = self.bdd.select(second, entry(3), entry(2))?;
                let when_clear = self.bdd.select(second, entry(1), entry(0))?;
                let lanes = self.bdd.select(first, when_set, when_clear)?;
                result.lower = self.bdd.and(result.lower, lanes)?;
                result.upper = self.bdd.or(result.upper, lanes)?;
            }
        }
        Some(result)
    }

    /// The bounds of a phi over its forward edges.
    fn bounds_on_entry(&mut self, phi: Value, dominance: &Dominance) -> Option<Bounds> {
        let forward = self.iter_incoming(phi).filter(|&(is_back, _)| !is_back).map(|(_, arriving)| arriving);
        self.bounds_above(self.graph.get_node(phi).segment, forward, dominance)
    }

    /// The bounds of all of `values`, in terms of those that dominate `join`.
    fn bounds_above(
        &mut self,
        join: u32,
        values: impl Iterator<Item = Value>,
        dominance: &Dominance,
    ) -> Option<Bounds> {
        let above = dominance.parents[join as usize];
        let lowest = first_variable(self.graph.spans[above as usize].end_node);
        let mut bounds = Bounds { lower: Lanes::ALL, upper: Lanes::NONE };
        for arriving in values {
            let lower = self.bdd.rewrite(self.dwords[&arriving], lowest, &|_| Rewrite::Every)?;
            let upper = self.bdd.rewrite(self.dwords[&arriving], lowest, &|_| Rewrite::Some)?;
            bounds.lower = self.bdd.and(bounds.lower, lower)?;
            bounds.upper = self.bdd.or(bounds.upper, upper)?;
        }
        Some(bounds)
    }
}

fn get_variable(value: Value) -> Variable {
    value.0 + 1
}

fn first_variable(node: u32) -> Variable {
    get_variable(Value::new(node as usize, 0))
}

fn get_value(variable: Variable) -> Option<Value> {
    (variable < UPPER_LANES).then(|| Value(variable - 1))
}
