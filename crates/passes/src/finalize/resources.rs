//! Keeps the kernel descriptor's register counts at or above what the code uses.

use wavesmith_ir::{Exit, Resources};
use wavesmith_isa::Unit;

use crate::body::Body;
use crate::layout::Sequence;

/// AGPRs start at a multiple of this in the shared register file.
pub(crate) const ACCUMULATOR_ALIGNMENT: u16 = 4;

/// Counts never shrink: the kernel's callees may need the rest.
pub(crate) fn covering_resources(body: &Body, sequence: &Sequence) -> Option<Resources> {
    let declared = body.input.resources?;
    let used = Usage::of(body, sequence);
    let accum_offset =
        declared.accum_offset.map(|offset| offset.max(used.vgprs.next_multiple_of(ACCUMULATOR_ALIGNMENT)));
    let declared_agprs =
        declared.accum_offset.map_or(0, |offset| declared.next_free_vgpr.saturating_sub(offset));
    // While nothing uses an AGPR, the VGPRs may have their place, and some authors' do.
    let leaves = |block| matches!(body.flow.exit(block), Exit::Call | Exit::Leaves);
    let needs_agprs = used.agprs > 0 || body.input.block_ids().any(leaves);
    let agprs = if needs_agprs { used.agprs.max(declared_agprs) } else { 0 };
    let vector_registers = if agprs > 0 { accum_offset.unwrap_or(used.vgprs) + agprs } else { used.vgprs };
    Some(Resources {
        next_free_vgpr: declared.next_free_vgpr.max(vector_registers),
        next_free_sgpr: declared.next_free_sgpr.max(used.sgprs),
        accum_offset,
        reserves_vcc: declared.reserves_vcc || used.vcc,
        ..declared
    })
}

#[derive(Default)]
pub(crate) struct Usage {
    pub sgprs: u16,
    pub vgprs: u16,
    pub agprs: u16,
    vcc: bool,
}

impl Usage {
    pub(crate) fn of(body: &Body, sequence: &Sequence) -> Usage {
        let mut usage = Usage::default();
        for access in sequence.ops.iter().flat_map(|&id| body.accesses(id)) {
            let (first, end) = (access.units.first, access.units.indices().end as u16);
            if first >= Unit::FIRST_AGPR {
                usage.agprs = usage.agprs.max(end - Unit::FIRST_AGPR.0);
            } else if first >= Unit::FIRST_VGPR {
                usage.vgprs = usage.vgprs.max(end - Unit::FIRST_VGPR.0);
            } else if first.0 < body.subtarget.sgprs {
                usage.sgprs = usage.sgprs.max(end);
            } else {
                usage.vcc |= first == Unit::VCC_LO || first == Unit::VCC_HI;
            }
        }
        usage
    }
}
