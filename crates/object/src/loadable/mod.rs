//! Links an image into a `.hsaco`, with the sections, addresses and segments that `ld.lld -shared` gives it.

mod dynamic;
mod layout;
mod reserved_symbols;

use object::elf as constants;
use rustc_hash::FxHashMap;
use wavesmith_ir::{Definition, Diagnostic, Location, Section, SymbolId, Visibility};

use super::dynamic_tags::{self, Tag};
use super::elf;
use super::image::{Fixup, Image, SymbolLocation};
use super::relocation::Kind;
use dynamic::{DynamicRelocation, Tables};
use wavesmith_asm::limits::MAX_INPUT_SIZE;

const ADDRESS_SIZE: u64 = 8;
/// The name of `.got` in a disassembly. It is ordinary data there, since another linker generates its own table.
pub(super) const DISASSEMBLED_GOT: &str = ".data.rel.ro.got";

struct Linker<'a> {
    image: Image<'a>,
    sections: Vec<elf::Section>,
    /// For each of the image's sections, the name of its output section and its offset there.
    output_locations: Vec<(String, u64)>,
    /// The offsets of common symbols in `.bss`, and of entries in `.got`.
    commons: FxHashMap<SymbolId, u64>,
    got: Vec<SymbolId>,
    got_offsets: FxHashMap<SymbolId, u64>,
    /// Indexes `sections`.
    by_name: FxHashMap<String, usize>,
    /// The number of `@nobits` bytes that must be stored, because their section was merged with one that has
    /// contents.
    stored_zeros: u64,
    /// The dynamic tags that the input states.
    stated_tags: Vec<Tag>,
}

pub(super) fn write(image: Image) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let create_error =
        |message: String| vec![Diagnostic::error(Location::File(image.module.name().to_owned()), message)];
    let tag_section = image.sections.iter().find(|section| section.name == dynamic_tags::SECTION_NAME);
    let stated_tags = dynamic_tags::decode_tags(tag_section.map_or(&[], |section| &section.bytes))
        .ok_or_else(|| {
            create_error(format!("`{}` has a truncated or unsupported entry", dynamic_tags::SECTION_NAME))
        })?;
    let mut linker = Linker {
        stated_tags,
        image,
        sections: Vec::new(),
        output_locations: Vec::new(),
        commons: FxHashMap::default(),
        got: Vec::new(),
        got_offsets: FxHashMap::default(),
        by_name: FxHashMap::default(),
        stored_zeros: 0,
    };
    linker.allocate_commons();
    linker.merge_sections();
    linker.add_got();
    if linker.stored_zeros > MAX_INPUT_SIZE as u64 {
        let message = format!(
            "more than {} MiB of `@nobits` data would be merged into sections that have contents",
            MAX_INPUT_SIZE >> 20
        );
        return Err(vec![Diagnostic::error(Location::File(linker.image.module.name().to_owned()), message)]);
    }
    // The tables contain addresses that depend on their own sizes, so they are built twice.
    let tables = linker.build_tables();
    linker.sections.extend(tables.build_sections());
    let segments = layout::assign_addresses(&mut linker.sections);
    linker.by_name = linker.sections.iter().map(|section| section.name.clone()).zip(0..).collect();
    linker.apply_fixups()?;
    linker.build_tables().update_sections(&mut linker.sections);
    let symbols = linker.list_all_symbols();
    elf::add_symbols(&symbols, &mut linker.sections);
    Ok(elf::write_file(linker.image.identity, &segments, linker.sections))
}

/// `.text.scan` becomes a part of `.text`.
fn get_output_section_name(name: &str) -> &str {
    if name == DISASSEMBLED_GOT {
        return ".got";
    }
    let is_output_section =
        |whole: &&str| name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    [".text", ".rodata", ".data.rel.ro", ".data", ".bss", ".init_array", ".fini_array"]
        .into_iter()
        .find(is_output_section)
        .unwrap_or(name)
}

/// Orders the parts of `.init_array` and of `.fini_array` by the priority in their names; those without one are last.
fn sort_by_priority(parts: &mut [(usize, elf::Section)]) {
    for array in [".init_array", ".fini_array"] {
        let slots: Vec<usize> =
            (0..parts.len()).filter(|&slot| get_output_section_name(&parts[slot].1.name) == array).collect();
        let mut members: Vec<_> = slots.iter().map(|&slot| std::mem::take(&mut parts[slot])).collect();
        members.sort_by_key(|(_, part)| {
            part.name.rsplit('.').next().and_then(|suffix| suffix.parse().ok()).unwrap_or(u32::MAX)
        });
        slots.into_iter().zip(members).for_each(|(slot, member)| parts[slot] = member);
    }
}

impl<'a> Linker<'a> {
    fn merge_sections(&mut self) {
        let mut parts: Vec<_> = std::mem::take(&mut self.image.sections).into_iter().enumerate().collect();
        sort_by_priority(&mut parts);
        self.output_locations = vec![Default::default(); parts.len()];
        for (index, part) in parts {
            let name = get_output_section_name(&part.name).to_owned();
            let offset = if name == ".note.GNU-stack" || name == dynamic_tags::SECTION_NAME {
                0
            } else {
                self.append_section(elf::Section { name: name.clone(), ..part })
            };
            self.output_locations[index] = (name, offset);
        }
    }

    fn allocate_commons(&mut self) {
        for index in 0..self.image.symbols.len() {
            let symbol = &self.image.symbols[index];
            if let SymbolLocation::Common { alignment, in_lds: false } = symbol.location {
                let bss = elf::Section::new(
                    ".bss",
                    constants::SHT_NOBITS,
                    Section::ALLOCATED | Section::WRITABLE,
                    alignment.into(),
                    0,
                );
                let (id, zeros) = (symbol.id, symbol.entry.size);
                let offset = self.append_section(elf::Section { zeros, ..bss });
                self.commons.insert(id, offset);
            }
        }
    }

    /// Returns the offset of `part` in the section of its name.
    fn append_section(&mut self, mut part: elf::Section) -> u64 {
        part.flags &= !Section::GROUPED;
        let Some(whole) = self.by_name.get(&part.name).map(|&index| &mut self.sections[index]) else {
            self.by_name.insert(part.name.clone(), self.sections.len());
            self.sections.push(part);
            return 0;
        };
        let offset = whole.size().next_multiple_of(part.alignment);
        if [whole.kind, part.kind] != [constants::SHT_NOBITS; 2] {
            self.stored_zeros += whole.zeros + part.zeros;
            if self.stored_zeros > MAX_INPUT_SIZE as u64 {
                return offset;
            }
        }
        (whole.flags, whole.alignment) = (whole.flags | part.flags, whole.alignment.max(part.alignment));
        if part.bytes.is_empty() && (whole.kind == constants::SHT_NOBITS || part.zeros > 0) {
            whole.zeros = offset + part.zeros - whole.bytes.len() as u64;
        } else {
            (whole.kind, whole.zeros) = (part.kind, 0);
            whole.bytes.resize(offset as usize, 0);
            whole.bytes.append(&mut part.bytes);
        }
        offset
    }

    fn add_got(&mut self) {
        for fixup in self.image.fixups.iter().filter(|fixup| fixup.kind.uses_got()) {
            self.got_offsets.entry(fixup.symbol).or_insert_with(|| {
                self.got.push(fixup.symbol);
                ADDRESS_SIZE * (self.got.len() as u64 - 1)
            });
        }
        if !self.got.is_empty() {
            let got = elf::Section::new(
                ".got",
                constants::SHT_PROGBITS,
                Section::ALLOCATED | Section::WRITABLE,
                ADDRESS_SIZE,
                0,
            );
            let start = self.append_section(elf::Section {
                bytes: vec![0; self.got.len() * ADDRESS_SIZE as usize],
                ..got
            });
            self.got_offsets.values_mut().for_each(|offset| *offset += start);
        }
    }

    /// The section's number in the file, and the address.
    fn locate_offset(&self, name: &str, offset: u64) -> (u16, u64) {
        self.by_name
            .get(name)
            .map_or((0, 0), |&index| (index as u16 + 1, self.sections[index].address.wrapping_add(offset)))
    }

    fn locate_part(&self, section: usize, offset: u64) -> (u16, u64) {
        self.locate_offset(
            &self.output_locations[section].0,
            self.output_locations[section].1.wrapping_add(offset),
        )
    }

    fn locate_symbol(&self, symbol: SymbolId, location: SymbolLocation) -> Option<(u16, u64)> {
        match location {
            SymbolLocation::Undefined => {
                Some(self.locate_reserved_symbol(self.image.module.symbol_name(symbol))?.0)
            }
            SymbolLocation::Absolute(value) => Some((constants::SHN_ABS.0, value)),
            SymbolLocation::Section(section, offset) => Some(self.locate_part(section, offset)),
            SymbolLocation::Common { .. } => Some(self.locate_offset(".bss", *self.commons.get(&symbol)?)),
        }
    }

    fn get_address(&self, symbol: SymbolId) -> Option<u64> {
        Some(self.locate_symbol(symbol, self.image.locate_symbol(symbol)?)?.1)
    }

    /// Whether the loader, and not this link, decides what the symbol is.
    fn is_preemptible(&self, symbol: SymbolId) -> bool {
        let entry = &self.image.module.symbols[symbol];
        let is_global = !entry.is_local() || entry.definition == Definition::Undefined;
        self.get_address(symbol).is_none() || is_global && self.get_visibility(symbol) == Visibility::Default
    }

    fn get_visibility(&self, symbol: SymbolId) -> Visibility {
        let entry = &self.image.module.symbols[symbol];
        let is_unstated =
            entry.definition == Definition::Undefined && entry.visibility == Visibility::Default;
        let reserved =
            is_unstated.then(|| self.locate_reserved_symbol(self.image.module.symbol_name(symbol)));
        reserved.flatten().map_or(entry.visibility, |(_, visibility)| visibility)
    }

    fn is_loaded(&self, fixup: &Fixup) -> bool {
        self.by_name
            .get(&self.output_locations[fixup.section].0)
            .is_some_and(|&index| self.sections[index].flags & Section::ALLOCATED != 0)
    }

    fn apply_fixups(&mut self) -> Result<(), Vec<Diagnostic>> {
        let mut errors = Vec::new();
        for fixup in self.image.fixups.clone() {
            errors.extend(
                self.apply_fixup(fixup).err().map(|message| Diagnostic::error(fixup.source, message)),
            );
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    fn apply_fixup(&mut self, fixup: Fixup) -> Result<(), String> {
        let name = Some(self.image.module.symbol_name(fixup.symbol)).filter(|name| !name.is_empty());
        let name = name.unwrap_or(".");
        let target = match fixup.kind {
            _ if !self.is_loaded(&fixup) => self.get_address(fixup.symbol).unwrap_or(0),
            Kind::Abs64 => return Ok(()),
            kind if kind.uses_got() => self.locate_offset(".got", self.got_offsets[&fixup.symbol]).1,
            kind if !kind.is_relative() => {
                return Err(format!(
                    "the address of `{name}` is not known before loading: use `@rel32@lo` and `@rel32@hi`"
                ));
            }
            _ => self.get_address(fixup.symbol).ok_or_else(|| {
                format!("`{name}` is not defined here, and a loadable object is linked with nothing else")
            })?,
        };
        let (section, fixup_address) = self.locate_part(fixup.section, fixup.offset.into());
        let value = target.wrapping_add_signed(fixup.addend).wrapping_sub(if fixup.kind.is_relative() {
            fixup_address
        } else {
            0
        });
        let Some(section) = self.sections.get_mut(usize::from(section).wrapping_sub(1)) else {
            return Ok(());
        };
        Ok(fixup
            .kind
            .apply(value as i64, &mut section.bytes[(fixup_address - section.address) as usize..])?)
    }

    fn build_tables(&self) -> Tables<'a> {
        let in_data =
            self.image.fixups.iter().filter(|fixup| fixup.kind == Kind::Abs64 && self.is_loaded(fixup));
        let in_data = in_data.map(|fixup| {
            (self.locate_part(fixup.section, fixup.offset.into()).1, fixup.symbol, fixup.addend)
        });
        let in_got = self
            .got
            .iter()
            .map(|&symbol| (self.locate_offset(".got", self.got_offsets[&symbol]).1, symbol, 0));
        let relocations =
            in_data.chain(in_got).map(|(address, symbol, addend)| match self.get_address(symbol) {
                Some(target) if !self.is_preemptible(symbol) => {
                    DynamicRelocation { address, symbol: None, addend: addend.wrapping_add_unsigned(target) }
                }
                _ => DynamicRelocation { address, symbol: self.image.module.symbols[symbol].name(), addend },
            });
        Tables::new(
            self.iter_symbols().filter(|symbol| symbol.binding != constants::STB_LOCAL).collect(),
            relocations.collect(),
            self.stated_tags.clone(),
            self.collect_initializer_tags(),
        )
    }

    /// The tags for the constructors and destructors.
    fn collect_initializer_tags(&self) -> Vec<(constants::DynamicTag, u64)> {
        let mut tags = Vec::new();
        for (name, address_tag, size_tag) in [
            (".init_array", constants::DT_INIT_ARRAY, constants::DT_INIT_ARRAYSZ),
            (".fini_array", constants::DT_FINI_ARRAY, constants::DT_FINI_ARRAYSZ),
        ] {
            if let Some(section) = self.by_name.get(name).map(|&index| &self.sections[index]) {
                tags.extend([(address_tag, section.address), (size_tag, section.size())]);
            }
        }
        for (name, tag) in [("_init", constants::DT_INIT), ("_fini", constants::DT_FINI)] {
            let address =
                self.image.module.symbols.find(name.as_bytes()).and_then(|symbol| self.get_address(symbol));
            tags.extend(address.map(|address| (tag, address)));
        }
        tags
    }

    /// Hidden symbols become local.
    fn iter_symbols(&self) -> impl Iterator<Item = elf::Symbol<'a>> {
        self.image.symbols.iter().map(|symbol| {
            let (section, value) = self.locate_symbol(symbol.id, symbol.location).unwrap_or_default();
            let visibility = self.get_visibility(symbol.id);
            let is_hidden = matches!(visibility, Visibility::Hidden | Visibility::Internal) && section != 0;
            elf::Symbol {
                section,
                value,
                visibility: visibility as u8,
                binding: if is_hidden { constants::STB_LOCAL } else { symbol.entry.binding },
                ..symbol.entry
            }
        })
    }

    fn list_all_symbols(&self) -> Vec<elf::Symbol<'a>> {
        let (section, value) = self.locate_offset(".dynamic", 0);
        let dynamic = elf::Symbol {
            name: b"_DYNAMIC",
            visibility: Visibility::Hidden as u8,
            section,
            value,
            ..elf::Symbol::default()
        };
        let mut symbols: Vec<_> =
            self.iter_symbols().filter(|symbol| symbol.name != dynamic.name).chain([dynamic]).collect();
        symbols.sort_by_key(|symbol| symbol.binding != constants::STB_LOCAL);
        symbols
    }
}
