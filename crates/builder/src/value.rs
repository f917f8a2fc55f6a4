//! The arguments of an instruction, as a generator passes them.

use std::fmt::{self, Display, Formatter};

use crate::{Class, MemoryModifiers, Register, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    /// Booleans and numbered enumerations too.
    Integer(i128),
    Float(f64),
    /// A string: an expression, a comment or an `InstType`.
    Text(String),
    /// The text of any other object, such as `VCC()` or the modifiers of an ALU instruction.
    Printed(String),
    Register(Register),
    List(Vec<u32>),
    Memory(MemoryModifiers),
}

/// The values of a class's parameters.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub(crate) class: &'a Class,
    pub(crate) values: &'a [Value],
}

impl<'a> Arguments<'a> {
    /// [`Value::None`] where the class has no such parameter.
    pub(crate) fn get(self, name: &str) -> &'a Value {
        let index = self.class.parameters.iter().position(|parameter| parameter.name == name);
        index.map_or(&Value::None, |index| &self.values[index])
    }

    /// 0 for `None`.
    pub(crate) fn get_integer(self, name: &str) -> Result<i128> {
        match self.get(name) {
            Value::None => Ok(0),
            Value::Integer(integer) => Ok(*integer),
            other => Err(format!("`{name}` must be a number, not `{other}`")),
        }
    }

    pub(crate) fn get_flag(self, name: &str) -> Result<bool> {
        Ok(self.get_integer(name)? != 0)
    }
}

impl Value {
    pub(crate) fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Empty unless it is a string or a printed object.
    pub(crate) fn as_text(&self) -> &str {
        match self {
            Value::Text(text) | Value::Printed(text) => text,
            _ => "",
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        *self == Value::Integer(0) || matches!(self.as_text(), "0" | "0x0")
    }

    pub(crate) fn is_off(&self) -> bool {
        self.is_none()
            || self.as_text() == "off"
            || matches!(self, Value::Register(register) if register.is_off())
    }
}

/// As an operand.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Value::None => out.write_str("None"),
            Value::Integer(integer) => integer.fmt(out),
            // Unlike `Display`, this keeps the point, without which the assembler reads an integer.
            Value::Float(float) => write!(out, "{float:?}"),
            Value::Text(_) | Value::Printed(_) => out.write_str(self.as_text()),
            Value::Register(register) => register.fmt(out),
            Value::List(list) => write!(out, "{list:?}"),
            Value::Memory(_) => out.write_str("memory modifiers"),
        }
    }
}
