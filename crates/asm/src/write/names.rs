//! Prints references, generated labels, and VGPRs above 255.

use std::io::Write;

use wavesmith_ir::{Expr, Inst, Module, Place, Reference, Relocation, SymbolId, Value};
use wavesmith_isa::Banks;

use super::msbs::{get_high_vgpr, write_high_vgpr};
use crate::expression::RELOCATIONS;
use crate::instruction::Names;
use crate::lexical::{continues_identifier, starts_identifier};

/// Names that no symbol of the module has.
pub(super) struct GeneratedNames {
    prefix: String,
}

impl GeneratedNames {
    pub(super) fn new(module: &Module) -> GeneratedNames {
        let names = || module.symbols.iter().filter_map(|(_, symbol)| symbol.name());
        GeneratedNames {
            prefix: make_unique_name(".Lws", |prefix| {
                names().any(|name| {
                    name.strip_prefix(prefix.as_bytes()).is_some_and(|rest| rest.starts_with(b"_"))
                })
            }),
        }
    }

    pub(super) fn write_label(&self, function: u32, label: u32, out: &mut Vec<u8>) {
        write!(out, "{}_{function}_{label}", self.prefix).expect("writing to a `Vec` cannot fail");
    }

    pub(super) fn write_anonymous(&self, symbol: u32, out: &mut Vec<u8>) {
        write!(out, "{}_{symbol}", self.prefix).expect("writing to a `Vec` cannot fail");
    }
}

/// `base`, with a numeric suffix if necessary.
pub(super) fn make_unique_name(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = base.to_owned();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{base}{number}");
    }
    name
}

/// Appends a symbol's name, in quotes if it needs them.
pub fn write_symbol_name(name: &[u8], out: &mut Vec<u8>) {
    let is_identifier = name.first().is_some_and(|&byte| starts_identifier(byte))
        && name.iter().all(|&byte| continues_identifier(byte) && byte != b'@');
    let quote: &[u8] = if is_identifier { b"" } else { b"\"" };
    out.extend([quote, name, quote].into_iter().flatten());
}

pub(super) struct OperandNames<'a> {
    pub(super) module: &'a Module,
    pub(super) generated: &'a GeneratedNames,
    pub(super) function: u32,
    pub(super) inst: &'a Inst,
    /// The VGPR MSBs at the instruction.
    pub(super) banks: Banks,
}

impl Names for OperandNames<'_> {
    fn reference(&self, out: &mut Vec<u8>) {
        let function = &self.module.functions[self.function as usize];
        match function.references[self.inst.literal() as usize] {
            Reference::Address { place: target, base, addend, relocation } => {
                self.write_address(target, relocation, addend, base, out)
            }
            Reference::HighWord { place: target, base, addend } => {
                out.push(b'(');
                self.write_address(target, Relocation::None, addend, Some(base), out);
                out.extend_from_slice(b")>>32");
            }
            Reference::Expression(expression) => self.write_value(Value::Symbolic(expression), out),
        }
    }

    #[inline]
    fn register(&self, operand: usize, out: &mut Vec<u8>) -> bool {
        if self.banks == Banks::default() {
            return false;
        }
        let Some((register, bank)) = get_high_vgpr(self.inst, operand, self.banks) else { return false };
        write_high_vgpr(register, bank, out);
        true
    }
}

impl OperandNames<'_> {
    /// LLVM measures a literal from its own address unless its last operator is `-`, so the order matters.
    fn write_address(
        &self,
        target: Place,
        relocation: Relocation,
        addend: i64,
        base: Option<Place>,
        out: &mut Vec<u8>,
    ) {
        self.write_target(target, out);
        write_relocation(relocation, out);
        if addend != 0 {
            write!(out, "+{addend}").expect("writing to a `Vec` cannot fail");
        }
        if let Some(base) = base {
            out.push(b'-');
            self.write_target(base, out);
        }
    }

    fn write_target(&self, target: Place, out: &mut Vec<u8>) {
        match target {
            Place::Symbol(symbol) => self.write_symbol(symbol, out),
            Place::Label(label) => match self.module.functions[self.function as usize].label(label).symbol {
                Some(symbol) => self.write_symbol(symbol, out),
                None => self.generated.write_label(self.function, label.0, out),
            },
        }
    }

    fn write_symbol(&self, symbol: SymbolId, out: &mut Vec<u8>) {
        match self.module.symbols[symbol].name() {
            Some(name) => write_symbol_name(name, out),
            None => self.generated.write_anonymous(symbol.0, out),
        }
    }

    /// A variable is written out, since its name may mean something else here.
    fn write_value(&self, value: Value, out: &mut Vec<u8>) {
        let expression = match value {
            Value::Absolute(number) => {
                return write!(out, "{number}").expect("writing to a `Vec` cannot fail");
            }
            Value::Symbolic(expression) => expression,
        };
        let mut list = |open: &str, values: &[Value], separator: &str| {
            out.extend_from_slice(open.as_bytes());
            for (index, &value) in values.iter().enumerate() {
                out.extend_from_slice(if index == 0 { "" } else { separator }.as_bytes());
                self.write_value(value, out);
            }
            out.push(b')');
        };
        match self.module.symbols[expression] {
            Expr::Unary(operator, operand) => list(&format!("({}", operator.spelling()), &[operand], ""),
            Expr::Binary(operator, left, right) => list("(", &[left, right], operator.spelling()),
            Expr::Call(builtin, ref arguments) => list(&format!("{}(", builtin.name()), arguments, ", "),
            Expr::Symbol(symbol, relocation) => match self.module.symbols[symbol].definition {
                wavesmith_ir::Definition::Variable { first, .. } if relocation == Relocation::None => {
                    self.write_value(first, out)
                }
                _ => {
                    self.write_symbol(symbol, out);
                    write_relocation(relocation, out);
                }
            },
        }
    }
}

pub fn write_relocation(relocation: Relocation, out: &mut Vec<u8>) {
    out.extend(RELOCATIONS.iter().filter(|known| known.1 == relocation).flat_map(|known| known.0.bytes()));
}
