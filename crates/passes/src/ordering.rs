//! Orderings that no register expresses, in a form that survives reordering.

use wavesmith_isa::{Counter, Unit, set_bits};

/// The counters that can order memory: those that count completions, and `xcnt`.
pub(crate) const ORDERING_COUNTERS: usize = Counter::X as usize + 1;

/// How much of one counter's work must be complete: everything up to some operation, in the input's order.
///
/// Operations from before the block have no identity, only an age. That is exact on every path, because each
/// block ends with at least as much complete as in the input, and with the rest in the input's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Level(u32);

impl Level {
    pub(crate) const NONE: Level = Level(0);
    /// The score of the youngest operation from before the block; above every counter's largest value.
    pub(crate) const LAST_INHERITED: u32 = 64;

    pub(crate) fn inherited(score: u32) -> Level {
        Level(score)
    }

    /// Through the operation at this position of the input.
    pub(crate) fn through(position: u32) -> Level {
        Level(Level::LAST_INHERITED + 1 + position)
    }

    pub(crate) fn covers(self, position: u32) -> bool {
        Level::through(position) <= self
    }

    /// The youngest covered score among the operations from before the block.
    pub(crate) fn inherited_score(self) -> u32 {
        self.0.min(Level::LAST_INHERITED)
    }
}

/// A level for each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Levels([Level; ORDERING_COUNTERS]);

impl Levels {
    pub(crate) const NONE: Levels = Levels([Level::NONE; ORDERING_COUNTERS]);

    pub(crate) fn get(&self, counter: Counter) -> Level {
        self.0[counter as usize]
    }

    pub(crate) fn raise(&mut self, counter: Counter, level: Level) {
        self.0[counter as usize] = self.get(counter).max(level);
    }

    pub(crate) fn max(self, other: &Levels) -> Levels {
        Levels(std::array::from_fn(|index| self.0[index].max(other.0[index])))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Counter, Level)> {
        Counter::ALL.into_iter().zip(self.0).filter(|&(_, level)| level != Level::NONE)
    }
}

/// Dependences through memory, tracked like registers in the unit numbers that no register has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hazards(u64);

impl Hazards {
    pub(crate) const NONE: Hazards = Hazards(0);
    /// An LDS access or copy that the input does not wait for before a barrier.
    pub(crate) const BEFORE_BARRIER: Hazards = Hazards(1 << 0);
    /// A copy into LDS that the input does not wait for.
    pub(crate) const COPY_IN: Hazards = Hazards(1 << 1);
    pub(crate) const COPY_OUT: Hazards = Hazards(1 << 2);
    /// A vector load, which an invalidate waits for.
    pub(crate) const VECTOR_LOAD: Hazards = Hazards(1 << 6);
    /// A scalar load that nothing waits for, which a store might overtake.
    pub(crate) const SCALAR_LOAD: Hazards = Hazards(1 << 7);
    /// A store or atomic, which a write-back waits for if the input waits nowhere near it.
    pub(crate) const VECTOR_STORE: Hazards = Hazards(1 << 8);
    const FIRST_TOKEN: u32 = 9;
    const FIRST_UNIT: u16 = Unit::MODE.0 + 1;
    const TOKENS: u32 = (Unit::FIRST_VGPR.0 - Hazards::FIRST_UNIT) as u32 - Hazards::FIRST_TOKEN;

    /// Tokens that share a number here merely cost a needless wait.
    pub(crate) fn token(token: u32) -> Hazards {
        Hazards(1 << (Hazards::FIRST_TOKEN + token % Hazards::TOKENS))
    }

    pub(crate) fn only_if(self, applies: bool) -> Hazards {
        if applies { self } else { Hazards::NONE }
    }

    /// The counterparts of the three LDS hazards that only operations without tokens hold.
    pub(crate) fn untagged(self) -> Hazards {
        Hazards((self.0 & 7) << 3)
    }

    /// The hazard that `unit` stands for, if it is no register.
    pub(crate) fn of_unit(unit: Unit) -> Option<Hazards> {
        (Hazards::FIRST_UNIT..Unit::FIRST_VGPR.0)
            .contains(&unit.0)
            .then(|| Hazards(1 << (unit.0 - Hazards::FIRST_UNIT)))
    }

    pub(crate) fn units(self) -> impl Iterator<Item = Unit> {
        set_bits(self.0).map(|bit| Unit(Hazards::FIRST_UNIT + bit as u16))
    }
}

impl std::ops::BitOr for Hazards {
    type Output = Hazards;

    fn bitor(self, other: Hazards) -> Hazards {
        Hazards(self.0 | other.0)
    }
}

impl std::ops::BitOrAssign for Hazards {
    fn bitor_assign(&mut self, other: Hazards) {
        self.0 |= other.0;
    }
}
