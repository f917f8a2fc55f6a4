//! MLIR, compiled as far as a code object.
#![no_main]

use wavesmith::{Linkage, OptimizeOptions, ReadOptions};
use wavesmith_fuzz::{accepted, options_for};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let options = ReadOptions { virtual_registers: true, ..options_for(input) };
    let read = wavesmith_mlir::read("input.mlir", input.to_vec(), &options);
    let Some(mut module) = accepted(read) else { return };
    // The passes take far longer than the parser, so only some inputs go through them.
    if input.len().is_multiple_of(8)
        && accepted(wavesmith::optimize(&mut module, &OptimizeOptions::level(1))).is_some()
    {
        accepted(wavesmith::emit_object(&module, &options, Linkage::Loadable));
    }
});
