//! The dynamic tags that linker options add, such as `DT_SONAME`. A disassembly carries them in a section of its
//! own, which the loadable writer turns back into tags.

use object::elf as constants;

/// Each entry is a 64-bit tag, followed by a string with its terminator or by a 64-bit value.
pub(super) const SECTION_NAME: &str = wavesmith_ir::Section::DYNAMIC_TAGS;

#[derive(Clone)]
pub(super) enum TagValue {
    Number(u64),
    String(Vec<u8>),
}

pub(super) type Tag = (constants::DynamicTag, TagValue);

pub(super) fn has_string_value(tag: constants::DynamicTag) -> bool {
    use constants::{DT_AUXILIARY, DT_FILTER, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
    matches!(tag, DT_NEEDED | DT_SONAME | DT_RPATH | DT_RUNPATH | DT_AUXILIARY | DT_FILTER)
}

/// Whether the value is a number that does not depend on the layout.
pub(super) fn has_flags_value(tag: constants::DynamicTag) -> bool {
    use constants::{DT_BIND_NOW, DT_DEBUG, DT_FLAGS, DT_FLAGS_1, DT_SYMBOLIC, DT_TEXTREL};
    matches!(tag, DT_FLAGS | DT_FLAGS_1 | DT_SYMBOLIC | DT_TEXTREL | DT_BIND_NOW | DT_DEBUG)
}

/// Whether the loadable writer derives the tag from the sections and symbols.
pub(super) fn is_derived(tag: constants::DynamicTag) -> bool {
    use constants::*;
    matches!(tag, DT_NULL | DT_RELA | DT_RELASZ | DT_RELAENT | DT_RELACOUNT | DT_SYMTAB | DT_SYMENT)
        || matches!(tag, DT_STRTAB | DT_STRSZ | DT_GNU_HASH | DT_HASH | DT_INIT | DT_FINI)
        || matches!(tag, DT_INIT_ARRAY | DT_INIT_ARRAYSZ | DT_FINI_ARRAY | DT_FINI_ARRAYSZ)
}

pub(super) fn encode_tags(tags: &[Tag]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (tag, value) in tags {
        bytes.extend(tag.0.to_le_bytes());
        match value {
            TagValue::Number(number) => bytes.extend(number.to_le_bytes()),
            TagValue::String(string) => bytes.extend(string.iter().chain(&[0])),
        }
    }
    bytes
}

/// `None` if an entry is truncated or has a tag that cannot be carried.
pub(super) fn decode_tags(mut bytes: &[u8]) -> Option<Vec<Tag>> {
    let mut tags = Vec::new();
    while !bytes.is_empty() {
        let (tag, rest) = bytes.split_first_chunk()?;
        let tag = constants::DynamicTag(i64::from_le_bytes(*tag));
        let (value, size) = if has_string_value(tag) {
            let length = memchr::memchr(0, rest)?;
            (TagValue::String(rest[..length].to_vec()), length + 1)
        } else {
            (TagValue::Number(u64::from_le_bytes(*rest.first_chunk().filter(|_| has_flags_value(tag))?)), 8)
        };
        tags.push((tag, value));
        bytes = &rest[size..];
    }
    Some(tags)
}
