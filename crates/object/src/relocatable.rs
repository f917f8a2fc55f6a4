//! Writes an image as a `.o`, with its fixups as relocations.

use object::elf as constants;
use rustc_hash::FxHashMap;
use wavesmith_ir::{Section, SymbolId};

use super::elf;
use super::image::{Fixup, Image, Symbol, SymbolLocation};

/// `SHN_AMDGPU_LDS`.
pub(super) const LDS_SECTION: u16 = 0xff00;

pub(super) fn write(mut image: Image) -> Vec<u8> {
    // A group's section must come before its members.
    let mut groups: Vec<SymbolId> = image.groups.iter().flatten().copied().collect();
    groups.sort_unstable();
    groups.dedup();
    let number_of = |section: usize| (groups.len() + section + 1) as u32;
    let symbols = SymbolTable::from_image(&image, number_of);
    let relocated = image.fixups.chunk_by(|left, right| left.section == right.section);
    let symbol_table = number_of(image.sections.len() + relocated.clone().count());

    let mut relocations = Vec::new();
    for fixups in relocated {
        let (target, group) = (&image.sections[fixups[0].section], image.groups[fixups[0].section]);
        let flags = constants::SHF_INFO_LINK.0 | target.flags & Section::GROUPED;
        let mut section = elf::Section::new(
            &format!(".rela{}", target.name),
            constants::SHT_RELA,
            flags,
            8,
            elf::RELOCATION_SIZE,
        );
        (section.link, section.info) = (symbol_table, number_of(fixups[0].section));
        for fixup in fixups {
            let (symbol, offset) = symbols.get_target(fixup, &image);
            section.add_relocation(
                fixup.offset.into(),
                fixup.kind,
                symbol,
                fixup.addend.wrapping_add_unsigned(offset),
            );
        }
        relocations.push(section);
        image.groups.push(group);
    }
    let group_section = |group: &SymbolId| elf::Section {
        link: symbol_table,
        info: symbols.numbers[group] as u32,
        bytes: constants::GRP_COMDAT.0.to_le_bytes().into(),
        ..elf::Section::new(".group", constants::SHT_GROUP, 0, 4, 4)
    };
    let mut sections: Vec<elf::Section> = groups.iter().map(group_section).collect();
    for (member, group) in image.groups.iter().enumerate() {
        if let Some(group) = group.and_then(|group| groups.binary_search(&group).ok()) {
            sections[group].bytes.extend(number_of(member).to_le_bytes());
        }
    }
    sections.extend(image.sections.into_iter().chain(relocations));
    elf::add_symbols(&symbols.entries, &mut sections);
    elf::write_file(image.identity, &[], sections)
}

struct SymbolTable<'a> {
    entries: Vec<elf::Symbol<'a>>,
    /// As the file numbers them, from 1.
    numbers: FxHashMap<SymbolId, usize>,
    section_numbers: FxHashMap<usize, usize>,
}

impl<'a> SymbolTable<'a> {
    fn from_image(image: &Image<'a>, number_of: impl Fn(usize) -> u32) -> SymbolTable<'a> {
        let mut table = SymbolTable {
            entries: Vec::new(),
            numbers: FxHashMap::default(),
            section_numbers: FxHashMap::default(),
        };
        for (section, _) in image.fixups.iter().filter_map(|fixup| locate_local_label(fixup, image)) {
            table.section_numbers.entry(section).or_insert_with(|| {
                let section = number_of(section) as u16;
                table.entries.push(elf::Symbol {
                    kind: constants::STT_SECTION,
                    section,
                    ..elf::Symbol::default()
                });
                table.entries.len()
            });
        }
        let (local, global): (Vec<&Symbol>, Vec<_>) =
            image.symbols.iter().partition(|symbol| symbol.entry.binding == constants::STB_LOCAL);
        for symbol in local.into_iter().chain(global) {
            let (section, value) = match symbol.location {
                SymbolLocation::Undefined => (0, 0),
                SymbolLocation::Absolute(value) => (constants::SHN_ABS.0, value),
                SymbolLocation::Section(section, offset) => (number_of(section) as u16, offset),
                SymbolLocation::Common { alignment, in_lds } => {
                    (if in_lds { LDS_SECTION } else { constants::SHN_COMMON.0 }, alignment.into())
                }
            };
            table.entries.push(elf::Symbol { section, value, ..symbol.entry });
            table.numbers.insert(symbol.id, table.entries.len());
        }
        table
    }

    /// A symbol's number, and an offset from it.
    fn get_target(&self, fixup: &Fixup, image: &Image) -> (usize, u64) {
        match locate_local_label(fixup, image) {
            Some((section, offset)) => (self.section_numbers[&section], offset),
            None => (self.numbers[&fixup.symbol], 0),
        }
    }
}

/// A local label is named by its section and its offset there.
fn locate_local_label(fixup: &Fixup, image: &Image) -> Option<(usize, u64)> {
    match image.locate_symbol(fixup.symbol)? {
        SymbolLocation::Section(section, offset)
            if !fixup.kind.uses_got() && image.module.symbols[fixup.symbol].is_local() =>
        {
            Some((section, offset))
        }
        _ => None,
    }
}
