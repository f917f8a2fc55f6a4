//! A module as bytes and symbols, with a fixup for each value that is not known before linking.

use object::elf as constants;
use wavesmith_ir::{
    Binding, Content, Definition, Diagnostic, Evaluator, Function, FunctionText, Inst, Linear, Location,
    Module, Place, Reference, Relocation, Section, SectionId, SourceId, StatementKind, SymbolId, Value,
};
use wavesmith_isa::{Banks, Descriptor, Operand, Setting};

use super::relocation::Kind;
use super::{elf, note};

pub(super) struct Image<'a> {
    pub(super) module: &'a Module,
    pub(super) identity: elf::Identity,
    /// The module's sections without the debug sections, and then the note.
    pub(super) sections: Vec<elf::Section>,
    /// For each of `sections`, the symbol of its group.
    pub(super) groups: Vec<Option<SymbolId>>,
    pub(super) symbols: Vec<Symbol<'a>>,
    pub(super) fixups: Vec<Fixup>,
    /// For each of the module's sections, its index in `sections`.
    section_indices: Vec<Option<usize>>,
    layout: Evaluator<'a>,
    errors: Vec<Diagnostic>,
}

pub(super) struct Symbol<'a> {
    pub(super) id: SymbolId,
    pub(super) location: SymbolLocation,
    /// Without its section and its value.
    pub(super) entry: elf::Symbol<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SymbolLocation {
    Undefined,
    Absolute(u64),
    Section(usize, u64),
    Common { alignment: u32, in_lds: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Fixup {
    pub(super) section: usize,
    pub(super) offset: u32,
    pub(super) kind: Kind,
    pub(super) symbol: SymbolId,
    pub(super) addend: i64,
    pub(super) source: SourceId,
}

type ReadFunction<'a> = (&'a Function, &'a FunctionText);

/// The bytes that a fixup patches.
#[derive(Clone, Copy)]
struct Field {
    section: SectionId,
    offset: u32,
    size: u32,
    source: SourceId,
}

/// A position in the module, which need not have a symbol.
#[derive(Clone, Copy)]
struct Point {
    position: Option<(SectionId, u32)>,
    symbol: Option<SymbolId>,
}

impl<'a> Image<'a> {
    pub(super) fn from_module(module: &'a Module) -> Result<Image<'a>, Vec<Diagnostic>> {
        let mut image = Image {
            module,
            identity: elf::Identity {
                target: module.target,
                code_object_version: module.code_object_version,
            },
            sections: Vec::new(),
            groups: Vec::new(),
            symbols: Vec::new(),
            fixups: Vec::new(),
            section_indices: Vec::new(),
            layout: Evaluator::with_layout(&module.symbols, module.target.arch),
            errors: Vec::new(),
        };
        image.add_sections();
        module.functions.iter().zip(&module.source.functions).for_each(|function| image.add_code(function));
        (0..).map(SectionId).zip(&module.sections).for_each(|(id, section)| image.add_data(id, section));
        image.add_note();
        image.fixups.sort_by_key(|fixup| (fixup.section, fixup.offset));
        image.add_symbols();
        if image.errors.is_empty() { Ok(image) } else { Err(image.errors) }
    }

    fn add_sections(&mut self) {
        let mut is_labelled = vec![false; self.module.sections.len()];
        let positions = self.module.symbols.iter().filter_map(|(_, symbol)| symbol.place());
        positions.for_each(|(section, _)| is_labelled[section.index()] = true);
        for (section, is_labelled) in self.module.sections.iter().zip(is_labelled) {
            let has_bytes = section.kind != Section::NO_BITS;
            let is_kept = !section.is_debug() && (has_bytes || is_labelled || section.size > 0);
            self.section_indices.push(is_kept.then_some(self.sections.len()));
            if is_kept {
                let (bytes, zeros) = if has_bytes {
                    (vec![0; section.size as usize], 0)
                } else {
                    (Vec::new(), section.size.into())
                };
                let kind = constants::SectionType(section.kind);
                let empty = elf::Section::new(
                    &section.name,
                    kind,
                    section.flags,
                    section.alignment.into(),
                    section.entry_size,
                );
                self.sections.push(elf::Section { bytes, zeros, ..empty });
                self.groups.push(section.group);
            }
        }
    }

    fn add_note(&mut self) {
        let mut note = elf::Section::new(".note", constants::SHT_NOTE, Section::ALLOCATED, 4, 0);
        self.module.metadata.iter().for_each(|(_, document)| note::write(document, &mut note.bytes));
        if !note.bytes.is_empty() {
            self.sections.push(note);
            self.groups.push(None);
        }
    }

    fn add_code(&mut self, read @ (function, _): ReadFunction) {
        let mut encoded = Vec::new();
        for inst in &function.code {
            let Some(source) = inst.origin.source() else { continue };
            let statement = self.module.source.statement(source);
            let Some(section) = self.section_indices[statement.section.index()]
                .filter(|_| statement.kind == StatementKind::Instruction)
            else {
                continue;
            };
            encoded.clear();
            inst.encode(&mut encoded);
            if self.module.is_llvm_24 {
                inst.fill_unused_sources(&mut encoded);
            }
            self.sections[section].bytes[statement.offset as usize..][..encoded.len()]
                .copy_from_slice(&encoded);
            if inst.operands.iter().any(requires_vgpr_msb) {
                let error = Diagnostic::error(source, "a VGPR above 255 requires `s_set_vgpr_msb`");
                self.errors.push(
                    error.with_help("`wavesmith opt -O1` inserts it, and with `--emit` writes an object"),
                );
            }
            if let Some(&reference) = function.reference(inst) {
                let size = inst.literal_size();
                let offset = statement.offset + if size == 0 { 0 } else { inst.size() - size };
                let result = self.add_reference(
                    reference,
                    read,
                    inst,
                    Field { section: statement.section, offset, size, source },
                );
                self.errors.extend(result.err().map(|message| Diagnostic::error(source, message)));
            }
        }
    }

    fn add_reference(
        &mut self,
        reference: Reference,
        function: ReadFunction,
        inst: &Inst,
        field: Field,
    ) -> Result<(), &'static str> {
        match reference {
            Reference::Expression(expression) => self.add_value(Value::Symbolic(expression), field),
            Reference::HighWord { place: target, base, addend } => {
                let distance = compute_distance(
                    self.resolve_point(base, function),
                    self.resolve_point(target, function),
                );
                let distance =
                    distance.ok_or("the two labels of a difference must be in the same section")?;
                self.write_field(field, (distance.wrapping_add(addend) as u64 >> 32) as i64)
            }
            Reference::Address { place: target, base: Some(base), addend, relocation } => self
                .add_difference(
                    self.resolve_point(target, function),
                    self.resolve_point(base, function),
                    addend,
                    relocation,
                    field,
                ),
            Reference::Address { place: target, base: None, addend, relocation } => {
                let point = self.resolve_point(target, function);
                let default_kind = if inst.has_branch_target() {
                    Kind::Rel16
                } else {
                    select_kind_by_size(field, Kind::Rel32, Kind::Rel64)?
                };
                match compute_distance(field.to_point(), point)
                    .filter(|_| relocation == Relocation::None && self.is_local(point))
                {
                    Some(distance) => {
                        default_kind.apply(distance.wrapping_add(addend), self.get_field_bytes(field))
                    }
                    None => self.add_fixup(
                        Kind::from_suffix(relocation).unwrap_or(default_kind),
                        point,
                        addend,
                        field,
                    ),
                }
            }
        }
    }

    fn add_data(&mut self, id: SectionId, section: &Section) {
        let Some(index) = self.section_indices[id.index()].filter(|_| section.kind != Section::NO_BITS)
        else {
            return;
        };
        for fragment in &section.pieces {
            let field =
                Field { section: id, offset: fragment.offset, size: fragment.size, source: fragment.source };
            let result = match fragment.content {
                Content::Value(value) => self.add_value(Value::Symbolic(value), field),
                Content::Descriptor(kernel) => self.add_descriptor(kernel as usize, field),
                content => {
                    content.write(
                        section,
                        &mut self.sections[index].bytes[fragment.offset as usize..][..fragment.size as usize],
                    );
                    Ok(())
                }
            };
            self.errors.extend(result.err().map(|message| Diagnostic::error(fragment.source, message)));
        }
    }

    fn add_descriptor(&mut self, kernel: usize, field: Field) -> Result<(), &'static str> {
        let kernel = &self.module.kernels[kernel];
        let mut descriptor = kernel.descriptor.clone();
        kernel
            .target
            .uses_cu_stores()
            .into_iter()
            .for_each(|uses| descriptor.set(Setting::UsesCuStores, uses.into()));
        let bytes = descriptor.encode(kernel.target).expect("the reader has checked it");
        self.get_field_bytes(field)[..Descriptor::SIZE].copy_from_slice(&bytes);
        let entry = Descriptor::ENTRY_OFFSET.start as u32;
        self.add_fixup(
            Kind::Rel64,
            self.get_symbol_point(kernel.symbol),
            entry.into(),
            Field { offset: field.offset + entry, size: 8, ..field },
        )
    }

    fn add_value(&mut self, value: Value, field: Field) -> Result<(), &'static str> {
        let Linear { plus, minus, constant, relocation } = self.layout.linear(value)?;
        match (plus.map(|plus| self.get_symbol_point(plus)), minus.map(|minus| self.get_symbol_point(minus)))
        {
            (None, None) => self.write_field(field, constant),
            (Some(point), Some(base)) => self.add_difference(point, base, constant, relocation, field),
            (Some(point), None) => {
                let kind = Kind::from_suffix(relocation)
                    .map_or_else(|| select_kind_by_size(field, Kind::Abs32, Kind::Abs64), Ok)?;
                self.add_fixup(kind, point, constant, field)
            }
            (None, Some(_)) => Err("an address cannot be negated"),
        }
    }

    fn add_difference(
        &mut self,
        point: Point,
        base: Point,
        addend: i64,
        relocation: Relocation,
        field: Field,
    ) -> Result<(), &'static str> {
        if let Some(distance) = compute_distance(base, point).filter(|_| relocation == Relocation::None) {
            return self.write_field(field, distance.wrapping_add(addend));
        }
        let from_base = compute_distance(base, field.to_point())
            .ok_or("the address that is subtracted must be in this section")?;
        let kind = Kind::from_suffix(relocation)
            .map_or_else(|| select_kind_by_size(field, Kind::Rel32, Kind::Rel64), Ok)?;
        self.add_fixup(kind, point, addend.wrapping_add(from_base), field)
    }

    fn add_fixup(&mut self, kind: Kind, point: Point, addend: i64, field: Field) -> Result<(), &'static str> {
        let symbol = point.symbol.ok_or("a relocation requires a named label")?;
        if kind != Kind::Rel16 && kind.size() > field.size as usize {
            return Err("the relocation is wider than the field that it patches");
        }
        if point.position.is_some_and(|(section, _)| self.section_indices[section.index()].is_none()) {
            return Err("the symbol is in a debug section, which code objects omit");
        }
        let section = self.section_indices[field.section.index()].expect("only kept sections are filled");
        self.fixups.push(Fixup { section, offset: field.offset, kind, symbol, addend, source: field.source });
        Ok(())
    }

    fn write_field(&mut self, field: Field, value: i64) -> Result<(), &'static str> {
        let size = field.size as usize;
        self.get_field_bytes(field)[..size].copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }

    fn get_field_bytes(&mut self, field: Field) -> &mut [u8] {
        let section = self.section_indices[field.section.index()].expect("only kept sections are filled");
        &mut self.sections[section].bytes[field.offset as usize..]
    }

    fn resolve_point(&self, target: Place, (function, text): ReadFunction) -> Point {
        match target {
            Place::Symbol(symbol) => self.get_symbol_point(symbol),
            Place::Label(label) => match function.label(label).symbol {
                Some(symbol) => self.get_symbol_point(symbol),
                None => Point {
                    position: Some((text.section, text.label_offsets[label.0 as usize])),
                    symbol: None,
                },
            },
        }
    }

    fn get_symbol_point(&self, symbol: SymbolId) -> Point {
        Point { position: self.module.symbols[symbol].place(), symbol: Some(symbol) }
    }

    /// As in LLVM, the distance to any other symbol is left to the linker.
    fn is_local(&self, point: Point) -> bool {
        point.symbol.is_none_or(|symbol| self.module.symbols[symbol].is_local())
    }

    /// The location of a label, or of an undefined or common symbol.
    pub(super) fn locate_symbol(&self, symbol: SymbolId) -> Option<SymbolLocation> {
        match self.module.symbols[symbol].definition {
            Definition::Undefined => Some(SymbolLocation::Undefined),
            Definition::Label { section, offset, .. } => {
                Some(SymbolLocation::Section(self.section_indices[section.index()]?, offset.into()))
            }
            Definition::Common { alignment, in_lds } => Some(SymbolLocation::Common { alignment, in_lds }),
            Definition::Variable { .. } => None,
        }
    }

    fn locate_variable(&mut self, value: Value) -> Option<SymbolLocation> {
        match self.layout.linear(value).ok()? {
            Linear { plus: None, minus: None, constant, .. } => {
                Some(SymbolLocation::Absolute(constant as u64))
            }
            Linear { plus: Some(label), minus: None, constant, .. } => match self.locate_symbol(label)? {
                SymbolLocation::Section(section, offset) => {
                    Some(SymbolLocation::Section(section, offset.wrapping_add_signed(constant)))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn add_symbols(&mut self) {
        let mut is_needed = vec![false; self.module.symbols.iter().len()];
        let by_name = self
            .fixups
            .iter()
            .filter(|fixup| fixup.kind.uses_got() || self.module.symbols[fixup.symbol].place().is_none());
        by_name
            .map(|fixup| fixup.symbol)
            .chain(self.groups.iter().flatten().copied())
            .for_each(|symbol| is_needed[symbol.index()] = true);
        for (id, symbol) in self.module.symbols.iter() {
            let location = match symbol.definition {
                Definition::Variable { latest, .. } => self.locate_variable(latest),
                _ => self.locate_symbol(id),
            };
            let is_listed = symbol.binding.is_some()
                || !symbol.is_temporary() && location != Some(SymbolLocation::Undefined);
            let Some(location) = location.filter(|_| is_listed || is_needed[id.index()]) else { continue };
            let binding = match (symbol.binding, location) {
                (Some(Binding::Weak), _) => constants::STB_WEAK,
                (Some(Binding::Global), _)
                | (_, SymbolLocation::Undefined | SymbolLocation::Common { .. }) => constants::STB_GLOBAL,
                _ => constants::STB_LOCAL,
            };
            let name = symbol.name().unwrap_or_default();
            let size = symbol.size.map_or(Ok(0), |size| self.layout.absolute(size)).unwrap_or_else(|_| {
                let message = format!("the `.size` of `{}` is not a number", name.escape_ascii());
                let file = || Location::File(self.module.name().to_owned());
                self.errors
                    .push(Diagnostic::error(symbol.source().map_or_else(file, Location::from), message));
                0
            });
            let (kind, visibility) = (constants::SymbolType(symbol.kind as u8), symbol.visibility as u8);
            let entry =
                elf::Symbol { name, binding, kind, visibility, size: size as u64, ..elf::Symbol::default() };
            self.symbols.push(Symbol { id, location, entry });
        }
    }
}

impl Field {
    fn to_point(self) -> Point {
        Point { position: Some((self.section, self.offset)), symbol: None }
    }
}

fn compute_distance(from: Point, to: Point) -> Option<i64> {
    let ((section, from), (other, to)) = from.position.zip(to.position)?;
    (section == other).then(|| i64::from(to) - i64::from(from))
}

fn select_kind_by_size(field: Field, narrow: Kind, wide: Kind) -> Result<Kind, &'static str> {
    match field.size {
        4 => Ok(narrow),
        8 => Ok(wide),
        _ => Err("expected a field of 4 or 8 bytes for an address"),
    }
}

fn requires_vgpr_msb(operand: &Operand) -> bool {
    matches!(operand, Operand::Reg(register) if register.first() >= Banks::REGISTERS_PER_BANK)
}
