//! Splits each section's code into functions, once every symbol is known.

use rustc_hash::FxHashMap;
use wavesmith_ir::{
    Content, Definition, Exit, Flow, Function, FunctionKind, FunctionText, Inst, Kernel, Piece, SectionId,
    Severity, SourceId, StatementKind, SymbolId, SymbolKind,
};
use wavesmith_isa::Control;

use super::code_buffer::{CodeBuffer, Marker, MarkerKind};
use super::references::LabelUses;
use super::{Reader, annotations, blocks};
use crate::fingerprint;
use crate::limits::MAX_STATEMENTS;

/// A function under construction.
pub(super) struct FunctionBuilder {
    pub(super) section: SectionId,
    pub(super) buffer: CodeBuffer,
    /// With all but its code, blocks and labels.
    pub(super) function: Function,
    /// The positions of the generated labels, which have the first IDs.
    pub(super) generated_labels: Vec<u32>,
    /// The offset just past its code as it was read, since a reference can be longer than a number.
    pub(super) end: u32,
    /// The state that the preceding markers established.
    pub(super) alignment: u32,
    pub(super) is_pinned: bool,
    pub(super) has_preload_prologue: bool,
    symbol: Option<SymbolId>,
    kernel: Option<usize>,
}

/// A descriptor, with the label at which it starts a wave.
struct EntryDescriptor<'a> {
    kernel: &'a Kernel,
    label: SymbolId,
    /// Its index among the module's kernels, if the writer can update it.
    index: Option<usize>,
    name: String,
}

/// By the section and the offset of the entry.
type DescriptorsByEntry<'a> = FxHashMap<(SectionId, u32), Vec<EntryDescriptor<'a>>>;

impl Reader<'_> {
    pub(super) fn build_functions(&mut self, kernels: &[Kernel]) -> Vec<Function> {
        let mut builders = self.create_function_builders(kernels);
        builders.retain_mut(|builder| {
            self.decode_data(builder);
            builder.end = builder.buffer.get_end_offset();
            !builder.buffer.code.is_empty() || builder.symbol.is_some() && builder.function.opaque.is_some()
        });
        builders.sort_by_key(FunctionBuilder::find_first_statement);
        let mut uses = LabelUses::new(&self.environment.symbols, &self.sections.sections);
        for builder in &mut builders {
            self.resolve_references(builder, &mut uses);
        }
        if self.diagnostics.iter().any(|problem| problem.severity == Severity::Error) {
            return Vec::new();
        }
        let tokens =
            annotations::attach_annotations(std::mem::take(&mut self.annotations.tokens), &self.source);
        let rules = annotations::attach_annotations(
            std::mem::take(&mut self.annotations.allowed_rules),
            &self.source,
        );
        let (tokens, rules) = match (tokens, rules) {
            (Ok(tokens), Ok(rules)) => (tokens, rules),
            (Err(source), _) | (_, Err(source)) => {
                let message =
                    format!("comments give statements more than {MAX_STATEMENTS} tokens or allowed rules");
                self.report_on(source, message);
                return Vec::new();
            }
        };
        let finish = |builder| {
            let (mut function, text) = self.finish_function(builder, &uses);
            (function.tokens, function.allowed_rules) =
                (select_annotations(&tokens, &text), select_annotations(&rules, &text));
            self.source.functions.push(text);
            function
        };
        builders.into_iter().map(finish).collect()
    }

    fn create_function_builders(&mut self, kernels: &[Kernel]) -> Vec<FunctionBuilder> {
        let raw_kernels = self.build_raw_kernels();
        let mut descriptors = DescriptorsByEntry::default();
        let declared = kernels.iter().zip(0..).map(|(kernel, index)| (kernel, Some(index), None));
        let raw = raw_kernels.iter().map(|(name, kernel)| (kernel, None, Some(&**name)));
        for (kernel, index, raw_name) in declared.chain(raw) {
            // The entry of a descriptor may be an alias of a label.
            let symbols = &self.environment.symbols;
            let label = match symbols[kernel.symbol].definition {
                Definition::Variable { first, .. } => {
                    self.create_evaluator().linear(first).ok().and_then(|sum| sum.plus)
                }
                _ => Some(kernel.symbol),
            };
            let Some((label, location)) = label.and_then(|label| Some((label, symbols[label].place()?)))
            else {
                continue;
            };
            let name = raw_name.map_or_else(
                || String::from_utf8_lossy(symbols[kernel.symbol].name().unwrap_or_default()).into_owned(),
                str::to_owned,
            );
            let index = index.filter(|_| label == kernel.symbol);
            descriptors.entry(location).or_default().push(EntryDescriptor { kernel, label, index, name });
        }
        let mut builders = Vec::new();
        let (mut previous, mut alignment, mut is_pinned) = (None, 4, false);
        for (section, buffer) in self.sections.take_buffers() {
            if buffer.code.is_empty() && !self.sections.sections[section.index()].is_code() {
                continue;
            }
            if previous.replace(section) != Some(section) {
                (alignment, is_pinned) = (4, false);
            }
            for (symbol, buffer) in self.split_functions(buffer, &descriptors) {
                let launches = symbol.map_or(&[][..], |symbol| self.get_descriptors_at(symbol, &descriptors));
                let primary = launches.iter().find(|launch| Some(launch.label) == symbol);
                let mut function = self.create_empty_function(symbol, primary, launches, section, &buffer);
                self.apply_wave_annotation(&mut function, &buffer);
                let builder = FunctionBuilder {
                    section,
                    buffer,
                    function,
                    generated_labels: Vec::new(),
                    end: 0,
                    alignment,
                    is_pinned,
                    has_preload_prologue: launches.iter().any(|launch| launch.kernel.has_preload_prologue()),
                    symbol,
                    kernel: primary.and_then(|launch| launch.index),
                };
                alignment = 4;
                for marker in &builder.buffer.markers {
                    match marker.kind {
                        MarkerKind::Pin(pinned) => is_pinned = pinned,
                        MarkerKind::Align(bytes) if marker.position as usize == builder.buffer.code.len() => {
                            alignment = bytes.max(4)
                        }
                        MarkerKind::Data { .. } => alignment = 4,
                        _ => {}
                    }
                }
                builders.push(builder);
            }
        }
        builders
    }

    fn get_descriptors_at<'a>(
        &self,
        label: SymbolId,
        descriptors: &'a DescriptorsByEntry,
    ) -> &'a [EntryDescriptor<'a>] {
        let location = self.environment.symbols[label].place();
        location.and_then(|location| descriptors.get(&location)).map_or(&[], Vec::as_slice)
    }

    /// Splits at each kernel's label and each `@function` label. Of several at one offset, a kernel's is the name.
    fn split_functions(
        &self,
        mut buffer: CodeBuffer,
        descriptors: &DescriptorsByEntry,
    ) -> Vec<(Option<SymbolId>, CodeBuffer)> {
        let mut starts: Vec<(usize, SymbolId)> = Vec::new();
        for (index, marker) in buffer.markers.iter().enumerate() {
            let MarkerKind::Label(symbol) = marker.kind else { continue };
            let is_kernel =
                self.get_descriptors_at(symbol, descriptors).iter().any(|launch| launch.label == symbol);
            if !is_kernel && self.environment.symbols[symbol].kind != SymbolKind::Function {
                continue;
            }
            match starts.last_mut().filter(|(earlier, _)| buffer.markers[*earlier].offset == marker.offset) {
                Some((_, alias)) if is_kernel => *alias = symbol,
                Some(_) => {}
                None => starts.push((index, symbol)),
            }
        }
        let mut parts: Vec<_> = starts
            .into_iter()
            .rev()
            .map(|(marker, symbol)| (Some(symbol), buffer.split_off(marker)))
            .collect();
        if !buffer.code.is_empty() || !buffer.markers.is_empty() {
            parts.push((None, buffer));
        }
        parts.reverse();
        parts
    }

    fn create_empty_function(
        &self,
        symbol: Option<SymbolId>,
        primary: Option<&EntryDescriptor>,
        launches: &[EntryDescriptor],
        section: SectionId,
        buffer: &CodeBuffer,
    ) -> Function {
        let symbols = &self.environment.symbols;
        let leading = buffer.markers.iter().take_while(|marker| marker.position == 0);
        let label = symbol
            .or_else(|| leading.filter_map(Marker::as_label).find(|&label| !symbols[label].is_temporary()));
        let name = label.and_then(|label| symbols[label].name());
        let section_name = || self.sections.sections[section.index()].name.clone();
        let label_name = || name.map_or_else(section_name, |name| String::from_utf8_lossy(name).into_owned());
        let updated = primary.filter(|launch| launch.index.is_some());
        let fixed =
            launches.iter().filter(|&launch| updated.is_none_or(|updated| !std::ptr::eq(launch, updated)));
        Function {
            name: primary
                .filter(|launch| symbols[launch.label].is_temporary())
                .map_or_else(label_name, |launch| launch.name.clone()),
            kind: if launches.is_empty() { FunctionKind::Fragment } else { FunctionKind::Kernel },
            target: launches
                .first()
                .map_or(self.environment.target, |first| primary.unwrap_or(first).kernel.target),
            code: Vec::new(),
            blocks: Vec::new(),
            labels: Vec::new(),
            references: Vec::new(),
            reasons: Vec::new(),
            resources: updated.map(|launch| launch.kernel.resources()),
            has_whole_waves: false,
            shared_state: Default::default(),
            fixed_descriptors: fixed.map(|launch| (launch.name.clone(), launch.kernel.resources())).collect(),
            tokens: Vec::new(),
            allowed_rules: Vec::new(),
            opaque: None,
            virtual_names: Default::default(),
        }
    }

    fn finish_function(
        &mut self,
        mut builder: FunctionBuilder,
        uses: &LabelUses,
    ) -> (Function, FunctionText) {
        self.drop_padding(&mut builder, uses);
        self.guard_measured_code(&mut builder);
        let first = builder.find_first_statement().map_or(0, |source| source.0);
        let (section, kernel, is_declared) = (builder.section, builder.kernel, builder.symbol.is_some());
        let code_end = self.find_code_end(&builder);
        let (mut function, label_offsets) = blocks::build_blocks(builder, &self.environment.symbols, uses);
        if let Err((source, message)) = self.environment.virtual_registers.assign_numbers(&mut function) {
            self.report_on(source, message);
        }
        if function.kind == FunctionKind::Fragment && is_declared && has_return(&function) {
            function.kind = FunctionKind::Callable;
        }
        let has_changed =
            |inst: &&Inst| function.has_virtual_registers() || function.reference(inst).is_some();
        for inst in function.code.iter().filter(has_changed) {
            self.refresh_fingerprint(inst, &function);
        }
        let fingerprint = fingerprint::hash_function(&function, |inst| {
            match inst.origin.source().map(|source| self.source.statement(source)) {
                Some(statement) if statement.kind == StatementKind::Instruction => statement.fingerprint,
                _ => fingerprint::hash_instruction(inst, &function.references),
            }
        });
        let labels_end = function
            .labels
            .iter()
            .filter_map(|label| label.symbol)
            .filter_map(|symbol| self.environment.symbols[symbol].source());
        let blocks_end = function.blocks.last().and_then(|block| block.source);
        let end = labels_end.chain(blocks_end).map(|source| source.0 + 1).fold(code_end, u32::max);
        (function, FunctionText { section, statements: first..end, label_offsets, kernel, fingerprint })
    }

    /// One past the last statement that contains a part of an instruction.
    fn find_code_end(&self, builder: &FunctionBuilder) -> u32 {
        let Some(last) = builder.buffer.code.last().and_then(|inst| inst.origin.source()) else { return 0 };
        let end = builder.end;
        let later = self.source.statements[last.0 as usize..].iter();
        last.0
            + later
                .take_while(|statement| statement.section == builder.section && statement.offset < end)
                .count() as u32
    }

    pub(super) fn refresh_fingerprint(&mut self, inst: &Inst, function: &Function) {
        if let Some(source) = inst.origin.source() {
            self.source.statements[source.0 as usize].fingerprint =
                fingerprint::hash_instruction(inst, &function.references);
        }
    }

    /// Turns the padding at the end into data, unless a branch leads there.
    fn drop_padding(&mut self, builder: &mut FunctionBuilder, uses: &LabelUses) {
        let CodeBuffer { code, offsets, markers } = &builder.buffer;
        let targets =
            markers.iter().filter(|marker| marker.as_label().is_some_and(|label| uses.is_branched_to(label)));
        let reached =
            targets.map(|marker| marker.position).chain(builder.generated_labels.iter().copied()).max();
        let starts_statement = |&position: &usize| {
            code[position]
                .origin
                .source()
                .is_some_and(|source| self.source.statement(source).offset == offsets[position])
        };
        let reached = reached.map_or(1, |position| position as usize + 1);
        let min_length = builder.buffer.measure_unpadded(reached).max(reached);
        let Some(length) = (min_length..code.len()).find(starts_statement) else { return };
        for (inst, &offset) in code[length..].iter().zip(&offsets[length..]) {
            self.keep_as_bytes(inst, builder.section, offset, StatementKind::Directive);
        }
        let end = offsets[length];
        builder.buffer.markers.retain(|marker| marker.offset < end);
        builder.buffer.code.truncate(length);
        builder.end = end;
        builder.buffer.offsets.truncate(length);
    }

    /// Puts the bytes of `inst` among its section's data, since its function will not have it as it is.
    pub(super) fn keep_as_bytes(
        &mut self,
        inst: &Inst,
        section: SectionId,
        offset: u32,
        kind: StatementKind,
    ) {
        let Some(source) = inst.origin.source() else { return };
        if std::mem::replace(&mut self.source.statements[source.0 as usize].kind, kind)
            == StatementKind::Instruction
        {
            let section = &mut self.sections.sections[section.index()];
            section.pieces.push(Piece {
                offset,
                size: inst.size(),
                source,
                content: Content::Bytes(section.bytes.len() as u32),
            });
            inst.encode(&mut section.bytes);
        }
    }

    fn guard_measured_code(&self, builder: &mut FunctionBuilder) {
        let Some(&start) = builder.buffer.offsets.first() else { return };
        let end = builder.end;
        let overlapping = self.measured.iter().find(|(_, section, range)| {
            *section == builder.section && range.start.max(start) < range.end.min(end)
        });
        if let Some(&(source, ..)) = overlapping {
            builder.mark_opaque(source, "the assembled text depends on the size of its code");
        }
    }
}

impl FunctionBuilder {
    fn find_first_statement(&self) -> Option<SourceId> {
        let marker = self.buffer.markers.first().filter(|marker| marker.position == 0);
        marker.map(|marker| marker.source).or_else(|| self.buffer.code.first()?.origin.source())
    }

    pub(super) fn mark_opaque(&mut self, source: SourceId, reason: &str) {
        self.function.opaque.get_or_insert_with(|| (source, reason.to_owned()));
    }
}

fn select_annotations<T: Clone>(annotations: &[(SourceId, T)], text: &FunctionText) -> Vec<(SourceId, T)> {
    let index_of = |statement: u32| annotations.partition_point(|(source, _)| source.0 < statement);
    annotations[index_of(text.statements.start)..index_of(text.statements.end.max(text.statements.start))]
        .to_vec()
}

/// Whether it returns to a caller, or ends in a tail call.
fn has_return(function: &Function) -> bool {
    let flow = Flow::new(function);
    let jumps = |inst: &Inst| {
        matches!(inst.opcode.control(), Control::IndirectJump | Control::Branch | Control::RelativeJump)
    };
    function
        .block_ids()
        .any(|block| flow.exit(block) == Exit::Leaves && function.block_code(block).last().is_some_and(jumps))
}
