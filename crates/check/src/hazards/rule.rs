//! The rules that the checker itself defines. Spacing rules and guards come from the target.

use wavesmith_isa::rules::{Evidence, Guard};
use wavesmith_isa::{Arch, Target};

use super::{Finding, Fix, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) severity: Severity,
}

impl Rule {
    pub(super) const fn from_evidence(name: &'static str, evidence: Evidence) -> Rule {
        let severity = match evidence {
            Evidence::Established => Severity::Error,
            Evidence::Disputed => Severity::Warning,
            Evidence::Precaution => Severity::Note,
        };
        Rule { name, severity }
    }

    /// A finding that names no producer and no register.
    pub(super) fn create_finding(self, position: usize, message: impl Into<String>, fix: Fix) -> Finding {
        let Rule { name: rule, severity } = self;
        Finding { rule, severity, position, producer: None, register: None, message: message.into(), fix }
    }
}

macro_rules! rules {
    ($($constant:ident = $severity:ident $name:literal;)*) => {
        $(pub(super) const $constant: Rule = Rule { name: $name, severity: Severity::$severity };)*
        const CHECKER_RULES: &[Rule] = &[$($constant),*];
    };
}

rules! {
    MISSING_WAIT = Error "missing-wait";
    UNPROVEN_WAIT = Warning "unproven-wait";
    WAIT_RANGE = Warning "wait-range";
    XCNT_SOURCE = Error "xcnt-source";
    XCNT_ATOMIC = Error "xcnt-atomic";
    SYSTEM_STORE = Warning "system-store";
    EXPERT_VA_VDST = Error "expert-va-vdst";
    EXPERT_VM_VSRC = Error "expert-vm-vsrc";
    EXPERT_CALL = Warning "expert-call";
    SGPR_WRITE = Error "sgpr-write";
    LDS_BARRIER = Warning "lds-barrier";
    COPY_BARRIER = Warning "copy-barrier";
    COPY_ACCESS = Warning "copy-access";
    TOKEN_WAIT = Error "token-wait";
    WRITE_BACK = Warning "write-back";
    INVALIDATE = Warning "invalidate";
    ENTRY_PROLOGUE = Warning "entry-prologue";
    CALLEE_ENTRY = Error "callee-entry";
    CALLEE_RETURN = Error "callee-return";
    DEALLOC_VGPRS = Error "dealloc-vgprs";
    BANK_CALL = Error "bank-call";
    BANK_RETURN = Error "bank-return";
    BANK_JOIN = Error "bank-join";
    BANK_CLOBBERED = Error "bank-clobbered";
    CLAUSE = Error "clause";
    DUAL_ISSUE = Error "dual-issue";
    REGISTER_LIMIT = Error "register-limit";
    CU_STORES = Error "cu-stores";
    EARLY_CLOBBER = Error "early-clobber";
    DUAL_LAST_VGPR = Warning "dual-last-vgpr";
    ENTRY_CLAUSE = Note "entry-clause";
    XCNT_PREFETCH = Note "xcnt-prefetch";
}

/// The name of every rule that the checker reports on any target, sorted.
pub fn rule_names() -> Vec<&'static str> {
    let spacing = Arch::ALL.into_iter().flat_map(|arch| Target::new(arch).spacing_rules());
    let spacing = spacing.map(|rule| Rule::from_evidence(rule.name, rule.evidence));
    let guards = Guard::ALL.map(|guard| Rule::from_evidence(guard.name, guard.evidence));
    let rules = CHECKER_RULES.iter().copied().chain(spacing).chain(guards);
    let mut names: Vec<_> =
        rules.filter(|rule| rule.severity != Severity::Note).map(|rule| rule.name).collect();
    names.sort_unstable();
    names.dedup();
    names
}
