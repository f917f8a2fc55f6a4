//! Targets and instruction classes, and the values that Python gives their parameters.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use wavesmith_builder::{AssemblyWriter, Class, MemoryModifiers, ParameterDefault, Value};
use wavesmith_isa::{Arch, WaveSize};

use crate::diagnostics::create_item_error;
use crate::register::RegisterContainer;

#[pyfunction]
pub(crate) fn list_class_names() -> Vec<String> {
    wavesmith_builder::list_class_names()
}

/// An architecture with a wave size.
#[pyclass(module = "wavesmith._native", frozen)]
pub(crate) struct Target(pub(crate) wavesmith_isa::Target);

#[pymethods]
impl Target {
    /// A wave size of 0 is the architecture's default.
    #[new]
    fn new(arch: &str, wave_size: u32) -> PyResult<Target> {
        let target = Arch::parse(arch).map(wavesmith_isa::Target::new).and_then(|target| match wave_size {
            0 => Ok(target),
            32 => target.with_wave(WaveSize::Wave32),
            64 => target.with_wave(WaveSize::Wave64),
            _ => Err(format!("expected a wave size of 32 or 64, found {wave_size}")),
        });
        target.map(Target).map_err(PyValueError::new_err)
    }

    #[staticmethod]
    fn names() -> Vec<&'static str> {
        Arch::ALL.map(Arch::name).to_vec()
    }

    #[getter]
    fn arch(&self) -> &'static str {
        self.0.arch.name()
    }

    #[getter]
    fn isa(&self) -> (u8, u8, u8) {
        self.0.arch.version().into()
    }

    #[getter(wavefrontSize)]
    fn wave_size(&self) -> u32 {
        if self.0.wave == WaveSize::Wave32 { 32 } else { 64 }
    }
}

/// The definition of a class of `wavesmith.rocisa.instruction`.
#[pyclass(module = "wavesmith._native", frozen)]
pub(crate) struct InstructionClass {
    class: Class,
    /// The names of its parameters, interned.
    attributes: Vec<Py<PyString>>,
}

#[pymethods]
impl InstructionClass {
    #[staticmethod]
    fn named(py: Python, name: &str) -> Option<InstructionClass> {
        let class = Class::from_name(name)?;
        let attributes =
            class.parameters.iter().map(|parameter| PyString::intern(py, parameter.name).unbind()).collect();
        Some(InstructionClass { class, attributes })
    }

    #[getter]
    fn base(&self) -> &'static str {
        self.class.get_base_class()
    }

    /// Each with the text of its default, and whether it is keyword-only.
    #[getter]
    fn parameters(&self) -> Vec<(&'static str, Option<&'static str>, bool)> {
        let default = |fallback| match fallback {
            ParameterDefault::Required => None,
            ParameterDefault::Literal(literal) => Some(literal),
            ParameterDefault::Off | ParameterDefault::Vcc => Some("None"),
        };
        let parameters = self.class.parameters.iter();
        parameters
            .map(|parameter| (parameter.name, default(parameter.default), parameter.is_keyword_only))
            .collect()
    }

    #[getter]
    fn operands(&self) -> Vec<&'static str> {
        self.class.iter_operand_names().collect()
    }

    /// Pairs of an architecture and its mnemonic.
    #[getter]
    fn mnemonics(&self) -> Vec<(&'static str, &'static str)> {
        Arch::ALL.into_iter().filter_map(|arch| Some((arch.name(), self.class.get_mnemonic(arch)?))).collect()
    }

    fn text(&self, item: &Bound<PyAny>, target: &Target) -> PyResult<String> {
        let mut assembly = AssemblyWriter::new(target.0);
        self.write_instruction(item, &mut assembly)?
            .map_err(|message| create_item_error(item.py(), "<instruction>", message))?;
        Ok(assembly.text)
    }
}

impl InstructionClass {
    pub(crate) fn write_instruction(
        &self,
        item: &Bound<PyAny>,
        assembly: &mut AssemblyWriter,
    ) -> PyResult<wavesmith_builder::Result> {
        let py = item.py();
        let mut values = Vec::with_capacity(self.attributes.len());
        for name in &self.attributes {
            values.push(convert_value(&item.getattr(name.bind(py))?)?);
        }
        Ok(assembly.add_instruction(
            &self.class,
            &values,
            &get_memory_tokens(&item.getattr(intern!(py, "memToken"))?)?,
        ))
    }
}

pub(crate) fn convert_value(object: &Bound<PyAny>) -> PyResult<Value> {
    let py = object.py();
    Ok(if object.is_none() {
        Value::None
    } else if let Ok(register) = object.cast_exact::<RegisterContainer>() {
        Value::Register(register.borrow().0.clone())
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(text.to_str()?.to_owned())
    } else if object.is_instance_of::<PyInt>() {
        Value::Integer(
            object.extract::<i64>().map(i128::from).or_else(|_| object.extract::<u64>().map(i128::from))?,
        )
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Value::List(object.extract()?)
    } else if object.hasattr(intern!(py, "_sample"))? {
        Value::Memory(convert_memory_modifiers(object)?)
    } else if let Some(name) = object.getattr_opt(intern!(py, "getLabelName"))? {
        Value::Text(name.call0()?.extract()?)
    } else {
        Value::Printed(object.str()?.extract()?)
    })
}

fn convert_memory_modifiers(object: &Bound<PyAny>) -> PyResult<MemoryModifiers> {
    let mut modifiers = MemoryModifiers::default();
    for (name, value) in object.getattr(intern!(object.py(), "__dict__"))?.cast::<PyDict>()? {
        modifiers.set(name.extract()?, value.extract()?).map_err(PyValueError::new_err)?;
    }
    Ok(modifiers)
}

pub(crate) fn get_memory_tokens(data: &Bound<PyAny>) -> PyResult<Vec<u32>> {
    if data.is_none() { Ok(Vec::new()) } else { data.getattr(intern!(data.py(), "tokens"))?.extract() }
}
