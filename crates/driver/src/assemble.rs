//! Turns modules into code objects.

use std::collections::HashMap;

use wavesmith_asm::{self as asm, ReadOptions, WriteOptions};
use wavesmith_check::Boundaries;
use wavesmith_ir::{Diagnostic, Location, Module, Section, StatementKind};
use wavesmith_object::{self as object, ExtraSections, Linkage};

/// The code object of a module as it was read.
pub fn assemble(module: &Module, linkage: Linkage) -> Result<Vec<u8>, Vec<Diagnostic>> {
    object::write(module, linkage)
}

/// The code object of a module that passes may have changed, and that was read with `options`.
///
/// It is assembled from the module's text, so the two outputs of `opt` cannot disagree.
pub fn emit_object(
    module: &Module,
    options: &ReadOptions,
    linkage: Linkage,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    assemble_text(module, asm::write(module, &WriteOptions::default()), options, linkage)
}

fn assemble_text(
    module: &Module,
    text: Vec<u8>,
    options: &ReadOptions,
    linkage: Linkage,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let mut options = ReadOptions { arch: Some(module.target.arch), ..options.clone() };
    options.features.push(module.target.wave.feature().to_owned());
    let result = asm::read(module.name(), text, &options).and_then(|written| assemble(&written, linkage));
    result.map_err(|errors| relocate_to_original(module, errors))
}

/// Errors in the text that was written for a translated module (MLIR or `.stir`) have line numbers of no file. Each
/// moves to the origin of the module's line with the same text, or else to the file as a whole.
fn relocate_to_original(module: &Module, mut errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let Some(translation) = &module.source.translation else { return errors };
    let mut line_numbers = HashMap::new();
    for (line, number) in module.source.main().split(|&byte| byte == b'\n').zip(1..) {
        line_numbers.entry(line.trim_ascii()).or_insert(number);
    }
    for error in &mut errors {
        let related = error.related.iter_mut().map(|(location, _)| location);
        for location in related.chain([&mut error.location]) {
            let Location::Span(span) = location else { continue };
            if span.file != module.name() {
                continue;
            }
            match line_numbers.get(span.text.as_bytes().trim_ascii()) {
                Some(&number) => span.line = number,
                None => *location = Location::File(module.name().to_owned()),
            }
        }
        translation.relocate(error);
    }
    errors
}

/// As [`emit_object`], for a module that was read from the code object `original`, whose other sections are kept
/// unless they describe code that has changed. Also returns the list of those that were not kept.
pub fn rewrite_object(
    module: &Module,
    original: &[u8],
    options: &ReadOptions,
    linkage: Linkage,
) -> Result<(Vec<u8>, Option<String>), Vec<Diagnostic>> {
    let mut text = asm::write(module, &WriteOptions::default());
    let is_unchanged = text == module.source.main();
    let sections = ExtraSections::parse(original);
    if sections.as_ref().is_some_and(|sections| sections.linkage == Linkage::Loadable)
        && let Some((source, reason)) = Boundaries::new(module).find_unknown_offset()
    {
        // The offset may lead into another section, and linking again may change the distance to it.
        if is_unchanged && linkage == Linkage::Loadable {
            return Ok((original.to_vec(), None));
        }
        let message = format!("the sections of this object cannot be linked again: {reason}");
        return Err(vec![Diagnostic::error(source, message).resolved(module)]);
    }
    sections.iter().for_each(|sections| sections.write_copies(!is_unchanged, &mut text));
    let object = assemble_text(module, text, options, linkage)?;
    if let Some(reason) = object::find_stale_pointer(original, &object) {
        if is_unchanged && linkage == Linkage::Loadable {
            return Ok((original.to_vec(), None));
        }
        let message = format!("the sections of this object cannot be linked again: {reason}");
        let error = Diagnostic::error(Location::File(module.name().to_owned()), message);
        return Err(vec![error.with_help("optimize the relocatable object or the assembly, then link")]);
    }
    let Some((before, after)) = sections.zip(ExtraSections::parse(&object)) else {
        return Ok((object, None));
    };
    Ok(match before.list_missing_from(&after) {
        Some(_) if is_unchanged && before.linkage == linkage => (original.to_vec(), None),
        missing => (object, missing),
    })
}

/// A warning if the module's text has debug information, which its code object will lack.
pub fn warn_of_debug_information(module: &Module) -> Option<Diagnostic> {
    let has_line_table =
        || module.source.statements.iter().any(|statement| statement.kind == StatementKind::DebugLine);
    (module.sections.iter().any(Section::is_debug) || has_line_table()).then(|| {
        let message = "the code object omits the input's debug information";
        Diagnostic::warning(Location::File(module.name().to_owned()), message)
            .with_help("to keep it, assemble the text with LLVM")
    })
}
