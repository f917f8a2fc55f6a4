//! Writes a module as its source text, changed only where its functions were.
//!
//! `plan` compares each function with what was read and lists edit steps in statement order. The writer applies
//! them one by one, and `splice` copies all the text in between.

mod comments;
mod debug_lines;
mod extent;
mod guards;
mod msbs;
mod names;
mod placement;
mod plan;
mod resources;
mod spelling;
mod splice;

use std::io::Write;
use std::path::Path;

use wavesmith_ir::{Function, IncludedData, Inst, Module, SourceId, StatementKind};

use super::{Spelling, WriteOptions, instruction};
use comments::StaleComments;
use debug_lines::DebugLines;
use extent::Extent;
pub use msbs::compute_msbs;
use names::{GeneratedNames, OperandNames};
use plan::{Action, InsertPosition, Plan, PrintMode, Step};
use splice::Splice;

pub use names::{write_relocation, write_symbol_name};
pub use spelling::{write_data, write_dwords};

/// Where a text will be stored, which decides what it may leave to its surroundings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Destination {
    /// In the input's directory, so `.include` and `.incbin` find the same files.
    #[default]
    SameDirectory,
    /// Anywhere else, so included files are written out.
    OtherDirectory,
    /// In place of the input, with only waits and nops added, which is safe under any `--defsym`.
    SourceEdit,
}

impl Destination {
    /// For an output in `directory` that is made from `module`.
    pub fn choose(module: &Module, directory: &Path) -> Destination {
        let resolve = |directory: &Path| Path::new(".").join(directory).canonicalize().ok();
        let input_directory = Path::new(module.name()).parent().unwrap_or(Path::new(""));
        if module.source.included.is_empty() || resolve(directory) == resolve(input_directory) {
            Destination::SameDirectory
        } else {
            Destination::OtherDirectory
        }
    }
}

/// The module's source text, changed only where its functions were, for a file in the input's directory.
pub fn write(module: &Module, options: &WriteOptions) -> Vec<u8> {
    write_to(module, options, Destination::SameDirectory)
}

/// As [`write()`], for any `destination`.
pub fn write_to(module: &Module, options: &WriteOptions, destination: Destination) -> Vec<u8> {
    let plan = Plan::new(module, options, destination == Destination::OtherDirectory);
    let source = &module.source;
    let (text, has_expanded) = apply_plan(module, options, &plan);
    if destination == Destination::SourceEdit && !has_expanded {
        return text;
    }
    let is_changed = plan.moves_code || has_expanded || options.canonical;
    let guards = guards::generate_guards(source, is_changed, splice::detect_line_break(source.main()));
    if guards.is_empty() { text } else { [&guards, &text[super::lines::find_first_line(&text)..]].concat() }
}

/// Returns the text, and whether a macro use, a repetition or an include was written out.
fn apply_plan(module: &Module, options: &WriteOptions, plan: &Plan) -> (Vec<u8>, bool) {
    if plan.steps.is_empty() && plan.inlined_frames.is_empty() {
        return (module.source.main().to_vec(), false);
    }
    let mut writer = Writer {
        module,
        explain: options.explain,
        plan,
        splice: Splice::new(&module.source),
        names: GeneratedNames::new(module),
        debug_lines: DebugLines::new(&module.source, plan.moves_code),
    };
    plan.inlined_frames.iter().for_each(|&frame| writer.splice.request_expansion(frame));
    plan.steps.iter().for_each(|step| writer.apply_step(step));
    writer.debug_lines.advance_to(SourceId(u32::MAX), &mut writer.splice);
    writer.splice.finish()
}

struct Writer<'a> {
    module: &'a Module,
    explain: bool,
    plan: &'a Plan,
    splice: Splice<'a>,
    names: GeneratedNames,
    debug_lines: DebugLines<'a>,
}

impl<'a> Writer<'a> {
    fn apply_step(&mut self, step: &Step) {
        self.debug_lines.advance_to(step.at, &mut self.splice);
        match step.action {
            Action::Keep(mode) => self.keep_instruction(step, mode),
            Action::Insert(side, mode) => self.insert_instruction(step, side, mode),
            Action::Label(side) => {
                self.open_line(step.at, side);
                self.names.write_label(step.function, step.index, &mut self.splice.out);
                self.splice.finish_line(b":");
            }
            Action::Align(side) => {
                self.open_line(step.at, side);
                let alignment = self.get_function(step).blocks[step.index as usize].alignment;
                self.splice.finish_line(format!(".balign {alignment}").as_bytes());
            }
            Action::NameSymbol => {
                self.splice.open_line_before(&self.get_extent(step.at));
                self.names.write_anonymous(step.index, &mut self.splice.out);
                self.splice.finish_line(b":");
            }
            Action::MoveAway => self.splice.cut_with_comments(&self.get_extent(step.at)),
            Action::Delete => self.delete_statement(step.at),
            Action::DropDebugLine => self.debug_lines.drop_line(step.at, &mut self.splice),
            Action::Edit => self.plan.edits[step.index as usize].apply(step.at, &mut self.splice),
            Action::Expand => self.splice.expand_if_invalidated(step.index),
            Action::InlineData => {
                let IncludedData { file, range, .. } = &self.module.source.included_data[step.index as usize];
                self.splice.replace_with_data(&self.get_extent(step.at), &file[range.clone()]);
            }
        }
    }

    fn get_function(&self, step: &Step) -> &'a Function {
        &self.module.functions[step.function as usize]
    }

    fn get_inst(&self, step: &Step) -> &'a Inst {
        &self.get_function(step).code[step.index as usize]
    }

    fn get_extent(&self, source: SourceId) -> Extent<'a> {
        Extent::from_statement(&self.module.source, source)
    }

    /// An instruction that stays where its statement is.
    fn keep_instruction(&mut self, step: &Step, mode: PrintMode) {
        if self.debug_lines.differs_at(step.at) {
            self.splice.open_line_before(&self.get_extent(step.at));
            self.debug_lines.write_line(step.at, &mut self.splice);
        }
        let statement = self.module.source.statement(step.at);
        let stale = self.get_stale_comments(step, mode);
        if mode == PrintMode::Source
            && !(self.get_inst(step).opcode.sync_kind().is_some()
                && stale.is_in(&Extent::from_start(&self.module.source, step.at)))
        {
            return;
        }
        self.splice.copy_to(statement.frame, statement.start);
        self.print_instruction(step, mode, step.at);
        if comments::has_no_comments(&self.module.source, statement) {
            self.splice.skip_to(statement.end);
        } else {
            let extent = Extent::from_start(&self.module.source, step.at);
            comments::write_trailing(&extent, mode == PrintMode::Printed, stale, &mut self.splice.out);
            self.splice.skip_to(extent.to_source_position(extent.line_end));
        }
    }

    /// An instruction that moved here, or that a pass inserted.
    fn insert_instruction(&mut self, step: &Step, side: InsertPosition, mode: PrintMode) {
        let inst = self.get_inst(step);
        let indentation = self.open_line(step.at, side);
        let next_statement = side.find_next_statement(step.at, &self.module.source);
        if let Some(origin) = inst.origin.source().filter(|&origin| self.debug_lines.differs_at(origin)) {
            self.debug_lines.write_line(origin, &mut self.splice);
        }
        let own =
            inst.origin.source().filter(|_| mode != PrintMode::Bare).map(|origin| self.get_extent(origin));
        match &own {
            Some(own) if own.owns_line() => {
                self.splice.out.extend_from_slice(&own.text[own.comments_start..own.start])
            }
            _ => self.splice.out.extend_from_slice(indentation),
        }
        self.print_instruction(step, mode, next_statement);
        if let Some(own) = &own {
            comments::write_trailing(
                own,
                mode == PrintMode::Printed,
                self.get_stale_comments(step, mode),
                &mut self.splice.out,
            );
        }
        if self.explain {
            self.write_reason(step);
        }
        self.splice.finish_line(b"");
    }

    /// Starts a new line beside the statement `at`. Returns the indentation of the code there.
    fn open_line(&mut self, at: SourceId, side: InsertPosition) -> &'a [u8] {
        let anchor = self.get_extent(side.find_anchor(at, &self.module.source));
        match side {
            InsertPosition::Before => self.splice.open_line_before(&anchor),
            InsertPosition::After => self.splice.open_line_after(&anchor),
        }
        anchor.get_code_indentation().unwrap_or(self.plan.get_indentation(&self.module.source))
    }

    #[inline]
    fn print_instruction(&mut self, step: &Step, mode: PrintMode, next_statement: SourceId) {
        let (inst, function, out) = (self.get_inst(step), self.get_function(step), &mut self.splice.out);
        match (mode, inst.origin.source()) {
            (PrintMode::Source, Some(origin)) => {
                out.extend_from_slice(self.module.source.statement_text(origin))
            }
            (PrintMode::Lowered, Some(origin)) => {
                spelling::write_lowered(self.module, origin, next_statement, out)
            }
            _ => {
                let banks = self.plan.get_msbs(step);
                let names = OperandNames {
                    module: self.module,
                    generated: &self.names,
                    function: step.function,
                    inst,
                    banks,
                };
                let is_decoded = || {
                    inst.origin.source().is_some_and(|origin| {
                        self.module.source.statement(origin).kind == StatementKind::Encoded
                    })
                };
                if is_decoded()
                    && !inst.has_reference()
                    && instruction::choose_spelling(inst, function.target) != Spelling::Standard
                {
                    return spelling::write_dwords(inst, function.target, out);
                }
                let may_be_exact = inst
                    .origin
                    .source()
                    .is_some_and(|origin| self.module.source.statement_text(origin).ends_with(b"]"));
                if !may_be_exact
                    || instruction::print_exact(inst, function.target, &names, out) == Spelling::Dwords
                {
                    instruction::print(inst, function.target, &names, out);
                }
            }
        }
    }

    fn get_stale_comments(&self, step: &Step, mode: PrintMode) -> StaleComments {
        let is_changed = self.plan.is_changed(step.function);
        StaleComments {
            reasons: is_changed,
            spelling: mode != PrintMode::Source,
            bank_settings: is_changed && mode != PrintMode::Source,
            annotations: false,
        }
    }

    fn write_reason(&mut self, step: &Step) {
        let Some(reason) =
            self.get_inst(step).origin.reason().map(|reason| self.get_function(step).reasons[reason])
        else {
            return;
        };
        let producer =
            reason.producer.map(|producer| format!("input line {}", self.module.file_and_line(producer).1));
        let details: Vec<String> =
            reason.register.map(|register| register.to_string()).into_iter().chain(producer).collect();
        let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
        write!(self.splice.out, " ; {} {}{details}", comments::REASON, reason.summary)
            .expect("writing to a `Vec` cannot fail");
    }

    /// The input's comments on a deleted instruction are kept.
    fn delete_statement(&mut self, source: SourceId) {
        let extent = self.get_extent(source);
        self.splice.open_line_before(&extent);
        comments::write_orphans(&extent, &mut self.splice.out);
        self.splice.end_line();
        self.splice.skip_to(extent.to_source_position(extent.find_next_line()));
    }
}
