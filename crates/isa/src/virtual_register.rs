//! Virtual registers: numbers past every real one, which only the allocator and the proof take.

use std::ops::Range;

use crate::{Instruction, Operand, Reg, RegFile, Unit};

/// The units of virtual registers. Vector ones come first, so that one range holds every vector unit.
const VGPRS: Range<u16> = 2048..45_056;
const AGPRS: Range<u16> = VGPRS.end..53_248;
const SGPRS: Range<u16> = AGPRS.end..65_408;

impl RegFile {
    /// The numbers that the virtual registers of this file have in a [`Reg`].
    pub const fn virtual_numbers(self) -> Range<u16> {
        let units = match self {
            RegFile::Scalar => SGPRS,
            RegFile::Accumulator => AGPRS,
            _ => VGPRS,
        };
        let base = Reg::new(self, 0, 1).units().first.0;
        units.start - base..units.end - base
    }

    /// The file of whole registers that this one is a view of.
    pub const fn whole(self) -> RegFile {
        match self {
            RegFile::VectorLow | RegFile::VectorHigh => RegFile::Vector,
            file => file,
        }
    }

    /// What its registers start with in text.
    pub const fn letter(self) -> char {
        match self {
            RegFile::Scalar => 's',
            RegFile::Accumulator => 'a',
            _ => 'v',
        }
    }
}

impl Unit {
    pub(crate) const FIRST_VIRTUAL_SGPR: Unit = Unit(SGPRS.start);

    pub const fn is_virtual(self) -> bool {
        self.0 >= VGPRS.start
    }

    /// The virtual register that this unit is.
    pub fn virtual_register(self) -> Option<Reg> {
        let files = [(RegFile::Vector, VGPRS), (RegFile::Accumulator, AGPRS), (RegFile::Scalar, SGPRS)];
        let (file, units) = files.into_iter().find(|(_, units)| units.contains(&self.0))?;
        Some(Reg::new(file, file.virtual_numbers().start + (self.0 - units.start), 1))
    }
}

impl Reg {
    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.first() >= RegFile::Vector.virtual_numbers().start
    }
}

impl Instruction {
    /// The register operands, with their places.
    #[inline]
    pub fn registers(&self) -> impl Iterator<Item = (usize, Reg)> {
        self.operands.iter().enumerate().filter_map(|(place, operand)| match *operand {
            Operand::Reg(register) => Some((place, register)),
            _ => None,
        })
    }
}
