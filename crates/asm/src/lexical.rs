//! Character classes, and the lengths of whitespace, comments and strings.

#[inline]
pub(crate) fn is_whitespace(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Generators pad lines with many spaces, so those are skipped eight at a time.
pub fn count_leading_whitespace(text: &[u8]) -> usize {
    let spaces = 8 * text.as_chunks().0.iter().take_while(|&chunk| chunk == b"        ").count();
    spaces + text[spaces..].iter().take_while(|&&byte| is_whitespace(byte)).count()
}

/// The length of the closed `/* */` comment that `text` starts with.
pub fn measure_block_comment(text: &[u8]) -> Option<usize> {
    let inside = text.strip_prefix(b"/*")?;
    inside.windows(2).position(|pair| pair == b"*/").map(|end| end + 4)
}

/// The length of the string that `text` starts with, if it is closed on its line.
pub fn measure_string(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match text.get(at)? {
            b'"' => return Some(at + 1),
            b'\n' => return None,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

#[inline]
pub fn starts_identifier(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'.' | b'$')
}

#[inline]
pub fn continues_identifier(byte: u8) -> bool {
    static TABLE: [bool; 256] =
        byte_table!(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'@' | b'?'));
    TABLE[usize::from(byte)]
}

/// The outcome of a test for each byte, as a constant.
#[macro_export]
macro_rules! byte_table {
    (|$byte:ident| $test:expr) => {{
        let (mut table, mut index) = ([false; 256], 0);
        while index < table.len() {
            let $byte = index as u8;
            table[index] = $test;
            index += 1;
        }
        table
    }};
}
pub use byte_table;
