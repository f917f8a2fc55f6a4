//! Checks the calling convention at a function's entry, and reports violations of the VGPR MSB state.

use wavesmith_ir::{FunctionKind, Inst};
use wavesmith_isa::{Control, Counter, Counters, Unit, Wait};

use super::{Finding, Fix, rule};
use crate::{MsbViolation, MsbViolationKind, Prepared};

pub(super) fn check_convention(prepared: &Prepared, findings: &mut Vec<Finding>) {
    findings.extend(prepared.msb_violations.iter().map(describe_msb_violation));
    if prepared.function.kind == FunctionKind::Callable {
        findings.extend(check_entry(prepared));
    }
}

/// The caller may leave any register in flight, so the waits must precede the first use of one.
fn check_entry(prepared: &Prepared) -> Option<Finding> {
    let uses_register = |position: usize, inst: &Inst| {
        inst.opcode.control() != Control::Continue
            || inst.opcode.sync_kind().is_none()
                && prepared.accesses[position].iter().any(|access| access.units.first != Unit::MODE)
    };
    let first_use =
        prepared.code.iter().enumerate().position(|(position, inst)| uses_register(position, inst))?;
    let actual =
        prepared.code[..first_use].iter().filter_map(|inst| inst.wait()).fold(Wait::NONE, Wait::merge);
    // No register waits on exports in a compute shader.
    let missing = (prepared.function.target.subtarget().counters.iter().map(|rule| rule.counter))
        .filter(|&counter| Counters::DRAINED_BY_CALLS.contains(counter) && counter != Counter::Export)
        .filter(|&counter| actual.get(counter) != Some(0))
        .fold(Wait::NONE, |wait, counter| wait.and(counter, 0));
    let message = "the caller may have left loads in flight, and the function does not wait for them";
    (!missing.is_none()).then(|| rule::CALLEE_ENTRY.create_finding(first_use, message, Fix::Wait(missing)))
}

fn describe_msb_violation(violation: &MsbViolation) -> Finding {
    let register = violation.register.map_or("a register".to_owned(), |register| register.to_string());
    let (rule, message, fix) = match (violation.kind, violation.register) {
        (MsbViolationKind::SetAtCall, None) => (
            rule::BANK_CALL,
            "the call is made with a non-zero VGPR bank selected".to_owned(),
            "select bank 0 with s_set_vgpr_msb before the call",
        ),
        (MsbViolationKind::SetAtCall, Some(_)) => (
            rule::BANK_CALL,
            format!("the call is made with a non-zero VGPR bank selected, so the callee uses {register}"),
            "select bank 0 with s_set_vgpr_msb before the call",
        ),
        (MsbViolationKind::SetAtReturn, _) => (
            rule::BANK_RETURN,
            "the function exits with a non-zero VGPR bank selected".to_owned(),
            "select bank 0 with s_set_vgpr_msb first",
        ),
        (MsbViolationKind::Clobbered, _) => (
            rule::BANK_CLOBBERED,
            format!("s_setreg of MODE has replaced the VGPR bank selection, so this uses {register}"),
            "repeat s_set_vgpr_msb after the s_setreg",
        ),
        (MsbViolationKind::Ambiguous, _) => (
            rule::BANK_JOIN,
            format!("paths with different VGPR banks meet, so this uses {register} on only some of them"),
            "select the banks with s_set_vgpr_msb after the paths meet",
        ),
    };
    rule.create_finding(violation.position, message, Fix::Manual(fix))
        .with_cause(violation.cause, violation.register)
}
