//! Software pipelining by sinking pure instructions across the back edge, into the start of the next iteration.
//!
//! The last matrix instructions of one iteration then cover the barriers and the LDS latency of the next. The first
//! iteration has nothing to finish, so it is peeled; the last iteration is finished after the loop.
//!
//! ```text
//!       head; tail                    head; leave if done
//!       repeat unless done    loop:   tail and head, mixed; repeat unless done
//!                             leave:  tail
//! ```

use wavesmith_ir::{Block, BlockId, Flow, Function, Inst, Label, LabelId, Loop, Origin, Reference};
use wavesmith_isa::Traits;

use super::Form;
use super::footprint::Footprint;
use super::rotate::may_change_iteration;
use crate::body::{Body, OpId};
use crate::layout::Sequence;
use crate::mobility::Mobility;

/// How much trails.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trail {
    /// The share of the candidates, counted from the last, in 32nds.
    pub share: usize,
    /// Otherwise only matrix instructions are candidates, and take along what depends on them.
    pub takes_any: bool,
}

/// A loop that has an empty block before it and another after it.
#[derive(Clone, Copy)]
pub(crate) struct PeelableLoop {
    pub(super) block: BlockId,
    /// The handle of a reference to the block after it.
    exit: u32,
}

/// The function with an empty block before and after each loop that could be peeled, if there is any.
/// The passes cannot add blocks once a function is raised.
pub(crate) fn insert_peeling_blocks(function: &Function) -> Option<(Function, Vec<PeelableLoop>)> {
    let flow = Flow::new(function);
    let loops = flow.innermost_loops().into_iter().filter(|&found| can_peel(function, &flow, found));
    let loops: Vec<BlockId> = loops.map(|found| found.first).collect();
    if loops.is_empty() {
        return None;
    }
    let mut extended = function.with_code(function.code.clone(), Vec::new(), function.reasons.clone());
    for label in &mut extended.labels {
        let added = 2 * loops.partition_point(|&found| found < label.block);
        label.block.0 += added as u32 + u32::from(loops.binary_search(&label.block).is_ok());
    }
    let mut peelable_loops = Vec::with_capacity(loops.len());
    for (id, block) in function.block_ids().zip(&function.blocks) {
        if loops.binary_search(&id).is_err() {
            extended.blocks.push(block.clone());
            continue;
        }
        let empty = |at| Block { start: at, end: at, source: None, alignment: 1, data_before: 0, ..*block };
        peelable_loops.push(PeelableLoop {
            block: BlockId(extended.blocks.len() as u32 + 1),
            exit: extended.references.len() as u32,
        });
        extended.blocks.extend([empty(block.start), block.clone(), empty(block.end)]);
        extended.references.push(Reference::to_label(LabelId(extended.labels.len() as u32)));
        extended.labels.push(Label {
            symbol: None,
            block: BlockId(extended.blocks.len() as u32 - 1),
            escapes: false,
        });
    }
    Some((extended, peelable_loops))
}

/// It is one block, is entered only from above, and does the same wherever it stands. Tokens and allowed
/// rules belong to statements, which a copy would lack.
fn can_peel(function: &Function, flow: &Flow, found: Loop) -> bool {
    let (block, above) = (found.first, BlockId(found.first.0.wrapping_sub(1)));
    let Some((branch, code)) = function.block_code(block).split_last() else { return false };
    let is_movable = |inst: &Inst| !inst.has_reference() && !inst.is(Traits::GET_PC);
    let goes_on = |inst: &Inst| inst.falls_through() && !inst.is(Traits::GET_PC);
    found.last == block
        && function.tokens.is_empty()
        && function.allowed_rules.is_empty()
        && !function.block(block).pinned
        && !function.block(block).is_preload_entry
        && flow.predecessors(block) == [above, block]
        && flow.successors(above).first() == Some(&block)
        && flow.successors(block) == [BlockId(block.0 + 1), block]
        && function.block_code(above).last().is_none_or(goes_on)
        && branch.opcode.branch_test().is_some()
        && branch.has_reference()
        && code.iter().all(is_movable)
}

/// Moves work from the end of a form that has nothing trailing to its top.
pub(super) fn start(body: &Body, form: &mut Form, trail: Trail) {
    let ops = &form.code.ops;
    let movable = can_go_last(body, ops);
    let is_candidate =
        |&index: &usize| movable[index] && (trail.takes_any || body[ops[index]].is(Traits::MATRIX));
    let candidates: Vec<usize> = (0..ops.len()).filter(is_candidate).collect();
    let mut chosen =
        candidates[candidates.len() - (candidates.len() * trail.share).div_ceil(32)..].iter().peekable();
    let mut footprint = Footprint::default();
    for (index, &id) in ops.iter().enumerate() {
        if chosen.next_if_eq(&&index).is_some() || footprint.conflicts_with(body, id) {
            footprint.add(body, id);
            form.trailing.push(id);
        }
    }
    form.trailing.sort_unstable();
    let (trailing, rest) = form.parts();
    form.code = Sequence::of(form.code.block_numbers(), |_| [&trailing[..], &rest].concat());
}

/// Puts what trails back at the end of its own iteration.
pub(super) fn stop(form: &mut Form) {
    if !form.trailing.is_empty() {
        let (trailing, mut ops) = form.parts();
        ops.splice(ops.len() - 1..ops.len() - 1, trailing);
        form.code = Sequence::of(form.code.block_numbers(), |_| &ops);
        form.trailing.clear();
    }
}

/// Fills the blocks around the form's loop: the first iteration goes before it, and the end of the last after it.
pub(super) fn peel(body: &mut Body, form: &Form, peelable_loop: PeelableLoop, blocks: &mut [Vec<OpId>]) {
    let (trailing, rest) = form.parts();
    let mut first_iteration: Vec<OpId> =
        rest.into_iter().map(|id| body.push_copy(id, Origin::UNEXPLAINED)).collect();
    let branch = first_iteration.last_mut().expect("a block has its end");
    let leave = body.inst(*branch).opposite_branch(peelable_loop.exit).expect("the branch has a test");
    let banks = body[*branch].banks;
    *branch = body.push_variant(*branch, leave);
    body.op_mut(*branch).banks = banks;
    let before = &mut blocks[peelable_loop.block.index() - 1];
    before.splice(before.len() - 1.., first_iteration);
    blocks[peelable_loop.block.index() + 1]
        .splice(..0, trailing.into_iter().map(|id| body.push_copy(id, Origin::UNEXPLAINED)));
}

/// For each operation, whether it could run after the branch, together with all that depends on it.
fn can_go_last(body: &Body, ops: &[OpId]) -> Vec<bool> {
    let (mut movable, mut staying) = (vec![false; ops.len()], Footprint::default());
    for (index, &id) in ops.iter().enumerate().rev() {
        if body[id].mobility == Mobility::Pinned && index + 1 < ops.len() {
            break;
        }
        // Whole waves run the matrix instructions here, so the proof can follow those too.
        let is_matrix = body[id].is(Traits::MATRIX) && body.is_speculatable(id);
        movable[index] = (is_matrix || may_change_iteration(body, id)) && !staying.conflicts_with(body, id);
        if !movable[index] {
            staying.add(body, id);
        }
    }
    movable
}

impl Form {
    /// What trails and what does not, each in its order.
    fn parts(&self) -> (Vec<OpId>, Vec<OpId>) {
        self.code.ops.iter().partition(|id| self.trailing.binary_search(id).is_ok())
    }
}
