//! Effects: the instructions that are observable other than through their results.

use wavesmith_ir::Exit;
use wavesmith_isa::{Access, Instruction, MemoryKind, Operand, Scope, Spaces, Traits};

#[derive(Clone, Copy, Debug)]
pub(super) struct Effect {
    /// The length of the code, for running off its end.
    pub position: u32,
    pub class: EffectClass,
    pub reads: Spaces,
    pub writes: Spaces,
    /// It may read and write any register.
    pub is_opaque: bool,
    /// See [`MemoryOrder`](wavesmith_ir::MemoryOrder). Set in the first function only.
    pub keeps_issue_order: bool,
    pub is_invariant_load: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EffectClass {
    /// A load, store or copy with the scope of one compute unit.
    Access,
    /// A barrier, cache operation, atomic, message, call, return or scoped access.
    Synchronizing,
    /// No memory operation, but ordered against all of them.
    Boundary,
    /// A prefetch, which has no order.
    Hint,
    /// A matrix instruction in a function that uses reuse flags, which tie it to its neighbours.
    Matrix,
    /// A conditional branch, a long jump or the end of the wave.
    Terminator,
}

impl Effect {
    pub(super) fn new(position: usize, class: EffectClass) -> Effect {
        let nothing = Spaces::empty();
        Effect {
            position: position as u32,
            class,
            reads: nothing,
            writes: nothing,
            is_opaque: false,
            keeps_issue_order: false,
            is_invariant_load: false,
        }
    }

    pub(super) fn opaque(position: usize, class: EffectClass) -> Effect {
        Effect { is_opaque: true, ..Effect::new(position, class) }
    }

    /// The effect of an instruction that transfers no control, unless it is pure.
    #[inline]
    pub(super) fn from_instruction(
        position: usize,
        instruction: &Instruction,
        accesses: &[Access],
    ) -> Option<Effect> {
        let traits = instruction.opcode.traits();
        if traits.contains(Traits::OPAQUE) {
            let class = if traits.contains(Traits::INDEXED) {
                EffectClass::Boundary
            } else {
                EffectClass::Synchronizing
            };
            return Some(Effect::opaque(position, class));
        }
        if traits.intersects(Traits::MESSAGE | Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT) {
            return Some(Effect::new(position, EffectClass::Synchronizing));
        }
        let is_boundary = traits.contains(Traits::BOUNDARY);
        if traits.contains(Traits::VALU) && !is_boundary {
            return None;
        }
        let Some(memory) = instruction.get_alias_footprint() else {
            // An instruction with no result can only be there for an effect.
            let has_result = accesses.iter().any(|access| access.mode.writes())
                || instruction.operands.contains(&Operand::Null);
            return (is_boundary || !has_result).then(|| Effect::new(position, EffectClass::Boundary));
        };
        let class = match memory.kind {
            MemoryKind::Shuffle => return None,
            MemoryKind::Prefetch => EffectClass::Hint,
            MemoryKind::Load | MemoryKind::Store | MemoryKind::CopyToLds | MemoryKind::CopyFromLds
                if !is_boundary && instruction.scope() == Scope::ComputeUnit =>
            {
                EffectClass::Access
            }
            _ => EffectClass::Synchronizing,
        };
        Some(Effect { reads: memory.reads, writes: memory.writes, ..Effect::new(position, class) })
    }

    /// The effect of an instruction that ends its block with `exit`, and is no unconditional local jump.
    pub(super) fn from_exit(position: usize, exit: Exit) -> Effect {
        match exit {
            Exit::Local | Exit::End => Effect::new(position, EffectClass::Terminator),
            _ => Effect::opaque(position, EffectClass::Synchronizing),
        }
    }

    pub(super) fn is_memory_operation(&self) -> bool {
        matches!(self.class, EffectClass::Access | EffectClass::Synchronizing)
    }

    /// Whether only its result is observable, so that it may be removed when that is dead.
    pub(super) fn is_removable_if_dead(&self) -> bool {
        self.class == EffectClass::Matrix || self.class == EffectClass::Access && self.writes.is_empty()
    }
}
