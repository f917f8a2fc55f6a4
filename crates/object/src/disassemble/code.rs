//! Decodes and prints a section of code.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use object::elf;
use wavesmith_ir::{Relocation as Suffix, Section as IrSection};
use wavesmith_isa::{Counter, Instruction, Operand, PcSum, Target, Traits};

use super::labels::Labels;
use super::wave_sizes::WaveSizes;
use super::{KERNEL_ALIGNMENT, Printer, emit};
use crate::parsed::{Anchor, Object, Position, Relocation, SymbolLocation};
use crate::relocation::Kind;
use wavesmith_asm::{Names, Spelling, print_exact, write_dwords, write_relocation};

pub(super) struct Code {
    section: usize,
    instructions: Vec<Instruction>,
    /// Parallel to `instructions`. The gaps are padding, data, or dwords that cannot be decoded.
    offsets: Vec<u32>,
    /// By the index of their instruction.
    addresses: BTreeMap<usize, Address>,
}

/// An operand that is printed with a label.
#[derive(Clone, Copy)]
enum Address {
    /// `target@suffix+addend`.
    Symbolic { target: Anchor, suffix: Suffix, addend: i64 },
    /// `target-base`, or its high dword.
    Distance { target: Position, base: Position, is_high: bool },
}

/// The position that an instruction names.
pub(super) struct AddressTarget {
    pub(super) source: Position,
    pub(super) position: Position,
    pub(super) is_branch: bool,
}

/// The maximum number of instructions between an `s_getpc` and its relocated literal.
const MAX_GET_PC_DISTANCE: usize = 16;

impl Code {
    pub(super) fn iter_targets<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = AddressTarget> + 'a {
        self.addresses.iter().filter_map(|(&index, address)| {
            let position = match *address {
                Address::Symbolic { target, .. } => object.resolve_anchor(target)?,
                Address::Distance { target, .. } => target,
            };
            let source = (self.section, self.offsets[index] as usize);
            Some(AddressTarget { source, position, is_branch: self.instructions[index].has_branch_target() })
        })
    }

    pub(super) fn get_first_position(&self) -> Option<Position> {
        Some((self.section, *self.offsets.first()? as usize))
    }

    /// Whether nothing falls through to `offset`, and the code there first waits for all loads, as a callee does.
    pub(super) fn starts_with_prologue(&self, offset: usize) -> bool {
        let Ok(index) = self.offsets.binary_search(&(offset as u32)) else { return false };
        let previous =
            self.instructions[..index].iter().rfind(|instruction| instruction.opcode.sync_kind().is_none());
        previous.is_none_or(|previous| !previous.falls_through() || previous.is_end_padding())
            && self.instructions[index].wait().is_some_and(|wait| wait.get(Counter::Load) == Some(0))
    }

    /// `None` for a section of data.
    pub(super) fn decode(object: &Object, section: usize, wave_sizes: &WaveSizes) -> Option<Code> {
        let bytes = object.sections[section].bytes;
        if object.sections[section].flags & IrSection::EXECUTABLE == 0
            || bytes.len() < object.sections[section].size
        {
            return None;
        }
        let capacity = bytes.len() / 4;
        let mut code = Code {
            section,
            instructions: Vec::with_capacity(capacity),
            offsets: Vec::with_capacity(capacity),
            addresses: BTreeMap::new(),
        };
        for range in split_code_ranges(object, section) {
            code.decode_range(object, range, wave_sizes);
        }
        for index in 0..code.instructions.len() {
            code.find_addresses(object, index);
        }
        Some(code)
    }

    /// Omits the padding after the last jump.
    fn decode_range(&mut self, object: &Object, range: Range<usize>, wave_sizes: &WaveSizes) {
        let bytes = &object.sections[self.section].bytes[..range.end];
        let is_padding = |dword: &&[u8]| {
            let end_padding = || {
                Instruction::decode(object.target, dword)
                    .is_some_and(|instruction| instruction.is_end_padding())
            };
            *dword == [0; 4] || *dword == Instruction::ALIGNMENT_WORD.to_le_bytes() || end_padding()
        };
        let padding = range.end - 4 * bytes[range.start..].rchunks_exact(4).take_while(is_padding).count();
        let (mut offset, mut is_reached) = (range.start, true);
        while offset < range.end && (is_reached || offset < padding) {
            let target =
                Target { wave: wave_sizes.get_wave_size(object, (self.section, offset)), ..object.target };
            let Some(instruction) = Instruction::decode(target, &bytes[offset..]) else {
                offset += object.target.arch.measure_encoding(&bytes[offset..]);
                continue;
            };
            self.offsets.push(offset as u32);
            self.instructions.push(instruction);
            offset += instruction.size() as usize;
            is_reached = instruction.falls_through() && !instruction.is_end_padding();
        }
    }

    fn get_end_offset(&self, index: usize) -> usize {
        (self.offsets[index] + self.instructions[index].size()) as usize
    }

    /// Whether `offset` is not inside an instruction, so that a label can be defined there.
    fn is_boundary(&self, offset: usize) -> bool {
        let before = self.offsets.partition_point(|&start| (start as usize) < offset).checked_sub(1);
        before.is_none_or(|before| self.get_end_offset(before) <= offset)
    }

    fn find_relative_position(&self, object: &Object, index: usize, distance: i64) -> Option<Position> {
        let section = &object.sections[self.section];
        match (self.get_end_offset(index) as i64).checked_add(distance)? {
            offset if (0..=section.size as i64).contains(&offset) => {
                Some((self.section, offset as usize)).filter(|position| self.is_boundary(position.1))
            }
            offset if object.is_linked => {
                let position = object.find_position(section.address.wrapping_add_signed(offset));
                position.filter(|position| object.sections[position.0].flags & IrSection::EXECUTABLE == 0)
            }
            _ => None,
        }
    }

    fn find_addresses(&mut self, object: &Object, index: usize) {
        let instruction = &self.instructions[index];
        if let Some(address) = self.find_relocated_address(object, index) {
            self.addresses.insert(index, address);
        } else if instruction.has_branch_target() {
            let distance = 4 * i64::from(instruction.immediate().unwrap_or(0) as i16);
            let target = self
                .find_relative_position(object, index, distance)
                .filter(|position| position.0 == self.section);
            self.addresses.extend(target.map(|target| {
                (index, Address::Symbolic { target: Anchor::At(target), suffix: Suffix::None, addend: 0 })
            }));
        } else if instruction.is(Traits::GET_PC) {
            self.find_pc_sum(object, index);
        }
    }

    fn find_relocated_address(&self, object: &Object, index: usize) -> Option<Address> {
        let (relocations, instruction) =
            (&object.sections[self.section].relocations, &self.instructions[index]);
        if relocations.is_empty() || instruction.literal_size() == 0 && !instruction.has_branch_target() {
            return None;
        }
        let offset = if instruction.has_branch_target() {
            self.offsets[index] as usize
        } else {
            self.get_end_offset(index) - instruction.literal_size() as usize
        };
        let Relocation { kind, target, addend, .. } = object.find_relocation((self.section, offset))?;
        let suffix = if kind == Kind::Abs32 { Suffix::Abs32Lo } else { kind.get_suffix() };
        // The part of the addend that compensates for the distance from `s_getpc` to the literal.
        let correction = if kind.is_relative() && !instruction.has_branch_target() {
            let mut earlier = (index.saturating_sub(MAX_GET_PC_DISTANCE)..index).rev();
            let get_pc = earlier.find(|&earlier| self.instructions[earlier].is(Traits::GET_PC));
            get_pc
                .filter(|_| suffix != Suffix::None)
                .map(|get_pc| (offset - self.get_end_offset(get_pc)) as i64)
        } else {
            Some(0)
        };
        let label = correction.and_then(|correction| {
            let position = object.locate_in_code(target, addend.checked_sub(correction)?)?;
            (position.0 != self.section || self.is_boundary(position.1))
                .then_some((Anchor::At(position), correction))
        });
        let (target, addend) = label.unwrap_or((target, addend));
        Some(Address::Symbolic { target, suffix, addend })
    }

    /// An address that is computed from the `s_getpc` at `index`.
    fn find_pc_sum(&mut self, object: &Object, index: usize) -> Option<()> {
        let sum =
            PcSum::after(&self.instructions[index], self.instructions[index + 1..].iter(), object.target)?;
        let (target, base) = (
            self.find_relative_position(object, index, sum.distance)?,
            (self.section, self.get_end_offset(index)),
        );
        let low = index + 1 + sum.low.0;
        let keeps_size = self.instructions[low].literal_size() == if sum.is_wide { 8 } else { 4 };
        if !keeps_size || self.find_relocated_address(object, low).is_some() {
            return None;
        }
        let parts = [(low, false)].into_iter().chain(sum.high.map(|high| (index + 1 + high.0, true)));
        for (part, is_high) in parts {
            let addend =
                (self.get_end_offset(part) - self.instructions[part].literal_size() as usize - base.1) as i64;
            let symbolic = |suffix, addend| Address::Symbolic { target: Anchor::At(target), suffix, addend };
            self.addresses.insert(
                part,
                match () {
                    () if sum.counts_from_literal => symbolic(Suffix::None, 0),
                    () if target.0 == self.section => Address::Distance { target, base, is_high },
                    () if sum.is_wide => symbolic(Suffix::Rel64, addend),
                    () => symbolic(if is_high { Suffix::Rel32Hi } else { Suffix::Rel32Lo }, addend),
                },
            );
        }
        Some(())
    }

    pub(super) fn request_labels(&self, object: &Object, labels: &mut Labels) {
        for address in self.addresses.values() {
            match *address {
                Address::Symbolic { target: Anchor::At(target), .. } => labels.request_label(object, target),
                Address::Symbolic { .. } => {}
                Address::Distance { target, base, .. } => {
                    [target, base].into_iter().for_each(|position| labels.request_label(object, position))
                }
            }
        }
    }
}

/// The ranges between symbols that start a function or end a data object.
fn split_code_ranges(object: &Object, section: usize) -> Vec<Range<usize>> {
    let size = object.sections[section].size;
    let mut cuts: Vec<(usize, usize)> = vec![(size, size)];
    for symbol in &object.symbols {
        match symbol.location {
            SymbolLocation::At((symbol_section, offset))
                if symbol_section == section && symbol.kind == elf::STT_OBJECT =>
            {
                cuts.push((offset, offset.saturating_add(symbol.size as usize)))
            }
            SymbolLocation::At((symbol_section, offset))
                if symbol_section == section && symbol.kind == elf::STT_FUNC =>
            {
                cuts.push((offset, offset))
            }
            _ => {}
        }
    }
    cuts.sort_unstable();
    let mut start = 0;
    let next_range = |(end, next): (usize, usize)| {
        let range = start..end;
        start = start.max(next);
        (!range.is_empty()).then_some(range)
    };
    cuts.into_iter().filter_map(next_range).collect()
}

impl Printer<'_> {
    pub(super) fn print_code(&mut self, code: &Code) {
        let (section, size) = (code.section, self.object.sections[code.section].size);
        let (mut printed_end, mut next_label) = (0, 0);
        let mut addresses = code.addresses.iter().peekable();
        for (index, &offset) in code.offsets.iter().enumerate() {
            let offset = offset as usize;
            if printed_end < offset {
                self.print_gap(section, printed_end..offset);
            }
            if next_label <= offset {
                self.define_labels((section, offset));
                next_label = self.labels.find_next_offset((section, offset + 1));
            }
            let address = addresses.next_if(|(at, _)| **at == index).map(|(_, address)| *address);
            self.print_instruction(&code.instructions[index], address, self.get_target((section, offset)));
            printed_end = code.get_end_offset(index);
            while next_label < printed_end {
                self.define_labels_behind((section, next_label), printed_end - next_label);
                next_label = self.labels.find_next_offset((section, next_label + 1));
            }
        }
        self.print_data(section, printed_end..size);
        self.define_labels((section, size));
    }

    /// Padding before a kernel becomes an alignment directive, which stays correct if the code before it grows.
    fn print_gap(&mut self, section: usize, gap: Range<usize>) {
        if !self.kernels.contains_key(&(section, gap.end)) || !gap.end.is_multiple_of(KERNEL_ALIGNMENT) {
            return self.print_data(section, gap);
        }
        let dwords = self.object.sections[section].bytes[gap.clone()].rchunks_exact(4);
        let dword = dwords.clone().next().unwrap_or_default();
        let mut start =
            gap.end - 4 * dwords.take(KERNEL_ALIGNMENT / 4 - 1).take_while(|other| *other == dword).count();
        if self.labels.find_next_offset((section, start + 1)) < gap.end {
            start = gap.end;
        }
        self.print_data(section, gap.start..start);
        if start < gap.end {
            self.define_labels((section, start));
            emit!(self, "\t.p2alignl 8, {:#x}\n", u32::from_le_bytes(dword.try_into().unwrap_or_default()));
        }
    }

    #[inline]
    fn print_instruction(&mut self, decoded: &Instruction, address: Option<Address>, target: Target) {
        let mut instruction = *decoded;
        for operand in instruction.operands.iter_mut().filter(|_| address.is_some()) {
            match operand {
                Operand::Literal | Operand::Immediate(_) => *operand = Operand::Reference,
                Operand::Literal64 => *operand = Operand::Reference64,
                _ => {}
            }
        }
        self.out.push(b'\t');
        let names = AddressNames { address, labels: &self.labels };
        if print_exact(&instruction, target, &names, &mut self.out) == Spelling::Dwords {
            write_dwords(decoded, target, &mut self.out);
        }
        self.out.push(b'\n');
    }
}

struct AddressNames<'a> {
    address: Option<Address>,
    labels: &'a Labels,
}

impl Names for AddressNames<'_> {
    fn reference(&self, out: &mut Vec<u8>) {
        let name = |position| self.labels.get_anchor_name(Anchor::At(position));
        let text = match self.address {
            Some(Address::Symbolic { target, suffix, addend }) => {
                return write_address(self.labels.get_anchor_name(target), suffix, addend, out);
            }
            Some(Address::Distance { target, base, is_high: false }) => {
                format!("{}-{}", name(target), name(base))
            }
            Some(Address::Distance { target, base, is_high: true }) => {
                format!("({}-{})>>32", name(target), name(base))
            }
            None => return,
        };
        out.extend_from_slice(text.as_bytes());
    }
}

pub(super) fn write_address(name: &str, suffix: Suffix, addend: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(name.as_bytes());
    write_relocation(suffix, out);
    if addend != 0 {
        write!(out, "+{addend}").expect("writing to a `Vec` cannot fail");
    }
}
