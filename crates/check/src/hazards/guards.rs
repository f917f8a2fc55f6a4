//! Local rules, which depend only on one instruction and its neighbours.

use wavesmith_ir::Inst;
use wavesmith_isa::rules::{Follower, Guard};
use wavesmith_isa::{Control, Instruction, SyncKind, Traits, Wait};

use super::rule::{self, Rule};
use super::{Finding, Fix, Severity};
use crate::Prepared;

pub(super) fn check_guards(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let target = prepared.function.target;
    findings.extend(check_entry_prologue(prepared));
    for block in &prepared.function.blocks {
        for position in block.range() {
            let inst = &prepared.code[position];
            if inst.is(Traits::DUAL) {
                if let Some(violation) = inst.dual_violation(target) {
                    let fix = Fix::Manual("write the two halves as separate instructions");
                    findings.push(rule::DUAL_ISSUE.create_finding(position, violation, fix));
                }
                findings.extend(check_last_vgpr(prepared, position));
            } else if inst.is(Traits::EARLY_CLOBBER | Traits::MATRIX) {
                findings.extend(check_early_clobber(inst, position));
            } else if let Some(guard) = inst.guard(target) {
                let (before, after) = prepared.code[block.range()].split_at(position - block.start as usize);
                check_guard(guard, position, before, after, findings);
                findings.extend(check_follower(guard, position, &prepared.code));
            } else if let Some(max_count) = inst.overflowed_wait_field(target.arch) {
                let message =
                    format!("the wait count is truncated to its field, whose maximum is {max_count}");
                findings.push(rule::WAIT_RANGE.create_finding(
                    position,
                    message,
                    Fix::Rebuild("use a count that fits"),
                ));
            } else if inst.needs_wider_scope(target) {
                let message = format!(
                    "{} has the scope of one compute unit, which the cu-stores setting forbids",
                    inst.opcode.name()
                );
                findings.push(rule::CU_STORES.create_finding(
                    position,
                    message,
                    Fix::Rebuild("give it scope:SCOPE_SE"),
                ));
            } else if inst.releases_vgprs(target) && !ends_wave(&prepared.code[position + 1..]) {
                let message = "the wave continues after it has deallocated its VGPRs";
                let fix = Fix::Manual("move the message to just before s_endpgm");
                findings.push(rule::DEALLOC_VGPRS.create_finding(position, message, fix));
            }
        }
    }
}

fn check_early_clobber(inst: &Inst, position: usize) -> Option<Finding> {
    let register = inst.find_clobbered_source()?;
    let message = format!("{} may write {register} before it has read it as a source", inst.opcode.name());
    let finding = rule::EARLY_CLOBBER.create_finding(
        position,
        message,
        Fix::Manual("use result registers that overlap no source"),
    );
    // LLVM keeps a matrix result apart from A and B, and no manual says that it must. AMD's AITER kernels pack in
    // place.
    let is_disputed = inst.is(Traits::MATRIX | Traits::DISPUTED_CLOBBER) || inst.narrows_in_place();
    let severity = if is_disputed { Severity::Warning } else { finding.severity };
    Some(Finding { severity, ..finding }.with_cause(None, Some(register)))
}

fn check_last_vgpr(prepared: &Prepared, position: usize) -> Option<Finding> {
    let source = prepared.code[position].find_misread_source()?;
    let vgpr_count = prepared.function.resources.map(|resources| resources.next_free_vgpr);
    let register = source.units().first;
    vgpr_count.is_none_or(|count| count <= source.first() + 1).then(|| {
        let message = format!(
            "beside a 64-bit first half, the second half misreads {register} if that is the wave's last VGPR"
        );
        let fix = Fix::Manual("write the two halves as separate instructions");
        rule::DUAL_LAST_VGPR.create_finding(position, message, fix).with_cause(None, Some(register))
    })
}

/// The finding is on the instruction found instead of the required one.
fn check_follower(guard: Guard, position: usize, code: &[Inst]) -> Option<Finding> {
    let (traits, expected, fix) = match guard.follower? {
        Follower::Wait => return None,
        Follower::Valu => (Traits::VALU, "a VALU instruction", Fix::ValuSlots(1)),
        Follower::Matrix => (
            Traits::MATRIX,
            "its matrix instruction",
            Fix::Rebuild("move what is between them to before both"),
        ),
    };
    let next = code.get(position + 1).filter(|next| !next.is(traits))?;
    let message = format!(
        "expected {expected} right after {}, found {}",
        code[position].opcode.name(),
        next.opcode.name()
    );
    Some(
        Rule::from_evidence(guard.name, guard.evidence)
            .create_finding(position + 1, message, fix)
            .with_cause(Some(position), None),
    )
}

/// The entry prologue's two ends, without the nop between them. Only the setting of modes comes before them.
fn check_entry_prologue(prepared: &Prepared) -> Option<Finding> {
    const MAX_PROLOGUE_LENGTH: usize = 5;
    let is_vector_memory = |inst: &Inst| inst.is(Traits::VMEM);
    let position = prepared.code.iter().take(MAX_PROLOGUE_LENGTH).position(is_vector_memory)?;
    let [clear, _, prefetch] = Instruction::entry_prologue(prepared.function.target.arch)?;
    let ends = [position.checked_sub(1)?, position].map(|position| prepared.code[position].instruction);
    let message = "the entry prologue lacks the v_nop before its prefetch";
    (ends == [clear, prefetch])
        .then(|| rule::ENTRY_PROLOGUE.create_finding(position, message, Fix::ValuSlots(1)))
}

/// `rest` starts with the guarded instruction.
fn check_guard(guard: Guard, position: usize, before: &[Inst], rest: &[Inst], findings: &mut Vec<Finding>) {
    let mut report = |requirement: &str, fix| {
        let message = format!("{} needs {requirement}", rest[0].opcode.name());
        findings.push(Rule::from_evidence(guard.name, guard.evidence).create_finding(position, message, fix));
    };
    if !is_covered(guard.wait_before, before.iter().rev()) {
        report("a wait right before it", Fix::Wait(guard.wait_before));
    }
    let max_distance = if guard.follower == Some(Follower::Wait) { 1 } else { usize::MAX };
    if !is_covered(guard.wait_after, rest[1..].iter().take(max_distance)) {
        report("a wait right after it", Fix::WaitAfter(guard.wait_after));
    }
    let required_nops = usize::from(guard.vector_nops_before);
    let last_valu =
        before.iter().rev().take(MAX_NOP_DISTANCE).filter(|inst| inst.is(Traits::VALU)).take(required_nops);
    let nops = last_valu.take_while(|inst| inst.opcode.sync_kind() == Some(SyncKind::VectorNop)).count();
    if nops < required_nops {
        report(
            &format!("{required_nops} v_nop before it and has {nops}"),
            Fix::ValuSlots((required_nops - nops) as u8),
        );
    }
}

/// The maximum distance from a guard's `v_nop` to the guarded instruction.
const MAX_NOP_DISTANCE: usize = 64;

/// Whether the waits, nops and hints at the start of `neighbours` wait for `needed`.
fn is_covered<'a>(needed: Wait, neighbours: impl Iterator<Item = &'a Inst>) -> bool {
    let sync_insts = neighbours.take_while(|inst| inst.opcode.sync_kind().is_some());
    let actual = sync_insts.filter_map(|inst| inst.wait()).fold(Wait::NONE, Wait::merge);
    actual.implies(needed)
}

fn ends_wave(rest: &[Inst]) -> bool {
    rest.iter()
        .find(|inst| inst.opcode.sync_kind().is_none())
        .is_none_or(|next| next.opcode.control() == Control::End)
}
