"""A kernel builder with the names of AMD's rocisa, and the call with which TensileLite hands a kernel over.

Items are target-neutral. `toStinkyTofuModule` writes them for the target that it is given, and `str()` for
the one that `rocIsa.getInstance().setKernel` chose in this thread.
"""

from wavesmith.rocisa import base, buffer, code, container, enum, instruction, intrinsics
from wavesmith.rocisa._stinkytofu import (
    StinkyAsmModule,
    getRegisteredArchKeys,
    hasStinkyTofuBackend,
    isSupportedByStinkyTofu,
    toStinkyTofuModule,
)
from wavesmith.rocisa.base import rocIsa

__all__ = [
    "StinkyAsmModule",
    "base",
    "buffer",
    "code",
    "container",
    "enum",
    "getRegisteredArchKeys",
    "hasStinkyTofuBackend",
    "instruction",
    "intrinsics",
    "isSupportedByStinkyTofu",
    "rocIsa",
    "toStinkyTofuModule",
]
