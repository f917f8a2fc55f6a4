//! Finds the missing wait in a fragment, optimizes it, proves the result again and assembles it.

use wavesmith::{Arch, Diagnostic, Linkage, OptimizeOptions, ReadOptions, VerifyOptions, WriteOptions};

const RACY: &str = "ds_load_b32 v1, v0\nv_add_f32 v2, v1, v1\ns_endpgm\n";

fn main() -> Result<(), Vec<Diagnostic>> {
    let reading = ReadOptions { arch: Some(Arch::Gfx1250), ..ReadOptions::default() };
    let original = wavesmith::read("racy.s", RACY.into(), &reading)?;
    for hazard in wavesmith::check(&original, |_| true) {
        print!("{}", wavesmith::render(&hazard.diagnostic));
    }

    let mut module = original.clone();
    let optimized = wavesmith::optimize(&mut module, &OptimizeOptions::level(2))?;
    let text = wavesmith::write(&module, &WriteOptions::default());
    println!("{}{}", String::from_utf8_lossy(&text), optimized.summary);

    let safe = wavesmith::read("safe.s", text, &reading)?;
    assert!(wavesmith::check(&safe, |_| true).is_empty());
    assert!(wavesmith::verify(&original, &safe, &VerifyOptions::default()).is_equivalent());
    assert!(wavesmith::is_object(&wavesmith::assemble(&safe, Linkage::Relocatable)?));
    Ok(())
}
