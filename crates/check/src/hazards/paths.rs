//! Trace partitioning: a context-sensitive control-flow graph without some infeasible paths (Mauborgne and Rival,
//! "Trace Partitioning in Abstract Interpretation Based Static Analyzers", ESOP 2005).
//!
//! A block appears once for each return site of a subroutine, and for each known outcome of a scalar comparison that
//! a later branch repeats. Every feasible path is preserved.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit};
use wavesmith_isa::{Instruction, Role, Tested, Traits, Unit};

use crate::Prepared;
use crate::dataflow::Graph;

/// Past this many copies of a block, further ones know no outcomes.
const MAX_COPIES: u32 = 4;
const MAX_FACTS: usize = 2;
/// How many blocks ahead a comparison must be repeated for its outcome to be worth keeping.
const MAX_REPEAT_DISTANCE: usize = 64;
/// How many times its own size the copies of a function may add up to.
const MAX_GROWTH: usize = 128;

/// Its nodes are in reverse postorder.
pub(super) struct PartitionedCfg {
    nodes: Vec<Node>,
    entries: Vec<usize>,
}

struct Node {
    block: BlockId,
    successors: SmallVec<u32, 2>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Context {
    /// Where the subroutines that are running return to, the innermost last.
    returns: SmallVec<BlockId, 2>,
    /// Comparisons, by number, and the SCC that each gave.
    facts: SmallVec<(u32, bool), MAX_FACTS>,
}

impl PartitionedCfg {
    /// `None` if this would distinguish no paths, or grow too large.
    pub(super) fn new(prepared: &Prepared) -> Option<PartitionedCfg> {
        let comparisons = Comparisons::new(prepared);
        let has_subroutine =
            prepared.function.block_ids().any(|block| prepared.flow.exit(block) == Exit::LocalCall);
        if !has_subroutine && comparisons.tested_in.iter().all(|(_, blocks)| blocks.len() < 2) {
            return None;
        }
        let mut builder = GraphBuilder {
            prepared,
            comparisons,
            known: FxHashMap::default(),
            copies: FxHashMap::default(),
            found: Vec::new(),
        };
        let entries = Vec::from_iter(
            prepared.flow.entries().iter().map(|&entry| builder.intern_node(entry, Context::default())),
        );
        let mut nodes = Vec::new();
        let mut budget = MAX_GROWTH * (prepared.code.len() + prepared.function.blocks.len());
        while let Some((block, context)) = builder.found.get(nodes.len()).cloned() {
            let successors = builder.build_successors(block, context);
            budget = budget.checked_sub(prepared.function.block(block).range().len() + successors.len())?;
            nodes.push(Node { block, successors });
        }
        Some(PartitionedCfg::from_unsorted(nodes, &entries))
    }

    fn from_unsorted(mut nodes: Vec<Node>, entries: &[u32]) -> PartitionedCfg {
        let (mut seen, mut postorder) = (vec![false; nodes.len()], Vec::with_capacity(nodes.len()));
        let mut stack = Vec::from_iter(entries.iter().map(|&entry| (entry as usize, false)));
        while let Some((node, is_finished)) = stack.pop() {
            if is_finished {
                postorder.push(node);
            } else if !std::mem::replace(&mut seen[node], true) {
                stack.push((node, true));
                stack.extend(nodes[node].successors.iter().map(|&successor| (successor as usize, false)));
            }
        }
        let mut ranks = vec![0; nodes.len()];
        postorder.iter().rev().zip(0..).for_each(|(&node, rank)| ranks[node] = rank);
        let renumbered = |&node: &usize| Node {
            block: nodes[node].block,
            successors: std::mem::take(&mut nodes[node].successors)
                .iter()
                .map(|&next| ranks[next as usize])
                .collect(),
        };
        let nodes = postorder.iter().rev().map(renumbered).collect();
        PartitionedCfg {
            nodes,
            entries: entries.iter().map(|&entry| ranks[entry as usize] as usize).collect(),
        }
    }
}

impl Graph for PartitionedCfg {
    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn iter_entry_nodes(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().copied()
    }

    fn get_block(&self, node: usize) -> BlockId {
        self.nodes[node].block
    }

    fn iter_successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.nodes[node].successors.iter().map(|&successor| successor as usize)
    }
}

struct GraphBuilder<'a> {
    prepared: &'a Prepared<'a>,
    comparisons: Comparisons,
    known: FxHashMap<(BlockId, Context), u32>,
    /// By block and innermost return.
    copies: FxHashMap<(BlockId, Option<BlockId>), u32>,
    found: Vec<(BlockId, Context)>,
}

impl GraphBuilder<'_> {
    fn intern_node(&mut self, block: BlockId, mut context: Context) -> u32 {
        context.facts.retain(|(comparison, _)| self.comparisons.is_repeated_soon(*comparison, block));
        let copies = self.copies.entry((block, context.returns.last().copied())).or_default();
        if *copies >= MAX_COPIES && !self.known.contains_key(&(block, context.clone())) {
            context.facts.clear();
        }
        *self.known.entry((block, context)).or_insert_with_key(|key| {
            *copies += 1;
            self.found.push(key.clone());
            self.found.len() as u32 - 1
        })
    }

    fn build_successors(&mut self, block: BlockId, mut context: Context) -> SmallVec<u32, 2> {
        let Prepared { flow, function, .. } = self.prepared;
        let preserves_sources = |comparison: u32| {
            let position = self.comparisons.tested_in[comparison as usize].0;
            !function.block(block).range().any(|writer| changes_sources(self.prepared, writer, position))
        };
        context.facts.retain(|(comparison, _)| preserves_sources(*comparison));
        let next = BlockId(block.0 + 1);
        match (flow.exit(block), flow.successors(block), self.comparisons.tests[block.index()]) {
            (Exit::Local, &[fall_through, target], Some((comparison, scc_if_taken))) => {
                let known = context.facts.iter().position(|fact| fact.0 == comparison);
                let known = known.map(|index| context.facts.remove(index).1);
                context.facts.truncate(MAX_FACTS - 1);
                let edges = [(fall_through, !scc_if_taken), (target, scc_if_taken)].into_iter();
                let follow = |(successor, scc)| {
                    let mut context = context.clone();
                    context.facts.insert(0, (comparison, scc));
                    self.intern_node(successor, context)
                };
                return edges
                    .filter(|&(_, scc)| known.is_none_or(|known| known == scc))
                    .map(follow)
                    .collect();
            }
            (Exit::LocalCall, ..)
                if next.index() < function.blocks.len() && !context.returns.contains(&next) =>
            {
                context.returns.push(next);
            }
            // After recursion, any return may go anywhere.
            (Exit::LocalCall, ..) => context.returns.clear(),
            (Exit::Indirect, ..) => {
                match context.returns.pop() {
                    Some(site)
                        if function.link_register(BlockId(site.0 - 1)) == function.link_register(block) =>
                    {
                        return SmallVec::from([self.intern_node(site, context)]);
                    }
                    // Another register may hold the address of an outer call.
                    _ => context.returns.clear(),
                }
            }
            (Exit::Call, ..) => context.facts.clear(),
            _ => {}
        }
        flow.successors(block).iter().map(|&successor| self.intern_node(successor, context.clone())).collect()
    }
}

/// The scalar comparisons that decide branches, numbered so that equal ones share a number.
struct Comparisons {
    /// By block: its comparison, and the SCC with which its branch is taken.
    tests: Vec<Option<(u32, bool)>>,
    /// By number: one of its positions, and the blocks that it ends.
    tested_in: Vec<(usize, Vec<BlockId>)>,
}

impl Comparisons {
    fn new(prepared: &Prepared) -> Comparisons {
        let mut numbers = FxHashMap::<Instruction, u32>::default();
        let mut tested_in = Vec::new();
        let number_test = |block| {
            let (position, scc_if_taken) = find_branch_comparison(prepared, block)?;
            let number = *numbers.entry(prepared.code[position].instruction).or_insert_with(|| {
                tested_in.push((position, Vec::new()));
                tested_in.len() as u32 - 1
            });
            tested_in[number as usize].1.push(block);
            Some((number, scc_if_taken))
        };
        let tests = prepared.function.block_ids().map(number_test).collect();
        Comparisons { tests, tested_in }
    }

    fn is_repeated_soon(&self, comparison: u32, from: BlockId) -> bool {
        let blocks = &self.tested_in[comparison as usize].1;
        let next = blocks.get(blocks.partition_point(|&block| block < from));
        blocks.len() > 1 && next.is_some_and(|next| next.index() - from.index() <= MAX_REPEAT_DISTANCE)
    }
}

/// The comparison that sets SCC for the block's branch, if its sources are unchanged until then.
fn find_branch_comparison(prepared: &Prepared, block: BlockId) -> Option<(usize, bool)> {
    let range = prepared.function.block(block).range();
    let test =
        prepared.block_code(block).last()?.opcode.branch_test().filter(|test| test.tested == Tested::Scc)?;
    let writes_scc = |&position: &usize| {
        prepared.accesses[position]
            .iter()
            .any(|access| access.mode.writes() && access.units.first == Unit::SCC)
    };
    let position = range.clone().rev().find(writes_scc)?;
    let (comparison, accesses) = (&prepared.code[position], &prepared.accesses[position]);
    let is_pure = comparison.is(Traits::SALU)
        && comparison.events().is_empty()
        && prepared.function.reference(comparison).is_none()
        && accesses.iter().all(|access| access.mode.writes() == (access.role == Role::Implicit));
    let preserves_sources = !(position..range.end).any(|writer| changes_sources(prepared, writer, position));
    (is_pure && preserves_sources).then_some((position, !test.taken_on_zero))
}

fn changes_sources(prepared: &Prepared, writer: usize, comparison: usize) -> bool {
    let sources = || prepared.accesses[comparison].iter().filter(|access| access.mode.reads());
    let mut results = prepared.accesses[writer].iter().filter(|access| access.mode.writes());
    prepared.code[writer].is(Traits::OPAQUE)
        || results.any(|result| sources().any(|source| source.units.overlaps(result.units)))
}
