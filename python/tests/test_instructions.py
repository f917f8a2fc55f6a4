"""Instruction classes: their names, their operands and their text on each target."""

import inspect
from collections.abc import Callable

import pytest

import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa import instruction as isa
from wavesmith.rocisa.base import Item
from wavesmith.rocisa.container import (
    EXEC,
    VCC,
    DPPModifiers,
    DSModifiers,
    FLATModifiers,
    GLOBALModifiers,
    HWRegContainer,
    MUBUFModifiers,
    SDWAModifiers,
    SMEMModifiers,
    VOP3PModifiers,
    accvgpr,
    mgpr,
    sgpr,
    vgpr,
)
from wavesmith.rocisa.enum import CacheScope, InstType, NonVolatile, SelectBit, TemporalHint

v0, v1, v2, v3 = vgpr(0, 4)
pair, base, descriptor = vgpr(4, 2), sgpr(2, 2), sgpr(4, 4)
DEVICE = CacheScope.SCOPE_DEV
F16, F32 = InstType.INST_F16, InstType.INST_F32


def written(item: Item, arch: str) -> str:
    """Its text, which the reader has accepted, with `; ` between lines."""
    return "; ".join(rocisa.toStinkyTofuModule(item, arch).emitAssembly().splitlines())


def buffer_load(**modifiers: object) -> Item:
    return isa.BufferLoadB32(v0, v1, descriptor, 0, MUBUFModifiers(**modifiers))  # type: ignore[arg-type]


ON_TWO_GENERATIONS = [
    (isa.VAddU32(v0, 1, v1), "v_add_nc_u32 v0, 1, v1", "v_add_u32 v0, 1, v1"),
    (isa.SAddCU32(sgpr(0), sgpr(1), 0), "s_add_co_ci_u32 s0, s1, 0", "s_addc_u32 s0, s1, 0"),
    (
        isa.VAddCCOU32(v0, VCC(), v1, v2, VCC()),
        "v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo",
        "v_addc_co_u32 v0, vcc, v1, v2, vcc",
    ),
    (isa.VCndMaskB32(v0, v1, v2), "v_cndmask_b32 v0, v1, v2, vcc_lo", "v_cndmask_b32 v0, v1, v2, vcc"),
    (isa.VCmpXEqU32(EXEC(), v0, v1), "v_cmpx_eq_u32 v0, v1", "v_cmpx_eq_u32 exec, v0, v1"),
    (
        isa.VCmpXEqU32(VCC(), v0, v1),
        "v_cmp_eq_u32 vcc_lo, v0, v1; s_mov_b32 exec_lo, vcc_lo",
        "v_cmpx_eq_u32 vcc, v0, v1",
    ),
    (isa.SSetMask(EXEC(), -1), "s_mov_b32 exec_lo, -1", "s_mov_b64 exec, -1"),
    (isa.SCmpKEQU32(sgpr(0), 7), "s_cmp_eq_u32 s0, 7", "s_cmpk_eq_u32 s0, 7"),
    (isa.SBarrier(), "s_barrier_signal -1; s_barrier_wait -1", "s_barrier"),
    (
        isa.SWaitCnt(vlcnt=2, vscnt=0, kmcnt=0),
        "s_wait_loadcnt 2; s_wait_storecnt 0; s_wait_kmcnt 0",
        "s_waitcnt vmcnt(0) lgkmcnt(0)",
    ),
    (isa.SWaitCnt(lgkmcnt=1), "s_wait_dscnt 1; s_wait_kmcnt 1", "s_waitcnt lgkmcnt(1)"),
    (isa.SWaitCnt(), "", ""),
    (
        isa.SLoadB64(base, base, 8, SMEMModifiers(offset=4)),
        "s_load_b64 s[2:3], s[2:3], (8)+4",
        "s_load_dwordx2 s[2:3], s[2:3], (8)+4",
    ),
    (isa.DSLoadD16HIU16(v0, v1), "ds_load_u16_d16_hi v0, v1", "ds_read_u16_d16_hi v0, v1"),
    (
        isa.DSStoreB64(dstAddr=v0, src=pair, ds=DSModifiers(offset=8)),
        "ds_store_b64 v0, v[4:5] offset:8",
        "ds_write_b64 v0, v[4:5] offset:8",
    ),
    (
        isa.DSStore2B32(v0, v1, v2, DSModifiers(offset1=3)),
        "ds_store_2addr_b32 v0, v1, v2 offset0:0 offset1:3",
        "ds_write2_b32 v0, v1, v2 offset0:0 offset1:3",
    ),
    (isa.GlobalStoreB32(pair, v0), "global_store_b32 v[4:5], v0, off", "global_store_dword v[4:5], v0, off"),
    (
        isa.GlobalAtomicAddU32(v1, v2, base, dst=v0),
        "global_atomic_add_u32 v0, v1, v2, s[2:3] th:TH_ATOMIC_RETURN",
        "global_atomic_add v0, v1, v2, s[2:3] sc0",
    ),
    (
        isa.FlatAtomicAddU32(pair, v0, FLATModifiers(scope=DEVICE)),
        "flat_atomic_add_u32 v[4:5], v0 scope:SCOPE_DEV",
        "flat_atomic_add v[4:5], v0",
    ),
    (
        isa.GlobalLoadB32(v0, v1, base, GLOBALModifiers(-4, th=TemporalHint.TH_NT)),
        "global_load_b32 v0, v1, s[2:3] offset:-4 th:TH_LOAD_NT",
        "global_load_dword v0, v1, s[2:3] offset:-4 nt",
    ),
    (isa.GlobalWb(scope=DEVICE), "global_wb scope:SCOPE_DEV", "buffer_wbl2 sc1"),
    (
        buffer_load(scope=DEVICE),
        "buffer_load_b32 v0, v1, s[4:7], null offen offset:0 scope:SCOPE_DEV",
        "buffer_load_dword v0, v1, s[4:7], 0 offen offset:0 sc1",
    ),
    (
        buffer_load(idxen=True, nt=True),
        "buffer_load_b32 v0, v1, s[4:7], null idxen th:TH_LOAD_NT",
        "buffer_load_dword v0, v1, s[4:7], 0 idxen nt",
    ),
    (
        isa.BufferStoreB32(v0, vgpr("off", isOff=True), descriptor, sgpr(1), MUBUFModifiers(offset12=4)),
        "buffer_store_b32 v0, off, s[4:7], s1 offset:4",
        "buffer_store_dword v0, off, s[4:7], s1 offset:4",
    ),
    (
        isa.BufferAtomicCmpswapB32(pair, v0, descriptor, 0, MUBUFModifiers(glc=True)),
        "buffer_atomic_cmpswap_b32 v[4:5], v0, s[4:7], null offen offset:0 th:TH_ATOMIC_RETURN",
        "buffer_atomic_cmpswap v[4:5], v0, s[4:7], 0 offen offset:0 sc0",
    ),
]

ON_ONE_TARGET = [
    ("gfx1250", isa.VMovB32(v0, 1.0), "v_mov_b32 v0, 1.0"),
    ("gfx1250", isa.VMovB32(v0, 1e-7), "v_mov_b32 v0, 1e-7"),
    ("gfx1250", isa.SMovB32(mgpr(0), "0x10*2"), "s_mov_b32 m0, 0x10*2"),
    (
        "gfx1250",
        isa.VFmaF32(v0, -v1, -abs(v2), v3, modifiers="clamp"),
        "v_fma_f32 v0, -v1, -abs(v2), v3 clamp",
    ),
    ("gfx1250", isa.VAddF16(v0.hi(), v1.lo(), v2.hi()), "v_add_f16 v0.h, v1.l, v2.h"),
    ("gfx1250", isa.VLShiftLeftB32(dst=v0, shiftHex=2, src=v1), "v_lshlrev_b32 v0, 2, v1"),
    ("gfx1250", isa.SLShiftLeftB32(dst=sgpr(0), shiftHex=2, src=sgpr(1)), "s_lshl_b32 s0, s1, 2"),
    ("gfx1250", isa.VLShiftLeftAddU32(v0, 2, v1, v2), "v_lshl_add_u32 v0, v1, 2, v2"),
    ("gfx1250", isa.VAddLShiftLeftU32(v0, 2, v1, v2), "v_add_lshl_u32 v0, v1, v2, 2"),
    ("gfx1250", isa.VCvtF16toF32(v0, v1), "v_cvt_f32_f16 v0, v1"),
    ("gfx1250", isa.VCvtPkF32toBF16(v0, v1, v2), "v_cvt_pk_bf16_f32 v0, v1, v2"),
    (
        "gfx1250",
        isa.VMulPKF16(v0, v1, v2, vop3=VOP3PModifiers([0, 1], [1, 0])),
        "v_pk_mul_f16 v0, v1, v2 op_sel:[0,1] op_sel_hi:[1,0]",
    ),
    (
        "gfx1250",
        isa.VMovB32(v0, v1, dpp=DPPModifiers(row_shr=1, bound_ctrl=1)),
        "v_mov_b32 v0, v1 row_shr:1 bound_ctrl:1",
    ),
    (
        "gfx1250",
        isa.SSetRegIMM32B32(dst=HWRegContainer(26, [0, 2]), src=2),
        "s_setreg_imm32_b32 hwreg(26,0,2), 2",
    ),
    ("gfx1250", isa.SWaitAlu(va_vdst=0, vm_vsrc=1), "s_wait_alu depctr_va_vdst(0) depctr_vm_vsrc(1)"),
    ("gfx1250", isa.SBarrier(True, True, True), "s_barrier_wait -3"),
    ("gfx1250", isa.VNop(2), "v_nop; v_nop"),
    (
        "gfx1250",
        isa.TensorLoadToLds(sgpr(0, 4), sgpr(4, 8), None, None),
        "tensor_load_to_lds s[0:3], s[4:11]",
    ),
    (
        "gfx1250",
        isa.GlobalLoadAsyncToLdsB32(dstAddr=v0, vaddr=v1, saddr=base),
        "global_load_async_to_lds_b32 v0, v1, s[2:3]",
    ),
    (
        "gfx1250",
        buffer_load(scope=CacheScope.SCOPE_SYS, th=TemporalHint.TH_LU, nv=NonVolatile.NV),
        "buffer_load_b32 v0, v1, s[4:7], null offen offset:0 scope:SCOPE_SYS th:TH_LOAD_BYPASS nv",
    ),
    (
        "gfx1250",
        isa.MFMAInstruction(
            F16, F32, [16, 16, 32, 1], False, vgpr(0, 8), vgpr(8, 8), vgpr(16, 8), reuseA=True
        ),
        "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7] matrix_a_reuse",
    ),
    (
        "gfx1250",
        isa.MFMAInstruction(
            InstType.INST_I8,
            InstType.INST_I32,
            [16, 16, 64, 1],
            False,
            vgpr(0, 8),
            vgpr(8, 8),
            vgpr(16, 8),
            0,
        ),
        "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], 0 neg_lo:[1,1]",
    ),
    (
        "gfx1250",
        isa.MXMFMAInstruction(
            instType=InstType.INST_F4_F8,
            accType=F32,
            variant=[16, 16, 128, 1],
            acc=vgpr(8, 8),
            a=vgpr(16, 8),
            b=vgpr(24, 16),
            mxsa=v0,
            mxsb=v1,
            mxScaleAType=InstType.INST_F8,
            mxScaleBSel=1,
        ),
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[16:23], v[24:39], v[8:15], v0, v1 "
        "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP8 matrix_b_scale:MATRIX_SCALE_ROW1 "
        "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3",
    ),
    (
        "gfx942",
        isa.MFMAInstruction(F16, F32, [4, 4, 4, 16], False, accvgpr(0, 4), pair, pair),
        "v_mfma_f32_4x4x4_16b_f16 acc[0:3], v[4:5], v[4:5], acc[0:3]",
    ),
    (
        "gfx942",
        isa.SMFMAInstruction(F16, F32, [16, 16, 32, 1], False, accvgpr(0, 4), pair, vgpr(8, 4), v0),
        "v_smfmac_f32_16x16x32_f16 acc[0:3], v[4:5], v[8:11], v0",
    ),
    (
        "gfx950",
        isa.MFMAInstruction(
            InstType.INST_BF8_F8, F32, [16, 16, 128, 1], False, accvgpr(0, 4), vgpr(0, 8), vgpr(8, 8)
        ),
        "v_mfma_f32_16x16x128_f8f6f4 acc[0:3], v[0:7], v[8:15], acc[0:3] cbsz:1 blgp:0",
    ),
    ("gfx950", isa.DSLoadB64TrB16(pair, v0), "ds_read_b64_tr_b16 v[4:5], v0"),
    (
        "gfx942",
        isa.VCvtF16toF32(v0, v1, SDWAModifiers(src0_sel=SelectBit.WORD_1)),
        "v_cvt_f32_f16 v0, v1 src0_sel:WORD_1",
    ),
    (
        "gfx942",
        isa.BufferLoadB32(None, v1, descriptor, 0, MUBUFModifiers(lds=True, glc=True, slc=True)),
        "buffer_load_dword v1, s[4:7], 0 offen offset:0 sc0 sc1 lds",
    ),
]

REJECTED = [
    ("gfx942", buffer_load(nv=NonVolatile.NV), "nv"),
    ("gfx1201", buffer_load(nv=NonVolatile.NV), "nv"),
    ("gfx942", buffer_load(th=TemporalHint.TH_HT), "th"),
    ("gfx942", buffer_load(scope=CacheScope.SCOPE_SE), "SCOPE_SE"),
    ("gfx942", buffer_load(dlc=True), "dlc"),
    ("gfx942", buffer_load(offset12=4096), "offset"),
    ("gfx1250", buffer_load(glc=True), "glc"),
    ("gfx1250", buffer_load(slc=True), "slc"),
    ("gfx1250", buffer_load(lds=True), "lds"),
    ("gfx1250", buffer_load(th=TemporalHint.TH_RESERVED), "TH_RESERVED"),
    ("gfx1250", buffer_load(nt=True, th=TemporalHint.TH_HT), "contradict"),
    ("gfx1250", isa.DSLoadB32(v0, v1, DSModifiers(gds=True)), "gds"),
    ("gfx1250", isa.DSLoadB32(v0, v1, DSModifiers(offset0=1)), "offset0"),
    ("gfx1250", isa.DSLoad2B32(pair, v1, DSModifiers(offset=4)), "offset"),
    ("gfx1250", isa.DSLoadB32(v0, v1, MUBUFModifiers(scope=DEVICE)), "SCOPE_DEV"),
    ("gfx1250", isa.VMovB32(v0, v1, MUBUFModifiers(nt=True)), "sdwa"),
    ("gfx1250", isa.VMovB32(v0, v1, SDWAModifiers(src0_sel=SelectBit.WORD_1)), "src0_sel"),
    ("gfx1250", isa.VAddF32(v0, v1, v2, vop3="clamp"), "modifiers="),
    ("gfx1250", isa.VMovB32(v0, None), "src"),
    ("gfx1250", isa.VMovB32(v0, float("inf")), "bits"),
    ("gfx942", isa.SBarrier(separate=True), "separate"),
    ("gfx1201", isa.SBarrier(clusterBarrier=True), "clusters"),
    ("gfx942", isa.TensorLoadToLds(sgpr(0, 4), sgpr(4, 8)), "exists on gfx1250"),
    ("gfx1201", isa.MFMAInstruction(F16, F32, [16, 16, 32, 1], False, v0, v0, v0), "16x16x32"),
    (
        "gfx942",
        isa.MFMAInstruction(F16, F32, [16, 16, 16, 1], False, accvgpr(0, 4), pair, pair, reuseA=True),
        "matrix_a_reuse",
    ),
]


@pytest.mark.parametrize(("item", "on_gfx1250", "on_gfx942"), ON_TWO_GENERATIONS)
def test_one_item_is_written_for_each_target(item: Item, on_gfx1250: str, on_gfx942: str) -> None:
    assert written(item, "gfx1250") == written(item, "gfx1201") == on_gfx1250
    assert written(item, "gfx942") == written(item, "gfx950") == on_gfx942


@pytest.mark.parametrize(("arch", "item", "text"), ON_ONE_TARGET)
def test_operands_and_modifiers(arch: str, item: Item, text: str) -> None:
    assert written(item, arch) == text


@pytest.mark.parametrize(("arch", "item", "cause"), REJECTED)
def test_what_the_target_cannot_express_is_an_error(arch: str, item: Item, cause: str) -> None:
    with pytest.raises(wavesmith.Error) as raised:
        written(item, arch)
    assert cause in raised.value.diagnostics[0].rendered


def test_every_class_can_be_made() -> None:
    names = [name for name in dir(isa) if name[0].isupper() and name not in vars(isa)]
    assert len(names) > 1500
    for name in names:
        assert "comment" in inspect.signature(getattr(isa, name)).parameters


def test_an_unknown_name_is_no_class() -> None:
    assert not hasattr(isa, "VAddF33")
    assert not hasattr(isa, "vaddf32")


@pytest.mark.parametrize("make", [lambda: isa.VAddF32(v0, v1), lambda: isa.VMovB32(v0, source=v1)])
def test_wrong_arguments_fail_at_once(make: Callable[[], Item]) -> None:
    with pytest.raises(TypeError):
        make()


def test_a_comment_may_stand_in_place_of_modifiers() -> None:
    assert str(isa.VAndB32(v0, v1, v2, "mask")) == f"{'v_and_b32 v0, v1, v2':<50} // mask\n"


def test_a_comment_never_becomes_code() -> None:
    text = str(isa.SNop(0, "one\ns_endpgm"))
    assert [line.split("//")[0].strip() for line in text.splitlines()] == ["s_nop 0", ""]


def test_arguments_are_attributes() -> None:
    load = isa.DSLoadB32(v0, v1, DSModifiers())
    load.dst, load.ds.offset = v3, 64
    assert str(load) == "ds_load_b32 v3, v1 offset:64\n"
    assert (load.getParams(), load.srcs) == ([v3, v1], (v1,))
    assert isinstance(load, isa.LocalReadInstruction)


def test_modifiers_print_alone() -> None:
    assert (
        str(MUBUFModifiers(True, 8, isStore=True, th=TemporalHint.TH_WB)) == " offen offset:8 th:TH_STORE_WB"
    )
    assert str(DSModifiers(na=2, offset1=1)) == " offset0:0 offset1:1"
