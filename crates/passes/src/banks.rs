//! Partial knowledge of the VGPR bank state: what an instruction needs, or what holds at some point.

use wavesmith_isa::{Arch, BankSlot, Banks, HwField, Instruction, Operand, SyncKind, Traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KnownBanks {
    /// Zero in the slots that are not known.
    banks: Banks,
    /// Both bits of each known slot.
    known: u8,
}

impl KnownBanks {
    pub(crate) const UNKNOWN: KnownBanks = KnownBanks { banks: Banks(0), known: 0 };
    pub(crate) const ZERO: KnownBanks = KnownBanks::exactly(Banks(0));

    pub(crate) const fn exactly(banks: Banks) -> KnownBanks {
        KnownBanks { banks, known: u8::MAX }
    }

    /// The banks that reach the true VGPR numbers of `instruction`.
    pub(crate) fn needed_by(instruction: &Instruction) -> KnownBanks {
        // A write of MODE is entered with the banks that it leaves, so that it clobbers none.
        if instruction.is(Traits::SET_HWREG) {
            return KnownBanks::set_by(instruction, instruction.opcode.arch()).unwrap_or(KnownBanks::UNKNOWN);
        }
        let mut needed = KnownBanks::UNKNOWN;
        for (operand, spec) in instruction.operands.iter().zip(instruction.opcode.operands()) {
            if let (Operand::Reg(reg), Some(slot)) = (operand, spec.bank_slot)
                && reg.is_vgpr()
            {
                needed.banks = needed.banks.with(slot, (reg.first() / Banks::REGISTERS_PER_BANK) as u8);
                needed.known = Banks(needed.known).with(slot, 3).0;
            }
        }
        needed
    }

    /// The state after `instruction`, if that sets it.
    pub(crate) fn set_by(instruction: &Instruction, arch: Arch) -> Option<KnownBanks> {
        if instruction.opcode.sync_kind() == Some(SyncKind::SetBanks) {
            return Some(KnownBanks::exactly(Banks(instruction.immediate()? as u8)));
        }
        // The immediate form overwrites the banks whatever field of MODE it names.
        instruction.writes_field(HwField::Mode, arch).then(|| {
            instruction
                .hwreg_value()
                .map_or(KnownBanks::UNKNOWN, |mode| KnownBanks::exactly(Banks::from_mode(mode)))
        })
    }

    /// With zero in the unknown slots.
    pub(crate) fn banks(self) -> Banks {
        self.banks
    }

    pub(crate) fn get(self, slot: BankSlot) -> Option<u8> {
        (Banks(self.known).get(slot) != 0).then(|| self.banks.get(slot))
    }

    pub(crate) fn satisfies(self, needed: KnownBanks) -> bool {
        needed.known & !self.known == 0 && self.agrees_with(needed)
    }

    pub(crate) fn agrees_with(self, other: KnownBanks) -> bool {
        (self.banks.0 ^ other.banks.0) & self.known & other.known == 0
    }

    /// This, with its unknown slots taken from `other`.
    pub(crate) fn or(self, other: KnownBanks) -> KnownBanks {
        KnownBanks {
            banks: Banks(self.banks.0 | other.banks.0 & !self.known),
            known: self.known | other.known,
        }
    }

    /// What holds on both of two paths.
    pub(crate) fn common(self, other: KnownBanks) -> KnownBanks {
        let differing = self.banks.0 ^ other.banks.0;
        let differing_slots = ((differing | differing >> 1) & 0x55) * 3;
        let known = self.known & other.known & !differing_slots;
        KnownBanks { banks: Banks(self.banks.0 & known), known }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_forgets_only_the_slots_that_differ() {
        let joined =
            KnownBanks::exactly(Banks(0b01_00_10_01)).common(KnownBanks::exactly(Banks(0b11_00_10_00)));
        assert_eq!(BankSlot::ALL.map(|slot| joined.get(slot)), [None, Some(2), Some(0), None]);
    }
}
