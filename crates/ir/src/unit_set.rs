//! A set of registers, one bit for each unit.

use wavesmith_isa::{Unit, Units, set_bits};

/// One spare word lets a run be read or written as two words without a test.
const WORDS: usize = Unit::COUNT.div_ceil(64) + 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnitSet([u64; WORDS]);

impl UnitSet {
    pub const ALL: UnitSet = UnitSet([u64::MAX; WORDS]);

    #[inline]
    pub fn insert(&mut self, units: Units) {
        let (word, low, high) = masks(units);
        self.0[word] |= low;
        self.0[word + 1] |= high;
    }

    #[inline]
    pub fn remove(&mut self, units: Units) {
        let (word, low, high) = masks(units);
        self.0[word] &= !low;
        self.0[word + 1] &= !high;
    }

    /// Which of `units` are in the set, with the first as bit 0.
    #[inline]
    pub fn bits(&self, units: Units) -> u64 {
        let (word, offset) = (units.first.index() / 64, units.first.index() % 64);
        let pair = u128::from(self.0[word]) | u128::from(self.0[word + 1]) << 64;
        (pair >> offset) as u64 & ((1 << units.count) - 1)
    }

    #[inline]
    pub fn intersects(&self, units: Units) -> bool {
        self.bits(units) != 0
    }

    pub fn contains(&self, unit: Unit) -> bool {
        self.intersects(unit.alone())
    }

    /// Adds `other`, and says whether that changed anything.
    pub fn union_with(&mut self, other: &UnitSet) -> bool {
        let mut added = 0;
        for (own_bits, other_bits) in self.0.iter_mut().zip(other.0) {
            added |= other_bits & !*own_bits;
            *own_bits |= other_bits;
        }
        added != 0
    }

    pub fn subtract(&mut self, other: &UnitSet) {
        self.0.iter_mut().zip(other.0).for_each(|(own_bits, other_bits)| *own_bits &= !other_bits);
    }

    /// How many units are in both sets.
    pub fn count_shared(&self, other: &UnitSet) -> u32 {
        self.0.iter().zip(other.0).map(|(own_bits, other_bits)| (own_bits & other_bits).count_ones()).sum()
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Unit> {
        let (mut word, mut bits) = (0, set_bits(self.0[0]));
        std::iter::from_fn(move || {
            loop {
                if let Some(bit) = bits.next() {
                    return Some(Unit((word * 64 + bit) as u16));
                }
                word += 1;
                bits = set_bits(*self.0[..WORDS - 1].get(word)?);
            }
        })
    }
}

#[inline]
fn masks(units: Units) -> (usize, u64, u64) {
    let pair = ((1u128 << units.count) - 1) << (units.first.index() % 64);
    (units.first.index() / 64, pair as u64, (pair >> 64) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_may_straddle_two_words() {
        let mut set = UnitSet::default();
        set.insert(Units { first: Unit(62), count: 4 });
        set.remove(Unit(63).alone());
        assert_eq!(set.iter().collect::<Vec<_>>(), [Unit(62), Unit(64), Unit(65)]);
        assert_eq!(set.bits(Units { first: Unit(61), count: 4 }), 0b1010);
    }
}
