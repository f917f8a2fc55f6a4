//! Proves that the waits after a call still cover whatever the callee left in flight.
//!
//! Any register may be pending then, so up to a wait for a count of 0 the second function must have the same
//! instructions as the first, and waits that are at least as strict between them. From its first other instruction on,
//! the first function must not wait on that counter again before the next call.

use wavesmith_ir::Exit;
use wavesmith_isa::{Counter, Counters};

use super::difference::{Difference, one_sided};
use super::product::Product;
use super::{AFTER, BEFORE, BOTH};

pub(super) fn check_waits_after_calls(product: &Product) -> Result<(), Difference> {
    let before = &product.sides[BEFORE];
    let ends_in_call = |segment: usize| {
        let last = product.get_blocks(&product.segments[segment], BEFORE).last();
        last.is_some_and(|&last| {
            last.index() < before.function.blocks.len() && before.prepared.flow.exit(last) == Exit::Call
        })
    };
    let calls: Vec<usize> = (0..product.segments.len()).filter(|&segment| ends_in_call(segment)).collect();
    for counter in Counters::DRAINED_BY_CALLS.iter().filter(|_| !calls.is_empty()) {
        let mut is_visited = vec![[false; 2]; product.segments.len()];
        let get_successors = |segment: usize, has_diverged: bool| {
            product.segments[segment].successors.iter().map(move |edge| (edge.segment as usize, has_diverged))
        };
        let mut stack: Vec<(usize, bool)> =
            calls.iter().flat_map(|&call| get_successors(call, false)).collect();
        while let Some((segment, has_diverged)) = stack.pop() {
            if !std::mem::replace(&mut is_visited[segment][usize::from(has_diverged)], true)
                && let Some(has_diverged) = compare_segment(product, segment, counter, has_diverged)?
                && !ends_in_call(segment)
            {
                stack.extend(get_successors(segment, has_diverged));
            }
        }
    }
    Ok(())
}

/// Returns whether the instructions have diverged by the segment's end, or `None` once the counter is drained.
fn compare_segment(
    product: &Product,
    segment: usize,
    counter: Counter,
    mut has_diverged: bool,
) -> Result<Option<bool>, Difference> {
    let [before, after] = BOTH.map(|side| list_steps(product, segment, side, counter));
    let mut after = after.into_iter();
    for step in before {
        let partner = after.next().filter(|_| !has_diverged);
        let actual_count = partner.and_then(|partner| partner.wait).map(|(count, _)| count);
        if actual_count == Some(0) {
            return Ok(None);
        }
        if let Some((count, position)) = step.wait
            && actual_count.is_none_or(|actual_count| actual_count > count)
        {
            let mut positions = one_sided(BEFORE, Some(position));
            positions[AFTER] = partner.and_then(|partner| partner.position);
            let message = "the second lacks a wait of the first for what a callee may have left in flight";
            return Err(Difference::mismatch(positions, message));
        }
        let get_opcode_and_operands = |side: usize, step: Step| {
            step.position.map(|position| {
                (product.sides[side].code[position].opcode, product.sides[side].code[position].operands)
            })
        };
        has_diverged |= partner.is_none_or(|partner| {
            get_opcode_and_operands(AFTER, partner) != get_opcode_and_operands(BEFORE, step)
        });
    }
    Ok(Some(has_diverged))
}

/// An instruction that is no wait, nop or hint, or the end of the segment.
#[derive(Clone, Copy)]
struct Step {
    position: Option<usize>,
    /// The lowest count that is waited for right before it, and the position of that wait.
    wait: Option<(u8, usize)>,
}

fn list_steps(product: &Product, segment: usize, side: usize, counter: Counter) -> Vec<Step> {
    let (segment, function) = (&product.segments[segment], &product.sides[side]);
    let mut work = product.iter_operations(segment, side).peekable();
    let (mut steps, mut wait) = (Vec::new(), None);
    for position in product.get_blocks(segment, side).iter().flat_map(|&block| function.range(block)) {
        let count = function.code[position].wait().and_then(|wait| wait.get(counter));
        wait = wait.into_iter().chain(count.map(|count| (count, position))).min();
        if work.next_if_eq(&position).is_some() {
            steps.push(Step { position: Some(position), wait: wait.take() });
        }
    }
    steps.push(Step { position: None, wait });
    steps
}
