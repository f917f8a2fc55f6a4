//! Diagnostics as the classes of `_results.py`, and errors as exceptions that carry them.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavesmith::{Diagnostic, Hazard, Location};

/// A `wavesmith.Error` without a line number, for the item named `item_name`.
pub(crate) fn create_item_error(py: Python, item_name: &str, message: String) -> PyErr {
    create_error(py, &[Diagnostic::error(Location::File(item_name.to_owned()), message)])
}

pub(crate) fn create_error(py: Python, errors: &[Diagnostic]) -> PyErr {
    let exception = || get_result_class(py, "Error")?.call1((convert_diagnostics(py, errors)?,));
    exception().map_or_else(|failure| failure, PyErr::from_value)
}

/// Attributes the warning to the caller of the public function.
pub(crate) fn emit_input_warning(py: Python, diagnostic: &Diagnostic) -> PyResult<()> {
    let diagnostic =
        get_result_class(py, "Diagnostic")?.call((), Some(&create_diagnostic_fields(py, diagnostic)?))?;
    py.import("wavesmith._results")?.call_method1("emit_input_warning", (diagnostic,)).map(drop)
}

pub(crate) fn convert_diagnostics<'py>(
    py: Python<'py>,
    list: &[Diagnostic],
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    list.iter()
        .map(|diagnostic| {
            get_result_class(py, "Diagnostic")?.call((), Some(&create_diagnostic_fields(py, diagnostic)?))
        })
        .collect()
}

pub(crate) fn convert_finding<'py>(py: Python<'py>, hazard: &Hazard) -> PyResult<Bound<'py, PyAny>> {
    let fields = create_diagnostic_fields(py, &hazard.diagnostic)?;
    fields.set_item("function", &hazard.function)?;
    fields.set_item("register", hazard.register.map(|register| register.to_string()))?;
    fields.set_item("fixable", hazard.is_fixable)?;
    get_result_class(py, "Finding")?.call((), Some(&fields))
}

fn create_diagnostic_fields<'py>(py: Python<'py>, diagnostic: &Diagnostic) -> PyResult<Bound<'py, PyDict>> {
    let note = |(location, message): &(Location, String)| {
        get_result_class(py, "Note")?.call((), Some(&create_location_fields(py, location, message)?))
    };
    let related = diagnostic.related.iter().map(note).collect::<PyResult<Vec<_>>>()?;
    let fields = create_location_fields(py, &diagnostic.location, &diagnostic.message)?;
    fields.set_item("severity", diagnostic.severity.name())?;
    fields.set_item("rule", diagnostic.rule)?;
    fields.set_item("help", &diagnostic.help)?;
    fields.set_item("related", pyo3::types::PyTuple::new(py, related)?)?;
    fields.set_item("rendered", wavesmith::render(diagnostic).to_string().trim_end())?;
    Ok(fields)
}

fn create_location_fields<'py>(
    py: Python<'py>,
    location: &Location,
    message: &str,
) -> PyResult<Bound<'py, PyDict>> {
    let (fields, span) = (PyDict::new(py), location.span());
    let file = if let Location::File(file) = location { Some(file) } else { span.map(|span| &span.file) };
    fields.set_item("message", message)?;
    fields.set_item("file", file.map_or("", String::as_str))?;
    fields.set_item("member", span.and_then(|span| span.member.as_ref()))?;
    fields.set_item("line", span.map(|span| span.line))?;
    fields.set_item("column", span.map(|span| span.column))?;
    fields.set_item("source", span.map(|span| &span.text))?;
    fields.set_item("address", span.and_then(|span| Some(span.address.as_ref()?.1)))?;
    Ok(fields)
}

fn get_result_class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("wavesmith._results")?.getattr(name)
}
