//! What the model needs to know about an instruction.

use wavesmith_isa::{Counters, Instruction, MemoryKind, Subtarget, Timing, Traits};

/// Whose numbers to go by. They differ only on targets that have a [`Tuning`](wavesmith_isa::Tuning).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// LLVM's latencies alone.
    Llvm,
    /// Those of AMD's scheduler where it has any, with its limits on issue. Every figure that is shown uses these.
    Tuned,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub latency: u16,
    /// Cycles for which it occupies the matrix unit.
    pub matrix_busy: u8,
    pub counters: Counters,
    pub(crate) gate: Gate,
}

/// Its part in a limit on issue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Gate {
    #[default]
    Open,
    /// Lets vector instructions issue only in some of its cycles, one bit for each.
    Matrix {
        co_issue: u16,
    },
    Vector,
    LdsRead {
        queue_depth: u8,
    },
    BarrierSignal {
        latency: u8,
    },
    BarrierWait,
}

impl Cost {
    pub fn of(instruction: &Instruction, subtarget: &Subtarget, numbers: Numbers) -> Cost {
        let tuning =
            instruction.opcode.arch().subtarget().tuning.as_ref().filter(|_| numbers == Numbers::Tuned);
        let (Timing { latency, busy }, gate) = tuning.map_or((instruction.timing(), Gate::Open), |tuning| {
            let (timing, co_issue) = instruction.tuned_timing();
            let is = |traits| instruction.is(traits);
            let gate = match instruction.memory().map(|memory| memory.kind) {
                _ if is(Traits::MATRIX) => Gate::Matrix { co_issue },
                _ if is(Traits::VALU) => Gate::Vector,
                _ if is(Traits::BARRIER_SIGNAL) => Gate::BarrierSignal { latency: tuning.barrier_latency },
                _ if is(Traits::BARRIER_WAIT) => Gate::BarrierWait,
                Some(MemoryKind::Load) if is(Traits::DS) => {
                    Gate::LdsRead { queue_depth: tuning.lds_queue_depth }
                }
                _ => Gate::Open,
            };
            (timing, gate)
        });
        Cost {
            latency,
            matrix_busy: if instruction.is(Traits::MATRIX) { busy } else { 0 },
            counters: subtarget.counters_raised_by(instruction.events()),
            gate,
        }
    }
}
