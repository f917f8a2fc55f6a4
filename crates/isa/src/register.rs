//! Registers as operands name them, and the flat numbering that analyses index their tables by.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegFile {
    /// SGPRs, VCC, trap registers, M0 and EXEC, numbered as [`Unit`] numbers them on every target.
    Scalar,
    Vector,
    /// The low half of one VGPR (`v0.l`).
    VectorLow,
    /// The high half of one VGPR (`v0.h`).
    VectorHigh,
    Accumulator,
}

/// The part of a 32-bit register that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    Both,
    Low,
    High,
}

/// A run of registers in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg {
    file: RegFile,
    count: u8,
    first: u16,
}

impl Reg {
    pub const VCC_PAIR: Reg = Reg::new(RegFile::Scalar, Unit::VCC_LO.0, 2);

    pub const fn new(file: RegFile, first: u16, count: u8) -> Reg {
        Reg { file, count, first }
    }

    pub const fn file(self) -> RegFile {
        self.file
    }

    pub const fn first(self) -> u16 {
        self.first
    }

    pub const fn count(self) -> u8 {
        self.count
    }

    pub const fn with_first(self, first: u16) -> Reg {
        Reg { first, ..self }
    }

    pub const fn is_vgpr(self) -> bool {
        matches!(self.file, RegFile::Vector | RegFile::VectorLow | RegFile::VectorHigh)
    }

    pub const fn half(self) -> Half {
        match self.file {
            RegFile::VectorLow => Half::Low,
            RegFile::VectorHigh => Half::High,
            _ => Half::Both,
        }
    }

    pub const fn units(self) -> Units {
        let base = match self.file {
            RegFile::Scalar => 0,
            RegFile::Accumulator => Unit::FIRST_AGPR.0,
            _ => Unit::FIRST_VGPR.0,
        };
        Units { first: Unit(base + self.first), count: self.count }
    }
}

/// One 32-bit register or one piece of implicit state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit(pub u16);

impl Unit {
    pub const VCC_LO: Unit = Unit(106);
    pub const VCC_HI: Unit = Unit(107);
    pub const FIRST_TTMP: Unit = Unit(108);
    pub const M0: Unit = Unit(125);
    pub const EXEC_LO: Unit = Unit(126);
    pub const EXEC_HI: Unit = Unit(127);
    pub const SCC: Unit = Unit(128);
    /// The MODE register apart from its VGPR bank fields.
    pub const MODE: Unit = Unit(129);
    pub const FIRST_VGPR: Unit = Unit(192);
    /// Includes a tuple that starts in the last VGPR bank and runs past its end.
    pub const FIRST_AGPR: Unit = Unit(192 + 1024 + 64);
    /// The length of a table with an entry for each unit.
    pub const COUNT: usize = Unit::FIRST_AGPR.0 as usize + 256;

    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// A VGPR or an AGPR.
    pub const fn is_vector(self) -> bool {
        self.0 >= Unit::FIRST_VGPR.0 && self.0 < Unit::FIRST_VIRTUAL_SGPR.0
    }

    pub const fn alone(self) -> Units {
        Units { first: self, count: 1 }
    }
}

impl std::fmt::Display for Unit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(register) = self.virtual_register() {
            let file = register.file();
            return write!(out, "%{}{}", file.letter(), register.first() - file.virtual_numbers().start);
        }
        match *self {
            Unit::VCC_LO => out.write_str("vcc_lo"),
            Unit::VCC_HI => out.write_str("vcc_hi"),
            Unit::M0 => out.write_str("m0"),
            Unit::EXEC_LO => out.write_str("exec_lo"),
            Unit::EXEC_HI => out.write_str("exec_hi"),
            Unit::SCC => out.write_str("scc"),
            Unit::MODE => out.write_str("mode"),
            unit if unit >= Unit::FIRST_AGPR => write!(out, "a{}", unit.0 - Unit::FIRST_AGPR.0),
            unit if unit >= Unit::FIRST_VGPR => write!(out, "v{}", unit.0 - Unit::FIRST_VGPR.0),
            unit if unit >= Unit::FIRST_TTMP => write!(out, "ttmp{}", unit.0 - Unit::FIRST_TTMP.0),
            unit => write!(out, "s{}", unit.0),
        }
    }
}

/// A run of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Units {
    pub first: Unit,
    pub count: u8,
}

impl Units {
    pub const fn indices(self) -> Range<usize> {
        self.first.index()..self.first.index() + self.count as usize
    }

    pub fn iter(self) -> impl Iterator<Item = Unit> {
        (self.first.0..self.first.0 + u16::from(self.count)).map(Unit)
    }

    /// One bit for each unit, for units below [`Unit::SCC`].
    pub const fn scalar_mask(self) -> u128 {
        ((1 << self.count) - 1) << self.first.0
    }

    pub const fn overlaps(self, other: Units) -> bool {
        self.first.0 < other.first.0 + other.count as u16 && other.first.0 < self.first.0 + self.count as u16
    }
}
