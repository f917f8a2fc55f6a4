//! The plain containers that allocation is built from.

use std::ops::{BitAnd, BitOr, Index, Not, Range};

/// Items sorted by a small key, in one allocation.
pub(super) struct Buckets<T> {
    items: Vec<T>,
    starts: Vec<u32>,
}

impl<T: Copy + Default> Buckets<T> {
    /// Runs over `keyed` twice. Items with one key keep their order.
    pub(super) fn new<I: Iterator<Item = (u32, T)>>(keys: usize, keyed: impl Fn() -> I) -> Buckets<T> {
        let mut starts = vec![0u32; keys + 2];
        keyed().for_each(|(key, _)| starts[key as usize + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut items = vec![T::default(); starts[keys + 1] as usize];
        keyed().for_each(|(key, item)| {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        starts.pop();
        Buckets { items, starts }
    }

    /// Sorts each bucket, and drops each item that `absorbs` takes into the one before it.
    pub(super) fn sort_and_merge(&mut self, absorbs: impl Fn(&mut T, &T) -> bool)
    where
        T: Ord,
    {
        let (mut start, mut kept) = (0, 0);
        for key in 0..self.len() {
            let (first, end) = (kept, self.starts[key + 1] as usize);
            self.items[start..end].sort_unstable();
            for index in start..end {
                let item = self.items[index];
                if kept == first || !absorbs(&mut self.items[kept - 1], &item) {
                    self.items[kept] = item;
                    kept += 1;
                }
            }
            (start, self.starts[key + 1]) = (end, kept as u32);
        }
        self.items.truncate(kept);
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }
}

impl<T> Default for Buckets<T> {
    fn default() -> Buckets<T> {
        Buckets { items: Vec::new(), starts: vec![0] }
    }
}

impl<T> Index<usize> for Buckets<T> {
    type Output = [T];

    #[inline]
    fn index(&self, key: usize) -> &[T] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

/// Numbers of registers or of slots.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Places(pub [u64; Places::WORDS]);

impl Places {
    pub(super) const MOST: u32 = 1024;
    const WORDS: usize = Places::MOST as usize / 64;
    pub(super) const ALL: Places = Places([u64::MAX; Places::WORDS]);

    pub(super) fn one(place: u32) -> Places {
        let mut places = Places::default();
        places.insert(place);
        places
    }

    /// What lies past the last place is left out, here and in the methods below.
    pub(super) fn range(range: Range<u32>) -> Places {
        let below = |end: u32, word: usize| {
            u64::MAX.checked_shr(64 - end.saturating_sub(64 * word as u32).min(64)).unwrap_or(0)
        };
        Places(std::array::from_fn(|word| below(range.end, word) & !below(range.start, word)))
    }

    /// The numbers with this remainder by `modulus`, which divides 64.
    pub(super) fn congruent(remainder: u32, modulus: u32) -> Places {
        Places([(u64::MAX / ((1 << modulus) - 1)) << (remainder % modulus); Places::WORDS])
    }

    /// Every number less `distance`.
    pub(super) fn lowered(&self, distance: u32) -> Places {
        if distance == 0 {
            return *self;
        }
        let word =
            |index: usize| u128::from(self.0.get(index + distance as usize / 64).copied().unwrap_or(0));
        Places(std::array::from_fn(|index| ((word(index) | word(index + 1) << 64) >> (distance % 64)) as u64))
    }

    /// Every number plus `distance`.
    pub(super) fn raised(&self, distance: u32) -> Places {
        let word = |index: usize| {
            u128::from(self.0.get(index.wrapping_sub(distance as usize / 64)).copied().unwrap_or(0))
        };
        Places(std::array::from_fn(|index| {
            ((word(index) << 64 | word(index.wrapping_sub(1))) << (distance % 64) >> 64) as u64
        }))
    }

    #[inline]
    pub(super) fn insert(&mut self, place: u32) {
        if let Some(word) = self.0.get_mut(place as usize / 64) {
            *word |= 1 << (place % 64);
        }
    }

    pub(super) fn insert_all(&mut self, places: Range<u32>) {
        places.for_each(|place| self.insert(place));
    }

    #[inline]
    pub(super) fn remove(&mut self, place: u32) {
        if let Some(word) = self.0.get_mut(place as usize / 64) {
            *word &= !(1 << (place % 64));
        }
    }

    #[inline]
    pub(super) fn contains(&self, place: u32) -> bool {
        self.0.get(place as usize / 64).is_some_and(|word| word >> (place % 64) & 1 == 1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    pub(super) fn count(&self) -> u32 {
        self.0.iter().filter(|&&word| word != 0).map(|word| word.count_ones()).sum()
    }

    pub(super) fn iter(mut self) -> impl Iterator<Item = u32> {
        let mut index = 0;
        std::iter::from_fn(move || {
            index += self.0[index..].iter().position(|&word| word != 0)?;
            let bit = self.0[index].trailing_zeros();
            self.0[index] &= self.0[index] - 1;
            Some(64 * index as u32 + bit)
        })
    }

    /// The numbers at which a run of `count` lies within this set.
    pub(super) fn starts_of(mut self, count: u32) -> Places {
        let mut covered = 1;
        while covered < count {
            let step = covered.min(count - covered);
            self = self & self.lowered(step);
            covered += step;
        }
        self
    }

    /// The aligned runs of `size`, which divides 32, that lie within this set.
    pub(super) fn whole_blocks(self, size: u32) -> Places {
        let starts = self.starts_of(size) & Places::congruent(0, size);
        Places(starts.0.map(|word| (word << size).wrapping_sub(word)))
    }

    pub(super) fn last(&self) -> Option<u32> {
        let word = self.0.iter().rposition(|&word| word != 0)?;
        Some(64 * word as u32 + self.0[word].ilog2())
    }

    pub(super) fn first(&self) -> Option<u32> {
        let word = self.0.iter().position(|&word| word != 0)?;
        Some(64 * word as u32 + self.0[word].trailing_zeros())
    }

    /// Keeps what is in `preferred`, unless that would be nothing.
    pub(super) fn prefer(&mut self, preferred: Places) {
        let both = *self & preferred;
        if !both.is_empty() {
            *self = both;
        }
    }
}

impl FromIterator<u32> for Places {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Places {
        let mut places = Places::default();
        numbers.into_iter().for_each(|number| places.insert(number));
        places
    }
}

impl BitAnd for Places {
    type Output = Places;

    fn bitand(self, other: Places) -> Places {
        Places(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl BitOr for Places {
    type Output = Places;

    fn bitor(self, other: Places) -> Places {
        Places(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl Not for Places {
    type Output = Places;

    fn not(self) -> Places {
        Places(self.0.map(|word| !word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_shifts_cross_a_word_boundary() {
        assert!(Places::range(62..67).starts_of(3) == Places::range(62..65));
        assert!(Places::range(130..140).lowered(70) == Places::range(60..70));
        assert!(Places::range(60..70).raised(70) == Places::range(130..140));
        assert!(Places::range(54..67).whole_blocks(4) == Places::range(56..64));
        assert_eq!((Places::congruent(3, 4) & Places::range(64..128)).first(), Some(67));
    }
}
