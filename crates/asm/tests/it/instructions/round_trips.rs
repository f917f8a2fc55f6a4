//! Every opcode goes through text and bytes and comes back, and no input makes either panic.

use wavesmith_asm::{Spelling, choose_spelling, format_instruction, parse_instruction};
use wavesmith_isa::{Arch, Instruction, Opcode, Target, WaveSize};

use super::{encode, parse};

pub(super) fn examples() -> impl Iterator<Item = (Instruction, Target)> {
    Arch::ALL.into_iter().flat_map(Opcode::all).map(|opcode| {
        let mut target = Target::new(opcode.arch());
        if !opcode.exists_in(target.wave) {
            target.wave = WaveSize::Wave64;
        }
        (Instruction::example(opcode), target)
    })
}

#[test]
fn every_opcode_decodes_from_its_encoding() {
    for (example, target) in examples() {
        let bytes = encode(&example);
        assert_eq!(bytes.len(), example.size() as usize);
        assert_eq!(
            Instruction::decode(target, &bytes),
            Some(example),
            "{}",
            format_instruction(&example, target)
        );
        assert_ne!(Instruction::decode(target, &bytes[..bytes.len() - 1]), Some(example));
    }
}

#[test]
fn decoded_words_keep_their_bits_and_their_spelling_tells_the_truth() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut counts = [0; 3];
    for (example, target) in examples().flat_map(|example| [example; 4]) {
        let mut bytes = encode(&example);
        let bits = 8 * bytes.len();
        bytes.extend(random.u64(..).to_le_bytes());
        for bit in std::iter::repeat_with(|| random.usize(..bits)).take(3) {
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        let Some(decoded) = Instruction::decode(target, &bytes) else { continue };
        let (bytes, text) = (&bytes[..decoded.size() as usize], format_instruction(&decoded, target));
        assert_eq!(encode(&decoded), bytes, "{text}");
        let spelling = choose_spelling(&decoded, target);
        if spelling == Spelling::Standard {
            assert_eq!(encode(&parse(&text, target)), bytes, "{text}");
        }
        counts[spelling as usize] += 1;
    }
    assert!(counts[0] > counts[1] && counts[1] > counts[2], "plain, extended and words: {counts:?}");
}

#[test]
fn unused_bits_survive_text() {
    let target = Target::new(Arch::Gfx1250);
    let mut bytes = encode(&parse("tensor_load_to_lds s[0:3], s[4:11]", target));
    // AMD's assembler starts these with 0xd031, where LLVM writes 0xd071.
    bytes[2] = 0x31;
    let decoded = Instruction::decode(target, &bytes).unwrap();
    let text = format_instruction(&decoded, target);
    assert_eq!(text, "tensor_load_to_lds s[0:3], s[4:11] unused_bits:[0x400000,0x0,0x0]");
    assert_eq!(choose_spelling(&decoded, target), Spelling::Extended);
    assert_eq!(encode(&parse(&text, target)), bytes);
}

#[test]
fn damaged_text_is_refused_inside_its_line_or_is_legal() {
    const PIECES: [&str; 16] = [
        "",
        "[",
        "]",
        "(",
        ")",
        ":",
        "::",
        ",",
        "-",
        "|",
        " ",
        "9999999999999999999",
        "-9223372036854775808",
        "1e999",
        ".h",
        "v[0:31]",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let written =
        include_str!("encodings.txt").lines().filter_map(|line| line.split_once(" =>")).map(|line| line.0);
    for (line, arch) in written.cycle().zip(Arch::ALL.into_iter().flat_map(|arch| [arch; 2_500])) {
        let start = random.usize(..=line.len());
        let end = random.usize(start..=line.len().min(start + 3));
        let line = format!("{}{}{}", &line[..start], PIECES[random.usize(..PIECES.len())], &line[end..]);
        match parse_instruction(&line, Target::new(arch)) {
            Ok(instruction) => assert!(instruction.is_legal(), "{line}"),
            Err(error) => assert!(line.get(error.range).is_some(), "{line}"),
        }
    }
}
