//! Finds the fewest edits that turn a function's source text into its current code.
//!
//! In each block that was read, the longest increasing subsequence of instructions stays where it is. The others
//! are written before the next that stays, and their old statements are deleted.

use std::ops::Range;

use wavesmith_ir::{Block, Function, FunctionText, Inst, Module, Place, Reference, SourceId, StatementKind};
use wavesmith_isa::Banks;

use super::msbs::apply_msbs;
use super::plan::{Action, InsertPosition, PrintMode, Step, is_slot};
use super::spelling;
use crate::fingerprint;

/// Adds the steps for the function with this index, not yet in order.
pub(super) fn plan_function(
    module: &Module,
    index: usize,
    is_changed: bool,
    canonical: bool,
    banks: &[Banks],
    steps: &mut Vec<Step>,
) {
    let (function, text) = (&module.functions[index], &module.source.functions[index]);
    let dispositions = vec![Disposition::None; text.statements.len()];
    Planner {
        module,
        function,
        text,
        index: index as u32,
        is_changed,
        canonical,
        banks,
        dispositions,
        steps,
    }
    .plan_edits();
}

struct Planner<'a> {
    module: &'a Module,
    function: &'a Function,
    text: &'a FunctionText,
    index: u32,
    is_changed: bool,
    canonical: bool,
    banks: &'a [Banks],
    /// For each of the function's statements.
    dispositions: Vec<Disposition>,
    steps: &'a mut Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Disposition {
    None,
    Stays,
    Moves,
}

/// A block that was read, with the blocks that passes put after it.
struct Group {
    blocks: Range<usize>,
    statements: Range<u32>,
}

impl Planner<'_> {
    fn plan_edits(mut self) {
        let first_step = self.steps.len();
        self.steps.reserve(self.function.code.len());
        let groups = self.build_groups();
        let mut stays = vec![false; self.function.code.len()];
        groups.iter().for_each(|group| self.choose_staying(group, &mut stays));
        let mut generated_labels: Vec<(usize, u32)> = self
            .function
            .labels
            .iter()
            .zip(0..)
            .filter(|(label, _)| label.symbol.is_none())
            .map(|(label, id)| (label.block.index(), id))
            .collect();
        generated_labels.sort_unstable();
        groups.iter().for_each(|group| self.plan_group(group, &stays, &generated_labels));
        self.resolve_names(first_step);
        self.remove_unused_statements();
    }

    fn build_groups(&self) -> Vec<Group> {
        let Range { start, end } = self.text.statements;
        let mut groups = vec![Group { blocks: 0..1, statements: start..end }];
        for (index, block) in self.function.blocks.iter().enumerate().skip(1) {
            let last = groups.last_mut().expect("there is one from the start");
            match block.source.map(|source| source.0.clamp(last.statements.start, end)) {
                Some(first) => {
                    last.statements.end = first;
                    groups.push(Group { blocks: index..index + 1, statements: first..end });
                }
                None => last.blocks.end += 1,
            }
        }
        groups
    }

    fn get_positions(&self, group: &Group) -> Range<usize> {
        let blocks = &self.function.blocks[group.blocks.clone()];
        blocks[0].start as usize..blocks[blocks.len() - 1].end as usize
    }

    fn get_disposition(&mut self, source: SourceId) -> Option<&mut Disposition> {
        self.dispositions.get_mut(source.0.checked_sub(self.text.statements.start)? as usize)
    }

    fn choose_staying(&mut self, group: &Group, stays: &mut [bool]) {
        let function = self.function;
        let candidates = self.get_positions(group).filter_map(|position| {
            let source = function.code[position]
                .origin
                .source()
                .filter(|source| group.statements.contains(&source.0))?;
            Some((position, source))
        });
        let mut stay = |(position, source): (usize, SourceId)| {
            stays[position] = true;
            self.get_disposition(source)
                .into_iter()
                .for_each(|disposition| *disposition = Disposition::Stays);
        };
        if candidates.clone().is_sorted_by(|earlier, later| earlier.1 < later.1) {
            candidates.for_each(stay);
        } else {
            find_longest_increasing(&candidates.collect::<Vec<_>>()).into_iter().for_each(&mut stay);
        }
    }

    /// Lists the group's labels and instructions, each at the next statement that stays.
    fn plan_group(&mut self, group: &Group, stays: &[bool], generated_labels: &[(usize, u32)]) {
        let function = self.function;
        let mut waiting = self.steps.len();
        for index in group.blocks.clone() {
            let block @ Block { source, alignment, .. } = &function.blocks[index];
            if source.is_none() && *alignment > 4 && index > 0 {
                self.push_step(SourceId(0), Action::Align(InsertPosition::Before), index);
            }
            let labels = &generated_labels[generated_labels.partition_point(|label| label.0 < index)..];
            for &(_, label) in labels.iter().take_while(|label| label.0 == index) {
                self.push_step(SourceId(0), Action::Label(InsertPosition::Before), label as usize);
            }
            for position in block.range() {
                match function.code[position].origin.source().filter(|_| stays[position]) {
                    Some(source) => {
                        if waiting < self.steps.len() {
                            self.anchor_steps(waiting, source, InsertPosition::Before);
                        }
                        self.push_step(
                            source,
                            Action::Keep(self.choose_mode(position, source, source)),
                            position,
                        );
                        waiting = self.steps.len();
                    }
                    None => self.push_step(
                        SourceId(0),
                        Action::Insert(InsertPosition::Before, PrintMode::Bare),
                        position,
                    ),
                }
            }
        }
        if waiting < self.steps.len() {
            let (at, side) = self.find_group_end(group);
            self.anchor_steps(waiting, at, side);
        }
    }

    #[inline]
    fn push_step(&mut self, at: SourceId, action: Action, index: usize) {
        self.steps.push(Step { at, action, function: self.index, index: index as u32 });
    }

    fn is_own_slot(&self, id: u32) -> bool {
        let statement = self.module.source.statement(SourceId(id));
        is_slot(statement) && statement.section == self.text.section
    }

    fn find_group_end(&self, group: &Group) -> (SourceId, InsertPosition) {
        match group.statements.clone().rev().find(|&id| self.is_own_slot(id)) {
            Some(last) => (SourceId(last), InsertPosition::After),
            None if group.statements.end < self.text.statements.end => {
                (SourceId(group.statements.end), InsertPosition::Before)
            }
            None => (SourceId(self.text.statements.end - 1), InsertPosition::After),
        }
    }

    /// Assigns the steps from `first` on their statement.
    fn anchor_steps(&mut self, first: usize, at: SourceId, side: InsertPosition) {
        let next_statement = side.find_next_statement(at, &self.module.source);
        let at = if side == InsertPosition::Before { next_statement } else { at };
        for step in first..self.steps.len() {
            let action = match self.steps[step].action {
                Action::Align(_) => Action::Align(side),
                Action::Label(_) => Action::Label(side),
                _ => Action::Insert(
                    side,
                    self.choose_moved_mode(self.steps[step].index as usize, next_statement),
                ),
            };
            (self.steps[step].at, self.steps[step].action) = (at, action);
        }
    }

    /// Of several instructions from one statement, the first gets its comments.
    fn choose_moved_mode(&mut self, position: usize, next_statement: SourceId) -> PrintMode {
        let Some(origin) = self.function.code[position].origin.source() else { return PrintMode::Bare };
        let Some(disposition) =
            self.get_disposition(origin).filter(|disposition| **disposition == Disposition::None)
        else {
            return PrintMode::Bare;
        };
        *disposition = Disposition::Moves;
        self.choose_mode(position, origin, next_statement)
    }

    #[inline]
    fn choose_mode(&self, position: usize, origin: SourceId, next_statement: SourceId) -> PrintMode {
        let (inst, statement) = (&self.function.code[position], self.module.source.statement(origin));
        if !self.is_changed {
            // With a label in place of its number, it would take more bytes.
            let would_grow = statement.kind == StatementKind::Encoded
                && !self.module.source.statement_text(origin).starts_with(b".");
            return if would_grow { PrintMode::Source } else { PrintMode::Printed };
        }
        if self.canonical || statement.is_positional || statement.kind != StatementKind::Instruction {
            return PrintMode::Printed;
        }
        let is_as_read = |inst: &Inst| {
            fingerprint::hash_instruction(inst, &self.function.references) == statement.fingerprint
        };
        let mode = match () {
            () if is_as_read(inst) => PrintMode::Source,
            () if self.banks.get(position).is_some_and(|&banks| is_as_read(&apply_msbs(inst, banks))) => {
                PrintMode::Lowered
            }
            () => return PrintMode::Printed,
        };
        let is_valid = origin == next_statement
            || self.function.reference(inst).is_none()
                && spelling::has_same_meaning(self.module, origin, next_statement);
        if is_valid { mode } else { PrintMode::Printed }
    }

    /// Keeps the generated labels that a printed instruction refers to, and names the anonymous symbols that one
    /// does.
    fn resolve_names(&mut self, first_step: usize) {
        let (function, symbols) = (self.function, &self.module.symbols);
        if function.references.is_empty() && function.labels.iter().all(|label| label.symbol.is_some()) {
            return;
        }
        let mut is_named = vec![false; function.labels.len()];
        let mut steps = self.steps.split_off(first_step);
        let printed = steps.iter().filter(|step| {
            matches!(
                step.action,
                Action::Keep(PrintMode::Printed) | Action::Insert(_, PrintMode::Printed | PrintMode::Bare)
            )
        });
        let mut nameless = Vec::new();
        for reference in printed.filter_map(|step| function.reference(&function.code[step.index as usize])) {
            let targets = match *reference {
                Reference::Address { place: target, base, .. } => [Some(target), base],
                Reference::HighWord { place: target, base, .. } => [Some(target), Some(base)],
                Reference::Expression(expression) => {
                    nameless.extend(symbols.named_by(expression, usize::MAX).unwrap_or_default());
                    continue;
                }
            };
            for target in targets.into_iter().flatten() {
                match target {
                    Place::Label(label) => is_named[label.0 as usize] = true,
                    Place::Symbol(symbol) => nameless.push(symbol),
                }
            }
        }
        steps.retain(|step| !matches!(step.action, Action::Label(_)) || is_named[step.index as usize]);
        self.steps.append(&mut steps);
        for symbol in nameless.into_iter().filter(|&symbol| symbols[symbol].name().is_none()) {
            symbols[symbol]
                .source()
                .into_iter()
                .for_each(|source| self.push_step(source, Action::NameSymbol, symbol.index()));
        }
    }

    /// A `.loc` goes with the instruction after it, and is written again where it is needed.
    fn remove_unused_statements(&mut self) {
        let mut line = None;
        for (id, index) in self.text.statements.clone().zip(0..) {
            if self.dispositions[index] == Disposition::Stays {
                line = None;
            } else if self.module.source.statement(SourceId(id)).kind == StatementKind::DebugLine {
                line = self.is_changed.then_some(SourceId(id));
            } else if self.is_own_slot(id) {
                line.take().into_iter().for_each(|line| self.push_step(line, Action::DropDebugLine, 0));
                self.push_step(
                    SourceId(id),
                    if self.dispositions[index] == Disposition::Moves {
                        Action::MoveAway
                    } else {
                        Action::Delete
                    },
                    0,
                );
            }
        }
    }
}

/// A longest subsequence whose statements rise strictly. Of equal statements, it takes the first.
fn find_longest_increasing(items: &[(usize, SourceId)]) -> Vec<(usize, SourceId)> {
    let mut ends: Vec<usize> = Vec::new();
    let mut before = vec![None; items.len()];
    for (index, item) in items.iter().enumerate() {
        let length = ends.partition_point(|&end| items[end].1 < item.1);
        before[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) if items[*end].1 > item.1 => *end = index,
            Some(_) => {}
            None => ends.push(index),
        }
    }
    std::iter::successors(ends.last().copied(), |&index| before[index]).map(|index| items[index]).collect()
}
