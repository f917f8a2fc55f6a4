//! Checks that the second function preserves every memory dependence and ordering constraint between paired effects.

use rustc_hash::FxHashMap;
use wavesmith_isa::{Counter, Events, Spaces};

use super::difference::{Difference, one_sided};
use super::effect::{Effect, EffectClass};
use super::function_view::FunctionView;
use super::pairing::Pairing;
use super::product::{Product, Segment};
use super::{AFTER, BEFORE, BOTH};

pub(super) fn check_order(product: &Product, pairing: &Pairing) -> Result<(), Difference> {
    for segment in &product.segments {
        let in_new_order = || pairing.iter_pairs(AFTER, segment.get_effects(AFTER));
        if !in_new_order().map(|pair| pair[BEFORE]).is_sorted() {
            let mut state = OrderState::default();
            for pair in in_new_order() {
                let effect = &product.effects[BEFORE][pair[BEFORE]];
                if let Some((later, reason)) = state.record(&product.sides[BEFORE], effect, pair[BEFORE]) {
                    let later =
                        pairing.iter_pairs(BEFORE, later..later + 1).next().expect("it was passed as a pair");
                    let difference = Difference::mismatch(product.get_positions(later), reason);
                    return Err(difference.with_related(
                        product.get_positions(pair),
                        "the operation that it was reordered with",
                    ));
                }
            }
        }
        check_matrix_neighbours(product, pairing, segment)?;
    }
    Ok(())
}

/// An effect of the first function. `None` is less than any.
type Latest = Option<usize>;

/// Of the effects that the second function has had so far, the one of each kind that is last in the first.
#[derive(Default)]
struct OrderState {
    ordered: Latest,
    synchronizing: Latest,
    in_issue_order: Latest,
    /// By address space. For LDS, only those without tokens.
    spaces: [LastAccesses; 3],
    any_token: LastAccesses,
    tokens: FxHashMap<u32, LastAccesses>,
    counted_copies: [Latest; 2],
}

#[derive(Clone, Copy, Default)]
struct LastAccesses {
    read: Latest,
    write: Latest,
}

impl LastAccesses {
    fn find_conflict(self, effect: &Effect, space: Spaces) -> Latest {
        if effect.writes.contains(space) { self.read.max(self.write) } else { self.write }
    }

    /// Returns the latest conflict.
    fn record(&mut self, effect: &Effect, space: Spaces, index: Latest) -> Latest {
        let conflict = self.find_conflict(effect, space);
        let latest = if effect.writes.contains(space) { &mut self.write } else { &mut self.read };
        *latest = index.max(*latest);
        conflict
    }
}

impl OrderState {
    /// Returns an effect that should have come after this one, and why.
    fn record(
        &mut self,
        side: &FunctionView,
        effect: &Effect,
        index: usize,
    ) -> Option<(usize, &'static str)> {
        const SYNCHRONIZING: &str =
            "this operation was moved across a synchronizing operation or scheduling boundary";
        let index = Some(index);
        let conflicts = match effect.class {
            EffectClass::Hint | EffectClass::Matrix | EffectClass::Terminator => return None,
            EffectClass::Synchronizing | EffectClass::Boundary => {
                self.synchronizing = self.synchronizing.max(index);
                [(self.ordered, SYNCHRONIZING); 4]
            }
            EffectClass::Access => [
                (self.synchronizing, SYNCHRONIZING),
                (self.record_access(side, effect, index), "this access was moved past one that it may alias"),
                (self.record_copy(side, effect, index), "this copy was moved past another on its counter"),
                (
                    self.record_issue(effect, index),
                    "this access was reordered with another, which another wave may observe",
                ),
            ],
        };
        self.ordered = self.ordered.max(index);
        conflicts
            .into_iter()
            .find(|&(latest, _)| latest > index)
            .and_then(|(latest, reason)| Some((latest?, reason)))
    }

    fn record_issue(&mut self, effect: &Effect, index: Latest) -> Latest {
        let latest = self.in_issue_order.filter(|_| effect.keeps_issue_order);
        self.in_issue_order = self.in_issue_order.max(index.filter(|_| effect.keeps_issue_order));
        latest
    }

    fn record_access(&mut self, side: &FunctionView, effect: &Effect, index: Latest) -> Latest {
        let mut conflict = None;
        let tokens = side.iter_tokens(effect.position);
        for (accesses, space) in self.spaces.iter_mut().zip(Spaces::all().iter()) {
            if !(effect.reads | effect.writes).contains(space) {
                continue;
            }
            if space == Spaces::LDS && tokens.clone().next().is_some() {
                conflict = conflict.max(accesses.find_conflict(effect, space));
                self.any_token.record(effect, space, index);
                for token in tokens.clone() {
                    conflict =
                        conflict.max(self.tokens.entry(token).or_default().record(effect, space, index));
                }
                continue;
            }
            conflict = conflict.max(accesses.record(effect, space, index));
            if space == Spaces::LDS {
                conflict = conflict.max(self.any_token.find_conflict(effect, space));
            }
        }
        conflict
    }

    fn record_copy(&mut self, side: &FunctionView, effect: &Effect, index: Latest) -> Latest {
        let events = side.code[effect.position as usize].events();
        let counted = |counter| {
            side.function.target.subtarget().counter(counter).map_or(Events::empty(), |rule| rule.events)
        };
        let slot = [Counter::Async, Counter::Tensor]
            .iter()
            .position(|&counter| events.intersects(counted(counter)))?;
        let latest = self.counted_copies[slot];
        self.counted_copies[slot] = latest.max(index);
        latest
    }
}

/// A matrix instruction with a reuse flag that is not provably valid keeps the matrix instructions before and after it.
fn check_matrix_neighbours(
    product: &Product,
    pairing: &Pairing,
    segment: &Segment,
) -> Result<(), Difference> {
    let [before, after] = BOTH.map(|side| {
        let is_matrix = |&effect: &usize| product.effects[side][effect].class == EffectClass::Matrix;
        segment.get_effects(side).filter(is_matrix).collect::<Vec<_>>()
    });
    for (rank, &effect) in after.iter().enumerate() {
        let position = product.effects[AFTER][effect].position as usize;
        if super::reuse::are_flags_valid(&product.sides[AFTER], position) {
            continue;
        }
        let old_rank =
            pairing.get_partner(AFTER, effect).and_then(|partner| before.binary_search(&partner).ok());
        let keeps = |step: isize| {
            let neighbour = |list: &[usize], rank: usize| list.get(rank.checked_add_signed(step)?).copied();
            let old =
                old_rank.map(|rank| neighbour(&before, rank).map(|old| pairing.get_partner(BEFORE, old)));
            old == Some(neighbour(&after, rank).map(Some))
        };
        if !keeps(-1) || !keeps(1) {
            let mut positions = one_sided(AFTER, Some(position));
            positions[BEFORE] = old_rank.and_then(|rank| product.position(BEFORE, before[rank]));
            return Err(Difference::mismatch(positions, "this matrix reuse flag has other neighbours"));
        }
    }
    Ok(())
}
