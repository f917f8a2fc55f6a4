//! Edge bundles, as in LLVM's `EdgeBundles`: the block ends and block starts that edges connect. A value has one
//! location throughout a bundle, so no edge needs code of its own.

use wavesmith_ir::UnionFind;

use rustc_hash::FxHashMap;

use super::next_use::LOOP_EXIT;
use super::{Keeping, Spiller};
use crate::allocate::sets::Places;
use crate::allocate::webs::WebId;

pub(super) const TOP: usize = 0;
pub(super) const END: usize = 1;

/// A value that only passes through a loop leaves it this many registers more than its pressure, for its tuples.
const SLACK: usize = 8;

pub(super) struct EdgeBundles {
    /// By block: the bundle at its top, and the one at its end.
    pub of_blocks: Vec<[u32; 2]>,
    decided: FxHashMap<(u32, WebId), Abode>,
    /// By bundle.
    taken: Vec<Places>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Abode {
    Slot,
    Register(u32),
}

impl EdgeBundles {
    /// Decides for the fixed values, the entries and the loops. The rest is left to the first block that gets there.
    pub(super) fn new(spiller: &Spiller) -> EdgeBundles {
        let (shape, webs) = (spiller.subject.shape, spiller.webs);
        let blocks = shape.blocks.len() as u32;
        let mut joined = UnionFind::new(2 * blocks as usize);
        for block in 0..blocks {
            shape
                .predecessors(block)
                .for_each(|from| _ = joined.merge_sets(2 * from + END as u32, 2 * block + TOP as u32));
        }
        let numbers = joined.number_sets();
        let mut edge_bundles = EdgeBundles {
            of_blocks: numbers.chunks(2).map(|pair| [pair[TOP], pair[END]]).collect(),
            decided: FxHashMap::default(),
            taken: vec![Places::default(); numbers.iter().max().map_or(0, |&last| last as usize + 1)],
        };
        for (block, rank) in shape.blocks.iter().zip(0..) {
            let [top, end] = edge_bundles.of_blocks[rank as usize];
            let terminator = spiller.program.get_reg_operands(spiller.program.block(rank).end - 1);
            let at_end = spiller.live_at(rank, END).map(|(web, _)| web);
            let at_end =
                at_end.chain(terminator.iter().flat_map(|reg_operand| webs.of(reg_operand)).copied());
            let at_top = spiller.live_at(rank, TOP).map(|(web, _)| (top, web));
            for (bundle, web) in at_end.map(|web| (end, web)).chain(at_top) {
                let details = &webs.all[web as usize];
                let register = match spiller.kind(web) {
                    Keeping::Fixed(register) => register,
                    Keeping::Stored if block.is_entry && bundle == top && details.is_filled_on_entry => {
                        details.variable
                    }
                    _ => continue,
                };
                edge_bundles.decide(bundle, web, Abode::Register(register));
            }
        }
        let mut headers: Vec<u32> =
            (0..blocks).filter(|&block| !shape.blocks[block as usize].heads.is_empty()).collect();
        headers.sort_by_key(|&header| !shape.blocks[header as usize].depth);
        headers.into_iter().for_each(|header| edge_bundles.decide_for_loop(spiller, header));
        edge_bundles
    }

    /// A loop that fits the pre-assignment follows it. In any other the values that it needs first stay, and one
    /// that only passes through stays if it is never in the way.
    fn decide_for_loop(&mut self, spiller: &Spiller, header: u32) {
        let (shape, program) = (spiller.subject.shape, spiller.program);
        let (blocks, top) = (&shape.blocks[header as usize].heads, program.block(header).start);
        let bundle = self.of_blocks[header as usize][TOP];
        let by_urgency = spiller.live_at(header, TOP).map(|(web, _)| match spiller.kind(web) {
            Keeping::Fixed(_) => (0, web),
            _ => (spiller.next_uses.after(web, top as u32, header, shape, program).when, web),
        });
        let mut live: Vec<(u64, WebId)> = by_urgency.collect();
        live.sort_unstable();
        let used = live.partition_point(|&(when, _)| when < LOOP_EXIT);
        let capacity = spiller.usable.count() as usize;
        let peak = spiller.pressure[top..program.block(blocks.end - 1).end].iter().max().copied().unwrap_or(0)
            as usize;
        let staying = if spiller.has_capacity {
            live.len()
        } else {
            capacity.min(used + capacity.saturating_sub(SLACK + peak.saturating_sub(live.len() - used)))
        };
        let (follows_sketch, is_whole) =
            (spiller.sketches_most_of(blocks.clone()), spiller.sketches_all_of(blocks.clone()));
        let mut unplaced = Vec::new();
        for (rank, &(_, web)) in live.iter().enumerate() {
            let sketched = spiller
                .sketched(web)
                .filter(|&register| follows_sketch && !self.taken(bundle).contains(register));
            match sketched {
                _ if self.get(bundle, web).is_some() => {}
                Some(register) if is_whole || rank < staying => {
                    self.decide(bundle, web, Abode::Register(register))
                }
                None if (!is_whole || spiller.has_capacity) && rank < staying => unplaced.push(web),
                _ => self.decide(bundle, web, Abode::Slot),
            }
        }
        self.pack(spiller, bundle, unplaced);
    }

    /// Gives the values the lowest registers that keep each group together, the widest first.
    fn pack(&mut self, spiller: &Spiller, bundle: u32, mut webs: Vec<WebId>) {
        let member = |web: WebId| spiller.groups.members[web as usize];
        webs.sort_by_key(|&web| (!spiller.groups.of(web).width, member(web).group));
        for mates in webs.chunk_by(|&left, &right| member(left).group == member(right).group) {
            let (group, free) = (spiller.groups.of(mates[0]), spiller.usable & !self.taken(bundle));
            let aligned = Places::congruent(group.remainder, group.modulus);
            let mut firsts =
                mates.iter().fold(aligned, |firsts, &web| firsts & free.lowered(member(web).offset));
            firsts.prefer(Places::congruent(group.remainder, group.block()));
            for &web in mates {
                let mut free = spiller.usable & !self.taken(bundle);
                let together =
                    firsts.first().map_or(Places::default(), |first| Places::one(first + member(web).offset));
                if spiller.has_capacity {
                    free.prefer(together)
                } else {
                    free = free & together
                }
                self.decide(bundle, web, free.first().map_or(Abode::Slot, Abode::Register));
            }
        }
    }

    pub(super) fn get(&self, bundle: u32, web: WebId) -> Option<Abode> {
        self.decided.get(&(bundle, web)).copied()
    }

    pub(super) fn taken(&self, bundle: u32) -> Places {
        self.taken[bundle as usize]
    }

    pub(super) fn decide(&mut self, bundle: u32, web: WebId, abode: Abode) {
        if let Abode::Register(register) = abode {
            self.taken[bundle as usize].insert(register);
        }
        self.decided.insert((bundle, web), abode);
    }
}
