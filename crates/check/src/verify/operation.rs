//! Compares two instructions as operations, modulo register names and encoding.

use rustc_hash::FxHashSet;
use wavesmith_isa::{
    Access, Control, HwField, Instruction, MemoryKind, Operand, Reg, Role, Scope, Spaces, Traits, Unit, Units,
};

use super::addresses::SymbolicAddress;
use super::difference::Difference;
use super::function_view::FunctionView;
use super::product::Product;
use super::{AFTER, BEFORE, BOTH, ProofOptions, reuse};

/// An instruction, or one half of a dual instruction.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub side: &'a FunctionView<'a>,
    pub instruction: &'a Instruction,
    pub accesses: &'a [Access],
    pub position: usize,
}

/// Fails unless the operations give equal results for equal arguments.
#[inline]
pub(super) fn compare(pair: [Operation; 2], options: &ProofOptions) -> Result<(), Difference> {
    let [before, after] = pair;
    if before.instruction == after.instruction && !before.depends_on_layout() {
        return Ok(());
    }
    let positions = pair.map(|operation| Some(operation.position));
    let addresses =
        pair.map(|operation| operation.depends_on_layout().then(|| operation.resolve_address()).flatten());
    let message = if !have_same_operation(pair, addresses[BEFORE] == Some(SymbolicAddress::Target)) {
        describe_opcode_mismatch(pair.map(|operation| operation.instruction))
    } else if before.instruction.operation_modifiers() != after.instruction.operation_modifiers()
        && !(options.widen_stores && is_widened(before.instruction, after.instruction))
        && !(reuse::differ_only_in_flags(before.instruction, after.instruction)
            && reuse::are_flags_valid(after.side, after.position))
    {
        format!("modifier mismatch in `{}`", before.instruction.opcode.name())
    } else if before.instruction.is(Traits::GET_HWREG)
        && before.instruction.literal() != after.instruction.literal()
    {
        format!(
            "the VGPR MSBs that this reads from MODE differ: expected {:#x}, found {:#x}",
            before.instruction.literal(),
            after.instruction.literal()
        )
    } else if let Some(index) =
        (0..before.instruction.operands.len()).find(|&index| !operands_agree(pair, index))
    {
        match pair.map(|operation| operation.get_constant(index)) {
            [Some(expected), Some(found)] => format!(
                "operand mismatch in `{}`: expected {expected:#x}, found {found:#x}",
                before.instruction.opcode.name()
            ),
            _ => format!("operand mismatch in `{}`", before.instruction.opcode.name()),
        }
    } else if !before.accesses.iter().map(erase_register).eq(after.accesses.iter().map(erase_register)) {
        format!("operand size or kind mismatch in `{}`", before.instruction.opcode.name())
    } else if addresses.iter().flatten().any(|address| !address.is_comparable(options.symbols.is_none())) {
        return Err(Difference::inconclusive(positions, "this address cannot be compared between files"));
    } else if addresses[BEFORE] == addresses[AFTER] {
        return Ok(());
    } else if addresses.iter().flatten().any(SymbolicAddress::is_an_offset) {
        return Err(Difference::inconclusive(
            positions,
            "this value depends on the code layout, which changed",
        ));
    } else {
        format!("address mismatch in `{}`", before.instruction.opcode.name())
    };
    Err(Difference::mismatch(positions, message))
}

pub(super) fn describe_opcode_mismatch(pair: [&Instruction; 2]) -> String {
    let [expected, found] = pair.map(|instruction| instruction.opcode.name());
    format!("opcode mismatch: expected `{expected}`, found `{found}`")
}

/// A local branch may test for the opposite, as its outcomes are paired by their condition.
fn have_same_operation(pair: [Operation; 2], is_local: bool) -> bool {
    let [before, after] = pair.map(|operation| operation.instruction.opcode);
    before.operation() == after.operation()
        || is_local
            && before
                .branch_test()
                .zip(after.branch_test())
                .is_some_and(|(old, new)| old.tested == new.tested)
}

fn is_widened(before: &Instruction, after: &Instruction) -> bool {
    let is_store = before.memory().is_some_and(|memory| {
        matches!(memory.kind, MemoryKind::Store | MemoryKind::CopyFromLds) && memory.writes != Spaces::LDS
    });
    let mut widened = *before;
    is_store
        && before.scope() == Scope::ComputeUnit
        && widened.set_scope(Scope::ShaderEngine)
        && widened.operation_modifiers() == after.operation_modifiers()
}

fn operands_agree(pair: [Operation; 2], index: usize) -> bool {
    match pair.map(|operation| operation.instruction.operands[index]) {
        [Operand::Reg(before), Operand::Reg(after)] => {
            // A lane reads a scalar as it reads its own copy of it, but wide operands have exceptions.
            let is_vector = |register: Reg| register.units().first.is_vector();
            is_vector(before) == is_vector(after)
                || before.count() == 1
                    && pair[BEFORE].instruction.is(Traits::VALU)
                    && !pair[BEFORE].instruction.is(Traits::CROSS_LANE)
                    && !pair[BEFORE].instruction.opcode.operands()[index].mode.writes()
        }
        [before, after] => match pair.map(|operation| operation.get_constant(index)) {
            [None, None] => before == after,
            [before, after] => before == after,
        },
    }
}

/// All of an access but the name of an explicit register.
fn erase_register(access: &Access) -> Access {
    let first = if access.role == Role::Implicit { access.units.first } else { Unit(0) };
    Access { units: Units { first, ..access.units }, ..*access }
}

/// Whether each segment has identical instructions in both functions, waits, nops, hints and unconditional jumps aside.
pub(super) fn are_segments_identical(product: &Product, options: &ProofOptions) -> bool {
    product.segments.iter().all(|segment| {
        let [before, mut after] = BOTH.map(|side| product.iter_operations(segment, side));
        let mut before = before.map(|before| Some([before, after.next()?]));
        before.all(|pair| pair.is_some_and(|pair| are_identical(product.sides, pair, options)))
            && after.next().is_none()
    })
}

/// Whether the functions are identical, including their layout.
pub(super) fn are_functions_identical(sides: &[FunctionView; 2], options: &ProofOptions) -> bool {
    let layouts = BOTH.map(|side| {
        let function = sides[side].function;
        function.block_ids().map(move |id| {
            let block = function.block(id);
            let successors = sides[side].prepared.flow.successors(id);
            (block.range(), block.alignment, block.data_before, successors)
        })
    });
    let [before, after] = layouts;
    before.eq(after)
        && (0..sides[BEFORE].code.len()).all(|position| are_identical(sides, [position; 2], options))
}

#[inline]
fn are_identical(sides: &[FunctionView; 2], positions: [usize; 2], options: &ProofOptions) -> bool {
    let pair = BOTH.map(|side| Operation::new(&sides[side], positions[side]));
    let [before, after] = pair.map(|operation| operation.instruction);
    before.opcode == after.opcode
        && before.operands == after.operands
        && compare(pair, options).is_ok()
        && before.modifier_bits() == after.modifier_bits()
}

impl<'a> Operation<'a> {
    pub(super) fn accesses_any(&self, units: &FxHashSet<Unit>) -> bool {
        !units.is_empty()
            && self.accesses.iter().flat_map(|access| access.units.iter()).any(|unit| units.contains(&unit))
    }

    #[inline]
    pub(super) fn new(side: &'a FunctionView<'a>, position: usize) -> Operation<'a> {
        Operation {
            side,
            instruction: &side.code[position],
            accesses: &side.prepared.accesses[position],
            position,
        }
    }

    #[inline]
    fn depends_on_layout(&self) -> bool {
        self.instruction.is(Traits::GET_PC) || self.side.function.reference(self.instruction).is_some()
    }

    fn resolve_address(&self) -> Option<SymbolicAddress<'a>> {
        self.side.addresses.resolve_address(self.position)
    }

    /// The bits of a constant operand, without those that only select VGPR MSBs.
    #[inline]
    fn get_constant(&self, index: usize) -> Option<u64> {
        let instruction = self.instruction;
        if !matches!(instruction.operands[index], Operand::Inline(_) | Operand::Literal | Operand::Literal64)
        {
            return None;
        }
        let bits = instruction.constant(index)?;
        let arch = self.side.function.target.arch;
        if instruction.writes_field(HwField::Mode, arch)
            && let (Some(hwreg), Some(banks)) = (instruction.hwreg(), HwField::VgprBanks.location(arch))
            && (hwreg.offset() == 0 || hwreg.size() <= banks.offset())
        {
            return Some(bits & !(((1 << banks.size()) - 1) << banks.offset()));
        }
        Some(bits)
    }

    /// A hash of what [`compare`] compares.
    #[inline]
    pub(super) fn get_hash(&self) -> u32 {
        let mut hash = u32::from(self.instruction.opcode.operation());
        if self.instruction.memory().is_some() {
            let dwords = self.instruction.modifier_bits();
            hash = dwords.into_iter().fold(hash, |hash, dword| mix_hash(hash) ^ dword);
        }
        for index in 0..self.instruction.opcode.operands().len() {
            let immediate = match self.instruction.operands[index] {
                Operand::Immediate(bits) if self.instruction.opcode.control() == Control::Continue => {
                    Some(bits.into())
                }
                _ => None,
            };
            if let Some(bits) = self.get_constant(index).or(immediate) {
                hash = mix_hash(hash) ^ bits as u32;
            }
        }
        mix_hash(hash)
    }
}

#[inline]
pub(super) fn mix_hash(dword: u32) -> u32 {
    let product = u64::from(dword ^ 0x5bd1_e995).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product >> 32) as u32 ^ product as u32
}
