//! Chooses a contiguous register range for some values, and evicts its contents, furthest next use first.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::Instruction;

use super::Keeping;
use super::operands::Claims;
use super::slots::Run;
use super::walk::Walker;
use crate::allocate::lanes::Part;
use crate::allocate::rules::Kind;
use crate::allocate::sets::Places;
use crate::allocate::webs::WebId;

/// To save a load, a value may leave whose next use is this many times nearer than the farthest.
const NEARER_TO_SAVE_A_LOAD: u64 = 32;
/// A wider window is cleared by evicting what is in it, since moving that aside would tear other tuples apart.
const WIDEST_BY_MOVES: u32 = 2;
/// In steps.
const LOOK_AHEAD: usize = 16;
/// Uses farther off than this all count alike when windows are compared.
const HORIZON: u64 = 1 << 16;

/// Values that must lie side by side.
pub(super) struct RangeRequest<'a> {
    pub webs: &'a [WebId],
    /// What each must hold before the step, and after it.
    pub needs: &'a [[Part; 2]],
    /// For the first register.
    pub allowed: Places,
    /// Each with the registers of its other operand.
    pub hints: SmallVec<(Kind, Range<u32>), 4>,
}

impl RangeRequest<'_> {
    pub(super) fn registers(&self, first: u32) -> Range<u32> {
        first..first + self.webs.len() as u32
    }

    /// Where the values are copied from.
    pub(super) fn source(&self) -> Option<u32> {
        self.hints.iter().find(|(kind, _)| *kind == Kind::Same).map(|(_, other)| other.start)
    }
}

impl Walker<'_> {
    /// Brings the values together, and returns their first register.
    pub(super) fn gather(&mut self, request: &RangeRequest, claims: &Claims) -> Option<u32> {
        let first = self.clear_a_window(request, claims)?;
        let mut missing: SmallVec<(u32, WebId, Part), 8> = SmallVec::new();
        for ((register, &web), &[need, _]) in (first..).zip(request.webs).zip(request.needs) {
            match self.registers.place(web) {
                _ if !need.exists() => {}
                None => missing.push((register, web, need)),
                Some(from) if from == register => {}
                Some(from) if claims.locked.contains(from) => self.registers.copy(from, register),
                Some(from) => self.registers.shift(from, register),
            }
        }
        self.registers.reload(&missing);
        if request.webs.len() > 1 {
            self.registers.anchor(request.webs[0], first);
        }
        Some(first)
    }

    /// Returns the first of some registers that hold nothing but the values that belong there.
    pub(super) fn clear_a_window(&mut self, request: &RangeRequest, claims: &Claims) -> Option<u32> {
        let first = self.choose(request, claims)?;
        for (register, &web) in (first..).zip(request.webs) {
            let is_taken = self.registers.taken.contains(register) && !claims.dying.contains(register);
            if is_taken && self.registers.place(web) != Some(register) {
                self.displace(
                    register,
                    Places::range(request.registers(first)) | claims.locked | claims.guarded,
                );
            }
        }
        Some(first)
    }

    /// Moves a value to a free register that is not `barred`, or else to its slot.
    pub(super) fn displace(&mut self, register: u32, barred: Places) {
        let web = self.registers.held(register).web;
        let free = self.spiller.usable & !(self.registers.taken | barred);
        let width = self.spiller.groups.of(web).width;
        let has_capacity = |_: &u32| {
            self.spiller.has_capacity || width <= WIDEST_BY_MOVES || !free.starts_of(width.min(8)).is_empty()
        };
        let favourite = self.favourites(web).find(|&to| free.contains(to));
        match favourite.or_else(|| self.snuggest(web, free, free).filter(has_capacity)) {
            Some(to) => {
                self.registers.shift(register, to);
                self.registers.anchor(web, to);
            }
            None => self.registers.evict(register),
        }
    }

    fn choose(&mut self, request: &RangeRequest, claims: &Claims) -> Option<u32> {
        let count = request.webs.len() as u32;
        let barred = claims.locked | self.registers.fixed & !claims.dying;
        // The values that are at hand, and the windows that leave one of them where it is.
        let needed = (0..).zip(request.webs).zip(request.needs).filter(|(_, [need, _])| need.exists());
        let residents: SmallVec<(u32, u32), 8> =
            needed.filter_map(|((offset, &web), _)| Some((offset, self.registers.place(web)?))).collect();
        let is_open = |&first: &u32| {
            let is_own = |register: u32| residents.contains(&(register - first, register));
            request.allowed.contains(first)
                && request.registers(first).all(|at| !barred.contains(at) || is_own(at))
        };
        let mut keeping: SmallVec<u32, 4> =
            residents.iter().filter_map(|&(offset, register)| register.checked_sub(offset)).collect();
        keeping.dedup();
        keeping.retain(|first| is_open(first));
        let mut strangers = self.registers.taken & !claims.dying;
        residents.iter().for_each(|&(_, register)| strangers.remove(register));
        let favourites = self.favourites(request.webs[0]).chain(request.source());
        let favourites: SmallVec<u32, 4> = if keeping.is_empty() && !claims.is_tight {
            favourites.filter(is_open).collect()
        } else {
            keeping.clone()
        };
        let clear_favourite = |strangers: &Places| {
            favourites
                .iter()
                .copied()
                .find(|&first| !request.registers(first).any(|at| strangers.contains(at)))
        };
        if let Some(first) = clear_favourite(&strangers) {
            return Some(first);
        }
        let open = request.allowed & (!barred).starts_of(count);
        if claims.is_tight || open.is_empty() {
            return keeping.first().copied().or(open.first());
        }
        let spare = self.spiller.usable & !claims.locked;
        if residents.is_empty() {
            let is_full = (spare & !strangers).count() < count;
            if let Some(first) = self.beside_a_recent_load(request, open, strangers & !barred, is_full) {
                return Some(first);
            } else if count > WIDEST_BY_MOVES
                && !self.spiller.has_capacity
                && (open & (!strangers).starts_of(count)).is_empty()
            {
                return self.cheapest_window(count, open, strangers);
            }
        }
        let mut required_count = count;
        while (spare & !strangers).count() < required_count
            && let Some(victim) = self.registers.most_remote(strangers & !barred)
        {
            // Loads that took turns in one register would each wait for the one before.
            if self.registers.held(victim).is_arriving() {
                required_count = count + self.coming_growth();
            }
            self.registers.evict_with_its_tuple(victim, strangers & !barred);
            strangers = strangers & self.registers.taken;
        }
        let mut clear = open & (!strangers).starts_of(count);
        let moves = |&first: &u32| {
            let window = request.registers(first);
            let aside = window
                .clone()
                .filter(|&at| strangers.contains(at))
                .map(|at| self.moves_to_clear(at, &window));
            aside.sum::<usize>()
                + residents.iter().filter(|&&(offset, register)| register != first + offset).count()
        };
        if !keeping.is_empty() {
            return keeping.iter().copied().chain(clear.first()).min_by_key(moves);
        } else if clear.is_empty() {
            return open.iter().min_by_key(moves);
        }
        request.hints.iter().for_each(|(kind, other)| clear.prefer(kind.places(count, other.clone())));
        clear_favourite(&strangers).or_else(|| self.snuggest(request.webs[0], clear, spare & !strangers))
    }

    /// How many more registers the next few steps will need, as far as one store could free them.
    fn coming_growth(&self) -> u32 {
        let pressure = &self.spiller.pressure[self.registers.step as usize..self.block_end() as usize];
        let coming = pressure.iter().take(LOOK_AHEAD).max().map_or(0, |most| most - pressure[0]);
        coming.min(u32::from(Instruction::WIDEST_SCRATCH_ACCESS) - 1)
    }

    /// The best registers for a value, in order.
    fn favourites(&self, web: WebId) -> impl Iterator<Item = u32> + use<> {
        let sketched = self.spiller.sketched(web).filter(|_| self.follows_sketch);
        [self.registers.beside_its_group(web), self.register_at_end(web), sketched].into_iter().flatten()
    }

    /// A tuple that is torn apart must be put together again.
    fn moves_to_clear(&self, register: u32, window: &Range<u32>) -> usize {
        let web = self.registers.held(register).web;
        let first = register.wrapping_sub(self.spiller.groups.members[web as usize].offset);
        let is_whole = window.contains(&first) && first + self.spiller.groups.of(web).width <= window.end;
        if self.registers.beside_its_group(web) == Some(register) && !is_whole { 3 } else { 1 }
    }

    /// The one whose values are needed last, and whose ends cut through no tuple.
    fn cheapest_window(&self, count: u32, mut open: Places, strangers: Places) -> Option<u32> {
        let mut costs = vec![0u32; usize::from(self.spiller.subject.size) + 1];
        for register in strangers.iter() {
            costs[register as usize + 1] =
                HORIZON as u32 / self.registers.remoteness(register).clamp(1, HORIZON) as u32;
        }
        (1..costs.len()).for_each(|end| costs[end] += costs[end - 1]);
        let group = |register: u32| {
            let web = strangers.contains(register).then(|| self.registers.held(register).web)?;
            Some(self.spiller.groups.members[web as usize].group)
        };
        let cuts = |edge: u32| {
            u32::from(group(edge).is_some_and(|above| group(edge.wrapping_sub(1)) == Some(above)))
        };
        open.prefer(Places::congruent(0, 4));
        open.iter().min_by_key(|&first| {
            (costs[(first + count) as usize] - costs[first as usize])
                * (2 + cuts(first) + cuts(first + count))
        })
    }

    /// Leaves registers free for the rest of the value's group, and breaks up no more free registers than it must.
    /// Wide groups gather at the bottom, and the others at the top.
    fn snuggest(&self, web: WebId, mut clear: Places, vacant: Places) -> Option<u32> {
        if clear.count() <= 1 {
            return clear.first();
        }
        let (group, offset) = (self.spiller.groups.of(web), self.spiller.groups.members[web as usize].offset);
        if group.width > 1 {
            clear.prefer(Places::congruent(group.remainder + offset, group.modulus));
            clear.prefer(vacant.starts_of(group.width).raised(offset));
            clear.prefer(Places::congruent(group.remainder + offset, group.block()));
        }
        for size in [8, 4, 2].into_iter().filter(|&size| size > group.width) {
            clear.prefer(!vacant.whole_blocks(size));
        }
        clear.prefer(!self.taken_at_end());
        if group.width > WIDEST_BY_MOVES { clear.first() } else { clear.last() }
    }

    /// Finds registers that an earlier load could have filled too, and frees them.
    fn beside_a_recent_load(
        &mut self,
        request: &RangeRequest,
        open: Places,
        evictable: Places,
        is_full: bool,
    ) -> Option<u32> {
        let is_stored = |&web: &WebId| self.spiller.kind(web) == Keeping::Stored;
        if !request.needs.iter().all(|[need, _]| need.exists()) || !request.webs.iter().all(is_stored) {
            return None;
        }
        let (registers, mut run, mut best) =
            (&self.registers, Run { register: 0, webs: request.webs.into() }, None);
        for load in registers.recent_loads() {
            let loaded = &registers.record.transfers[load].run;
            for first in [loaded.end(), loaded.register.wrapping_sub(request.webs.len() as u32)] {
                run.register = first;
                let parts = request.needs.iter().map(|&[need, _]| need);
                if open.contains(first) && registers.can_take_along(load, &run, parts) {
                    let taken =
                        request.registers(first).filter(|&register| registers.taken.contains(register));
                    let nearest = taken.map(|register| registers.remoteness(register)).min();
                    best = best.max(Some((nearest.unwrap_or(u64::MAX), first)));
                }
            }
        }
        let (nearest, first) = best?;
        let farthest = registers.most_remote(evictable).map_or(0, |register| registers.remoteness(register));
        if nearest < farthest / if is_full { NEARER_TO_SAVE_A_LOAD } else { 1 } {
            return None;
        }
        request.registers(first).filter(|&at| evictable.contains(at)).for_each(|at| self.registers.evict(at));
        Some(first)
    }
}
