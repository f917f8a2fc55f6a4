//! Target-neutral instruction classes with rocisa's names, for the Python builder.
//!
//! A class and its arguments become assembly text for one target, which the ordinary reader then validates.
//! Every argument reaches that text, or writing fails.

mod buffer;
mod class;
mod matrix;
mod memory;
mod names;
mod parameters;
mod register;
mod signature;
mod synchronization;
mod value;
mod writer;

pub use buffer::{TypedAccess, TypedBuffer, get_element_bits};
pub use class::Class;
pub use memory::MemoryModifiers;
pub use names::list_class_names;
pub use parameters::{Parameter, ParameterDefault};
pub use register::{Naming, Register};
pub use signature::{KernelArgument, Signature};
pub use value::Value;
pub use writer::AssemblyWriter;

/// The error is a message for the user of the builder.
pub type Result<T = ()> = std::result::Result<T, String>;
