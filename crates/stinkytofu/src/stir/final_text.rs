//! A module's final text, statement by statement, for the writers that reformat it.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use wavesmith_ir::{Diagnostic, Function, Inst, Module, SourceId, SymbolId};
use wavesmith_isa::{Banks, Candidates, Instruction, Opcode, Target, Traits, Variant};

use super::parts::{self, InstructionParts};
use wavesmith_asm::{
    self as asm, Destination, ReadOptions, WriteOptions, format_instruction, parse_instruction,
};

pub(super) struct FinalText<'a> {
    /// The assembly writer's output, parsed again so that its statements are in their final order.
    pub(super) module: Cow<'a, Module>,
    original: &'a Module,
    /// For each statement, its function and its position there.
    positions: Vec<Option<(u32, u32)>>,
    block_labels: FxHashSet<SymbolId>,
    kernels: FxHashSet<SymbolId>,
    dead_labels: FxHashSet<&'a [u8]>,
    /// For each function that sets the VGPR MSBs, their value at each position.
    banks: Vec<Vec<Banks>>,
}

/// An instruction of the final text.
pub(super) struct FinalInstruction<'a> {
    pub(super) instruction: Instruction,
    pub(super) target: Target,
    /// Without comments.
    pub(super) written: Cow<'a, str>,
    /// As LLVM prints it, with `?` for an address.
    pub(super) canonical: String,
    /// The input's mnemonic, if it still names this instruction.
    input_mnemonic: Option<Cow<'a, str>>,
    pub(super) tokens: Vec<u32>,
    pub(super) banks: Banks,
}

impl<'a> FinalText<'a> {
    pub(super) fn new(
        original: &'a Module,
        read_options: &ReadOptions,
        write_options: &WriteOptions,
        destination: Destination,
        dead_labels: &[SourceId],
    ) -> Result<FinalText<'a>, Vec<Diagnostic>> {
        let text = asm::write_to(original, write_options, destination);
        let module = if text == original.source.main() {
            Cow::Borrowed(original)
        } else {
            // The text sets the symbols of `--defsym` itself.
            let read_options = ReadOptions {
                arch: Some(original.target.arch),
                definitions: Vec::new(),
                ..read_options.clone()
            };
            Cow::Owned(asm::read(original.name(), text, &read_options)?)
        };
        let mut positions = vec![None; module.source.statements.len()];
        for (function, index) in module.functions.iter().zip(0..) {
            for (source, position) in function
                .code
                .iter()
                .zip(0..)
                .filter_map(|(inst, position)| Some((inst.origin.source()?, position)))
            {
                positions[source.0 as usize] = Some((index, position));
            }
        }
        let block_labels = module
            .functions
            .iter()
            .flat_map(|function| &function.labels)
            .filter_map(|label| label.symbol)
            .collect();
        let kernels = module.kernels.iter().map(|kernel| kernel.symbol).collect();
        let dead_labels = dead_labels.iter().map(|&label| original.source.statement_text(label)).collect();
        let banks = module.functions.iter().map(asm::compute_msbs).collect();
        Ok(FinalText { module, original, positions, block_labels, kernels, dead_labels, banks })
    }

    /// Whether this statement is the label of a block that is gone. One that debug information may name is not.
    pub(super) fn is_dead_label(&self, statement: &[u8]) -> bool {
        self.dead_labels.contains(statement)
            && (!statement.starts_with(b".L") || super::parse_block_label(statement).is_some())
    }

    pub(super) fn starts_block(&self, label: SymbolId) -> bool {
        self.block_labels.contains(&label)
    }

    pub(super) fn is_kernel(&self, label: SymbolId) -> bool {
        self.kernels.contains(&label)
    }

    /// The index of the function that an instruction is in, and its position there.
    pub(super) fn get_position(&self, source: SourceId) -> Option<(usize, usize)> {
        self.positions[source.0 as usize].map(|(function, position)| (function as usize, position as usize))
    }

    /// `None` for padding that names a symbol.
    pub(super) fn get_instruction(&self, source: SourceId) -> Option<FinalInstruction<'_>> {
        let mut written = parts::strip_comments(self.module.source.statement_text(source));
        let Some((index, position)) = self.get_position(source) else {
            let (target, tokens) = (self.module.target, Vec::new());
            let instruction = parse_instruction(&written, target).ok()?;
            let canonical = format_instruction(&instruction, target);
            return Some(FinalInstruction {
                instruction,
                target,
                written,
                canonical,
                input_mnemonic: None,
                tokens,
                banks: Banks(0),
            });
        };
        let function = &self.module.functions[index];
        let inst = &function.code[position];
        let (module, owner, counterpart) =
            self.find_original(index, position).unwrap_or((&self.module, function, inst));
        let input_mnemonic =
            counterpart.origin.source().and_then(|origin| get_source_mnemonic(module, origin, inst.opcode));
        // An inserted instruction has its count in decimal, and its barrier as a negative number.
        if let Some(count) = inst.immediate().filter(|_| counterpart.origin.source().is_none()) {
            if inst.is(Traits::BARRIER_WAIT) {
                written = format!("{} {}", inst.opcode.name(), count as i16).into();
            } else if inst.opcode.sync_kind().is_some() && written.contains(" 0x") {
                written = format!("{} {count}", inst.opcode.name()).into();
            }
        }
        Some(FinalInstruction {
            banks: self.banks[index].get(position).copied().unwrap_or_default(),
            instruction: inst.instruction,
            target: function.target,
            written,
            canonical: format_instruction(inst, function.target),
            input_mnemonic,
            tokens: owner.tokens_of(counterpart.origin).collect(),
        })
    }

    /// The same instruction before it was written, which has the input's spelling and the current tokens.
    fn find_original(&self, index: usize, position: usize) -> Option<(&Module, &Function, &Inst)> {
        let (old, new) = (self.original.functions.get(index)?, &self.module.functions[index]);
        let counterpart =
            old.code.get(position).filter(|counterpart| counterpart.opcode == new.code[position].opcode);
        Some((self.original, old, counterpart.filter(|_| old.code.len() == new.code.len())?))
    }
}

fn get_source_mnemonic(module: &Module, source: SourceId, opcode: Opcode) -> Option<Cow<'_, str>> {
    let text = module.source.statement_text(source);
    let mnemonic =
        &text[..text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()];
    let mut opcodes = Candidates::of(opcode.arch(), &mnemonic.to_ascii_lowercase())?;
    opcodes.any(|named| named == opcode).then(|| String::from_utf8_lossy(mnemonic))
}

impl FinalInstruction<'_> {
    /// The input's mnemonic, or else the one that StinkyTofu would print.
    pub(super) fn get_written_mnemonic(&self) -> Cow<'_, str> {
        self.input_mnemonic.as_deref().map_or_else(|| self.get_minimal_mnemonic(), Cow::from)
    }

    /// The input's name for the operation, with an encoding suffix only where the operands do not imply it.
    pub(super) fn get_minimal_mnemonic(&self) -> Cow<'_, str> {
        let opcode = self.instruction.opcode;
        if opcode.traits().contains(Traits::SET_HWREG) {
            return opcode.name().replace("imm32", "IMM32").into();
        }
        let suffix = &opcode.name()[opcode.stem().len().min(opcode.name().len())..];
        let named = self.input_mnemonic.as_deref().map(str::to_ascii_lowercase);
        let base_mnemonic = named.as_deref().map_or(opcode.stem(), |name| {
            ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"]
                .iter()
                .find_map(|suffix| name.strip_suffix(suffix))
                .unwrap_or(name)
        });
        let is_implied = matches!(opcode.variant(), Variant::Only | Variant::E32) || {
            let bare = [base_mnemonic, &self.canonical[opcode.name().len()..]].concat();
            parse_instruction(&bare, self.target).is_ok_and(|parsed| parsed.opcode == opcode)
        };
        [base_mnemonic, if is_implied { "" } else { suffix }].concat().into()
    }

    /// Each half as LLVM prints it and, if its operands correspond one to one, as it is written.
    pub(super) fn iter_halves(
        &self,
    ) -> impl Iterator<Item = (InstructionParts<'_>, Option<InstructionParts<'_>>)> {
        let opcode = self.instruction.opcode;
        let halves = InstructionParts::split(&self.canonical, opcode)
            .into_iter()
            .zip(InstructionParts::split(&self.written, opcode));
        halves.map(|(mut canonical, written)| {
            // These are the operands that a loosely read instruction lacks.
            if canonical
                .operands
                .get(written.operands.len()..)
                .is_some_and(|rest| rest.iter().all(|&operand| operand == "off"))
                && self.written.contains(',')
            {
                canonical.operands.truncate(written.operands.len());
            }
            let corresponds = canonical.operands.len() == written.operands.len();
            (canonical, corresponds.then_some(written))
        })
    }
}
