//! The spacing rules of gfx1201 and gfx1250.

use super::pattern::Distance::{Fixed, Of};
use super::pattern::{EXEC, Hazard, Registers, Side, Table, UNKNOWN_CONSUMER, VECTOR, WRITTEN_OUT, any};
use super::{Measure, SpacingRule};
use crate::{
    Access, Counter, HwField, Instruction, Modifier, Operand, Role, SpecialSource, SyncKind, Target, Traits,
    Wait,
};

pub(crate) static GFX1201: Table = Table::new(&[
    WMMA_INPUT.between(MATRIX.writing(VECTOR), MATRIX.reading(FACTORS), Fixed(1)),
    CMPX_PERMLANE,
    slots("lds-direct-count", "has too high a wait_va_vdst for an earlier VALU use of its result")
        .between(
            any(&[Traits::VALU]).touching(VECTOR),
            any(&[Traits::EMBEDDED_WAIT]).except(Traits::VALU).writing(VECTOR),
            Fixed(MAX_VA_VDST),
        )
        .with_credit(|load| MAX_VA_VDST - load.modifier(Modifier::WaitVaVdst).unwrap_or(0) as u8),
    Hazard {
        name: "dealloc-vgprs",
        summary: "gives up the VGPRs with no s_nop before it",
        measure: Measure::WaitStates,
    }
    .between(ISSUED.only(is_no_nop), any(&[Traits::MESSAGE]).only(releases_vgprs), Fixed(1)),
]);

pub(crate) static GFX1250: Table = Table::new(&[
    slots("wmma-result", "uses a WMMA result while the WMMA is still running").between(
        XDL.writing(VECTOR),
        COEXECUTING.touching(VECTOR),
        Of(coexecution_slots),
    ),
    slots("wmma-source", "overwrites an input of a WMMA that is still running").between(
        XDL.reading(VECTOR.only_as(&[Role::Src0, Role::Src1, Role::Src2, Role::SparseIndex])),
        COEXECUTING.writing(VECTOR),
        Of(coexecution_slots),
    ),
    WMMA_INPUT.between(
        XDL.writing(VECTOR),
        XDL.reading(FACTORS),
        Of(|wmma, target| coexecution_slots(wmma, target) + 1),
    ),
    WMMA_INPUT.between(MATRIX.writing(VECTOR), MATRIX.reading(FACTORS), Fixed(1)),
    slots("trans-result", "reads a transcendental result too soon").between(
        TRANS.writing(WRITTEN_OUT),
        NOT_TRANS.reading(WRITTEN_OUT),
        Fixed(1),
    ),
    slots("trans-source", "overwrites the source of a transcendental instruction too soon").between(
        TRANS.reading(WRITTEN_OUT),
        NOT_TRANS.writing(WRITTEN_OUT),
        Fixed(1),
    ),
    // AMD's StinkyTofu pads this, and LLVM does not.
    slots("trans-trans", "reads a transcendental result with no VALU instruction in between")
        .between(TRANS.writing(WRITTEN_OUT), TRANS.reading(WRITTEN_OUT), Fixed(1))
        .into_precaution(),
    slots("matrix-unknown-consumer", "may lead to a use of the registers of a WMMA that is still running")
        .between(XDL, UNKNOWN_CONSUMER, Of(coexecution_slots))
        .into_precaution(),
    slots("trans-unknown-consumer", "may use the registers of a transcendental instruction too soon")
        .between(TRANS, UNKNOWN_CONSUMER, Fixed(1))
        .into_precaution(),
    CMPX_PERMLANE,
    SCRATCH_BASE.between(
        SCALAR_WRITER.writing(Registers::of(102..103)),
        ALU.only(reads_scratch_base::<0>),
        Fixed(10),
    ),
    SCRATCH_BASE.between(
        SCALAR_WRITER.writing(Registers::of(103..104)),
        ALU.only(reads_scratch_base::<1>),
        Fixed(10),
    ),
    Hazard {
        name: "setreg-banks",
        summary: "would be dropped by the hardware right after s_setreg of MODE",
        measure: Measure::WaitStates,
    }
    .between(
        any(&[Traits::SET_HWREG]).only(writes_mode),
        any(&[Traits::SALU]).only(sets_banks),
        Fixed(1),
    ),
]);

const MAX_VA_VDST: u8 = 15;
const MATRIX: Side = any(&[Traits::MATRIX]);
const XDL: Side = any(&[Traits::XDL]);
const COEXECUTING: Side = any(&[Traits::VALU]).except(Traits::MATRIX);
const TRANS: Side = any(&[Traits::TRANS]).except(Traits::MATRIX);
const NOT_TRANS: Side = any(&[Traits::VALU]).except(Traits::TRANS);
const ALU: Side = any(&[Traits::SALU, Traits::VALU]);
const ISSUED: Side = any(&[Traits::SALU, Traits::VALU, Traits::SMEM, Traits::VMEM, Traits::DS]);
const SCALAR_WRITER: Side = any(&[Traits::SALU, Traits::VALU, Traits::SMEM]);
const FACTORS: Registers = VECTOR.only_as(&[Role::Src0, Role::Src1, Role::SparseIndex]);

const WMMA_INPUT: Hazard = slots("wmma-input", "multiplies the result of a WMMA that is still running");

const CMPX_PERMLANE: SpacingRule = Hazard {
    name: "cmpx-permlane",
    summary: "permutes lanes too soon after a compare wrote EXEC",
    measure: Measure::RealValu,
}
.between(any(&[Traits::VALU]).writing(EXEC), any(&[Traits::PERMLANE, Traits::PERMLANE_SWAP]), Fixed(1));

const SCRATCH_BASE: Hazard = Hazard {
    name: "scratch-base",
    summary: "reads the flat scratch base, which a recent write to s102 or s103 would be forwarded into",
    measure: Measure::ScalarWrites { cure: Wait::on(Counter::SaSdst, 0).and(Counter::VaSdst, 0) },
};

const fn slots(name: &'static str, summary: &'static str) -> Hazard {
    Hazard { name, summary, measure: Measure::ValuSlots }
}

/// Half the instruction's cycles; a sparse one needs half as many again.
fn coexecution_slots(wmma: &Instruction, _: Target) -> u8 {
    let dense = if wmma.timing().latency >= 16 { 8 } else { 4 };
    if wmma.is(Traits::SPARSE) { dense / 2 } else { dense }
}

/// Whether the instruction reads the low (0) or high (1) word of the flat scratch base.
fn reads_scratch_base<const WORD: u8>(instruction: &Instruction, _: &[Access]) -> bool {
    const FLAT_SCRATCH_LO: u8 = 20;
    instruction.operands.iter().any(|operand| match *operand {
        Operand::Special(SpecialSource::FLAT_SCRATCH_BASE_HI) => WORD == 1,
        // As a 64-bit source, the low word names both.
        Operand::Special(SpecialSource::FLAT_SCRATCH_BASE_LO) => {
            WORD == 0 || instruction.opcode.name().contains("64")
        }
        Operand::HwReg(hwreg) => instruction.is(Traits::GET_HWREG) && hwreg.id() == FLAT_SCRATCH_LO + WORD,
        _ => false,
    })
}

fn writes_mode(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.writes_field(HwField::Mode, instruction.opcode.arch())
}

fn sets_banks(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.opcode.sync_kind() == Some(SyncKind::SetBanks)
}

fn is_no_nop(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.opcode.sync_kind() != Some(SyncKind::ScalarNop)
}

fn releases_vgprs(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.releases_vgprs(Target::new(instruction.opcode.arch()))
}
