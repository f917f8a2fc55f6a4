//! Turns LLVM's opcodes into rows.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::dump::{Dump, LlvmOpcode};
use super::family::Family;
use super::llvm::{self, Processor};
use super::operands::Learner;
use super::table::{Form, Row};
use super::{Generation, graphics, modifiers};

pub(super) fn learn(dump: &Dump, processor: Processor, generation: &Generation) -> Result<Vec<Row>> {
    let mut graphics_seen = BTreeSet::new();
    let is_selected = |opcode: &&LlvmOpcode| {
        // The disassembler also takes a few encodings of older generations.
        let is_alu = Family::of(opcode.word, generation.families).is_some_and(Family::is_alu);
        let is_meaningless = opcode.name.contains("_STORE_") && opcode.name.contains("_TFE_");
        !is_counterpart(opcode.name)
            && !is_meaningless
            && opcode.text.modifier("sc1").is_none()
            && (is_alu || !opcode.text.mnemonic.starts_with("v_"))
    };
    let mut opcodes: Vec<_> = dump.opcodes.iter().filter(is_selected).collect();
    opcodes.retain(|opcode| {
        !graphics::is_graphics(opcode.text.mnemonic) || graphics_seen.insert(opcode.text.mnemonic)
    });
    let rejected = rejected_bits(&opcodes, processor)?;
    let rows = opcodes.iter().zip(rejected).map(|(opcode, rejected)| {
        row(opcode, dump, generation, rejected)
            .with_context(|| format!("{}: {}", opcode.name, opcode.text.whole))
    });
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    learn_whole_spellings(&opcodes, processor, &mut rows)?;
    rows.extend(rows.iter().filter_map(graphics::returning_atomic).collect::<Vec<_>>());
    Ok(rows)
}

/// One row serves both spellings of 16-bit registers, every pair of matrix formats, and any value in a buffer
/// instruction's unused format field.
fn is_counterpart(name: &str) -> bool {
    name.contains("fake16")
        || name.ends_with("_format")
        || name.contains("F8F6F4") && !name.contains("_f8_f8")
}

/// For each opcode, the modifier bits whose text the assembler does not take back to the same bit.
fn rejected_bits(opcodes: &[&LlvmOpcode], processor: Processor) -> Result<Vec<u128>> {
    let mut lines = Vec::new();
    let mut origins = Vec::new();
    for (index, opcode) in opcodes.iter().enumerate() {
        let flips = opcode.own_flips().filter(|flip| flip.changes.iter().any(|change| change.1 != 0));
        let flips = flips
            .filter(|flip| !flip.text.whole.contains("quad_perm") || flip.text.whole.contains("[0,0,0,0]"));
        for (bit, text) in
            std::iter::once((None, &opcode.text)).chain(flips.map(|flip| (Some(flip.bit), &flip.text)))
        {
            lines.push(text.whole);
            origins.push((index, bit));
        }
    }
    let mut rejected = vec![0; opcodes.len()];
    let mut plain = None;
    let verdicts = llvm::assemble(processor, &lines)?;
    for (verdict, (index, bit)) in verdicts.iter().zip(origins) {
        match bit {
            None => plain = verdict.bytes(),
            Some(bit) if plain.is_some() && (verdict.bytes().is_none() || verdict.bytes() == plain) => {
                rejected[index] |= 1 << bit;
            }
            Some(_) => {}
        }
    }
    Ok(rejected)
}

/// Asks which 16-bit operands may be written as whole registers, and whether `op_sel` then picks their half.
fn learn_whole_spellings(opcodes: &[&LlvmOpcode], processor: Processor, rows: &mut [Row]) -> Result<()> {
    let mut asked: Vec<_> =
        opcodes.iter().zip(rows).filter(|(opcode, _)| opcode.text.whole.contains(".l")).collect();
    let lines = asked.iter().flat_map(|(opcode, _)| {
        let selected = opcode
            .own_flips()
            .find(|flip| flip.text.whole.contains(".h") && flip.text.modifier("op_sel").is_some());
        [opcode.text.whole, selected.map_or("?", |flip| flip.text.whole)]
            .map(|line| line.replace(".l", "").replace(".h", ""))
    });
    let features = processor.features.replace("+real-true16", "-real-true16");
    let verdicts =
        llvm::assemble(Processor { features: &features, ..processor }, &lines.collect::<Vec<_>>())?;
    for ((_, row), [whole, selected]) in asked.iter_mut().zip(verdicts.as_chunks().0) {
        for operand in row.form.operands.iter_mut().filter(|operand| operand.takes.contains(&"half")) {
            operand.takes.extend(whole.bytes().map(|_| "whole"));
            operand.takes.extend(selected.bytes().map(|_| "op-sel"));
        }
    }
    Ok(())
}

fn row(opcode: &LlvmOpcode, dump: &Dump, generation: &Generation, rejected: u128) -> Result<Row> {
    let family =
        Family::of(opcode.word, generation.families).context("no encoding family has this prefix")?;
    let mut form = outline(opcode, family);
    let mut word = opcode.word & u128::MAX >> (128 - 8 * u32::from(form.bytes));
    if graphics::is_graphics(opcode.text.mnemonic) {
        graphics::describe(opcode, &mut form);
        word &= form.fixed;
    } else {
        let takes_literal = form.bytes == 4
            || generation.has_wide_literals && form.bytes == 8 && !form.variant.contains("dpp");
        form.operands = Learner { opcode, family, classes: &dump.classes, takes_literal }.operands()?;
        form.modifiers = modifiers::learn(opcode, &form);
        word = form.modifiers.iter().fold(word, |word, modifier| {
            word & !modifier.mask() | modifier.spread(modifiers::default_value(opcode, modifier))
        });
        let operand_bits = form.operands.iter().fold(0, |mask, operand| mask | operand.mask());
        word &= !operand_bits;
        form.fixed = (form.fixed | variant_bits(opcode)) & !operand_bits;
        for modifier in form.modifiers.iter().filter(|modifier| modifier.name != "th") {
            form.fixed &= !modifier.mask();
        }
        modifiers::drop_rejected(&mut form, rejected);
        adjust_operands(opcode, generation, &mut form);
    }
    let name = match opcode.text.second {
        Some((second, _)) => format!("{}::{second}", opcode.text.mnemonic),
        None => opcode.text.mnemonic.to_owned(),
    };
    let (reads, writes) = (implicit(opcode.reads, &form, false), implicit(opcode.writes, &form, true));
    Ok(Row { name, word, latency: opcode.latency, busy: opcode.busy.max(1), reads, writes, wave: None, form })
}

/// The form without its operands and modifiers.
fn outline(opcode: &LlvmOpcode, family: &Family) -> Form {
    let is_long = matches!(family.name, "vop3" | "vop3p");
    let has = |name| opcode.text.modifier(name).is_some();
    let variant = match (is_long, family.name.starts_with("vop") && family.bytes == 4) {
        (true, _) if has("row_mask") => "e64-dpp",
        (true, _) if has("dpp8") => "e64-dpp8",
        (true, _) => "e64",
        (_, true) if has("row_mask") => "dpp",
        (_, true) if has("dpp8") => "dpp8",
        (_, true) if opcode.name.contains("_sdwa") => "sdwa",
        (_, true) => "e32",
        _ => "only",
    };
    let (mut bytes, mut fixed) = (family.bytes, family.opcode_bits());
    if variant.contains("dpp") || variant == "sdwa" {
        bytes += 4;
        fixed |= 0x1ff << if is_long { 32 } else { 0 };
    } else if is_long && opcode.word >> 64 != 0 {
        // A scaled matrix instruction is two instructions in one.
        bytes += 8;
        fixed |= fixed << 64;
    }
    Form { family: family.name, variant, bytes, fixed, operands: Vec::new(), modifiers: Vec::new() }
}

/// The bits that choose between opcodes of one mnemonic, such as `offen`.
fn variant_bits(opcode: &LlvmOpcode) -> u128 {
    let is_sibling = |name: &str| name != opcode.name && !is_counterpart(name);
    let flips = opcode
        .flips
        .iter()
        .filter(|flip| is_sibling(flip.opcode) && flip.text.mnemonic == opcode.text.mnemonic);
    // An MFMA has opcodes with VGPR and with AGPR results, distinguished by bit 15 of its last two dwords.
    let picks_file = opcode.name.starts_with("V_MFMA") && !opcode.name.contains("LD_SCALE");
    flips.fold(
        if picks_file { 1 << 15 << if opcode.word >> 64 == 0 { 0 } else { 64 } } else { 0 },
        |mask, flip| mask | 1 << flip.bit,
    )
}

fn adjust_operands(opcode: &LlvmOpcode, generation: &Generation, form: &mut Form) {
    let may_skip_lanes =
        form.variant.contains("dpp") || form.modifiers.iter().any(|modifier| modifier.name == "tfe");
    let is_ray = opcode.text.mnemonic.contains("image_bvh");
    for operand in &mut form.operands {
        let is_vector = operand.takes.contains(&"vgpr") || operand.takes.contains(&"agpr");
        let is_partial = operand.takes.contains(&"half");
        if operand.mode == "write" && is_vector && (is_partial || may_skip_lanes || form.variant == "sdwa") {
            operand.mode = "merge";
        }
        if opcode.has_matrix_formats() && matches!(operand.role, "src0" | "src1") {
            operand.count = 0;
        }
        if is_ray && is_vector && operand.role == "address" {
            operand.kind = "image-address";
        }
        if generation.aligns_tuples
            && !["tr6_b96", "b96_tr_b6"].iter().any(|end| opcode.text.mnemonic.ends_with(end))
        {
            operand.takes.retain(|&what| what != "odd");
        }
        if generation.aligns_tuples && opcode.text.mnemonic.starts_with("ds_gws") {
            operand.takes.push("even");
        }
        if !generation.splats_constants && operand.value == "splat-f16" {
            operand.value = "packed-f16";
        }
        if !generation.has_null {
            operand.takes.retain(|&what| what != "null");
        }
    }
}

/// LLVM's implicit operands, without a VCC that the text names.
fn implicit(list: &str, form: &Form, written: bool) -> Vec<&'static str> {
    let names_vcc =
        form.operands.iter().any(|operand| operand.kind == "vcc" && (operand.mode != "read") == written);
    let states = list.split_whitespace().filter_map(|name| match name {
        "EXEC" => Some("exec"),
        "VCC" if !names_vcc && form.family != "vopd3" => Some("vcc"),
        "SCC" => Some("scc"),
        "M0" => Some("m0"),
        "MODE" => Some("mode"),
        _ => None,
    });
    states.collect::<BTreeSet<_>>().into_iter().collect()
}
