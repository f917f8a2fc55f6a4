//! The cycle model, shared by the scheduler and the report. Every figure that it gives is modelled.
//!
//! One wave issues in order, at most one instruction a cycle. An instruction waits for its operands, for
//! the matrix unit if it needs it, for the target's limits on issue, and for whatever the listing's waits ask for.

mod cost;
mod pipeline;
mod trace;

pub use cost::{Cost, Numbers};
pub use pipeline::Pipeline;
pub use trace::{Cause, Listing, Step, Trace};
