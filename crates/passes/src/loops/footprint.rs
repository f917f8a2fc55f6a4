//! The registers that some operations use, which another operation cannot pass if it conflicts with them.

use wavesmith_ir::UnitSet;
use wavesmith_isa::Access;

use crate::body::{Body, OpId};

#[derive(Default)]
pub(super) struct Footprint {
    read: UnitSet,
    written: UnitSet,
}

impl Footprint {
    pub(super) fn add(&mut self, body: &Body, id: OpId) {
        body.reads(id).for_each(|access| self.read.insert(access.units));
        body.writes(id).for_each(|access| self.written.insert(access.units));
    }

    pub(super) fn bars(&self, access: &Access) -> bool {
        self.written.intersects(access.units) || access.mode.writes() && self.read.intersects(access.units)
    }

    pub(super) fn conflicts_with(&self, body: &Body, id: OpId) -> bool {
        body.accesses(id).iter().any(|access| self.bars(access))
    }
}
