//! The top-level functions. Each does all of its work without the GIL.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::Path;
use std::thread::available_parallelism;
use wavesmith_isa::Features;

use pyo3::prelude::*;
use wavesmith::report::Report;
use wavesmith::{
    Destination, Diagnostic, Function, Hazard, Limits, Linkage, Module, OptimizeOptions, Pass, Severity,
    VerifyOptions, WriteOptions,
};
use wavesmith_stinkytofu::passes;

use crate::diagnostics::{convert_diagnostics, convert_finding};
use crate::input::{Input, Outcome};
use crate::worker::run_detached;

type Objects<'py> = Vec<Bound<'py, PyAny>>;

/// The options of `opt`.
#[derive(FromPyObject)]
pub(crate) struct Request {
    level: u8,
    /// Replaces the level's passes.
    passes: Option<Vec<String>>,
    /// Run before the level's passes.
    extra_passes: Vec<String>,
    /// Treat all the code as pinned.
    keep_order: bool,
    /// Insert the barriers that synchronize a cluster's workgroups before tensor loads.
    cluster_handshakes: bool,
    /// Turn expert scheduling mode on, where the target has it.
    expert_mode: bool,
    relax_waits: bool,
    explain: bool,
    canonical: bool,
    max_vgprs: Option<u16>,
    max_agprs: Option<u16>,
    max_sgprs: Option<u16>,
    waves: Option<u16>,
    /// The number of threads that share the functions. By default, one for each core.
    threads: Option<NonZero<usize>>,
}

/// Returns the text and the warnings.
#[pyfunction]
pub(crate) fn optimize(py: Python<'_>, input: Input, request: Request) -> PyResult<(Vec<u8>, Objects<'_>)> {
    let (text, warnings) = run_detached(py, input.name.clone(), move |input_warnings| {
        let mut warnings = Vec::new();
        let (texts, container) = input.map_modules(request.level > 0, |mut module, _| {
            let options = request.get_options(&input, &module)?;
            for function in &mut module.functions {
                request.prepare_function(function).map_err(|message| input.create_error(message))?;
            }
            let mut destination = Destination::SameDirectory;
            if request.level > 0 {
                warnings.extend(wavesmith::optimize(&mut module, &options)?.warnings);
                destination = Destination::choose(&module, Path::new(""));
            } else if input.get_read_options()?.names_cu_stores() {
                module.functions.iter_mut().for_each(wavesmith_passes::widen_stores);
            }
            let Request { canonical, explain, .. } = request;
            Ok(wavesmith::write_to(&module, &WriteOptions { canonical, explain }, destination))
        })?;
        input_warnings.extend(container.warning.clone());
        input_warnings.extend(wavesmith::warn_of_omitted_sections(&input.name, &input.data));
        Ok((container.join(texts), warnings))
    })?;
    Ok((text, convert_diagnostics(py, &warnings)?))
}

impl Request {
    /// Applies the requested unverified changes, whose result is the input of the proof.
    fn prepare_function(&self, function: &mut Function) -> Result<(), String> {
        if self.cluster_handshakes {
            *function = passes::add_cluster_handshakes(function);
        }
        if self.expert_mode && function.target.has(Features::EXPERT_MODE) {
            *function = passes::insert_expert_waits(function).map_err(|error| error.message)?;
        }
        if self.keep_order {
            function.blocks.iter_mut().for_each(|block| block.pinned = true);
        }
        Ok(())
    }

    fn get_options(&self, input: &Input, module: &Module) -> Outcome<OptimizeOptions> {
        let find_passes = |names: &[String]| -> Outcome<Vec<_>> {
            let unknown = |name| {
                input.create_error(format!("no pass is named `{name}`: see `wavesmith opt --list-passes`"))
            };
            names.iter().map(|name| Pass::named(name).ok_or_else(|| unknown(name))).collect()
        };
        let mut options = OptimizeOptions::level(self.level);
        options.passes = [
            find_passes(&self.extra_passes)?,
            self.passes.as_deref().map_or(Ok(options.passes), find_passes)?,
        ]
        .concat();
        if module.functions.len() > 1 {
            options.threads = self.threads.or_else(|| available_parallelism().ok()).map_or(1, NonZero::get);
        }
        options.limits =
            Limits { vgprs: self.max_vgprs, agprs: self.max_agprs, sgprs: self.max_sgprs, waves: self.waves };
        if self.level == 0 && !options.limits.is_none() {
            return Err(input.create_error("a register limit requires level 1 or above".to_owned()));
        }
        Ok(OptimizeOptions {
            relax_waits: self.relax_waits,
            explain: self.explain,
            only: input.only.clone(),
            ..options
        })
    }
}

/// Raises the input's read errors.
#[pyfunction]
pub(crate) fn read(py: Python, input: Input) -> PyResult<()> {
    run_detached(py, input.name.clone(), move |_| input.map_modules(true, |_, _| Ok(())).map(drop))
}

#[pyfunction]
pub(crate) fn check(py: Python<'_>, input: Input) -> PyResult<Objects<'_>> {
    let hazards: Vec<Hazard> = run_detached(py, input.name.clone(), move |_| {
        let check = |module, _| Ok(wavesmith::check(&module, |function| input.is_selected(function)));
        let (hazards, container) = input.map_modules(false, check)?;
        Ok(container
            .warning
            .map(Hazard::not_checked)
            .into_iter()
            .chain(hazards.into_iter().flatten())
            .collect())
    })?;
    hazards.iter().map(|hazard| convert_finding(py, hazard)).collect()
}

/// Returns the verdict, the number of proved functions, and the differences.
#[pyfunction]
pub(crate) fn verify(
    py: Python<'_>,
    before: Input,
    after: Input,
    relax_waits: bool,
) -> PyResult<(bool, usize, Objects<'_>)> {
    let proof = run_detached(py, after.name.clone(), move |warnings| {
        let read_options = before.get_read_options()?;
        let options = VerifyOptions {
            relax_waits,
            widen_stores: read_options.names_cu_stores(),
            only: before.only.clone(),
        };
        let files = [before, after].map(|input| (input.name, input.data.to_vec()));
        let (proof, notes) = wavesmith::verify_files(files, &read_options, &options)?;
        warnings.extend(notes.into_iter().filter(is_warning));
        Ok(proof)
    })?;
    Ok((proof.is_equivalent(), proof.proved, convert_diagnostics(py, &proof.diagnostics)?))
}

#[pyfunction]
pub(crate) fn assemble(py: Python, input: Input, relocatable: bool) -> PyResult<Vec<u8>> {
    let linkage = if relocatable { Linkage::Relocatable } else { Linkage::Loadable };
    run_detached(py, input.name.clone(), move |warnings| {
        let (objects, container) = input.map_modules(false, |module, _| {
            warnings.extend(wavesmith::warn_of_debug_information(&module));
            wavesmith::assemble(&module, linkage)
        })?;
        warnings.extend(container.warning.clone());
        Ok(container.join(objects))
    })
}

#[pyfunction]
pub(crate) fn disassemble(py: Python, input: Input) -> PyResult<Vec<u8>> {
    run_detached(py, input.name.clone(), move |warnings| {
        let disassembly = wavesmith::disassemble(&input.name, &input.data, input.get_read_options()?.arch)?;
        warnings.extend(disassembly.notes.into_iter().filter(is_warning));
        Ok(disassembly.text)
    })
}

fn is_warning(diagnostic: &Diagnostic) -> bool {
    diagnostic.severity == Severity::Warning
}

/// Returns the selected members' reports as JSON, as text, and if `html` is set as a page.
#[pyfunction]
pub(crate) fn report(py: Python, input: Input, html: bool) -> PyResult<(String, String, Option<String>)> {
    run_detached(py, input.name.clone(), move |warnings| {
        let (results, container) = input.map_modules(false, |module, is_selected| {
            Ok(is_selected.then(|| (Report::of(&module, |function| input.is_selected(function)), module)))
        })?;
        warnings.extend(container.warning);
        let reports = Vec::from_iter(results.iter().flatten().map(|(report, module)| (module, report)));
        if let Some([(_, first), (_, second)]) =
            reports.array_windows().find(|[(_, first), (_, second)]| first.arch != second.arch)
        {
            let message = format!(
                "this bundle has members for {} and {}: select one with `arch`",
                first.arch, second.arch
            );
            return Err(input.create_error(message));
        }
        let json = serde_json::to_string(&Vec::from_iter(reports.iter().map(|(_, report)| report)));
        let text = Vec::from_iter(reports.iter().map(|(_, report)| report.to_string())).join("\n");
        Ok((
            json.expect("a report has only strings as keys"),
            text,
            html.then(|| wavesmith::report::html(&reports)),
        ))
    })
}

/// Runs the command line and returns the exit status. The process should then exit.
#[pyfunction]
pub(crate) fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| wavesmith::cli::run(arguments))
}
