//! Finds the functions whose byte offsets the program observes, so that their code must keep its size.

use rustc_hash::FxHashMap;
use wavesmith_ir::{
    BlockId, Evaluator, Function, Inst, Linear, Module, Place, Reference, Relocation, SectionId, SourceId,
    SymbolId, Value,
};
use wavesmith_isa::{Control, Traits};

use super::Boundaries;
use super::jump_targets::{JumpContext, find_computed_jump};
use super::links::{DataReference, LabelIndex, Location, collect_code_labels, get_code_location};
use crate::Prepared;
use crate::launch::get_start_offset;
use crate::verify::AddressAnalysis;
use crate::verify::address_taint::{AllowedUses, find_escaping};

const DISTANCE: &str = "this value depends on a distance in the code";
const COMPUTED_JUMP: &str =
    "this jump adds an unknown offset to an address, so it can lead to any instruction";
const PROGRAM_COUNTER: &str =
    "this program counter is used with an unknown offset, so it can address anything in the section";
const LABEL_OFFSET: &str =
    "this address in the code is used with an unknown offset, so it can lead to any instruction";

/// Bytes of one section, both ends included, whose size a statement observes.
struct Span {
    /// `None` for all the code of the module.
    section: Option<SectionId>,
    first: u32,
    last: u32,
    source: SourceId,
    reason: &'static str,
}

impl Span {
    /// The span of each section that covers its `locations`.
    fn cover(locations: impl IntoIterator<Item = Location>, source: SourceId) -> Vec<Span> {
        let mut locations: Vec<Location> = locations.into_iter().collect();
        locations.sort_unstable();
        let cover_section = |group: &[Location]| Span {
            section: Some(group[0].0),
            first: group[0].1,
            last: group[group.len() - 1].1,
            source,
            reason: DISTANCE,
        };
        locations.chunk_by(|left, right| left.0 == right.0).map(cover_section).collect()
    }

    fn cover_addend(location @ (section, offset): Location, addend: i64, source: SourceId) -> Vec<Span> {
        let target = addend.saturating_add(offset.into()).clamp(0, u32::MAX.into()) as u32;
        Span::cover([location, (section, target)], source)
    }
}

impl Boundaries {
    pub(super) fn find_fixed_layouts(&mut self, module: &Module, data_references: &[DataReference]) {
        let mut evaluator = Evaluator::new(&module.symbols, module.target.arch);
        let mut spans = Vec::new();
        // By function: the distances in data between its labels, which may be the entries of a jump table.
        let mut table_entries: FxHashMap<usize, Vec<Span>> = FxHashMap::default();
        let mut has_code_pointers = false;
        for DataReference { source, expression, code_labels } in data_references {
            let locations = || code_labels.iter().filter_map(|&label| get_code_location(module, label));
            let get_function = |label: SymbolId| Some(self.label_index.find(module, label)?.0);
            match evaluator.linear(Value::Symbolic(*expression)) {
                Ok(Linear { plus: Some(_), minus: None, constant: 0, .. }) => has_code_pointers = true,
                Ok(Linear { plus: Some(label), minus, constant, .. }) if constant != 0 => {
                    has_code_pointers |= minus.is_none();
                    spans.extend(Span::cover(locations(), *source));
                    let location = get_code_location(module, label);
                    spans.extend(
                        location.into_iter().flat_map(|at| Span::cover_addend(at, constant, *source)),
                    );
                }
                Ok(Linear { plus: Some(label), minus: Some(base), constant: 0, .. })
                    if let Some(index) = get_function(label)
                        && get_function(base).is_none_or(|base_index| base_index == index) =>
                {
                    table_entries.entry(index).or_default().extend(Span::cover(locations(), *source))
                }
                Ok(Linear { plus: None, minus: None, .. })
                    if let Some(index) = get_function(code_labels[0]) =>
                {
                    table_entries.entry(index).or_default();
                }
                _ => spans.extend(Span::cover(locations(), *source)),
            }
        }
        for index in 0..module.functions.len() {
            let entries = table_entries.remove(&index);
            let mut context =
                JumpContext { has_code_pointers, has_table: entries.is_some(), uses_table: false };
            collect_operand_spans(module, &self.label_index, index, &mut context, &mut spans);
            // The distance from data to one label is a relative pointer, which observes no size.
            spans.extend(
                entries.into_iter().flatten().filter(|span| !context.uses_table && span.first < span.last),
            );
        }
        if !spans.is_empty() {
            self.fix_functions_in(module, &spans);
        }
    }

    fn fix_functions_in(&mut self, module: &Module, spans: &[Span]) {
        let get_start =
            |index: usize| (module.source.functions[index].section, get_start_offset(module, index));
        let mut by_start: Vec<(Location, usize)> =
            (0..module.functions.len()).map(|index| (get_start(index), index)).collect();
        by_start.sort_unstable();
        let has_inner_padding: Vec<bool> = module.functions.iter().map(has_inner_alignment).collect();
        let mut ranges: Vec<_> = spans
            .iter()
            .map(|span| {
                let Some(section) = span.section else { return (0..by_start.len(), span) };
                let section_start = by_start.partition_point(|&(start, _)| start < (section, 0));
                let count_until =
                    |offset: u32| by_start.partition_point(|&(start, _)| start <= (section, offset));
                let (first, end) =
                    (count_until(span.first).saturating_sub(1).max(section_start), count_until(span.last));
                // Alignment padding depends on the size of all the code before it.
                let has_padding = end > first + 1
                    || by_start[first..end].iter().any(|&(_, index)| has_inner_padding[index]);
                (if has_padding { section_start } else { first }..end, span)
            })
            .collect();
        ranges.sort_by_key(|(range, span)| (range.start, span.reason == DISTANCE));
        let mut fixed_count = 0;
        for (range, span) in ranges {
            for &(_, index) in by_start.get(range.start.max(fixed_count)..range.end).unwrap_or_default() {
                self.functions[index].fixed_layout = Some((span.source, span.reason));
                self.functions[index].has_unknown_offset = span.reason != DISTANCE;
            }
            fixed_count = fixed_count.max(range.end);
        }
    }
}

fn is_got_entry(relocation: Relocation) -> bool {
    matches!(relocation, Relocation::GotPcRel | Relocation::GotPcRel32Lo | Relocation::GotPcRel32Hi)
}

fn has_inner_alignment(function: &Function) -> bool {
    function.blocks.iter().any(|block| block.alignment > function.block(BlockId::ENTRY).alignment)
}

/// Adds the spans that the instructions of the function `index` observe.
fn collect_operand_spans(
    module: &Module,
    label_index: &LabelIndex,
    index: usize,
    context: &mut JumpContext,
    spans: &mut Vec<Span>,
) {
    let (function, text) = (&module.functions[index], &module.source.functions[index]);
    let uses_address = |inst: &Inst| match inst.opcode.control() {
        Control::Continue => {
            inst.is(Traits::GET_PC) || !function.references.is_empty() && inst.has_reference()
        }
        control => matches!(control, Control::IndirectJump | Control::IndirectCall | Control::RelativeJump),
    };
    if !function.code.iter().any(uses_address) {
        return;
    }
    let prepared = Prepared::new(function);
    let addresses = AddressAnalysis::new(&prepared, None);
    let traced = function.find_traced_references();
    let takes_label_address = |&position: &usize| {
        let inst = &function.code[position];
        let is_low_dword = |relocation| {
            !matches!(relocation, Relocation::Rel32Hi | Relocation::Abs32Hi) && !is_got_entry(relocation)
        };
        matches!(function.reference(inst), Some(&Reference::Address { place, relocation, .. })
        if inst.opcode.control() == Control::Continue
            && is_low_dword(relocation)
            && traced.binary_search(&position).is_err()
            && match place {
                Place::Label(_) => true,
                Place::Symbol(symbol) => label_index.find(module, symbol).is_some(),
            })
    };
    let label_addresses: Vec<usize> = (0..function.code.len()).filter(takes_label_address).collect();
    let unknown_offsets = [
        (find_computed_jump(&prepared, context), COMPUTED_JUMP),
        (find_escaping(&prepared, &label_addresses, AllowedUses::LabelAddress), LABEL_OFFSET),
        (addresses.find_escaping_program_counter(), PROGRAM_COUNTER),
    ];
    for (position, reason) in unknown_offsets {
        let Some(source) = position.and_then(|position| function.code[position].origin.source()) else {
            continue;
        };
        // A label may be in any section.
        let section = (reason == PROGRAM_COUNTER).then_some(text.section);
        spans.push(Span { section, first: 0, last: u32::MAX, source, reason });
    }
    let get_location = |place: Place| match place {
        Place::Label(label) => Some((text.section, *text.label_offsets.get(label.0 as usize)?)),
        Place::Symbol(symbol) => get_code_location(module, symbol),
    };
    for (position, inst) in function.code.iter().enumerate().filter(|(_, inst)| uses_address(inst)) {
        let Some((&reference, source)) = function.reference(inst).zip(inst.origin.source()) else { continue };
        match reference {
            Reference::Expression(expression) => {
                let labels = collect_code_labels(module, expression).into_iter();
                spans
                    .extend(Span::cover(labels.filter_map(|label| get_code_location(module, label)), source));
            }
            // The low dword of the address decides where it leads.
            Reference::HighWord { .. }
            | Reference::Address { relocation: Relocation::Rel32Hi | Relocation::Abs32Hi, .. } => {}
            Reference::Address { relocation, .. } if is_got_entry(relocation) => {}
            Reference::Address { place, base, .. } => {
                match (get_location(place), addresses.get_target_addend(position)) {
                    (_, Some(0)) | (None, Some(_)) => {}
                    (Some(target), Some(addend)) => {
                        spans.extend(Span::cover_addend(target, addend, source));
                        let base = base.and_then(get_location);
                        spans.extend(base.into_iter().flat_map(|base| Span::cover([target, base], source)));
                    }
                    (target, None) => {
                        let literal = (text.section, module.source.statement(source).offset);
                        let base = base.map_or(Some(literal), get_location);
                        spans.extend(Span::cover(target.into_iter().chain(base), source));
                    }
                }
            }
        }
    }
}
