//! Wait counters, and the events that raise them.

use crate::{Counters, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    /// `loadcnt`, or gfx9's `vmcnt`.
    Load,
    Store,
    /// `dscnt`, or gfx9's `lgkmcnt`.
    Ds,
    Km,
    Sample,
    Bvh,
    Export,
    Async,
    Tensor,
    /// `xcnt`: address translations.
    X,
    // The fields of `s_wait_alu`.
    VaVdst,
    VmVsrc,
    SaSdst,
    VaSdst,
    VaVcc,
    VaSsrc,
    HoldCnt,
}

impl Counter {
    pub const COUNT: usize = 17;
    pub const ALL: [Counter; Counter::COUNT] = {
        use Counter::*;
        [
            Load, Store, Ds, Km, Sample, Bvh, Export, Async, Tensor, X, VaVdst, VmVsrc, SaSdst, VaSdst,
            VaVcc, VaSsrc, HoldCnt,
        ]
    };

    /// Whether it falls when an operation completes, not merely when it lets go of its registers.
    pub fn counts_completions(self) -> bool {
        self < Counter::X
    }

    pub fn is_wait_alu_field(self) -> bool {
        self >= Counter::VaVdst
    }
}

bitflags::bitflags! {
    /// The kinds of outstanding work that an instruction starts. Each raises at most one counter of a target.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Events: u32 {
        /// Buffer, image, global and scratch loads, returning atomics, `lds` loads and invalidates.
        const VECTOR_LOAD = 1 << 0;
        /// Stores, atomics that return nothing, and write-backs.
        const VECTOR_STORE = 1 << 1;
        /// A `scratch_*` store, in place of `VECTOR_STORE`.
        const SCRATCH_STORE = 1 << 2;
        /// The memory side of a `flat_*` instruction, in place of `VECTOR_LOAD` or `VECTOR_STORE`.
        const FLAT_LOAD = 1 << 3;
        const FLAT_STORE = 1 << 4;
        /// The LDS side of a `flat_*` instruction.
        const FLAT_LDS = 1 << 5;
        const LDS = 1 << 6;
        /// SMEM, and scalar reads that return late, such as `s_memtime` and `s_get_barrier_state`.
        const SCALAR_MEMORY = 1 << 7;
        const MESSAGE = 1 << 8;
        /// The SCC result of `s_barrier_signal_isfirst` and `s_barrier_leave`.
        const LATE_SCC = 1 << 9;
        const SAMPLE = 1 << 10;
        const BVH = 1 << 11;
        const EXPORT = 1 << 12;
        const LDS_DIRECT = 1 << 13;
        const ASYNC_LOAD = 1 << 14;
        const ASYNC_STORE = 1 << 15;
        const TENSOR_LOAD = 1 << 16;
        const TENSOR_STORE = 1 << 17;
        const VECTOR_TRANSLATION = 1 << 18;
        const SCALAR_TRANSLATION = 1 << 19;
        /// A VALU instruction on each of its pipes; counted in expert mode only.
        const ALU_CORE = 1 << 20;
        const ALU_TRANS = 1 << 21;
        const ALU_DOUBLE = 1 << 22;
        const ALU_XDL = 1 << 23;
        /// A memory instruction reading its VGPRs; counted in expert mode only.
        const DS_SOURCE_READ = 1 << 24;
        const FLAT_SOURCE_READ = 1 << 25;
        const BUFFER_SOURCE_READ = 1 << 26;
        /// Also set on every f64 instruction, since sources disagree on their pipe. It is in no in-order group, so
        /// the optimizer waits for a count of 0. The checker ignores it.
        const ALU_UNKNOWN_PIPE = 1 << 27;
    }
}

/// How one counter behaves on one target.
#[derive(Clone, Copy, Debug)]
pub struct CounterRule {
    pub counter: Counter,
    /// As the target's assembly spells it.
    pub name: &'static str,
    /// The field's largest value, which waits for nothing.
    pub max: u8,
    pub events: Events,
    /// Events of one group finish in the order of their issue. An event in no group has no order at all.
    pub in_order: &'static [Events],
}

impl CounterRule {
    /// Whether a count above zero says which of `pending` have finished.
    pub fn is_ordered(&self, pending: Events) -> bool {
        self.in_order.iter().any(|group| group.contains(pending & self.events))
    }
}

/// For each counter, how many operations may stay outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wait([u8; Counter::COUNT]);

impl Wait {
    pub const NONE: Wait = Wait([u8::MAX; Counter::COUNT]);

    pub const fn on(counter: Counter, count: u8) -> Wait {
        Wait::NONE.and(counter, count)
    }

    /// The stricter of this and `count`.
    pub const fn and(mut self, counter: Counter, count: u8) -> Wait {
        if count < self.0[counter as usize] {
            self.0[counter as usize] = count;
        }
        self
    }

    pub const fn without(mut self, counter: Counter) -> Wait {
        self.0[counter as usize] = u8::MAX;
        self
    }

    pub fn merge(self, other: Wait) -> Wait {
        Wait(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }

    pub fn get(&self, counter: Counter) -> Option<u8> {
        Some(self.0[counter as usize]).filter(|&count| count != u8::MAX)
    }

    pub fn is_none(&self) -> bool {
        *self == Wait::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = (Counter, u8)> {
        self.counters().iter().map(move |counter| (counter, self.0[counter as usize]))
    }

    /// The counters that it waits on.
    #[inline]
    pub fn counters(&self) -> Counters {
        Counters(self.0.iter().rfold(0, |bits, &count| bits << 1 | u32::from(count != u8::MAX)))
    }
}

impl Instruction {
    #[inline]
    pub fn events(&self) -> Events {
        self.opcode.behaviour().events
    }
}
