"""Print the benchmark's tables for the Python calls and the builder.

Each argument is `arch:instructions:seconds of llvm-mc:seconds of llvm-objdump:path of the listing`.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa.code import Module
from wavesmith.rocisa.container import DSModifiers, sgpr, vgpr
from wavesmith.rocisa.enum import InstType
from wavesmith.rocisa.instruction import DSLoadB128, MFMAInstruction, SAddU32, VAddF32, VMovB32

INSTRUCTIONS = 100_000


def seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, "gc.enable()", number=1, repeat=3))


def build() -> Module:
    """Every operand is made anew, as generators do."""
    module = Module("bench")
    half, single = InstType.INST_F16, InstType.INST_F32
    for index in range(INSTRUCTIONS // 5):
        at = index % 8 * 8
        module.add(
            DSLoadB128(dst=vgpr(at, 4), src=vgpr(200), ds=DSModifiers(offset=16 * at), comment="fragment")
        )
        module.add(
            MFMAInstruction(half, single, [16, 16, 32, 1], False, vgpr(64 + at, 8), vgpr(at, 8), vgpr(8, 8))
        )
        module.add(VAddF32(dst=vgpr(128 + at), src0=vgpr(at), src1=vgpr(129)))
        module.add(VMovB32(vgpr(201), 0))
        module.add(SAddU32(dst=sgpr(4), src0=sgpr(4), src1=16))
    return module


def print_calls(samples: list[str]) -> None:
    names = ["assemble", "disassemble", "check", "optimize", "verify", "report"]
    print("Python calls, times as fast as `llvm-mc`, or for `disassemble` as `llvm-objdump -d`:\n")
    print(f"| Target | Instructions | `{'` | `'.join(names)}` |\n|---|--:|{'--:|' * len(names)}")
    for sample in samples:
        arch, size, assembler, disassembler, path = sample.split(":", 4)
        text = Path(path).read_text()
        calls: list[tuple[str, Callable[[], object]]] = [
            (assembler, partial(wavesmith.assemble, text)),
            (disassembler, partial(wavesmith.disassemble, wavesmith.assemble(text))),
            (assembler, partial(wavesmith.check, text)),
            (assembler, partial(wavesmith.optimize, text, threads=1)),
            (assembler, partial(wavesmith.verify, text, wavesmith.optimize(text))),
            (assembler, partial(wavesmith.report, text)),
        ]
        ratios = (f"{float(reference) / seconds(call):.1f}" for reference, call in calls)
        print(f"| {arch} | {int(size):,} | {' | '.join(ratios)} |")


def print_builder() -> None:
    print("\n| The builder | Instructions a second |\n|---|--:|")
    stages: dict[str, Callable[[], object]] = {
        "Built": build,
        "Built and printed": lambda: str(build()),
        "Built, printed and read by `toStinkyTofuModule`": lambda: rocisa.toStinkyTofuModule(
            build(), (12, 5, 0)
        ),
    }
    for stage, work in stages.items():
        print(f"| {stage} | {round(INSTRUCTIONS / seconds(work), -4):,.0f} |")


if __name__ == "__main__":
    print_calls(sys.argv[1:])
    print_builder()
