//! Serializes sections, symbols and segments as an ELF file.

use object::elf::{self, FileHeader64, Ident, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64, bytes_of};
use wavesmith_isa::Target;

use super::relocation::Kind;

pub(super) const HEADER_SIZE: u64 = size_of::<FileHeader64<LE>>() as u64;
pub(super) const SEGMENT_SIZE: u64 = size_of::<ProgramHeader64<LE>>() as u64;
pub(super) const SYMBOL_SIZE: u64 = size_of::<Sym64<LE>>() as u64;
pub(super) const RELOCATION_SIZE: u64 = size_of::<Rela64<LE>>() as u64;

/// `ELFOSABI_AMDGPU_HSA`.
const HSA: elf::OsAbi = elf::OsAbi(64);
/// A header's ABI version is its code object version minus this.
pub(super) const VERSION_BIAS: u8 = 2;

#[derive(Clone, Default)]
pub(super) struct Section {
    pub(super) name: String,
    pub(super) kind: elf::SectionType,
    pub(super) flags: u64,
    pub(super) alignment: u64,
    pub(super) entry_size: u64,
    pub(super) link: u32,
    pub(super) info: u32,
    pub(super) address: u64,
    /// Zero to place it after the preceding sections.
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
    /// The size of a section that has no bytes in the file.
    pub(super) zeros: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Symbol<'a> {
    pub(super) name: &'a [u8],
    pub(super) binding: elf::SymbolBind,
    pub(super) kind: elf::SymbolType,
    pub(super) visibility: u8,
    pub(super) section: u16,
    pub(super) value: u64,
    pub(super) size: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    pub(super) kind: elf::ProgramType,
    pub(super) flags: u32,
    pub(super) offset: u64,
    pub(super) address: u64,
    pub(super) file_size: u64,
    pub(super) memory_size: u64,
    pub(super) alignment: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub(super) target: Target,
    pub(super) code_object_version: u8,
}

impl Section {
    pub(super) fn new(
        name: &str,
        kind: elf::SectionType,
        flags: u64,
        alignment: u64,
        entry_size: u64,
    ) -> Section {
        Section { name: name.to_owned(), kind, flags, alignment, entry_size, ..Section::default() }
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.zeros
    }

    pub(super) fn add_relocation(&mut self, offset: u64, kind: Kind, symbol: usize, addend: i64) {
        let r_info = Rela64::r_info(LE, false, symbol as u32, elf::RelocationType(kind as u32));
        self.bytes.extend_from_slice(bytes_of(&Rela64 {
            r_offset: U64::new(LE, offset),
            r_info,
            r_addend: I64::new(LE, addend),
        }));
    }
}

/// A symbol table, after its null entry, and its strings.
pub(super) fn build_symbol_table<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> (Vec<u8>, Vec<u8>) {
    let (mut table, mut strings) = (vec![0; SYMBOL_SIZE as usize], vec![0]);
    for symbol in symbols {
        table.extend_from_slice(bytes_of(&Sym64 {
            st_name: U32::new(LE, add_string(symbol.name, &mut strings)),
            st_info: elf::SymbolInfo::new(symbol.binding, symbol.kind),
            st_other: elf::SymbolOther(symbol.visibility),
            st_shndx: U16::new(LE, elf::SymbolSection(symbol.section)),
            st_value: U64::new(LE, symbol.value),
            st_size: U64::new(LE, symbol.size),
        }));
    }
    (table, strings)
}

fn add_string(name: &[u8], strings: &mut Vec<u8>) -> u32 {
    if name.is_empty() {
        return 0;
    }
    strings.extend(name.iter().chain(&[0]));
    (strings.len() - name.len() - 1) as u32
}

/// Adds `.symtab` and `.strtab`. The local symbols come first in `symbols`.
pub(super) fn add_symbols(symbols: &[Symbol], sections: &mut Vec<Section>) {
    let (bytes, strings) = build_symbol_table(symbols.iter().copied());
    let info = symbols.iter().take_while(|symbol| symbol.binding == elf::STB_LOCAL).count() as u32 + 1;
    let link = sections.len() as u32 + 2;
    sections.push(Section {
        bytes,
        link,
        info,
        ..Section::new(".symtab", elf::SHT_SYMTAB, 0, 8, SYMBOL_SIZE)
    });
    sections.push(Section { bytes: strings, ..Section::new(".strtab", elf::SHT_STRTAB, 0, 1, 0) });
}

/// A file with segments is a loadable one. In the file, `sections` are numbered from 1.
pub(super) fn write_file(identity: Identity, segments: &[Segment], mut sections: Vec<Section>) -> Vec<u8> {
    sections.push(Section::new(".shstrtab", elf::SHT_STRTAB, 0, 1, 0));
    let mut strings = vec![0];
    let names: Vec<u32> =
        sections.iter().map(|section| add_string(section.name.as_bytes(), &mut strings)).collect();
    sections.last_mut().expect("it was just added").bytes = strings;

    let mut end = HEADER_SIZE + SEGMENT_SIZE * segments.len() as u64;
    for section in &mut sections {
        if section.offset == 0 {
            section.offset = end.next_multiple_of(section.alignment.clamp(1, 4096));
        }
        if section.kind != elf::SHT_NOBITS {
            end = end.max(section.offset + section.bytes.len() as u64);
        }
    }
    let headers = end.next_multiple_of(8);
    let mut out =
        Vec::with_capacity(headers as usize + (sections.len() + 1) * size_of::<SectionHeader64<LE>>());
    out.extend_from_slice(bytes_of(&build_file_header(
        identity,
        segments.len() as u16,
        sections.len() as u16 + 1,
        headers,
    )));
    segments.iter().for_each(|segment| out.extend_from_slice(bytes_of(&build_program_header(segment))));
    for section in sections.iter().filter(|section| !section.bytes.is_empty()) {
        out.resize(section.offset as usize, 0);
        out.extend_from_slice(&section.bytes);
    }
    out.resize(headers as usize + size_of::<SectionHeader64<LE>>(), 0);
    sections
        .iter()
        .zip(names)
        .for_each(|(section, name)| out.extend_from_slice(bytes_of(&build_section_header(section, name))));
    out
}

fn build_file_header(
    identity: Identity,
    segments: u16,
    sections: u16,
    section_headers: u64,
) -> FileHeader64<LE> {
    let is_loadable = segments > 0;
    FileHeader64 {
        e_ident: Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: HSA,
            abi_version: identity.code_object_version - VERSION_BIAS,
            padding: [0; 7],
        },
        e_type: U16::new(LE, if is_loadable { elf::ET_DYN } else { elf::ET_REL }),
        e_machine: U16::new(LE, elf::EM_AMDGPU),
        e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
        e_entry: U64::new(LE, 0),
        e_phoff: U64::new(LE, if is_loadable { HEADER_SIZE } else { 0 }),
        e_shoff: U64::new(LE, section_headers),
        e_flags: U32::new(LE, elf::FileFlags(identity.target.elf_flags())),
        e_ehsize: U16::new(LE, HEADER_SIZE as u16),
        e_phentsize: U16::new(LE, if is_loadable { SEGMENT_SIZE as u16 } else { 0 }),
        e_phnum: U16::new(LE, segments),
        e_shentsize: U16::new(LE, size_of::<SectionHeader64<LE>>() as u16),
        e_shnum: U16::new(LE, sections),
        e_shstrndx: U16::new(LE, elf::SymbolSection(sections - 1)),
    }
}

fn build_program_header(segment: &Segment) -> ProgramHeader64<LE> {
    ProgramHeader64 {
        p_type: U32::new(LE, segment.kind),
        p_flags: U32::new(LE, elf::ProgramFlags(segment.flags)),
        p_offset: U64::new(LE, segment.offset),
        p_vaddr: U64::new(LE, segment.address),
        p_paddr: U64::new(LE, segment.address),
        p_filesz: U64::new(LE, segment.file_size),
        p_memsz: U64::new(LE, segment.memory_size),
        p_align: U64::new(LE, segment.alignment),
    }
}

fn build_section_header(section: &Section, name: u32) -> SectionHeader64<LE> {
    SectionHeader64 {
        sh_name: U32::new(LE, name),
        sh_type: U32::new(LE, section.kind),
        sh_flags: U64::new(LE, elf::SectionFlags(section.flags)),
        sh_addr: U64::new(LE, section.address),
        sh_offset: U64::new(LE, section.offset),
        sh_size: U64::new(LE, section.size()),
        sh_link: U32::new(LE, section.link),
        sh_info: U32::new(LE, section.info),
        sh_addralign: U64::new(LE, section.alignment),
        sh_entsize: U64::new(LE, section.entry_size),
    }
}
