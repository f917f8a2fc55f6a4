//! The length of an instruction from its encoding format alone, for opcodes and operands that the tables lack.

use super::{LITERAL, LITERAL64};
use crate::Arch;
use crate::subtarget::EncodingFamily;

/// The `src0` codes that add a dword: DPP8, DPP8 with `fi`, SDWA and DPP16.
const EXTENSION_CODES: [u32; 4] = [233, 234, 249, 250];

impl Arch {
    /// The size in bytes of the undecodable instruction that `bytes` start with, so that its later dwords are not
    /// decoded as instructions. It is 4 for a dword of no known encoding format.
    pub fn measure_encoding(self, bytes: &[u8]) -> usize {
        let mut dwords = bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword));
        let [first, second] = [(); 2].map(|()| dwords.next().unwrap_or(0));
        let scalar = |position: u32| first >> position & 0xff;
        let vector = |dword: u32, position: u32| dword >> position & 0x1ff;
        let (base_size, sources): (usize, &[u32]) = match first >> 23 {
            // VOP1, VOP2, VOPC
            ..0x100 => (4, &[vector(first, 0)]),
            // SOP2, SOPC
            0x100..0x160 | 0x17e => (4, &[scalar(0), scalar(8)]),
            // SOP1
            0x17d => (4, &[scalar(0)]),
            // SOPK, SOPP
            0x160..0x180 => (4, &[]),
            _ if self.subtarget().encoding_family == EncodingFamily::Gfx9 => match first >> 26 {
                // SMEM, VOP3 and VOP3P, DS, FLAT, MUBUF, MTBUF
                0x30 | 0x34 | 0x36 | 0x37 | 0x38 | 0x3a => (8, &[]),
                _ => (4, &[]),
            },
            _ => match first >> 24 {
                // VOP3P, VOP3
                0xcc | 0xd4..=0xd7 => (8, &[vector(second, 0), vector(second, 9), vector(second, 18)]),
                // VOPD
                0xc8..=0xcb => (8, &[vector(first, 0), vector(second, 0)]),
                // VINTERP, VDS, SMEM, VEXPORT
                0xcd | 0xd8..=0xdb | 0xf4..=0xfb => (8, &[]),
                // VBUFFER, VOPD3, VIMAGE, VSAMPLE, VFLAT
                0xc4..=0xc7 | 0xcf | 0xd0..=0xd3 | 0xe4..=0xe7 | 0xec..=0xee => (12, &[]),
                _ => (4, &[]),
            },
        };
        let is_scalar = first >> 30 == 0b10;
        let has_extension = !is_scalar && sources.first().is_some_and(|code| EXTENSION_CODES.contains(code));
        if self.has_64_bit_literals() && sources.contains(&LITERAL64) {
            base_size + 8
        } else {
            base_size + 4 * usize::from(has_extension || sources.contains(&LITERAL))
        }
    }
}
