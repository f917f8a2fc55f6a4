//! The steps that turn the source text into the module as it now is, in the order of their statements.

use std::cell::OnceCell;
use std::ops::Range;

use wavesmith_ir::{FrameKind, Module, Source, SourceId, Statement, StatementKind};
use wavesmith_isa::Banks;

use super::extent::Extent;
use super::resources::{self, Edit};
use super::{msbs, placement};
use crate::{WriteOptions, fingerprint};

pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) edits: Vec<Edit>,
    /// The included files to write out in place of their `.include`.
    pub(super) inlined_frames: Vec<u32>,
    pub(super) moves_code: bool,
    /// For each function.
    changed: Vec<bool>,
    /// For each function, the VGPR MSBs at each instruction; empty if it sets none.
    banks: Vec<Vec<Banks>>,
    indentation: OnceCell<Range<u32>>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) at: SourceId,
    pub(super) action: Action,
    pub(super) function: u32,
    /// Of the instruction, label, block, symbol, edit or frame that the action is about.
    pub(super) index: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// Defines a name for `.` or for a numeric label.
    NameSymbol,
    Align(InsertPosition),
    Label(InsertPosition),
    Insert(InsertPosition, PrintMode),
    Keep(PrintMode),
    /// Removes a statement whose comments go with it.
    MoveAway,
    Delete,
    DropDebugLine,
    Edit,
    Expand,
    /// Writes out an `.incbin`.
    InlineData,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InsertPosition {
    Before,
    After,
}

/// How an instruction is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PrintMode {
    Source,
    /// As its source text, with its VGPRs reduced to their low 8 bits.
    Lowered,
    /// From the IR, with the comments of its statement.
    Printed,
    /// From the IR, with no statement of its own.
    Bare,
}

impl Plan {
    pub(super) fn new(module: &Module, options: &WriteOptions, inlines_files: bool) -> Plan {
        let mut plan = Plan {
            steps: Vec::new(),
            edits: Vec::new(),
            inlined_frames: Vec::new(),
            moves_code: false,
            changed: Vec::new(),
            banks: Vec::new(),
            indentation: OnceCell::new(),
        };
        for (index, (function, text)) in module.functions.iter().zip(&module.source.functions).enumerate() {
            let is_changed = fingerprint::hash_function(function, |inst| {
                fingerprint::hash_instruction(inst, &function.references)
            }) != text.fingerprint;
            let is_written = is_changed || options.canonical;
            let banks = if is_written { msbs::compute_msbs(function) } else { Vec::new() };
            if is_written {
                placement::plan_function(
                    module,
                    index,
                    is_changed,
                    options.canonical,
                    &banks,
                    &mut plan.steps,
                );
            }
            plan.moves_code |= is_changed;
            plan.changed.push(is_changed);
            plan.banks.push(banks);
        }
        for (at, edit) in resources::collect_edits(module, |function| plan.changed[function]) {
            plan.steps.push(Step { at, action: Action::Edit, function: 0, index: plan.edits.len() as u32 });
            plan.edits.push(edit);
        }
        if inlines_files {
            plan.inline_files(&module.source);
        }
        let context_dependent =
            module.source.frames.iter().zip(0..).filter(|(frame, _)| frame.depends_on_place);
        let expansions = context_dependent.filter_map(|(frame, index)| {
            Some(Step { at: frame.parent?, action: Action::Expand, function: 0, index })
        });
        if !plan.steps.is_empty() || !plan.inlined_frames.is_empty() {
            plan.steps.extend(expansions);
        }
        if !plan.steps.is_sorted_by(|earlier, later| earlier.get_sort_key() < later.get_sort_key()) {
            plan.steps.sort_by_key(Step::get_sort_key);
            plan.steps.dedup_by(|later, earlier| {
                later.action == Action::NameSymbol
                    && (later.action, later.index) == (earlier.action, earlier.index)
            });
        }
        plan
    }

    fn inline_files(&mut self, source: &Source) {
        let frames = source.frames.iter().zip(0..).skip(1);
        let includes = frames.filter(|(frame, _)| matches!(frame.kind, FrameKind::File { .. }));
        self.inlined_frames = includes.map(|(_, index)| index).collect();
        let steps = source.included_data.iter().zip(0..);
        self.steps.extend(steps.map(|(data, index)| Step {
            at: data.statement,
            action: Action::InlineData,
            function: 0,
            index,
        }));
    }

    pub(super) fn is_changed(&self, function: u32) -> bool {
        self.changed[function as usize]
    }

    #[inline]
    pub(super) fn get_msbs(&self, step: &Step) -> Banks {
        self.banks[step.function as usize].get(step.index as usize).copied().unwrap_or_default()
    }

    /// That of the first instruction on a line of its own.
    pub(super) fn get_indentation<'a>(&self, source: &'a Source) -> &'a [u8] {
        let range = self.indentation.get_or_init(|| {
            let ids = (0..source.statements.len() as u32).map(SourceId);
            let mut extents =
                ids.filter(|&id| is_slot(source.statement(id))).map(|id| Extent::from_statement(source, id));
            let found = extents.find_map(|extent| {
                Some((extent.to_source_position(extent.line_start?), extent.get_indentation()?.len()))
            });
            found.map_or(0..0, |(start, length)| start..start + length as u32)
        });
        source.text(range.clone())
    }
}

impl Step {
    fn get_sort_key(&self) -> (SourceId, u8, u32) {
        let phase = match self.action {
            Action::NameSymbol => 0,
            Action::Align(side) | Action::Label(side) | Action::Insert(side, _) => 1 + 2 * side as u8,
            _ => 2,
        };
        (self.at, phase, if phase == 0 { self.index } else { 0 })
    }
}

impl InsertPosition {
    /// The statement beside which to write. Code at the edge of a macro's text goes outside its use.
    pub(super) fn find_anchor(self, mut at: SourceId, source: &Source) -> SourceId {
        use StatementKind::{Assignment, Conditional, DebugLine, Use};
        let mut end = at.0 + 1;
        loop {
            let frame = &source.frames[source.statement(at).frame as usize];
            let Some(parent) = frame.parent else { return at };
            let kinds = |range: Range<u32>| {
                source.statements[range.start as usize..range.end as usize]
                    .iter()
                    .map(|statement| statement.kind)
            };
            let is_at_edge = match self {
                InsertPosition::Before => kinds(parent.0 + 1..at.0)
                    .rev()
                    .all(|kind| matches!(kind, Assignment | Conditional | DebugLine | Use)),
                InsertPosition::After => {
                    kinds(end..frame.statements_end).all(|kind| matches!(kind, Assignment | Conditional))
                }
            };
            if !is_at_edge {
                return at;
            }
            (at, end) = (parent, frame.statements_end);
        }
    }

    /// The statement that will follow the inserted text.
    pub(super) fn find_next_statement(self, at: SourceId, source: &Source) -> SourceId {
        let anchor = self.find_anchor(at, source);
        match (self, source.frame_of_use(anchor)) {
            (InsertPosition::Before, _) => anchor,
            (InsertPosition::After, Some(frame)) => SourceId(source.frames[frame as usize].statements_end),
            (InsertPosition::After, None) => SourceId(anchor.0 + 1),
        }
    }
}

/// Whether the statement is an instruction.
pub(super) fn is_slot(statement: &Statement) -> bool {
    matches!(statement.kind, StatementKind::Instruction | StatementKind::Encoded)
}
