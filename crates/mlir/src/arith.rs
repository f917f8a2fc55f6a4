//! The `arith` dialect, element by element. Fast-math and overflow flags are allowed, and change nothing.

use super::function::{Lowering, Use, Value};
use super::scanner::Parsed;
use super::types::{Element, Type};
use wavesmith_lower::{Comparison, Dword, Dwords, Emitter, FloatOperation, Integer, IntegerOperation};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Binary(Binary),
    Unary(Unary),
    CompareIntegers,
    CompareFloats,
}

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Integer(IntegerOperation),
    Quotient { signed: bool },
    Remainder { signed: bool },
    RoundedQuotient { signed: bool, up: bool },
    Float(FloatOperation),
    IntegerRelation { comparison: Comparison, is_swapped: bool },
    FloatRelation(&'static str),
    Always(bool),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unary {
    Negate,
    Resize { signed: bool },
    Convert,
    ToFloat { signed: bool },
    ToInteger { signed: bool },
    Bitcast,
}

const FLOAT_RELATIONS: [(&str, &str); 14] = [
    ("oeq", "eq"),
    ("one", "lg"),
    ("olt", "lt"),
    ("ole", "le"),
    ("ogt", "gt"),
    ("oge", "ge"),
    ("ord", "o"),
    ("uno", "u"),
    ("ueq", "nlg"),
    ("une", "neq"),
    ("ult", "nge"),
    ("ule", "ngt"),
    ("ugt", "nle"),
    ("uge", "nlt"),
];

/// The operation `arith.<name>`.
pub(super) fn find_operation(name: &str) -> Option<Operation> {
    use IntegerOperation::*;
    let signed = !name.contains("ui");
    let integer = |operation| Operation::Binary(Binary::Integer(operation));
    let float = |operation| Operation::Binary(Binary::Float(operation));
    Some(match name {
        "addi" => integer(Add),
        "subi" => integer(Subtract),
        "muli" => integer(Multiply),
        "andi" => integer(And),
        "ori" => integer(Or),
        "xori" => integer(Xor),
        "shli" => integer(ShiftLeft),
        "shrsi" | "shrui" => integer(ShiftRight { signed }),
        "minsi" | "minui" => integer(Min { signed }),
        "maxsi" | "maxui" => integer(Max { signed }),
        "divsi" | "divui" => Operation::Binary(Binary::Quotient { signed }),
        "remsi" | "remui" => Operation::Binary(Binary::Remainder { signed }),
        "ceildivsi" | "ceildivui" => Operation::Binary(Binary::RoundedQuotient { signed, up: true }),
        "floordivsi" => Operation::Binary(Binary::RoundedQuotient { signed, up: false }),
        "addf" => float(FloatOperation::Add),
        "subf" => float(FloatOperation::Subtract),
        "mulf" => float(FloatOperation::Multiply),
        "divf" => float(FloatOperation::Divide),
        "minimumf" | "minnumf" => float(FloatOperation::Min { keeps_nan: name == "minimumf" }),
        "maximumf" | "maxnumf" => float(FloatOperation::Max { keeps_nan: name == "maximumf" }),
        "cmpi" => Operation::CompareIntegers,
        "cmpf" => Operation::CompareFloats,
        "negf" => Operation::Unary(Unary::Negate),
        "extsi" | "extui" | "trunci" | "index_cast" | "index_castui" => {
            Operation::Unary(Unary::Resize { signed })
        }
        "extf" | "truncf" => Operation::Unary(Unary::Convert),
        "sitofp" | "uitofp" => Operation::Unary(Unary::ToFloat { signed }),
        "fptosi" | "fptoui" => Operation::Unary(Unary::ToInteger { signed }),
        "bitcast" => Operation::Unary(Unary::Bitcast),
        _ => return None,
    })
}

impl Lowering<'_, '_> {
    pub(super) fn lower_arith(&mut self, operation: Operation, start: usize) -> Parsed<Value> {
        let binary = match operation {
            Operation::Unary(unary) => return self.lower_unary(unary, start),
            Operation::Binary(binary) => binary,
            Operation::CompareIntegers => self.parse_predicate(find_integer_relation)?,
            Operation::CompareFloats => self.parse_predicate(find_float_relation)?,
        };
        let ([a, b], value_type) = self.parse_operands_and_type()?;
        let (length, element) = value_type.get_elements();
        let mut elements = Vec::new();
        for index in 0..length {
            let (a, b) = (self.extract_element(&a.value, index), self.extract_element(&b.value, index));
            let result = binary
                .lower_element(&mut self.emitter, element, &a, &b)
                .filter(|_| !matches!(value_type, Type::MemRef(_)));
            elements.push(result.ok_or_else(|| {
                self.scanner.create_error_since(
                    start,
                    format!("this operation does not accept the type `{value_type}`"),
                )
            })?);
        }
        let is_comparison = !matches!(operation, Operation::Binary(_));
        Ok(self.pack_elements(
            if is_comparison { value_type.with_element(Element::BOOLEAN) } else { value_type },
            &elements,
        ))
    }

    pub(super) fn lower_select(&mut self) -> Parsed<Value> {
        let [condition, if_true, if_false] = self.parse_exact_operands()?;
        let mut condition_type = Type::Scalar(Element::BOOLEAN);
        let mut value_type = self.parse_trailing_type()?;
        if self.scanner.eat(",") {
            condition.expect_type(&value_type)?;
            let is_elementwise = value_type != condition_type;
            value_type = self.parse_type()?;
            condition_type =
                if is_elementwise { value_type.with_element(Element::BOOLEAN) } else { condition_type };
        }
        let (conditions, true_dwords, false_dwords) = (
            condition.expect_type(&condition_type)?,
            if_true.expect_type(&value_type)?,
            if_false.expect_type(&value_type)?,
        );
        if let [condition] = conditions[..] {
            return Ok(Value {
                value_type,
                dwords: self.select_dwords(condition, &true_dwords, &false_dwords),
            });
        }
        let mut elements = Vec::new();
        for (index, condition) in conditions.into_iter().enumerate() {
            let (if_true, if_false) =
                (self.extract_element(&if_true.value, index), self.extract_element(&if_false.value, index));
            elements.push(self.select_dwords(condition, &if_true, &if_false));
        }
        Ok(self.pack_elements(value_type, &elements))
    }

    fn lower_unary(&mut self, unary: Unary, start: usize) -> Parsed<Value> {
        let ([operand], from) = self.parse_operands_and_type()?;
        let to = match unary {
            Unary::Negate => from.clone(),
            _ => self.scanner.expect_keyword("to").and_then(|()| self.parse_type())?,
        };
        let ((length, source), (_, destination)) = (from.get_elements(), to.get_elements());
        let keeps_shape = from.with_element(destination) == to && to.with_element(source) == from;
        let mut elements = Vec::new();
        for index in 0..length {
            let element = self.extract_element(&operand.value, index);
            let result =
                unary.lower_element(&mut self.emitter, &element, source, destination).filter(|_| keeps_shape);
            elements.push(result.ok_or_else(|| {
                self.scanner
                    .create_error_since(start, format!("this operation cannot convert `{from}` to `{to}`"))
            })?);
        }
        Ok(self.pack_elements(to, &elements))
    }

    fn parse_predicate(&mut self, relation: fn(&str) -> Option<Binary>) -> Parsed<Binary> {
        let unknown = self.scanner.create_expected_error("a predicate");
        let name = self.scanner.eat_identifier().or_else(|| str::from_utf8(self.scanner.eat_string()?).ok());
        let relation = name.and_then(relation).ok_or(unknown)?;
        self.scanner.expect(",").map(|()| relation)
    }

    /// Operands of one type, their flags, and that type.
    fn parse_operands_and_type<const COUNT: usize>(&mut self) -> Parsed<([Use; COUNT], Type)> {
        let operands = self.parse_exact_operands::<COUNT>()?;
        let start = self.scanner.position();
        while let Some(flag) = self.scanner.eat_identifier() {
            match flag {
                "overflow" | "fastmath" => self.scanner.skip_token()?,
                "exact" | "nneg" | "to_nearest_even" => {}
                _ => {
                    return Err(self.scanner.create_error_since(start, format!("`{flag}` is not supported")));
                }
            }
        }
        let value_type = self.parse_trailing_type()?;
        operands.iter().try_for_each(|operand| operand.expect_type(&value_type).map(drop))?;
        Ok((operands, value_type))
    }
}

impl Binary {
    /// `None` if it does not accept this element type.
    fn lower_element(
        self,
        emitter: &mut Emitter,
        element: Element,
        a: &[Dword],
        b: &[Dword],
    ) -> Option<Dwords> {
        let condition = |dword| Dwords::from([dword]);
        let [x, y] = [a, b].map(|dwords| Integer::from_dwords(dwords, element.bits()));
        Some(match (self, element) {
            (Binary::Float(operation), Element::Float(format)) => {
                emitter.emit_float_operation(operation, format, a, b)
            }
            (Binary::FloatRelation(name), Element::Float(format)) => {
                condition(emitter.compare_floats(name, format, a, b))
            }
            (Binary::Always(value), Element::Float(_)) => condition(Dword::Constant(value.into())),
            _ if !element.is_integer() => return None,
            (Binary::Integer(operation), _) => emitter.emit_integer_operation(operation, x, y).to_dwords(),
            (Binary::Quotient { signed }, _) => emitter.divide(x, y, signed).0.to_dwords(),
            (Binary::Remainder { signed }, _) => emitter.divide(x, y, signed).1.to_dwords(),
            (Binary::RoundedQuotient { signed, up }, _) => {
                emitter.divide_rounding(x, y, signed, up).to_dwords()
            }
            (Binary::IntegerRelation { comparison, is_swapped }, _) => condition(if is_swapped {
                emitter.compare_integers(comparison, y, x)
            } else {
                emitter.compare_integers(comparison, x, y)
            }),
            _ => return None,
        })
    }
}

impl Unary {
    /// `None` if it does not accept these element types.
    fn lower_element(
        self,
        emitter: &mut Emitter,
        value: &[Dword],
        from: Element,
        to: Element,
    ) -> Option<Dwords> {
        let integer = Integer::from_dwords(value, from.bits());
        Some(match (self, from, to) {
            (Unary::Negate, Element::Float(format), _) => emitter.negate_float(format, value),
            (Unary::Convert, Element::Float(from), Element::Float(to)) => {
                emitter.convert_float(value, from, to)
            }
            (Unary::Resize { signed }, ..) if from.is_integer() && to.is_integer() => {
                emitter.resize_integer(integer, to.bits(), signed).to_dwords()
            }
            (Unary::ToFloat { signed }, Element::Integer(_), Element::Float(to)) => {
                emitter.convert_integer_to_float(integer, signed, to)
            }
            (Unary::ToInteger { signed }, Element::Float(from), Element::Integer(bits)) => {
                emitter.convert_float_to_integer(value, from, signed, bits).to_dwords()
            }
            (Unary::Bitcast, ..) if from.bits() == to.bits() => value.into(),
            _ => return None,
        })
    }
}

fn find_integer_relation(predicate: &str) -> Option<Binary> {
    let signed = predicate.starts_with('s');
    let comparison = match predicate {
        "eq" => Comparison::Equal,
        "ne" => Comparison::NotEqual,
        "slt" | "ult" | "sgt" | "ugt" => Comparison::Less { signed },
        "sle" | "ule" | "sge" | "uge" => Comparison::LessOrEqual { signed },
        _ => return None,
    };
    Some(Binary::IntegerRelation { comparison, is_swapped: predicate.contains('g') })
}

fn find_float_relation(predicate: &str) -> Option<Binary> {
    let relation = FLOAT_RELATIONS.iter().find(|(known, _)| *known == predicate);
    relation
        .map(|(_, name)| Binary::FloatRelation(name))
        .or_else(|| predicate.parse().ok().map(Binary::Always))
}
