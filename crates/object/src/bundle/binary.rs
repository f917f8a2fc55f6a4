//! Binary offload bundles. A file may concatenate any number, with zero padding between them.

use super::compression::{self, Compression};
use super::header::{TRUNCATED, read_integer};
use super::{Entry, check_entry_count};
use wavesmith_asm::limits::MAX_INPUT_SIZE;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// Clang's alignment of the code objects and the bundles in a HIP fat binary.
const ALIGNMENT: usize = 4096;

/// How a file's bundles were stored.
#[derive(Debug, Default)]
pub(super) struct Layout {
    /// The file offset and the compression of each bundle.
    bundles: Vec<(usize, Option<Compression>)>,
    /// The size of the file if it ends in padding, else 0.
    padded_size: usize,
}

pub(crate) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || compression::is_compressed(bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Result<(Vec<Entry>, Layout), String> {
    let mut parser = Parser { entries: Vec::new(), layout: Layout::default(), byte_budget: MAX_INPUT_SIZE };
    let mut offset = 0;
    while offset < bytes.len() {
        let rest = &bytes[offset..];
        let (size, compression) = if compression::is_compressed(rest) {
            let (contents, size, compression) = compression::decompress(rest, parser.byte_budget)?;
            let byte_budget = parser.byte_budget - contents.len();
            let end = parser.parse_bundle(&contents)?;
            parser.byte_budget = parser.byte_budget.min(byte_budget);
            if contents[end..].iter().any(|&byte| byte != 0) {
                return Err(format!(
                    "the compressed bundle at offset {offset:#x} has data after its last member"
                ));
            }
            (size, Some(compression))
        } else if rest.starts_with(MAGIC) {
            (parser.parse_bundle(rest)?, None)
        } else {
            return Err(format!("expected an offload bundle or padding at offset {offset:#x}"));
        };
        parser.layout.bundles.push((offset, compression));
        let padding = rest[size..].iter().take_while(|&&byte| byte == 0).count();
        offset += size + padding;
        parser.layout.padded_size = if padding > 0 { offset } else { 0 };
    }
    Ok((parser.entries, parser.layout))
}

struct Parser {
    entries: Vec<Entry>,
    layout: Layout,
    /// How many more bytes may be unpacked. Members can overlap, so the file's size is no bound.
    byte_budget: usize,
}

impl Parser {
    /// Returns the size of the uncompressed bundle that `bytes` start with.
    fn parse_bundle(&mut self, bytes: &[u8]) -> Result<usize, String> {
        let mut header = bytes.strip_prefix(MAGIC).ok_or("the compressed data is not an offload bundle")?;
        let (count, mut end) = (read_integer(&mut header, 8)?, 0);
        if count == 0 {
            return Err("the offload bundle has no members".to_owned());
        }
        check_entry_count(self.entries.len().saturating_add(count))?;
        for _ in 0..count {
            let [offset, size, id_length] = [(); 3].map(|()| read_integer(&mut header, 8));
            let (offset, size) = (offset?, size?);
            let id = header.split_off(..id_length?).ok_or(TRUNCATED)?;
            let contents = bytes.get(offset..).and_then(|rest| rest.get(..size)).ok_or(TRUNCATED)?;
            self.byte_budget = self.byte_budget.checked_sub(size).ok_or_else(compression::describe_limit)?;
            end = end.max(offset + size);
            let bundle_index = self.layout.bundles.len();
            self.entries.push(Entry { id: id.to_vec(), bytes: contents.to_vec(), bundle_index, offset });
        }
        Ok(end.max(bytes.len() - header.len()))
    }
}

/// Every bundle and member keeps its offset unless the one before it has grown past that.
pub(super) fn write(entries: &[Entry], layout: &Layout) -> Vec<u8> {
    let mut file = Vec::new();
    for entries in entries.chunk_by(|first, second| first.bundle_index == second.bundle_index) {
        let (offset, compression) = layout.bundles.get(entries[0].bundle_index).copied().unwrap_or_default();
        let bundle = write_bundle(entries);
        pad_to_offset(&mut file, offset);
        file.extend(compression.map(|compression| compression.compress(&bundle)).unwrap_or(bundle));
    }
    file.resize(file.len().max(layout.padded_size), 0);
    file
}

fn write_bundle(entries: &[Entry]) -> Vec<u8> {
    let mut header = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut bundle =
        vec![0; header.len() + entries.iter().map(|entry| 3 * 8 + entry.id.len()).sum::<usize>()];
    for entry in entries {
        pad_to_offset(&mut bundle, entry.offset);
        let fields = [bundle.len(), entry.bytes.len(), entry.id.len()];
        header.extend(fields.into_iter().flat_map(|field| (field as u64).to_le_bytes()));
        header.extend(&entry.id);
        bundle.extend(&entry.bytes);
    }
    bundle[..header.len()].copy_from_slice(&header);
    bundle
}

/// Pads to `offset`, or to the next aligned one if `bytes` are already longer.
fn pad_to_offset(bytes: &mut Vec<u8>, offset: usize) {
    bytes.resize(if bytes.len() <= offset { offset } else { bytes.len().next_multiple_of(ALIGNMENT) }, 0);
}
