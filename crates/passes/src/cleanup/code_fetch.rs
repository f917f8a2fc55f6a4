//! What a kernel runs first, and how its code reaches the instruction cache.

use wavesmith_ir::{BlockId, Flow, Function, FunctionKind};
use wavesmith_isa::{CODE_LINE, Counter, HwField, Instruction, MemoryKind, Setting, Traits, Wait};

use crate::finalize::may_interrupt;
use crate::{edit, insert_sync_insts};

/// The most lines that the dispatcher fetches for a kernel.
const DISPATCHED_LINES: u32 = 255;
const PREFETCHED_LINES: u16 = 32;

/// Adds the target's entry prologue after the mode settings that open a kernel, unless it has one. A kernel
/// that branches back to its first instruction would run it again over live registers, and gets none.
pub(crate) fn add_prologue(function: Function) -> Function {
    let (arch, entry) = (function.target.arch, function.block(BlockId::ENTRY));
    let code = function.block_code(BlockId::ENTRY);
    let first_access = function.code.iter().find(|inst| inst.is(Traits::VMEM)).and_then(|inst| inst.memory());
    let is_required = function.kind != FunctionKind::Callable
        && !entry.pinned
        && first_access.is_none_or(|access| access.kind != MemoryKind::Prefetch)
        && Flow::new(&function).predecessors(BlockId::ENTRY).is_empty();
    let Some(prologue) = Instruction::entry_prologue(arch).filter(|_| is_required) else { return function };
    let place = code.iter().take_while(|inst| inst.writes_field(HwField::Mode, arch)).count();
    let mut edited = edit::edit(&function, |editor, position, inst| {
        if position == place {
            editor.insert(prologue, "the kernel's first memory instruction must be in no clause");
        }
        editor.push(inst);
    });
    if let Some(resources) = &mut edited.resources {
        prologue[0].for_each_access(function.target, |access| {
            resources.next_free_sgpr = resources.next_free_sgpr.max(access.units.indices().end as u16);
        });
    }
    edited
}

/// Beyond what the dispatcher fetches, puts a prefetch before each stretch of code that one prefetch covers.
/// Innermost loops get none, since they would pay for it on every iteration.
pub(crate) fn add_prefetches(function: Function) -> Function {
    let arch = function.target.arch;
    let Some(prefetch) = Instruction::prefetch_code(arch, PREFETCHED_LINES) else { return function };
    let mut is_closed: Vec<bool> = function.blocks.iter().map(|block| block.pinned).collect();
    for found in Flow::new(&function).innermost_loops() {
        is_closed[found.indices()].fill(true);
    }
    // A scalar access must not be replayed together with vector ones.
    let drain =
        function.target.subtarget().counter(Counter::X).map_or(Wait::NONE, |_| Wait::on(Counter::X, 0));
    let (mut insertions, mut address, mut fetched) = (Vec::new(), 0, DISPATCHED_LINES * CODE_LINE);
    for (block, is_closed) in function.blocks.iter().zip(is_closed) {
        for position in block.range() {
            let is_prefetched =
                || function.code[position..].iter().take(2).any(|inst| inst.instruction == prefetch);
            let known = insertions.len();
            if address >= fetched
                && !is_closed
                && !is_prefetched()
                && may_interrupt(&function.code[..position])
            {
                drain.for_each_instruction(arch, |wait| insertions.push((position, wait)));
                insertions.push((position, prefetch));
            }
            for instruction in
                insertions[known..].iter().map(|(_, inserted)| inserted).chain([&*function.code[position]])
            {
                if *instruction == prefetch {
                    fetched = fetched.max(address + u32::from(PREFETCHED_LINES) * CODE_LINE);
                }
                address += instruction.size();
            }
        }
    }
    insert_sync_insts(&function, &insertions)
}

/// The bytes of the function's instructions.
pub fn code_size(function: &Function) -> u32 {
    function.code.iter().map(|inst| inst.size()).sum()
}

/// Has the dispatcher fetch as much of a kernel as it can, on the targets where it fetches any.
pub(crate) fn declare_code_size(mut function: Function) -> Function {
    let lines = code_size(&function).div_ceil(CODE_LINE).min(DISPATCHED_LINES) as u8;
    if let Some(resources) =
        function.resources.as_mut().filter(|_| Setting::InstPrefSize.exists_on(function.target.arch))
    {
        resources.dispatched_lines = Some(lines);
    }
    function
}
