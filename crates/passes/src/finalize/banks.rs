//! The fewest `s_set_vgpr_msb` that let each instruction reach its VGPRs.

use wavesmith_isa::Traits;

use crate::banks::KnownBanks;
use crate::body::{Body, OpId, OpKind};
use crate::layout::Layout;

pub(crate) fn add_bank_switches(body: &Body, layout: &mut Layout) {
    for block in layout.sequence.blocks() {
        let Some(&entry) = body.entry_banks.get(block.index()) else { return };
        let ops = layout.sequence.block(block);
        let mut current = entry;
        for (index, gap) in layout.gaps[layout.sequence.range(block)].iter_mut().enumerate() {
            if !current.satisfies(body[ops[index]].banks) {
                let next = longest_lasting(body, &ops[index..]).banks();
                gap.bank_switch = Some((current.banks(), next));
                current = KnownBanks::exactly(next);
            }
            current = set_by(body, ops[index]).unwrap_or(current);
        }
    }
}

/// The setting that serves as many of `ops` as one setting can.
fn longest_lasting(body: &Body, ops: &[OpId]) -> KnownBanks {
    let mut setting = KnownBanks::UNKNOWN;
    for &id in ops {
        if !setting.agrees_with(body[id].banks) {
            break;
        }
        setting = setting.or(body[id].banks);
        if set_by(body, id).is_some() {
            break;
        }
    }
    setting
}

fn set_by(body: &Body, id: OpId) -> Option<KnownBanks> {
    let may_set = matches!(body[id].kind, OpKind::Kept(_)) || body[id].is(Traits::SET_HWREG);
    may_set.then(|| KnownBanks::set_by(body.inst(id), body.target.arch))?
}
