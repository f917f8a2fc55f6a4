//! Proves two files equivalent, member by member.

use wavesmith_asm::ReadOptions;
use wavesmith_check::{ModuleProof, ModuleProofOptions as VerifyOptions, verify_modules};
use wavesmith_ir::{Diagnostic, Location};
use wavesmith_object::bundle;

use crate::input::{FunctionFilter, read_member};

/// [`verify_modules`] for the files before and after a change, each given by its name and its bytes. The members of offload
/// bundles are paired in order. Also returns the notes and warnings from reading.
pub fn verify_files(
    files: [(String, Vec<u8>); 2],
    read_options: &ReadOptions,
    options: &VerifyOptions,
) -> Result<(ModuleProof, Vec<Diagnostic>), Vec<Diagnostic>> {
    let read_options = ReadOptions { virtual_registers: true, ..read_options.clone() };
    let [(before_name, before), (after_name, after)] = files;
    let [(before, before_container), (after, after_container)] = merge_errors([
        bundle::split(&before_name, before, &read_options),
        bundle::split(&after_name, after, &read_options),
    ])?;
    if before.len() != after.len() {
        let message =
            format!("bundle member count mismatch: expected {}, found {}", before.len(), after.len());
        let error = Diagnostic::error(Location::File(after_name), message);
        return Err(vec![error.with_help("--arch and --mattr select members")]);
    }
    let mut notes = Vec::from_iter(before_container.warning.into_iter().chain(after_container.warning));
    let mut filters = [(); 2].map(|()| FunctionFilter::new(options.only.as_deref()));
    let mut total = ModuleProof::default();
    for (before, after) in before.into_iter().zip(after) {
        let [before, after] = merge_errors([
            read_member(&before_name, before, &read_options),
            read_member(&after_name, after, &read_options),
        ])?;
        notes.extend(before.notes.iter().chain(&after.notes).cloned());
        if filters[0].matches(&before) | filters[1].matches(&after) {
            let proof = verify_modules(&before, &after, options);
            total.proved += proof.proved;
            total.diagnostics.extend(proof.diagnostics);
        }
    }
    merge_errors(filters.map(FunctionFilter::finish))?;
    Ok((total, notes))
}

fn merge_errors<T>(results: [Result<T, Vec<Diagnostic>>; 2]) -> Result<[T; 2], Vec<Diagnostic>> {
    match results {
        [Ok(first), Ok(second)] => Ok([first, second]),
        results => Err(results.into_iter().filter_map(Result::err).flatten().collect()),
    }
}
