//! Puts a random kernel through the allocator: as it is, and with virtual registers, under random limits.

use fastrand::Rng;
use wavesmith::{Limits, Module, OptimizeOptions, ReadOptions, VerifyOptions, WriteOptions};
use wavesmith_ir::UnitSet;
use wavesmith_isa::Unit;

use super::Failure;
use crate::allocation::rename::{self, Naming};

/// With this many, the operands of any one instruction fit, however they are aligned.
const AMPLE_VGPRS: u16 = 64;
const AMPLE_SGPRS: u16 = 32;

pub(super) fn validate(text: &[u8], seed: u64) -> Result<(), Failure> {
    let module = read(text)?;
    if !module.functions.iter().all(rename::is_renamed) {
        return Ok(());
    }
    let mut random = Rng::with_seed(!seed);
    let text = &with_values(&module, &mut random).into_bytes();
    let mut limits = || Limits {
        vgprs: Some([6, 8, 12, 16, 24, AMPLE_VGPRS][random.usize(..6)]),
        agprs: (random.u32(..4) == 0).then_some(AMPLE_VGPRS),
        sgprs: random.bool().then(|| [8, 12, 16, AMPLE_SGPRS][random.usize(..4)]),
        waves: None,
    };
    let naming = if (seed / 16).is_multiple_of(2) { Naming::Numbered } else { Naming::Named };
    let renamed = rename::with_virtual_registers(&read(text)?, naming).into_bytes();
    validate_limits(text, limits())?;
    validate_limits(&renamed, Limits::default())?;
    validate_limits(&renamed, limits())
}

/// The program reads registers that a launch leaves undefined, so each gets a constant or a value of its own.
fn with_values(module: &Module, random: &mut Rng) -> String {
    let function = &module.functions[0];
    let mut named = UnitSet::default();
    function
        .code
        .iter()
        .flat_map(|inst| inst.registers())
        .for_each(|(_, register)| named.insert(register.units()));
    let fill = |unit: Unit| match random.bool() {
        _ if unit >= Unit::FIRST_AGPR => format!("v_accvgpr_write_b32 {unit}, v0\n"),
        true if unit.is_vector() => format!("v_mov_b32 {unit}, {}\n", unit.0),
        false if unit.is_vector() => format!("v_xor_b32 {unit}, {}, v0\n", unit.0),
        true => format!("s_mov_b32 {unit}, {}\n", 100 + unit.0),
        false => format!("s_mul_i32 {unit}, s0, {}\n", 100 + unit.0),
    };
    let fills: String = named.iter().filter(|&unit| function.starts_undefined(unit)).map(fill).collect();
    String::from_utf8_lossy(module.source.main()).replacen("subject:\n", &format!("subject:\n{fills}"), 1)
}

fn validate_limits(text: &[u8], limits: Limits) -> Result<(), Failure> {
    validate_level(text, limits, 1)?;
    validate_level(text, limits, 2)
}

fn validate_level(text: &[u8], limits: Limits, level: u8) -> Result<(), Failure> {
    let stage = format!("-O{level} {limits:?}");
    let input = read(text)?;
    let mut module = input.clone();
    // Across a call, most registers are lost and nothing can be spilled to scratch memory.
    let is_ample = limits.is_none()
        || !rename::calls(&input.functions[0])
            && limits.vgprs.is_none_or(|most| most >= AMPLE_VGPRS)
            && limits.sgprs.is_none_or(|most| most >= AMPLE_SGPRS);
    match wavesmith::optimize(&mut module, &OptimizeOptions { limits, ..OptimizeOptions::level(level) }) {
        Err(errors) if !is_ample && errors[0].message.contains("cannot meet the limit") => return Ok(()),
        Err(errors) => return Err(Failure::new(&stage, &errors[0], text)),
        Ok(_) => {}
    }
    let written = wavesmith::write(&module, &WriteOptions::default());
    let output = read(&written)?;
    let resources = output.functions[0].resources.expect("only kernels are renamed");
    let vgprs = resources
        .accum_offset
        .filter(|_| limits.agprs.is_some())
        .map_or(resources.next_free_vgpr, |offset| offset.min(resources.next_free_vgpr));
    assert!(
        vgprs
            <= limits.vgprs.unwrap_or(u16::MAX).next_multiple_of(if limits.agprs.is_some() { 4 } else { 1 }),
        "too many VGPRs"
    );
    assert!(resources.next_free_sgpr <= limits.sgprs.unwrap_or(u16::MAX), "too many SGPRs");
    let proof = wavesmith::verify(&input, &output, &VerifyOptions::default());
    proof
        .diagnostics
        .first()
        .map_or(Ok(()), |diagnostic| Err(Failure::new(&stage, diagnostic, &[text, &written].concat())))
}

fn read(text: &[u8]) -> Result<Module, Failure> {
    let options = ReadOptions { virtual_registers: true, ..ReadOptions::default() };
    wavesmith::read("allocation", text.to_vec(), &options)
        .map_err(|errors| Failure::new("reading", &errors[0], text))
}
