//! Works out an opcode's modifiers from what flipping each bit does to its text.

use std::collections::BTreeMap;

use super::dump::{Flip, LlvmOpcode};
use super::table::{Form, Modifier};
use super::text::Text;

const LISTS: [&str; 5] = ["op_sel", "op_sel_hi", "neg_lo", "neg_hi", "neg"];

/// In the order in which LLVM prints them.
pub(super) fn learn(opcode: &LlvmOpcode, form: &Form) -> Vec<Modifier> {
    let mut found: BTreeMap<&str, Vec<&Flip>> = BTreeMap::new();
    for flip in flips(opcode) {
        for name in changed_names(&opcode.text, &flip.text) {
            found.entry(name).or_default().push(flip);
        }
    }
    let mut modifiers: Vec<_> = found.iter().filter_map(|(name, flips)| field(name, flips)).collect();
    for (name, _) in &opcode.text.modifiers {
        if !found.contains_key(name) && *name != "quad_perm" {
            modifiers.push(Modifier { required: true, ..Modifier::at(name, 0, 0) });
        }
    }
    modifiers.extend(positional_offset(opcode, form));
    complete(opcode, form, &mut modifiers);
    let crowded = Text::parse(opcode.crowded);
    let order: Vec<_> = crowded.modifiers.iter().map(|modifier| own_name(modifier.0)).collect();
    modifiers.sort_by_key(|modifier| {
        let place = |name: &str| order.iter().position(|other| *other == name);
        match modifier.name.as_str() {
            "dpp" => place("row_mask").map(|place| 2 * place),
            "dpp8_fi" => None,
            "swizzle" => Some(0),
            name => place(name).map(|place| 2 * place + 1),
        }
        .unwrap_or(if modifier.name == "offset" { 0 } else { usize::MAX })
    });
    modifiers
}

/// The flips that keep our opcode.
pub(super) fn flips<'a>(opcode: &'a LlvmOpcode) -> impl Iterator<Item = &'a Flip<'a>> {
    let formats = ["matrix_a_fmt", "matrix_b_fmt", "cbsz", "blgp"];
    opcode.flips.iter().filter(move |flip| {
        flip.opcode == opcode.name
            || opcode.has_matrix_formats()
                && flip.text.mnemonic == opcode.text.mnemonic
                && formats.iter().any(|name| flip.text.modifier(name).is_some())
    })
}

fn changed_names<'a>(base: &Text<'a>, flipped: &Text<'a>) -> Vec<&'a str> {
    let both = base.modifiers.iter().chain(&flipped.modifiers);
    let mut names: Vec<_> = both
        .filter(|(name, _)| base.modifier(name) != flipped.modifier(name))
        .map(|(name, _)| *name)
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn own_name(printed: &str) -> &str {
    if printed == "mul" { "omod" } else { printed }
}

fn field(name: &str, flips: &[&Flip]) -> Option<Modifier> {
    let mut modifier = Modifier::at(own_name(name), 0, 0);
    if name == "quad_perm" || name.starts_with("row_") && name != "row_mask" {
        return None;
    } else if LISTS.contains(&name) {
        for flip in flips {
            let elements: Vec<_> = flip.text.modifier(name)?.trim_matches(['[', ']']).split(',').collect();
            modifier.bits.resize(elements.len(), None);
            modifier.bits[elements.iter().position(|element| *element == "1")?] = Some(flip.bit);
        }
    } else {
        let mut flips = flips.to_vec();
        flips.sort_by_key(|flip| flip.changes.iter().rev().map(|change| change.1).find(|&bits| bits != 0));
        modifier.bits = flips.iter().map(|flip| Some(flip.bit)).collect();
        modifier.signed = flips.last()?.text.modifier(name).is_some_and(|value| value.starts_with('-'));
    }
    Some(modifier)
}

/// A scalar load's offset stands among its operands, but is the same field as `offset:`.
fn positional_offset(opcode: &LlvmOpcode, form: &Form) -> Option<Modifier> {
    let place = form.operands.iter().position(|operand| operand.kind == "offset")?;
    let changes = |flip: &&Flip| flip.text.operands.get(place) != opcode.text.operands.get(place);
    let flips: Vec<_> = opcode.own_flips().filter(changes).collect();
    let signed = flips.last()?.text.operands[place].starts_with('-');
    Some(Modifier { signed, ..Modifier::at("offset", flips[0].bit, flips.len() as u8) })
}

/// Adds what single flips cannot show.
fn complete(opcode: &LlvmOpcode, form: &Form, modifiers: &mut Vec<Modifier>) {
    let last_dword = form.bytes * 8 - 32;
    match form.variant {
        "dpp" | "e64-dpp" => {
            modifiers.push(Modifier { required: true, ..Modifier::at("dpp", last_dword + 8, 9) })
        }
        "dpp8" | "e64-dpp8" => modifiers.push(Modifier::at("dpp8_fi", last_dword - 32, 2)),
        // A few atomics have a second opcode in LLVM for this bit.
        _ if form.family == "flat"
            && form.bytes == 8
            && modifiers.iter().all(|modifier| modifier.name != "sc1") =>
        {
            modifiers.push(Modifier::at("sc1", 25, 1));
        }
        _ => {}
    }
    for modifier in modifiers {
        match modifier.name.as_str() {
            "dpp8" => *modifier = Modifier { required: true, ..Modifier::at("dpp8", last_dword + 8, 24) },
            "offset" if opcode.text.mnemonic == "ds_swizzle_b32" => modifier.name = "swizzle".to_owned(),
            // The lowest bit picks between the opcodes that return a value and that do not.
            "th" if opcode.text.mnemonic.contains("_atomic_") && modifier.bits.len() == 2 => {
                modifier.bits.insert(0, modifier.bits[0].map(|bit| bit - 1));
                modifier.required = opcode.results > 0;
            }
            "offset" if form.family == "smem" => modifier.required = opcode.text.modifier("offset").is_some(),
            _ => {}
        }
    }
}

/// What the assembler encodes when the text leaves a modifier out.
pub(super) fn default_value(opcode: &LlvmOpcode, modifier: &Modifier) -> u32 {
    match modifier.name.as_str() {
        "op_sel_hi" if opcode.text.modifier("op_sel_hi").is_some() && !opcode.has_matrix_formats() => {
            u32::MAX
        }
        "row_mask" | "bank_mask" => 0xf,
        "dst_sel" | "src0_sel" | "src1_sel" => 6,
        "dst_unused" => 2,
        "format" | "dpp8_fi" => 1,
        "th" => u32::from(modifier.required),
        _ => 0,
    }
}

/// Drops the bits that LLVM's disassembler prints but its assembler rejects.
pub(super) fn drop_rejected(form: &mut Form, rejected: u128) {
    for operand in &mut form.operands {
        operand.bits.retain(|job, bit| !["neg", "abs", "sext"].contains(job) || rejected >> *bit & 1 == 0);
    }
    let is_rejected = |bit: &Option<u8>| bit.is_none_or(|bit| rejected >> bit & 1 == 1);
    form.modifiers.retain(|modifier| modifier.required || !modifier.bits.iter().all(is_rejected));
    for modifier in &mut form.modifiers {
        if LISTS.contains(&modifier.name.as_str()) {
            modifier.bits.iter_mut().filter(|bit| is_rejected(bit)).for_each(|bit| *bit = None);
        }
        while modifier.name == "offset" && modifier.bits.pop_if(|bit| is_rejected(bit)).is_some() {
            modifier.signed = false;
        }
    }
}
