//! The dominator tree of the segments (Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm"), and phi
//! placement.
//!
//! Segments are in reverse postorder, so a dominator has a lower index than the segments that it dominates.

use crate::verify::product::Segment;

pub(super) struct Dominance {
    /// Each segment's immediate dominator; the first segment's is itself.
    pub parents: Vec<u32>,
    /// The tree in preorder, with siblings in reverse postorder: every forward edge runs forward in it too.
    pub preorder: Vec<u32>,
    /// Each segment's index in `preorder`, and the size of its subtree.
    spans: Vec<(u32, u32)>,
}

impl Dominance {
    pub(super) fn new(segments: &[Segment]) -> Dominance {
        let mut parents = vec![0; segments.len()];
        meet_predecessors(segments, &mut parents, false);
        let tree = Dominance::from_parents(parents);
        // Forward edges alone give the answer unless some loop has two entries.
        let is_reducible = segments.iter().zip(0..).all(|(segment, header)| {
            segment
                .predecessors
                .iter()
                .all(|from| from.segment < header || tree.dominates(header, from.segment))
        });
        if is_reducible {
            return tree;
        }
        let mut parents = tree.parents;
        while meet_predecessors(segments, &mut parents, true) {}
        Dominance::from_parents(parents)
    }

    pub(super) fn from_parents(parents: Vec<u32>) -> Dominance {
        let mut spans = vec![(0, 1); parents.len()];
        for segment in (1..parents.len()).rev() {
            spans[parents[segment] as usize].1 += spans[segment].1;
        }
        let mut next_child = vec![1; parents.len()];
        let mut preorder = vec![0; parents.len()];
        for segment in 1..parents.len() {
            let start = next_child[parents[segment] as usize];
            next_child[parents[segment] as usize] += spans[segment].1;
            (spans[segment].0, next_child[segment]) = (start, start + 1);
            preorder[start as usize] = segment as u32;
        }
        Dominance { parents, preorder, spans }
    }

    pub(super) fn dominates(&self, above: u32, below: u32) -> bool {
        let (start, size) = self.spans[above as usize];
        (start..start + size).contains(&self.spans[below as usize].0)
    }

    fn iter_children(&self, parent: u32) -> impl Iterator<Item = u32> + Clone {
        let (start, size) = self.spans[parent as usize];
        let at = move |index: u32| (index < start + size).then(|| self.preorder[index as usize]);
        std::iter::successors(at(start + 1), move |&child| {
            let (start, size) = self.spans[child as usize];
            at(start + size)
        })
    }

    /// Given 64 locations' bits for what each segment writes, the bits for those that need a phi there: the
    /// locations written on some path to it from its immediate dominator.
    pub(super) fn place_phis(&self, segments: &[Segment], written: &[u64]) -> Vec<u64> {
        let mut phis = vec![0; segments.len()];
        let mut forest =
            Forest { links: (0..segments.len() as u32).collect(), bits: written.to_vec(), path: vec![] };
        for &parent in self.preorder.iter().rev() {
            let mut changed = true;
            while std::mem::take(&mut changed) {
                for join in self.iter_children(parent) {
                    let incoming = &segments[join as usize].predecessors;
                    let detours = incoming.iter().filter(|from| from.segment != parent);
                    let bits = detours.fold(0, |bits, from| bits | forest.union_to_root(from.segment));
                    changed |= bits != phis[join as usize];
                    phis[join as usize] = bits;
                    forest.bits[join as usize] |= bits;
                }
            }
            self.iter_children(parent).for_each(|child| forest.links[child as usize] = parent);
        }
        phis
    }
}

/// One round of the Cooper-Harvey-Kennedy iteration. Returns whether it changed anything.
fn meet_predecessors(segments: &[Segment], parents: &mut [u32], with_back_edges: bool) -> bool {
    let mut changed = false;
    for (segment, index) in segments.iter().zip(0u32..).skip(1) {
        // From the last to the first, so that the walks up the tree do not repeat each other.
        let incoming = segment.predecessors.iter().rev().map(|from| from.segment);
        let meet = incoming.filter(|&from| with_back_edges || from < index).reduce(|mut left, mut right| {
            while left != right {
                let deeper = if left > right { &mut left } else { &mut right };
                *deeper = parents[*deeper as usize];
            }
            left
        });
        let meet = meet.expect("every segment but the first has a forward predecessor");
        changed |= std::mem::replace(&mut parents[index as usize], meet) != meet;
    }
    changed
}

/// The part of the dominator tree that is done, with path compression.
struct Forest {
    links: Vec<u32>,
    /// The union from each segment up to, but not including, the one that it links to.
    bits: Vec<u64>,
    path: Vec<u32>,
}

impl Forest {
    fn union_to_root(&mut self, segment: u32) -> u64 {
        let mut root = segment;
        while self.links[root as usize] != root {
            self.path.push(root);
            root = self.links[root as usize];
        }
        let mut below_root = 0;
        while let Some(step) = self.path.pop() {
            below_root |= self.bits[step as usize];
            (self.links[step as usize], self.bits[step as usize]) = (root, below_root);
        }
        below_root | self.bits[root as usize]
    }
}
