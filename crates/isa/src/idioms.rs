//! Instructions and short sequences that passes insert, on the targets that have them.

use crate::Tested;
use crate::{
    Arch, Candidates, HwField, Instruction, Opcode, Operand, Reg, RegFile, Scope, Takes, Target, Traits,
    Unit, Variant,
};

/// One operand of an instruction whose encoding is still to be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Reg(Reg),
    /// The bits of a constant of up to 32 bits.
    Bits(u32),
}

/// The waves that a split barrier joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Workgroup = -1,
    Cluster = -3,
}

/// The unit of `.amdhsa_inst_pref_size` and of `s_prefetch_inst`, in bytes.
pub const CODE_LINE: u32 = 128;

impl Instruction {
    /// The shortest plain encoding of `mnemonic` that takes `arguments`.
    pub fn fitted(target: Target, mnemonic: &str, arguments: &[Argument]) -> Option<Instruction> {
        let is_plain =
            |opcode: &Opcode| matches!(opcode.variant(), Variant::Only | Variant::E32 | Variant::E64);
        Candidates::of(target.arch, mnemonic.as_bytes())?
            .filter(|opcode| is_plain(opcode) && opcode.exists_in(target.wave))
            .find_map(|opcode| Instruction::with_arguments(opcode, arguments))
    }

    fn with_arguments(opcode: Opcode, arguments: &[Argument]) -> Option<Instruction> {
        let (mut instruction, mut literal) = (Instruction::new(opcode, &[]), None);
        for (place, (spec, &argument)) in opcode.operands().iter().zip(arguments).enumerate() {
            instruction.operands[place] = match argument {
                Argument::Reg(register) => Operand::Reg(register),
                Argument::Bits(_) if spec.count > 1 => return None,
                Argument::Bits(bits) => match spec.value.inline(bits.into()) {
                    Some(inline) if spec.takes.contains(Takes::INLINE) => inline,
                    _ => (*literal.get_or_insert(bits) == bits).then_some(Operand::Literal)?,
                },
            };
            spec.admits(instruction.operands[place], opcode.arch()).ok()?;
        }
        instruction.set_literal(literal.unwrap_or(0).into());
        (arguments.len() == opcode.operands().len() && instruction.check().is_ok()).then_some(instruction)
    }

    /// The operand in this place, if it is a register or a constant of up to 32 bits.
    pub fn argument(&self, place: usize) -> Option<Argument> {
        match self.operands[place] {
            Operand::Reg(register) => Some(Argument::Reg(register)),
            Operand::Inline(_) | Operand::Literal if self.opcode.operands()[place].count <= 1 => {
                Some(Argument::Bits(self.constant(place)? as u32))
            }
            _ => None,
        }
    }

    /// What LLVM puts first in a gfx1250 kernel, so that its first vector memory instruction is in no clause.
    /// It overwrites two SGPRs that the dispatcher never fills.
    pub fn entry_prologue(arch: Arch) -> Option<[Instruction; 3]> {
        let target = Target::new(arch);
        let base = Reg::new(RegFile::Scalar, 64, 2);
        let address = [Reg::new(RegFile::Vector, 0, 1), base].map(Argument::Reg);
        let mut prefetch = Instruction::fitted(target, "global_prefetch_b8", &address)?;
        let clear = Instruction::built(arch, "s_mov_b64", &[Operand::Reg(base), Operand::Inline(128)]);
        prefetch.set_scope(Scope::ShaderEngine).then_some([clear, Instruction::vector_nop(arch), prefetch])
    }

    /// Turns expert scheduling mode on or off.
    pub fn set_expert_mode(arch: Arch, is_on: bool) -> Option<Instruction> {
        let field = Operand::HwReg(HwField::SchedulingMode.location(arch)?);
        let mut setreg = Instruction::built(arch, "s_setreg_imm32_b32", &[field, Operand::Literal]);
        setreg.set_literal(2 * u64::from(is_on));
        Some(setreg)
    }

    /// Fetches the next `lines` of [`CODE_LINE`] bytes, 1 to 32.
    pub fn prefetch_code(arch: Arch, lines: u16) -> Option<Instruction> {
        let operands = [Operand::None, Operand::Null, Operand::Immediate(lines - 1)];
        Some(Instruction::new(Opcode::named(arch, "s_prefetch_inst_pc_rel")?, &operands))
    }

    /// The signal and the wait of the barrier between a cluster's workgroups.
    pub fn cluster_barrier(arch: Arch) -> Option<[Instruction; 2]> {
        Opcode::named(arch, "cluster_load_b32")?;
        let id = Barrier::Cluster as i32;
        let signal =
            Instruction::fitted(Target::new(arch), "s_barrier_signal", &[Argument::Bits(id as u32)])?;
        Some([signal, Instruction::built(arch, "s_barrier_wait", &[Operand::Immediate(id as u16)])])
    }

    /// The barrier that a plain signal or wait names by a constant.
    pub fn barrier(&self) -> Option<Barrier> {
        if !self.is(Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT) || self.opcode.stem().ends_with("isfirst")
        {
            return None;
        }
        let id = if self.opcode.operands().is_empty() { -1 } else { self.constant(0)? as i16 };
        [Barrier::Workgroup, Barrier::Cluster].into_iter().find(|&barrier| barrier as i16 == id)
    }

    /// Sets SCC in every wave but the workgroup's first. The dispatcher puts a wave's number in TTMP8[29:25].
    pub fn test_later_wave(arch: Arch) -> Instruction {
        let ids = Operand::Reg(Reg::new(RegFile::Scalar, Unit::FIRST_TTMP.0 + 8, 1));
        let mut test = Instruction::built(arch, "s_and_b32", &[Operand::Null, ids, Operand::Literal]);
        test.set_literal(31 << 25);
        test
    }

    pub fn set_scc(arch: Arch, value: bool) -> Instruction {
        let name = if value { "s_cmp_eq_u32" } else { "s_cmp_lg_u32" };
        Instruction::built(arch, name, &[Operand::Inline(128); 2])
    }

    /// `s_cbranch_scc1` to the reference with this handle.
    pub fn branch_on_scc(arch: Arch, reference: u32) -> Instruction {
        let mut branch = Instruction::built(arch, "s_cbranch_scc1", &[Operand::Reference]);
        branch.set_literal(reference.into());
        branch
    }

    /// The branch to the reference with this handle that is taken exactly when this one is not.
    pub fn opposite_branch(&self, reference: u32) -> Option<Instruction> {
        let test = self.opcode.branch_test()?;
        let name = match (test.tested, test.taken_on_zero) {
            (Tested::Scc, true) => "s_cbranch_scc1",
            (Tested::Scc, false) => "s_cbranch_scc0",
            (Tested::Vcc, true) => "s_cbranch_vccnz",
            (Tested::Vcc, false) => "s_cbranch_vccz",
            (Tested::Exec, true) => "s_cbranch_execnz",
            (Tested::Exec, false) => "s_cbranch_execz",
        };
        let mut branch = Instruction::built(self.opcode.arch(), name, &[Operand::Reference]);
        branch.set_literal(reference.into());
        Some(branch)
    }

    /// An `s_sleep` that only another wave ends. A replay could not run during it.
    pub fn sleeps_until_woken(&self) -> bool {
        self.immediate().is_some_and(|time| time & 0x8000 != 0) && self.opcode.stem().ends_with("_sleep")
    }
}
