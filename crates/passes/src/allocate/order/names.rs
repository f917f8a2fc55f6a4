//! Writes the program anew, with variables of its own for each group, and puts a run's values into variables.
//!
//! A result goes straight to the variable that must hold it after the run, if that is free by then. An operand
//! whose words lie apart is put together just before it is read.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_isa::Half;

use super::graph::{Graph, Node, ValueId};
use crate::allocate::Subject;
use crate::allocate::file::Analysis;
use crate::allocate::lanes::Part;
use crate::allocate::listing::Time;
use crate::allocate::program::{Attributes, Program, RegOperand, Variable};

/// An operand that was put together serves again for this many nodes.
const REUSE_DISTANCE: usize = 4;

pub(super) struct Namer<'a> {
    pub subject: &'a Subject<'a>,
    pub analysis: &'a Analysis,
    pub program: Program,
    /// By group.
    firsts: Vec<Variable>,
    /// By variable.
    layouts: Vec<Layout>,
}

/// Where a variable lies among those that move with it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Layout {
    /// The first of them.
    first: Variable,
    /// `None` if it may go in any register.
    is_odd: Option<bool>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(subject: &'a Subject, analysis: &'a Analysis) -> Namer<'a> {
        let old = &analysis.program;
        let alone = (0..old.variables.len() as Variable).map(|first| Layout { first, is_odd: None });
        let program = Program::without_steps(old.file, old.variables.clone());
        let mut namer = Namer { subject, analysis, program, firsts: Vec::new(), layouts: alone.collect() };
        for group in &analysis.groups.all {
            let first = if group.is_pinned { group.first } else { namer.layouts.len() as Variable };
            for offset in 0..group.width {
                let is_odd = (group.modulus > 1).then_some((group.remainder + offset) % 2 == 1);
                if group.is_pinned {
                    namer.layouts[(first + offset) as usize].is_odd = Some((first + offset) % 2 == 1);
                } else {
                    namer.program.variables.push(Attributes {
                        is_filled_on_entry: false,
                        ..old.attributes(group.first + offset)
                    });
                    namer.layouts.push(Layout { first, is_odd });
                }
            }
            namer.firsts.push(first);
        }
        namer
    }

    pub(super) fn first_of(&self, reg_operand: &RegOperand) -> Variable {
        let member = self.analysis.groups.member(&self.analysis.webs, reg_operand);
        self.firsts[member.group as usize] + member.offset
    }

    pub(super) fn is_upper(&self, variable: Variable) -> bool {
        let Layout { first, is_odd } = self.layouts[variable as usize];
        variable > first && is_odd.unwrap_or((variable - first) % 2 == 1)
    }

    /// The variable that makes a pair with this one.
    pub(super) fn other_word(&self, variable: Variable) -> Option<Variable> {
        let has_upper = (variable as usize + 1) < self.layouts.len() && self.is_upper(variable + 1);
        if self.is_upper(variable) { Some(variable - 1) } else { has_upper.then_some(variable + 1) }
    }

    /// Adds a step as it is.
    pub(super) fn keep(&mut self, step: usize, time: Time) {
        let old = &self.analysis.program;
        self.program.push_step(old.steps[step].line(), time);
        for reg_operand in old.get_reg_operands(step) {
            self.program.push_reg_operand(RegOperand { first: self.first_of(reg_operand), ..*reg_operand });
        }
    }

    pub(super) fn write(&mut self, graph: &Graph, order: &[usize], time: Time) {
        let mut run = Run::new(self, graph, time);
        (0..graph.values.len())
            .filter(|&value| graph.values[value].maker.is_none())
            .for_each(|value| run.offer(value));
        order.iter().for_each(|&node| run.add(&graph.nodes[node]));
        for &(variable, value) in &graph.finals {
            run.deliver(variable, value);
        }
    }

    /// New variables that are laid out as those from `like`.
    fn fresh(&mut self, like: Variable, count: usize) -> Variable {
        let first = self.layouts.len() as Variable;
        for model in like as usize..like as usize + count {
            self.layouts.push(Layout { first, is_odd: self.layouts[model].is_odd.filter(|_| count > 1) });
            self.program.variables.push(Attributes::default());
        }
        first
    }

    /// Whether these variables could be an operand where the input had those from `like`.
    fn make_a_tuple(
        &self,
        mut variables: impl Iterator<Item = Option<Variable>>,
        like: Variable,
        count: usize,
    ) -> Option<Variable> {
        let first = variables.next()??;
        let layout = self.layouts[first as usize];
        let follows = |(variable, expected)| {
            variable == Some(expected) && self.layouts[expected as usize].first == layout.first
        };
        let is_aligned = count == 1
            || self.layouts[like as usize].is_odd.is_none_or(|is_odd| layout.is_odd == Some(is_odd));
        (is_aligned && variables.zip(first + 1..).all(follows)).then_some(first)
    }
}

struct Run<'a, 'b> {
    namer: &'b mut Namer<'a>,
    time: Time,
    /// By value.
    states: Vec<State>,
    /// For each of the graph's finals: its value, and whether it has it yet.
    finals: FxHashMap<Variable, (ValueId, bool)>,
    /// The values that lie in those variables meanwhile.
    assigned_values: FxHashMap<Variable, ValueId>,
    /// The operands that were put together, each with the node that last read it.
    assembled: VecDeque<(SmallVec<ValueId, 4>, Variable, usize)>,
    nodes: usize,
}

#[derive(Clone, Default)]
struct State {
    /// `None` until it is made.
    variable: Option<Variable>,
    /// The words of operands that have yet to read it.
    readers: u32,
    /// The variables that have yet to get it.
    destinations: SmallVec<Variable, 2>,
}

impl<'a, 'b> Run<'a, 'b> {
    fn new(namer: &'b mut Namer<'a>, graph: &Graph, time: Time) -> Run<'a, 'b> {
        let mut run = Run {
            namer,
            time,
            states: vec![State::default(); graph.values.len()],
            finals: graph.finals.iter().map(|&(variable, value)| (variable, (value, false))).collect(),
            assigned_values: FxHashMap::default(),
            assembled: VecDeque::new(),
            nodes: 0,
        };
        graph.nodes.iter().flat_map(|node| &node.reads).for_each(|&value| run.states[value].readers += 1);
        graph.finals.iter().for_each(|&(variable, value)| run.states[value].destinations.push(variable));
        for (value, details) in graph.values.iter().enumerate().filter(|(_, value)| value.maker.is_none()) {
            run.put(value, details.variable);
        }
        run
    }

    fn add(&mut self, node: &Node) {
        let old = &self.namer.analysis.program;
        let reg_operands = old.get_reg_operands(node.step);
        let is_dual = reg_operands.iter().filter(|reg_operand| reg_operand.is_written).count() > 1;
        node.reads.iter().for_each(|&value| self.states[value].readers -= 1);
        let (mut reads, mut results) = (&node.reads[..], node.results.clone());
        let mut firsts: SmallVec<Variable, 8> = SmallVec::new();
        let mut made: SmallVec<(ValueId, Variable), 4> = SmallVec::new();
        for reg_operand in reg_operands {
            let (like, count) = (self.namer.first_of(reg_operand), usize::from(reg_operand.count));
            let brought = if self.namer.analysis.webs.brings_values(reg_operand) { count } else { 0 };
            let values = reads.split_off(..brought).expect("the graph has its values");
            if !reg_operand.is_written {
                firsts.push(self.operand(values, like));
                continue;
            }
            let new = results.start..results.start + count;
            results.start = new.end;
            // The halves of a pair must be able to run one after the other.
            let is_spent = |value: &ValueId| {
                self.is_spent(*value)
                    && (!is_dual || node.reads.iter().filter(|&read| read == value).count() == 1)
            };
            let in_place = self.tuple_of(values, like).filter(|&first| {
                values.iter().all(is_spent) && !self.namer.program.attributes(first).is_fixed
            });
            let first = in_place.unwrap_or_else(|| {
                let may_be_read = if values.is_empty() && !is_dual { &[][..] } else { &node.reads };
                let first = self
                    .destination(new.clone(), like, may_be_read)
                    .unwrap_or_else(|| self.namer.fresh(like, count));
                (first..).zip(values).for_each(|(variable, &value)| self.copy(value, variable));
                first
            });
            made.extend(new.zip(first..));
            firsts.push(first);
        }
        self.namer.program.push_step(old.steps[node.step].line(), self.time);
        for (reg_operand, first) in reg_operands.iter().zip(firsts) {
            self.namer.program.push_reg_operand(RegOperand { first, ..*reg_operand });
        }
        self.nodes += 1;
        made.into_iter().for_each(|(value, variable)| self.put(value, variable));
        node.reads.iter().copied().chain(node.results.clone()).for_each(|value| self.offer(value));
    }

    fn tuple_of(&self, values: &[ValueId], like: Variable) -> Option<Variable> {
        self.namer.make_a_tuple(values.iter().map(|&value| self.states[value].variable), like, values.len())
    }

    fn operand(&mut self, values: &[ValueId], like: Variable) -> Variable {
        if let Some(first) = self.tuple_of(values, like) {
            return first;
        }
        self.assembled.retain(|&(.., node)| node + REUSE_DISTANCE >= self.nodes);
        let layouts = &self.namer.layouts;
        let is_same = |words: &[ValueId], first: Variable| {
            words == values && layouts[first as usize].is_odd == layouts[like as usize].is_odd
        };
        if let Some((_, first, node)) =
            self.assembled.iter_mut().find(|(words, first, _)| is_same(words, *first))
        {
            *node = self.nodes;
            return *first;
        }
        let first = self.namer.fresh(like, values.len());
        (first..).zip(values).for_each(|(variable, &value)| self.copy(value, variable));
        self.assembled.push_back((values.into(), first, self.nodes));
        first
    }

    /// The variables that must hold these results after the run, if they are a tuple, are free, and hold none of
    /// `read`.
    fn destination(
        &self,
        results: std::ops::Range<ValueId>,
        like: Variable,
        read: &[ValueId],
    ) -> Option<Variable> {
        let destinations = results.clone().map(|value| self.states[value].destinations.first().copied());
        let first = self.namer.make_a_tuple(destinations, like, results.len())?;
        let is_free = |variable| {
            self.get_assigned_value(variable).is_none()
                && !read.iter().any(|&value| self.states[value].variable == Some(variable))
        };
        (first..first + results.len() as u32).all(is_free).then_some(first)
    }

    /// Whether nothing more needs the value where it is.
    fn is_spent(&self, value: ValueId) -> bool {
        let State { variable, readers, destinations } = &self.states[value];
        let is_final = variable.is_some_and(|variable| self.finals.get(&variable) == Some(&(value, true)));
        *readers == 0 && destinations.is_empty() && !is_final
    }

    /// The value that keeps a variable from getting its final one.
    fn get_assigned_value(&self, variable: Variable) -> Option<ValueId> {
        let is_there =
            |&value: &ValueId| self.states[value].variable == Some(variable) && !self.is_spent(value);
        self.assigned_values.get(&variable).copied().filter(is_there)
    }

    /// Notes where a value is read from now on.
    fn put(&mut self, value: ValueId, variable: Variable) {
        self.states[value].variable = Some(variable);
        let Some((final_value, has_it)) = self.finals.get_mut(&variable) else { return };
        self.assigned_values.insert(variable, value);
        if *final_value == value {
            *has_it = true;
            self.states[value].destinations.retain(|other| *other != variable);
        }
    }

    /// Makes the final copies that have become possible with a value's use: its own, and that into its variable.
    fn offer(&mut self, value: ValueId) {
        let mut offered: SmallVec<ValueId, 4> = SmallVec::from([value]);
        while let Some(value) = offered.pop() {
            let Some(variable) = self.states[value].variable else { continue };
            for destination in self.states[value].destinations.clone() {
                if self.get_assigned_value(destination).is_none() {
                    self.deliver(destination, value);
                }
            }
            let waiting =
                self.finals.get(&variable).filter(|&&(final_value, has_it)| !has_it && final_value != value);
            offered.extend(
                waiting
                    .map(|&(final_value, _)| final_value)
                    .filter(|_| self.get_assigned_value(variable).is_none()),
            );
        }
    }

    /// Gives a variable its final value, unless it has it. Its current value is evicted.
    fn deliver(&mut self, variable: Variable, value: ValueId) {
        if self.finals[&variable].1 {
            return;
        }
        if let Some(get_assigned_value) = self.get_assigned_value(variable) {
            let refuge = self.namer.fresh(variable, 1);
            self.copy(get_assigned_value, refuge);
            self.put(get_assigned_value, refuge);
        }
        self.copy(value, variable);
        self.put(value, variable);
    }

    fn copy(&mut self, value: ValueId, to: Variable) {
        let (subject, program) = (self.namer.subject, &mut self.namer.program);
        let from = self.states[value].variable.expect("a value is made before it is read");
        let (lanes, word) = (
            Part::new(subject.lanes.exec(self.time), Half::Both),
            RegOperand { count: 1, ..RegOperand::default() },
        );
        program.push_step(Some(subject.listing.lines.len() - 1), self.time);
        program.push_reg_operand(RegOperand { first: from, place: 1, reads: lanes, ..word });
        program.push_reg_operand(RegOperand { first: to, is_written: true, replaces: lanes, ..word });
    }
}
