//! Register tuples: the webs that an operand names together form a group, whose relative numbers are fixed.

use std::ops::Range;

use wavesmith_ir::UnionFind;
use wavesmith_isa::{Mismatch, Operand, Reg, Traits};

use super::program::{Program, RegOperand, Variable};
use super::sets::Buckets;
use super::webs::{WebId, Webs};
use super::{Impossible, Subject};

pub(super) struct Groups {
    pub all: Vec<Group>,
    /// By web.
    pub members: Vec<Member>,
    /// By group.
    pub spans: Buckets<Span>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    pub group: u32,
    /// From the group's first register.
    pub offset: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub first: Variable,
    pub width: u32,
    /// Its first register's number must have this remainder by this modulus.
    pub remainder: u32,
    pub modulus: u32,
    /// It stays where its variables' numbers say.
    pub is_pinned: bool,
    /// It needs registers that no callee changes.
    pub outlives_call: bool,
    pub start: u32,
}

/// Some neighbouring registers of a group, and some steps after which it needs them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    start: u32,
    end: u32,
    pub offset: u32,
    pub count: u32,
}

impl Group {
    /// Groups that start at a multiple of this leave gaps that others of their size can fill.
    pub(super) fn block(&self) -> u32 {
        self.width.next_power_of_two().min(16)
    }
}

impl Span {
    pub(super) fn steps(&self) -> Range<u32> {
        self.start..self.end
    }
}

impl Groups {
    pub(super) fn new(subject: &Subject, program: &Program, webs: &Webs) -> Result<Groups, Impossible> {
        let mut joined = join_operands(program, webs);
        let mut all: Vec<Group> = Vec::new();
        let mut members = Vec::with_capacity(webs.all.len());
        // Webs are in the order of their variables, so a group's first web has its first variable.
        for (web, &number) in webs.all.iter().zip(joined.number_sets()) {
            if number as usize == all.len() {
                all.push(Group {
                    first: web.variable,
                    width: 0,
                    remainder: 0,
                    modulus: 1,
                    is_pinned: false,
                    outlives_call: false,
                    start: web.start,
                });
            }
            let group = &mut all[number as usize];
            group.width = web.variable - group.first + 1;
            group.start = group.start.min(web.start);
            group.is_pinned |= web.is_filled_on_entry || program.attributes(web.variable).is_fixed;
            members.push(Member { group: number, offset: web.variable - group.first });
        }
        let spans = spans(all.len(), &members, webs);
        let mut groups = Groups { all, members, spans };
        groups.align(subject, program, webs)?;
        groups.find_calls(subject, program, webs)?;
        Ok(groups)
    }

    #[inline]
    pub(super) fn member(&self, webs: &Webs, reg_operand: &RegOperand) -> Member {
        self.members[webs.of(reg_operand)[0] as usize]
    }

    pub(super) fn of(&self, web: WebId) -> &Group {
        &self.all[self.members[web as usize].group as usize]
    }

    pub(super) fn any_outlives_call(&self) -> bool {
        self.all.iter().any(|group| group.outlives_call)
    }

    fn find_calls(&mut self, subject: &Subject, program: &Program, webs: &Webs) -> Result<(), Impossible> {
        let calling = subject.shape.blocks.iter().zip(0..).filter(|(block, _)| block.calls);
        let calls: Vec<u32> = calling.map(|(_, rank)| program.block(rank).end as u32 - 1).collect();
        if calls.is_empty() {
            return Ok(());
        }
        let has_none = subject.available(program.file, true).is_empty();
        for segment in &webs.segments {
            let variable = webs.all[segment.web as usize].variable;
            let next = calls.get(calls.partition_point(|&call| call < segment.steps.start));
            let Some(&call) =
                next.filter(|call| segment.steps.contains(call) && !program.attributes(variable).is_fixed)
            else {
                continue;
            };
            if has_none {
                let name = subject.name(program, variable);
                let message = format!(
                    "`{name}` is live across this call or computed jump, which may change any free register: keep it in a fixed one"
                );
                return Err(subject.locate_error(program, call as usize, message));
            }
            self.all[self.members[segment.web as usize].group as usize].outlives_call = true;
        }
        Ok(())
    }

    fn align(&mut self, subject: &Subject, program: &Program, webs: &Webs) -> Result<(), Impossible> {
        for step in 0..program.steps.len() {
            for reg_operand in program.get_reg_operands(step) {
                let modulus @ 2.. = alignment(subject, program, step, reg_operand) else { continue };
                let Member { group, offset } = self.member(webs, reg_operand);
                let (group, remainder) = (&mut self.all[group as usize], offset.wrapping_neg() % modulus);
                if !remainder.abs_diff(group.remainder).is_multiple_of(modulus.min(group.modulus)) {
                    let name = subject.name(program, reg_operand.first);
                    let message = format!(
                        "`{name}` must be at a multiple of {modulus} here, which other tuples of it rule out"
                    );
                    return Err(subject.locate_error(program, step, message));
                }
                if modulus > group.modulus {
                    (group.modulus, group.remainder) = (modulus, remainder);
                }
            }
        }
        Ok(())
    }
}

fn join_operands(program: &Program, webs: &Webs) -> UnionFind {
    let mut joined = UnionFind::new(webs.all.len());
    for reg_operand in &program.reg_operands {
        webs.of(reg_operand).array_windows().for_each(|&[low, high]| _ = joined.merge_sets(low, high));
    }
    for step in 0..program.steps.len() {
        let reg_operands = program.get_reg_operands(step);
        for source in reg_operands.iter().filter(|source| source.is_tied) {
            let results = reg_operands.iter().filter(|result| result.is_written && result.overlaps(source));
            results.for_each(|result| _ = joined.merge_sets(webs.of(source)[0], webs.of(result)[0]));
        }
    }
    joined
}

fn spans(groups: usize, members: &[Member], webs: &Webs) -> Buckets<Span> {
    let mut spans = Buckets::new(groups, || {
        webs.segments.iter().map(|segment| {
            let Member { group, offset } = members[segment.web as usize];
            (group, Span { start: segment.steps.start, end: segment.steps.end, offset, count: 1 })
        })
    });
    spans.sort_and_merge(|run, next| {
        let continues = run.steps() == next.steps() && run.offset + run.count == next.offset;
        run.count += u32::from(continues);
        continues
    });
    spans
}

pub(super) fn alignment(subject: &Subject, program: &Program, step: usize, reg_operand: &RegOperand) -> u32 {
    let inst = subject.inst(program, step);
    let Some(inst) = inst.filter(|inst| reg_operand.count > 1 || inst.is(Traits::GLOBAL_WAVE_SYNC)) else {
        return 1;
    };
    let Some(spec) = inst.opcode.operands().get(usize::from(reg_operand.place)) else { return 1 };
    let odd = Operand::Reg(Reg::new(program.file, 1, reg_operand.count));
    match spec.admits(odd, inst.opcode.arch()) {
        Err(Mismatch::Alignment(modulus)) => modulus.into(),
        // The halves of a pair may have to stand alone.
        _ if inst.is(Traits::DUAL) => 2,
        _ => 1,
    }
}
