//! The scheduling barriers: how far an instruction may move, apart from its register dependences.

use wavesmith_isa::{Access, Instruction, MemoryKind, Scope, Traits, Unit};

use crate::liveness::writes_exec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mobility {
    /// Bound only by its registers and by the memory that it touches.
    Free,
    /// No memory operation crosses it.
    Synchronizing,
    /// Nothing crosses it.
    Pinned,
}

impl Mobility {
    pub(crate) fn of(inst: &Instruction, has_result: bool) -> Mobility {
        let (memory, is_barrier) = (inst.memory(), inst.is(Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT));
        // A scalar instruction with no result can only be there for an effect that the tables do not describe.
        let is_unexplained = !has_result && memory.is_none() && !is_barrier && !inst.is(Traits::VALU);
        if is_unexplained || inst.is(Traits::BOUNDARY | Traits::GET_PC | Traits::MESSAGE) {
            return Mobility::Pinned;
        }
        let synchronizes = match memory.map(|memory| memory.kind) {
            None => is_barrier,
            Some(MemoryKind::Shuffle | MemoryKind::Prefetch) => false,
            Some(MemoryKind::Load | MemoryKind::Store | MemoryKind::CopyToLds | MemoryKind::CopyFromLds) => {
                inst.scope() > Scope::ComputeUnit
            }
            Some(_) => true,
        };
        if synchronizes { Mobility::Synchronizing } else { Mobility::Free }
    }
}

/// Whether the access changes how later instructions run.
pub(crate) fn steers_wave(access: &Access) -> bool {
    writes_exec(access) || access.mode.writes() && access.units.first == Unit::MODE
}
