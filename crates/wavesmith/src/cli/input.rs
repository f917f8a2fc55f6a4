//! The input options of every command, and the loading of one input.

use std::fs::File;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use anyhow::Context;
use wavesmith::{Arch, Container, Function, FunctionFilter, Member, Module, ReadOptions};
use wavesmith_asm::limits::MAX_INPUT_SIZE;
use wavesmith_asm::parse_definition;

use super::transcript::Transcript;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct InputOptions {
    /// The target of a file that names none, or of the bundle members to work on: gfx942, gfx950, gfx1201 or gfx1250
    #[arg(long, visible_alias = "mcpu", value_parser = Arch::parse)]
    arch: Option<Arch>,
    /// Target features, such as +wavefrontsize64,-xnack
    #[arg(long, value_name = "FEATURES", value_delimiter = ',', allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// Add a directory to the include search path
    #[arg(short = 'I', value_name = "DIRECTORY")]
    include_directories: Vec<PathBuf>,
    /// Set a symbol before the first line
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_definition)]
    defsym: Vec<(String, i64)>,
    /// Process only this function
    #[arg(long, value_name = "KERNEL")]
    pub(crate) only: Option<String>,
}

/// One file to read.
#[derive(Clone)]
pub(crate) struct Input {
    /// `-` is standard input.
    pub(crate) path: Box<Path>,
    /// The number of components of `path` below the directory that was searched.
    depth: u32,
    /// Whether it is the last input, whose memory need not be freed.
    pub(crate) is_last: bool,
}

/// A module that is not dropped if the process is about to exit.
pub(crate) struct LoadedModule {
    module: ManuallyDrop<Option<Module>>,
    /// Its index among the selected members of its file.
    pub(crate) index: usize,
    /// False for a bundle member that lacks the function of `--only`.
    pub(crate) is_selected: bool,
    is_last: bool,
}

impl InputOptions {
    /// The selected members of `input`, of which a file that is no offload bundle has one.
    pub(crate) fn split_members(
        &self,
        input: &Input,
        transcript: &mut Transcript,
    ) -> Option<(Vec<Member>, Container)> {
        let bytes = transcript.unwrap_or_fail(input.read_bytes())?;
        transcript.unwrap_or_report(wavesmith::split_bundle(
            &input.get_name(),
            bytes,
            &self.get_read_options(),
        ))
    }

    /// Reads `members` one at a time, and passes each module to `process`. A member that fails stops no other.
    pub(crate) fn map_modules<T>(
        &self,
        input: &Input,
        members: Vec<Member>,
        virtual_registers: bool,
        transcript: &mut Transcript,
        mut process: impl FnMut(LoadedModule, &mut Transcript) -> Option<T>,
    ) -> Option<Vec<T>> {
        let options = ReadOptions { virtual_registers, ..self.get_read_options() };
        let (mut filter, count) = (FunctionFilter::new(self.only.as_deref()), members.len());
        let mut results = Vec::new();
        for (index, member) in members.into_iter().enumerate() {
            let module =
                transcript.unwrap_or_report(wavesmith::read_member(&input.get_name(), member, &options));
            results.push(module.and_then(|module| {
                let (is_selected, is_last) = (filter.matches(&module), input.is_last && index + 1 == count);
                let module =
                    LoadedModule { module: ManuallyDrop::new(Some(module)), index, is_selected, is_last };
                (is_selected || count > 1).then(|| process(module, transcript))?
            }));
        }
        transcript.unwrap_or_report(filter.finish())?;
        results.into_iter().collect()
    }

    /// Whether `--only` selects `function`.
    pub(crate) fn is_selected(&self, function: &Function) -> bool {
        self.only.as_ref().is_none_or(|only| *only == function.name)
    }

    pub(crate) fn get_read_options(&self) -> ReadOptions {
        ReadOptions {
            is_loose: false,
            arch: self.arch,
            features: self.mattr.clone(),
            include_folders: self.include_directories.clone(),
            definitions: self.defsym.clone(),
            virtual_registers: false,
        }
    }
}

impl Input {
    pub(crate) fn new(path: &Path) -> Input {
        Input::with_depth(path, 1)
    }

    pub(crate) fn with_depth(path: &Path, depth: usize) -> Input {
        Input { path: path.into(), depth: depth as u32, is_last: false }
    }

    pub(crate) fn mark_last(self) -> Input {
        Input { is_last: true, ..self }
    }

    /// The path relative to the directory that was searched, or else the file name.
    pub(crate) fn get_relative_path(&self) -> &Path {
        let directory = self.path.ancestors().nth(self.depth as usize);
        directory.and_then(|directory| self.path.strip_prefix(directory).ok()).unwrap_or(&self.path)
    }

    pub(crate) fn is_in_subdirectory(&self) -> bool {
        self.depth > 1
    }

    /// Its path, unless it is standard input.
    pub(crate) fn get_file_path(&self) -> Option<&Path> {
        (!self.is_stdin()).then_some(&self.path)
    }

    pub(crate) fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    /// The name in diagnostics.
    pub(crate) fn get_name(&self) -> String {
        if self.is_stdin() { "<stdin>".to_owned() } else { self.path.display().to_string() }
    }

    /// Reads at most one byte past `MAX_INPUT_SIZE`, so that the readers reject an oversized file.
    pub(crate) fn read_bytes(&self) -> anyhow::Result<Vec<u8>> {
        let limit = MAX_INPUT_SIZE as u64 + 1;
        let mut bytes = Vec::new();
        let result = if self.is_stdin() {
            io::stdin().lock().take(limit).read_to_end(&mut bytes)
        } else {
            File::open(&self.path).and_then(|file| {
                bytes.reserve_exact(file.metadata()?.len().min(limit) as usize);
                file.take(limit).read_to_end(&mut bytes)
            })
        };
        result.with_context(|| format!("cannot read {}", self.get_name()))?;
        Ok(bytes)
    }
}

impl Deref for LoadedModule {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module.as_ref().expect("taken only when dropped")
    }
}

impl DerefMut for LoadedModule {
    fn deref_mut(&mut self) -> &mut Module {
        self.module.as_mut().expect("taken only when dropped")
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if !self.is_last {
            self.module.take();
        }
    }
}
