//! The limits that several formats share. Each is set so that an input that exceeds it is rejected within two
//! seconds.

use wavesmith_ir::{Diagnostic, Location, Source};

/// The maximum size in bytes of an input, and of the sections of a module.
pub const MAX_INPUT_SIZE: usize = scale_limit(256 << 20);
/// The maximum number of bytes of assembly that macros, repetitions and includes may add, or that MLIR may lower
/// to.
pub const MAX_EXPANSION: usize = scale_limit(64 << 20);
/// The maximum number of lines in a file, and of statements once its macros are expanded.
pub const MAX_STATEMENTS: usize = scale_limit(4_000_000);
pub const MAX_ERRORS: usize = 4000;
const MAX_LINE_LENGTH: usize = 16 << 20;

/// The magic numbers of files that users may pass in place of text, each with its error message.
const BINARY_FORMATS: [(&[u8], &str); 6] = [
    (b"ML\xefR", "MLIR bytecode is not supported: convert it to text with `mlir-opt`"),
    (b"BC\xc0\xde", "LLVM bitcode is not supported: compile it to assembly with `llc`"),
    (b"!<arch>\n", "a static archive is not supported: extract its members with `ar x`"),
    (b"PK\x03\x04", "a ZIP archive is not supported: extract its files"),
    (b"\x1f\x8b", "a gzip file is not supported: decompress it"),
    (b"\x28\xb5\x2f\xfd", "a zstd file is not supported: decompress it"),
];

/// Fuzzing builds have lower limits, so that the fuzzer exceeds them often and spends little time below them.
pub const fn scale_limit(limit: usize) -> usize {
    if cfg!(fuzzing) { limit / 256 } else { limit }
}

/// An error about a file as a whole.
pub fn create_file_error(name: &str, message: impl Into<String>) -> Vec<Diagnostic> {
    vec![Diagnostic::error(Location::File(name.to_owned()), message)]
}

pub fn check_size(name: &str, bytes: &[u8]) -> Result<(), Vec<Diagnostic>> {
    match bytes.len() {
        ..=MAX_INPUT_SIZE => Ok(()),
        _ => Err(create_file_error(name, format!("the file is larger than {} MiB", MAX_INPUT_SIZE >> 20))),
    }
}

/// Returns `bytes` if they are text that is within the limits.
pub fn check_text(name: &str, bytes: Vec<u8>) -> Result<Vec<u8>, Vec<Diagnostic>> {
    check_size(name, &bytes)?;
    let (at, message) = match bytes[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(create_file_error(name, "the file is UTF-16: save it as UTF-8"));
        }
        _ if let Some((_, message)) = BINARY_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) => {
            return Err(create_file_error(name, *message));
        }
        [_, 0, ..] | [0, ..] => {
            return Err(create_file_error(name, "the file is not text in UTF-8 or Latin-1"));
        }
        _ if let Some(at) = find_excess_line(&bytes) => {
            (at, format!("the file has more than {MAX_STATEMENTS} lines"))
        }
        _ if let Some(at) = find_long_line(&bytes) => {
            (at, format!("this line is longer than {} MiB", MAX_LINE_LENGTH >> 20))
        }
        _ => return Ok(bytes),
    };
    // Indexing the lines after the error could take longer than everything else.
    let mut shown = bytes;
    shown.truncate(at + 200);
    Err(vec![Diagnostic::error(Source::of_file(name, shown).span(at as u32..at as u32), message)])
}

/// Where the first line past the limit starts.
fn find_excess_line(text: &[u8]) -> Option<usize> {
    let has_too_many = |&ending: &u8| {
        text.len() > MAX_STATEMENTS && memchr::memchr_iter(ending, text).count() >= MAX_STATEMENTS
    };
    let ending = b"\n\r".iter().copied().find(has_too_many)?;
    Some(memchr::memchr_iter(ending, text).nth(MAX_STATEMENTS - 1)? + 1).filter(|&start| start < text.len())
}

/// Where the first line that is too long starts.
fn find_long_line(text: &[u8]) -> Option<usize> {
    let mut start = 0;
    loop {
        match memchr::memrchr2(b'\n', b'\r', text.get(start..=start + MAX_LINE_LENGTH)?) {
            Some(length) => start += length + 1,
            None => return Some(start),
        }
    }
}
