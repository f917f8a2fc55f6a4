//! The sections of a code object that its disassembly omits: copies those that do not depend on the code's
//! addresses, and finds the others, so that none is dropped silently.

use std::collections::BTreeSet;
use std::io::Write;

use md5::{Digest, Md5};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use wavesmith_ir::Section;

use super::{Linkage, note};
use crate::bundle::format_list;
use wavesmith_asm::{write_data, write_symbol_name};

/// `SHT_LLVM_ADDRSIG` only permits an optimization of the linker, so omitting it changes no meaning.
const ADDRESS_SIGNIFICANCE_TABLE: u32 = 0x6fff_4c03;
/// `SHF_MERGE` and `SHF_STRINGS`, with `SHF_GNU_RETAIN` and `SHF_EXCLUDE`.
const COPYABLE_FLAGS: u64 = 0x8020_0030;
const BUILD_ID_SECTION: &[u8] = b".note.gnu.build-id";
/// The ID follows the note's header and its owner, `GNU`.
const BUILD_ID_OFFSET: usize = 16;

/// The section table of a code object that has been read without errors.
pub struct ExtraSections<'a> {
    bytes: &'a [u8],
    table: SectionTable<'a, FileHeader64<LE>>,
    /// The kind of the object.
    pub linkage: Linkage,
}

impl<'a> ExtraSections<'a> {
    /// `None` unless `bytes` are an ELF file.
    pub fn parse(bytes: &'a [u8]) -> Option<ExtraSections<'a>> {
        let header = FileHeader64::<LE>::parse(bytes).ok()?;
        let linkage = if header.e_type(LE) == elf::ET_REL { Linkage::Relocatable } else { Linkage::Loadable };
        Some(ExtraSections { bytes, table: header.sections(LE, bytes).ok()?, linkage })
    }

    /// Appends to the module's text `out` each section of notes, and each section that is not loaded, unless it has
    /// relocations, symbols or debug information. If the code `is_changed`, the build ID changes with it.
    pub fn write_copies(&self, is_changed: bool, out: &mut Vec<u8>) {
        let relocation_tables = self.table.iter().filter(|header| header.sh_type(LE) == elf::SHT_RELA);
        let mut addressed = BTreeSet::from_iter(relocation_tables.map(|header| header.sh_info(LE) as usize));
        let symbols = self.table.symbols(LE, self.bytes, elf::SHT_SYMTAB).unwrap_or_default();
        let named_symbols = symbols.iter().filter(|symbol| symbol.st_type() != elf::STT_SECTION);
        addressed.extend(named_symbols.map(|symbol| usize::from(symbol.st_shndx(LE).0)));
        let mut byte_budget = self.bytes.len();
        for (index, header) in self.table.enumerate() {
            let (name, flags) = (self.get_name(header), header.sh_flags(LE).0);
            let (kind, copyable_flags) = match header.sh_type(LE) {
                elf::SHT_PROGBITS => ("progbits", COPYABLE_FLAGS),
                elf::SHT_NOTE if !header.data(LE, self.bytes).is_ok_and(contains_metadata) => {
                    ("note", COPYABLE_FLAGS | Section::ALLOCATED)
                }
                _ => continue,
            };
            let is_debug = [&b".debug"[..], b".zdebug", b".gdb_index", b".gnu_debug"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
            let is_printable_name =
                name.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte));
            if flags & !copyable_flags != 0 || is_debug || !is_printable_name || addressed.contains(&index.0)
            {
                continue;
            }
            // Sections can overlap, so the file's size bounds their sum only if it is enforced.
            let Some(data) =
                header.data(LE, self.bytes).ok().filter(|data| data.len() + name.len() <= byte_budget)
            else {
                continue;
            };
            byte_budget -= data.len() + name.len();
            let mut data = data.to_vec();
            if is_changed && name == BUILD_ID_SECTION {
                let id = data.iter_mut().skip(BUILD_ID_OFFSET);
                id.zip(Md5::digest(&out[..])).for_each(|(byte, digest_byte)| *byte ^= digest_byte);
            }
            let letters = Section::FLAG_LETTERS.iter().filter(|(_, flag)| flags & flag != 0);
            let letters = String::from_iter(letters.map(|&(letter, _)| char::from(letter)));
            let entry_size =
                (flags & Section::MERGED != 0).then(|| format!(",{}", header.sh_entsize(LE).max(1)));
            let (entry_size, alignment) = (entry_size.unwrap_or_default(), header.sh_addralign(LE).max(1));
            out.extend(b"\n.section ");
            write_symbol_name(name, out);
            writeln!(out, ",\"{letters}\",@{kind}{entry_size}\n.balign {alignment}")
                .expect("writing to a vector cannot fail");
            write_data(&data, b"\n", out);
        }
    }

    /// Lists the sections and notes that `rewritten` lacks, if there are any.
    pub fn list_missing_from(&self, rewritten: &ExtraSections) -> Option<String> {
        let missing = Vec::from_iter(
            self.list_contents(|_| true).difference(&rewritten.list_contents(|_| true)).cloned(),
        );
        (!missing.is_empty()).then(|| format_list(missing))
    }

    /// Lists the sections and notes that the disassembly lacks, apart from those that only identify the build.
    pub fn list_missing_from_text(&self) -> Option<String> {
        let is_omitted =
            |header: &SectionHeader64<LE>| !matches!(self.get_name(header), b".comment" | BUILD_ID_SECTION);
        let missing = Vec::from_iter(self.list_contents(is_omitted));
        (!missing.is_empty()).then(|| format_list(missing))
    }

    /// The names of the `selected` sections that are not empty, not in the disassembly and not generated. A section
    /// of notes is listed as each note in it but the metadata.
    fn list_contents(&self, selected: impl Fn(&SectionHeader64<LE>) -> bool) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for header in self.table.iter().filter(|header| header.sh_size(LE) > 0 && selected(header)) {
            let name = self.get_name(header).escape_ascii();
            match header.sh_type(LE) {
                elf::SHT_SYMTAB | elf::SHT_STRTAB | elf::SHT_RELA | elf::SHT_SYMTAB_SHNDX => {}
                elf::SHT_DYNSYM | elf::SHT_DYNAMIC | elf::SHT_HASH | elf::SHT_GNU_HASH => {}
                elf::SectionType(ADDRESS_SIGNIFICANCE_TABLE) => {}
                elf::SHT_GROUP => {}
                elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY
                    if header.sh_flags(LE).0 & Section::ALLOCATED != 0 => {}
                elf::SHT_NOTE => {
                    let notes = header.notes(LE, self.bytes).ok().flatten().into_iter().flatten();
                    let types = notes.map_while(Result::ok).map(|note| (note.name(), note.n_type(LE).0));
                    let others = types.filter(|&kind| kind != (note::OWNER, note::METADATA));
                    names.extend(others.map(|(_, kind)| format!("{name} (note type {kind})")));
                }
                _ => names.extend([name.to_string()]),
            }
        }
        names
    }

    fn get_name(&self, header: &SectionHeader64<LE>) -> &'a [u8] {
        self.table.section_name(LE, header).unwrap_or_default()
    }
}

/// The disassembly has the metadata note, so a copy of it would be a duplicate.
fn contains_metadata(notes: &[u8]) -> bool {
    memchr::memmem::find(notes, note::OWNER).is_some()
}
