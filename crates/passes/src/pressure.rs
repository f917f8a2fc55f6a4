//! Register pressure: how many registers hold a value that is still needed, as the passes see it.

use wavesmith_ir::{Function, UnitSet};
use wavesmith_isa::Unit;

use crate::liveness::Liveness;
use crate::raise;

/// The SGPRs, VGPRs and AGPRs that are live before each instruction, of those that the function names.
/// `None` if its VGPR banks are not known.
pub fn register_pressure(function: &Function) -> Option<Vec<[u16; 3]>> {
    let (body, sequence) = raise::operations(function).ok()?;
    let mut named = [(); 3].map(|()| UnitSet::default());
    for access in sequence.ops.iter().flat_map(|&op| body.accesses(op)) {
        let file = match access.units.first {
            unit if unit >= Unit::FIRST_AGPR => 2,
            unit if unit.is_vector() => 1,
            unit if unit.0 < body.subtarget.sgprs => 0,
            _ => continue,
        };
        named[file].insert(access.units);
    }
    let liveness = Liveness::new(&body, &sequence);
    let mut pressure = vec![[0; 3]; function.code.len()];
    for block in function.block_ids() {
        let mut live = liveness.at_exit(&body, block);
        let mut indices = sequence.range(block).rev().peekable();
        for position in function.block(block).range().rev() {
            while let Some(index) =
                indices.next_if(|&index| body[sequence.ops[index]].position as usize >= position)
            {
                live.step_back(&body, sequence.ops[index], liveness.runs_in_all_lanes(index));
            }
            let units = live.units();
            pressure[position] = named.each_ref().map(|named| named.count_shared(&units) as u16);
        }
    }
    Some(pressure)
}
