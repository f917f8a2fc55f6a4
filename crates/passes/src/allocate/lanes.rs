//! Which lanes each instruction runs in, as a tree of EXEC values in which a child lies within its parent.
//!
//! A vector write ends a value's life only in the lanes that it covers, so liveness asks whether one mask
//! contains another. The tree comes from following saved masks, comparisons and their logic through the SGPRs.

use wavesmith_ir::FunctionKind;
use wavesmith_isa::{Half, Operand, Role, Traits, Unit};

use super::listing::{BEFORE_ENTRY, BlockShape, Listing, Shape, Time};
use super::program::{LaneUse, Program};
use super::webs::Webs;
use crate::liveness::writes_exec;

/// The latest value that EXEC took at one time of the input. A parent is always earlier than its child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mask(Time);

/// Some lanes of a register, and which of its halves; or nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Part(u32);

pub(super) struct Lanes {
    /// By time. Empty if EXEC is the same throughout.
    nodes: Vec<Node>,
    /// The EXEC throughout, or else on entry.
    on_entry: Mask,
    /// The lanes that can hold a value.
    pub filled: Mask,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// EXEC as the instruction of this time sees it.
    exec: Time,
    parent: Time,
    /// A higher ancestor, placed so that any climb takes logarithmic time.
    jump: Time,
    depth: u32,
}

/// Enough for the guesses about loops to settle in any sensible nest; past it, nothing is known.
const MOST_ROUNDS: usize = 12;

impl Mask {
    const ALL: Mask = Mask(0);
    const ON_ENTRY: Mask = Mask(BEFORE_ENTRY);
    const NONE: Mask = Mask(Time::MAX);
}

impl Part {
    pub(super) const NOTHING: Part = Part(0);
    pub(super) const WHOLE: Part = Part(Part::HALVES);
    const HALVES: u32 = 3;

    pub(super) fn new(lanes: Mask, half: Half) -> Part {
        Part(lanes.0 << 2 | [Part::HALVES, 1, 2][half as usize])
    }

    pub(super) fn exists(self) -> bool {
        self != Part::NOTHING
    }

    pub(super) fn lanes(self) -> Mask {
        Mask(self.0 >> 2)
    }

    fn in_lanes(self, lanes: Mask) -> Part {
        if self.exists() { Part(lanes.0 << 2 | self.0 & Part::HALVES) } else { self }
    }
}

impl Lanes {
    /// For SGPRs, which have no lanes.
    pub(super) const UNIFORM: Lanes = Lanes { nodes: Vec::new(), on_entry: Mask::ALL, filled: Mask::ALL };

    pub(super) fn new(shape: &Shape, listing: &Listing) -> Lanes {
        // A callee may leave any EXEC.
        let (function, mut changes_exec) = (shape.function, shape.has_calls());
        for line in listing.lines.iter().filter(|line| line.inst.is(Traits::SALU | Traits::VALU)) {
            line.inst.for_each_access(function.target, |access| changes_exec |= writes_exec(&access));
        }
        // `v_writelane` and a widened EXEC can fill lanes that were never launched.
        let filled = if function.kind == FunctionKind::Kernel && !LaneUse::of(listing).writes_others {
            Mask::ON_ENTRY
        } else {
            Mask::ALL
        };
        let mut lanes = Lanes { nodes: Vec::new(), on_entry: Mask::ON_ENTRY, filled };
        if changes_exec {
            Tracer::run(shape, listing, &mut lanes);
            if lanes.nodes[BEFORE_ENTRY as usize + 1..]
                .iter()
                .any(|node| !lanes.contains(Mask::ON_ENTRY, Mask(node.exec)))
            {
                lanes.filled = Mask::ALL;
            }
        }
        lanes
    }

    #[inline]
    pub(super) fn exec(&self, time: Time) -> Mask {
        self.nodes.get(time as usize).map_or(self.on_entry, |node| Mask(node.exec))
    }

    /// The narrowest mask around `mask` that is no later than `time`.
    #[inline]
    fn as_of(&self, mask: Mask, time: Time) -> Mask {
        let mut at = mask.0;
        while at > time && mask != Mask::NONE {
            let node = self.nodes.get(at as usize).copied().unwrap_or_default();
            at = if node.jump > time { node.jump } else { node.parent };
        }
        Mask(at)
    }

    #[inline]
    pub(super) fn contains(&self, outer: Mask, inner: Mask) -> bool {
        inner == Mask::NONE || self.as_of(inner, outer.0) == outer
    }

    /// The narrowest mask around both.
    #[inline]
    pub(super) fn around(&self, mut first: Mask, mut second: Mask) -> Mask {
        while first != second && first.max(second) != Mask::NONE {
            (first, second) = (first.min(second), self.as_of(first.max(second), first.min(second).0));
        }
        first.min(second)
    }

    #[inline]
    pub(super) fn union(&self, first: Part, second: Part) -> Part {
        if first.exists() && second.exists() {
            Part(first.0 | second.0).in_lanes(self.around(first.lanes(), second.lanes()))
        } else {
            Part(first.0 | second.0)
        }
    }

    /// What must hold a value before the instruction at `time` overwrites `written`, if `needed` must after it.
    #[inline]
    pub(super) fn before_write(&self, needed: Part, written: Part, time: Time) -> Part {
        let needed = needed.in_lanes(self.as_of(needed.lanes(), time - 1));
        if !written.exists() || !self.contains(written.lanes(), needed.lanes()) {
            return needed;
        }
        Part(needed.0 & !written.0 & Part::HALVES).in_lanes(needed.lanes())
    }

    /// What is needed at the end of `from`, if `needed` is somewhere in a block that starts at `enter` and follows it.
    #[inline]
    pub(super) fn before_edge(&self, needed: Part, from: &BlockShape, enter: Time) -> Part {
        let lanes = self.as_of(needed.lanes(), enter);
        needed.in_lanes(if lanes == Mask(enter) && !from.calls {
            self.exec(from.exit)
        } else {
            self.as_of(self.as_of(lanes, enter - 1), from.exit)
        })
    }

    fn add(&mut self, time: Time, parent: Mask) -> Mask {
        let parent = if parent == Mask::NONE { Mask::ALL } else { self.as_of(parent, time - 1) };
        let above = self.nodes[parent.0 as usize];
        let higher = self.nodes[above.jump as usize];
        let is_even = above.depth.wrapping_sub(higher.depth)
            == higher.depth.wrapping_sub(self.nodes[higher.jump as usize].depth);
        let node = &mut self.nodes[time as usize];
        (node.parent, node.depth, node.jump) =
            (parent.0, above.depth + 1, if is_even { higher.jump } else { parent.0 });
        Mask(time)
    }
}

/// What is known of a lane mask.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Fact {
    within: Mask,
    /// It is all of `within`.
    is_exact: bool,
    /// It is the lanes of the first mask that the second lacks, as for an `else`.
    rest: Option<(Mask, Mask)>,
}

impl Fact {
    const UNKNOWN: Fact = Fact::within(Mask::ALL);

    const fn within(mask: Mask) -> Fact {
        Fact { within: mask, is_exact: false, rest: None }
    }

    const fn exactly(mask: Mask) -> Fact {
        Fact { within: mask, is_exact: true, rest: None }
    }
}

/// Runs down the function until what it assumed of back edges and of merged values holds.
struct Tracer<'a> {
    shape: &'a Shape<'a>,
    listing: &'a Listing,
    program: &'a Program,
    webs: &'a Webs,
    lanes: &'a mut Lanes,
    /// By web. One with several sources has only a bound, which grows from round to round.
    facts: Vec<Fact>,
    /// By block: EXEC at its end, and a bound on EXEC at its top once paths are known to differ there.
    at_exit: Vec<Fact>,
    merges: Vec<Option<Mask>>,
    has_calls: bool,
    has_changed: bool,
}

impl Tracer<'_> {
    fn run(shape: &Shape, listing: &Listing, lanes: &mut Lanes) {
        let program = &Program::of_masks(shape, listing);
        let webs = &Webs::new(shape, program, &Lanes::UNIFORM);
        lanes.nodes = vec![Node::default(); shape.blocks.last().map_or(0, |last| last.exit) as usize + 1];
        lanes.add(Mask::ON_ENTRY.0, Mask::ALL);
        let facts = webs
            .all
            .iter()
            .map(|web| if web.is_filled_on_entry { Fact::UNKNOWN } else { Fact::within(Mask::NONE) })
            .collect();
        let (at_exit, merges) = (vec![Fact::UNKNOWN; shape.blocks.len()], vec![None; shape.blocks.len()]);
        let mut tracer = Tracer {
            shape,
            listing,
            program,
            webs,
            lanes,
            facts,
            at_exit,
            merges,
            has_calls: shape.has_calls(),
            has_changed: true,
        };
        for round in 1..=MOST_ROUNDS {
            if !std::mem::take(&mut tracer.has_changed) {
                break;
            }
            if round == MOST_ROUNDS {
                tracer.facts.fill(Fact::UNKNOWN);
                tracer.merges.fill(Some(Mask::ALL));
            }
            (0..shape.blocks.len() as u32).for_each(|block| tracer.trace(block));
            (0..shape.blocks.len() as u32).for_each(|block| tracer.check_back_edges(block));
        }
    }

    fn trace(&mut self, block: u32) {
        let mut exec = self.on_entering(block);
        let mut time = self.shape.blocks[block as usize].enter;
        for step in self.program.block(block) {
            for node in &mut self.lanes.nodes[time as usize..=self.program.steps[step].time as usize] {
                node.exec = exec.within.0;
            }
            time = self.program.steps[step].time + 1;
            exec = self.step(step, exec);
        }
        self.at_exit[block as usize] = exec;
    }

    fn on_entering(&mut self, block: u32) -> Fact {
        let place = &self.shape.blocks[block as usize];
        let forward = self.shape.predecessors(block).filter(|&from| from < block);
        let mut arrivals = forward.map(|from| self.at_exit[from as usize]);
        let first = arrivals.next().unwrap_or(Fact::exactly(Mask::ON_ENTRY));
        if self.shape.predecessors(block).any(|from| self.shape.blocks[from as usize].calls) {
            return Fact::exactly(self.lanes.add(place.enter, Mask::ALL));
        }
        let differing = arrivals
            .map(|other| other.within)
            .filter(|&other| other != first.within)
            .chain(self.merges[block as usize]);
        match differing.reduce(|bound, other| self.lanes.around(bound, other)) {
            None => first,
            Some(bound) => Fact::exactly(self.lanes.add(place.enter, self.lanes.around(bound, first.within))),
        }
    }

    fn check_back_edges(&mut self, block: u32) {
        let enter = self.shape.blocks[block as usize].enter;
        for from in self.shape.predecessors(block).filter(|&from| from >= block) {
            let (arriving, old) = (self.at_exit[from as usize].within, self.merges[block as usize]);
            if arriving != self.lanes.exec(enter) {
                let bound =
                    Some(self.lanes.around(old.unwrap_or(Mask::NONE), self.lanes.as_of(arriving, enter - 1)));
                self.has_changed |= std::mem::replace(&mut self.merges[block as usize], bound) != bound;
            }
        }
    }

    /// Returns EXEC after the step.
    fn step(&mut self, step: usize, exec: Fact) -> Fact {
        let Some(line) = self.program.steps[step].line().map(|line| &self.listing.lines[line]) else {
            return exec;
        };
        let (inst, target) = (&line.inst, self.shape.function.target);
        let (mut sets_exec, mut has_only_masks) = (false, true);
        inst.for_each_access(target, |access| {
            sets_exec |= writes_exec(&access);
            let is_mask = !access.units.first.is_vector() && access.units.count == target.wave.mask_words();
            has_only_masks &= is_mask || access.role == Role::Implicit || !access.mode.writes();
        });
        let logic = inst.is(Traits::SALU).then(|| inst.opcode.bitwise()).flatten().filter(|_| has_only_masks);
        let result = match logic {
            Some(logic) => {
                let first = self.source(step, Role::Src0, exec).unwrap_or(Fact::UNKNOWN);
                let second = if logic.saves_exec {
                    exec
                } else {
                    self.source(step, Role::Src1, exec).unwrap_or(first)
                };
                self.combine(logic.table, first, second)
            }
            None if has_only_masks
                && inst.is(Traits::VALU)
                && !inst.is(Traits::TRANS | Traits::CROSS_LANE) =>
            {
                Fact::within(exec.within)
            }
            None => Fact::UNKNOWN,
        };
        for reg_operand in
            self.program.get_reg_operands(step).iter().filter(|reg_operand| reg_operand.is_written)
        {
            let fact = if logic.is_some_and(|logic| logic.saves_exec) { exec } else { result };
            self.webs.of(reg_operand).iter().for_each(|&web| self.record(web as usize, fact, step));
        }
        if sets_exec && !result.is_exact {
            Fact { within: self.lanes.add(line.time, result.within), is_exact: true, ..result }
        } else if sets_exec {
            result
        } else {
            exec
        }
    }

    fn record(&mut self, web: usize, fact: Fact, step: usize) {
        let details = &self.webs.all[web];
        // A callee may change any fixed register.
        let fact = if self.has_calls && self.program.attributes(details.variable).is_fixed {
            Fact::UNKNOWN
        } else {
            fact
        };
        if details.writes == 1 && details.start as usize == step {
            self.facts[web] = fact;
        } else {
            // A mask that is made while the web lives may since have been made anew.
            let bound = self.lanes.as_of(fact.within, self.program.steps[details.start as usize].time - 1);
            let grown = Fact::within(self.lanes.around(self.facts[web].within, bound));
            self.has_changed |= std::mem::replace(&mut self.facts[web], grown) != grown;
        }
    }

    fn source(&self, step: usize, role: Role, exec: Fact) -> Option<Fact> {
        let inst = &self.listing.lines[self.program.steps[step].line()?].inst;
        let place = inst.opcode.operands().iter().position(|spec| spec.role == role)?;
        Some(match inst.operands[place] {
            Operand::Reg(register) if register.units().first == Unit::EXEC_LO => exec,
            Operand::Inline(_) => match inst.constant(place).map(|bits| bits as i32) {
                Some(0) => Fact::within(Mask::NONE),
                Some(-1) => Fact::exactly(Mask::ALL),
                _ => Fact::UNKNOWN,
            },
            _ => {
                let reg_operand = self
                    .program
                    .get_reg_operands(step)
                    .iter()
                    .find(|reg_operand| usize::from(reg_operand.place) == place);
                let words = reg_operand
                    .into_iter()
                    .flat_map(|reg_operand| self.webs.of(reg_operand))
                    .map(|&web| self.facts[web as usize]);
                let common = |low: Fact, high: Fact| {
                    if low == high { low } else { Fact::within(self.lanes.around(low.within, high.within)) }
                };
                words.reduce(common).unwrap_or(Fact::UNKNOWN)
            }
        })
    }

    /// `table` has one bit for each row: neither input, the second alone, the first alone, both.
    fn combine(&self, table: u8, first: Fact, second: Fact) -> Fact {
        const NEITHER: u8 = 0b0001;
        const FIRST: u8 = 0b1100;
        const SECOND: u8 = 0b1010;
        let holds = |outer: Fact, inner: Fact| {
            inner.within == Mask::NONE || outer.is_exact && self.lanes.contains(outer.within, inner.within)
        };
        let whole_of = |rest: Fact, part: Fact| {
            rest.rest.filter(|&(_, lacks)| part.is_exact && lacks == part.within).map(|(whole, _)| whole)
        };
        let whole = whole_of(first, second).or(whole_of(second, first));
        let impossible = [
            (holds(first, second), SECOND & !FIRST),
            (holds(second, first), FIRST & !SECOND),
            (whole.is_some(), FIRST & SECOND),
        ];
        let rows =
            impossible.iter().filter(|(applies, _)| *applies).fold(0b1111, |rows, (_, row)| rows & !row);
        let (is, lies_within) =
            (|other: u8| (table ^ other) & rows == 0, |other: u8| table & !other & rows == 0);
        let rest = |whole: Fact, part: Fact| Fact {
            rest: Some((whole.within, part.within)),
            ..Fact::within(whole.within)
        };
        let are_exact = first.is_exact && second.is_exact;
        match whole {
            _ if is(FIRST) => first,
            _ if is(SECOND) => second,
            Some(whole) if is(FIRST | SECOND) => Fact::exactly(whole),
            _ if are_exact && holds(first, second) && is(FIRST & !SECOND) => rest(first, second),
            _ if are_exact && holds(second, first) && is(SECOND & !FIRST) => rest(second, first),
            _ if lies_within(FIRST & SECOND) => Fact::within(first.within.max(second.within)),
            _ if lies_within(FIRST) => Fact::within(first.within),
            _ if lies_within(SECOND) => Fact::within(second.within),
            _ if lies_within(!NEITHER) => Fact::within(self.lanes.around(first.within, second.within)),
            _ => Fact::UNKNOWN,
        }
    }
}
