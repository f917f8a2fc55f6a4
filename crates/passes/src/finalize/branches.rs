//! Branch relaxation with branch islands.
//!
//! A branch that is out of range hops through islands: `s_branch over; island: s_branch far; over:`. Unlike a
//! long jump this needs no free register and leaves SCC alone, so it works on every target and in fragments.
//! Islands stand in evenly spaced pools, and all branches to one block share one island in each pool.

use std::collections::BTreeMap;
use std::ops::Range;

use wavesmith_ir::{Block, BlockId, Function, Inst, Label, LabelId, Origin, Place, Reason, Reference};
use wavesmith_isa::{Control, Instruction, SyncKind, Traits};

/// The farthest that a branch reaches from the instruction after it, in bytes.
const REACH: i64 = 4 * i16::MAX as i64;
/// The distance between pools, and the longest branch that stays direct, in the order in which they are tried.
/// The rest of the reach absorbs a pool, so closer pools can be larger.
const LAYOUTS: [(i64, i64); 5] = [
    (REACH * 3 / 4, REACH),
    (REACH * 3 / 4, REACH * 3 / 4),
    (REACH / 2, REACH / 2),
    (REACH / 4, REACH / 4),
    (REACH / 8, REACH / 8),
];
/// Bounds the memory of one attempt.
const MAX_ISLAND_COUNT: usize = 1 << 20;
/// No instruction is longer.
const LONGEST_INSTRUCTION: usize = 20;
/// Instructions after an `s_getpc` that may still depend on their distance from it.
const GET_PC_SHADOW: usize = 32;

/// Leaves `function` unchanged if no layout brings every branch in range.
pub(super) fn relax(function: &mut Function) {
    let padding: usize =
        function.blocks.iter().map(|block| (block.alignment + block.data_before) as usize).sum();
    if function.code.len() * LONGEST_INSTRUCTION + padding <= REACH as usize || is_in_range(function) {
        return;
    }
    let mut candidates =
        LAYOUTS.iter().filter_map(|&(spacing, max_distance)| insert_islands(function, spacing, max_distance));
    if let Some(relaxed) = candidates.find(is_in_range) {
        *function = relaxed;
    }
}

fn is_in_range(function: &Function) -> bool {
    find_long_branches(function, REACH).is_empty()
}

/// The position and the target of each branch or call that goes farther than `max_distance` bytes.
fn find_long_branches(function: &Function, max_distance: i64) -> Vec<(usize, BlockId)> {
    let (addresses, block_addresses) = addresses(function);
    let terminators = function.blocks.iter().filter_map(|block| block.range().last());
    let long_branches = terminators.filter_map(|position| {
        let inst = &function.code[position];
        if !matches!(inst.opcode.control(), Control::Branch | Control::ConditionalBranch | Control::Call) {
            return None;
        }
        let Some(Place::Label(label)) = function.reference(inst).and_then(Reference::place) else {
            return None;
        };
        let target = function.label(label).block;
        let distance = block_addresses[target.index()] - addresses[position] - i64::from(inst.size());
        (!(-max_distance - 4..=max_distance).contains(&distance)).then_some((position, target))
    });
    long_branches.collect()
}

/// The islands that lead to one block, one in each of `pools`.
struct Chain {
    pools: Range<usize>,
    /// The first pool after the block. Earlier islands branch forward, and the others backward.
    next_pool: usize,
    /// The index of a reference to the block.
    target_reference: u32,
    /// The position of each branch that uses the chain, with the pool that it branches to.
    branches: Vec<(usize, usize)>,
}

/// An `s_branch` that goes before the instruction at `position`.
struct Island {
    position: usize,
    label: LabelId,
    target_reference: u32,
}

/// A copy of `function` with a pool every `spacing` bytes, through which go the branches that are longer than
/// `max_distance`.
fn insert_islands(function: &Function, spacing: i64, max_distance: i64) -> Option<Function> {
    let pool_positions = choose_pool_positions(function, spacing);
    // Calls get chains of their own, so that no island is both a callee's entry and a branch target.
    let mut chains = BTreeMap::new();
    for (position, target) in find_long_branches(function, max_distance) {
        let inst = &function.code[position];
        let target_start = function.blocks[target.index()].start as usize;
        let next_pool = pool_positions.partition_point(|&pool| pool < target_start);
        let pool = match pool_positions.partition_point(|&pool| pool <= position) {
            after_branch if after_branch == next_pool => continue,
            after_branch if after_branch < next_pool => after_branch,
            after_branch => after_branch - 1,
        };
        let chain = chains.entry((target.index(), inst.opcode.control() == Control::Call)).or_insert(Chain {
            pools: next_pool..next_pool,
            next_pool,
            target_reference: inst.literal() as u32,
            branches: Vec::new(),
        });
        chain.pools = chain.pools.start.min(pool)..chain.pools.end.max(pool + 1);
        chain.branches.push((position, pool));
    }
    if chains.values().map(|chain| chain.pools.len()).sum::<usize>() > MAX_ISLAND_COUNT {
        return None;
    }
    let (mut relaxed, mut islands) = (function.clone(), Vec::new());
    for Chain { pools, next_pool, target_reference, branches } in chains.into_values() {
        let labels = Vec::from_iter(pools.clone().map(|_| new_label(&mut relaxed)));
        let get_reference = |pool: usize| labels[pool - pools.start].1;
        for (position, pool) in branches {
            relaxed.code[position].set_literal(get_reference(pool).into());
        }
        islands.extend(pools.clone().zip(&labels).map(|(pool, &(label, _))| {
            let target_reference = match pool {
                _ if pool + 1 < next_pool => get_reference(pool + 1),
                _ if pool > next_pool => get_reference(pool - 1),
                _ => target_reference,
            };
            Island { position: pool_positions[pool], label, target_reference }
        }));
    }
    islands.sort_by_key(|island| island.position);
    build_islands(&mut relaxed, &islands);
    Some(relaxed)
}

/// Ascending positions about `spacing` bytes apart, at which the code may be interrupted.
fn choose_pool_positions(function: &Function, spacing: i64) -> Vec<usize> {
    let (addresses, _) = addresses(function);
    let pool_count = addresses.last().map_or(0, |last| last / spacing);
    let ideal_positions =
        (1..=pool_count).map(|pool| addresses.partition_point(|&address| address < pool * spacing));
    let mut positions = Vec::from_iter(ideal_positions.filter_map(|ideal| free_place_near(function, ideal)));
    positions.sort_unstable();
    positions.dedup();
    positions
}

/// The address of each instruction and of each block, given that the function starts well aligned.
fn addresses(function: &Function) -> (Vec<i64>, Vec<i64>) {
    let (mut instructions, mut blocks) = (Vec::with_capacity(function.code.len()), Vec::new());
    let known_alignment = function.blocks[0].alignment.max(4);
    let mut address = 0u64;
    for (index, block) in function.blocks.iter().enumerate() {
        address += u64::from(block.data_before);
        if index > 0 && block.alignment > known_alignment {
            address += u64::from(block.alignment - known_alignment);
        }
        address = address.next_multiple_of(u64::from(block.alignment.clamp(1, known_alignment)));
        blocks.push(address as i64);
        for inst in &function.code[block.range()] {
            instructions.push(address as i64);
            address += u64::from(inst.size());
        }
    }
    (instructions, blocks)
}

/// Whether an instruction can follow `code` without entering a clause, a hint or an `s_getpc` sequence.
pub(crate) fn may_interrupt(code: &[Inst]) -> bool {
    !code.iter().rev().take(64).enumerate().any(|(back, inst)| match inst.opcode.sync_kind() {
        Some(SyncKind::Clause) => back <= usize::from(inst.immediate().unwrap_or(0)),
        Some(SyncKind::DelayAlu) => back == 0,
        _ => {
            back < GET_PC_SHADOW && inst.is(Traits::GET_PC)
                || back == 0 && (inst.reuses_matrix() || inst.has_required_follower())
        }
    })
}

/// A position inside a block that an island may interrupt.
fn free_place_near(function: &Function, preferred: usize) -> Option<usize> {
    let nearby =
        (0..4096).flat_map(|offset| [preferred.checked_add(offset), preferred.checked_sub(offset)]).flatten();
    nearby
        .filter(|place| (1..function.code.len()).contains(place))
        .find(|&place| may_interrupt(&function.code[..place]))
}

/// `islands` are sorted by position, and their labels are the last of `function`.
fn build_islands(function: &mut Function, islands: &[Island]) {
    let origin = Origin::inserted(function.reasons.len());
    function.reasons.push(Reason::plain("relays a branch that would not reach"));
    let old_label_count = function.labels.len() - islands.len();
    let mut builder = Builder { old_code: std::mem::take(&mut function.code), origin };
    let mut new_ids = Vec::with_capacity(function.blocks.len());
    let mut groups = islands.chunk_by(|a, b| a.position == b.position).peekable();
    for old in std::mem::take(&mut function.blocks) {
        new_ids.push(BlockId(function.blocks.len() as u32));
        let mut rest = old.clone();
        while let Some(group) = groups.next_if(|group| group[0].position < old.range().end) {
            let place = group[0].position;
            let (over, over_reference) = new_label(function);
            builder.push_block(function, &Block { end: place as u32, ..rest }, Some(over_reference));
            let empty = Block {
                start: place as u32,
                end: place as u32,
                source: None,
                alignment: 1,
                data_before: 0,
                pinned: old.pinned,
                is_preload_entry: false,
            };
            for &Island { label, target_reference, .. } in group {
                function.labels[label.0 as usize].block = BlockId(function.blocks.len() as u32);
                builder.push_block(function, &empty, Some(target_reference));
            }
            function.labels[over.0 as usize].block = BlockId(function.blocks.len() as u32);
            rest = Block { end: old.end, ..empty };
        }
        builder.push_block(function, &rest, None);
    }
    function.labels[..old_label_count]
        .iter_mut()
        .for_each(|label| label.block = new_ids[label.block.index()]);
}

fn new_label(function: &mut Function) -> (LabelId, u32) {
    let label = LabelId(function.labels.len() as u32);
    function.labels.push(Label { symbol: None, block: BlockId::ENTRY, escapes: false });
    function.references.push(Reference::to_label(label));
    (label, function.references.len() as u32 - 1)
}

struct Builder {
    old_code: Vec<Inst>,
    origin: Origin,
}

impl Builder {
    /// Appends the old code that `block` spans, then a branch to `reference` if there is one.
    fn push_block(&mut self, function: &mut Function, block: &Block, reference: Option<u32>) {
        let start = function.code.len() as u32;
        function.code.extend_from_slice(&self.old_code[block.range()]);
        let branch = reference.map(|reference| Instruction::branch(function.target.arch, reference));
        function.code.extend(branch.map(|instruction| Inst { instruction, origin: self.origin }));
        function.blocks.push(Block { start, end: function.code.len() as u32, ..*block });
    }
}
