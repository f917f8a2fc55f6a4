//! Code objects: ELF files, relocatable or loadable.
//!
//! An object is read by way of its disassembly, so that every command sees one kind of module.

pub mod bundle;
mod disassemble;
mod dynamic_tags;
mod elf;
mod extra_sections;
mod image;
mod loadable;
mod note;
mod parsed;
mod relative_pointers;
mod relocatable;
mod relocation;

use wavesmith_ir::{Diagnostic, Location, Module, Section, Severity};
use wavesmith_isa::{Arch, WaveSize};

pub use bundle::is_object;
pub use extra_sections::ExtraSections;
use image::Image;
use parsed::Object;
pub use relative_pointers::find_stale_pointer;
use wavesmith_asm::limits::{self, MAX_ERRORS};
use wavesmith_asm::{self as asm, ReadOptions};

/// The maximum number of bytes of code that are disassembled.
const MAX_DISASSEMBLED_BYTES: usize = limits::scale_limit(128 << 20);
/// The maximum number of bytes of code that are read into a module. More would exceed `MAX_STATEMENTS`.
const MAX_MODULE_CODE_BYTES: usize = limits::scale_limit(32 << 20);

/// The two kinds of code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// A `.o`, for a linker.
    Relocatable,
    /// A `.hsaco` or `.co`, for the runtime.
    Loadable,
}

/// Assembly text that reassembles to a code object's code, data and metadata.
#[derive(Clone, Debug)]
pub struct Disassembly {
    pub text: Vec<u8>,
    /// What could be kept only as bytes.
    pub notes: Vec<Diagnostic>,
}

/// Assembles a module whose functions are as they were read.
pub fn write(module: &Module, linkage: Linkage) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let result = Image::from_module(module).and_then(|image| match linkage {
        Linkage::Relocatable => Ok(relocatable::write(image)),
        Linkage::Loadable => loadable::write(image),
    });
    result.map_err(|errors| errors.into_iter().take(MAX_ERRORS).map(|error| error.resolved(module)).collect())
}

/// Several members of an offload bundle give a text bundle. `arch` selects among them.
pub fn disassemble(name: &str, bytes: &[u8], arch: Option<Arch>) -> Result<Disassembly, Vec<Diagnostic>> {
    let options = ReadOptions { arch, ..ReadOptions::default() };
    let (members, container) = bundle::split(name, bytes.to_vec(), &options)?;
    let (mut texts, mut notes) = (Vec::new(), Vec::from_iter(container.warning.clone()));
    for member in members {
        let result = process_object(name, &member.bytes, MAX_DISASSEMBLED_BYTES, |object| {
            Ok(disassemble_object(name, object, None))
        });
        let mut disassembly = result.map_err(|errors| member.relocate_all(name, errors))?;
        disassembly.notes.extend(warn_of_omitted_sections(name, &member.bytes));
        notes.extend(member.relocate_all(name, disassembly.notes));
        texts.push(disassembly.text);
    }
    Ok(Disassembly { text: container.join(texts), notes })
}

/// A warning if `bytes` are a code object with sections that its disassembly, and so its module, omits.
pub fn warn_of_omitted_sections(name: &str, bytes: &[u8]) -> Option<Diagnostic> {
    let list = ExtraSections::parse(bytes)?.list_missing_from_text()?;
    Some(Diagnostic::warning(
        Location::File(name.to_owned()),
        format!("the output omits these sections: {list}"),
    ))
}

/// Reads one code object. Its statements are those of its disassembly.
pub fn read(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
    process_object(name, bytes, MAX_MODULE_CODE_BYTES, |object| {
        let Disassembly { text, notes } = disassemble_object(name, object, options.get_wave_size());
        let mut module = asm::read(name, text, options)?;
        let address_of = |name: &str| {
            object.sections.iter().find(|section| section.name == name).map_or(0, |section| section.address)
        };
        module.source.section_addresses =
            Some(module.sections.iter().map(|section| address_of(&section.name)).collect());
        module.notes = notes;
        Ok(module)
    })
}

fn process_object<T>(
    name: &str,
    bytes: &[u8],
    max_code_size: usize,
    work: impl FnOnce(&Object) -> Result<T, Vec<Diagnostic>>,
) -> Result<T, Vec<Diagnostic>> {
    let create_error = |message: String| limits::create_file_error(name, message);
    limits::check_size(name, bytes)?;
    let object = Object::parse(bytes).map_err(create_error)?;
    let code = object.sections.iter().filter(|section| section.flags & Section::EXECUTABLE != 0);
    if code.map(|section| section.bytes.len()).sum::<usize>() > max_code_size {
        return Err(create_error(format!(
            "the object contains more than {} MiB of code",
            max_code_size >> 20
        )));
    }
    work(&object)
}

fn disassemble_object(name: &str, object: &Object, stated_wave: Option<WaveSize>) -> Disassembly {
    let (text, notes) = disassemble::print_object(object, stated_wave);
    let notes = notes.iter().map(|message| (Severity::Note, message));
    let messages = notes.chain(object.load_errors.iter().map(|message| (Severity::Warning, message)));
    let locate = |(severity, message)| Diagnostic::new(severity, Location::File(name.to_owned()), message);
    Disassembly { text, notes: messages.map(locate).collect() }
}
