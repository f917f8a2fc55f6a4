//! Finds the control transfers between functions that the calling convention does not cover.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavesmith_ir::{
    BlockId, Content, Definition, Exit, ExprId, Flow, Function, FunctionKind, Inst, LabelId, Module, Place,
    Reference, SectionId, SourceId, SymbolId, Value,
};
use wavesmith_isa::{Control, Descriptor};

use super::Boundaries;

/// A section and an offset in it, as the module was read.
pub(super) type Location = (SectionId, u32);

/// The function and the label at each labelled location in code.
pub(super) struct LabelIndex(BTreeMap<Location, (usize, LabelId)>);

/// A value in loaded data that names a label in code.
pub(super) struct DataReference {
    pub source: SourceId,
    pub expression: ExprId,
    pub code_labels: Vec<SymbolId>,
}

impl LabelIndex {
    pub(super) fn new(module: &Module) -> LabelIndex {
        let mut labels = BTreeMap::new();
        for (index, text) in module.source.functions.iter().enumerate() {
            // A function's entry replaces a label at the end of the function before it.
            let entries = text.label_offsets.iter().zip(0..);
            labels.extend(entries.map(|(&offset, label)| ((text.section, offset), (index, LabelId(label)))));
        }
        LabelIndex(labels)
    }

    /// `None` unless `symbol` labels an instruction.
    pub(super) fn find(&self, module: &Module, symbol: SymbolId) -> Option<(usize, LabelId)> {
        self.0.get(&module.symbols[symbol].place()?).copied()
    }
}

/// The labels in code sections that `expression` names.
pub(super) fn collect_code_labels(module: &Module, expression: ExprId) -> Vec<SymbolId> {
    let (mut labels, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending = vec![Value::Symbolic(expression)];
    while let Some(value) = pending.pop() {
        if let Value::Symbolic(term) = value
            && seen.insert(term)
        {
            labels.extend(module.symbols.expand(term, &mut pending));
        }
    }
    labels.retain(|&label| get_code_location(module, label).is_some());
    labels
}

pub(super) fn get_code_location(module: &Module, symbol: SymbolId) -> Option<Location> {
    module.symbols[symbol].place().filter(|(section, _)| module.sections[section.index()].is_code())
}

/// Omits the entry fields of descriptors, which launch a kernel.
pub(super) fn collect_data_references(module: &Module) -> Vec<DataReference> {
    let has_raw_descriptors = module.functions.iter().any(|function| !function.fixed_descriptors.is_empty());
    let descriptors = module.symbols.iter().take_while(|_| has_raw_descriptors).filter_map(|(_, symbol)| {
        symbol.place().filter(|_| symbol.name().is_some_and(|name| name.ends_with(b".kd")))
    });
    let entry_fields: FxHashSet<Location> = descriptors
        .map(|(section, offset)| (section, offset.saturating_add(Descriptor::ENTRY_OFFSET.start as u32)))
        .collect();
    let mut references = Vec::new();
    for (id, section) in
        (0..).map(SectionId).zip(&module.sections).filter(|(_, section)| section.is_allocated())
    {
        for piece in section.pieces.iter().filter(|piece| !entry_fields.contains(&(id, piece.offset))) {
            let Content::Value(expression) = piece.content else { continue };
            let code_labels = collect_code_labels(module, expression);
            if !code_labels.is_empty() {
                references.push(DataReference { source: piece.source, expression, code_labels });
            }
        }
    }
    references
}

/// Whether a transfer to `label` follows the calling convention.
pub(super) fn is_callable_entry(function: &Function, label: LabelId) -> bool {
    function.kind == FunctionKind::Callable && function.label(label).block == BlockId::ENTRY
}

pub(super) fn can_fall_through(function: &Function, block: BlockId) -> bool {
    function.block_code(block).last().is_none_or(|last| last.falls_through() && !last.is_end_padding())
}

impl Boundaries {
    pub(super) fn find_links(&mut self, module: &Module, data_references: &[DataReference]) {
        let mut previous_in_section = vec![None; module.sections.len()];
        for (index, text) in module.source.functions.iter().enumerate() {
            if let Some(previous) = previous_in_section[text.section.index()].replace(index)
                && falls_off_end(&module.functions[previous])
            {
                self.functions[previous].fall_through = Some(index);
                self.add_link(previous, index);
            }
            self.add_references(module, index);
            self.add_exported_labels(module, index);
        }
        for &symbol in data_references.iter().flat_map(|reference| &reference.code_labels) {
            self.add_address_use(module, symbol);
        }
        for (_, alias) in module.symbols.iter().filter(|(_, symbol)| !symbol.is_local()) {
            if let Definition::Variable { first: Value::Symbolic(expression), .. } = alias.definition {
                for symbol in collect_code_labels(module, expression) {
                    self.add_address_use(module, symbol);
                }
            }
        }
        for boundary in &mut self.functions {
            boundary.unknown_entries.sort_unstable();
            boundary.unknown_entries.dedup();
            boundary.successors.sort_unstable();
            boundary.successors.dedup();
        }
    }

    fn add_link(&mut self, source: usize, target: usize) {
        self.functions[source].successors.push(target);
        self.functions[source].is_shared = true;
        self.functions[target].is_shared = true;
    }

    /// Records that the address of `symbol` is a value. Returns its function, unless that is entered as its kind says.
    fn add_address_use(&mut self, module: &Module, symbol: SymbolId) -> Option<usize> {
        let (index, label) = self.label_index.find(module, symbol)?;
        let function = &module.functions[index];
        if function.kind != FunctionKind::Fragment && function.label(label).block == BlockId::ENTRY {
            return None;
        }
        self.functions[index].unknown_entries.push(label);
        Some(index)
    }

    fn add_references(&mut self, module: &Module, index: usize) {
        let function = &module.functions[index];
        if function.references.is_empty() {
            return;
        }
        let traced = function.find_traced_references();
        let has_jump = function.kind != FunctionKind::Callable
            && function.code.iter().any(|inst| inst.opcode.control() == Control::IndirectJump);
        let mut taken_labels = Vec::new();
        for (position, inst) in function.code.iter().enumerate() {
            let Some(&reference) = function.reference(inst) else { continue };
            let is_jump =
                inst.opcode.control() != Control::Continue || traced.binary_search(&position).is_ok();
            match (reference, reference.place()) {
                (Reference::Expression(expression), _) => {
                    for symbol in collect_code_labels(module, expression) {
                        self.add_address_use(module, symbol);
                    }
                }
                (_, Some(Place::Symbol(symbol))) if is_jump => {
                    if let Some((target, label)) = self.label_index.find(module, symbol)
                        && !is_callable_entry(&module.functions[target], label)
                    {
                        self.add_link(index, target);
                    }
                }
                (_, Some(Place::Symbol(symbol))) => {
                    // The address of a kernel is a handle for a launch, unless this function can jump to it.
                    let target = self.label_index.find(module, symbol).map(|(target, _)| target);
                    let kernel = target
                        .filter(|&target| has_jump && module.functions[target].kind == FunctionKind::Kernel);
                    if let Some(target) = self.add_address_use(module, symbol).or(kernel) {
                        self.add_link(index, target);
                    }
                }
                (_, Some(Place::Label(label)))
                    if !is_jump && function.label(label).block != BlockId::ENTRY =>
                {
                    taken_labels.push(label)
                }
                _ => {}
            }
        }
        // Another function may receive such an address, for example as its return address.
        if !taken_labels.is_empty() && jumps_out(function) {
            self.functions[index].unknown_entries.extend(taken_labels);
        }
    }

    fn add_exported_labels(&mut self, module: &Module, index: usize) {
        let function = &module.functions[index];
        for (id, label) in (0..).map(LabelId).zip(&function.labels) {
            let is_exported = label.symbol.is_some_and(|symbol| !module.symbols[symbol].is_local());
            let is_unknown = match label.block {
                // An exported fragment that returns is a subroutine with no stated convention.
                BlockId::ENTRY => {
                    is_exported && function.kind == FunctionKind::Fragment && jumps_out(function)
                }
                _ => is_exported,
            };
            self.functions[index].unknown_entries.extend(is_unknown.then_some(id));
        }
    }
}

/// Whether an instruction of `function` transfers control to code outside it.
fn jumps_out(function: &Function) -> bool {
    let flow = Flow::new(function);
    let is_transfer = |last: &Inst| match last.opcode.control() {
        Control::Continue => false,
        Control::ConditionalBranch => {
            matches!(function.reference(last).and_then(Reference::place), Some(Place::Symbol(_)))
        }
        _ => true,
    };
    function.block_ids().any(|block| {
        matches!(flow.exit(block), Exit::Call | Exit::Leaves)
            && function.block_code(block).last().is_some_and(is_transfer)
    })
}

/// Unreachable nops at the end are padding.
fn falls_off_end(function: &Function) -> bool {
    let Some(last) = function.block_ids().next_back().filter(|&last| can_fall_through(function, last)) else {
        return false;
    };
    let is_padding = function.block_code(last).iter().all(|inst| inst.opcode.sync_kind().is_some());
    let is_labelled = function.labels.iter().any(|label| label.block == last);
    !is_padding || is_labelled || last == BlockId::ENTRY || can_fall_through(function, BlockId(last.0 - 1))
}
