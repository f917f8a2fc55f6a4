//! Errors and findings as data, apart from how they are shown.

use std::borrow::Cow;

use crate::{Module, SourceId};

/// An error, a warning or a note about a place in an input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The stable name of the rule that was broken.
    pub rule: Option<&'static str>,
    pub message: String,
    pub location: Location,
    /// Other places that explain it, each with its own message.
    pub related: Vec<(Location, String)>,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A whole statement. It means something only beside its module: see [`Diagnostic::resolved`].
    Statement(SourceId),
    Span(Box<Span>),
    /// A file as a whole.
    File(String),
}

/// A piece of one line, with all that showing it takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub file: String,
    /// The name of the offload bundle member, if `file` is a bundle.
    pub member: Option<String>,
    /// From 1. Inside a macro, the line of its outermost use; inside `.rept`, the line in its body.
    pub line: u32,
    /// From 1, in characters of the line.
    pub column: u32,
    /// In characters.
    pub width: u32,
    /// The line, after macro expansion. Of a long line, only the part around `column`.
    pub text: String,
    /// How many characters of the line come before `text`.
    pub text_offset: u32,
    /// The function and the address, if the input was a code object; `line` is then one of its disassembly.
    pub address: Option<(String, u64)>,
    /// The macros and includes that lead here, innermost first.
    pub expansions: Vec<Expansion>,
}

/// One step of the way from a file to a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expansion {
    /// Such as "in macro `load`" or "included from".
    pub description: String,
    pub file: String,
    pub line: u32,
}

impl Diagnostic {
    pub fn new(severity: Severity, location: impl Into<Location>, message: impl Into<String>) -> Diagnostic {
        let (location, message) = (location.into(), message.into());
        Diagnostic { severity, rule: None, message, location, related: Vec::new(), help: None }
    }

    pub fn error(location: impl Into<Location>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Error, location, message)
    }

    pub fn warning(location: impl Into<Location>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Warning, location, message)
    }

    pub fn with_rule(self, rule: &'static str) -> Diagnostic {
        Diagnostic { rule: Some(rule), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }

    pub fn with_related(mut self, location: impl Into<Location>, message: impl Into<String>) -> Diagnostic {
        self.related.push((location.into(), message.into()));
        self
    }

    /// With each statement replaced by its span in `module`, so that it can be shown on its own.
    pub fn resolved(mut self, module: &Module) -> Diagnostic {
        let related = self.related.iter_mut().map(|(location, _)| location);
        for location in related.chain([&mut self.location]) {
            if let Location::Statement(source) = *location {
                *location = module.locate(source).into();
            }
        }
        self
    }
}

/// `name`, or its two ends and its length if it is longer than 8 KiB. Each diagnostic repeats its function's name,
/// so without a bound their total size would be quadratic in the input's.
pub fn abbreviate_name(name: &str) -> Cow<'_, str> {
    const MAX_LENGTH: usize = 8 << 10;
    const END_LENGTH: usize = 64;
    if name.len() <= MAX_LENGTH {
        return name.into();
    }
    let prefix = &name[..name.floor_char_boundary(END_LENGTH)];
    let suffix = &name[name.ceil_char_boundary(name.len() - END_LENGTH)..];
    format!("{prefix}...{suffix} ({} bytes)", name.len()).into()
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        }
    }
}

impl Location {
    pub fn span(&self) -> Option<&Span> {
        match self {
            Location::Span(span) => Some(span),
            _ => None,
        }
    }
}

impl From<SourceId> for Location {
    fn from(source: SourceId) -> Location {
        Location::Statement(source)
    }
}

impl From<Span> for Location {
    fn from(span: Span) -> Location {
        Location::Span(Box::new(span))
    }
}
