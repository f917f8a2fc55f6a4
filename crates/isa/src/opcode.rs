//! Opcodes and the properties that passes ask them for.

use crate::access::State;
use crate::{Instruction, OperandSpec, Variant};

/// One encoding of one mnemonic on one architecture: a row of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(pub(crate) u16);

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Traits: u64 {
        /// Every SOP encoding, waits and branches included.
        const SALU = 1 << 0;
        /// Every VOP encoding, matrix instructions and `v_nop` included.
        const VALU = 1 << 1;
        const SMEM = 1 << 2;
        /// Buffer, image, tensor, flat, global and scratch instructions.
        const VMEM = 1 << 3;
        /// Flat, global and scratch instructions.
        const FLAT_ENCODED = 1 << 4;
        const DS = 1 << 5;
        const TRANS = 1 << 6;
        /// Runs on the double-precision unit; with `MATRIX`, an f64 MFMA.
        const DOUBLE = 1 << 7;
        /// WMMA, SWMMAC, MFMA and SMFMAC.
        const MATRIX = 1 << 8;
        /// A matrix instruction that runs on the XDL unit.
        const XDL = 1 << 9;
        /// SWMMAC and SMFMAC.
        const SPARSE = 1 << 10;
        const DOT = 1 << 11;
        const DPP = 1 << 12;
        const SDWA = 1 << 13;
        const DUAL = 1 << 14;
        const PERMLANE = 1 << 15;
        const PERMLANE_SWAP = 1 << 16;
        /// `v_readlane` and `v_writelane`: they select a lane by `Role::Src1` and ignore EXEC.
        const LANE_SELECT = 1 << 17;
        const READ_FIRST_LANE = 1 << 18;
        /// Reads lanes other than the one that it writes.
        const CROSS_LANE = 1 << 19;
        const CMPX = 1 << 20;
        const DIV_FMAS = 1 << 21;
        /// Touches registers chosen at run time (`movrel`), or turns GPR indexing on or off.
        const INDEXED = 1 << 22;
        const MESSAGE = 1 << 23;
        /// Announces the wave at a barrier. A one-piece `s_barrier` also has `BARRIER_WAIT`.
        const BARRIER_SIGNAL = 1 << 24;
        const BARRIER_WAIT = 1 << 25;
        const SET_HWREG = 1 << 26;
        const GET_HWREG = 1 << 27;
        const GET_PC = 1 << 28;
        /// Has an effect or an input that accesses, memory and control do not describe (clock reads,
        /// `s_setprio`, `s_sleep`, traps, hardware registers, messages, exports), so nothing moves across it.
        const BOUNDARY = 1 << 29;
        /// A plain copy of `Role::Src0`, unless modifiers say otherwise.
        const MOVE = 1 << 30;
        /// Integer inputs; set on matrix instructions only.
        const INTEGER_MATRIX = 1 << 31;
        /// May read and write any register and any memory: `INDEXED`, or not in `data/reviewed.txt`.
        const OPAQUE = 1 << 32;
        const TRAP = 1 << 33;
        /// A `BOUNDARY` that reads a clock or changes the wave's speed, and nothing else.
        const TIMING_ONLY = 1 << 34;
        const SET_VSKIP = 1 << 35;
        /// Writes its result before it has read all sources.
        const EARLY_CLOBBER = 1 << 36;
        /// The first half of a scaled matrix instruction, written as an instruction of its own.
        const MATRIX_PREFIX = 1 << 37;
        /// `v_perm_pk16`.
        const TABLE_LOOKUP = 1 << 38;
        const GLOBAL_WAVE_SYNC = 1 << 39;
        /// Has a modifier that counts earlier instructions, such as `wait_va_vdst`.
        const EMBEDDED_WAIT = 1 << 40;
        const PREFETCH_CODE = 1 << 41;
        /// A call, or a jump to an address in a register.
        const LONG_JUMP = 1 << 42;
        /// `EARLY_CLOBBER` only in versions of LLVM after 22.
        const DISPUTED_CLOBBER = 1 << 43;
    }
}

/// Where an instruction sends the wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Continue,
    Branch,
    ConditionalBranch,
    /// `s_call`.
    Call,
    /// `s_swappc`.
    IndirectCall,
    /// `s_setpc`: a return or a long branch.
    IndirectJump,
    /// `s_add_pc_i64`.
    RelativeJump,
    /// `s_endpgm` and its kin.
    End,
}

/// The kinds of *sync instruction*: waits, nops and hints. They compute nothing: raise removes them and finalize
/// derives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncKind {
    /// A wait on counters with immediate counts, `s_wait_alu` included.
    Wait,
    ScalarNop,
    VectorNop,
    Clause,
    DelayAlu,
    SetBanks,
}

impl Opcode {
    /// A dense number, for side tables.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    #[inline]
    pub fn traits(self) -> Traits {
        self.behaviour().traits
    }

    #[inline]
    pub fn control(self) -> Control {
        self.behaviour().control
    }

    #[inline]
    pub fn sync_kind(self) -> Option<SyncKind> {
        self.behaviour().sync_kind
    }

    #[inline]
    pub fn variant(self) -> Variant {
        self.form().variant
    }

    #[inline]
    pub fn operands(self) -> &'static [OperandSpec] {
        self.form().operands()
    }
}

impl Instruction {
    /// Whether the opcode has any of `traits`.
    #[inline]
    pub fn is(&self, traits: Traits) -> bool {
        self.opcode.traits().intersects(traits)
    }

    /// Whether this may read and write any register and any memory. That includes each trap whose handler may resume
    /// the wave, which is all but the HSA ABI's abort.
    #[inline]
    pub fn is_opaque(&self) -> bool {
        const ABORT_TRAP_ID: u16 = 2;
        self.is(Traits::OPAQUE) || self.is(Traits::TRAP) && self.immediate() != Some(ABORT_TRAP_ID)
    }

    /// Whether this may set a floating-point exception flag.
    #[inline]
    pub fn may_raise_exception(&self) -> bool {
        let behaviour = self.opcode.behaviour();
        behaviour.reads.contains(State::MODE)
            && self.is(Traits::VALU | Traits::SALU)
            && !self.is(Traits::BOUNDARY | Traits::XDL)
    }
}
