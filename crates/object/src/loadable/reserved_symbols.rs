//! The symbols that a linker defines if the input leaves them undefined, as `ld.lld` does.

use object::elf as constants;
use wavesmith_ir::{Section, Visibility};

use super::Linker;
use crate::elf;

/// The section number and the address that `ld.lld` gives to a symbol at the ELF header.
const ELF_HEADER: (u16, u64) = (1, 0);

impl Linker<'_> {
    /// The section number, the address and the visibility of the reserved symbol `name`.
    pub(super) fn locate_reserved_symbol(&self, name: &str) -> Option<((u16, u64), Visibility)> {
        let locate_bound = |section: &str, is_end: bool| {
            let size = self.sections[*self.by_name.get(section)?].size();
            Some(self.locate_offset(section, if is_end { size } else { 0 }))
        };
        let locate_last_end = |is_selected: fn(&elf::Section) -> bool| {
            let loaded = self.sections.iter().filter(|section| section.flags & Section::ALLOCATED != 0);
            let last = loaded.filter(|section| is_selected(section)).max_by_key(|section| section.address);
            last.and_then(|last| locate_bound(&last.name, true)).unwrap_or(ELF_HEADER)
        };
        let location = match name {
            "__ehdr_start" | "__executable_start" | "__dso_handle" => {
                return Some((ELF_HEADER, Visibility::Hidden));
            }
            "_DYNAMIC" => {
                return Some((locate_bound(".dynamic", false).unwrap_or(ELF_HEADER), Visibility::Hidden));
            }
            "_end" | "end" => locate_last_end(|_| true),
            "_etext" | "etext" => locate_last_end(|section| section.flags & Section::WRITABLE == 0),
            "_edata" | "edata" => locate_last_end(|section| section.kind != constants::SHT_NOBITS),
            "__bss_start" => locate_bound(".bss", false).unwrap_or(ELF_HEADER),
            _ => {
                return match name.strip_prefix("__")?.rsplit_once('_')? {
                    (array @ ("init_array" | "fini_array" | "preinit_array"), bound @ ("start" | "end")) => {
                        let location = locate_bound(&format!(".{array}"), bound == "end");
                        Some((location.unwrap_or(ELF_HEADER), Visibility::Hidden))
                    }
                    _ => {
                        let (bound, section) = name[2..]
                            .split_once('_')
                            .filter(|(bound, _)| matches!(*bound, "start" | "stop"))?;
                        let is_identifier =
                            section.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                        Some((
                            locate_bound(section, bound == "stop").filter(|_| is_identifier)?,
                            Visibility::Protected,
                        ))
                    }
                };
            }
        };
        Some((location, Visibility::Default))
    }
}
