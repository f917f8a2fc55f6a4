//! An input and the options for reading it, as `_calls.py` gathers them.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use wavesmith::{Arch, Container, Diagnostic, Function, FunctionFilter, Location, Module, ReadOptions};

/// A result that needs no interpreter.
pub(crate) type Outcome<T> = Result<T, Vec<Diagnostic>>;

#[derive(FromPyObject)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) data: PyBackedBytes,
    arch: Option<String>,
    mattr: Vec<String>,
    include: Vec<PathBuf>,
    defsym: Vec<(String, i64)>,
    pub(crate) only: Option<String>,
}

impl Input {
    /// Reads the selected members one at a time, and passes each module to `process` with whether `only` selects
    /// anything in it. Only the optimizer and the proof accept `virtual_registers`.
    pub(crate) fn map_modules<T>(
        &self,
        virtual_registers: bool,
        mut process: impl FnMut(Module, bool) -> Outcome<T>,
    ) -> Outcome<(Vec<T>, Container)> {
        let options = ReadOptions { virtual_registers, ..self.get_read_options()? };
        let (members, container) = wavesmith::split_bundle(&self.name, self.data.to_vec(), &options)?;
        let mut filter = FunctionFilter::new(self.only.as_deref());
        let results = members.into_iter().map(|member| {
            let module = wavesmith::read_member(&self.name, member, &options)?;
            let is_selected = filter.matches(&module);
            process(module, is_selected)
        });
        let results = results.collect::<Outcome<_>>()?;
        filter.finish()?;
        Ok((results, container))
    }

    pub(crate) fn get_read_options(&self) -> Outcome<ReadOptions> {
        Ok(ReadOptions {
            arch: self
                .arch
                .as_deref()
                .map(Arch::parse)
                .transpose()
                .map_err(|message| self.create_error(message))?,
            features: self.mattr.clone(),
            include_folders: self.include.clone(),
            definitions: self.defsym.clone(),
            ..ReadOptions::default()
        })
    }

    pub(crate) fn is_selected(&self, function: &Function) -> bool {
        self.only.as_ref().is_none_or(|only| *only == function.name)
    }

    pub(crate) fn create_error(&self, message: String) -> Vec<Diagnostic> {
        vec![Diagnostic::error(Location::File(self.name.clone()), message)]
    }
}
