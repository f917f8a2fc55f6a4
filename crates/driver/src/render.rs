//! Formats diagnostics as `file:line:column: severity: message`, with a source excerpt.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use wavesmith_ir::{Diagnostic, Location, Span};

/// Formats a [resolved](Diagnostic::resolved) diagnostic. The text ends with a line break.
pub fn render(diagnostic: &Diagnostic) -> impl Display {
    fmt::from_fn(move |out| {
        write_location(&diagnostic.location, out)?;
        write!(out, "{}: {}", diagnostic.severity.name(), escape_control_characters(&diagnostic.message))?;
        match diagnostic.rule {
            Some(rule) => writeln!(out, " [{rule}]")?,
            None => writeln!(out)?,
        }
        write_excerpt(&diagnostic.location, out)?;
        for (location, message) in &diagnostic.related {
            write_location(location, out)?;
            writeln!(out, "note: {}", escape_control_characters(message))?;
            write_excerpt(location, out)?;
        }
        diagnostic
            .help
            .iter()
            .try_for_each(|help| writeln!(out, "  help: {}", escape_control_characters(help)))
    })
}

fn write_location(location: &Location, out: &mut Formatter) -> fmt::Result {
    match location {
        Location::Statement(_) => Ok(()),
        Location::File(file) => write!(out, "{}: ", escape_control_characters(file)),
        Location::Span(span) => match &span.address {
            Some((function, address)) => {
                let file = qualify_file_name(&span.file, span.member.as_deref());
                write!(
                    out,
                    "{}:{}:{address:#x}: ",
                    escape_control_characters(&file),
                    escape_control_characters(function)
                )
            }
            None => write!(out, "{}:{}:{}: ", escape_control_characters(&span.file), span.line, span.column),
        },
    }
}

fn write_excerpt(location: &Location, out: &mut Formatter) -> fmt::Result {
    let Some(Span { text, text_offset, column, width, expansions, .. }) = location.span() else {
        return Ok(());
    };
    let before = text.chars().take((column - text_offset - 1) as usize);
    let indentation: String = before.map(|character| if character == '\t' { '\t' } else { ' ' }).collect();
    writeln!(out, "  | {}", escape_control_characters(text.trim_end()))?;
    writeln!(out, "  | {indentation}{}", "^".repeat(*width as usize))?;
    expansions.iter().try_for_each(|step| writeln!(out, "  {} {}:{}", step.description, step.file, step.line))
}

/// `file`, or for a member of an offload bundle `file(member)`.
pub fn qualify_file_name(file: &str, member: Option<&str>) -> String {
    member.map_or_else(|| file.to_owned(), |member| format!("{file}({member})"))
}

/// Replaces control characters, so that an input cannot send them to the terminal.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    if text.bytes().fold(true, |is_printable, byte| is_printable & matches!(byte, b' '..=b'~' | b'\t')) {
        return text.into();
    }
    text.replace(|character: char| character.is_control() && !matches!(character, '\t' | '\n'), "\u{fffd}")
        .into()
}
