//! The encoding families of each generation: how to tell them apart, and where their opcodes lie.

pub(super) struct Family {
    pub(super) name: &'static str,
    prefix: u32,
    prefix_mask: u32,
    opcode_mask: u32,
    /// Without a literal or a DPP or SDWA word.
    pub(super) bytes: u8,
}

const fn family(name: &'static str, prefix: u32, prefix_bits: u32, opcode_mask: u32, bytes: u8) -> Family {
    Family { name, prefix, prefix_mask: u32::MAX << (32 - prefix_bits), opcode_mask, bytes }
}

/// Longer prefixes come first.
const EVERY_GENERATION: &[Family] = &[
    family("sop1", 0xbe80_0000, 9, 0x0000_ff00, 4),
    family("sopc", 0xbf00_0000, 9, 0x007f_0000, 4),
    family("sopp", 0xbf80_0000, 9, 0x007f_0000, 4),
    family("sopk", 0xb000_0000, 4, 0x0f80_0000, 4),
    family("sop2", 0x8000_0000, 2, 0x3f80_0000, 4),
    family("vop1", 0x7e00_0000, 7, 0x0001_fe00, 4),
    family("vopc", 0x7c00_0000, 7, 0x01fe_0000, 4),
    family("vop2", 0x0000_0000, 1, 0x7e00_0000, 4),
];

pub(super) const GFX9: &[Family] = &[
    family("smem", 0xc000_0000, 6, 0x03fc_0000, 8),
    family("vop3p", 0xd380_0000, 9, 0x007f_0000, 8),
    family("vop3", 0xd000_0000, 6, 0x03ff_0000, 8),
    family("ds", 0xd800_0000, 6, 0x01fe_0000, 8),
    family("flat", 0xdc00_0000, 6, 0x01fc_c000, 8),
    family("buffer", 0xe000_0000, 6, 0x01fc_0000, 8),
    family("buffer", 0xe800_0000, 6, 0x0007_8000, 8),
];

pub(super) const GFX12: &[Family] = &[
    family("buffer", 0xc400_0000, 6, 0x003f_c000, 12),
    family("vopd", 0xc800_0000, 6, 0x03fe_0000, 8),
    family("vop3p", 0xcc00_0000, 8, 0x00ff_0000, 8),
    family("vinterp", 0xcd00_0000, 8, 0x007f_0000, 8),
    family("ds-direct", 0xce00_0000, 8, 0x0030_0000, 4),
    family("vopd3", 0xcf00_0000, 8, 0x00ff_f000, 12),
    family("image", 0xd000_0000, 6, 0x003f_c000, 12),
    family("vop3", 0xd400_0000, 6, 0x03ff_0000, 8),
    family("ds", 0xd800_0000, 6, 0x03fc_0000, 8),
    family("sample", 0xe400_0000, 6, 0x003f_c000, 12),
    family("flat", 0xec00_0000, 6, 0x033f_c000, 12),
    family("smem", 0xf400_0000, 6, 0x0007_e000, 8),
    family("export", 0xf800_0000, 6, 0x0000_0000, 8),
];

impl Family {
    pub(super) fn of(word: u128, generation: &'static [Family]) -> Option<&'static Family> {
        EVERY_GENERATION
            .iter()
            .chain(generation)
            .find(|family| word as u32 & family.prefix_mask == family.prefix)
    }

    pub(super) fn opcode_bits(&self) -> u128 {
        u128::from(self.prefix_mask | self.opcode_mask)
    }

    pub(super) fn is_alu(&self) -> bool {
        self.name.starts_with("sop") || self.name.starts_with('v')
    }
}
