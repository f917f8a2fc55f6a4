//! One function: its named values, and the walk over its operations.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_isa::Target;

use super::MAX_ERRORS;
use super::assembly::Assembly;
use super::convention::Entry;
use super::scanner::{Error, Parsed, Scanner};
use super::signature::{Name, Signature};
use super::types::{Aliases, Type};
use wavesmith_lower::{Dwords, Emitter, KernelHeader};

/// The maximum number of values that one function may lower to.
const MAX_VALUES: usize = 1 << 19;
/// The maximum number of times that a function is lowered again to find its divergent loop variables.
const MAX_UNIFORMITY_PASSES: usize = 4;

/// The state that a function shares with its file.
pub(super) struct Context<'file> {
    pub(super) target: Target,
    pub(super) aliases: &'file Aliases<'file>,
    /// Makes its labels unique.
    pub(super) index: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub(super) value_type: Type,
    pub(super) dwords: Dwords,
}

/// A value where it is used.
pub(super) struct Use {
    pub(super) value: Value,
    pub(super) range: Range<usize>,
}

/// One pass over a function's body.
pub(super) struct Lowering<'text, 'pass> {
    pub(super) scanner: Scanner<'text>,
    pub(super) context: &'pass Context<'pass>,
    pub(super) emitter: Emitter,
    pub(super) entry: Entry,
    pub(super) divergence: &'pass mut Divergence,
    pub(super) loop_depth: usize,
    /// Set once loops nest past the limit, which ends the reading.
    pub(super) is_too_deep: bool,
    /// `None` for the results of an operation that had an error.
    values: FxHashMap<&'text str, Option<Vec<Value>>>,
    /// The names in scope, innermost last.
    scope: Vec<&'text str>,
    errors: Vec<Error>,
}

/// Optimistic uniformity analysis: a loop variable is in SGPRs until a pass finds it to be divergent.
#[derive(Default)]
pub(super) struct Divergence {
    /// Each as its loop's position in the text and its index in that loop.
    pub(super) variables: FxHashSet<(usize, usize)>,
    pub(super) includes_all: bool,
}

/// Lowers the body at the scanner, and returns its code and the header of a kernel. Recoverable errors go to
/// `errors`.
pub(super) fn lower_function<'text>(
    scanner: &mut Scanner<'text>,
    signature: &Signature<'text>,
    context: &Context,
    errors: &mut Vec<Error>,
) -> Parsed<(Assembly, Option<KernelHeader>)> {
    let mut divergence = Divergence::default();
    let mut passes = 0;
    loop {
        divergence.includes_all = passes == MAX_UNIFORMITY_PASSES;
        passes += 1;
        let known_count = divergence.variables.len();
        let mut pass = Lowering {
            scanner: *scanner,
            context,
            emitter: Emitter::new(context.target, &format!("f{}_", context.index)),
            entry: Entry::new(signature, context.target)?,
            divergence: &mut divergence,
            loop_depth: 0,
            is_too_deep: false,
            values: FxHashMap::default(),
            scope: Vec::new(),
            errors: Vec::new(),
        };
        let outcome = pass.lower_body(signature);
        if outcome.is_err() || !pass.errors.is_empty() || pass.divergence.variables.len() == known_count {
            *scanner = pass.scanner;
            errors.append(&mut pass.errors);
            outcome?;
            let (text, origins) = pass.emitter.finish_with_origins();
            return Ok((Assembly { text, origins }, pass.entry.kernel));
        }
    }
}

pub(super) fn parse_operation_name<'text>(scanner: &mut Scanner<'text>) -> Parsed<&'text str> {
    let start = scanner.position();
    if let Some(name) = scanner.eat_string().map(String::from_utf8_lossy) {
        let message =
            format!("`{name}` is in the generic form, which is not supported: print it with mlir-opt");
        return Err(scanner.create_error_since(start, message));
    }
    scanner.eat_identifier().ok_or_else(|| scanner.create_expected_error("an operation"))
}

pub(super) fn format_unsupported(operation: &str) -> String {
    format!("the operation `{operation}` is not supported")
}

impl Use {
    /// Returns its dwords, if it has the `expected` type.
    pub(super) fn expect_type(&self, expected: &Type) -> Parsed<Dwords> {
        let found = &self.value.value_type;
        if found == expected {
            return Ok(self.value.dwords.clone());
        }
        let message = match (found.to_string(), expected.to_string()) {
            (found, expected) if found != expected => {
                format!("type mismatch: expected `{expected}`, found `{found}`")
            }
            _ => format!("type mismatch: expected `{expected:#}`, found `{found:#}`"),
        };
        Err(Error { range: self.range.clone(), message })
    }
}

impl<'text> Lowering<'text, '_> {
    fn lower_body(&mut self, signature: &Signature<'text>) -> Parsed<()> {
        self.emitter.set_origin(signature.range.clone());
        let names = signature.arguments.iter().map(|(name, _)| *name);
        let arguments = names.zip(self.receive_arguments(signature)?).collect();
        match self.lower_region(arguments, &["return", "func.return", "gpu.return"], &signature.results)? {
            Some(results) => self.lower_return(signature, &results),
            None => Ok(()),
        }
    }

    /// Lowers `{ ... }`, and returns the operands of its terminator, unless that has an error.
    pub(super) fn lower_region(
        &mut self,
        arguments: Vec<(Name<'text>, Value)>,
        terminators: &[&str],
        types: &[Type],
    ) -> Parsed<Option<Vec<Value>>> {
        let outer_names = self.scope.len();
        self.scanner.expect("{")?;
        arguments.into_iter().try_for_each(|(name, value)| self.define_value(name, Some(vec![value])))?;
        let passed = loop {
            let start = self.scanner;
            if terminators.iter().any(|name| self.scanner.eat_keyword(name)) || start.peek() == b'}' {
                break self
                    .parse_with_recovery(start, |this| this.lower_terminator(start.position(), types))?;
            }
            self.parse_with_recovery(start, Lowering::lower_statement)?;
            if self.emitter.get_array_count() > MAX_VALUES {
                let message = format!("the function lowers to more than {MAX_VALUES} values");
                return Err(self.scanner.create_error_since(start.position(), message));
            }
        };
        self.scope.drain(outer_names..).for_each(|name| drop(self.values.remove(name)));
        self.scanner.expect("}").map(|()| passed)
    }

    pub(super) fn parse_type(&mut self) -> Parsed<Type> {
        Type::parse(&mut self.scanner, self.context.aliases)
    }

    /// The optional attributes, the colon and the type that end most operations.
    pub(super) fn parse_trailing_type(&mut self) -> Parsed<Type> {
        self.scanner.parse_attributes()?;
        self.scanner.expect(":")?;
        self.parse_type()
    }

    pub(super) fn parse_operand(&mut self) -> Parsed<Use> {
        let Name { text, position } = Name::parse(&mut self.scanner)?;
        let index = if self.scanner.eat("#") { self.scanner.parse_count()? as usize } else { 0 };
        let error = |message| self.scanner.create_error_since(position, message);
        let values = self.values.get(text).ok_or_else(|| error(format!("`{text}` is not defined here")))?;
        let values = values.as_ref().ok_or_else(|| error(String::new()))?;
        let value =
            values.get(index).ok_or_else(|| error(format!("`{text}` has only {} results", values.len())))?;
        Ok(Use { value: value.clone(), range: error(String::new()).range })
    }

    /// One or more, with commas between them.
    pub(super) fn parse_operands(&mut self) -> Parsed<Vec<Use>> {
        let mut operands = vec![self.parse_operand()?];
        while self.scanner.eat(",") {
            operands.push(self.parse_operand()?);
        }
        Ok(operands)
    }

    pub(super) fn parse_exact_operands<const COUNT: usize>(&mut self) -> Parsed<[Use; COUNT]> {
        let start = self.scanner.position();
        let operands = self.parse_operands()?.try_into();
        operands.map_err(|found: Vec<Use>| {
            self.scanner
                .create_error_since(start, format!("expected {COUNT} operands, found {}", found.len()))
        })
    }

    /// Calls `parse`. If it fails, records the error and skips to the next operation.
    fn parse_with_recovery<T>(
        &mut self,
        start: Scanner<'text>,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        let error = match parse(self) {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(error)
                if self.errors.len() >= MAX_ERRORS
                    || self.emitter.get_array_count() > MAX_VALUES
                    || self.is_too_deep =>
            {
                return Err(error);
            }
            Err(error) => error,
        };
        self.scanner = start;
        while self.scanner.peek() != b'}' {
            if self.scanner.skip_token().is_err() {
                return Err(error);
            }
            if self.scanner.starts_line() && starts_operation(self.scanner) {
                break;
            }
        }
        self.errors.push(error);
        Ok(None)
    }

    fn lower_statement(&mut self) -> Parsed<()> {
        let names = parse_result_names(&mut self.scanner)?;
        let expected = names.iter().fold(0usize, |sum, (_, count)| sum.saturating_add(*count));
        let start = self.scanner.position();
        let mut results = self.lower_operation(expected > 0).and_then(|results| match results.len() {
            count if count == expected || expected == 0 => Ok(results.into_iter()),
            count => Err(self.scanner.create_error_since(
                start,
                format!("result count mismatch: expected {expected}, found {count}"),
            )),
        });
        for (name, count) in names {
            self.define_value(name, results.as_mut().ok().map(|results| results.take(count).collect()))?;
        }
        results.and_then(|_| self.scanner.skip_location())
    }

    fn lower_operation(&mut self, is_named: bool) -> Parsed<Vec<Value>> {
        let (start, line) = (self.scanner.position(), self.scanner.line());
        let name = parse_operation_name(&mut self.scanner)?;
        let range = start..start + name.len();
        self.emitter.set_comment(format_args!("line {line}: {name}"));
        self.emitter.set_origin(range.clone());
        let result = match name.split_once('.').unwrap_or_default() {
            ("scf", "for") => return self.lower_for_loop(start),
            ("amdgpu", rest) if let Some(operation) = super::buffers::find_operation(rest) => {
                return self.lower_buffer_access(operation, is_named, range);
            }
            ("arith", "constant") => self.lower_constant(),
            ("arith", "select") => self.lower_select(),
            ("arith", rest) if let Some(operation) = super::arith::find_operation(rest) => {
                self.lower_arith(operation, start)
            }
            ("gpu", rest @ ("thread_id" | "block_id" | "block_dim" | "grid_dim")) => {
                self.lower_launch_value(rest)
            }
            ("vector", "extract") => self.lower_vector_extract(),
            ("vector", "insert") => self.lower_vector_insert(),
            _ => Err(Error { range, message: format_unsupported(name) }),
        };
        result.map(|value| vec![value])
    }

    fn lower_terminator(&mut self, start: usize, types: &[Type]) -> Parsed<Vec<Value>> {
        self.emitter.set_comment("");
        self.emitter.set_origin(self.scanner.get_range_since(start));
        self.scanner.parse_attributes()?;
        let operands = if self.scanner.peek() == b'%' { self.parse_operands()? } else { Vec::new() };
        if operands.len() != types.len() {
            let message = format!("expected {} terminator operands, found {}", types.len(), operands.len());
            return Err(self.scanner.create_error_since(start, message));
        }
        for (index, operand) in operands.iter().enumerate() {
            self.scanner.expect(if index == 0 { ":" } else { "," })?;
            operand.expect_type(&self.parse_type()?)?;
            operand.expect_type(&types[index])?;
        }
        self.scanner.skip_location()?;
        Ok(operands.into_iter().map(|operand| operand.value).collect())
    }

    fn define_value(
        &mut self,
        Name { text, position }: Name<'text>,
        values: Option<Vec<Value>>,
    ) -> Parsed<()> {
        if self.values.contains_key(text) {
            return Err(Error {
                range: position..position + text.len(),
                message: format!("`{text}` is already defined"),
            });
        }
        self.values.insert(text, values);
        self.scope.push(text);
        Ok(())
    }
}

/// The `%a, %b:2 =` before an operation: each name, with its number of results.
fn parse_result_names<'text>(scanner: &mut Scanner<'text>) -> Parsed<Vec<(Name<'text>, usize)>> {
    if scanner.peek() != b'%' {
        return Ok(Vec::new());
    }
    scanner.parse_list("=", |scanner| {
        Ok((Name::parse(scanner)?, if scanner.eat(":") { scanner.parse_count()? as usize } else { 1 }))
    })
}

fn starts_operation(mut scanner: Scanner) -> bool {
    match scanner.peek() {
        b'%' => parse_result_names(&mut scanner).is_ok(),
        b'"' => true,
        _ => scanner.eat_identifier().is_some_and(|dword| dword.contains('.') || dword == "return"),
    }
}
