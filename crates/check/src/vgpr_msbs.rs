//! Constant propagation of the VGPR MSBs (`s_set_vgpr_msb`): a forward dataflow analysis that gives every VGPR
//! operand its physical number.
//!
//! The numbers are those that the hardware would use. A VGPR written as 256 or above is unchanged. A join takes the
//! maximum of each slot, and marks the slot as ambiguous if the predecessors differ.

use std::borrow::Cow;

use wavesmith_ir::{BlockId, Exit, Flow, Function, FunctionKind, Inst};
use wavesmith_isa::{BankSlot, Banks, Control, HwField, Instruction, Operand, SyncKind, Traits, Unit};

use crate::dataflow::{self, Join};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MsbViolation {
    pub kind: MsbViolationKind,
    pub position: usize,
    /// The instruction that set the MSBs.
    pub cause: Option<usize>,
    pub register: Option<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MsbViolationKind {
    /// The MSBs are non-zero at a call, and the callee expects zero.
    SetAtCall,
    SetAtReturn,
    /// An `s_setreg` of another MODE field overwrote non-zero MSBs, which are then used.
    Clobbered,
    /// Paths with different MSBs join, and the MSBs are then used.
    Ambiguous,
}

/// The function's code with physical VGPR numbers, which is a copy only if it sets non-zero MSBs. An `s_getreg` that
/// reads the MSBs gets their value as its literal.
pub(crate) fn resolve_vgpr_numbers<'a>(
    function: &'a Function,
    flow: &Flow,
) -> (Cow<'a, [Inst]>, Vec<MsbViolation>) {
    let sets_msbs = |inst: &Inst| {
        let mut state = MsbState::default();
        state.apply_instruction(function, inst, 0);
        state.msbs != Banks::default()
    };
    if !function.target.subtarget().has_vgpr_banks() || !function.code.iter().any(sets_msbs) {
        return (Cow::Borrowed(&function.code), Vec::new());
    }
    let entry_states = dataflow::solve(flow, &MsbState::default(), |node, entry| {
        let (block, mut state) = (flow.order()[node], *entry);
        for position in function.block(block).range() {
            state.apply_instruction(function, &function.code[position], position);
        }
        state.apply_block_exit(function, flow, block);
        state
    });
    let mut code = function.code.clone();
    let mut violations = Vec::new();
    for (block, state) in flow.order().iter().copied().zip(entry_states) {
        let mut state = state.unwrap_or_default();
        for position in function.block(block).range() {
            state.renumber_operands(&mut code[position], position, &mut violations);
            if code[position].reads_field(HwField::VgprBanks, function.target.arch) {
                code[position].set_literal(state.msbs.0.into());
            }
            state.apply_instruction(function, &code[position], position);
        }
        violations.extend(state.apply_block_exit(function, flow, block));
    }
    // Report each cause once, however many instructions it affects.
    violations.sort_by_key(|violation| (violation.kind, violation.cause, violation.position));
    violations.dedup_by_key(|violation| (violation.kind, violation.cause));
    (Cow::Owned(code), violations)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct MsbState {
    msbs: Banks,
    /// The last instruction that selected the MSBs.
    setter: Option<u32>,
    /// By slot: the violation that a use would be, and the instruction that causes it.
    latent_violations: [Option<(MsbViolationKind, u32)>; 4],
}

impl MsbState {
    fn apply_instruction(&mut self, function: &Function, instruction: &Instruction, position: usize) {
        let arch = function.target.arch;
        if instruction.opcode.sync_kind() == Some(SyncKind::SetBanks) {
            *self = MsbState::from_selection(Banks(instruction.immediate().unwrap_or(0) as u8), position);
        } else if instruction.is(Traits::SET_HWREG) && instruction.writes_field(HwField::Mode, arch) {
            // The hardware takes the MSB bits of the value, whichever field is named.
            let value = instruction.hwreg_value().map(Banks::from_mode);
            let is_intended = value.is_some() && instruction.writes_field(HwField::VgprBanks, arch);
            let before =
                std::mem::replace(self, MsbState::from_selection(value.unwrap_or_default(), position));
            for slot in BankSlot::ALL {
                if !is_intended && before.msbs.get(slot) != 0 && self.msbs.get(slot) == 0 {
                    self.latent_violations[slot as usize] =
                        Some((MsbViolationKind::Clobbered, position as u32));
                }
            }
        }
    }

    fn from_selection(msbs: Banks, position: usize) -> MsbState {
        MsbState { msbs, setter: Some(position as u32), latent_violations: [None; 4] }
    }

    /// Applies the block's exit, and returns the violation if that breaks the calling convention.
    fn apply_block_exit(&mut self, function: &Function, flow: &Flow, block: BlockId) -> Option<MsbViolation> {
        if self.msbs == Banks::default() {
            return None;
        }
        let position = function.block(block).range().last()?;
        let cause = self.setter.map(|setter| setter as usize);
        let returns = function.kind == FunctionKind::Callable
            || function.code[position].opcode.control() == Control::IndirectJump;
        match flow.exit(block) {
            Exit::Call => {
                *self = MsbState::default();
                Some(MsbViolation { kind: MsbViolationKind::SetAtCall, position, cause, register: None })
            }
            Exit::Leaves if returns => {
                Some(MsbViolation { kind: MsbViolationKind::SetAtReturn, position, cause, register: None })
            }
            // A subroutine may select its own MSBs first, so only using the caller's is a violation.
            Exit::LocalCall => {
                for slot in BankSlot::ALL.into_iter().filter(|&slot| self.msbs.get(slot) != 0) {
                    self.latent_violations[slot as usize]
                        .get_or_insert((MsbViolationKind::SetAtCall, position as u32));
                }
                None
            }
            Exit::Indirect => {
                for latent in &mut self.latent_violations {
                    latent.take_if(|(kind, _)| *kind == MsbViolationKind::SetAtCall);
                }
                None
            }
            _ => None,
        }
    }

    fn renumber_operands(
        &self,
        instruction: &mut Instruction,
        position: usize,
        violations: &mut Vec<MsbViolation>,
    ) {
        if self.msbs == Banks::default() && self.latent_violations == [None; 4] {
            return;
        }
        for (spec, operand) in instruction.opcode.operands().iter().zip(&mut instruction.operands) {
            let (Some(slot), Operand::Reg(register)) = (spec.bank_slot, operand) else { continue };
            if !register.is_vgpr() || register.first() >= Banks::REGISTERS_PER_BANK {
                continue;
            }
            let base = u16::from(self.msbs.get(slot)) * Banks::REGISTERS_PER_BANK;
            *register = register.with_first(base + register.first());
            if let Some((kind, origin)) = self.latent_violations[slot as usize] {
                let (position, cause) = match kind {
                    MsbViolationKind::SetAtCall => (origin, self.setter),
                    _ => (position as u32, Some(origin)),
                };
                let (position, cause) = (position as usize, cause.map(|cause| cause as usize));
                violations.push(MsbViolation {
                    kind,
                    position,
                    cause,
                    register: Some(register.units().first),
                });
            }
        }
    }
}

impl Join for MsbState {
    fn join(&mut self, other: &MsbState) -> bool {
        let before = *self;
        for slot in BankSlot::ALL {
            let (current, incoming) = (self.msbs.get(slot), other.msbs.get(slot));
            let mut latent =
                self.latent_violations[slot as usize].max(other.latent_violations[slot as usize]);
            if current != incoming && latent.is_none_or(|(kind, _)| kind != MsbViolationKind::Ambiguous) {
                let setter = if current > incoming { before.setter } else { other.setter };
                latent = Some((MsbViolationKind::Ambiguous, setter.unwrap_or(0)));
            }
            if incoming > current {
                self.msbs = self.msbs.with(slot, incoming);
                self.setter = other.setter;
            }
            self.latent_violations[slot as usize] = latent;
        }
        *self != before
    }
}
