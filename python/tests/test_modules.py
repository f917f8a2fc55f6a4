"""Registers, modules and the other items."""

import copy
import pickle
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa import instruction as isa
from wavesmith.rocisa.code import Label, Macro, Module, RegSet, TextBlock, ValueEndif, ValueIf, ValueSet
from wavesmith.rocisa.container import VCC, MemTokenData, accvgpr, sgpr, vgpr, virtualAccvgpr, virtualVgpr


def sample() -> Module:
    module = Module("outer")
    module.add(RegSet("v", "vgprSum", 4))
    module.add(ValueSet("Mask", 255, format=1))
    inner = module.add(Module("inner"))
    loop = inner.add(Label("loop", "again"))
    inner.add(isa.DSLoadB64(vgpr("Sum", 2), virtualVgpr("address"))).setMemToken(MemTokenData([1, 2]))
    inner.add(isa.SCBranchSCC1(loop))
    module.addComment0("the */ end")
    return module


SAMPLE = f"""\
.set vgprSum, 4
.set Mask, 0x000000ff
label_loop:  /// again
{"ds_load_b64 v[vgprSum:vgprSum+1], %v_address[0]":<50} // st.token:1,2
s_cbranch_scc1 label_loop
/* the * / end */
"""


def test_a_module_prints_its_items_in_order() -> None:
    assert str(sample()) == SAMPLE


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_is_whole_and_independent(duplicate: Callable[[Module], Module]) -> None:
    original = sample()
    other = duplicate(original)
    assert str(other) == SAMPLE
    load = other.flatitems()[3]
    assert isinstance(load, isa.GeneratedInstruction)
    assert load.parent is other.findNamedItem("inner")
    load.dst.regName.addOffset(2)
    assert "v[vgprSum+2:vgprSum+2+1]" in str(other)
    assert str(original) == SAMPLE


def test_a_copy_of_an_item_leaves_its_parent_behind() -> None:
    module = sample()
    assert copy.deepcopy(module.getItem(2)).parent is None


def test_a_module_and_its_instructions_are_freed_once_unused() -> None:
    module = sample()
    watched = [weakref.ref(item) for item in (module, *module.flatitems())]
    del module
    assert [item() for item in watched] == [None] * 7


def test_editing() -> None:
    module = Module()
    first, last = module.add(isa.SNop(0)), module.add(isa.SEndpgm())
    module.add(isa.SNop(1), pos=1)
    module.replaceItem(first, isa.SNop(2))
    module.removeItem(last)
    assert str(module) == "s_nop 2\ns_nop 1\n"
    assert (sample().count(), sample().countType(isa.BranchInstruction)) == (6, 1)


def test_a_module_refuses_what_is_no_item() -> None:
    with pytest.raises(TypeError, match="TextBlock"):
        Module().add("s_nop 0")  # type: ignore[type-var]


def test_a_module_that_contains_itself_is_an_error() -> None:
    module = Module()
    module.add(module)
    with pytest.raises(RecursionError):
        str(module)


def test_an_unfinished_line_does_not_swallow_the_next_instruction() -> None:
    module = Module()
    module.addItems([TextBlock("// note"), isa.SEndpgm()])
    assert str(module) == "// note\ns_endpgm\n"


def test_macros_and_conditions_reach_the_reader() -> None:
    macro = Macro("CLEAR", ["vgprDst:req", "value"])
    macro.add(isa.VMovB64(vgpr("Dst", 2, isMacro=True), "\\value"))
    module = Module()
    module.addItems([macro, ValueIf(1), isa.MacroInstruction("CLEAR", [6, 0]), ValueEndif()])
    text = rocisa.toStinkyTofuModule(module, "gfx942").emitAssembly()
    assert "v_mov_b64_e32 v[6:7], 0" in wavesmith.optimize(text, "gfx942", 0, canonical=True)


def test_parts_of_registers() -> None:
    assert [str(part) for part in vgpr(4, 4).splitRegContainer()] == ["v[4:5]", "v[6:7]"]
    assert [str(sgpr("Srd", 4)[2:]), str(virtualAccvgpr("c", 8)[-1])] == [
        "s[sgprSrd+2:sgprSrd+2+1]",
        "%a_c[7]",
    ]
    assert str(accvgpr(3, 0.5)) == "acc3"
    assert vgpr("A+1", 2) & vgpr("A+1+1")
    assert not vgpr("A+1", 2) & vgpr("A+3")
    assert len({vgpr(1), vgpr(0, 2)[1], sgpr(1)}) == 2


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: vgpr(0, 4)[4], IndexError),
        (lambda: vgpr(0, 4)[2:6], IndexError),
        (lambda: vgpr(0, 4)[::2], IndexError),
        (lambda: vgpr(-1), ValueError),
        (lambda: vgpr(0, 0), ValueError),
        (lambda: virtualVgpr("a b"), ValueError),
    ],
)
def test_impossible_registers(make: Callable[[], object], error: type[Exception]) -> None:
    with pytest.raises(error):
        make()


def test_each_thread_prints_for_its_own_target() -> None:
    item = isa.VAddCOU32(vgpr(0), VCC(), 1, vgpr(0))

    def print_in_wave64() -> str:
        rocisa.rocIsa.getInstance().init((12, 0, 1), "no assembler", False)
        rocisa.rocIsa.getInstance().setKernel((12, 0, 1), 64)
        return str(item)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(print_in_wave64).result() == "v_add_co_u32 v0, vcc, 1, v0\n"
    assert str(item) == "v_add_co_u32 v0, vcc_lo, 1, v0\n"
