//! What the scalar instructions that steer a wave compute: lane-mask logic, branch tests and index modes.

use crate::{Instruction, Opcode, Unit};

/// A bit-by-bit function of two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bitwise {
    /// Bit `2 * first + second` is the result for those input bits. With one source, both are that source.
    pub table: u8,
    /// The second input is EXEC, which takes the result; the destination takes the old EXEC.
    pub saves_exec: bool,
}

/// What a conditional branch compares with zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tested {
    Scc,
    Vcc,
    Exec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchTest {
    pub tested: Tested,
    pub taken_on_zero: bool,
}

impl Opcode {
    pub fn bitwise(self) -> Option<Bitwise> {
        const FIRST: u8 = 0b1100;
        const SECOND: u8 = 0b1010;
        let name = self.name().strip_prefix("s_")?;
        let name = name.strip_suffix("_b32").or_else(|| name.strip_suffix("_b64"))?;
        let saved = name.strip_suffix("_saveexec");
        let table = match saved.unwrap_or(name) {
            "mov" => FIRST,
            "not" => !FIRST,
            "and" => FIRST & SECOND,
            "or" => FIRST | SECOND,
            "xor" => FIRST ^ SECOND,
            "nand" => !(FIRST & SECOND),
            "nor" => !(FIRST | SECOND),
            "xnor" => !(FIRST ^ SECOND),
            "andn1" | "and_not0" => !FIRST & SECOND,
            "andn2" | "and_not1" => FIRST & !SECOND,
            "orn1" | "or_not0" => !FIRST | SECOND,
            "orn2" | "or_not1" => FIRST | !SECOND,
            _ => return None,
        };
        Some(Bitwise { table: table & 0b1111, saves_exec: saved.is_some() })
    }

    pub fn branch_test(self) -> Option<BranchTest> {
        let (tested, taken_on_zero) = match self.name().strip_prefix("s_cbranch_")? {
            "scc0" => (Tested::Scc, true),
            "scc1" => (Tested::Scc, false),
            "vccz" => (Tested::Vcc, true),
            "vccnz" => (Tested::Vcc, false),
            "execz" => (Tested::Exec, true),
            "execnz" => (Tested::Exec, false),
            _ => return None,
        };
        Some(BranchTest { tested, taken_on_zero })
    }

    /// Whether VALU instructions index their registers after this, if it switches that on or off.
    pub fn index_mode(self) -> Option<bool> {
        match self.name() {
            "s_set_gpr_idx_on" => Some(true),
            "s_set_gpr_idx_off" => Some(false),
            _ => None,
        }
    }
}

/// A comparison of one SGPR with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EqualityTest {
    pub unit: Unit,
    pub constant: u64,
    /// Whether it is true if the two are equal, and not if they differ.
    pub is_equal: bool,
}

impl Instruction {
    /// The test whose result this instruction writes to SCC.
    pub fn get_equality_test(&self) -> Option<EqualityTest> {
        let is_equal = match self.opcode.name() {
            "s_cmp_eq_u32" | "s_cmp_eq_i32" => true,
            "s_cmp_lg_u32" | "s_cmp_lg_i32" => false,
            _ => return None,
        };
        let (index, register) = self.registers().next()?;
        Some(EqualityTest { unit: register.units().first, constant: self.constant(1 - index)?, is_equal })
    }
}
