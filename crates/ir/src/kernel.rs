//! What a module says about its kernels beside their code: descriptors and metadata.

use std::ops::Range;

use wavesmith_isa::{Descriptor, Features, Setting, Target};

use crate::{Module, Resources, SourceId, Spills, SymbolId};

/// One `.amdhsa_kernel` block.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The label of its code.
    pub symbol: SymbolId,
    pub target: Target,
    pub descriptor: Descriptor,
    /// The statement of each stated setting.
    pub settings: Vec<(Setting, SourceId)>,
    /// Its `.end_amdhsa_kernel`.
    pub end: SourceId,
}

/// A node of the `.amdgpu_metadata` document.
#[derive(Clone, Debug, PartialEq)]
pub struct Metadata {
    pub node: Node,
    /// Where it is in the module's source.
    pub text: Range<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Nil,
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
    Float(f64),
    String(String),
    Array(Vec<Metadata>),
    Map(Vec<(Metadata, Metadata)>),
}

const EXCEPTION_TRAPS: [Setting; 7] = [
    Setting::TrapInvalidOperation,
    Setting::TrapDenormalSource,
    Setting::TrapDivisionByZero,
    Setting::TrapOverflow,
    Setting::TrapUnderflow,
    Setting::TrapInexact,
    Setting::TrapIntegerDivisionByZero,
];

impl Kernel {
    /// The alignment in bytes that the hardware requires of a kernel's entry.
    pub const ENTRY_ALIGNMENT: u32 = 256;

    pub fn has_preload_prologue(&self) -> bool {
        self.target.has(Features::PRELOAD_PROLOGUE)
            && self.descriptor.get(Setting::PreloadLength, self.target) > 0
    }

    pub fn resources(&self) -> Resources {
        let get = |setting| self.descriptor.get(setting, self.target) as u16;
        Resources {
            dispatched_lines: None,
            next_free_vgpr: get(Setting::NextFreeVgpr),
            next_free_sgpr: get(Setting::NextFreeSgpr),
            accum_offset: self.descriptor.stated(Setting::AccumOffset).map(|offset| offset as u16),
            reserves_vcc: get(Setting::ReserveVcc) == 1,
            entry_sgprs: self.descriptor.entry_sgprs(self.target) as u16,
            scratch_size: self.descriptor.get(Setting::PrivateSegmentSize, self.target),
            has_dynamic_stack: get(Setting::UsesDynamicStack) == 1,
            enables_exception_traps: EXCEPTION_TRAPS.into_iter().any(|setting| get(setting) == 1),
            spills: Spills::default(),
        }
    }
}

impl Module {
    /// The name and the largest workgroup size, in threads, of each kernel for which the metadata states one.
    pub fn iter_workgroup_sizes(&self) -> impl Iterator<Item = (&str, u32)> {
        let multiply = |sizes: &Metadata| {
            sizes.items().iter().map(Metadata::as_u32).reduce(|a, b| a?.checked_mul(b?))?
        };
        let kernels = self.metadata.iter().flat_map(|(_, document)| document.kernels());
        kernels.filter_map(move |kernel| {
            let required = kernel.get(".reqd_workgroup_size").and_then(multiply).filter(|&size| size > 0);
            let size = required.or_else(|| kernel.get(".max_flat_workgroup_size")?.as_u32())?;
            Some((kernel.get(".symbol")?.as_str()?.strip_suffix(".kd")?, size))
        })
    }
}

impl Metadata {
    /// The value of `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Metadata> {
        let Node::Map(entries) = &self.node else { return None };
        entries.iter().find(|entry| entry.0.as_str() == Some(key)).map(|entry| &entry.1)
    }

    /// The items, if this is an array.
    pub fn items(&self) -> &[Metadata] {
        if let Node::Array(items) = &self.node { items } else { &[] }
    }

    pub fn as_u32(&self) -> Option<u32> {
        match self.node {
            Node::Unsigned(number) => number.try_into().ok(),
            Node::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Node::String(text) = &self.node { Some(text) } else { None }
    }

    /// For a kernel's entry: the name of its code.
    pub fn get_kernel_name(&self) -> Option<&str> {
        self.get(".symbol")?.as_str()?.strip_suffix(".kd")
    }

    /// For a kernel's entry: the number of work-items that each launch must have in a workgroup.
    pub fn get_required_workgroup_size(&self) -> Option<u32> {
        let sizes = self.get(".reqd_workgroup_size")?.items().iter().map(Metadata::as_u32);
        sizes.reduce(|product, size| product?.checked_mul(size?))?.filter(|&size| size > 0)
    }

    /// A document's entry for each kernel.
    pub fn kernels(&self) -> &[Metadata] {
        self.get("amdhsa.kernels").map_or(&[], Metadata::items)
    }
}
