//! How many registers a function may have, how many it has, and how VGPRs and AGPRs share one file.

use wavesmith_ir::{Function, Resources};
use wavesmith_isa::{Reg, RegFile, Target};

use super::Impossible;
use super::listing::Listing;
use crate::finalize::ACCUMULATOR_ALIGNMENT;

/// What the user asks for. The hardware's own limits always apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Counts AGPRs too, unless they have a limit of their own.
    pub vgprs: Option<u16>,
    pub agprs: Option<u16>,
    /// Without VCC.
    pub sgprs: Option<u16>,
    /// For each SIMD.
    pub waves: Option<u16>,
}

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub sgprs: u16,
    vgprs: u16,
    agprs: u16,
    /// VGPRs and AGPRs together.
    vector: u16,
}

/// One past the highest real register of each file.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub sgprs: u16,
    pub vgprs: u16,
    pub agprs: u16,
}

impl Limits {
    /// Whether the register counts of a descriptor are within these limits.
    pub fn admits(&self, target: Target, resources: &Resources) -> bool {
        Budget::new(target, self).admits(Usage::declared(resources))
    }

    pub fn is_none(&self) -> bool {
        *self == Limits::default()
    }

    /// These limits, drawn in to the VGPRs that the hardware would give `function` in any case.
    pub fn around(&self, function: &Function) -> Limits {
        let Some(used) = function.resources.as_ref().map(Usage::declared) else { return *self };
        let rounded = (used.vgprs + used.agprs).next_multiple_of(super::assign::STEP as u16) - used.agprs;
        let allowed = Budget::new(function.target, self).vgprs_beside(used.agprs);
        Limits { vgprs: Some(rounded.min(allowed)), agprs: Some(used.agprs), ..*self }
    }
}

impl Budget {
    pub(crate) fn new(target: Target, limits: &Limits) -> Budget {
        let (subtarget, file) = (target.subtarget(), target.register_file());
        let cap = |limit: Option<u16>, most: u16| limit.map_or(most, |limit| limit.min(most));
        let vector =
            cap(limits.vgprs.filter(|_| limits.agprs.is_none()), file.budget(limits.waves.unwrap_or(1)));
        Budget {
            sgprs: cap(limits.sgprs, target.sgpr_budget(limits.waves.unwrap_or(1))),
            vgprs: cap(limits.vgprs, subtarget.vgprs.min(vector)),
            agprs: cap(limits.agprs, subtarget.agprs),
            vector,
        }
    }

    pub(super) fn admits(&self, used: Usage) -> bool {
        used.sgprs <= self.sgprs && used.agprs <= self.agprs && used.vgprs <= self.vgprs_beside(used.agprs)
    }

    /// Where the two peaks do not fit side by side, each file gives up its share.
    pub(super) fn share_of_agprs(&self, vgpr_peak: u16, agpr_peak: u16) -> u16 {
        let vgpr_peak = vgpr_peak.min(self.vgprs).next_multiple_of(ACCUMULATOR_ALIGNMENT);
        let fair = u32::from(self.vector) * u32::from(agpr_peak) / u32::from(vgpr_peak + agpr_peak).max(1);
        let fair = (fair as u16).next_multiple_of(ACCUMULATOR_ALIGNMENT);
        self.agprs
            .min(fair.max(self.vector.saturating_sub(vgpr_peak)).min(agpr_peak.next_multiple_of(16) + 16))
    }

    pub(crate) fn vgprs_beside(&self, agprs: u16) -> u16 {
        let left = self.vector.saturating_sub(agprs);
        self.vgprs.min(if agprs == 0 { left } else { left - left % ACCUMULATOR_ALIGNMENT })
    }

    pub(crate) fn agprs_beside(&self, vgprs: u16) -> u16 {
        self.agprs.min(self.vector.saturating_sub(vgprs.next_multiple_of(ACCUMULATOR_ALIGNMENT)))
    }

    /// The counts for the descriptor. Those of a kernel that `calls` also cover its callees, and never shrink.
    pub(super) fn declare(
        &self,
        mut used: Usage,
        declared: Resources,
        calls: bool,
    ) -> Result<Resources, Impossible> {
        if calls {
            let old = Usage::declared(&declared);
            used = Usage {
                sgprs: used.sgprs.max(old.sgprs),
                vgprs: used.vgprs.max(old.vgprs),
                agprs: used.agprs.max(old.agprs),
            };
        }
        // The launch writes the first VGPR and its SGPRs, whether or not they are read.
        (used.vgprs, used.sgprs) = (used.vgprs.max(1), used.sgprs.max(declared.entry_sgprs));
        if !self.admits(used) {
            let cause = if calls {
                "its descriptor asks for them on behalf of its callees"
            } else {
                "its launch fills them"
            };
            let (count, file) = if used.sgprs > self.sgprs {
                (used.sgprs, "SGPRs")
            } else {
                (used.vgprs + used.agprs, "VGPRs")
            };
            return Err(Impossible::of_function(format!("it needs {count} {file}, since {cause}")));
        }
        let accum_offset = used.vgprs.next_multiple_of(ACCUMULATOR_ALIGNMENT);
        Ok(Resources {
            next_free_vgpr: if used.agprs > 0 { accum_offset + used.agprs } else { used.vgprs },
            next_free_sgpr: used.sgprs,
            accum_offset: declared.accum_offset.map(|_| accum_offset),
            ..declared
        })
    }
}

impl Usage {
    pub(super) fn of(listing: &Listing, target: Target) -> Usage {
        let registers = listing.lines.iter().flat_map(|line| line.inst.registers());
        registers.fold(Usage::default(), |usage, (_, register)| usage.with(register, target))
    }

    /// Also covers the functions that `function` is known to call.
    pub(super) fn with_callees(self, function: &Function) -> Usage {
        let Some(touched) = &function.virtual_names.callees else { return self };
        let subtarget = function.target.subtarget();
        let sizes = [
            (RegFile::Scalar, subtarget.sgprs),
            (RegFile::Vector, subtarget.vgprs),
            (RegFile::Accumulator, subtarget.agprs),
        ];
        let last = |(file, size)| {
            (0..size)
                .map(|number| Reg::new(file, number, 1))
                .rfind(|register| touched.intersects(register.units()))
        };
        sizes.into_iter().filter_map(last).fold(self, |usage, register| usage.with(register, function.target))
    }

    fn with(mut self, register: Reg, target: Target) -> Usage {
        let count = match register.file() {
            RegFile::Scalar => &mut self.sgprs,
            RegFile::Accumulator => &mut self.agprs,
            _ => &mut self.vgprs,
        };
        *count = Usage::end_of(register, target).max(*count);
        self
    }

    pub(super) fn declared(resources: &Resources) -> Usage {
        let vgprs = resources
            .accum_offset
            .map_or(resources.next_free_vgpr, |offset| offset.min(resources.next_free_vgpr));
        Usage { sgprs: resources.next_free_sgpr, vgprs, agprs: resources.next_free_vgpr - vgprs }
    }

    /// Zero for a register that no count covers: a virtual one, or one such as VCC.
    pub(super) fn end_of(register: Reg, target: Target) -> u16 {
        let is_special = register.file() == RegFile::Scalar && register.first() >= target.subtarget().sgprs;
        if is_special || register.is_virtual() { 0 } else { register.first() + u16::from(register.count()) }
    }

    pub(super) fn of_file(&self, file: RegFile) -> u16 {
        match file {
            RegFile::Scalar => self.sgprs,
            RegFile::Accumulator => self.agprs,
            _ => self.vgprs,
        }
    }
}
