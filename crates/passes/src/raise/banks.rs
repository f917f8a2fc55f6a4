//! Folds `s_set_vgpr_msb` into true register numbers.

use wavesmith_ir::{BlockId, Exit, Flow, Function, Inst};
use wavesmith_isa::{Arch, BankSlot, Banks, HwField, Operand};

use crate::Fault;
use crate::banks::KnownBanks;
use crate::body::Body;
use crate::dataflow::{self, State};

/// The input's banks at the top of each block, which finalize keeps as the convention between blocks.
/// Empty if the function never leaves the first bank.
pub(crate) fn at_block_entries(function: &Function, flow: &Flow) -> Vec<KnownBanks> {
    let arch = function.target.arch;
    let leaves_first_bank =
        |inst: &Inst| KnownBanks::set_by(inst, arch).is_some_and(|set| set.banks() != Banks(0));
    let uses_banks = || function.code.iter().any(leaves_first_bank) || function.names_high_vgprs();
    if !function.target.subtarget().has_vgpr_banks() || !uses_banks() {
        return Vec::new();
    }
    dataflow::forward(flow, |_| KnownBanks::ZERO, |block, &entry| after(function, block, entry))
}

/// The banks that a block must leave behind, where that matters.
pub(super) fn at_exit(body: &Body, block: BlockId) -> Option<KnownBanks> {
    let entry = *body.entry_banks.get(block.index())?;
    let successors = body.flow.successors(block).iter().map(|successor| body.entry_banks[successor.index()]);
    Some(match body.flow.exit(block) {
        Exit::Call | Exit::Leaves => after(body.input, block, entry),
        _ => successors.fold(KnownBanks::UNKNOWN, KnownBanks::or),
    })
}

fn after(function: &Function, block: BlockId, entry: KnownBanks) -> KnownBanks {
    function.block_code(block).iter().fold(entry, |banks, inst| step(banks, inst, function.target.arch))
}

/// A register write of MODE that names no bank bit is meant to leave the banks alone.
fn step(banks: KnownBanks, inst: &Inst, arch: Arch) -> KnownBanks {
    match KnownBanks::set_by(inst, arch) {
        Some(KnownBanks::UNKNOWN) if !inst.writes_field(HwField::VgprBanks, arch) => banks,
        set => set.unwrap_or(banks),
    }
}

/// Gives `inst` its true VGPR numbers and steps `banks` past it.
pub(crate) fn fold(inst: &mut Inst, banks: &mut KnownBanks, arch: Arch) -> Result<(), Fault> {
    let (specs, source) = (inst.opcode.operands(), inst.origin.source());
    let mut slot_banks = [None; BankSlot::ALL.len()];
    for (operand, spec) in inst.operands.iter_mut().zip(specs) {
        let (Operand::Reg(reg), Some(slot)) = (operand, spec.bank_slot) else { continue };
        if !reg.is_vgpr() || reg.is_virtual() {
            continue;
        }
        if reg.first() < Banks::REGISTERS_PER_BANK {
            let bank = banks
                .get(slot)
                .ok_or(Fault { source, message: "the VGPR bank here depends on the path taken" })?;
            *reg = reg.with_first(reg.first() + u16::from(bank) * Banks::REGISTERS_PER_BANK);
        }
        let bank = reg.first() / Banks::REGISTERS_PER_BANK;
        if slot_banks[slot as usize].replace(bank).is_some_and(|other| other != bank) {
            return Err(Fault {
                source,
                message: "two operands that share a bank field name different VGPR banks",
            });
        }
    }
    *banks = step(*banks, inst, arch);
    Ok(())
}

impl State for KnownBanks {
    fn join(&mut self, other: &KnownBanks, _round: u32) -> bool {
        std::mem::replace(self, self.common(*other)) != *self
    }
}
