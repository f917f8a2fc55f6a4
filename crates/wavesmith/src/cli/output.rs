//! Atomic file writes.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::paths::{self, resolve_path};
use super::{interrupts, search};

/// What a file contains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Source,
    CodeObject,
    /// A report or a depfile.
    Other,
}

impl FileKind {
    /// For the output of `opt`, `asm` or `disasm`.
    pub(crate) fn detect(bytes: &[u8]) -> FileKind {
        if wavesmith::is_object(bytes) { FileKind::CodeObject } else { FileKind::Source }
    }
}

/// Fails if an output of this `kind` at `path` would replace one of the `included` files, or a source file or a
/// code object of another kind, as it does when a forgotten argument turns an input into the output's name.
pub(crate) fn check_replaceable(path: &Path, kind: FileKind, included: &[PathBuf]) -> anyhow::Result<()> {
    let Some(header) = read_header(path) else { return Ok(()) };
    let (target, name) = (resolve_path(path), path.display());
    let is_included = included.iter().any(|file| resolve_path(file) == target);
    ensure!(!is_included, "the output would replace {name}, which the input includes");
    let has_extension =
        |extensions| [path, &target].iter().any(|path| search::has_extension(path, extensions));
    let is_source = [search::TEXT, search::MLIR, search::OTHER_SOURCES].into_iter().any(has_extension);
    match FileKind::detect(&header) {
        existing if existing == kind => {}
        FileKind::CodeObject => ensure!(
            kind != FileKind::Other && !has_extension(search::OBJECTS),
            "the output is not a code object, and would replace the code object {name}"
        ),
        _ => ensure!(!is_source, "the output is not source text, and would replace the source file {name}"),
    }
    Ok(())
}

/// The first bytes of the regular file that a write to `path` would replace, unless it is empty.
pub(crate) fn read_header(path: &Path) -> Option<Vec<u8>> {
    const HEADER_SIZE: u64 = 64;
    if !path.is_file() || paths::find_descriptor_link(path).is_some() {
        return None;
    }
    let mut header = Vec::new();
    File::open(path).ok()?.take(HEADER_SIZE).read_to_end(&mut header).ok()?;
    (!header.is_empty()).then_some(header)
}

/// Atomically replaces the file that `path` resolves to, keeping its owner and permissions.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let result = match fs::metadata(path) {
        Ok(_) if let Some(link) = paths::find_descriptor_link(path) => {
            open_descriptor(&link).and_then(|mut file| file.write_all(bytes))
        }
        // Devices and pipes cannot be replaced.
        Ok(existing) if !existing.is_file() => fs::write(path, bytes),
        Ok(existing) => interrupts::defer(|| replace_file(&resolve_path(path), bytes, Some(&existing))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let target = paths::follow_links(path).last().unwrap_or_default();
            interrupts::defer(|| replace_file(&target, bytes, None))
        }
        Err(error) => Err(error),
    };
    result.with_context(|| format!("cannot write {}", path.display()))
}

/// Opening `/dev/fd/N` by name would start at offset 0, so the descriptor itself is duplicated.
fn open_descriptor(link: &Path) -> io::Result<File> {
    #[cfg(unix)]
    if link.parent().map(resolve_path) == Some(resolve_path(Path::new("/dev/fd")))
        && let Some(descriptor) = link.file_name().and_then(|name| name.to_str()?.parse().ok())
    {
        // SAFETY: its entry in `/dev/fd` exists, so it is open, and the borrow ends with this statement.
        return Ok(unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into());
    }
    OpenOptions::new().append(true).open(link)
}

fn replace_file(path: &Path, bytes: &[u8], existing: Option<&Metadata>) -> io::Result<()> {
    // A rename needs no permission on the file itself, so a read-only one is detected here.
    let original = existing.map(|_| OpenOptions::new().write(true).open(path)).transpose()?;
    let directory = path.parent().unwrap_or(path);
    let mut file =
        tempfile::Builder::new().prefix(".wavesmith").make_in(directory, |path| File::create_new(path))?;
    if let Some((existing, original)) = existing.zip(original) {
        if copy_owner(existing, file.as_file()).is_err() {
            return overwrite_file(original, bytes);
        }
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.as_file_mut().write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

#[cfg(unix)]
fn copy_owner(existing: &Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let new = file.metadata()?;
    if (new.uid(), new.gid()) == (existing.uid(), existing.gid()) {
        return Ok(());
    }
    fchown(file, Some(existing.uid()), Some(existing.gid()))
}

#[cfg(not(unix))]
fn copy_owner(_existing: &Metadata, _file: &File) -> io::Result<()> {
    Ok(())
}

/// For another user's file, which keeps its owner only if it is written in place. The part past its end is written
/// first, so that a full disk leaves the old contents.
fn overwrite_file(mut file: File, bytes: &[u8]) -> io::Result<()> {
    let old_size = file.seek(io::SeekFrom::End(0))?;
    let (head, tail) = bytes.split_at(old_size.min(bytes.len() as u64) as usize);
    file.write_all(tail).inspect_err(|_| drop(file.set_len(old_size)))?;
    file.rewind()?;
    file.write_all(head)?;
    file.set_len(bytes.len() as u64)
}
