//! Why a proof failed.

use std::fmt;

/// The first point at which two functions could not be proved equivalent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub verdict: Verdict,
    /// Calls the functions "the first" and "the second", and names no line.
    pub message: String,
    /// An index into the code of each function, where it has an instruction to show.
    pub positions: Positions,
    /// Another pair of instructions that explains the difference, and their part in it.
    pub related: Option<(Positions, &'static str)>,
}

pub type Positions = [Option<usize>; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Corresponding instructions do different things, or do them in an order that matters.
    Differs,
    /// The proof method does not apply; the functions may still be equivalent.
    Inconclusive,
}

impl Difference {
    pub(super) fn mismatch(positions: Positions, message: impl Into<String>) -> Difference {
        Difference { verdict: Verdict::Differs, message: message.into(), positions, related: None }
    }

    pub(super) fn inconclusive(positions: Positions, message: impl Into<String>) -> Difference {
        Difference { verdict: Verdict::Inconclusive, ..Difference::mismatch(positions, message) }
    }

    pub(super) fn with_related(self, positions: Positions, label: &'static str) -> Difference {
        Difference { related: Some((positions, label)), ..self }
    }
}

/// A position in one of the two functions alone.
pub(super) fn one_sided(side: usize, position: Option<usize>) -> Positions {
    let mut positions = [None; 2];
    positions[side] = position;
    positions
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verdict {
            Verdict::Differs => out.write_str(&self.message),
            Verdict::Inconclusive => write!(out, "inconclusive: {}", self.message),
        }
    }
}
