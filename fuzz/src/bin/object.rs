//! Code objects, and offload bundles of them.
#![no_main]

use wavesmith::ReadOptions;
use wavesmith_fuzz::{accepted, exercise};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let options = ReadOptions::default();
    let Some((members, container)) = accepted(wavesmith::split_bundle("input.co", input.to_vec(), &options))
    else {
        return;
    };
    for member in &members {
        if let Some(module) = accepted(wavesmith_object::read("input.co", &member.bytes, &options)) {
            exercise(&module, &options);
        }
    }
    container.join(members.into_iter().map(|member| member.bytes).collect());
});
