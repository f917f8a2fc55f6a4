//! Finds relative pointers that a linker has resolved in data. They have no relocation, so they cannot be updated.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::Section as IrSection;
use wavesmith_isa::Descriptor;

use crate::parsed::{Object, Symbol, SymbolLocation};

/// Describes a dword of the linked object `original` that may be such a pointer, and is wrong in `rewritten`.
///
/// That is a distance to a symbol in another section, from the dword itself or from the start of its table.
pub fn find_stale_pointer(original: &[u8], rewritten: &[u8]) -> Option<String> {
    let (before, after) = (Object::parse(original).ok()?, Object::parse(rewritten).ok()?);
    if !before.is_linked {
        return None;
    }
    let targets: FxHashMap<u64, (usize, &[u8])> = iter_addresses(&before)
        .map(|(symbol, section_index, address)| (address, (section_index, symbol.name)))
        .collect();
    let new_addresses: FxHashMap<&[u8], u64> = iter_addresses(&after)
        .filter(|_| after.is_linked)
        .map(|(symbol, _, address)| (symbol.name, address))
        .collect();
    let new_starts: FxHashMap<&str, u64> =
        after.sections.iter().map(|section| (&*section.name, section.address)).collect();
    let descriptors = before.symbols.iter().filter_map(|symbol| before.get_descriptor(symbol));
    let descriptor_dwords: FxHashSet<(usize, usize)> = descriptors
        .flat_map(|((index, start), _)| {
            (start..start + Descriptor::SIZE).step_by(4).map(move |offset| (index, offset))
        })
        .collect();
    // The GPU does not read `.eh_frame`.
    let data_sections = before.sections.iter().enumerate();
    for (index, section) in data_sections
        .filter(|(_, section)| section.flags & IrSection::EXECUTABLE == 0 && section.name != ".eh_frame")
    {
        let mut table_start = section.address;
        for (&dword, offset) in section.bytes.as_chunks().0.iter().zip((0..).step_by(4)) {
            let (address, distance) =
                (section.address.wrapping_add(offset as u64), i32::from_le_bytes(dword).into());
            if targets.contains_key(&address) {
                table_start = address;
            }
            for target in [address, table_start].map(|base| base.wrapping_add_signed(distance)) {
                let Some(&(_, name)) = targets.get(&target).filter(|&&(other_index, _)| other_index != index)
                else {
                    continue;
                };
                let new_distance = new_addresses
                    .get(name)
                    .zip(new_starts.get(&*section.name))
                    .map(|(target, start)| target.wrapping_sub(*start));
                if distance != 0
                    && new_distance != Some(target.wrapping_sub(section.address))
                    && !descriptor_dwords.contains(&(index, offset))
                    && before.find_relocation((index, offset)).is_none()
                {
                    let name = String::from_utf8_lossy(name);
                    return Some(format!(
                        "`{}`+{offset:#x} contains the distance to `{name}`, which changes, and has no relocation",
                        section.name
                    ));
                }
            }
        }
    }
    None
}

/// Each named symbol that is in a section, with the section's index and its own address.
fn iter_addresses<'a, 'b>(object: &'a Object<'b>) -> impl Iterator<Item = (&'a Symbol<'b>, usize, u64)> {
    object.symbols.iter().filter(|symbol| !symbol.name.is_empty()).filter_map(|symbol| {
        match symbol.location {
            SymbolLocation::At((index, offset)) => {
                Some((symbol, index, object.sections[index].address.wrapping_add(offset as u64)))
            }
            _ => None,
        }
    })
}
