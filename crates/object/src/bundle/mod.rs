//! Clang offload bundles: splits a file into its members, and joins their replacements into a file again.
//!
//! A file that is not a bundle has one member, so that callers need only one code path.

mod binary;
mod compression;
mod header;
mod text;

use wavesmith_ir::{Diagnostic, Location, MemberLocation};
use wavesmith_isa::{Arch, Target};

use wavesmith_asm::ReadOptions;
use wavesmith_asm::limits;

/// Bounds the padding that alignment can add to a file.
const MAX_ENTRY_COUNT: usize = 1 << 16;

/// One code object or text to work on.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// The architecture and the location of a bundle's member. `None` if the file is not a bundle.
    pub entry: Option<(Arch, MemberLocation)>,
}

/// The rest of a file after [`split`] has extracted the selected members.
#[derive(Debug, Default)]
pub struct Container {
    entries: Vec<Entry>,
    /// The indices of the extracted entries.
    selected: Vec<usize>,
    /// `None` if the file is not a bundle.
    layout: Option<Layout>,
    /// Names the members whose target is not supported, if there are any.
    pub warning: Option<Diagnostic>,
}

#[derive(Debug, Default)]
struct Entry {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    id: Vec<u8>,
    bytes: Vec<u8>,
    /// A `.hip_fatbin` section has one bundle for each translation unit.
    bundle_index: usize,
    /// In bytes from the start of a binary bundle, or in lines from the start of a text file.
    offset: usize,
}

#[derive(Debug)]
enum Layout {
    Binary(binary::Layout),
    Text(text::Layout),
}

/// Whether `bytes` start with the magic number of a code object or of a binary offload bundle.
pub fn is_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::elf::ELFMAG) || binary::is_bundle(bytes)
}

/// The members of the file `name` that match the architecture and the features of `options`, at least one.
pub fn split(
    name: &str,
    bytes: Vec<u8>,
    options: &ReadOptions,
) -> Result<(Vec<Member>, Container), Vec<Diagnostic>> {
    limits::check_size(name, &bytes)?;
    let (mut entries, layout) = if binary::is_bundle(&bytes) {
        let (entries, layout) =
            binary::parse(&bytes).map_err(|message| limits::create_file_error(name, message))?;
        (entries, Layout::Binary(layout))
    } else if !is_object(&bytes) && text::is_bundle(&bytes) {
        let (entries, layout) = text::parse(name, limits::check_text(name, bytes)?)?;
        (entries, Layout::Text(layout))
    } else {
        return Ok((vec![Member { bytes, entry: None }], Container::default()));
    };
    let (mut members, mut selected, mut unsupported, mut device_ids) = (vec![], vec![], vec![], vec![]);
    for (index, entry) in entries.iter_mut().enumerate() {
        if entry.bytes.is_empty() || entry.id.starts_with(b"host") {
            continue;
        }
        let id = String::from_utf8_lossy(&entry.id).into_owned();
        match Target::parse_id(&id) {
            Ok((arch, features)) if matches_options(arch, &features, options) => {
                let line_offset = if let Layout::Text(_) = layout { entry.offset as u32 } else { 0 };
                let location =
                    MemberLocation { name: format_member_name(&id, arch, entry.bundle_index), line_offset };
                members
                    .push(Member { bytes: std::mem::take(&mut entry.bytes), entry: Some((arch, location)) });
                selected.push(index);
            }
            Ok(_) => {}
            Err(_) => unsupported.push(id.clone()),
        }
        device_ids.push(id);
    }
    if members.is_empty() {
        let expected = options.arch.map_or("a supported target", Arch::name);
        let features = String::from_iter(options.features.iter().map(|feature| format!(" {feature}")));
        let found = format_list(device_ids);
        let message = format!("this bundle has no object for {expected}{features}; it contains: {found}");
        return Err(limits::create_file_error(name, message));
    }
    let warning = (!unsupported.is_empty()).then(|| {
        let count = unsupported.len();
        let message = format!(
            "{count} of the bundle's members skipped: unsupported target: {}",
            format_list(unsupported)
        );
        Diagnostic::warning(Location::File(name.to_owned()), message)
    });
    Ok((members, Container { entries, selected, layout: Some(layout), warning }))
}

fn matches_options(arch: Arch, features: &[String], options: &ReadOptions) -> bool {
    let parse = |feature: &str| {
        let feature = feature.trim();
        (feature.trim_start_matches(['+', '-']).to_ascii_lowercase(), !feature.starts_with('-'))
    };
    let conflicts = |feature: &String| {
        let (name, is_enabled) = parse(feature);
        options.features.iter().any(|requested| parse(requested) == (name.clone(), !is_enabled))
    };
    options.arch.is_none_or(|requested| requested == arch) && !features.iter().any(conflicts)
}

fn format_member_name(id: &str, arch: Arch, bundle_index: usize) -> String {
    const MAX_FEATURES_LENGTH: usize = 64;
    let features = id.find(':').map_or("", |start| &id[start..]);
    let features = &features[..features.floor_char_boundary(MAX_FEATURES_LENGTH)];
    let number = if bundle_index > 0 { format!("#{}", bundle_index + 1) } else { String::new() };
    format!("{}{features}{number}", arch.name())
}

/// The distinct `names`, sorted, for a message.
pub(crate) fn format_list(mut names: Vec<String>) -> String {
    const MAX_NAME_COUNT: usize = 32;
    names.sort_unstable();
    names.dedup();
    if names.len() > MAX_NAME_COUNT {
        names.splice(MAX_NAME_COUNT.., ["...".to_owned()]);
    }
    names.join(", ")
}

impl Member {
    /// Makes diagnostics about this member's bytes alone refer to the member within `file`.
    pub fn relocate_all(&self, file: &str, mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        diagnostics.iter_mut().for_each(|diagnostic| self.relocate(file, diagnostic));
        diagnostics
    }

    fn relocate(&self, file: &str, diagnostic: &mut Diagnostic) {
        let Some((_, member)) = &self.entry else { return };
        if let Location::File(_) = diagnostic.location {
            diagnostic.message = format!("in member {}: {}", member.name, diagnostic.message);
        }
        let related = diagnostic.related.iter_mut().map(|(location, _)| location);
        for location in related.chain([&mut diagnostic.location]) {
            let Location::Span(span) = location else { continue };
            span.member = Some(member.name.clone());
            let expansions = span.expansions.iter_mut().map(|step| (&step.file, &mut step.line));
            for (_, line) in
                expansions.chain([(&span.file, &mut span.line)]).filter(|(name, _)| *name == file)
            {
                *line += member.line_offset;
            }
        }
    }
}

impl Container {
    /// Whether the file is an offload bundle of code objects.
    pub fn is_binary_bundle(&self) -> bool {
        matches!(self.layout, Some(Layout::Binary(_)))
    }

    /// The file that has `outputs`, which are all text or all code objects, in place of the selected members.
    ///
    /// If they are of the kind that the bundle contained, every other member is kept. Otherwise the result is a
    /// bundle of the outputs alone, or the output itself if there is only one.
    ///
    /// # Panics
    ///
    /// If there is not one output for each member that [`split`] returned.
    pub fn join(self, mut outputs: Vec<Vec<u8>>) -> Vec<u8> {
        let Container { mut entries, selected, layout, .. } = self;
        assert_eq!(outputs.len(), selected.len().max(1), "expected one output for each selected member");
        let is_binary = is_object(&outputs[0]);
        let layout = layout.filter(|layout| is_binary == matches!(layout, Layout::Binary(_)));
        if layout.is_none() && outputs.len() == 1 {
            return outputs.remove(0);
        }
        selected.iter().zip(outputs).for_each(|(&index, output)| entries[index].bytes = output);
        if layout.is_none() {
            let take = |&index: &usize| Entry { offset: 0, ..std::mem::take(&mut entries[index]) };
            entries = selected.iter().map(take).collect();
        }
        match layout {
            Some(Layout::Binary(layout)) => binary::write(&entries, &layout),
            Some(Layout::Text(layout)) => text::write(&entries, &layout),
            None if is_binary => binary::write(&entries, &binary::Layout::default()),
            None => text::write(&entries, &text::Layout::new(&entries)),
        }
    }
}

fn check_entry_count(count: usize) -> Result<(), String> {
    if count > MAX_ENTRY_COUNT {
        return Err(format!("the file has more than {MAX_ENTRY_COUNT} offload bundle members"));
    }
    Ok(())
}
