//! Where the module's own code contradicts the calling convention, which registers virtual ones must avoid.

use wavesmith_isa::Unit;

use crate::{Exit, Flow, Function, FunctionKind, Module, UnitSet};

impl Module {
    /// Fills in [`VirtualNames::reserved`](crate::VirtualNames::reserved). The callees must be linked.
    pub(crate) fn reserve_registers(&mut self) {
        let (mut live_across_calls, mut named_by_callees) = (UnitSet::default(), UnitSet::default());
        for function in &self.functions {
            live_across_calls.union_with(&find_live_across_calls(function));
            if function.kind == FunctionKind::Callable {
                named_by_callees.union_with(&function.fixed_registers());
            }
        }
        for function in self.functions.iter_mut().filter(|function| function.has_virtual_registers()) {
            let flow = Flow::new(function);
            let calls: Vec<_> =
                function.block_ids().filter(|&block| flow.exit(block) == Exit::Call).collect();
            let mut reserved = UnitSet::default();
            if function.kind == FunctionKind::Callable {
                reserved.union_with(&live_across_calls);
            }
            if function.virtual_names.callees.is_none() && !calls.is_empty() {
                // Only the convention's return address register says that an unknown callee restores any register.
                let follows_convention = calls.iter().all(|&block| function.returns(block));
                let saved = (0..Unit::COUNT as u16).map(Unit).filter(|unit| unit.is_callee_saved());
                let clobbered = saved.filter(|&unit| !follows_convention || named_by_callees.contains(unit));
                clobbered.for_each(|unit| reserved.insert(unit.alone()));
            }
            function.virtual_names.reserved = Some(Box::new(reserved));
        }
    }
}

/// The fixed registers that `function` reads after a call, before it writes them.
fn find_live_across_calls(function: &Function) -> UnitSet {
    let flow = Flow::new(function);
    let mut live_across_calls = UnitSet::default();
    let mut has_changed = function.block_ids().any(|block| flow.exit(block) == Exit::Call);
    let mut live_in = vec![UnitSet::default(); if has_changed { function.blocks.len() } else { 0 }];
    while std::mem::take(&mut has_changed) {
        for &block in flow.order().iter().rev() {
            let mut live = UnitSet::default();
            flow.successors(block).iter().for_each(|next| _ = live.union_with(&live_in[next.index()]));
            if flow.exit(block) == Exit::Call {
                live_across_calls.union_with(&live);
            }
            for inst in function.block_code(block).iter().rev() {
                let mut reads = UnitSet::default();
                inst.for_each_access(function.target, |access| match access.mode.reads() {
                    _ if access.units.first.is_virtual() => {}
                    true => reads.insert(access.units),
                    false => live.remove(access.units),
                });
                live.union_with(&reads);
            }
            has_changed |= live_in[block.index()].union_with(&live);
        }
    }
    live_across_calls
}
