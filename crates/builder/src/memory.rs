//! Addresses and cache policies, translated into each target's own modifiers.

use wavesmith_isa::{Instruction, MemoryKind, Modifier, Opcode, Scope, Takes, Traits};

use crate::parameters::Family;
use crate::value::Arguments;
use crate::{AssemblyWriter, Result, Value};

/// The fields of all of rocisa's modifier classes for memory instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryModifiers {
    offset: i64,
    offset0: i64,
    offset1: i64,
    offen: bool,
    idxen: bool,
    lds: bool,
    gds: bool,
    glc: bool,
    slc: bool,
    dlc: bool,
    nt: bool,
    nv: bool,
    scope: Option<Scope>,
    /// The value of `th:` for a load or a store.
    hint: Option<usize>,
}

const REGULAR: usize = 0;
const NON_TEMPORAL: usize = 1;

impl MemoryModifiers {
    /// Sets a field by rocisa's name, to rocisa's number for its value.
    pub fn set(&mut self, name: &str, value: i64) -> Result {
        let is_set = value != 0;
        match (name, value) {
            ("offset" | "offset12", _) => self.offset = value,
            ("offset0", _) => self.offset0 = value,
            ("offset1", _) => self.offset1 = value,
            ("offen", _) => self.offen = is_set,
            ("idxen", _) => self.idxen = is_set,
            ("lds", _) => self.lds = is_set,
            ("gds", _) => self.gds = is_set,
            ("glc", _) => self.glc = is_set,
            ("slc", _) => self.slc = is_set,
            ("dlc", _) => self.dlc = is_set,
            ("nt", _) => self.nt = is_set,
            ("nv", _) => self.nv = is_set,
            ("scope", 0..=4) => self.scope = is_set.then(|| Scope::ALL[value as usize - 1]),
            ("th", -1..=7) => self.hint = usize::try_from(value).ok(),
            // The opcode implies both.
            ("isStore" | "na", _) => {}
            _ => return Err(format!("invalid memory modifier {name}={value}")),
        }
        Ok(())
    }

    fn from_arguments(arguments: Arguments) -> Result<MemoryModifiers> {
        match &arguments.values[arguments.class.operands.len()] {
            Value::Memory(modifiers) => Ok(modifiers.clone()),
            &Value::Integer(scope) => {
                let mut modifiers = MemoryModifiers::default();
                modifiers.set("scope", scope.try_into().unwrap_or(i64::MAX)).map(|()| modifiers)
            }
            _ => Ok(MemoryModifiers::default()),
        }
    }
}

/// Appends the operands and modifiers of a memory instruction.
pub(crate) fn write_operands(writer: &mut AssemblyWriter, opcode: Opcode, arguments: Arguments) -> Result {
    let class = arguments.class;
    let mut modifiers = MemoryModifiers::from_arguments(arguments)?;
    for &index in &class.operands {
        let value = &arguments.values[index];
        match (class.parameters[index].name, class.family) {
            ("soffset", Family::Buffer) if value.is_zero() && !accepts_constant_offset(opcode) => {
                writer.add_operand(&"null")
            }
            // An instruction has one immediate offset.
            ("soffset", Family::ScalarMemory)
                if modifiers.offset != 0 && !matches!(value, Value::Register(_)) =>
            {
                writer.add_operand(&format_args!("({value})+{}", std::mem::take(&mut modifiers.offset)));
            }
            _ => writer.add_argument(arguments, index)?,
        }
    }
    write_address_modifiers(writer, opcode, arguments, &modifiers)?;
    let mut policy = CachePolicyWriter { writer, instruction: Instruction::new(opcode, &[]), returns: false };
    let has_result_operand =
        matches!(class.family, Family::Flat | Family::Global) && !arguments.values[0].is_none();
    policy.returns = policy.is_atomic() && (has_result_operand || modifiers.glc);
    if policy.has_modifier(Modifier::Scope) {
        policy.write_scoped(&modifiers)
    } else {
        policy.write_bits(&modifiers)
    }?;
    if modifiers.lds {
        require_modifier(opcode, Modifier::Lds, "lds")?;
        writer.add_modifier("lds");
    }
    Ok(())
}

fn accepts_constant_offset(opcode: Opcode) -> bool {
    opcode.operands().last().is_some_and(|offset| offset.takes.contains(Takes::INLINE))
}

fn write_address_modifiers(
    writer: &mut AssemblyWriter,
    opcode: Opcode,
    arguments: Arguments,
    modifiers: &MemoryModifiers,
) -> Result {
    let &MemoryModifiers { offset, offset0, offset1, idxen, gds, .. } = modifiers;
    let family = arguments.class.family;
    // An address register is ignored unless `offen` or `idxen` is set.
    let offen = modifiers.offen || family == Family::Buffer && !idxen && !arguments.get("vaddr").is_off();
    for (is_set, modifier) in [(idxen, Modifier::Idxen), (offen, Modifier::Offen)] {
        if is_set {
            require_modifier(opcode, modifier, modifier.name())?;
            writer.add_modifier(modifier.name());
        }
    }
    let shows_zero = offen
        || family == Family::Lds && arguments.values.iter().any(|value| matches!(value, Value::Memory(_)));
    for (value, modifier) in
        [(offset, Modifier::Offset), (offset0, Modifier::Offset0), (offset1, Modifier::Offset1)]
    {
        if value != 0 || shows_zero && opcode.modifier_field(modifier).is_some() {
            require_modifier(opcode, modifier, modifier.name())?;
            writer.add_modifier(format_args!("{}:{value}", modifier.name()));
        }
    }
    if gds {
        require_modifier(opcode, Modifier::Gds, "gds")?;
        writer.add_modifier("gds");
    }
    Ok(())
}

/// Fails unless some encoding of the instruction has a modifier with this name.
fn require_modifier(opcode: Opcode, modifier: Modifier, requested: &str) -> Result {
    let has =
        |variant: Opcode| variant.modifiers().iter().any(|field| field.modifier.name() == modifier.name());
    let mut variants =
        wavesmith_isa::Candidates::of(opcode.arch(), opcode.stem().as_bytes()).into_iter().flatten();
    if variants.any(has) { Ok(()) } else { Err(format_unsupported(opcode, requested)) }
}

fn format_unsupported(opcode: Opcode, requested: &str) -> String {
    format!("{} on {} cannot express `{requested}`", opcode.stem(), opcode.arch().name())
}

/// Writes the cache policy of one instruction.
struct CachePolicyWriter<'a> {
    writer: &'a mut AssemblyWriter,
    instruction: Instruction,
    /// Whether it is an atomic that returns the old value.
    returns: bool,
}

impl CachePolicyWriter<'_> {
    /// As `scope:`, `th:` and `nv`.
    fn write_scoped(&mut self, modifiers: &MemoryModifiers) -> Result {
        let old_bits =
            [(modifiers.glc && !self.returns, "glc"), (modifiers.slc, "slc"), (modifiers.dlc, "dlc")];
        if let Some((_, name)) = old_bits.into_iter().find(|bit| bit.0) {
            return Err(self.format_error(name) + ": use `scope` or `th` instead");
        }
        if let Some(scope) = modifiers.scope.filter(|&scope| self.instruction.set_scope(scope)) {
            self.writer.add_modifier(format_args!("scope:{}", get_scope_name(scope)));
        }
        if let Some(hint) = self.get_hint_field(modifiers)? {
            match self.instruction.temporal_hint_names()[hint] {
                "" => return Err(self.format_error("th=TH_RESERVED")),
                name => self.writer.add_modifier(format_args!("th:{name}")),
            }
        }
        self.write_flag(modifiers.nv, Modifier::Nv, "nv")
    }

    /// The value of `th:`, whose bits differ for an atomic.
    fn get_hint_field(&self, modifiers: &MemoryModifiers) -> Result<Option<usize>> {
        match (self.get_hint(modifiers)?, self.is_atomic()) {
            (hint, false) => Ok(hint),
            (None, true) => Ok(self.returns.then_some(1)),
            (Some(hint @ (REGULAR | NON_TEMPORAL)), true) => Ok(Some(hint << 1 | usize::from(self.returns))),
            (Some(_), true) => Err(self.format_error("th") + " other than TH_RT and TH_NT"),
        }
    }

    /// As `sc0`, `sc1` and `nt`, or a scalar access's `glc`.
    fn write_bits(&mut self, modifiers: &MemoryModifiers) -> Result {
        let is_scalar = self.instruction.is(Traits::SMEM);
        let has_scopes = self.has_modifier(Modifier::Sc1);
        let (low, high) = match (modifiers.scope, self.is_atomic()) {
            (None, _) => (false, false),
            (Some(Scope::Device), false) if is_scalar => (true, false),
            // An atomic always has at least device scope.
            (Some(scope), true) if has_scopes => (false, scope == Scope::System),
            (Some(Scope::ComputeUnit), false) if has_scopes => (true, false),
            (Some(Scope::Device), false) if has_scopes => (false, true),
            (Some(Scope::System), false) if has_scopes => (true, true),
            (Some(scope), _) => return Err(self.format_error(get_scope_name(scope))),
        };
        let hint = self.get_hint(modifiers)?;
        if hint.is_some_and(|hint| hint > NON_TEMPORAL) {
            return Err(self.format_error("th") + " other than TH_RT and TH_NT");
        }
        if modifiers.dlc {
            return Err(self.format_error("dlc"));
        }
        let low_bit = if is_scalar { Modifier::Glc } else { Modifier::Sc0 };
        self.write_flag(low || modifiers.glc || self.returns, low_bit, "glc")?;
        self.write_flag(high || modifiers.slc, Modifier::Sc1, "slc")?;
        self.write_flag(hint == Some(NON_TEMPORAL), Modifier::Nt, "nt")?;
        self.write_flag(modifiers.nv, Modifier::Nv, "nv")
    }

    fn get_hint(&self, modifiers: &MemoryModifiers) -> Result<Option<usize>> {
        match (modifiers.hint, modifiers.nt) {
            (hint, false) => Ok(hint),
            (None | Some(NON_TEMPORAL), true) => Ok(Some(NON_TEMPORAL)),
            (Some(_), true) => Err("`nt` and `th` contradict each other".to_owned()),
        }
    }

    fn write_flag(&mut self, is_set: bool, modifier: Modifier, requested: &str) -> Result {
        if is_set {
            require_modifier(self.instruction.opcode, modifier, requested)?;
            self.writer.add_modifier(modifier.name());
        }
        Ok(())
    }

    fn has_modifier(&self, modifier: Modifier) -> bool {
        self.instruction.opcode.modifier_field(modifier).is_some()
    }

    fn is_atomic(&self) -> bool {
        self.instruction.memory().is_some_and(|memory| memory.kind == MemoryKind::Atomic)
    }

    fn format_error(&self, requested: &str) -> String {
        format_unsupported(self.instruction.opcode, requested)
    }
}

fn get_scope_name(scope: Scope) -> &'static str {
    ["SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"][scope as usize]
}
