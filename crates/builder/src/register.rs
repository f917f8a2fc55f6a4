//! Registers by number, by `.set` name, or virtual.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use wavesmith_isa::Half;

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    /// rocisa's `regType`: one of [`Register::FILES`].
    pub file: &'static str,
    pub naming: Naming,
    /// Its number, or its index in a virtual array.
    pub index: u32,
    pub count: u32,
    pub is_negated: bool,
    pub is_absolute: bool,
    pub half: Option<Half>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Naming {
    Number,
    /// `ValuC+4` is written `v[vgprValuC+4]`.
    Symbol(Arc<str>),
    /// A symbol that is a macro's parameter.
    MacroParameter(Arc<str>),
    Virtual(Arc<str>),
    /// The token `off` instead of an address.
    Off,
}

impl Register {
    pub const FILES: [&str; 4] = ["v", "s", "acc", "m"];

    pub fn new(file: &'static str, naming: Naming, index: u32, count: u32) -> Register {
        Register { file, naming, index, count, is_negated: false, is_absolute: false, half: None }
    }

    /// A virtual array. Two with one name are the same registers.
    pub fn new_virtual(file: &'static str, name: &str, count: u32) -> Result<Register> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(format!(
                "expected letters, digits and `_` in a virtual register's name, found `{name}`"
            ));
        }
        Ok(Register::new(file, Naming::Virtual(name.into()), 0, count))
    }

    pub fn get_symbol(&self) -> Option<&str> {
        match &self.naming {
            Naming::Symbol(name) | Naming::MacroParameter(name) => Some(name),
            Naming::Number | Naming::Virtual(_) | Naming::Off => None,
        }
    }

    /// Adds to the symbol, if it has one.
    pub fn advance_symbol(&mut self, offset: i64) {
        if let Naming::Symbol(name) | Naming::MacroParameter(name) = &mut self.naming {
            *name = format!("{name}+{offset}").into();
        }
    }

    pub fn is_off(&self) -> bool {
        self.naming == Naming::Off
    }

    /// A subrange of a tuple.
    pub fn slice(&self, range: Range<u32>) -> Register {
        let mut part = Register { count: range.len() as u32, ..self.clone() };
        if self.get_symbol().is_none() {
            part.index = self.index.saturating_add(range.start);
        } else if range.start > 0 {
            part.advance_symbol(range.start.into());
        }
        part
    }

    /// Whether the two overlap, as far as their names show.
    pub fn overlaps(&self, other: &Register) -> bool {
        let ((base, start), (other_base, other_start)) = (self.split_offset(), other.split_offset());
        let is_virtual = |register: &Register| matches!(register.naming, Naming::Virtual(_));
        (self.file, base, is_virtual(self)) == (other.file, other_base, is_virtual(other))
            && start < other_start + i64::from(other.count)
            && other_start < start + i64::from(self.count)
    }

    /// The base name, and the sum of the offsets that are added to it.
    pub fn split_offset(&self) -> (&str, i64) {
        if let Naming::Virtual(name) = &self.naming {
            return (name, self.index.into());
        }
        let (mut base, mut start) = (self.get_symbol().unwrap_or_default(), i64::from(self.index));
        while let Some((rest, Ok(offset))) =
            base.rsplit_once('+').map(|(rest, term)| (rest, term.parse::<i32>()))
        {
            (base, start) = (rest, start + i64::from(offset));
        }
        (base, start)
    }

    fn write_name(&self, out: &mut Formatter) -> fmt::Result {
        let Register { file, index, .. } = *self;
        let extra = self.count.saturating_sub(1);
        let last = u64::from(index) + u64::from(extra);
        let slash = if matches!(self.naming, Naming::MacroParameter(_)) { "\\" } else { "" };
        match (&self.naming, extra) {
            (Naming::Off, _) => out.write_str("off"),
            (Naming::Number, 0) => out.write_str(file).and_then(|()| index.fmt(out)),
            (Naming::Number, _) => write!(out, "{file}[{index}:{last}]"),
            (Naming::Virtual(name), 0) => write!(out, "%{}_{name}[{index}]", &file[..1]),
            (Naming::Virtual(name), _) => write!(out, "%{}_{name}[{index}:{last}]", &file[..1]),
            (Naming::Symbol(name) | Naming::MacroParameter(name), 0) => {
                write!(out, "{file}[{slash}{file}gpr{name}]")
            }
            (Naming::Symbol(name) | Naming::MacroParameter(name), _) => {
                write!(out, "{file}[{slash}{file}gpr{name}:{slash}{file}gpr{name}+{extra}]")
            }
        }
    }
}

impl Display for Register {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        // The hardware negates last.
        if self.is_negated {
            out.write_str("-")?;
        }
        if self.is_absolute {
            out.write_str("abs(")?;
        }
        self.write_name(out)?;
        match self.half {
            Some(Half::Low) => out.write_str(".l")?,
            Some(Half::High) => out.write_str(".h")?,
            _ => {}
        }
        if self.is_absolute { out.write_str(")") } else { Ok(()) }
    }
}
