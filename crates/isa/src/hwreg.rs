//! Hardware registers, as `s_getreg` and `s_setreg` name them.

use crate::{Arch, Features, Instruction, Traits};

/// `hwreg(id, offset, size)`, packed as the instruction encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HwReg(pub u16);

/// The fields whose meaning the rules depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HwField {
    /// All of MODE.
    Mode,
    /// The low two bits of SCHED_MODE; 2 selects expert mode.
    SchedulingMode,
    /// The VGPR bank bits of MODE.
    VgprBanks,
    /// GPR_IDX_EN and VSKIP in MODE. Either changes what a vector instruction does.
    VectorControl,
}

/// The hardware registers, by id, that expose state which other instructions change.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HwRegLayout {
    /// SCC, VCCZ or EXECZ.
    pub condition_codes: &'static [u8],
    pub exception_flags: &'static [u8],
    pub exception_enables: HwReg,
}

impl HwReg {
    pub const fn new(id: u8, offset: u8, size: u8) -> HwReg {
        HwReg(id as u16 | (offset as u16) << 6 | (size as u16 - 1) << 11)
    }

    pub const fn id(self) -> u8 {
        (self.0 & 63) as u8
    }

    pub const fn offset(self) -> u8 {
        (self.0 >> 6 & 31) as u8
    }

    pub const fn size(self) -> u8 {
        (self.0 >> 11) as u8 + 1
    }

    /// Whether this names at least one bit of `field`.
    pub fn overlaps(self, field: HwField, arch: Arch) -> bool {
        field.location(arch).is_some_and(|field| self.intersects(field))
    }

    fn intersects(self, other: HwReg) -> bool {
        self.id() == other.id() && self.mask() & other.mask() != 0
    }

    /// Whether this names the register that contains SCC, VCCZ or EXECZ.
    pub(crate) fn contains_condition_codes(self, arch: Arch) -> bool {
        arch.subtarget().hwreg_layout.condition_codes.contains(&self.id())
    }

    /// What `field` holds once `value` is written here, if this covers all of it.
    pub fn written_value(self, value: u32, field: HwField, arch: Arch) -> Option<u32> {
        let field = field.location(arch)?;
        let covers = self.id() == field.id() && self.mask() & field.mask() == field.mask();
        covers.then(|| (value << self.offset() & field.mask()) >> field.offset())
    }

    fn mask(self) -> u32 {
        (u32::MAX >> (32 - self.size())) << self.offset()
    }
}

impl HwField {
    pub fn location(self, arch: Arch) -> Option<HwReg> {
        let subtarget = arch.subtarget();
        match self {
            HwField::Mode => Some(HwReg::new(1, 0, 32)),
            HwField::SchedulingMode => subtarget.has(Features::EXPERT_MODE).then_some(HwReg::new(26, 0, 2)),
            HwField::VgprBanks => subtarget.has_vgpr_banks().then_some(HwReg::new(1, 12, 8)),
            HwField::VectorControl => subtarget.has(Features::VSKIP).then_some(HwReg::new(1, 27, 2)),
        }
    }
}

impl Instruction {
    /// Whether this is an `s_getreg` of at least one bit of `field`.
    pub fn reads_field(&self, field: HwField, arch: Arch) -> bool {
        self.is(Traits::GET_HWREG) && self.hwreg().is_some_and(|hwreg| hwreg.overlaps(field, arch))
    }

    /// Whether this reads the exception flags, or may enable a trap on an exception.
    pub fn observes_exceptions(&self) -> bool {
        let layout = self.opcode.arch().subtarget().hwreg_layout;
        if self.is(Traits::GET_HWREG) {
            return self.hwreg().is_some_and(|hwreg| layout.exception_flags.contains(&hwreg.id()));
        }
        self.may_set_bit_of(layout.exception_enables)
    }

    /// Whether the hardware may skip vector instructions after this, given whether it may before.
    pub fn may_skip_after(&self, may_skip_before: bool) -> bool {
        if self.is(Traits::SET_VSKIP) {
            // VSKIP = S0[S1[4:0]]
            return match (self.constant(0), self.constant(1)) {
                (Some(bits), Some(index)) => bits >> (index & 31) & 1 != 0,
                (bits, _) => bits != Some(0),
            };
        }
        let Some(field) = HwField::VectorControl.location(self.opcode.arch()) else { return false };
        let is_replaced = self.is(Traits::SET_HWREG)
            && self
                .hwreg()
                .is_some_and(|hwreg| hwreg.id() == field.id() && !hwreg.mask() & field.mask() == 0);
        self.may_set_bit_of(field) || may_skip_before && !is_replaced
    }

    fn may_set_bit_of(&self, field: HwReg) -> bool {
        let Some(hwreg) = self.hwreg().filter(|hwreg| self.is(Traits::SET_HWREG) && hwreg.intersects(field))
        else {
            return false;
        };
        self.hwreg_value().is_none_or(|value| value << hwreg.offset() & hwreg.mask() & field.mask() != 0)
    }
}
