//! `s_clause` over neighbouring memory instructions that share an address register.

use wavesmith_ir::{BlockId, Function};
use wavesmith_isa::{Features, Instruction, Role, SyncKind, Traits};

use crate::body::{Body, OpId};
use crate::dataflow;
use crate::layout::Layout;
use crate::mobility::Mobility;

pub(super) fn add_clauses(body: &Body, layout: &mut Layout) {
    let longest = usize::from(body.subtarget.max_clause);
    let may_precede_first_access = find_blocks_before_first_access(body, layout);
    for block in body.input.block_ids().filter(|&block| longest > 0 && !body.input.block(block).pinned) {
        let (ops, gaps) = (layout.sequence.block(block), &mut layout.gaps[layout.sequence.range(block)]);
        let is_vector_access = |id: &OpId| body[*id].is(Traits::VMEM);
        let unclaused =
            may_precede_first_access[block.index()].then(|| ops.iter().position(is_vector_access));
        let mut first = 0;
        while first < ops.len() {
            let joins = |&next: &usize| {
                unclaused != Some(Some(first))
                    && gaps[next].is_empty()
                    && may_follow(body, ops[next - 1], ops[next])
            };
            let length = 1 + (first + 1..ops.len().min(first + longest)).take_while(joins).count();
            if length > 1 {
                gaps[first].clause_length = length as u8;
            }
            first += length;
        }
    }
}

/// For each block, whether a wave may reach it before its first vector access, where the target cares.
fn find_blocks_before_first_access(body: &Body, layout: &Layout) -> Vec<bool> {
    let mut is_reached = vec![false; body.input.blocks.len()];
    if body.subtarget.has(Features::UNCLAUSED_FIRST_ACCESS) {
        let has_access = |block| layout.sequence.block(block).iter().any(|&id| body[id].is(Traits::VMEM));
        let get_successors = |block| if has_access(block) { &[][..] } else { body.flow.successors(block) };
        is_reached[BlockId::ENTRY.index()] = true;
        dataflow::flood(&mut is_reached, BlockId::ENTRY, get_successors);
    }
    is_reached
}

fn may_follow(body: &Body, previous: OpId, next: OpId) -> bool {
    let is_candidate = |id: OpId| body[id].memory.is_some() && body[id].mobility != Mobility::Pinned;
    let addresses = |id: OpId| body.accesses(id).iter().filter(|access| access.role == Role::Address);
    let shares_address = || {
        addresses(next).next().is_none()
            || addresses(next).any(|address| {
                addresses(previous).any(|previous_address| address.units == previous_address.units)
            })
    };
    is_candidate(previous)
        && is_candidate(next)
        && body.inst(previous).clause_kind().is_some_and(|kind| body.inst(next).clause_kind() == Some(kind))
        && shares_address()
}

/// Ends each of the input's clauses before the first instruction that was inserted into it.
pub(super) fn cut_interrupted(function: &mut Function) {
    for position in 0..function.code.len() {
        let clause = function.code[position];
        if clause.opcode.sync_kind() != Some(SyncKind::Clause) || clause.origin.source().is_none() {
            continue;
        }
        let length = usize::from(clause.immediate().unwrap_or(0) & 63) + 1;
        let mut members = function.code[position + 1..].iter().take(length);
        function.code[position].instruction =
            match members.position(|member| member.origin.source().is_none()) {
                None => continue,
                Some(0 | 1) => Instruction::scalar_nop(function.target.arch, 1),
                Some(intact) => Instruction::clause(function.target.arch, intact as u8),
            };
    }
}
