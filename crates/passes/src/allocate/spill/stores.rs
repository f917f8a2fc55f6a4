//! Chooses where the slots are filled, and lets one store serve neighbouring registers.

use super::registers::{Moment, Record, Stay};
use super::slots::Run;
use super::{Motion, Spiller, Transfer};
use crate::allocate::lanes::Part;

/// A transfer under a widened EXEC costs about this many plain ones.
const WIDENED_COST: u64 = 3;

struct Store {
    /// Empty once it has become part of another.
    run: Run,
    part: Part,
    from: Moment,
    until: Moment,
    arrives_late: bool,
}

/// All of the spill code, in order.
pub(super) fn with_stores(spiller: &Spiller, record: &mut Record) -> Vec<Transfer> {
    let mut stores: Vec<(Moment, Transfer)> =
        merged(spiller, cheaper_stays(spiller, record), record).map(|store| store.settle(spiller)).collect();
    stores.sort_by_key(|(moment, store)| (*moment, store.is_widened));
    let mut transfers = Vec::with_capacity(stores.len() + record.transfers.len());
    let mut stores = stores.into_iter().peekable();
    for (transfer, index) in std::mem::take(&mut record.transfers).into_iter().zip(0..) {
        let moment = Moment { step: transfer.before, transfers: index };
        transfers
            .extend(std::iter::from_fn(|| stores.next_if(|(at, _)| *at <= moment)).map(|(_, store)| store));
        transfers.push(transfer);
    }
    transfers.extend(stores.map(|(_, store)| store));
    transfers
}

/// Each value that comes back is stored either after every write, or wherever it leaves its register.
fn cheaper_stays(spiller: &Spiller, record: &Record) -> Vec<Stay> {
    let mut is_loaded = vec![false; spiller.kinds.len()];
    for load in record.transfers.iter().filter(|transfer| transfer.motion == Motion::Load) {
        load.run.webs.iter().for_each(|&web| is_loaded[web as usize] = true);
    }
    let needed = || record.stays.iter().filter(|stay| is_loaded[stay.web as usize]);
    let mut costs = vec![[0u64; 2]; spiller.kinds.len()];
    for stay in needed() {
        let weight = if spiller.covers(stay.from.step, stay.part) { 1 } else { WIDENED_COST };
        let [on_leaving, on_writing] = &mut costs[stay.web as usize];
        let cost = spiller.frequency(stay.from.step) * weight;
        *on_leaving += u64::from(stay.is_evicted) * cost;
        *on_writing += u64::from(stay.is_written) * cost;
    }
    let is_chosen = |stay: &&Stay| {
        let [on_leaving, on_writing] = costs[stay.web as usize];
        if on_writing < on_leaving { stay.is_written } else { stay.is_evicted }
    };
    let mut chosen: Vec<Stay> = needed().filter(is_chosen).copied().collect();
    chosen.sort_by_key(|stay| (stay.from, stay.register));
    chosen
}

/// Each store joins the latest ones of the registers on either side, if they can be done at one time.
fn merged(spiller: &Spiller, stays: Vec<Stay>, record: &mut Record) -> impl Iterator<Item = Store> {
    let mut stores: Vec<Store> = Vec::with_capacity(stays.len());
    let mut latest: Vec<Option<usize>> = vec![None; spiller.subject.size.into()];
    for Stay { web, part, register, from, until, arrives_late, .. } in stays {
        let mut store = Store { run: Run::one(register, web), part, from, until, arrives_late };
        for is_below in [true, true, false] {
            let beside = if is_below { store.run.register.wrapping_sub(1) } else { store.run.end() };
            let Some(&Some(other)) = latest.get(beside as usize) else { continue };
            let other = &mut stores[other];
            if !other.run.webs.is_empty()
                && store.can_wait_for(other, spiller)
                && record.slots.join(&mut store.run, &other.run)
            {
                store.part = spiller.subject.lanes.union(store.part, other.part);
                store.until = store.until.min(other.until);
                store.arrives_late |= other.arrives_late;
                other.run.webs.clear();
            }
        }
        latest[store.run.register as usize..store.run.end() as usize].fill(Some(stores.len()));
        stores.push(store);
    }
    stores.into_iter().filter(|store| !store.run.webs.is_empty())
}

impl Store {
    /// Whether an earlier store can be done with this one, and EXEC widened no more often.
    fn can_wait_for(&self, earlier: &Store, spiller: &Spiller) -> bool {
        let is_covered = spiller.covers(earlier.from.step, earlier.part);
        self.from <= earlier.until
            && [self.part, earlier.part]
                .iter()
                .all(|&part| spiller.covers(self.from.step, part) == is_covered)
    }

    fn settle(self, spiller: &Spiller) -> (Moment, Transfer) {
        let is_late = self.arrives_late && spiller.covers(self.until.step, self.part);
        let moment = if is_late { self.until } else { self.from };
        let is_widened = !spiller.covers(moment.step, self.part);
        (moment, Transfer { before: moment.step, motion: Motion::Store, run: self.run, is_widened })
    }
}
