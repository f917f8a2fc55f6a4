//! Reads the integer fields of bundle headers.

pub(super) const TRUNCATED: &str = "the offload bundle is truncated";

/// Consumes a little-endian integer of `width` bytes.
pub(super) fn read_integer(rest: &mut &[u8], width: usize) -> Result<usize, &'static str> {
    let bytes = rest.split_off(..width).ok_or(TRUNCATED)?;
    let value = bytes.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte));
    usize::try_from(value).map_err(|_| TRUNCATED)
}
