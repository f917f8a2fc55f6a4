//! The wait counters of each subtarget: their widths, the events that they count, and which events complete in order.

use crate::{Counter, CounterRule, Events};

pub(super) const CDNA3: &[CounterRule] = &[
    define_counter(
        Counter::Load,
        "vmcnt",
        63,
        union_all(&[CDNA_VECTOR, Events::FLAT_LOAD, Events::FLAT_STORE]),
        &[CDNA_VECTOR],
    ),
    define_counter(
        Counter::Ds,
        "lgkmcnt",
        15,
        union_all(&[LDS, Events::SCALAR_MEMORY, Events::MESSAGE]),
        &[Events::LDS],
    ),
    define_counter(Counter::Export, "expcnt", 7, Events::EXPORT, &[Events::EXPORT]),
];

pub(super) const RDNA4: &[CounterRule] = &[
    LOADCNT,
    STORECNT,
    DSCNT,
    KMCNT,
    define_counter(Counter::Sample, "samplecnt", 63, Events::SAMPLE, &[Events::SAMPLE]),
    define_counter(Counter::Bvh, "bvhcnt", 7, Events::BVH, &[Events::BVH]),
    define_counter(
        Counter::Export,
        "expcnt",
        7,
        union_all(&[Events::EXPORT, Events::LDS_DIRECT]),
        &[Events::LDS_DIRECT],
    ),
    VA_VDST,
    VM_VSRC,
];

pub(super) const CDNA5: &[CounterRule] = &[
    LOADCNT,
    STORECNT,
    DSCNT,
    KMCNT,
    define_in_order_counter(Counter::Async, "asynccnt", 63, &[Events::ASYNC_LOAD, Events::ASYNC_STORE]),
    define_in_order_counter(Counter::Tensor, "tensorcnt", 63, &[Events::TENSOR_LOAD, Events::TENSOR_STORE]),
    define_counter(
        Counter::X,
        "xcnt",
        63,
        union_all(&[Events::VECTOR_TRANSLATION, Events::SCALAR_TRANSLATION]),
        &[Events::VECTOR_TRANSLATION],
    ),
    VA_VDST,
    VM_VSRC,
];

const LDS: Events = union_all(&[Events::LDS, Events::FLAT_LDS]);
const CDNA_VECTOR: Events = union_all(&[Events::VECTOR_LOAD, Events::VECTOR_STORE, Events::SCRATCH_STORE]);

const LOADCNT: CounterRule = define_in_order_counter(
    Counter::Load,
    "loadcnt",
    63,
    &[union_all(&[Events::VECTOR_LOAD, Events::FLAT_LOAD])],
);
const STORECNT: CounterRule = define_in_order_counter(
    Counter::Store,
    "storecnt",
    63,
    &[union_all(&[Events::VECTOR_STORE, Events::FLAT_STORE]), Events::SCRATCH_STORE],
);
const DSCNT: CounterRule = define_in_order_counter(Counter::Ds, "dscnt", 63, &[LDS]);
const KMCNT: CounterRule = define_counter(
    Counter::Km,
    "kmcnt",
    31,
    union_all(&[Events::SCALAR_MEMORY, Events::MESSAGE, Events::LATE_SCC]),
    &[],
);
const VALU_PIPES: &[Events] = &[Events::ALU_CORE, Events::ALU_TRANS, Events::ALU_DOUBLE, Events::ALU_XDL];
const VA_VDST: CounterRule = define_counter(
    Counter::VaVdst,
    "va_vdst",
    15,
    union_all(VALU_PIPES).union(Events::ALU_UNKNOWN_PIPE),
    VALU_PIPES,
);
const VM_VSRC: CounterRule = define_in_order_counter(
    Counter::VmVsrc,
    "vm_vsrc",
    7,
    &[Events::DS_SOURCE_READ, Events::FLAT_SOURCE_READ, Events::BUFFER_SOURCE_READ],
);

const fn define_counter(
    counter: Counter,
    name: &'static str,
    max: u8,
    events: Events,
    in_order: &'static [Events],
) -> CounterRule {
    CounterRule { counter, name, max, events, in_order }
}

const fn define_in_order_counter(
    counter: Counter,
    name: &'static str,
    max: u8,
    kinds: &'static [Events],
) -> CounterRule {
    define_counter(counter, name, max, union_all(kinds), kinds)
}

const fn union_all(events: &[Events]) -> Events {
    match events {
        [] => Events::empty(),
        [first, rest @ ..] => first.union(union_all(rest)),
    }
}
