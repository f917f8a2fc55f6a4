//! An optimizer, checker and assembler for AMD GPU assembly.
//!
//! [`read`] turns an input of any format into a [`Module`], which the other calls take. For an offload bundle
//! with several members, [`split_bundle`] and [`read_member`] give one each, and [`Container::join`] packs the results.
//!
//! | Command | Calls |
//! |---|---|
//! | `opt` | [`optimize`], then [`write()`], [`write_stir`] or [`emit_object`] |
//! | `check` | [`check()`], and [`fix`] for `--fix` |
//! | `verify` | [`verify`] |
//! | `asm`, `disasm` | [`assemble()`], [`disassemble`] |
//! | `report` | [`report::Report::of`] |
//!
//! Invalid input never causes a panic: a call that rejects it returns every [`Diagnostic`], which [`render()`]
//! formats. Calls share no state, so any number may run concurrently.
//!
#![doc = concat!("```\n", include_str!("../examples/optimize.rs"), "```")]
#![warn(missing_docs)]

// The command line uses the library by its name, as any other program would.
extern crate self as wavesmith;

#[doc(hidden)]
pub mod cli;

pub use wavesmith_asm::{Destination, ReadOptions, WriteOptions, write, write_to};
pub use wavesmith_check::{ModuleProof, ModuleProofOptions as VerifyOptions, verify_modules as verify};
pub use wavesmith_driver::{
    Change, FunctionFilter, Hazard, OptimizeOptions, Optimized, Sarif, Summary, assemble, check, emit_object,
    fix, fix_except, optimize, read, read_member, render, report, require_function, rewrite_object,
    rule_names, verify_files, warn_of_debug_information,
};
pub use wavesmith_ir::{Diagnostic, Function, Location, Module, Severity, Span};
pub use wavesmith_isa::Arch;
pub use wavesmith_object::bundle::{Container, Member, split as split_bundle};
pub use wavesmith_object::{Disassembly, Linkage, disassemble, is_object, warn_of_omitted_sections};
pub use wavesmith_passes::{ALLOCATE, FINALIZE, Limits, PASSES, Pass, RAISE};
pub use wavesmith_stinkytofu::stir::{StirOptions, write as write_stir};
