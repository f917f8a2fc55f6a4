//! How to make one form of a loop from another, and the transforms that the search tries.

use wavesmith_timing::Numbers;

use super::rename::{self, Banking, Packing, Spread};
use super::trail::{self, Trail};
use super::{Form, Surroundings, duals, rotate};
use crate::body::Body;
use crate::schedule::{self, Strategy};

/// The steps, in their order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transform {
    pub overlap: Option<Packing>,
    /// Spend copies so that more can run ahead.
    pub detaches: bool,
    pub spread: Option<Spread>,
    pub hoists: bool,
    /// How much of the work that could run an iteration ahead does so.
    pub ahead_eighths: usize,
    pub trail: Option<Trail>,
    pub strategy: Strategy,
}

/// The choices that make a difference to a loop.
#[derive(Clone, Copy)]
pub(super) struct Choices {
    pub can_pair: bool,
    pub can_rotate: bool,
    pub can_trail: bool,
    pub has_banks: bool,
    pub has_matrix_work: bool,
    pub has_tuning: bool,
}

impl Transform {
    pub(super) const PLAIN: Transform = Transform {
        overlap: None,
        detaches: false,
        spread: None,
        hoists: false,
        ahead_eighths: 0,
        trail: None,
        strategy: Strategy::DEFAULT,
    };

    /// The new form, and the probes of registers that renaming took.
    pub(super) fn apply(
        &self,
        body: &mut Body,
        surroundings: &Surroundings,
        mut form: Form,
    ) -> (Form, usize) {
        let mut probes = 0;
        trail::stop(&mut form);
        if self.strategy.pairs {
            form.code = duals::split(body, &form.code);
        }
        if let Some(packing) = self.overlap {
            probes += rename::overlap_chains(body, surroundings, &mut form, packing);
        }
        if let Some(spread) = self.spread {
            if self.detaches && self.ahead_eighths > 0 && form.prologue.is_empty() {
                rotate::detach_results(body, surroundings, &mut form);
            }
            probes += rename::spread_temporaries(body, surroundings, &mut form, spread);
            rotate::drop_idle_copies(body, &mut form);
        }
        if self.hoists {
            rotate::hoist_invariants(body, surroundings, &mut form);
        }
        if self.ahead_eighths > 0 {
            rotate::run_ahead(body, surroundings, &mut form, self.ahead_eighths);
        }
        if let Some(trail) = self.trail {
            trail::start(body, &mut form, trail);
        }
        let (reordered, pairs) = schedule::reorder(body, &form.code, &[surroundings.region], self.strategy);
        form.code = reordered;
        duals::join(body, &mut form, &pairs);
        (form, probes)
    }

    /// The likeliest come first, since a long loop gets only some.
    pub(super) fn survey(choices: Choices) -> Vec<Transform> {
        let trail = |share| choices.can_trail.then_some(Trail { share, takes_any: !choices.has_matrix_work });
        let overlap = Some(Packing::FIRST);
        let renamings = [(None, Some(Spread::FAR)), (overlap, Some(Spread::NEAR)), (None, None)];
        let mut transforms = Vec::new();
        for (inertia, pairs) in [(0, choices.can_pair), (4, false)] {
            for (ahead_eighths, detaches) in
                [(0, false), (8, true), (8, false)].into_iter().take(if choices.can_rotate { 3 } else { 1 })
            {
                for trail in
                    [None, trail(8), trail(16)].into_iter().take(if choices.can_trail { 3 } else { 1 })
                {
                    for (overlap, spread) in renamings {
                        let strategy = Strategy { pairs, inertia, lookahead: 24, ..Strategy::DEFAULT };
                        transforms.push(Transform {
                            overlap,
                            detaches,
                            spread,
                            hoists: true,
                            ahead_eighths,
                            trail,
                            strategy,
                        });
                    }
                }
            }
        }
        transforms
    }

    pub(super) fn varied(mut self, random: &mut Random, choices: Choices) -> Transform {
        let strategy = &mut self.strategy;
        strategy.seed = random.below(1 << 20) as u32;
        self.overlap = self.overlap.map(|_| Packing::numbered(random.below(1 << 20) as u32));
        let mut changes = 0;
        while changes < 2 {
            match random.below(16) {
                0 => strategy.overhead_weight = random.one_of(&[0, 1, 2, 4, 8, 16, 32, 128]),
                1 => strategy.lookahead = random.one_of(&[2, 4, 8, 16, 32, 64]),
                2 => strategy.exit_latency_quarters = random.one_of(&[0, 1, 2, 4]),
                3 if choices.has_matrix_work => strategy.follows_matrix_order ^= true,
                4 => strategy.inertia = random.one_of(&[0, 1, 2, 4, 8, 32]),
                5 if choices.can_pair => strategy.pairs ^= true,
                6 => strategy.jitter = random.one_of(&[0, 2, 4, 8, 16, 48]),
                7 if choices.has_tuning => {
                    strategy.numbers = random.one_of(&[Numbers::Llvm, Numbers::Tuned]);
                    strategy.limit_weight = random.one_of(&[0, 2, 8, 32]);
                }
                8 if choices.can_rotate => self.ahead_eighths = random.below(9),
                9 if choices.can_rotate => self.detaches ^= true,
                10 => {
                    let reach = random.one_of(&[0, 8, 16, 32, 64, 128, 512]);
                    let banks = random.one_of(&[Banking::Keep, Banking::Roam]);
                    self.spread = (reach > 0).then_some(Spread { reach, banks });
                }
                11 => self.overlap = self.overlap.xor(Some(Packing::FIRST)),
                12 | 13 if choices.can_trail => {
                    let share =
                        (self.trail.map_or(4, |trail| trail.share) + random.below(9)).saturating_sub(4);
                    let takes_any = !choices.has_matrix_work || random.below(4) == 0;
                    self.trail = (share > 0).then_some(Trail { share: share.min(32), takes_any });
                }
                14 | 15 if choices.has_banks => {
                    self.spread = Some(Spread { reach: random.one_of(&[4, 16, 64]), banks: Banking::Gather })
                }
                _ => continue,
            }
            changes += 1;
        }
        self
    }

    /// For a form that this transform has made: only some of the steps that would change it much.
    pub(super) fn again(self, random: &mut Random) -> Transform {
        Transform {
            overlap: self.overlap.filter(|_| random.below(3) == 0),
            spread: self.spread.filter(|_| random.below(3) == 0),
            ahead_eighths: random.one_of(&[0, 0, 0, 1, 2]),
            ..self
        }
    }
}

/// Xorshift with a fixed seed: the same input gives the same output everywhere.
pub(super) struct Random(u64);

impl Random {
    pub(super) fn new() -> Random {
        Random(0x9e37_79b9_7f4a_7c15)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 32) as usize % bound
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
