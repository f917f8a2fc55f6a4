//! Which slots lie side by side, so that one access moves the values of neighbouring registers.
//!
//! Each web has a slot. The first access that wants a slot beside another gets it, which makes chains.

use smallvec::SmallVec;
use wavesmith_isa::{Instruction, RegFile};

use super::{Keeping, Spiller};
use crate::allocate::webs::WebId;

/// A longer chain would seldom find a gap between others.
const LONGEST_CHAIN: usize = 32;

/// Values in neighbouring registers.
#[derive(Clone)]
pub(in crate::allocate) struct Run {
    pub register: u32,
    pub webs: SmallVec<WebId, { Instruction::WIDEST_SCRATCH_ACCESS as usize }>,
}

pub(super) struct Slots {
    /// By web.
    previous: Vec<Option<WebId>>,
    next: Vec<Option<WebId>>,
    pairs: Vec<Option<(WebId, u8)>>,
    /// Of one access.
    most_words: usize,
    alignment: u32,
}

impl Run {
    pub(super) fn one(register: u32, web: WebId) -> Run {
        Run { register, webs: SmallVec::from([web]) }
    }

    pub(super) fn end(&self) -> u32 {
        self.register + self.webs.len() as u32
    }
}

impl Slots {
    /// The words of a tuple start out side by side.
    pub(super) fn new(spiller: &Spiller) -> Slots {
        let (program, webs) = (spiller.program, spiller.kinds.len());
        let is_scalar = program.file == RegFile::Scalar;
        let mut slots = Slots {
            previous: vec![None; webs],
            next: vec![None; webs],
            pairs: vec![None; webs],
            most_words: if is_scalar { 1 } else { Instruction::WIDEST_SCRATCH_ACCESS.into() },
            alignment: Instruction::spill_alignment(spiller.subject.shape.function.target).into(),
        };
        let tuples = program.reg_operands.iter().filter(|reg_operand| !is_scalar && reg_operand.count > 1);
        for words in
            tuples.flat_map(|tuple| spiller.webs.of(tuple).chunks(Instruction::WIDEST_SCRATCH_ACCESS.into()))
        {
            for (rank, &[low, high]) in words.array_windows().enumerate() {
                if [low, high].iter().all(|&web| spiller.kind(web) == Keeping::Stored)
                    && slots.can_link(low, high)
                {
                    slots.link(low, high);
                    if rank % 2 == 0 {
                        (slots.pairs[low as usize], slots.pairs[high as usize]) =
                            (Some((high, 0)), Some((low, 1)));
                    }
                }
            }
        }
        slots
    }

    /// Whether one access could move both runs, which come in either order.
    pub(super) fn can_join(&self, first: &Run, second: &Run) -> bool {
        let (low, high) = if first.register < second.register { (first, second) } else { (second, first) };
        low.end() == high.register
            && low.webs.len() + high.webs.len() <= self.most_words
            && low.register.is_multiple_of(self.alignment)
            && self.can_link(low.webs[low.webs.len() - 1], high.webs[0])
    }

    /// Adds `other` to `run` if [`Slots::can_join`].
    pub(super) fn join(&mut self, run: &mut Run, other: &Run) -> bool {
        if !self.can_join(run, other) {
            return false;
        }
        let at = if run.register < other.register { run.webs.len() } else { 0 };
        let seam = if at == 0 { other.webs.len() } else { at };
        run.register = run.register.min(other.register);
        run.webs.insert_from_slice_copy(at, &other.webs);
        self.link(run.webs[seam - 1], run.webs[seam]);
        true
    }

    fn can_link(&self, low: WebId, high: WebId) -> bool {
        if self.next[low as usize].is_some() || self.previous[high as usize].is_some() {
            return self.next[low as usize] == Some(high);
        }
        let below = std::iter::successors(Some(low), |&web| self.previous[web as usize]);
        let (length, first) = below.fold((0, low), |(length, _), web| (length + 1, web));
        first != high && length + self.chain_from(high).count() <= LONGEST_CHAIN
    }

    fn link(&mut self, low: WebId, high: WebId) {
        (self.next[low as usize], self.previous[high as usize]) = (Some(high), Some(low));
    }

    /// The two words of a tuple that this value is one of, and which one it is.
    pub(super) fn pair_of(&self, web: WebId) -> Option<([WebId; 2], usize)> {
        let (other, rank) = self.pairs[web as usize]?;
        Some((if rank == 0 { [web, other] } else { [other, web] }, rank.into()))
    }

    pub(super) fn previous(&self, web: WebId) -> Option<WebId> {
        self.previous[web as usize]
    }

    pub(super) fn chain_from(&self, web: WebId) -> impl Iterator<Item = WebId> {
        std::iter::successors(Some(web), |&web| self.next[web as usize])
    }
}
