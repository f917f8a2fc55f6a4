//! From a listing to its meaning: true register numbers, and constraints in place of waits and nops.

mod banks;
mod calls;
mod nops;
mod orderings;
mod pins;
mod unwritten;

use std::ops::Range;

use wavesmith_ir::{BlockId, Flow, Function, FunctionKind, Inst, MemoryOrder, Origin};
use wavesmith_isa::{Control, Counter, Counters, Features, HwField, Instruction, Traits, Wait};

use crate::Fault;
use crate::banks::KnownBanks;
use crate::body::{Body, OpKind};
use crate::layout::Sequence;
use crate::mobility::Mobility;
use crate::sync_kinds::Rebuild;
pub(crate) use banks::{at_block_entries as banks_at_block_entries, fold as fold_banks};

/// A wait of the input, and the index in the sequence of the operation that it stood before.
#[derive(Clone, Copy)]
struct WrittenWait {
    before: usize,
    wait: Wait,
}

/// The input's waits, in order.
struct WrittenWaits(Vec<WrittenWait>);

pub(crate) fn raise(
    function: &Function,
    relax_waits: bool,
    rebuild: Rebuild,
) -> Result<(Body<'_>, Sequence), Fault> {
    let mut body = Body::new(function, Flow::new(function), rebuild);
    let relax_waits = relax_waits && !body.hidden_state.requires_written_waits();
    let (mut sequence, waits) = strip(&mut body, relax_waits)?;
    if !relax_waits {
        body.memory_order = MemoryOrder::new(function, &body.flow);
    }
    body.undrained_by_call = calls::find_undrained_counters(&body, &sequence, &waits);
    pins::pin_required_followers(&mut body, &sequence);
    pins::pin_indexed(&mut body, &sequence);
    pins::pin_position_dependent(&mut body, &sequence);
    pins::pin_matrix_reuse(&mut body, &sequence);
    unwritten::add_hazards(&mut body, &sequence, &waits);
    orderings::record(&mut body, &sequence, &waits, relax_waits);
    if !relax_waits && rebuild.strips.nops {
        sequence = nops::keep_unexplained(&mut body, sequence);
    }
    Ok((body, sequence))
}

/// The operations with their true registers, and with nothing that says where they may go.
pub(crate) fn operations(function: &Function) -> Result<(Body<'_>, Sequence), Fault> {
    let mut body = Body::new(function, Flow::new(function), Rebuild::ALL);
    let (sequence, _) = strip(&mut body, true)?;
    Ok((body, sequence))
}

fn strip(body: &mut Body, relax_waits: bool) -> Result<(Sequence, WrittenWaits), Fault> {
    let function = body.input;
    body.entry_banks = banks::at_block_entries(function, &body.flow);
    let underivable = if relax_waits { Counters::NONE } else { underivable_fields(body) };
    let mut stripper = Stripper {
        sequence: Sequence::default(),
        waits: WrittenWaits(Vec::new()),
        relax_waits,
        underivable,
        prologue: pins::entry_prologue(function),
        copy_waits: pins::waits_for_copies(function, &body.flow),
        copy_source_waits: if relax_waits { Vec::new() } else { pins::find_copy_source_waits(function) },
    };
    for block in function.block_ids() {
        stripper.strip_block(body, block)?;
    }
    Ok((stripper.sequence, stripper.waits))
}

struct Stripper {
    sequence: Sequence,
    waits: WrittenWaits,
    relax_waits: bool,
    underivable: Counters,
    prologue: Range<usize>,
    /// Sorted.
    copy_waits: Vec<usize>,
    /// Sorted.
    copy_source_waits: Vec<usize>,
}

impl Stripper {
    fn strip_block(&mut self, body: &mut Body, block: BlockId) -> Result<(), Fault> {
        let function = body.input;
        let mut banks = body.entry_banks.get(block.index()).copied();
        // A fragment's first waits may be for work that the code before it left in flight.
        let opens_fragment =
            function.kind == FunctionKind::Fragment && block == BlockId::ENTRY && !self.relax_waits;
        let mut foreign = if opens_fragment { Counters::COMPLETIONS } else { Counters::NONE };
        for position in function.block(block).range() {
            let mut inst = function.code[position];
            let is_pinned = function.block(block).pinned || self.prologue.contains(&position);
            if let Some(banks) = &mut banks {
                banks::fold(&mut inst, banks, function.target.arch)?;
            }
            let Some(sync_inst) = inst.opcode.sync_kind() else {
                let op = body.push(inst, position, OpKind::Instruction);
                foreign = foreign.without(body[op].cost.counters);
                if let Some(banks) =
                    banks.filter(|_| inst.reads_field(HwField::VgprBanks, function.target.arch))
                {
                    body.op_mut(op).banks = banks;
                }
                if is_pinned {
                    body.pin(op);
                }
                self.sequence.ops.push(op);
                continue;
            };
            let wait = inst.wait().unwrap_or(Wait::NONE);
            if !wait.is_none() {
                self.waits.0.push(WrittenWait { before: self.sequence.ops.len(), wait });
            }
            let counters = wait.counters();
            let stays_put = is_pinned
                || self.copy_source_waits.binary_search(&position).is_ok()
                || counters.intersects(foreign.or(self.underivable))
                || !body.rebuild.strips.cover(&inst);
            if stays_put
                || counters.intersects(Counters::COPIES)
                || self.copy_waits.binary_search(&position).is_ok()
            {
                let op = body.push(inst, position, OpKind::Kept(sync_inst));
                body.op_mut(op).mobility = if stays_put { Mobility::Pinned } else { Mobility::Synchronizing };
                self.sequence.ops.push(op);
            }
        }
        self.end_block(body, block);
        Ok(())
    }

    fn end_block(&mut self, body: &mut Body, block: BlockId) {
        // A label right after `s_getpc` names its result, so nothing may come between them.
        let ends_itself = |inst: &Inst| inst.opcode.control() != Control::Continue || inst.is(Traits::GET_PC);
        if !body.input.block_code(block).last().is_some_and(ends_itself) {
            let stand_in = Inst {
                instruction: Instruction::scalar_nop(body.target.arch, 1),
                origin: Origin::UNEXPLAINED,
            };
            self.sequence.ops.push(body.push(
                stand_in,
                body.input.block(block).range().end,
                OpKind::BlockEnd,
            ));
        }
        let exit_banks = banks::at_exit(body, block).unwrap_or(KnownBanks::UNKNOWN);
        let last = body.op_mut(*self.sequence.ops.last().expect("the block has its end"));
        last.mobility = Mobility::Pinned;
        last.banks = last.banks.or(exit_banks);
        self.sequence.end_block();
    }
}

/// The `s_wait_alu` fields that no rule accounts for in this function.
fn underivable_fields(body: &Body) -> Counters {
    let expert = [Counter::VaVdst, Counter::VmVsrc].into_iter().filter(|_| body.uses_expert_mode);
    let scalar = [Counter::SaSdst, Counter::VaSdst, Counter::VaVcc]
        .into_iter()
        .filter(|_| body.subtarget.has(Features::VALU_READ_SGPR_HAZARD));
    Counters::WAIT_ALU.without(expert.chain(scalar).collect())
}

impl WrittenWaits {
    /// The waits that stood before the operations at these indices of the sequence.
    fn before(&self, indices: Range<usize>) -> &[WrittenWait] {
        let start = self.0.partition_point(|written| written.before < indices.start);
        let end = self.0.partition_point(|written| written.before < indices.end);
        &self.0[start..end]
    }
}
