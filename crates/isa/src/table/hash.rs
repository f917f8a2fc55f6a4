//! The hash of a mnemonic, which the build script shares.

/// The size of each target's table of names.
pub(crate) const SLOTS: usize = 1 << 13;

#[inline]
pub(crate) fn slot(name: &[u8]) -> usize {
    let mix = |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = match name.last_chunk() {
        Some(last) => {
            let words = name.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            words.fold(mix(0, u64::from_le_bytes(*last)), mix)
        }
        None => mix(0, name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))),
    };
    (hash >> (64 - SLOTS.ilog2())) as usize
}
