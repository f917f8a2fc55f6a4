//! Copy propagation, and elimination of redundant moves.

use smallvec::SmallVec;
use wavesmith_ir::Inst;
use wavesmith_isa::{
    AccessMode, Argument, Banks, Instruction, Operand, OperandKind, Reg, RegFile, Traits, Unit,
};

use super::copies::{self, Copies, Copy};
use super::dead_code::{Dead, without_dead};
use super::{adopt, rebuilt};
use crate::body::{Body, OpId, OpKind};
use crate::layout::Sequence;
use crate::liveness::reads_other_lanes;
use crate::pipeline::Work;

/// What may take the place of a copy, each with those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sources {
    /// A register of the copy's own file and bank.
    SameFile,
    /// An SGPR in place of a VGPR.
    Scalars,
    /// A constant, or a VGPR of another bank.
    Any,
}

pub(crate) fn remove_redundant(work: &mut Work) {
    let (body, sequence) = (&work.body, work.sequence());
    if !has_moves(body, sequence) {
        return;
    }
    let mut is_redundant = vec![false; sequence.ops.len()];
    copies::walk(body, sequence, |index, copies| {
        let id = sequence.ops[index];
        is_redundant[index] = body[id].is(Traits::MOVE)
            && Copy::made_by(body.inst(id)).is_some_and(|copy| copies.imply(&copy))
            && body.is_pure(id);
        None
    });
    let kept = |index: usize| (!is_redundant[index]).then(|| sequence.ops[index]);
    let cleaned = is_redundant.contains(&true).then(|| rebuilt(body, sequence, kept));
    adopt(work, cleaned);
}

/// Rewrites readers, and deletes the moves that this leaves dead. Unless `is_eager`, a reader stays as it is
/// where that frees no move.
pub(crate) fn propagate(work: &mut Work, sources: Sources, is_eager: bool) {
    if !has_moves(&work.body, work.sequence()) {
        return;
    }
    let current = work.sequence().clone();
    let body = &mut work.body;
    let rewrites = find_rewrites(body, &current, sources);
    if rewrites.is_empty() {
        return;
    }
    let mut forwarded = current.clone();
    for rewrite in &rewrites {
        forwarded.ops[rewrite.index] = body.push_in_place_of(current.ops[rewrite.index], rewrite.instruction);
    }
    let mut survives = vec![false; forwarded.ops.iter().max().map_or(0, |last| last.index() + 1)];
    let pruned = without_dead(body, &forwarded, Dead::Overwritten);
    pruned.as_ref().unwrap_or(&forwarded).ops.iter().for_each(|id| survives[id.index()] = true);
    let is_freed: Vec<bool> = forwarded.ops.iter().map(|id| !survives[id.index()]).collect();
    let frees_a_move = |rewrite: &&Rewrite| rewrite.moves.iter().any(|at| at.is_none_or(|at| is_freed[at]));
    for rewrite in rewrites.iter().filter(|rewrite| !is_eager && !frees_a_move(rewrite)) {
        forwarded.ops[rewrite.index] = current.ops[rewrite.index];
    }
    let cleaned = (is_eager || pruned.is_some())
        .then(|| rebuilt(body, &forwarded, |index| (!is_freed[index]).then(|| forwarded.ops[index])));
    adopt(work, cleaned);
}

fn has_moves(body: &Body, sequence: &Sequence) -> bool {
    sequence.ops.iter().any(|&id| body[id].is(Traits::MOVE)) && !body.has_opaque_op(&sequence.ops)
}

/// The operation at `index` of the sequence, reading the sources of some moves.
struct Rewrite {
    index: usize,
    instruction: Instruction,
    moves: SmallVec<Option<usize>, 3>,
}

fn find_rewrites(body: &Body, sequence: &Sequence, sources: Sources) -> Vec<Rewrite> {
    let (mut found, mut latest) = (Vec::new(), vec![u32::MAX; sequence.ops.len()]);
    copies::walk(body, sequence, |index, copies| {
        let rewrite =
            (!copies.is_empty()).then(|| rewrite(body, sequence.ops[index], index, copies, sources));
        latest[index] = u32::MAX;
        let rewrite = rewrite.flatten()?;
        let source = Copy::made_by(&rewrite.instruction).map(|copy| copy.from);
        latest[index] = found.len() as u32;
        found.push(rewrite);
        source
    });
    let numbered = found.into_iter().zip(0..);
    numbered
        .filter(|(rewrite, number)| latest[rewrite.index] == *number)
        .map(|(rewrite, _)| rewrite)
        .collect()
}

/// Memory instructions keep their copies: they hold their sources long after they issue.
fn rewrite(body: &Body, id: OpId, index: usize, copies: &Copies, sources: Sources) -> Option<Rewrite> {
    let (op, inst) = (&body[id], body.inst(id));
    if op.memory.is_some() || op.is(Traits::DUAL) || reads_other_lanes(op.traits) {
        return None;
    }
    let mut rewrite: Option<Rewrite> = None;
    for (place, (spec, operand)) in inst.opcode.operands().iter().zip(&inst.operands).enumerate() {
        let (&Operand::Reg(register), AccessMode::Read, OperandKind::Register) =
            (operand, spec.mode, spec.kind)
        else {
            continue;
        };
        let Some(copy) = copies.holding(register).filter(|_| body.is_pure(id)) else { continue };
        let so_far = rewrite.as_ref().map_or(&inst.instruction, |rewrite| &rewrite.instruction);
        let source = source_of(register, copy).filter(|&source| Sources::needed(register, source) <= sources);
        let clobbers_source = |source: &Argument| match (source, inst.operands[0]) {
            (Argument::Reg(source), Operand::Reg(result)) => {
                source.units().overlaps(result.units()) && inst.writes_early(body.target)
            }
            _ => false,
        };
        let source = source.filter(|source| !clobbers_source(source));
        if let Some(instruction) = source.and_then(|source| substituted(body, so_far, place, source, sources))
        {
            let mut moves = rewrite.map(|rewrite| rewrite.moves).unwrap_or_default();
            moves.push(copy.made_at);
            rewrite = Some(Rewrite { index, instruction, moves });
        }
    }
    rewrite
}

/// What `register`, a part of `copy`, is a copy of. Special registers have hazards of their own.
fn source_of(register: Reg, copy: &Copy) -> Option<Argument> {
    let Argument::Reg(from) = copy.from else {
        return (register == copy.to).then_some(copy.from);
    };
    let first = from.first() + (register.first() - copy.to.first());
    let file = if from.is_vgpr() && register.is_vgpr() { register.file() } else { from.file() };
    let is_ordinary = |register: Reg| register.is_vgpr() || register.units().first < Unit::VCC_LO;
    let is_fit = match register.file() {
        RegFile::Scalar | RegFile::Vector => from.is_vgpr() == register.is_vgpr() || register.count() == 1,
        _ => from.is_vgpr(),
    };
    (is_fit && is_ordinary(from) && is_ordinary(register)).then_some(Argument::Reg(Reg::new(
        file,
        first,
        register.count(),
    )))
}

impl Sources {
    /// A source in another bank may cost a switch, so it comes last.
    fn needed(register: Reg, source: Argument) -> Sources {
        let bank = |register: Reg| register.first() / Banks::REGISTERS_PER_BANK;
        match source {
            Argument::Reg(from) if from.file() == register.file() && bank(from) == bank(register) => {
                Sources::SameFile
            }
            Argument::Reg(from) if from.file() == RegFile::Scalar => Sources::Scalars,
            _ => Sources::Any,
        }
    }
}

/// Keeps the encoding if it can. A longer one is worth it only to passes that reach beyond one file.
fn substituted(
    body: &Body,
    reader: &Instruction,
    place: usize,
    source: Argument,
    sources: Sources,
) -> Option<Instruction> {
    let specs = reader.opcode.operands();
    if let Argument::Reg(register) = source {
        let mut instruction = *reader;
        instruction.operands[place] = Operand::Reg(register);
        if specs[place].admits(Operand::Reg(register), body.target.arch).is_ok()
            && instruction.check().is_ok()
        {
            return Some(instruction);
        }
    }
    let is_plain =
        reader.has_default_modifiers() && !reader.is(Traits::SDWA) && specs[place].value.bits() == 32;
    let argument = |other: usize| if other == place { Some(source) } else { reader.argument(other) };
    let arguments: SmallVec<Argument, 8> = (0..specs.len()).map(argument).collect::<Option<_>>()?;
    (sources > Sources::SameFile && is_plain)
        .then(|| Instruction::fitted(body.target, reader.opcode.stem(), &arguments))?
}

impl Body<'_> {
    /// Adds a pure instruction that takes over the position and the source line of `old`.
    pub(super) fn push_in_place_of(&mut self, old: OpId, instruction: Instruction) -> OpId {
        self.push(Inst { instruction, ..*self.inst(old) }, self[old].position as usize, OpKind::Instruction)
    }
}
