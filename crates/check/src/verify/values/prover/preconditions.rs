//! The proof one segment at a time, which needs no phis: backward propagation of preconditions.
//!
//! Each segment starts from locations that are assumed equal, and each goal that depends on one of them is a
//! precondition that the predecessors must establish. It propagates through the segments that do not write its
//! location, 64 locations at a time.

use wavesmith_ir::Worklist;
use wavesmith_isa::{Unit, set_bits};

use super::{EVERY_LANE, Goal, Prover, UseSite};
use crate::verify::difference::Difference;
use crate::verify::product::Product;
use crate::verify::values::bdd::Lanes;
use crate::verify::values::graph::Node;
use crate::verify::{BEFORE, BOTH};

pub(super) struct Preconditions {
    /// The one whose goals are being pursued.
    segment: usize,
    /// The locations that the graphs follow, and each location's index among those.
    locations: Vec<u32>,
    indices: Vec<u32>,
    chunks: usize,
    /// By segment and chunk.
    at_top: Vec<Precondition>,
    /// The part of its successors' preconditions that a segment has met or handed on.
    at_end: Vec<Precondition>,
    has_grown: bool,
}

/// Which of 64 locations must be equal.
#[derive(Clone, Copy, Default)]
struct Precondition {
    in_all_lanes: u64,
    /// In those that EXEC contains at that point.
    in_active_lanes: u64,
}

impl Preconditions {
    pub(super) fn new(product: &Product, locations: &[u32]) -> Preconditions {
        let mut indices = vec![0; product.storage().location_count()];
        locations.iter().zip(0..).for_each(|(&location, index)| indices[location as usize] = index);
        let chunks = locations.len().div_ceil(64);
        let nothing = vec![Precondition::default(); chunks * product.segments.len()];
        let mut preconditions = Preconditions {
            segment: 0,
            locations: locations.to_vec(),
            indices,
            chunks,
            at_top: nothing.clone(),
            at_end: nothing,
            has_grown: false,
        };
        // Both functions must mean the same by the active lanes.
        for segment in 0..product.segments.len() {
            preconditions.segment = segment;
            [Unit::EXEC_LO, Unit::EXEC_HI]
                .into_iter()
                .for_each(|unit| preconditions.add_location(unit.0.into(), false));
        }
        preconditions
    }

    fn get_chunk_and_bit(&self, location: u32) -> (usize, u64) {
        let index = self.indices[location as usize] as usize;
        (index / 64, 1 << (index % 64))
    }

    fn add_location(&mut self, location: u32, is_for_active_lanes: bool) {
        let (chunk, bit) = self.get_chunk_and_bit(location);
        self.add(chunk, bit, is_for_active_lanes);
    }

    fn add(&mut self, chunk: usize, bits: u64, is_for_active_lanes: bool) {
        let Precondition { in_all_lanes, in_active_lanes } =
            &mut self.at_top[self.segment * self.chunks + chunk];
        let new = bits & !*in_all_lanes;
        let known = if is_for_active_lanes { in_active_lanes } else { in_all_lanes };
        self.has_grown |= new & !*known != 0;
        *known |= new;
    }

    /// What the segment's successors have come to require since the last call.
    fn take_new(&mut self, product: &Product, chunk: usize) -> Precondition {
        let old = self.at_end[self.segment * self.chunks + chunk];
        let all = &mut self.at_end[self.segment * self.chunks + chunk];
        for edge in &product.segments[self.segment].successors {
            let precondition = self.at_top[edge.segment as usize * self.chunks + chunk];
            all.in_all_lanes |= precondition.in_all_lanes;
            all.in_active_lanes |= precondition.in_active_lanes;
        }
        Precondition {
            in_all_lanes: all.in_all_lanes & !old.in_all_lanes,
            in_active_lanes: all.in_active_lanes & !old.in_active_lanes & !all.in_all_lanes,
        }
    }
}

impl Prover<'_> {
    /// The next goals are this segment's.
    pub(super) fn enter(&mut self, segment: usize) {
        if let Some(preconditions) = &mut self.preconditions {
            (preconditions.segment, preconditions.has_grown) = (segment, false);
            // Two segments that copy one location to EXEC can share a mask, and each must require that location.
            self.equal_masks = ([Node::UNMASKED; 2], None);
        }
    }

    /// Requires a location to be equal at the top of the segment, in these lanes of the first function.
    pub(super) fn add_precondition(&mut self, location: u32, lanes: Lanes) {
        let is_for_active_lanes =
            self.product.storage().is_vector_register(location as usize) && self.were_active_at_top(lanes);
        self.preconditions_mut().add_location(location, is_for_active_lanes);
    }

    pub(super) fn prove_preconditions(&mut self) -> Result<(), Difference> {
        if self.preconditions.is_none() {
            return Ok(());
        }
        let segments = &self.product.segments;
        let from_end = |segment: usize| segments.len() - 1 - segment;
        // The first segment is left out: it gives both functions the same.
        let mut worklist = Worklist::full(segments.len() - 1);
        let mut written = vec![0; self.preconditions_mut().chunks];
        while let Some(segment) = worklist.pop().map(from_end) {
            self.prove_preconditions_in(segment, &mut written)?;
            if self.preconditions_mut().has_grown {
                let earlier = segments[segment].predecessors.iter().filter(|from| from.segment != 0);
                earlier.for_each(|from| worklist.push(from_end(from.segment as usize)));
            }
        }
        Ok(())
    }

    fn prove_preconditions_in(&mut self, segment: usize, written: &mut [u64]) -> Result<(), Difference> {
        let (product, graphs) = (self.product, self.graphs);
        let active = self.masks.each_ref().map(|masks| masks.on_exit(segment));
        let gains_no_lanes = self.were_active_at_top(active[BEFORE]);
        self.enter(segment);
        let preconditions = self.preconditions_mut();
        written.fill(0);
        for &(location, _) in graphs.iter().flat_map(|graph| graph.get_exit_values(segment)) {
            let (chunk, bit) = preconditions.get_chunk_and_bit(location);
            written[chunk] |= bit;
        }
        for (chunk, &written) in written.iter().enumerate() {
            let new = self.preconditions_mut().take_new(product, chunk);
            for (bits, lanes, stays_active) in
                [(new.in_all_lanes, EVERY_LANE, false), (new.in_active_lanes, active, gains_no_lanes)]
            {
                self.preconditions_mut().add(chunk, bits & !written, stays_active);
                for bit in set_bits(bits & written) {
                    let location = self.preconditions_mut().locations[chunk * 64 + bit];
                    let values = BOTH.map(|side| {
                        let left_by = |segment| {
                            let exits = graphs[side].get_exit_values(segment);
                            Some(exits[exits.binary_search_by_key(&location, |exit| exit.0).ok()?].1)
                        };
                        left_by(segment).or_else(|| left_by(0)).expect("the first segment gives every cell")
                    });
                    self.reduce_goal(Goal {
                        values,
                        lanes,
                        translation: None,
                        use_site: UseSite::from_nodes([0; 2]),
                    })?;
                    self.finish()?;
                }
            }
        }
        Ok(())
    }

    fn were_active_at_top(&mut self, lanes: Lanes) -> bool {
        let masks = &mut self.masks[BEFORE];
        masks.bdd.is_within(lanes, masks.on_entry())
    }

    fn preconditions_mut(&mut self) -> &mut Preconditions {
        self.preconditions.as_mut().expect("the proof goes segment by segment")
    }
}
