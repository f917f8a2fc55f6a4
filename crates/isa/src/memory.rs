//! What an instruction does to memory.

use crate::{Instruction, Opcode, Retention, TemporalHint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub kind: MemoryKind,
    pub reads: Spaces,
    pub writes: Spaces,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Load,
    Store,
    Atomic,
    /// A copy into LDS that passes through no register: async, tensor and `lds` loads.
    CopyToLds,
    CopyFromLds,
    /// Uses the LDS crossbar but no memory: swizzles and permutes.
    Shuffle,
    Prefetch,
    WriteBack,
    Invalidate,
    WriteBackInvalidate,
}

bitflags::bitflags! {
    /// Flat instructions may touch all three; buffer instructions, global and scratch.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Spaces: u8 {
        const GLOBAL = 1;
        const LDS = 2;
        const SCRATCH = 4;
    }
}

/// Only instructions of one kind may share an `s_clause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    Scalar,
    VectorLoad,
    VectorStore,
    VectorAtomic,
    FlatLoad,
    FlatStore,
    FlatAtomic,
    ImageLoad,
    ImageStore,
    ImageAtomic,
    ImageSample,
    Bvh,
}

impl MemoryAccess {
    #[inline]
    pub fn touches_lds(self) -> bool {
        (self.reads | self.writes).contains(Spaces::LDS)
    }

    /// A cache operation counts as reading and writing its spaces, so that no access moves across it.
    pub(crate) const fn new(kind: MemoryKind, spaces: Spaces) -> MemoryAccess {
        let (reads, writes) = match kind {
            MemoryKind::Load => (spaces, Spaces::empty()),
            MemoryKind::Store => (Spaces::empty(), spaces),
            MemoryKind::CopyToLds => (spaces, Spaces::LDS),
            MemoryKind::CopyFromLds => (Spaces::LDS, spaces),
            MemoryKind::Shuffle | MemoryKind::Prefetch => (Spaces::empty(), Spaces::empty()),
            _ => (spaces, spaces),
        };
        MemoryAccess { kind, reads, writes }
    }

    /// Whether the two may touch one location, and at least one of them writes it.
    pub fn may_conflict(self, other: MemoryAccess) -> bool {
        self.writes.intersects(other.reads | other.writes) || other.writes.intersects(self.reads)
    }
}

impl Instruction {
    #[inline]
    pub fn memory(&self) -> Option<MemoryAccess> {
        self.opcode.memory()
    }

    /// [`Instruction::memory`] for alias queries. A last-use load counts as a write, since it discards the cache
    /// line without writing it back.
    #[inline]
    pub fn get_alias_footprint(&self) -> Option<MemoryAccess> {
        let memory = self.memory()?;
        let is_last_use = memory.kind == MemoryKind::Load
            && !self.has_default_modifiers()
            && self.temporal_hint() == Some(TemporalHint::Access(Retention::Release));
        Some(if is_last_use { MemoryAccess { writes: memory.reads, ..memory } } else { memory })
    }

    #[inline]
    pub fn clause_kind(&self) -> Option<ClauseKind> {
        self.opcode.behaviour().clause
    }
}

impl Opcode {
    #[inline]
    pub fn memory(self) -> Option<MemoryAccess> {
        self.behaviour().memory
    }
}
