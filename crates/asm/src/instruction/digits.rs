//! Appends numbers and names without `core::fmt`, which would cost more than the rest of printing.

#[inline]
pub(crate) fn push_decimal(value: i64, out: &mut Vec<u8>) {
    match u16::try_from(value) {
        Ok(small @ ..ShortText::NUMBER_LIMIT) => ShortText::default().with_number(small).append_to(out),
        _ => {
            out.extend((value < 0).then_some(b'-'));
            push_digits::<10>(value.unsigned_abs(), out);
        }
    }
}

/// Up to eight bytes of text, packed in an integer.
#[derive(Clone, Copy, Default)]
pub(super) struct ShortText {
    bytes: u64,
    length: u32,
}

impl ShortText {
    /// More than any target has registers.
    const NUMBER_LIMIT: u16 = 2048;

    #[inline]
    fn with_bytes(self, bytes: u32, length: u32) -> ShortText {
        ShortText { bytes: self.bytes | u64::from(bytes) << (8 * self.length), length: self.length + length }
    }

    #[inline]
    pub(super) fn with_byte(self, byte: u8) -> ShortText {
        self.with_bytes(byte.into(), 1)
    }

    /// A number below [`ShortText::NUMBER_LIMIT`].
    #[inline]
    pub(super) fn with_number(self, number: u16) -> ShortText {
        static DIGITS: [u32; ShortText::NUMBER_LIMIT as usize] = {
            let mut table = [0; ShortText::NUMBER_LIMIT as usize];
            let mut number = 0;
            while number < table.len() {
                let before = if number < 10 { 0 } else { table[number / 10] };
                table[number] = before | (b'0' as u32 + number as u32 % 10) << (8 * count_bytes(before));
                number += 1;
            }
            table
        };
        let digits = DIGITS[usize::from(number % ShortText::NUMBER_LIMIT)];
        self.with_bytes(digits, count_bytes(digits))
    }

    /// A fixed-size copy and a truncation avoid a call to `memcpy`.
    #[inline]
    pub(super) fn append_to(self, out: &mut Vec<u8>) {
        let end = out.len() + self.length as usize;
        out.extend_from_slice(&self.bytes.to_le_bytes());
        out.truncate(end);
    }
}

#[inline]
const fn count_bytes(text: u32) -> u32 {
    4 - text.leading_zeros() / 8
}

/// With `0x`.
pub(super) fn push_hex(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    push_digits::<16>(value, out);
}

fn push_digits<const BASE: u64>(mut value: u64, out: &mut Vec<u8>) {
    let mut digits = [0; 20];
    let mut start = digits.len();
    while value > 0 || start == digits.len() {
        start -= 1;
        digits[start] = b"0123456789abcdef"[(value % BASE) as usize];
        value /= BASE;
    }
    out.extend_from_slice(&digits[start..]);
}

#[inline]
pub(super) fn push_str(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
}

/// The name at `value` in `names`, or else the number.
pub(super) fn push_name(names: &[&str], value: u32, out: &mut Vec<u8>) {
    match names.get(value as usize).filter(|name| !name.is_empty()) {
        Some(name) => push_str(name, out),
        None => push_decimal(value.into(), out),
    }
}

/// Each number after `separator`.
pub(super) fn push_arguments(numbers: &[u32], separator: &str, out: &mut Vec<u8>) {
    for &number in numbers {
        push_str(separator, out);
        push_decimal(number.into(), out);
    }
}
