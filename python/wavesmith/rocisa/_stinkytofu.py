"""The call with which TensileLite hands a kernel to StinkyTofu, answered by Wavesmith."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from wavesmith import _arguments, _calls, _native
from wavesmith.rocisa.base import Isa, arch_name, current_target, printing_for

# StinkyTofu schedules from level 1 on. At 0 it still makes the code runnable, in the author's order.
_LEVELS = {0: 1, 1: 2, 2: 2, 3: 3}
_PREFETCH_OPTIONS = (
    "EnableSwPrefetchInsertion",
    "EnableSwInstructionPrefetchRelStatic",
    "EnableSwInstructionPrefetchAbs",
)
_HONOURED = {
    "ClusterBarrier",
    "EnableESM2",
    "EnableWaitCntInsertion",
    "ExtraPasses",
    "MaxSgprs",
    "MaxVgprs",
    "OptLevel",
    "RelaxWaits",
    "Waves",
    "wavefrontSize",
    *_PREFETCH_OPTIONS,
}
# A kernel that asks for one of these may be wrong without it.
_ABSENT = (
    "CloneList",
    "ClusterBarrierSplitWaveLoop",
    "RemoveInstructions",
    "StreamKMulticast",
    "TDMLoadWaveSync",
)
# Prefixes of what only guides StinkyTofu's own heuristics and debugging, or is always on here.
_IMMATERIAL = (
    *("Tile", "NumGR", "SubGroup", "WaveGroup", "VectorWidth", "GlobalRead", "DirectToLds", "UseSgprForGRO"),
    *(
        "Prefetch",
        "UnrollLoopCopies",
        "VgprMsbMode",
        "ArchName",
        "SwPrefetch",
        "SwInstructionPrefetch",
        "Ds",
        "Wmma",
    ),
    *(
        "EnableLoopCarriedTokenDeps",
        "EnableESM2TrackValuVsrc",
        "RequiresXCnt",
        "EnableXnackReplay",
        "TensorLoad",
    ),
    *("Debug", "Print", "PassOrder", "EnableRemarks", "VerifyEach", "TimePasses", "IRCheckpoint"),
)


def toStinkyTofuModule(
    module: Any,
    arch: Isa,
    moduleName: str = "",
    signature: Any = None,
    options: Mapping[str, Any] | None = None,
) -> StinkyAsmModule:
    """Write `module` for `arch`, ready to be optimized.

    Args:
        module: One of ours, or of rocisa or TensileInstructions: anything with `items()` and `str()`.
        arch: `(12, 5, 0)`, `(12, 0, 1)`, `(9, 5, 0)` or `(9, 4, 2)`.
        signature: Makes it a whole kernel. Without one, the code is a fragment.
        options: StinkyTofu's, of which `OptLevel` matters most: 0, the default, keeps the order and only adds
            what is missing; 1 and 2 schedule; 3 searches harder.

    Raises:
        wavesmith.Error: An instruction, operand or modifier does not exist on the target.
    """
    options = options or {}
    name, current = arch_name(arch), current_target()
    wave_size = options.get("wavefrontSize") or (current.wavefrontSize if current.arch == name else 0)
    target, request = _native.Target(name, wave_size), _request(options)
    with printing_for(target):
        text = "".join(_native.render(item, target, True) for item in (signature, module) if item is not None)
    source = _calls.gather(
        text, name, name=moduleName or "<module>", mattr=f"+wavefrontsize{target.wavefrontSize}"
    )
    _native.read(source)
    return StinkyAsmModule(moduleName, source, request)


class StinkyAsmModule:
    """A kernel on its way through the optimizer. It is only text and options, so it pickles cheaply."""

    def __init__(self, name: str, source: _calls.Input, request: _calls.Request) -> None:
        self._name, self._source, self._request = name, source, request
        self._optimized: str | None = None
        self._output_name = self._output_dir = ""

    def runOptimizationPipeline(self) -> None:
        """Allocate, schedule, supply waits and nops, and prove the result. It releases the GIL."""
        self._optimized = _calls.run_request(self._source, self._request)

    def emitAssembly(self) -> str:
        """Return the signature and the code: as optimized, or before that as built."""
        return _calls.decode(self._source.data) if self._optimized is None else self._optimized

    def getName(self) -> str:
        return self._name

    def setOutputName(self, name: str) -> None:
        """StinkyTofu names its debugging files by this and the output directory. Wavesmith writes none."""
        self._output_name = name

    def getOutputName(self) -> str:
        return self._output_name

    def setOutputDir(self, directory: str) -> None:
        self._output_dir = directory

    def getOutputDir(self) -> str:
        return self._output_dir


def hasStinkyTofuBackend() -> bool:
    return True


def isSupportedByStinkyTofu(arch: Isa) -> bool:
    return arch_name(arch) in getRegisteredArchKeys()


def getRegisteredArchKeys() -> list[str]:
    """Return the names of the targets."""
    return _native.Target.names()


def _request(options: Mapping[str, Any]) -> _calls.Request:
    if absent := [name for name in _ABSENT if options.get(name)]:
        raise ValueError(f"Wavesmith has no pass for {', '.join(absent)}")
    known = _HONOURED.union(_ABSENT)
    if unknown := [name for name in options if name not in known and not name.startswith(_IMMATERIAL)]:
        warnings.warn(f"these options have no effect: {', '.join(unknown)}", stacklevel=3)
    level = options.get("OptLevel", 0)
    if level not in _LEVELS:
        raise ValueError(f"OptLevel must be 0, 1, 2 or 3, not {level!r}")
    prefetch = ["instruction-prefetch"] if any(map(options.get, _PREFETCH_OPTIONS)) else []
    return _calls.Request(
        _LEVELS[level],
        extra_passes=[*prefetch, *_arguments.check_strings("ExtraPasses", options.get("ExtraPasses", ()))],
        keep_order=level == 0 and not options.get("EnableWaitCntInsertion"),
        cluster_handshakes=bool(options.get("ClusterBarrier")),
        expert_mode=bool(options.get("EnableESM2")),
        relax_waits=bool(options.get("RelaxWaits")),
        max_vgprs=_arguments.check_limit("MaxVgprs", options.get("MaxVgprs"), 1),
        max_sgprs=_arguments.check_limit("MaxSgprs", options.get("MaxSgprs"), 0),
        waves=_arguments.check_limit("Waves", options.get("Waves"), 1),
    )
