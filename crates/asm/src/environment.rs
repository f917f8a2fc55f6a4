//! The symbol environment of the statement being read.

use rustc_hash::FxHashMap;
use wavesmith_ir::{Definition, Evaluator, Expr, Relocation, SectionId, SourceId, SymbolId, Symbols, Value};
use wavesmith_isa::{Instruction, Operand, Target, Unit};

use super::virtual_registers::VirtualRegisters;

pub(crate) struct Environment {
    pub(crate) target: Target,
    pub(crate) symbols: Symbols,
    /// The statement being read, which `.` names.
    pub(crate) here: Definition,
    /// Set when a name is used whose value depends on the code around it.
    pub(crate) is_positional: bool,
    /// See [`ReadOptions::is_loose`](super::ReadOptions::is_loose).
    pub(crate) is_loose: bool,
    /// The label that `.` has named in this statement.
    pub(crate) dot: Option<SymbolId>,
    pub(crate) virtual_registers: VirtualRegisters,
    next_free_vgpr: i64,
    next_free_sgpr: i64,
    numeric_labels: FxHashMap<i64, NumericLabel>,
}

#[derive(Clone, Copy, Default)]
struct NumericLabel {
    previous: Option<SymbolId>,
    next: Option<SymbolId>,
}

impl Environment {
    pub(crate) fn new(target: Target) -> Environment {
        let here = Definition::Label { section: SectionId(0), offset: 0, source: SourceId(0) };
        Environment {
            target,
            symbols: Symbols::default(),
            here,
            is_positional: false,
            is_loose: false,
            dot: None,
            virtual_registers: VirtualRegisters::default(),
            next_free_vgpr: 0,
            next_free_sgpr: 0,
            numeric_labels: FxHashMap::default(),
        }
    }

    /// The value of `name`, which may be `.`.
    #[inline]
    pub(crate) fn evaluate_name(&mut self, name: &[u8], relocation: Relocation) -> Value {
        let symbol = match self.symbols.find(name) {
            Some(symbol) => symbol,
            None if name == b"." => self.define_dot_label(),
            None => match self.get_predefined(name) {
                Some(value) => return Value::Absolute(value),
                None => self.symbols.intern(name),
            },
        };
        match self.symbols[symbol].definition {
            Definition::Variable { latest, .. } if relocation == Relocation::None => self.fold_value(latest),
            Definition::Variable { .. } => {
                let value = self.intern_expression(Expr::Symbol(symbol, relocation));
                self.fold_value(value)
            }
            _ => self.intern_expression(Expr::Symbol(symbol, relocation)),
        }
    }

    /// The value of `name`, if it is a variable with an absolute value.
    #[inline]
    pub(crate) fn get_absolute_variable(&self, name: &[u8]) -> Option<i64> {
        match self.symbols[self.symbols.find(name)?].definition {
            Definition::Variable { latest: Value::Absolute(number), .. } => Some(number),
            _ => None,
        }
    }

    /// Folds `value` to a number, if all of its symbols are defined.
    #[inline]
    pub(crate) fn fold_value(&self, value: Value) -> Value {
        match value {
            Value::Absolute(_) => value,
            _ => {
                Evaluator::new(&self.symbols, self.target.arch).absolute(value).map_or(value, Value::Absolute)
            }
        }
    }

    pub(crate) fn is_defined(&mut self, name: &[u8]) -> bool {
        let defined = |symbol: SymbolId| self.symbols[symbol].definition != Definition::Undefined;
        self.symbols.find(name).is_some_and(defined) || self.get_predefined(name).is_some()
    }

    fn get_predefined(&mut self, name: &[u8]) -> Option<i64> {
        if let Some(count) = self.get_register_count(name).copied() {
            self.is_positional = true;
            return Some(count);
        }
        let [generation, minor, stepping] = self.target.arch.version().map(i64::from);
        Some(match name {
            b".amdgcn.gfx_generation_number" => generation,
            b".amdgcn.gfx_generation_minor" => minor,
            b".amdgcn.gfx_generation_stepping" => stepping,
            b"UC_VERSION_GFX7" => 0,
            b"UC_VERSION_GFX10" => 4,
            b"UC_VERSION_GFX11" => 6,
            b"UC_VERSION_GFX12" => 9,
            b"UC_VERSION_W64_BIT" => 0x2000,
            b"UC_VERSION_W32_BIT" => 0x4000,
            b"UC_VERSION_MDP_BIT" => 0x8000,
            _ => return None,
        })
    }

    /// The variable `name`, if it is one of the two register counts that instructions increase.
    pub(crate) fn get_register_count(&mut self, name: &[u8]) -> Option<&mut i64> {
        match name {
            b".amdgcn.next_free_vgpr" => Some(&mut self.next_free_vgpr),
            b".amdgcn.next_free_sgpr" => Some(&mut self.next_free_sgpr),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn count_registers(&mut self, instruction: &Instruction) {
        for &operand in instruction.operands.iter().take(instruction.opcode.operands().len()) {
            let Operand::Reg(register) = operand else { continue };
            let end = i64::from(register.first()) + i64::from(register.count());
            if register.is_vgpr() && !register.is_virtual() {
                self.next_free_vgpr = self.next_free_vgpr.max(end);
            } else if register.units().first < Unit::VCC_LO {
                self.next_free_sgpr = self.next_free_sgpr.max(end);
            }
        }
    }

    pub(crate) fn intern_expression(&mut self, expression: Expr) -> Value {
        Value::Symbolic(self.symbols.add_expression(expression))
    }

    fn define_dot_label(&mut self) -> SymbolId {
        self.is_positional = true;
        let symbol = *self.dot.get_or_insert_with(|| self.symbols.anonymous());
        self.symbols[symbol].definition = self.here;
        symbol
    }

    /// The label that `1b` names.
    pub(crate) fn get_previous_label(&self, number: i64) -> Option<SymbolId> {
        self.numeric_labels.get(&number)?.previous
    }

    /// The label that `1f` names.
    pub(crate) fn get_next_label(&mut self, number: i64) -> SymbolId {
        *self.numeric_labels.entry(number).or_default().next.get_or_insert_with(|| self.symbols.anonymous())
    }

    /// The label that `1:` defines.
    pub(crate) fn define_numeric_label(&mut self, number: i64) -> SymbolId {
        let symbol = self.get_next_label(number);
        self.numeric_labels.insert(number, NumericLabel { previous: Some(symbol), next: None });
        symbol
    }
}
