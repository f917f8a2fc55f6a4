//! Interprocedural analysis: what the rest of a module requires of each function.
//!
//! The checker and the proof work on one function, whose entry state its kind defines. This module finds the
//! exceptions: code that other functions continue in (`links`, `trace`), labels with an unknown entry state
//! (`links`), and code whose byte offsets are observable (`layout`, `jump_targets`).

mod jump_targets;
mod layout;
mod links;
mod trace;

use wavesmith_ir::{BlockId, Flow, Function, LabelId, Module, SourceId};

pub use trace::{Trace, TraceFinding};

use links::LabelIndex;

/// The constraints on each function of a module.
pub struct Boundaries {
    /// Parallel to the module's functions.
    functions: Vec<Boundary>,
    label_index: LabelIndex,
}

/// The constraints on one function.
#[derive(Clone, Debug, Default)]
pub struct Boundary {
    /// The statement that observes byte offsets in this function, and how. No instruction of it may change.
    pub fixed_layout: Option<(SourceId, &'static str)>,
    /// Its code has an address that is used with an unknown offset, which may also lead to another section.
    pub has_unknown_offset: bool,
    /// It continues in another function, or another continues in it, outside the calling convention.
    pub is_shared: bool,
    /// The labels at which unknown code may enter, with any loads in flight, hazard window and EXEC.
    unknown_entries: Vec<LabelId>,
    /// The functions that it continues in.
    successors: Vec<usize>,
    /// Its traces would take the module past the limit on their total size.
    exceeds_trace_budget: bool,
    /// The function that it falls into.
    fall_through: Option<usize>,
}

impl Boundaries {
    pub fn new(module: &Module) -> Boundaries {
        let mut boundaries = Boundaries::find_shared_code(module);
        boundaries.find_fixed_layouts(module, &links::collect_data_references(module));
        boundaries
    }

    /// As [`Boundaries::new`] without the layout constraints, which only a change of the code needs.
    pub fn find_shared_code(module: &Module) -> Boundaries {
        let mut boundaries = Boundaries {
            functions: vec![Boundary::default(); module.functions.len()],
            label_index: LabelIndex::new(module),
        };
        boundaries.find_links(module, &links::collect_data_references(module));
        boundaries.apply_trace_budget(module);
        boundaries
    }

    /// A statement that uses a code address with an unknown offset, and how.
    pub fn find_unknown_offset(&self) -> Option<(SourceId, &'static str)> {
        self.functions.iter().find(|boundary| boundary.has_unknown_offset)?.fixed_layout
    }

    pub fn get(&self, function_index: usize) -> &Boundary {
        &self.functions[function_index]
    }
}

impl Boundary {
    /// By block of `function`: whether an entry with an unknown state reaches it. Empty if there is no such entry.
    pub fn find_externally_reached_blocks(&self, function: &Function) -> Vec<bool> {
        if self.unknown_entries.is_empty() {
            return Vec::new();
        }
        let entries = self.unknown_entries.iter().map(|&label| function.label(label).block);
        find_reachable_blocks(function, &Flow::new(function), entries.collect())
    }

    /// Whether a wave may run the function under a descriptor that does not follow its register counts.
    pub fn has_fixed_registers(&self, function: &Function) -> bool {
        self.is_shared || !self.unknown_entries.is_empty() || !function.fixed_descriptors.is_empty()
    }
}

/// By block: whether a path from one of `roots` reaches it.
pub(crate) fn find_reachable_blocks(function: &Function, flow: &Flow, mut roots: Vec<BlockId>) -> Vec<bool> {
    let mut is_reachable = vec![false; function.blocks.len()];
    while let Some(block) = roots.pop() {
        if !std::mem::replace(&mut is_reachable[block.index()], true) {
            roots.extend(flow.successors(block));
        }
    }
    is_reachable
}
