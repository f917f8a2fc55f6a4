//! Compressed offload bundles: a header, then one bundle as a zlib or a zstd stream.

use std::io::Read;

use md5::{Digest, Md5};
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use ruzstd::encoding::CompressionLevel;

use super::header::read_integer;
use wavesmith_asm::limits::MAX_INPUT_SIZE;

const MAGIC: &[u8] = b"CCOB";
/// The number of bytes of the uncompressed bundle's MD5 digest that the header has.
const HASH_SIZE: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Compression {
    version: u16,
    method: Method,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Zlib = 0,
    Zstd = 1,
}

pub(super) fn is_compressed(bytes: &[u8]) -> bool {
    bytes.strip_prefix(MAGIC).is_some_and(|rest| matches!(rest, [_, 0, ..]))
}

pub(super) fn describe_limit() -> String {
    format!("the file's bundles would unpack to more than {} MiB", MAX_INPUT_SIZE >> 20)
}

/// The contents, the compressed size and the compression of the bundle that `bytes` start with.
pub(super) fn decompress(bytes: &[u8], max_size: usize) -> Result<(Vec<u8>, usize, Compression), String> {
    let mut rest = &bytes[MAGIC.len()..];
    let version = match read_integer(&mut rest, 2)? {
        version @ 1..=3 => version as u16,
        version => return Err(format!("compressed bundles of version {version} are not supported")),
    };
    let method = match read_integer(&mut rest, 2)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        method => return Err(format!("compression method {method} is not supported")),
    };
    let compression = Compression { version, method };
    let [compressed_size_width, size_width] = compression.get_size_widths();
    read_integer(&mut rest, compressed_size_width)?;
    let size = read_integer(&mut rest, size_width)?;
    rest = rest.get(HASH_SIZE..).unwrap_or_default();
    if size > max_size {
        return Err(describe_limit());
    }
    // Version 1 does not state its compressed size, so the end of the stream gives it.
    let contents = match method {
        Method::Zlib => decompress_zlib(&mut rest, size),
        Method::Zstd => decompress_zstd(&mut rest, size),
    };
    let contents = contents.filter(|contents| contents.len() == size);
    Ok((contents.ok_or("the bundle's compressed data is corrupt")?, bytes.len() - rest.len(), compression))
}

fn decompress_zlib(rest: &mut &[u8], size: usize) -> Option<Vec<u8>> {
    let mut contents = vec![0; size];
    let result =
        inflate(&mut InflateState::new_boxed(DataFormat::Zlib), rest, &mut contents, MZFlush::Finish);
    contents.truncate(result.bytes_written);
    *rest = &rest[result.bytes_consumed..];
    (result.status == Ok(MZStatus::StreamEnd)).then_some(contents)
}

fn decompress_zstd(rest: &mut &[u8], size: usize) -> Option<Vec<u8>> {
    let mut contents = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(rest).ok()?;
    decoder.take(size as u64 + 1).read_to_end(&mut contents).ok().map(|_| contents)
}

impl Compression {
    /// The widths in bytes of the header's compressed size and uncompressed size.
    fn get_size_widths(self) -> [usize; 2] {
        match self.version {
            1 => [0, 4],
            2 => [4, 4],
            _ => [8, 8],
        }
    }

    pub(super) fn compress(self, bundle: &[u8]) -> Vec<u8> {
        const ZLIB_LEVEL: u8 = 6;
        let stream = match self.method {
            Method::Zlib => miniz_oxide::deflate::compress_to_vec_zlib(bundle, ZLIB_LEVEL),
            Method::Zstd => ruzstd::encoding::compress_to_vec(bundle, CompressionLevel::Fastest),
        };
        let mut bytes = [MAGIC, &self.version.to_le_bytes(), &(self.method as u16).to_le_bytes()].concat();
        let widths = self.get_size_widths();
        let compressed_size = bytes.len() + widths.iter().sum::<usize>() + HASH_SIZE + stream.len();
        for (size, width) in [compressed_size, bundle.len()].into_iter().zip(widths) {
            bytes.extend(&(size as u64).to_le_bytes()[..width]);
        }
        bytes.extend(&Md5::digest(bundle)[..HASH_SIZE]);
        bytes.extend(stream);
        bytes
    }
}
