//! Register-pressure scheduling: reorders arithmetic where the VGPRs do not suffice, to shorten live ranges.
//!
//! Only runs of pure instructions under one EXEC change. `graph` reads a run as values, without its copies;
//! `schedule` finds an order for it; and `names` writes that back with only the copies that it needs.

mod graph;
mod names;
mod schedule;

use std::ops::Range;

use wavesmith_ir::{Inst, Origin};
use wavesmith_isa::{Control, Instruction, Reg, RegFile, SyncKind, Traits};

use super::Subject;
use super::file::Analysis;
use super::listing::{Line, Listing};
use super::program::Program;
use crate::mobility::{Mobility, steers_wave};
use graph::Graph;
use names::Namer;

/// A longer run is cut.
const LONGEST_RUN: usize = 1024;
const SHORTEST_RUN: usize = 4;

/// The listing with no copy bound to another instruction in a crowded block. Its last line, which is in no block,
/// is a plain copy.
pub(super) fn prepared(subject: &Subject, analysis: &Analysis) -> Listing {
    let (program, target) = (&analysis.program, subject.shape.function.target);
    let mut listing = Listing { lines: Vec::with_capacity(subject.listing.lines.len() + 1), starts: vec![0] };
    for block in 0..subject.shape.blocks.len() {
        let is_crowded = analysis.is_crowded(subject, program.block(block as u32));
        for &line in &subject.listing.lines[subject.listing.block(block)] {
            let halves = is_crowded.then(|| line.inst.unpaired()).flatten();
            match halves.filter(|halves| halves.iter().any(copies_a_vgpr)) {
                Some(halves) => listing.lines.extend(
                    halves.map(|instruction| Line { inst: Inst { instruction, ..line.inst }, ..line }),
                ),
                None => listing.lines.push(line),
            }
        }
        listing.starts.push(listing.lines.len() as u32);
    }
    let any = Reg::new(RegFile::Vector, 0, 1);
    let instruction = Instruction::vector_move(target.arch, any, any);
    listing.lines.push(Line { inst: Inst { instruction, origin: Origin::UNEXPLAINED }, time: 0 });
    listing
}

/// `None` if no run gains. The subject's listing is [`prepared`].
pub(super) fn reordered(subject: &Subject, analysis: &Analysis) -> Option<Program> {
    let (old, mut has_gained) = (&analysis.program, false);
    let mut namer = Namer::new(subject, analysis);
    let mut graph = Graph::new(subject, &namer);
    for (block, rank) in subject.shape.blocks.iter().zip(0..) {
        let mut steps = old.block(rank);
        let is_open = !block.is_pinned && analysis.is_crowded(subject, steps.clone());
        while !steps.is_empty() {
            let movable = steps
                .clone()
                .take(LONGEST_RUN)
                .take_while(|&step| is_open && may_move(subject, analysis, step));
            let run: Range<usize> = steps.start..steps.start + movable.count().max(1);
            steps.start = run.end;
            let is_wait = |&step: &usize| subject.inst(old, step).is_some_and(is_wait);
            let order = (run.len() >= SHORTEST_RUN && analysis.is_crowded(subject, run.clone())).then(|| {
                graph.read(&namer, run.clone().filter(|step| !is_wait(step)));
                schedule::better_order(&graph, subject.size.into())
            });
            match order.flatten() {
                // With no memory operation in the run, its waits mean the same at its top.
                Some(order) => {
                    let time = old.steps[run.start].time;
                    run.filter(is_wait).for_each(|wait| namer.keep(wait, time));
                    namer.write(&graph, &order, time);
                    has_gained = true;
                }
                None => run.for_each(|step| namer.keep(step, old.steps[step].time)),
            }
        }
        namer.program.end_block();
    }
    has_gained.then_some(namer.program)
}

fn is_wait(inst: &Inst) -> bool {
    matches!(inst.opcode.sync_kind(), Some(SyncKind::Wait | SyncKind::DelayAlu))
}

fn copies_a_vgpr(inst: &Instruction) -> bool {
    let mut registers = inst.registers().map(|(_, register)| register.file());
    inst.is_plain_move()
        && registers.next() == Some(RegFile::Vector)
        && registers.next() == Some(RegFile::Vector)
}

/// Its VGPRs must be free to take other names, which a copy under its EXEC could fill.
fn may_move(subject: &Subject, Analysis { program, webs, .. }: &Analysis, step: usize) -> bool {
    let Some(inst) = subject.inst(program, step) else { return false };
    let exec = subject.lanes.exec(program.steps[step].time);
    let are_free = program.get_reg_operands(step).iter().all(|reg_operand| {
        let mut needs = webs.needs_of(reg_operand).iter().map(|&[_, after]| after);
        !(program.attributes(reg_operand.first).is_fixed && reg_operand.is_written
            || reg_operand.is_read_late
            || reg_operand.is_tied)
            && (!reg_operand.is_written
                || needs.all(|need| !need.exists() || subject.lanes.contains(exec, need.lanes())))
    });
    is_wait(inst) || are_free && is_plain_arithmetic(subject, inst)
}

/// Pure, and within its own lane.
fn is_plain_arithmetic(subject: &Subject, inst: &Inst) -> bool {
    let function = subject.shape.function;
    let sees_more =
        Traits::MATRIX | Traits::CROSS_LANE | Traits::LANE_SELECT | Traits::GET_HWREG | Traits::SET_HWREG;
    if !inst.is(Traits::VALU | Traits::SALU)
        || inst.is(sees_more)
        || inst.opcode.control() != Control::Continue
    {
        return false;
    }
    let (mut has_result, mut steers) = (false, false);
    inst.for_each_access(function.target, |access| {
        has_result |= access.mode.writes();
        steers |= steers_wave(&access);
    });
    has_result
        && !steers
        && Mobility::of(inst, has_result) == Mobility::Free
        && function.reference(inst).is_none()
}
