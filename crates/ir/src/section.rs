//! Sections and the data in them. Instructions are not here: they belong to functions.

use crate::{ExprId, SourceId, SymbolId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionId(pub u16);

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: String,
    /// ELF's `sh_type`, `sh_flags` and `sh_entsize`.
    pub kind: u32,
    pub flags: u64,
    pub entry_size: u64,
    /// The symbol that names its COMDAT group.
    pub group: Option<SymbolId>,
    pub alignment: u32,
    pub size: u32,
    /// Instructions fill the gaps between these.
    pub pieces: Vec<Piece>,
    /// The bytes of every [`Content::Bytes`].
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub offset: u32,
    pub size: u32,
    /// The statement that it begins with.
    pub source: SourceId,
    pub content: Content,
}

#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// From this index of [`Section::bytes`].
    Bytes(u32),
    /// The low `width` bytes of `pattern`, over and over.
    Fill { pattern: u64, width: u8 },
    /// A value that depends on addresses or on a later definition.
    Value(ExprId),
    /// The module's kernel descriptor with this index.
    Descriptor(u32),
}

impl Content {
    /// Fills `out` with its first bytes. Returns false if they are not known before linking.
    pub fn write(self, section: &Section, out: &mut [u8]) -> bool {
        match self {
            Content::Bytes(start) => out.copy_from_slice(&section.bytes[start as usize..][..out.len()]),
            Content::Fill { pattern, width } => {
                let pattern = &pattern.to_le_bytes()[..width.into()];
                out.iter_mut().zip(pattern.iter().cycle()).for_each(|(byte, value)| *byte = *value);
            }
            Content::Value(_) | Content::Descriptor(_) => return false,
        }
        true
    }
}

impl SectionId {
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Section {
    pub const WRITABLE: u64 = 1;
    pub const ALLOCATED: u64 = 2;
    pub const EXECUTABLE: u64 = 4;
    pub const MERGED: u64 = 0x10;
    pub const GROUPED: u64 = 0x200;

    /// The name of the section from which a loadable object gets the dynamic tags that nothing else implies.
    pub const DYNAMIC_TAGS: &str = ".wavesmith.dynamic";

    /// The letters of `.section`.
    pub const FLAG_LETTERS: [(u8, u64); 8] = [
        (b'a', Section::ALLOCATED),
        (b'w', Section::WRITABLE),
        (b'x', Section::EXECUTABLE),
        (b'M', Section::MERGED),
        (b'S', 0x20),
        (b'G', Section::GROUPED),
        (b'R', 0x20_0000),
        (b'e', 0x8000_0000),
    ];

    pub const PROGRAM_BITS: u32 = 1;
    pub const NO_BITS: u32 = 8;
    /// The types of `.section`.
    pub const KINDS: [(&str, u32); 5] = [
        ("progbits", Section::PROGRAM_BITS),
        ("note", 7),
        ("nobits", Section::NO_BITS),
        ("init_array", 14),
        ("fini_array", 15),
    ];

    pub fn is_debug(&self) -> bool {
        self.name.starts_with(".debug_")
    }

    pub fn is_code(&self) -> bool {
        self.flags & Section::EXECUTABLE != 0
    }

    /// Whether it is loaded with the program, as debug information is not.
    pub fn is_allocated(&self) -> bool {
        self.flags & Section::ALLOCATED != 0
    }
}
