//! One way to write a loop or a block, and how it takes its place in the function.

use wavesmith_ir::{BlockId, Origin, UnitSet};

use super::budget::Budget;
use super::trail::{self, PeelableLoop};
use crate::body::{Body, OpId};
use crate::layout::Sequence;
use crate::liveness::Liveness;
use crate::schedule::Region;

#[derive(Clone, Default)]
pub(super) struct Form {
    pub code: Sequence,
    /// What must run before the first iteration.
    pub prologue: Vec<OpId>,
    /// The registers that the prologue, and each iteration, leave for the next iteration.
    pub carried: UnitSet,
    /// The operations of `code` that finish the iteration before, sorted.
    pub trailing: Vec<OpId>,
}

/// What the rest of the function means for one loop or block.
pub(super) struct Surroundings<'a> {
    pub region: Region,
    pub liveness: &'a Liveness,
    /// The whole function, as the liveness saw it.
    pub sequence: &'a Sequence,
    /// `None` if no register may be renamed.
    pub budget: Option<Budget>,
    /// Work may move from one iteration to another.
    pub may_rotate: bool,
    /// Its first iteration can be peeled, too.
    pub may_trail: bool,
}

pub(super) fn find_peelable_loop(peelable_loops: &[PeelableLoop], form: &Form) -> Option<PeelableLoop> {
    let index = peelable_loops
        .binary_search_by_key(&form.code.block_numbers().start, |peelable_loop| peelable_loop.block.0);
    Some(peelable_loops[index.ok()?])
}

/// The function with each form in place of its loop, and its prologue at the end of each way in.
pub(super) fn install(
    body: &mut Body,
    sequence: &Sequence,
    peelable_loops: &[PeelableLoop],
    forms: &[Option<Form>],
) -> Sequence {
    let mut blocks: Vec<Vec<OpId>> = sequence.blocks().map(|block| sequence.block(block).to_vec()).collect();
    for form in forms.iter().flatten() {
        form.code.blocks().for_each(|block| blocks[block.index()] = form.code.block(block).to_vec());
    }
    for form in forms.iter().flatten().filter(|form| !form.prologue.is_empty()) {
        let numbers = form.code.block_numbers();
        let predecessors = body.flow.predecessors(BlockId(numbers.start)).iter().copied();
        for entry in predecessors.filter(|block| !numbers.contains(&block.0)).collect::<Vec<_>>() {
            let ops = &mut blocks[entry.index()];
            let end = ops.pop().expect("a block has its end");
            for &id in &form.prologue {
                let copy = body.push_copy(id, Origin::UNEXPLAINED);
                body.op_mut(copy).position = body[end].position;
                ops.push(copy);
            }
            ops.push(end);
        }
    }
    for form in forms.iter().flatten().filter(|form| !form.trailing.is_empty()) {
        trail::peel(
            body,
            form,
            find_peelable_loop(peelable_loops, form).expect("only then does work trail"),
            &mut blocks,
        );
    }
    Sequence::of(sequence.block_numbers(), |block| &blocks[block.index()])
}
