//! Ties an output to the command-line symbols that its input was read with. Passes and the proof see only the
//! branches of conditional assembly that were taken, so any other choice would assemble unverified code.

use memchr::memmem;
use rustc_hash::FxHashSet;
use wavesmith_ir::{ExternalSymbol, Source};

use super::write_symbol_name;

/// Ends the first line of a guard, by which a later run recognizes it.
const GUARD_COMMENT: &[u8] = b" ; guard: the code below is valid for one setting of this symbol";

/// The lines that give each `--defsym` symbol that `source` names its value, and that make another value an error.
/// With `is_changed`, also those that make it an error to define a symbol that a condition found undefined.
pub(super) fn generate_guards(source: &Source, is_changed: bool, line_break: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    if source.external_symbols.is_empty() {
        return out;
    }
    let guarded_names = FxHashSet::from_iter(
        memmem::find_iter(source.main(), GUARD_COMMENT)
            .filter_map(|end| source.main()[..end].rsplit(|&byte| byte == b' ').next()),
    );
    for (name, &state) in &source.external_symbols {
        let is_used = || source.buffers().iter().any(|text| memmem::find(text, name).is_some());
        let mut spelling = Vec::new();
        write_symbol_name(name, &mut spelling);
        if guarded_names.contains(&spelling[..]) {
            continue;
        }
        let (symbol, name_in_message) = (String::from_utf8_lossy(&spelling), name.escape_ascii());
        let (test, body) = match state {
            ExternalSymbol::Defined(value) if is_used() => (
                ".ifndef",
                format!(
                    ".set {symbol}, {value}\n.elseif {symbol} != {value}\n\
                     .error \"this file was generated with --defsym {name_in_message}={value}\""
                ),
            ),
            ExternalSymbol::Undefined if is_changed => {
                (".ifdef", format!(".error \"this file was generated with {name_in_message} undefined\""))
            }
            _ => continue,
        };
        out.extend([test.as_bytes(), b" ", &spelling, GUARD_COMMENT, line_break].concat());
        out.extend(body.lines().chain([".endif"]).flat_map(|line| [line.as_bytes(), line_break].concat()));
    }
    out
}
