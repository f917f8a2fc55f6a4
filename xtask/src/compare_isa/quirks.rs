//! The lines on which Wavesmith departs from LLVM 22 on purpose.

use wavesmith_asm::format_instruction;
use wavesmith_isa::{Arch, Instruction, Target};

/// Whether LLVM's encoding says what its own text does. Where it cuts a value short or drops a modifier without
/// a word, we reject the line.
pub(super) fn is_faithful(text: &str, bytes: &[u8], target: Target) -> bool {
    let without_halves = |text: &str| text.replace(".l", "");
    let decoded = Instruction::decode(target, bytes).filter(|decoded| decoded.size() as usize == bytes.len());
    decoded
        .is_some_and(|decoded| without_halves(&format_instruction(&decoded, target)) == without_halves(text))
}

/// Whether we reject on purpose what LLVM turns into some other number: a float, `lit()` or a value of too many
/// bits in a plain immediate, `lit64()` where the chip has no such literal, and a literal in `v_fma_mix*`, which it
/// encodes as f16 even for an f32 source.
pub(super) fn is_stricter(line: &str, message: &str) -> bool {
    let is_no_plain_integer =
        line.contains("lit") || line.contains('.') || line.contains("e-") || line.contains("1e");
    message.starts_with("expected") && line.starts_with("s_") && is_no_plain_integer
        || message.contains("does not fit")
            && (line.contains("00000") || line.contains("ffffff") || is_no_plain_integer)
        || message.contains("accepts no literal") && line.starts_with("v_fma_mix")
        || message.contains("must be from")
        || message.contains("`m0`")
        || message.contains("no 64-bit literal")
        || message.contains("cannot set this element")
}

pub(super) fn is_known(line: &str, target: Target) -> bool {
    let has_word = |word| line.split([' ', ',', '(', ')', '|', '-']).any(|other| other == word);
    let is_alu = line.starts_with("s_") || line.starts_with("v_");
    let quirks = [
        // It widens `lit()` to 64 bits, which changes a double's value; later versions do not.
        target.arch == Arch::Gfx1250 && line.contains("lit(") && (line.contains("64") || line.contains('[')),
        // It has dot products that the chip lacks.
        target.arch == Arch::Gfx1250 && line.contains("dot2acc"),
        // It takes `sext` in encodings that have no bit for it, and drops it.
        line.contains("sext(") && !line.contains("_sel:") || line.contains("v_ldexp_f16_sdwa"),
        // It takes `off` as a symbol.
        is_alu && has_word("off"),
        // It mistakes this hint's number for a bypass.
        line.contains("TH_ATOMIC_NT_RETURN") && line.contains("SCOPE_SYS"),
        // It cannot read this inline constant back into a 16-bit integer of these encodings.
        line.contains("0.15915494")
            && (line.contains("dpp")
                || line.contains("_mask")
                || line.contains("sdwa")
                || line.contains("_sel:")),
        // It drops `sc1` from the f64 atomics that return to AGPRs.
        line.contains("_f64 a") && line.contains("sc1"),
    ];
    quirks.contains(&true)
}

/// Whether later versions of LLVM take what this one rejects with `message`: dual halves that read one VGPR.
pub(super) fn is_taken_later(message: &str, target: Target) -> bool {
    target.arch == Arch::Gfx1201 && message.starts_with("src") && message.contains("different VGPR banks")
}
