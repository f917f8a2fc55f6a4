//! Operands whose value depends on where code or data ends up.

use crate::{ExprId, LabelId, SymbolId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    /// `place + addend - base`, through `relocation`. A branch target is a bare `place`.
    Address { place: Place, base: Option<Place>, addend: i64, relocation: Relocation },
    /// `(place + addend - base) >> 32`: the high word of a long branch.
    HighWord { place: Place, base: Place, addend: i64 },
    /// Anything else. The labels that it names count as taken.
    Expression(ExprId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// A label of the function that holds the reference.
    Label(LabelId),
    Symbol(SymbolId),
}

/// The `@` suffix of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relocation {
    None,
    Rel32Lo,
    Rel32Hi,
    Rel64,
    Abs32Lo,
    Abs32Hi,
    Abs64,
    GotPcRel,
    GotPcRel32Lo,
    GotPcRel32Hi,
}

impl Reference {
    pub const fn to_label(label: LabelId) -> Reference {
        Reference::Address { place: Place::Label(label), base: None, addend: 0, relocation: Relocation::None }
    }

    pub fn place(&self) -> Option<Place> {
        match *self {
            Reference::Address { place, .. } | Reference::HighWord { place, .. } => Some(place),
            Reference::Expression(_) => None,
        }
    }

    /// The target and the base, for a caller that renumbers them.
    pub fn iter_places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        let places = match self {
            Reference::Address { place, base, .. } => [Some(place), base.as_mut()],
            Reference::HighWord { place, base, .. } => [Some(place), Some(base)],
            Reference::Expression(_) => [None, None],
        };
        places.into_iter().flatten()
    }

    /// Whether, as a literal, it is measured from its own position. The addend then also holds the
    /// distance back to the `s_getpc` that it is added to.
    pub fn is_position_relative(&self) -> bool {
        use Relocation::{Abs32Hi, Abs32Lo, Abs64};
        matches!(self, Reference::Address { base: None, relocation, .. } if !matches!(relocation, Abs32Lo | Abs32Hi | Abs64))
    }
}
