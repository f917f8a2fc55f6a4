//! Raw buffers: the layout of their descriptors, and the instructions that reach through one.

use crate::Arch;

/// A descriptor is four words. The base address starts at bit 0, and the stride is left zero.
#[derive(Clone, Copy, Debug)]
pub struct BufferLayout {
    pub base_bits: u32,
    /// Where `num_records`, the size in bytes, starts: in the second word or at the start of the third.
    pub size_first_bit: u32,
    pub size_bits: u32,
    /// The last word's flags, with bounds checks and without.
    pub checked_flags: u32,
    pub unchecked_flags: u32,
    /// No flag turns the checks off, so an unchecked buffer is given the largest size.
    pub always_checks: bool,
    /// The largest constant `offset:`.
    pub max_offset: u32,
    /// The lane's offset and the constant one are added modulo 2^32, so the first may be negative.
    pub offsets_wrap: bool,
    /// How a scalar offset of zero is written.
    pub no_scalar_offset: &'static str,
    /// The modifier that makes an atomic return what memory held.
    pub returning: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferOperation {
    Load,
    Store,
    Atomic(BufferAtomic),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferAtomic {
    Swap,
    /// Its data is the new value, then the one to compare with.
    CompareSwap,
    Add,
    Subtract,
    And,
    Or,
    Xor,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
    FloatAdd,
    FloatMin,
    FloatMax,
    PackedHalfAdd,
    PackedBrainFloatAdd,
}

impl Arch {
    /// The instruction that does `operation` on a value of `bits` bits. A narrow load fills up with zeros.
    pub fn buffer_mnemonic(self, operation: BufferOperation, bits: u32) -> Option<&'static str> {
        use BufferAtomic::*;
        let name = match operation {
            BufferOperation::Load if bits < 32 => "load_u",
            BufferOperation::Load => "load_b",
            BufferOperation::Store => "store_b",
            BufferOperation::Atomic(atomic) => match atomic {
                Swap => "atomic_swap_b",
                CompareSwap => "atomic_cmpswap_b",
                Add => "atomic_add_u",
                Subtract => "atomic_sub_u",
                And => "atomic_and_b",
                Or => "atomic_or_b",
                Xor => "atomic_xor_b",
                SignedMin => "atomic_min_i",
                SignedMax => "atomic_max_i",
                UnsignedMin => "atomic_min_u",
                UnsignedMax => "atomic_max_u",
                FloatAdd => "atomic_add_f",
                FloatMin => "atomic_min_num_f",
                FloatMax => "atomic_max_num_f",
                PackedHalfAdd => return self.spelling(&format!("buffer_atomic_pk_add_f{}", bits / 2)),
                PackedBrainFloatAdd => return self.spelling(&format!("buffer_atomic_pk_add_bf{}", bits / 2)),
            },
        };
        self.spelling(&format!("buffer_{name}{bits}"))
    }
}
