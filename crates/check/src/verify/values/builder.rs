//! SSA construction: builds a function's value graph by renaming in a preorder walk of the dominator tree (Cytron et
//! al., "Efficiently Computing Static Single Assignment Form and the Control Dependence Graph", 1991).

use smallvec::SmallVec;
use wavesmith_ir::AccessTable;
use wavesmith_isa::{Half, Tested, Traits, Unit, WaveSize};

use super::ProofScope;
use super::dominance::Dominance;
use super::graph::{Graph, Node, NodeKind, SegmentSpan, Value};
use super::locations::Locations;
use crate::verify::effect::EffectClass;
use crate::verify::operation::{Operation, mix_hash};
use crate::verify::product::Product;
use crate::verify::storage::Transfer;

pub(super) fn build_graph<'a>(
    product: &'a Product,
    side: usize,
    dominance: &Dominance,
    locations: &Locations,
    scope: ProofScope,
) -> Graph<'a> {
    let size = product.sides[side].code.len();
    let mut graph = Graph {
        side: &product.sides[side],
        nodes: Vec::with_capacity(size + locations.phis[side].count() + 64),
        arguments: Vec::with_capacity(locations.phis[side].argument_count() + 6 * size),
        masks: Vec::new(),
        spans: vec![SegmentSpan::default(); product.segments.len()],
        effects: vec![0; product.effects[side].len()],
        exits: Vec::new(),
        halves: Vec::new(),
        half_accesses: AccessTable::with_capacity(0),
    };
    graph.arguments.resize(locations.phis[side].argument_count(), Value::default());
    let mut builder = Builder {
        product,
        side,
        locations,
        graph,
        segment: 0,
        current: vec![Value::default(); product.storage().location_count()],
        saved_in: vec![u32::MAX; product.storage().location_count()],
        saved: Vec::new(),
    };
    let mut open: Vec<(u32, usize)> = Vec::new();
    for &segment in &dominance.preorder {
        while let Some((_, checkpoint)) = open.pop_if(|(above, _)| !dominance.dominates(*above, segment)) {
            for (location, value) in builder.saved.drain(checkpoint..).rev() {
                builder.current[location as usize] = value;
            }
        }
        let checkpoint = builder.saved.len();
        open.push((segment, checkpoint));
        builder.add_segment(segment);
        if scope == ProofScope::Segment && !product.segments[segment as usize].successors.is_empty() {
            let Graph { exits, spans, .. } = &mut builder.graph;
            let (span, first) = (&mut spans[segment as usize], exits.len());
            exits.extend(
                builder.saved[checkpoint..]
                    .iter()
                    .map(|&(location, _)| (location, builder.current[location as usize])),
            );
            exits[first..].sort_unstable_by_key(|&(location, _)| location);
            (span.first_exit, span.end_exit) = (first as u32, exits.len() as u32);
        }
    }
    builder.graph
}

struct Builder<'a, 'b> {
    product: &'a Product<'a>,
    side: usize,
    locations: &'b Locations,
    graph: Graph<'a>,
    segment: u32,
    /// By location.
    current: Vec<Value>,
    /// By location: the last segment that put its earlier value in `saved`.
    saved_in: Vec<u32>,
    saved: Vec<(u32, Value)>,
}

impl<'a> Builder<'a, '_> {
    fn add_segment(&mut self, index: u32) {
        let (product, side) = (self.product, self.side);
        let segment = &product.segments[index as usize];
        self.segment = index;
        let first_node = self.graph.nodes.len() as u32;
        if index == 0 {
            self.add_inputs(&self.locations.used, None, 0);
            self.intern_mask();
        }
        self.add_phis(segment.predecessors.len());
        let mut effects = segment.get_effects(side).peekable();
        let mut tests_mask = false;
        for position in product.iter_operations(segment, side) {
            let operation = Operation::new(&product.sides[side], position);
            let effect =
                effects.next_if(|&effect| product.effects[side][effect].position as usize == position);
            match effect {
                Some(effect) => {
                    tests_mask = product.effects[side][effect].class == EffectClass::Terminator
                        && operation
                            .instruction
                            .opcode
                            .branch_test()
                            .is_some_and(|test| test.tested == Tested::Exec);
                    self.add_effect(effect, Some(operation));
                }
                None if operation.instruction.is(Traits::DUAL) => self.add_dual(operation),
                None => {
                    let results = self.evaluate(operation, position as u32);
                    self.assign(operation, results);
                }
            }
        }
        effects.for_each(|end_of_code| self.add_effect(end_of_code, None));
        for to in &segment.successors {
            let predecessor_count = product.segments[to.segment as usize].predecessors.len();
            let (locations, first) = self.locations.phis[self.side].get_segment_phis(to.segment);
            for (rank, &location) in locations.iter().enumerate() {
                self.graph.arguments[first + rank * predecessor_count + to.slot as usize] =
                    self.current[location as usize];
            }
        }
        let end_node = self.graph.nodes.len() as u32;
        self.graph.spans[index as usize] = SegmentSpan {
            first_node,
            end_node,
            last_mask: self.intern_mask(),
            tests_mask,
            ..SegmentSpan::default()
        };
    }

    fn add_phis(&mut self, predecessor_count: usize) {
        let (locations, first) = self.locations.phis[self.side].get_segment_phis(self.segment);
        for (rank, &location) in locations.iter().enumerate() {
            let arguments = first + rank * predecessor_count;
            // The first predecessor is a forward one, so it has run.
            let hash = self.graph.get_hash(self.graph.arguments[arguments]);
            let node = self.add_node(Node {
                arguments: arguments as u32,
                ..self.create_node(NodeKind::Phi, location, hash)
            });
            self.set(location as usize, Value::new(node, 0));
        }
    }

    fn add_effect(&mut self, effect: usize, operation: Option<Operation>) {
        let (kind, details) = (NodeKind::Effect(effect as u32), &self.product.effects[self.side][effect]);
        let node = match operation {
            Some(operation) => self.compute(operation, details.position, kind),
            None => self.add_node(self.create_node(kind, details.position, 0)),
        };
        self.graph.effects[effect] = node as u32;
        if details.is_opaque {
            // All that it may read replaces its old values.
            self.graph.arguments.truncate(self.graph.nodes[node].old_values as usize);
            self.graph
                .arguments
                .extend(self.locations.exposed.iter().map(|&location| self.current[location as usize]));
            let exec = [Unit::EXEC_LO, Unit::EXEC_HI].map(|unit| (unit.index(), self.current[unit.index()]));
            self.add_inputs(&self.locations.exposed, Some(effect as u32), self.graph.nodes[node].hash);
            if operation.is_some_and(|operation| operation.preserves_exec()) {
                exec.into_iter().for_each(|(location, value)| self.set(location, value));
            }
        } else if let Some(operation) = operation {
            self.assign(operation, Results::Of(node));
        }
    }

    /// Both halves read their sources before either writes.
    fn add_dual(&mut self, dual: Operation) {
        let target = dual.side.function.target;
        let halves = dual.instruction.dual_halves().expect("a dual instruction has halves");
        let accesses = halves.each_ref().map(|half| {
            let mut accesses = SmallVec::<_, 8>::new();
            half.for_each_access(target, |access| accesses.push(access));
            accesses
        });
        let operation =
            |half: usize| Operation { instruction: &halves[half], accesses: &accesses[half], ..dual };
        let results = [0, 1].map(|half| {
            self.graph.halves.push((halves[half], dual.position as u32));
            self.graph.half_accesses.push(&halves[half], target);
            self.evaluate(operation(half), (dual.side.code.len() + self.graph.halves.len()) as u32)
        });
        for (half, results) in results.into_iter().enumerate() {
            self.assign(operation(half), results);
        }
    }

    #[inline]
    fn evaluate(&mut self, operation: Operation, payload: u32) -> Results {
        let storage = self.product.storage();
        let Some(transfer) = storage.match_transfer(self.side, operation.instruction, operation.accesses)
        else {
            return Results::Of(self.compute(operation, payload, NodeKind::Pure));
        };
        let mut values = [Value::default(); 4];
        for (dword, value) in values[..transfer.count].iter_mut().enumerate() {
            *value = self.current[transfer.from + dword];
            if transfer.is_masked && transfer.to != transfer.from {
                *value = self.add_masked_copy(*value, transfer.to + dword, payload);
            }
        }
        Results::Copied(transfer, values)
    }

    fn add_masked_copy(&mut self, mut source: Value, to: usize, payload: u32) -> Value {
        let mask = self.intern_mask();
        let origin = self.graph.get_node(source);
        if origin.kind == NodeKind::Copy && origin.mask == mask {
            source = self.graph.get_argument(origin, 0);
        }
        let template = self.create_node(NodeKind::Copy, payload, self.graph.get_hash(source));
        let node = self.add_node(Node { mask, old_values: template.arguments + 1, ..template });
        let old = self.get_value_outside(to, mask, Half::Both);
        self.graph.arguments.extend([source, old]);
        Value::new(node, 0).masked()
    }

    fn compute(&mut self, operation: Operation, payload: u32, kind: NodeKind) -> usize {
        let mut node =
            Node { crosses_lanes: operation.crosses_lanes(), ..self.create_node(kind, payload, 0) };
        let mut hash = operation.get_hash();
        for access in operation.accesses {
            if operation.is_argument(access) {
                let values = &self.current[access.units.indices()];
                // Tied matrix instructions are paired like accesses, and may differ in one register of a tuple.
                let is_tied = kind != NodeKind::Pure && operation.instruction.is(Traits::MATRIX);
                for &value in if is_tied { values } else { &values[..1] } {
                    hash = hash.wrapping_add(mix_hash(self.graph.get_hash(value)));
                }
                match values {
                    &[value] => self.graph.arguments.push(value),
                    _ => self.graph.arguments.extend_from_slice(values),
                }
            } else if operation.is_mask(access) {
                node.mask = self.intern_mask();
            } else if operation.writes_half(access) {
                node.half = access.half;
            }
        }
        node.hash = mix_hash(hash);
        node.old_values = self.graph.arguments.len() as u32;
        if node.mask != Node::UNMASKED {
            for access in operation.accesses.iter().filter(|access| access.mode.writes()) {
                for location in access.units.indices() {
                    let old = self.get_value_outside(location, node.mask, node.half);
                    self.graph.arguments.push(old);
                }
            }
        }
        self.add_node(node)
    }

    /// What `location` holds outside the lanes of a write. This skips a write to the same lanes, so that a run of
    /// them makes no chain.
    #[inline]
    fn get_value_outside(&self, location: usize, mask: u32, half: Half) -> Value {
        let value = self.current[location];
        let node = self.graph.get_node(value);
        let is_hidden = value.is_masked()
            && node.mask == mask
            && !node.crosses_lanes
            && (half == Half::Both || half == node.half);
        if is_hidden { self.graph.get_old_value(value) } else { value }
    }

    #[inline]
    fn assign(&mut self, operation: Operation, results: Results) {
        let node = match results {
            Results::Of(node) => node,
            Results::Copied(transfer, values) => {
                return (0..transfer.count).for_each(|dword| self.set(transfer.to + dword, values[dword]));
            }
        };
        let (has_mask, mut result) = (self.graph.nodes[node].mask != Node::UNMASKED, 0);
        for access in operation.accesses.iter().filter(|access| access.mode.writes()) {
            let is_masked = has_mask && access.units.first.is_vector();
            for location in access.units.indices() {
                let value = Value::new(node, result);
                self.set(location, if is_masked { value.masked() } else { value });
                result += 1;
            }
        }
        debug_assert!(result <= Value::RESULTS_PER_NODE);
    }

    fn add_inputs(&mut self, locations: &[u32], effect: Option<u32>, hash: u32) {
        let width = Value::RESULTS_PER_NODE as u32;
        for locations in locations.chunk_by(|left, right| left / width == right / width) {
            let first = locations[0] / width * width;
            let node = self.add_node(self.create_node(
                NodeKind::Input(effect),
                first,
                mix_hash(hash.wrapping_add(first + 1)),
            ));
            for &location in locations {
                self.set(location as usize, Value::new(node, (location % width) as usize));
            }
        }
    }

    /// The current EXEC, as an index into the graph's masks.
    #[inline]
    fn intern_mask(&mut self) -> u32 {
        let high = match self.graph.side.function.target.wave {
            WaveSize::Wave32 => Unit::EXEC_LO,
            WaveSize::Wave64 => Unit::EXEC_HI,
        };
        let dwords = [self.current[Unit::EXEC_LO.index()], self.current[high.index()]];
        if self.graph.masks.last() != Some(&dwords) {
            self.graph.masks.push(dwords);
        }
        self.graph.masks.len() as u32 - 1
    }

    #[inline]
    fn set(&mut self, location: usize, value: Value) {
        let earlier = std::mem::replace(&mut self.current[location], value);
        if std::mem::replace(&mut self.saved_in[location], self.segment) != self.segment {
            self.saved.push((location as u32, earlier));
        }
    }

    fn create_node(&self, kind: NodeKind, payload: u32, hash: u32) -> Node {
        let arguments = self.graph.arguments.len() as u32;
        Node {
            kind,
            half: Half::Both,
            crosses_lanes: false,
            segment: self.segment,
            payload,
            arguments,
            old_values: arguments,
            mask: Node::UNMASKED,
            hash,
        }
    }

    fn add_node(&mut self, node: Node) -> usize {
        self.graph.nodes.push(node);
        self.graph.nodes.len() - 1
    }
}

/// What an instruction puts in the registers that it writes.
#[derive(Clone, Copy)]
enum Results {
    Of(usize),
    Copied(Transfer, [Value; 4]),
}
