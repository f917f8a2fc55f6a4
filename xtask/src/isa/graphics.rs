//! The forms of image and export instructions. Their modifiers decide how many registers they name, for which
//! LLVM has an opcode each, so their layouts are written out here.

use super::dump::LlvmOpcode;
use super::operands::plain;
use super::table::{Form, Modifier, Operand, Row};

/// The lowest bit of `th`.
const RETURNS: u128 = 1 << 52;

/// Ray intersections have fixed operands and are learnt like any other instruction.
pub(super) fn is_graphics(mnemonic: &str) -> bool {
    mnemonic == "export" || mnemonic.starts_with("image_") && !mnemonic.contains("bvh")
}

pub(super) fn describe(opcode: &LlvmOpcode, form: &mut Form) {
    if form.family == "export" { export(form) } else { image(opcode.text.mnemonic, form) }
}

/// The variant of an image atomic that returns the old value.
pub(super) fn returning_atomic(row: &Row) -> Option<Row> {
    let mut counterpart = row.name.starts_with("image_atomic").then(|| row.clone())?;
    counterpart.word |= RETURNS;
    (counterpart.form.operands[0].role, counterpart.form.operands[0].mode) = ("result", "read-write");
    counterpart
        .form
        .modifiers
        .iter_mut()
        .filter(|modifier| modifier.name == "th")
        .for_each(|hint| hint.required = true);
    Some(counterpart)
}

fn vector(kind: &'static str, role: &'static str, position: u8, count: u8) -> Operand {
    Operand { kind, role, count, takes: vec!["vgpr", "odd"], coding: "vector", position, width: 8, ..plain() }
}

fn export(form: &mut Form) {
    let target = Operand {
        kind: "export-target",
        role: "address",
        coding: "number",
        position: 4,
        width: 6,
        ..plain()
    };
    let sources = (0..4).map(|index| Operand {
        bits: [("flag", index)].into(),
        coding: "enabled",
        ..vector("register", "data", 32 + 8 * index, 1)
    });
    form.operands = std::iter::once(target).chain(sources).collect();
    form.modifiers = vec![Modifier::at("done", 11, 1), Modifier::at("row_en", 13, 1)];
}

fn image(mnemonic: &str, form: &mut Form) {
    let is_sample = form.family == "sample";
    let is_atomic = mnemonic.starts_with("image_atomic");
    let (role, mode) =
        if is_atomic || mnemonic.starts_with("image_store") { ("data", "read") } else { ("result", "merge") };
    if is_atomic {
        form.fixed |= RETURNS;
    }
    let descriptor = |position, count| Operand {
        role: "address",
        count,
        takes: vec!["sgpr"],
        coding: "source",
        position,
        width: 7,
        ..plain()
    };
    let addresses = &[64, 72, 80, 88, 56][..if is_sample { 4 } else { 5 }];
    form.operands = vec![Operand { mode, ..vector("register", role, 32, 0) }];
    form.operands.extend(addresses.iter().map(|&position| vector("image-address", "address", position, 0)));
    form.operands.push(descriptor(41, 8));
    let has_sampler = is_sample && mnemonic != "image_msaa_load";
    form.operands.extend(has_sampler.then(|| descriptor(55, 4)));
    let has_d16 = !["atomic", "pck", "get_"].iter().any(|part| mnemonic.contains(part));
    let fields = [
        ("dmask", 22, 4, true),
        ("dim", 0, 3, true),
        ("unorm", 13, 1, is_sample),
        ("th", 52, 3, true),
        ("scope", 50, 2, true),
        ("r128", 4, 1, true),
        ("a16", 6, 1, true),
        ("tfe", if is_sample { 3 } else { 55 }, 1, true),
        ("lwe", 40, 1, is_sample),
        ("d16", 5, 1, has_d16),
    ];
    let present = fields.into_iter().filter(|field| field.3);
    form.modifiers = present
        .map(|(name, position, width, _)| Modifier {
            required: name == "dim",
            ..Modifier::at(name, position, width)
        })
        .collect();
}
