//! The elements of vectors: `vector.extract`, `vector.insert`, and what elementwise operations are built on.

use super::function::{Lowering, Value};
use super::scanner::Parsed;
use super::types::{Element, Type};
use wavesmith_lower::IntegerOperation::{Or, ShiftLeft, ShiftRight};
use wavesmith_lower::{Comparison, Dword, Dwords, Integer};

impl Lowering<'_, '_> {
    pub(super) fn lower_vector_extract(&mut self) -> Parsed<Value> {
        let vector = self.parse_operand()?;
        let (value_type, choices) = self.parse_position("from")?;
        vector.expect_type(&value_type)?;
        let mut dwords = self.extract_element(&vector.value, 0);
        for (index, is_chosen) in choices.into_iter().enumerate().filter(|&(_, choice)| choice != Dword::ZERO)
        {
            let element = self.extract_element(&vector.value, index);
            dwords = self.select_dwords(is_chosen, &element, &dwords);
        }
        Ok(Value { value_type: Type::Scalar(value_type.get_elements().1), dwords })
    }

    pub(super) fn lower_vector_insert(&mut self) -> Parsed<Value> {
        let [inserted, vector] = self.parse_exact_operands()?;
        let (value_type, choices) = self.parse_position("into")?;
        vector.expect_type(&value_type)?;
        let inserted = inserted.expect_type(&Type::Scalar(value_type.get_elements().1))?;
        let mut elements = Vec::new();
        for (index, is_chosen) in choices.into_iter().enumerate() {
            let old = self.extract_element(&vector.value, index);
            elements.push(self.select_dwords(is_chosen, &inserted, &old));
        }
        Ok(self.pack_elements(value_type, &elements))
    }

    /// One element, or the whole of a scalar.
    pub(super) fn extract_element(&mut self, value: &Value, index: usize) -> Dwords {
        let (length, element) = value.value_type.get_elements();
        let (dword, shift) =
            (index * element.get_stride_bits() / 32, (index * element.get_stride_bits() % 32) as u32);
        if element.get_stride_bits() >= 32 {
            return value.dwords[dword..][..element.get_stride_bits() / 32].into();
        }
        let shifted = self.emitter.emit_dword_operation(
            ShiftRight { signed: false },
            value.dwords[dword],
            Dword::Constant(shift),
        );
        let is_topmost = index + 1 == length || shift + element.bits() == 32;
        Dwords::from([if is_topmost { shifted } else { self.truncate_dword(shifted, element.bits()) }])
    }

    /// The value that has these elements.
    pub(super) fn pack_elements(&mut self, value_type: Type, elements: &[Dwords]) -> Value {
        let stride = value_type.get_elements().1.get_stride_bits();
        let mut dwords = Dwords::new();
        for (index, element) in elements.iter().enumerate() {
            match (index * stride % 32, dwords.last_mut()) {
                (shift @ 1.., Some(dword)) => {
                    let shifted = self.emitter.emit_dword_operation(
                        ShiftLeft,
                        element[0],
                        Dword::Constant(shift as u32),
                    );
                    *dword = self.emitter.emit_dword_operation(Or, *dword, shifted);
                }
                _ => dwords.extend(element),
            }
        }
        Value { value_type, dwords }
    }

    pub(super) fn select_dwords(
        &mut self,
        condition: Dword,
        if_true: &[Dword],
        if_false: &[Dword],
    ) -> Dwords {
        if_true
            .iter()
            .zip(if_false)
            .map(|(&if_true, &if_false)| self.emitter.select_dword(condition, if_true, if_false))
            .collect()
    }

    /// Parses `[POSITION] : ELEMENT preposition VECTOR`. Returns the vector's type and, for each of its elements,
    /// whether the position selects it.
    fn parse_position(&mut self, preposition: &str) -> Parsed<(Type, Vec<Dword>)> {
        let start = self.scanner.position();
        self.scanner.expect("[")?;
        let is_dynamic = self.scanner.peek() == b'%';
        let position = match is_dynamic {
            true => Integer::from_dwords(&self.parse_operand()?.expect_type(&Type::INDEX)?[..1], 32),
            false => Integer::from_constant(self.scanner.parse_count()?.min(u32::MAX.into()), 32),
        };
        self.scanner.expect("]")?;
        let out_of_range = self.scanner.create_error_since(start, "the position is beyond the vector's end");
        let element_type = self.parse_trailing_type()?;
        self.scanner.expect_keyword(preposition)?;
        let value_type = self.parse_type()?;
        let (length, element): (usize, Element) = value_type.get_elements();
        if !matches!(value_type, Type::Vector(..)) || element_type != Type::Scalar(element) {
            return Err(self
                .scanner
                .create_error_since(start, format!("`{element_type}` is not an element of `{value_type}`")));
        }
        if !is_dynamic && position.as_constant() >= Some(length as u64) {
            return Err(out_of_range);
        }
        let is_at = |index| {
            self.emitter.compare_integers(Comparison::Equal, position, Integer::from_constant(index, 32))
        };
        Ok((value_type, (0..length as u64).map(is_at).collect()))
    }
}
