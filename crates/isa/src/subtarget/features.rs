//! The named features of a subtarget.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Features: u64 {
        // Launch and descriptor
        const WAVE32 = 1 << 0;
        const WAVE64 = 1 << 1;
        /// A load that faults can be replayed, and a target id can state `xnack`.
        const XNACK = 1 << 2;
        const SRAMECC = 1 << 3;
        /// A workgroup may run on both compute units of a workgroup processor.
        const WGP_MODE = 1 << 4;
        /// A workgroup's waves may run on different compute units.
        const TG_SPLIT = 1 << 5;
        /// A descriptor states whether stores may have the scope of one compute unit.
        const CU_STORES = 1 << 6;
        const KERNARG_PRELOAD = 1 << 7;
        /// A kernel that preloads arguments starts with a prologue for older firmware, which newer firmware skips.
        const PRELOAD_PROLOGUE = 1 << 8;
        /// A wave gets only the SGPRs that its descriptor declares, and six for VCC, XNACK_MASK and FLAT_SCRATCH.
        const SGPR_ALLOCATION = 1 << 9;
        /// AGPRs follow the VGPRs in one register file.
        const ACCUM_OFFSET = 1 << 10;
        const NAMED_BARRIERS = 1 << 11;
        /// MODE has the bits IEEE and DX10_CLAMP.
        const IEEE_MODE = 1 << 12;
        /// A descriptor has MEM_ORDERED and FWD_PROGRESS.
        const ORDERING_CONTROLS = 1 << 13;
        const INST_PREF_SIZE = 1 << 14;
        const ROUND_ROBIN_SCHEDULING = 1 << 15;

        // Instructions and operands
        const DELAY_ALU = 1 << 16;
        const EXPERT_MODE = 1 << 17;
        /// Each counter has its own wait instruction, and `s_wait_alu` exists.
        const SPLIT_WAIT_COUNTERS = 1 << 18;
        /// A wave can release its VGPRs with a message.
        const DEALLOC_VGPRS = 1 << 19;
        /// Loads, stores and atomics may share an `s_clause`.
        const MIXED_CLAUSES = 1 << 20;
        /// MODE has the bits VSKIP and GPR_IDX_EN.
        const VSKIP = 1 << 21;
        /// VOP3 and VOP3P instructions may have a literal.
        const VOP3_LITERAL = 1 << 22;
        const LITERAL64 = 1 << 23;
        /// LLVM 24 encodes an unused VOP3 source as the constant 0, not as `s0`.
        const ZERO_IN_UNUSED_SOURCES = 1 << 24;
        /// The hardware accepts an odd VGPR tuple in a memory instruction, although LLVM does not.
        const UNALIGNED_MEMORY_TUPLES = 1 << 25;
        /// DPP has wave shifts, wave rotations and row broadcasts.
        const DPP_WAVE_SHIFTS = 1 << 26;
        const DPP_ROW_XMASK = 1 << 27;
        /// A dot product can select halves.
        const DOT_OP_SEL = 1 << 28;
        /// Packed f32 arithmetic reads only the first SGPR of a pair.
        const PACKED_F32_SINGLE_SGPR = 1 << 29;
        /// LLVM 22 accepts a dual instruction whose halves read the same VGPR.
        const DUAL_SHARED_SOURCE = 1 << 30;
        /// The matrix instructions are MFMAs, not WMMAs.
        const MFMA = 1 << 31;

        // Hazards
        /// Two vector memory loads write one register in order, so the second needs no wait.
        const IN_ORDER_LOAD_WRITES = 1 << 32;
        /// Once a VALU instruction has read an SGPR pair, ALU writes to it need `s_wait_alu` before the next read.
        const VALU_READ_SGPR_HAZARD = 1 << 33;
        /// Only a write of both halves of VCC updates VCCZ.
        const STALE_VCCZ = 1 << 34;
        /// A wave's first vector memory instruction must not be in an `s_clause`.
        const UNCLAUSED_FIRST_ACCESS = 1 << 35;
        /// Some accesses of MODE and the status registers need fixed instructions around them.
        const HWREG_GUARDS = 1 << 36;
        /// `ds_atomic_async_barrier_arrive_b64` needs a wait on each side.
        const ASYNC_ARRIVE_GUARD = 1 << 37;
    }
}
