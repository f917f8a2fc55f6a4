//! An instruction class: its parameters, and its mnemonic on each target.

use wavesmith_isa::{Arch, Candidates, Control, Instruction, MemoryKind, Opcode, Traits};

use crate::names;
use crate::parameters::{Family, Parameter, ParameterDefault, sort_by_operand_count};

#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// In the order of the constructor.
    pub parameters: Vec<Parameter>,
    pub(crate) kind: Kind,
    pub(crate) family: Family,
    /// Indices into `parameters`, in assembly order. The operands are the leading parameters.
    pub(crate) operands: Vec<usize>,
    /// The base mnemonics from `classes.txt`.
    pub(crate) base_mnemonics: &'static str,
    /// By [`Arch`].
    opcodes: [Option<Opcode>; Arch::ALL.len()],
}

/// How a class is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Single,
    Wait,
    WaitAlu,
    Barrier,
    Repeat,
    Mask,
    CompareExec,
    Matrix,
}

impl Class {
    /// The class with this name, in any letter case, if some target has its instruction.
    pub fn from_name(name: &str) -> Option<Class> {
        let (row, mnemonics) = names::resolve_class(name)?;
        let spelling = |arch: Arch| mnemonics.iter().find_map(|mnemonic| arch.spelling(mnemonic));
        let candidates = |arch| Candidates::of(arch, spelling(arch)?.as_bytes());
        let mut opcodes_by_size: Vec<Opcode> =
            Arch::ALL.into_iter().filter_map(candidates).flatten().collect();
        sort_by_operand_count(&mut opcodes_by_size);
        let (kind, family) = (Kind::from_name(row.kind), Family::from_opcodes(&opcodes_by_size));
        let (listed, order) = row.parameters.split_once('>').unwrap_or((row.parameters, ""));
        let mut parameters = Parameter::parse_list(listed);
        if parameters.is_empty() {
            parameters = Parameter::from_operands(*opcodes_by_size.first()?, family);
        }
        let operands = parse_operand_order(&parameters, order);
        if matches!(kind, Kind::Single | Kind::CompareExec) {
            parameters.extend(family.list_trailing_parameters());
        } else if !parameters.iter().any(|parameter| parameter.name == "comment") {
            parameters.push(Parameter::COMMENT);
        }
        let opcodes = Arch::ALL.map(|arch| Some(candidates(arch)?.representative()));
        Some(Class {
            name: name.to_owned(),
            parameters,
            kind,
            family,
            operands,
            base_mnemonics: row.mnemonics,
            opcodes,
        })
    }

    /// The name of the class that it derives from in rocisa.
    pub fn get_base_class(&self) -> &'static str {
        let Some(instruction) =
            self.opcodes.iter().flatten().next().map(|&opcode| Instruction::new(opcode, &[]))
        else {
            return "GeneratedInstruction";
        };
        let kind = instruction.memory().map(|memory| memory.kind);
        let reads = matches!(kind, Some(MemoryKind::Load | MemoryKind::CopyToLds));
        let branches = matches!(instruction.opcode.control(), Control::Branch | Control::ConditionalBranch);
        match self.family {
            Family::Scalar if branches => "BranchInstruction",
            Family::Vector if instruction.is(Traits::CMPX) => "VCmpXInstruction",
            Family::Scalar | Family::Vector => "CommonInstruction",
            Family::CacheControl => "GeneratedInstruction",
            Family::ScalarMemory if reads => "SMemLoadInstruction",
            Family::ScalarMemory => "SMemStoreInstruction",
            Family::Buffer if reads => "MUBUFReadInstruction",
            Family::Buffer => "MUBUFStoreInstruction",
            Family::Flat if reads => "FLATReadInstruction",
            Family::Flat => "FLATStoreInstruction",
            Family::Global if reads => "GLOBALLoadInstruction",
            Family::Global => "GlobalWriteInstruction",
            Family::Lds if reads => "DSLoadInstruction",
            Family::Lds => "DSStoreInstruction",
        }
    }

    /// The parameters that are operands, in the order of the assembly.
    pub fn iter_operand_names(&self) -> impl Iterator<Item = &'static str> {
        let names = self.operands.iter().map(|&index| self.parameters[index].name);
        names.filter(|&name| name != Parameter::COMMENT.name)
    }

    /// Its mnemonic on `arch`, if it is a single instruction there.
    pub fn get_mnemonic(&self, arch: Arch) -> Option<&'static str> {
        self.opcodes[arch as usize].map(Opcode::stem)
    }

    /// One of its opcodes on `arch`.
    pub(crate) fn get_opcode(&self, arch: Arch) -> crate::Result<Opcode> {
        self.opcodes[arch as usize].ok_or_else(|| {
            let targets: Vec<_> = self.opcodes.iter().flatten().map(|opcode| opcode.arch().name()).collect();
            format!("{} has no such instruction; it exists on {}", arch.name(), targets.join(", "))
        })
    }

    /// The default of `parameter` in this class, where some required parameters may be `None`.
    pub(crate) fn get_default(&self, parameter: &Parameter) -> ParameterDefault {
        match (self.family, parameter.name) {
            (Family::Buffer | Family::Global, "vaddr") => ParameterDefault::Off,
            // A load into LDS has no result.
            (Family::Buffer, "dst") => ParameterDefault::NONE,
            _ => parameter.default,
        }
    }
}

impl Kind {
    fn from_name(name: &str) -> Kind {
        match name {
            "" => Kind::Single,
            "wait" => Kind::Wait,
            "wait-alu" => Kind::WaitAlu,
            "barrier" => Kind::Barrier,
            "repeat" => Kind::Repeat,
            "mask" => Kind::Mask,
            "compare-exec" => Kind::CompareExec,
            "matrix" => Kind::Matrix,
            _ => unreachable!("classes.txt has the unknown kind `{name}`"),
        }
    }
}

fn parse_operand_order(parameters: &[Parameter], names: &str) -> Vec<usize> {
    let index = |name| {
        parameters.iter().position(|parameter| parameter.name == name).expect("a parameter of its row")
    };
    let order: Vec<usize> = names.split_whitespace().map(index).collect();
    if order.is_empty() { (0..parameters.len()).collect() } else { order }
}
