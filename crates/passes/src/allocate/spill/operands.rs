//! Gets the operands of one step into registers, and then does to the registers what the step does.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::Traits;

use super::registers::{Held, Moment, Stay};
use super::walk::Walker;
use super::windows::RangeRequest;
use super::{Crowded, Keeping};
use crate::allocate::groups::alignment;
use crate::allocate::lanes::Part;
use crate::allocate::program::RegOperand;
use crate::allocate::rules::{self, Kind};
use crate::allocate::sets::Places;

/// A result reserves the whole tuple that it is part of, if that is read within this many steps.
const SOON: u64 = 4;

/// What is settled of the step at hand.
#[derive(Default)]
pub(super) struct Claims {
    /// No other operand may have these registers, and their values stay.
    pub locked: Places,
    /// No value may move into these before the instruction: it reads them, or its fixed operands have them.
    pub guarded: Places,
    /// Their values end at the instruction, so its results may have them.
    pub dying: Places,
    /// Each operand goes as low as it can.
    pub is_tight: bool,
    /// Those that its fixed operands leave to the others.
    open: Places,
    /// By the operands' places in the instruction.
    rules: SmallVec<(Kind, [u8; 2]), 8>,
    placed: SmallVec<(RegOperand, u32), 8>,
}

impl<'a> Walker<'a> {
    pub(super) fn run_step(&mut self) -> Result<(), Crowded> {
        let (spiller, step) = (self.spiller, self.registers.step as usize);
        let reg_operands = spiller.program.get_reg_operands(step);
        if reg_operands.is_empty() {
            return Ok(());
        }
        let mut claims = Claims::default();
        if self.place_all(reg_operands, &mut claims).is_none() {
            (self.registers.taken & !self.registers.fixed).iter().for_each(|at| self.registers.evict(at));
            claims = Claims { is_tight: true, ..Claims::default() };
            self.place_all(reg_operands, &mut claims).ok_or(Crowded(step))?;
        }
        for (reg_operand, place) in
            reg_operands.iter().zip(&mut self.places[spiller.program.get_operand_range(step)])
        {
            *place = match spiller.kind(spiller.webs.of(reg_operand)[0]) {
                Keeping::Apart(register) => register,
                _ => claims.registers_of(reg_operand.place).expect("every operand is placed").start,
            } as u16;
        }
        self.execute(&claims);
        Ok(())
    }

    /// The operands that bring values come first, while all of those are still needed.
    fn place_all(&mut self, reg_operands: &'a [RegOperand], claims: &mut Claims) -> Option<()> {
        let (spiller, step) = (self.spiller, self.registers.step as usize);
        rules::for_each(spiller.subject, spiller.program, step, self.has_banks, |kind, first, second| {
            claims.rules.push((kind, [first.place, second.place]))
        });
        let mut order: SmallVec<(bool, &RegOperand), 8> = SmallVec::new();
        for reg_operand in reg_operands {
            match spiller.kind(spiller.webs.of(reg_operand)[0]) {
                Keeping::Apart(_) => continue,
                Keeping::Fixed(first) => claims.guarded.insert_all(reg_operand.registers(first)),
                _ => {}
            }
            order.push((!spiller.webs.brings_values(reg_operand), reg_operand));
        }
        claims.open = spiller.usable & !claims.guarded;
        order.sort_by_key(|&(is_fresh, reg_operand)| (is_fresh, !reg_operand.is_written, !reg_operand.count));
        let (sources, results) = order.split_at(order.partition_point(|&(is_fresh, _)| !is_fresh));
        sources.iter().try_for_each(|(_, reg_operand)| self.place(reg_operand, claims))?;
        self.finish_reading(claims);
        results.iter().try_for_each(|(_, reg_operand)| self.place(reg_operand, claims))
    }

    fn place(&mut self, reg_operand: &RegOperand, claims: &mut Claims) -> Option<()> {
        let (webs, needs) = (self.spiller.webs.of(reg_operand), self.spiller.webs.needs_of(reg_operand));
        let first = match self.registers.tuple_at(webs) {
            // A result that keeps some of its words has its registers already, and a source that it overwrites joins
            // it.
            _ if let Some(first) = claims.result_over(reg_operand) => {
                reg_operand.registers(first).for_each(|register| claims.locked.remove(register));
                self.gather(
                    &RangeRequest { webs, needs, allowed: Places::one(first), hints: SmallVec::new() },
                    claims,
                )?
            }
            Some(first) if self.suits(reg_operand, first, claims) => first,
            _ => {
                let allowed = self.allowed(reg_operand, claims);
                let mut request =
                    RangeRequest { webs, needs, allowed, hints: claims.rules_of(reg_operand).collect() };
                if !claims.is_tight && webs.iter().all(|&web| self.registers.place(web).is_none()) {
                    let first = match reg_operand.is_written {
                        true => self.prepare_for_its_reader(&request, claims),
                        false => self.fetch_its_pair(&request, claims),
                    };
                    request.allowed = first.map_or(allowed, Places::one);
                }
                self.gather(&request, claims)?
            }
        };
        claims.locked.insert_all(reg_operand.registers(first));
        claims.placed.push((*reg_operand, first));
        Some(())
    }

    /// A quick test that passes most operands that are at hand; [`Walker::allowed`] has the last word on the others.
    fn suits(&self, reg_operand: &RegOperand, first: u32, claims: &Claims) -> bool {
        first.is_multiple_of(self.alignment(reg_operand))
            && reg_operand.registers(first).all(|register| claims.open.contains(register))
            && !claims.rules_of(reg_operand).any(|(kind, _)| kind.is_binding())
    }

    fn alignment(&self, reg_operand: &RegOperand) -> u32 {
        alignment(self.spiller.subject, self.spiller.program, self.registers.step as usize, reg_operand)
    }

    /// Where an operand may start, whatever the registers hold.
    fn allowed(&self, reg_operand: &RegOperand, claims: &Claims) -> Places {
        let count = u32::from(reg_operand.count);
        let mut allowed = match self.spiller.kind(self.spiller.webs.of(reg_operand)[0]) {
            Keeping::Fixed(first) => Places::one(first),
            _ if count == 1 && self.alignment(reg_operand) == 1 => claims.open,
            _ => claims.open.starts_of(count) & Places::congruent(0, self.alignment(reg_operand)),
        };
        for (kind, other) in claims.rules_of(reg_operand).filter(|(kind, _)| kind.is_binding()) {
            allowed = allowed & kind.places(count, other);
        }
        // An overlap that the input chose is safe only as a whole.
        for (source, first) in
            claims.placed.iter().filter(|(source, _)| source.is_tied && reg_operand.is_written)
        {
            let is_same = (source.first, source.count) == (reg_operand.first, reg_operand.count);
            let kind = if is_same { Kind::SameOrApart } else { Kind::Apart };
            allowed = allowed & kind.places(count, source.registers(*first));
        }
        allowed
    }

    /// A result that is soon part of a wider operand reserves all of that. A copy that is not read soon takes
    /// the register of its source, from which a store may serve its neighbour too.
    fn prepare_for_its_reader(&mut self, request: &RangeRequest, claims: &Claims) -> Option<u32> {
        let (spiller, step, web) = (self.spiller, self.registers.step, request.webs[0]);
        let part = Some(request.needs[0][1]).filter(|part| part.exists())?;
        let next = self.use_after(web, step);
        if next.when > u64::from(step) + SOON {
            let is_free = |at: u32| claims.dying.contains(at) && !claims.locked.contains(at);
            let fits =
                |&first: &u32| request.allowed.contains(first) && request.registers(first).all(is_free);
            return request.source().filter(|_| !self.follows_sketch).filter(fits);
        }
        let reader = spiller.program.reg_operands.get(next.reg_operand as usize)?;
        let webs = Some(spiller.webs.of(reader)).filter(|webs| webs.len() > request.webs.len())?;
        let (offset, group) = (webs.iter().position(|&member| member == web)? as u32, spiller.groups.of(web));
        let aligned = Places::congruent(
            group.remainder + spiller.groups.members[webs[0] as usize].offset,
            group.modulus,
        );
        let allowed = request.allowed.lowered(offset) & aligned & claims.open.starts_of(reader.count.into());
        let is_held =
            |web| self.registers.place(web).is_some_and(|register| !claims.dying.contains(register));
        let needs: SmallVec<[Part; 2], 8> =
            webs.iter().map(|&web| [if is_held(web) { part } else { Part::NOTHING }; 2]).collect();
        let source = request.source().and_then(|source| source.checked_sub(offset));
        let hints = source.map(|first| (Kind::Same, reader.registers(first))).into_iter().collect();
        Some(self.clear_a_window(&RangeRequest { webs, needs: &needs, allowed, hints }, claims)? + offset)
    }

    /// One load brings both words of a pair, if the other is needed before what it would replace.
    fn fetch_its_pair(&mut self, request: &RangeRequest, claims: &Claims) -> Option<u32> {
        let (spiller, step, &[web]) = (self.spiller, self.registers.step, request.webs) else { return None };
        let (pair, offset) =
            self.registers.record.slots.pair_of(web).filter(|_| request.needs[0][0].exists())?;
        let other = pair[1 - offset];
        if self.registers.place(other).is_some() || !spiller.webs.is_live(other, step - 1) {
            return None;
        }
        let next = Some(self.use_after(other, step - 1)).filter(|next| next.when < self.block_end())?;
        let reader = &spiller.program.reg_operands[next.reg_operand as usize];
        let [part, _] =
            spiller.webs.needs_of(reader)[spiller.webs.of(reader).iter().position(|&read| read == other)?];
        let evictable = self.registers.taken & !self.registers.fixed & !claims.locked;
        if !spiller.covers(step, part) || !self.registers.has_one_farther_than(next, evictable) {
            return None;
        }
        let mut needs = [[part; 2]; 2];
        needs[offset] = request.needs[0];
        let allowed =
            request.allowed.lowered(offset as u32) & Places::congruent(0, 2) & claims.open.starts_of(2);
        let first = self
            .gather(&RangeRequest { webs: &pair, needs: &needs, allowed, hints: SmallVec::new() }, claims)?;
        self.registers.held_mut(first + 1 - offset as u32).next = next;
        Some(first + offset as u32)
    }

    /// Unlocks the sources that are read before the results are written.
    fn finish_reading(&mut self, claims: &mut Claims) {
        claims.guarded = claims.guarded | std::mem::take(&mut claims.locked);
        claims.placed.sort_by_key(|(reg_operand, _)| reg_operand.occurrence);
        for (reg_operand, first) in &claims.placed {
            if reg_operand.is_written || reg_operand.is_read_late {
                claims.locked.insert_all(reg_operand.registers(*first));
            }
            for (&web, &[_, after]) in
                self.spiller.webs.of(reg_operand).iter().zip(self.spiller.webs.needs_of(reg_operand))
            {
                match self.registers.place(web) {
                    Some(register) if after.exists() => {
                        let next = self.use_after(web, self.registers.step);
                        let held = self.registers.held_mut(register);
                        (held.next, held.part, held.is_unread) = (next, after, false);
                    }
                    Some(register) => claims.dying.insert(register),
                    None => {}
                }
            }
        }
    }

    fn execute(&mut self, claims: &Claims) {
        let (spiller, step) = (self.spiller, self.registers.step);
        let after_step = Moment { step: step + 1, ..self.registers.now() };
        claims.dying.iter().for_each(|register| _ = self.registers.release(register));
        let inst = spiller.subject.inst(spiller.program, step as usize);
        let arrives_late = inst.is_some_and(|inst| inst.is(Traits::VMEM | Traits::SMEM | Traits::DS));
        for (reg_operand, first) in &claims.placed {
            let words = spiller.webs.of(reg_operand).iter().zip(spiller.webs.needs_of(reg_operand));
            for (register, (&web, &[before, part])) in (*first..).zip(words) {
                self.registers.touch(register, after_step);
                let is_taken = self.registers.taken.contains(register);
                if reg_operand.is_written && is_taken {
                    self.registers.release(register);
                }
                // What nothing wrote, and is read again, is better left in a register than loaded.
                let is_undefined = !before.exists() && !is_taken && !claims.locked.contains(register);
                if part.exists()
                    && (reg_operand.is_written || is_undefined && self.registers.place(web).is_none())
                {
                    let stay =
                        Stay { is_written: true, arrives_late, ..Stay::new(web, part, register, after_step) };
                    let (stay, next) = (reg_operand.is_written.then_some(stay), self.use_after(web, step));
                    self.registers
                        .hold(register, Held { web, part, next, stay, is_unread: reg_operand.is_written });
                }
            }
        }
    }
}

impl Claims {
    fn result_over(&self, source: &RegOperand) -> Option<u32> {
        let is_over = |result: &RegOperand| {
            result.is_written && (result.first, result.count) == (source.first, source.count)
        };
        self.placed.iter().find(|(result, _)| source.is_tied && is_over(result)).map(|&(_, first)| first)
    }

    fn registers_of(&self, place: u8) -> Option<Range<u32>> {
        let (reg_operand, first) = self.placed.iter().find(|(reg_operand, _)| reg_operand.place == place)?;
        Some(reg_operand.registers(*first))
    }

    /// The rules of an operand that can be evaluated by now, each with the registers of its other operand.
    fn rules_of(&self, reg_operand: &RegOperand) -> impl Iterator<Item = (Kind, Range<u32>)> {
        self.rules.iter().filter_map(|&(kind, places)| {
            let own = places.iter().position(|&place| place == reg_operand.place)?;
            Some((kind, if kind.stands_alone() { 0..0 } else { self.registers_of(places[1 - own])? }))
        })
    }
}
