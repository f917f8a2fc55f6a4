//! Restricts the passes to a range of statements.

use std::ops::Range;

use wavesmith_ir::{Function, SourceId};
use wavesmith_passes::edit;

/// Pins everything but the statements in `region`.
pub(crate) fn pin_outside_region(function: &Function, region: Range<SourceId>) -> Function {
    let mut was_inside = false;
    let mut confined = edit::edit(function, |editor, position, inst| {
        let is_inside = inst.origin.source().map_or(was_inside, |source| region.contains(&source));
        if std::mem::replace(&mut was_inside, is_inside) != is_inside {
            editor.start_block(Some(if is_inside { region.start } else { region.end }));
        }
        editor.block().pinned = !is_inside || function.block(function.block_at(position)).pinned;
        editor.push(inst);
    });
    for block in confined.blocks.iter_mut().filter(|block| block.range().is_empty()) {
        block.pinned |= block.source.is_none_or(|source| !region.contains(&source));
    }
    confined
}
