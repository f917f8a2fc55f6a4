//! From a mnemonic as people write it to the opcodes that it may mean.

use std::ops::Range;

use crate::{Arch, Opcode, Variant, WaveSize, table};

/// The opcodes of a mnemonic, in the order in which the assembler tries them.
#[derive(Clone, Debug)]
pub struct Candidates {
    opcodes: Range<u16>,
    /// A bit for each [`Variant`] that the suffix allows.
    variants: u8,
}

impl Candidates {
    /// Looks up a lower-case mnemonic or alias, with or without an encoding suffix.
    #[inline]
    pub fn of(arch: Arch, mnemonic: &[u8]) -> Option<Candidates> {
        let bit = |variant: Variant| 1 << variant as u8;
        let long_dpp = bit(Variant::E64Dpp) | bit(Variant::E64Dpp8);
        let (stem, variants) = match mnemonic {
            [stem @ .., b'_', b'e', b'3', b'2'] => (stem, bit(Variant::E32) | bit(Variant::Only)),
            [stem @ .., b'_', b'e', b'6', b'4'] => (stem, bit(Variant::E64) | long_dpp),
            [stem @ .., b'_', b'e', b'6', b'4', b'_', b'd', b'p', b'p'] => (stem, long_dpp),
            [stem @ .., b'_', b'd', b'p', b'p'] => (stem, bit(Variant::Dpp) | bit(Variant::Dpp8)),
            [stem @ .., b'_', b's', b'd', b'w', b'a'] => (stem, bit(Variant::Sdwa)),
            _ => (mnemonic, u8::MAX),
        };
        Some(Candidates { opcodes: table::by_name(arch, stem)?, variants })
    }

    /// Whether the mnemonic is half of a dual instruction, which is looked up as both names around `::`.
    #[inline]
    pub fn is_dual_half(mnemonic: &[u8]) -> bool {
        mnemonic.starts_with(b"v_dual_")
    }

    /// The same mnemonic without its suffix.
    pub fn in_any_encoding(self) -> Candidates {
        Candidates { variants: u8::MAX, ..self }
    }

    /// The first opcode, whatever the suffix: all of them agree on most properties.
    #[inline]
    pub fn representative(&self) -> Opcode {
        Opcode(self.opcodes.start)
    }
}

impl Iterator for Candidates {
    type Item = Opcode;

    #[inline]
    fn next(&mut self) -> Option<Opcode> {
        self.opcodes.by_ref().map(Opcode).find(|opcode| self.variants >> opcode.variant() as u8 & 1 == 1)
    }
}

impl Arch {
    /// Whether the tables have its instructions for this wave size.
    pub fn has_wave_size(self, wave: WaveSize) -> bool {
        wave == self.subtarget().default_wave
            || Opcode::all(self).any(|opcode| !opcode.exists_in(self.subtarget().default_wave))
    }

    /// Every mnemonic and alias, without suffixes. Those of dual instructions come in pairs around `::`.
    pub fn mnemonics(self) -> impl Iterator<Item = &'static str> {
        table::names(self)
    }
}

impl Opcode {
    /// The opcode that LLVM prints as `name`, such as `s_nop` or `v_mov_b32_e32`.
    pub fn named(arch: Arch, name: &str) -> Option<Opcode> {
        Candidates::of(arch, name.as_bytes())?.next()
    }
}
