//! Recovers what an object does not state about its functions: the entries that have no symbol, and wave sizes.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;
use wavesmith_isa::{Descriptor, WaveSize};

use super::code::Code;
use super::wave_sizes::WaveSizes;
use crate::parsed::{Object, Position, SymbolLocation};

/// The functions of an object, by their entries.
pub(super) struct Functions {
    /// With each, whether other objects can call it.
    entries: BTreeMap<Position, bool>,
    /// The entries that have no symbol, as in a stripped object.
    pub(super) unnamed_entries: BTreeSet<Position>,
}

impl Functions {
    pub(super) fn find(
        object: &Object,
        code: &[Option<Code>],
        kernels: impl Iterator<Item = Position>,
    ) -> Functions {
        let mut entries: BTreeMap<Position, bool> = kernels.map(|entry| (entry, true)).collect();
        // A function of unknown size extends to the next one.
        let mut ends: BTreeMap<Position, usize> = entries.keys().map(|&entry| (entry, usize::MAX)).collect();
        for symbol in object.symbols.iter().filter(|symbol| symbol.kind == elf::STT_FUNC) {
            let SymbolLocation::At(entry) = symbol.location else { continue };
            *entries.entry(entry).or_default() |= symbol.binding != elf::STB_LOCAL;
            ends.insert(
                entry,
                if symbol.size == 0 { usize::MAX } else { entry.1.saturating_add(symbol.size as usize) },
            );
        }
        let is_outside_functions = |&(section, offset): &Position| {
            ends.range((section, 0)..=(section, offset)).next_back().is_none_or(|(_, &end)| end <= offset)
        };
        let pointers = object.sections.iter().flat_map(|section| &section.relocations);
        let pointers = pointers
            .filter(|relocation| relocation.addend == 0)
            .filter_map(|relocation| object.resolve_anchor(relocation.target));
        let addresses = code.iter().flatten().flat_map(|code| code.iter_targets(object));
        let (branch_targets, taken): (Vec<_>, Vec<_>) = addresses.partition(|target| target.is_branch);
        let branch_targets: BTreeSet<Position> =
            branch_targets.iter().map(|target| target.position).collect();
        let unnamed_entries: BTreeSet<Position> =
            (taken.iter().map(|target| target.position).chain(pointers))
                .filter(|position| is_outside_functions(position) && !branch_targets.contains(position))
                .filter(|&(section, offset)| {
                    code[section].as_ref().is_some_and(|code| code.starts_with_prologue(offset))
                })
                .collect();
        entries.extend(unnamed_entries.iter().map(|&entry| (entry, false)));
        for code in code.iter().flatten() {
            code.get_first_position().into_iter().for_each(|first| _ = entries.entry(first).or_insert(true));
        }
        Functions { entries, unnamed_entries }
    }

    pub(super) fn iter_entries(&self) -> impl Iterator<Item = Position> {
        self.entries.keys().copied()
    }

    fn find_entry(&self, position: Position) -> Option<Position> {
        self.entries.range((position.0, 0)..=position).next_back().map(|(&entry, _)| entry)
    }

    /// A kernel has its descriptor's wave size, and any other function that of the kernels which reach it.
    /// `stated` is the wave size of the remaining functions, if the user gave one.
    pub(super) fn infer_wave_sizes<'a>(
        &self,
        object: &Object,
        code: &[Option<Code>],
        kernels: impl Iterator<Item = (Position, &'a [u8; Descriptor::SIZE])>,
        stated: Option<WaveSize>,
    ) -> WaveSizes {
        if !object.target.has_both_wave_sizes() {
            return WaveSizes::default();
        }
        let mut callees: BTreeMap<Position, Vec<Position>> = BTreeMap::new();
        for target in code.iter().flatten().flat_map(|code| code.iter_targets(object)) {
            // The address may be that of a pointer to the function, as in the global offset table.
            let pointer =
                object.find_relocation(target.position).filter(|_| code[target.position.0].is_none());
            let position =
                pointer.and_then(|pointer| object.resolve_anchor(pointer.target)).unwrap_or(target.position);
            if let Some((caller, callee)) = self.find_entry(target.source).zip(self.find_entry(position)) {
                callees.entry(caller).or_default().push(callee);
            }
        }
        let mut pending: Vec<(Position, WaveSize)> = kernels
            .map(|(entry, bytes)| (entry, Descriptor::decode(bytes, object.target).wave(object.target)))
            .collect();
        let kernel_waves: BTreeMap<Position, WaveSize> = pending.iter().copied().collect();
        let common = pending
            .first()
            .map(|first| first.1)
            .filter(|&wave| pending.iter().all(|kernel| kernel.1 == wave));
        let mut reaching: BTreeMap<Position, Vec<WaveSize>> = BTreeMap::new();
        while let Some((entry, wave)) = pending.pop() {
            let waves = reaching.entry(entry).or_default();
            if !waves.contains(&wave) {
                waves.push(wave);
                let called = callees
                    .get(&entry)
                    .into_iter()
                    .flatten()
                    .filter(|callee| !kernel_waves.contains_key(callee));
                pending.extend(called.map(|&callee| (callee, wave)));
            }
        }
        let infer = |(&entry, &is_exported): (&Position, &bool)| match reaching.get(&entry).map(Vec::as_slice)
        {
            Some(&[wave]) => (entry, Some(wave)),
            Some(_) => (entry, stated),
            None => (entry, common.filter(|_| !is_exported).or(stated)),
        };
        let waves: BTreeMap<_, _> = self.entries.iter().map(infer).collect();
        let is_uniform = common.is_some() && waves.values().all(|&wave| wave == Some(object.target.wave));
        if is_uniform { WaveSizes::default() } else { WaveSizes(waves) }
    }
}
