//! The values in a run of code: when each lives, which must move together, and where they may go.

use std::ops::Range;

use wavesmith_ir::{FunctionKind, UnionFind, UnitSet};
use wavesmith_isa::{
    Access, AccessMode, BankSlot, Banks, Instruction, Mismatch, Operand, Reg, Role, Traits, Unit,
};

use crate::body::{Body, OpId};
use crate::liveness::reads_other_lanes;
use crate::loops::budget::{Budget, number_of};
use crate::mobility::Mobility;
use crate::ordering::Levels;

const BANK: u16 = Banks::REGISTERS_PER_BANK;
/// The registers of a bank that a 16-bit operand of a short encoding reaches.
const SHORT_FIELD: u16 = 128;

pub(super) struct Run {
    pub values: Vec<Value>,
    /// In the order of their first values.
    pub groups: Vec<Group>,
    /// Two for each operation: operation `i` reads at tick `2i` and writes at `2i + 1`.
    pub ticks: u32,
    /// It is a whole loop, so its end leads to its start.
    pub wraps: bool,
    /// What its block completes.
    pub at_exit: Levels,
    /// The values of each group in turn.
    members: Vec<u32>,
    value_sets: UnionFind,
    touches: Vec<Touch>,
    first_touches: Vec<u32>,
    operands: Vec<RegOperand>,
    budget: Budget,
}

/// What one register holds from a write to its last read.
pub(super) struct Value {
    register: Unit,
    pub ticks: Range<u32>,
    pub group: u32,
    pub is_live_in: bool,
    /// Lanes that are not active count too, so it keeps its turn among the values of its register.
    pub spans_lanes: bool,
    limits: Limits,
}

/// The values that share an operand, directly or through others.
pub(super) struct Group {
    members: Range<u32>,
    /// Its lowest and highest register, and any unit of their file.
    low: u16,
    high: u16,
    file: Unit,
    limits: Limits,
}

/// An operation's use of a value.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub value: u32,
    /// `Write` if the value starts here.
    pub mode: AccessMode,
    pub role: Role,
}

/// A register operand that may be renamed.
#[derive(Clone, Copy)]
struct RegOperand {
    operation: usize,
    place: usize,
    first_value: u32,
    /// For a VGPR, the field that selects its bank.
    bank_slot: Option<BankSlot>,
}

/// Where a group may go.
#[derive(Clone, Copy)]
struct Limits {
    is_fixed: bool,
    /// It moves by multiples of this.
    step: u16,
    keeps_bank: bool,
    /// It stays among this many registers of its bank.
    field: u16,
}

/// Whether `unit` holds values, as SGPRs, VCC and vector registers do, and not the wave's state.
pub(super) fn holds_values(unit: Unit) -> bool {
    unit < Unit::FIRST_TTMP || unit.is_vector()
}

impl Run {
    pub(super) fn new(body: &Body, ops: &[OpId], live_out: &UnitSet, all_lanes: bool, budget: Budget) -> Run {
        let mut run = Run {
            values: Vec::with_capacity(2 * ops.len()),
            groups: Vec::new(),
            ticks: 2 * ops.len() as u32,
            wraps: false,
            at_exit: Levels::NONE,
            members: Vec::new(),
            value_sets: UnionFind::default(),
            touches: Vec::with_capacity(6 * ops.len()),
            first_touches: vec![0],
            operands: Vec::with_capacity(3 * ops.len()),
            budget,
        };
        let mut current = vec![None; Unit::COUNT];
        for (index, &id) in ops.iter().enumerate() {
            run.add_operation(body, id, index, all_lanes, &mut current);
        }
        let is_usable = |unit: Unit| number_of(unit) < budget.of_file(unit).1;
        for unit in
            live_out.iter().take_while(|unit| unit.index() < Unit::COUNT).filter(|&unit| holds_values(unit))
        {
            if current[unit.index()].is_some() || is_usable(unit) {
                let value = run.value_in(unit, &mut current);
                run.values[value as usize].ticks.end = run.ticks;
                run.limit(value, Limits::FIXED);
            }
        }
        run.number_groups();
        run
    }

    /// The length of a table for the registers that its values have or may take.
    pub(super) fn unit_count(&self) -> usize {
        let end_of = |group: &Group| {
            usize::from(
                group.file.0 - number_of(group.file) + self.budget.of_file(group.file).1.max(group.high + 1),
            )
        };
        self.groups.iter().map(end_of).max().unwrap_or(0)
    }

    pub(super) fn members(&self, group: usize) -> impl Iterator<Item = (usize, &Value)> + Clone {
        let Range { start, end } = self.groups[group].members;
        self.members[start as usize..end as usize]
            .iter()
            .map(|&value| (value as usize, &self.values[value as usize]))
    }

    /// Those that start a value come last.
    pub(super) fn touches(&self, operation: usize) -> &[Touch] {
        &self.touches[self.first_touches[operation] as usize..self.first_touches[operation + 1] as usize]
    }

    /// The distances by which the group's limits and the budget let it move, lowest first: those within the
    /// registers that the function uses anyway, and those beyond.
    pub(super) fn shifts(
        &self,
        group: usize,
        may_change_bank: bool,
    ) -> [impl DoubleEndedIterator<Item = i16> + use<>; 2] {
        let Group { low, high, file, limits, .. } = self.groups[group];
        let (bank, keeps_bank) = (low / BANK * BANK, limits.keeps_bank || !may_change_bank);
        let allowed = match keeps_bank {
            _ if limits.is_fixed => 0..0,
            true if high >= bank + BANK => 0..0,
            true => bank..bank + limits.field,
            false => 0..u16::MAX,
        };
        let (used, most) = self.budget.of_file(file);
        let [first_new, end] =
            [used.min(most), most].map(|count| allowed.end.min(count).saturating_sub(high - low));
        [allowed.start..first_new, allowed.start.max(first_new)..end].map(|bases| {
            let first = bases.start + low.wrapping_sub(bases.start) % limits.step;
            (first..bases.end).step_by(limits.step.into()).map(move |base| base as i16 - low as i16)
        })
    }

    /// The pairs of groups that follow each other in one bank field, both ways round and sorted.
    pub(super) fn bank_neighbours(&self) -> Vec<(usize, usize)> {
        let (mut latest, mut pairs) = ([None; BankSlot::ALL.len()], Vec::new());
        for reg_operand in &self.operands {
            let group = self.values[reg_operand.first_value as usize].group as usize;
            let earlier = reg_operand.bank_slot.and_then(|slot| latest[slot as usize].replace(group));
            pairs.extend(
                earlier
                    .filter(|&earlier| earlier != group)
                    .into_iter()
                    .flat_map(|other| [(group, other), (other, group)]),
            );
        }
        pairs.sort_unstable();
        pairs
    }

    /// Moves each group by its entry of `shifts`.
    pub(super) fn rewrite(&self, body: &mut Body, ops: &mut [OpId], shifts: &[i16]) {
        for operands in self.operands.chunk_by(|a, b| a.operation == b.operation) {
            let id = &mut ops[operands[0].operation];
            let mut instruction = body.inst(*id).instruction;
            for &RegOperand { place, first_value, .. } in operands {
                if let Operand::Reg(reg) = &mut instruction.operands[place] {
                    let shift = shifts[self.values[first_value as usize].group as usize];
                    *reg = reg.with_first(reg.first().wrapping_add_signed(shift));
                }
            }
            if instruction != body.inst(*id).instruction {
                *id = body.push_variant(*id, instruction);
            }
        }
    }

    fn add_operation(
        &mut self,
        body: &Body,
        id: OpId,
        index: usize,
        all_lanes: bool,
        current: &mut [Option<u32>],
    ) {
        let (op, inst, accesses) = (&body[id], body.inst(id), body.accesses(id));
        // A matrix instruction reads every lane, but in a kernel that runs them all there are no others.
        let sees_all_lanes = op.is(Traits::MATRIX) && all_lanes && body.input.kind == FunctionKind::Kernel;
        let spans_lanes = reads_other_lanes(op.traits) && !sees_all_lanes;
        let sharing = Sharing::of(body, id);
        let (read_tick, first_operand) = (2 * index as u32, self.operands.len());
        for starts_values in [false, true] {
            // The accesses of the register operands come first, in their order.
            let mut places = inst.registers();
            for access in accesses {
                let operand = places.next();
                let is_tied =
                    operand.is_some_and(|(place, _)| inst.opcode.operands()[place].mode != AccessMode::Write);
                let mode =
                    if is_tied && access.mode == AccessMode::Write { AccessMode::Merge } else { access.mode };
                if !holds_values(access.units.first) || starts_values != (mode == AccessMode::Write) {
                    continue;
                }
                let mut first = None;
                for unit in access.units.iter() {
                    let value = match starts_values {
                        true => {
                            let old_end =
                                current[unit.index()].map_or(0, |old| self.values[old as usize].ticks.end);
                            let is_early = sharing == Sharing::Apart && old_end <= read_tick;
                            self.new_value(unit, read_tick + u32::from(!is_early), current)
                        }
                        false => self.value_in(unit, current),
                    };
                    let known = &mut self.values[value as usize];
                    known.ticks.end = known.ticks.end.max(read_tick + 1 + u32::from(mode.writes()));
                    known.spans_lanes |= spans_lanes && unit.is_vector();
                    self.touches.push(Touch { value, mode, role: access.role });
                    self.unite(*first.get_or_insert(value), value);
                }
                let Some(first) = first else { continue };
                let is_vector = access.units.first.is_vector();
                let is_fixed = op.mobility == Mobility::Pinned
                    || sharing == Sharing::Fixed
                    || if is_vector {
                        spans_lanes
                    } else {
                        access.units.indices().end > body.subtarget.sgprs.into()
                    };
                match operand.filter(|_| !is_fixed) {
                    Some((place, register)) => {
                        self.limit(first, Limits::of_operand(inst, place, register));
                        let bank_slot =
                            inst.opcode.operands()[place].bank_slot.filter(|_| register.is_vgpr());
                        self.operands.push(RegOperand {
                            operation: index,
                            place,
                            first_value: first,
                            bank_slot,
                        });
                    }
                    None => self.limit(first, Limits::FIXED),
                }
            }
        }
        if sharing == Sharing::InPlace {
            self.tie_result(first_operand);
        }
        self.first_touches.push(self.touches.len() as u32);
    }

    /// A result moves with the source that it replaces.
    fn tie_result(&mut self, first_operand: usize) {
        let Some(&RegOperand { first_value: result, .. }) = self.operands[first_operand..].last() else {
            return;
        };
        for index in first_operand..self.operands.len() {
            let source = self.operands[index].first_value;
            if self.values[source as usize].register == self.values[result as usize].register {
                self.unite(result, source);
            }
        }
    }

    fn new_value(&mut self, register: Unit, tick: u32, current: &mut [Option<u32>]) -> u32 {
        let value = self.value_sets.add_set();
        self.values.push(Value {
            register,
            ticks: tick..tick,
            group: value,
            is_live_in: false,
            spans_lanes: false,
            limits: Limits::NONE,
        });
        current[register.index()] = Some(value);
        value
    }

    /// A register that is read before the run writes it holds a value that is not the run's to move.
    fn value_in(&mut self, register: Unit, current: &mut [Option<u32>]) -> u32 {
        current[register.index()].unwrap_or_else(|| {
            let value = self.new_value(register, 0, current);
            let given = &mut self.values[value as usize];
            (given.is_live_in, given.limits) = (true, Limits::FIXED);
            value
        })
    }

    /// The root of each set of values has the limits of the whole set.
    fn unite(&mut self, first: u32, second: u32) {
        if let Some([root, child]) = self.value_sets.merge_sets(first, second) {
            self.limit(root, self.values[child as usize].limits);
        }
    }

    fn limit(&mut self, value: u32, limits: Limits) {
        let root = self.value_sets.find_root(value) as usize;
        self.values[root].limits = self.values[root].limits.and(limits);
    }

    fn number_groups(&mut self) {
        for (index, &group_index) in self.value_sets.number_sets().iter().enumerate() {
            let Value { register, limits, .. } = self.values[index];
            let (file, number) = (register, number_of(register));
            if group_index as usize == self.groups.len() {
                self.groups.push(Group { members: 0..0, low: number, high: number, file, limits });
            }
            self.values[index].group = group_index;
            let group = &mut self.groups[self.values[index].group as usize];
            (group.low, group.high) = (group.low.min(number), group.high.max(number));
            group.members.end += 1;
        }
        let mut first = 0;
        for group in &mut self.groups {
            first += std::mem::replace(&mut group.members, first..first).end;
        }
        self.members = vec![0; self.values.len()];
        for (index, value) in (0..).zip(&self.values) {
            let members = &mut self.groups[value.group as usize].members;
            self.members[members.end as usize] = index;
            members.end += 1;
        }
    }
}

impl Value {
    /// The index of its unit once its group has moved.
    pub(super) fn shifted(&self, shift: i16) -> usize {
        self.register.0.wrapping_add_signed(shift).into()
    }
}

impl Group {
    pub(super) fn is_fixed(&self) -> bool {
        self.limits.is_fixed
    }

    pub(super) fn is_tuple(&self) -> bool {
        self.high > self.low
    }

    pub(super) fn bank(&self, shift: i16) -> usize {
        (self.low.wrapping_add_signed(shift) / BANK).into()
    }
}

/// Whether an operation's results may take the registers of its sources.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    Any,
    /// Some instructions write before they have read all, so one that did not share does not start to.
    Apart,
    /// A matrix result is exactly one of its sources, and must not come to overlap any in part.
    InPlace,
    /// A matrix result overlaps a source in part, as few instructions allow.
    Fixed,
}

impl Sharing {
    fn of(body: &Body, id: OpId) -> Sharing {
        let (op, accesses) = (&body[id], body.accesses(id));
        let results = || accesses.iter().filter(|access| access.mode == AccessMode::Write);
        let shares = |how: fn(&Access, &Access) -> bool| {
            let sources = || accesses.iter().filter(|access| access.mode.reads());
            results().any(|result| {
                sources().any(|source| result.units.overlaps(source.units) && how(result, source))
            })
        };
        let is_narrow =
            || accesses.iter().all(|access| access.units.count == 1 || !access.units.first.is_vector());
        match op.is(Traits::MATRIX) {
            true if shares(|result, source| result.units != source.units) => Sharing::Fixed,
            true if shares(|_, _| true) => Sharing::InPlace,
            false if op.is(Traits::EARLY_CLOBBER) => Sharing::Apart,
            false if op.is(Traits::SALU | Traits::DOUBLE) || op.is(Traits::VALU) && is_narrow() => {
                Sharing::Any
            }
            false if shares(|result, _| result.role == Role::Result) => Sharing::Any,
            _ => Sharing::Apart,
        }
    }
}

impl Limits {
    const NONE: Limits = Limits { is_fixed: false, step: 1, keeps_bank: false, field: BANK };
    const FIXED: Limits = Limits { is_fixed: true, ..Limits::NONE };

    fn of_operand(instruction: &Instruction, place: usize, register: Reg) -> Limits {
        let (spec, arch) = (&instruction.opcode.operands()[place], instruction.opcode.arch());
        let at = |first: u16| spec.admits(Operand::Reg(register.with_first(first)), arch);
        let alignment = if let Err(Mismatch::Alignment(alignment)) = at(1) { alignment.into() } else { 1 };
        if !register.is_vgpr() {
            return Limits { step: alignment, ..Limits::NONE };
        }
        let is_short = at(SHORT_FIELD).is_err();
        // The halves of a dual instruction must keep their places among the four VGPR read ports.
        let is_dual = instruction.is(Traits::DUAL);
        let in_same_field = instruction.registers().filter(|&(other, register)| {
            register.is_vgpr() && instruction.opcode.operands()[other].bank_slot == spec.bank_slot
        });
        let owns_bank_field = spec.bank_slot.is_some() && in_same_field.count() == 1;
        // Moving by whole allocation granules cannot make a source the wave's last VGPR.
        let dual_step = if instruction.is(Traits::DOUBLE) { Instruction::MISREAD_VGPR_PERIOD } else { 4 };
        Limits {
            is_fixed: false,
            step: if is_dual { dual_step } else { alignment },
            keeps_bank: is_dual || is_short || !owns_bank_field,
            field: if is_short { SHORT_FIELD } else { BANK },
        }
    }

    fn and(self, other: Limits) -> Limits {
        Limits {
            is_fixed: self.is_fixed || other.is_fixed,
            step: self.step.max(other.step),
            keeps_bank: self.keeps_bank || other.keeps_bank,
            field: self.field.min(other.field),
        }
    }
}
