//! Writes a layout out as instructions.

use wavesmith_ir::{Function, Inst, Origin, Reason};
use wavesmith_isa::{Banks, Instruction, Operand, Traits};

use crate::body::{Body, OpKind};
use crate::layout::{Gap, Layout, Sequence};

/// With `explain`, every sync instruction carries its reason in place of any source text that it had.
pub(super) fn instructions(body: &Body, layout: Layout, explain: bool) -> Function {
    let input = body.input;
    let mut emitter = Emitter {
        body,
        code: Vec::with_capacity(input.code.len() + input.code.len() / 4),
        reasons: layout.reasons,
        reused: vec![false; input.code.len()],
    };
    for op in layout.sequence.ops.iter().map(|&id| &body[id]).filter(|op| matches!(op.kind, OpKind::Kept(_)))
    {
        emitter.reused[op.position as usize] = true;
    }
    let bank_reason = emitter.reasons.len() as u32;
    emitter.reasons.push(Reason::plain("selects the VGPR banks of the instructions that follow"));
    let mut blocks = input.blocks.clone();
    for (id, block) in input.block_ids().zip(&mut blocks) {
        let first_position = std::mem::replace(&mut block.start, emitter.code.len() as u32) as usize;
        for index in layout.sequence.range(id) {
            let op = layout.sequence.ops[index];
            let first_sync_inst = emitter.code.len();
            emitter.push_gap(&layout.gaps[index], bank_reason);
            // The nop must be the last thing before the VGPRs are given up.
            if layout.gaps[index].nop_states > 0 && body.inst(op).releases_vgprs(body.target) {
                emitter.code[first_sync_inst..].rotate_left(1);
            }
            // The wait must be the first thing after an instruction that requires it.
            if first_sync_inst
                .checked_sub(1)
                .is_some_and(|previous| emitter.code[previous].is(Traits::GLOBAL_WAVE_SYNC))
            {
                emitter.code[first_sync_inst..].sort_by_key(|sync_inst| sync_inst.wait().is_none());
            }
            if emitter.code.len() > first_sync_inst && !explain {
                emitter.reuse_origins(first_sync_inst, first_position..body[op].position as usize);
            }
            if body[op].kind != OpKind::BlockEnd {
                let inst = *body.inst(op);
                emitter.code.push(if body.rebuild.derives.bank_switches {
                    in_current_banks(inst)
                } else {
                    inst
                });
            }
        }
        block.end = emitter.code.len() as u32;
    }
    input.with_code(emitter.code, blocks, emitter.reasons)
}

/// The operations alone, with their true VGPR numbers, for people to read.
pub(crate) fn emit_bare(body: &Body, sequence: &Sequence) -> Function {
    let (mut code, mut blocks) = (Vec::new(), body.input.blocks.clone());
    for (id, block) in body.input.block_ids().zip(&mut blocks) {
        block.start = code.len() as u32;
        code.extend(
            sequence
                .block(id)
                .iter()
                .filter(|&&op| body[op].kind != OpKind::BlockEnd)
                .map(|&op| *body.inst(op)),
        );
        block.end = code.len() as u32;
    }
    body.input.with_code(code, blocks, Vec::new())
}

struct Emitter<'a> {
    body: &'a Body<'a>,
    code: Vec<Inst>,
    reasons: Vec<Reason>,
    /// The input's sync instructions whose source text is spoken for.
    reused: Vec<bool>,
}

impl Emitter<'_> {
    fn push_gap(&mut self, gap: &Gap, bank_reason: u32) {
        let arch = self.body.target.arch;
        let mut push = |instruction: Instruction, reason: Option<u32>| {
            let origin = reason.map_or(Origin::UNEXPLAINED, |reason| Origin::inserted(reason as usize));
            self.code.push(Inst { instruction, origin });
        };
        for _ in 0..gap.vector_nops {
            push(Instruction::vector_nop(arch), Some(gap.nop_reason));
        }
        let longest_nop = self.body.subtarget.max_nop_states;
        for given in (0..gap.nop_states).step_by(longest_nop.into()) {
            push(
                Instruction::scalar_nop(arch, longest_nop.min(gap.nop_states - given)),
                Some(gap.nop_reason),
            );
        }
        if let Some((previous, next)) = gap.bank_switch {
            push(Instruction::set_banks(arch, previous, next), Some(bank_reason));
        }
        if !gap.wait.is_none() {
            gap.wait.for_each_instruction(arch, |wait| push(wait, Some(gap.wait_reason)));
        }
        if let Some(delay) = gap.delay {
            push(Instruction::delay_alu(arch, delay), None);
        }
        if gap.clause_length > 0 {
            push(Instruction::clause(arch, gap.clause_length), None);
        }
    }

    /// Gives a derived sync instruction the source text and comment of an equal one that stood before the same
    /// operation.
    fn reuse_origins(&mut self, first_sync_inst: usize, earlier_positions: std::ops::Range<usize>) {
        let input = &self.body.input.code;
        let written = earlier_positions
            .clone()
            .rev()
            .take_while(|&position| input[position].opcode.sync_kind().is_some());
        let first_written = written.take(MAX_REUSED).last().unwrap_or(earlier_positions.end);
        for sync_inst in &mut self.code[first_sync_inst..] {
            let is_free = |position: usize| !self.reused[position];
            let mut candidates = first_written..earlier_positions.end;
            if let Some(position) = candidates
                .find(|&position| input[position].instruction == sync_inst.instruction && is_free(position))
            {
                self.reused[position] = true;
                sync_inst.origin = input[position].origin;
            }
        }
    }
}

/// More sync instructions than any gap has.
const MAX_REUSED: usize = 32;

fn in_current_banks(mut inst: Inst) -> Inst {
    for operand in &mut inst.operands {
        if let Operand::Reg(reg) = operand {
            *reg = reg.with_first(reg.first() % Banks::REGISTERS_PER_BANK);
        }
    }
    inst
}
