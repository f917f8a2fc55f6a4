//! Assigns each spill slot a location: a lane of a VGPR for an SGPR, and for the others an AGPR or else scratch memory.

use std::cmp::Reverse;
use std::ops::Range;

use wavesmith_isa::{Reg, RegFile};

use super::slot_coloring::{Lives, SlotColoring};
use super::slots::Slots;
use super::{Spiller, Transfer};
use crate::allocate::Impossible;
use crate::allocate::sets::Places;
use crate::allocate::webs::WebId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::allocate) enum SpillLocation {
    Lane(Reg, u8),
    Agpr(u16),
    /// A byte offset.
    Scratch(u32),
}

/// Where the slots of one file may go.
pub(in crate::allocate) struct SpillArea {
    /// The first of the virtual VGPRs for lanes.
    pub first_lane_holder: u16,
    pub agprs: Range<u16>,
    /// The first free byte of scratch memory, or why there is none.
    pub scratch: Result<u32, &'static str>,
}

#[derive(Default)]
pub(in crate::allocate) struct SpillLocations {
    /// By web.
    locations: Vec<Option<SpillLocation>>,
    pub agprs: u32,
    /// How many lanes, or dwords of scratch memory, it uses.
    pub words: u32,
}

impl SpillLocations {
    pub(super) fn new(
        spiller: &Spiller,
        transfers: &[Transfer],
        slots: &Slots,
        spill_area: SpillArea,
    ) -> Result<SpillLocations, Impossible> {
        let mut locations = SpillLocations { locations: vec![None; spiller.kinds.len()], agprs: 0, words: 0 };
        let mut traffic = vec![0u64; spiller.kinds.len()];
        for transfer in transfers.iter().filter(|transfer| transfer.is_access()) {
            let share = spiller.frequency(transfer.before) * 12 / transfer.run.webs.len() as u64;
            transfer.run.webs.iter().for_each(|&web| traffic[web as usize] += share);
        }
        let mut webs: Vec<WebId> =
            (0..traffic.len() as u32).filter(|&web| traffic[web as usize] > 0).collect();
        let lives = Lives::new(spiller, transfers);
        if !spill_area.agprs.is_empty() {
            webs.sort_by_key(|&web| Reverse(traffic[web as usize]));
            let mut agprs = SlotColoring::new(&lives, spill_area.agprs.len() as u32);
            for &web in &webs {
                locations.locations[web as usize] =
                    agprs.put(&[web]).map(|place| SpillLocation::Agpr(spill_area.agprs.start + place as u16));
            }
            webs.retain(|&web| locations.locations[web as usize].is_none());
            locations.agprs = agprs.used;
        }
        if !webs.is_empty() {
            locations.put_in_chains(spiller, &lives, webs, slots, &spill_area)?;
        }
        Ok(locations)
    }

    fn put_in_chains(
        &mut self,
        spiller: &Spiller,
        lives: &Lives,
        mut webs: Vec<WebId>,
        slots: &Slots,
        spill_area: &SpillArea,
    ) -> Result<(), Impossible> {
        let lanes = u32::from(spiller.subject.shape.function.target.wave.lanes());
        let location = |place: u32| match spill_area.scratch {
            _ if spiller.program.file == RegFile::Scalar => {
                let holder =
                    Reg::new(RegFile::Vector, spill_area.first_lane_holder + (place / lanes) as u16, 1);
                Ok(SpillLocation::Lane(holder, (place % lanes) as u8))
            }
            Ok(first) => Ok(SpillLocation::Scratch(first + 4 * place)),
            Err(why) => Err(Impossible::of_function(format!("it must spill to scratch memory, but {why}"))),
        };
        let mut is_waiting = vec![false; self.locations.len()];
        webs.iter().for_each(|&web| is_waiting[web as usize] = true);
        let mut slot_coloring = SlotColoring::new(lives, (webs.len() as u32).min(Places::MOST));
        webs.retain(|&web| slots.previous(web).is_none_or(|previous| !is_waiting[previous as usize]));
        webs.sort_by_key(|&web| spiller.webs.all[web as usize].start);
        let mut chain = Vec::new();
        for first in webs {
            chain.clear();
            chain.extend(slots.chain_from(first).take_while(|&web| is_waiting[web as usize]));
            let mut rest = &chain[..];
            while !rest.is_empty() {
                // Where no gap is wide enough, the accesses fall apart.
                let (piece, place) = [rest, &rest[..1]]
                    .into_iter()
                    .find_map(|piece| Some((piece, slot_coloring.put(piece)?)))
                    .ok_or_else(|| {
                        Impossible::of_function(format!(
                            "it would need more than {} spill slots",
                            Places::MOST
                        ))
                    })?;
                for (&web, place) in piece.iter().zip(place..) {
                    self.locations[web as usize] = Some(location(place)?);
                }
                rest = &rest[piece.len()..];
            }
        }
        self.words = slot_coloring.used;
        Ok(())
    }

    pub(in crate::allocate) fn of(&self, web: WebId) -> SpillLocation {
        self.locations[web as usize].expect("a slot that is used has a location")
    }
}
