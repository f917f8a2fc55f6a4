//! Sets that are the bits of one word.

/// The indices of the set bits, lowest first.
#[inline]
pub fn set_bits(set: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut rest: u64 = set.into();
    std::iter::from_fn(move || {
        let lowest = rest.lowest_one()?;
        rest &= rest - 1;
        Some(lowest as usize)
    })
}
