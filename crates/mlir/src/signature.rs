//! A function's signature and attributes.

use std::ops::Range;

use super::scanner::{Parsed, Scanner};
use super::types::{Aliases, Type};

pub(super) struct Signature<'text> {
    pub(super) name: &'text str,
    pub(super) range: Range<usize>,
    pub(super) is_private: bool,
    pub(super) is_kernel: bool,
    pub(super) arguments: Vec<(Name<'text>, Type)>,
    pub(super) results: Vec<Type>,
    pub(super) attributes: Vec<(&'text [u8], Scanner<'text>)>,
}

/// A `%name` where it is defined.
#[derive(Clone, Copy)]
pub(super) struct Name<'text> {
    pub(super) text: &'text str,
    pub(super) position: usize,
}

impl<'text> Name<'text> {
    pub(super) fn parse(scanner: &mut Scanner<'text>) -> Parsed<Name<'text>> {
        let position = scanner.position();
        Ok(Name {
            text: scanner.eat_sigil_name(b'%').ok_or_else(|| scanner.create_expected_error("a `%` name"))?,
            position,
        })
    }
}

impl<'text> Signature<'text> {
    pub(super) fn parse(scanner: &mut Scanner<'text>, aliases: &Aliases) -> Parsed<Signature<'text>> {
        let is_private = scanner.eat_keyword("private") || scanner.eat_keyword("nested");
        scanner.eat_keyword("public");
        let start = scanner.position();
        let name = scanner.eat("@").then(|| scanner.eat_identifier()).flatten();
        let name = name.ok_or_else(|| {
            scanner.create_expected_error("a name of letters, digits, `_`, `.` and `$` after `@`")
        })?;
        let range = start..start + 1 + name.len();
        scanner.expect("(")?;
        let arguments = scanner.parse_list(")", |scanner| {
            // A declaration need not name its arguments.
            let unnamed = Name { text: "", position: scanner.position() };
            let name = if scanner.peek() == b'%' { Name::parse(scanner)? } else { unnamed };
            if !name.text.is_empty() {
                scanner.expect(":")?;
            }
            Ok((name, Type::parse_with_attributes(scanner, aliases)?))
        })?;
        let results = if scanner.eat("->") { Type::parse_results(scanner, aliases)? } else { Vec::new() };
        let start = scanner.position();
        if scanner.eat_keyword("workgroup") || scanner.eat_keyword("private") {
            return Err(
                scanner.create_error_since(start, "workgroup and private attributions are not supported")
            );
        }
        let is_kernel = scanner.eat_keyword("kernel");
        let attributes =
            if scanner.eat_keyword("attributes") { scanner.parse_attributes()? } else { Vec::new() };
        let is_kernel =
            is_kernel || attributes.iter().any(|(name, _)| matches!(*name, b"gpu.kernel" | b"rocdl.kernel"));
        Ok(Signature { name, range, is_private, is_kernel, arguments, results, attributes })
    }
}
