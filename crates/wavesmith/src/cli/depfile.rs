//! Dependency files for Make, Ninja and CMake.

use std::path::{Path, PathBuf};

use anyhow::ensure;

#[derive(clap::Args)]
#[command(next_help_heading = "Build systems")]
pub(crate) struct DepfileOptions {
    /// Write a Make rule that names the input and each file that it includes
    #[arg(long, value_name = "FILE", requires = "output")]
    pub(crate) depfile: Option<PathBuf>,
    /// Write such a rule beside each output, with .d added to its name
    #[arg(long, requires = "output", conflicts_with = "depfile")]
    depfiles: bool,
}

impl DepfileOptions {
    pub(crate) const NONE: &DepfileOptions = &DepfileOptions { depfile: None, depfiles: false };

    pub(crate) fn is_enabled(&self) -> bool {
        self.depfiles || self.depfile.is_some()
    }

    pub(crate) fn get_path(&self, output: &Path) -> Option<PathBuf> {
        self.depfile.clone().or_else(|| self.depfiles.then(|| output.with_added_extension("d")))
    }
}

/// Each included file also gets an empty rule, so that Make does not fail after it is deleted.
pub(crate) fn format_rules(
    output: &Path,
    input: Option<&Path>,
    included: &[PathBuf],
) -> anyhow::Result<Vec<u8>> {
    let mut text = [&escape_path(output)?[..], b":"].concat();
    for path in input.into_iter().chain(included.iter().map(PathBuf::as_path)) {
        text.push(b' ');
        text.extend(escape_path(path)?);
    }
    text.push(b'\n');
    for path in included {
        text.extend(escape_path(path)?);
        text.extend(b":\n");
    }
    Ok(text)
}

/// Fails for a path with syntax of Make's that has no escape, or none that Ninja reads too.
fn escape_path(path: &Path) -> anyhow::Result<Vec<u8>> {
    let (bytes, mut text) = (path.as_os_str().as_encoded_bytes(), Vec::new());
    for (index, &byte) in bytes.iter().enumerate() {
        let next = bytes.get(index + 1);
        let is_unrepresentable = match byte {
            b'=' | b';' | b'|' | b'%' | b'*' | b'?' | b'[' | ..b' ' => true,
            b'\\' => matches!(next, None | Some(b' ' | b'#' | b':')),
            // An archive member, grouped targets, and tilde expansion.
            b')' | b'&' => next.is_none(),
            b'~' => index == 0,
            _ => false,
        };
        ensure!(
            !is_unrepresentable,
            "a depfile cannot name {path:?}: Make would misread its `{}`",
            byte.escape_ascii()
        );
        match byte {
            b'$' => text.push(b'$'),
            b' ' | b'#' | b':' => text.push(b'\\'),
            _ => {}
        }
        text.push(byte);
    }
    Ok(text)
}
