//! Applies `data/properties.txt`, whose header describes its format, to the rows.

use std::collections::{BTreeMap, BTreeSet};

use crate::table::{Row, Tables};

/// For each property of a row, its values in the order in which lines gave them.
#[derive(Clone, Default)]
pub(crate) struct Properties<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Properties<'a> {
    pub(crate) fn all(&self, property: &str) -> &[&'a str] {
        self.0.get(property).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn last(&self, property: &str) -> Option<&'a str> {
        self.all(property).last().copied()
    }
}

struct Rule<'a> {
    property: &'a str,
    values: Vec<&'a str>,
    /// Whether it excludes, and the terms that must all match.
    patterns: Vec<(bool, Vec<&'a str>)>,
}

/// Properties that hold one value, so that a later line replaces an earlier one.
const SINGLE: [&str; 6] = ["control", "sync", "memory", "clause", "waits", "result"];
/// Properties whose values are no tags, as their names have other uses.
const UNTAGGED: [&str; 7] = ["reads", "writes", "merges", "space", "clause", "tuned-latency", "co-issue"];

/// `reviewed` is the text of the allow-list of mnemonics.
pub(crate) fn assign<'a>(text: &'a str, reviewed: &str, tables: &Tables<'a>) -> Vec<Properties<'a>> {
    let rules = parse(text);
    let reviewed: BTreeSet<&str> =
        reviewed.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let mut unused: BTreeSet<_> =
        rules.iter().flat_map(|rule| &rule.patterns).map(|pattern| &pattern.1).collect();
    let rows = tables.rows.iter().map(|row| {
        let mut properties =
            Properties([("reads", row.reads.clone()), ("writes", row.writes.clone())].into());
        let (mut tags, stem) = (own_tags(row, tables), row.stem());
        tags.extend(stem.split("::").all(|half| reviewed.contains(half)).then_some("reviewed"));
        for rule in &rules {
            let (mut included, mut excluded) = (false, false);
            for (excludes, terms) in &rule.patterns {
                if terms.iter().all(|term| {
                    term.strip_prefix('@')
                        .map_or_else(|| glob(term.as_bytes(), stem.as_bytes()), |tag| tags.contains(&tag))
                }) {
                    unused.remove(terms);
                    *if *excludes { &mut excluded } else { &mut included } = true;
                }
            }
            if included && !excluded {
                apply(rule, &mut properties, &mut tags);
            }
        }
        properties
    });
    let rows = rows.collect();
    assert!(unused.is_empty(), "properties.txt: these patterns match nothing: {unused:?}");
    rows
}

fn apply<'a>(rule: &Rule<'a>, properties: &mut Properties<'a>, tags: &mut Vec<&'a str>) {
    if let Some(property) = rule.property.strip_prefix("never-") {
        properties.0.entry(property).or_default().retain(|value| !rule.values.contains(value));
        return;
    }
    let values = properties.0.entry(rule.property).or_default();
    if !UNTAGGED.contains(&rule.property) {
        if SINGLE.contains(&rule.property) {
            tags.retain(|tag| !values.contains(tag));
        }
        tags.extend(&rule.values);
    }
    values.extend(&rule.values);
}

fn own_tags<'a>(row: &Row<'a>, tables: &Tables<'a>) -> Vec<&'a str> {
    let form = &tables.forms[row.form];
    let mut tags = vec![crate::TARGETS[row.target], form.family, form.variant];
    tags.extend(form.modifiers.iter().filter_map(|modifier| Some(modifier.split_once('!')?.0)));
    tags.extend(form.operands.iter().any(|operand| operand[1] == "result").then_some("returns"));
    tags
}

fn parse(text: &str) -> Vec<Rule<'_>> {
    let mut rules: Vec<Rule> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let patterns = match line.split_once(':') {
            Some((head, patterns)) => {
                let mut words = head.split(' ');
                let property = words.next().expect("a property");
                rules.push(Rule { property, values: words.collect(), patterns: Vec::new() });
                patterns
            }
            None => line,
        };
        let patterns = patterns.split_whitespace();
        let patterns = patterns
            .map(|pattern| (pattern.starts_with('!'), pattern.trim_start_matches('!').split('&').collect()));
        rules.last_mut().expect("a line to continue").patterns.extend(patterns);
    }
    rules
}

fn glob(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*'], _) => true,
        ([b'*', rest @ ..], _) => {
            (0..name.len()).any(|skip| name[skip] == rest[0] && glob(rest, &name[skip..]))
        }
        ([expected, rest @ ..], [found, others @ ..]) => {
            (expected == found || *expected == b'?') && glob(rest, others)
        }
        (_, []) => false,
    }
}
