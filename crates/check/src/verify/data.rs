//! Compares the contents of two modules other than code: descriptors, metadata, data and symbols.
//!
//! Values derived from the code may differ: register counts, the spill area, the code size, padding and debug
//! sections.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavesmith_ir::{
    Binding, Content, Definition, Diagnostic, Evaluator, Kernel, Location, Metadata, Module, Node, Piece,
    Place, Reference, Relocation, Section, Severity, SourceId, Statement, StatementKind, Symbol, SymbolId,
    Value, Visibility,
};
use wavesmith_isa::Setting;

use super::module::get_file_location;
use super::{AFTER, BEFORE, BOTH};

/// The checker ensures that these cover the code.
const DERIVED_SETTINGS: &[Setting] = &[
    Setting::NextFreeVgpr,
    Setting::NextFreeSgpr,
    Setting::AccumOffset,
    Setting::ReserveVcc,
    Setting::ReserveXnackMask,
    Setting::InstPrefSize,
    Setting::UsesCuStores,
];
const DERIVED_KEYS: &[&str] = &[
    ".vgpr_count",
    ".agpr_count",
    ".sgpr_count",
    ".vgpr_spill_count",
    ".sgpr_spill_count",
    ".private_segment_fixed_size",
];

pub(super) fn compare_data(modules: [&Module; 2], only: Option<&str>, diagnostics: &mut Vec<Diagnostic>) {
    compare_descriptors(modules, only, diagnostics);
    let metadata = match only {
        Some(only) => modules.map(|module| {
            let is_selected = |entry: &&Metadata| entry.get(".name").and_then(Metadata::as_str) == Some(only);
            module
                .metadata
                .iter()
                .flat_map(|(_, metadata)| metadata.kernels())
                .filter(is_selected)
                .collect::<Vec<_>>()
        }),
        None => modules.map(|module| module.metadata.iter().map(|(_, metadata)| metadata).collect()),
    };
    diagnostics.extend(compare_documents(modules, metadata));
    diagnostics.extend(compare_sections(modules));
    diagnostics.extend(compare_symbols(modules, only));
    if only.is_none() {
        diagnostics.extend(compare_exports(modules).or_else(|| compare_groups(modules)));
    }
    diagnostics.extend(find_new_load_error(modules));
    if modules[BEFORE].code_object_version != modules[AFTER].code_object_version {
        diagnostics.push(Diagnostic::error(
            get_file_location(modules[AFTER]),
            format!(
                "code object version mismatch: expected {}, found {}",
                modules[BEFORE].code_object_version, modules[AFTER].code_object_version
            ),
        ));
    }
}

/// Whether a descriptor states `cu-stores`, which sets the minimum scope of stores.
pub(super) fn requires_wider_stores(module: &Module) -> bool {
    module.kernels.iter().any(|kernel| kernel.descriptor.stated(Setting::UsesCuStores).is_some())
}

fn create_mismatch_error(locations: [Location; 2], message: String) -> Diagnostic {
    let [before, after] = locations;
    Diagnostic::error(after, message).with_related(before, "in the first")
}

fn compare_descriptors(modules: [&Module; 2], only: Option<&str>, diagnostics: &mut Vec<Diagnostic>) {
    let name = |side: usize, kernel: &Kernel| modules[side].symbol_name(kernel.symbol);
    let by_name = BOTH.map(|side| {
        modules[side].kernels.iter().map(|kernel| (name(side, kernel), kernel)).collect::<FxHashMap<_, _>>()
    });
    for side in BOTH {
        for kernel in
            modules[side].kernels.iter().filter(|kernel| only.is_none_or(|only| only == name(side, kernel)))
        {
            let name = name(side, kernel);
            match by_name[1 - side].get(name) {
                None => {
                    let message = format!("{} has no descriptor for `{name}`", modules[1 - side].name());
                    diagnostics.push(Diagnostic::error(modules[side].locate(kernel.end), message));
                }
                Some(partner) if side == BEFORE => {
                    diagnostics.extend(compare_settings(modules, [kernel, partner]))
                }
                Some(_) => {}
            }
        }
    }
}

fn compare_settings(modules: [&Module; 2], kernels: [&Kernel; 2]) -> Option<Diagnostic> {
    let values = |setting| kernels.map(|kernel| kernel.descriptor.get(setting, kernel.target));
    let setting = Setting::ALL.iter().copied().find(|&setting| {
        let [before, after] = values(setting);
        let may_grow = matches!(setting, Setting::PrivateSegmentSize | Setting::EnablePrivateSegment);
        !DERIVED_SETTINGS.contains(&setting) && (after < before || after > before && !may_grow)
    })?;
    let locations = BOTH.map(|side| {
        let stated = kernels[side].settings.iter().find(|(stated, _)| *stated == setting);
        modules[side].locate(stated.map_or(kernels[side].end, |&(_, source)| source)).into()
    });
    let [before, after] = values(setting);
    Some(create_mismatch_error(
        locations,
        format!("`{}` is {before} in the first and {after} in the second", setting.name()),
    ))
}

fn compare_documents(modules: [&Module; 2], documents: [Vec<&Metadata>; 2]) -> Option<Diagnostic> {
    if documents[BEFORE].len() != documents[AFTER].len() {
        return Some(Diagnostic::error(
            get_file_location(modules[AFTER]),
            format!(
                "metadata document count mismatch: expected {}, found {}",
                documents[BEFORE].len(),
                documents[AFTER].len()
            ),
        ));
    }
    let mut pairs = documents[BEFORE].iter().zip(&documents[AFTER]);
    let nodes = pairs.find_map(|(before, after)| find_differing_nodes([before, after]))?;
    let locations = BOTH.map(|side| modules[side].source.span(nodes[side].text.clone()).into());
    Some(create_mismatch_error(locations, "the metadata differs".to_owned()))
}

/// The innermost nodes of the first difference. The order of a map's keys means nothing.
fn find_differing_nodes(nodes: [&Metadata; 2]) -> Option<[&Metadata; 2]> {
    match nodes.map(|metadata| &metadata.node) {
        [Node::Array(before), Node::Array(after)] if before.len() == after.len() => {
            before.iter().zip(after).find_map(|(before, after)| find_differing_nodes([before, after]))
        }
        [Node::Map(before), Node::Map(after)] => {
            let entries = [before, after].map(|entries| {
                let is_derived = |key: &Metadata| key.as_str().is_some_and(|key| DERIVED_KEYS.contains(&key));
                let mut entries: Vec<_> = entries.iter().filter(|(key, _)| !is_derived(key)).collect();
                entries.sort_by_key(|(key, _)| key.as_str());
                entries
            });
            let mut pairs = entries[BEFORE].iter().zip(&entries[AFTER]);
            let inner = pairs.find_map(|(before, after)| {
                find_differing_nodes([&before.0, &after.0])
                    .or_else(|| find_differing_nodes([&before.1, &after.1]))
            });
            inner.or((entries[BEFORE].len() != entries[AFTER].len()).then_some(nodes))
        }
        [&Node::Signed(signed), &Node::Unsigned(unsigned)]
        | [&Node::Unsigned(unsigned), &Node::Signed(signed)] => {
            (u64::try_from(signed) != Ok(unsigned)).then_some(nodes)
        }
        [before, after] => (before != after).then_some(nodes),
    }
}

/// One byte of a section, or one value that the layout or the linker decides.
#[derive(Clone, Copy, PartialEq)]
enum Datum<'a> {
    Byte(u8),
    Value { size: u32, value: Option<LinearValue<'a>> },
}

/// Two symbols by name, the second one subtracted, and a constant.
type LinearValue<'a> = ([Option<&'a str>; 2], i64, Relocation);

fn evaluate_linear(module: &Module, value: Value) -> Option<LinearValue<'_>> {
    let linear = Evaluator::new(&module.symbols, module.target.arch).linear(value).ok()?;
    let names = [linear.plus, linear.minus].map(|symbol| symbol.map(|symbol| module.symbol_name(symbol)));
    Some((names, linear.constant, linear.relocation))
}

/// What a section contains apart from instructions (decoded ones too), descriptors and the padding around them.
fn iter_data<'a>(
    module: &'a Module,
    section: &'a Section,
) -> impl Iterator<Item = (Datum<'a>, (&'a Piece, u32))> {
    let pieces = section.pieces.iter().filter(|piece| match piece.content {
        Content::Descriptor(_) => false,
        Content::Fill { .. } => !section.is_code(),
        _ => true,
    });
    pieces.flat_map(move |piece| {
        let length = if matches!(piece.content, Content::Value(_)) { 1 } else { piece.size };
        let mut statements = find_statements(module, piece).peekable();
        let mut is_instruction = false;
        let is_data = move |index: &u32| {
            while let Some((statement, _)) =
                statements.next_if(|(statement, _)| statement.offset <= piece.offset + index)
            {
                is_instruction = statement.kind == StatementKind::Encoded;
            }
            !is_instruction
        };
        (0..length).filter(is_data).map(move |index| {
            let datum = match piece.content {
                Content::Bytes(first) => Datum::Byte(section.bytes[(first + index) as usize]),
                Content::Fill { pattern, width } => {
                    Datum::Byte(pattern.to_le_bytes()[(index % u32::from(width.max(1))) as usize])
                }
                Content::Value(value) => {
                    Datum::Value { size: piece.size, value: evaluate_linear(module, Value::Symbolic(value)) }
                }
                Content::Descriptor(_) => unreachable!("descriptors are filtered out"),
            };
            (datum, (piece, index))
        })
    })
}

/// The statements of the piece's section, from its first on, with their indices. One piece may span several.
fn find_statements<'a>(
    module: &'a Module,
    piece: &Piece,
) -> impl Iterator<Item = (&'a Statement, u32)> + use<'a> {
    let statements = &module.source.statements[piece.source.0 as usize..];
    statements
        .iter()
        .zip(piece.source.0..)
        .filter(|(statement, _)| statement.section == statements[0].section)
}

fn locate_byte(module: &Module, piece: &Piece, index: u32) -> Location {
    let own = find_statements(module, piece);
    let last = own.take_while(|(statement, _)| statement.offset <= piece.offset + index).last();
    module.locate(last.map_or(piece.source, |(_, source)| SourceId(source))).into()
}

fn compare_sections(modules: [&Module; 2]) -> Option<Diagnostic> {
    let loaded = modules.map(|module| {
        let mut by_name: FxHashMap<&str, Vec<&Section>> = FxHashMap::default();
        for section in module
            .sections
            .iter()
            .filter(|section| section.is_allocated() || section.name == Section::DYNAMIC_TAGS)
        {
            by_name.entry(&section.name).or_default().push(section);
        }
        by_name
    });
    let mut names: Vec<&str> =
        modules.iter().flat_map(|module| &module.sections).map(|section| &*section.name).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().find_map(|name| {
        let [mut before, mut after] = BOTH.map(|side| {
            loaded[side]
                .get(name)
                .into_iter()
                .flatten()
                .flat_map(move |section| iter_data(modules[side], section))
        });
        let pairs = std::iter::repeat_with(|| [before.next(), after.next()]);
        let pair = pairs.take_while(|pair| pair.iter().any(Option::is_some)).find(|pair| match pair {
            [Some((Datum::Value { value: None, .. }, _)), _] => true,
            [Some((before, _)), Some((after, _))] => before != after,
            _ => true,
        })?;
        let locations = BOTH.map(|side| {
            pair[side].map_or_else(
                || get_file_location(modules[side]),
                |(_, (piece, index))| locate_byte(modules[side], piece, index),
            )
        });
        Some(create_mismatch_error(locations, format!("the data in `{name}` differs")))
    })
}

/// The value of a symbol, as far as that does not depend on the layout of the code.
#[derive(PartialEq)]
enum SymbolValue<'a> {
    Undefined,
    Code,
    Data { section: &'a str, offset: u32 },
    Variable(Option<LinearValue<'a>>),
    Common { alignment: u32, in_lds: bool, size: Option<LinearValue<'a>> },
}

fn get_symbol_value(module: &Module, symbol: Option<SymbolId>) -> SymbolValue<'_> {
    let Some(symbol) = symbol.map(|symbol| &module.symbols[symbol]) else { return SymbolValue::Undefined };
    match symbol.definition {
        Definition::Undefined => SymbolValue::Undefined,
        Definition::Label { section, offset, .. } => match &module.sections[section.index()] {
            section if section.is_code() => SymbolValue::Code,
            section => SymbolValue::Data { section: &section.name, offset },
        },
        Definition::Variable { first, .. } => SymbolValue::Variable(evaluate_linear(module, first)),
        Definition::Common { alignment, in_lds } => SymbolValue::Common {
            alignment,
            in_lds,
            size: symbol.size.and_then(|size| evaluate_linear(module, size)),
        },
    }
}

/// The symbols that code or data names, or that others can see, must have the same values.
fn compare_symbols(modules: [&Module; 2], only: Option<&str>) -> Option<Diagnostic> {
    let module = modules[BEFORE];
    let functions = module.functions.iter().filter(|function| only.is_none_or(|only| only == function.name));
    let places = functions.flat_map(|function| &function.references).flat_map(|reference| match *reference {
        Reference::Address { place, base, .. } => [Some(place), base],
        Reference::HighWord { place, base, .. } => [Some(place), Some(base)],
        Reference::Expression(_) => [None; 2],
    });
    let named = places.filter_map(|place| match place? {
        Place::Symbol(symbol) => Some(symbol),
        Place::Label(_) => None,
    });
    let data_labels = module.symbols.iter().filter(|(_, symbol)| match symbol.definition {
        Definition::Label { section, .. } => {
            let section = &module.sections[section.index()];
            let is_visible = symbol.binding.is_some_and(|binding| binding != Binding::Local);
            only.is_none()
                && section.is_allocated()
                && !section.is_code()
                && (is_visible || !symbol.is_temporary())
        }
        _ => false,
    });
    let symbol = named.chain(data_labels.map(|(symbol, _)| symbol)).find(|&symbol| {
        let Some(name) = module.symbols[symbol].name() else { return false };
        let old = get_symbol_value(module, Some(symbol));
        old == SymbolValue::Variable(None)
            || old != get_symbol_value(modules[AFTER], modules[AFTER].symbols.find(name))
    })?;
    let message = format!("the symbol `{}` has a different definition", module.symbol_name(symbol));
    Some(Diagnostic::error(get_file_location(modules[AFTER]), message))
}

/// Each symbol that the first module exports must have the same binding in the second.
fn compare_exports(modules: [&Module; 2]) -> Option<Diagnostic> {
    let get_exported_binding = |symbol: &Symbol| {
        let is_visible = matches!(symbol.visibility, Visibility::Default | Visibility::Protected);
        symbol.binding.filter(|&binding| {
            binding != Binding::Local && is_visible && symbol.definition != Definition::Undefined
        })
    };
    modules[BEFORE].symbols.iter().find_map(|(_, symbol)| {
        let (name, expected) = symbol.name().zip(get_exported_binding(symbol))?;
        let partner = modules[AFTER].symbols.find(name).map(|partner| &modules[AFTER].symbols[partner]);
        (partner.and_then(get_exported_binding) != Some(expected)).then(|| {
            let message = format!(
                "the symbol `{}` is no longer exported with {expected:?} binding",
                name.escape_ascii()
            );
            Diagnostic::error(get_file_location(modules[AFTER]), message)
        })
    })
}

/// Each COMDAT group must remain, unless the second module is linked.
fn compare_groups(modules: [&Module; 2]) -> Option<Diagnostic> {
    let addresses = modules[AFTER].source.section_addresses.iter().flatten();
    if addresses.copied().any(|address| address != 0) {
        return None;
    }
    let [before, after] = modules.map(|module| {
        let groups = module
            .sections
            .iter()
            .filter_map(|section| Some((&section.name, module.symbol_name(section.group?))));
        groups.collect::<BTreeSet<_>>()
    });
    let (section, group) = before.difference(&after).next()?;
    Some(Diagnostic::error(
        get_file_location(modules[AFTER]),
        format!("the section `{section}` is no longer in the group `{group}`"),
    ))
}

/// The reader warns of what makes a linked object load incorrectly.
fn find_new_load_error(modules: [&Module; 2]) -> Option<Diagnostic> {
    let is_new = |note: &&Diagnostic| {
        note.severity == Severity::Warning
            && modules[BEFORE].notes.iter().all(|known| known.message != note.message)
    };
    let note = modules[AFTER].notes.iter().find(is_new)?;
    Some(Diagnostic::error(
        get_file_location(modules[AFTER]),
        format!("only the second loads incorrectly: {}", note.message),
    ))
}
