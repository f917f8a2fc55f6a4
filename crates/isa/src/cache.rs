//! The cache policy of a memory instruction.

use crate::{Feature, Instruction, MemoryAccess, MemoryKind, Modifier, Spaces, Target, Traits};

/// How far an access must be coherent. On gfx9 this is what `sc0` and `sc1` spell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    #[default]
    ComputeUnit,
    ShaderEngine,
    Device,
    System,
}

impl Scope {
    pub const ALL: [Scope; 4] = [Scope::ComputeUnit, Scope::ShaderEngine, Scope::Device, Scope::System];
}

/// How long a load's or store's data is worth keeping; where two levels are named, the near cache comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Retention {
    #[default]
    Regular,
    NonTemporal,
    HighPriority,
    /// Last use for a load and write-back for a store; at system scope, bypass.
    Release,
    NonTemporalThenRegular,
    RegularThenNonTemporal,
    NonTemporalThenHighPriority,
    /// Stores only.
    NonTemporalThenWriteBack,
}

/// `th:` on gfx12, and `nt` on gfx9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TemporalHint {
    Access(Retention),
    /// Whether an atomic returns a value is up to its opcode.
    Atomic {
        non_temporal: bool,
        cascade: bool,
    },
}

impl Instruction {
    #[inline]
    pub fn scope(&self) -> Scope {
        if let Some(scope) = self.modifier(Modifier::Scope) {
            return Scope::ALL[scope as usize];
        }
        // An atomic spends `sc0` on returning a value, and reaches the whole device anyway.
        match (self.has(Modifier::Sc1), self.has(Modifier::Sc0) || self.has(Modifier::Glc)) {
            (true, _) if self.is_atomic() => Scope::System,
            (false, _) if self.is_atomic() => Scope::ComputeUnit,
            (false, true) if self.is(Traits::SMEM) => Scope::Device,
            (high, low) => Scope::ALL[2 * usize::from(high) + usize::from(low)],
        }
    }

    /// Returns false if the opcode cannot express it.
    #[must_use]
    pub fn set_scope(&mut self, scope: Scope) -> bool {
        if self.opcode.modifier_field(Modifier::Scope).is_some() {
            self.set_modifier(Modifier::Scope, scope as u32)
        } else if self.is_atomic() {
            self.set_modifier(Modifier::Sc1, u32::from(scope == Scope::System))
        } else {
            self.set_modifier(Modifier::Sc1, scope as u32 >> 1)
                && self.set_modifier(Modifier::Sc0, scope as u32 & 1)
        }
    }

    /// Whether this is a store that the target's `cu-stores` setting does not allow at its present scope. With the
    /// setting on, only stores that may reach scratch need more than the compute unit.
    pub fn needs_wider_scope(&self, target: Target) -> bool {
        let is_store = |memory: MemoryAccess| {
            matches!(memory.kind, MemoryKind::Store | MemoryKind::CopyFromLds)
                && match target.cu_stores {
                    Feature::Off => memory.writes != Spaces::LDS,
                    _ => memory.writes.contains(Spaces::SCRATCH) && self.is(Traits::FLAT_ENCODED),
                }
        };
        target.cu_stores != Feature::Any
            && self.memory().is_some_and(is_store)
            && self.scope() == Scope::ComputeUnit
    }

    pub fn temporal_hint(&self) -> Option<TemporalHint> {
        use Retention::*;
        const RETENTIONS: [Retention; 8] = [
            Regular,
            NonTemporal,
            HighPriority,
            Release,
            NonTemporalThenRegular,
            RegularThenNonTemporal,
            NonTemporalThenHighPriority,
            NonTemporalThenWriteBack,
        ];
        let from_nt = || Some(self.modifier(Modifier::Nt)? << u32::from(self.is_atomic()));
        let bits = self.modifier(Modifier::Th).or_else(from_nt)?;
        Some(if self.is_atomic() {
            TemporalHint::Atomic { non_temporal: bits & 2 != 0, cascade: bits & 4 != 0 }
        } else {
            TemporalHint::Access(RETENTIONS[bits as usize])
        })
    }

    /// Returns false if the opcode cannot express it.
    #[must_use]
    pub fn set_temporal_hint(&mut self, hint: TemporalHint) -> bool {
        let bits = match hint {
            TemporalHint::Access(retention) if !self.is_atomic() => retention as u32,
            TemporalHint::Atomic { non_temporal, cascade } if self.is_atomic() => {
                u32::from(non_temporal) << 1 | u32::from(cascade) << 2
            }
            _ => return false,
        };
        match self.modifier(Modifier::Th) {
            Some(old) => self.set_modifier(Modifier::Th, bits | old & u32::from(self.is_atomic())),
            None => self.set_modifier(Modifier::Nt, bits >> u32::from(self.is_atomic())),
        }
    }

    /// `nv`: no other agent changes the data.
    pub fn is_non_volatile(&self) -> bool {
        self.has(Modifier::Nv)
    }

    /// Returns false if the opcode cannot express it.
    #[must_use]
    pub fn set_non_volatile(&mut self, is_non_volatile: bool) -> bool {
        self.set_modifier(Modifier::Nv, is_non_volatile.into())
    }

    fn is_atomic(&self) -> bool {
        self.memory().is_some_and(|memory| memory.kind == MemoryKind::Atomic)
    }

    /// The names of `th:` for this opcode, by value; empty where a value has none. At system scope, 3 bypasses.
    pub fn temporal_hint_names(&self) -> [&'static str; 8] {
        const ATOMIC: [&str; 8] = [
            "TH_ATOMIC_RT",
            "TH_ATOMIC_RETURN",
            "TH_ATOMIC_NT",
            "TH_ATOMIC_NT_RETURN",
            "TH_ATOMIC_CASCADE_RT",
            "",
            "TH_ATOMIC_CASCADE_NT",
            "",
        ];
        const LOAD: [&str; 8] = [
            "TH_LOAD_RT",
            "TH_LOAD_NT",
            "TH_LOAD_HT",
            "TH_LOAD_LU",
            "TH_LOAD_NT_RT",
            "TH_LOAD_RT_NT",
            "TH_LOAD_NT_HT",
            "",
        ];
        const STORE: [&str; 8] = [
            "TH_STORE_RT",
            "TH_STORE_NT",
            "TH_STORE_HT",
            "TH_STORE_WB",
            "TH_STORE_NT_RT",
            "TH_STORE_RT_NT",
            "TH_STORE_NT_HT",
            "TH_STORE_NT_WB",
        ];
        let (mut names, bypass) = match self.memory().map(|memory| memory.kind) {
            Some(MemoryKind::Atomic) => return ATOMIC,
            Some(MemoryKind::Store | MemoryKind::CopyFromLds) => (STORE, "TH_STORE_BYPASS"),
            _ => (LOAD, "TH_LOAD_BYPASS"),
        };
        if self.scope() == Scope::System {
            names[Retention::Release as usize] = bypass;
        }
        names
    }
}
