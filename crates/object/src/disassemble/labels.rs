//! The names of positions: the object's own symbols, and generated labels for the positions that have none.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;
use rustc_hash::FxHashSet;
use wavesmith_ir::Section;

use crate::parsed::{Anchor, Object, Position, SymbolLocation};
use wavesmith_asm::write_symbol_name;

pub(super) struct Labels {
    /// Distinct, and in assembly syntax.
    symbol_names: Vec<String>,
    by_position: BTreeMap<Position, PositionLabels>,
}

#[derive(Clone, Default)]
pub(super) struct PositionLabels {
    pub(super) symbols: Vec<usize>,
    /// The functions that end here.
    pub(super) ends: Vec<usize>,
    /// A label that no linker can redirect, if one was requested.
    pub(super) local: Option<String>,
    /// `local` is the entry of a function that has no symbol.
    pub(super) is_function: bool,
    /// The local symbol that serves as that label.
    local_symbol: Option<usize>,
}

impl Labels {
    pub(super) fn from_object(object: &Object) -> Labels {
        let mut labels = Labels { symbol_names: make_distinct_names(object), by_position: BTreeMap::new() };
        for (index, symbol) in object.symbols.iter().enumerate() {
            let SymbolLocation::At(position) = symbol.location else { continue };
            let entry_labels = labels.by_position.entry(position).or_default();
            entry_labels.symbols.push(index);
            if symbol.binding == elf::STB_LOCAL {
                entry_labels.local_symbol.get_or_insert(index);
            }
        }
        for relocation in object.sections.iter().flat_map(|section| &section.relocations) {
            if let Anchor::At(position) = relocation.target {
                labels.request_label(object, position);
            }
        }
        labels
    }

    /// Makes sure that `position` has a local name.
    pub(super) fn request_label(&mut self, object: &Object, position @ (section, offset): Position) {
        let entry_labels = self.by_position.entry(position).or_default();
        if entry_labels.local_symbol.is_none() {
            // The address of data changes with the size of the code before it, but its offset does not.
            let has_address = object.is_linked && object.sections[section].flags & Section::EXECUTABLE != 0;
            entry_labels.local.get_or_insert_with(|| match has_address {
                true => {
                    format!(
                        "{GENERATED_PREFIX}{:x}",
                        object.sections[section].address.wrapping_add(offset as u64)
                    )
                }
                false => format!("{GENERATED_PREFIX}{section}_{offset:x}"),
            });
        }
    }

    /// Makes each of the function `entries` a position at which labels are written, and numbers their local labels. Such a name
    /// does not depend on addresses, so two versions of an object can be compared.
    pub(super) fn name_functions(
        &mut self,
        entries: impl Iterator<Item = Position>,
        unnamed_entries: &BTreeSet<Position>,
    ) {
        for (number, entry) in entries.enumerate() {
            let entry_labels = self.by_position.entry(entry).or_default();
            entry_labels.is_function = unnamed_entries.contains(&entry);
            if entry_labels.is_function || entry_labels.local.is_some() {
                entry_labels.local = Some(format!("{GENERATED_PREFIX}function_{number}"));
            }
        }
    }

    pub(super) fn end_function(&mut self, symbol: usize, position: Position) {
        self.by_position.entry(position).or_default().ends.push(symbol);
    }

    pub(super) fn get_symbol_name(&self, symbol: usize) -> &str {
        &self.symbol_names[symbol]
    }

    /// The name that [`Labels::request_label`] created.
    pub(super) fn get_anchor_name(&self, anchor: Anchor) -> &str {
        match anchor {
            Anchor::Symbol(symbol) => self.get_symbol_name(symbol),
            Anchor::At(position) => match &self.by_position[&position] {
                PositionLabels { local_symbol: Some(symbol), .. } => self.get_symbol_name(*symbol),
                entry_labels => entry_labels.local.as_deref().unwrap_or_default(),
            },
        }
    }

    pub(super) fn get_labels(&self, position: Position) -> Option<&PositionLabels> {
        self.by_position.get(&position)
    }

    /// The first offset from `position` on that has a label.
    pub(super) fn find_next_offset(&self, position: Position) -> usize {
        self.by_position
            .range(position..(position.0 + 1, 0))
            .next()
            .map_or(usize::MAX, |(&(_, offset), _)| offset)
    }
}

const GENERATED_PREFIX: &str = ".L_";

/// A linked object may have several local symbols of the same name, so later ones get a numeric prefix.
fn make_distinct_names(object: &Object) -> Vec<String> {
    let mut order: Vec<usize> = (0..object.symbols.len()).collect();
    order.sort_by_key(|&index| object.symbols[index].binding == elf::STB_LOCAL);
    let mut names = vec![String::new(); order.len()];
    let mut taken = FxHashSet::default();
    for index in order {
        let mut name = object.symbols[index].name.to_vec();
        while name.starts_with(GENERATED_PREFIX.as_bytes())
            || name == b"."
            || !taken.insert(format_symbol_name(&name))
        {
            name = [format!("s{index}.").as_bytes(), &name].concat();
        }
        names[index] = format_symbol_name(&name);
    }
    names
}

/// A name in assembly syntax. Bytes that no name can contain become `_`.
pub(super) fn format_symbol_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name)
        .replace(|character: char| character.is_control() || "\"\\".contains(character), "_");
    let mut text = Vec::new();
    write_symbol_name(name.as_bytes(), &mut text);
    String::from_utf8_lossy_owned(text)
}
