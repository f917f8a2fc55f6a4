//! Writes a code object as text that assembles to the same code, descriptors and metadata.
//!
//! Every position-dependent value is written with labels, so the text can also be optimized.

mod code;
mod data;
mod functions;
mod labels;
mod wave_sizes;
mod yaml;

use std::io::Write;

use object::elf;
use rustc_hash::FxHashMap;
use wavesmith_ir::{Kernel, Section as IrSection};
use wavesmith_isa::{Target, WaveSize};

use super::dynamic_tags;
use super::loadable::DISASSEMBLED_GOT;
use super::parsed::{Object, Position, Section, Symbol, SymbolLocation};
use code::Code;
use functions::Functions;
use labels::{Labels, PositionLabels};
use wave_sizes::WaveSizes;

const KERNEL_ALIGNMENT: usize = Kernel::ENTRY_ALIGNMENT as usize;

/// Writes to the text, which cannot fail.
macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {
        write!($printer.out, $($format)*).expect("writing to a `Vec` cannot fail")
    };
}
use emit;

struct Printer<'a> {
    object: &'a Object<'a>,
    labels: Labels,
    /// The positions of the kernels' code, with the symbols of their descriptors.
    kernels: FxHashMap<Position, usize>,
    /// The positions of the descriptors, with their symbols and the positions of their code.
    descriptors: FxHashMap<Position, (usize, Position)>,
    wave_sizes: WaveSizes,
    out: Vec<u8>,
    notes: Vec<String>,
}

/// The text, and a note on each thing that could be kept only as bytes.
/// `stated_wave` applies to the functions whose wave size the object does not state.
pub(super) fn print_object(object: &Object, stated_wave: Option<WaveSize>) -> (Vec<u8>, Vec<String>) {
    let decode_sections = |wave_sizes: &WaveSizes| -> Vec<Option<Code>> {
        (0..object.sections.len()).map(|section| Code::decode(object, section, wave_sizes)).collect()
    };
    let mut code = decode_sections(&WaveSizes::default());
    let size: usize = object.sections.iter().map(|section| section.bytes.len()).sum();
    let mut printer = Printer {
        object,
        labels: Labels::from_object(object),
        kernels: FxHashMap::default(),
        descriptors: FxHashMap::default(),
        wave_sizes: WaveSizes::default(),
        out: Vec::with_capacity(10 * size),
        notes: Vec::new(),
    };
    printer.find_kernels();
    let functions = Functions::find(object, &code, printer.kernels.keys().copied());
    let descriptors = printer.descriptors.values();
    let kernels = descriptors
        .filter_map(|&(symbol, entry)| Some((entry, object.get_descriptor(&object.symbols[symbol])?.1)));
    printer.wave_sizes = functions.infer_wave_sizes(object, &code, kernels, stated_wave);
    if !printer.wave_sizes.is_empty() {
        code = decode_sections(&printer.wave_sizes);
    }
    code.iter().flatten().for_each(|code| code.request_labels(object, &mut printer.labels));
    printer.labels.name_functions(functions.iter_entries(), &functions.unnamed_entries);
    printer.end_functions();

    emit!(printer, "\t.amdgcn_target \"{}\"\n", object.target.id());
    emit!(printer, "\t.amdhsa_code_object_version {}\n", object.code_object_version);
    (0..object.symbols.len()).for_each(|symbol| printer.print_sectionless_symbol(symbol));
    // Code comes first, since a descriptor takes its binding from its kernel.
    for (index, code) in code.iter().enumerate().filter_map(|(index, code)| Some((index, code.as_ref()?))) {
        printer.print_section_header(index);
        printer.print_code(code);
    }
    for index in (0..code.len()).filter(|&index| code[index].is_none()) {
        printer.print_section_header(index);
        printer.print_data(index, 0..object.sections[index].size);
        printer.define_labels((index, object.sections[index].size));
    }
    for document in &object.metadata {
        emit!(
            printer,
            "\n\t.amdgpu_metadata\n---\n{}...\n\t.end_amdgpu_metadata\n",
            yaml::format_document(document)
        );
    }
    printer.write_dynamic_tags();
    (printer.out, printer.notes)
}

impl Printer<'_> {
    /// The target of the code at `position`.
    #[inline]
    fn get_target(&self, position: Position) -> Target {
        Target { wave: self.wave_sizes.get_wave_size(self.object, position), ..self.object.target }
    }

    fn write_dynamic_tags(&mut self) {
        if !self.object.dynamic_tags.is_empty() {
            emit!(self, "\n\t.section {},\"\",@progbits\n", dynamic_tags::SECTION_NAME);
            self.print_raw_bytes(&dynamic_tags::encode_tags(&self.object.dynamic_tags));
        }
        if let Some(tag) = self.object.unsupported_tags.first() {
            let count = self.object.unsupported_tags.len();
            self.notes.push(format!("{count} unsupported dynamic tags are omitted; the first is {tag:#x}"));
        }
    }

    fn print_section_header(&mut self, index: usize) {
        let Section { name, kind, flags, entry_size, alignment, group, .. } = &self.object.sections[index];
        let flags = flags & !IrSection::GROUPED | if group.is_some() { IrSection::GROUPED } else { 0 };
        let flags = flags & if *entry_size == 0 { !IrSection::MERGED } else { !0 };
        let letters = IrSection::FLAG_LETTERS.iter().filter(|flag| flags & flag.1 != 0);
        let letters: String = letters.map(|flag| char::from(flag.0)).collect();
        let kind = IrSection::KINDS.iter().find(|known| known.1 == *kind).map_or("progbits", |known| known.0);
        let name = if name == ".got" { DISASSEMBLED_GOT } else { name };
        emit!(self, "\n\t.section {},\"{letters}\",@{kind}", labels::format_symbol_name(name.as_bytes()));
        if flags & IrSection::MERGED != 0 {
            emit!(self, ",{entry_size}");
        }
        if let Some(group) = *group {
            emit!(self, ",{},comdat", self.labels.get_symbol_name(group));
        }
        if self.object.sections[..index].iter().rev().take(64).any(|earlier| earlier.name == name) {
            emit!(self, ",unique,{index}");
        }
        emit!(self, "\n\t.p2align {}\n", alignment.trailing_zeros());
    }

    fn print_sectionless_symbol(&mut self, index: usize) {
        let Symbol { location, size, .. } = self.object.symbols[index];
        let name = self.labels.get_symbol_name(index);
        match location {
            SymbolLocation::At(_) => return,
            SymbolLocation::Undefined => {}
            SymbolLocation::Absolute(value) => emit!(self, "\t.set {name}, {}\n", value as i64),
            SymbolLocation::Common { alignment, in_lds: true } => {
                emit!(self, "\t.amdgpu_lds {name}, {size}, {alignment}\n")
            }
            SymbolLocation::Common { alignment, .. } => {
                emit!(self, "\t.comm {name}, {size}, {}\n", alignment.max(1).ilog2())
            }
        }
        self.declare_symbol(index);
    }

    /// The directives that give a symbol its binding, visibility and type.
    fn declare_symbol(&mut self, index: usize) {
        self.declare_binding(index, false);
        let (kind, visibility) = (self.object.symbols[index].kind, self.get_declared_visibility(index));
        let name = self.labels.get_symbol_name(index);
        if let Some(directive) =
            ["internal", "hidden", "protected"].get(usize::from(visibility).wrapping_sub(1))
        {
            emit!(self, "\t.{directive} {name}\n");
        }
        match kind {
            elf::STT_FUNC => emit!(self, "\t.type {name},@function\n"),
            elf::STT_OBJECT => emit!(self, "\t.type {name},@object\n"),
            _ => {}
        }
    }

    fn declare_binding(&mut self, index: usize, overrides_default: bool) {
        let name = self.labels.get_symbol_name(index);
        match self.object.symbols[index].binding {
            elf::STB_LOCAL if overrides_default => emit!(self, "\t.local {name}\n"),
            elf::STB_LOCAL => {}
            elf::STB_WEAK => emit!(self, "\t.weak {name}\n"),
            _ => emit!(self, "\t.globl {name}\n"),
        }
    }

    /// `.amdhsa_kernel` copies its kernel's visibility, and then makes a default one protected.
    fn get_declared_visibility(&self, index: usize) -> u8 {
        let symbol = &self.object.symbols[index];
        let descriptor = if let SymbolLocation::At(position) = symbol.location {
            self.kernels.get(&position)
        } else {
            None
        };
        let descriptor = descriptor.map(|&descriptor| &self.object.symbols[descriptor]);
        descriptor
            .filter(|descriptor| descriptor.name.strip_suffix(b".kd") == Some(symbol.name))
            .map_or(symbol.visibility, |descriptor| descriptor.visibility)
    }

    /// Gives each function whose end is known a size that follows its code.
    fn end_functions(&mut self) {
        for (index, symbol) in self.object.symbols.iter().enumerate() {
            if let Some(end) = find_function_end(self.object, symbol) {
                self.labels.end_function(index, end);
            }
        }
    }

    fn define_labels(&mut self, position: Position) {
        self.define_labels_behind(position, 0);
    }

    /// Writes every label at `position`, which lies `behind` bytes before the end of what was just printed.
    fn define_labels_behind(&mut self, position: Position, behind: usize) {
        let Some(PositionLabels { symbols, ends, local, is_function, .. }) =
            self.labels.get_labels(position).cloned()
        else {
            return;
        };
        let (here, definition) = if behind == 0 {
            (".".to_owned(), ":".to_owned())
        } else {
            (format!(".-{behind}"), format!(" = .-{behind}"))
        };
        for name in ends.into_iter().map(|symbol| self.labels.get_symbol_name(symbol)) {
            emit!(self, "\t.size {name}, {here}-{name}\n");
        }
        if position.1 > 0
            && position.1.is_multiple_of(KERNEL_ALIGNMENT)
            && behind == 0
            && self.kernels.contains_key(&position)
        {
            emit!(self, "\t.p2align {}\n", KERNEL_ALIGNMENT.trailing_zeros());
        }
        if let Some(wave) = self.wave_sizes.get_annotation(position) {
            emit!(self, "\t; wavesmith: wave({wave})\n");
        }
        if let Some(label) = local.as_ref().filter(|_| is_function) {
            emit!(self, "\t.type {label},@function\n");
        }
        for index in symbols {
            self.declare_symbol(index);
            let (symbol, name) = (&self.object.symbols[index], self.labels.get_symbol_name(index));
            if symbol.size > 0 && find_function_end(self.object, symbol).is_none() {
                emit!(self, "\t.size {name}, {}\n", symbol.size);
            }
            emit!(self, "{name}{definition}\n");
        }
        local.into_iter().for_each(|label| emit!(self, "{label}{definition}\n"));
    }
}

fn find_function_end(object: &Object, symbol: &Symbol) -> Option<Position> {
    let SymbolLocation::At((section, offset)) = symbol.location else { return None };
    let end = offset.checked_add(symbol.size as usize).filter(|&end| end <= object.sections[section].size)?;
    (symbol.kind == elf::STT_FUNC && symbol.size > 0).then_some((section, end))
}
