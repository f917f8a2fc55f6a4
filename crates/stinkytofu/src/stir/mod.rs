//! StinkyTofu's text IR, and its spelling of assembly.
//!
//! Both are alternative syntaxes for assembly text. Reading translates line by line and passes the result to the
//! assembly reader; writing reformats the assembly writer's output. So there is one instruction parser, and no
//! information is lost.

mod attributes;
mod dialect;
mod final_text;
mod parts;
mod read;
mod write;

use wavesmith_isa::Arch;

pub use dialect::{DialectOptions, read_dialect, write_dialect};
pub use read::{is_stir, read};
pub use write::{StirOptions, write};

/// The only target that StinkyTofu has, and so that of a file that names none.
const DEFAULT_ARCH: Arch = Arch::Gfx1250;
/// A block's generated label is this prefix, the function's number, a dot and the block's name. With no name, it
/// marks the start of a function.
const BLOCK_PREFIX: &str = ".Lst";
/// Starts a comment with attributes that do not affect the instruction itself.
const KEPT_ATTRIBUTES: &str = "st.attributes ";
/// An empty pinned region is a scheduling barrier. The first comment contains the original line.
const FENCE: [&str; 2] = ["wavesmith: pin st.fence ", "wavesmith: unpin st.fence"];

/// The name of the block, if `label` is a generated block label.
fn parse_block_label(label: &[u8]) -> Option<&[u8]> {
    let numbered = label.strip_prefix(BLOCK_PREFIX.as_bytes())?;
    let digits = numbered.iter().take_while(|byte| byte.is_ascii_digit()).count();
    numbered[digits..].strip_prefix(b".").filter(|_| digits > 0)
}

const fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'+')
}
