//! Builds the look-up tables: from a mnemonic to its rows, and from an encoding to the rows that it may be.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::hash::{SLOTS, slot};
use crate::table::Tables;

/// The rows of each target's mnemonics.
pub(crate) type Stems<'a> = BTreeMap<(usize, &'a str), Range<usize>>;

pub(crate) fn stems<'a>(tables: &Tables<'a>) -> Stems<'a> {
    let mut stems = Stems::new();
    for (index, row) in tables.rows.iter().enumerate() {
        stems.entry((row.target, row.stem())).or_insert(index..index).end = index + 1;
    }
    stems
}

/// An open hash table per target. A slot holds a name, as `intern` gives it, and the first and last row.
pub(crate) fn by_name<'a>(
    tables: &Tables<'a>,
    stems: &Stems<'a>,
    mut intern: impl FnMut(&str) -> u32,
) -> Vec<u8> {
    let mut slots = vec![[0; 8]; SLOTS * crate::TARGETS.len()];
    let mut names: Vec<_> =
        stems.iter().map(|(&(target, name), rows)| (target, name.to_owned(), rows)).collect();
    for &(target, alias, name) in &tables.aliases {
        for (&(_, stem), rows) in
            stems.range((target, name)..).take_while(|(key, _)| key.0 == target && key.1.starts_with(name))
        {
            // The alias of a dual instruction's first half goes with every second half.
            let rest = &stem[name.len()..];
            names.extend(
                (rest.is_empty() || rest.starts_with("::")).then(|| (target, format!("{alias}{rest}"), rows)),
            );
        }
    }
    for (target, name, rows) in names {
        let table = &mut slots[target * SLOTS..][..SLOTS];
        let mut probes = (slot(name.as_bytes())..).take(SLOTS / 64).map(|index| index % SLOTS);
        let free = probes.find(|&index| table[index] == [0; 8]).expect("the table of names has a free slot");
        table[free] =
            (u64::from(intern(&name)) | (rows.start as u64) << 32 | (rows.end as u64) << 48).to_le_bytes();
    }
    slots.concat()
}

/// For each target and each value of an encoding's top nine bits: the bits of the first dword that all of its
/// rows fix, and its range in the second table. That one holds those bits and the row, sorted by the bits and
/// then with the most specific row first.
pub(crate) fn by_encoding(tables: &Tables) -> (Vec<u8>, Vec<u8>) {
    let (mut groups, mut entries) = (Vec::new(), Vec::new());
    for target in 0..crate::TARGETS.len() {
        let rows = tables.rows.iter().enumerate().filter(|(_, row)| row.target == target);
        let rows: Vec<_> =
            rows.map(|(index, row)| (index as u32, row.word as u32, tables.forms[row.form].fixed)).collect();
        for top in 0..512 {
            let members: Vec<_> = rows
                .iter()
                .filter(|(_, word, fixed)| ((word ^ top << 23) & *fixed as u32) >> 23 == 0)
                .collect();
            let mask = members.iter().fold(u32::MAX, |mask, member| mask & member.2 as u32);
            let mut keys: Vec<_> = members
                .iter()
                .map(|(index, word, fixed)| (word & mask, fixed.count_zeros(), *index))
                .collect();
            keys.sort_unstable();
            let start = entries.len() as u32 / 2;
            groups.extend([mask, start, start + keys.len() as u32]);
            entries.extend(keys.iter().flat_map(|key| [key.0, key.2]));
        }
    }
    let bytes = |words: Vec<u32>| words.into_iter().flat_map(u32::to_le_bytes).collect();
    (bytes(groups), bytes(entries))
}
