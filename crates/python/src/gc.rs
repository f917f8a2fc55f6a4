//! Control of Python's cycle collector.

use pyo3::prelude::*;

/// Hides an object that is in no reference cycle from the cycle collector, whose walks over a large kernel's
/// instructions would otherwise take longer than making them.
#[pyfunction]
pub(crate) fn untrack(item: &Bound<PyAny>) {
    // SAFETY: `item` is alive and the GIL is held. Any tracked object may be untracked.
    unsafe {
        if pyo3::ffi::PyObject_GC_IsTracked(item.as_ptr()) != 0 {
            pyo3::ffi::PyObject_GC_UnTrack(item.as_ptr().cast());
        }
    }
}
