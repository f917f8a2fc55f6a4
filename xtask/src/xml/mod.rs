//! `cargo xtask compare-xml`: the effects in our tables must cover those in AMD's machine-readable ISA.
//!
//! The passes and the proof share the tables, so only an outside reference can show an error in them. A table may
//! declare an extra read, which only restricts the optimizer. A missing read, and any difference in what is
//! overwritten, is a failure unless `exceptions.txt` gives the reason.

mod specification;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, ensure};
use wavesmith_isa::{
    Access, AccessMode, Arch, Control, Instruction, MemoryKind, Modifier, Opcode, Operand, OperandKind,
    OperandSpec, Role, Spaces, Target, Traits, Unit, Variant, WaveSize,
};

use crate::tools::Corpus;
use specification::{Encoding, Specification};

/// In pairs that share their encodings. LLVM accepts a few instructions that only the other XML of a pair has.
const SPECIFICATIONS: [(Arch, &str); 4] =
    [(Arch::Gfx942, "cdna3"), (Arch::Gfx950, "cdna4"), (Arch::Gfx1201, "rdna4"), (Arch::Gfx1250, "cdna5")];

/// Each implied operand's type, with a unit that stands for it.
const IMPLIED_REGISTERS: [(&[&str], Unit); 5] = [
    (&["OPR_SSRC_SPECIAL_SCC"], Unit::SCC),
    (&["OPR_SDST_EXEC", "OPR_EXEC"], Unit::EXEC_LO),
    (&["OPR_VCC"], Unit::VCC_LO),
    (&["OPR_SDST_M0"], Unit::M0),
    (&["OPR_FLAT_SCRATCH"], Unit(102)),
];

pub(crate) fn run_comparison(corpus: &Corpus) -> anyhow::Result<()> {
    let exceptions = parse_exceptions(include_str!("exceptions.txt"))?;
    let mut used_exceptions = BTreeSet::new();
    let mut failures = BTreeMap::<String, BTreeSet<&str>>::new();
    println!("| Target | Rows | Compared | With an exception | Opaque |\n|---|--:|--:|--:|--:|");
    let read_specification = |(_, name)| {
        Specification::read_file(&corpus.directory.join(format!("isa-xml/amdgpu_isa_{name}.xml.xz")))
    };
    let specifications =
        SPECIFICATIONS.into_iter().map(read_specification).collect::<anyhow::Result<Vec<_>>>()?;
    for (index, (arch, _)) in SPECIFICATIONS.into_iter().enumerate() {
        let sources = [&specifications[index], &specifications[index ^ 1]];
        let (opaque, reviewed): (Vec<_>, Vec<_>) =
            Opcode::all(arch).partition(|opcode| opcode.traits().contains(Traits::OPAQUE));
        let mut excepted_count = 0;
        for &opcode in &reviewed {
            let differences = compare_row(opcode, sources);
            excepted_count += usize::from(!differences.is_empty());
            for (mnemonic, difference) in differences {
                let applies = |&(kind, pattern): &(&str, &str)| {
                    kind == difference && matches_pattern(pattern, mnemonic)
                };
                match exceptions.iter().position(applies) {
                    Some(index) => used_exceptions.insert(index),
                    None => {
                        failures.entry(format!("{} {difference}", arch.name())).or_default().insert(mnemonic)
                    }
                };
            }
        }
        let (row_count, compared_count) = (opaque.len() + reviewed.len(), reviewed.len());
        println!(
            "| {} | {row_count} | {compared_count} | {excepted_count} | {} |",
            arch.name(),
            opaque.len()
        );
    }
    for (_, (kind, pattern)) in
        exceptions.iter().enumerate().filter(|(index, _)| !used_exceptions.contains(index))
    {
        failures.entry(format!("unused exception for {kind}")).or_default().insert(pattern);
    }
    let lines = failures
        .iter()
        .map(|(kind, mnemonics)| format!("{kind}: {}", Vec::from_iter(mnemonics.iter().copied()).join(" ")));
    ensure!(failures.is_empty(), "the tables differ from AMD's XML:\n{}", Vec::from_iter(lines).join("\n"));
    Ok(())
}

/// Each difference with one of its mnemonic patterns.
fn parse_exceptions(text: &str) -> anyhow::Result<Vec<(&str, &str)>> {
    let mut exceptions = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (difference, patterns) =
            line.split_once(':').with_context(|| format!("expected `:` in `{line}`"))?;
        exceptions.extend(patterns.split_whitespace().map(|pattern| (difference, pattern)));
    }
    Ok(exceptions)
}

fn matches_pattern(pattern: &str, mnemonic: &str) -> bool {
    match pattern.split_once('*') {
        Some((prefix, suffix)) => mnemonic.starts_with(prefix) && mnemonic.ends_with(suffix),
        None => mnemonic == pattern,
    }
}

/// Each difference, with the mnemonic that has it. A dual instruction has two.
fn compare_row<'a>(opcode: Opcode, sources: [&'a Specification; 2]) -> Vec<(&'static str, String)> {
    let wave = if opcode.exists_in(WaveSize::Wave32) {
        opcode.arch().subtarget().default_wave
    } else {
        WaveSize::Wave64
    };
    let (instruction, target) = (Instruction::example(opcode), Target { wave, ..Target::new(opcode.arch()) });
    let mut accesses = Vec::new();
    instruction.for_each_access(target, |access| accesses.push(access));
    let mut differences = Vec::new();
    for (half, mnemonic) in opcode.stem().split("::").enumerate() {
        // The XML of CDNA3 and CDNA4 has the older name of the fused instructions.
        let names = [mnemonic.to_owned(), mnemonic.replace("v_fma_mix", "v_mad_mix")];
        let find_entry =
            |source: &&'a Specification| names.iter().find_map(|name| source.instructions.get(name));
        let encodings = sources.iter().find_map(find_entry).into_iter().flatten();
        let candidates = encodings.filter(|encoding| is_encoding_of(encoding, opcode, half));
        // A mnemonic may have an encoding for each position of a literal, and one of them has every register.
        let closest = candidates
            .map(|encoding| compare_encoding(&instruction, &accesses, wave, encoding))
            .min_by_key(Vec::len);
        let found = closest.unwrap_or_else(|| vec!["not in the XML".to_owned()]);
        differences.extend(found.into_iter().map(|difference| (mnemonic, difference)));
    }
    differences
}

fn is_encoding_of(encoding: &Encoding, opcode: Opcode, half: usize) -> bool {
    let has = |part| encoding.name.contains(part);
    let has_literal = opcode.operands().iter().any(|spec| spec.kind == OperandKind::Literal);
    if opcode.second_half().is_some() {
        let is_long = !has_literal && Instruction::example(opcode).size() == 12;
        let has_result = |field: &str| {
            encoding
                .operands
                .iter()
                .any(|operand| operand.field.as_ref().is_some_and(|(name, _)| name == field))
        };
        return has("VOPD3") == is_long && has_result(["VDSTX", "VDSTY"][half]);
    }
    let variant = match (has("VOP3"), has("DPP8"), has("DPP"), has("SDWA")) {
        (true, true, ..) => Variant::E64Dpp8,
        (true, _, true, _) => Variant::E64Dpp,
        (true, ..) => Variant::E64,
        (_, true, ..) => Variant::Dpp8,
        (_, _, true, _) => Variant::Dpp,
        (.., true) => Variant::Sdwa,
        _ if has("VOP") => Variant::E32,
        _ => Variant::Only,
    };
    variant == opcode.variant() && (has_literal || !has("LITERAL") || opcode.stem().contains("imm32"))
}

fn compare_encoding(
    instruction: &Instruction,
    accesses: &[Access],
    wave: WaveSize,
    encoding: &Encoding,
) -> Vec<String> {
    let mut differences = compare_fields(instruction, wave, encoding);
    let is_implied = |kinds: &[&str], test: fn(&specification::Operand) -> bool| {
        encoding.operands.iter().any(|operand| kinds.contains(&&*operand.kind) && test(operand))
    };
    for (kinds, unit) in IMPLIED_REGISTERS {
        let has_access = |test: fn(&Access) -> bool| {
            accesses.iter().any(|access| access.units.overlaps(unit.alone()) && test(access))
        };
        let is_expected_write = is_implied(kinds, |operand| operand.is_output);
        if is_implied(kinds, |operand| operand.is_input) && !has_access(|access| access.mode.reads()) {
            differences.push(format!("does not read {unit}"));
        }
        if is_expected_write && !has_access(|access| access.mode.writes()) {
            differences.push(format!("does not write {unit}"));
        }
        if !is_expected_write
            && has_access(|access| access.role == Role::Implicit && access.mode == AccessMode::Write)
        {
            differences.push(format!("overwrites {unit}"));
        }
    }
    let (reads, writes) =
        instruction.memory().map_or_else(Default::default, |memory| (memory.reads, memory.writes));
    for (kind, name, spaces) in
        [("OPR_DSMEM", "LDS", Spaces::LDS), ("OPR_GPUMEM", "memory", Spaces::GLOBAL | Spaces::SCRATCH)]
    {
        if is_implied(&[kind], |operand| operand.is_input) && !(reads | writes).intersects(spaces) {
            differences.push(format!("does not read {name}"));
        }
        if is_implied(&[kind], |operand| operand.is_output) && !writes.intersects(spaces) {
            differences.push(format!("does not write {name}"));
        }
    }
    let transfers_control = encoding.is_branch || is_implied(&["OPR_PC"], |operand| operand.is_output);
    if transfers_control != (instruction.opcode.control() != Control::Continue) {
        differences.push("control flow".to_owned());
    }
    differences
}

/// Whether the field with these bits is encoded as `null`, which stands for an omitted operand.
fn holds_null(instruction: &Instruction, bits: &Range<u32>) -> bool {
    const NULL: u128 = 124;
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    let encoded = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
    encoded >> bits.start & ((1 << bits.len()) - 1) == NULL
}

/// Matches our register operands with the XML's by their fields in the encoding. The XML has one entry where we have a
/// row for each choice of modifiers, so a row may lack an optional address or result.
fn compare_fields(instruction: &Instruction, wave: WaveSize, encoding: &Encoding) -> Vec<String> {
    let specs = instruction.opcode.operands();
    let is_register = |kind: &str| ["GPR", "SRC", "SREG", "SDST"].iter().any(|part| kind.contains(part));
    let has_kind = |kind| specs.iter().any(|spec| spec.kind == kind);
    let omits_result = !specs.iter().any(|spec| spec.role == Role::Result)
        && instruction
            .memory()
            .is_some_and(|memory| matches!(memory.kind, MemoryKind::Atomic | MemoryKind::CopyToLds));
    let mut differences = Vec::new();
    for operand in encoding.operands.iter().filter(|operand| is_register(&operand.kind)) {
        let Some((field, bits)) = &operand.field else { continue };
        let (is_address, is_output) = (field.ends_with("ADDR"), operand.is_output && !omits_result);
        let get_last_bit = |spec: &OperandSpec| u32::from(spec.position + spec.width) - 1;
        let Some(index) = specs.iter().position(|spec| spec.width > 0 && bits.contains(&get_last_bit(spec)))
        else {
            let is_optional = is_address && has_kind(OperandKind::Off)
                || field.contains("ADDR") && holds_null(instruction, bits)
                || operand.is_output && !is_output && !operand.is_input
                || operand.is_lane_mask && has_kind(OperandKind::Vcc);
            differences.extend((!is_optional).then(|| format!("has no {field}")));
            continue;
        };
        let spec = &specs[index];
        if !matches!(instruction.operands[index], Operand::Reg(_) | Operand::Inline(_)) {
            continue;
        }
        if is_output != spec.mode.writes() {
            differences.push(format!("{} {field}", if is_output { "does not write" } else { "writes" }));
        }
        if operand.is_input && !spec.mode.reads() {
            differences.push(format!("does not read {field}"));
        }
        if is_output && operand.bit_count < 32 && spec.mode == AccessMode::Write {
            differences.push(format!("overwrites all of a partial {field}"));
        }
        let (count, full_count) = (u32::from(spec.count), operand.bit_count.div_ceil(32));
        // The XML describes the target's default wave size, and twice the lanes hold a matrix in half the registers.
        let is_halved = wave != instruction.opcode.arch().subtarget().default_wave
            && !instruction.opcode.exists_in(WaveSize::Wave32);
        let has_expected_size = match count {
            0 => true,
            _ if operand.is_lane_mask => count == u32::from(wave.mask_words()),
            _ if is_address => count <= full_count,
            _ if is_halved => count == full_count.div_ceil(2) || count == full_count,
            _ => count == full_count + u32::from(is_output && instruction.modifier(Modifier::Tfe) == Some(1)),
        };
        differences.extend((!has_expected_size).then(|| format!("size of {field}")));
    }
    differences
}
