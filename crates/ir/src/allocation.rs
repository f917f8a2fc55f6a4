//! What the allocator and the proof must agree on: virtual registers, free registers and spill slots.

use wavesmith_isa::{Instruction, Reg, RegFile, Traits, Unit};

use crate::{BlockId, Exit, Flow, Function, FunctionKind, UnitSet};

/// What the author calls each virtual register of a function. Empty if it has none.
#[derive(Clone, Debug, Default)]
pub struct VirtualNames {
    /// In the order of their units.
    pub runs: Vec<VirtualRun>,
    /// The registers that the functions which it calls name, and those that they call, if all of them are known.
    pub callees: Option<Box<UnitSet>>,
    /// The registers that other functions of the module keep a value in or overwrite, whatever the convention says.
    pub reserved: Option<Box<UnitSet>>,
}

/// Elements of one named array that have consecutive numbers.
#[derive(Clone, Debug)]
pub struct VirtualRun {
    pub first: Unit,
    pub count: u16,
    /// Such as `%v_acc`.
    pub array: Box<str>,
    pub first_index: u32,
}

impl VirtualRun {
    /// Whether it is of the array with no name.
    pub fn is_counted(&self) -> bool {
        !self.array.contains('_')
    }
}

impl VirtualNames {
    /// The author's spelling of any register.
    pub fn name(&self, unit: Unit) -> String {
        match self.runs[..self.runs.partition_point(|run| run.first <= unit)].last() {
            Some(run) => format!("{}[{}]", run.array, run.first_index + u32::from(unit.0 - run.first.0)),
            None => unit.to_string(),
        }
    }
}

impl Function {
    pub fn has_virtual_registers(&self) -> bool {
        !self.virtual_names.runs.is_empty()
    }

    /// The length of a table with an entry for each unit, virtual ones included.
    pub fn unit_count(&self) -> usize {
        self.virtual_names.runs.last().map_or(Unit::COUNT, |run| run.first.index() + usize::from(run.count))
    }

    /// Whether `other` can only have come from this function by allocating its registers.
    pub fn is_allocated_as(&self, other: &Function) -> bool {
        let has_shrunk = self.resources.zip(other.resources).is_some_and(|(old, new)| {
            new.next_free_vgpr < old.next_free_vgpr
                || new.next_free_sgpr < old.next_free_sgpr
                || new.accum_offset < old.accum_offset
        });
        has_shrunk || self.has_virtual_registers()
    }

    /// Whether a register holds nothing on entry: it is virtual, or the launch of a kernel does not fill it.
    pub fn starts_undefined(&self, unit: Unit) -> bool {
        let is_unfilled = |filled_sgprs| {
            unit > Unit::FIRST_VGPR || (filled_sgprs..self.target.subtarget().sgprs).contains(&unit.0)
        };
        unit.is_virtual() || self.resources.is_some_and(|resources| is_unfilled(resources.entry_sgprs))
    }

    /// The registers that virtual ones may take in a function with calls or returns, where all others are live.
    pub fn get_allocatable_registers(&self) -> UnitSet {
        let (flow, subtarget) = (Flow::new(self), self.target.subtarget());
        let calls = |block| match flow.exit(block) {
            Exit::Leaves => self.kind != FunctionKind::Fragment && !self.returns(block),
            exit => exit == Exit::Call,
        };
        let passes_arguments = self.virtual_names.callees.is_none() && self.block_ids().any(calls);
        let mut named = self.fixed_registers();
        self.virtual_names.callees.iter().for_each(|touched| _ = named.union_with(touched));
        let mut allocatable = UnitSet::default();
        for (file, size) in [
            (RegFile::Scalar, subtarget.sgprs),
            (RegFile::Vector, subtarget.vgprs),
            (RegFile::Accumulator, subtarget.agprs),
        ] {
            let units = |number| Reg::new(file, number, 1).units();
            let arguments = file.argument_registers();
            let first = match self.kind {
                _ if passes_arguments => arguments.end,
                // Results fill the VGPRs from the first, and one that is passed through is never named.
                FunctionKind::Callable if file == RegFile::Vector => {
                    arguments.rev().find(|&number| named.intersects(units(number))).unwrap_or(0)
                }
                _ => 0,
            };
            let free = (first..size)
                .filter(|&number| self.kind != FunctionKind::Callable || file.is_caller_saved(number));
            free.for_each(|number| allocatable.insert(units(number)));
        }
        allocatable.subtract(&named);
        self.virtual_names.reserved.iter().for_each(|reserved| allocatable.subtract(reserved));
        allocatable
    }

    /// Those of the [`Function::get_allocatable_registers`] that keep their values across every call.
    pub fn preserved_registers(&self) -> UnitSet {
        let flow = Flow::new(self);
        let is_untraced = |block| matches!(flow.exit(block), Exit::LocalCall | Exit::Indirect);
        let mut preserved = UnitSet::default();
        if !self.block_ids().any(is_untraced) && !self.code.iter().any(|inst| inst.is(Traits::OPAQUE)) {
            let is_kept = |unit: &Unit| self.virtual_names.callees.is_some() || unit.is_callee_saved();
            self.get_allocatable_registers()
                .iter()
                .filter(is_kept)
                .for_each(|unit| preserved.insert(unit.alone()));
        }
        preserved
    }

    pub(crate) fn fixed_registers(&self) -> UnitSet {
        let mut named = UnitSet::default();
        let registers = self.code.iter().flat_map(|inst| inst.registers()).map(|(_, register)| register);
        registers
            .filter(|register| !register.is_virtual())
            .for_each(|register| named.insert(register.units()));
        named
    }

    pub(crate) fn returns(&self, block: BlockId) -> bool {
        self.link_register(block) == Some(RETURN_ADDRESS)
    }

    /// The offset of the spill slot that `instruction` loads or stores. Such memory is private to the thread,
    /// and only other accesses of that slot touch it.
    #[inline]
    pub fn spill_slot(&self, instruction: &Instruction) -> Option<u32> {
        let resources = self.resources.as_ref().filter(|resources| resources.spills.bytes > 0)?;
        instruction.scratch_slot().filter(|&offset| offset >= resources.scratch_size - resources.spills.bytes)
    }
}

const RETURN_ADDRESS: wavesmith_isa::Operand = wavesmith_isa::Operand::Reg(Reg::new(RegFile::Scalar, 30, 2));
