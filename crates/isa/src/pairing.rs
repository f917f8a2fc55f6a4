//! Other encodings of the same work: shorter ones, and dual ones. What comes out is always legal.

use crate::{
    Candidates, Features, Instruction, Modifier, Opcode, Operand, OperandKind, Target, Traits, Variant, table,
};

impl Instruction {
    /// The e32 form of an e64 instruction where it fits, and otherwise the instruction as it is.
    pub fn shortest(self) -> Instruction {
        // A reference may count on the distance from the instruction's start to its literal.
        if self.opcode.variant() != Variant::E64 || !self.has_default_modifiers() || self.has_reference() {
            return self;
        }
        let siblings =
            Candidates::of(self.opcode.arch(), self.opcode.stem().as_bytes()).into_iter().flatten();
        let mut short =
            siblings.filter(|opcode| opcode.variant() == Variant::E32).map(|opcode| self.with_opcode(opcode));
        short
            .find(|short| short.opcode.operands().len() == self.opcode.operands().len() && short.is_legal())
            .unwrap_or(self)
    }

    /// Whether its name alone would select the e32 form: LLVM prints a few mnemonics with no suffix in either.
    #[inline]
    pub fn needs_suffix(&self) -> bool {
        let opcode = self.opcode;
        let has_sibling = usize::from(opcode.operation()) != opcode.index();
        has_sibling
            && !self.is(Traits::MATRIX)
            && opcode.name().len() == opcode.stem().len()
            && self.shortest().opcode != opcode
    }

    /// One dual instruction whose [`Instruction::dual_halves`] do what `first` and then `second` do, in the
    /// shorter encoding that fits. VGPRs are taken as numbered.
    pub fn pair(first: &Instruction, second: &Instruction, target: Target) -> Option<Instruction> {
        if !first.opcode.may_pair()
            || !second.opcode.may_pair()
            || first.has_reference()
            || second.has_reference()
        {
            return None;
        }
        let Operand::Reg(result) = first.operands[0] else { return None };
        if second
            .operands
            .iter()
            .any(|operand| matches!(operand, Operand::Reg(used) if used.units().overlaps(result.units())))
        {
            return None;
        }
        let duals = [[first, second], [second, first]].into_iter().filter_map(|halves @ [x, y]| {
            table::duals(x.opcode, y.opcode).find_map(|opcode| Instruction::fused(opcode, halves, target))
        });
        duals.min_by_key(Instruction::size)
    }

    fn fused(opcode: Opcode, [x, y]: [&Instruction; 2], target: Target) -> Option<Instruction> {
        let second = opcode.second_half()?;
        let mut dual = Instruction::new(opcode, &[]);
        for (half, places) in [(x, 0..second), (y, second..opcode.operands().len())] {
            for (index, place) in places.enumerate() {
                dual.operands[place] = half.operands[index];
                let modifiers = half.source_modifiers(index);
                (modifiers.is_empty() || dual.set_source_modifiers(place, modifiers)).then_some(())?;
            }
            if half.literal_size() > 0 {
                dual.set_literal(half.literal());
            }
            if let Some(truth_table) = half.modifier(Modifier::Bitop3) {
                dual.set_modifier(Modifier::Bitop3, truth_table).then_some(())?;
            }
        }
        let may_share = target.has(Features::DUAL_SHARED_SOURCE);
        let fits = dual.admits_operands()
            && (may_share || !dual.halves_share_source())
            && dual.dual_violation(target).is_none()
            && dual.find_misread_source().is_none();
        // Whatever the dual form cannot express shows as a difference in its halves.
        let is_same =
            |[new_x, new_y]: [Instruction; 2]| new_x.does_the_same_as(x) && new_y.does_the_same_as(y);
        (fits && dual.dual_halves().is_some_and(is_same)).then_some(dual)
    }

    fn does_the_same_as(&self, other: &Instruction) -> bool {
        self.operands == other.operands
            && self.operation_modifiers() == other.operation_modifiers()
            && (self.literal_size() == 0 || self.literal() == other.literal())
    }

    /// Whether every operand fits its place and [`Instruction::check`] passes.
    pub fn is_legal(&self) -> bool {
        self.admits_operands() && self.check().is_ok()
    }

    fn admits_operands(&self) -> bool {
        let mut places = self.opcode.operands().iter().zip(self.operands);
        places.all(|(spec, operand)| {
            !matches!(spec.kind, OperandKind::Register | OperandKind::Vcc)
                || spec.admits(operand, self.opcode.arch()).is_ok()
        })
    }

    fn with_opcode(mut self, opcode: Opcode) -> Instruction {
        self.opcode = opcode;
        self
    }
}
