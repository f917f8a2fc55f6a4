//! The product program of two functions: a graph of segments, each a straight-line sequence of blocks in both (Zaks
//! and Pnueli, "CoVaC: Compiler Validation by Program Analysis of the Cross-Product", FM 2008).
//!
//! A segment ends where both functions reach a terminator, or where both reach a join after equally many effects. So
//! empty blocks, split blocks, branch islands and the layout make no difference.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_ir::{BlockId, Exit, FunctionKind};

use super::difference::{Difference, Positions};
use super::effect::Effect;
use super::function_view::FunctionView;
use super::storage::Storage;
use super::{AFTER, BEFORE, BOTH};

/// The segments may cover each function at most this many times.
const MAX_COPIES: usize = 8;

pub(super) struct Product<'a> {
    pub sides: &'a [FunctionView<'a>; 2],
    /// In reverse postorder. The first is empty and leads to every entry.
    pub segments: Vec<Segment>,
    blocks: [Vec<BlockId>; 2],
    /// The effects of all segments. An effect is known by its index here.
    pub effects: [Vec<Effect>; 2],
}

#[derive(Clone, Default)]
pub(super) struct Segment {
    blocks: [Range<u32>; 2],
    effects: [Range<u32>; 2],
    pub successors: SmallVec<Edge, 2>,
    pub predecessors: SmallVec<Edge, 2>,
}

/// The far end of an edge.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub segment: u32,
    /// The edge's index in that segment's own list.
    pub slot: u32,
}

impl Segment {
    pub(super) fn get_effects(&self, side: usize) -> Range<usize> {
        self.effects[side].start as usize..self.effects[side].end as usize
    }
}

impl<'a> Product<'a> {
    /// Sets `flipped_branch` to the first pair of branches that differ in nothing but their sense.
    pub(super) fn new(
        sides: &'a [FunctionView<'a>; 2],
        flipped_branch: &mut Option<Positions>,
    ) -> Result<Product<'a>, Difference> {
        let product = Product {
            sides,
            segments: vec![Segment::default()],
            blocks: Default::default(),
            effects: Default::default(),
        };
        let size: usize = sides.iter().map(|side| side.code.len() + side.function.blocks.len() + 1).sum();
        let mut builder = ProductBuilder {
            product,
            starts: vec![None],
            hubs: FxHashMap::default(),
            known: FxHashMap::default(),
            budget: MAX_COPIES * size,
            flipped_branch,
        };
        for root in pair_entries(sides)? {
            builder.connect(0, root);
        }
        let mut segment = 1;
        while segment < builder.starts.len() {
            if let Some(start) = builder.starts[segment] {
                builder.build_segment(segment, start)?;
            }
            segment += 1;
        }
        builder.product.sort();
        Ok(builder.product)
    }

    pub(super) fn storage(&self) -> &'a Storage<'a> {
        self.sides[BEFORE].storage
    }

    pub(super) fn get_blocks(&self, segment: &Segment, side: usize) -> &[BlockId] {
        &self.blocks[side][segment.blocks[side].start as usize..segment.blocks[side].end as usize]
    }

    /// The positions of the segment's instructions, without waits, nops, hints and unconditional jumps.
    pub(super) fn iter_operations(&self, segment: &Segment, side: usize) -> impl Iterator<Item = usize> {
        self.get_blocks(segment, side).iter().flat_map(move |&block| self.sides[side].iter_operations(block))
    }

    /// Where an effect is in the code.
    pub(super) fn position(&self, side: usize, effect: usize) -> Option<usize> {
        self.sides[side].position(&self.effects[side][effect])
    }

    pub(super) fn get_positions(&self, effects: [usize; 2]) -> Positions {
        BOTH.map(|side| self.position(side, effects[side]))
    }

    #[cold]
    pub(super) fn report_effect_mismatch(&self, effects: [usize; 2]) -> Difference {
        let positions = self.get_positions(effects);
        let [expected, found] = BOTH.map(|side| {
            positions[side].map_or_else(
                || "the end of the code".to_owned(),
                |position| format!("`{}`", self.sides[side].code[position].opcode.name()),
            )
        });
        Difference::mismatch(positions, format!("effect mismatch: expected {expected}, found {found}"))
    }

    /// Puts the segments in reverse postorder and gives them their predecessors.
    fn sort(&mut self) {
        let mut postorder = Vec::with_capacity(self.segments.len());
        let mut seen = vec![false; self.segments.len()];
        let mut stack = vec![(0, self.segments[0].successors.len())];
        while let Some((segment, unvisited)) = stack.last_mut() {
            let Some(next) = unvisited.checked_sub(1) else {
                postorder.push(*segment);
                stack.pop();
                continue;
            };
            *unvisited = next;
            let successor = self.segments[*segment].successors[next].segment as usize;
            if !std::mem::replace(&mut seen[successor], true) {
                stack.push((successor, self.segments[successor].successors.len()));
            }
        }
        let mut ranks = vec![0; postorder.len()];
        for (rank, &segment) in postorder.iter().rev().enumerate() {
            ranks[segment] = rank as u32;
        }
        let mut sorted: Vec<Segment> =
            postorder.iter().rev().map(|&segment| std::mem::take(&mut self.segments[segment])).collect();
        for from in 0..sorted.len() {
            for slot in 0..sorted[from].successors.len() {
                let to = ranks[sorted[from].successors[slot].segment as usize];
                let predecessors = &mut sorted[to as usize].predecessors;
                predecessors.push(Edge { segment: from as u32, slot: slot as u32 });
                let predecessor_index = predecessors.len() as u32 - 1;
                sorted[from].successors[slot] = Edge { segment: to, slot: predecessor_index };
            }
        }
        self.segments = sorted;
    }
}

/// The pairs of blocks at which both functions may start in one state.
fn pair_entries(sides: &[FunctionView; 2]) -> Result<Vec<[BlockId; 2]>, Difference> {
    let [mut before, mut after] = BOTH.map(|side| sides[side].collect_entries());
    if before.len() != after.len() {
        return Err(Difference::inconclusive(
            [None; 2],
            format!("entry point count mismatch: expected {}, found {}", before.len(), after.len()),
        ));
    }
    // Code that nothing reaches may go. While it stays, a reader expects it to be compared.
    let unreached = BOTH.map(|side| sides[side].find_unreachable_roots());
    if unreached[BEFORE].len() == unreached[AFTER].len() {
        before.extend(&unreached[BEFORE]);
        after.extend(&unreached[AFTER]);
    } else if sides[BEFORE].function.kind == FunctionKind::Fragment && !unreached[AFTER].is_empty() {
        let positions = BOTH.map(|side| unreached[side].first().map(|&block| sides[side].range(block).start));
        return Err(Difference::inconclusive(
            positions,
            "the functions have different numbers of unreachable regions",
        ));
    }
    Ok(before.into_iter().zip(after).map(<[BlockId; 2]>::from).collect())
}

struct ProductBuilder<'a, 'b> {
    product: Product<'a>,
    /// The first blocks of each segment that has any.
    starts: Vec<Option<[BlockId; 2]>>,
    hubs: FxHashMap<Vec<[BlockId; 2]>, u32>,
    known: FxHashMap<[BlockId; 2], u32>,
    budget: usize,
    flipped_branch: &'b mut Option<Positions>,
}

/// The position of one function while a segment is built.
#[derive(Clone, Copy)]
enum Cursor {
    Before(BlockId),
    /// After the terminator that ends this block.
    AfterTerminator(BlockId),
}

impl ProductBuilder<'_, '_> {
    fn connect(&mut self, from: usize, to: [BlockId; 2]) {
        let segment = *self.known.entry(to).or_insert_with(|| {
            self.starts.push(Some(to));
            self.product.segments.push(Segment::default());
            self.starts.len() as u32 - 1
        });
        self.product.segments[from].successors.push(Edge { segment, slot: 0 });
    }

    /// Jumps with the same many targets meet in an empty segment. Otherwise the values of all subroutines would
    /// need phis at each return site.
    fn connect_through_hub(&mut self, from: usize, targets: Vec<[BlockId; 2]>) {
        let segment = self.hubs.get(&targets).copied().unwrap_or_else(|| {
            let hub = self.starts.len();
            self.starts.push(None);
            self.product.segments.push(Segment::default());
            targets.iter().for_each(|&target| self.connect(hub, target));
            self.hubs.insert(targets, hub as u32);
            hub as u32
        });
        self.product.segments[from].successors.push(Edge { segment, slot: 0 });
    }

    fn build_segment(&mut self, segment: usize, start: [BlockId; 2]) -> Result<(), Difference> {
        let first_blocks = BOTH.map(|side| self.product.blocks[side].len() as u32);
        let first_effects = BOTH.map(|side| self.product.effects[side].len() as u32);
        let mut cursors = start.map(Cursor::Before);
        let stalled = BOTH.into_iter().find(|&side| self.may_stall(side, start));
        for side in BOTH.into_iter().filter(|&side| Some(side) != stalled) {
            cursors[side] = self.extend_segment(side, start[side])?;
        }
        loop {
            let effects = BOTH.map(|side| self.product.effects[side].len() as u32 - first_effects[side]);
            let (behind, join) = match cursors {
                [Cursor::AfterTerminator(before), Cursor::AfterTerminator(after)] => {
                    break self.pair_successors(segment, [before, after])?;
                }
                [Cursor::Before(before), Cursor::Before(after)] if effects[BEFORE] == effects[AFTER] => {
                    break self.connect(segment, [before, after]);
                }
                [Cursor::Before(_), Cursor::Before(join)] if effects[AFTER] < effects[BEFORE] => {
                    (AFTER, join)
                }
                [Cursor::Before(join), _] => (BEFORE, join),
                [_, Cursor::Before(join)] => (AFTER, join),
            };
            cursors[behind] = self.extend_segment(behind, join)?;
        }
        let product = &mut self.product;
        product.segments[segment].blocks =
            BOTH.map(|side| first_blocks[side]..product.blocks[side].len() as u32);
        product.segments[segment].effects =
            BOTH.map(|side| first_effects[side]..product.effects[side].len() as u32);
        Ok(())
    }

    /// Whether `side` should stay at its join while the other, in a preheader or an island, catches up.
    /// The other must have something to do next, or it could idle forever while this side stalls.
    fn may_stall(&self, side: usize, start: [BlockId; 2]) -> bool {
        let (this, other) = (&self.product.sides[side], &self.product.sides[1 - side]);
        let Some(join) = other.find_idle_join(start[1 - side]) else { return false };
        // An entry that has lost its last instruction has become the loop that it led to.
        let is_looping_entry = start == [BlockId::ENTRY; 2]
            && !this.prepared.flow.predecessors(BlockId::ENTRY).is_empty()
            && other.prepared.flow.predecessors(BlockId::ENTRY).is_empty();
        is_looping_entry
            || this.is_join(start[side])
                && other.find_idle_join(join).is_none()
                && this.find_idle_join(start[side]).is_none()
    }

    /// Adds `block` and those that follow it to the segment, up to a terminator or a join.
    fn extend_segment(&mut self, side: usize, mut block: BlockId) -> Result<Cursor, Difference> {
        let function = &self.product.sides[side];
        loop {
            self.budget = self.budget.checked_sub(function.range(block).len() + 1).ok_or_else(|| {
                let positions = super::difference::one_sided(side, function.range(block).next());
                Difference::inconclusive(positions, "cannot align the control-flow graphs")
            })?;
            self.product.blocks[side].push(block);
            self.product.effects[side].extend_from_slice(function.get_effects(block));
            match function.next(block) {
                None => return Ok(Cursor::AfterTerminator(block)),
                Some(join) if function.is_join(join) => return Ok(Cursor::Before(join)),
                Some(next) => block = next,
            }
        }
    }

    /// Pairs the outcomes of two terminators. That they decide alike is proved with the other effects.
    fn pair_successors(&mut self, segment: usize, blocks: [BlockId; 2]) -> Result<(), Difference> {
        let sides = self.product.sides;
        let positions = BOTH.map(|side| sides[side].range(blocks[side]).next_back());
        let exits = BOTH.map(|side| positions[side].map(|_| sides[side].prepared.flow.exit(blocks[side])));
        let outcomes = BOTH.map(|side| sides[side].get_successors(blocks[side]));
        if outcomes[BEFORE].len() != outcomes[AFTER].len() {
            return Err(Difference::mismatch(
                positions,
                format!(
                    "successor count mismatch: expected {}, found {}",
                    outcomes[BEFORE].len(),
                    outcomes[AFTER].len()
                ),
            ));
        }
        // A jump through a register takes equal addresses to the same pair of blocks only if they rank alike.
        let rank = |side: usize, block| sides[side].addresses.rank(block);
        let is_computed = exits.iter().any(|exit| matches!(exit, Some(Exit::Indirect | Exit::LocalCall)));
        let pairs = outcomes[BEFORE].iter().zip(&outcomes[AFTER]).map(|(&before, &after)| [before, after]);
        let return_sites = blocks.map(|block| BlockId(block.0 + 1));
        let ranks_alike = |[before, after]: [BlockId; 2]| rank(BEFORE, before) == rank(AFTER, after);
        if is_computed
            && (exits[BEFORE] != exits[AFTER]
                || !pairs.clone().all(ranks_alike)
                || exits[BEFORE] == Some(Exit::LocalCall) && !ranks_alike(return_sites))
        {
            return Err(Difference::inconclusive(
                positions,
                "cannot match the targets of this indirect jump",
            ));
        }
        if let [Some(before), Some(after)] = positions {
            self.record_flipped_branch(blocks, [before, after]);
        }
        if is_computed && pairs.len() > 2 {
            self.connect_through_hub(segment, pairs.collect());
        } else {
            pairs.for_each(|pair| self.connect(segment, pair));
        }
        Ok(())
    }

    fn record_flipped_branch(&mut self, blocks: [BlockId; 2], positions: [usize; 2]) {
        let sides = self.product.sides;
        let opcodes = BOTH.map(|side| sides[side].code[positions[side]].opcode);
        if opcodes[BEFORE] == opcodes[AFTER] {
            return;
        }
        let distances = BOTH.map(|side| {
            sides[side].get_local_target(positions[side]).map(|to| to.0.wrapping_sub(blocks[side].0))
        });
        if let [Some(before), Some(after)] = opcodes.map(|opcode| opcode.branch_test())
            && before.tested == after.tested
            && distances[BEFORE] == distances[AFTER]
        {
            self.flipped_branch.get_or_insert(positions.map(Some));
        }
    }
}
