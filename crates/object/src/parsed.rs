//! An ELF file's contents, checked so that the disassembler can trust every index and offset.

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use wavesmith_ir::Section as IrSection;
use wavesmith_isa::{Descriptor, Target, WaveSize};

use super::dynamic_tags::{self, Tag, TagValue};
use super::elf::VERSION_BIAS;
use super::note;
use super::relocatable::LDS_SECTION;
use super::relocation::Kind;

type Header = FileHeader64<LE>;

pub(super) struct Object<'a> {
    pub(super) target: Target,
    pub(super) code_object_version: u8,
    pub(super) is_linked: bool,
    /// The sections with the program's own code and data.
    pub(super) sections: Vec<Section<'a>>,
    pub(super) symbols: Vec<Symbol<'a>>,
    pub(super) metadata: Vec<rmpv::Value>,
    /// Those that no section or symbol implies.
    pub(super) dynamic_tags: Vec<Tag>,
    /// The numbers of the dynamic tags that cannot be written again.
    pub(super) unsupported_tags: Vec<i64>,
    /// What the loader requires and the linker omitted.
    pub(super) load_errors: Vec<String>,
}

pub(super) struct Section<'a> {
    pub(super) name: String,
    pub(super) kind: u32,
    pub(super) flags: u64,
    pub(super) entry_size: u64,
    pub(super) address: u64,
    pub(super) alignment: u64,
    pub(super) size: usize,
    /// Empty if it contains only zeros.
    pub(super) bytes: &'a [u8],
    /// Sorted by offset.
    pub(super) relocations: Vec<Relocation>,
    /// The symbol that names its COMDAT group.
    pub(super) group: Option<usize>,
}

pub(super) struct Symbol<'a> {
    pub(super) name: &'a [u8],
    pub(super) binding: elf::SymbolBind,
    pub(super) kind: elf::SymbolType,
    pub(super) visibility: u8,
    pub(super) location: SymbolLocation,
    pub(super) size: u64,
}

/// An index into the object's sections, and an offset there.
pub(super) type Position = (usize, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SymbolLocation {
    Undefined,
    Absolute(u64),
    At(Position),
    Common { alignment: u64, in_lds: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Relocation {
    pub(super) offset: usize,
    pub(super) kind: Kind,
    pub(super) target: Anchor,
    pub(super) addend: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Anchor {
    Symbol(usize),
    At(Position),
}

struct Parser<'a> {
    bytes: &'a [u8],
    table: SectionTable<'a, Header>,
    /// For each ELF section, its index among the object's sections.
    section_indices: Vec<Option<usize>>,
    by_name: rustc_hash::FxHashMap<&'a [u8], usize>,
    /// How many more bytes of names may be read. Entries can share one long name, so the file's size is no bound.
    name_budget: usize,
    object: Object<'a>,
}

fn format_parse_error(error: object::Error) -> String {
    format!("the code object is corrupt or truncated: {error}")
}

/// Fails if anything but zero padding follows the last part that the headers describe.
fn check_image_size(header: &Header, table: &SectionTable<Header>, bytes: &[u8]) -> Result<(), String> {
    let segments = header.program_headers(LE, bytes).map_err(format_parse_error)?;
    let header_tables = [
        (header.e_shoff(LE), size_of_val(table.iter().as_slice()) as u64),
        (header.e_phoff(LE), size_of_val(segments) as u64),
        (0, size_of::<Header>() as u64),
    ];
    let contents = table.iter().filter_map(|section| section.file_range(LE));
    let ranges = contents.chain(segments.iter().map(|segment| segment.file_range(LE))).chain(header_tables);
    let image_size = ranges.map(|(offset, size)| offset.saturating_add(size)).max().unwrap_or(0);
    let trailing = bytes.get(image_size as usize..).unwrap_or_default();
    match trailing.iter().all(|&byte| byte == 0) {
        true => Ok(()),
        false => Err(format!(
            "expected the end of the file after the ELF image of {image_size} bytes, found {} more bytes",
            trailing.len()
        )),
    }
}

impl<'a> Object<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Object<'a>, String> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err("this is neither a code object nor an offload bundle of code objects".to_owned());
        }
        let header = Header::parse(bytes).map_err(format_parse_error)?;
        if header.endian().is_err() || header.e_machine(LE) != elf::EM_AMDGPU {
            return Err("this ELF file is not for an AMD GPU".to_owned());
        }
        let code_object_version = header.e_ident.abi_version.saturating_add(VERSION_BIAS);
        if !(4..=6).contains(&code_object_version) {
            return Err(format!(
                "unsupported code object version: expected 4, 5 or 6, found {code_object_version}"
            ));
        }
        let target = Target::from_elf_flags(header.e_flags(LE).0)?;
        let is_linked = header.e_type(LE) != elf::ET_REL;
        let object = Object {
            target,
            code_object_version,
            is_linked,
            sections: Vec::new(),
            symbols: Vec::new(),
            metadata: Vec::new(),
            dynamic_tags: Vec::new(),
            unsupported_tags: Vec::new(),
            load_errors: Vec::new(),
        };
        let table = header.sections(LE, bytes).map_err(format_parse_error)?;
        check_image_size(header, &table, bytes)?;
        let mut parser = Parser {
            bytes,
            table,
            section_indices: Vec::new(),
            by_name: Default::default(),
            name_budget: 8 * bytes.len(),
            object,
        };
        parser.read_sections()?;
        parser.read_symbols()?;
        parser.read_relocations()?;
        parser.read_groups()?;
        parser.read_dynamic_tags()?;
        parser.object.rebase_code_pointers();
        parser.object.infer_wave_size();
        Ok(parser.object)
    }

    /// The position of an address in a linked object. A section's end counts only where no other starts.
    pub(super) fn find_position(&self, address: u64) -> Option<Position> {
        let index = self.sections.partition_point(|section| section.address <= address).checked_sub(1)?;
        let offset = usize::try_from(address - self.sections[index].address).ok()?;
        (offset <= self.sections[index].size).then_some((index, offset))
    }

    /// The bytes of the kernel descriptor that `symbol` names, if it names one.
    pub(super) fn get_descriptor(&self, symbol: &Symbol) -> Option<(Position, &'a [u8; Descriptor::SIZE])> {
        let SymbolLocation::At(position @ (section, offset)) = symbol.location else { return None };
        let section = &self.sections[section];
        let is_descriptor = symbol.name.ends_with(b".kd") && section.flags & IrSection::EXECUTABLE == 0;
        Some((position, section.bytes.get(offset..)?.first_chunk().filter(|_| is_descriptor)?))
    }

    /// `None` for a symbol that is in no section.
    pub(super) fn resolve_anchor(&self, anchor: Anchor) -> Option<Position> {
        match anchor {
            Anchor::At(position) => Some(position),
            Anchor::Symbol(symbol) if let SymbolLocation::At(position) = self.symbols[symbol].location => {
                Some(position)
            }
            Anchor::Symbol(_) => None,
        }
    }

    pub(super) fn find_relocation(&self, (section, offset): Position) -> Option<Relocation> {
        let relocations = &self.sections[section].relocations;
        Some(relocations[relocations.binary_search_by_key(&offset, |relocation| relocation.offset).ok()?])
    }

    /// The position `distance` bytes into the code that `anchor` is the section symbol of. An assembler names
    /// a local label in this way, which is wrong once the code before the label changes size.
    pub(super) fn locate_in_code(&self, anchor: Anchor, distance: i64) -> Option<Position> {
        let Anchor::At((index, start)) = anchor else { return None };
        let (section, offset) = (&self.sections[index], start.checked_add_signed(distance as isize)?);
        (section.flags & IrSection::EXECUTABLE != 0 && offset <= section.size && offset.is_multiple_of(4))
            .then_some((index, offset))
    }

    /// Makes each pointer from data into code name its target with no addend.
    fn rebase_code_pointers(&mut self) {
        let functions = self.symbols.iter().filter(|symbol| symbol.kind == elf::STT_FUNC);
        let entries: rustc_hash::FxHashSet<Position> = functions
            .filter_map(
                |symbol| if let SymbolLocation::At(entry) = symbol.location { Some(entry) } else { None },
            )
            .collect();
        for index in 0..self.sections.len() {
            let mut relocations = std::mem::take(&mut self.sections[index].relocations);
            for relocation in
                relocations.iter_mut().filter(|_| self.sections[index].flags & IrSection::EXECUTABLE == 0)
            {
                // The addend of a relative value may also contain the distance to the start of its table.
                let target = self.locate_in_code(relocation.target, relocation.addend);
                if let Some(target) =
                    target.filter(|target| !relocation.kind.is_relative() || entries.contains(target))
                {
                    (relocation.target, relocation.addend) = (Anchor::At(target), 0);
                }
            }
            self.sections[index].relocations = relocations;
        }
    }

    fn infer_wave_size(&mut self) {
        let first = self.symbols.iter().find_map(|symbol| self.get_descriptor(symbol));
        let wave = first.map(|(_, bytes)| Descriptor::decode(bytes, self.target).wave(self.target));
        if wave == Some(WaveSize::Wave64) {
            self.target = self.target.with_wave(WaveSize::Wave64).unwrap_or(self.target);
        }
    }
}

impl<'a> Parser<'a> {
    fn read_sections(&mut self) -> Result<(), String> {
        const MAX_ALIGNMENT: u64 = 1 << 24;
        let mut sections = Vec::new();
        let mut total = 0;
        for (index, header) in self.table.enumerate() {
            let (kind, flags) = (header.sh_type(LE), header.sh_flags(LE).0);
            let is_own = matches!(
                kind,
                elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY
            );
            if kind != elf::SHT_NOTE && (!is_own || flags & IrSection::ALLOCATED == 0) {
                continue;
            }
            let name =
                self.charge_name_budget(self.table.section_name(LE, header).map_err(format_parse_error)?)?;
            let bytes = header.data(LE, self.bytes).map_err(format_parse_error)?;
            total += bytes.len();
            let (size, alignment) = (header.sh_size(LE), header.sh_addralign(LE).max(1));
            if total > self.bytes.len()
                || size > u32::MAX.into()
                || !alignment.is_power_of_two()
                || alignment > MAX_ALIGNMENT
            {
                return Err(format!(
                    "the section `{}` has an impossible size or alignment",
                    name.escape_ascii()
                ));
            }
            if kind == elf::SHT_NOTE {
                self.read_notes(header)?;
            } else if name != b".relro_padding" {
                let (name, address) = (String::from_utf8_lossy(name).into_owned(), header.sh_addr(LE));
                let (entry_size, size, relocations) = (header.sh_entsize(LE), size as usize, Vec::new());
                sections.push((
                    index.0,
                    Section {
                        name,
                        kind: kind.0,
                        flags,
                        entry_size,
                        address,
                        alignment,
                        size,
                        bytes,
                        relocations,
                        group: None,
                    },
                ));
            }
        }
        if sections.is_empty() {
            return Err("the code object has no section of code or data".to_owned());
        }
        sections.sort_by_key(|(_, section)| (section.address, section.size > 0 && self.object.is_linked));
        self.section_indices = vec![None; self.table.len()];
        for (index, section) in sections {
            self.section_indices[index] = Some(self.object.sections.len());
            self.object.sections.push(section);
        }
        Ok(())
    }

    fn charge_name_budget(&mut self, name: &'a [u8]) -> Result<&'a [u8], String> {
        self.name_budget = self
            .name_budget
            .checked_sub(name.len())
            .ok_or("the code object is corrupt: its names overlap")?;
        Ok(name)
    }

    fn read_notes(&mut self, header: &elf::SectionHeader64<LE>) -> Result<(), String> {
        const MAX_DEPTH: usize = 128;
        let Some(mut notes) = header.notes(LE, self.bytes).map_err(format_parse_error)? else {
            return Ok(());
        };
        while let Some(note) = notes.next().map_err(format_parse_error)? {
            if note.name() == note::OWNER && note.n_type(LE).0 == note::METADATA {
                let document = rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_DEPTH);
                self.object
                    .metadata
                    .push(document.map_err(|error| format!("the metadata is corrupt: {error}"))?);
            }
        }
        Ok(())
    }

    fn read_symbols(&mut self) -> Result<(), String> {
        let mut table = self.table.symbols(LE, self.bytes, elf::SHT_SYMTAB).map_err(format_parse_error)?;
        if table.is_empty() {
            table = self.table.symbols(LE, self.bytes, elf::SHT_DYNSYM).map_err(format_parse_error)?;
        }
        for symbol in
            table.iter().filter(|symbol| !matches!(symbol.st_type(), elf::STT_SECTION | elf::STT_FILE))
        {
            let name = self.charge_name_budget(table.symbol_name(LE, symbol).map_err(format_parse_error)?)?;
            let Some(location) = self.locate_symbol(symbol).filter(|_| !name.is_empty()) else { continue };
            self.by_name.insert(name, self.object.symbols.len());
            let (binding, kind, visibility) = (symbol.st_bind(), symbol.st_type(), symbol.st_visibility().0);
            let is_supported = matches!(binding, elf::STB_LOCAL | elf::STB_GLOBAL | elf::STB_WEAK)
                && matches!(kind, elf::STT_NOTYPE | elf::STT_OBJECT | elf::STT_FUNC | elf::STT_COMMON);
            if !is_supported {
                let (name, binding, kind) = (name.escape_ascii(), binding.0, kind.0);
                return Err(format!(
                    "unsupported ELF binding {binding} or type {kind} of the symbol `{name}`"
                ));
            }
            self.object.symbols.push(Symbol {
                name,
                binding,
                kind,
                visibility,
                location,
                size: symbol.st_size(LE),
            });
        }
        Ok(())
    }

    /// `None` for a symbol outside the sections that are kept.
    fn locate_symbol(&self, symbol: &elf::Sym64<LE>) -> Option<SymbolLocation> {
        let value = symbol.st_value(LE);
        Some(match symbol.st_shndx(LE) {
            elf::SHN_UNDEF => SymbolLocation::Undefined,
            elf::SHN_ABS => SymbolLocation::Absolute(value),
            elf::SHN_COMMON => SymbolLocation::Common { alignment: value, in_lds: false },
            elf::SymbolSection(LDS_SECTION) => SymbolLocation::Common { alignment: value, in_lds: true },
            elf::SymbolSection(number) => {
                let index = (*self.section_indices.get(usize::from(number))?)?;
                let section = &self.object.sections[index];
                let offset =
                    value.checked_sub(section.address).filter(|&offset| offset <= section.size as u64)?;
                SymbolLocation::At((index, offset as usize))
            }
        })
    }

    fn read_relocations(&mut self) -> Result<(), String> {
        let mut total = 0;
        for header in self.table.iter() {
            if matches!(header.sh_type(LE), elf::SHT_REL | elf::SHT_RELR | elf::SHT_CREL) {
                let kind = header.sh_type(LE).0;
                return Err(format!("unsupported relocation section of type {kind:#x}; expected SHT_RELA"));
            }
            let Some((entries, link)) = header.rela(LE, self.bytes).map_err(format_parse_error)? else {
                continue;
            };
            let section = self.section_indices.get(header.sh_info(LE) as usize).copied().flatten();
            let is_applied = if self.object.is_linked {
                header.sh_flags(LE).0 & IrSection::ALLOCATED != 0
            } else {
                section.is_some()
            };
            if !is_applied {
                continue;
            }
            total += size_of_val(entries);
            if total > self.bytes.len() {
                return Err("the code object is corrupt: its relocations overlap".to_owned());
            }
            let symbols = self.get_linked_symbols(link)?;
            for entry in entries.iter().filter(|entry| entry.r_type(LE, false).0 != 0) {
                let (section, relocation) =
                    self.parse_relocation(entry, section, &symbols).ok_or_else(|| {
                        format!(
                            "the relocation of type {} at {:#x} is corrupt or not supported",
                            entry.r_type(LE, false).0,
                            entry.r_offset.get(LE)
                        )
                    })?;
                self.object.sections[section].relocations.push(relocation);
            }
        }
        self.object
            .sections
            .iter_mut()
            .for_each(|section| section.relocations.sort_by_key(|relocation| relocation.offset));
        Ok(())
    }

    fn read_groups(&mut self) -> Result<(), String> {
        let mut member_count = 0;
        for header in self.table.iter() {
            let Some((flags, members)) = header.group(LE, self.bytes).map_err(format_parse_error)? else {
                continue;
            };
            member_count += members.len();
            let symbols = self.get_linked_symbols(header.link(LE))?;
            let signature =
                symbols.symbol(SymbolIndex(header.sh_info(LE) as usize)).map_err(format_parse_error)?;
            let name =
                self.charge_name_budget(symbols.symbol_name(LE, signature).map_err(format_parse_error)?)?;
            if flags != elf::GRP_COMDAT || name.is_empty() || member_count > self.table.len() {
                return Err(format!(
                    "unsupported section group `{}`; expected a named COMDAT group",
                    name.escape_ascii()
                ));
            }
            // A signature that labels nothing is a local symbol of the group's own section.
            let symbol = *self.by_name.entry(name).or_insert_with(|| {
                let (binding, kind) = (elf::STB_LOCAL, elf::STT_NOTYPE);
                self.object.symbols.push(Symbol {
                    name,
                    binding,
                    kind,
                    visibility: 0,
                    location: SymbolLocation::Undefined,
                    size: 0,
                });
                self.object.symbols.len() - 1
            });
            for index in
                members.iter().filter_map(|member| *self.section_indices.get(member.get(LE) as usize)?)
            {
                self.object.sections[index].group = Some(symbol);
            }
        }
        Ok(())
    }

    fn read_dynamic_tags(&mut self) -> Result<(), String> {
        let Some(header) = self.table.iter().find(|header| header.sh_type(LE) == elf::SHT_DYNAMIC) else {
            return Ok(());
        };
        let Some((entries, link)) = header.dynamic(LE, self.bytes).map_err(format_parse_error)? else {
            return Ok(());
        };
        let strings = self.table.strings(LE, self.bytes, link).map_err(format_parse_error)?;
        for entry in entries.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL) {
            let tag = entry.d_tag(LE);
            if dynamic_tags::has_string_value(tag) {
                let string =
                    self.charge_name_budget(entry.string(LE, strings).map_err(format_parse_error)?)?;
                self.object.dynamic_tags.push((tag, TagValue::String(string.to_vec())));
            } else if dynamic_tags::has_flags_value(tag) {
                self.object.dynamic_tags.push((tag, TagValue::Number(entry.d_val(LE))));
            } else if !dynamic_tags::is_derived(tag) {
                self.object.unsupported_tags.push(tag.0);
            }
        }
        for (array, tag) in [("init_array", elf::DT_INIT_ARRAY), ("fini_array", elf::DT_FINI_ARRAY)] {
            let has_section =
                self.object.sections.iter().any(|section| section.name.strip_prefix('.') == Some(array));
            if has_section && entries.iter().all(|entry| entry.d_tag(LE) != tag) {
                self.object.load_errors.push(format!("the section `.{array}` has no dynamic tag"));
            }
            for name in ["start", "end"].map(|bound| format!("__{array}_{bound}")) {
                if self
                    .by_name
                    .get(name.as_bytes())
                    .is_some_and(|&index| self.object.symbols[index].location == SymbolLocation::Undefined)
                {
                    self.object
                        .load_errors
                        .push(format!("the symbol `{name}` is undefined, and no loader defines it"));
                }
            }
        }
        Ok(())
    }

    fn get_linked_symbols(&self, link: SectionIndex) -> Result<SymbolTable<'a, Header>, String> {
        if link.0 == 0 {
            Ok(SymbolTable::default())
        } else {
            self.table.symbol_table_by_index(LE, self.bytes, link).map_err(format_parse_error)
        }
    }

    fn parse_relocation(
        &self,
        entry: &elf::Rela64<LE>,
        section: Option<usize>,
        symbols: &SymbolTable<'a, Header>,
    ) -> Option<(usize, Relocation)> {
        let (kind, at, addend) =
            (Kind::from_number(entry.r_type(LE, false).0)?, entry.r_offset.get(LE), entry.r_addend.get(LE));
        let (section, offset) = if self.object.is_linked {
            self.object.find_position(at)?
        } else {
            (section?, usize::try_from(at).ok()?)
        };
        self.object.sections[section].bytes.get(offset..)?.get(..kind.size())?;
        if kind == Kind::Relative64 {
            let target = Anchor::At(self.object.find_position(addend as u64)?);
            return Some((section, Relocation { offset, kind: Kind::Abs64, target, addend: 0 }));
        }
        let symbol = symbols.symbol(SymbolIndex(entry.r_sym(LE, false) as usize)).ok()?;
        let target = match self.locate_symbol(symbol)? {
            SymbolLocation::At(position) if symbol.st_type() == elf::STT_SECTION => Anchor::At(position),
            _ => Anchor::Symbol(*self.by_name.get(symbols.symbol_name(LE, symbol).ok()?)?),
        };
        Some((section, Relocation { offset, kind, target, addend }))
    }
}
