//! The library's calls: read, optimize, check, verify, assemble and report. The `wavesmith` crate re-exports them.
//!
//! Nothing here prints or writes a file: results and diagnostics are returned as data.

#![warn(missing_docs)]

mod assemble;
mod check;
mod input;
mod optimize;
mod render;
pub mod report;
mod verify;

pub use assemble::{assemble, emit_object, rewrite_object, warn_of_debug_information};
pub use check::{Hazard, Sarif, check, fix, fix_except, rule_names};
pub use input::{FunctionFilter, read, read_member, require_function};
pub use optimize::{Change, OptimizeOptions, Optimized, Summary, optimize};
pub use render::{escape_control_characters, qualify_file_name, render};
pub use verify::verify_files;
