//! One operation as a line of assembly.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_isa::{Candidates, Counter, DelayAlu, Instruction, Opcode, SyncKind, Target, Wait};

use super::modifiers::{self, Modifiers};
use super::names::{Names, Role};
use super::operands::{self, Operand, parse_memory_token};
use super::syntax::{Attribute, Operation};
use super::token::Token;
use crate::stir::attributes::{DELAY_TYPES, PRESERVED_KEYS, WAIT_KEYS};
use crate::stir::{KEPT_ATTRIBUTES, parts};
use wavesmith_asm::cursor::Parsed;
use wavesmith_asm::format_instruction;

/// The capacity of the mnemonic cache.
const MAX_CACHED_MNEMONICS: usize = 8192;

pub(super) struct InstructionTranslator<'text> {
    target: Target,
    mnemonics: FxHashMap<&'text [u8], Mnemonic>,
    /// The operands of the current operation.
    operands: Vec<Operand<'text>>,
}

/// What a mnemonic may mean. An unknown one is left for the assembly reader, which knows what to suggest.
pub(super) struct Mnemonic {
    pub(super) opcodes: Vec<Opcode>,
    /// Whatever the mnemonic's suffix.
    representative: Option<Opcode>,
    is_wait: bool,
    pub(super) max_results: usize,
    pub(super) max_operands: usize,
}

impl<'text> InstructionTranslator<'text> {
    pub(super) fn new(target: Target) -> InstructionTranslator<'text> {
        InstructionTranslator { target, mnemonics: FxHashMap::default(), operands: Vec::new() }
    }

    pub(super) fn translate(
        &mut self,
        operation: &Operation<'text>,
        names: &mut Names<'text>,
        out: &mut Vec<u8>,
        comment: &mut Vec<u8>,
    ) -> Parsed<()> {
        let mut fields = modifiers::Fields::new();
        modifiers::look_up_fields(operation, &mut fields)?;
        if self.mnemonics.len() == MAX_CACHED_MNEMONICS {
            self.mnemonics.clear();
        }
        let mnemonic = match self.mnemonics.entry(operation.name.raw) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Mnemonic::new(&operation.name, self.target)?),
        };
        check_attributes(operation, mnemonic)?;
        if !operation.sources.is_empty() || !write_from_attributes(operation, mnemonic, self.target, out)? {
            let results =
                operands::collect_operands(operation, mnemonic, self.target.wave, &mut self.operands)?;
            let mut modifiers = Modifiers::new(&mnemonic.opcodes);
            modifiers.add_fields(operation, &fields)?;
            modifiers.complete_access(&mut self.operands, results);
            out.extend_from_slice(b"    ");
            out.extend_from_slice(operation.name.raw);
            for (index, operand) in self.operands.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                out.push(b' ');
                let start = out.len();
                out.extend_from_slice(&operand.text);
                if let Some(name) = operand.name {
                    names.record_use(name, Role::Operand, start, out);
                }
            }
            modifiers.write_modifiers(out);
        }
        write_annotations(operation, comment)
    }
}

impl Mnemonic {
    fn new(name: &Token, target: Target) -> Parsed<Mnemonic> {
        if let Some(invalid) = name.raw.iter().find(|byte| !byte.is_ascii_alphanumeric() && **byte != b'_') {
            return Err(
                name.create_error(format!("invalid character `{}` in a mnemonic", invalid.escape_ascii()))
            );
        }
        if name.raw.is_empty() {
            return Err(name.create_error("expected a mnemonic"));
        }
        let lower_case = name.raw.to_ascii_lowercase();
        let candidates = Candidates::of(target.arch, &lower_case);
        let representative = candidates.as_ref().map(Candidates::representative);
        let opcodes: Vec<Opcode> = candidates.into_iter().flatten().collect();
        let find_max =
            |count: fn(Opcode) -> usize| opcodes.iter().copied().map(count).max().unwrap_or(usize::MAX);
        Ok(Mnemonic {
            is_wait: representative.and_then(Opcode::sync_kind) == Some(SyncKind::Wait)
                || parts::is_combined_wait(&lower_case),
            max_results: find_max(parts::count_results),
            max_operands: find_max(|opcode| opcode.operands().len()),
            representative,
            opcodes,
        })
    }

    fn is_delay(&self) -> bool {
        self.representative.and_then(Opcode::sync_kind) == Some(SyncKind::DelayAlu)
    }
}

/// Wait counts require a wait, delays a delay hint, and an operand's attributes that operand.
fn check_attributes(operation: &Operation, mnemonic: &Mnemonic) -> Parsed<()> {
    let is_misplaced = |Attribute { key, field, value }: &&Attribute| match (key.raw, field.raw) {
        (b"delayalu", _) => !mnemonic.is_delay(),
        (b"vop3" | b"true16", [.., b's', b'r', b'c', index]) => {
            usize::from(index.wrapping_sub(b'0')) >= operation.sources.len()
                && ![&b"false"[..], b"-1"].contains(&value.raw)
                && (key.raw, value.raw) != (b"vop3", b"0")
        }
        _ => !mnemonic.is_wait && WAIT_KEYS.iter().any(|known| known.0.as_bytes() == key.raw),
    };
    match operation.attributes.iter().find(is_misplaced).filter(|_| !mnemonic.opcodes.is_empty()) {
        Some(Attribute { key, .. }) => {
            Err(key.create_error(format!("`mod.{}` does not apply to this instruction", key.to_text())))
        }
        None => Ok(()),
    }
}

/// Waits and delay hints may have their counts in attributes alone.
fn write_from_attributes(
    operation: &Operation,
    mnemonic: &Mnemonic,
    target: Target,
    out: &mut Vec<u8>,
) -> Parsed<bool> {
    let mut instructions = SmallVec::<Instruction, 2>::new();
    if mnemonic.is_delay() {
        instructions.push(Instruction::delay_alu(target.arch, parse_delay(operation)?));
    } else if mnemonic.is_wait {
        parse_wait(operation, target)?.for_each_instruction(target.arch, |wait| instructions.push(wait));
        if instructions.is_empty() && !operation.attributes.is_empty() {
            instructions.extend(mnemonic.representative.and_then(Instruction::wait_for_nothing));
            if instructions.is_empty() {
                return Ok(true);
            }
        }
    }
    for (index, instruction) in instructions.iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"    " } else { b"\n    " });
        out.extend_from_slice(format_instruction(instruction, target).as_bytes());
    }
    Ok(!instructions.is_empty())
}

fn parse_wait(operation: &Operation, target: Target) -> Parsed<Wait> {
    let mut wait = Wait::NONE;
    for &(key, fields) in WAIT_KEYS.iter().filter(|known| operation.has_key(known.0)) {
        for (value, counter) in
            fields.iter().filter_map(|&(field, counter)| Some((operation.get_value(key, field)?, counter)))
        {
            let Ok(count) = u8::try_from(value.parse_integer::<i8>()?) else { continue };
            let shared = match counter {
                Counter::Store if target.subtarget().counter(counter).is_none() => Counter::Load,
                Counter::Km if target.subtarget().counter(counter).is_none() => Counter::Ds,
                _ => counter,
            };
            let largest = shared.largest_count(target.arch);
            let largest = largest
                .ok_or_else(|| value.create_error(format!("{} has no such counter", target.arch.name())))?;
            wait = if count < largest { wait.and(shared, count) } else { wait };
        }
    }
    Ok(wait)
}

fn parse_delay(operation: &Operation) -> Parsed<DelayAlu> {
    let number =
        |field| operation.get_value("delayalu", field).map_or(Ok(0), |value| value.parse_integer::<u16>());
    let code = |kind_field, distance_field| {
        let Some(kind) = operation.get_value("delayalu", kind_field) else { return Ok(0) };
        let distance = number(distance_field)?;
        let known = DELAY_TYPES
            .iter()
            .find(|known| *known.0.as_bytes() == *kind.to_bytes() && known.2.contains(&distance));
        let message = "expected VALU 1 to 4, TRANS 1 to 3, SALU 1 to 3 or NO_DEP 0";
        known.map(|known| known.1 + distance).ok_or_else(|| kind.create_error(message))
    };
    let skip = number("instSkip")?;
    if skip > DelayAlu::MAX_SKIP.into() {
        return Err(operation.name.create_error(format!(
            "expected an `instSkip` of at most {}, found {skip}",
            DelayAlu::MAX_SKIP
        )));
    }
    Ok(DelayAlu(
        code("instid0Type", "instid0Distance")? | skip << 4 | code("instid1Type", "instid1Distance")? << 7,
    ))
}

fn write_annotations(operation: &Operation, comment: &mut Vec<u8>) -> Parsed<()> {
    let mut tokens = SmallVec::new();
    if let Some(list) = operation.get_value("memtoken", "tokens") {
        tokens = list.parse_integers()?;
    }
    for token in operation.results.iter().chain(&operation.sources).filter_map(parse_memory_token) {
        tokens.extend((!tokens.contains(&token)).then_some(token));
    }
    parts::write_tokens(tokens.iter().copied(), comment);
    for key in PRESERVED_KEYS.into_iter().filter(|key| operation.has_key(key)) {
        let fields = operation.attributes.iter().filter(|attribute| attribute.key.raw == key.as_bytes());
        let fields: Vec<_> =
            fields.map(|attribute| [attribute.field.raw, b" = ", attribute.value.raw].concat()).collect();
        let fields = String::from_utf8_lossy(&fields.join(&b", "[..])).replace("*/", "* /");
        comment.splice(..0, format!(" /* {KEPT_ATTRIBUTES}mod.{key} = {{ {fields} }} */").bytes());
    }
    Ok(())
}
