//! The register file during the walk: which value is where, and the code that moves them.

use super::next_use::NextUse;
use super::slots::{Run, Slots};
use super::{Keeping, Motion, Spiller, Transfer};
use crate::allocate::lanes::Part;
use crate::allocate::sets::Places;
use crate::allocate::webs::WebId;

/// How much farther off a use seems if the value needs no store, and if it needs no load either, in eighths.
const CLEAN_FACTOR: u64 = 16;
const REPEATED_FACTOR: u64 = 32;
const DIRTY_FACTOR: u64 = 8;
/// How many transfers back a load may be that takes another value along.
const RECENT_TRANSFERS: usize = 24;

/// A point in the result: before this step, and after this many transfers other than stores.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub step: u32,
    pub transfers: u32,
}

/// While a register held a value that its slot may lack. A store can go anywhere in that time.
#[derive(Clone, Copy)]
pub(super) struct Stay {
    pub web: WebId,
    pub part: Part,
    pub register: u32,
    pub from: Moment,
    pub until: Moment,
    /// It starts with a write, and not with the top of a block.
    pub is_written: bool,
    /// A load wrote it, so an early store would stall.
    pub arrives_late: bool,
    /// It ends with the value leaving its register, and not with the end of a block.
    pub is_evicted: bool,
}

/// What the walk leaves behind.
pub(super) struct Record {
    /// All but the stores.
    pub transfers: Vec<Transfer>,
    pub stays: Vec<Stay>,
    pub dropped: Vec<u32>,
    pub slots: Slots,
}

/// A value in a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub web: WebId,
    /// What is needed of it.
    pub part: Part,
    pub next: NextUse,
    /// `None` if it came from its slot.
    pub stay: Option<Stay>,
    /// Nothing has read it since it was written.
    pub is_unread: bool,
}

pub(super) struct Registers<'a> {
    pub spiller: &'a Spiller<'a>,
    pub record: Record,
    pub step: u32,
    /// Of the block at hand.
    pub depth: u32,
    /// By register, for those in `taken`.
    held: Vec<Held>,
    pub taken: Places,
    /// Those of them whose values are [`Keeping::Fixed`].
    pub fixed: Places,
    /// By register: since when no code has touched it, and the stay that last ended there by an eviction.
    idle: Vec<(Moment, Option<u32>)>,
    /// By web: its register, or else when it left.
    places: Vec<Result<u32, Moment>>,
    /// By group: how many of its values are in registers, and where the last tuple put its first register.
    anchors: Vec<(u32, i32)>,
    first_transfer: usize,
}

impl Held {
    /// Whether a load wrote it, and nothing has waited for that.
    pub(super) fn is_arriving(&self) -> bool {
        self.is_unread && self.stay.is_some_and(|stay| stay.arrives_late)
    }
}

impl Stay {
    /// One that has yet to end.
    pub(super) fn new(web: WebId, part: Part, register: u32, from: Moment) -> Stay {
        let until = Moment { step: u32::MAX, transfers: 0 };
        Stay { web, part, register, from, until, is_written: false, arrives_late: false, is_evicted: false }
    }
}

impl<'a> Registers<'a> {
    pub(super) fn new(spiller: &'a Spiller) -> Registers<'a> {
        let size = usize::from(spiller.subject.size);
        let slots = Slots::new(spiller);
        Registers {
            spiller,
            record: Record { transfers: Vec::new(), stays: Vec::new(), dropped: Vec::new(), slots },
            step: 0,
            depth: 0,
            held: vec![Held::default(); size],
            taken: Places::default(),
            fixed: Places::default(),
            idle: vec![Default::default(); size],
            places: vec![Err(Moment::default()); spiller.kinds.len()],
            anchors: vec![(0, 0); spiller.groups.all.len()],
            first_transfer: 0,
        }
    }

    pub(super) fn now(&self) -> Moment {
        Moment { step: self.step, transfers: self.record.transfers.len() as u32 }
    }

    #[inline]
    pub(super) fn place(&self, web: WebId) -> Option<u32> {
        self.places[web as usize].ok()
    }

    /// The first register of some values, if they lie side by side.
    pub(super) fn tuple_at(&self, webs: &[WebId]) -> Option<u32> {
        let first = self.place(webs[0])?;
        (first..).zip(webs).all(|(register, &web)| self.place(web) == Some(register)).then_some(first)
    }

    pub(super) fn held(&self, register: u32) -> &Held {
        &self.held[register as usize]
    }

    pub(super) fn held_mut(&mut self, register: u32) -> &mut Held {
        &mut self.held[register as usize]
    }

    /// Where a value would lie rightly beside the others of its group that are in registers.
    pub(super) fn beside_its_group(&self, web: WebId) -> Option<u32> {
        let member = self.spiller.groups.members[web as usize];
        let (residents, first) = self.anchors[member.group as usize];
        let others = residents - u32::from(self.place(web).is_some());
        u32::try_from(first + member.offset as i32).ok().filter(|_| others > 0)
    }

    pub(super) fn anchor(&mut self, web: WebId, register: u32) {
        let member = self.spiller.groups.members[web as usize];
        self.anchors[member.group as usize].1 = register as i32 - member.offset as i32;
    }

    /// Notes that code reads or writes the register until `moment`.
    pub(super) fn touch(&mut self, register: u32, moment: Moment) {
        self.idle[register as usize] = (moment, None);
    }

    pub(super) fn hold(&mut self, register: u32, held: Held) {
        let residents = &mut self.anchors[self.spiller.groups.members[held.web as usize].group as usize].0;
        *residents += 1;
        if *residents == 1 {
            self.anchor(held.web, register);
        }
        self.taken.insert(register);
        if matches!(self.spiller.kind(held.web), Keeping::Fixed(_)) {
            self.fixed.insert(register);
        }
        self.places[held.web as usize] = Ok(register);
        self.held[register as usize] = held;
    }

    /// Frees a register, and forgets its value.
    pub(super) fn release(&mut self, register: u32) -> Held {
        let held = self.held[register as usize];
        self.taken.remove(register);
        self.fixed.remove(register);
        self.places[held.web as usize] = Err(self.now());
        self.anchors[self.spiller.groups.members[held.web as usize].group as usize].0 -= 1;
        held
    }

    /// Frees a register, whose value lives on in its slot.
    pub(super) fn evict(&mut self, register: u32) {
        let (held, now) = (self.release(register), self.now());
        match (self.spiller.kind(held.web), held.stay) {
            (Keeping::Repeated(step), _) => self.record.dropped.extend(held.is_unread.then_some(step)),
            (_, Some(stay)) => {
                if stay.until > now {
                    self.idle[register as usize].1 = Some(self.record.stays.len() as u32);
                }
                self.record.stays.push(Stay { until: stay.until.min(now), is_evicted: true, ..stay });
            }
            _ => {}
        }
    }

    /// Frees every register.
    pub(super) fn end_block(&mut self, end: Moment) {
        for register in self.taken.iter() {
            let Held { web, stay, .. } = self.release(register);
            let stay = stay.filter(|stay| stay.is_written && self.spiller.kind(web) == Keeping::Stored);
            self.record.stays.extend(stay.map(|stay| Stay { until: stay.until.min(end), ..stay }));
        }
        self.first_transfer = self.record.transfers.len();
    }

    /// Moves the value of `from` into a free register.
    pub(super) fn shift(&mut self, from: u32, to: u32) {
        let now = self.now();
        self.copy(from, to);
        let mut held = self.release(from);
        held.stay.iter_mut().for_each(|stay| stay.until = stay.until.min(now));
        self.hold(to, held);
    }

    /// Fills a free register, which stays free.
    pub(super) fn copy(&mut self, from: u32, to: u32) {
        let held = &mut self.held[from as usize];
        held.is_unread = false;
        let (web, part) = (held.web, held.part);
        self.add(Motion::Copy(from), Run::one(to, web), !self.spiller.covers(self.step, part));
        self.touch(from, self.now());
    }

    /// Brings values back into free registers, which come in order.
    pub(super) fn reload(&mut self, values: &[(u32, WebId, Part)]) {
        let mut rest = values;
        while let [(register, web, part), ..] = *rest {
            let (mut run, is_widened) = (Run::one(register, web), !self.spiller.covers(self.step, part));
            if let Keeping::Repeated(step) = self.spiller.kind(web) {
                let line = self.spiller.program.steps[step as usize].line().expect("a constant has a line");
                self.add(Motion::Repeat(line), run, is_widened);
                rest = &rest[1..];
                continue;
            }
            for &(register, web, part) in &rest[1..] {
                let is_alike = self.spiller.kind(web) == Keeping::Stored
                    && self.spiller.covers(self.step, part) != is_widened;
                if !is_alike || !self.record.slots.join(&mut run, &Run::one(register, web)) {
                    break;
                }
            }
            let loaded = rest.split_off(..run.webs.len()).expect("the run came from these");
            let parts = loaded.iter().map(|&(.., part)| part);
            let earlier = self.recent_loads().find(|&load| self.can_take_along(load, &run, parts.clone()));
            match earlier {
                Some(load) => self.take_along(load, &run),
                None => self.add(Motion::Load, run, is_widened),
            }
        }
        for &(register, web, part) in values {
            self.hold(register, Held { web, part, ..Held::default() });
        }
    }

    /// By their indices, the latest first.
    pub(super) fn recent_loads(&self) -> impl Iterator<Item = usize> {
        let transfers = &self.record.transfers;
        let recent = (self.first_transfer..transfers.len()).rev().take(RECENT_TRANSFERS);
        recent.filter(|&index| transfers[index].motion == Motion::Load)
    }

    /// Whether an earlier load could have fetched `run` too, had its registers been given up in time.
    pub(super) fn can_take_along(
        &self,
        load: usize,
        run: &Run,
        mut parts: impl Iterator<Item = Part>,
    ) -> bool {
        let transfer = &self.record.transfers[load];
        let then = Moment { step: transfer.before, transfers: load as u32 };
        (run.register..run.end()).all(|register| self.idle[register as usize].0 <= then)
            && run.webs.iter().all(|&web| self.places[web as usize].is_err_and(|left| left <= then))
            && self.record.slots.can_join(&transfer.run, run)
            && parts.all(|part| transfer.is_widened || self.spiller.covers(then.step, part))
    }

    fn take_along(&mut self, load: usize, run: &Run) {
        let transfer = &mut self.record.transfers[load];
        let then = Moment { step: transfer.before, transfers: load as u32 };
        self.record.slots.join(&mut transfer.run, run);
        for register in run.register..run.end() {
            if let Some(stay) = self.idle[register as usize].1 {
                let stay = &mut self.record.stays[stay as usize];
                stay.until = stay.until.min(then);
            }
            self.touch(register, self.now());
        }
    }

    fn add(&mut self, motion: Motion, run: Run, is_widened: bool) {
        let written = run.register..run.end();
        self.record.transfers.push(Transfer { before: self.step, motion, run, is_widened });
        written.for_each(|register| self.touch(register, self.now()));
    }

    /// How little the value of a register would be missed.
    pub(super) fn remoteness(&self, register: u32) -> u64 {
        let held = &self.held[register as usize];
        let factor = match self.spiller.kind(held.web) {
            Keeping::Repeated(_) => REPEATED_FACTOR,
            _ if held.stay.is_none_or(|stay| {
                !stay.is_written && self.spiller.write_depths[held.web as usize] < self.depth
            }) =>
            {
                CLEAN_FACTOR
            }
            _ => DIRTY_FACTOR,
        };
        held.next.when.saturating_sub(self.step.into()) * factor
    }

    pub(super) fn most_remote(&self, among: Places) -> Option<u32> {
        among.iter().max_by_key(|&register| self.remoteness(register))
    }

    pub(super) fn has_one_farther_than(&self, next: NextUse, among: Places) -> bool {
        among
            .iter()
            .any(|register| self.remoteness(register) >= (next.when - u64::from(self.step)) * DIRTY_FACTOR)
    }

    /// Part of a tuple is no use without the rest, and would only break up the free registers.
    pub(super) fn evict_with_its_tuple(&mut self, register: u32, among: Places) {
        let (spiller, next) = (self.spiller, self.held[register as usize].next);
        self.evict(register);
        let tuple = spiller.program.reg_operands.get(next.reg_operand as usize);
        for &web in tuple.map_or(&[][..], |reg_operand| spiller.webs.of(reg_operand)) {
            let is_alike = |&other: &u32| among.contains(other) && self.held[other as usize].next == next;
            if let Some(other) = self.place(web).filter(is_alike) {
                self.evict(other);
            }
        }
    }
}
