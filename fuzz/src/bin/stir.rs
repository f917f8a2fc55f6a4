//! StinkyTofu's text IR.
#![no_main]

use wavesmith_fuzz::{accepted, exercise, options_for};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let options = options_for(input);
    if let Some(module) = accepted(wavesmith_stinkytofu::stir::read("input.stir", input.to_vec(), &options)) {
        exercise(&module, &options);
    }
});
