//! What a register allocator needs of a target: the instructions that move values, and where they may go.

use std::ops::Range;

use crate::{
    Arch, Candidates, Feature, Features, Instruction, MemoryKind, Operand, OperandKind, Reg, RegFile, Role,
    Spaces, Target, Traits, Unit, ValueType, WaveSize,
};

impl Instruction {
    /// The most registers that one scratch access moves.
    pub const WIDEST_SCRATCH_ACCESS: u8 = 4;

    /// Copies the active lanes of one VGPR or AGPR to another.
    pub fn vector_move(arch: Arch, to: Reg, from: Reg) -> Instruction {
        let name = match (to.file(), from.file()) {
            (RegFile::Accumulator, RegFile::Accumulator) => "v_accvgpr_mov_b32",
            (RegFile::Accumulator, _) => "v_accvgpr_write_b32",
            (_, RegFile::Accumulator) => "v_accvgpr_read_b32",
            _ => "v_mov_b32_e32",
        };
        Instruction::built(arch, name, &[Operand::Reg(to), Operand::Reg(from)])
    }

    /// Whether it copies its one source as it is.
    pub fn is_plain_move(&self) -> bool {
        self.is(Traits::MOVE) && !self.is(Traits::DUAL) && self.has_default_modifiers()
    }

    /// Copies one SGPR, or a pair of them. SCC stays.
    pub fn scalar_move(arch: Arch, to: Reg, from: Reg) -> Instruction {
        let name = if to.count() == 1 { "s_mov_b32" } else { "s_mov_b64" };
        Instruction::built(arch, name, &[Operand::Reg(to), Operand::Reg(from)])
    }

    /// Copies a lane mask or, with no source, sets every lane of it. SCC stays.
    pub fn mask_move(target: Target, to: Reg, from: Option<Reg>) -> Instruction {
        let name = if target.wave == WaveSize::Wave32 { "s_mov_b32" } else { "s_mov_b64" };
        Instruction::built(
            target.arch,
            name,
            &[Operand::Reg(to), from.map_or_else(|| small(-1), Operand::Reg)],
        )
    }

    pub fn write_lane(arch: Arch, vgpr: Reg, lane: u8, sgpr: Reg) -> Instruction {
        Instruction::built(
            arch,
            "v_writelane_b32",
            &[Operand::Reg(vgpr), Operand::Reg(sgpr), small(lane.into())],
        )
    }

    pub fn read_lane(arch: Arch, sgpr: Reg, vgpr: Reg, lane: u8) -> Instruction {
        Instruction::built(
            arch,
            "v_readlane_b32",
            &[Operand::Reg(sgpr), Operand::Reg(vgpr), small(lane.into())],
        )
    }

    /// A load or store of the lane's own scratch memory, if it can reach `offset` with no address register.
    /// It is marked `nv` where the target has that, since no other thread touches the memory.
    pub fn spill_access(target: Target, kind: MemoryKind, data: Reg, offset: u32) -> Option<Instruction> {
        let verb = if kind == MemoryKind::Load { "load" } else { "store" };
        let size = ["dword", "dwordx2", "dwordx3", "dwordx4"].get(usize::from(data.count()) - 1)?;
        let mut opcodes = Candidates::of(target.arch, ["scratch_", verb, "_", size].concat().as_bytes())?;
        let opcode = opcodes.find(|opcode| {
            opcode.operands().iter().filter(|spec| spec.kind == OperandKind::Off).count() == 2
        })?;
        let mut access = Instruction::new(opcode, &[]);
        access.operands[opcode.operands().iter().position(|spec| spec.kind == OperandKind::Register)?] =
            Operand::Reg(data);
        let _has_the_bit = access.set_non_volatile(true);
        let _is_widened = access.needs_wider_scope(target) && access.set_scope(crate::Scope::ShaderEngine);
        access.set_offset(offset.try_into().ok()?).then_some(access)
    }

    /// What the first register of a spill access of several must be a multiple of.
    pub fn spill_alignment(target: Target) -> u8 {
        let odd = Reg::new(RegFile::Vector, 1, 2);
        let load = Instruction::spill_access(target, MemoryKind::Load, odd, 0).expect("every target has one");
        if load.opcode.operands()[0].admits(Operand::Reg(odd), target.arch).is_ok() { 1 } else { 2 }
    }

    /// The byte offset of a load or store of whole registers in scratch memory that has no address register.
    #[inline]
    pub fn scratch_slot(&self) -> Option<u32> {
        let memory = self.memory().filter(|memory| memory.reads | memory.writes == Spaces::SCRATCH)?;
        let size = self.opcode.stem().strip_prefix(if memory.kind == MemoryKind::Load {
            "scratch_load_"
        } else {
            "scratch_store_"
        })?;
        let is_whole = size.starts_with("dword") || matches!(size, "b32" | "b64" | "b96" | "b128");
        let offset = u32::try_from(self.offset()?).ok()?;
        (is_whole && offset % 4 == 0 && self.registers().count() == 1).then_some(offset)
    }

    /// Whether it may write a result before it has read all of its sources, so that they should not overlap.
    pub fn writes_early(&self, target: Target) -> bool {
        let width = match self.operands[0] {
            Operand::Reg(result) if self.opcode.operands()[0].mode.writes() => result.count(),
            _ => return false,
        };
        if self.is(Traits::SMEM) {
            // A load that faults is replayed, with the address that it has already overwritten.
            return width > 1 && target.xnack != Feature::Off && target.has(Features::XNACK);
        }
        let runs_in_passes =
            || ["v_qsad", "v_mqsad", "v_cvt_scale"].iter().any(|stem| self.opcode.stem().starts_with(stem));
        self.is(Traits::MATRIX | Traits::EARLY_CLOBBER)
            || self.is(Traits::VALU) && (width > 2 || width == 2 && runs_in_passes())
    }

    /// The first register that is both in a source and in a result that LLVM marks early-clobber. A matrix
    /// instruction's accumulator has a rule of its own.
    #[inline]
    pub fn find_clobbered_source(&self) -> Option<Unit> {
        let Operand::Reg(result) = self.operands[0] else { return None };
        let is_matrix = self.is(Traits::MATRIX);
        // Short MFMAs and every SMFMAC have read their inputs by the time that they write.
        let is_exempt =
            self.opcode.arch().has(Features::MFMA) && (result.count() <= 4 || self.is(Traits::SPARSE));
        if !(self.is(Traits::EARLY_CLOBBER) || is_matrix && !is_exempt) {
            return None;
        }
        let specs = self.opcode.operands();
        let is_input =
            |index: usize| !(specs[index].mode.writes() || is_matrix && specs[index].role == Role::Src2);
        let mut sources =
            self.registers().filter(|&(index, _)| is_input(index)).map(|(_, source)| source.units());
        sources
            .find(|source| source.overlaps(result.units()))
            .map(|source| source.first.max(result.units().first))
    }

    /// Whether the result overlaps nothing but the first registers of a wider source.
    pub fn narrows_in_place(&self) -> bool {
        let Operand::Reg(result) = self.operands[0] else { return false };
        let result = result.units();
        let sources = self.registers().filter(|&(index, _)| index > 0).map(|(_, source)| source.units());
        sources
            .filter(|source| source.overlaps(result))
            .all(|source| source.first == result.first && source.count > result.count)
    }
}

impl WaveSize {
    pub fn lanes(self) -> u16 {
        32 * u16::from(self.mask_words())
    }

    pub fn exec(self) -> Reg {
        Reg::new(RegFile::Scalar, Unit::EXEC_LO.0, self.mask_words())
    }
}

impl RegFile {
    /// The registers that LLVM's calling convention may pass arguments and results in.
    pub const fn argument_registers(self) -> Range<u16> {
        match self {
            RegFile::Scalar => 0..34,
            RegFile::Accumulator => 0..0,
            _ => 0..32,
        }
    }

    /// Whether LLVM's calling convention lets a callee overwrite this register.
    pub const fn is_caller_saved(self, number: u16) -> bool {
        match self {
            // Which of the higher SGPRs are saved has changed between releases.
            RegFile::Scalar => number < 30,
            RegFile::Accumulator => number < 32,
            _ => number < 40 || number < 256 && number % 16 < 8,
        }
    }
}

impl Unit {
    /// Whether every release of LLVM's calling convention has a callee restore this register.
    pub fn is_callee_saved(self) -> bool {
        match (self.0.checked_sub(Unit::FIRST_AGPR.0), self.0.checked_sub(Unit::FIRST_VGPR.0)) {
            (Some(number), _) => !RegFile::Accumulator.is_caller_saved(number),
            (_, Some(number)) => number < 256 && !RegFile::Vector.is_caller_saved(number),
            _ => matches!(self.0, 34..40 | 48..56 | 64..72 | 80..88 | 96..106),
        }
    }
}

fn small(integer: i64) -> Operand {
    ValueType::I32.inline(integer).expect("lanes and -1 are inline constants")
}
