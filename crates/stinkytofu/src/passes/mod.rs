//! StinkyTofu's passes that the optimizer lacks. They run as requested, with no hazard check and no proof.

mod barriers;
mod expert_mode;
mod region;
mod removal;

pub use barriers::add_cluster_handshakes;
pub(crate) use barriers::merge_barriers;
pub use expert_mode::insert_expert_waits;
pub(crate) use expert_mode::remove_expert_waits;
pub(crate) use region::pin_outside_region;
pub(crate) use removal::{remove_instructions, remove_kinds};
