//! The instructions that wait on counters, read and built.

use std::sync::OnceLock;

use crate::{Arch, Counter, Counters, Features, Instruction, Opcode, Operand, OperandKind, Wait};

/// How a wait instruction's immediate holds its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitKind {
    Counter(Counter),
    /// This counter in bits 13:8, and `dscnt` in 5:0.
    WithDs(Counter),
    Alu,
    /// gfx9's `s_waitcnt`.
    Packed,
    /// For everything, whatever the immediate.
    Idle,
}

/// One count in the immediate of `s_waitcnt` or `s_wait_alu`.
#[derive(Clone, Copy, Debug)]
pub struct WaitField {
    pub name: &'static str,
    pub counter: Counter,
    /// The count's bits, in one run or two.
    mask: u16,
}

const ALU_FIELDS: &[WaitField] = &[
    WaitField::new("depctr_hold_cnt", Counter::HoldCnt, 0x0080),
    WaitField::new("depctr_sa_sdst", Counter::SaSdst, 0x0001),
    WaitField::new("depctr_va_vdst", Counter::VaVdst, 0xf000),
    WaitField::new("depctr_va_sdst", Counter::VaSdst, 0x0e00),
    WaitField::new("depctr_va_ssrc", Counter::VaSsrc, 0x0100),
    WaitField::new("depctr_va_vcc", Counter::VaVcc, 0x0002),
    WaitField::new("depctr_vm_vsrc", Counter::VmVsrc, 0x001c),
];

impl WaitField {
    pub(crate) const fn new(name: &'static str, counter: Counter, mask: u16) -> WaitField {
        WaitField { name, counter, mask }
    }

    /// The fields of an [`OperandKind::WaitAlu`] or [`OperandKind::Waitcnt`], in the order of their printing.
    pub fn all(kind: OperandKind, arch: Arch) -> &'static [WaitField] {
        match kind {
            OperandKind::WaitAlu => ALU_FIELDS,
            _ => arch.subtarget().waitcnt_fields,
        }
    }

    /// The immediate with which `fields` wait for nothing.
    pub fn no_wait(fields: &[WaitField]) -> u16 {
        fields.iter().fold(0, |immediate, field| immediate | field.mask)
    }

    /// The count that waits for nothing.
    pub fn max(&self) -> u8 {
        (1 << self.mask.count_ones()) - 1
    }

    /// Each run's bits, and how far they lie above their place in the count.
    #[inline]
    fn runs(&self) -> [(u32, u32); 2] {
        let mask = u32::from(self.mask);
        let high = mask & (mask + (1 << mask.trailing_zeros()));
        let low = mask & !high;
        [(low, low.trailing_zeros()), (high, high.trailing_zeros() - low.count_ones())]
    }

    #[inline]
    pub fn get(&self, immediate: u16) -> u8 {
        self.runs().iter().map(|(bits, shift)| ((u32::from(immediate) & bits) >> shift) as u8).sum()
    }

    #[inline]
    pub fn set(&self, immediate: u16, count: u8) -> u16 {
        let runs = self.runs().map(|(bits, shift)| (u32::from(count) << shift & bits) as u16);
        immediate & !self.mask | runs[0] | runs[1]
    }
}

impl Instruction {
    /// What a [`SyncKind::Wait`](crate::SyncKind::Wait) waits for, with each count cut to its field.
    /// A field at its largest value waits for nothing. `s_wait_idle` is no sync instruction, but waits for everything.
    #[inline]
    pub fn wait(&self) -> Option<Wait> {
        Some(self.counts(self.opcode.behaviour().waits?))
    }

    /// An `s_wait_alu`, or gfx9's `s_waitcnt`, with every field at its largest value.
    pub fn wait_for_nothing(opcode: Opcode) -> Option<Instruction> {
        let fields = match opcode.behaviour().waits? {
            WaitKind::Alu => ALU_FIELDS,
            WaitKind::Packed => opcode.arch().subtarget().waitcnt_fields,
            _ => return None,
        };
        Some(Instruction::new(opcode, &[Operand::Immediate(WaitField::no_wait(fields))]))
    }

    fn counts(&self, kind: WaitKind) -> Wait {
        let (subtarget, immediate) = (self.opcode.arch().subtarget(), self.immediate().unwrap_or(0));
        let and = |wait: Wait, counter, count: u8, max: u8| {
            if count & max < max { wait.and(counter, count & max) } else { wait }
        };
        let and_counter = |wait, counter, count| {
            and(wait, counter, count as u8, subtarget.counter(counter).map_or(0, |rule| rule.max))
        };
        let of_fields = |fields: &[WaitField]| {
            fields
                .iter()
                .fold(Wait::NONE, |wait, field| and(wait, field.counter, field.get(immediate), field.max()))
        };
        match kind {
            WaitKind::Counter(counter) => and_counter(Wait::NONE, counter, immediate),
            WaitKind::WithDs(counter) => {
                and_counter(and_counter(Wait::NONE, counter, immediate >> 8), Counter::Ds, immediate)
            }
            WaitKind::Alu => of_fields(ALU_FIELDS),
            WaitKind::Packed => of_fields(subtarget.waitcnt_fields),
            WaitKind::Idle => {
                subtarget.counters.iter().fold(Wait::NONE, |wait, rule| wait.and(rule.counter, 0))
            }
        }
    }
}

impl Counter {
    /// The count that waits for nothing, if the target has this counter.
    pub fn largest_count(self, arch: Arch) -> Option<u8> {
        let field = || {
            ALU_FIELDS
                .iter()
                .find(|field| field.counter == self && arch.has(Features::SPLIT_WAIT_COUNTERS))
                .map(WaitField::max)
        };
        arch.subtarget().counter(self).map(|rule| rule.max).or_else(field)
    }
}

/// The instructions of [`Features::SPLIT_WAIT_COUNTERS`], in the order of their choice and of their emission.
const COUNTER_WAITS: [(&str, &[Counter]); 12] = [
    ("s_wait_loadcnt_dscnt", &[Counter::Load, Counter::Ds]),
    ("s_wait_storecnt_dscnt", &[Counter::Store, Counter::Ds]),
    ("s_wait_loadcnt", &[Counter::Load]),
    ("s_wait_dscnt", &[Counter::Ds]),
    ("s_wait_expcnt", &[Counter::Export]),
    ("s_wait_storecnt", &[Counter::Store]),
    ("s_wait_samplecnt", &[Counter::Sample]),
    ("s_wait_bvhcnt", &[Counter::Bvh]),
    ("s_wait_kmcnt", &[Counter::Km]),
    ("s_wait_asynccnt", &[Counter::Async]),
    ("s_wait_tensorcnt", &[Counter::Tensor]),
    ("s_wait_xcnt", &[Counter::X]),
];

/// One target's wait instructions, looked up once.
struct Waits {
    /// Those of [`COUNTER_WAITS`] that it has.
    on_counters: Vec<(Opcode, Counters)>,
    /// The count that waits for nothing, on each counter with a rule.
    limits: Wait,
    on_fields: (Opcode, &'static [WaitField]),
}

impl Waits {
    fn of(arch: Arch) -> &'static Waits {
        static ALL: [OnceLock<Waits>; Arch::ALL.len()] = [const { OnceLock::new() }; _];
        ALL[arch as usize].get_or_init(|| {
            let (name, fields) = if arch.has(Features::SPLIT_WAIT_COUNTERS) {
                ("s_wait_alu", ALU_FIELDS)
            } else {
                ("s_waitcnt", arch.subtarget().waitcnt_fields)
            };
            let on_counters = COUNTER_WAITS.iter().filter_map(|&(name, counters)| {
                let opcode = Opcode::named(arch, name)
                    .filter(|_| counters.iter().all(|&counter| arch.subtarget().counter(counter).is_some()));
                Some((opcode?, counters.iter().copied().collect()))
            });
            Waits {
                on_counters: on_counters.collect(),
                limits: arch
                    .subtarget()
                    .counters
                    .iter()
                    .fold(Wait::NONE, |limits, rule| limits.and(rule.counter, rule.max)),
                on_fields: (Opcode::named(arch, name).expect("every target has one"), fields),
            }
        })
    }
}

impl Wait {
    /// Emits the fewest instructions that wait for this.
    #[inline]
    pub fn for_each_instruction(self, arch: Arch, mut emit: impl FnMut(Instruction)) {
        let mut emit = |opcode, immediate| emit(Instruction::new(opcode, &[Operand::Immediate(immediate)]));
        let Waits { on_counters, limits, on_fields: (opcode, fields) } = Waits::of(arch);
        let mut left: Counters = self
            .iter()
            .filter(|&(counter, count)| limits.get(counter).is_none_or(|limit| count < limit))
            .map(|(counter, _)| counter)
            .collect();
        for &(opcode, counters) in on_counters {
            if left.and(counters) == counters {
                let counts = counters.iter().filter_map(|counter| self.get(counter));
                emit(opcode, counts.fold(0, |immediate, count| immediate << 8 | u16::from(count)));
                left = left.without(counters);
            }
        }
        let no_wait = WaitField::no_wait(fields);
        let immediate = fields.iter().fold(no_wait, |immediate, field| match self.get(field.counter) {
            Some(count) => field.set(immediate, count.min(field.max())),
            None => immediate,
        });
        if immediate != no_wait {
            emit(*opcode, immediate);
        }
    }
}
