//! The generated assembly, with a map from each of its lines to the MLIR source.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Assembly {
    pub(super) text: String,
    /// For each line of `text`, a byte range in the MLIR source.
    pub(super) origins: Vec<Range<u32>>,
}

impl Assembly {
    /// `lines` ends with a line break.
    pub(super) fn push_lines(&mut self, lines: &str, origin: &Range<usize>) {
        self.text += lines;
        self.origins.extend(lines.lines().map(|_| origin.start as u32..origin.end as u32));
    }

    pub(super) fn append(&mut self, other: Assembly) {
        self.text += &other.text;
        self.origins.extend(other.origins);
    }
}
