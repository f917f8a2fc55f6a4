//! Assembly text, through the reader that also tells the formats apart.
#![no_main]

use wavesmith_fuzz::{accepted, exercise, options_for};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut options = options_for(input);
    options.virtual_registers = input.windows(3).any(|word| word == b"%v_");
    let Some(module) = accepted(wavesmith::read("input", input.to_vec(), &options)) else { return };
    if options.virtual_registers {
        wavesmith::write(&module, &wavesmith::WriteOptions::default());
    } else {
        exercise(&module, &options);
    }
});
