"""`toStinkyTofuModule`, and the kernels that go through it."""

from typing import Any

import pytest

import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa import instruction as isa
from wavesmith.rocisa import intrinsics
from wavesmith.rocisa.base import Item
from wavesmith.rocisa.buffer import Buffer
from wavesmith.rocisa.code import Module, SignatureBase
from wavesmith.rocisa.container import MemTokenData, MUBUFModifiers, sgpr, vgpr, virtualSgpr, virtualVgpr
from wavesmith.rocisa.enum import CacheScope, SignatureValueKind

ISAS = [(9, 4, 2), (9, 5, 0), (12, 0, 1), (12, 5, 0)]


def module_of(*items: Item) -> Module:
    module = Module("body")
    module.addItems(items)
    return module


def optimized(module: object, arch: Any = (12, 5, 0), signature: object = None, **options: object) -> str:
    kernel = rocisa.toStinkyTofuModule(module, arch, "kernel", signature=signature, options=options)
    kernel.runOptimizationPipeline()
    return kernel.emitAssembly()


def code(text: str) -> list[str]:
    lines = (" ".join(line.split("//")[0].split()) for line in text.splitlines())
    return [line for line in lines if line.startswith(("v_", "s_", "ds_", "buffer_", "global_", "tensor_"))]


def mnemonics(text: str) -> list[str]:
    return [line.split()[0] for line in code(text) if not line.startswith("s_delay_alu")]


def tensile_signature() -> SignatureBase:
    signature = SignatureBase("kernel", 1, "4", 0, (1, 1, 0), 0, 64, preloadKernArgs=False)
    signature.addArg("data", SignatureValueKind.SIG_GLOBALBUFFER, "f32", "generic")
    signature.addArg("n", SignatureValueKind.SIG_VALUE, "u32")
    return signature


@pytest.mark.parametrize("level", range(4))
def test_a_scoped_copy_keeps_its_scopes_and_gets_its_wait(level: int) -> None:
    device = MUBUFModifiers(offen=True, scope=CacheScope.SCOPE_DEV)
    module = module_of(
        isa.BufferLoadB32(dst=vgpr(13), vaddr=vgpr(33), saddr=sgpr(64, 4), soffset=sgpr(47), mubuf=device),
        isa.BufferStoreB32(src=vgpr(13), vaddr=vgpr(32), saddr=sgpr(60, 4), soffset=0, mubuf=device),
    )
    text = optimized(module, signature=tensile_signature(), OptLevel=level)
    assert code(text) == [
        "buffer_load_b32 v13, v33, s[64:67], s47 offen offset:0 scope:SCOPE_DEV",
        "s_wait_loadcnt 0x0",
        "buffer_store_b32 v13, v32, s[60:63], null offen offset:0 scope:SCOPE_DEV",
    ]
    assert ".amdhsa_next_free_vgpr 34" in text


def test_level_0_keeps_the_order_and_the_waits() -> None:
    module = module_of(isa.VMovB32(vgpr(300), 0), isa.SWaitXCnt(5), isa.DSLoadB32(vgpr(1), vgpr(2)))
    assert [name for name in mnemonics(optimized(module)) if name != "s_set_vgpr_msb"] == [
        "v_mov_b32",
        "s_wait_xcnt",
        "ds_load_b32",
    ]
    assert "s_set_vgpr_msb" in optimized(module)


def two_chains() -> list[Module]:
    def chain(register: int) -> Module:
        return module_of(isa.DSLoadB32(vgpr(register), vgpr(0)), isa.VNotB32(vgpr(register), vgpr(register)))

    return [chain(1), chain(2)]


def loads_come_first(*items: Item) -> bool:
    order = [
        name for name in mnemonics(optimized(module_of(*items), OptLevel=3)) if name.startswith(("ds", "v"))
    ]
    return order[:2] == ["ds_load_b32"] * 2


def test_fences_and_no_opt_modules_stop_the_scheduler() -> None:
    first, second = two_chains()
    assert loads_come_first(first, second)
    assert not loads_come_first(first, isa.SSchedulingFence(), second)
    second.setNoOpt(True)
    assert not loads_come_first(first, second)


class ForeignInstruction:
    def __init__(self, text: str, token: int) -> None:
        self.text, self.token = text, MemTokenData([token])

    def getMemToken(self) -> MemTokenData:
        return self.token

    def __str__(self) -> str:
        return f"{self.text} // a comment\n"


class ForeignModule:
    def __init__(self, *items: object) -> None:
        self.list = items

    def items(self) -> tuple[object, ...]:
        return self.list


class Macro(ForeignModule):
    def __str__(self) -> str:
        return f".macro READ\n{self.list[0]}.endm\n"


@pytest.mark.parametrize(("token", "waits"), [(0, True), (1, False)])
def test_a_module_from_elsewhere_keeps_its_macros_and_tokens(token: int, waits: bool) -> None:
    fill = ForeignInstruction("tensor_load_to_lds s[0:3], s[4:11]", 0)
    module = ForeignModule(
        Macro("s_nop 0\n"), ForeignModule(fill), ForeignInstruction("ds_load_b32 v0, v1", token)
    )
    text = optimized(module)
    assert ".macro READ" in text
    assert ("s_wait_tensorcnt" in text) == waits


def test_errors_name_the_module_and_the_line() -> None:
    with pytest.raises(wavesmith.Error, match=r"kernel:2:.*error"):
        optimized(module_of(isa.SNop(0), isa.VMovB32(vgpr("Undefined"), 0)))


def test_options() -> None:
    module = module_of(isa.VMovB32(vgpr(0), 0), isa.DSStoreB32(vgpr(0), vgpr(0)), isa.SEndpgm())
    assert "s_wait_alu" not in optimized(module, OptLevel=3, TileA0=16, NumGRA=4)
    assert "s_wait_alu" in optimized(module, signature=tensile_signature(), OptLevel=3, EnableESM2=True)
    with pytest.warns(UserWarning, match="OptLevl"):
        optimized(module, OptLevl=3)
    with pytest.raises(ValueError, match="TDMLoadWaveSync"):
        optimized(module, TDMLoadWaveSync=True)
    with pytest.raises(ValueError, match="gfx90a"):
        optimized(module, (9, 0, 10))


def test_cluster_barriers_are_added_on_request() -> None:
    module = module_of(isa.TensorLoadToLds(sgpr(0, 4), sgpr(4, 8)), isa.SEndpgm())
    assert "s_barrier_signal -3" in code(optimized(module, ClusterBarrier=True))


@pytest.mark.parametrize("arch", ISAS)
def test_one_kernel_with_virtual_registers_serves_every_target(arch: tuple[int, int, int]) -> None:
    base, length, value, old = (
        virtualSgpr("base", 2),
        virtualSgpr("n"),
        virtualVgpr("value", 2),
        virtualVgpr("old"),
    )
    matrix = Buffer(base, "f32", (4, length))
    module = module_of(
        isa.SLoadB64(base, sgpr(0, 2), 0),
        isa.SLoadB32(length, sgpr(0, 2), 8),
        matrix.load(value, 1, vgpr(0), count=2),
        intrinsics.SigmoidF32(value[0], value[0]),
        intrinsics.ClampedReluF32(value[1], value[1], 0.25, 6.0),
        matrix.store(value, 2, vgpr(0), count=2),
        Buffer(base, "u32").atomic("add", vgpr(0), dst=old),
        matrix.store(old, 3, vgpr(0)),
        isa.SEndpgm(),
    )
    kernel = rocisa.toStinkyTofuModule(module, arch, "kernel", tensile_signature(), {"OptLevel": 2})
    built = kernel.emitAssembly()
    kernel.runOptimizationPipeline()
    text = kernel.emitAssembly()
    assert "%" in built
    assert not any("%" in line for line in code(text))
    assert wavesmith.check(text) == []
    assert wavesmith.verify(built, text)


def test_a_buffer_of_rank_0_is_one_element() -> None:
    lines = code(rocisa.toStinkyTofuModule(Buffer(sgpr(2, 2), "f32").load(vgpr(7)), "gfx942").emitAssembly())
    assert [line.split(", ")[-1] for line in lines[-3:-1]] == ["4", "0x27000"]
    assert lines[-1].startswith("buffer_load_dword v[7], off,")


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        (Buffer(sgpr(2, 2), "f32", [8, 8]).load(vgpr(0), 1), "rank 2"),
        (Buffer(sgpr(2, 2), "f64").load(vgpr(0)), "2 consecutive VGPRs"),
        (Buffer(vgpr(2, 2), "f32").load(vgpr(0)), "SGPRs"),
        (Buffer(sgpr(2, 2), "f32").atomic("xor", vgpr(0)), "xor"),
    ],
)
def test_impossible_accesses(access: Item, cause: str) -> None:
    with pytest.raises(wavesmith.Error, match=cause):
        str(access)


def test_intrinsics() -> None:
    exponential = intrinsics.Intrinsic("ExpF32", dest=vgpr(0), src=vgpr(1), temp=vgpr(2))
    assert code(str(exponential)) == ["v_mul_f32 v0, 1.4426950408889634, v1", "v_exp_f32 v0, v0"]
    assert code(optimized(intrinsics.ReluF16(vgpr(0), vgpr(1)), "gfx942")) == ["v_max_f16 v0, 0, v1"]
    with pytest.raises(ValueError, match="overwritten"):
        intrinsics.ClampF32(vgpr(0), vgpr(1), 0, vgpr(0))
