//! Modules, functions and instructions, with their control flow.

mod accesses;
mod allocation;
mod callees;
mod callers;
mod diagnostic;
mod evaluate;
mod expression;
mod flow;
mod function;
mod hidden_state;
mod kernel;
mod loops;
mod memory_order;
mod module;
mod preload;
mod reference;
mod returns;
mod section;
mod source;
mod symbol;
mod translation;
mod union_find;
mod unit_set;
mod worklist;

pub use accesses::AccessTable;
pub use allocation::{VirtualNames, VirtualRun};
pub use diagnostic::{Diagnostic, Expansion, Location, Severity, Span, abbreviate_name};
pub use evaluate::{Evaluator, Linear};
pub use expression::{BinaryOp, Builtin, Expr, ExprId, UnaryOp, Value};
pub use flow::{Exit, Flow};
pub use function::Spills;
pub use function::{
    Block, BlockId, Function, FunctionKind, Inst, Label, LabelId, Origin, Reason, Resources, SourceId,
};
pub use hidden_state::{HiddenState, SharedState};
pub use kernel::{Kernel, Metadata, Node};
pub use loops::Loop;
pub use memory_order::MemoryOrder;
pub use module::Module;
pub use preload::PRELOAD_ENTRY;
pub use reference::{Place, Reference, Relocation};
pub use section::{Content, Piece, Section, SectionId};
pub use source::{
    ExternalSymbol, Frame, FrameKind, FunctionText, IncludedData, MemberLocation, Source, Statement,
    StatementKind,
};
pub use symbol::{Binding, Definition, Symbol, SymbolId, SymbolKind, Symbols, Visibility};
pub use translation::Translation;
pub use union_find::UnionFind;
pub use unit_set::UnitSet;
pub use worklist::Worklist;
