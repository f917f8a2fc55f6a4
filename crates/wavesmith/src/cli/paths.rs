//! Detects paths that resolve to the same file, which need not exist yet.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

/// The absolute form of `path`, with the symbolic links in its existing prefix resolved. A dangling link resolves
/// to its target.
pub(crate) fn resolve_path(path: &Path) -> PathBuf {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    path.canonicalize().unwrap_or_else(|_| {
        let target = follow_links(path).last().unwrap_or_default();
        target
            .parent()
            .zip(target.file_name())
            .map_or_else(|| target.clone(), |(parent, name)| resolve_parent(parent).join(name))
    })
}

/// As [`resolve_path`], but follows no dangling link, which could lead back to a path below itself.
fn resolve_parent(path: &Path) -> PathBuf {
    Path::new(".").join(path).canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolve_parent(parent).join(name),
        None => path.to_owned(),
    })
}

/// `path`, and then the target of each symbolic link that it leads through.
pub(crate) fn follow_links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINK_COUNT: usize = 64;
    let get_target =
        |link: &PathBuf| link.read_link().ok().and_then(|target| Some(link.parent()?.join(target)));
    std::iter::successors(Some(path.to_owned()), get_target).take(MAX_LINK_COUNT)
}

/// The entry of `/dev/fd` or `/proc/PID/fd` that `path` leads through, as `/dev/stdout` does.
pub(crate) fn find_descriptor_link(path: &Path) -> Option<PathBuf> {
    let is_descriptor_directory = |directory: PathBuf| {
        directory == Path::new("/dev/fd") || directory.starts_with("/proc") && directory.ends_with("fd")
    };
    let is_number = |link: &PathBuf| {
        link.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    follow_links(path)
        .filter(is_number)
        .find(|link| link.parent().map(resolve_path).is_some_and(is_descriptor_directory))
}

/// The pairs of indices below `count` whose paths lead to one file, lower index first, sorted. Of three or
/// more such indices, each is paired with the next.
pub(crate) fn find_duplicates(
    count: usize,
    get_path: impl Fn(usize) -> Option<PathBuf>,
) -> Vec<(usize, usize)> {
    // Paths are long and many, so only their hashes are kept.
    let (hasher, mut directory) = (RandomState::new(), None);
    let mut hashes: Vec<(u64, usize)> = (0..count)
        .filter_map(|index| {
            Some((hasher.hash_one(resolve_path_cached(&get_path(index)?, &mut directory)), index))
        })
        .collect();
    hashes.sort_unstable();
    let real = |index| get_path(index).map(|path| resolve_path(&path));
    let collisions = hashes
        .array_windows()
        .filter(|[first, next]| first.0 == next.0)
        .map(|[first, next]| (first.1, next.1));
    let mut pairs: Vec<_> = collisions.filter(|&(first, second)| real(first) == real(second)).collect();
    pairs.sort_unstable();
    pairs
}

/// [`resolve_path`], in one system call if `path` is in the same directory as the previous path.
fn resolve_path_cached(path: &Path, last: &mut Option<(PathBuf, PathBuf)>) -> PathBuf {
    let Some((directory, name)) = path.parent().zip(path.file_name()).filter(|_| !path.is_symlink()) else {
        return resolve_path(path);
    };
    last.take_if(|(cached, _)| cached != directory);
    last.get_or_insert_with(|| (directory.to_owned(), resolve_path(directory))).1.join(name)
}
