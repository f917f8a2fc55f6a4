//! Compatibility with StinkyTofu: its text IR, its pass names, its unverified passes and its command line.

pub mod catalog;
pub mod command;
pub mod passes;
pub mod stir;
