//! Addresses that code works out by adding a plain number to what `s_getpc` gave.

use crate::{Control, Instruction, Operand, Reg, Target, Traits};

/// Instructions are counted from the one after `s_getpc`, and operands by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PcSum {
    /// From the end of `s_getpc` to the address.
    pub distance: i64,
    pub low: (usize, usize),
    /// The literal that holds the distance's high word, if one does.
    pub high: Option<(usize, usize)>,
    /// The low operand has all 64 bits.
    pub is_wide: bool,
    /// The low operand counts from its own place, as in TensileLite's `s_add_i32 s2, label, 4`.
    pub counts_from_literal: bool,
}

/// How far after `s_getpc` the sum is sought.
const REACH: usize = 12;

impl PcSum {
    /// `None` too if the address is merely prefetched.
    pub fn after<'a>(
        get_pc: &Instruction,
        code: impl Iterator<Item = &'a Instruction> + Clone,
        target: Target,
    ) -> Option<PcSum> {
        let Operand::Reg(pc) = get_pc.operands[0] else { return None };
        let code = code.take(REACH).take_while(|inst| inst.opcode.control() == Control::Continue).enumerate();
        if let Some(sum) = code.clone().next().and_then(|(_, first)| from_literal(first, pc)) {
            return Some(sum);
        }
        let mut users = code
            .clone()
            .filter(|(_, inst)| touches(inst, pc, target) && inst.opcode.name() != "s_sext_i32_i16");
        let (position, add) = users.next()?;
        let (low_half, high_half) =
            (Reg::new(pc.file(), pc.first(), 1), Reg::new(pc.file(), pc.first() + 1, 1));
        let (sum, last) = if let Some((operand, value)) = addend(add, &["s_add_nc_u64"], pc) {
            let distance = if add.operands[operand] == Operand::Literal {
                i64::from(value as i32)
            } else {
                value as i64
            };
            (
                PcSum {
                    distance,
                    low: (position, operand),
                    high: None,
                    is_wide: true,
                    counts_from_literal: false,
                },
                position,
            )
        } else {
            let (operand, low) = addend(add, &["s_add_u32", "s_add_co_u32"], low_half)?;
            let (last, carry) = users.next()?;
            let (high_operand, high) = addend(carry, &["s_addc_u32", "s_add_co_ci_u32"], high_half)?;
            let distance = (high << 32 | low & 0xffff_ffff) as i64;
            let high = (carry.operands[high_operand] == Operand::Literal).then_some((last, high_operand));
            (
                PcSum {
                    distance,
                    low: (position, operand),
                    high,
                    is_wide: false,
                    counts_from_literal: false,
                },
                last,
            )
        };
        let Operand::Reg(result) = add.operands[0] else { return None };
        let user = code.skip(last + 1).find(|(_, inst)| touches(inst, result, target));
        user.is_none_or(|(_, user)| !user.opcode.name().contains("prefetch")).then_some(sum)
    }
}

impl Instruction {
    /// Whether this is one of the scalar operations that apply a signed offset to the low dword of an address.
    pub fn is_address_addition(&self) -> bool {
        let name = self.opcode.name();
        self.opcode.control() == Control::Continue
            && ["s_add_", "s_sub_", "s_abs_i32"].iter().any(|prefix| name.starts_with(prefix))
    }

    pub fn is_comparison(&self) -> bool {
        ["s_cmp", "v_cmp"].iter().any(|prefix| self.opcode.name().starts_with(prefix))
    }

    /// Whether each dword of the result is a copy of that dword of `Role::Src0` or `Role::Src1`.
    pub fn is_copy_or_select(&self) -> bool {
        let name = self.opcode.name();
        self.is(Traits::MOVE | Traits::READ_FIRST_LANE | Traits::LANE_SELECT)
            || ["s_cselect_", "s_cmov_", "v_cndmask_b32", "v_accvgpr_"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
    }
}

fn from_literal(first: &Instruction, pc: Reg) -> Option<PcSum> {
    let is_sum =
        matches!(first.opcode.name(), "s_add_i32" | "s_add_co_i32") && first.operands[1] == Operand::Literal;
    let spares_pc = matches!(first.operands[0], Operand::Reg(result) if !result.units().overlaps(pc.units()));
    let distance = i64::from(first.literal() as i32) + 4;
    (is_sum && spares_pc && first.constant(2) == Some(4)).then_some(PcSum {
        distance,
        low: (0, 1),
        high: None,
        is_wide: false,
        counts_from_literal: true,
    })
}

/// The constant that one of the instructions `names` adds to `register`, with its operand.
fn addend(inst: &Instruction, names: &[&str], register: Reg) -> Option<(usize, u64)> {
    let other =
        [(1, 2), (2, 1)].into_iter().find(|&(own, _)| inst.operands[own] == Operand::Reg(register))?.1;
    inst.constant(other).filter(|_| names.contains(&inst.opcode.name())).map(|value| (other, value))
}

fn touches(inst: &Instruction, register: Reg, target: Target) -> bool {
    let mut touches = false;
    inst.for_each_access(target, |access| touches |= access.units.overlaps(register.units()));
    touches
}
