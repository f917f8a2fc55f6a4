//! AMDGPU's ELF relocations.

use wavesmith_ir::Relocation;

/// Numbered as ELF does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Abs32Lo = 1,
    Abs32Hi,
    Abs64,
    Rel32,
    Rel64,
    Abs32,
    GotPcRel,
    GotPcRel32Lo,
    GotPcRel32Hi,
    Rel32Lo,
    Rel32Hi,
    /// Left for the loader, which adds its base address.
    Relative64 = 13,
    /// A branch's distance.
    Rel16,
}

/// The kind that each `@` suffix selects.
const SUFFIXES: [(Relocation, Kind); 9] = [
    (Relocation::Abs32Lo, Kind::Abs32Lo),
    (Relocation::Abs32Hi, Kind::Abs32Hi),
    (Relocation::Abs64, Kind::Abs64),
    (Relocation::Rel64, Kind::Rel64),
    (Relocation::GotPcRel, Kind::GotPcRel),
    (Relocation::GotPcRel32Lo, Kind::GotPcRel32Lo),
    (Relocation::GotPcRel32Hi, Kind::GotPcRel32Hi),
    (Relocation::Rel32Lo, Kind::Rel32Lo),
    (Relocation::Rel32Hi, Kind::Rel32Hi),
];

impl Kind {
    pub(super) fn from_number(number: u32) -> Option<Kind> {
        let kinds = SUFFIXES.map(|suffix| suffix.1).into_iter();
        kinds
            .chain([Kind::Rel32, Kind::Abs32, Kind::Relative64, Kind::Rel16])
            .find(|&kind| kind as u32 == number)
    }

    pub(super) fn from_suffix(relocation: Relocation) -> Option<Kind> {
        SUFFIXES.iter().find(|suffix| suffix.0 == relocation).map(|suffix| suffix.1)
    }

    pub(super) fn get_suffix(self) -> Relocation {
        SUFFIXES.iter().find(|suffix| suffix.1 == self).map_or(Relocation::None, |suffix| suffix.0)
    }

    /// In bytes.
    pub(super) fn size(self) -> usize {
        match self {
            Kind::Abs64 | Kind::Rel64 | Kind::Relative64 => 8,
            Kind::Rel16 => 2,
            _ => 4,
        }
    }

    pub(super) fn uses_got(self) -> bool {
        matches!(self, Kind::GotPcRel | Kind::GotPcRel32Lo | Kind::GotPcRel32Hi)
    }

    /// Whether it is relative to its own address.
    pub(super) fn is_relative(self) -> bool {
        !matches!(self, Kind::Abs32Lo | Kind::Abs32Hi | Kind::Abs32 | Kind::Abs64 | Kind::Relative64)
    }

    /// Writes the part of `value` that this kind selects to the start of `bytes`.
    pub(super) fn apply(self, value: i64, bytes: &mut [u8]) -> Result<(), &'static str> {
        let part = match self {
            Kind::Abs32Hi | Kind::Rel32Hi | Kind::GotPcRel32Hi => value >> 32,
            Kind::Rel16 if value % 4 != 0 => return Err("the branch distance is not a multiple of 4 bytes"),
            Kind::Rel16 => i16::try_from(value / 4 - 1)
                .map_err(|_| "the branch target is out of range: `opt` relaxes such branches")?
                .into(),
            _ => value,
        };
        bytes[..self.size()].copy_from_slice(&part.to_le_bytes()[..self.size()]);
        Ok(())
    }
}
