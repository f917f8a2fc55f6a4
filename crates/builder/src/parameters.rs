//! A class's parameters, with the names that rocisa gives them.

use wavesmith_isa::{
    Instruction, MemoryKind, Modifier, Opcode, OperandKind, OperandSpec, Role, Takes, Traits, Variant,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: &'static str,
    pub default: ParameterDefault,
    pub is_keyword_only: bool,
}

/// The default for an omitted argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterDefault {
    Required,
    /// A default value, in Python syntax. An operand that is `None` is omitted.
    Literal(&'static str),
    /// The token `off`.
    Off,
    /// VCC, as wide as the wave.
    Vcc,
}

impl ParameterDefault {
    pub(crate) const NONE: ParameterDefault = ParameterDefault::Literal("None");
    const EMPTY: ParameterDefault = ParameterDefault::Literal("''");
}

/// Which of rocisa's base classes an opcode belongs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Scalar,
    Vector,
    ScalarMemory,
    Buffer,
    Flat,
    /// Global and scratch instructions, which have a scalar address or `off`.
    Global,
    Lds,
    CacheControl,
}

impl Family {
    /// `variants` are all the opcodes of a class, sorted by descending operand count.
    pub(crate) fn from_opcodes(variants: &[Opcode]) -> Family {
        use MemoryKind::{Invalidate, WriteBack, WriteBackInvalidate};
        let Some(&opcode) = variants.first() else { return Family::Scalar };
        let instruction = Instruction::new(opcode, &[]);
        let kind = instruction.memory().map(|memory| memory.kind);
        match () {
            () if instruction.is(Traits::VALU) => Family::Vector,
            () if instruction.is(Traits::SMEM) => Family::ScalarMemory,
            () if instruction.is(Traits::DS) => Family::Lds,
            () if !instruction.is(Traits::VMEM) => Family::Scalar,
            () if matches!(kind, Some(WriteBack | Invalidate | WriteBackInvalidate)) => Family::CacheControl,
            () if variants.iter().any(|variant| variant.modifier_field(Modifier::Offen).is_some()) => {
                Family::Buffer
            }
            () if opcode.name().starts_with("flat") => Family::Flat,
            () => Family::Global,
        }
    }

    /// The parameters that follow the operands.
    pub(crate) fn list_trailing_parameters(self) -> Vec<Parameter> {
        let names: &[&str] = match self {
            Family::Scalar => &[],
            Family::Vector => &["sdwa", "vop3"],
            Family::ScalarMemory => &["smem"],
            Family::Buffer => &["mubuf"],
            Family::Flat => &["flat"],
            Family::Global => &["modifier"],
            Family::Lds => &["ds"],
            Family::CacheControl => &["scope"],
        };
        let mut parameters: Vec<_> =
            names.iter().map(|name| Parameter::new(name, ParameterDefault::NONE)).collect();
        parameters.push(Parameter::COMMENT);
        parameters.extend(
            (self == Family::Vector).then_some(Parameter::new_keyword("dpp", ParameterDefault::NONE)),
        );
        parameters.extend(
            (self != Family::Scalar).then_some(Parameter::new_keyword("modifiers", ParameterDefault::NONE)),
        );
        parameters
    }
}

impl Parameter {
    pub(crate) const COMMENT: Parameter = Parameter::new("comment", ParameterDefault::EMPTY);

    const fn new(name: &'static str, default: ParameterDefault) -> Parameter {
        Parameter { name, default, is_keyword_only: false }
    }

    const fn new_keyword(name: &'static str, default: ParameterDefault) -> Parameter {
        Parameter { name, default, is_keyword_only: true }
    }

    /// Parses a parameter list of `classes.txt`.
    pub(crate) fn parse_list(text: &'static str) -> Vec<Parameter> {
        let (positional, keywords) = text.split_once('*').unwrap_or((text, ""));
        let parse = |token: &'static str| match token.split_once('=') {
            None if token == Parameter::COMMENT.name => Parameter::COMMENT,
            None => Parameter::new(token, ParameterDefault::Required),
            Some((name, "vcc")) => Parameter::new(name, ParameterDefault::Vcc),
            Some((name, literal)) => Parameter::new(name, ParameterDefault::Literal(literal)),
        };
        let keywords =
            keywords.split_whitespace().map(|token| Parameter { is_keyword_only: true, ..parse(token) });
        positional.split_whitespace().map(parse).chain(keywords).collect()
    }

    /// One for each operand of `opcode`, in the order of the assembly.
    pub(crate) fn from_operands(opcode: Opcode, family: Family) -> Vec<Parameter> {
        let operands = opcode.operands().iter().filter(|operand| operand.kind != OperandKind::Optional);
        let mut parameters: Vec<_> =
            operands.map(|operand| Parameter::from_operand(operand, opcode, family)).collect();
        number_sources(&mut parameters);
        parameters
    }

    fn from_operand(operand: &OperandSpec, opcode: Opcode, family: Family) -> Parameter {
        let required = |name| Parameter::new(name, ParameterDefault::Required);
        let is_atomic =
            Instruction::new(opcode, &[]).memory().is_some_and(|memory| memory.kind == MemoryKind::Atomic);
        let is_first = std::ptr::eq(operand, &opcode.operands()[0]);
        match (operand.role, operand.kind, family) {
            (Role::Result, _, Family::Buffer | Family::ScalarMemory) if is_atomic => required("src"),
            (Role::Result, _, Family::Flat | Family::Global) if is_atomic => {
                Parameter::new_keyword("dst", ParameterDefault::NONE)
            }
            (Role::Result, ..) => required("dst"),
            (Role::SecondResult, ..) => required("dst1"),
            (_, OperandKind::Hwreg, _) if is_first => required("dst"),
            (_, OperandKind::Target, _) => required("labelName"),
            (Role::Address, ..) => Parameter::from_address(operand, opcode, family),
            (_, kind, Family::Scalar) if kind != OperandKind::Register && opcode.operands().len() == 1 => {
                required("simm16")
            }
            _ => required("src"),
        }
    }

    fn from_address(operand: &OperandSpec, opcode: Opcode, family: Family) -> Parameter {
        let required = |name| Parameter::new(name, ParameterDefault::Required);
        let has_result = opcode.operands().iter().any(|other| other.role == Role::Result);
        let is_vector =
            |operand: &OperandSpec| operand.role == Role::Address && operand.takes.contains(Takes::VGPR);
        let is_last_vector = opcode
            .operands()
            .iter()
            .rfind(|other| is_vector(other))
            .is_some_and(|last| std::ptr::eq(last, operand));
        let is_offset_register = |other: &OperandSpec| {
            (other.role, other.kind, other.count) == (Role::Address, OperandKind::Register, 1)
        };
        match family {
            Family::Lds if has_result => required("src"),
            Family::Lds => required("dstAddr"),
            Family::ScalarMemory if operand.count > 1 => required("base"),
            Family::ScalarMemory
                if operand.kind == OperandKind::Offset
                    && opcode.operands().iter().any(is_offset_register) =>
            {
                required("offset")
            }
            Family::ScalarMemory => required("soffset"),
            _ if is_last_vector || operand.kind == OperandKind::ImageAddress => required("vaddr"),
            _ if is_vector(operand) => required("dstAddr"),
            Family::Buffer if operand.count == 1 => required("soffset"),
            Family::Flat => Parameter::new_keyword("saddr", ParameterDefault::NONE),
            Family::Global => Parameter::new("saddr", ParameterDefault::Off),
            _ => required("saddr"),
        }
    }
}

/// Where a name occurs twice, all its uses get a number: `src0`, `src1`.
fn number_sources(parameters: &mut [Parameter]) {
    const NUMBERED: [[&str; 6]; 3] = [
        ["src0", "src1", "src2", "src3", "src4", "src5"],
        ["vaddr0", "vaddr1", "vaddr2", "vaddr3", "vaddr4", "vaddr5"],
        ["saddr0", "saddr1", "saddr2", "saddr3", "saddr4", "saddr5"],
    ];
    for (name, numbered) in ["src", "vaddr", "saddr"].into_iter().zip(NUMBERED) {
        if parameters.iter().filter(|parameter| parameter.name == name).count() > 1 {
            let uses = parameters.iter_mut().filter(|parameter| parameter.name == name);
            uses.zip(numbered).for_each(|(parameter, name)| parameter.name = name);
        }
    }
}

/// Orders the opcodes of a class so that the first has every operand that any of them has.
pub(crate) fn sort_by_operand_count(variants: &mut Vec<Opcode>) {
    variants.retain(|variant| matches!(variant.variant(), Variant::Only | Variant::E32 | Variant::E64));
    variants.sort_by_key(|variant| {
        let registers = variant.operands().iter().filter(|operand| operand.kind == OperandKind::Register);
        std::cmp::Reverse((variant.operands().len(), registers.count()))
    });
}
