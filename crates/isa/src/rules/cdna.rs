//! The wait states of gfx942 and gfx950.

use super::pattern::Distance::{Fixed, Of};
use super::pattern::{
    ALL, EXEC, Hazard, M0, Registers, Relation, SCALAR, Side, Table, UNKNOWN_CONSUMER, VCC, VECTOR,
    WRITTEN_OUT, any,
};
use super::{Measure, SpacingRule, mfma};
use crate::{
    Access, AccessMode, Feature, HwField, Instruction, MemoryKind, Modifier, Operand, Role, SdwaSelect,
    SpecialSource, Target, Tested, Traits, Unit,
};

pub(crate) static GFX942: Table = Table::new(RULES.split_at(RULES.len() - GFX950_ONLY).0);
pub(crate) static GFX950: Table = Table::new(RULES);

/// How many rules at the end of [`RULES`] concern instructions that gfx942 lacks.
const GFX950_ONLY: usize = 2;

const VALU: Side = any(&[Traits::VALU]);
const PLAIN_VALU: Side = VALU.except(Traits::MATRIX);
const VMEM: Side = any(&[Traits::VMEM]);
const SMEM: Side = any(&[Traits::SMEM]);
const MEMORY: Side = any(&[Traits::VMEM, Traits::DS]);
const VECTOR_UNIT: Side = any(&[Traits::VALU, Traits::VMEM, Traits::DS]);
const LANE_ACCESS: Side = any(&[Traits::LANE_SELECT, Traits::READ_FIRST_LANE]);
const DPP: Side = any(&[Traits::DPP]);
const MFMA: Side = any(&[Traits::MATRIX]);
const MFMA_RESULT: Side = MFMA.writing(VECTOR);
const F64_MFMA_RESULT: Side = any(&[Traits::DOUBLE]).only(is_matrix).writing(VECTOR);
/// SGPRs and VCC.
const MASKS: Registers = Registers::of(0..Unit::VCC_HI.0 + 1);
const LANE_MASK: &[Role] = &[Role::Src2, Role::Implicit];
const ACCUMULATOR: &[Role] = &[Role::Src2, Role::Result];

const RULES: &[SpacingRule] = &[
    states("valu-sgpr-vmem", "reads an SGPR too soon after a VALU instruction wrote it").between(
        VALU.writing(SCALAR),
        VMEM.reading(SCALAR),
        Fixed(5),
    ),
    VALU_SGPR.between(VALU.writing(SCALAR), VALU.reading(SCALAR.not_as(LANE_MASK)), Fixed(2)),
    VALU_SGPR.between(
        VALU.writing(SCALAR),
        VALU.only(takes_no_mask).reading(SCALAR.only_as(&[Role::Src2])),
        Fixed(2),
    ),
    states("valu-sgpr-mask", "selects by a lane mask too soon after a VALU instruction wrote it").between(
        VALU.writing(MASKS),
        VALU.only(selects).reading(MASKS.only_as(LANE_MASK)),
        Fixed(2),
    ),
    states("valu-sgpr-carry", "takes a carry too soon for LLVM after a VALU instruction wrote it")
        .between(VALU.writing(MASKS), VALU.only(takes_carry).reading(MASKS.only_as(LANE_MASK)), Fixed(2))
        .disputed(),
    states("valu-exec-lane", "accesses a lane too soon after a VALU instruction wrote EXEC").between(
        VALU.writing(EXEC),
        LANE_ACCESS,
        Fixed(4),
    ),
    states("valu-vgpr-readlane", "reads a lane too soon after a VALU instruction wrote it").between(
        VALU.writing(VECTOR),
        LANE_ACCESS.reading(VECTOR.only_as(&[Role::Src0])),
        Fixed(1),
    ),
    states("valu-sgpr-lane-select", "selects a lane by an SGPR that a VALU instruction just wrote").between(
        VALU.writing(SCALAR),
        any(&[Traits::LANE_SELECT]).reading(SCALAR.only_as(&[Role::Src1])),
        Fixed(4),
    ),
    states("valu-vcc-div-fmas", "reads VCC too soon after a VALU instruction wrote it").between(
        VALU.writing(VCC),
        any(&[Traits::DIV_FMAS]),
        Fixed(4),
    ),
    ZERO_FLAG.between(VALU.writing(VCC), VALU.only(reads_vccz), Fixed(5)),
    ZERO_FLAG.between(VALU.writing(EXEC), VALU.only(reads_execz), Fixed(5)),
    states("trans-result", "reads a transcendental result too soon").between(
        any(&[Traits::TRANS]).writing(VECTOR),
        VALU.except(Traits::TRANS).reading(VECTOR),
        Fixed(1),
    ),
    states("partial-write", "touches a register right after a write to a part of it").between(
        PLAIN_VALU.only(forwards_part).writing(VECTOR),
        VALU.touching(VECTOR),
        Fixed(1),
    ),
    states("wide-store-data", "overwrites the data of a wide store that is still reading it").between(
        VMEM.only(stores_wide_data).reading(VECTOR.only_as(&[Role::Data, Role::Result])),
        VALU.writing(VECTOR),
        Of(wide_store_states),
    ),
    DPP_SOURCE.between(VECTOR_UNIT.writing(VECTOR), DPP.reading(VECTOR.only_as(&[Role::Src0])), Fixed(2)),
    DPP_SOURCE
        .between(VECTOR_UNIT.writing(VECTOR), DPP.reading(VECTOR.not_as(&[Role::Src0])), Fixed(2))
        .disputed(),
    states("dpp-exec", "uses DPP too soon after a VALU instruction wrote EXEC").between(
        VALU.writing(EXEC),
        DPP,
        Fixed(5),
    ),
    states("hwreg-access", "accesses a hardware register too soon after s_setreg")
        .between(any(&[Traits::SET_HWREG]), any(&[Traits::SET_HWREG, Traits::GET_HWREG]), Fixed(2))
        .when(Relation::SameHwReg),
    VSKIP.between(any(&[Traits::SET_VSKIP]), any(&[Traits::GET_HWREG]).only(names_mode), Fixed(2)),
    VSKIP.between(any(&[Traits::SET_HWREG]).only(writes_vskip), VECTOR_UNIT, Fixed(2)),
    Hazard {
        name: "stale-vccz",
        summary: "reads VCCZ, which a write to one half of VCC has left stale",
        measure: Measure::WholeVccWrites,
    }
    .between(HALF_VCC_WRITE, any(&[Traits::SALU, Traits::VALU]).only(depends_on_vccz), Fixed(1)),
    Hazard {
        name: "vccz-unknown-consumer",
        summary: "may lead to a read of VCCZ, which a write to one half of VCC has left stale",
        measure: Measure::WholeVccWrites,
    }
    .between(HALF_VCC_WRITE, any(&[Traits::LONG_JUMP]), Fixed(1))
    .into_precaution(),
    states("salu-m0", "uses M0 right after an SALU instruction wrote it").between(
        any(&[Traits::SALU]).writing(M0),
        any(&[Traits::SALU, Traits::VMEM, Traits::DS]).only(uses_m0_early),
        Fixed(1),
    ),
    soft_clause(Traits::SMEM).between(SMEM.only(loads).reading(WRITTEN_OUT), SMEM.writing(ALL), Of(replay)),
    soft_clause(Traits::SMEM).between(SMEM.only(loads), SMEM.only(cannot_join_clause), Of(replay)),
    soft_clause(Traits::SMEM).between(SMEM.only(overwrites_own_source), SMEM, Of(replay)),
    soft_clause(Traits::VMEM).between(
        VMEM.only(loads).reading(VECTOR.not_as(&[Role::Result])),
        VMEM.writing(VECTOR),
        Of(replay),
    ),
    soft_clause(Traits::VMEM).between(VMEM.only(loads), VMEM.only(cannot_join_clause), Of(replay)),
    soft_clause(Traits::VMEM).between(VMEM.only(overwrites_own_source), VMEM, Of(replay)),
    states("dot-result", "uses the result of a dot product too soon")
        .between(any(&[Traits::DOT]).writing(VECTOR), VECTOR_UNIT.touching(VECTOR), Fixed(3))
        .when(Relation::OverlapOutsideOwnChain),
    states("valu-vgpr-mfma", "reads a register too soon after a VALU instruction wrote it").between(
        PLAIN_VALU.except(Traits::DOT).writing(VECTOR),
        any(&[Traits::MATRIX, Traits::MATRIX_PREFIX]).reading(VECTOR),
        Fixed(2),
    ),
    states("valu-exec-mfma", "starts too soon after a VALU instruction wrote EXEC").between(
        PLAIN_VALU.writing(EXEC),
        MFMA,
        Fixed(4),
    ),
    RESULT.between(MFMA_RESULT, VECTOR_UNIT.except(Traits::MATRIX).touching(VECTOR), Of(mfma::until_written)),
    RESULT.between(MFMA_RESULT, MFMA.reading(VECTOR.not_as(ACCUMULATOR)), Of(mfma::until_valu_read)),
    RESULT.between(F64_MFMA_RESULT, PLAIN_VALU.reading(VECTOR), Of(mfma::until_valu_read)),
    RESULT.between(F64_MFMA_RESULT, MEMORY.reading(VECTOR), Of(mfma::until_f64_memory_read)),
    OVERLAP
        .between(
            MFMA_RESULT,
            MFMA.except(Traits::XDL).reading(VECTOR.only_as(ACCUMULATOR)),
            Of(mfma::until_overlapping_accumulator),
        )
        .when(Relation::OverlapWithoutForwarding),
    OVERLAP
        .between(
            any(&[Traits::XDL]).writing(VECTOR),
            any(&[Traits::XDL]).reading(VECTOR.only_as(ACCUMULATOR)),
            Of(mfma::until_overlapping_xdl_accumulator),
        )
        .when(Relation::OverlapWithoutForwarding),
    OVERLAP
        .between(MFMA_RESULT, MFMA.reading(VECTOR.only_as(ACCUMULATOR)), Of(mfma::until_same_accumulator))
        .when(Relation::SameRegisters),
    states("mfma-source", "overwrites an accumulator that an MFMA is still reading").between(
        any(&[Traits::XDL]).only(accumulates_elsewhere).reading(VECTOR.only_as(&[Role::Src2])),
        VECTOR_UNIT.except(Traits::MATRIX).writing(VECTOR),
        Of(mfma::until_accumulator_read),
    ),
    states("matrix-unknown-consumer", "may lead to a use of an MFMA result before it is written")
        .between(MFMA_RESULT, UNKNOWN_CONSUMER, Of(mfma::until_valu_read))
        .into_precaution(),
    states("unknown-producer", "may read a register that was just written through an index")
        .between(any(&[Traits::OPAQUE]), any(&[Traits::DPP, Traits::MATRIX, Traits::PERMLANE_SWAP]), Fixed(2))
        .into_precaution(),
    states("mfma-fma-f64", "follows an f64 MFMA too closely").between(
        any(&[Traits::DOUBLE]).only(is_matrix),
        any(&[Traits::DOUBLE]).only(is_fma),
        Fixed(2),
    ),
    states("permlane-source", "swaps a VGPR too soon after a VALU instruction wrote it").between(
        VALU.writing(VECTOR),
        any(&[Traits::PERMLANE_SWAP]).reading(VECTOR),
        Fixed(2),
    ),
    states("cmpx-permlane", "permutes lanes too soon after a compare wrote EXEC").between(
        VALU.writing(EXEC),
        any(&[Traits::PERMLANE_SWAP]),
        Fixed(4),
    ),
];

const VALU_SGPR: Hazard =
    states("valu-sgpr-valu", "reads an SGPR too soon after a VALU instruction wrote it");
const HALF_VCC_WRITE: Side = any(&[Traits::SALU, Traits::SMEM, Traits::LANE_SELECT, Traits::READ_FIRST_LANE])
    .only(writes_half_of_vcc)
    .writing(VCC);
/// AMD's CDNA3 manual has this rule, and LLVM does not.
const ZERO_FLAG: Hazard =
    states("valu-zero-flag", "reads VCCZ or EXECZ too soon after a VALU instruction wrote the mask");
/// AMD's CDNA3 manual has this rule too, and LLVM does not.
const VSKIP: Hazard = states("vskip", "depends on VSKIP too soon after it was written");
const DPP_SOURCE: Hazard = states("dpp-source", "uses DPP too soon after one of its VGPRs was written");
const RESULT: Hazard = states("mfma-result", "uses an MFMA result before it is written");
const OVERLAP: Hazard = states("mfma-accumulator", "accumulates into an MFMA result that is not forwarded");

const fn states(name: &'static str, summary: &'static str) -> Hazard {
    Hazard { name, summary, measure: Measure::WaitStates }
}

const fn soft_clause(members: Traits) -> Hazard {
    let summary = "extends a run of memory instructions that could not be replayed after a page fault";
    Hazard { name: "soft-clause", summary, measure: Measure::Outside(members) }
}

fn replay(_: &Instruction, target: Target) -> u8 {
    (target.xnack != Feature::Off).into()
}

fn selects(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.opcode.name().starts_with("v_cndmask")
}

fn takes_carry(instruction: &Instruction, _: &[Access]) -> bool {
    ["v_addc", "v_subb"].iter().any(|prefix| instruction.opcode.name().starts_with(prefix))
}

fn takes_no_mask(instruction: &Instruction, accesses: &[Access]) -> bool {
    !selects(instruction, accesses) && !takes_carry(instruction, accesses)
}

fn reads_vccz(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.operands.contains(&Operand::Special(SpecialSource::VCCZ))
}

fn depends_on_vccz(instruction: &Instruction, accesses: &[Access]) -> bool {
    reads_vccz(instruction, accesses)
        || instruction.opcode.branch_test().is_some_and(|test| test.tested == Tested::Vcc)
}

fn writes_half_of_vcc(_: &Instruction, accesses: &[Access]) -> bool {
    accesses.iter().any(|access| {
        access.mode.writes()
            && access.units.first >= Unit::VCC_LO
            && access.units.first <= Unit::VCC_HI
            && access.units.count == 1
    })
}

fn names_mode(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.reads_field(HwField::Mode, instruction.opcode.arch())
}

fn writes_vskip(instruction: &Instruction, _: &[Access]) -> bool {
    const VSKIP_BIT: u8 = 28;
    instruction.writes_field(HwField::Mode, instruction.opcode.arch())
        && instruction
            .hwreg()
            .is_some_and(|hwreg| (hwreg.offset()..hwreg.offset() + hwreg.size()).contains(&VSKIP_BIT))
}

fn reads_execz(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.operands.contains(&Operand::Special(SpecialSource::EXECZ))
}

fn loads(_: &Instruction, accesses: &[Access]) -> bool {
    accesses.iter().any(|access| access.mode.writes())
}

/// A load into half a register gives the same result when it is repeated.
fn overwrites_own_source(_: &Instruction, accesses: &[Access]) -> bool {
    let mut results = accesses.iter().filter(|access| access.mode.writes());
    results.any(|result| {
        accesses.iter().any(|source| {
            matches!(source.mode, AccessMode::Read | AccessMode::ReadWrite)
                && source.units.overlaps(result.units)
        })
    })
}

fn cannot_join_clause(instruction: &Instruction, accesses: &[Access]) -> bool {
    instruction.memory().is_some_and(|memory| !memory.writes.is_empty())
        || overwrites_own_source(instruction, accesses)
}

/// Whether the result is shifted into place, which the forwarding path does not do.
fn forwards_part(instruction: &Instruction, _: &[Access]) -> bool {
    if instruction.is(Traits::SDWA) {
        return instruction.sdwa_select(Role::Result).is_some_and(|select| select != SdwaSelect::Dword);
    }
    let keeps_rest = instruction.opcode.operands().first().is_some_and(|result| result.mode.reads());
    if keeps_rest && instruction.opcode.modifier_field(Modifier::OpSel).is_some() {
        let name = instruction.opcode.name();
        let selects_byte = name.contains("_sr_") && instruction.modifier(Modifier::OpSel) >= Some(0b100);
        if selects_byte || name.starts_with("v_fma_mix") || name.contains("_pk_fp4_") {
            return true;
        }
    }
    !instruction.has_default_modifiers() && instruction.selects_high_result()
}

fn stores_wide_data(_: &Instruction, accesses: &[Access]) -> bool {
    accesses.iter().any(|access| {
        access.units.count > 2 && (access.role == Role::Data || access.mode == AccessMode::ReadWrite)
    })
}

/// An SGPR offset delays a buffer store's successor by one state.
fn wide_store_states(store: &Instruction, _: Target) -> u8 {
    let is_offset = |operand: &Operand| matches!(operand, Operand::Reg(register) if register.count() == 1 && register.units().first < Unit::SCC);
    if !store.is(Traits::FLAT_ENCODED) && store.operands.iter().any(is_offset) { 1 } else { 2 }
}

fn uses_m0_early(instruction: &Instruction, _: &[Access]) -> bool {
    if instruction.is(Traits::VMEM) {
        return instruction
            .memory()
            .is_some_and(|memory| matches!(memory.kind, MemoryKind::CopyToLds | MemoryKind::CopyFromLds));
    }
    let name = instruction.opcode.name();
    ["s_sendmsg", "s_ttracedata", "s_movrel", "ds_gws"].iter().any(|prefix| name.starts_with(prefix))
        || name.contains("addtid")
}

fn is_matrix(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.is(Traits::MATRIX)
}

fn is_fma(instruction: &Instruction, _: &[Access]) -> bool {
    instruction.opcode.name().starts_with("v_fma")
}

/// An accumulator that is also the result is guarded for longer as that.
fn accumulates_elsewhere(_: &Instruction, accesses: &[Access]) -> bool {
    let units = |role| accesses.iter().find(|access| access.role == role).map(|access| access.units);
    units(Role::Src2) != units(Role::Result)
}
