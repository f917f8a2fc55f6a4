//! The score of the last operation that holds each register.

use wavesmith_ir::UnitSet;
use wavesmith_isa::{Unit, Units, set_bits};

/// The set answers the common question, "none of these", without touching the scores, and makes
/// clearing cheap.
#[derive(Default)]
pub(super) struct Track {
    held: UnitSet,
    /// Allocated on first use: most functions use few of the tracks.
    scores: Vec<u32>,
    in_use: bool,
}

impl Track {
    pub(super) fn is_empty(&self) -> bool {
        !self.in_use
    }

    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.in_use) {
            self.held = UnitSet::default();
        }
    }

    #[inline]
    pub(super) fn hold(&mut self, units: Units, score: u32) {
        if self.scores.is_empty() {
            self.scores = vec![0; Unit::COUNT];
        }
        self.in_use = true;
        self.held.insert(units);
        self.scores[units.indices()].fill(score);
    }

    /// Increments each score above `completed`.
    pub(super) fn increment_scores(&mut self, completed: u32) {
        for unit in self.held.iter() {
            let score = &mut self.scores[unit.index()];
            *score += u32::from(*score > completed);
        }
    }

    /// The youngest score that holds any of `units`, and the first unit that it holds.
    #[inline]
    pub(super) fn youngest(&self, units: Units) -> Option<(u32, Unit)> {
        let mut youngest = None;
        for unit in set_bits(self.held.bits(units)).map(|bit| Unit(units.first.0 + bit as u16)) {
            let score = self.scores[unit.index()];
            if youngest.is_none_or(|(older, _)| older < score) {
                youngest = Some((score, unit));
            }
        }
        youngest
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Unit, u32)> {
        self.in_use
            .then(|| self.held.iter())
            .into_iter()
            .flatten()
            .map(|unit| (unit, self.scores[unit.index()]))
    }
}
