//! A function as the allocation of one register file sees it: a sequence of steps with operands that name variables.

use std::ops::Range;

use wavesmith_isa::{Access, AccessMode, Banks, Half, Operand, Reg, RegFile, Role, Traits, Unit};

use super::lanes::{Lanes, Part};
use super::listing::{Line, Listing, Shape, Time};

/// One register by name: the real ones, then the virtual ones.
pub(super) type Variable = u32;

const FIRST_VIRTUAL: Variable = 1024 + 64;

#[derive(Clone)]
pub(super) struct Program {
    pub file: RegFile,
    /// Each block has a first step that does nothing, and a last one that holds its terminator, if any.
    pub steps: Vec<Step>,
    pub reg_operands: Vec<RegOperand>,
    /// Where each block's steps start, and where the last one's end.
    starts: Vec<u32>,
    pub variables: Vec<Attributes>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    /// It stays in the register of its number.
    pub is_fixed: bool,
    pub is_filled_on_entry: bool,
    /// Its lanes hold one scalar each, and nothing else touches it: it keeps a VGPR to itself.
    pub holds_scalars: bool,
    /// The number that the input gave it, if that is one of a real register.
    pub input_register: Option<u16>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    line: Option<u32>,
    pub time: Time,
    first_reg_operand: u32,
}

/// One operand. Those of a step that are only read come first.
#[derive(Clone, Copy, Default)]
pub(super) struct RegOperand {
    pub first: Variable,
    pub count: u8,
    /// Its index among the instruction's operands.
    pub place: u8,
    pub is_written: bool,
    /// It must outlast the writing of the results.
    pub is_read_late: bool,
    /// The input overlapped it with such a result, and they stay so.
    pub is_tied: bool,
    pub reads: Part,
    /// What it replaces for certain.
    pub replaces: Part,
    /// Every variable of every operand has a number, and this is the first one's.
    pub occurrence: u32,
}

impl Program {
    /// With `lifts`, real registers are variables like the virtual ones.
    pub(super) fn new(
        shape: &Shape,
        listing: &Listing,
        lanes: &Lanes,
        file: RegFile,
        lifts: bool,
    ) -> Program {
        let mut program = Program::without_steps(file, natures(shape, listing, file, lifts));
        let builder = Builder { shape, lanes };
        program.steps.reserve(listing.lines.len() + 2 * shape.blocks.len());
        for (rank, block) in shape.blocks.iter().enumerate() {
            program.push_step(None, block.enter);
            for line in listing.block(rank) {
                program.push_step(Some(line), listing.lines[line].time);
                builder.add_reg_operands(&mut program, &listing.lines[line]);
            }
            if !block.has_terminator {
                program.push_step(None, block.exit);
            }
            program.end_block();
        }
        program
    }

    /// The SGPRs as they are, to follow lane masks through.
    pub(super) fn of_masks(shape: &Shape, listing: &Listing) -> Program {
        Program::new(shape, listing, &Lanes::UNIFORM, RegFile::Scalar, false)
    }

    pub(super) fn without_steps(file: RegFile, variables: Vec<Attributes>) -> Program {
        Program { file, steps: Vec::new(), reg_operands: Vec::new(), starts: vec![0], variables }
    }

    pub(super) fn push_step(&mut self, line: Option<usize>, time: Time) {
        self.steps.push(Step {
            line: line.map(|line| line as u32),
            time,
            first_reg_operand: self.reg_operands.len() as u32,
        });
    }

    /// Adds a operand to the last step.
    pub(super) fn push_reg_operand(&mut self, reg_operand: RegOperand) {
        self.reg_operands.push(RegOperand { occurrence: self.occurrences() as u32, ..reg_operand });
    }

    pub(super) fn end_block(&mut self) {
        self.starts.push(self.steps.len() as u32);
    }

    pub(super) fn block(&self, block: u32) -> Range<usize> {
        self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize
    }

    pub(super) fn block_of(&self, step: u32) -> u32 {
        self.starts.partition_point(|&start| start <= step) as u32 - 1
    }

    #[inline]
    pub(super) fn get_operand_range(&self, step: usize) -> Range<usize> {
        let end =
            self.steps.get(step + 1).map_or(self.reg_operands.len(), |next| next.first_reg_operand as usize);
        self.steps[step].first_reg_operand as usize..end
    }

    #[inline]
    pub(super) fn get_reg_operands(&self, step: usize) -> &[RegOperand] {
        &self.reg_operands[self.get_operand_range(step)]
    }

    pub(super) fn get_reg_operands_in(&self, block: u32) -> &[RegOperand] {
        let steps = self.block(block);
        &self.reg_operands
            [self.get_operand_range(steps.start).start..self.get_operand_range(steps.end - 1).end]
    }

    pub(super) fn occurrences(&self) -> usize {
        self.reg_operands.last().map_or(0, |last| last.occurrences().end)
    }

    pub(super) fn attributes(&self, variable: Variable) -> Attributes {
        self.variables[variable as usize]
    }

    /// Whether a variable is a fixed register past the first `size`, as VCC is.
    pub(super) fn lies_outside(&self, variable: Variable, size: u16) -> bool {
        variable >= size.into() && self.attributes(variable).is_fixed
    }

    /// What the listing calls a variable.
    pub(super) fn unit(&self, variable: Variable) -> Unit {
        let number = variable
            .checked_sub(FIRST_VIRTUAL)
            .map_or(variable as u16, |rank| self.file.virtual_numbers().start + rank as u16);
        Reg::new(self.file, number, 1).units().first
    }
}

impl Step {
    pub(super) fn line(&self) -> Option<usize> {
        self.line.map(|line| line as usize)
    }
}

impl RegOperand {
    pub(super) fn occurrences(&self) -> Range<usize> {
        self.occurrence as usize..self.occurrence as usize + usize::from(self.count)
    }

    pub(super) fn registers(&self, first: u32) -> Range<u32> {
        first..first + u32::from(self.count)
    }

    pub(super) fn overlaps(&self, other: &RegOperand) -> bool {
        self.first < other.first + Variable::from(other.count)
            && other.first < self.first + Variable::from(self.count)
    }
}

struct Builder<'a> {
    shape: &'a Shape<'a>,
    lanes: &'a Lanes,
}

impl Builder<'_> {
    fn add_reg_operands(&self, program: &mut Program, line: &Line) {
        let (inst, target, file) = (&line.inst, self.shape.function.target, program.file);
        let is_ours = |register: Reg| {
            register.file().whole() == file
                && !(Unit::EXEC_LO..=Unit::EXEC_HI).contains(&register.units().first)
        };
        if !inst.registers().any(|(_, register)| is_ours(register)) {
            return;
        }
        let mut reg_operands = smallvec::SmallVec::<RegOperand, 8>::new();
        let mut registers = inst.registers();
        inst.for_each_access(target, |access| {
            if let Some((place, register)) = registers.next().filter(|&(_, register)| is_ours(register)) {
                reg_operands.push(self.reg_operand(line, access, place, register));
            }
        });
        let early_result =
            reg_operands.first().copied().filter(|first| first.place == 0 && inst.writes_early(target));
        for mut source in reg_operands.iter().copied().filter(|reg_operand| !reg_operand.is_written) {
            // An accumulator may be the result itself.
            let is_accumulator = inst.is(Traits::MATRIX)
                && inst.opcode.operands()[usize::from(source.place)].role == Role::Src2;
            source.is_tied = early_result.is_some_and(|result| result.overlaps(&source));
            source.is_read_late = early_result.is_some() && !is_accumulator && !source.is_tied;
            program.push_reg_operand(source);
        }
        reg_operands
            .iter()
            .filter(|reg_operand| reg_operand.is_written)
            .for_each(|&result| program.push_reg_operand(result));
    }

    fn reg_operand(&self, line: &Line, access: Access, place: usize, register: Reg) -> RegOperand {
        let (inst, first, exec) = (&line.inst, variable_of(register), self.lanes.exec(line.time));
        let crosses_lanes = inst.is(Traits::CROSS_LANE);
        let writes_half = access.mode == AccessMode::Merge
            && access.half != Half::Both
            && inst.is(Traits::VALU)
            && !inst.is(Traits::SDWA)
            && !crosses_lanes;
        let reads = match access.mode {
            _ if writes_half => Part::NOTHING,
            AccessMode::Write => Part::NOTHING,
            _ if crosses_lanes => Part::new(self.lanes.around(exec, self.lanes.filled), Half::Both),
            AccessMode::Read => Part::new(exec, access.half),
            _ => Part::new(exec, Half::Both),
        };
        let replaces = match access.mode {
            AccessMode::Write => Part::new(exec, Half::Both),
            _ if writes_half => Part::new(exec, access.half),
            _ => Part::NOTHING,
        };
        let (count, place, is_written) = (register.count(), place as u8, access.mode.writes());
        RegOperand { first, count, place, is_written, reads, replaces, ..RegOperand::default() }
    }
}

fn variable_of(register: Reg) -> Variable {
    match register.first().checked_sub(register.file().virtual_numbers().start) {
        Some(rank) => FIRST_VIRTUAL + Variable::from(rank),
        None => register.first().into(),
    }
}

/// What `v_writelane` writes.
pub(super) struct LaneUse {
    /// The variables with [`Attributes::holds_scalars`], in order.
    holders: Vec<Variable>,
    pub writes_others: bool,
}

impl LaneUse {
    pub(super) fn of(listing: &Listing) -> LaneUse {
        let selects_lane = |line: &&Line| line.inst.is(Traits::LANE_SELECT);
        let results =
            listing.lines.iter().filter(selects_lane).filter_map(|line| line.inst.registers().next());
        let written = results.filter(|&(place, register)| place == 0 && register.is_vgpr());
        let mut holders: Vec<Variable> = written.map(|(_, register)| variable_of(register)).collect();
        holders.sort_unstable();
        holders.dedup();
        let candidates = holders.len();
        for (line, register) in listing.registers(RegFile::Vector).take_while(|_| candidates > 0) {
            if !selects_lane(&line) || !matches!(line.inst.operands[2], Operand::Inline(_)) {
                let first = variable_of(register);
                let [start, end] = [first, first + Variable::from(register.count())]
                    .map(|bound| holders.partition_point(|&holder| holder < bound));
                holders.drain(start..end);
            }
        }
        LaneUse { writes_others: holders.len() < candidates, holders }
    }
}

fn natures(shape: &Shape, listing: &Listing, file: RegFile, lifts: bool) -> Vec<Attributes> {
    let function = shape.function;
    let general = if file == RegFile::Scalar {
        function.target.subtarget().sgprs
    } else {
        4 * Banks::REGISTERS_PER_BANK
    };
    let real = (0..FIRST_VIRTUAL as u16).map(|number| {
        let is_fixed = !lifts || file == RegFile::Scalar && number >= general;
        let is_filled_on_entry =
            is_fixed || !function.starts_undefined(Reg::new(file, number, 1).units().first);
        Attributes { is_fixed, is_filled_on_entry, holds_scalars: false, input_register: Some(number) }
    });
    let mut natures: Vec<Attributes> = real.collect();
    let end = listing
        .registers(file)
        .map(|(_, register)| variable_of(register) + Variable::from(register.count()))
        .max();
    natures.resize(natures.len().max(end.unwrap_or(0) as usize), Attributes::default());
    for run in function.virtual_names.runs.iter().filter(|run| run.is_counted()) {
        let first = run.first.virtual_register().filter(|first| first.file() == file);
        let counted =
            first.and_then(|first| natures.get_mut(variable_of(first) as usize..)).unwrap_or_default();
        for (attributes, index) in counted.iter_mut().take(run.count.into()).zip(run.first_index..) {
            attributes.input_register = u16::try_from(index).ok().filter(|&index| index < general);
        }
    }
    if file == RegFile::Vector {
        LaneUse::of(listing)
            .holders
            .into_iter()
            .for_each(|holder| natures[holder as usize].holds_scalars = true);
    }
    natures
}
