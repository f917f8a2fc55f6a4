//! Builds one function from all the code that a wave can run from one entry, so that the checker and the proof
//! apply across shared code and under each descriptor.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::{
    Block, BlockId, Evaluator, Function, Label, LabelId, Module, Place, Reference, Resources, SourceId,
};
use wavesmith_isa::Control;

use super::Boundaries;
use super::links::{can_fall_through, is_callable_entry};
use crate::{Finding, Fix, Severity, check_function};

/// A function together with the blocks of other functions that it continues in, under one descriptor.
pub struct Trace {
    /// It has the name of the descriptor's kernel.
    pub function: Function,
    /// The indices of the module's functions that it has blocks of.
    pub members: Vec<usize>,
    reachability: Reachability,
    /// For each instruction, the index of its function and its position there.
    origins: Vec<(usize, usize)>,
}

/// How certain it is that a wave can run all of a trace. A compiler ends a function without a terminator where it
/// knows the end to be unreachable, and the assembly does not say so. Such a path is proved like any other, but a
/// hazard that the input has on it may be no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reachability {
    Certain,
    /// It falls past the end that a function's `.size` states.
    PastFunctionEnd,
    /// As `PastFunctionEnd`, after a call or from an empty function.
    Unlikely,
}

/// A hazard that only a [`Trace`] has.
pub struct TraceFinding<'a> {
    pub trace: &'a Trace,
    /// Its positions index the trace.
    pub finding: Finding,
}

impl Trace {
    /// Whether a wave is taken to reach the hazard. A compiler leaves no load in flight at an unreachable end.
    pub fn is_certain(&self, finding: &Finding) -> bool {
        match self.reachability {
            Reachability::Certain => true,
            Reachability::PastFunctionEnd => finding.rule == "missing-wait",
            Reachability::Unlikely => false,
        }
    }

    /// The index of the function that has the instruction at `position`, and the position there.
    pub fn get_origin(&self, position: usize) -> Option<(usize, usize)> {
        self.origins.get(position).copied()
    }

    /// The first scratch access past the private segment, which may have been sized for another descriptor only.
    fn check_private_segment(&self) -> Option<Finding> {
        let size = self.function.resources.filter(|resources| !resources.has_dynamic_stack)?.scratch_size;
        let mut offsets = self.function.code.iter().map(|inst| inst.scratch_slot()).enumerate();
        let (position, offset) =
            offsets.find_map(|(position, offset)| Some((position, offset.filter(|&at| at >= size)?)))?;
        let name = &self.function.name;
        Some(Finding {
            rule: "register-limit",
            severity: Severity::Error,
            position,
            producer: None,
            register: None,
            message: format!(
                "scratch offset {offset} is accessed, but the descriptor of `{name}` declares {size} bytes"
            ),
            fix: Fix::Manual("declare the private segment in each descriptor that launches this code"),
        })
    }

    /// The hazards of `traces`, each once, without those that a function of `module` has on its own.
    pub fn check_all<'a>(module: &Module, traces: &'a [Trace]) -> Vec<TraceFinding<'a>> {
        let (mut checked_members, mut reported) = (FxHashSet::default(), FxHashSet::default());
        let mut findings = Vec::new();
        for trace in traces
            .iter()
            .filter(|trace| trace.function.opaque.is_none() && trace.reachability != Reachability::Unlikely)
        {
            for mut finding in
                check_function(&trace.function).into_iter().chain(trace.check_private_segment())
            {
                let (index, position) = trace.origins[finding.position];
                if checked_members.insert(index) {
                    let standalone = check_function(&module.functions[index]);
                    reported.extend(
                        standalone.iter().map(|standalone| (index, standalone.position, standalone.rule)),
                    );
                }
                if !trace.is_certain(&finding) {
                    finding.severity = Severity::Warning;
                    finding.message += ", if a wave falls through from the function before";
                }
                if reported.insert((index, position, finding.rule)) {
                    findings.push(TraceFinding { trace, finding });
                }
            }
        }
        findings
    }
}

/// All traces together have at most this many times the module's instructions, and `MIN_TRACE_BUDGET` more.
const MAX_TRACE_GROWTH: usize = 16;
const MIN_TRACE_BUDGET: usize = 1 << 20;

impl Boundaries {
    /// Bounds the total size of the traces, which is quadratic in a chain of functions.
    pub(super) fn apply_trace_budget(&mut self, module: &Module) {
        let get_size =
            |index: usize| module.functions[index].code.len() + module.functions[index].blocks.len();
        let mut budget = Some(
            MIN_TRACE_BUDGET + MAX_TRACE_GROWTH * (0..self.functions.len()).map(get_size).sum::<usize>(),
        );
        for root in 0..self.functions.len() {
            let descriptor_count = module.functions[root].fixed_descriptors.len();
            if self.functions[root].successors.is_empty() && descriptor_count == 0 {
                continue;
            }
            let (mut pending, mut visited) = (vec![root], FxHashSet::from_iter([root]));
            while let Some((index, remaining)) = pending.pop().zip(budget) {
                budget = remaining.checked_sub(get_size(index) * (descriptor_count + 1));
                pending.extend(self.functions[index].successors.iter().filter(|&&next| visited.insert(next)));
            }
            self.functions[root].exceeds_trace_budget = budget.is_none();
        }
    }

    /// The traces from the entry of the function `root`: none if it stands alone and has at most one descriptor.
    /// `get_function` gives each function of `module`, or what passes have made of it.
    pub fn build_traces<'a>(
        &self,
        module: &Module,
        root: usize,
        get_function: impl Fn(usize) -> &'a Function,
    ) -> Vec<Trace> {
        let function = get_function(root);
        if self.functions[root].exceeds_trace_budget {
            let source = function.block(BlockId::ENTRY).source.unwrap_or(SourceId(0));
            let opaque =
                Some((source, "the functions of this file share too much code to follow".to_owned()));
            let members = [root].into_iter().chain(self.functions[root].successors.iter().copied()).collect();
            return vec![Trace {
                function: Function { opaque, ..function.clone() },
                members,
                reachability: Reachability::Certain,
                origins: Vec::new(),
            }];
        }
        let standalone =
            (!self.functions[root].successors.is_empty()).then_some((&function.name, function.resources));
        let standalone =
            standalone.filter(|_| function.resources.is_some() || function.fixed_descriptors.is_empty());
        let fixed = function.fixed_descriptors.iter().map(|(name, resources)| (name, Some(*resources)));
        let launches = standalone.into_iter().chain(fixed);
        launches
            .map(|(name, resources)| {
                let mut trace =
                    TraceBuilder { boundaries: self, module, get_function: &get_function }.build(root);
                (trace.function.name, trace.function.resources) = (name.clone(), resources);
                if is_empty_kernel(module, function, name, resources) {
                    trace.reachability = Reachability::Unlikely;
                }
                trace
            })
            .collect()
    }

    /// The traces from every function of `module` that `is_selected` accepts.
    pub fn build_module_traces(
        &self,
        module: &Module,
        is_selected: impl Fn(&Function) -> bool,
    ) -> Vec<Trace> {
        let roots = (0..module.functions.len()).filter(|&root| is_selected(&module.functions[root]));
        roots.flat_map(|root| self.build_traces(module, root, |index| &module.functions[index])).collect()
    }
}

struct TraceBuilder<'a, 'b> {
    boundaries: &'b Boundaries,
    module: &'b Module,
    get_function: &'b dyn Fn(usize) -> &'a Function,
}

impl TraceBuilder<'_, '_> {
    /// The function and the label that `place` names in the function `index`, unless it is data or a callee.
    fn resolve_target(&self, index: usize, place: Place) -> Option<(usize, LabelId)> {
        match place {
            Place::Label(label) => Some((index, label)),
            Place::Symbol(symbol) => {
                let (target, label) = self.boundaries.label_index.find(self.module, symbol)?;
                let is_linked = self.boundaries.functions[target].is_shared
                    && !is_callable_entry((self.get_function)(target), label);
                is_linked.then_some((target, label))
            }
        }
    }

    /// By function.
    fn collect_blocks(&self, root: usize) -> BTreeMap<usize, BTreeSet<BlockId>> {
        let mut blocks: BTreeMap<usize, BTreeSet<BlockId>> = BTreeMap::new();
        let mut pending = vec![(root, BlockId::ENTRY)];
        while let Some((index, block)) = pending.pop() {
            let (function, boundary) = ((self.get_function)(index), &self.boundaries.functions[index]);
            // The function may jump to these through a table.
            if !blocks.contains_key(&index) {
                pending.extend(
                    boundary.unknown_entries.iter().map(|&label| (index, function.label(label).block)),
                );
            }
            if !blocks.entry(index).or_default().insert(block) {
                continue;
            }
            if can_fall_through(function, block) {
                let next =
                    (block.index() + 1 < function.blocks.len()).then_some((index, BlockId(block.0 + 1)));
                pending.extend(next.or(boundary.fall_through.map(|next| (next, BlockId::ENTRY))));
            }
            for mut reference in
                function.block_code(block).iter().filter_map(|inst| function.reference(inst).copied())
            {
                let targets =
                    reference.iter_places_mut().filter_map(|place| self.resolve_target(index, *place));
                pending.extend(
                    targets.map(|(target, label)| (target, (self.get_function)(target).label(label).block)),
                );
            }
        }
        blocks
    }

    fn build(&self, root: usize) -> Trace {
        let blocks = self.collect_blocks(root);
        // The root comes first, and the others in an order that keeps each fall-through.
        let mut members: Vec<usize> = blocks.keys().copied().collect();
        let get_section = |index: usize| self.module.source.functions[index].section;
        members.sort_by_key(|&index| {
            (get_section(index) != get_section(root), get_section(index), index < root, index)
        });
        let ordered_blocks =
            members.iter().flat_map(|&index| blocks[&index].iter().map(move |&block| (index, block)));
        let block_ids: FxHashMap<(usize, BlockId), BlockId> =
            ordered_blocks.clone().zip((0..).map(BlockId)).collect();
        let mut function = (self.get_function)(root).with_code(Vec::new(), Vec::new(), Vec::new());
        (function.labels, function.references, function.fixed_descriptors) = Default::default();
        (function.tokens, function.allowed_rules) = Default::default();
        let mut label_ids = FxHashMap::default();
        for &index in &members {
            let member = (self.get_function)(index);
            for (id, label) in (0..).map(LabelId).zip(&member.labels) {
                let Some(&block) = block_ids.get(&(index, label.block)) else { continue };
                let is_unknown_entry =
                    self.boundaries.functions[index].unknown_entries.binary_search(&id).is_ok();
                label_ids.insert((index, id), LabelId(function.labels.len() as u32));
                function.labels.push(Label { block, escapes: label.escapes && is_unknown_entry, ..*label });
            }
            function.tokens.extend(&member.tokens);
            function.allowed_rules.extend_from_slice(&member.allowed_rules);
            function.opaque =
                function.opaque.or_else(|| describe_opaque_reason(member, (self.get_function)(root)));
        }
        function.tokens.sort_by_key(|&(source, _)| source);
        function.allowed_rules.sort_by_key(|&(source, _)| source);
        let mut origins = Vec::new();
        for (index, block) in ordered_blocks {
            let (member, start) = ((self.get_function)(index), function.code.len() as u32);
            for position in member.block(block).range() {
                let mut inst = member.code[position];
                if let Some(mut reference) = member.reference(&inst).copied() {
                    self.renumber_labels(index, &mut reference, &label_ids);
                    inst.set_literal(function.references.len() as u64);
                    function.references.push(reference);
                }
                function.code.push(inst);
                origins.push((index, position));
            }
            let end = function.code.len() as u32;
            function.blocks.push(Block {
                start,
                end,
                is_preload_entry: false,
                ..member.block(block).clone()
            });
        }
        let reachability = blocks.iter().map(|(&index, blocks)| self.get_reachability(index, blocks)).max();
        Trace { function, members, reachability: reachability.unwrap_or(Reachability::Certain), origins }
    }

    /// For the `blocks` that a trace has of the function `index`.
    fn get_reachability(&self, index: usize, blocks: &BTreeSet<BlockId>) -> Reachability {
        let function = (self.get_function)(index);
        let has_last_block = blocks.last().is_some_and(|last| last.index() + 1 == function.blocks.len());
        let entry_labels = function.labels.iter().filter(|label| label.block == BlockId::ENTRY);
        let mut entry_symbols = entry_labels.filter_map(|label| label.symbol);
        if self.boundaries.functions[index].fall_through.is_none()
            || !has_last_block
            || entry_symbols.all(|symbol| self.module.symbols[symbol].size.is_none())
        {
            return Reachability::Certain;
        }
        match function
            .code
            .iter()
            .rfind(|inst| inst.opcode.sync_kind().is_none())
            .map(|last| last.opcode.control())
        {
            None | Some(Control::Call | Control::IndirectCall) => Reachability::Unlikely,
            Some(_) => Reachability::PastFunctionEnd,
        }
    }

    fn renumber_labels(
        &self,
        index: usize,
        reference: &mut Reference,
        label_ids: &FxHashMap<(usize, LabelId), LabelId>,
    ) {
        for place in reference.iter_places_mut() {
            *place =
                self.resolve_target(index, *place).map_or(*place, |label| Place::Label(label_ids[&label]));
        }
    }
}

/// Whether the kernel `name` has no bytes of its own, and only shares the address of `function`, which has. An object
/// does not distinguish a size of 0 from none, so there the descriptor must also declare a single granule of VGPRs.
fn is_empty_kernel(module: &Module, function: &Function, name: &str, resources: Option<Resources>) -> bool {
    let get_size = |name: &str| {
        let size = module.symbols[module.symbols.find(name.as_bytes())?].size?;
        Evaluator::with_layout(&module.symbols, module.target.arch).absolute(size).ok()
    };
    let granule = function.target.register_file().granule;
    let is_minimal = resources.is_some_and(|resources| resources.next_free_vgpr <= granule);
    get_size(name).map_or(is_minimal, |size| size == 0)
        && get_size(&function.name).is_some_and(|size| size > 0)
}

/// Why a trace from `root` that has blocks of `member` cannot be analysed.
fn describe_opaque_reason(member: &Function, root: &Function) -> Option<(SourceId, String)> {
    let source = member.block(BlockId::ENTRY).source;
    let reason = match () {
        () if member.opaque.is_some() => return member.opaque.clone(),
        () if member.has_virtual_registers() => "has virtual registers",
        () if member.target.wave != root.target.wave => "has another wave size",
        () => return None,
    };
    Some((source?, format!("it continues in `{}`, which {reason}", member.name)))
}
