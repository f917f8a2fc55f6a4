//! Kinds of waits, nops and hints, so that a pass that runs alone can leave the others as they are.

use wavesmith_ir::Function;
use wavesmith_isa::{Counters, Instruction, SyncKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncKinds {
    pub waits: Counters,
    pub nops: bool,
    pub bank_switches: bool,
    pub clauses: bool,
    pub delays: bool,
}

/// Which sync instructions raise takes out, and which finalize supplies. The others stay as they are written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rebuild {
    pub strips: SyncKinds,
    pub derives: SyncKinds,
    /// The code before the function has turned expert mode on.
    pub starts_in_expert_mode: bool,
}

impl Rebuild {
    pub(crate) const ALL: Rebuild = Rebuild::new(SyncKinds::ALL, SyncKinds::ALL);

    pub(crate) const fn new(strips: SyncKinds, derives: SyncKinds) -> Rebuild {
        Rebuild { strips, derives, starts_in_expert_mode: false }
    }
}

impl SyncKinds {
    pub const NONE: SyncKinds =
        SyncKinds { waits: Counters::NONE, nops: false, bank_switches: false, clauses: false, delays: false };
    pub const NOPS: SyncKinds = SyncKinds { nops: true, ..SyncKinds::NONE };
    pub const BANK_SWITCHES: SyncKinds = SyncKinds { bank_switches: true, ..SyncKinds::NONE };
    pub const CLAUSES: SyncKinds = SyncKinds { clauses: true, ..SyncKinds::NONE };
    pub const DELAYS: SyncKinds = SyncKinds { delays: true, ..SyncKinds::NONE };
    /// Those that correctness needs.
    pub const NEEDED: SyncKinds =
        SyncKinds::waits(Counters::ALL).or(SyncKinds::NOPS).or(SyncKinds::BANK_SWITCHES);
    pub const ALL: SyncKinds = SyncKinds::NEEDED.or(SyncKinds::CLAUSES).or(SyncKinds::DELAYS);

    pub const fn waits(counters: Counters) -> SyncKinds {
        SyncKinds { waits: counters, ..SyncKinds::NONE }
    }

    pub const fn or(self, other: SyncKinds) -> SyncKinds {
        SyncKinds {
            waits: self.waits.or(other.waits),
            nops: self.nops || other.nops,
            bank_switches: self.bank_switches || other.bank_switches,
            clauses: self.clauses || other.clauses,
            delays: self.delays || other.delays,
        }
    }

    /// The kinds that `function` has.
    pub(crate) fn used_by(function: &Function) -> SyncKinds {
        function.code.iter().filter_map(|inst| SyncKinds::of(inst)).fold(SyncKinds::NONE, SyncKinds::or)
    }

    /// Whether `instruction` is a sync instruction of no other kind than these.
    pub fn cover(self, instruction: &Instruction) -> bool {
        SyncKinds::of(instruction).is_some_and(|kinds| self.or(kinds) == self)
    }

    fn of(instruction: &Instruction) -> Option<SyncKinds> {
        Some(match instruction.opcode.sync_kind()? {
            SyncKind::Wait => SyncKinds::waits(instruction.wait()?.counters()),
            SyncKind::ScalarNop | SyncKind::VectorNop => SyncKinds::NOPS,
            SyncKind::SetBanks => SyncKinds::BANK_SWITCHES,
            SyncKind::Clause => SyncKinds::CLAUSES,
            SyncKind::DelayAlu => SyncKinds::DELAYS,
        })
    }
}
