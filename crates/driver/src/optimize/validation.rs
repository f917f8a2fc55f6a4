//! Runs the passes on one function and validates the result: a hazard check, then translation validation. If either
//! fails, it falls back to fewer transformations.

use std::collections::HashSet;

use wavesmith_check::{
    Boundary, Finding, Fix, Prepared, ProofOptions, check_prepared, check_with_precautions,
    compare_unknown_entries, find_new_hazard, verify_function,
};
use wavesmith_ir::{Diagnostic, Flow, Function, Inst, Location, Module, Severity};
use wavesmith_isa::{Feature, Instruction, Operand};
use wavesmith_passes::{ALLOCATE, Fault, Properties, Stage};

use super::shared_code::{self, Policy};
use super::{Context, Summary, allocation, fallback};
use crate::Hazard;

pub(super) struct Proved {
    pub function: Function,
    pub summary: Summary,
    /// The note for the last fallback, if there was one.
    pub fallback_note: Option<Diagnostic>,
}

/// Returns the validated function; or one warning, if the function is left unchanged; or errors.
pub(super) fn optimize_and_validate(
    Context { module, boundaries, policy, options }: Context,
    index: usize,
    observe: &mut dyn FnMut(Stage),
) -> Result<Proved, Vec<Diagnostic>> {
    let (function, boundary) = (&module.functions[index], boundaries.get(index));
    let allocated =
        allocation::allocate_registers(module, function, boundary, options).map_err(|error| vec![error])?;
    if let Some(allocated) = &allocated {
        observe(Stage { name: ALLOCATE, function: &|| allocated.clone() });
    }
    if let Some((source, reason)) = &function.opaque {
        return Err(vec![Diagnostic::warning(
            *source,
            format!("function `{}` not optimized: {reason}", function.name),
        )]);
    }
    let mut validator =
        Validator { module, boundary, input: Prepared::new(function), allocated, restricted: None };
    if let Some((source, reason)) = boundary.fixed_layout {
        return Err(validator.leave_unchanged(source.into(), reason));
    }
    if boundary.is_shared && policy == Policy::LeaveUnchanged {
        return Err(validator.leave_unchanged(
            validator.get_start_location(),
            "it shares code with another function, and no change was proved",
        ));
    }
    let restrict = |function, flow| shared_code::restrict_function(function, flow, boundary, policy, options);
    match &validator.allocated {
        Some(allocated) => {
            let flow = Flow::new(allocated);
            validator.allocated = restrict(allocated, &flow).or(validator.allocated)
        }
        None => validator.restricted = restrict(function, &validator.input.flow),
    }
    let mut pass_options = wavesmith_passes::Options {
        passes: options.passes.clone(),
        relax_waits: options.relax_waits,
        explain: options.explain,
        disables_pipelining: false,
        limits: match &validator.allocated {
            // Only the loop search may spend the registers that the occupancy leaves.
            Some(allocated) if options.passes.iter().all(|pass| !pass.has(Properties::SEARCHES_LOOPS)) => {
                options.limits.around(allocated)
            }
            _ => options.limits,
        },
    };
    pass_options
        .passes
        .retain(|pass| !(pass.has(Properties::RENAMES_BY_DEFAULT) && module.names_registers(function)));
    let mut fallback_note = None;
    loop {
        match validator.run_attempt(&pass_options, observe) {
            Ok((function, summary)) => return Ok(Proved { function, summary, fallback_note }),
            Err(AttemptError::Unproved(cause))
                if let Some(fallback) =
                    fallback::apply_next(&mut pass_options, validator.allocated.as_mut()) =>
            {
                let message = format!(
                    "{fallback} for `{}`: equivalence check failed: {}",
                    function.name, cause.message
                );
                fallback_note = Some(Diagnostic::new(Severity::Note, cause.location, message));
            }
            Err(error) => return Err(validator.report_failure(error)),
        }
    }
}

struct Validator<'a> {
    module: &'a Module,
    input: Prepared<'a>,
    /// What the passes start from, if that is not the input.
    allocated: Option<Function>,
    /// Otherwise the input with the restrictions of `boundary`, if it has any.
    restricted: Option<Function>,
    boundary: &'a Boundary,
}

enum AttemptError {
    /// The passes could not read the input.
    InvalidInput(Fault),
    /// The result is incorrect, or the proof is inconclusive.
    Unproved(Diagnostic),
}

impl Validator<'_> {
    fn run_attempt(
        &self,
        options: &wavesmith_passes::Options,
        observe: &mut dyn FnMut(Stage),
    ) -> Result<(Function, Summary), AttemptError> {
        let mut optimized = wavesmith_passes::optimize(
            self.allocated.as_ref().or(self.restricted.as_ref()).unwrap_or(self.input.function),
            options,
            &mut *observe,
        )
        .map_err(AttemptError::InvalidInput)?;
        optimized.resources = optimized.resources.or(self.input.function.resources);
        let output = Prepared::new(&optimized);
        let findings = check_with_precautions(&output);
        observe(Stage { name: "check", function: &|| optimized.clone() });
        if let Some(finding) = self.find_blocking_hazard(&optimized, &findings) {
            return Err(AttemptError::Unproved(Hazard::new(self.module, &optimized, finding).diagnostic));
        }
        if let Some(inst) = self.find_illegal_instruction(&optimized) {
            let location =
                inst.origin.source().map_or_else(|| self.get_start_location(), Location::Statement);
            let message = format!("`{}` does not accept its allocated registers", inst.opcode.name());
            return Err(AttemptError::Unproved(Diagnostic::error(location, message)));
        }
        let proof_options = ProofOptions {
            relax_waits: options.relax_waits,
            widen_stores: optimized.target.cu_stores != Feature::Any,
            ..ProofOptions::default()
        };
        let proof = verify_function(&self.input, &output, &proof_options).and_then(|()| {
            compare_unknown_entries([&self.input, &output], [self.boundary; 2], &proof_options)
        });
        observe(Stage { name: "verify", function: &|| optimized.clone() });
        if let Err(difference) = proof {
            let functions = [self.input.function, &optimized];
            let mut positions = functions.into_iter().zip(difference.positions);
            let source =
                positions.find_map(|(function, position)| function.code.get(position?)?.origin.source());
            let location = source.map_or_else(|| self.get_start_location(), Location::Statement);
            return Err(AttemptError::Unproved(Diagnostic::error(location, difference.to_string())));
        }
        // Only the proof accepts virtual registers.
        let real = self
            .allocated
            .as_ref()
            .filter(|_| self.input.function.has_virtual_registers())
            .map(Prepared::new);
        let summary = Summary::from_functions(real.as_ref().unwrap_or(&self.input), &output);
        drop(output);
        Ok((optimized, summary))
    }

    /// Any error, or a warning or a broken precaution that the input does not have.
    fn find_blocking_hazard<'b>(&self, output: &Function, findings: &'b [Finding]) -> Option<&'b Finding> {
        let error = findings.iter().find(|finding| is_error(finding));
        if error.is_some() || findings.is_empty() || self.input.function.has_virtual_registers() {
            return error;
        }
        let input_findings = check_with_precautions(&self.input);
        let new_hazard = find_new_hazard([self.input.function, output], [&input_findings, findings])?;
        findings.iter().find(|&finding| finding == new_hazard)
    }

    /// An instruction with a register that its operand does not accept, such as a misaligned tuple. Only the readers
    /// check that otherwise, and a code object may contain such an encoding already.
    fn find_illegal_instruction<'b>(&self, output: &'b Function) -> Option<&'b Inst> {
        let mut illegal = output.code.iter().filter(|inst| !accepts_its_registers(inst)).peekable();
        illegal.peek()?;
        let input_code = self.input.function.code.iter().filter(|inst| !accepts_its_registers(inst));
        let known: HashSet<&Instruction> = input_code.map(|inst| &inst.instruction).collect();
        illegal.find(|inst| !known.contains(&inst.instruction))
    }

    /// Reports an input hazard that needs a manual fix as `check` does. Otherwise the function is left unchanged if
    /// it has no hazards.
    fn report_failure(&self, error: AttemptError) -> Vec<Diagnostic> {
        let function = self.input.function;
        let cause = match error {
            AttemptError::InvalidInput(Fault { source, message }) => Diagnostic::error(
                source.map_or_else(|| self.get_start_location(), Location::Statement),
                message,
            ),
            AttemptError::Unproved(cause) => cause,
        };
        if self.allocated.is_some() {
            let message = format!("the allocation of `{}` was not proved: {}", function.name, cause.message);
            return vec![Diagnostic::error(cause.location, message)];
        }
        let errors: Vec<Finding> = check_prepared(&self.input).into_iter().filter(is_error).collect();
        let unfixable = errors.iter().filter(|finding| matches!(finding.fix, Fix::Manual(_)));
        let unfixable: Vec<_> =
            unfixable.map(|finding| Hazard::new(self.module, function, finding).diagnostic).collect();
        if !unfixable.is_empty() {
            return unfixable;
        }
        let name = &function.name;
        let (severity, message) = if errors.is_empty() && !function.names_high_vgprs() {
            (Severity::Warning, format!("function `{name}` not optimized: equivalence check failed"))
        } else {
            (Severity::Error, format!("`{name}` has hazards, and the equivalence check of their fix failed"))
        };
        vec![Diagnostic::new(severity, cause.location, format!("{message}: {}", cause.message))]
    }

    /// A warning that the function cannot change for `reason`, or errors if it needs a change.
    fn leave_unchanged(&self, location: Location, reason: &str) -> Vec<Diagnostic> {
        let function = self.input.function;
        let findings = check_prepared(&self.input).into_iter().filter(is_error);
        let hazards: Vec<_> =
            findings.map(|finding| Hazard::new(self.module, function, &finding).diagnostic).collect();
        if hazards.is_empty() && !function.names_high_vgprs() {
            return vec![Diagnostic::warning(
                location,
                format!("function `{}` not optimized: {reason}", function.name),
            )];
        }
        let message =
            format!("function `{}` needs more instructions, and cannot change: {reason}", function.name);
        [Diagnostic::error(location, message)].into_iter().chain(hazards).collect()
    }

    fn get_start_location(&self) -> Location {
        allocation::get_start_location(self.module, self.input.function)
    }
}

fn is_error(finding: &Finding) -> bool {
    finding.severity == Severity::Error
}

fn accepts_its_registers(inst: &Instruction) -> bool {
    let (specs, arch) = (inst.opcode.operands(), inst.opcode.arch());
    inst.registers()
        .all(|(operand_index, register)| specs[operand_index].admits(Operand::Reg(register), arch).is_ok())
}
