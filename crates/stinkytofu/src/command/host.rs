//! The services that the command requires from the program that runs it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wavesmith_ir::{Diagnostic, Module};

/// I/O, the verified pipeline and the hazard checker. The driver depends on this crate to read `.stir`, so this
/// crate cannot call it directly.
pub trait Host {
    /// Returns the input's name for diagnostics, and its contents. The path `-` is standard input.
    fn read_input(&mut self, path: &Path) -> anyhow::Result<(String, Vec<u8>)>;
    /// Fails if `path` is the `input`, one of the `included` files or a code object.
    fn write_output(
        &mut self,
        path: &Path,
        text: &[u8],
        input: &Path,
        included: &[PathBuf],
    ) -> anyhow::Result<()>;
    fn write_dump(&mut self, path: &Path, text: &[u8]) -> anyhow::Result<()>;
    fn write_stdout(&mut self, bytes: &[u8]);
    fn write_stderr(&mut self, text: &str);
    /// `diagnostic` is resolved.
    fn report_diagnostic(&mut self, diagnostic: &Diagnostic);
    fn report_time(&mut self, stage: &str, time: Duration);
    /// Runs the verified pipeline at `level` and reports its warnings.
    fn optimize_module(
        &mut self,
        module: &mut Module,
        level: u8,
        reports_times: bool,
    ) -> Result<(), Vec<Diagnostic>>;
    fn find_hazards(&self, module: &Module) -> Vec<Diagnostic>;
}
