//! Keeps the nops that no known rule explains, since they may guard an erratum.

use std::ops::Range;

use wavesmith_ir::{BlockId, Function, Inst};
use wavesmith_isa::SyncKind;

use crate::body::{Body, OpKind};
use crate::finalize;
use crate::layout::{Layout, Sequence};

/// No rule needs more distance than this many runs give.
const NEARBY_RUNS: usize = 32;

/// The nops that stand before one operation.
struct Run {
    index: usize,
    positions: Range<usize>,
    /// Wait states and vector slots that no rule has claimed yet.
    spare: [u32; 2],
}

pub(super) fn keep_unexplained(body: &mut Body, sequence: Sequence) -> Sequence {
    let function = body.input;
    if !function.code.iter().any(is_nop) {
        return sequence;
    }
    let mut layout = Layout::without_sync_insts(sequence);
    finalize::add_bank_switches(body, &mut layout);
    finalize::add_padding(body, &mut layout, finalize::Spacers::NopsOnly);
    let mut kept = Sequence::default();
    for block in function.block_ids() {
        let runs =
            if function.block(block).pinned { Vec::new() } else { runs_less_needs(body, &layout, block) };
        let mut unexplained = runs.into_iter().filter(|run| run.spare != [0, 0]).peekable();
        let first = kept.ops.len();
        for index in layout.sequence.range(block) {
            let id = layout.sequence.ops[index];
            if let Some(run) = unexplained.next_if(|run| run.index == index) {
                for &neighbour in kept.ops[first..].last().into_iter().chain([&id]) {
                    body.pin(neighbour);
                }
                for position in run.positions {
                    let inst = function.code[position];
                    if let Some(sync_inst) = inst.opcode.sync_kind().filter(|_| is_nop(&inst)) {
                        kept.ops.push(body.push(inst, position, OpKind::Kept(sync_inst)));
                    }
                }
            }
            kept.ops.push(id);
        }
        kept.end_block();
    }
    kept
}

/// A block's nops, less what the rules need. An author may pad anywhere between a producer and its consumer.
fn runs_less_needs(body: &Body, layout: &Layout, block: BlockId) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut start = body.input.block(block).range().start;
    for index in layout.sequence.range(block) {
        let position = body[layout.sequence.ops[index]].position as usize;
        let spare = padding_in(body.input, start..position);
        if spare != [0, 0] {
            runs.push(Run { index, positions: start..position, spare });
        }
        start = position + 1;
        let gap = &layout.gaps[index];
        let mut needed = [u32::from(gap.nop_states), u32::from(gap.vector_nops)];
        if needed == [0, 0] {
            continue;
        }
        let producer = layout.reasons[gap.nop_reason as usize].producer;
        let follows_producer = |run: &Run| body.input.code[run.positions.start].origin.source() > producer;
        for run in runs
            .iter_mut()
            .rev()
            .take(NEARBY_RUNS)
            .take_while(|run| run.index == index || follows_producer(run))
        {
            for (needed, spare) in needed.iter_mut().zip(&mut run.spare) {
                let claimed = (*needed).min(*spare);
                (*needed, *spare) = (*needed - claimed, *spare - claimed);
            }
        }
    }
    runs
}

fn padding_in(function: &Function, positions: Range<usize>) -> [u32; 2] {
    function.code[positions].iter().fold([0, 0], |[states, slots], inst| match inst.opcode.sync_kind() {
        Some(SyncKind::ScalarNop) => [states + u32::from(inst.immediate().unwrap_or(0)) + 1, slots],
        Some(SyncKind::VectorNop) => [states, slots + 1],
        _ => [states, slots],
    })
}

fn is_nop(inst: &Inst) -> bool {
    matches!(inst.opcode.sync_kind(), Some(SyncKind::ScalarNop | SyncKind::VectorNop))
}
