//! Wait-count checking by a scoreboard, as in LLVM's `SIInsertWaitcnts`: results in flight, sources still being
//! read, and implicit memory orderings.
//!
//! At the entry of a block the state gives, for each register, the minimum over all paths of the number of
//! operations issued after the one pending on it. Joins take the minimum, and loops run to a fixed point.

mod copies;
mod ordering;
mod queues;
mod registers;
mod scoreboard;
mod transfer;
mod violation;

use wavesmith_ir::{FunctionKind, Inst};
use wavesmith_isa::HwField;

use self::ordering::OrderingKeys;
use self::transfer::{Inference, WaitChecker};
use self::violation::Violation;
use super::paths::PartitionedCfg;
use super::{Finding, Severity, find_on_all_paths, rule};
use crate::Prepared;
use crate::dataflow::Graph;

pub(super) fn check_counters(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let ordering_keys = OrderingKeys::new(prepared);
    let mut violations = find_violations(&prepared.flow, prepared, &ordering_keys);
    // Trace partitioning costs more, and can only remove violations.
    if !violations.is_empty()
        && let Some(paths) = PartitionedCfg::new(prepared)
    {
        violations = find_violations(&paths, prepared, &ordering_keys);
    }
    let is_assumed = !violations.is_empty() && never_enables_replay(prepared);
    findings.extend(violations.iter().map(|violation| match violation.rule {
        rule::XCNT_SOURCE | rule::XCNT_ATOMIC if is_assumed => {
            Finding { severity: Severity::Warning, ..violation.to_finding(prepared) }
        }
        _ => violation.to_finding(prepared),
    }));
}

/// Only a whole kernel shows that no instruction has selected the replay mode that the `xcnt` rules assume.
fn never_enables_replay(prepared: &Prepared) -> bool {
    let may_select = |inst: &Inst| {
        inst.writes_field(HwField::Mode, prepared.function.target.arch)
            && (inst.hwreg_value().is_none() || inst.replay_mode() == Some(true))
    };
    prepared.function.kind == FunctionKind::Kernel && !prepared.code.iter().any(may_select)
}

/// An error is unsafe under every [`Inference`]. Code that is safe only by [`Inference::Logical`] gets a warning.
fn find_violations(graph: &impl Graph, prepared: &Prepared, ordering_keys: &OrderingKeys) -> Vec<Violation> {
    let mut checker = WaitChecker::new(prepared, ordering_keys, Inference::Logical);
    let mut violations = solve_violations(graph, &mut checker);
    if checker.scoreboard.used_logical_inference {
        let mut unproven =
            solve_violations(graph, &mut WaitChecker::new(prepared, ordering_keys, Inference::Documented));
        unproven.retain(|violation| {
            violation.rule.severity == Severity::Error
                && violations.binary_search_by_key(&violation.key(), Violation::key).is_err()
        });
        violations.extend(
            unproven.into_iter().map(|violation| Violation { rule: rule::UNPROVEN_WAIT, ..violation }),
        );
    }
    violations
}

/// One violation for each instruction and rule, sorted.
fn solve_violations(graph: &impl Graph, checker: &mut WaitChecker) -> Vec<Violation> {
    let initial = checker.create_initial_state();
    let mut violations = find_on_all_paths(graph, &initial, |block, entry, violations| {
        checker.check_block(block, entry, violations)
    });
    violations.sort_by_key(Violation::key);
    violations.dedup_by(|later, first| {
        let is_same = later.key() == first.key();
        if is_same {
            first.wait = first.wait.merge(later.wait);
        }
        is_same
    });
    violations
}
