//! Kernel descriptors that are written as data, under a symbol that ends in `.kd`.

use rustc_hash::FxHashSet;
use wavesmith_ir::{Content, Definition, Kernel, Linear, SectionId, SourceId, SymbolId, Value};
use wavesmith_isa::Descriptor;

use super::Reader;

pub(super) struct RawDescriptor {
    /// The symbol's name without `.kd`.
    pub(super) name: String,
    pub(super) descriptor: Descriptor,
    /// The label that the entry field names, or else the label that is called `name`.
    pub(super) entry: Option<SymbolId>,
    pub(super) source: SourceId,
    /// The section and the offset of the entry, if the entry field is a number.
    numeric_entry: Option<(SectionId, u32)>,
}

impl Reader<'_> {
    pub(super) fn find_raw_descriptors(&self) -> Vec<RawDescriptor> {
        let mut seen_locations = FxHashSet::default();
        let symbols = &self.environment.symbols;
        let decode = |(_, symbol): (SymbolId, &wavesmith_ir::Symbol)| {
            let name = symbol.name()?.strip_suffix(b".kd")?;
            let location = match symbol.definition {
                Definition::Variable { first, .. } => {
                    let Linear { plus, constant, .. } = self.create_layout_evaluator().linear(first).ok()?;
                    let (section, offset) = symbols[plus?].place()?;
                    (section, offset.checked_add_signed(constant.try_into().ok()?)?)
                }
                _ => symbol.place()?,
            };
            seen_locations.insert(location).then(|| self.decode_raw_descriptor(name, location))?
        };
        symbols.iter().filter_map(decode).collect()
    }

    /// `None` for an `.amdhsa_kernel` block, or if the section ends within the descriptor.
    fn decode_raw_descriptor(&self, name: &[u8], (id, start): (SectionId, u32)) -> Option<RawDescriptor> {
        let section = &self.sections.sections[id.index()];
        let end = start.checked_add(Descriptor::SIZE as u32).filter(|&end| end <= section.size)?;
        let pieces =
            &section.pieces[section.pieces.partition_point(|piece| piece.offset + piece.size <= start)..];
        let (mut bytes, mut entry) = ([0; Descriptor::SIZE], None);
        for piece in pieces.iter().take_while(|piece| piece.offset < end) {
            let skipped = start.saturating_sub(piece.offset);
            let first = (piece.offset + skipped - start) as usize;
            let field = &mut bytes[first..((piece.offset + piece.size).min(end) - start) as usize];
            match piece.content {
                Content::Descriptor(_) => return None,
                Content::Bytes(index) => _ = Content::Bytes(index + skipped).write(section, field),
                Content::Fill { .. } => _ = piece.content.write(section, field),
                Content::Value(value) if first == Descriptor::ENTRY_OFFSET.start => {
                    entry =
                        self.create_evaluator().linear(Value::Symbolic(value)).ok().and_then(|sum| sum.plus);
                }
                Content::Value(value) => {
                    let number = self.create_layout_evaluator().absolute(Value::Symbolic(value)).unwrap_or(0);
                    field.iter_mut().zip(number.to_le_bytes()).for_each(|(byte, value)| *byte = value);
                }
            }
        }
        let distance = i64::from_le_bytes(bytes[Descriptor::ENTRY_OFFSET].try_into().ok()?);
        let numeric_entry =
            u32::try_from(distance.saturating_add(start.into())).ok().filter(|_| distance != 0);
        Some(RawDescriptor {
            name: String::from_utf8_lossy(name).into_owned(),
            descriptor: Descriptor::decode(&bytes, self.environment.target),
            entry: entry.or_else(|| self.environment.symbols.find(name)),
            source: pieces.first()?.source,
            numeric_entry: numeric_entry.map(|offset| (id, offset)),
        })
    }

    /// States the wave size of each descriptor that is written as data.
    pub(super) fn adopt_raw_descriptor(&mut self) {
        let target = self.environment.target;
        for raw in if target.has_both_wave_sizes() { self.find_raw_descriptors() } else { Vec::new() } {
            if let Err(message) = self.declare_wave_size(raw.descriptor.wave(target)) {
                self.report_on(raw.source, message);
            }
        }
    }

    /// The kernels of the descriptors that are written as data, with their names. The code up to an entry that
    /// is given as a number must keep its size.
    pub(super) fn build_raw_kernels(&mut self) -> Vec<(String, Kernel)> {
        let mut kernels = Vec::new();
        for RawDescriptor { name, descriptor, entry, source, numeric_entry } in self.find_raw_descriptors() {
            if let Some((section, offset)) = numeric_entry {
                self.measured.push((source, section, 0..offset.saturating_add(1)));
            }
            let target = self.get_kernel_target(&descriptor);
            kernels.extend(entry.map(|symbol| {
                (name, Kernel { symbol, target, descriptor, settings: Vec::new(), end: source })
            }));
        }
        kernels
    }
}
