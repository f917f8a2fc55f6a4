//! Splits dual instructions, whose halves tie unrelated work together, and joins the scheduler's new pairs.

use wavesmith_isa::{Instruction, Traits};

use super::Form;
use crate::body::{Body, OpId};
use crate::layout::Sequence;
use crate::mobility::Mobility;

pub(super) fn split(body: &mut Body, code: &Sequence) -> Sequence {
    Sequence::of(code.block_numbers(), |block| {
        let mut ops = Vec::with_capacity(code.block(block).len() * 2);
        for &id in code.block(block) {
            let may_split = body[id].is(Traits::DUAL) && body[id].mobility == Mobility::Free;
            match may_split.then(|| body.inst(id).unpaired()).flatten() {
                Some(halves) => ops.extend(halves.map(|half| body.push_variant(id, half.shortest()))),
                None => ops.push(id),
            }
        }
        ops
    })
}

/// `pairs` are neighbours in the form's code, in its order.
pub(super) fn join(body: &mut Body, form: &mut Form, pairs: &[[OpId; 2]]) {
    if pairs.is_empty() {
        return;
    }
    let (Form { code, trailing, .. }, mut pairs) = (form, pairs.iter().peekable());
    *code = Sequence::of(code.block_numbers(), |block| {
        let mut ops = Vec::with_capacity(code.block(block).len());
        let mut rest = code.block(block).iter();
        while let Some(&id) = rest.next() {
            let trails = |id: OpId| trailing.binary_search(&id).is_ok();
            // The first iteration and the last run only one kind, so the two kinds stay apart.
            let pair = pairs.next_if(|[first, _]| *first == id).filter(|pair| trails(id) == trails(pair[1]));
            match pair.and_then(|&[first, second]| {
                Instruction::pair(body.inst(first), body.inst(second), body.target)
            }) {
                Some(dual) => {
                    let dual = body.push_variant(id, dual);
                    let runs_ahead = pair.is_some_and(|pair| body[pair[1]].runs_ahead);
                    body.op_mut(dual).runs_ahead |= runs_ahead;
                    trailing.extend(trails(id).then_some(dual));
                    ops.push(dual);
                    rest.next();
                }
                None => ops.push(id),
            }
        }
        ops
    });
}
