//! Register allocation, which precedes the passes: each function's limits, and the errors if they cannot be met.

use std::collections::{HashMap, HashSet};

use wavesmith_check::{Boundary, check_function};
use wavesmith_ir::{Diagnostic, Function, FunctionKind, Location, Module, Place, Resources, Severity};
use wavesmith_isa::{Demand, Limit, Setting};
use wavesmith_passes::{Impossible, Limits, Properties};

use super::OptimizeOptions;
use crate::Hazard;

/// `None` if the function has no virtual registers and meets the limits as it is.
pub(super) fn allocate_registers(
    module: &Module,
    function: &Function,
    boundary: &Boundary,
    options: &OptimizeOptions,
) -> Result<Option<Function>, Diagnostic> {
    let requested = &options.limits;
    if requested.is_none() && !function.has_virtual_registers() {
        return Ok(None);
    }
    let create_error = |Impossible { source, message }| {
        let location = source.map_or_else(|| get_start_location(module, function), Location::Statement);
        let action = if requested.is_none() { "be allocated" } else { "meet the limit" };
        Diagnostic::error(location, format!("`{}` cannot {action}: {message}", function.name))
    };
    let limits = apply_workgroup_limits(module, function, requested)
        .map_err(|message| create_error(Impossible { source: None, message }))?;
    let budget_is_met = |(_, resources): &(String, Resources)| limits.admits(function.target, resources);
    let may_reorder = options.passes.iter().any(|pass| pass.has(Properties::REORDERS));
    let allocated = wavesmith_passes::allocate(function, &limits, may_reorder).map_err(create_error)?;
    if allocated.is_none() && function.fixed_descriptors.iter().all(budget_is_met) {
        return Ok(None);
    }
    let fixed_layout = boundary.fixed_layout.map(|(source, reason)| (source, reason.to_owned()));
    if let Some((source, message)) = function.opaque.clone().or(fixed_layout) {
        return Err(create_error(Impossible { source: Some(source), message }));
    }
    if let Some((name, _)) = function.fixed_descriptors.first() {
        let message = format!(
            "the descriptor `{name}.kd` is a second one or is written as data, so it cannot be updated"
        );
        return Err(create_error(Impossible { source: None, message }));
    }
    if boundary.has_fixed_registers(function) {
        let message =
            "it shares code or labels with other code, which depends on its register numbers".to_owned();
        return Err(create_error(Impossible { source: None, message }));
    }
    Ok(allocated)
}

/// A kernel's occupancy must fit one whole workgroup, and cannot exceed the limit that its LDS sets.
fn apply_workgroup_limits(
    module: &Module,
    function: &Function,
    requested: &Limits,
) -> Result<Limits, String> {
    let mut kernels = module.kernels.iter();
    let Some(kernel) = kernels.find(|kernel| module.symbol_name(kernel.symbol) == function.name) else {
        return Ok(*requested);
    };
    let target = function.target;
    let workgroup_size =
        module.iter_workgroup_sizes().find(|&(name, _)| name == function.name).map(|(_, size)| size);
    let lds_bytes = kernel.descriptor.get(Setting::GroupSegmentSize, target);
    let limits = target.wave_limits(Demand { vector_registers: 1, sgprs: 1, lds_bytes, workgroup_size });
    if let Some((limit, waves)) = limits.into_iter().find(|&(_, waves)| Some(waves) < requested.waves) {
        return Err(match limit {
            Limit::Lds => format!("its {lds_bytes} bytes of LDS allow only {waves} waves on a SIMD"),
            Limit::WorkgroupSize => format!("the size of its workgroups allows only {waves} waves on a SIMD"),
            Limit::Vgprs | Limit::Sgprs => {
                format!("a SIMD of {} supports at most {waves} waves", target.arch.name())
            }
        });
    }
    Ok(Limits {
        waves: requested.waves.max(workgroup_size.map(|threads| target.waves_to_launch(threads))),
        ..*requested
    })
}

/// Pins every block, and returns whether any changed.
pub(super) fn pin_blocks(function: &mut Function) -> bool {
    function
        .blocks
        .iter_mut()
        .fold(false, |changed, block| changed | !std::mem::replace(&mut block.pinned, true))
}

pub(super) fn get_start_location(module: &Module, function: &Function) -> Location {
    let source = function.blocks.first().and_then(|block| block.source);
    source.map_or_else(|| Location::File(module.name().to_owned()), Location::Statement)
}

/// Fails if the allocation of a callable function exceeds the descriptor of a kernel that calls it. `results` is
/// parallel to the module's functions.
pub(super) fn check_callers(module: &Module, results: &[Option<&Function>]) -> Result<(), Diagnostic> {
    let iter_functions = || module.functions.iter().zip(0..);
    let callable = iter_functions().filter(|(function, _)| function.kind == FunctionKind::Callable);
    if !callable.clone().any(|(function, _)| function.has_virtual_registers()) {
        return Ok(());
    }
    let by_name: HashMap<&str, usize> = callable.map(|(function, index)| (&*function.name, index)).collect();
    for (kernel, kernel_index) in iter_functions().filter(|(function, _)| function.resources.is_some()) {
        let resources = results[kernel_index].unwrap_or(kernel).resources;
        let (mut pending, mut visited) = (vec![kernel_index], HashSet::new());
        while let Some(index) = pending.pop() {
            let function = &module.functions[index];
            let callees = function.references.iter().filter_map(|reference| match reference.place()? {
                Place::Symbol(symbol) => by_name.get(module.symbol_name(symbol)).copied(),
                Place::Label(_) => None,
            });
            pending.extend(callees.filter(|&callee| visited.insert(callee)));
            let Some(allocated) =
                results[index].filter(|_| index != kernel_index && function.has_virtual_registers())
            else {
                continue;
            };
            let launched = Function { resources, ..allocated.clone() };
            let mut findings = check_function(&launched).into_iter();
            if let Some(finding) = findings.find(|finding| finding.severity == Severity::Error) {
                let help = format!(
                    "`{}` calls `{}`; state the callee's register counts in its descriptor",
                    kernel.name, function.name
                );
                return Err(Hazard::new(module, &launched, &finding).diagnostic.with_help(help));
            }
        }
    }
    Ok(())
}
