//! Turns expert scheduling mode on and off. Finalization derives the waits that the mode requires.

use wavesmith_ir::{BlockId, Exit, Flow, Function, FunctionKind, Inst};
use wavesmith_isa::{Control, Counter, Counters, Features, HwField, Instruction, Wait};
use wavesmith_passes::{Fault, SyncKinds, alone, edit};

use super::removal::remove_kinds;

/// The `s_wait_alu` fields that only expert mode needs.
const EXPERT_COUNTERS: Counters = Counters::of(Counter::VaVdst).or(Counters::of(Counter::VmVsrc));

/// Adds expert mode's waits. Unless the function sets the mode itself, it is turned on at the entry, or assumed
/// to be on already where the code starts at a loop or in the middle of a kernel.
pub fn insert_expert_waits(function: &Function) -> Result<Function, Fault> {
    let kinds = SyncKinds::waits(EXPERT_COUNTERS);
    if find_mode_writes(function).next().is_some() || !function.target.has(Features::EXPERT_MODE) {
        return alone::insert(function, kinds);
    }
    match enable_expert_mode(function) {
        Some(switched) => alone::insert(&switched, kinds),
        None => alone::insert_in_mode(function, kinds, true),
    }
}

/// Deletes the `s_wait_alu` fields that a rule can derive again, and the switches of expert mode. A switch
/// that also sets other bits cannot go, and then the mode's waits stay too.
pub(crate) fn remove_expert_waits(function: &Function) -> Function {
    let is_switch = |position: usize| is_mode_switch(function, &function.code[position]);
    let is_pinned = |position: usize| function.block(function.block_at(position)).pinned;
    if !find_mode_writes(function).all(is_switch) {
        return function.clone();
    }
    let keeps_switches = find_mode_writes(function).any(is_pinned);
    let without = edit::filter_map(function, |position, inst| {
        (keeps_switches || !is_switch(position)).then_some(*inst)
    });
    remove_kinds(&without, SyncKinds::waits(EXPERT_COUNTERS))
}

fn find_mode_writes(function: &Function) -> impl Iterator<Item = usize> {
    (0..function.code.len()).filter(|&position| {
        function.code[position].writes_field(HwField::SchedulingMode, function.target.arch)
    })
}

/// The function with the mode on from its entry, and off across calls and returns. `None` where its start
/// is pinned or is the head of a loop, and so is not the kernel's entry.
fn enable_expert_mode(function: &Function) -> Option<Function> {
    let (arch, flow) = (function.target.arch, Flow::new(function));
    let [on, off] = [Instruction::set_expert_mode(arch, true)?, Instruction::set_expert_mode(arch, false)?];
    if function.block(BlockId::ENTRY).pinned || !flow.predecessors(BlockId::ENTRY).is_empty() {
        return None;
    }
    let drain = EXPERT_COUNTERS.iter().fold(Wait::NONE, |wait, counter| wait.and(counter, 0));
    let leaves = |position: usize, inst: &Inst| {
        let block = function.block_at(position);
        let is_return = flow.exit(block) == Exit::Leaves && function.kind == FunctionKind::Callable;
        inst.opcode.control() != Control::Continue && (is_return || flow.exit(block) == Exit::Call)
    };
    let mut is_on = false;
    Some(edit::edit(function, |editor, position, inst| {
        if !std::mem::replace(&mut is_on, true) {
            editor.insert([on], "turns expert mode on");
        }
        if leaves(position, &inst) {
            drain.for_each_instruction(arch, |wait| {
                editor.insert([wait], "nothing is in flight when the mode ends")
            });
            editor.insert([off], "expert mode is off across calls and returns");
            editor.push(inst);
            if inst.opcode.control() != Control::IndirectJump {
                editor.insert([on], "turns expert mode on again");
            }
        } else {
            editor.push(inst);
        }
    }))
}

/// Whether `inst` writes the mode and nothing else.
fn is_mode_switch(function: &Function, inst: &Inst) -> bool {
    let arch = function.target.arch;
    inst.writes_field(HwField::SchedulingMode, arch) && inst.hwreg() == HwField::SchedulingMode.location(arch)
}
