//! What the checker reports.

pub use wavesmith_ir::Severity;
use wavesmith_isa::{Arch, Instruction, Reg, Unit, Wait};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Stable: comments, reports and `docs/rules.md` use it.
    pub rule: &'static str,
    /// A warning is an error only under conditions that the assembly does not show, such as addresses. A note
    /// violates a [precaution](wavesmith_isa::rules::Evidence::Precaution).
    pub severity: Severity,
    /// The first unsafe instruction, as an index into the function's code.
    pub position: usize,
    /// The instruction that it is unsafe against.
    pub producer: Option<usize>,
    pub register: Option<Unit>,
    /// What is wrong. It names no line and no fix, which the renderer adds.
    pub message: String,
    pub fix: Fix,
}

/// The minimal fix for a finding, inserted directly before its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fix {
    Wait(Wait),
    /// A wait right after the instruction.
    WaitAfter(Wait),
    /// This many more wait states.
    WaitStates(u8),
    /// This many more VALU instructions or `v_nop`.
    ValuSlots(u8),
    /// A move of this register to itself: a VALU instruction other than `v_nop`, or a write of all of VCC.
    SelfMove(Reg),
    /// Padding cannot fix this, but `opt` regenerates it; the text says what the user can do.
    Rebuild(&'static str),
    /// Only the user can fix this, as the text says.
    Manual(&'static str),
}

impl Finding {
    pub(super) fn with_cause(self, producer: Option<usize>, register: Option<Unit>) -> Finding {
        Finding { producer, register, ..self }
    }
}

impl Fix {
    /// Whether adding waits or nops fixes the finding.
    pub fn is_padding(self) -> bool {
        !matches!(self, Fix::Rebuild(_) | Fix::Manual(_))
    }

    /// Emits the instructions to add.
    pub fn for_each_instruction(self, arch: Arch, mut emit: impl FnMut(Instruction)) {
        match self {
            Fix::Wait(wait) | Fix::WaitAfter(wait) => wait.for_each_instruction(arch, emit),
            Fix::WaitStates(mut states) => {
                while states > 0 {
                    let given = states.min(arch.subtarget().max_nop_states);
                    emit(Instruction::scalar_nop(arch, given));
                    states -= given;
                }
            }
            Fix::ValuSlots(slots) => (0..slots).for_each(|_| emit(Instruction::vector_nop(arch))),
            Fix::SelfMove(register) => emit(Instruction::build_self_move(arch, register)),
            Fix::Rebuild(_) | Fix::Manual(_) => {}
        }
    }
}
