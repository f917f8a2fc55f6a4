//! Labels, variables, and the directives that describe symbols.

use wavesmith_ir::{
    Binding, Content, Definition, ExternalSymbol, SourceId, StatementKind, Symbol, SymbolId, SymbolKind,
    Value,
};

use super::Reader;
use super::code_buffer::MarkerKind;
use crate::cursor::{Cursor, Parsed, SyntaxError};
use crate::expression;

/// A symbol's name, bare or in quotes.
pub(super) fn parse_name<'text>(cursor: &mut Cursor<'text>) -> Parsed<&'text [u8]> {
    match cursor.eat_identifier() {
        Some(name) => Ok(name),
        None if cursor.peek() == b'"' => cursor.parse_quoted(),
        None => Err(cursor.create_expected_error("a name")),
    }
}

fn create_redefinition_error(name: &[u8], start: usize) -> Box<SyntaxError> {
    SyntaxError::new(start..start + name.len(), format!("`{}` is already defined", name.escape_ascii()))
}

impl Reader<'_> {
    /// Sets the variables of `--defsym`.
    pub(super) fn define_external_symbols(&mut self) {
        for (name, value) in &self.options.definitions {
            let symbol = self.environment.symbols.intern(name.as_bytes());
            self.define_variable(symbol, Value::Absolute(*value), SourceId(0));
            self.source.external_symbols.insert(name.as_bytes().into(), ExternalSymbol::Defined(*value));
        }
    }

    /// `name:`, with `cursor` at the colon.
    pub(super) fn parse_label(&mut self, name: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        cursor.advance(1);
        self.set_kind(StatementKind::Label);
        match self.intern_undefined_symbol(name, start) {
            Ok(symbol) => self.define_label(symbol),
            Err(error) => self.report_error(error),
        }
        Ok(())
    }

    pub(super) fn intern_undefined_symbol(&mut self, name: &[u8], start: usize) -> Parsed<SymbolId> {
        let symbol = self.environment.symbols.intern(name);
        let is_free = self.environment.symbols[symbol].definition == Definition::Undefined && name != b".";
        if is_free { Ok(symbol) } else { Err(create_redefinition_error(name, start)) }
    }

    pub(super) fn define_label(&mut self, symbol: SymbolId) {
        let ((section, offset), source) = (self.sections.get_location(), self.get_current_statement());
        self.environment.symbols[symbol].definition = Definition::Label { section, offset, source };
        if self.environment.symbols[symbol].kind == SymbolKind::Function {
            self.sections.start_function();
        }
        self.sections.add_marker(MarkerKind::Label(symbol), source);
    }

    /// `.set name, value`.
    pub(super) fn parse_set(&mut self, may_redefine: bool, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let name = parse_name(cursor)?;
        cursor.expect(b',')?;
        if !may_redefine && self.environment.is_defined(name) {
            return Err(create_redefinition_error(name, start));
        }
        self.assign_variable(name, start, cursor)
    }

    /// Gives `name`, which is at `start`, the value that `cursor` is at.
    pub(super) fn assign_variable(&mut self, name: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        if name == b"." {
            return self.parse_origin(cursor);
        }
        self.set_kind(StatementKind::Assignment);
        if self.environment.get_register_count(name).is_some() {
            let value = expression::parse_absolute(cursor, &mut self.environment)?;
            self.environment.get_register_count(name).into_iter().for_each(|count| *count = value);
            return Ok(());
        }
        let value = expression::parse(cursor, &mut self.environment)?;
        let symbol = self.environment.symbols.intern(name);
        if let Definition::Label { .. } | Definition::Common { .. } =
            self.environment.symbols[symbol].definition
        {
            return Err(create_redefinition_error(name, start));
        }
        self.define_variable(symbol, value, SourceId(self.get_current_statement().0 + 1));
        Ok(())
    }

    fn define_variable(&mut self, symbol: SymbolId, value: Value, from: SourceId) {
        let definition = &mut self.environment.symbols[symbol].definition;
        let first = if let Definition::Variable { first, .. } = *definition { first } else { value };
        *definition = Definition::Variable { first, latest: value };
        self.source.assignments.push((symbol, from, value));
    }

    /// Applies a directive such as `.globl` to each symbol of its list.
    pub(super) fn declare_symbols(&mut self, cursor: &mut Cursor, apply: fn(&mut Symbol)) -> Parsed<()> {
        loop {
            let symbol = self.environment.symbols.intern(parse_name(cursor)?);
            apply(&mut self.environment.symbols[symbol]);
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    pub(super) fn parse_symbol_type(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let token = parse_name(cursor)?;
        cursor.eat(b',');
        let start = cursor.position();
        if matches!(cursor.peek(), b'@' | b'%' | b'#') {
            cursor.advance(1);
        }
        let kind = match &parse_name(cursor)?.to_ascii_lowercase()[..] {
            b"function" | b"stt_func" => SymbolKind::Function,
            b"object" | b"stt_object" | b"common" | b"stt_common" => SymbolKind::Object,
            b"notype" | b"stt_notype" => SymbolKind::None,
            _ => return Err(cursor.create_error_since(start, "expected `@function`, `@object` or `@notype`")),
        };
        let symbol = self.environment.symbols.intern(token);
        self.environment.symbols[symbol].kind = kind;
        Ok(())
    }

    pub(super) fn parse_symbol_size(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let symbol = self.environment.symbols.intern(parse_name(cursor)?);
        cursor.expect(b',')?;
        self.environment.symbols[symbol].size = Some(expression::parse(cursor, &mut self.environment)?);
        Ok(())
    }

    /// `.comm` or `.lcomm`. A local one is allocated in `.bss`.
    pub(super) fn parse_common(&mut self, is_local: bool, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let (symbol, size, alignment) = self.parse_storage(true, 1, cursor)?;
        if !is_local && self.environment.symbols[symbol].binding != Some(Binding::Local) {
            self.environment.symbols[symbol].definition = Definition::Common { alignment, in_lds: false };
            return Ok(());
        }
        let source = self.get_current_statement();
        let outer = self.sections.enter_bss();
        let aligned = self.sections.add_alignment(alignment, None, u32::MAX, source);
        self.define_label(symbol);
        let placed = self.sections.add_content(Content::Fill { pattern: 0, width: 1 }, size.into(), source);
        self.sections.resume_section(outer);
        aligned.and(placed).map_err(|message| cursor.create_error_since(start, message))
    }

    /// `.amdgpu_lds`.
    pub(super) fn parse_lds_variable(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (symbol, _, alignment) = self.parse_storage(false, 4, cursor)?;
        self.environment.symbols[symbol].definition = Definition::Common { alignment, in_lds: true };
        Ok(())
    }

    /// `name, size[, alignment]`.
    fn parse_storage(
        &mut self,
        is_exponent: bool,
        default_alignment: u32,
        cursor: &mut Cursor,
    ) -> Parsed<(SymbolId, u32, u32)> {
        let start = cursor.position();
        let symbol = self.intern_undefined_symbol(parse_name(cursor)?, start)?;
        cursor.expect(b',')?;
        let size = self.parse_bounded(0, u32::MAX.into(), cursor)?;
        let alignment =
            if cursor.eat(b',') { self.parse_alignment(is_exponent, cursor)? } else { default_alignment };
        let entry = &mut self.environment.symbols[symbol];
        (entry.kind, entry.size) = (SymbolKind::Object, Some(Value::Absolute(size)));
        Ok((symbol, size as u32, alignment))
    }
}
