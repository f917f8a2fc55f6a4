//! Turns a function into a faster one that means the same and has no hazards.
//!
//! Raise takes the listing to its meaning, the passes rewrite and reorder it, and finalize derives every wait,
//! nop, bank switch and hint again. Nothing here is trusted: the `check` crate validates the result.

mod allocate;
pub mod alone;
mod banks;
mod body;
mod cleanup;
mod dataflow;
pub mod edit;
mod finalize;
mod insert;
mod layout;
mod liveness;
mod loops;
mod mobility;
mod ordering;
mod pipeline;
mod pressure;
mod raise;
mod registry;
mod schedule;
mod scoreboard;
mod sync_kinds;

pub use allocate::{ALLOCATE, Impossible, Limits, allocate};
pub use cleanup::code_fetch::code_size;
pub use cleanup::store_scopes::widen_stores;
pub use dataflow::reaches;
pub use insert::insert_sync_insts;
pub use pipeline::{FINALIZE, Fault, Options, RAISE, Stage, optimize};
pub use pressure::register_pressure;
pub use registry::{PASSES, Pass, Properties};
pub use sync_kinds::SyncKinds;
