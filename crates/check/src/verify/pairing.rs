//! Heuristic matching of the effects of two functions. The matching is one-to-one within each segment and omits only
//! non-synchronizing loads of the first function and prefetches of the second. Later steps verify all else.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::Spaces;

use super::difference::{Difference, one_sided};
use super::effect::{Effect, EffectClass};
use super::operation::mix_hash;
use super::product::{Product, Segment};
use super::values::Graphs;
use super::{AFTER, BEFORE, BOTH};

const UNPAIRED: u32 = u32::MAX;
/// How many equally likely partners are weighed for one effect.
const MAX_CANDIDATES: usize = 16;

pub(super) struct Pairing {
    /// For each side, the partner of each effect.
    partners: [Vec<u32>; 2],
}

/// How to choose among effects that look alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TieBreak {
    /// The functions come from one module. Failing that, by registers.
    ByStatement,
    ByRegisters,
    InOrder,
}

impl Pairing {
    /// For two functions with the same instructions.
    pub(super) fn in_order(product: &Product) -> Pairing {
        Pairing { partners: BOTH.map(|side| (0..product.effects[side].len() as u32).collect()) }
    }

    pub(super) fn match_effects(
        product: &Product,
        graphs: &Graphs,
        tie_break: TieBreak,
    ) -> Result<Pairing, Difference> {
        let mut matcher = Matcher {
            product,
            pairing: Pairing { partners: BOTH.map(|side| vec![UNPAIRED; product.effects[side].len()]) },
            tie_break,
            keyed: Default::default(),
        };
        for segment in &product.segments {
            matcher.pair_segment(segment, graphs)?;
        }
        Ok(matcher.pairing)
    }

    /// Makes partners of two loads or matrix instructions of one segment, and of the partners that they had.
    pub(super) fn exchange(&mut self, product: &Product, [before, after]: [u32; 2]) {
        let is_removable_if_dead = |effect: usize| product.effects[BEFORE][effect].is_removable_if_dead();
        let Some(other_before) = self.get_partner(AFTER, after as usize) else { return };
        match self.get_partner(BEFORE, before as usize) {
            Some(other_after) => self.join(other_before, other_after),
            None if is_removable_if_dead(other_before) => self.partners[BEFORE][other_before] = UNPAIRED,
            None => return,
        }
        self.join(before as usize, after as usize);
    }

    pub(super) fn get_partner(&self, side: usize, effect: usize) -> Option<usize> {
        Some(self.partners[side][effect])
            .filter(|&partner| partner != UNPAIRED)
            .map(|partner| partner as usize)
    }

    /// The pairs among some effects of one side, in that side's order.
    pub(super) fn iter_pairs(&self, side: usize, effects: Range<usize>) -> impl Iterator<Item = [usize; 2]> {
        effects.filter_map(move |effect| {
            let mut pair = [self.get_partner(side, effect)?; 2];
            pair[side] = effect;
            Some(pair)
        })
    }

    fn iter_unpaired(&self, side: usize, effects: Range<usize>) -> impl Iterator<Item = usize> {
        effects.filter(move |&effect| self.partners[side][effect] == UNPAIRED)
    }

    fn join(&mut self, before: usize, after: usize) {
        self.partners[BEFORE][before] = after as u32;
        self.partners[AFTER][after] = before as u32;
    }
}

struct Matcher<'a> {
    product: &'a Product<'a>,
    pairing: Pairing,
    tie_break: TieBreak,
    keyed: [Vec<(u32, u32)>; 2],
}

impl Matcher<'_> {
    fn pair_segment(&mut self, segment: &Segment, graphs: &Graphs) -> Result<(), Difference> {
        let product = self.product;
        let mut ranges = BOTH.map(|side| segment.get_effects(side));
        let has_terminator = |side: usize| {
            product
                .get_blocks(segment, side)
                .last()
                .is_some_and(|&last| product.sides[side].next(last).is_none())
        };
        if has_terminator(BEFORE) {
            ranges.iter_mut().for_each(|range| range.end -= 1);
            self.pairing.join(ranges[BEFORE].end, ranges[AFTER].end);
        }
        let epochs = BOTH.map(|side| compute_epochs(product, side, ranges[side].clone()));
        self.pair_by(&ranges, |side, effect| {
            graphs.get_effect_hash(side, effect) ^ mix_hash(epochs[side][effect - ranges[side].start])
        });
        self.pair_by(&ranges, |side, effect| graphs.get_effect_hash(side, effect));
        // What is left differs in some way, which the proof can show best for the likeliest partner.
        self.pair_by(&ranges, |side, effect| {
            product.position(side, effect).map_or(0, |at| product.sides[side].code[at].opcode.index() as u32)
        });
        // Reuse flags in one function alone make its matrix instructions effects; the flags differ anyway.
        let is_needed = |side: usize, effect: usize| {
            let effect = &product.effects[side][effect];
            if side == AFTER {
                !matches!(effect.class, EffectClass::Hint | EffectClass::Matrix)
            } else {
                !effect.is_removable_if_dead()
            }
        };
        let unmatched = BOTH.map(|side| {
            self.pairing.iter_unpaired(side, ranges[side].clone()).find(|&effect| is_needed(side, effect))
        });
        let at = |side: usize, effect: usize| one_sided(side, product.position(side, effect));
        match unmatched {
            [None, None] => Ok(()),
            [Some(before), Some(after)] => Err(product.report_effect_mismatch([before, after])),
            [Some(before), None] => {
                Err(Difference::mismatch(at(BEFORE, before), "the second has no such operation here"))
            }
            [None, Some(after)] => {
                Err(Difference::mismatch(at(AFTER, after), "the first has no such operation here"))
            }
        }
    }

    /// Pairs the effects that are still unpaired and have equal keys.
    fn pair_by(&mut self, ranges: &[Range<usize>; 2], key: impl Fn(usize, usize) -> u32) {
        let mut keyed = std::mem::take(&mut self.keyed);
        for side in BOTH {
            keyed[side].clear();
            let unpaired = self.pairing.iter_unpaired(side, ranges[side].clone());
            keyed[side].extend(unpaired.map(|effect| (key(side, effect), effect as u32)));
            keyed[side].sort_unstable();
        }
        let mut open = &keyed[BEFORE][..];
        for &(key, after) in &keyed[AFTER] {
            let is_open = |before: u32| self.pairing.get_partner(BEFORE, before as usize).is_none();
            while let [(first_key, first), rest @ ..] = open
                && (*first_key < key || !is_open(*first))
            {
                open = rest;
            }
            let alike = open.iter().take(MAX_CANDIDATES).take_while(|candidate| candidate.0 == key);
            let candidates = alike.map(|candidate| candidate.1).filter(|&before| is_open(before));
            let best = match open {
                [_, (second, _), ..] if *second == key && self.tie_break != TieBreak::InOrder => {
                    candidates.min_by_key(|&before| self.compute_distance([before as usize, after as usize]))
                }
                _ => candidates.min(),
            };
            if let Some(before) = best {
                self.pairing.join(before as usize, after as usize);
            }
        }
        self.keyed = keyed;
    }

    fn compute_distance(&self, effects: [usize; 2]) -> usize {
        let [Some(before), Some(after)] = self.product.get_positions(effects) else { return 0 };
        if !matches!(
            self.product.effects[BEFORE][effects[BEFORE]].class,
            EffectClass::Access | EffectClass::Matrix
        ) {
            return 0;
        }
        let (before, after) =
            (&self.product.sides[BEFORE].code[before], &self.product.sides[AFTER].code[after]);
        if self.tie_break == TieBreak::ByStatement && before.origin == after.origin {
            return 0;
        }
        1 + before.operands.iter().zip(&after.operands).filter(|(before, after)| before != after).count()
    }
}

/// For each effect, how many before it have certainly changed what it reads. No allowed order changes that.
fn compute_epochs(product: &Product, side: usize, effects: Range<usize>) -> SmallVec<u32, 16> {
    let mut writes = [0; 3];
    let epoch = |effect: &Effect| {
        let mut epoch = 0;
        for (space, writes) in Spaces::all().iter().zip(&mut writes) {
            epoch += if effect.reads.contains(space) { *writes } else { 0 };
            let is_partitioned = space == Spaces::LDS && !product.sides[BEFORE].function.tokens.is_empty();
            *writes += u32::from(
                effect.class == EffectClass::Synchronizing
                    || effect.writes.contains(space) && !is_partitioned,
            );
        }
        epoch
    };
    product.effects[side][effects].iter().map(epoch).collect()
}
