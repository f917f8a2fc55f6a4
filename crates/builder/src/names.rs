//! From a class's name to mnemonics: by the rows of `classes.txt`, or else as the mnemonic in CamelCase.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Arch, Candidates};

/// One row of `classes.txt`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    class: &'static str,
    /// Without its `@`; empty for a class that writes one instruction with its operands.
    pub(crate) kind: &'static str,
    pub(crate) mnemonics: &'static str,
    /// Empty where they follow from the opcode.
    pub(crate) parameters: &'static str,
}

/// The row of a class, and the mnemonics that it may be written as, best first.
pub(crate) fn resolve_class(class: &str) -> Option<(Row, Vec<&'static str>)> {
    let name = normalize_name(class);
    let by_row = |row: Row| {
        let captures = match_pattern(&normalize_name(row.class), &name)?;
        let filled = |pattern: &str| {
            let numbered = ["$1", "$2"].into_iter().zip(&captures);
            numbered.fold(normalize_name(pattern), |text, (placeholder, capture)| {
                text.replace(placeholder, capture)
            })
        };
        let found = row.mnemonics.split('|').filter_map(|pattern| MNEMONICS.get(&filled(pattern)));
        let mnemonics: Vec<_> = found.copied().collect();
        let names_no_opcode = !row.kind.is_empty() && captures.is_empty();
        (names_no_opcode || !mnemonics.is_empty()).then_some((row, mnemonics))
    };
    if !class.starts_with(char::is_uppercase) {
        return None;
    }
    iter_rows().find_map(by_row).or_else(|| Some((Row::default(), vec![*MNEMONICS.get(&name)?])))
}

/// One spelling of each class, sorted. Rows with wildcards are omitted.
pub fn list_class_names() -> Vec<String> {
    let mut by_key: FxHashMap<String, String> =
        iter_mnemonics().map(|name| (normalize_name(name), to_camel_case(name))).collect();
    by_key.extend(
        iter_rows()
            .filter(|row| !row.class.contains('*'))
            .map(|row| (normalize_name(row.class), row.class.to_owned())),
    );
    let mut names: Vec<String> = by_key.into_values().collect();
    names.sort();
    names
}

static MNEMONICS: LazyLock<FxHashMap<String, &'static str>> =
    LazyLock::new(|| iter_mnemonics().map(|mnemonic| (normalize_name(mnemonic), mnemonic)).collect());

/// Dual instructions are left to the scheduler.
fn iter_mnemonics() -> impl Iterator<Item = &'static str> {
    Arch::ALL.into_iter().flat_map(Arch::mnemonics).filter(|name| !Candidates::is_dual_half(name.as_bytes()))
}

fn iter_rows() -> impl Iterator<Item = Row> {
    let token = |text: &'static str| text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    let lines = include_str!("classes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(move |line| {
        let (class, rest) = token(line);
        let (kind, rest) = rest.trim().strip_prefix('@').map_or(("", rest), token);
        let (mnemonics, parameters) = token(rest);
        Row { class, kind, mnemonics, parameters }
    })
}

/// The lookup key that a class and its mnemonic share: lowercase, without underscores.
fn normalize_name(name: &str) -> String {
    name.chars()
        .filter(|&character| character != '_')
        .map(|character| character.to_ascii_lowercase())
        .collect()
}

/// The text that each `*` of `pattern` captures, if `text` matches.
fn match_pattern<'a>(pattern: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let Some((prefix, pattern)) = pattern.split_once('*') else { return (pattern == text).then(Vec::new) };
    let text = text.strip_prefix(prefix)?;
    (1..=text.len()).find_map(|length| {
        let (capture, rest) = text.split_at_checked(length)?;
        Some([vec![capture], match_pattern(pattern, rest)?].concat())
    })
}

fn to_camel_case(mnemonic: &str) -> String {
    let capitalized = |token: &str| match token {
        "ds" => "DS".to_owned(),
        _ => token[..1].to_uppercase() + &token[1..],
    };
    mnemonic.split('_').map(capitalized).collect()
}
