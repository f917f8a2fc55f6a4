//! A raised function: the operations that carry its meaning, with all that the passes ask about them.
//!
//! Operations live in an arena and never change order there. A [`Sequence`](crate::layout::Sequence) says
//! which of them run, and in what order, so trying another schedule copies only handles.

use std::ops::Index;

use wavesmith_ir::{AccessTable, Flow, Function, HiddenState, Inst, MemoryOrder, Origin};
use wavesmith_isa::rules::{RuleSet, Window};
use wavesmith_isa::{
    Access, Counters, Events, HwField, Instruction, MemoryAccess, MemoryKind, Spaces, Subtarget, SyncKind,
    Target, Traits,
};
use wavesmith_timing::{Cost, Numbers};

use crate::banks::KnownBanks;
use crate::mobility::{Mobility, steers_wave};
use crate::ordering::{Hazards, Levels};
use crate::scoreboard::may_enter_expert_mode;
use crate::sync_kinds::Rebuild;

pub(crate) struct Body<'a> {
    pub input: &'a Function,
    pub flow: Flow,
    pub target: Target,
    pub subtarget: &'static Subtarget,
    /// The banks at the top of each block; empty when the function uses only the first.
    pub entry_banks: Vec<KnownBanks>,
    pub uses_expert_mode: bool,
    pub hidden_state: HiddenState,
    /// Empty until raise records the orderings, and with relaxed waits.
    pub memory_order: MemoryOrder,
    /// By block: the counters on which the call that ends it may leave operations in flight. Empty without calls.
    pub undrained_by_call: Vec<Counters>,
    /// No pass takes registers beyond these.
    pub limits: crate::Limits,
    pub rebuild: Rebuild,
    /// A write-back orders every access around it, so in a function with one, spills are accesses like any other.
    has_free_spills: bool,
    /// Reuse flags make the run of matrix instructions matter, so none of them may come or go.
    ties_matrices: bool,
    /// The spacing rules that have a consumer here.
    possible_rules: RuleSet,
    ops: Vec<Op>,
    insts: Vec<Inst>,
    accesses: AccessTable,
    windows: Vec<Window>,
    levels: Vec<Levels>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpId(u32);

/// How full the arena was at some time.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    ops: usize,
    windows: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    /// Where it stood in the input.
    pub position: u32,
    pub kind: OpKind,
    pub mobility: Mobility,
    pub traits: Traits,
    pub events: Events,
    /// By LLVM's numbers.
    pub cost: Cost,
    tuned_cost: Cost,
    pub memory: Option<MemoryAccess>,
    pub banks: KnownBanks,
    /// It touches only its thread's own spill slot, which lies in none of the spaces of `memory`. No wait of the
    /// author's is about it.
    pub is_spill: bool,
    pub has_guard: bool,
    /// See [`HiddenState::is_skippable`].
    pub is_skippable: bool,
    /// In its loop it computes for the next iteration.
    pub runs_ahead: bool,
    /// What must wait for it, beyond the users of its registers.
    pub holds: Hazards,
    /// What it waits for, beyond its registers.
    pub awaits: Hazards,
    levels: u32,
    first_window: u32,
    window_count: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpKind {
    Instruction,
    /// A wait, nop or hint that stays as the input wrote it.
    Kept(SyncKind),
    /// Stands in for the branch of a block that has none, to own the last gap. It is never emitted.
    BlockEnd,
}

impl<'a> Body<'a> {
    pub(crate) fn new(input: &'a Function, flow: Flow, rebuild: Rebuild) -> Body<'a> {
        let (arch, mut uses_expert_mode) = (input.target.arch, rebuild.starts_in_expert_mode);
        let hidden_state = HiddenState::new(input, &flow);
        // Passes may add plain scalar and vector instructions.
        let mut possible_rules =
            input.target.rules_hit_by(Traits::SALU).union(input.target.rules_hit_by(Traits::VALU));
        for inst in &input.code {
            possible_rules = possible_rules.union(input.target.rules_hit_by(inst.opcode.traits()));
            uses_expert_mode |=
                inst.writes_field(HwField::SchedulingMode, arch) && may_enter_expert_mode(inst, arch);
        }
        let writes_back = |memory: MemoryAccess| {
            matches!(memory.kind, MemoryKind::WriteBack | MemoryKind::WriteBackInvalidate)
        };
        let has_free_spills = input.resources.is_some_and(|resources| resources.spills.bytes > 0)
            && !input.code.iter().filter_map(|inst| inst.memory()).any(writes_back);
        let capacity = input.code.len() + input.blocks.len();
        Body {
            input,
            flow,
            target: input.target,
            subtarget: input.target.subtarget(),
            entry_banks: Vec::new(),
            uses_expert_mode,
            hidden_state,
            memory_order: MemoryOrder::default(),
            undrained_by_call: Vec::new(),
            limits: crate::Limits::default(),
            rebuild,
            has_free_spills,
            ties_matrices: input.code.iter().any(|inst| inst.is(Traits::MATRIX) && inst.reuses_matrix()),
            possible_rules,
            ops: Vec::with_capacity(capacity),
            insts: Vec::with_capacity(capacity),
            accesses: AccessTable::with_capacity(capacity),
            windows: Vec::new(),
            levels: vec![Levels::NONE],
        }
    }

    /// Adds an operation whose VGPRs have their true numbers.
    pub(crate) fn push(&mut self, inst: Inst, position: usize, kind: OpKind) -> OpId {
        let id = OpId(self.ops.len() as u32);
        self.accesses.push(&inst, self.target);
        let first_window = self.windows.len();
        inst.for_each_window_of(self.possible_rules, self.target, &self.accesses[id.index()], |window| {
            self.windows.push(window)
        });
        let (mut traits, mut memory) = (inst.opcode.traits(), inst.get_alias_footprint());
        let is_spill = self.has_free_spills && self.input.spill_slot(&inst).is_some();
        if let Some(private) = memory.as_mut().filter(|_| is_spill) {
            (private.reads, private.writes) = (Spaces::empty(), Spaces::empty());
        }
        let has_result = self.writes(id).next().is_some();
        // An inserted instruction has the position of the one that it precedes, and is skipped with it.
        let is_skippable = traits.intersects(Traits::VALU | Traits::VMEM | Traits::DS)
            && self.hidden_state.is_skippable(position);
        traits.set(Traits::OPAQUE, inst.is_opaque());
        let mut cost = Cost::of(&inst, self.subtarget, Numbers::Llvm);
        if kind != OpKind::Instruction {
            cost.counters = Counters::NONE;
        } else if !self.uses_expert_mode {
            cost.counters = cost.counters.without(Counters::WAIT_ALU);
        }
        let mut tuned_cost = match self.target.arch.subtarget().tuning.as_ref() {
            Some(_) => Cost::of(&inst, self.subtarget, Numbers::Tuned),
            None => cost,
        };
        tuned_cost.counters = cost.counters;
        self.ops.push(Op {
            position: position as u32,
            kind,
            mobility: match kind {
                OpKind::Instruction if is_skippable => Mobility::Pinned,
                OpKind::Instruction if is_spill => Mobility::Free,
                // A count then completes the same operations as in the input, whichever of them are skipped.
                OpKind::Instruction if memory.is_some() && self.hidden_state.has_skippable_instruction() => {
                    Mobility::of(&inst, has_result).max(Mobility::Synchronizing)
                }
                OpKind::Instruction => Mobility::of(&inst, has_result),
                _ => Mobility::Pinned,
            },
            is_spill,
            traits,
            events: inst.events(),
            cost,
            tuned_cost,
            memory,
            banks: if self.entry_banks.is_empty() {
                KnownBanks::UNKNOWN
            } else {
                KnownBanks::needed_by(&inst)
            },
            has_guard: inst.guard(self.target).is_some(),
            is_skippable,
            runs_ahead: false,
            holds: Hazards::NONE,
            awaits: Hazards::NONE,
            levels: 0,
            first_window: first_window as u32,
            window_count: (self.windows.len() - first_window) as u8,
        });
        self.insts.push(inst);
        id
    }

    /// Adds an operation that stands for `original` with other registers or another encoding.
    pub(crate) fn push_variant(&mut self, original: OpId, instruction: Instruction) -> OpId {
        let Op { position, mobility, runs_ahead, holds, awaits, levels, .. } = self[original];
        let id =
            self.push(Inst { instruction, ..*self.inst(original) }, position as usize, OpKind::Instruction);
        let variant = self.op_mut(id);
        *variant = Op { mobility, runs_ahead, holds, awaits, levels, ..*variant };
        id
    }

    /// Adds a second operation like `original`.
    pub(crate) fn push_copy(&mut self, original: OpId, origin: Origin) -> OpId {
        let inst = Inst { origin, ..*self.inst(original) };
        self.accesses.push(&inst, self.target);
        self.insts.push(inst);
        self.ops.push(self[original]);
        OpId(self.ops.len() as u32 - 1)
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { ops: self.ops.len(), windows: self.windows.len() }
    }

    /// Takes back the operations that were added since `mark`. Nothing may hold their handles.
    pub(crate) fn forget_since(&mut self, mark: Mark) {
        self.ops.truncate(mark.ops);
        self.insts.truncate(mark.ops);
        self.accesses.truncate(mark.ops);
        self.windows.truncate(mark.windows);
    }

    pub(crate) fn op_mut(&mut self, id: OpId) -> &mut Op {
        &mut self.ops[id.index()]
    }

    pub(crate) fn pin(&mut self, id: OpId) {
        self.ops[id.index()].mobility = Mobility::Pinned;
    }

    pub(crate) fn inst(&self, id: OpId) -> &Inst {
        &self.insts[id.index()]
    }

    pub(crate) fn accesses(&self, id: OpId) -> &[Access] {
        &self.accesses[id.index()]
    }

    pub(crate) fn reads(&self, id: OpId) -> impl Iterator<Item = &Access> {
        self.accesses(id).iter().filter(|access| access.mode.reads())
    }

    pub(crate) fn writes(&self, id: OpId) -> impl Iterator<Item = &Access> {
        self.accesses(id).iter().filter(|access| access.mode.writes())
    }

    /// Whether the operation does nothing but write ordinary registers, so that it can be changed or deleted.
    pub(crate) fn is_pure(&self, id: OpId) -> bool {
        let op = &self[id];
        op.mobility == Mobility::Free
            && op.memory.is_none()
            && !(self.ties_matrices && op.is(Traits::MATRIX))
            && !self.writes(id).any(steers_wave)
    }

    /// Whether the operation is pure, and may also run more or less often than in the input.
    pub(crate) fn is_speculatable(&self, id: OpId) -> bool {
        self.is_pure(id)
            && !(self.hidden_state.exposes_exception_flags && self.inst(id).may_raise_exception())
    }

    /// Whether any of `ops` may use other registers than those that it names.
    pub(crate) fn has_opaque_op(&self, ops: &[OpId]) -> bool {
        ops.iter().any(|&id| self[id].is(Traits::OPAQUE))
    }

    /// See [`MemoryOrder::is_invariant_load`].
    pub(crate) fn is_invariant_load(&self, op: &Op) -> bool {
        op.memory.is_some() && self.memory_order.is_invariant_load(op.position as usize)
    }

    pub(crate) fn windows(&self, op: &Op) -> &[Window] {
        &self.windows[op.first_window as usize..][..op.window_count.into()]
    }

    /// What must be complete before `op`, if anything.
    pub(crate) fn levels(&self, op: &Op) -> Option<&Levels> {
        (op.levels != 0).then(|| &self.levels[op.levels as usize])
    }

    /// What the block with these operations completes.
    pub(crate) fn levels_at_end(&self, block: &[OpId]) -> Levels {
        block.last().and_then(|&last| self.levels(&self[last])).copied().unwrap_or(Levels::NONE)
    }

    pub(crate) fn set_levels(&mut self, id: OpId, levels: Levels) {
        if levels != Levels::NONE && self.levels.last() != Some(&levels) {
            self.levels.push(levels);
        }
        self.ops[id.index()].levels = if levels == Levels::NONE { 0 } else { self.levels.len() as u32 - 1 };
    }
}

impl Op {
    pub(crate) fn is(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    pub(crate) fn cost_by(&self, numbers: Numbers) -> Cost {
        if numbers == Numbers::Llvm { self.cost } else { self.tuned_cost }
    }

    pub(crate) fn memory_kind(&self) -> Option<MemoryKind> {
        self.memory.map(|memory| memory.kind)
    }

    pub(crate) fn touches_lds(&self) -> bool {
        self.memory.is_some_and(MemoryAccess::touches_lds)
    }

    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.memory_kind(), Some(MemoryKind::CopyToLds | MemoryKind::CopyFromLds))
    }
}

impl OpId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Index<OpId> for Body<'_> {
    type Output = Op;

    fn index(&self, id: OpId) -> &Op {
        &self.ops[id.index()]
    }
}
