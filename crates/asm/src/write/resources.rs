//! Updates descriptors and metadata to their functions' current resource usage.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::{BlockId, Function, FunctionKind, Kernel, Metadata, Module, Resources, SourceId};
use wavesmith_isa::Setting;

use super::extent::Extent;
use super::splice::Splice;
use crate::cursor::Cursor;

pub(super) enum Edit {
    Number {
        text: Range<u32>,
        value: u32,
    },
    /// A new line before `.end_amdhsa_kernel`.
    Setting(Setting, u32),
    /// A new line before a kernel's label.
    EntryAlignment,
}

impl Edit {
    pub(super) fn apply(&self, at: SourceId, splice: &mut Splice) {
        match self {
            Edit::Number { text, value } => {
                splice.copy_to(splice.source.statement(at).frame, text.start);
                splice.out.extend_from_slice(value.to_string().as_bytes());
                splice.skip_to(text.end);
            }
            Edit::EntryAlignment => {
                splice.open_line_before(&Extent::from_statement(splice.source, at));
                splice.finish_line(format!("\t.p2align {}", Kernel::ENTRY_ALIGNMENT.ilog2()).as_bytes());
            }
            Edit::Setting(setting, value) => {
                let last_setting = Extent::from_statement(splice.source, SourceId(at.0 - 1));
                splice.open_line_before(&Extent::from_statement(splice.source, at));
                splice.out.extend_from_slice(last_setting.get_indentation().unwrap_or_default());
                splice.finish_line(format!("{} {value}", setting.name()).as_bytes());
            }
        }
    }
}

/// Each with its statement, in source order. `is_changed` receives a function's index.
pub(super) fn collect_edits(module: &Module, is_changed: impl Fn(usize) -> bool) -> Vec<(SourceId, Edit)> {
    let mut edits = Vec::new();
    let mut resized = FxHashMap::default();
    let mut changed_sections = FxHashSet::default();
    for (index, (function, text)) in module.functions.iter().zip(&module.source.functions).enumerate() {
        let is_aligned = function.block(BlockId::ENTRY).alignment >= Kernel::ENTRY_ALIGNMENT;
        if function.kind == FunctionKind::Kernel && !is_aligned && changed_sections.contains(&text.section) {
            edits.push((SourceId(text.statements.start), Edit::EntryAlignment));
        }
        if is_changed(index) {
            changed_sections.insert(text.section);
        }
        let Some((kernel, resources)) =
            text.kernel.map(|kernel| &module.kernels[kernel]).zip(function.resources)
        else {
            continue;
        };
        edit_descriptor(module, kernel, function, is_changed(index), &mut edits);
        if resources != kernel.resources() {
            edits.extend(collect_symbol_edits(module, &function.name, resources));
            resized.insert(format!("{}.kd", function.name), (kernel, resources));
        }
    }
    for (source, document) in module.metadata.iter().filter(|_| !resized.is_empty()) {
        for entry in document.kernels() {
            if let Some(&(kernel, resources)) =
                entry.get(".symbol").and_then(Metadata::as_str).and_then(|symbol| resized.get(symbol))
            {
                edits.extend(collect_count_edits(entry, kernel, resources).map(|edit| (*source, edit)));
            }
        }
    }
    edits.sort_by_key(|(source, edit)| {
        (*source, if let Edit::Number { text, .. } = edit { text.start } else { 0 })
    });
    edits
}

fn edit_descriptor(
    module: &Module,
    kernel: &Kernel,
    function: &Function,
    is_changed: bool,
    edits: &mut Vec<(SourceId, Edit)>,
) {
    let Some(resources) = function.resources else { return };
    let required = [
        (Setting::NextFreeVgpr, Some(resources.next_free_vgpr.into())),
        (Setting::NextFreeSgpr, Some(resources.next_free_sgpr.into())),
        (Setting::AccumOffset, resources.accum_offset.map(u32::from)),
        (Setting::ReserveVcc, Some(resources.reserves_vcc.into())),
        (Setting::InstPrefSize, resources.dispatched_lines.map(u32::from)),
        (Setting::PrivateSegmentSize, Some(resources.scratch_size)),
        (Setting::EnablePrivateSegment, (resources.spills.bytes > 0).then_some(1)),
        (Setting::UsesCuStores, function.target.uses_cu_stores().map(u32::from)),
    ];
    for (setting, value) in required.into_iter().filter_map(|(setting, value)| Some((setting, value?))) {
        let differs = value != kernel.descriptor.get(setting, kernel.target);
        match kernel.settings.iter().find(|stated| stated.0 == setting) {
            Some(&(_, source)) => {
                let statement = module.source.statement(source);
                // `.amdgcn.next_free_vgpr` would count the registers anew, and see no banks.
                if differs || is_changed && statement.is_positional {
                    let value_start =
                        Cursor::new(module.source.statement_text(source), setting.name().len()).position();
                    edits.push((
                        source,
                        Edit::Number { text: statement.start + value_start as u32..statement.end, value },
                    ));
                }
            }
            None if differs || setting == Setting::UsesCuStores => {
                edits.push((kernel.end, Edit::Setting(setting, value)))
            }
            None => {}
        }
    }
}

/// LLVM states a kernel's counts once more, as in `.set name.num_vgpr, 12`.
fn collect_symbol_edits(module: &Module, kernel: &str, resources: Resources) -> Vec<(SourceId, Edit)> {
    let vgprs = resources
        .accum_offset
        .map_or(resources.next_free_vgpr, |offset| offset.min(resources.next_free_vgpr));
    let counts = [
        ("num_vgpr", vgprs.into()),
        ("num_agpr", (resources.next_free_vgpr - vgprs).into()),
        ("numbered_sgpr", resources.next_free_sgpr.into()),
        ("private_seg_size", resources.scratch_size),
    ];
    let edit = |(suffix, value): (&str, u32)| {
        let symbol = ["", ".L"]
            .into_iter()
            .find_map(|prefix| module.symbols.find(format!("{prefix}{kernel}.{suffix}").as_bytes()))?;
        let assignments = &module.source.assignments;
        let &(_, holds_from, _) = assignments
            .get(assignments.partition_point(|assigned| assigned.0 < symbol))
            .filter(|assigned| assigned.0 == symbol)?;
        let source = SourceId(holds_from.0.checked_sub(1)?);
        let (text, end) = (module.source.statement_text(source), module.source.statement(source).end);
        let number = text.splitn(2, |&byte| byte == b',').nth(1)?.trim_ascii();
        number
            .iter()
            .all(u8::is_ascii_digit)
            .then(|| (source, Edit::Number { text: end - number.len() as u32..end, value }))
    };
    counts.into_iter().filter_map(edit).collect()
}

fn collect_count_edits(entry: &Metadata, kernel: &Kernel, new: Resources) -> impl Iterator<Item = Edit> {
    let counts = |resources: Resources| {
        let sgprs =
            u32::from(resources.next_free_sgpr) + kernel.target.arch.extra_sgprs(resources.reserves_vcc);
        let agprs =
            resources.accum_offset.map_or(0, |offset| resources.next_free_vgpr.saturating_sub(offset));
        [
            (".vgpr_count", resources.next_free_vgpr.into()),
            (".agpr_count", agprs.into()),
            (".sgpr_count", sgprs),
            (".private_segment_fixed_size", resources.scratch_size),
        ]
    };
    let changed = counts(new).into_iter().zip(counts(kernel.resources())).filter(|(new, old)| new != old);
    let spilled = [(".vgpr_spill_count", new.spills.vgprs), (".sgpr_spill_count", new.spills.sgprs)];
    let spilled = spilled
        .into_iter()
        .filter(|&(_, more)| more > 0)
        .filter_map(|(key, more)| Some((key, entry.get(key)?.as_u32()?.saturating_add(more))));
    let values = changed.map(|(new, _)| new).chain(spilled);
    values.filter_map(|(key, value)| Some(Edit::Number { text: entry.get(key)?.text.clone(), value }))
}
