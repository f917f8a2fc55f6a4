//! Buffer kernels in MLIR's own syntax, lowered to assembly with virtual registers.
//!
//! Each operation is lowered as it is parsed. An unsupported construct is an error that names it and its line.

mod arith;
mod assembly;
mod buffers;
mod constants;
mod convention;
mod file;
mod function;
mod loops;
mod scanner;
mod signature;
mod target;
mod types;
mod vectors;

use std::path::Path;

use wavesmith_ir::{Diagnostic, Location, Module, Source, Translation};

use scanner::{Error, Scanner};
use target::ModuleTarget;
use wavesmith_asm::limits;
use wavesmith_asm::{self as asm, ReadOptions};

/// The deepest nesting of modules, and of loops.
const MAX_NESTING: usize = 64;
/// Reading stops after this many errors.
const MAX_ERRORS: usize = 100;

/// Whether an input is MLIR, by its name or else by its first token.
pub fn is_mlir(name: &str, bytes: &[u8]) -> bool {
    if let Some(extension) = Path::new(name).extension() {
        return extension.eq_ignore_ascii_case("mlir");
    }
    let mut scanner = Scanner::new(bytes);
    match scanner.eat_identifier() {
        Some("module" | "builtin.module") => {
            matches!(scanner.peek(), b'{' | b'@') || scanner.eat_keyword("attributes")
        }
        Some(token) => ["gpu.module", "gpu.func", "func.func"].contains(&token),
        None => {
            (scanner.eat_sigil_name(b'#').or_else(|| scanner.eat_sigil_name(b'!'))).is_some()
                && scanner.eat("=")
        }
    }
}

/// Reads a file, or returns every error in it. The module's text is the assembly that it lowers to,
/// and every diagnostic about the module points at the MLIR source.
pub fn read(name: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    if !options.virtual_registers {
        let error = Diagnostic::error(Location::File(name.to_owned()), "MLIR input must be compiled first");
        return Err(vec![error.with_help("`wavesmith opt` does that, at -O1 and above")]);
    }
    let bytes = limits::check_text(name, bytes)?;
    let result = file::lower_file(&bytes, options);
    let original = Source::of_file(name, bytes);
    let (assembly, ModuleTarget { target, features, .. }) =
        result.map_err(|errors| locate_errors(&original, errors))?;
    let translation = Translation { original, origins: assembly.origins };
    let options =
        ReadOptions { arch: Some(target.arch), features, definitions: Vec::new(), ..options.clone() };
    let mut module = asm::read(name, assembly.text.into_bytes(), &options).map_err(|mut errors| {
        errors.iter_mut().for_each(|error| translation.relocate(error));
        // Several generated lines may have the same error and the same origin.
        errors.dedup();
        errors
    })?;
    module.notes.iter_mut().for_each(|note| translation.relocate(note));
    module.source.translation = Some(Box::new(translation));
    Ok(module)
}

fn locate_errors(source: &Source, errors: Vec<Error>) -> Vec<Diagnostic> {
    let locate = |Error { range, message }| {
        Diagnostic::error(source.span(range.start as u32..range.end as u32), message)
    };
    errors.into_iter().map(locate).collect()
}
