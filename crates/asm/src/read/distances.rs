//! Converts numeric distances into references to generated labels.
//!
//! Where a distance leads to no instruction of its function, the code that it spans must keep its size.

use wavesmith_ir::{Inst, LabelId, Place, Reference, Relocation, StatementKind};
use wavesmith_isa::{Control, Operand, PcSum};

use super::Reader;
use super::functions::FunctionBuilder;

/// The index of the operand that is the numeric distance of the jump at `offset`, and its target offset.
pub(super) fn find_numeric_target(inst: &Inst, offset: u32) -> Option<(usize, i64)> {
    let (index, distance) = if inst.has_branch_target() {
        let index = inst.operands.iter().position(|operand| matches!(operand, Operand::Immediate(_)))?;
        (index, 4 * i64::from(inst.immediate()? as i16))
    } else if inst.opcode.control() == Control::RelativeJump {
        let constant = inst.constant(0)?;
        (0, if inst.operands[0] == Operand::Literal { i64::from(constant as i32) } else { constant as i64 })
    } else {
        return None;
    };
    Some((index, distance.saturating_add((offset + inst.size()).into())))
}

impl Reader<'_> {
    /// Makes the jump at `position` refer to the offset `target`. Returns whether its function has code there.
    pub(super) fn symbolize_jump(
        &mut self,
        builder: &mut FunctionBuilder,
        position: usize,
        operand: usize,
        target: i64,
    ) -> bool {
        let Some(label) = self.create_label_at(builder, position, target) else { return false };
        let is_branch = builder.buffer.code[position].has_branch_target();
        let base = (!is_branch).then(|| builder.create_label(position as u32 + 1));
        let reference = Reference::Address { place: label, base, addend: 0, relocation: Relocation::None };
        self.replace_number(builder, (position, operand), !is_branch, reference);
        true
    }

    /// Does the same for a number that is added to the result of the `s_getpc` at `position`.
    pub(super) fn symbolize_pc_sum(&mut self, builder: &mut FunctionBuilder, position: usize) -> Option<()> {
        let (get_pc, rest) = builder.buffer.code[position..].split_first()?;
        let sum = PcSum::after(get_pc, rest.iter().map(|inst| &inst.instruction), builder.function.target)?;
        let next = position + 1;
        let target = sum.distance.saturating_add(builder.buffer.offsets[next].into());
        let label = self.create_label_at(builder, next + sum.low.0, target)?;
        let base = (!sum.counts_from_literal).then(|| builder.create_label(next as u32));
        let reference = Reference::Address { place: label, base, addend: 0, relocation: Relocation::None };
        self.replace_number(builder, (next + sum.low.0, sum.low.1), sum.is_wide, reference);
        let (high, base) = sum.high.zip(base)?;
        self.replace_number(
            builder,
            (next + high.0, high.1),
            false,
            Reference::HighWord { place: label, base, addend: 0 },
        );
        Some(())
    }

    /// A label at the offset `target`, for the instruction at `position`.
    fn create_label_at(
        &mut self,
        builder: &mut FunctionBuilder,
        position: usize,
        target: i64,
    ) -> Option<Place> {
        if let Some(target) = builder.buffer.find_position(target, builder.end) {
            return Some(builder.create_label(target));
        }
        let source = builder.buffer.code[position].origin.source()?;
        let (from, to) = (builder.buffer.offsets[position], target.clamp(0, u32::MAX.into()) as u32);
        // Alignment padding between two functions depends on all the code before it.
        let is_internal = (builder.buffer.offsets[0]..builder.end).contains(&to);
        let start = if is_internal { from.min(to) } else { 0 };
        self.measured.push((source, builder.section, start..from.max(to).saturating_add(1)));
        builder.mark_opaque(source, "the target of a numeric distance is not an instruction of the function");
        None
    }

    fn replace_number(
        &mut self,
        builder: &mut FunctionBuilder,
        (position, operand): (usize, usize),
        is_wide: bool,
        reference: Reference,
    ) {
        let old = builder.buffer.code[position];
        builder.buffer.code[position].operands[operand] =
            if is_wide { Operand::Reference64 } else { Operand::Reference };
        builder.add_reference(position, reference);
        if builder.buffer.code[position].size() != old.size() {
            self.keep_as_bytes(
                &old,
                builder.section,
                builder.buffer.offsets[position],
                StatementKind::Encoded,
            );
        }
        old.origin
            .source()
            .into_iter()
            .for_each(|source| self.source.statements[source.0 as usize].is_positional = true);
    }
}

impl FunctionBuilder {
    fn create_label(&mut self, position: u32) -> Place {
        self.generated_labels.push(position);
        Place::Label(LabelId(self.generated_labels.len() as u32 - 1))
    }

    pub(super) fn add_reference(&mut self, position: usize, reference: Reference) {
        self.buffer.code[position].set_literal(self.function.references.len() as u64);
        self.function.references.push(reference);
    }
}
