//! Finds the other names that LLVM's assembler takes for a target's instructions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::dump::Dump;
use super::llvm::{self, Processor, Verdict};

/// Names that no generation prints, so that LLVM's tables do not suggest them.
const UNPRINTED: &str = include_str!("alias_candidates.txt");

pub(super) fn find(dump: &Dump, processor: Processor) -> Result<BTreeMap<String, String>> {
    let own: BTreeSet<_> = dump.opcodes.iter().map(|opcode| stem(opcode.text.mnemonic)).collect();
    let candidates = dump.mnemonics.iter().copied().chain(UNPRINTED.split_whitespace()).map(stem);
    let candidates: BTreeSet<_> = candidates.filter(|name| name.contains('_') || *name == "exp").collect();
    let candidates: Vec<_> = candidates.difference(&own).copied().collect();
    let is_known = |verdict: &Verdict| match verdict {
        Verdict::Rejected(message) => message.contains("operand") || message.contains("expected"),
        Verdict::Encoded { .. } => true,
    };
    let known = candidates
        .iter()
        .zip(llvm::assemble(processor, &candidates)?)
        .filter(|(_, verdict)| is_known(verdict));

    let singles = dump.opcodes.iter().map(|opcode| &opcode.text).filter(|text| text.second.is_none());
    let mut operand_lists: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for text in singles.filter(|text| {
        !text.whole.contains("/*") && !text.whole.contains("dpp8") && !text.whole.contains("row_mask")
    }) {
        operand_lists.entry(kind(text.mnemonic)).or_default().insert(&text.whole[text.mnemonic.len()..]);
    }
    let mut lines = Vec::new();
    for (name, _) in known {
        let lists = operand_lists.get(kind(name)).into_iter().flatten();
        lines.extend(lists.map(|operands| format!("{name} {operands}")));
        if name.starts_with("v_dual") {
            lines.push(format!("{name} v0, v0, v0 :: v_dual_mov_b32 v1, v1"));
        }
    }
    let mut aliases = BTreeMap::new();
    for (line, verdict) in lines.iter().zip(llvm::assemble(processor, &lines)?) {
        if let Verdict::Encoded { text, .. } = verdict {
            let first_word = |text: &str| stem(text.split(' ').next().unwrap_or_default()).to_owned();
            aliases.entry(first_word(line)).or_insert(first_word(&text));
        }
    }
    aliases.retain(|alias, name| alias != name);
    Ok(aliases)
}

/// An alias and its instruction start alike.
fn kind(mnemonic: &str) -> &str {
    mnemonic.get(..2).unwrap_or(mnemonic)
}

fn stem(mnemonic: &str) -> &str {
    ["_dpp", "_sdwa", "_e64", "_e32"]
        .iter()
        .fold(mnemonic, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
}
