//! Trace partitioning: the control flow with one copy of a block for each known value of one SGPR.
//!
//! It lacks the paths on which two equality tests of that SGPR, or a constant move and a test, contradict each
//! other. Every path that a wave can take is still there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit};
use wavesmith_isa::{Bitwise, EqualityTest, Operand, Tested, Traits, Unit};

use crate::Prepared;
use crate::dataflow::Graph;

/// How many SGPRs are tried, the most often tested first.
const MAX_REGISTERS: usize = 8;
/// The graph has at most this many nodes for each block.
const MAX_NODES_PER_BLOCK: usize = 32;

/// What is known of the SGPR at the start of a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Unknown,
    Equal(u64),
    NotEqual(u64),
}

/// Another SGPR that contains the SGPR's value ANDed with a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MaskedCopy {
    unit: Unit,
    mask: u64,
}

/// Its nodes are in breadth-first order.
pub(super) struct PartitionedFlow {
    nodes: Vec<(BlockId, Value, Option<MaskedCopy>)>,
    successors: Vec<SmallVec<usize, 2>>,
    entry_count: usize,
}

impl PartitionedFlow {
    /// One graph for each SGPR that branches test for equality more than once.
    pub(super) fn iter_candidates(prepared: &Prepared) -> impl Iterator<Item = PartitionedFlow> {
        let tests: Vec<_> =
            prepared.function.block_ids().map(|block| find_branch_test(prepared, block)).collect();
        let mut counts = BTreeMap::<Unit, usize>::new();
        tests.iter().flatten().for_each(|test| *counts.entry(test.unit).or_default() += 1);
        let mut registers: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 1).collect();
        registers.sort_by_key(|&(_, count)| Reverse(count));
        registers
            .into_iter()
            .take(MAX_REGISTERS)
            .filter_map(move |(unit, _)| PartitionedFlow::new(prepared, &tests, unit))
    }

    fn new(prepared: &Prepared, tests: &[Option<EqualityTest>], unit: Unit) -> Option<PartitionedFlow> {
        let Prepared { function, flow, .. } = prepared;
        let escaping = function.labels.iter().filter(|label| label.escapes).map(|label| label.block);
        let entries = flow.entries().iter().copied().chain(function.preload_entry()).chain(escaping);
        let mut nodes: Vec<_> = entries.map(|block| (block, Value::Unknown, None)).collect();
        let mut node_ids: FxHashMap<_, _> = nodes.iter().copied().zip(0..).collect();
        let (entry_count, mut successors) = (nodes.len(), Vec::new());
        while let Some(&(block, value, copy)) = nodes.get(successors.len()) {
            if nodes.len() > MAX_NODES_PER_BLOCK * function.blocks.len() {
                return None;
            }
            let value = find_exit_value(prepared, block, unit, value);
            let copy = find_exit_copy(prepared, block, unit, copy);
            let known_outcome = match (tests[block.index()], copy, value) {
                (Some(test), Some(copy), Value::Equal(known)) if test.unit == copy.unit => {
                    Some((known & copy.mask == test.constant) == test.is_equal)
                }
                _ => None,
            };
            let test = tests[block.index()].filter(|test| test.unit == unit);
            let edges = flow.successors(block).iter().zip([false, true].into_iter().cycle());
            let edges =
                edges.filter(|&(_, is_taken)| known_outcome.is_none_or(|outcome| outcome == is_taken));
            let targets = edges.filter_map(|(&next, is_taken)| {
                let value =
                    test.map_or(Some(value), |test| assume(value, test.constant, is_taken == test.is_equal))?;
                Some(*node_ids.entry((next, value, copy)).or_insert_with(|| {
                    nodes.push((next, value, copy));
                    nodes.len() - 1
                }))
            });
            successors.push(targets.collect());
        }
        Some(PartitionedFlow { nodes, successors, entry_count })
    }
}

/// The value given the outcome of a comparison with `constant`, or `None` if that outcome is impossible.
fn assume(value: Value, constant: u64, is_equal: bool) -> Option<Value> {
    match value {
        Value::Equal(known) => ((known == constant) == is_equal).then_some(value),
        Value::NotEqual(excluded) if excluded == constant => (!is_equal).then_some(value),
        _ => Some(if is_equal { Value::Equal(constant) } else { Value::NotEqual(constant) }),
    }
}

fn writes_unit(prepared: &Prepared, position: usize, unit: Unit) -> bool {
    let mut writes = prepared.accesses[position].iter().filter(|access| access.mode.writes());
    prepared.code[position].is(Traits::OPAQUE) || writes.any(|access| access.units.overlaps(unit.alone()))
}

fn find_exit_value(prepared: &Prepared, block: BlockId, unit: Unit, entry_value: Value) -> Value {
    let last_write =
        prepared.function.block(block).range().rfind(|&position| writes_unit(prepared, position, unit));
    match last_write.map(|position| &prepared.code[position]) {
        _ if prepared.flow.exit(block) == Exit::Call => Value::Unknown,
        Some(inst) if inst.is_plain_move() && inst.registers().all(|(_, register)| register.count() == 1) => {
            inst.constant(1).map_or(Value::Unknown, Value::Equal)
        }
        Some(_) => Value::Unknown,
        None => entry_value,
    }
}

/// Keeps the first masked copy of `unit` until either register is written.
fn find_exit_copy(
    prepared: &Prepared,
    block: BlockId,
    unit: Unit,
    entry_copy: Option<MaskedCopy>,
) -> Option<MaskedCopy> {
    const AND: Bitwise = Bitwise { table: 0b1000, saves_exec: false };
    let update_copy = |copy: Option<MaskedCopy>, position: usize| {
        let inst = &prepared.code[position];
        let is_kept =
            |copy: &MaskedCopy| ![unit, copy.unit].iter().any(|&unit| writes_unit(prepared, position, unit));
        copy.filter(is_kept).or_else(|| match inst.operands {
            [Operand::Reg(result), Operand::Reg(source), ..]
                if source.units() == unit.alone()
                    && result.units().first != unit
                    && inst.opcode.bitwise() == Some(AND) =>
            {
                Some(MaskedCopy { unit: result.units().first, mask: inst.constant(2)? })
            }
            _ => None,
        })
    };
    let copy = prepared.function.block(block).range().fold(entry_copy, update_copy);
    copy.filter(|_| prepared.flow.exit(block) != Exit::Call)
}

/// The test that holds if the branch at the end of `block` is taken.
fn find_branch_test(prepared: &Prepared, block: BlockId) -> Option<EqualityTest> {
    let branch =
        prepared.block_code(block).last()?.opcode.branch_test().filter(|test| test.tested == Tested::Scc)?;
    let range = prepared.function.block(block).range();
    let position = range.clone().rfind(|&position| writes_unit(prepared, position, Unit::SCC))?;
    let test = prepared.code[position].get_equality_test()?;
    let is_current = !(position..range.end).any(|later| writes_unit(prepared, later, test.unit));
    let is_two_way = prepared.flow.exit(block) == Exit::Local;
    (is_current && is_two_way)
        .then_some(EqualityTest { is_equal: test.is_equal != branch.taken_on_zero, ..test })
}

impl Graph for PartitionedFlow {
    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn iter_entry_nodes(&self) -> impl Iterator<Item = usize> {
        0..self.entry_count
    }

    fn get_block(&self, node: usize) -> BlockId {
        self.nodes[node].0
    }

    fn iter_successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.successors[node].iter().copied()
    }
}
