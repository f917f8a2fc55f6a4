//! The ELF note that contains a module's metadata, as MessagePack.

use std::cmp::Ordering;

use rmpv::Value;
use wavesmith_ir::{Metadata, Node};

pub(super) const OWNER: &[u8] = b"AMDGPU";
/// `NT_AMDGPU_METADATA`.
pub(super) const METADATA: u32 = 32;

/// Appends the note, byte for byte as LLVM writes it.
pub(super) fn write(document: &Metadata, out: &mut Vec<u8>) {
    let mut packed = Vec::new();
    rmpv::encode::write_value(&mut packed, &convert_metadata(document))
        .expect("writing to a `Vec` cannot fail");
    out.extend(
        [OWNER.len() as u32 + 1, packed.len() as u32, METADATA].into_iter().flat_map(u32::to_le_bytes),
    );
    for part in [&[OWNER, b"\0"].concat(), &packed] {
        out.extend_from_slice(part);
        out.resize(out.len().next_multiple_of(4), 0);
    }
}

fn convert_metadata(metadata: &Metadata) -> Value {
    match &metadata.node {
        Node::Nil => Value::Nil,
        Node::Signed(number) => (*number).into(),
        Node::Unsigned(number) => (*number).into(),
        Node::Bool(boolean) => (*boolean).into(),
        Node::Float(number) if (*number as f32).is_normal() => (*number as f32).into(),
        Node::Float(number) => (*number).into(),
        Node::String(text) => text.as_str().into(),
        Node::Array(items) => items.iter().map(convert_metadata).collect(),
        Node::Map(entries) => {
            // Reversed, so that the last of two equal keys is the one that stays.
            let mut entries: Vec<_> = entries.iter().rev().collect();
            entries.sort_by(|left, right| compare_keys(&left.0, &right.0));
            entries.dedup_by(|left, right| left.0.node == right.0.node);
            Value::Map(
                entries
                    .into_iter()
                    .map(|(key, item)| (convert_metadata(key), convert_metadata(item)))
                    .collect(),
            )
        }
    }
}

fn compare_keys(left: &Metadata, right: &Metadata) -> Ordering {
    let number = |key: &Metadata| if let Node::Unsigned(number) = key.node { number } else { u64::MAX };
    (left.as_str(), number(left)).cmp(&(right.as_str(), number(right)))
}
