//! Makes lines near valid ones, so that both assemblers are asked about the edges of what they take.

use wavesmith_asm::format_instruction;
use wavesmith_isa::{Instruction, Opcode, Target};

const OPERANDS: &str = include_str!("operands.txt");
const MODIFIERS: &str = include_str!("modifiers.txt");

/// Each opcode with the first registers that it takes.
pub(super) fn plain_lines(target: Target) -> Vec<String> {
    let opcodes = Opcode::all(target.arch).filter(|opcode| opcode.exists_in(target.wave));
    opcodes.map(|opcode| format_instruction(&Instruction::example(opcode), target)).collect()
}

pub(super) struct Mutator {
    random: fastrand::Rng,
    operands: Vec<&'static str>,
    modifiers: Vec<&'static str>,
}

impl Mutator {
    pub(super) fn new(seed: u64) -> Mutator {
        let words = |text: &'static str| text.split_whitespace().collect();
        Mutator {
            random: fastrand::Rng::with_seed(seed),
            operands: words(OPERANDS),
            modifiers: words(MODIFIERS),
        }
    }

    /// One of `lines` with up to three changes.
    pub(super) fn mutant(&mut self, lines: &[&str]) -> String {
        let line = lines[self.random.usize(..lines.len())];
        let line =
            if self.random.bool() { line.replace(".l", "").replace(".h", "") } else { line.to_owned() };
        let mut words: Vec<String> = line.split(' ').map(str::to_owned).collect();
        for _ in 0..self.random.usize(1..=3) {
            self.change(&mut words);
        }
        words.join(" ")
    }

    /// The line with its VGPRs among the first few, so that they often meet, and now and then another source.
    pub(super) fn crowded(&mut self, line: &str) -> String {
        let words = line.split(' ').map(|word| {
            let comma = if word.ends_with(',') { "," } else { "" };
            let first = self.random.u32(..10);
            match word.as_bytes() {
                [b'v', b'0'..=b'9' | b'[', ..] if self.random.u8(..12) == 0 => {
                    format!(
                        "{}{comma}",
                        ["s0", "s1", "-v1", "1.0", "0x1234", "vcc_lo"][self.random.usize(..6)]
                    )
                }
                [b'v', b'[', ..] => format!("v[{}:{}]{comma}", first & !1, first | 1),
                [b'v', b'0'..=b'9', ..] => format!("v{first}{comma}"),
                _ => word.to_owned(),
            }
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn change(&mut self, words: &mut Vec<String>) {
        let index = self.random.usize(..words.len());
        let (word, comma) =
            words[index].strip_suffix(',').map_or((words[index].as_str(), ""), |word| (word, ","));
        let is_modifier =
            word.contains(':') && !word.contains('[') || word.contains(":[") || word.starts_with("v_dual");
        words[index] = match self.random.u8(..8) {
            _ if index == 0 => ["_e64", "_e32", "_dpp", "_sdwa"]
                .iter()
                .fold(word.to_owned(), |name, end| name.replace(end, "")),
            0 | 1 => return words.push(self.modifiers[self.random.usize(..self.modifiers.len())].to_owned()),
            2 if is_modifier => String::new(),
            _ if is_modifier || word.contains('(') || word.contains(')') => return,
            2 => {
                let (before, after) =
                    [("-", ""), ("|", "|"), ("-|", "|"), ("neg(", ")"), ("abs(", ")"), ("sext(", ")")]
                        [self.random.usize(..6)];
                format!("{before}{word}{after}{comma}")
            }
            3..=5 => self.renumbered(word) + comma,
            _ => format!("{}{comma}", self.operands[self.random.usize(..self.operands.len())]),
        };
    }

    /// The same number of registers somewhere else.
    fn renumbered(&mut self, word: &str) -> String {
        let numbers: Vec<u32> =
            word.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect();
        let first = if self.random.bool() { self.random.u32(..12) } else { self.random.u32(..256) };
        let file = if self.random.u8(..4) == 0 {
            ["v", "s", "a"][self.random.usize(..3)]
        } else {
            word.get(..1).unwrap_or("v")
        };
        match numbers[..] {
            _ if !word.starts_with(['v', 's', 'a']) => word.to_owned(),
            [low, high] if low < high => format!("{file}[{first}:{}]", first + high - low),
            [_] if word.contains('.') => format!("v{first}{}", if self.random.bool() { ".l" } else { ".h" }),
            [_] => format!("{file}{first}"),
            _ => word.to_owned(),
        }
    }
}
