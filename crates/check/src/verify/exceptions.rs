//! Where a caller or a callee may read the exception flags, a floating-point operation matters even if its result
//! does not. Each segment must then run the same operations in both functions, in any order.

use wavesmith_isa::Instruction;

use super::difference::{Difference, one_sided};
use super::product::{Product, Segment};
use super::{AFTER, BEFORE, BOTH};

pub(super) fn check_raising_operations(product: &Product) -> Result<(), Difference> {
    if !product.sides[BEFORE].prepared.hidden_state.exposes_exception_flags {
        return Ok(());
    }
    for segment in &product.segments {
        let operations = BOTH.map(|side| list_raising_operations(product, segment, side));
        let get_key =
            |side: usize, index: usize| operations[side].get(index).map_or(u16::MAX, |&(key, _)| key);
        let length = operations[BEFORE].len().max(operations[AFTER].len());
        if let Some(index) = (0..length).find(|&index| get_key(BEFORE, index) != get_key(AFTER, index)) {
            let side = if get_key(BEFORE, index) < get_key(AFTER, index) { BEFORE } else { AFTER };
            let message = format!(
                "only the {} runs this floating-point operation here, and a caller or callee may read its exception flags",
                ["first", "second"][side]
            );
            return Err(Difference::mismatch(one_sided(side, Some(operations[side][index].1)), message));
        }
    }
    Ok(())
}

/// The operation number and the position of each, sorted.
fn list_raising_operations(product: &Product, segment: &Segment, side: usize) -> Vec<(u16, usize)> {
    let mut operations = Vec::new();
    for position in product.iter_operations(segment, side) {
        let inst = &product.sides[side].code[position];
        let halves = inst.dual_halves();
        let parts: &[Instruction] =
            halves.as_ref().map_or(std::slice::from_ref(&inst.instruction), |halves| halves);
        let raising = parts.iter().filter(|part| part.may_raise_exception());
        operations.extend(raising.map(|part| (part.opcode.operation(), position)));
    }
    operations.sort_unstable();
    operations
}
