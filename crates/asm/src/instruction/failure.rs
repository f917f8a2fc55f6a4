//! The error for an instruction that matches no opcode. The opcode that came closest determines the message.

use wavesmith_isa::{
    Candidates, Instruction, Mismatch, Modifier, ModifierField, Opcode, Operand, OperandKind, OperandSpec,
    Takes, Target, Violation,
};

use super::written::{ParsedInstruction, Term, format_one_of};
use super::{modifiers, select};
use crate::cursor::SyntaxError;

#[derive(Clone, Copy)]
pub(super) struct Failure {
    pub(super) location: FailureLocation,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy)]
pub(super) enum FailureLocation {
    /// By its index in the text and among the opcode's operands.
    Operand {
        written: usize,
        operand_index: usize,
    },
    Missing(usize),
    Modifier(usize),
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    ForeignModifier,
    MissingModifier(Modifier),
    OperandCount,
    Class,
    Register(Mismatch),
    SourceModifier,
    NoLiteral,
    NoWideLiteral,
    SecondLiteral,
    Overflow,
    FloatForInteger,
    Unknown,
    OffsetRange,
    RepeatedModifier,
    ModifierValue,
    HalfConflict,
    UsedBits,
    Rule(Violation),
}

impl Failure {
    /// How far the opcode got.
    fn rank_progress(&self, has_right_count: bool) -> (u8, usize, bool) {
        match (self.cause, self.location) {
            (Cause::ForeignModifier, FailureLocation::Modifier(index)) => (0, index, false),
            (Cause::MissingModifier(_), _) => (1 + u8::from(has_right_count), 1, false),
            (Cause::OperandCount, FailureLocation::Operand { .. }) => (2, 0, false),
            (cause, FailureLocation::Operand { written, .. }) => (3, written, cause != Cause::Class),
            (_, FailureLocation::Missing(operand_index)) => (3, operand_index, false),
            (_, FailureLocation::Modifier(_)) => (4, 0, false),
            (_, FailureLocation::Whole) => (5, 0, false),
        }
    }
}

#[cold]
pub(super) fn create_match_error(
    candidates: Candidates,
    written: &ParsedInstruction,
    target: Target,
) -> Box<SyntaxError> {
    let base_mnemonic = candidates.representative().stem();
    let attempts = |candidates: Candidates| {
        let opcodes = candidates.filter(|opcode| opcode.exists_in(target.wave));
        opcodes.map(|opcode| (opcode, select::build_instruction(opcode, written, target)))
    };
    let failures = attempts(candidates.clone()).filter_map(|(opcode, result)| Some((opcode, result.err()?)));
    let Some((opcode, failure)) = failures.max_by_key(|(opcode, failure)| {
        failure.rank_progress(opcode.operands().len() == written.operands.len())
    }) else {
        let has_encoding = candidates.clone().next().is_some();
        let problem = if has_encoding { "does not exist in this wave size" } else { "has no such encoding" };
        return SyntaxError::new(written.mnemonic.clone(), format!("`{base_mnemonic}` {problem}"));
    };
    let range = match (failure.location, failure.cause) {
        (FailureLocation::Operand { written: index, .. }, _) => written.operands[index].range.clone(),
        (FailureLocation::Modifier(index), _) => written.modifiers[index].range.clone(),
        (_, Cause::Rule(Violation { operand: Some(operand_index), .. }))
            if opcode.operands().len() == written.operands.len() =>
        {
            written.operands[operand_index].range.clone()
        }
        (FailureLocation::Missing(_), _) => written.end..written.end,
        (FailureLocation::Whole, _) => written.mnemonic.start..written.end,
    };
    let error = SyntaxError::new(range, format_failure(opcode, failure, written));
    match attempts(candidates.in_any_encoding()).find(|(_, result)| result.is_ok()) {
        Some((other, _)) => error.with_help(format!("`{}` accepts these operands", other.name())),
        None => error,
    }
}

fn format_failure(opcode: Opcode, failure: Failure, written: &ParsedInstruction) -> String {
    let base_mnemonic = opcode.stem().replace("::", " :: ");
    match (failure.cause, failure.location) {
        (Cause::Rule(violation), _) => violation.message.to_owned(),
        (Cause::MissingModifier(Modifier::Dpp), _) => {
            format!("`{base_mnemonic}` requires a DPP control such as `quad_perm`")
        }
        (Cause::MissingModifier(Modifier::Th), _) => {
            "an atomic that returns a value requires `th:TH_ATOMIC_RETURN`".to_owned()
        }
        (Cause::MissingModifier(modifier), _) => {
            format!("`{base_mnemonic}` requires `{}` with these operands", modifier.name())
        }
        (Cause::OperandCount, FailureLocation::Missing(operand_index)) => {
            format!(
                "too few operands: expected {}",
                describe_expected_operand(&opcode.operands()[operand_index])
            )
        }
        (Cause::OperandCount, FailureLocation::Whole) => "a half has the wrong number of operands".to_owned(),
        (Cause::OperandCount, _) => {
            format!("too many operands: `{base_mnemonic}` accepts {}", opcode.operands().len())
        }
        (cause, FailureLocation::Operand { written: index, operand_index }) => format_operand_failure(
            cause,
            opcode,
            &opcode.operands()[operand_index],
            written.operands[index].term,
        ),
        (Cause::ForeignModifier, _) => format!("`{base_mnemonic}` does not accept this modifier here"),
        (Cause::UsedBits, _) => {
            "`unused_bits` must list each dword of the encoding, and only bits that are unused".to_owned()
        }
        (Cause::RepeatedModifier, _) => "duplicate modifier".to_owned(),
        (Cause::HalfConflict, _) => "`op_sel` disagrees with a register's `.l` or `.h`".to_owned(),
        (_, FailureLocation::Modifier(index)) => {
            match modifiers::find_field(opcode, written.modifiers[index].modifier) {
                Some(field) => format_modifier_range(opcode, field),
                None => format!("`{base_mnemonic}` does not accept this modifier"),
            }
        }
        _ => format!("`{base_mnemonic}` does not accept these operands"),
    }
}

fn format_operand_failure(cause: Cause, opcode: Opcode, spec: &OperandSpec, term: Term) -> String {
    match cause {
        Cause::Register(Mismatch::Width) => {
            let found = if let Term::Named(Operand::Reg(register)) = term { register.count() } else { 1 };
            format!(
                "expected {} register{}, found {found}",
                spec.count,
                if spec.count == 1 { "" } else { "s" }
            )
        }
        Cause::Register(Mismatch::Alignment(alignment)) => {
            format!("misaligned register tuple: `{}` requires an alignment of {alignment}", opcode.stem())
        }
        Cause::Register(_) => "the register number is out of range for this encoding".to_owned(),
        Cause::SourceModifier => "this operand does not accept the source modifier".to_owned(),
        Cause::NoLiteral => "this operand accepts no literal, only an inline constant".to_owned(),
        Cause::NoWideLiteral => "this operand accepts no 64-bit literal".to_owned(),
        Cause::SecondLiteral => "an instruction can have only one literal".to_owned(),
        Cause::Overflow if matches!(spec.kind, OperandKind::Register | OperandKind::Literal) => {
            format!("this value does not fit the operand's {} bits", spec.value.bits().min(32))
        }
        Cause::Overflow => format!("this value does not fit the operand's {} bits", spec.width),
        Cause::FloatForInteger => "a 64-bit integer operand accepts no floating-point literal".to_owned(),
        Cause::Unknown => "expected a value that is known here".to_owned(),
        Cause::OffsetRange => opcode
            .modifier_field(Modifier::Offset)
            .map(|field| format_modifier_range(opcode, field))
            .unwrap_or_default(),
        _ => format!("expected {}", describe_expected_operand(spec)),
    }
}

fn describe_expected_operand(spec: &OperandSpec) -> String {
    let single = match spec.kind {
        OperandKind::Register if spec.takes.contains(Takes::HALF) && !spec.takes.contains(Takes::WHOLE) => {
            Some("half a VGPR, such as `v0.l`")
        }
        OperandKind::Register | OperandKind::ImageAddress => None,
        OperandKind::Vcc => Some(if spec.count == 1 { "`vcc_lo`" } else { "`vcc`" }),
        OperandKind::Off => Some("`off`"),
        OperandKind::Target => Some("a label"),
        OperandKind::Hwreg => Some("`hwreg(...)`"),
        _ => Some("a number"),
    };
    let classes = [
        (Takes::VGPR, "a VGPR", "VGPRs"),
        (Takes::AGPR, "an AGPR", "AGPRs"),
        (Takes::SGPR, "an SGPR", "SGPRs"),
        (Takes::INLINE, "a constant", ""),
    ];
    let classes = classes.into_iter().filter(|class| spec.takes.contains(class.0));
    let classes: Vec<_> = classes
        .map(|(_, one, many)| {
            if spec.count > 1 && !many.is_empty() { format!("{} {many}", spec.count) } else { one.to_owned() }
        })
        .collect();
    single.map_or_else(
        || if classes.is_empty() { "`m0`".to_owned() } else { classes.join(" or ") },
        str::to_owned,
    )
}

fn format_modifier_range(opcode: Opcode, field: &ModifierField) -> String {
    let name = field.modifier.name();
    match field.modifier {
        Modifier::Th => {
            let unmodified = Instruction::new(opcode, &[]);
            let names = (0..)
                .zip(unmodified.temporal_hint_names())
                .filter(|&(value, _)| { unmodified }.set_field(field, value));
            format!(
                "with these operands and this scope, `th` must be {}",
                format_one_of(names.map(|(_, name)| name))
            )
        }
        _ if modifiers::is_list(field.modifier) => {
            format!("`{}` cannot set this element of `{name}`", opcode.stem())
        }
        _ if field.is_signed => {
            format!("`{name}` must be from {} to {}", -(1 << (field.width - 1)), (1 << (field.width - 1)) - 1)
        }
        _ => format!("`{name}` must be from 0 to {}", (1 << field.width.max(1)) - 1),
    }
}
