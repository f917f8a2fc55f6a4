//! Global next-use distances. A loop exit counts as a long distance.

use crate::allocate::listing::Shape;
use crate::allocate::program::Program;
use crate::allocate::sets::Buckets;
use crate::allocate::webs::{WebId, Webs};

/// Farther than any two steps are apart.
pub(super) const LOOP_EXIT: u64 = 1 << 32;
/// Loops farther out than this are not looked at.
const MOST_LOOPS: usize = 4;

pub(super) struct NextUses {
    /// By web, in order.
    uses: Buckets<Use>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    step: u32,
    reg_operand: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct NextUse {
    /// As a step number that goes on counting around and out of loops.
    pub when: u64,
    /// The operand that needs it. It takes the rest of a tuple along.
    pub reg_operand: u32,
}

impl NextUses {
    pub(super) fn new(program: &Program, webs: &Webs) -> NextUses {
        let uses = Buckets::new(webs.all.len(), || {
            let reg_operands = (0..program.steps.len())
                .flat_map(|step| program.get_operand_range(step).map(move |reg_operand| (step, reg_operand)));
            reg_operands.flat_map(|(step, index)| {
                let reg_operand = &program.reg_operands[index];
                let needed = webs
                    .of(reg_operand)
                    .iter()
                    .zip(webs.needs_of(reg_operand))
                    .filter(|(_, [before, _])| before.exists());
                needed.map(move |(&web, _)| (web, Use { step: step as u32, reg_operand: index as u32 }))
            })
        });
        NextUses { uses }
    }

    /// The first use after `step`, which is in `block`.
    pub(super) fn after(
        &self,
        web: WebId,
        step: u32,
        block: u32,
        shape: &Shape,
        program: &Program,
    ) -> NextUse {
        let uses = &self.uses[web as usize];
        let first_from = |step: u32| uses.get(uses.partition_point(|found| found.step < step));
        let next = first_from(step + 1);
        let at = |found: &Use, detour: u64| NextUse {
            when: u64::from(found.step) + detour,
            reg_operand: found.reg_operand,
        };
        let innermost = if shape.blocks[block as usize].heads.is_empty() {
            shape.blocks[block as usize].within
        } else {
            Some(block)
        };
        let mut detour = 0;
        for header in
            std::iter::successors(innermost, |&header| shape.blocks[header as usize].within).take(MOST_LOOPS)
        {
            let blocks = &shape.blocks[header as usize].heads;
            let steps = program.block(blocks.start).start as u32..program.block(blocks.end - 1).end as u32;
            if let Some(ahead) = next.filter(|found| found.step < steps.end) {
                return at(ahead, detour);
            } else if let Some(behind) = first_from(steps.start).filter(|found| found.step < steps.end) {
                return at(behind, detour + steps.len() as u64);
            }
            detour += LOOP_EXIT;
        }
        next.or(uses.first()).map_or(NextUse { when: detour + LOOP_EXIT, reg_operand: u32::MAX }, |found| {
            at(found, detour + if next.is_some() { 0 } else { LOOP_EXIT })
        })
    }
}
