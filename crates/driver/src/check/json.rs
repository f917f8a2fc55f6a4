//! Hazards as JSON objects and as SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use wavesmith_ir::{Diagnostic, Location};

use super::Hazard;

impl Hazard {
    /// A finding about a file as a whole, such as an error that kept it from being read.
    pub fn outside_functions(diagnostic: Diagnostic) -> Hazard {
        Hazard { function: String::new(), diagnostic, register: None, is_fixable: false }
    }

    /// A finding about a part of a file that was skipped, such as a bundle member for an unsupported target.
    pub fn not_checked(warning: Diagnostic) -> Hazard {
        Hazard::outside_functions(warning.with_rule(super::NOT_CHECKED))
    }

    /// The object that `--format json` puts on a line.
    pub fn to_json(&self) -> Value {
        let diagnostic = &self.diagnostic;
        let mut object = format_location(&diagnostic.location);
        object["function"] = json!(self.function);
        object["rule"] = json!(diagnostic.rule);
        object["severity"] = json!(diagnostic.severity.name());
        object["message"] = json!(diagnostic.message);
        object["register"] = json!(self.register.map(|register| register.to_string()));
        object["producer"] = json!(diagnostic.related.first().map(|(location, _)| format_location(location)));
        object["fix"] = json!(diagnostic.help);
        object["fixable"] = json!(self.is_fixable);
        object
    }
}

fn format_location(location: &Location) -> Value {
    let Some(span) = location.span() else {
        return json!({ "file": get_file_name(location), "line": 1, "column": 1 });
    };
    let mut object = json!({ "file": span.file, "line": span.line, "column": span.column });
    if let Some(member) = &span.member {
        object["member"] = json!(member);
    }
    if let Some((_, address)) = span.address {
        object["address"] = json!(address);
    }
    object
}

fn get_file_name(location: &Location) -> &str {
    match location {
        Location::Span(span) => &span.file,
        Location::File(file) => file,
        Location::Statement(_) => "",
    }
}

/// A SARIF log of one run, streamed so that memory use does not grow with the number of findings.
pub struct Sarif;

impl Sarif {
    /// The text that opens the log.
    pub const START: &str = concat!(
        r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","#,
        r#""runs":[{"columnKind":"unicodeCodePoints","results":["#,
    );

    /// The text between two results.
    pub const SEPARATOR: &str = ",";

    /// One result.
    pub fn result(hazard: &Hazard) -> Value {
        let diagnostic = &hazard.diagnostic;
        let advice = diagnostic.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        let related = diagnostic.related.iter().map(|(location, message)| {
            json!({ "physicalLocation": format_physical_location(location), "message": { "text": message } })
        });
        let function =
            (!hazard.function.is_empty()).then(|| json!({ "name": hazard.function, "kind": "function" }));
        let member = diagnostic.location.span().and_then(|span| span.member.as_ref());
        let member = member.map(|name| json!({ "name": name, "kind": "module" }));
        json!({
            "ruleId": diagnostic.rule,
            "level": diagnostic.severity.name(),
            "message": { "text": format!("{}{advice}", diagnostic.message) },
            "locations": [{
                "physicalLocation": format_physical_location(&diagnostic.location),
                "logicalLocations": Vec::from_iter(function.into_iter().chain(member)),
            }],
            "relatedLocations": Vec::from_iter(related),
        })
    }

    /// The text that closes the log. `is_complete` is whether every input could be read.
    pub fn end<'a>(rules: impl Iterator<Item = &'a str>, is_complete: bool) -> String {
        let rules = Vec::from_iter(rules.map(|rule| json!({ "id": rule })));
        let tool = json!({ "driver": { "name": "wavesmith", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
        let invocations = json!([{ "executionSuccessful": is_complete }]);
        format!("\n],\"tool\":{tool},\"invocations\":{invocations}}}]}}\n")
    }
}

fn format_physical_location(location: &Location) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let uri = utf8_percent_encode(get_file_name(location), ESCAPED).to_string();
    let mut physical = json!({ "artifactLocation": { "uri": uri } });
    match location.span().map(|span| (span, &span.address)) {
        Some((_, Some((_, address)))) => physical["address"] = json!({ "absoluteAddress": address }),
        Some((span, None)) => {
            physical["region"] = json!({ "startLine": span.line, "startColumn": span.column })
        }
        None => {}
    }
    physical
}
