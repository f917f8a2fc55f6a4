"""Optimize several shapes of `wmma_gemm.py` at once, and compare them by the cycle model.

    python examples/sweep.py [joblib | dask]

Nothing here is special to either library: the kernels and the results are ordinary objects that pickle.
"""

import sys

from wmma_gemm import gemm

import wavesmith
from wavesmith.rocisa import StinkyAsmModule

SHAPES = [(1, 2), (2, 2), (2, 4), (4, 4)]


def measure(kernel: StinkyAsmModule) -> wavesmith.FunctionReport:
    kernel.runOptimizationPipeline()
    return wavesmith.report(kernel.emitAssembly()).functions[0]


def with_joblib(kernels: list[StinkyAsmModule]) -> list[wavesmith.FunctionReport]:
    from joblib import Parallel, delayed

    return list(Parallel(n_jobs=2)(delayed(measure)(kernel) for kernel in kernels))


def with_dask(kernels: list[StinkyAsmModule]) -> list[wavesmith.FunctionReport]:
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        return list(client.gather(client.map(measure, kernels)))


if __name__ == "__main__":
    spread = with_dask if sys.argv[1:] == ["dask"] else with_joblib
    reports = spread([gemm(rows=rows, columns=columns) for rows, columns in SHAPES])
    for (rows, columns), report in zip(SHAPES, reports, strict=True):
        cycles = report.loops[0].modelled_cycles
        print(f"{rows} x {columns} tiles: {report.vgprs} VGPRs, {cycles} modelled cycles per iteration")
