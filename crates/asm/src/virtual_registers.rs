//! Records the uses of virtual registers, and numbers them within a function.
//!
//! An array's length is known only at the function's end. Until then an operand has a placeholder number, which is
//! unique within its statement.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavesmith_ir::{Function, SourceId, VirtualRun};
use wavesmith_isa::{Operand, Reg, RegFile};

pub(super) const MAX_TUPLE_LENGTH: u16 = 32;

#[derive(Default)]
pub(crate) struct VirtualRegisters {
    pub(crate) are_allowed: bool,
    /// The statement being read.
    pub(crate) source: u32,
    /// The number of each array, by its name without the `%`.
    arrays: FxHashMap<Box<[u8]>, u32>,
    names: Vec<Box<[u8]>>,
    /// In the order of the text.
    uses: Vec<Use>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Use {
    source: u32,
    array: u32,
    index: u32,
}

/// A register operand of a function, and the elements that it names.
struct VirtualOperand {
    position: u32,
    operand_index: u8,
    array: u32,
    elements: Range<u32>,
}

impl VirtualRegisters {
    /// Returns the rank of the use among the different ones of its statement.
    pub(super) fn record_use(&mut self, name: &[u8], index: u32) -> u16 {
        let array = self.arrays.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.into());
            *self.arrays.entry(name.into()).or_insert(self.names.len() as u32 - 1)
        });
        let this = Use { source: self.source, array, index };
        let earlier = self.uses.iter().rev().take_while(|earlier| earlier.source == self.source).count();
        let rank = self.uses[self.uses.len() - earlier..].iter().position(|&earlier| earlier == this);
        self.uses.extend(rank.is_none().then_some(this));
        rank.unwrap_or(earlier) as u16
    }

    /// Replaces the placeholders of `function`. Elements get consecutive numbers where operands join them.
    pub(crate) fn assign_numbers(&self, function: &mut Function) -> Result<(), (SourceId, String)> {
        if self.uses.is_empty() {
            return Ok(());
        }
        let mut named = self.collect_operands(function);
        for file in [RegFile::Vector, RegFile::Accumulator, RegFile::Scalar] {
            let (named, numbers) = (&mut named[get_file_index(file)], file.virtual_numbers());
            named.sort_unstable_by_key(|named| (named.array, named.elements.start));
            // The array of the open register range, its elements, and the number of the first.
            let (mut array, mut range, mut base) = (u32::MAX, 0..0, u32::from(numbers.start));
            for operand in named.iter() {
                let inst = &mut function.code[operand.position as usize];
                let runs = &mut function.virtual_names.runs;
                if operand.array != array || operand.elements.start > range.end {
                    (array, base, range) =
                        (operand.array, base + range.len() as u32, operand.elements.clone());
                    runs.push(VirtualRun {
                        first: Reg::new(file, base as u16, 1).units().first,
                        count: 0,
                        array: format!("%{}", self.names[array as usize].escape_ascii()).into(),
                        first_index: range.start,
                    });
                }
                range.end = range.end.max(operand.elements.end);
                if base + range.len() as u32 > numbers.end.into() {
                    let message = format!(
                        "a function can name {} virtual `{}` registers: write to one again",
                        numbers.len(),
                        file.letter()
                    );
                    return Err((get_source(function, operand.position as usize), message));
                }
                runs.last_mut().expect("the first operand opens a run").count = range.len() as u16;
                if let Operand::Reg(register) = &mut inst.operands[usize::from(operand.operand_index)] {
                    *register = register.with_first((base + operand.elements.start - range.start) as u16);
                }
            }
        }
        check_written(function)
    }

    /// By [`get_file_index`] their files.
    fn collect_operands(&self, function: &Function) -> [Vec<VirtualOperand>; 3] {
        let mut named: [Vec<VirtualOperand>; 3] = Default::default();
        for (inst, position) in function.code.iter().zip(0..) {
            let Some(SourceId(source)) = inst.origin.source() else { continue };
            let mut uses = None;
            for (operand_index, register) in inst.registers().filter(|(_, register)| register.is_virtual()) {
                let uses = *uses.get_or_insert_with(|| {
                    &self.uses[self.uses.partition_point(|earlier| earlier.source < source)..]
                });
                let Use { array, index, .. } = uses[usize::from(
                    (register.first() - register.file().virtual_numbers().start) / MAX_TUPLE_LENGTH,
                )];
                let elements = index..index + u32::from(register.count());
                named[get_file_index(register.file())].push(VirtualOperand {
                    position,
                    operand_index: operand_index as u8,
                    array,
                    elements,
                });
            }
        }
        named
    }
}

fn get_file_index(file: RegFile) -> usize {
    match file {
        RegFile::Scalar => 0,
        RegFile::Accumulator => 1,
        _ => 2,
    }
}

/// There are no declarations, so this check finds misspelt names. A tuple may have parts that are never written.
fn check_written(function: &Function) -> Result<(), (SourceId, String)> {
    let operands = || {
        function.code.iter().enumerate().flat_map(|(position, inst)| {
            let virtuals = inst.registers().filter(|(_, register)| register.is_virtual());
            virtuals.map(move |(operand_index, register)| {
                (position, register.units(), inst.opcode.operands()[operand_index].mode.writes())
            })
        })
    };
    let mut is_written = vec![false; function.unit_count()];
    operands()
        .filter(|&(.., writes)| writes)
        .for_each(|(_, units, _)| is_written[units.indices()].fill(true));
    match operands().find(|(_, units, _)| !is_written[units.indices()].contains(&true)) {
        Some((position, units, _)) => {
            let name = function.virtual_names.name(units.first);
            Err((
                get_source(function, position),
                format!("`{name}` is read, but nothing in `{}` writes it", function.name),
            ))
        }
        None => Ok(()),
    }
}

fn get_source(function: &Function, position: usize) -> SourceId {
    function.code[position].origin.source().expect("a virtual register comes from a statement")
}
