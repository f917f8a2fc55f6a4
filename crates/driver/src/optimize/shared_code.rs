//! Restricts the passes where other code enters a function, and validates the code that functions share.

use wavesmith_check::{
    Boundaries, Boundary, Prepared, ProofOptions, Trace, check_with_precautions, find_new_hazard,
    find_unreachable_blocks, verify_function,
};
use wavesmith_ir::{Diagnostic, Flow, Function, Location, Module, Severity};
use wavesmith_isa::Feature;
use wavesmith_passes::Properties;

use super::{OptimizeOptions, allocation};
use crate::Hazard;

/// What the passes may do to functions that share code. Each policy is the fallback of the previous one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    Optimize,
    /// Only missing waits and nops are added.
    Pin,
    LeaveUnchanged,
}

/// The input of the passes, unless that is `function` itself.
pub(super) fn restrict_function(
    function: &Function,
    flow: &Flow,
    boundary: &Boundary,
    policy: Policy,
    options: &OptimizeOptions,
) -> Option<Function> {
    let has_fixed_registers = boundary.has_fixed_registers(function);
    let deletes_unreachable_code =
        options.passes.iter().any(|pass| pass.has(Properties::DELETES_UNREACHABLE_CODE));
    let pins_unreachable_code = flow.entries().len() > 1 && !options.relax_waits && !deletes_unreachable_code;
    if !has_fixed_registers && !pins_unreachable_code {
        return None;
    }
    let mut restricted = function.clone();
    let unreachable =
        if pins_unreachable_code { find_unreachable_blocks(function, flow) } else { Vec::new() };
    for selected_blocks in [boundary.find_externally_reached_blocks(function), unreachable] {
        restricted
            .blocks
            .iter_mut()
            .zip(selected_blocks)
            .for_each(|(block, is_selected)| block.pinned |= is_selected);
    }
    if boundary.is_shared && policy == Policy::Pin {
        allocation::pin_blocks(&mut restricted);
    }
    // Without a descriptor, the passes use no register that the function does not use already.
    restricted.resources = restricted.resources.filter(|_| !has_fixed_registers);
    Some(restricted)
}

/// Checks and proves each trace that has a block of an optimized function. `results` is parallel to the functions.
pub(super) fn validate_traces(
    module: &Module,
    boundaries: &Boundaries,
    results: &[Option<&Function>],
    policy: Policy,
    options: &OptimizeOptions,
) -> Result<(), Diagnostic> {
    for root in 0..module.functions.len() {
        let before = boundaries.build_traces(module, root, |index| &module.functions[index]);
        let after =
            boundaries.build_traces(module, root, |index| results[index].unwrap_or(&module.functions[index]));
        for (before, after) in before.iter().zip(&after) {
            let is_selected = |&member: &usize| options.is_selected(&module.functions[member]);
            let is_analysable = before.function.opaque.is_none() || policy == Policy::Optimize;
            if before.members.iter().any(is_selected) && is_analysable {
                let has_changed = before.members.iter().any(|&member| results[member].is_some());
                validate_trace(module, has_changed.then_some(before), after, options)?;
            }
        }
    }
    Ok(())
}

fn validate_trace(
    module: &Module,
    before: Option<&Trace>,
    after: &Trace,
    options: &OptimizeOptions,
) -> Result<(), Diagnostic> {
    let output = Prepared::new(&after.function);
    let findings = check_with_precautions(&output);
    let describe_finding = |finding| Hazard::new(module, &after.function, finding).diagnostic;
    if let Some(finding) =
        findings.iter().find(|finding| finding.severity == Severity::Error && after.is_certain(finding))
    {
        return Err(describe_finding(finding));
    }
    let Some(before) = before else { return Ok(()) };
    let input = Prepared::new(&before.function);
    let input_findings = check_with_precautions(&input);
    if let Some(finding) = find_new_hazard([input.function, output.function], [&input_findings, &findings]) {
        return Err(Diagnostic { severity: Severity::Error, ..describe_finding(finding) });
    }
    let proof_options = ProofOptions {
        relax_waits: options.relax_waits,
        widen_stores: after.function.target.cu_stores != Feature::Any,
        ..ProofOptions::default()
    };
    verify_function(&input, &output, &proof_options).map_err(|difference| {
        let message = format!("the code that `{}` shares was not proved: {difference}", before.function.name);
        Diagnostic::error(Location::File(module.name().to_owned()), message)
    })
}
