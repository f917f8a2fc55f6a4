//! Merges workgroup barriers, and inserts cluster barriers. Both change how waves synchronize, so the caller must
//! guarantee that every wave executes the same barriers.

use std::ops::Range;

use wavesmith_ir::{Flow, Function, Inst, Origin, SourceId};
use wavesmith_isa::{Barrier, Events, Instruction, Traits, Unit};
use wavesmith_passes::edit::{self, Editor};

/// Merges two barriers that are fewer than `threshold` issue cycles apart and order nothing between them. The
/// result has the tokens of both.
pub(crate) fn merge_barriers(function: &Function, threshold: u32) -> Function {
    let mut function = function.clone();
    let mut is_dropped = vec![false; function.code.len()];
    for block in function.blocks.clone().iter().filter(|block| !block.pinned) {
        let mut previous: Option<Range<usize>> = None;
        for next in find_workgroup_barriers(&function, block.range()) {
            previous = Some(match previous.filter(|first| may_merge(&function, first, &next, threshold)) {
                Some(first) => {
                    // The instructions between them must stay before the barrier, unless they are pure.
                    let is_pure = |inst: &Inst| inst.memory().is_none() && inst.wait().is_none();
                    let keeps_first = function.code[first.end..next.start].iter().all(is_pure);
                    let (kept, dropped) = if keeps_first { (first, next) } else { (next, first) };
                    transfer_tokens(&mut function, &dropped, &kept);
                    is_dropped[dropped].fill(true);
                    kept
                }
                None => next,
            });
        }
    }
    edit::filter_map(&function, |position, inst| (!is_dropped[position]).then_some(inst.instruction))
}

/// Each one-piece barrier, and each signal with the wait right after it.
fn find_workgroup_barriers(function: &Function, positions: Range<usize>) -> Vec<Range<usize>> {
    let is = |position: usize, half: Traits| {
        let inst = &function.code[position];
        inst.is(half) && inst.barrier() == Some(Barrier::Workgroup)
    };
    let signals = positions.clone().filter(|&position| is(position, Traits::BARRIER_SIGNAL));
    let with_wait = |signal: usize| {
        let wait = (signal..positions.end).take(2).find(|&position| is(position, Traits::BARRIER_WAIT))?;
        Some(signal..wait + 1)
    };
    signals.filter_map(with_wait).collect()
}

fn may_merge(function: &Function, first: &Range<usize>, second: &Range<usize>, threshold: u32) -> bool {
    let tokens_at = |position: usize| function.tokens_of(function.code[position].origin);
    let (first_tokens, second_tokens) = (tokens_at(first.start), tokens_at(second.start));
    let are_tagged = [first_tokens.clone().next(), second_tokens.clone().next()].map(|token| token.is_some());
    let is_unordered = |position: usize| {
        let (inst, mut tokens) = (&function.code[position], tokens_at(position).peekable());
        let is_disjoint = are_tagged[0]
            && tokens.peek().is_some()
            && tokens.all(|token| {
                !first_tokens.clone().chain(second_tokens.clone()).any(|guarded| guarded == token)
            });
        !inst.is(Traits::BOUNDARY | Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT)
            && (inst.memory().is_none() || is_disjoint)
    };
    let mut between = first.end..second.start;
    let cycles = |position: usize| u32::from(function.code[position].timing().busy.max(1));
    are_tagged[0] == are_tagged[1]
        && between.len() < threshold as usize
        && between.clone().map(cycles).sum::<u32>() < threshold
        && between.all(is_unordered)
}

fn transfer_tokens(function: &mut Function, from: &Range<usize>, to: &Range<usize>) {
    let tokens: Vec<u32> = function.tokens_of(function.code[from.start].origin).collect();
    let recipients: Vec<SourceId> =
        function.code[to.clone()].iter().filter_map(|inst| inst.origin.source()).collect();
    for entry in
        recipients.into_iter().flat_map(|recipient| tokens.iter().map(move |&token| (recipient, token)))
    {
        if function.tokens_of(Origin::from_source(entry.0)).all(|token| token != entry.1) {
            let index = function.tokens.partition_point(|&(tagged, _)| tagged <= entry.0);
            function.tokens.insert(index, entry);
        }
    }
}

/// Synchronizes the cluster's workgroups before the tensor loads that may overwrite each other's LDS: after each
/// workgroup barrier that such a load follows in its block, and before the function's first load.
pub fn add_cluster_handshakes(function: &Function) -> Function {
    let Some(barrier) = Instruction::cluster_barrier(function.target.arch) else { return function.clone() };
    if function.code.iter().any(|inst| inst.barrier() == Some(Barrier::Cluster)) {
        return function.clone();
    }
    let is_load = |position: &usize| function.code[*position].events().contains(Events::TENSOR_LOAD);
    let mut insertion_points = Vec::from_iter((0..function.code.len()).find(is_load));
    for block in &function.blocks {
        let barriers = find_workgroup_barriers(function, block.range());
        let ends = barriers.iter().skip(1).map(|next| next.start).chain([block.range().end]);
        insertion_points
            .extend(barriers.iter().zip(ends).filter_map(|(barrier, end)| (barrier.end..end).find(is_load)));
    }
    let needs_scc = compute_scc_liveness(function);
    edit::edit(function, |editor, position, inst| {
        if insertion_points.binary_search(&position).is_ok() && !editor.block().pinned {
            insert_handshake(editor, barrier, needs_scc[position]);
        }
        editor.push(inst);
    })
}

/// One wave signals for its workgroup, and all wait. A live SCC is carried by the path taken, so that no
/// register is needed.
fn insert_handshake(editor: &mut Editor, [signal, wait]: [Instruction; 2], keeps_scc: bool) {
    const REASON: &str = "the cluster's workgroups meet before a tensor load";
    let arch = signal.opcode.arch();
    let signal_once = |editor: &mut Editor| {
        let signalled = editor.new_label();
        let skip = Instruction::branch_on_scc(arch, signalled.reference);
        editor.insert([Instruction::test_later_wave(arch), skip, signal], REASON);
        editor.place(signalled);
    };
    if keeps_scc {
        let [was_set, restored] = [editor.new_label(), editor.new_label()];
        editor.insert([Instruction::branch_on_scc(arch, was_set.reference)], REASON);
        signal_once(editor);
        editor.insert(
            [Instruction::set_scc(arch, false), Instruction::branch(arch, restored.reference)],
            REASON,
        );
        editor.place(was_set);
        signal_once(editor);
        editor.insert([Instruction::set_scc(arch, true)], REASON);
        editor.place(restored);
    } else {
        signal_once(editor);
    }
    editor.insert([wait], REASON);
}

/// For each position, whether the function reads SCC from there on before it writes it.
fn compute_scc_liveness(function: &Function) -> Vec<bool> {
    let reads_first = |inst: &Inst| {
        let mut reads = None;
        inst.for_each_access(function.target, |access| {
            if access.units.first == Unit::SCC {
                reads = reads.max(Some(access.mode.reads()));
            }
        });
        reads
    };
    let first_use = |block| function.block_code(block).iter().find_map(reads_first);
    let flow = Flow::new(function);
    let at_ends = wavesmith_passes::reaches(
        &flow,
        |block| first_use(block) == Some(true),
        |block| first_use(block).is_none(),
    );
    let mut live_at = vec![false; function.code.len()];
    for (block, mut is_live) in function.blocks.iter().zip(at_ends) {
        for position in block.range().rev() {
            is_live = reads_first(&function.code[position]).unwrap_or(is_live);
            live_at[position] = is_live;
        }
    }
    live_at
}
