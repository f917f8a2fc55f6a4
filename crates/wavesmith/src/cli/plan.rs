//! Maps each input to its output. No two inputs share an output, and no output overwrites a source file.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use wavesmith::{Container, Destination, Linkage, Member, Module};
use wavesmith_mlir as mlir;
use wavesmith_object::ExtraSections;
use wavesmith_stinkytofu::stir;

use super::batch::{Batch, Files, Purpose};
use super::depfile::{self, DepfileOptions};
use super::input::Input;
use super::output::FileKind;
use super::search::{self, Extensions};
use super::transcript::Transcript;
use super::{output, paths};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Assembly text
    Asm,
    /// StinkyTofu's text IR
    Stir,
    /// A relocatable object
    Obj,
    /// A loadable code object
    Hsaco,
}

/// The outputs that a command line requests.
pub(crate) struct Request<'a> {
    pub(crate) files: &'a Files,
    pub(crate) extensions: &'a Extensions,
    /// `-o`.
    pub(crate) output: Option<&'a Path>,
    /// If `None`, the output's extension decides; in an output directory that is the input's extension.
    pub(crate) format: Option<Format>,
    pub(crate) depfiles: &'a DepfileOptions,
    /// Whether an output may replace its own input, if both have one format.
    pub(crate) may_replace: bool,
}

pub(crate) struct Plan<'a> {
    request: Request<'a>,
    is_directory: bool,
    pub(crate) inputs: Vec<Input>,
}

impl Format {
    /// The format that the extension of `path` implies, unless it is assembly.
    pub(crate) fn from_path(path: &Path) -> Option<Format> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "stir" => Some(Format::Stir),
            "o" => Some(Format::Obj),
            "co" | "hsaco" => Some(Format::Hsaco),
            _ => None,
        }
    }

    /// The format of an input, unless it is one that cannot be written.
    fn detect(name: &str, bytes: &[u8]) -> Option<Format> {
        match ExtraSections::parse(bytes).map(|object| object.linkage) {
            Some(Linkage::Relocatable) => Some(Format::Obj),
            Some(Linkage::Loadable) => Some(Format::Hsaco),
            None if mlir::is_mlir(name, bytes) => None,
            None if stir::is_stir(name, bytes) => Some(Format::Stir),
            None => Some(Format::Asm),
        }
    }

    fn get_extension(self) -> &'static str {
        match self {
            Format::Asm => "s",
            Format::Stir => "stir",
            Format::Obj => "o",
            Format::Hsaco => "hsaco",
        }
    }
}

impl<'a> Plan<'a> {
    /// Fails without writing anything if the request is invalid.
    pub(crate) fn new(mut request: Request<'a>) -> anyhow::Result<Plan<'a>> {
        request.output.take_if(|path| path.as_os_str() == "-");
        let Request { files, output, depfiles, .. } = request;
        let is_directory = output.is_some_and(|path| {
            !files.is_single_file() || path.is_dir() || path.to_string_lossy().ends_with(path::is_separator)
        });
        let inputs = files.find_inputs(request.extensions, output)?;
        ensure!(output.is_some() || !depfiles.is_enabled(), "a depfile requires an output file");
        ensure!(
            files.is_single_file() || depfiles.depfile.is_none(),
            "--depfile accepts only one input; use --depfiles"
        );
        if output.is_none() && matches!(request.format, Some(Format::Obj | Format::Hsaco)) {
            ensure!(inputs.len() == 1 && !io::stdout().is_terminal(), "binary output requires -o");
        }
        let plan = Plan { request, is_directory, inputs };
        if let Some(output) = output {
            plan.check_collisions()?;
            if is_directory {
                create_directory(output)?;
            }
        }
        Ok(plan)
    }

    pub(crate) fn create_batch(&self) -> Batch<'_> {
        let purpose = if self.writes_files() { Purpose::WritingFiles } else { Purpose::Printing };
        Batch { inputs: &self.inputs, threads: self.request.files.threads, purpose }
    }

    fn get_output_format(&self, input: &Input) -> Format {
        self.request
            .format
            .or_else(|| Format::from_path(&self.get_output_path(input)?))
            .unwrap_or(Format::Asm)
    }

    /// The format in which `opt` writes one `member` of `input`. A file that is replaced and a bundle of code
    /// objects keep their format, whatever the output's extension.
    pub(crate) fn choose_format(
        &self,
        input: &Input,
        member: &Member,
        container: &Container,
    ) -> anyhow::Result<Format> {
        let (requested, output) = (self.request.format, self.get_output_path(input));
        let is_text_output = output.as_ref().is_none_or(|path| search::has_extension(path, search::TEXT));
        let detect = || Format::detect(&input.get_name(), &member.bytes);
        if self.replaces_input(input) {
            let format = detect().filter(|&format| requested.is_none_or(|requested| requested == format));
            return format.with_context(|| {
                format!("the output would replace the input {} in another format", input.get_name())
            });
        }
        let keeps_format = container.is_binary_bundle() && requested.is_none() && !is_text_output;
        Ok(keeps_format.then(detect).flatten().unwrap_or_else(|| self.get_output_format(input)))
    }

    /// Whether the output of `input` is that file itself.
    pub(crate) fn replaces_input(&self, input: &Input) -> bool {
        let paths = input.get_file_path().zip(self.get_output_path(input));
        paths.is_some_and(|(input, output)| {
            output.is_file() && paths::resolve_path(input) == paths::resolve_path(&output)
        })
    }

    /// Where the text of `module`, which was read from `input`, will be stored. That is not known for standard
    /// output, whose reader is assumed to run in the working directory.
    pub(crate) fn choose_destination(&self, input: &Input, module: &Module) -> Destination {
        let output = self.get_output_path(input).unwrap_or_default();
        Destination::choose(module, output.parent().unwrap_or(&output))
    }

    pub(crate) fn writes_files(&self) -> bool {
        self.request.output.is_some()
    }

    /// Writes `bytes`, the output for `input`, and its depfile, which lists the `included` files.
    pub(crate) fn write_output(
        &self,
        input: &Input,
        included: &[PathBuf],
        bytes: Vec<u8>,
        transcript: &mut Transcript,
    ) -> Option<()> {
        let Some(path) = self.get_output_path(input) else {
            transcript.stdout = bytes;
            return Some(());
        };
        if input.is_in_subdirectory() {
            transcript.unwrap_or_fail(create_directory(path.parent()?))?;
        }
        transcript.unwrap_or_fail(output::check_replaceable(&path, FileKind::detect(&bytes), included))?;
        // Written first, so that a stale rule never makes a new output appear up to date.
        if let Some(depfile) = self.request.depfiles.get_path(&path) {
            transcript.unwrap_or_fail(output::check_replaceable(&depfile, FileKind::Other, included))?;
            let rules =
                transcript.unwrap_or_fail(depfile::format_rules(&path, input.get_file_path(), included))?;
            transcript.unwrap_or_fail(output::write_file(&depfile, &rules))?;
        }
        transcript.unwrap_or_fail(output::write_file(&path, &bytes))
    }

    /// `None` is standard output.
    fn get_output_path(&self, input: &Input) -> Option<PathBuf> {
        let output = self.request.output?;
        if !self.is_directory {
            return Some(output.to_owned());
        }
        let mut path =
            output.join(if input.is_stdin() { Path::new("stdin.s") } else { input.get_relative_path() });
        if let Some(format) = self.request.format.or(is_mlir(input).then_some(Format::Asm)) {
            path.set_extension(format.get_extension());
        }
        Some(path)
    }

    fn check_collisions(&self) -> anyhow::Result<()> {
        const INPUT: usize = 0;
        const OUTPUT: usize = 1;
        const DEPFILE: usize = 2;
        let count = self.inputs.len();
        let role_and_input = |index: usize| (index / count, &self.inputs[index % count]);
        let get_path = |index| match role_and_input(index) {
            (INPUT, input) => input.get_file_path().map(Path::to_owned),
            (OUTPUT, input) => self.get_output_path(input),
            (_, input) => self.request.depfiles.get_path(&self.get_output_path(input)?),
        };
        for (first, second) in paths::find_duplicates((DEPFILE + 1) * count, get_path) {
            let path = get_path(second).unwrap_or_default();
            let ((first_role, owner), (role, input)) = (role_and_input(first), role_and_input(second));
            let (path, is_own) = (path.display(), first % count == second % count);
            match (first_role, role) {
                (INPUT, INPUT) => {}
                (INPUT, OUTPUT) if is_own && self.may_replace(input) => {}
                (INPUT, _) => {
                    bail!("{path} is an input, and the output for {} would replace it", input.get_name())
                }
                _ if is_own => bail!("{path} cannot be both the output and its depfile"),
                _ => bail!(
                    "{} and {} would share {path}; give each an output of its own",
                    owner.get_name(),
                    input.get_name()
                ),
            }
        }
        Ok(())
    }

    fn may_replace(&self, input: &Input) -> bool {
        self.request.may_replace
            && !is_mlir(input)
            && Format::from_path(&input.path).unwrap_or(Format::Asm) == self.get_output_format(input)
    }
}

fn is_mlir(input: &Input) -> bool {
    search::has_extension(&input.path, search::MLIR)
}

fn create_directory(directory: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create the directory {}", directory.display()))
}
