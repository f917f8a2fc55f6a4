//! Sets of wait counters.

use crate::{Counter, Events, Subtarget, Wait, set_bits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counters(pub(crate) u32);

impl Counters {
    pub const NONE: Counters = Counters(0);
    pub const ALL: Counters = Counters((1 << Counter::COUNT) - 1);
    /// Those that fall when an operation completes.
    pub const COMPLETIONS: Counters = Counters((1 << Counter::X as u32) - 1);
    pub const WAIT_ALU: Counters = Counters((1 << Counter::COUNT) - (1 << Counter::VaVdst as u32));
    /// Those that count copies to and from LDS alone.
    pub const COPIES: Counters = Counters::of(Counter::Async).or(Counters::of(Counter::Tensor));
    /// By the calling convention, a callee waits for these on entry and before it returns.
    pub const DRAINED_BY_CALLS: Counters =
        Counters::COMPLETIONS.without(Counters::COPIES).without(Counters::of(Counter::Store));

    pub const fn of(counter: Counter) -> Counters {
        Counters(1 << counter as u32)
    }

    pub const fn contains(self, counter: Counter) -> bool {
        self.0 >> counter as u32 & 1 != 0
    }

    pub const fn intersects(self, other: Counters) -> bool {
        self.0 & other.0 != 0
    }

    pub const fn or(self, other: Counters) -> Counters {
        Counters(self.0 | other.0)
    }

    pub const fn and(self, other: Counters) -> Counters {
        Counters(self.0 & other.0)
    }

    pub const fn without(self, other: Counters) -> Counters {
        Counters(self.0 & !other.0)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Counter> {
        set_bits(self.0).map(|bit| Counter::ALL[bit])
    }
}

impl FromIterator<Counter> for Counters {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Counters {
        counters.into_iter().map(Counters::of).fold(Counters::NONE, Counters::or)
    }
}

impl Subtarget {
    pub fn counters_raised_by(&self, events: Events) -> Counters {
        self.counters.iter().filter(|rule| rule.events.intersects(events)).map(|rule| rule.counter).collect()
    }
}

impl Wait {
    /// Whether this waits for at least all that `other` does.
    pub fn implies(self, other: Wait) -> bool {
        self.merge(other) == self
    }
}
