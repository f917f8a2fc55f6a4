//! Checks the length and the members of each `s_clause`.

use wavesmith_ir::{BlockId, Inst};
use wavesmith_isa::{Features, SyncKind, Traits};

use super::{Finding, Fix, rule};
use crate::Prepared;

const FIX: Fix = Fix::Rebuild("shorten or remove the s_clause");

pub(super) fn check_clauses(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let max_length = usize::from(prepared.function.target.subtarget().max_clause);
    if max_length == 0 {
        return;
    }
    check_first_accesses(prepared, findings);
    for (position, inst) in prepared.code.iter().enumerate() {
        if inst.opcode.sync_kind() != Some(SyncKind::Clause) {
            continue;
        }
        let length = usize::from(inst.immediate().unwrap_or(0) & 63) + 1;
        let rest = &prepared.code[position + 1..];
        if length > max_length {
            let message =
                format!("a clause holds at most {max_length} instructions, and this one has {length}");
            findings.push(rule::CLAUSE.create_finding(position, message, FIX));
        } else if let Some((index, reason)) = find_invalid_member(&rest[..length.min(rest.len())]) {
            let message = format!("{} {reason}", rest[index].opcode.name());
            findings.push(
                rule::CLAUSE
                    .create_finding(position + 1 + index, message, FIX)
                    .with_cause(Some(position), None),
            );
        } else if length > rest.len() {
            findings.push(rule::CLAUSE.create_finding(
                position,
                "the clause runs past the end of the code",
                FIX,
            ));
        }
    }
}

/// Follows each path from the entry to its first vector memory instruction. A caller may have run none.
fn check_first_accesses(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let function = prepared.function;
    if !function.target.has(Features::UNCLAUSED_FIRST_ACCESS) {
        return;
    }
    let (mut stack, mut is_visited) = (vec![BlockId::ENTRY], vec![false; function.blocks.len()]);
    while let Some(block) = stack.pop() {
        if std::mem::replace(&mut is_visited[block.index()], true) {
            continue;
        }
        let code = prepared.block_code(block);
        match code.iter().position(|inst| inst.is(Traits::VMEM)) {
            None => stack.extend(prepared.flow.successors(block)),
            Some(index)
                if code[..index]
                    .last()
                    .is_some_and(|inst| inst.opcode.sync_kind() == Some(SyncKind::Clause)) =>
            {
                let message = "the wave's first vector memory instruction is in a clause";
                findings.push(rule::ENTRY_CLAUSE.create_finding(
                    function.block(block).range().start + index,
                    message,
                    FIX,
                ));
            }
            Some(_) => {}
        }
    }
}

fn find_invalid_member(members: &[Inst]) -> Option<(usize, &'static str)> {
    let first = members.first()?;
    if first.clause_kind().is_none() {
        return Some((0, "cannot start a clause"));
    }
    members.iter().enumerate().find_map(|(index, member)| {
        match (member.clause_kind(), member.opcode.sync_kind()) {
            _ if member.joins_clause_of(first) => None,
            (Some(_), _) => Some((index, "differs in kind from the first instruction of its clause")),
            (None, Some(SyncKind::ScalarNop | SyncKind::SetBanks)) => None,
            (None, _) => Some((index, "is not allowed in a clause")),
        }
    })
}
