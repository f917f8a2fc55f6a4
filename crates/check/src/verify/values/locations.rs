//! The storage locations that the value graphs track, and the joins at which they need phis.

use std::ops::Range;

use wavesmith_isa::{Unit, set_bits};

use super::dominance::Dominance;
use crate::verify::product::{Product, Segment};
use crate::verify::{AFTER, BEFORE, BOTH};

pub(super) struct Locations {
    /// In order. The rest stay equal, as neither function names them.
    pub used: Vec<u32>,
    /// Those that an opaque effect may read and write.
    pub exposed: Vec<u32>,
    /// By side.
    pub phis: [Phis; 2],
}

pub(super) struct Phis {
    locations: Vec<u32>,
    /// For each segment and the end: where its phis start in `locations`, and their arguments in a graph.
    starts: Vec<(usize, usize)>,
}

impl Locations {
    /// `None` if the phis would have more than `max_arguments` arguments. Without that bound, there are no phis.
    pub(super) fn new(
        product: &Product,
        dominance: &Dominance,
        max_arguments: Option<usize>,
    ) -> Option<Locations> {
        let storage = product.storage();
        let usages = BOTH.map(|side| Usage::new(product, side));
        let chunks = usages[BEFORE].used.iter().zip(&usages[AFTER].used).enumerate();
        let used: Vec<u32> =
            chunks.flat_map(|(chunk, (before, after))| iter_locations(chunk, before | after)).collect();
        let exposed: Vec<u32> =
            used.iter().copied().filter(|&location| !storage.is_call_invariant(location as usize)).collect();
        let phis =
            |side: usize| Phis::new(&product.segments, dominance, &usages[side], &exposed, max_arguments);
        Some(Locations { phis: [phis(BEFORE)?, phis(AFTER)?], used, exposed })
    }
}

impl Phis {
    fn new(
        segments: &[Segment],
        dominance: &Dominance,
        usage: &Usage,
        exposed: &[u32],
        max_arguments: Option<usize>,
    ) -> Option<Phis> {
        let mut clobbered = vec![0u64; usage.used.len()];
        if !usage.clobbering.is_empty() {
            exposed.iter().for_each(|&location| clobbered[location as usize / 64] |= 1 << (location % 64));
        }
        let has_joins =
            max_arguments.is_some() && segments.iter().any(|segment| segment.predecessors.len() > 1);
        let (mut found, mut budget) = (Vec::new(), max_arguments.unwrap_or(0));
        let mut written = vec![0; segments.len()];
        for (chunk, writes) in usage.writes.iter().enumerate() {
            if has_joins && (!writes.is_empty() || clobbered[chunk] != 0) {
                written.fill(0);
                usage.clobbering.iter().for_each(|&segment| written[segment] = clobbered[chunk]);
                writes.iter().for_each(|&(segment, bits)| written[segment] |= bits);
                let placed = dominance.place_phis(segments, &written).into_iter().enumerate();
                for (segment, bits) in placed.filter(|&(_, bits)| bits != 0) {
                    budget = budget
                        .checked_sub(bits.count_ones() as usize * segments[segment].predecessors.len())?;
                    found.push((segment, chunk, bits));
                }
            }
        }
        found.sort_unstable();
        let mut found = found.into_iter().peekable();
        let mut phis = Phis { locations: Vec::new(), starts: vec![(0, 0)] };
        for (index, segment) in segments.iter().enumerate() {
            let (first, arguments) = phis.starts[index];
            while let Some((_, chunk, bits)) = found.next_if(|phi| phi.0 == index) {
                phis.locations.extend(iter_locations(chunk, bits));
            }
            let arguments = arguments + (phis.locations.len() - first) * segment.predecessors.len();
            phis.starts.push((phis.locations.len(), arguments));
        }
        Some(phis)
    }

    /// The locations with a phi at the top of a segment, and where their arguments start.
    pub(super) fn get_segment_phis(&self, segment: u32) -> (&[u32], usize) {
        let (first, arguments) = self.starts[segment as usize];
        (&self.locations[first..self.starts[segment as usize + 1].0], arguments)
    }

    pub(super) fn count(&self) -> usize {
        self.locations.len()
    }

    pub(super) fn argument_count(&self) -> usize {
        self.starts.last().map_or(0, |last| last.1)
    }
}

/// The locations that one function accesses, in chunks of 64.
struct Usage {
    used: Vec<u64>,
    /// By chunk: the segments that write any of it.
    writes: Vec<Vec<(usize, u64)>>,
    /// The segments with an opaque effect.
    clobbering: Vec<usize>,
}

impl Usage {
    fn new(product: &Product, side: usize) -> Usage {
        let chunks = product.storage().location_count().div_ceil(64);
        let mut usage =
            Usage { used: vec![0; chunks], writes: vec![Vec::new(); chunks], clobbering: Vec::new() };
        usage.record(0, Unit::EXEC_LO.index()..Unit::EXEC_HI.index() + 1, false);
        for (index, segment) in product.segments.iter().enumerate() {
            usage.record_segment(product, side, index, segment);
        }
        usage
    }

    fn record_segment(&mut self, product: &Product, side: usize, index: usize, segment: &Segment) {
        let (function, storage) = (&product.sides[side], product.storage());
        for position in product.get_blocks(segment, side).iter().flat_map(|&block| function.range(block)) {
            let accesses = &function.prepared.accesses[position];
            accesses
                .iter()
                .for_each(|access| self.record(index, access.units.indices(), access.mode.writes()));
            if storage.has_slots()
                && let Some(transfer) = storage.match_transfer(side, &function.code[position], accesses)
            {
                self.record(index, transfer.from..transfer.from + transfer.count, false);
                self.record(index, transfer.to..transfer.to + transfer.count, true);
            }
        }
        if product.effects[side][segment.get_effects(side)].iter().any(|effect| effect.is_opaque) {
            self.clobbering.push(index);
        }
    }

    #[inline]
    fn record(&mut self, segment: usize, locations: Range<usize>, is_written: bool) {
        let (chunk, shift) = (locations.start / 64, locations.start % 64);
        let bits = (1u64 << locations.len()) - 1;
        self.record_chunk(segment, chunk, bits << shift, is_written);
        if shift + locations.len() > 64 {
            self.record_chunk(segment, chunk + 1, bits >> (64 - shift), is_written);
        }
    }

    #[inline]
    fn record_chunk(&mut self, segment: usize, chunk: usize, bits: u64, is_written: bool) {
        self.used[chunk] |= bits;
        if is_written {
            match self.writes[chunk].last_mut() {
                Some((last, written)) if *last == segment => *written |= bits,
                _ => self.writes[chunk].push((segment, bits)),
            }
        }
    }
}

fn iter_locations(chunk: usize, bits: u64) -> impl Iterator<Item = u32> {
    set_bits(bits).map(move |bit| (chunk * 64 + bit) as u32)
}
