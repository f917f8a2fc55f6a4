//! Available-copies analysis: which registers contain a copy of another register or of a constant.
//!
//! A vector copy holds only in the lanes that made it, so it is forgotten when EXEC changes.

use smallvec::SmallVec;
use wavesmith_ir::{Exit, UnitSet};
use wavesmith_isa::{Argument, Features, Half, Instruction, Operand, Reg, Traits, Unit, Units};

use crate::body::{Body, OpId};
use crate::dataflow::{self, State};
use crate::layout::Sequence;
use crate::liveness::writes_exec;

/// The oldest copies are forgotten beyond this many, which keeps the analysis linear.
const MAX_COPIES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Copies {
    known: SmallVec<Copy, MAX_COPIES>,
    /// At least the registers that `known` names.
    involved: UnitSet,
}

#[derive(Clone, Copy)]
pub(super) struct Copy {
    pub to: Reg,
    pub from: Argument,
    /// The index in the sequence of the move, if all paths have the same one.
    pub made_at: Option<usize>,
}

/// Shows `visit` each index with the copies that hold before it; the last visit of an index is the true one.
/// `visit` may name another source that a move at that index could as well read.
pub(super) fn walk(
    body: &Body,
    sequence: &Sequence,
    mut visit: impl FnMut(usize, &Copies) -> Option<Argument>,
) {
    dataflow::forward(
        &body.flow,
        |_| Copies::default(),
        |block, entry| {
            let mut copies = entry.clone();
            for index in sequence.range(block) {
                let source = visit(index, &copies);
                copies.step(body, sequence.ops[index], index, source);
            }
            // The proof follows no value through a call or a computed jump, even within the function.
            if body.flow.exit(block) == Exit::Local { copies } else { Copies::default() }
        },
    );
}

impl Copy {
    /// What a plain move copies.
    pub(super) fn made_by(instruction: &Instruction) -> Option<Copy> {
        if !instruction.is(Traits::MOVE) || !instruction.has_default_modifiers() {
            return None;
        }
        let Operand::Reg(to) = instruction.operands[0] else { return None };
        let is_whole = to.half() == Half::Both && !matches!(to.units().first, Unit::EXEC_LO | Unit::EXEC_HI);
        // A write of all of VCC also updates VCCZ.
        let updates_vccz =
            to.units().first == Unit::VCC_LO && instruction.opcode.arch().has(Features::STALE_VCCZ);
        (is_whole && !updates_vccz).then_some(Copy { to, from: instruction.argument(1)?, made_at: None })
    }

    fn source_units(&self) -> Option<Units> {
        if let Argument::Reg(from) = self.from { Some(from.units()) } else { None }
    }

    fn names(&self, units: Units) -> bool {
        self.to.units().overlaps(units) || self.source_units().is_some_and(|from| from.overlaps(units))
    }
}

impl Copies {
    pub(super) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Whether making `copy` would change nothing.
    pub(super) fn imply(&self, copy: &Copy) -> bool {
        let to = Argument::Reg(copy.to);
        copy.from == to
            || self.known.iter().any(|known| {
                let known = (Argument::Reg(known.to), known.from);
                known == (to, copy.from) || known == (copy.from, to)
            })
    }

    /// The copy that all of `register` lies in.
    pub(super) fn holding(&self, register: Reg) -> Option<&Copy> {
        let (units, required) = (register.units(), register.units().indices());
        let holds = |copy: &&Copy| {
            let held = copy.to.units().indices();
            held.start <= required.start && required.end <= held.end
        };
        self.involved.intersects(units).then(|| self.known.iter().find(holds))?
    }

    #[inline]
    fn step(&mut self, body: &Body, id: OpId, index: usize, source: Option<Argument>) {
        let copy = body[id].is(Traits::MOVE).then(|| Copy::made_by(body.inst(id))).flatten();
        if copy.is_some_and(|copy| self.imply(&copy)) {
            return;
        }
        if !self.is_empty() {
            self.forget_overwritten(body, id);
        }
        let copy = copy.map(|copy| Copy { from: source.unwrap_or(copy.from), made_at: Some(index), ..copy });
        if let Some(copy) =
            copy.filter(|copy| copy.source_units().is_none_or(|from| !from.overlaps(copy.to.units())))
        {
            if self.known.len() == MAX_COPIES {
                self.known.remove(0);
            }
            copy.source_units()
                .into_iter()
                .chain([copy.to.units()])
                .for_each(|units| self.involved.insert(units));
            self.known.push(copy);
        }
    }

    fn forget_overwritten(&mut self, body: &Body, id: OpId) {
        for access in body.accesses(id).iter().filter(|access| access.mode.writes()) {
            if writes_exec(access) {
                self.known.retain(|copy| !copy.to.units().first.is_vector());
            }
            if self.involved.intersects(access.units) {
                self.known.retain(|copy| !copy.names(access.units));
                self.involved.remove(access.units);
            }
        }
    }
}

impl State for Copies {
    fn join(&mut self, other: &Copies, _round: u32) -> bool {
        let mut changed = false;
        self.known.retain_mut(|own_copy| {
            let other_copy = other
                .known
                .iter()
                .find(|other_copy| (other_copy.to, other_copy.from) == (own_copy.to, own_copy.from));
            let made_at = own_copy
                .made_at
                .filter(|_| other_copy.is_some_and(|other_copy| other_copy.made_at == own_copy.made_at));
            changed |= other_copy.is_none() || made_at != own_copy.made_at;
            own_copy.made_at = made_at;
            other_copy.is_some()
        });
        changed
    }
}
