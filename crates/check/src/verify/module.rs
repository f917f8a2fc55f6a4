//! Compares two whole modules: their functions, and all else that reaches the loader.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::{Diagnostic, Function, FunctionKind, Location, Module, Severity};

use super::{AFTER, BEFORE, BOTH, Difference, Positions, ProofOptions, boundary, data, verify_function};
use crate::{Boundaries, Finding, Prepared, check_launches, check_with_precautions};

#[derive(Clone, Debug, Default)]
pub struct ModuleProofOptions {
    /// See [`ProofOptions::relax_waits`].
    pub relax_waits: bool,
    /// See [`ProofOptions::widen_stores`]. It also holds if the second module's descriptors ask for it.
    pub widen_stores: bool,
    /// Compare this function and its descriptor alone.
    pub only: Option<String>,
}

/// What the proof found. The diagnostics are resolved.
#[derive(Clone, Debug, Default)]
pub struct ModuleProof {
    /// How many functions were proved equivalent.
    pub proved: usize,
    /// An error for the first difference in each function and in each other part, and notes.
    pub diagnostics: Vec<Diagnostic>,
}

impl ModuleProof {
    pub fn is_equivalent(&self) -> bool {
        self.diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error)
    }
}

/// Proves that `after` can replace `before`, and has no hazard that `before` lacks.
pub fn verify_modules(before: &Module, after: &Module, options: &ModuleProofOptions) -> ModuleProof {
    let modules = [before, after];
    let mut proof = ModuleProof::default();
    if before.target != after.target {
        proof.diagnostics.push(Diagnostic::error(
            get_file_location(after),
            super::describe_target_mismatch(before.target, after.target),
        ));
        return proof;
    }
    let is_selected = |function: &Function| options.only.as_ref().is_none_or(|only| *only == function.name);
    let iter_selected = |side: usize| {
        modules[side].functions.iter().enumerate().filter(|(_, function)| is_selected(function))
    };
    let boundaries = modules.map(Boundaries::new);
    let mut unpaired: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, function) in iter_selected(AFTER).rev() {
        unpaired.entry(&function.name).or_default().push(index);
    }
    for (index, function) in iter_selected(BEFORE) {
        match unpaired.get_mut(&*function.name).and_then(Vec::pop) {
            Some(partner) => compare_in_modules(modules, &boundaries, [index, partner], options, &mut proof),
            None => proof.diagnostics.push(report_missing_function(after, before, function)),
        }
    }
    for function in &after.functions {
        let extra = unpaired.get_mut(&*function.name).and_then(Vec::pop);
        proof
            .diagnostics
            .extend(extra.map(|index| report_missing_function(before, after, &after.functions[index])));
    }
    let get_key = |side: usize, (index, finding): &(usize, Diagnostic)| {
        (&modules[side].functions[*index].name, finding.rule)
    };
    let known: FxHashSet<_> = check_launches(before).iter().map(|finding| get_key(BEFORE, finding)).collect();
    for finding in
        check_launches(after).into_iter().filter(|(index, _)| is_selected(&after.functions[*index]))
    {
        if !known.contains(&get_key(AFTER, &finding)) {
            proof.diagnostics.push(Diagnostic { severity: Severity::Error, ..finding.1 }.resolved(after));
        }
    }
    data::compare_data(modules, options.only.as_deref(), &mut proof.diagnostics);
    proof
}

/// Proves one function on its own, under its module's constraints, and in each of its traces.
fn compare_in_modules(
    modules: [&Module; 2],
    boundaries: &[Boundaries; 2],
    indices: [usize; 2],
    options: &ModuleProofOptions,
    proof: &mut ModuleProof,
) {
    let options = ProofOptions {
        relax_waits: options.relax_waits,
        widen_stores: options.widen_stores || data::requires_wider_stores(modules[AFTER]),
        symbols: Some(modules.map(|module| &module.symbols)),
    };
    let functions = BOTH.map(|side| &modules[side].functions[indices[side]]);
    let compare = || {
        let prepared = functions.map(Prepared::new);
        let note = compare_functions(modules, prepared.each_ref(), &options)?;
        let constraints = BOTH.map(|side| boundaries[side].get(indices[side]));
        boundary::compare_layouts(modules, indices, constraints[BEFORE])
            .and_then(|()| boundary::compare_unknown_entries(prepared.each_ref(), constraints, &options))
            .map_err(|difference| describe_difference(modules, functions, &difference))?;
        let traces = BOTH.map(|side| {
            boundaries[side]
                .build_traces(modules[side], indices[side], |index| &modules[side].functions[index])
        });
        if traces[BEFORE].len() != traces[AFTER].len() {
            let message =
                "the two versions differ in the descriptors that launch it or the code that it continues in";
            return Err(describe_difference(
                modules,
                functions,
                &Difference::inconclusive([Some(0); 2], message),
            )
            .into());
        }
        for (before, after) in traces[BEFORE].iter().zip(&traces[AFTER]) {
            let prepared = [before, after].map(|trace| Prepared::new(&trace.function));
            compare_functions(modules, prepared.each_ref(), &options)?;
        }
        Ok(note)
    };
    let result: Result<_, Box<Diagnostic>> = compare();
    proof.proved += usize::from(result.is_ok());
    proof.diagnostics.extend(result.unwrap_or_else(|error| Some(*error)));
}

/// Returns a note if both functions have hazards.
fn compare_functions(
    modules: [&Module; 2],
    prepared: [&Prepared; 2],
    options: &ProofOptions,
) -> Result<Option<Diagnostic>, Box<Diagnostic>> {
    let functions = prepared.map(|prepared| prepared.function);
    verify_function(prepared[BEFORE], prepared[AFTER], options)
        .map_err(|difference| describe_difference(modules, functions, &difference))?;
    // Virtual registers have no hazards until they are allocated.
    let find_hazards = |side: usize| {
        if functions[side].has_virtual_registers() {
            Vec::new()
        } else {
            check_with_precautions(prepared[side])
        }
    };
    let mut findings = find_hazards(AFTER);
    findings
        .retain(|finding| finding.severity == Severity::Error || !functions[BEFORE].has_virtual_registers());
    let old_findings = if findings.is_empty() { Vec::new() } else { find_hazards(BEFORE) };
    let location = |finding: &Finding| locate(modules[AFTER], functions[AFTER], Some(finding.position));
    if let Some(finding) = find_new_hazard(functions, [&old_findings, &findings]) {
        let message = format!(
            "{}the second has a hazard that the first does not have: {}",
            format_prefix(functions),
            finding.message
        );
        let diagnostic = Diagnostic::error(location(finding), message).with_rule(finding.rule);
        return Err(diagnostic.with_help("`wavesmith check` shows how to fix it").into());
    }
    Ok(findings.iter().find(|finding| finding.severity == Severity::Error).map(|finding| {
        let message = format!(
            "{}both have hazards, so the proof assumes that all required waits are present",
            format_prefix(functions)
        );
        Diagnostic::new(Severity::Note, location(finding), message)
    }))
}

/// Each hazard of the first function matches one of the second: an error on the same instruction, or failing
/// that on the same operation; a warning of the same rule anywhere.
pub fn find_new_hazard<'a>(functions: [&Function; 2], findings: [&'a [Finding]; 2]) -> Option<&'a Finding> {
    let mut unmatched: [Vec<&Finding>; 2] = findings.map(|findings| findings.iter().collect());
    for is_exact in [true, false] {
        let key = |side: usize, finding: &Finding| {
            let inst = functions[side].code.get(finding.position);
            let operation = inst.filter(|_| is_exact || finding.severity == Severity::Error);
            (
                finding.rule,
                operation.map(|inst| inst.opcode.operation()),
                inst.filter(|_| is_exact).map(|inst| inst.operands),
            )
        };
        let mut counts: FxHashMap<_, [usize; 2]> = FxHashMap::default();
        for side in BOTH {
            unmatched[side]
                .iter()
                .for_each(|finding| counts.entry(key(side, finding)).or_default()[side] += 1);
        }
        for side in BOTH {
            unmatched[side].retain(|finding| {
                let allowance = &mut counts.get_mut(&key(side, finding)).expect("it was counted")[1 - side];
                std::mem::replace(allowance, allowance.saturating_sub(1)) == 0
            });
        }
    }
    unmatched[AFTER].first().copied()
}

fn describe_difference(
    modules: [&Module; 2],
    functions: [&Function; 2],
    difference: &Difference,
) -> Diagnostic {
    let locate_all = |positions: Positions| {
        let shown = [AFTER, BEFORE].into_iter().filter(move |&side| positions[side].is_some());
        shown.map(move |side| (side, locate(modules[side], functions[side], positions[side])))
    };
    let mut main = locate_all(difference.positions);
    let location = main.next().map_or_else(|| get_file_location(modules[AFTER]), |(_, location)| location);
    let mut diagnostic = Diagnostic::error(location, format!("{}{difference}", format_prefix(functions)));
    diagnostic.related.extend(main.map(|(_, location)| (location, "in the first".to_owned())));
    if let Some((positions, part)) = difference.related {
        let name = |side: usize| if side == BEFORE { "first" } else { "second" };
        diagnostic.related.extend(
            locate_all(positions)
                .map(|(side, location)| (location, format!("{part}, in the {}", name(side)))),
        );
    }
    diagnostic
}

fn format_prefix(functions: [&Function; 2]) -> String {
    let Function { name, kind, .. } = functions[BEFORE];
    if *kind == FunctionKind::Fragment { String::new() } else { format!("`{name}`: ") }
}

fn report_missing_function(module: &Module, owner: &Module, function: &Function) -> Diagnostic {
    let noun = if function.kind == FunctionKind::Fragment { "code at" } else { "function" };
    Diagnostic::error(
        locate(owner, function, Some(0)),
        format!("{} has no {noun} `{}`", module.name(), function.name),
    )
}

fn locate(module: &Module, function: &Function, position: Option<usize>) -> Location {
    let source = position.and_then(|position| function.code.get(position)?.origin.source());
    source.map_or_else(|| get_file_location(module), |source| module.locate(source).into())
}

pub(super) fn get_file_location(module: &Module) -> Location {
    Location::File(module.name().to_owned())
}
