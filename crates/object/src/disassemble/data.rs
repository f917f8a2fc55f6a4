//! Prints data: kernel descriptors, relocated values, fills and raw dwords.

use std::io::Write;
use std::ops::Range;

use wavesmith_ir::Relocation as Suffix;
use wavesmith_isa::{Descriptor, Setting};

use super::{KERNEL_ALIGNMENT, Printer, code, emit};
use crate::parsed::{Anchor, Position, Relocation};
use crate::relocation::Kind;

const DWORDS_PER_LINE: usize = 4;
/// The minimum number of equal dwords that are printed as a `.fill`.
const MIN_FILL_COUNT: usize = 4;

impl Printer<'_> {
    /// Pairs each descriptor with the code that it leads to.
    pub(super) fn find_kernels(&mut self) {
        for (index, symbol) in self.object.symbols.iter().enumerate() {
            let Some((position, bytes)) = self.object.get_descriptor(symbol) else { continue };
            let Some(entry) = self.find_kernel_entry(position, bytes) else { continue };
            // The hardware ignores the low bits of the entry's address.
            let entry = Some((entry.0, entry.1 - entry.1 % KERNEL_ALIGNMENT))
                .filter(|&aligned| self.find_kernel_symbol(index, aligned).is_some())
                .unwrap_or(entry);
            self.kernels.insert(entry, index);
            self.descriptors.insert(position, (index, entry));
            if self.find_kernel_symbol(index, entry).is_none() {
                self.labels.request_label(self.object, entry);
            }
        }
    }

    fn find_kernel_entry(
        &self,
        (section, offset): Position,
        bytes: &[u8; Descriptor::SIZE],
    ) -> Option<Position> {
        let field = Descriptor::ENTRY_OFFSET;
        if self.object.is_linked {
            let distance = u64::from_le_bytes(bytes[field].try_into().ok()?);
            return self.object.find_position(
                self.object.sections[section].address.wrapping_add(offset as u64).wrapping_add(distance),
            );
        }
        let relocation = self
            .find_next_relocation((section, offset + field.start))
            .filter(|found| found.offset == offset + field.start)?;
        let (section, offset) = self.object.resolve_anchor(relocation.target)?;
        let offset = offset.checked_add_signed(relocation.addend.checked_sub(field.start as i64)? as isize)?;
        (offset <= self.object.sections[section].size).then_some((section, offset))
    }

    /// The symbol at `entry` that the descriptor is named for.
    fn find_kernel_symbol(&self, descriptor: usize, entry: Position) -> Option<usize> {
        let name = self.object.symbols[descriptor].name.strip_suffix(b".kd")?;
        self.labels
            .get_labels(entry)?
            .symbols
            .iter()
            .copied()
            .find(|&symbol| self.object.symbols[symbol].name == name)
    }

    fn find_next_relocation(&self, (section, offset): Position) -> Option<Relocation> {
        let relocations = &self.object.sections[section].relocations;
        relocations.get(relocations.partition_point(|relocation| relocation.offset < offset)).copied()
    }

    /// Prints `range`, with the labels in it.
    pub(super) fn print_data(&mut self, section: usize, range: Range<usize>) {
        let mut offset = range.start;
        while offset < range.end {
            let position = (section, offset);
            let next_label = self.labels.find_next_offset((section, offset + 1)).min(range.end);
            let relocation = self.find_next_relocation(position);
            offset += if let Some(&(symbol, entry)) =
                self.descriptors.get(&position).filter(|_| offset + Descriptor::SIZE <= next_label)
            {
                self.print_descriptor(position, symbol, entry);
                Descriptor::SIZE
            } else if let Some(relocation) =
                relocation.filter(|found| found.offset == offset && offset + found.kind.size() <= next_label)
            {
                self.define_labels(position);
                self.print_relocated_value(relocation);
                relocation.kind.size()
            } else {
                let end = self
                    .find_next_relocation((section, offset + 1))
                    .map_or(next_label, |next| next.offset.min(next_label));
                self.define_labels(position);
                match self.object.sections[section].bytes.get(offset..end) {
                    Some(bytes) => self.print_raw_bytes(bytes),
                    None => emit!(self, "\t.zero {}\n", end - offset),
                }
                end - offset
            };
        }
    }

    fn print_descriptor(&mut self, position: Position, symbol: usize, entry: Position) {
        let Some((_, bytes)) = self.object.get_descriptor(&self.object.symbols[symbol]) else { return };
        let descriptor = Descriptor::decode(bytes, self.object.target);
        let kernel = self.find_kernel_symbol(symbol, entry);
        let misalignment = self.find_kernel_entry(position, bytes).map_or(0, |exact| exact.1 - entry.1);
        let has_one_symbol = self.labels.get_labels(position).is_some_and(|labels| labels.symbols.len() == 1);
        let problem = descriptor.mismatch(bytes, self.object.target).or_else(|| match () {
            () if descriptor.wave(self.object.target) != self.get_target(entry).wave => {
                Some("its wave size differs from that of the code".to_owned())
            }
            () if misalignment != 0 => {
                Some(format!("its entry is {misalignment} bytes past the kernel's symbol"))
            }
            () if kernel.is_none() || !has_one_symbol => Some("it is not named for its kernel".to_owned()),
            () => None,
        });
        match (problem, kernel) {
            (None, Some(kernel)) => {
                self.print_descriptor_settings(position, kernel, &descriptor);
                // The block gives the descriptor the binding of its kernel.
                if self.object.symbols[symbol].binding != self.object.symbols[kernel].binding {
                    self.declare_binding(symbol, true);
                }
            }
            (problem, _) => self.print_descriptor_bytes(
                position,
                symbol,
                (kernel.map_or(Anchor::At(entry), Anchor::Symbol), misalignment),
                &problem.unwrap_or_default(),
            ),
        }
    }

    fn print_descriptor_settings(&mut self, position: Position, kernel: usize, descriptor: &Descriptor) {
        if let Some(label) = self.labels.get_labels(position).and_then(|labels| labels.local.as_ref()) {
            emit!(self, "{label}:\n");
        }
        emit!(self, "\t.amdhsa_kernel {}\n", self.labels.get_symbol_name(kernel));
        for (setting, value) in
            Setting::ALL.iter().filter_map(|&setting| Some((setting, descriptor.stated(setting)?)))
        {
            emit!(self, "\t\t{} {value}\n", setting.name());
        }
        emit!(self, "\t.end_amdhsa_kernel\n");
    }

    fn print_descriptor_bytes(
        &mut self,
        position: Position,
        symbol: usize,
        (entry, addend): (Anchor, usize),
        problem: &str,
    ) {
        let (field, bytes) = (
            Descriptor::ENTRY_OFFSET,
            &self.object.sections[position.0].bytes[position.1..][..Descriptor::SIZE],
        );
        let note =
            format!("the descriptor {} is kept as bytes: {problem}", self.labels.get_symbol_name(symbol));
        emit!(self, "\t; {note}\n");
        self.notes.push(note);
        self.define_labels(position);
        self.print_raw_bytes(&bytes[..field.start]);
        emit!(self, "\t.quad {}@rel64+{}\n", self.labels.get_anchor_name(entry), field.start + addend);
        self.print_raw_bytes(&bytes[field.end..]);
    }

    fn print_relocated_value(&mut self, Relocation { kind, target, addend, .. }: Relocation) {
        emit!(
            self,
            "\t{} ",
            match kind.size() {
                8 => ".quad",
                4 => ".long",
                _ => ".short",
            }
        );
        let suffix = if kind == Kind::Abs64 { Suffix::None } else { kind.get_suffix() };
        code::write_address(self.labels.get_anchor_name(target), suffix, addend, &mut self.out);
        emit!(self, "{}\n", if kind == Kind::Rel32 { "-." } else { "" });
    }

    pub(super) fn print_raw_bytes(&mut self, bytes: &[u8]) {
        let (mut dwords, tail) = bytes.as_chunks::<4>();
        while let Some(first) = dwords.first() {
            let repeat_count = dwords.iter().take_while(|dword| *dword == first).count();
            let taken =
                if repeat_count >= MIN_FILL_COUNT { repeat_count } else { dwords.len().min(DWORDS_PER_LINE) };
            let hex = |dword: &[u8; 4]| format!("{:#010x}", u32::from_le_bytes(*dword));
            if repeat_count >= MIN_FILL_COUNT {
                emit!(self, "\t.fill {repeat_count}, 4, {}\n", hex(first));
            } else {
                emit!(self, "\t.long {}\n", dwords[..taken].iter().map(hex).collect::<Vec<_>>().join(", "));
            }
            dwords = &dwords[taken..];
        }
        tail.iter().for_each(|byte| emit!(self, "\t.byte {byte:#04x}\n"));
    }
}
