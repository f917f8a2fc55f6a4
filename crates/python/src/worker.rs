//! Runs a call on a thread of its own, so that it needs neither the GIL nor the caller's stack, and so that the
//! caller can handle signals meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use wavesmith::{Diagnostic, Location};

use crate::diagnostics::{create_error, emit_input_warning};
use crate::input::Outcome;

/// As large as the command's main thread has.
const STACK_SIZE: usize = 8 << 20;
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Raises the errors of `work`, and emits the warnings that it collects. If a signal handler raises an exception,
/// that is raised at once, and the thread's result is discarded when it ends. `name` is the input's.
pub(crate) fn run_detached<T: Send + 'static>(
    py: Python,
    name: String,
    work: impl FnOnce(&mut Vec<Diagnostic>) -> Outcome<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::channel();
    thread::Builder::new().name("wavesmith".to_owned()).stack_size(STACK_SIZE).spawn(move || {
        let mut warnings = Vec::new();
        let result = work(&mut warnings);
        sender.send((result, warnings)).ok();
    })?;
    let (result, warnings) = loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_CHECK_INTERVAL)) {
            Ok(message) => break message,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                let error =
                    Diagnostic::error(Location::File(name), "internal error in Wavesmith; please report it");
                break (Err(vec![error]), Vec::new());
            }
        }
    };
    warnings.iter().try_for_each(|warning| emit_input_warning(py, warning))?;
    result.map_err(|errors| create_error(py, &errors))
}
