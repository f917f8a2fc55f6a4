//! `arith.constant`: scalars, splats and lists of elements.

use super::function::{Lowering, Value};
use super::scanner::{Parsed, Scanner};
use super::types::{Element, Type};
use wavesmith_asm::float;
use wavesmith_lower::{Dwords, Float, Integer};

impl Lowering<'_, '_> {
    pub(super) fn lower_constant(&mut self) -> Parsed<Value> {
        self.scanner.parse_attributes()?;
        // The type comes after the literal, which is read once that is known.
        let mut literal = self.scanner;
        let start = literal.position();
        let is_boolean = self.scanner.eat_keyword("true") || self.scanner.eat_keyword("false");
        let is_dense = !is_boolean && self.scanner.eat_keyword("dense");
        if is_dense {
            self.scanner.skip_token()?;
        } else if !is_boolean {
            self.scanner.eat("-");
            self.scanner.parse_number()?;
        }
        let is_typed = !is_boolean || self.scanner.peek() == b':';
        let value_type = if is_typed { self.parse_trailing_type()? } else { Type::Scalar(Element::BOOLEAN) };
        let elements = match value_type {
            Type::Scalar(element) if !is_dense => vec![parse_element_literal(&mut literal, element)?],
            Type::Vector(length, element) if is_dense => parse_dense_literal(&mut literal, length, element)?,
            _ => {
                return Err(self
                    .scanner
                    .create_error_since(start, format!("expected a constant of type `{value_type}`")));
            }
        };
        Ok(self.pack_elements(value_type, &elements))
    }
}

fn parse_dense_literal(scanner: &mut Scanner, length: usize, element: Element) -> Parsed<Vec<Dwords>> {
    let start = scanner.position();
    scanner.expect("dense")?;
    scanner.expect("<")?;
    let elements = match scanner.eat("[") {
        true => scanner.parse_list("]", |scanner| parse_element_literal(scanner, element))?,
        false => vec![parse_element_literal(scanner, element)?; length],
    };
    scanner.expect(">")?;
    if elements.len() != length {
        return Err(scanner
            .create_error_since(start, format!("expected {length} elements, found {}", elements.len())));
    }
    Ok(elements)
}

fn parse_element_literal(scanner: &mut Scanner, element: Element) -> Parsed<Dwords> {
    let (start, width) = (scanner.position(), element.bits());
    let mut ahead = *scanner;
    let sign = if ahead.eat("-") { -1.0 } else { 1.0 };
    let is_bit_pattern = ahead.peek() == b'0' && { ahead }.eat("0x");
    let bits = match element {
        Element::BOOLEAN if scanner.eat_keyword("true") => Some(1),
        Element::BOOLEAN if scanner.eat_keyword("false") => Some(0),
        _ if element.is_integer() || is_bit_pattern => Some(scanner.parse_integer()?)
            .filter(|value| (-(1 << (width - 1))..1 << width).contains(value))
            .map(|value| value as u64),
        _ => {
            let magnitude = ahead.parse_number()?.parse::<f64>().ok();
            *scanner = ahead;
            magnitude.and_then(|magnitude| encode_float(sign * magnitude, element))
        }
    };
    let bits = bits.ok_or_else(|| {
        scanner.create_error_since(start, format!("expected a constant of type `{element}`"))
    })?;
    Ok(Integer::from_constant(bits, width).to_dwords())
}

fn encode_float(value: f64, element: Element) -> Option<u64> {
    let (exponent_bits, fraction_bits) = match element {
        Element::Float(Float::F64) => return Some(value.to_bits()),
        Element::Float(Float::F32) => (8, 23),
        Element::Float(Float::Bf16) => (8, 7),
        Element::Float(Float::F16) => (5, 10),
        _ => return None,
    };
    Some(float::narrow_float(value, exponent_bits, fraction_bits).bits as u64)
}
