//! Walks down the blocks, and at each end brings the registers into the state that its bundle has.

use wavesmith_isa::{Banks, RegFile};

use super::edge_bundles::{Abode, END, EdgeBundles, TOP};
use super::next_use::{LOOP_EXIT, NextUse};
use super::registers::{Held, Record, Registers, Stay};
use super::{Crowded, Keeping, Spiller};
use crate::allocate::lanes::Part;
use crate::allocate::sets::Places;
use crate::allocate::webs::WebId;

pub(super) struct Walker<'a> {
    pub spiller: &'a Spiller<'a>,
    pub registers: Registers<'a>,
    /// By operand.
    pub places: Vec<u16>,
    pub has_banks: bool,
    /// The sketch has a place for most of what the block names.
    pub follows_sketch: bool,
    edge_bundles: EdgeBundles,
    block: u32,
}

pub(super) fn walk(spiller: &Spiller) -> Result<(Vec<u16>, Record), Crowded> {
    let program = spiller.program;
    let mut walker = Walker {
        spiller,
        registers: Registers::new(spiller),
        places: vec![0; program.reg_operands.len()],
        has_banks: program.file == RegFile::Vector && spiller.subject.size > Banks::REGISTERS_PER_BANK,
        follows_sketch: false,
        edge_bundles: EdgeBundles::new(spiller),
        block: 0,
    };
    for block in 0..spiller.subject.shape.blocks.len() as u32 {
        let steps = program.block(block);
        (walker.block, walker.follows_sketch) = (block, spiller.sketches_most_of(block..block + 1));
        walker.registers.step = steps.start as u32 + 1;
        walker.registers.depth = spiller.subject.shape.blocks[block as usize].depth;
        walker.enter();
        for step in steps.start + 1..steps.end - 1 {
            walker.registers.step = step as u32;
            walker.run_step()?;
        }
        walker.registers.step = steps.end as u32 - 1;
        walker.leave();
        let end = walker.registers.now();
        walker.run_step()?;
        walker.registers.end_block(end);
    }
    Ok((walker.places, walker.registers.record))
}

impl<'a> Walker<'a> {
    /// A value that no block has yet brought here holds nothing on the way in, so any place will do.
    fn enter(&mut self) {
        let (bundle, now) = (self.bundle(TOP), self.registers.now());
        let is_entry = self.spiller.subject.shape.blocks[self.block as usize].is_entry;
        for (web, part) in self.spiller.live_at(self.block, TOP) {
            let abode = self.edge_bundles.get(bundle, web);
            let abode = abode.unwrap_or_else(|| {
                let mut free = self.spiller.usable & !self.edge_bundles.taken(bundle);
                free.prefer(self.registers.beside_its_group(web).map_or(free, Places::one));
                let abode = free.first().map_or(Abode::Slot, Abode::Register);
                self.edge_bundles.decide(bundle, web, abode);
                abode
            });
            if let Abode::Register(register) = abode {
                let stay = Stay { is_written: is_entry, ..Stay::new(web, part, register, now) };
                let next = self.use_after(web, now.step - 1);
                self.registers.hold(register, Held { web, part, next, stay: Some(stay), is_unread: false });
                self.registers.touch(register, now);
            }
        }
    }

    fn leave(&mut self) {
        let bundle = self.bundle(END);
        let is_movable = |&(web, _): &(WebId, Part)| !matches!(self.spiller.kind(web), Keeping::Fixed(_));
        let (mut bound, mut in_the_way) = (Vec::new(), Vec::new());
        for (web, part) in self.spiller.live_at(self.block, END).filter(is_movable) {
            match (self.edge_bundles.get(bundle, web), self.registers.place(web)) {
                (Some(Abode::Register(to)), from) => {
                    bound.extend((from != Some(to)).then_some((to, web, part)))
                }
                (Some(Abode::Slot), from) => from.into_iter().for_each(|from| self.registers.evict(from)),
                (None, None) => self.edge_bundles.decide(bundle, web, Abode::Slot),
                (None, Some(from)) if !self.edge_bundles.taken(bundle).contains(from) => {
                    self.edge_bundles.decide(bundle, web, Abode::Register(from));
                }
                (None, Some(_)) => in_the_way.push(web),
            }
        }
        for web in in_the_way {
            self.displace(self.registers.place(web).expect("it was in one"), self.taken_at_end());
            self.edge_bundles.decide(
                bundle,
                web,
                self.registers.place(web).map_or(Abode::Slot, Abode::Register),
            );
        }
        self.permute(bound);
    }

    /// Moves each value to its register. Only other such values are in the way.
    fn permute(&mut self, mut moves: Vec<(u32, WebId, Part)>) {
        moves.sort_unstable_by_key(|&(to, ..)| to);
        let mut waiting: Vec<(u32, WebId)> = moves.iter().map(|&(to, web, _)| (to, web)).collect();
        loop {
            let count = waiting.len();
            waiting.retain(|&(to, web)| match self.registers.place(web) {
                Some(_) if self.registers.taken.contains(to) => true,
                from => {
                    from.into_iter().for_each(|from| self.registers.shift(from, to));
                    false
                }
            });
            match waiting.first() {
                None => break,
                Some(&(to, _)) if waiting.len() == count => {
                    self.displace(to, waiting.iter().map(|&(to, _)| to).collect());
                }
                Some(_) => {}
            }
        }
        moves.retain(|&(_, web, _)| self.registers.place(web).is_none());
        self.registers.reload(&moves);
    }

    fn bundle(&self, side: usize) -> u32 {
        self.edge_bundles.of_blocks[self.block as usize][side]
    }

    pub(super) fn block_end(&self) -> u64 {
        self.spiller.program.block(self.block).end as u64
    }

    pub(super) fn taken_at_end(&self) -> Places {
        self.edge_bundles.taken(self.bundle(END))
    }

    pub(super) fn register_at_end(&self, web: WebId) -> Option<u32> {
        match self.edge_bundles.get(self.bundle(END), web) {
            Some(Abode::Register(register)) => Some(register),
            _ => None,
        }
    }

    /// A value that would have to leave at the block's end anyway is the first to go.
    pub(super) fn use_after(&self, web: WebId, step: u32) -> NextUse {
        let Spiller { subject, program, next_uses, .. } = self.spiller;
        let mut next = next_uses.after(web, step, self.block, subject.shape, program);
        if next.when >= self.block_end() && self.edge_bundles.get(self.bundle(END), web) == Some(Abode::Slot)
        {
            next.when += 16 * LOOP_EXIT;
        }
        next
    }
}
