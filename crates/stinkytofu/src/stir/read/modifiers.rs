//! `mod.*` attributes as assembly modifiers, in the order that the assembler requires.

use std::borrow::Cow;
use std::fmt::Write;

use smallvec::SmallVec;
use wavesmith_isa::{MemoryKind, Modifier, Opcode, OperandKind, Takes};

use super::operands::Operand;
use super::syntax::{Attribute, Operation};
use super::token::Token;
use crate::stir::attributes::{EXTENSION, Field, FieldKind, KEYS, PRESERVED_KEYS, WAIT_KEYS, get_fields};
use crate::stir::parts;
use wavesmith_asm::cursor::Parsed;
use wavesmith_asm::format_dpp_control;

/// Each with its name, which is empty where the spelling does not show it.
pub(super) struct Modifiers<'a> {
    opcodes: &'a [Opcode],
    list: SmallVec<(Option<Modifier>, Cow<'static, str>), 8>,
}

/// For each attribute of an operation, its row in [`KEYS`], if it has one.
pub(super) type Fields = SmallVec<Option<&'static Field>, 12>;

/// Fails on a key or a field that is unknown.
pub(super) fn look_up_fields(operation: &Operation, found: &mut Fields) -> Parsed<()> {
    for group in operation.iter_groups() {
        let key = group[0].key;
        let is_key = |known: &str| known.as_bytes() == key.raw;
        let fields = get_fields(key.raw).unwrap_or_default();
        let waits = WAIT_KEYS.iter().find(|known| is_key(known.0)).map_or(&[][..], |known| known.1);
        let known = || fields.iter().map(|field| field.name).chain(waits.iter().map(|field| field.0));
        for Attribute { field, .. } in group {
            let row = fields.iter().find(|known| known.name.as_bytes() == field.raw);
            found.push(row);
            if row.is_some()
                || known().any(|known| field.raw.is_empty() || known.as_bytes() == field.raw)
                || is_key(EXTENSION)
                || PRESERVED_KEYS.into_iter().any(is_key)
            {
                continue;
            }
            let list = |names: Vec<&str>| format!("expected one of {}", names.join(", "));
            return Err(if known().next().is_some() {
                field
                    .create_error(format!("`mod.{}` has no field `{}`", key.to_text(), field.to_text()))
                    .with_help(list(known().collect()))
            } else {
                let keys = KEYS
                    .iter()
                    .map(|key| key.0)
                    .chain(WAIT_KEYS.iter().map(|key| key.0))
                    .chain(PRESERVED_KEYS);
                key.create_error(format!("unknown attribute `mod.{}`", key.to_text()))
                    .with_help(list(keys.collect()))
            });
        }
    }
    Ok(())
}

impl<'a> Modifiers<'a> {
    pub(super) fn new(opcodes: &'a [Opcode]) -> Modifiers<'a> {
        Modifiers { opcodes, list: SmallVec::new() }
    }

    pub(super) fn add_fields(&mut self, operation: &Operation, rows: &Fields) -> Parsed<()> {
        for (Attribute { key, field, value }, row) in operation.attributes.iter().zip(rows) {
            if let Some(row) = row {
                if matches!(
                    (row.kind, value.raw),
                    (FieldKind::Indirect, _) | (FieldKind::Flag, b"false") | (FieldKind::Number, b"0")
                ) {
                    continue;
                }
                if let Some(text) = self.format_field(row, value)? {
                    self.list.push((Modifier::named(row.modifier.as_bytes()), text));
                }
            } else if key.raw == EXTENSION.as_bytes() && !field.raw.is_empty() && value.raw != b"false" {
                let name = field.to_text();
                let text = if value.raw == b"true" {
                    name.into_owned()
                } else {
                    [&name, ":", &value.to_text()].concat()
                };
                self.list.push((Modifier::named(field.raw), text.into()));
            }
        }
        if self.list.iter().any(|(_, text)| text.bytes().any(|byte| matches!(byte, b'\n' | b'\r'))) {
            return Err(operation.name.create_error("a modifier cannot contain a line break"));
        }
        Ok(())
    }

    /// Adds the modifiers that StinkyTofu leaves implicit on a memory access. The first `results` of `operands` are
    /// written.
    pub(super) fn complete_access(&mut self, operands: &mut [Operand], results: usize) {
        if let Some(memory) = self.opcodes.first().and_then(|opcode| opcode.memory()) {
            self.complete_address(operands);
            self.translate_cache_policy(memory.kind, results > 0);
        }
    }

    fn format_field(&self, field: &Field, value: &Token) -> Parsed<Option<Cow<'static, str>>> {
        let valued = |value: &dyn std::fmt::Display| {
            let mut text = String::with_capacity(32);
            write!(text, "{}:{value}", field.modifier).expect("writing to a `String` cannot fail");
            Cow::from(text)
        };
        let text = value.to_bytes();
        let is_unset = text.is_empty() || text.ends_with(b"NONE");
        Ok(match field.kind {
            FieldKind::Indirect => None,
            FieldKind::NamedFlag | FieldKind::Name | FieldKind::Text if is_unset => None,
            FieldKind::Flag | FieldKind::NamedFlag => (text.eq_ignore_ascii_case(field.modifier.as_bytes())
                || value.parse_boolean()?)
            .then_some(field.modifier.into()),
            FieldKind::Number => Some(value.parse_integer::<i32>()?)
                .filter(|&number| number != 0)
                .map(|number| valued(&number)),
            FieldKind::Mask => Some(valued(&format_args!("{:#x}", value.parse_integer::<u8>()?))),
            FieldKind::Name => Some([field.modifier, ":", &value.to_text()].concat().into()),
            FieldKind::Text => Some(value.to_text().trim().to_owned().into()),
            FieldKind::List => match &value.parse_integers()?[..] {
                [byte] if field.name == "byte_sel" => Some(valued(byte)),
                list if list.is_empty()
                    || field.name.starts_with("neg") && list.iter().all(|&bit| bit == 0) =>
                {
                    None
                }
                list => Some(valued(&format!("{list:?}").replace(' ', ""))),
            },
            FieldKind::Choice(spellings) => {
                let spelling = spellings.get(value.parse_integer::<usize>()?);
                let spelling = spelling
                    .ok_or_else(|| value.create_error(format!("expected 0 to {}", spellings.len() - 1)))?;
                (!spelling.is_empty()).then_some((*spelling).into())
            }
            FieldKind::DppControl => match (value.parse_integer::<u16>()?, self.opcodes.first()) {
                (u16::MAX, _) | (_, None) => None,
                (bits, Some(opcode)) => Some(
                    format_dpp_control(bits.into(), opcode.arch())
                        .ok_or_else(|| value.create_error("invalid DPP control number"))?
                        .into(),
                ),
            },
        })
    }

    fn accepts_modifier(&self, modifier: Modifier) -> bool {
        self.opcodes.iter().any(|opcode| opcode.modifier_field(modifier).is_some())
    }

    fn remove_modifier(&mut self, predicate: impl Fn(&str) -> bool) -> Option<Cow<'static, str>> {
        let index = self.list.iter().position(|(_, text)| predicate(text))?;
        Some(self.list.remove(index).1)
    }

    fn has_modifier(&self, modifier: Modifier) -> bool {
        self.list.iter().any(|known| known.0 == Some(modifier))
    }

    fn add_modifier(&mut self, modifier: Modifier, text: impl Into<Cow<'static, str>>) {
        if !self.has_modifier(modifier) {
            self.list.push((Some(modifier), text.into()));
        }
    }

    /// A buffer's address register is an offset by default, and a zero after it becomes `null` where the encoding
    /// has no zero. A scalar access has one offset, however it is written.
    fn complete_address(&mut self, operands: &mut [Operand]) {
        let specs = self.opcodes[0].operands();
        // A load straight into LDS names no data register.
        let address = usize::from(!(self.has_modifier(Modifier::Lds) && operands.len() == 3));
        if self.accepts_modifier(Modifier::Offen) && operands.len() > 1 {
            if *operands[address].text == *b"off" {
                self.remove_modifier(|text| text == "offen");
            } else if !self.has_modifier(Modifier::Idxen) {
                self.add_modifier(Modifier::Offen, "offen");
                self.add_modifier(Modifier::Offset, "offset:0");
            }
            let accepts_zero = specs.last().is_some_and(|spec| spec.takes.contains(Takes::INLINE));
            if let [_, _, _, offset] = &mut operands[..]
                && !accepts_zero
                && parts::parse_integer(&offset.text) == Some(0)
            {
                *offset = Operand::new(b"null");
            }
        }
        let is_scalar = self
            .opcodes
            .iter()
            .flat_map(|opcode| opcode.operands())
            .any(|spec| spec.kind == OperandKind::Offset);
        if let Some(last) = operands.last_mut().filter(|_| is_scalar)
            && let Some(positional) = parts::parse_integer(&last.text)
            && let Some(named) = self.remove_modifier(|text| text.starts_with("offset:"))
        {
            let named = parts::parse_integer(&named.as_bytes()["offset:".len()..]).unwrap_or(0);
            *last = Operand::new(positional.wrapping_add(named).to_string().into_bytes());
        }
    }

    /// StinkyTofu's cache bits are the same on every target, and it names every hint as a load's. A bit that the
    /// target cannot express is kept, so that the assembly reader rejects it.
    fn translate_cache_policy(&mut self, kind: MemoryKind, has_result: bool) {
        let returns = kind == MemoryKind::Atomic && has_result;
        if self.accepts_modifier(Modifier::Sc1) {
            let scope = self.remove_modifier(|text| {
                ["CU", "SE", "DEV", "SYS"]
                    .iter()
                    .any(|scope_name| text.strip_prefix("scope:SCOPE_") == Some(scope_name))
            });
            let scope_name = scope.as_ref().map_or("", |scope| &scope["scope:SCOPE_".len()..]);
            let is_atomic = kind == MemoryKind::Atomic;
            if self.remove_modifier(|text| text == "glc").is_some()
                || returns
                || matches!(scope_name, "SE" | "SYS") && !is_atomic
            {
                self.add_modifier(Modifier::Sc0, "sc0");
            }
            if self.remove_modifier(|text| text == "slc").is_some()
                || scope_name == "SYS"
                || scope_name == "DEV" && !is_atomic
            {
                self.add_modifier(Modifier::Sc1, "sc1");
            }
        } else if self.accepts_modifier(Modifier::Th) {
            for older in ["glc", "slc"]
                .into_iter()
                .filter(|&bit| self.has_modifier(Modifier::Scope) || returns && bit == "glc")
                .collect::<SmallVec<_, 2>>()
            {
                self.remove_modifier(|text| text == older);
            }
            let streams = self.remove_modifier(|text| text == "nt").is_some();
            let hint = self.remove_modifier(|text| text.starts_with("th:"));
            let named = hint
                .as_ref()
                .and_then(|hint| hint.strip_prefix("th:TH_LOAD_").or(hint.strip_prefix("th:TH_STORE_")));
            let retention = named.or((streams && hint.is_none()).then_some("NT"));
            let hint = match (kind, retention) {
                (_, None) if hint.is_some() => hint,
                (MemoryKind::Atomic, None | Some("RT")) => returns.then_some("th:TH_ATOMIC_RETURN".into()),
                (MemoryKind::Atomic, Some(name)) => {
                    Some(format!("th:TH_ATOMIC_{name}{}", if returns { "_RETURN" } else { "" }).into())
                }
                (MemoryKind::Store | MemoryKind::CopyFromLds, Some(name)) => Some(
                    format!("th:TH_STORE_{}", name.replace("LU", "WB").replace("RESERVED", "NT_WB")).into(),
                ),
                (_, name) => name.map(|name| format!("th:TH_LOAD_{name}").into()),
            };
            self.list.extend(hint.map(|hint| (Some(Modifier::Th), hint)));
        }
    }

    pub(super) fn write_modifiers(&mut self, out: &mut Vec<u8>) {
        let find_index = |opcode: &Opcode, modifier: Option<Modifier>| {
            opcode
                .modifiers()
                .iter()
                .position(|field| Some(field.modifier.name()) == modifier.map(Modifier::name))
        };
        if self.list.len() > 1 {
            let fitting = self.opcodes.iter().rev().max_by_key(|opcode| {
                self.list.iter().filter_map(|known| find_index(opcode, known.0)).count()
            });
            self.list.sort_by_key(|known| fitting.and_then(|opcode| find_index(opcode, known.0)));
        }
        for (_, text) in &self.list {
            out.push(b' ');
            out.extend_from_slice(text.as_bytes());
        }
    }
}
