//! The registers that renaming may use without lowering the occupancy.

use wavesmith_ir::Resources;
use wavesmith_isa::{Banks, Unit};

use crate::body::Body;
use crate::finalize;
use crate::layout::Sequence;

/// For SGPRs, VGPRs and AGPRs, how many from the first.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    used: [u16; 3],
    most: [u16; 3],
}

impl Budget {
    pub(super) fn new(body: &Body, sequence: &Sequence) -> Budget {
        let finalize::Usage { sgprs, vgprs, agprs, .. } = finalize::Usage::of(body, sequence);
        let used = [sgprs, vgprs, agprs];
        // Outside a kernel, any register beyond those in use may be the caller's.
        let most =
            finalize::covering_resources(body, sequence).map_or(used, |resources| most(body, resources));
        Budget { used, most }
    }

    /// How many registers of this unit's file are in use, and how many may be.
    pub(super) fn of_file(self, unit: Unit) -> (u16, u16) {
        (self.used[file_index(unit)], self.most[file_index(unit)])
    }
}

/// The first unit of each file.
const FILES: [Unit; 3] = [Unit(0), Unit::FIRST_VGPR, Unit::FIRST_AGPR];

fn file_index(unit: Unit) -> usize {
    FILES[1..].iter().filter(|&&first| unit >= first).count()
}

/// A register's number within its file.
pub(super) fn number_of(unit: Unit) -> u16 {
    unit.0 - FILES[file_index(unit)].0
}

/// No target loses a wave to this many SGPRs.
const FREE_SGPRS: u16 = 94;

fn most(body: &Body, resources: Resources) -> [u16; 3] {
    let file = body.target.register_file();
    let agprs = resources.accum_offset.map_or(0, |offset| resources.next_free_vgpr.saturating_sub(offset));
    let whole_file = file.budget(file.waves(resources.next_free_vgpr));
    let vgprs = whole_file.saturating_sub(agprs);
    let vgprs = if agprs > 0 { vgprs - vgprs % finalize::ACCUMULATOR_ALIGNMENT } else { vgprs };
    // A function that has never switched banks has no bank state to extend.
    let addressable =
        if body.entry_banks.is_empty() { Banks::REGISTERS_PER_BANK } else { body.subtarget.vgprs };
    let allowed = crate::allocate::Budget::new(body.target, &body.limits);
    let vgprs = vgprs.min(addressable).min(allowed.vgprs_beside(agprs));
    // AGPRs get what the VGPRs cannot use.
    let spare = whole_file.saturating_sub(vgprs.next_multiple_of(finalize::ACCUMULATOR_ALIGNMENT));
    let agprs = if agprs > 0 { spare.min(allowed.agprs_beside(vgprs)).max(agprs) } else { 0 };
    [resources.next_free_sgpr.max(FREE_SGPRS).min(allowed.sgprs), vgprs, agprs]
}
