//! What the targets share: whatever a parser accepts goes on to the writers and the checker.

use std::hint::black_box;

use wavesmith::{Arch, Diagnostic, Linkage, Module, ReadOptions, StirOptions, WriteOptions};

/// Options for the first architecture that `input` names, so that a mutation can change it.
pub fn options_for(input: &[u8]) -> ReadOptions {
    let named =
        |at: usize| Arch::ALL.into_iter().find(|arch| input[at..].starts_with(arch.name().as_bytes()));
    let arch = (0..input.len().min(200)).find_map(named).unwrap_or(Arch::Gfx1250);
    ReadOptions { arch: Some(arch), ..ReadOptions::default() }
}

/// The value, if there is one. Errors are rendered, and a failure must give at least one.
pub fn accepted<T>(result: Result<T, Vec<Diagnostic>>) -> Option<T> {
    let errors = match result {
        Ok(value) => return Some(value),
        Err(errors) => errors,
    };
    assert!(!errors.is_empty(), "rejected without a reason");
    errors.iter().take(4).for_each(show);
    None
}

/// Checks, writes and assembles a module that was read with `options`.
pub fn exercise(module: &Module, options: &ReadOptions) {
    module.notes.iter().for_each(show);
    wavesmith::check(module, |_| true).iter().take(4).for_each(|hazard| show(&hazard.diagnostic));
    for canonical in [false, true] {
        black_box(wavesmith::write(module, &WriteOptions { canonical, ..WriteOptions::default() }));
    }
    accepted(wavesmith::write_stir(module, options, StirOptions::default()));
    for linkage in [Linkage::Relocatable, Linkage::Loadable] {
        if let Some(object) = accepted(wavesmith::assemble(module, linkage)) {
            accepted(wavesmith::disassemble("output", &object, None));
        }
    }
}

fn show(diagnostic: &Diagnostic) {
    black_box(wavesmith::render(diagnostic).to_string());
}
