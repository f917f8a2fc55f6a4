//! The parser and the printer of one instruction.
//!
//! The parser accepts what LLVM's assembler accepts and selects the same encoding. It parses the text once,
//! independently of any opcode, and then tries the mnemonic's opcodes in turn. The printer's output assembles to
//! the same bytes, here and under LLVM.

mod buffer_format;
mod constant;
mod digits;
mod exact;
mod failure;
mod line;
mod loose;
mod modifiers;
mod printer;
mod registers;
mod select;
mod suggest;
mod swizzle;
mod symbolic;
mod virtual_register;
mod written;

use wavesmith_isa::{Candidates, Instruction};

use super::cursor::{Cursor, Parsed};
use super::environment::Environment;
pub(crate) use digits::push_decimal;
pub use exact::print_exact;
pub use exact::{Spelling, choose_spelling};
pub use line::{LineError, format_instruction, parse_instruction};
pub use modifiers::format_dpp_control;
pub(crate) use printer::print;
use written::ParsedInstruction;

/// Parses the operands and modifiers of the instruction `mnemonic`, which `cursor` has just consumed, for
/// `environment.target`. On success `cursor.is_at_end()` is true.
///
/// A `Value::Symbolic(id)` operand becomes `Operand::Reference` or `Reference64`, with `id.0` as the literal.
/// A branch to a number keeps it as `Operand::Immediate`.
pub(crate) fn parse(
    mnemonic: &[u8],
    cursor: &mut Cursor,
    environment: &mut Environment,
) -> Parsed<Instruction> {
    let target = environment.target;
    let mut written =
        ParsedInstruction::new(cursor.token_end().saturating_sub(mnemonic.len())..cursor.token_end());
    let candidates = match Candidates::of(target.arch, mnemonic) {
        Some(candidates) => {
            written.parse_operands(Some(&candidates), cursor, environment)?;
            candidates
        }
        None => parse_dual_or_uppercase(mnemonic, &mut written, cursor, environment)?,
    };
    cursor.expect_end()?;
    select::select_instruction(candidates.clone(), &written, target).or_else(|error| {
        environment
            .is_loose
            .then(|| loose::select_closest(candidates, &written, target))
            .flatten()
            .ok_or(error)
    })
}

/// Reads a dual instruction, or one whose mnemonic has capitals.
fn parse_dual_or_uppercase<'text>(
    mnemonic: &[u8],
    written: &mut ParsedInstruction<'text>,
    cursor: &mut Cursor<'text>,
    environment: &mut Environment,
) -> Parsed<Candidates> {
    let arch = environment.target.arch;
    let mut name = Name::new();
    push_lower_case(&mut name, mnemonic);
    if !Candidates::is_dual_half(&name) {
        let candidates = Candidates::of(arch, &name)
            .or_else(|| loose::find_on_related_target(&name, arch).filter(|_| environment.is_loose))
            .ok_or_else(|| suggest::create_unknown_error(&name, arch, written.mnemonic.clone()))?;
        written.parse_operands(Some(&candidates), cursor, environment)?;
        return Ok(candidates);
    }
    written.parse_operands(None, cursor, environment)?;
    if !cursor.rest().starts_with(b"::") {
        return Err(cursor.create_expected_error("`::` and a second instruction"));
    }
    cursor.advance(2);
    let start = cursor.position();
    let second =
        cursor.eat_identifier().ok_or_else(|| cursor.create_expected_error("a second instruction"))?;
    push_lower_case(&mut name, b"::");
    push_lower_case(&mut name, second);
    let candidates = Candidates::of(arch, &name).ok_or_else(|| {
        suggest::create_unknown_pair_error(&name, arch, written.mnemonic.clone(), start..cursor.token_end())
    })?;
    written.second_half = written.operands.len();
    written.parse_operands(None, cursor, environment)?;
    Ok(candidates)
}

/// Longer than any mnemonic or pair of them.
type Name = arrayvec::ArrayVec<u8, 96>;

fn push_lower_case(name: &mut Name, text: &[u8]) {
    let fits = text.len().min(name.remaining_capacity());
    name.extend(text[..fits].iter().map(u8::to_ascii_lowercase));
}

/// The operand spellings that depend on the instruction's context.
pub trait Names {
    /// Appends the expression behind `Operand::Reference` or `Reference64`.
    fn reference(&self, out: &mut Vec<u8>);

    /// Called for each register operand, by its index in `Instruction::operands`. It may append a spelling of
    /// its own (`v[acc+8]`, `v8 /*v264*/`, with any `.l` or `.h`) and return true.
    fn register(&self, _operand: usize, _out: &mut Vec<u8>) -> bool {
        false
    }
}
