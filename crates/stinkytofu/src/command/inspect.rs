//! The analysis passes, which only report diagnostics.

use wavesmith_check::Prepared;
use wavesmith_ir::{Diagnostic, Function, Inst, Location, Module, Severity};
use wavesmith_isa::{Spaces, SyncKind, Traits};
use wavesmith_timing::Listing;

pub(super) fn format_verifier_errors(encoding_errors: &[Diagnostic]) -> Vec<Diagnostic> {
    encoding_errors
        .iter()
        .map(|error| Diagnostic { message: format!("[StinkyIRVerifier] {}", error.message), ..error.clone() })
        .collect()
}

/// The first LDS access with no token in each block that has one with tokens.
pub(super) fn find_mixed_tokens(module: &Module) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (function, block) in
        module.functions.iter().flat_map(|function| function.block_ids().map(move |block| (function, block)))
    {
        let is_lds_only = |inst: &&Inst| {
            inst.memory().is_some_and(|memory| memory.reads == Spaces::LDS || memory.writes == Spaces::LDS)
        };
        let first = |is_tagged: bool| {
            let mut accesses = function.block_code(block).iter().filter(is_lds_only);
            accesses
                .find(|inst| function.tokens_of(inst.origin).next().is_some() == is_tagged)?
                .origin
                .source()
        };
        if let (Some(tagged), Some(untagged), false) =
            (first(true), first(false), function.block(block).pinned)
        {
            let error =
                Diagnostic::error(untagged, "this block has inconsistent memory tokens: [NO TOKEN] here");
            errors.push(error.with_related(tagged, "[has token]"));
        }
    }
    errors
}

/// The checker's findings about missing wait states.
pub(super) fn filter_wait_state_errors(module: &Module, found: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let is_wait_state_rule =
        |found: &Diagnostic| module.target.spacing_rules().iter().any(|rule| Some(rule.name) == found.rule);
    found.into_iter().filter(|found| found.severity == Severity::Error && is_wait_state_rule(found)).collect()
}

pub(super) fn report_code_sizes(module: &Module) -> Vec<Diagnostic> {
    let note = |function: &Function| {
        let message =
            format!("`{}` has {} bytes of code", function.name, wavesmith_passes::code_size(function));
        Diagnostic::new(Severity::Note, Location::File(module.name().to_owned()), message)
    };
    module.functions.iter().map(note).collect()
}

pub(super) fn report_loops(module: &Module) -> Vec<Diagnostic> {
    let mut remarks = Vec::new();
    for function in &module.functions {
        let prepared = Prepared::new(function);
        let listing = Listing {
            code: &prepared.code,
            accesses: &prepared.accesses,
            subtarget: function.target.subtarget(),
        };
        for found in prepared.flow.innermost_loops() {
            let (first, last) = (function.block(found.first), function.block(found.last));
            let positions = first.range().start..last.range().end;
            let code = &function.code[positions.clone()];
            let count = |predicate: fn(&Inst) -> bool| code.iter().filter(|inst| predicate(inst)).count();
            let message = format!(
                "loop in `{}`: {} instructions ({} matrix, {} memory, {} waits, {} nops), {} modelled cycles per iteration",
                function.name,
                code.len(),
                count(|inst| inst.is(Traits::MATRIX)),
                count(|inst| inst.memory().is_some()),
                count(|inst| inst.wait().is_some()),
                count(|inst| matches!(
                    inst.opcode.sync_kind(),
                    Some(SyncKind::ScalarNop | SyncKind::VectorNop)
                )),
                listing.measure_iteration(positions),
            );
            remarks.extend(first.source.map(|source| Diagnostic::new(Severity::Note, source, message)));
        }
    }
    remarks
}
