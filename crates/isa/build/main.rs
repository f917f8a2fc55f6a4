//! Compiles the text tables in `data/` to static tables that hold no pointers, so start-up costs nothing.

mod emit;
#[path = "../src/table/hash.rs"]
mod hash;
mod index;
mod operations;
mod properties;
mod table;

use std::path::PathBuf;

/// In the order of `Arch`.
const TARGETS: [&str; 4] = ["gfx942", "gfx950", "gfx1201", "gfx1250"];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let read = |name: &str| std::fs::read_to_string(format!("data/{name}.txt"));
    let (rules, reviewed) = (read("properties")?, read("reviewed")?);
    let texts = TARGETS.iter().map(|name| read(name)).collect::<Result<Vec<_>, _>>()?;

    let mut tables = table::Tables::default();
    for (target, text) in texts.iter().enumerate() {
        tables.read(target, text);
    }
    // The rows of one mnemonic become neighbours, in the order in which the assembler prefers them.
    tables.rows.sort_by_cached_key(|row| {
        (row.target, row.stem(), row.wave, tables.forms[row.form].rank(), row.word)
    });
    let properties = properties::assign(&rules, &reviewed, &tables);

    let output_directory = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for (name, bytes) in emit::files(&tables, &properties) {
        std::fs::write(output_directory.join(name), bytes)?;
    }
    Ok(())
}
