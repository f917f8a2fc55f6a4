//! Checks a module for hazards, and maps the findings to source locations.

mod fix;
mod json;

use wavesmith_check::{
    Boundaries, Finding, Fix, LAUNCH_RULES, Trace, TraceFinding, check_function, check_launches,
};
use wavesmith_ir::{Diagnostic, Function, Location, Module, abbreviate_name};
use wavesmith_isa::Unit;

pub(crate) use fix::fix_traces;
pub use fix::{fix, fix_except};
pub use json::Sarif;

/// The rule for a function that could not be checked.
const NOT_CHECKED: &str = "not-checked";

/// The name of every rule that [`check`] may report, sorted.
pub fn rule_names() -> Vec<&'static str> {
    let mut names = wavesmith_check::rule_names();
    names.extend(LAUNCH_RULES.into_iter().chain([NOT_CHECKED]));
    names.sort_unstable();
    names
}

/// A finding that can be shown without its module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The name of the function that contains it, abbreviated if it is longer than 8 KiB.
    pub function: String,
    /// Its help is the minimal fix, and its one related location is the producer.
    pub diagnostic: Diagnostic,
    /// The register involved, with the VGPR MSBs applied.
    pub register: Option<Unit>,
    /// Whether [`fix()`] removes it.
    pub is_fixable: bool,
}

/// The hazards of the functions that `selects` accepts, in the order of the code.
pub fn check(module: &Module, selects: impl Fn(&Function) -> bool) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    let launch_findings = check_launches(module);
    for (index, function) in module.functions.iter().enumerate().filter(|(_, function)| selects(function)) {
        hazards.extend(report_unchecked(module, function));
        let own_findings = &launch_findings[launch_findings.partition_point(|finding| finding.0 < index)..];
        for (_, diagnostic) in own_findings.iter().take_while(|finding| finding.0 == index) {
            hazards.push(Hazard::from_diagnostic(module, function, diagnostic.clone()));
        }
        hazards.extend(check_function(function).iter().map(|finding| Hazard::new(module, function, finding)));
    }
    let traces = Boundaries::find_shared_code(module).build_module_traces(module, selects);
    let has_checked_members =
        |trace: &&Trace| trace.members.iter().all(|&index| module.functions[index].opaque.is_none());
    hazards.extend(
        traces
            .iter()
            .filter(has_checked_members)
            .filter_map(|trace| report_unchecked(module, &trace.function)),
    );
    let findings = Trace::check_all(module, &traces).into_iter();
    hazards.extend(
        findings.map(|TraceFinding { trace, finding }| Hazard::new(module, &trace.function, &finding)),
    );
    hazards
}

fn report_unchecked(module: &Module, function: &Function) -> Option<Hazard> {
    let (source, reason) = function.opaque.as_ref()?;
    let warning = Diagnostic::warning(*source, format!("`{}` was not checked: {reason}", function.name));
    Some(Hazard::from_diagnostic(module, function, warning.with_rule(NOT_CHECKED)))
}

impl Hazard {
    fn from_diagnostic(module: &Module, function: &Function, diagnostic: Diagnostic) -> Hazard {
        let function = abbreviate_name(&function.name).into_owned();
        Hazard { function, diagnostic: diagnostic.resolved(module), register: None, is_fixable: false }
    }

    /// `function` is one of `module`'s, before or after the passes.
    pub fn new(module: &Module, function: &Function, finding: &Finding) -> Hazard {
        // An inserted instruction has no source, so it is reported at the next instruction from the input.
        let locate = |position: usize| {
            let (before, rest) = function.code.split_at(position);
            let source = rest.iter().chain(before.iter().rev()).find_map(|inst| inst.origin.source());
            source.map_or_else(|| Location::File(module.name().to_owned()), Location::Statement)
        };
        let mut diagnostic = Diagnostic::new(finding.severity, locate(finding.position), &finding.message)
            .with_rule(finding.rule)
            .with_help(describe_fix(finding.fix, function));
        if let Some(producer) = finding.producer {
            let name = function.code[producer].opcode.name();
            diagnostic = diagnostic.with_related(locate(producer), format!("the {name} is here"));
        }
        Hazard {
            function: abbreviate_name(&function.name).into_owned(),
            diagnostic: diagnostic.resolved(module),
            register: finding.register,
            is_fixable: finding.fix.is_padding(),
        }
    }
}

fn describe_fix(fix: Fix, function: &Function) -> String {
    let mut lines = Vec::new();
    fix.for_each_instruction(function.target.arch, |instruction| {
        lines.push(format!("`{}`", wavesmith_asm::format_instruction(&instruction, function.target)));
    });
    match fix {
        Fix::Rebuild(advice) | Fix::Manual(advice) => advice.to_owned(),
        Fix::ValuSlots(slots @ 2..) => format!("add {slots} {} before it", lines[0]),
        Fix::WaitAfter(_) => format!("add {} after it", lines.join(" and ")),
        _ => format!("add {} before it", lines.join(" and ")),
    }
}
