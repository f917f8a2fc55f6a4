//! One input file, with everything that it includes.

use std::collections::BTreeMap;

use wavesmith_isa::Target;

use crate::{Diagnostic, Function, Kernel, Metadata, Section, Source, SourceId, Span, SymbolId, Symbols};

/// An input as it was read, and as passes have since changed its functions.
#[derive(Clone, Debug)]
pub struct Module {
    pub target: Target,
    /// Passes change these in place, and neither add, remove nor reorder them.
    pub functions: Vec<Function>,
    pub symbols: Symbols,
    pub sections: Vec<Section>,
    pub kernels: Vec<Kernel>,
    /// Each `.amdgpu_metadata` block, with its statement.
    pub metadata: Vec<(SourceId, Metadata)>,
    pub code_object_version: u8,
    /// Its target is spelled as LLVM 24 spells it, so it is encoded as LLVM 24 encodes it.
    pub is_llvm_24: bool,
    pub source: Source,
    /// What the input itself asked to say, with `.warning` or `.print`.
    pub notes: Vec<Diagnostic>,
}

impl Module {
    /// The name of the input.
    pub fn name(&self) -> &str {
        self.source.file_of(0)
    }

    /// Empty for `.` and for numeric labels.
    pub fn symbol_name(&self, symbol: SymbolId) -> &str {
        self.symbols[symbol].name().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }

    /// The file and the 1-based line of a statement; inside a macro, those of its outermost use.
    pub fn file_and_line(&self, source: SourceId) -> (&str, u32) {
        self.source.file_and_line(self.source.statement(source).start)
    }

    /// Whether the function's text numbers a register with a symbol, as in `v[tile+1]`.
    pub fn names_registers(&self, function: &Function) -> bool {
        let mut texts =
            function.code.iter().filter_map(|inst| Some(self.source.statement_text(inst.origin.source()?)));
        texts.any(|text| {
            let indices = text
                .split(|&byte| byte == b'[')
                .skip(1)
                .filter_map(|rest| rest.split(|&byte| byte == b']').next());
            indices.flatten().any(u8::is_ascii_alphabetic)
        })
    }

    /// Sets each kernel's [`Function::has_whole_waves`] from the metadata.
    pub fn mark_whole_waves(&mut self) {
        let kernels = self.metadata.iter().flat_map(|(_, document)| document.kernels());
        let sizes: BTreeMap<&str, u32> = kernels
            .filter_map(|kernel| Some((kernel.get_kernel_name()?, kernel.get_required_workgroup_size()?)))
            .collect();
        for function in self.functions.iter_mut().filter(|function| function.fixed_descriptors.is_empty()) {
            let wave_size = function.target.wave.lanes().into();
            function.has_whole_waves =
                sizes.get(&*function.name).is_some_and(|size| size.is_multiple_of(wave_size));
        }
    }

    /// Where a statement is, ready to show.
    pub fn locate(&self, source: SourceId) -> Span {
        let statement = self.source.statement(source);
        Span { address: self.address(source), ..self.source.span(statement.start..statement.end) }
    }

    /// The function and the address of a statement that came from a code object.
    fn address(&self, source: SourceId) -> Option<(String, u64)> {
        let statement = self.source.statement(source);
        let base = self.source.section_addresses.as_ref()?.get(statement.section.index())?;
        let started = self.source.functions.partition_point(|text| text.statements.start <= source.0);
        let function =
            self.source.functions[..started].iter().rposition(|text| text.statements.contains(&source.0))?;
        let name = crate::abbreviate_name(&self.functions[function].name);
        Some((name.into_owned(), base + u64::from(statement.offset)))
    }
}
