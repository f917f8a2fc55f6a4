//! A run of pure instructions as values and the nodes that make and read them. A copy only gives a value another name.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::Unit;

use super::names::Namer;
use crate::allocate::Subject;
use crate::allocate::program::{RegOperand, Variable};

pub(super) type ValueId = usize;

pub(super) struct Graph {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// The variables that are needed after the run, each with the value that it must hold.
    pub finals: Vec<(Variable, ValueId)>,
    /// By variable, and by unit for the other files. Only the listed ones hold anything.
    variables: Table<Option<Content>>,
    units: Table<Users>,
}

pub(super) struct Node {
    pub step: usize,
    /// For each word of each operand that brings a value.
    pub reads: SmallVec<ValueId, 8>,
    pub results: Range<ValueId>,
    pub predecessors: SmallVec<u32, 4>,
    pub successors: SmallVec<u32, 4>,
}

/// One word.
#[derive(Clone, Copy)]
pub(super) struct Value {
    /// Where the input had it first.
    pub variable: Variable,
    pub maker: Option<u32>,
    /// It and the other word of its pair go to memory together, and are known by one of the two.
    pub pair: ValueId,
}

#[derive(Clone, Copy)]
struct Content {
    value: ValueId,
    is_needed: bool,
    /// The value that it held before the run, once that has been read.
    initial: Option<ValueId>,
}

#[derive(Clone, Default)]
struct Users {
    writer: Option<u32>,
    readers: SmallVec<u32, 4>,
}

/// A table that is quick to clear.
struct Table<T> {
    entries: Vec<T>,
    is_used: Vec<bool>,
    used: Vec<usize>,
}

impl<T: Clone + Default> Table<T> {
    fn new(size: usize) -> Table<T> {
        Table { entries: vec![T::default(); size], is_used: vec![false; size], used: Vec::new() }
    }

    fn entry(&mut self, key: usize) -> &mut T {
        if !std::mem::replace(&mut self.is_used[key], true) {
            self.used.push(key);
        }
        &mut self.entries[key]
    }

    fn clear(&mut self) {
        self.used.drain(..).for_each(|key| (self.entries[key], self.is_used[key]) = Default::default());
    }
}

impl Graph {
    pub(super) fn new(subject: &Subject, namer: &Namer) -> Graph {
        Graph {
            nodes: Vec::new(),
            values: Vec::new(),
            finals: Vec::new(),
            variables: Table::new(namer.program.variables.len()),
            units: Table::new(subject.shape.function.unit_count()),
        }
    }

    pub(super) fn read(&mut self, namer: &Namer, steps: impl Iterator<Item = usize>) {
        self.nodes.clear();
        self.values.clear();
        self.variables.clear();
        self.units.clear();
        steps.for_each(|step| self.add(namer, step));
        let contents = self
            .variables
            .used
            .iter()
            .filter_map(|&variable| Some((variable, self.variables.entries[variable]?)));
        let needed = contents.filter(|(_, content)| content.is_needed);
        self.finals = needed.map(|(variable, content)| (variable as Variable, content.value)).collect();
    }

    /// What a variable held before the run, if the run reads that.
    pub(super) fn initial(&self, variable: Variable) -> Option<ValueId> {
        self.variables.entries[variable as usize]?.initial
    }

    fn add(&mut self, namer: &Namer, step: usize) {
        let (subject, program) = (namer.subject, &namer.analysis.program);
        let (inst, reg_operands) =
            (subject.inst(program, step).expect("a run is of lines"), program.get_reg_operands(step));
        let words = |reg_operand: &RegOperand| {
            let needs = namer.analysis.webs.needs_of(reg_operand).iter();
            (namer.first_of(reg_operand)..).zip(needs.map(|[_, after]| after.exists()))
        };
        let sources = reg_operands
            .iter()
            .filter(|reg_operand| namer.analysis.webs.brings_values(reg_operand))
            .flat_map(words);
        let reads: SmallVec<ValueId, 8> =
            sources.map(|(variable, is_needed)| self.value_in(namer, variable, is_needed)).collect();
        let results = reg_operands.iter().filter(|reg_operand| reg_operand.is_written).flat_map(words);
        if super::copies_a_vgpr(inst) {
            return results
                .zip(reads)
                .for_each(|((variable, is_needed), value)| self.assign(variable, value, is_needed));
        }
        let (node, first) = (self.nodes.len() as u32, self.values.len());
        for (variable, is_needed) in results {
            let value = self.values.len();
            let follows =
                value > first && self.values[value - 1].variable + 1 == variable && namer.is_upper(variable);
            self.values.push(Value { variable, maker: Some(node), pair: value - usize::from(follows) });
            self.assign(variable, value, is_needed);
        }
        let mut predecessors: SmallVec<u32, 4> =
            reads.iter().filter_map(|&value| self.values[value].maker).collect();
        inst.for_each_access(subject.shape.function.target, |access| {
            // The other files have their places by now.
            let unit = access.units.first;
            if !unit.is_vector() || unit >= Unit::FIRST_AGPR && !unit.is_virtual() {
                for unit in access.units.indices() {
                    let users = self.units.entry(unit);
                    predecessors.extend(users.writer);
                    if access.mode.writes() {
                        predecessors.extend(users.readers.drain(..));
                        users.writer = Some(node);
                    } else {
                        users.readers.push(node);
                    }
                }
            }
        });
        predecessors.retain(|earlier| *earlier != node);
        predecessors.sort_unstable();
        predecessors.dedup();
        predecessors.iter().for_each(|&earlier| self.nodes[earlier as usize].successors.push(node));
        let results = first..self.values.len();
        self.nodes.push(Node { step, reads, results, predecessors, successors: SmallVec::new() });
    }

    fn value_in(&mut self, namer: &Namer, variable: Variable, is_needed: bool) -> ValueId {
        if self.variables.entry(variable as usize).is_none() {
            let value = self.values.len();
            let pair = namer.other_word(variable).and_then(|other| self.initial(other)).unwrap_or(value);
            self.values.push(Value { variable, maker: None, pair });
            *self.variables.entry(variable as usize) =
                Some(Content { value, is_needed, initial: Some(value) });
        }
        let content = self.variables.entry(variable as usize).as_mut().expect("it was filled");
        content.is_needed = is_needed;
        content.value
    }

    fn assign(&mut self, variable: Variable, value: ValueId, is_needed: bool) {
        let content = self.variables.entry(variable as usize);
        *content = Some(Content { value, is_needed, initial: content.and_then(|old| old.initial) });
    }
}
