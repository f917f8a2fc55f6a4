//! `cargo xtask isa`: regenerates the instruction tables from the installed LLVM 22.
//!
//! A probe reports each opcode's plain encoding and what inverting each of its bits does. Operand fields and
//! modifiers follow from that, and the assembler then says which of them it takes.

mod aliases;
mod dump;
mod family;
mod graphics;
pub(crate) mod llvm;
mod modifiers;
mod operands;
mod rows;
mod table;
mod text;

use anyhow::{Result, ensure};

use dump::Dump;
use family::Family;
use llvm::{Probe, Processor};
use table::Row;

struct Generation {
    families: &'static [Family],
    features: &'static str,
    /// Whether 8-byte encodings take a literal.
    has_wide_literals: bool,
    has_null: bool,
    /// Whether an inline constant fills both halves of `v_pk_fmac_f16`'s source.
    splats_constants: bool,
    /// Whether tuples of vector registers start at an even number.
    aligns_tuples: bool,
    has_both_wave_sizes: bool,
}

const CDNA: Generation = Generation {
    families: family::GFX9,
    features: "",
    has_wide_literals: false,
    has_null: false,
    splats_constants: false,
    aligns_tuples: true,
    has_both_wave_sizes: false,
};
const RDNA4: Generation = Generation {
    families: family::GFX12,
    features: "+real-true16",
    has_wide_literals: true,
    has_null: true,
    splats_constants: true,
    aligns_tuples: false,
    has_both_wave_sizes: true,
};
const GFX1250: Generation = Generation { aligns_tuples: true, has_both_wave_sizes: false, ..RDNA4 };

const PROCESSORS: [(&str, Generation); 4] =
    [("gfx942", CDNA), ("gfx950", CDNA), ("gfx1201", RDNA4), ("gfx1250", GFX1250)];

/// With `check`, fails if a committed table differs instead of writing it.
pub(crate) fn run(check: bool) -> Result<()> {
    let probe = Probe::build()?;
    for (name, generation) in &PROCESSORS {
        let table = generate(&probe, name, generation)?;
        let path = crate::tools::project_root().join(format!("crates/isa/data/{name}.txt"));
        let is_current = std::fs::read_to_string(&path).is_ok_and(|committed| committed == table);
        ensure!(is_current || !check, "the table of {name} is out of date: run `cargo xtask isa`");
        if !is_current {
            std::fs::write(path, table)?;
        }
    }
    Ok(())
}

fn generate(probe: &Probe, name: &str, generation: &Generation) -> Result<String> {
    let processor = Processor { name, features: generation.features };
    let report = probe.run(processor)?;
    let dump = Dump::parse(&report)?;
    let mut rows = rows::learn(&dump, processor, generation)?;
    if generation.has_both_wave_sizes {
        let processor = Processor { name, features: &format!("{},+wavefrontsize64", generation.features) };
        let wave64 = rows::learn(&Dump::parse(&probe.run(processor)?)?, processor, generation)?;
        rows = merge_waves(&rows, &wave64);
    }
    Ok(table::write(name, &rows, &aliases::find(&dump, processor)?)?)
}

fn merge_waves(wave32: &[Row], wave64: &[Row]) -> Vec<Row> {
    let narrow = wave32.iter().map(|row| Row { wave: (!wave64.contains(row)).then_some(32), ..row.clone() });
    let wide = wave64.iter().filter(|row| !wave32.contains(row) && row.form.family != "vopd");
    narrow.chain(wide.map(|row| Row { wave: Some(64), ..row.clone() })).collect()
}
