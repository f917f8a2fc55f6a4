//! How many registers an operand names where modifiers decide: matrix formats, and the data and addresses of
//! image instructions.

use crate::form::Family;
use crate::{Instruction, Modifier, OperandKind, WaveSize};

/// For each value of `dim`, the number of coordinates and of gradients.
const DIMENSIONS: [(u8, u8); 8] = [(1, 2), (2, 4), (3, 6), (3, 4), (2, 2), (3, 4), (3, 4), (4, 4)];

impl Instruction {
    /// How many registers the operand must name: 0 for an unused image address, and nothing if the modifiers
    /// make no sense.
    #[inline]
    pub fn register_count(&self, operand: usize) -> Option<u8> {
        match self.opcode.operands()[operand] {
            spec if spec.count != 0 => Some(spec.count),
            spec if spec.kind == OperandKind::ImageAddress => self.image_address_count(operand as u8 - 1),
            _ if operand == 0 => self.image_data_count(),
            _ => {
                let is_narrow = self.opcode.arch().subtarget().default_wave == WaveSize::Wave32;
                Some(self.matrix_formats()?[operand - 1].bits() << u8::from(is_narrow))
            }
        }
    }

    fn image_data_count(&self) -> Option<u8> {
        let name = self.opcode.stem();
        let reads_four = name.contains("gather4") || name.contains("msaa_load");
        let channels = if reads_four { 4 } else { self.modifier(Modifier::Dmask)?.count_ones().max(1) as u8 };
        Some(
            if self.has(Modifier::D16) { channels.div_ceil(2) } else { channels }
                + u8::from(self.has(Modifier::Tfe)),
        )
    }

    /// Each address but the last possible one is a single register.
    fn image_address_count(&self, place: u8) -> Option<u8> {
        let last_place = if self.opcode.form().family == Family::Sample { 3 } else { 4 };
        let remaining = self.image_address_words()?.saturating_sub(place);
        Some(if place == last_place { remaining } else { remaining.min(1) })
    }

    /// The letters in the mnemonic say what an address holds besides coordinates.
    fn image_address_words(&self) -> Option<u8> {
        let has = |letters: &[&str]| {
            self.opcode.stem().split('_').filter(|part| letters.contains(part)).count() as u8
        };
        let (coordinates, gradients) = DIMENSIONS[self.modifier(Modifier::Dim)? as usize];
        let components = if has(&["resinfo"]) > 0 { 1 } else { coordinates + has(&["l", "cl", "mip"]) };
        let components = if self.has(Modifier::A16) { components.div_ceil(2) } else { components };
        let gradients = if has(&["g16"]) > 0 { (gradients / 2).next_multiple_of(2) } else { gradients };
        Some(has(&["o", "b", "c"]) + components + has(&["d"]) * gradients)
    }
}
