//! Evaluates expressions as far as what is known of their symbols allows.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavesmith_isa::Arch;

use crate::{
    BinaryOp, Builtin, Definition, Expr, ExprId, Relocation, SectionId, SymbolId, Symbols, UnaryOp, Value,
};

pub struct Evaluator<'a> {
    symbols: &'a Symbols,
    arch: Arch,
    folds_distances: bool,
    depth: u32,
    /// Variables share subexpressions, so without this the work could double with each one.
    known: FxHashMap<ExprId, Linear>,
    /// The stretches between the labels whose distances were folded.
    pub measured: Vec<(SectionId, Range<u32>)>,
}

/// `plus@relocation - minus + constant`, whose symbols are labels or undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linear {
    pub plus: Option<SymbolId>,
    pub minus: Option<SymbolId>,
    pub constant: i64,
    pub relocation: Relocation,
}

const TOO_DEEP: &str = "this is defined in terms of itself, or nests more than 1000 deep";
const NOT_LINEAR: &str = "this is neither a known number nor an address plus a number";

impl<'a> Evaluator<'a> {
    const MAX_DEPTH: u32 = 1000;
    /// Most expressions are shallower than this, and so allocate nothing.
    const REMEMBERED_FROM_DEPTH: u32 = 3;

    /// Leaves the distance between two labels open, since changing the code changes it.
    pub fn new(symbols: &'a Symbols, arch: Arch) -> Evaluator<'a> {
        Evaluator {
            symbols,
            arch,
            folds_distances: false,
            depth: 0,
            known: FxHashMap::default(),
            measured: Vec::new(),
        }
    }

    /// Takes labels to be where they were read.
    pub fn with_layout(symbols: &'a Symbols, arch: Arch) -> Evaluator<'a> {
        Evaluator { folds_distances: true, ..Evaluator::new(symbols, arch) }
    }

    pub fn absolute(&mut self, value: Value) -> Result<i64, &'static str> {
        self.linear(value)?.as_constant().ok_or("expected a value that is known here")
    }

    pub fn is_circular(&mut self, value: Value) -> bool {
        self.linear(value) == Err(TOO_DEEP)
    }

    pub fn linear(&mut self, value: Value) -> Result<Linear, &'static str> {
        let expression = match value {
            Value::Absolute(constant) => return Ok(Linear::from(constant)),
            Value::Symbolic(expression) => expression,
        };
        if let Some(&known) = self.known.get(&expression) {
            return Ok(known);
        }
        if self.depth == Evaluator::MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        let result = self.expression(expression);
        self.depth -= 1;
        if self.depth >= Evaluator::REMEMBERED_FROM_DEPTH {
            self.known.insert(expression, result?);
        }
        result
    }

    fn expression(&mut self, expression: ExprId) -> Result<Linear, &'static str> {
        match self.symbols[expression] {
            Expr::Symbol(symbol, relocation) => self.symbol(symbol, relocation),
            Expr::Unary(UnaryOp::Negate, operand) => self.linear(operand)?.negated(),
            Expr::Unary(operator, operand) => Ok(operator.apply(self.constant(operand)?).into()),
            Expr::Binary(operator @ (BinaryOp::Add | BinaryOp::Subtract), left, right) => {
                let (left, right) = (self.linear(left)?, self.linear(right)?);
                self.sum(left, if operator == BinaryOp::Add { right } else { right.negated()? })
            }
            Expr::Binary(operator, left, right) => Ok(operator
                .apply(self.constant(left)?, self.constant(right)?)
                .ok_or("division by zero")?
                .into()),
            Expr::Call(builtin, ref arguments) => {
                let arguments: Result<Vec<i64>, _> =
                    arguments.iter().map(|&value| self.constant(value)).collect();
                Ok(call(builtin, &arguments?, self.arch).ok_or("division by zero")?.into())
            }
        }
    }

    fn constant(&mut self, value: Value) -> Result<i64, &'static str> {
        self.linear(value)?.as_constant().ok_or(NOT_LINEAR)
    }

    fn symbol(&mut self, symbol: SymbolId, relocation: Relocation) -> Result<Linear, &'static str> {
        let Definition::Variable { first, .. } = self.symbols[symbol].definition else {
            return Ok(Linear { plus: Some(symbol), relocation, ..Linear::from(0) });
        };
        let value = self.linear(first)?;
        match relocation {
            Relocation::None => Ok(value),
            _ if value.plus.is_some() => Ok(Linear { relocation, ..value }),
            Relocation::Abs32Lo => Ok((value.constant & 0xffff_ffff).into()),
            Relocation::Abs32Hi => Ok((value.constant >> 32 & 0xffff_ffff).into()),
            Relocation::Abs64 => Ok(value),
            _ => Err("only an address can take this relocation"),
        }
    }

    fn sum(&mut self, left: Linear, right: Linear) -> Result<Linear, &'static str> {
        let relocation = if left.plus.is_some() { left.relocation } else { right.relocation };
        let mut constant = left.constant.wrapping_add(right.constant);
        let (mut added, mut subtracted) = ([left.plus, right.plus], [left.minus, right.minus]);
        if relocation == Relocation::None {
            for (plus, minus) in [(0, 1), (1, 0), (0, 0), (1, 1)] {
                if let Some(distance) =
                    added[plus].zip(subtracted[minus]).and_then(|(to, from)| self.distance(from, to))
                {
                    constant = constant.wrapping_add(distance);
                    (added[plus], subtracted[minus]) = (None, None);
                }
            }
        }
        let single = |pair: [Option<SymbolId>; 2]| {
            pair[0].and(pair[1]).map_or(Ok(pair[0].or(pair[1])), |_| Err(NOT_LINEAR))
        };
        Ok(Linear { plus: single(added)?, minus: single(subtracted)?, constant, relocation })
    }

    fn distance(&mut self, from: SymbolId, to: SymbolId) -> Option<i64> {
        if from == to {
            return Some(0);
        }
        let ((section, from), (other, to)) = (self.symbols[from].place()?, self.symbols[to].place()?);
        (self.folds_distances && section == other).then(|| {
            self.measured.push((section, from.min(to)..from.max(to)));
            i64::from(to) - i64::from(from)
        })
    }
}

impl Linear {
    pub fn as_constant(self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.constant)
    }

    fn negated(self) -> Result<Linear, &'static str> {
        let negated =
            Linear { plus: self.minus, minus: self.plus, constant: self.constant.wrapping_neg(), ..self };
        if self.relocation == Relocation::None { Ok(negated) } else { Err(NOT_LINEAR) }
    }
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Linear {
        Linear { plus: None, minus: None, constant, relocation: Relocation::None }
    }
}

/// The parser has checked the number of arguments.
fn call(builtin: Builtin, arguments: &[i64], arch: Arch) -> Option<i64> {
    /// The unit of `.amdhsa_inst_pref_size`.
    const CACHE_LINE: u64 = 128;
    let argument = |index: usize| arguments[index] as u64;
    let value = match builtin {
        Builtin::Max => return arguments.iter().copied().max(),
        Builtin::Min => return arguments.iter().copied().min(),
        Builtin::Or => return arguments.iter().copied().reduce(|left, right| left | right),
        Builtin::AlignTo => argument(0).checked_next_multiple_of(argument(1))?,
        Builtin::ExtraSgprs => arch.extra_sgprs(argument(0) != 0).into(),
        Builtin::TotalVgprs if arch.subtarget().agprs > 0 && argument(0) > 0 => {
            argument(1).checked_next_multiple_of(4)?.wrapping_add(argument(0))
        }
        Builtin::TotalVgprs => argument(0).max(argument(1)),
        Builtin::InstPrefSize => argument(0).div_ceil(CACHE_LINE).min(255),
        Builtin::Occupancy => occupancy(std::array::from_fn(argument))?,
    };
    Some(value as i64)
}

/// LLVM's `occupancy()`, whose arguments describe the target in full.
fn occupancy([max_waves, granule, total_vgprs, generation, start, sgprs, vgprs]: [u64; 7]) -> Option<u64> {
    /// As LLVM numbers the generations.
    const GFX10: u64 = 9;
    let by_sgprs = match sgprs {
        0 => start,
        _ if generation >= GFX10 => max_waves,
        1..=80 => 10,
        81..=88 => 9,
        89..=100 => 8,
        _ => 7,
    };
    let by_vgprs = match vgprs {
        0 => start,
        _ => (total_vgprs / vgprs.checked_next_multiple_of(granule)?).max(1).min(max_waves),
    };
    Some(start.min(by_sgprs).min(by_vgprs))
}
