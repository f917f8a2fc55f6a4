//! The nodes that a fixed point must visit again.

/// Hands out its nodes in rising sweeps: one at or before the last that was taken waits for the next sweep.
/// So a deep nest of loops does not settle each inner loop anew for each change of an outer one.
#[derive(Clone, Debug)]
pub struct Worklist {
    words: Vec<u64>,
    count: usize,
    /// Where the sweep goes on.
    next: usize,
}

impl Worklist {
    /// For nodes below `nodes`.
    pub fn empty(nodes: usize) -> Worklist {
        Worklist { words: vec![0; nodes / 64 + 1], count: 0, next: 0 }
    }

    pub fn full(nodes: usize) -> Worklist {
        let mut worklist = Worklist::empty(nodes);
        (0..nodes).for_each(|node| worklist.push(node));
        worklist
    }

    #[inline]
    pub fn push(&mut self, node: usize) {
        let (word, bit) = (&mut self.words[node / 64], 1 << (node % 64));
        self.count += usize::from(*word & bit == 0);
        *word |= bit;
    }

    /// Also takes the sweep back to `node`, if it has passed that.
    #[inline]
    pub fn push_and_rewind(&mut self, node: usize) {
        self.push(node);
        self.next = self.next.min(node);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        self.count = self.count.checked_sub(1)?;
        let mut word = self.next / 64;
        let mut bits = self.words[word] & u64::MAX << (self.next % 64);
        while bits == 0 {
            word = if word + 1 == self.words.len() { 0 } else { word + 1 };
            bits = self.words[word];
        }
        self.words[word] &= !(1 << bits.trailing_zeros());
        self.next = word * 64 + bits.trailing_zeros() as usize + 1;
        Some(self.next - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_node_waits_for_the_next_sweep_unless_that_is_rewound() {
        let mut worklist = Worklist::empty(128);
        [70, 127, 70].into_iter().for_each(|node| worklist.push(node));
        assert_eq!(worklist.pop(), Some(70));
        worklist.push(3);
        worklist.push_and_rewind(65);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| worklist.pop())), [65, 127, 3]);
    }
}
