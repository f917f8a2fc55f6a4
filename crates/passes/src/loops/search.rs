//! The search itself: a survey of the forms, then a hill climb from the best of them.

use std::ops::RangeInclusive;

use wavesmith_ir::FunctionKind;
use wavesmith_isa::Traits;

use super::rename::{Packing, Spread};
use super::transform::{Choices, Random, Transform};
use super::{Form, Surroundings};
use crate::body::Body;
use crate::finalize;
use crate::schedule::{self, Cycles, Strategy};

/// What the search may spend on a function's loops, and on its other blocks, in operations scheduled. This bounds
/// its time.
const LOOP_WORK: usize = 300_000;
const BLOCK_WORK: usize = 20_000;
const LOOP_TRIALS: RangeInclusive<usize> = 6..=2000;
const BLOCK_TRIALS: RangeInclusive<usize> = 2..=12;
/// A short loop has few forms.
const TRIALS_PER_OPERATION: usize = 10;
/// What a trial costs before its first operation, in operations.
const TRIAL_OVERHEAD: usize = 100;
/// This many probes of a register take as long as one operation.
const PROBES_PER_OPERATION: usize = 100;
/// How many forms the climb keeps going.
const CLIMBERS: usize = 6;

/// How many plain trials each of a function's loops, or each of its other blocks, gets.
pub(super) fn trials_for(lengths: impl Iterator<Item = usize>, are_loops: bool) -> usize {
    let (work, trials) = if are_loops { (LOOP_WORK, LOOP_TRIALS) } else { (BLOCK_WORK, BLOCK_TRIALS) };
    let work_per_round: usize = lengths.map(|length| length + TRIAL_OVERHEAD).sum();
    (work / work_per_round.max(1)).clamp(*trials.start(), *trials.end())
}

/// The best of a few orders that mind sync instructions more than the usual one does, if it beats `original`.
pub(super) fn reorder_again(body: &mut Body, surroundings: &Surroundings, original: Form) -> Option<Form> {
    let mut search = Search::new(body, surroundings, &original);
    let trials = [(128, 0), (128, 4), (32, 32), (512, 32)].map(|(overhead_weight, inertia)| {
        let strategy = Strategy { overhead_weight, inertia, lookahead: 16, ..Strategy::DEFAULT };
        search.try_out(&original, Transform { strategy, ..Transform::PLAIN })
    });
    search.best_of(trials)
}

/// The loop renamed and scheduled again, in one trial.
pub(super) fn rename_once(body: &mut Body, surroundings: &Surroundings, original: Form) -> Form {
    let transform = Transform {
        overlap: Some(Packing::FIRST),
        spread: Some(Spread::NEAR),
        strategy: Strategy { pairs: true, ..Strategy::DEFAULT },
        ..Transform::PLAIN
    };
    transform.apply(body, surroundings, original).0
}

/// The best form found in `trials` trials, if it beats `original`.
pub(super) fn improve(
    body: &mut Body,
    surroundings: &Surroundings,
    original: Form,
    trials: usize,
) -> Option<Form> {
    let ops = || original.code.ops.iter().copied();
    let choices = Choices {
        can_pair: ops().any(|id| body[id].is(Traits::DUAL) || body.inst(id).opcode.may_pair()),
        can_rotate: surroundings.may_rotate,
        has_banks: !body.entry_banks.is_empty(),
        can_trail: surroundings.may_trail,
        has_matrix_work: ops().any(|id| body[id].is(Traits::MATRIX)),
        has_tuning: body.target.arch.subtarget().tuning.as_ref().is_some(),
    };
    let trials = trials.min(TRIALS_PER_OPERATION * original.code.ops.len());
    // With no new register to take, a callable function has fewer forms.
    let share = if body.input.kind == FunctionKind::Callable { 2 } else { 1 };
    let work = trials * (original.code.ops.len() + TRIAL_OVERHEAD) / share;
    let mut search = Search::new(body, surroundings, &original);
    let mut climbers = Vec::new();
    for transform in Transform::survey(choices) {
        if 2 * search.spent <= work {
            climbers.push(search.try_out(&original, transform));
        }
    }
    let mut random = Random::new();
    // A climb that has long found nothing seldom starts to.
    while search.spent < work.min(search.spent_at_best + work * 2 / 5) {
        // The field narrows as the trials run out.
        climbers.sort_by_key(|climber| climber.score);
        climbers.truncate(CLIMBERS - search.spent * CLIMBERS / work);
        let (index, mark) = (random.below(climbers.len()), search.body.mark());
        let transform = climbers[index].transform.varied(&mut random, choices);
        let next = match random.below(3) {
            0 => search.try_out(&original, transform),
            _ => Trial { transform, ..search.try_out(&climbers[index].form, transform.again(&mut random)) },
        };
        if next.score <= climbers[index].score {
            climbers[index] = next;
        } else {
            search.body.forget_since(mark);
        }
    }
    search.best_of(climbers)
}

struct Trial {
    form: Form,
    transform: Transform,
    cycles: Cycles,
    /// The cycles, with a price on what makes a form less welcome.
    score: u32,
}

struct Search<'a, 'b> {
    body: &'a mut Body<'b>,
    surroundings: &'a Surroundings<'a>,
    to_beat: Cycles,
    /// In operations scheduled.
    spent: usize,
    best_score: u32,
    spent_at_best: usize,
}

impl<'a, 'b> Search<'a, 'b> {
    fn new(body: &'a mut Body<'b>, surroundings: &'a Surroundings<'a>, original: &Form) -> Search<'a, 'b> {
        let to_beat = cycles(body, surroundings, original);
        Search { body, surroundings, to_beat, spent: 0, best_score: u32::MAX, spent_at_best: 0 }
    }

    fn best_of(&self, trials: impl IntoIterator<Item = Trial>) -> Option<Form> {
        let gains = |trial: &Trial| trial.cycles.beats(&self.to_beat) && trial.score < self.to_beat.total();
        trials.into_iter().filter(gains).min_by_key(|trial| trial.score).map(|best| best.form)
    }

    fn try_out(&mut self, start: &Form, transform: Transform) -> Trial {
        let (form, probes) = transform.apply(self.body, self.surroundings, start.clone());
        self.spent += start.code.ops.len() + TRIAL_OVERHEAD + probes / PROBES_PER_OPERATION;
        let cycles = cycles(self.body, self.surroundings, &form);
        // A peeled iteration doubles the loop's code, so it has to earn that.
        let for_peeling = if form.trailing.is_empty() { 0 } else { cycles.total() / 50 };
        let score = cycles.total() + for_peeling + 4 * cycles.excess_over(&self.to_beat);
        if score < self.best_score {
            (self.best_score, self.spent_at_best) = (score, self.spent);
        }
        Trial { form, transform, cycles, score }
    }
}

fn cycles(body: &mut Body, surroundings: &Surroundings, form: &Form) -> Cycles {
    let mut layout = finalize::fill_gaps(body, form.code.clone());
    schedule::measure(body, &mut layout, &[surroundings.region])[0]
}
