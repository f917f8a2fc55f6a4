"""Compile the corpus's Triton kernels for every target with Wavesmith enabled, to code objects."""

import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_kernels import CASES, WAVE_SIZE

import wavesmith


def compile_case(name: str, arch: str) -> Any:
    kernel, types, constants, warps, stages = CASES[name]
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {
        (index,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * kind.startswith("*")
        for index, kind in enumerate(types)
    }
    source = ASTSource(kernel, signature, constants, hints)
    return triton.compile(
        source, GPUTarget("hip", arch, WAVE_SIZE[arch]), {"num_warps": warps, "num_stages": stages}
    )


def validate_case(name: str, arch: str) -> str:
    """The code object that Triton's own assembler and linker make must hold our proved text."""
    warnings.simplefilter("error", wavesmith.OptimizationWarning)
    warnings.simplefilter("ignore", wavesmith.InputWarning)
    from_llvm: list[str] = []

    def record(*arguments: Any) -> tuple[str, str]:
        if arguments:
            stages = arguments[1]
            generate = stages["amdgcn"]

            def recorded(source: str, metadata: object) -> str:
                from_llvm.append(generate(source, metadata))
                return from_llvm[-1]

            stages["amdgcn"] = recorded
        return "record", "record"

    triton.knobs.runtime.add_stages_inspection_hook = record
    wavesmith.triton.enable()
    compiled = compile_case(name, arch)
    (original,) = from_llvm
    assert compiled.asm["amdgcn"] == wavesmith.optimize(original), "the stage's output is not ours"
    errors = [finding for finding in wavesmith.check(compiled.asm["hsaco"]) if finding.severity == "error"]
    assert not errors, str(errors[0])
    proof = wavesmith.verify(wavesmith.assemble(compiled.asm["amdgcn"]), compiled.asm["hsaco"])
    assert proof, str(proof.diagnostics[0])
    return f"{len(compiled.asm['hsaco'])} bytes, hazard-free and proved"


def check_cache_keys() -> None:
    def cache_entry() -> str:
        return str(compile_case("softmax_f16", "gfx1250").hash)

    plain = cache_entry()
    entries = []
    for level, relax_waits in [(2, False), (1, False), (2, True), (2, False)]:
        wavesmith.triton.enable(level, relax_waits=relax_waits)
        entries.append(cache_entry())
    wavesmith.triton.disable()
    assert len({plain, *entries}) == 4, "different options share a cache entry"
    assert (entries[-1], cache_entry()) == (entries[0], plain), "the same options miss the cache"


def check_autotune_cache_keys() -> None:
    """Triton's own lookup, with a stub for the driver, which needs a GPU."""

    def is_cached() -> bool:
        tuner = triton.autotune([triton.Config({})], key=[], cache_results=True)(CASES["softmax_f16"][0])
        tuner.configs_timings = {tuner.configs[0]: [1.0]}
        return bool(tuner.check_disk_cache((1,), tuner.configs, lambda: None))

    with mock.patch("triton.runtime.autotuner.driver") as driver:
        driver.active.get_current_target.return_value = GPUTarget("hip", "gfx942", 64)
        results = [is_cached(), is_cached()]
        for level in (2, 1, 2):
            wavesmith.triton.enable(level)
            results.append(is_cached())
        wavesmith.triton.disable()
        results.append(is_cached())
    assert results == [False, True, False, False, True, True], f"wrong autotune cache hits: {results}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
        check_cache_keys()
        check_autotune_cache_keys()
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            jobs = {
                (arch, name): pool.submit(validate_case, name, arch) for arch in WAVE_SIZE for name in CASES
            }
            for (arch, name), job in jobs.items():
                print(f"{arch} {name}: {job.exception() or job.result()}", flush=True)
    sys.exit(any(job.exception() for job in jobs.values()))
