//! The items whose text comes from a lowering: signatures and accesses to typed buffers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wavesmith_builder::{KernelArgument, Signature, TypedAccess, TypedBuffer, Value};

use crate::diagnostics::create_item_error;
use crate::items::{Target, convert_value};

#[pyfunction]
pub(crate) fn format_signature(signature: &Bound<PyAny>, target: &Target) -> PyResult<String> {
    let number = |name| signature.getattr(name)?.extract::<u32>();
    let arguments: Vec<(String, u32, String, Option<String>)> = signature.getattr("arguments")?.extract()?;
    let arguments = arguments.into_iter();
    let lowered = Signature {
        name: signature.getattr("name")?.extract()?,
        arguments_version: number("kernArgsVersion")?,
        code_object_version: number("codeObjectVersion")?,
        lds_bytes: number("groupSegmentSize")?,
        workgroup_ids: signature.getattr("sgprWorkGroup")?.extract()?,
        workitem_id: number("vgprWorkItem")?,
        workgroup_size: number("flatWorkGroupSize")?,
        registers: [number("totalVgprs")?, number("totalAgprs")?, number("totalSgprs")?],
        preloaded_sgprs: number("numSgprPreload")?,
        arguments: arguments
            .map(|(name, size, value_type, address_space)| KernelArgument {
                name,
                size,
                value_type,
                address_space,
            })
            .collect(),
    };
    lowered
        .format_directives(target.0)
        .map_err(|message| create_item_error(signature.py(), "<signature>", message))
}

/// `number` makes the names of this access's temporaries unique within its kernel.
#[pyfunction]
pub(crate) fn lower_buffer_access(access: &Bound<PyAny>, target: &Target, number: usize) -> PyResult<String> {
    let buffer = access.getattr("buffer")?;
    let strides = buffer.getattr("strides")?;
    let buffer = TypedBuffer {
        base: convert_value(&buffer.getattr("base")?)?,
        element: buffer.getattr("element")?.extract()?,
        offset: convert_value(&buffer.getattr("offset")?)?,
        shape: convert_values(&buffer.getattr("shape")?)?,
        strides: (!strides.is_none()).then(|| convert_values(&strides)).transpose()?,
    };
    let lowered = TypedAccess {
        operation: access.getattr("operation")?.extract()?,
        count: access.getattr("count")?.extract()?,
        result: convert_value(&access.getattr("dst")?)?,
        data: convert_value(&access.getattr("src")?)?,
        indices: convert_values(&access.getattr("indices")?)?,
        index_offset: access.getattr("indexOffset")?.extract()?,
        sgpr_offset: convert_value(&access.getattr("sgprOffset")?)?,
        bounds_check: access.getattr("boundsCheck")?.is_truthy()?,
    };
    buffer
        .lower_access(&lowered, target.0, &format!("buffer{number}_"))
        .map_err(|message| create_item_error(access.py(), "<buffer>", message))
}

#[pyfunction]
pub(crate) fn get_element_bits(element: &str) -> PyResult<u32> {
    wavesmith_builder::get_element_bits(element).map_err(PyValueError::new_err)
}

fn convert_values(sequence: &Bound<PyAny>) -> PyResult<Vec<Value>> {
    sequence.try_iter()?.map(|item| convert_value(&item?)).collect()
}
