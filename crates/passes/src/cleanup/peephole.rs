//! Applies the target's [`Peephole`] rules, which fold floating-point constants and so may round differently.

use half::f16;
use smallvec::SmallVec;
use wavesmith_isa::{Argument, Instruction, Operand, Peephole, Reg, Shape, Term, Traits, Unit, ValueType};

use super::{adopt, rebuilt};
use crate::body::{Body, OpId};
use crate::liveness::{Live, Liveness, writes_exec};
use crate::pipeline::Work;

/// How many operations may stand between a producer and its consumer.
const REACH: usize = 64;

pub(crate) fn fold_constants(work: &mut Work) {
    let (sequence, body) = (work.sequence().clone(), &mut work.body);
    if body.has_opaque_op(&sequence.ops) {
        return;
    }
    let liveness = Liveness::new(body, &sequence);
    let mut ops: Vec<Option<OpId>> = sequence.ops.iter().copied().map(Some).collect();
    for block in body.input.block_ids() {
        let (mut live, range) = (liveness.at_exit(body, block), sequence.range(block));
        for index in range.clone().rev() {
            let first = range.start.max(index.saturating_sub(REACH));
            while let Some(consumer) = ops[index]
                && let Some((producer, folded)) = fold(body, &ops[first..index], consumer, &live)
            {
                ops[first + producer] = None;
                ops[index] = Some(body.push_in_place_of(consumer, folded));
            }
            ops[index].inspect(|&id| live.step_back(body, id, liveness.runs_in_all_lanes(index)));
        }
    }
    let cleaned = ops.contains(&None).then(|| rebuilt(body, &sequence, |index| ops[index]));
    adopt(work, cleaned);
}

/// A producer among `earlier`, and the one instruction that does its work and the consumer's.
fn fold(body: &Body, earlier: &[Option<OpId>], consumer: OpId, live: &Live) -> Option<(usize, Instruction)> {
    let reader = body.inst(consumer);
    let ending = Peephole::TYPES.into_iter().find(|ending| reader.opcode.stem().ends_with(ending))?;
    let Operand::Reg(result) = reader.operands[0] else { return None };
    let attempt = |rule: &Peephole, bindings: Bindings| {
        let Argument::Reg(link) = bindings.get(Term::Link)? else { return None };
        let is_read_once = reader.operands[1..].iter().filter(|&&source| overlaps(source, link)).count() == 1;
        let place = producer_of(body, earlier, link).filter(|_| is_read_once)?;
        let bindings = bindings.matching(body, earlier[place]?, rule.producer, ending).next()?;
        let sources =
            rule.result.1.iter().map(|&term| bindings.value(term, reader.opcode.operands()[1].value));
        let arguments: SmallVec<Argument, 4> =
            [Some(Argument::Reg(result))].into_iter().chain(sources).collect::<Option<_>>()?;
        let folded = Instruction::fitted(body.target, &[rule.result.0, ending].concat(), &arguments)?;
        (link == result || !live.intersects(link.units())).then_some((place, folded))
    };
    Peephole::ALL.iter().find_map(|rule| {
        Bindings::default()
            .matching(body, consumer, rule.consumer, ending)
            .find_map(|bindings| attempt(rule, bindings))
    })
}

fn overlaps(operand: Operand, register: Reg) -> bool {
    matches!(operand, Operand::Reg(other) if other.units().overlaps(register.units()))
}

/// The last writer of `link`, if nothing after it reads that or changes what it would compute.
fn producer_of(body: &Body, earlier: &[Option<OpId>], link: Reg) -> Option<usize> {
    let accesses = |id: &Option<OpId>| id.map_or(&[][..], |id| body.accesses(id));
    let place = earlier
        .iter()
        .rposition(|id| accesses(id).iter().any(|access| access.units.overlaps(link.units())))?;
    let writer = body.inst(earlier[place]?);
    let mut writes = earlier[place + 1..].iter().flat_map(accesses).filter(|access| access.mode.writes());
    let is_disturbed = writes.any(|write| {
        let hits =
            |source: &Operand| matches!(source, Operand::Reg(source) if source.units().overlaps(write.units));
        writes_exec(write) || write.units.first == Unit::MODE || writer.operands[1..].iter().any(hits)
    });
    (writer.operands[0] == Operand::Reg(link) && !is_disturbed).then_some(place)
}

/// What each term that a pattern names stands for.
#[derive(Clone, Copy, Default)]
struct Bindings([Option<Argument>; Term::Second as usize + 1]);

impl Bindings {
    fn get(&self, term: Term) -> Option<Argument> {
        self.0[term as usize]
    }

    /// These bindings with those of `shape`, for each order of the first two sources that fits it.
    fn matching(self, body: &Body, id: OpId, shape: Shape, ending: &str) -> impl Iterator<Item = Bindings> {
        let inst = body.inst(id);
        let is_named = inst.opcode.stem().strip_suffix(ending) == Some(shape.0)
            && inst.has_default_modifiers()
            && !inst.is(Traits::DPP | Traits::SDWA)
            && body.is_pure(id);
        [[1, 2, 3], [2, 1, 3]].into_iter().filter(move |_| is_named).filter_map(move |places| {
            let mut bindings = self;
            for (&term, place) in shape.1.iter().zip(places) {
                let argument = inst.argument(place)?;
                if matches!((term, argument), (Term::First | Term::Second, Argument::Reg(_))) {
                    return None;
                }
                bindings.0[term as usize] = Some(argument);
            }
            Some(bindings)
        })
    }

    /// A folded constant that overflows or underflows would change much more than a last bit.
    fn value(&self, term: Term, kind: ValueType) -> Option<Argument> {
        if !matches!(term, Term::Sum | Term::Product) {
            return self.get(term);
        }
        let (Argument::Bits(first), Argument::Bits(second)) =
            (self.get(Term::First)?, self.get(Term::Second)?)
        else {
            return None;
        };
        let is_half = kind == ValueType::F16;
        let [first, second] = [first, second].map(|bits| {
            if is_half { f16::from_bits(bits as u16).to_f64() } else { f32::from_bits(bits).into() }
        });
        let exact = if term == Term::Sum { first + second } else { first * second };
        let (bits, is_normal) = if is_half {
            (f16::from_f64(exact).to_bits().into(), f16::from_f64(exact).is_normal())
        } else {
            ((exact as f32).to_bits(), (exact as f32).is_normal())
        };
        (is_normal || exact == 0.0).then_some(Argument::Bits(bits))
    }
}
