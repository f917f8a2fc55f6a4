//! Assembly text, in the dialects of LLVM 22 and LLVM 24.

pub mod cursor;
mod environment;
mod expression;
mod fingerprint;
pub mod float;
mod foreign;
mod instruction;
pub mod lexical;
pub mod limits;
pub mod lines;
mod nearest;
pub mod number;
mod read;
mod virtual_registers;
mod write;

use std::path::PathBuf;

use wavesmith_isa::{Arch, WaveSize};

pub use foreign::{check_native_syntax, is_preprocessor_directive};
pub use instruction::format_dpp_control;
pub use instruction::{LineError, Spelling, choose_spelling, format_instruction, parse_instruction};
pub use read::metadata::parse_scalar as parse_metadata_scalar;
pub use read::read;
pub use write::{Destination, write, write_to};

pub use instruction::{Names, print_exact};
pub use write::{compute_msbs, write_data, write_dwords, write_relocation, write_symbol_name};

/// The options for reading an input.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The target of a file that names none.
    pub arch: Option<Arch>,
    /// Features in the syntax of `--mattr`, such as `+wavefrontsize64` or `-xnack`.
    pub features: Vec<String>,
    /// The directories that are searched last for included files, as with `-I`.
    pub include_folders: Vec<PathBuf>,
    /// Variables that are set before the first line.
    pub definitions: Vec<(String, i64)>,
    /// Accept virtual registers. Only the optimizer and the proof can process a module that has any.
    pub virtual_registers: bool,
    /// Accept instructions whose operands cannot be encoded. Such a module is valid only for standalone passes.
    pub is_loose: bool,
}

impl ReadOptions {
    /// The wave size that the features select, if any.
    pub fn get_wave_size(&self) -> Option<WaveSize> {
        let feature = self.features.iter().rfind(|feature| feature.contains("wavefrontsize"))?.trim();
        let is_wave32 = feature.starts_with('-') != feature.ends_with("32");
        Some(if is_wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 })
    }

    /// Whether a feature states the scope that stores may have, which `opt` must then enforce.
    pub fn names_cu_stores(&self) -> bool {
        self.features.iter().any(|feature| feature.ends_with("cu-stores"))
    }
}

/// The options for writing a module as text. By default, unchanged statements keep their source text.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Print every instruction from the IR, not from its source text.
    pub canonical: bool,
    /// Add a comment with the reason for each inserted instruction.
    pub explain: bool,
}

/// Parses the `NAME=VALUE` argument of `--defsym`.
pub fn parse_definition(text: &str) -> Result<(String, i64), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    let (sign, digits) = value.strip_prefix('-').map_or((1, value), |digits| (-1, digits));
    match number::parse_integer(digits.as_bytes()) {
        Ok((value, length)) if length == digits.len() => Ok((name.to_owned(), value.wrapping_mul(sign))),
        _ => Err(format!("`{value}` is not an integer")),
    }
}
