//! How long instructions take, by LLVM 22's scheduling models and by the numbers of AMD's own scheduler.

use crate::{Instruction, MatrixFormat, Traits};

/// Modelled cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// From issue until the result can be used.
    pub latency: u16,
    /// How long the instruction keeps its unit busy; for an MFMA, its passes.
    pub busy: u8,
}

/// An instruction's numbers in AMD's scheduler. `data/properties.txt` names their source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuned {
    /// 0 where LLVM's stands.
    pub(crate) latency: u8,
    pub(crate) co_issue: u16,
}

/// What AMD's scheduler knows of a target beyond single instructions.
#[derive(Debug)]
pub struct Tuning {
    /// An LDS read waits while this many LDS operations are in flight.
    pub lds_queue_depth: u8,
    /// The least cycles from a barrier's signal to its wait.
    pub barrier_latency: u8,
}

impl Instruction {
    /// LLVM's. Takes the matrix formats into account: an 8-bit input doubles the passes.
    #[inline]
    pub fn timing(&self) -> Timing {
        let Timing { latency, busy } = self.opcode.behaviour().timing;
        let has_bytes = |formats: [MatrixFormat; 2]| formats.iter().any(|format| format.bits() == 8);
        if self.has_matrix_formats() && self.matrix_formats().is_none_or(has_bytes) {
            return Timing { latency: latency + u16::from(busy), busy: 2 * busy };
        }
        Timing { latency, busy }
    }

    /// AMD's where it has any, else LLVM's. For a matrix instruction, bit N of the mask says that another VALU
    /// instruction may issue N cycles after it.
    #[inline]
    pub fn tuned_timing(&self) -> (Timing, u16) {
        /// Two FP4 matrices take half the time, by the same source as the table.
        const FP4: Tuned = Tuned { latency: 4, co_issue: 0x08 };
        let listed = self.opcode.behaviour().tuned;
        if listed.latency == 0 {
            return (self.timing(), listed.co_issue);
        }
        let is_fp4 =
            self.matrix_formats().is_some_and(|formats| formats.iter().all(|format| format.bits() == 4));
        let Tuned { latency, co_issue } = if is_fp4 { FP4 } else { listed };
        (
            Timing { latency: latency.into(), busy: if self.is(Traits::MATRIX) { latency } else { 1 } },
            co_issue,
        )
    }
}
