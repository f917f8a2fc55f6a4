//! `wavesmith._native`: what the Python package forwards to. `_native.pyi` has its signatures.

mod calls;
mod diagnostics;
mod gc;
mod input;
mod items;
mod kernel;
mod register;
mod walk;
mod worker;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::calls::{assemble, check, disassemble, optimize, read, report, run_command, verify};
    #[pymodule_export]
    use crate::gc::untrack;
    #[pymodule_export]
    use crate::items::{InstructionClass, Target, list_class_names};
    #[pymodule_export]
    use crate::kernel::{format_signature, get_element_bits, lower_buffer_access};
    #[pymodule_export]
    use crate::register::{RegName, RegisterContainer, accvgpr, create_virtual_register, mgpr, sgpr, vgpr};
    #[pymodule_export]
    use crate::walk::render;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
