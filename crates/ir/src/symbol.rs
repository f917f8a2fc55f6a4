//! A module's symbols, and the expressions over them that could not be folded as they were read.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Expr, ExprId, SectionId, SourceId, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub u32);

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    symbols: Vec<Symbol>,
    by_name: FxHashMap<Arc<[u8]>, SymbolId>,
    expressions: Vec<Expr>,
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    /// `None` for `.` and for numeric labels.
    name: Option<Arc<[u8]>>,
    pub definition: Definition,
    /// `None` where no directive gave one.
    pub binding: Option<Binding>,
    pub visibility: Visibility,
    pub kind: SymbolKind,
    pub size: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definition {
    #[default]
    Undefined,
    Label {
        section: SectionId,
        offset: u32,
        source: SourceId,
    },
    /// Uses that come before any assignment take the `first` value.
    Variable {
        first: Value,
        latest: Value,
    },
    /// Storage that the linker places: `.comm`, or `.amdgpu_lds` for LDS.
    Common {
        alignment: u32,
        in_lds: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

/// Numbered as ELF does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Default,
    Internal,
    Hidden,
    Protected,
}

/// Numbered as ELF does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SymbolKind {
    #[default]
    None,
    Object,
    Function,
}

impl Symbols {
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    /// The symbol of this name, which starts out undefined.
    pub fn intern(&mut self, name: &[u8]) -> SymbolId {
        self.find(name).unwrap_or_else(|| {
            let (symbol, name) = (self.anonymous(), Arc::<[u8]>::from(name));
            self[symbol].name = Some(name.clone());
            self.by_name.insert(name, symbol);
            symbol
        })
    }

    pub fn anonymous(&mut self) -> SymbolId {
        self.symbols.push(Symbol::default());
        SymbolId(self.symbols.len() as u32 - 1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SymbolId, &Symbol)> {
        self.symbols.iter().enumerate().map(|(index, symbol)| (SymbolId(index as u32), symbol))
    }

    /// The labels and undefined symbols in an expression, unless it has more than `limit` terms.
    pub fn named_by(&self, expression: ExprId, limit: usize) -> Option<Vec<SymbolId>> {
        let (mut named, mut pending) = (Vec::new(), vec![Value::Symbolic(expression)]);
        for _ in 0..limit {
            match pending.pop() {
                Some(Value::Symbolic(expression)) => named.extend(self.expand(expression, &mut pending)),
                Some(Value::Absolute(_)) => {}
                None => return Some(named),
            }
        }
        None
    }

    /// One step of a walk: adds what `expression` is made of to `parts`, or gives the symbol that it is.
    pub fn expand(&self, expression: ExprId, parts: &mut Vec<Value>) -> Option<SymbolId> {
        match self[expression] {
            Expr::Symbol(symbol, _) => match self[symbol].definition {
                Definition::Variable { first, .. } => parts.push(first),
                _ => return Some(symbol),
            },
            Expr::Unary(_, operand) => parts.push(operand),
            Expr::Binary(_, left, right) => parts.extend([left, right]),
            Expr::Call(_, ref arguments) => parts.extend(arguments),
        }
        None
    }

    #[inline]
    pub fn expression_count(&self) -> usize {
        self.expressions.len()
    }

    pub fn add_expression(&mut self, expression: Expr) -> ExprId {
        self.expressions.push(expression);
        ExprId(self.expressions.len() as u32 - 1)
    }
}

impl Symbol {
    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    /// The section and the offset of a label.
    pub fn place(&self) -> Option<(SectionId, u32)> {
        if let Definition::Label { section, offset, .. } = self.definition {
            Some((section, offset))
        } else {
            None
        }
    }

    /// The statement that defines a label.
    pub fn source(&self) -> Option<SourceId> {
        if let Definition::Label { source, .. } = self.definition { Some(source) } else { None }
    }

    pub fn is_local(&self) -> bool {
        let is_common = matches!(self.definition, Definition::Common { .. });
        self.binding.map_or(!is_common, |binding| binding == Binding::Local)
    }

    /// Whether it stays out of an object's symbol table, as `.L` labels do.
    pub fn is_temporary(&self) -> bool {
        self.name().is_none_or(|name| name.starts_with(b".L"))
    }
}

impl SymbolId {
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Index<SymbolId> for Symbols {
    type Output = Symbol;

    fn index(&self, symbol: SymbolId) -> &Symbol {
        &self.symbols[symbol.index()]
    }
}

impl IndexMut<SymbolId> for Symbols {
    fn index_mut(&mut self, symbol: SymbolId) -> &mut Symbol {
        &mut self.symbols[symbol.index()]
    }
}

impl Index<ExprId> for Symbols {
    type Output = Expr;

    fn index(&self, expression: ExprId) -> &Expr {
        &self.expressions[expression.0 as usize]
    }
}
