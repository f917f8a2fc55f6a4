//! Interference: which registers are occupied at which program points. Updates and queries take logarithmic time,
//! however long the range.
//!
//! Two ranges overlap exactly when one covers the other's start, or starts inside it. There is one segment
//! tree for each case.

use std::ops::Range;

use super::sets::Places;

pub(super) struct Timeline {
    steps: usize,
    /// For each node.
    words: usize,
    /// The places taken throughout a node's steps.
    covering: Vec<u64>,
    /// The places whose use starts at one of a node's steps.
    starting: Vec<u64>,
}

impl Timeline {
    pub(super) fn new(steps: usize, places: u32) -> Timeline {
        let words = places.div_ceil(64) as usize;
        Timeline { steps, words, covering: vec![0; 2 * steps * words], starting: vec![0; 2 * steps * words] }
    }

    /// Places past the timeline's own are ignored.
    pub(super) fn take(&mut self, places: Range<u32>, steps: Range<u32>) {
        for word in places.start as usize / 64..(places.end.div_ceil(64) as usize).min(self.words) {
            let (low, high) =
                (places.start.saturating_sub(64 * word as u32), (places.end - 64 * word as u32).min(64));
            let bits = u64::MAX >> (64 - (high - low)) << low;
            for_each_node_of(self.steps, steps.clone(), |node| {
                self.covering[node * self.words + word] |= bits
            });
            for node in ancestors(self.steps + steps.start as usize) {
                let starting = &mut self.starting[node * self.words + word];
                if std::mem::replace(starting, *starting | bits) & bits == bits {
                    break;
                }
            }
        }
    }

    pub(super) fn taken(&self, steps: Range<u32>) -> Places {
        let mut taken = Places::default();
        let mut add = |tree: &[u64], node: usize| {
            taken
                .0
                .iter_mut()
                .zip(&tree[node * self.words..][..self.words])
                .for_each(|(word, bits)| *word |= bits);
        };
        ancestors(self.steps + steps.start as usize).for_each(|node| add(&self.covering, node));
        for_each_node_of(self.steps, steps.start..steps.end.min(self.steps as u32), |node| {
            add(&self.starting, node)
        });
        taken
    }
}

/// Starting with the node itself.
fn ancestors(node: usize) -> impl Iterator<Item = usize> {
    (0..=node.ilog2()).map(move |level| node >> level)
}

/// The fewest nodes that make up `steps`.
#[inline]
fn for_each_node_of(leaves: usize, steps: Range<u32>, mut visit: impl FnMut(usize)) {
    let (mut start, mut end) = (leaves + steps.start as usize, leaves + steps.end as usize);
    while start < end {
        if start % 2 == 1 {
            visit(start);
        }
        if end % 2 == 1 {
            visit(end - 1);
        }
        (start, end) = (start.div_ceil(2), end / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_taken_exactly_where_the_ranges_overlap() {
        let ranges = || (0..11).flat_map(|start| (start + 1..=11).map(move |end| start..end));
        for taken in ranges() {
            let mut timeline = Timeline::new(11, 128);
            timeline.take(62..66, taken.clone());
            for asked in ranges() {
                let overlaps = asked.start < taken.end && taken.start < asked.end;
                assert!(timeline.taken(asked) == Places::range(if overlaps { 62..66 } else { 0..0 }));
            }
        }
    }
}
