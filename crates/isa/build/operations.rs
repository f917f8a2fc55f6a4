//! Finds the rows that do the same work in different encodings.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::index::Stems;
use crate::table::{Row, Tables};

/// The e32 and e64 rows of a mnemonic share the number of the first.
pub(crate) fn operation(index: usize, tables: &Tables, stems: &Stems) -> usize {
    let row = &tables.rows[index];
    let is_plain = |row: &Row| matches!(tables.forms[row.form].variant, "e32" | "e64");
    let mut siblings = stems[&(row.target, row.stem())].clone();
    siblings.find(|&other| is_plain(row) && is_plain(&tables.rows[other])).unwrap_or(index)
}

/// The ordinary rows that do what the halves of a dual instruction do.
pub(crate) fn halves(row: &Row, tables: &Tables, stems: &Stems) -> Option<[usize; 2]> {
    let (x, y) = row.name.split_once("::")?;
    Some([x, y].map(|half| {
        let name = half.replace("_dual", "").replace("dot2acc", "dot2").replace("bitop2", "bitop3");
        // gfx1250 has its dot products only as halves, so an older target lends the row.
        let rows = (0..=row.target).rev().find_map(|target| stems.get(&(target, name.as_str())));
        let rows = rows.unwrap_or_else(|| panic!("no row for {half}")).clone();
        let is_e64 = |&index: &usize| {
            tables.forms[tables.rows[index].form].variant == "e64" && tables.rows[index].wave != 64
        };
        rows.clone().find(is_e64).unwrap_or(rows.start)
    }))
}

/// The dual rows for each pair of operations.
pub(crate) struct Duals {
    /// Sorted.
    operations: Vec<usize>,
    rows: BTreeMap<[usize; 2], Range<usize>>,
}

impl Duals {
    pub(crate) fn of(tables: &Tables, stems: &Stems) -> Duals {
        // A dual dot product rounds differently from the ordinary one, so it is never made from it.
        let pairs =
            stems.iter().filter(|((_, stem), _)| !stem.contains("dot2acc")).filter_map(|(_, rows)| {
                let halves = halves(&tables.rows[rows.start], tables, stems)?;
                Some((halves.map(|half| operation(half, tables, stems)), rows.clone()))
            });
        let rows: BTreeMap<_, _> = pairs.collect();
        let mut operations: Vec<_> = rows.keys().flatten().copied().collect();
        operations.sort_unstable();
        operations.dedup();
        Duals { operations, rows }
    }

    /// From 1, or 0 for an operation that is no half.
    pub(crate) fn half_number(&self, operation: usize) -> usize {
        self.operations.binary_search(&operation).map_or(0, |index| index + 1)
    }

    /// A square table of ranges of rows, indexed by two half numbers.
    pub(crate) fn table(&self) -> Vec<u8> {
        let side = self.operations.len() + 1;
        let mut table = vec![[0; 4]; side * side];
        for (&[x, y], rows) in &self.rows {
            table[self.half_number(x) * side + self.half_number(y)] =
                (rows.start as u32 | (rows.end as u32) << 16).to_le_bytes();
        }
        table.concat()
    }
}
