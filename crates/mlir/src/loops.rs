//! `scf.for`. If a bound is divergent, each lane exits the loop after its own last iteration.

use super::MAX_NESTING;
use super::function::{Lowering, Use, Value};
use super::scanner::Parsed;
use super::signature::Name;
use super::types::Type;
use wavesmith_lower::{Comparison, Dword, Integer, IntegerOperation};

/// The range of the induction variable.
struct IterationRange {
    first: Integer,
    end: Integer,
    step: Integer,
    condition: Comparison,
}

impl<'text> Lowering<'text, '_> {
    pub(super) fn lower_for_loop(&mut self, start: usize) -> Parsed<Vec<Value>> {
        if self.loop_depth == MAX_NESTING {
            self.is_too_deep = true;
            return Err(self
                .scanner
                .create_error_since(start, format!("loops nest more than {MAX_NESTING} deep")));
        }
        let line = self.scanner.line();
        let signed = !self.scanner.eat_keyword("unsigned");
        let counter_name = Name::parse(&mut self.scanner)?;
        let bounds = self.parse_bounds()?;
        let (names, initial): (Vec<Name>, Vec<Value>) = self.parse_iteration_arguments()?.into_iter().unzip();
        let counter_type = if self.scanner.eat(":") { self.parse_type()? } else { Type::INDEX };
        let iterations = self.get_iteration_range(&bounds, &counter_type, signed, start)?;
        let types: Vec<Type> = initial.iter().map(|value| value.value_type.clone()).collect();

        let is_varying =
            |integer: Integer| integer.to_dwords().iter().any(|&dword| self.emitter.is_divergent(dword));
        let is_counter_divergent = is_varying(iterations.first) || is_varying(iterations.step);
        let is_divergent = is_counter_divergent || is_varying(iterations.end);
        let mut variables: Vec<(Dword, bool)> =
            iterations.first.to_dwords().iter().map(|&dword| (dword, is_counter_divergent)).collect();
        let counter_dword_count = variables.len();
        for &dword in initial.iter().flat_map(|value| &value.dwords) {
            let is_known_divergent =
                self.divergence.includes_all || self.divergence.variables.contains(&(start, variables.len()));
            variables.push((dword, is_divergent || is_known_divergent));
        }
        let enters = self.emitter.compare_integers(iterations.condition, iterations.first, iterations.end);
        let open = self.emitter.begin_loop(enters, is_divergent, &variables);

        let counter = Integer::from_dwords(&open.variables[..counter_dword_count], iterations.first.bits);
        let dwords = Integer { bits: counter_type.bits(), ..counter }.to_dwords();
        let mut arguments = vec![(counter_name, Value { value_type: counter_type, dwords })];
        arguments.extend(names.into_iter().zip(split_values(&types, &open.variables[counter_dword_count..])));
        self.loop_depth += 1;
        let yielded = self.lower_region(arguments, &["scf.yield"], &types);
        self.loop_depth -= 1;
        let yielded = yielded?.unwrap_or(initial);
        self.scanner.parse_attributes()?;

        self.emitter.set_comment(format_args!("line {line}: scf.for"));
        self.emitter.set_origin(start..start + "scf.for".len());
        let counter = self.emitter.emit_integer_operation(IntegerOperation::Add, counter, iterations.step);
        let again = self.emitter.compare_integers(iterations.condition, counter, iterations.end);
        let next: Vec<Dword> = counter
            .to_dwords()
            .into_iter()
            .chain(yielded.into_iter().flat_map(|value| value.dwords))
            .collect();
        let is_newly_divergent = |&index: &usize| {
            self.emitter.is_divergent(next[index]) && !self.emitter.is_divergent(open.variables[index])
        };
        self.divergence
            .variables
            .extend((0..next.len()).filter(is_newly_divergent).map(|index| (start, index)));
        let last = self.emitter.end_loop(open, &next, again);
        Ok(split_values(&types, &last[counter_dword_count..]))
    }

    fn parse_bounds(&mut self) -> Parsed<[Use; 3]> {
        self.scanner.expect("=")?;
        let first = self.parse_operand()?;
        self.scanner.expect_keyword("to")?;
        let end = self.parse_operand()?;
        self.scanner.expect_keyword("step")?;
        Ok([first, end, self.parse_operand()?])
    }

    fn parse_iteration_arguments(&mut self) -> Parsed<Vec<(Name<'text>, Value)>> {
        let start = self.scanner.position();
        if !self.scanner.eat_keyword("iter_args") {
            return Ok(Vec::new());
        }
        let mut arguments = Vec::new();
        while self.scanner.eat(if arguments.is_empty() { "(" } else { "," }) {
            let name = Name::parse(&mut self.scanner)?;
            self.scanner.expect("=")?;
            arguments.push((name, self.parse_operand()?));
        }
        self.scanner.expect(")")?;
        self.scanner.expect("->")?;
        let types = Type::parse_results(&mut self.scanner, self.context.aliases)?;
        if types.len() != arguments.len() {
            return Err(self
                .scanner
                .create_error_since(start, "expected one type for each of the `iter_args`"));
        }
        let checked = |((name, initial), value_type): ((_, Use), _)| {
            initial.expect_type(&value_type).map(|_| (name, initial.value))
        };
        arguments.into_iter().zip(types).map(checked).collect()
    }

    fn get_iteration_range(
        &mut self,
        bounds: &[Use; 3],
        counter_type: &Type,
        signed: bool,
        start: usize,
    ) -> Parsed<IterationRange> {
        if !matches!(counter_type, Type::Scalar(element) if element.is_integer()) {
            return Err(self.scanner.create_error_since(
                start,
                "expected an integer or `index` type for the induction variable",
            ));
        }
        let [first, end, step] = bounds
            .each_ref()
            .map(|bound| Ok(Integer::from_dwords(&bound.expect_type(counter_type)?, counter_type.bits())));
        let (first, end, step) = (first?, end?, step?);
        let beyond_end = end
            .as_constant()
            .zip(step.as_constant())
            .and_then(|(end, step)| u32::try_from(end.checked_add(step)?).ok());
        if first.bits > 32 && first.high == Dword::ZERO && beyond_end.is_some() {
            let [first, end, step] = [first, end, step].map(|bound| Integer { bits: 32, ..bound });
            return Ok(IterationRange { first, end, step, condition: Comparison::Less { signed: false } });
        }
        Ok(IterationRange { first, end, step, condition: Comparison::Less { signed } })
    }
}

fn split_values(types: &[Type], mut dwords: &[Dword]) -> Vec<Value> {
    let value = |value_type: &Type| {
        let (length, element) = value_type.get_elements();
        let own = dwords.split_off(..(length * element.get_stride_bits()).div_ceil(32)).unwrap_or_default();
        Value { value_type: value_type.clone(), dwords: own.into() }
    };
    types.iter().map(value).collect()
}
