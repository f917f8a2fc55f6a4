//! The errors for mnemonics that a target does not have.

use std::ops::Range;

use wavesmith_isa::{Arch, Candidates};

use crate::cursor::SyntaxError;
use crate::nearest::find_nearest;

#[cold]
pub(super) fn create_unknown_error(mnemonic: &[u8], arch: Arch, range: Range<usize>) -> Box<SyntaxError> {
    let name = String::from_utf8_lossy(mnemonic);
    let others: Vec<_> = Arch::ALL
        .into_iter()
        .filter(|&other| Candidates::of(other, mnemonic).is_some())
        .map(Arch::name)
        .collect();
    if !others.is_empty() {
        return SyntaxError::new(
            range,
            format!("{} does not have `{name}`, which is for {}", arch.name(), others.join(", ")),
        );
    }
    let error = SyntaxError::new(range, format!("unknown instruction `{name}`"));
    suggest_nearest(
        error,
        &name,
        arch.mnemonics().filter(|known| !Candidates::is_dual_half(known.as_bytes())),
    )
}

/// `pair` is the two mnemonics of a dual instruction around `::`.
#[cold]
pub(super) fn create_unknown_pair_error(
    pair: &[u8],
    arch: Arch,
    first_range: Range<usize>,
    second_range: Range<usize>,
) -> Box<SyntaxError> {
    let pair = String::from_utf8_lossy(pair);
    let (first, second) = pair.split_once("::").unwrap_or((&pair, ""));
    let pairs = || arch.mnemonics().filter_map(|known| known.split_once("::"));
    if pairs().all(|known| known.0 != first) {
        let error = SyntaxError::new(
            first_range,
            format!("`{first}` cannot start a dual instruction on {}", arch.name()),
        );
        return suggest_nearest(error, first, pairs().map(|known| known.0));
    }
    let error =
        SyntaxError::new(second_range, format!("`{second}` cannot follow `{first}` on {}", arch.name()));
    suggest_nearest(error, second, pairs().filter(|known| known.0 == first).map(|known| known.1))
}

fn suggest_nearest(
    error: Box<SyntaxError>,
    name: &str,
    known: impl Iterator<Item = &'static str>,
) -> Box<SyntaxError> {
    let suffix = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"]
        .into_iter()
        .find(|suffix| name.ends_with(suffix))
        .unwrap_or_default();
    let base_mnemonic = &name[..name.len() - suffix.len()];
    match find_nearest(
        base_mnemonic,
        known.filter(|known| known.bytes().next() == base_mnemonic.bytes().next()),
    ) {
        Some(nearest) => error.with_help(format!("did you mean `{nearest}{suffix}`?")),
        None => error,
    }
}
