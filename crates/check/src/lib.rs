//! The hazard checker and the equivalence proof (translation validation).

mod boundaries;
mod dataflow;
mod hazards;
mod launch;
mod prepared;
mod verify;
mod vgpr_msbs;

pub use boundaries::{Boundaries, Boundary, Trace, TraceFinding};
pub use hazards::{
    Finding, Fix, Severity, check_function, check_prepared, check_with_precautions, rule_names,
};
pub use launch::{LAUNCH_RULES, check_launches};
pub use prepared::Prepared;
pub use verify::{
    Difference, ModuleProof, ModuleProofOptions, Positions, ProofOptions, Verdict, compare_unknown_entries,
    find_new_hazard, find_unreachable_blocks, verify_function, verify_modules,
};
pub use vgpr_msbs::{MsbViolation, MsbViolationKind};
