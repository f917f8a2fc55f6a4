//! The view of a function that the checker and the proof share.

use std::borrow::Cow;

use wavesmith_ir::{AccessTable, BlockId, Flow, Function, HiddenState, Inst};
use wavesmith_isa::{Role, Traits};

use crate::vgpr_msbs::{self, MsbViolation};

/// A function with its control flow, its physical register numbers and every instruction's accesses.
#[derive(Clone, Debug)]
pub struct Prepared<'a> {
    pub function: &'a Function,
    pub flow: Flow,
    /// Parallel to `function.code`, with the VGPR MSBs folded into the register numbers.
    pub code: Cow<'a, [Inst]>,
    /// The accesses of `code`, by position.
    pub accesses: AccessTable,
    pub hidden_state: HiddenState,
    /// Where the VGPR MSB state is wrong or unknown.
    pub msb_violations: Vec<MsbViolation>,
}

impl<'a> Prepared<'a> {
    pub fn new(function: &'a Function) -> Prepared<'a> {
        let flow = Flow::new(function);
        let (code, msb_violations) = vgpr_msbs::resolve_vgpr_numbers(function, &flow);
        let mut accesses = AccessTable::with_capacity(code.len());
        for inst in code.iter() {
            accesses.push(inst, function.target);
        }
        let hidden_state = HiddenState::new(function, &flow);
        Prepared { function, flow, code, accesses, hidden_state, msb_violations }
    }

    /// The lane that the `v_readlane` or `v_writelane` at `position` selects, if it is a constant.
    pub(crate) fn get_selected_lane(&self, position: usize) -> Option<u64> {
        let inst = Some(&self.code[position]).filter(|inst| inst.is(Traits::LANE_SELECT))?;
        let index = inst.opcode.operands().iter().position(|operand| operand.role == Role::Src1)?;
        inst.constant(index).filter(|&lane| lane < self.function.target.wave.lanes().into())
    }

    pub fn block_code(&self, block: BlockId) -> &[Inst] {
        &self.code[self.function.block(block).range()]
    }
}
