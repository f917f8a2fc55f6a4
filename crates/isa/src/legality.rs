//! The rules that span several operands or modifiers of one instruction.

use arrayvec::ArrayVec;

use crate::access::State;
use crate::form::Family;
use crate::{
    DppControl, Features, Half, Instruction, MAX_OPERANDS, Modifier, Operand, Reg, RegFile, Role, Takes,
    Traits, Unit, Variant,
};

/// A rule that an instruction breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The index of the invalid operand, unless a modifier is invalid.
    pub operand: Option<usize>,
    pub message: &'static str,
}

impl Violation {
    pub(crate) fn at(operand: usize, message: &'static str) -> Violation {
        Violation { operand: Some(operand), message }
    }

    fn unless(holds: bool, message: &'static str) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(Violation { operand: None, message }) }
    }
}

impl Instruction {
    /// Checks what [`OperandSpec::admits`](crate::OperandSpec::admits) cannot see in one operand alone.
    #[inline]
    pub fn check(&self) -> Result<(), Violation> {
        if self.is(Traits::VALU) {
            // Only the first source of a short encoding can be a scalar.
            let (form, reads) = (self.opcode.form(), self.opcode.behaviour().reads);
            let is_simple = form.variant == Variant::E32
                && form.operand_count() <= 3
                && !form.takes.contains(Takes::HALF);
            if is_simple && !reads.intersects(State::VCC | State::M0) {
                Ok(())
            } else {
                self.check_vector_alu()
            }
        } else if matches!(self.opcode.form().family, Family::Image | Family::Sample) {
            self.check_register_counts().and_then(|()| self.check_image())
        } else {
            Ok(())
        }
    }

    fn check_vector_alu(&self) -> Result<(), Violation> {
        let traits = self.opcode.traits();
        let is_plain = |operand: &Operand| match operand {
            Operand::Reg(register) => register.file() == RegFile::Vector,
            other => matches!(other, Operand::None | Operand::Inline(_)),
        };
        let form = self.opcode.form();
        let others =
            self.operands.iter().take(form.operand_count()).filter(|operand| !is_plain(operand)).count();
        if others > 1 || others == 1 && self.opcode.behaviour().reads.intersects(State::VCC | State::M0) {
            self.check_constant_bus()?;
        }
        if others > 0 && form.takes.contains(Takes::HALF) {
            self.check_halves()?;
        }
        if others > 0 && form.family == Family::Vop3p {
            self.check_packed_scalars()?;
        }
        if !self.has_default_modifiers() && form.present & Modifier::OpSel.bit() != 0 {
            self.check_selects()?;
        }
        match traits {
            _ if traits.contains(Traits::DUAL) => self.check_dual_registers()?,
            _ if traits.contains(Traits::DPP) => self.check_dpp()?,
            _ if traits.contains(Traits::MATRIX) => self.check_matrix()?,
            _ => {}
        }
        Ok(())
    }

    /// The place of the first 16-bit operand that is written as a whole VGPR.
    #[inline]
    fn whole_half(&self) -> Option<usize> {
        self.opcode.operands().iter().zip(&self.operands).position(|(spec, operand)| {
            spec.takes.contains(Takes::HALF)
                && matches!(operand, Operand::Reg(register) if register.file() == RegFile::Vector)
        })
    }

    #[inline]
    fn check_halves(&self) -> Result<(), Violation> {
        let is_half =
            |operand: &Operand| matches!(operand, Operand::Reg(register) if register.half() != Half::Both);
        match self.whole_half() {
            Some(place) if self.operands.iter().any(is_half) => {
                Err(Violation::at(place, "this register needs `.l` or `.h`, as another operand has one"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_packed_scalars(&self) -> Result<(), Violation> {
        if !self.opcode.arch().has(Features::PACKED_F32_SINGLE_SGPR)
            || !matches!(self.opcode.stem(), "v_pk_add_f32" | "v_pk_mul_f32" | "v_pk_fma_f32")
        {
            return Ok(());
        }
        let selects = [Modifier::OpSel, Modifier::OpSelHi]
            .iter()
            .filter_map(|&list| self.modifier(list))
            .fold(0, |all, list| all | list);
        let is_scalar = |place: usize| match self.operands[place] {
            Operand::Reg(register) => register.file() == RegFile::Scalar,
            other => matches!(other, Operand::Special(_) | Operand::Null),
        };
        match (1..4).find(|&place| is_scalar(place) && selects >> (place - 1) & 1 == 1) {
            Some(place) => Err(Violation::at(
                place,
                "only the first of these SGPRs is read, so `op_sel` and `op_sel_hi` must be 0 for them",
            )),
            None => Ok(()),
        }
    }

    fn check_selects(&self) -> Result<(), Violation> {
        let is_changed =
            |modifier| self.opcode.modifier_field(modifier).is_some_and(|field| !self.is_default(field));
        if let Some(place) = self.whole_half() {
            let may_select = self.opcode.operands()[place].takes.contains(Takes::OP_SEL);
            Violation::unless(
                may_select || !is_changed(Modifier::OpSel),
                "name halves with `.l` and `.h` here, not with `op_sel`",
            )?;
        }
        let is_fixed = self.is(Traits::DOT) && !self.opcode.arch().has(Features::DOT_OP_SEL);
        Violation::unless(
            !is_fixed || !is_changed(Modifier::OpSel) && !is_changed(Modifier::OpSelHi),
            "a dot product cannot select halves on this target",
        )
    }

    fn check_image(&self) -> Result<(), Violation> {
        let (name, Some(channels)) = (self.opcode.stem(), self.modifier(Modifier::Dmask)) else {
            return Ok(());
        };
        match () {
            () if name.contains("cmpswap") => {
                Violation::unless(matches!(channels, 3 | 15), "`dmask` must be 0x3 or 0xf")
            }
            () if name.contains("atomic") => {
                Violation::unless(matches!(channels, 1 | 3), "`dmask` must be 0x1 or 0x3")
            }
            () if name.contains("gather4") => {
                Violation::unless(channels.is_power_of_two(), "`dmask` must have exactly one bit set")
            }
            () if name.contains("msaa") => {
                Violation::unless(self.modifier(Modifier::Dim) >= Some(6), "`dim` must be an MSAA type")
            }
            () => Ok(()),
        }
    }

    /// Scalar registers and literals reach the vector unit over a bus that carries one or two values.
    #[inline]
    fn check_constant_bus(&self) -> Result<(), Violation> {
        let mut values = ArrayVec::<Operand, { MAX_OPERANDS + 2 }>::new();
        let reads = self.opcode.behaviour().reads;
        let arch = self.opcode.arch();
        // LLVM counts the VCC that a dual instruction implies apart from a `vcc_lo` that it names.
        if reads.contains(State::VCC) {
            values.push(Operand::Reg(Reg::new(
                RegFile::Scalar,
                Unit::VCC_LO.0,
                1 + u8::from(!arch.has(Features::WAVE32) || self.is(Traits::DUAL)),
            )));
        }
        if reads.contains(State::M0) {
            values.push(Operand::Reg(Reg::new(RegFile::Scalar, Unit::M0.0, 1)));
        }
        for (index, (spec, &operand)) in self.opcode.operands().iter().zip(&self.operands).enumerate() {
            let uses_bus = match operand {
                Operand::Reg(register) => register.file() == RegFile::Scalar,
                Operand::None | Operand::Null | Operand::Inline(_) => false,
                _ => true,
            };
            if uses_bus && !spec.mode.writes() && !values.contains(&operand) {
                values.push(operand);
                if values.len() > 1 && values.len() > self.constant_bus_limit() {
                    return Err(Violation::at(
                        index,
                        "too many scalar registers and literals for the constant bus",
                    ));
                }
            }
        }
        Ok(())
    }

    fn constant_bus_limit(&self) -> usize {
        let m0 = Operand::Reg(Reg::new(RegFile::Scalar, Unit::M0.0, 1));
        let subtarget = self.opcode.arch().subtarget();
        let limit = subtarget.constant_bus_limit
            - u8::from(subtarget.reduced_bus_mnemonics.contains(&self.opcode.stem()));
        // A lane number in M0 does not use the bus.
        let selects_lane_by_m0 = self.is(Traits::LANE_SELECT) && self.operands.contains(&m0);
        if selects_lane_by_m0 { 2 } else { limit.into() }
    }

    fn check_dpp(&self) -> Result<(), Violation> {
        use DppControl::*;
        let Some(control) = self.dpp_control() else { return Ok(()) };
        let arch = self.opcode.arch();
        let exists = match control {
            WaveShiftLeft | WaveRotateLeft | WaveShiftRight | WaveRotateRight | RowBroadcast15
            | RowBroadcast31 => arch.has(Features::DPP_WAVE_SHIFTS),
            RowXorMask(_) => arch.has(Features::DPP_ROW_XMASK),
            _ => true,
        };
        Violation::unless(exists, "this target does not have that DPP control")?;
        let is_wide = self.opcode.operands().iter().any(|spec| spec.count > 1 && spec.bank_slot.is_some());
        Violation::unless(
            !is_wide || matches!(control, RowShare(_)),
            if arch.subtarget().dialect.row_share == "row_newbcast" {
                "64-bit DPP takes only `row_newbcast`"
            } else {
                "64-bit DPP takes only `row_share`"
            },
        )
    }

    fn check_matrix(&self) -> Result<(), Violation> {
        self.check_register_counts()?;
        let accumulator = self.opcode.operands().iter().position(|spec| spec.role == Role::Src2);
        if let (Operand::Reg(result), Some(place)) = (self.operands[0], accumulator)
            && let Operand::Reg(source) = self.operands[place]
            && self.opcode.arch().has(Features::MFMA)
            && result.count() > 4
            && !self.has_matrix_formats()
            && source != result
            && source.units().overlaps(result.units())
        {
            return Err(Violation::at(place, "the accumulator must be the result or lie outside it"));
        }
        Ok(())
    }

    fn check_register_counts(&self) -> Result<(), Violation> {
        for (index, _) in self.opcode.operands().iter().enumerate().filter(|(_, spec)| spec.count == 0) {
            let count = if let Operand::Reg(register) = self.operands[index] { register.count() } else { 0 };
            if self.register_count(index) != Some(count) {
                let message = match index {
                    _ if self.is(Traits::MATRIX) => {
                        "the number of registers does not match the matrix format"
                    }
                    0 => "the number of data registers does not match `dmask`, `d16` and `tfe`",
                    _ => "the number of address registers does not match `dim` and `a16`",
                };
                return Err(Violation::at(index, message));
            }
        }
        Ok(())
    }
}
