//! The tables by which a loader finds symbols and relocates data.

use object::elf as constants;
use rustc_hash::FxHashMap;
use wavesmith_ir::Section;

use crate::dynamic_tags::{Tag, TagValue};
use crate::elf;
use crate::relocation::Kind;

const TAG_SIZE: u64 = 16;

pub(super) struct Tables<'a> {
    /// The undefined ones first, and then by their bucket in `.gnu.hash`.
    symbols: Vec<elf::Symbol<'a>>,
    undefined_count: usize,
    relocations: Vec<DynamicRelocation<'a>>,
    /// Their strings are at the end of `.dynstr`.
    stated_tags: Vec<Tag>,
    initializer_tags: Vec<(constants::DynamicTag, u64)>,
}

/// Without a symbol, the addend is an address in this object.
pub(super) struct DynamicRelocation<'a> {
    pub(super) address: u64,
    pub(super) symbol: Option<&'a [u8]>,
    pub(super) addend: i64,
}

impl<'a> Tables<'a> {
    pub(super) fn new(
        mut symbols: Vec<elf::Symbol<'a>>,
        mut relocations: Vec<DynamicRelocation<'a>>,
        stated_tags: Vec<Tag>,
        initializer_tags: Vec<(constants::DynamicTag, u64)>,
    ) -> Tables<'a> {
        let undefined = symbols.iter().filter(|symbol| symbol.section == 0).count();
        let buckets = count_gnu_buckets(symbols.len() - undefined);
        symbols.sort_by_cached_key(|symbol| {
            (symbol.section != 0).then(|| constants::gnu_hash(symbol.name) % buckets)
        });
        relocations.sort_by_key(|relocation| (relocation.symbol.is_some(), relocation.address));
        Tables { symbols, undefined_count: undefined, relocations, stated_tags, initializer_tags }
    }

    /// In the order of the file, and with their final sizes.
    pub(super) fn build_sections(&self) -> Vec<elf::Section> {
        let (symbols, mut strings) = elf::build_symbol_table(self.symbols.iter().copied());
        strings.extend(self.iter_tag_strings().flat_map(|string| string.iter().chain(&[0])));
        let tags = self
            .build_tags(|_| 0, strings.len() as u64)
            .into_iter()
            .flat_map(|(tag, value)| [tag.0 as u64, value])
            .flat_map(u64::to_le_bytes);
        let section = |name, kind, alignment, entry_size, bytes| elf::Section {
            bytes,
            ..elf::Section::new(name, kind, Section::ALLOCATED, alignment, entry_size)
        };
        let mut sections = vec![
            elf::Section {
                info: 1,
                ..section(".dynsym", constants::SHT_DYNSYM, 8, elf::SYMBOL_SIZE, symbols)
            },
            section(".gnu.hash", constants::SHT_GNU_HASH, 8, 0, self.build_gnu_hash_table()),
            section(".hash", constants::SHT_HASH, 4, 4, self.build_hash_table()),
            section(".dynstr", constants::SHT_STRTAB, 1, 0, strings),
            self.build_relocation_section(),
            elf::Section {
                flags: Section::ALLOCATED | Section::WRITABLE,
                ..section(".dynamic", constants::SHT_DYNAMIC, 8, TAG_SIZE, tags.collect())
            },
        ];
        sections.retain(|section| !section.bytes.is_empty());
        sections
    }

    /// Writes the tables again, now that every section has its address.
    pub(super) fn update_sections(&self, sections: &mut [elf::Section]) {
        let index_of = |sections: &[elf::Section], kind| {
            sections.iter().position(|section| section.kind == kind && section.flags != 0)
        };
        for table in self.build_sections() {
            let Some(index) = index_of(sections, table.kind) else { continue };
            let linked = match table.kind {
                constants::SHT_STRTAB => None,
                constants::SHT_DYNSYM | constants::SHT_DYNAMIC => index_of(sections, constants::SHT_STRTAB),
                _ => index_of(sections, constants::SHT_DYNSYM),
            };
            sections[index].link = linked.map_or(0, |linked| linked as u32 + 1);
            sections[index].bytes = table.bytes;
        }
        let section = |kind| index_of(sections, kind).map(|index| &sections[index]);
        let strings = section(constants::SHT_STRTAB).map_or(0, elf::Section::size);
        let tags = self.build_tags(|kind| section(kind).map_or(0, |section| section.address), strings);
        if let Some(dynamic) = index_of(sections, constants::SHT_DYNAMIC) {
            sections[dynamic].bytes = tags
                .into_iter()
                .flat_map(|(tag, value)| [tag.0 as u64, value])
                .flat_map(u64::to_le_bytes)
                .collect();
        }
    }

    fn build_tags(
        &self,
        address_of: impl Fn(constants::SectionType) -> u64,
        strings_size: u64,
    ) -> Vec<(constants::DynamicTag, u64)> {
        let mut offset =
            strings_size - self.iter_tag_strings().map(|string| string.len() as u64 + 1).sum::<u64>();
        let mut encode_value = |value: &TagValue| match value {
            TagValue::Number(number) => *number,
            TagValue::String(string) => {
                offset += string.len() as u64 + 1;
                offset - string.len() as u64 - 1
            }
        };
        let mut tags: Vec<_> =
            self.stated_tags.iter().map(|(tag, value)| (*tag, encode_value(value))).collect();
        if !self.relocations.is_empty() {
            tags.extend([
                (constants::DT_RELA, address_of(constants::SHT_RELA)),
                (constants::DT_RELASZ, self.relocations.len() as u64 * elf::RELOCATION_SIZE),
                (constants::DT_RELAENT, elf::RELOCATION_SIZE),
            ]);
        }
        let relative = self.relocations.iter().filter(|relocation| relocation.symbol.is_none()).count();
        tags.extend((relative > 0).then_some((constants::DT_RELACOUNT, relative as u64)));
        tags.extend([
            (constants::DT_SYMTAB, address_of(constants::SHT_DYNSYM)),
            (constants::DT_SYMENT, elf::SYMBOL_SIZE),
            (constants::DT_STRTAB, address_of(constants::SHT_STRTAB)),
            (constants::DT_STRSZ, strings_size),
            (constants::DT_GNU_HASH, address_of(constants::SHT_GNU_HASH)),
            (constants::DT_HASH, address_of(constants::SHT_HASH)),
        ]);
        tags.extend(self.initializer_tags.iter().chain(&[(constants::DT_NULL, 0)]));
        tags
    }

    fn iter_tag_strings(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.stated_tags
            .iter()
            .filter_map(|(_, value)| if let TagValue::String(string) = value { Some(string) } else { None })
    }

    fn build_relocation_section(&self) -> elf::Section {
        let mut section =
            elf::Section::new(".rela.dyn", constants::SHT_RELA, Section::ALLOCATED, 8, elf::RELOCATION_SIZE);
        let numbers: FxHashMap<&[u8], usize> =
            self.symbols.iter().map(|symbol| symbol.name).zip(1..).collect();
        for relocation in &self.relocations {
            match relocation.symbol.and_then(|name| numbers.get(name)) {
                Some(&symbol) => {
                    section.add_relocation(relocation.address, Kind::Abs64, symbol, relocation.addend)
                }
                None => section.add_relocation(relocation.address, Kind::Relative64, 0, relocation.addend),
            }
        }
        section
    }

    fn build_hash_table(&self) -> Vec<u8> {
        let count = self.symbols.len() as u32 + 1;
        let (mut buckets, mut chains) = (vec![0; count as usize], vec![0]);
        for (symbol, number) in self.symbols.iter().zip(1..) {
            chains.push(std::mem::replace(
                &mut buckets[(constants::hash(symbol.name) % count) as usize],
                number,
            ));
        }
        [count, count].into_iter().chain(buckets).chain(chains).flat_map(u32::to_le_bytes).collect()
    }

    fn build_gnu_hash_table(&self) -> Vec<u8> {
        const FILTER_BITS_PER_SYMBOL: usize = 12;
        const SECOND_BIT_SHIFT: u32 = 26;
        let hashes: Vec<u32> = self.symbols[self.undefined_count..]
            .iter()
            .map(|symbol| constants::gnu_hash(symbol.name))
            .collect();
        let (first, count) = (self.undefined_count as u32 + 1, count_gnu_buckets(hashes.len()));
        let filter_length = (hashes.len() * FILTER_BITS_PER_SYMBOL / 64 + 1).next_power_of_two();
        let (mut filter, mut buckets, mut chains) =
            (vec![0u64; filter_length], vec![0; count as usize], Vec::new());
        for bucket in hashes.chunk_by(|left, right| left % count == right % count) {
            buckets[(bucket[0] % count) as usize] = first + chains.len() as u32;
            for (index, &hash) in bucket.iter().enumerate() {
                filter[hash as usize / 64 % filter_length] |=
                    1 << (hash % 64) | 1 << ((hash >> SECOND_BIT_SHIFT) % 64);
                chains.push(hash & !1 | u32::from(index + 1 == bucket.len()));
            }
        }
        let header =
            [count, first, filter_length as u32, SECOND_BIT_SHIFT].into_iter().flat_map(u32::to_le_bytes);
        let tables = buckets.into_iter().chain(chains).flat_map(u32::to_le_bytes);
        header.chain(filter.into_iter().flat_map(u64::to_le_bytes)).chain(tables).collect()
    }
}

fn count_gnu_buckets(symbols: usize) -> u32 {
    (symbols as u32 / 4).max(1)
}
