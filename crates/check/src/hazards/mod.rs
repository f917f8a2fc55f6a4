//! The hazard checker: every rule of `docs/rules.md`, on every path through a function.
//!
//! After an error, each analysis continues as if the fix were applied, so one missing wait is one finding.

mod clauses;
mod convention;
mod counters;
mod finding;
mod guards;
mod paths;
mod resources;
mod rule;
mod sgpr_writes;
mod spacing;

use wavesmith_ir::{BlockId, Function};

pub use finding::{Finding, Fix, Severity};
pub use rule::rule_names;

use crate::Prepared;
use crate::dataflow::{self, Graph, Join};

/// The function's hazards, in the order of its code.
pub fn check_function(function: &Function) -> Vec<Finding> {
    check_prepared(&Prepared::new(function))
}

/// [`check_function`] for a caller that shares the view with the proof.
/// An opaque function has no findings, because it cannot be checked.
pub fn check_prepared(prepared: &Prepared) -> Vec<Finding> {
    let mut findings = check_with_precautions(prepared);
    findings.retain(|finding| finding.severity != Severity::Note);
    findings
}

/// [`check_prepared`], and a note for each precaution that the function breaks.
pub fn check_with_precautions(prepared: &Prepared) -> Vec<Finding> {
    let function = prepared.function;
    let mut findings = Vec::new();
    if function.opaque.is_some() || function.code.is_empty() {
        return findings;
    }
    convention::check_convention(prepared, &mut findings);
    counters::check_counters(prepared, &mut findings);
    sgpr_writes::check_sgpr_writes(prepared, &mut findings);
    spacing::check_spacing(prepared, &mut findings);
    guards::check_guards(prepared, &mut findings);
    clauses::check_clauses(prepared, &mut findings);
    resources::check_resources(prepared, &mut findings);
    findings.retain(|finding| !is_allowed(function, finding));
    findings.sort_by_key(|finding| finding.position);
    findings
}

fn is_allowed(function: &Function, finding: &Finding) -> bool {
    let source = function.code[finding.position].origin.source();
    let first = function.allowed_rules.partition_point(|(statement, _)| Some(*statement) < source);
    function.allowed_rules[first..]
        .iter()
        .take_while(|(statement, _)| Some(*statement) == source)
        .any(|(_, rule)| rule == finding.rule)
}

/// Solves a forward analysis, and returns what `transfer` reported of each block in its final state.
fn find_on_all_paths<State: Join, Violation>(
    graph: &impl Graph,
    initial: &State,
    mut transfer: impl FnMut(BlockId, &State, &mut Vec<Violation>) -> State,
) -> Vec<Violation> {
    let mut violations: Vec<Vec<Violation>> = (0..graph.node_count()).map(|_| Vec::new()).collect();
    dataflow::solve(graph, initial, |node, entry| {
        violations[node].clear();
        transfer(graph.get_block(node), entry, &mut violations[node])
    });
    violations.into_iter().flatten().collect()
}
