//! The way back from assembly text to the file in another format that it was made from.

use std::ops::Range;

use crate::{Diagnostic, Location, Source, Span};

#[derive(Clone, Debug)]
pub struct Translation {
    pub original: Source,
    /// For each line of the assembly text, the part of the original that it came from.
    pub origins: Vec<Range<u32>>,
}

impl Translation {
    /// Points a message about the assembly text at the original.
    pub fn relocate(&self, diagnostic: &mut Diagnostic) {
        let related = diagnostic.related.iter_mut().map(|(location, _)| location);
        for location in related.chain([&mut diagnostic.location]) {
            if let Location::Span(span) = location
                && span.file == self.original.file_of(0)
            {
                **span = self.span(span.line);
            }
        }
    }

    pub(crate) fn span(&self, line: u32) -> Span {
        self.original.span(self.origin(line))
    }

    pub(crate) fn file_and_line(&self, line: u32) -> (&str, u32) {
        self.original.file_and_line(self.origin(line).start)
    }

    fn origin(&self, line: u32) -> Range<u32> {
        self.origins.get(line as usize - 1).or(self.origins.last()).cloned().unwrap_or_default()
    }
}
