//! Assembler expressions, with the arithmetic that LLVM gives them.

use crate::{Relocation, SymbolId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExprId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Absolute(i64),
    /// Depends on an address, or on a symbol that is defined further on.
    Symbolic(ExprId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Symbol(SymbolId, Relocation),
    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    Call(Builtin, Box<[Value]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Complement,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    LogicalOr,
    LogicalAnd,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Or,
    OrNot,
    Xor,
    And,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
}

/// The functions that LLVM adds for AMDGPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Max,
    Min,
    Or,
    AlignTo,
    ExtraSgprs,
    TotalVgprs,
    Occupancy,
    InstPrefSize,
}

impl UnaryOp {
    pub fn apply(self, value: i64) -> i64 {
        match self {
            UnaryOp::Negate => value.wrapping_neg(),
            UnaryOp::Complement => !value,
            UnaryOp::Not => i64::from(value == 0),
        }
    }

    pub fn spelling(self) -> &'static str {
        match self {
            UnaryOp::Negate => "-",
            UnaryOp::Complement => "~",
            UnaryOp::Not => "!",
        }
    }
}

impl BinaryOp {
    /// `None` for a division by zero. A true comparison is -1, and `>>` shifts zeros in.
    #[inline]
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        let comparison = |holds: bool| -i64::from(holds);
        Some(match self {
            BinaryOp::LogicalOr => i64::from(left != 0 || right != 0),
            BinaryOp::LogicalAnd => i64::from(left != 0 && right != 0),
            BinaryOp::Equal => comparison(left == right),
            BinaryOp::NotEqual => comparison(left != right),
            BinaryOp::Less => comparison(left < right),
            BinaryOp::LessOrEqual => comparison(left <= right),
            BinaryOp::Greater => comparison(left > right),
            BinaryOp::GreaterOrEqual => comparison(left >= right),
            BinaryOp::Add => left.wrapping_add(right),
            BinaryOp::Subtract => left.wrapping_sub(right),
            BinaryOp::Or => left | right,
            BinaryOp::OrNot => left | !right,
            BinaryOp::Xor => left ^ right,
            BinaryOp::And => left & right,
            BinaryOp::Multiply => left.wrapping_mul(right),
            BinaryOp::Divide | BinaryOp::Remainder if right == 0 => return None,
            BinaryOp::Divide => left.wrapping_div(right),
            BinaryOp::Remainder => left.wrapping_rem(right),
            BinaryOp::ShiftLeft => left.wrapping_shl(right as u32),
            BinaryOp::ShiftRight => (left as u64).wrapping_shr(right as u32) as i64,
        })
    }

    pub fn spelling(self) -> &'static str {
        match self {
            BinaryOp::LogicalOr => "||",
            BinaryOp::LogicalAnd => "&&",
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::Less => "<",
            BinaryOp::LessOrEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterOrEqual => ">=",
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Or => "|",
            BinaryOp::OrNot => "!",
            BinaryOp::Xor => "^",
            BinaryOp::And => "&",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::Remainder => "%",
            BinaryOp::ShiftLeft => "<<",
            BinaryOp::ShiftRight => ">>",
        }
    }
}

impl Builtin {
    pub const ALL: [Builtin; 8] = {
        use Builtin::*;
        [Max, Min, Or, AlignTo, ExtraSgprs, TotalVgprs, Occupancy, InstPrefSize]
    };

    pub fn name(self) -> &'static str {
        match self {
            Builtin::Max => "max",
            Builtin::Min => "min",
            Builtin::Or => "or",
            Builtin::AlignTo => "alignto",
            Builtin::ExtraSgprs => "extrasgprs",
            Builtin::TotalVgprs => "totalnumvgprs",
            Builtin::Occupancy => "occupancy",
            Builtin::InstPrefSize => "instprefsize",
        }
    }

    /// `None` where any number will do.
    pub fn argument_count(self) -> Option<usize> {
        match self {
            Builtin::Max | Builtin::Min | Builtin::Or => None,
            Builtin::InstPrefSize => Some(1),
            Builtin::AlignTo | Builtin::TotalVgprs => Some(2),
            Builtin::ExtraSgprs => Some(3),
            Builtin::Occupancy => Some(7),
        }
    }
}
