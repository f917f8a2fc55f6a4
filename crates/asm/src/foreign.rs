//! Detects text that resembles assembly but is input for, or output of, another tool.

use std::ops::Range;
use std::path::Path;

use super::cursor::{Cursor, Parsed, SyntaxError};
use super::lines::{self, Comments};

/// Fails if the file `name` is a listing from llvm-objdump, or needs the C preprocessor.
pub fn check_native_syntax(name: &str, text: &[u8]) -> Parsed<()> {
    let is_preprocessor_input = Path::new(name).extension().is_some_and(|extension| extension == "S");
    if let Some(range) = find_objdump_header(text) {
        let error = SyntaxError::new(range, "expected assembly, found a listing from llvm-objdump");
        Err(error.with_help("pass the code object itself, or convert it with `wavesmith disasm`"))
    } else if let Some(range) = find_preprocessor_directive(text, is_preprocessor_input) {
        let message = "C preprocessor directives are not supported: preprocess the file with `clang -E`";
        let help = "run `clang -E -x assembler-with-cpp FILE`; if this line is a comment, start it with `//`";
        Err(SyntaxError::new(range, message).with_help(help))
    } else {
        Ok(())
    }
}

fn find_objdump_header(text: &[u8]) -> Option<Range<usize>> {
    const HEADER_SEARCH_SIZE: usize = 4096;
    let mut start = lines::find_first_line(text);
    while start < text.len().min(HEADER_SEARCH_SIZE) {
        let (end, next) = lines::find_statement_end(text, start);
        let line = &text[start..end];
        if line.ends_with(b"file format elf64-amdgpu") || line.starts_with(b"Disassembly of section ") {
            let is_comment = Comments::from_line_start(text, start).next().is_some();
            return (!is_comment).then_some(start..end);
        }
        start = next;
    }
    None
}

/// The first `#` comment that the C preprocessor would act on. Conditional assembly does not hide one.
fn find_preprocessor_directive(text: &[u8], is_preprocessor_input: bool) -> Option<Range<usize>> {
    let is_directive_at = |hash: usize| is_preprocessor_directive(&text[hash + 1..], is_preprocessor_input);
    // Most files have no candidate, and need no scan for block comments and strings.
    memchr::memchr_iter(b'#', text).find(|&hash| is_directive_at(hash))?;
    let mut start = lines::find_first_line(text);
    while start < text.len() {
        let mut comments = Comments::from_line_start(text, start);
        let directive =
            comments.find(|comment| text[comment.start] == b'#' && is_directive_at(comment.start));
        if directive.is_some() {
            return directive;
        }
        start = comments.find_next_line();
    }
    None
}

/// `text` follows a `#`. Outside `.S` files, `# if the tile is odd` and `# define the counter` are prose, so a
/// keyword after whitespace counts only if its operands have a directive's syntax.
pub fn is_preprocessor_directive(text: &[u8], is_preprocessor_input: bool) -> bool {
    let mut cursor = Cursor::new(text, 0);
    let is_unambiguous = is_preprocessor_input || cursor.position() == 0;
    match cursor.eat_identifier().unwrap_or_default() {
        b"if" | b"elif" | b"else" | b"error" => is_unambiguous,
        b"endif" => is_unambiguous || cursor.is_at_end(),
        b"ifdef" | b"ifndef" | b"elifdef" | b"elifndef" | b"undef" => {
            is_unambiguous || cursor.eat_identifier().is_some() && cursor.is_at_end()
        }
        b"include" | b"include_next" | b"import" | b"embed" => {
            is_unambiguous || matches!(cursor.peek(), b'"' | b'<')
        }
        b"define" => {
            is_unambiguous
                || cursor.eat_identifier().is_some_and(|name| {
                    let is_upper_case = !name.iter().any(u8::is_ascii_lowercase);
                    let has_parameters = text.get(cursor.token_end()) == Some(&b'(');
                    let value = cursor.peek_identifier();
                    has_parameters
                        || cursor.peek().is_ascii_digit()
                        || value.iter().any(|byte| byte.is_ascii_digit() || *byte == b'_')
                        || is_upper_case && !value.iter().any(u8::is_ascii_lowercase)
                })
        }
        _ => false,
    }
}
