//! Live ranges as webs, lane by lane: a web is a set of definitions and uses that must share a register.
//!
//! Variables are followed one at a time, back from their reads, so the work is the size of the live ranges.

use wavesmith_ir::UnionFind;

use std::ops::Range;

use super::lanes::{Lanes, Part};
use super::listing::Shape;
use super::program::{Program, RegOperand, Variable};
use super::sets::Buckets;

pub(super) type WebId = u32;
/// A web, and what is needed of it.
pub(super) type Live = (WebId, Part);

pub(super) struct Webs {
    pub all: Vec<Web>,
    /// A web's are next to each other, and in order.
    pub segments: Vec<Segment>,
    /// By occurrence.
    web_ids: Vec<WebId>,
    /// By occurrence: what must hold a value just before it, and just after it.
    pub needs: Vec<[Part; 2]>,
    /// What is live at the tops of blocks, and at their ends, each with its block.
    boundaries: [Vec<(u32, Live)>; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Web {
    pub variable: Variable,
    /// The first step at which it is live.
    pub start: u32,
    pub writes: u32,
    /// It holds what its register held on entry.
    pub is_filled_on_entry: bool,
}

/// A web needs its register in the gaps after these steps.
#[derive(Clone)]
pub(super) struct Segment {
    pub web: WebId,
    pub steps: Range<u32>,
}

#[derive(Clone, Copy, Default)]
struct Occurrence {
    number: u32,
    reg_operand: u32,
    step: u32,
    block: u32,
}

impl Webs {
    pub(super) fn new(shape: &Shape, program: &Program, lanes: &Lanes) -> Webs {
        let count = program.occurrences();
        let webs = Webs {
            all: Vec::new(),
            segments: Vec::new(),
            web_ids: vec![0; count],
            needs: vec![[Part::NOTHING; 2]; count],
            boundaries: Default::default(),
        };
        let mut finder = Finder {
            shape,
            program,
            lanes,
            webs,
            variable: 0,
            earliest: 0,
            visits: vec![Visit::default(); shape.blocks.len()],
            visited: Vec::new(),
            stale: Vec::new(),
            pieces: Vec::new(),
            joined: UnionFind::default(),
        };
        let occurrences = occurrences_by_variable(shape, program);
        for variable in (0..occurrences.len()).filter(|&variable| !occurrences[variable].is_empty()) {
            finder.follow(variable as Variable, &occurrences[variable]);
        }
        finder.webs
    }

    #[inline]
    pub(super) fn of(&self, reg_operand: &RegOperand) -> &[WebId] {
        &self.web_ids[reg_operand.occurrences()]
    }

    #[inline]
    pub(super) fn needs_of(&self, reg_operand: &RegOperand) -> &[[Part; 2]] {
        &self.needs[reg_operand.occurrences()]
    }

    /// Whether the registers of an operand must hold something before its step.
    pub(super) fn brings_values(&self, reg_operand: &RegOperand) -> bool {
        !reg_operand.is_written || self.needs_of(reg_operand).iter().any(|[before, _]| before.exists())
    }

    /// By block: what is live at its top, and at its end.
    pub(super) fn boundaries(&self, blocks: usize) -> [Buckets<Live>; 2] {
        self.boundaries.each_ref().map(|list| Buckets::new(blocks, || list.iter().copied()))
    }

    fn segments_of(&self, web: WebId) -> &[Segment] {
        let [start, end] =
            [web, web + 1].map(|bound| self.segments.partition_point(|segment| segment.web < bound));
        &self.segments[start..end]
    }

    /// Whether a web needs its register in the gap after `step`.
    pub(super) fn is_live(&self, web: WebId, step: u32) -> bool {
        let segments = self.segments_of(web);
        segments
            .get(segments.partition_point(|segment| segment.steps.end <= step))
            .is_some_and(|segment| segment.steps.start <= step)
    }

    /// How many registers are taken in the gap after each step.
    pub(super) fn pressure(&self, program: &Program, size: u16) -> Vec<u32> {
        let mut changes = vec![0u32; program.steps.len() + 1];
        for Segment { web, steps } in &self.segments {
            let variable = self.all[*web as usize].variable;
            if !program.lies_outside(variable, size) {
                changes[steps.start as usize] = changes[steps.start as usize].wrapping_add(1);
                changes[steps.end as usize] = changes[steps.end as usize].wrapping_sub(1);
            }
        }
        let mut taken = 0u32;
        changes
            .iter_mut()
            .for_each(|change| (taken, *change) = (taken.wrapping_add(*change), taken.wrapping_add(*change)));
        changes
    }
}

fn occurrences_by_variable(shape: &Shape, program: &Program) -> Buckets<Occurrence> {
    Buckets::new(program.variables.len(), || {
        let steps = (0..shape.blocks.len() as u32)
            .flat_map(|block| program.block(block).map(move |step| (block, step)));
        let reg_operands = steps.flat_map(|(block, step)| {
            program.get_operand_range(step).map(move |reg_operand| (block, step as u32, reg_operand))
        });
        reg_operands.flat_map(|(block, step, index)| {
            let (reg_operand, first) = (index as u32, &program.reg_operands[index]);
            (first.first..).zip(first.occurrences()).map(move |(variable, number)| {
                (variable, Occurrence { number: number as u32, reg_operand, step, block })
            })
        })
    })
}

struct Finder<'a> {
    shape: &'a Shape<'a>,
    program: &'a Program,
    lanes: &'a Lanes,
    webs: Webs,
    variable: Variable,
    /// Before this block the variable is undefined.
    earliest: u32,
    /// By block, for the blocks in `visited`.
    visits: Vec<Visit>,
    visited: Vec<u32>,
    stale: Vec<u32>,
    /// The variable's live ranges, each within one block.
    pieces: Vec<Range<u32>>,
    joined: UnionFind,
}

#[derive(Clone, Default)]
struct Visit {
    is_visited: bool,
    is_stale: bool,
    occurrences: Range<usize>,
    /// At the top of the block and at its end.
    needs: [Part; 2],
    pieces: [Option<u32>; 2],
}

impl Finder<'_> {
    fn follow(&mut self, variable: Variable, occurrences: &[Occurrence]) {
        let first_write = occurrences
            .iter()
            .find(|occurrence| self.program.reg_operands[occurrence.reg_operand as usize].is_written);
        self.variable = variable;
        self.earliest = match first_write {
            _ if self.program.attributes(variable).is_filled_on_entry => 0,
            Some(write) => self.shape.blocks[write.block as usize].earliest,
            None => u32::MAX,
        };
        let mut first = 0;
        for run in occurrences.chunk_by(|left, right| left.block == right.block) {
            self.visit(run[0].block).occurrences = first..first + run.len();
            first += run.len();
        }
        while let Some(block) = self.stale.pop() {
            self.propagate(block, occurrences);
        }
        self.visited.sort_unstable();
        (0..self.visited.len()).for_each(|index| self.cut(self.visited[index], occurrences));
        self.number_webs(occurrences);
        self.visited.drain(..).for_each(|block| self.visits[block as usize] = Visit::default());
        self.pieces.clear();
    }

    /// Marks a block as one to look at again.
    fn visit(&mut self, block: u32) -> &mut Visit {
        let visit = &mut self.visits[block as usize];
        if !std::mem::replace(&mut visit.is_visited, true) {
            self.visited.push(block);
        }
        if !std::mem::replace(&mut visit.is_stale, true) {
            self.stale.push(block);
        }
        visit
    }

    /// The predecessors that a value can come from.
    fn sources(&self, block: u32) -> impl Iterator<Item = u32> + use<'_> {
        self.shape.predecessors(block).filter(|&from| from >= self.earliest)
    }

    fn propagate(&mut self, block: u32, occurrences: &[Occurrence]) {
        let (lanes, shape, visit) = (self.lanes, self.shape, &mut self.visits[block as usize]);
        visit.is_stale = false;
        let mut need = visit.needs[1];
        for occurrence in occurrences[visit.occurrences.clone()].iter().rev() {
            let (reg_operand, after) = (&self.program.reg_operands[occurrence.reg_operand as usize], need);
            need = lanes.before_write(
                need,
                reg_operand.replaces,
                self.program.steps[occurrence.step as usize].time,
            );
            need = lanes.union(need, reg_operand.reads);
            self.webs.needs[occurrence.number as usize] = [need, after];
        }
        let enter = shape.blocks[block as usize].enter;
        need = lanes.before_write(need, Part::NOTHING, enter + 1);
        if std::mem::replace(&mut visit.needs[0], need) == need {
            return;
        }
        let earliest = self.earliest;
        for from in shape.predecessors(block).filter(|&from| from >= earliest) {
            let old = self.visits[from as usize].needs[1];
            let new = lanes.union(old, lanes.before_edge(need, &shape.blocks[from as usize], enter));
            if new != old {
                self.visit(from).needs[1] = new;
            }
        }
    }

    /// Splits the variable's life in a block where a write replaces all that is needed.
    fn cut(&mut self, block: u32, occurrences: &[Occurrence]) {
        let (steps, visit) = (self.program.block(block), self.visits[block as usize].clone());
        let arrives =
            visit.needs[0].exists() && (self.is_filled_at(block) || self.sources(block).next().is_some());
        let first = self.pieces.len();
        self.pieces.extend(arrives.then_some(steps.start as u32..steps.start as u32 + 1));
        for occurrence in &occurrences[visit.occurrences] {
            let reg_operand = &self.program.reg_operands[occurrence.reg_operand as usize];
            let [before, _] = &mut self.webs.needs[occurrence.number as usize];
            if self.pieces.len() == first || !before.exists() {
                *before = Part::NOTHING;
                self.pieces.push(occurrence.step..occurrence.step);
            }
            self.webs.web_ids[occurrence.number as usize] = self.pieces.len() as u32 - 1;
            let piece = self.pieces.last_mut().expect("one was pushed");
            piece.end = piece
                .end
                .max(occurrence.step + u32::from(reg_operand.is_written || reg_operand.is_read_late));
        }
        let last = self.pieces.len().checked_sub(1).filter(|&last| last >= first && visit.needs[1].exists());
        last.into_iter().for_each(|last| self.pieces[last].end = steps.end as u32);
        self.visits[block as usize].pieces = [arrives.then_some(first as u32), last.map(|last| last as u32)];
    }

    fn is_filled_at(&self, block: u32) -> bool {
        self.shape.blocks[block as usize].is_entry
            && self.program.attributes(self.variable).is_filled_on_entry
    }

    fn number_webs(&mut self, occurrences: &[Occurrence]) {
        let mut joined = std::mem::take(&mut self.joined);
        joined.reset(self.pieces.len());
        for &block in &self.visited {
            if let Some(arriving) = self.visits[block as usize].pieces[0] {
                self.sources(block)
                    .filter_map(|from| self.visits[from as usize].pieces[1])
                    .for_each(|leaving| _ = joined.merge_sets(leaving, arriving));
            }
        }
        if self.program.attributes(self.variable).holds_scalars {
            (1..self.pieces.len() as u32).for_each(|piece| _ = joined.merge_sets(0, piece));
            self.pieces.fill(0..self.program.steps.len() as u32);
        }
        let (first_web, first_segment) = (self.webs.all.len() as u32, self.webs.segments.len());
        let numbers = joined.number_sets();
        for (steps, &number) in self.pieces.iter().zip(numbers) {
            let web = first_web + number;
            if web as usize == self.webs.all.len() {
                self.webs.all.push(Web {
                    variable: self.variable,
                    start: steps.start,
                    writes: 0,
                    is_filled_on_entry: false,
                });
            }
            match self.webs.segments.last_mut() {
                Some(last) if last.web == web && last.steps.end >= steps.start => {
                    last.steps.end = last.steps.end.max(steps.end)
                }
                _ if steps.is_empty() => {}
                _ => self.webs.segments.push(Segment { web, steps: steps.clone() }),
            }
        }
        self.webs.segments[first_segment..].sort_by_key(|segment| segment.web);
        for occurrence in occurrences {
            let web = &mut self.webs.web_ids[occurrence.number as usize];
            *web = first_web + numbers[*web as usize];
            self.webs.all[*web as usize].writes +=
                u32::from(self.program.reg_operands[occurrence.reg_operand as usize].is_written);
        }
        for &block in &self.visited {
            let Visit { needs, pieces, .. } = self.visits[block as usize];
            let webs = pieces.map(|piece| piece.map(|piece| first_web + numbers[piece as usize]));
            if let Some(web) = webs[0].filter(|_| self.is_filled_at(block)) {
                self.webs.all[web as usize].is_filled_on_entry = true;
            }
            for ((list, web), need) in self.webs.boundaries.iter_mut().zip(webs).zip(needs) {
                list.extend(web.map(|web| (block, (web, need))));
            }
        }
        self.joined = joined;
    }
}
