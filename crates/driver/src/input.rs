//! Reads an input of any format.

use wavesmith_asm::{self as asm, ReadOptions};
use wavesmith_ir::{Diagnostic, Location, Module};
use wavesmith_mlir as mlir;
use wavesmith_object as object;
use wavesmith_object::bundle::{self, Member};
use wavesmith_stinkytofu::stir;

/// Reads a module, or returns every error in it. `name` is its path; includes are resolved relative to it.
///
/// In an offload bundle, `options` must select exactly one member. To read them all, pass each member from
/// [`split_bundle`](bundle::split) to [`read_member`].
pub fn read(name: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    let (members, container) = bundle::split(name, bytes, options)?;
    let [member] = <[Member; 1]>::try_from(members).map_err(|members| {
        let message = format!("expected one member in this offload bundle, found {}", members.len());
        let help = "select one by architecture and features, or read each member on its own";
        vec![Diagnostic::error(Location::File(name.to_owned()), message).with_help(help)]
    })?;
    let mut module = read_member(name, member, options)?;
    module.notes.extend(container.warning);
    Ok(module)
}

/// Reads one member of the file `name`, or returns every error in it.
pub fn read_member(name: &str, mut member: Member, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    let bytes = std::mem::take(&mut member.bytes);
    let Some((arch, location)) = &member.entry else { return read_by_format(name, bytes, options) };
    let options = ReadOptions { arch: Some(*arch), ..options.clone() };
    let mut module =
        read_by_format(name, bytes, &options).map_err(|errors| member.relocate_all(name, errors))?;
    module.notes = member.relocate_all(name, module.notes);
    module.source.member = Some(location.clone());
    Ok(module)
}

fn read_by_format(name: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    if object::is_object(&bytes) {
        object::read(name, &bytes, options)
    } else if mlir::is_mlir(name, &bytes) {
        mlir::read(name, bytes, options)
    } else if stir::is_stir(name, &bytes) {
        stir::read(name, bytes, options)
    } else {
        asm::read(name, bytes, options)
    }
}

/// Fails unless `module` has a function with this name.
pub fn require_function(module: &Module, name: &str) -> Result<(), Vec<Diagnostic>> {
    let names = module.functions.iter().map(|function| &*function.name);
    if names.clone().any(|other| other == name) {
        return Ok(());
    }
    let error =
        Diagnostic::error(Location::File(module.name().to_owned()), format!("no function is named `{name}`"));
    let examples: Vec<&str> = names.take(10).collect();
    Err(vec![error.with_help(format!("its functions include: {}", examples.join(", ")))])
}

/// [`require_function`] for all the members of a file, of which one must have the function.
#[derive(Debug)]
pub struct FunctionFilter<'a> {
    name: Option<&'a str>,
    /// `None` until the first module.
    result: Option<Result<(), Vec<Diagnostic>>>,
}

impl FunctionFilter<'_> {
    /// With no `name`, every module matches.
    pub fn new(name: Option<&str>) -> FunctionFilter<'_> {
        FunctionFilter { name, result: None }
    }

    /// Whether `module` has the function.
    pub fn matches(&mut self, module: &Module) -> bool {
        let result = self.name.map_or(Ok(()), |name| require_function(module, name));
        let is_match = result.is_ok();
        if is_match || self.result.is_none() {
            self.result = Some(result);
        }
        is_match
    }

    /// Fails if no module had the function.
    pub fn finish(self) -> Result<(), Vec<Diagnostic>> {
        self.result.unwrap_or(Ok(()))
    }
}
