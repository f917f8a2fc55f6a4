//! Expands a command's path arguments into input files.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use walkdir::{DirEntry, WalkDir};
use wavesmith::{Diagnostic, Location};

use super::input::Input;
use super::paths::resolve_path;
use super::transcript::Transcript;

/// The extensions that a directory search matches.
pub(crate) type Extensions = [&'static [&'static str]];

pub(crate) const TEXT: &[&str] = &["s", "asm", "amdgcn", "stir"];
pub(crate) const MLIR: &[&str] = &["mlir"];
pub(crate) const OBJECTS: &[&str] = &["o", "co", "hsaco", "fatbin", "hipfb"];
/// Source files that are not inputs, but that no output may overwrite.
pub(crate) const OTHER_SOURCES: &[&str] = &["inc", "h", "hpp", "hip", "c", "cpp", "ll", "py"];

/// `paths`, with each directory replaced by its files, sorted. The search skips the directory `output`.
pub(crate) fn find_inputs(
    paths: &[PathBuf],
    extensions: &Extensions,
    output: Option<&Path>,
) -> anyhow::Result<Vec<Input>> {
    let (extensions, mut inputs) = (extensions.concat(), Vec::new());
    for path in paths {
        if path.is_dir() {
            let previous_count = inputs.len();
            inputs.extend(search_directory(path, &extensions, output.map(resolve_path)));
            ensure!(
                inputs.len() > previous_count,
                "{} contains no .{} file",
                path.display(),
                extensions.join(", .")
            );
        } else {
            inputs.push(Input::new(path));
        }
    }
    ensure!(inputs.iter().filter(|input| input.is_stdin()).count() < 2, "standard input is specified twice");
    if let Some(last) = inputs.last_mut() {
        last.is_last = true;
    }
    Ok(inputs)
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|expected| found.eq_ignore_ascii_case(expected)))
}

/// An unreadable directory and a dangling link are returned as inputs, so that their errors are reported in order.
fn search_directory(
    directory: &Path,
    extensions: &[&str],
    output: Option<PathBuf>,
) -> impl Iterator<Item = Input> {
    let is_output = move |entry: &DirEntry| {
        entry.depth() > 0
            && entry.file_type().is_dir()
            && output.as_ref().is_some_and(|output| *output == resolve_path(entry.path()))
    };
    let entries = WalkDir::new(directory).sort_by_file_name().into_iter();
    entries.filter_entry(move |entry| !is_output(entry)).filter_map(move |entry| match entry {
        Ok(entry) if entry.depth() > 0 && entry.path_is_symlink() && entry.path().is_dir() => {
            warn_of_skipped_link(entry.path(), directory);
            None
        }
        Ok(entry) => (has_extension(entry.path(), extensions) && is_file_or_broken_link(&entry))
            .then(|| Input::with_depth(entry.path(), entry.depth())),
        Err(error) => Some(Input::with_depth(error.path().unwrap_or(directory), error.depth())),
    })
}

/// A link to a directory below `root` needs no warning, since the search reaches its files anyway.
fn warn_of_skipped_link(link: &Path, root: &Path) {
    if !resolve_path(link).starts_with(resolve_path(root)) {
        let message = "symbolic link to a directory not followed: pass it as an input to search it";
        let mut transcript = Transcript::default();
        transcript.add_diagnostic(&Diagnostic::warning(Location::File(link.display().to_string()), message));
        transcript.print();
    }
}

fn is_file_or_broken_link(entry: &DirEntry) -> bool {
    entry.file_type().is_file() || entry.path().metadata().map_or(true, |target| target.is_file())
}
