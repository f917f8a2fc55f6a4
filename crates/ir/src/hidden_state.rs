//! Wave state that no operand names, and that changes what the instructions of a function mean.

use wavesmith_isa::Traits;

use crate::{BlockId, Exit, Flow, Function, FunctionKind, Inst, Module, Place, Worklist};

#[derive(Clone, Debug)]
pub struct HiddenState {
    /// The union of the traits of all instructions.
    pub traits: Traits,
    /// Some instruction may read and write any register.
    pub has_opaque_instruction: bool,
    /// No ALU instruction may be moved, added or deleted: the function reads the exception flags, enables traps on
    /// them, has an instruction that counts the instructions before it, or may skip a register write.
    pub is_order_sensitive: bool,
    /// A caller or a callee may read the exception flags, so each floating-point operation runs as often as written.
    pub exposes_exception_flags: bool,
    /// By position. Empty if no instruction is skippable.
    skippable: Vec<bool>,
}

/// The hidden state that a function shares with its callers and callees in the same module.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedState {
    /// Some function leaves VSKIP or GPR indexing on at a call or a return.
    has_vector_control: bool,
    /// Some function reads the exception flags, or enables traps on them.
    has_exception_observer: bool,
}

impl Module {
    /// Sets [`Function::shared_state`] in each function that calls or returns.
    pub fn mark_shared_state(&mut self) {
        if self.functions.len() < 2 {
            return;
        }
        let is_connected = |function: &Function| {
            let mut terminators = function.block_ids().filter_map(|block| function.block_code(block).last());
            function.kind != FunctionKind::Kernel || terminators.any(|last| is_long_jump(function, last))
        };
        let mut connected: Vec<_> =
            self.functions.iter_mut().filter(|function| is_connected(function)).collect();
        let shared_state = SharedState {
            has_vector_control: connected.iter().any(|function| leaks_vector_control(function)),
            has_exception_observer: connected.iter().any(|function| observes_exceptions(function)),
        };
        connected.iter_mut().for_each(|function| function.shared_state = shared_state);
    }
}

impl HiddenState {
    pub fn new(function: &Function, flow: &Flow) -> HiddenState {
        let code = &function.code;
        let traits = code.iter().fold(Traits::empty(), |traits, inst| traits | inst.opcode.traits());
        let has = |trait_set| traits.intersects(trait_set);
        let enters_other_code = |block: BlockId| {
            matches!(flow.exit(block), Exit::Call | Exit::Leaves)
                && function.block_code(block).last().is_some_and(|last| is_long_jump(function, last))
        };
        let may_skip = function.shared_state.has_vector_control
            || has(Traits::SET_VSKIP)
            || has(Traits::SET_HWREG) && code.iter().any(|inst| inst.may_skip_after(false));
        let skippable = if may_skip { find_skippable(function, flow) } else { Vec::new() };
        let has_result = |inst: &Inst| {
            let mut has_result = false;
            inst.for_each_access(function.target, |access| has_result |= access.mode.writes());
            has_result
        };
        HiddenState {
            traits,
            has_opaque_instruction: has(Traits::OPAQUE | Traits::TRAP)
                && code.iter().any(|inst| inst.is_opaque()),
            is_order_sensitive: has(Traits::EMBEDDED_WAIT)
                || function.shared_state.has_exception_observer
                || enables_exception_traps(function)
                || has(Traits::GET_HWREG | Traits::SET_HWREG) && observes_exceptions(function)
                || code.iter().zip(&skippable).any(|(inst, &is_skippable)| is_skippable && has_result(inst)),
            exposes_exception_flags: function.block_ids().any(enters_other_code),
            skippable,
        }
    }

    /// [`HiddenState::is_order_sensitive`] alone, which few functions need their control flow for.
    pub fn detect_order_sensitivity(function: &Function) -> bool {
        let triggers = Traits::EMBEDDED_WAIT | Traits::GET_HWREG | Traits::SET_HWREG | Traits::SET_VSKIP;
        let SharedState { has_vector_control, has_exception_observer } = function.shared_state;
        (has_vector_control
            || has_exception_observer
            || enables_exception_traps(function)
            || function.code.iter().any(|inst| inst.is(triggers)))
            && HiddenState::new(function, &Flow::new(function)).is_order_sensitive
    }

    /// Whether the instruction at `position` is a vector instruction and VSKIP may be set there. If it is skipped, it
    /// writes no register and increments no counter.
    #[inline]
    pub fn is_skippable(&self, position: usize) -> bool {
        self.skippable.get(position).is_some_and(|&is_skippable| is_skippable)
    }

    pub fn has_skippable_instruction(&self) -> bool {
        !self.skippable.is_empty()
    }

    /// Whether only the input's waits say which results an instruction needs, so that they cannot be relaxed.
    pub fn requires_written_waits(&self) -> bool {
        self.has_opaque_instruction || self.has_skippable_instruction()
    }
}

fn enables_exception_traps(function: &Function) -> bool {
    let other_descriptors = function.fixed_descriptors.iter().map(|(_, resources)| resources);
    function.resources.iter().chain(other_descriptors).any(|resources| resources.enables_exception_traps)
}

fn observes_exceptions(function: &Function) -> bool {
    let is_observer =
        |inst: &Inst| inst.is(Traits::GET_HWREG | Traits::SET_HWREG) && inst.observes_exceptions();
    enables_exception_traps(function) || function.code.iter().any(is_observer)
}

fn is_long_jump(function: &Function, terminator: &Inst) -> bool {
    terminator.is(Traits::LONG_JUMP)
        || function
            .reference(terminator)
            .is_some_and(|target| matches!(target.place(), Some(Place::Symbol(_))))
}

/// Only a kernel's launch is known to clear VSKIP. A callee may set it.
fn find_skippable(function: &Function, flow: &Flow) -> Vec<bool> {
    let mut skippable = vec![false; function.code.len()];
    let is_unknown_entry = |entry: BlockId| function.kind != FunctionKind::Kernel || entry != BlockId::ENTRY;
    propagate_flag(function, flow, is_unknown_entry, |block, mut may_skip| {
        for position in function.block(block).range() {
            let inst = &function.code[position];
            skippable[position] = may_skip && inst.is(Traits::VALU | Traits::VMEM | Traits::DS);
            may_skip = inst.may_skip_after(may_skip);
        }
        may_skip || flow.exit(block) == Exit::Call
    });
    if skippable.contains(&true) { skippable } else { Vec::new() }
}

/// Whether `function` itself may turn VSKIP or GPR indexing on, and then call or return.
fn leaks_vector_control(function: &Function) -> bool {
    let get_index_mode = |inst: &Inst| inst.is(Traits::INDEXED).then(|| inst.opcode.index_mode()).flatten();
    let leaks = |transfer: &dyn Fn(&Inst, bool) -> bool| {
        let triggers = Traits::SET_VSKIP | Traits::SET_HWREG | Traits::INDEXED;
        if !function.code.iter().any(|inst| inst.is(triggers) && transfer(inst, false)) {
            return false;
        }
        let (flow, mut has_leak) = (Flow::new(function), false);
        propagate_flag(
            function,
            &flow,
            |_| false,
            |block, is_on| {
                let is_on =
                    function.block_code(block).iter().fold(is_on, |is_on, inst| transfer(inst, is_on));
                has_leak |= is_on && matches!(flow.exit(block), Exit::Call | Exit::Leaves);
                is_on
            },
        );
        has_leak
    };
    leaks(&|inst, is_on| inst.may_skip_after(is_on))
        || leaks(&|inst, is_on| get_index_mode(inst).unwrap_or(is_on))
}

/// A forward may-analysis of one flag. `transfer` gives its value at the end of a block from that at the start.
fn propagate_flag(
    function: &Function,
    flow: &Flow,
    is_set_at_entry: impl Fn(BlockId) -> bool,
    mut transfer: impl FnMut(BlockId, bool) -> bool,
) {
    let mut is_set = vec![false; function.blocks.len()];
    for &entry in flow.entries() {
        is_set[entry.index()] = is_set_at_entry(entry);
    }
    let mut worklist = Worklist::full(function.blocks.len());
    while let Some(rank) = worklist.pop() {
        let block = flow.order()[rank];
        let is_set_at_exit = transfer(block, is_set[block.index()]);
        for &successor in flow.successors(block).iter().filter(|_| is_set_at_exit) {
            if !std::mem::replace(&mut is_set[successor.index()], true) {
                worklist.push(flow.rank(successor));
            }
        }
    }
}
