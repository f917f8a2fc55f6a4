//! Union-find with path halving (Tarjan and van Leeuwen, "Worst-case analysis of set union algorithms", 1984).
//!
//! Invariant: an element's parent is not greater than the element, so the root of a set is its smallest element.

#[derive(Default)]
pub struct UnionFind {
    parents: Vec<u32>,
}

impl UnionFind {
    pub fn new(element_count: usize) -> UnionFind {
        UnionFind { parents: (0..element_count as u32).collect() }
    }

    /// As [`UnionFind::new`], keeping the allocation.
    pub fn reset(&mut self, element_count: usize) {
        self.parents.clear();
        self.parents.extend(0..element_count as u32);
    }

    /// Adds a set with one element, and returns that element.
    #[inline]
    pub fn add_set(&mut self) -> u32 {
        let element = self.parents.len() as u32;
        self.parents.push(element);
        element
    }

    #[inline]
    pub fn find_root(&mut self, mut element: u32) -> u32 {
        while self.parents[element as usize] != element {
            self.parents[element as usize] = self.parents[self.parents[element as usize] as usize];
            element = self.parents[element as usize];
        }
        element
    }

    /// Returns the root of the merged set and the former root of the other, unless they were one set already.
    #[inline]
    pub fn merge_sets(&mut self, first: u32, second: u32) -> Option<[u32; 2]> {
        let (first, second) = (self.find_root(first), self.find_root(second));
        let (root, child) = (first.min(second), first.max(second));
        self.parents[child as usize] = root;
        (root != child).then_some([root, child])
    }

    /// For each element, the index of its set in the order of the roots. Only [`UnionFind::reset`] may follow.
    pub fn number_sets(&mut self) -> &[u32] {
        let mut set_count = 0;
        for element in 0..self.parents.len() {
            let parent = self.parents[element] as usize;
            self.parents[element] = if parent == element { set_count } else { self.parents[parent] };
            set_count += u32::from(parent == element);
        }
        &self.parents
    }
}

#[cfg(test)]
mod tests {
    use super::UnionFind;

    #[test]
    fn the_root_is_the_smallest_element() {
        let mut sets = UnionFind::new(5);
        assert_eq!(sets.merge_sets(4, 2), Some([2, 4]));
        assert_eq!(sets.merge_sets(4, 1), Some([1, 2]));
        assert_eq!(sets.merge_sets(2, 4), None);
        assert_eq!([0, 2, 3, 4].map(|element| sets.find_root(element)), [0, 1, 3, 1]);
    }

    #[test]
    fn sets_are_numbered_by_their_roots() {
        let mut sets = UnionFind::new(4);
        let added = sets.add_set();
        sets.merge_sets(added, 3);
        sets.merge_sets(3, 0);
        assert_eq!(sets.number_sets(), [0, 1, 2, 0, 0]);
    }
}
