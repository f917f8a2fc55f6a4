"""Optimize the AMD kernels that Triton compiles, between its `amdgcn` and `hsaco` stages."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from wavesmith import _arguments, _calls, _native
from wavesmith._results import Error, OptimizationWarning

__all__ = ["disable", "enable"]

_Stage = Callable[[Any, dict[str, Any]], Any]


def enable(level: int = 2, *, relax_waits: bool = False) -> None:
    """Optimize every kernel that this process compiles from now on, as `wavesmith.optimize` does.

    A hook that was already installed keeps running, before ours. Other vendors' kernels pass untouched, and
    so, with a warning, do those for an AMD target that Wavesmith lacks and those that it rejects. Calling it
    again changes the options.
    """
    from triton import knobs

    level, relax_waits = _arguments.check_level(level), _arguments.check_flag("relax_waits", relax_waits)
    disable()
    backend = _get_amd_backend()
    hook = _Hook(level, relax_waits, knobs.runtime.add_stages_inspection_hook, backend.hash)
    knobs.runtime.add_stages_inspection_hook = hook
    # The autotuner's disk cache ignores the stage hook, but its key has the backend's hash.
    backend.hash = lambda self: f"{hook.previous_backend_hash(self)}-{hook.get_cache_key()[1]}"


def disable() -> None:
    """Undo `enable`."""
    from triton import knobs

    hook = knobs.runtime.add_stages_inspection_hook
    if isinstance(hook, _Hook):
        knobs.runtime.add_stages_inspection_hook = hook.previous
        _get_amd_backend().hash = hook.previous_backend_hash


def _get_amd_backend() -> Any:
    from triton.backends import backends

    return backends["amd"].compiler


@dataclass(frozen=True)
class _Hook:
    level: int
    relax_waits: bool
    previous: Callable[..., Any] | None
    previous_backend_hash: Callable[[Any], str]

    def get_cache_key(self) -> tuple[str, str]:
        """Triton asks at every launch, so this must stay cheap."""
        return _cache_key(self.level, self.relax_waits, self.previous() if self.previous else ("", ""))

    def __call__(self, *arguments: Any) -> tuple[str, str] | None:
        """Triton passes its stages to have them changed, and nothing to get a cache key and its hash."""
        if not arguments:
            return self.get_cache_key()
        if self.previous:
            self.previous(*arguments)
        _backend, stages, options, *_ = arguments
        if "amdgcn" not in stages:
            return None
        if options.arch in _native.Target.names():
            stages["amdgcn"] = self._after(stages["amdgcn"], options.arch, options.warp_size)
        else:
            warnings.warn(
                f"Wavesmith does not support {options.arch}: its kernels are left as they are", stacklevel=2
            )
        return None

    def _after(self, stage: _Stage, arch: str, wave_size: int) -> _Stage:
        def optimized(source: Any, metadata: dict[str, Any]) -> str:
            text: str = stage(source, metadata)
            name, feature = f"{metadata['name']}.amdgcn", f"+wavefrontsize{wave_size}"
            try:
                return _calls.optimize(
                    text, arch, self.level, relax_waits=self.relax_waits, name=name, mattr=feature
                )
            except Error as error:
                cause = error.diagnostics[0]
                rendered = f"kernel `{metadata['name']}` not optimized; Triton's code is kept:\n{cause}"
                warnings.warn(
                    OptimizationWarning(replace(cause, severity="warning", rendered=rendered)), stacklevel=2
                )
                return text

        return optimized


@cache
def _cache_key(level: int, relax_waits: bool, previous: tuple[str, str]) -> tuple[str, str]:
    """Covers all that changes the output: the options, the hook before ours, and this very build."""
    build = hashlib.sha256(Path(_native.__file__).read_bytes()).hexdigest()
    key = f"{previous}-wavesmith-{build}-O{level}-{relax_waits=}"
    return key, hashlib.sha256(key.encode()).hexdigest()
