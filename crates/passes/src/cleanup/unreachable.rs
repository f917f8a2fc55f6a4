//! Deletes the code that no path reaches. Its labels stay, since debug information may name them.

use wavesmith_ir::{BlockId, Exit, Flow, Function, Place};
use wavesmith_isa::Control;

use crate::edit;

pub(crate) fn remove(function: Function) -> Function {
    let flow = Flow::new(&function);
    let mut is_reached = vec![false; function.blocks.len()];
    let mut pending = roots(&function);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_reached[block.index()], true) {
            pending.extend(flow.successors(block));
            let is_followed = flow.exit(block) == Exit::LocalCall && block.index() + 1 < is_reached.len();
            pending.extend(is_followed.then_some(BlockId(block.0 + 1)));
        }
    }
    let is_kept = |position: usize| is_reached[function.block_at(position).index()];
    edit::filter_map(&function, |position, inst| is_kept(position).then_some(inst.instruction))
}

/// The entries, what is pinned, and each block whose address is taken.
fn roots(function: &Function) -> Vec<BlockId> {
    let computed = function.code.iter().filter(|inst| inst.opcode.control() == Control::Continue);
    let taken = computed.filter_map(|inst| match function.reference(inst)?.place()? {
        Place::Label(label) => Some(function.label(label).block),
        Place::Symbol(_) => None,
    });
    let escaping = function.labels.iter().filter(|label| label.escapes).map(|label| label.block);
    let pinned = function.block_ids().filter(|&block| function.block(block).pinned);
    taken.chain(escaping).chain(pinned).chain([BlockId::ENTRY]).chain(function.preload_entry()).collect()
}
