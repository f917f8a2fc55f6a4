"""The Triton hook, against stubs of the parts of Triton that it uses."""

import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import pytest

import wavesmith


@pytest.fixture
def triton(monkeypatch: pytest.MonkeyPatch) -> Iterator[Any]:
    class Backend:
        def hash(self) -> str:
            return "backend"

    knobs = SimpleNamespace(runtime=SimpleNamespace(add_stages_inspection_hook=None))
    package = SimpleNamespace(knobs=knobs, backends={"amd": SimpleNamespace(compiler=Backend)})
    monkeypatch.setitem(sys.modules, "triton", package)
    monkeypatch.setitem(sys.modules, "triton.backends", package)
    yield package
    wavesmith.triton.disable()


def run_amdgcn_stage(triton: Any, text: str) -> Any:
    stages = {"amdgcn": lambda _source, _metadata: text}
    options = SimpleNamespace(arch="gfx942", warp_size=64)
    triton.knobs.runtime.add_stages_inspection_hook(None, stages, options, None, None)
    return stages["amdgcn"](None, {"name": "scan"})


def test_a_rejected_kernel_keeps_its_code(triton: Any) -> None:
    wavesmith.triton.enable()
    assert "s_waitcnt" in run_amdgcn_stage(triton, "ds_read_b32 v1, v0\nds_write_b32 v0, v1\n")
    with pytest.warns(
        wavesmith.OptimizationWarning, match="kernel `scan` not optimized.*\nscan.amdgcn:1:1: "
    ):
        assert run_amdgcn_stage(triton, "v_future v0\n") == "v_future v0\n"


def test_the_backend_hash_that_keys_the_autotune_cache_follows_the_options(triton: Any) -> None:
    backend, hashes = triton.backends["amd"].compiler(), []
    for level, relax_waits in [(2, False), (1, False), (2, True), (2, False)]:
        wavesmith.triton.enable(level, relax_waits=relax_waits)
        hashes.append(backend.hash())
    wavesmith.triton.disable()
    assert backend.hash() == "backend"
    assert len({"backend", *hashes}) == 4
    assert hashes[0] == hashes[3]
