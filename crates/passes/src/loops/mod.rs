//! A bounded, deterministic search for the fastest form of each innermost loop, and of long blocks.
//!
//! A form is the loop with its temporaries renamed, its dual instructions paired anew, pure work from its top
//! moved to the end of the iteration before, and pure work from its end to the top of the iteration after. Each is
//! scheduled, finalized and timed on its own.

mod budget;
mod duals;
mod footprint;
mod form;
mod rename;
mod rotate;
mod search;
mod trail;
mod transform;
mod ways_in;

use std::cmp::Reverse;

use wavesmith_ir::{Flow, FunctionKind, Inst, Loop};
use wavesmith_isa::SyncKind;

use crate::body::{Body, OpId};
use crate::finalize;
use crate::layout::{Gap, Layout, Sequence};
use crate::liveness::Liveness;
use crate::pipeline::Work;
use crate::schedule::{self, Cycles, Region};
use budget::Budget;
use form::{Form, Surroundings, find_peelable_loop, install};
pub(crate) use trail::{PeelableLoop, insert_peeling_blocks};

/// Each costs a pass over the function. It takes a chain of forms that spoil each other to need more.
const MOST_CONFIRMATIONS: usize = 8;
/// A shorter block has too little to gain from other registers.
const SHORTEST_BLOCK: usize = 24;
/// One part in so many.
const LEAST_GAIN: u32 = 20;
/// In operations of one function.
const ALWAYS_RENAMED: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// A few other orders, for the loops whose hazard fixes cost cycles.
    ReorderAfterFixes,
    /// One trial, for the loops that stall for most of their time.
    RenameStalled,
    /// A few trials, for the blocks outside the innermost loops that stall.
    SearchBlocks,
    SearchLoops,
}

impl Effort {
    fn applies_to(self, body: &Body, layout: &Layout, region: Region) -> bool {
        match self {
            Effort::ReorderAfterFixes => region.repeats && has_costly_fixes(body, layout, region),
            Effort::RenameStalled | Effort::SearchLoops => region.repeats,
            Effort::SearchBlocks => {
                !region.repeats && region.indices(&layout.sequence).len() >= SHORTEST_BLOCK
            }
        }
    }

    fn is_worth_it(self, body: &Body, ops: &[OpId], cycles: u32) -> bool {
        let busy = || ops.iter().map(|&id| u32::from(body[id].cost.matrix_busy.max(1))).sum::<u32>();
        match self {
            Effort::RenameStalled => cycles > 2 * busy(),
            Effort::SearchBlocks => cycles > busy() * 9 / 8,
            Effort::ReorderAfterFixes | Effort::SearchLoops => true,
        }
    }

    /// A small gain is not worth the input's choice of registers, unless a loop was searched for it.
    fn accepts(self, new: &Cycles, old: &Cycles) -> bool {
        let least_gain = if matches!(self, Effort::ReorderAfterFixes | Effort::SearchLoops) {
            0
        } else {
            old.total() / LEAST_GAIN
        };
        !new.loses_to(old) && new.total() + least_gain < old.total()
    }
}

/// Whether the input wrote the loop's waits, and it still needs a hundredth more instructions to be safe.
fn has_costly_fixes(body: &Body, layout: &Layout, region: Region) -> bool {
    let (indices, written) =
        (region.indices(&layout.sequence), &body.input.code[region.blocks.positions(body.input)]);
    let sync_insts = |gap: &Gap| {
        usize::from(gap.vector_nops + gap.wait_instructions(body.target.arch))
            + usize::from(gap.nop_states > 0)
            + usize::from(gap.bank_switch.is_some())
    };
    let length = indices.len() + layout.gaps[indices].iter().map(sync_insts).sum::<usize>();
    let takes_time =
        |inst: &&Inst| !matches!(inst.opcode.sync_kind(), Some(SyncKind::Clause | SyncKind::DelayAlu));
    let written_length = written.iter().filter(takes_time).count();
    length > written_length + written_length / 100 + region.blocks.indices().count()
        && written.iter().any(|inst| inst.opcode.sync_kind() == Some(SyncKind::Wait))
}

pub(crate) fn search(work: &mut Work) {
    improve(work, Effort::SearchBlocks);
    improve(work, Effort::SearchLoops);
}

pub(crate) fn improve(work: &mut Work, effort: Effort) {
    let mut baseline = work.take_layout();
    let (body, peelable_loops, rotates) = (&mut work.body, &work.peelable_loops, work.rotates);
    let mut regions = schedule::regions(body);
    regions.retain(|region| region.repeats || effort == Effort::SearchBlocks);
    let applies: Vec<bool> =
        regions.iter().map(|&region| effort.applies_to(body, &baseline, region)).collect();
    if !applies.contains(&true) {
        return work.set_layout(baseline);
    }
    let before = schedule::measure(body, &mut baseline, &regions);
    let original = |(index, region): (usize, &Region)| {
        let (sequence, Loop { first, last }) = (&baseline.sequence, region.blocks);
        let (ops, cycles) = (&sequence.ops[region.indices(sequence)], before[index].per_pass(*region));
        (applies[index] && effort.is_worth_it(body, ops, cycles)).then(|| Form {
            code: Sequence::of(first.0..last.0 + 1, |block| sequence.block(block)),
            ..Form::default()
        })
    };
    let mut originals: Vec<Option<Form>> = regions.iter().enumerate().map(original).collect();
    if effort == Effort::RenameStalled {
        keep_the_slowest(&mut originals, &before, baseline.sequence.ops.len());
        for ((form, cycles), &region) in originals.iter_mut().zip(&before).zip(&regions) {
            form.take_if(|form| is_near_its_bound(body, form, cycles.per_pass(region)));
        }
    }
    let mut forms =
        best_forms(body, &baseline.sequence, peelable_loops, &regions, originals, effort, rotates);
    // A form was timed without what reaches it from outside, so its gain is confirmed in place.
    for _ in 0..MOST_CONFIRMATIONS {
        if forms.iter().all(Option::is_none) {
            break;
        }
        let sequence = install(body, &baseline.sequence, peelable_loops, &forms);
        let peels = forms.iter().flatten().any(|form| !form.trailing.is_empty());
        let old_flow = peels.then(|| {
            let flow = Flow::new(&finalize::emit_bare(body, &sequence));
            std::mem::replace(&mut body.flow, flow)
        });
        let mut layout = finalize::fill_gaps(body, sequence);
        let after = schedule::measure(body, &mut layout, &regions);
        let mut all_gain = true;
        for ((form, new), old) in forms.iter_mut().zip(&after).zip(&before) {
            all_gain &= form.take_if(|_| !effort.accepts(new, old)).is_none();
        }
        // What a block leaves in flight can cost the loop after it a wait on every iteration.
        let slows_a_loop = regions
            .iter()
            .zip(after.iter().zip(&before))
            .any(|(region, (new, old))| region.repeats && new.loses_to(old));
        if all_gain && !slows_a_loop {
            return work.set_layout(layout);
        }
        if let Some(flow) = old_flow {
            body.flow = flow;
        }
        if all_gain {
            drop_forms_before_slower_loops(&mut forms, &before, &after);
        }
    }
    work.set_layout(baseline);
}

/// Renaming costs as much as the rest of `-O2`. So in a long function that is mostly stalling loops, only those
/// with the most cycles for each operation get it.
fn keep_the_slowest(forms: &mut [Option<Form>], cycles: &[Cycles], function_length: usize) {
    let mut remaining_budget = ALWAYS_RENAMED.max(function_length / 4);
    let length = |form: &Option<Form>| form.as_ref().map_or(0, |form| form.code.ops.len());
    let mut slowest: Vec<_> = forms.iter_mut().zip(cycles).filter(|(form, _)| form.is_some()).collect();
    slowest.sort_by_key(|(form, cycles)| Reverse(cycles.total() as usize / length(form)));
    for (form, _) in slowest {
        match remaining_budget {
            0 => *form = None,
            _ => remaining_budget = remaining_budget.saturating_sub(length(form)),
        }
    }
}

fn is_near_its_bound(body: &Body, form: &Form, cycles: u32) -> bool {
    let bounds = form.code.blocks().map(|block| rename::least_cycles(body, form.code.block(block)));
    bounds.sum::<u32>() >= cycles - cycles / LEAST_GAIN
}

/// Gives up the nearest form above each region that has lost, or all if there is none.
fn drop_forms_before_slower_loops(forms: &mut [Option<Form>], before: &[Cycles], after: &[Cycles]) {
    let mut has_dropped = false;
    for index in (0..forms.len()).filter(|&index| after[index].loses_to(&before[index])) {
        has_dropped |= forms[..index].iter_mut().rev().find_map(Option::take).is_some();
    }
    if !has_dropped {
        forms.fill(None);
    }
}

fn best_forms(
    body: &mut Body,
    sequence: &Sequence,
    peelable_loops: &[PeelableLoop],
    regions: &[Region],
    originals: Vec<Option<Form>>,
    effort: Effort,
    rotates: bool,
) -> Vec<Option<Form>> {
    if originals.iter().all(Option::is_none) {
        return originals;
    }
    // An indexed access may touch any register.
    let budget = (!body.has_opaque_op(&sequence.ops)).then(|| Budget::new(body, sequence));
    let liveness = Liveness::new(body, sequence);
    let lengths = originals.iter().flatten().map(|form| form.code.ops.len());
    let trials = search::trials_for(lengths, effort == Effort::SearchLoops);
    let best_form = |(original, &region): (Option<Form>, &Region)| {
        let (original, may_rotate) = (original?, rotates && region.repeats && budget.is_some());
        // The proof follows a trailing value only where no lane keeps an older one.
        let has_all_lanes = body.input.kind == FunctionKind::Kernel
            && liveness.runs_in_all_lanes(sequence.range(region.blocks.first).start);
        let may_trail =
            may_rotate && has_all_lanes && find_peelable_loop(peelable_loops, &original).is_some();
        let surroundings =
            Surroundings { region, liveness: &liveness, sequence, budget, may_rotate, may_trail };
        match effort {
            Effort::ReorderAfterFixes => search::reorder_again(body, &surroundings, original),
            Effort::RenameStalled => Some(search::rename_once(body, &surroundings, original)),
            _ => search::improve(body, &surroundings, original, trials),
        }
    };
    originals.into_iter().zip(regions).map(best_form).collect()
}
