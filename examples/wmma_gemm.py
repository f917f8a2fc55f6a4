"""Generate a tiled WMMA GEMM for gfx1250 in the plainest order, with virtual registers and no waits.

    python examples/wmma_gemm.py > gemm.s

It computes C = A @ B.T for row-major f16 A[m, k] and B[n, k] and f32 C[m, n]. Each workgroup is one wave and
makes `rows` by `columns` tiles of 16 x 16, so the grid is (m / 16 / rows, n / 16 / columns).
"""

import sys
from itertools import product

import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa import instruction as isa
from wavesmith.rocisa.code import Label, Module, SignatureBase
from wavesmith.rocisa.container import GLOBALModifiers, HWRegContainer, sgpr, vgpr, virtualSgpr, virtualVgpr
from wavesmith.rocisa.enum import SignatureValueKind

TILE, DEPTH = 16, 32  # of one WMMA
HALF, FLOAT, LOAD = 2, 4, 16  # bytes


def gemm(
    n: int = 4096, k: int = 4096, rows: int = 4, columns: int = 4, unroll: int = 2
) -> rocisa.StinkyAsmModule:
    signature = SignatureBase("gemm", sgprWorkGroup=(1, 1, 0), flatWorkGroupSize=32)
    for name, element in [("a", "f16"), ("b", "f16"), ("c", "f32")]:
        signature.addArg(name, SignatureValueKind.SIG_GLOBALBUFFER, element)

    code = Module("gemm")
    code.add(isa.SSetRegIMM32B32(HWRegContainer("HW_REG_WAVE_MODE", [25, 1]), 1, "replay mode"))
    a, b, c = (virtualSgpr(name, 2) for name in "abc")
    for index, pointer in enumerate((a, b, c)):
        code.add(isa.SLoadB64(pointer, sgpr(0, 2), 8 * index))

    # A lane holds half of one row of each tile. The workgroup's ids arrive in trap registers.
    lane_row, half, row, column = (virtualVgpr(name) for name in ("lane_row", "half", "row", "column"))
    first_row, first_column = virtualSgpr("first_row"), virtualSgpr("first_column")
    code.add(isa.VAndB32(lane_row, TILE - 1, vgpr(0)))
    code.add(isa.VLShiftRightB32(half, 4, vgpr(0)))
    code.add(isa.SMulI32(first_row, "ttmp9", TILE * rows))
    code.add(isa.SAndB32(first_column, "ttmp7", 0xFFFF))
    code.add(isa.SMulI32(first_column, first_column, TILE * columns))
    code.add(isa.VAddU32(row, first_row, lane_row))
    code.add(isa.VAddU32(column, first_column, lane_row))
    a_offset, b_offset, c_offset = (virtualVgpr(f"{name}_offset") for name in "abc")
    for offset, line, length in [
        (a_offset, row, k * HALF),
        (b_offset, column, k * HALF),
        (c_offset, row, n * FLOAT),
    ]:
        code.add(isa.VMulLOU32(offset, length, line))
        code.add(isa.VMadU32U24(offset, half, 2 * LOAD, offset))
    code.add(isa.VMadU32U24(c_offset, first_column, FLOAT, c_offset))

    sums = {(i, j): virtualVgpr(f"sum_{i}_{j}", 8) for i, j in product(range(rows), range(columns))}
    for total in sums.values():
        code.addItems(isa.VMovB32(register, 0) for register in total)
    steps = virtualSgpr("steps")
    code.add(isa.SMovB32(steps, k // (DEPTH * unroll)))

    loop = code.add(Label("step"))
    for step in range(unroll):
        left = [virtualVgpr(f"a_{step}_{i}", 8) for i in range(rows)]
        right = [virtualVgpr(f"b_{step}_{j}", 8) for j in range(columns)]
        for (i, j), total in sums.items():
            first_uses = [(left[i], a, a_offset, i)] * (j == 0) + [(right[j], b, b_offset, j)] * (i == 0)
            for (fragment, base, offset, tile), part in product(first_uses, range(2)):
                place = GLOBALModifiers((tile * TILE * k + step * DEPTH) * HALF + part * LOAD)
                code.add(isa.GlobalLoadB128(fragment[4 * part : 4 * part + 4], offset, base, place))
            # With B first, a lane's eight results are neighbours in a row of C.
            code.add(isa.VWmmaF32_16x16x32_F16(total, right[j], left[i], total))
    for pointer in (a, b):
        code.add(isa.SAddU64(pointer, pointer, unroll * DEPTH * HALF))
    code.add(isa.SSubU32(steps, steps, 1))
    code.add(isa.SCmpGtU32(steps, 0))
    code.add(isa.SCBranchSCC1(loop))

    for ((i, j), total), part in product(sums.items(), range(2)):
        place = GLOBALModifiers((i * n + j) * TILE * FLOAT + part * LOAD)
        code.add(isa.GlobalStoreB128(c_offset, total[4 * part : 4 * part + 4], c, place))
    code.add(isa.SEndpgm())
    return rocisa.toStinkyTofuModule(code, (12, 5, 0), "gemm", signature, {"OptLevel": 3})


if __name__ == "__main__":
    kernel = gemm()
    naive = kernel.emitAssembly()
    kernel.runOptimizationPipeline()
    print(kernel.emitAssembly(), end="")
    print(wavesmith.verify(naive, kernel.emitAssembly()), file=sys.stderr)
