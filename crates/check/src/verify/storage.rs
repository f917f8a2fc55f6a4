//! The locations that hold values: registers and, where the second function is an allocation of the first, the
//! private slots that it spills to.

use std::ops::Range;

use wavesmith_ir::{Function, UnitSet};
use wavesmith_isa::{Access, AccessMode, Half, Instruction, Operand, Role, Traits, Unit, WaveSize};

use super::{AFTER, BEFORE, BOTH};
use crate::Prepared;

const LANES: usize = 64;
/// No more scratch memory than this is followed as slots.
const MAX_SLOT_BYTES: u32 = 1 << 20;

/// Locations number the units, then the lanes of `lane_registers`, then the dwords of `slots`.
pub(super) struct Storage<'a> {
    before: &'a Function,
    pub is_allocation: bool,
    units: usize,
    /// For each function, the VGPRs that only hold scalars, each in a lane of its own. Sorted.
    own_lane_registers: [Vec<Unit>; 2],
    lane_registers: Vec<Unit>,
    /// The bytes of scratch memory past those that the first function uses.
    slots: Range<u32>,
    allocatable: UnitSet,
    /// Those of them that no call changes.
    preserved: UnitSet,
}

/// A copy between locations that does nothing else.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub to: usize,
    pub from: usize,
    pub count: usize,
    pub is_masked: bool,
}

impl<'a> Storage<'a> {
    pub(super) fn new(pair: [&'a Prepared<'a>; 2]) -> Storage<'a> {
        let functions = pair.map(|prepared| prepared.function);
        let before = functions[BEFORE];
        let is_allocation = before.is_allocated_as(functions[AFTER]);
        let own_lane_registers =
            pair.map(|prepared| if is_allocation { find_lane_registers(prepared) } else { Vec::new() });
        let mut lane_registers = own_lane_registers.concat();
        lane_registers.sort_unstable();
        lane_registers.dedup();
        let if_virtual = |registers: fn(&Function) -> UnitSet| {
            if before.has_virtual_registers() { registers(before) } else { UnitSet::default() }
        };
        Storage {
            before,
            is_allocation,
            units: before.unit_count().max(functions[AFTER].unit_count()).next_multiple_of(LANES),
            own_lane_registers,
            lane_registers,
            slots: find_spill_area(functions).unwrap_or_default(),
            allocatable: if_virtual(Function::get_allocatable_registers),
            preserved: if_virtual(Function::preserved_registers),
        }
    }

    pub(super) fn location_count(&self) -> usize {
        self.first_slot() + self.slots.len() / 4
    }

    fn first_slot(&self) -> usize {
        self.units + LANES * self.lane_registers.len()
    }

    pub(super) fn has_slots(&self) -> bool {
        self.location_count() > self.units
    }

    /// The register that a location is, or is a lane of.
    pub(super) fn get_unit(&self, location: usize) -> Option<Unit> {
        match location.checked_sub(self.units) {
            None => Some(Unit(location as u16)),
            Some(lane) => self.lane_registers.get(lane / LANES).copied(),
        }
    }

    pub(super) fn is_vector_register(&self, location: usize) -> bool {
        location < self.units && Unit(location as u16).is_vector()
    }

    /// Whether the second function may hold anything where the first has this location's value on entry.
    pub(super) fn starts_undefined(&self, location: usize) -> bool {
        self.is_allocation && self.get_unit(location).is_none_or(|unit| self.before.starts_undefined(unit))
    }

    /// Whether a call can neither read nor change a location.
    pub(super) fn is_call_invariant(&self, location: usize) -> bool {
        self.get_unit(location).is_some_and(|unit| unit.is_virtual() || self.preserved.contains(unit))
    }

    /// The register of a location that a callee or a caller may read.
    pub(super) fn get_visible_unit(&self, location: usize) -> Option<Unit> {
        self.get_unit(location).filter(|&unit| !unit.is_virtual() && !self.allocatable.contains(unit))
    }

    /// Whether the access only moves registers to or from a slot, and so is no effect.
    pub(super) fn is_spill(&self, instruction: &Instruction) -> bool {
        self.find_slot(instruction).is_some()
    }

    fn find_slot(&self, instruction: &Instruction) -> Option<usize> {
        if self.slots.is_empty() {
            return None;
        }
        let bytes = get_scratch_range(instruction)?;
        let is_slot = self.slots.start <= bytes.start && bytes.end <= self.slots.end;
        is_slot.then(|| self.first_slot() + (bytes.start - self.slots.start) as usize / 4)
    }

    #[inline]
    pub(super) fn match_transfer(
        &self,
        side: usize,
        instruction: &Instruction,
        accesses: &[Access],
    ) -> Option<Transfer> {
        if instruction.is(Traits::MOVE) {
            match_register_move(instruction, accesses)
        } else if !self.has_slots() {
            None
        } else if instruction.is(Traits::LANE_SELECT) {
            let LaneAccess { register, lane, scalar, writes } = match_lane_access(instruction, accesses)?;
            self.own_lane_registers[side].binary_search(&register).ok()?;
            let location = self.units + LANES * self.lane_registers.binary_search(&register).ok()? + lane;
            let (to, from) = if writes { (location, scalar.index()) } else { (scalar.index(), location) };
            Some(Transfer { to, from, count: 1, is_masked: false })
        } else {
            let (slot, data) = (self.find_slot(instruction)?, accesses.first()?);
            let register = data.units.first.index();
            let (to, from) = if data.mode.writes() { (register, slot) } else { (slot, register) };
            Some(Transfer { to, from, count: data.units.count.into(), is_masked: true })
        }
    }
}

fn match_register_move(instruction: &Instruction, accesses: &[Access]) -> Option<Transfer> {
    let [to, from, implicit @ ..] = accesses else { return None };
    let is_unmodified = (to.mode, from.role) == (AccessMode::Write, Role::Src0)
        && (to.half, from.half, to.units.count) == (Half::Both, Half::Both, from.units.count)
        && !implicit.iter().any(|access| access.mode.writes())
        && instruction.operation_modifiers() == [0; 4];
    is_unmodified.then(|| Transfer {
        to: to.units.first.index(),
        from: from.units.first.index(),
        count: to.units.count.into(),
        is_masked: to.units.first.is_vector(),
    })
}

fn get_scratch_range(instruction: &Instruction) -> Option<Range<u32>> {
    let offset = instruction.scratch_slot()?;
    Some(offset..offset + 4 * u32::from(instruction.registers().next()?.1.count()))
}

fn find_spill_area(functions: [&Function; 2]) -> Option<Range<u32>> {
    let [before, after] = BOTH.map(|side| functions[side].resources);
    let (before, after) = before.zip(after).filter(|(before, _)| !before.has_dynamic_stack)?;
    let start = (before.scratch_size - before.spills.bytes).next_multiple_of(4);
    let slots = start..after.scratch_size.min(start.saturating_add(MAX_SLOT_BYTES));
    let overruns = |bytes: Range<u32>| bytes.end > before.scratch_size;
    let is_private = !slots.is_empty()
        && !functions[BEFORE].code.iter().any(|inst| get_scratch_range(inst).is_some_and(overruns));
    is_private.then_some(slots)
}

/// A copy between an SGPR and one known lane of a VGPR.
struct LaneAccess {
    register: Unit,
    lane: usize,
    scalar: Unit,
    writes: bool,
}

fn match_lane_access(instruction: &Instruction, accesses: &[Access]) -> Option<LaneAccess> {
    let [Operand::Reg(_), Operand::Reg(_), Operand::Inline(_), ..] = instruction.operands else {
        return None;
    };
    let [to, from] = accesses else { return None };
    let writes = to.units.first.is_vector();
    let (vector, scalar) = if writes { (to, from) } else { (from, to) };
    let lane = usize::try_from(instruction.constant(2)?).ok().filter(|&lane| lane < LANES)?;
    Some(LaneAccess { register: vector.units.first, lane, scalar: scalar.units.first, writes })
}

/// The VGPRs that are written through a [`LaneAccess`], and accessed in no other way.
fn find_lane_registers(prepared: &Prepared) -> Vec<Unit> {
    let function = prepared.function;
    let lanes = if function.target.wave == WaveSize::Wave64 { LANES } else { LANES / 2 };
    let mut is_ordinary = vec![false; function.unit_count()];
    let mut written = Vec::new();
    for (position, inst) in prepared.code.iter().enumerate() {
        let accesses = &prepared.accesses[position];
        let access = inst.is(Traits::LANE_SELECT).then(|| match_lane_access(inst, accesses)).flatten();
        match access.filter(|access| access.lane < lanes) {
            Some(access) => written.extend(access.writes.then_some(access.register)),
            None if inst.is(Traits::OPAQUE) => return Vec::new(),
            None => accesses.iter().for_each(|access| is_ordinary[access.units.indices()].fill(true)),
        }
    }
    written.retain(|register| !is_ordinary[register.index()]);
    written.sort_unstable();
    written.dedup();
    written
}
