//! Single instructions: their text, their bytes and what the tables say of them.

mod properties;
mod round_trips;

use wavesmith_asm::{format_instruction, parse_instruction};
use wavesmith_isa::{AccessMode, Arch, Half, Instruction, Target, WaveSize};

/// Checks each `input => expected` line of a fixture, under the target that its `[section]` names.
fn check_fixture(fixture: &str, answer: impl Fn(&str, Target) -> String) {
    let mut target = Target::new(Arch::Gfx1250);
    let mut wrong = Vec::new();
    for line in fixture.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((input, expected)) = line.split_once(" =>") {
            let found = answer(input, target);
            wrong.extend((found != expected.trim()).then(|| format!("{input} => {found}")));
        } else {
            let mut words = line.trim_matches(['[', ']']).split(' ');
            target = Target::new(words.next().and_then(Arch::from_name).expect("a target"));
            target.wave = words.next().map_or(target.wave, |_| WaveSize::Wave64);
        }
    }
    assert!(wrong.is_empty(), "found instead:\n{}", wrong.join("\n"));
}

fn parse(line: &str, target: Target) -> Instruction {
    parse_instruction(line, target).unwrap_or_else(|error| panic!("{line}: {}", error.message))
}

fn encode(instruction: &Instruction) -> Vec<u8> {
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    bytes
}

#[test]
fn text_and_bytes_are_llvms() {
    check_fixture(include_str!("encodings.txt"), |line, target| {
        let instruction = parse(line, target);
        // With more text behind it, the parser takes its quick paths.
        assert_eq!(parse(&format!("{line}\n{:16}", ""), target), instruction, "{line}");
        let hex: String = encode(&instruction).iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{} ; {hex}", format_instruction(&instruction, target))
    });
}

#[test]
fn errors_have_a_message_and_a_range() {
    check_fixture(include_str!("errors.txt"), |line, target| match parse_instruction(line, target) {
        Ok(_) => "no error".to_owned(),
        Err(error) => {
            let help = error.help.map(|help| format!(" ({help})")).unwrap_or_default();
            format!("`{}` {}{help}", &line[error.range], error.message)
        }
    });
}

#[test]
fn accesses_include_ties_and_implicit_state() {
    check_fixture(include_str!("effects.txt"), |line, target| {
        let mut words = Vec::new();
        parse(line, target).for_each_access(target, |access| {
            let mode = match access.mode {
                AccessMode::Read => 'r',
                AccessMode::Write => 'w',
                AccessMode::ReadWrite => 'u',
                AccessMode::Merge => 'm',
            };
            let rest = match access.half {
                Half::Low => ".l".to_owned(),
                Half::High => ".h".to_owned(),
                Half::Both if access.units.count > 1 => format!("+{}", access.units.count - 1),
                Half::Both => String::new(),
            };
            words.push(format!("{mode}:{}{rest}", access.units.first));
        });
        words.join(" ")
    });
}
