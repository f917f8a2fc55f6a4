//! Lowers target-neutral operations to assembly text with virtual registers, no waits and no nops.
//!
//! Uniform values stay in SGPRs. Pure operations are value-numbered, hoisted out of every loop that they do not
//! depend on, and deleted if their result is unused.

mod buffer;
mod control;
mod division;
mod emitter;
mod float;
mod integer;
mod kernel;
mod selection;
#[cfg(test)]
mod tests;

pub use buffer::{Buffer, BufferAccess};
pub use control::Loop;
pub use emitter::{Class, Dword, Dwords, Emitter};
pub use float::{Float, FloatOperation};
pub use integer::{Comparison, Integer, IntegerOperation};
pub use kernel::{Argument, ArgumentKind, KernelHeader, format_metadata, format_versioned_metadata};
pub use wavesmith_isa::BufferAtomic;
