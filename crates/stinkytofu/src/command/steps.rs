//! Runs one named pass on every function.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::anyhow;
use wavesmith_check::Boundaries;
use wavesmith_ir::{Diagnostic, Function, Location, SourceId, StatementKind};
use wavesmith_isa::{Arch, Candidates, Counter, Counters, Opcode};
use wavesmith_passes::{Fault, Pass, SyncKinds, alone};

use super::arguments::Request;
use super::{CommandError, Session, inspect};
use crate::catalog::Action;
use crate::passes;

/// StinkyTofu's own default, in cycles.
const BARRIER_THRESHOLD: u32 = 11;

impl Session<'_> {
    pub(super) fn run_pass(&mut self, request: &Request) -> Result<(), CommandError> {
        let pipeline_pass =
            || Pass::named(request.entry.name).expect("the catalog names a pass of the pipeline");
        match request.entry.action {
            Action::Implicit | Action::ShowImplicitOperands => {}
            Action::RemoveUnreachable => {
                let before = self.collect_code_statements();
                self.change_functions(|function| alone::run(function, pipeline_pass()))?;
                self.mark_dead_labels(before.difference(&self.collect_code_statements()));
            }
            Action::Pipeline => self.change_functions(|function| alone::run(function, pipeline_pass()))?,
            Action::Insert(kinds) => self.change_functions(|function| alone::insert(function, kinds))?,
            Action::Remove(kinds) => {
                self.change_functions(|function| Ok(passes::remove_kinds(function, kinds)))?
            }
            Action::RemoveWaits => self.change_functions(|function| {
                Ok(passes::remove_kinds(function, get_removed_waits(request)))
            })?,
            Action::InsertExpertWaits => self.change_functions(passes::insert_expert_waits)?,
            Action::RemoveExpertWaits => {
                self.change_functions(|function| Ok(passes::remove_expert_waits(function)))?
            }
            // Folding would reach outside the region, and rebuilding folds for itself.
            Action::FoldBanks if self.is_requested(Action::RebuildBanks) && self.find_region()?.is_some() => {
            }
            Action::FoldBanks => self.change_functions(alone::fold_banks)?,
            Action::RebuildBanks => self.change_functions(alone::rebuild_banks)?,
            Action::PropagateCopies => self.change_functions(alone::propagate_copies)?,
            Action::FoldConstants => self.change_functions(alone::fold_constants)?,
            Action::ClusterBarriers => {
                self.change_functions(|function| Ok(passes::add_cluster_handshakes(function)))?
            }
            Action::MergeBarriers => {
                let threshold = self.arguments.barrier_threshold.unwrap_or(BARRIER_THRESHOLD);
                self.change_functions(|function| Ok(passes::merge_barriers(function, threshold)))?;
            }
            Action::RemoveInstructions => {
                let opcodes = find_opcodes(&request.arguments)?;
                self.change_functions(|function| {
                    Ok(passes::remove_instructions(function, |inst| opcodes.contains(&inst.opcode)))
                })?;
            }
            Action::CodeSize => {
                self.change_functions(|function| alone::run(function, pipeline_pass()))?;
                self.report_diagnostics(inspect::report_code_sizes(&self.module));
            }
            Action::LoopRemarks => self.report_diagnostics(inspect::report_loops(&self.module)),
            Action::Verify => self.fail_on_errors(inspect::format_verifier_errors(&self.encoding_errors))?,
            Action::CheckTokens => self.fail_on_errors(inspect::find_mixed_tokens(&self.module))?,
            Action::CheckSpacing => self.fail_on_errors(inspect::filter_wait_state_errors(
                &self.module,
                self.host.find_hazards(&self.module),
            ))?,
            Action::Dump if request.has_argument("stdout") => self.host.write_stdout(&self.print_stir()?),
            Action::Dump => self.host.write_dump(Path::new("dump_module.stir"), &self.print_stir()?)?,
        }
        Ok(())
    }

    /// Skips the functions that cannot be changed, and those that are entirely pinned.
    pub(super) fn change_functions(
        &mut self,
        change: impl Fn(&Function) -> Result<Function, Fault>,
    ) -> Result<(), CommandError> {
        let boundaries = Boundaries::new(&self.module);
        for index in 0..self.module.functions.len() {
            let function = &self.module.functions[index];
            let opaque = function.opaque.as_ref().map(|(source, reason)| (*source, reason.as_str()));
            if let Some((source, reason)) = &opaque.or(boundaries.get(index).fixed_layout) {
                self.report_diagnostics(vec![Diagnostic::warning(
                    *source,
                    format!("function `{}` not optimized: {reason}", function.name),
                )]);
            } else if function.blocks.iter().any(|block| !block.pinned) {
                match change(function) {
                    Ok(changed) => self.module.functions[index] = changed,
                    Err(Fault { source, message }) => {
                        let location = source.map_or_else(
                            || Location::File(self.module.name().to_owned()),
                            Location::Statement,
                        );
                        return self.fail_on_errors(vec![Diagnostic::error(location, message)]);
                    }
                }
            }
        }
        Ok(())
    }

    fn collect_code_statements(&self) -> BTreeSet<SourceId> {
        self.module
            .functions
            .iter()
            .flat_map(|function| &function.code)
            .filter_map(|inst| inst.origin.source())
            .collect()
    }

    fn mark_dead_labels<'a>(&mut self, deleted: impl Iterator<Item = &'a SourceId>) {
        let is_label = |&label: &SourceId| self.module.source.statement(label).kind == StatementKind::Label;
        self.dead_labels
            .extend(deleted.flat_map(|next| (0..next.0).rev().map(SourceId).take_while(is_label)));
    }

    fn fail_on_errors(&self, errors: Vec<Diagnostic>) -> Result<(), CommandError> {
        let errors: Vec<Diagnostic> = errors.into_iter().map(|error| error.resolved(&self.module)).collect();
        if errors.is_empty() { Ok(()) } else { Err(CommandError::Rejected(errors)) }
    }
}

/// Store waits stay: no register dependence would require them again.
fn get_removed_waits(request: &Request) -> SyncKinds {
    let chosen = [
        (Counter::Tensor, !request.has_argument("keepTensor")),
        (Counter::X, request.has_argument("removeXcnt")),
        (Counter::Km, request.has_argument("removeKmcnt")),
    ];
    let chosen = chosen.into_iter().filter_map(|(counter, is_removed)| is_removed.then_some(counter));
    SyncKinds::waits(Counters::from_iter(chosen.chain([Counter::Load, Counter::Ds, Counter::Async])))
}

/// In every encoding, and on every target.
fn find_opcodes(mnemonics: &[String]) -> anyhow::Result<Vec<Opcode>> {
    let mut opcodes = Vec::new();
    for mnemonic in mnemonics {
        let (previous_count, name) = (opcodes.len(), mnemonic.to_ascii_lowercase());
        opcodes
            .extend(Arch::ALL.into_iter().filter_map(|arch| Candidates::of(arch, name.as_bytes())).flatten());
        if opcodes.len() == previous_count {
            return Err(anyhow!("cannot remove `{mnemonic}`: no instruction has this name"));
        }
    }
    Ok(opcodes)
}
