"""Optimize, check and assemble AMD GPU kernels.

The calls here take assembly text, the bytes of a code object, or a path, and match the commands of the same
names. They release the GIL and share no state, and their results and errors pickle.
`wavesmith.rocisa` builds kernels, and `wavesmith.triton` optimizes Triton's.
"""

from wavesmith._native import VERSION as __version__

# Everything is imported on first use, so that the command starts quickly.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith import rocisa, triton
    from wavesmith._calls import InputOptions, Source, assemble, check, disassemble, optimize, report, verify
    from wavesmith._report import FunctionReport, Occupancy, Place, Region, Registers, Report, Stall
    from wavesmith._results import Diagnostic, Error, Finding, InputWarning, Note, OptimizationWarning, Proof
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("rocisa", "triton"):
            return import_module(f"wavesmith.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'wavesmith' has no attribute {name!r}")
        parts = (vars(import_module(f"wavesmith.{part}")) for part in ("_calls", "_results", "_report"))
        return globals().setdefault(name, next(part[name] for part in parts if name in part))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Diagnostic",
    "Error",
    "Finding",
    "FunctionReport",
    "InputOptions",
    "InputWarning",
    "Note",
    "Occupancy",
    "OptimizationWarning",
    "Place",
    "Proof",
    "Region",
    "Registers",
    "Report",
    "Source",
    "Stall",
    "__version__",
    "assemble",
    "check",
    "disassemble",
    "optimize",
    "report",
    "rocisa",
    "triton",
    "verify",
]
