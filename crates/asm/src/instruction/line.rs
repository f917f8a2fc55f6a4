//! Parses and prints a single instruction, outside any module.

use wavesmith_isa::{Instruction, Target};

use super::Names;
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;

/// A syntax error in an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineError {
    /// In bytes from the line's start.
    pub range: std::ops::Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

/// Parses one instruction that names no symbol.
pub fn parse_instruction(line: &str, target: Target) -> Result<Instruction, LineError> {
    parse_line(line, target).map_err(|error| LineError {
        range: error.range,
        message: error.message,
        help: error.help,
    })
}

fn parse_line(line: &str, target: Target) -> Parsed<Instruction> {
    let mut cursor = Cursor::new(line.as_bytes(), 0);
    let mnemonic = cursor.eat_identifier().ok_or_else(|| cursor.create_expected_error("an instruction"))?;
    let instruction = super::parse(mnemonic, &mut cursor, &mut Environment::new(target))?;
    if instruction.has_reference() {
        return Err(cursor.create_error_since(0, "a standalone instruction cannot refer to a symbol"));
    }
    Ok(instruction)
}

/// An instruction as LLVM prints it. An operand that depends on an address prints as `?`.
pub fn format_instruction(instruction: &Instruction, target: Target) -> String {
    struct Nameless;
    impl Names for Nameless {
        fn reference(&self, out: &mut Vec<u8>) {
            out.push(b'?');
        }
    }
    let mut text = Vec::with_capacity(96);
    super::print(instruction, target, &Nameless, &mut text);
    String::from_utf8(text).expect("the printer writes ASCII")
}
