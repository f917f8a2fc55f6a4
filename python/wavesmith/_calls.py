"""The plain calls: each gathers its arguments and forwards them to Rust."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypedDict

from wavesmith import _arguments, _native
from wavesmith._report import Report, from_json
from wavesmith._results import Finding, OptimizationWarning, Proof

if TYPE_CHECKING:
    from typing_extensions import Unpack

Source: TypeAlias = str | bytes | os.PathLike[str]
"""The text of an input, its bytes, or its file. A string is never taken as a path."""


class InputOptions(TypedDict, total=False):
    """The keywords that every call takes."""

    name: str
    """The input's file name, for messages and includes. Its extension can name the format."""
    mattr: str | Sequence[str]
    """Target features, such as `"+wavefrontsize64,-xnack"`."""
    include: Sequence[str | os.PathLike[str]]
    """Additional directories to search for included files."""
    defsym: Mapping[str, int]
    """Symbols to set before the first line."""
    only: str | None
    """Work on this function alone."""


def optimize(
    text: Source,
    arch: str | None = None,
    level: int = 2,
    *,
    relax_waits: bool = False,
    explain: bool = False,
    canonical: bool = False,
    passes: Sequence[str] | None = None,
    max_vgprs: int | None = None,
    max_agprs: int | None = None,
    max_sgprs: int | None = None,
    waves: int | None = None,
    threads: int | None = None,
    **options: Unpack[InputOptions],
) -> str:
    """Return the scheduled, hazard-free and proved text that `wavesmith opt` prints.

    Args:
        arch: The target of an input that names none, such as `"gfx1250"`.
        level: 0 only reads and writes, 1 rebuilds waits and nops, 2 also schedules, 3 searches harder.
        relax_waits: Assume that the input's waits and nops are only conservative, and order no memory.
        explain: Say in a comment why each wait and nop is there.
        canonical: Print every instruction in one spelling.
        passes: The passes to run in place of the level's.
        max_vgprs, max_agprs, max_sgprs: Fit each kernel into this many registers, spilling if need be.
        waves: Limit each kernel's registers to reach this occupancy, in waves per SIMD.
        threads: How many may share the functions of a large input. By default, one for each core.

    Raises:
        Error: The input has errors, or a hazard that no wait or nop can fix.

    Warns:
        OptimizationWarning: For each function that was left unchanged.
    """
    request = Request(
        level, passes, relax_waits, explain, canonical, max_vgprs, max_agprs, max_sgprs, waves, threads
    )
    return run_request(gather(text, arch, **options), request)


def check(text: Source, arch: str | None = None, **options: Unpack[InputOptions]) -> list[Finding]:
    """Return the hazards of a listing or a code object, in the order of the code.

    Raises:
        Error: The input cannot be read.
    """
    return _native.check(gather(text, arch, **options))


def verify(
    before: Source,
    after: Source,
    arch: str | None = None,
    *,
    relax_waits: bool = False,
    **options: Unpack[InputOptions],
) -> Proof:
    """Prove that `after` computes what `before` does, or find the first difference.

    Raises:
        Error: An input cannot be read.
    """
    first = gather(before, arch, "<before>", **options)
    second = gather(after, arch, "<after>", **options)
    equivalent, proved, diagnostics = _native.verify(
        first, second, _arguments.check_flag("relax_waits", relax_waits)
    )
    return Proof(equivalent, proved, tuple(diagnostics))


def assemble(
    text: Source, arch: str | None = None, *, relocatable: bool = False, **options: Unpack[InputOptions]
) -> bytes:
    """Return the loadable code object (`.hsaco`) of a listing, or with `relocatable` its `.o`.

    Raises:
        Error: The input has errors.
    """
    return _native.assemble(gather(text, arch, **options), _arguments.check_flag("relocatable", relocatable))


def disassemble(code: bytes | os.PathLike[str], arch: str | None = None) -> str:
    """Return a code object as assembly that assembles again. `arch` selects members of an offload bundle.

    Raises:
        Error: It is no code object, or a damaged one.
    """
    return decode(_native.disassemble(gather(code, arch, "<bytes>")))


def report(
    text: Source, arch: str | None = None, *, html: bool = False, **options: Unpack[InputOptions]
) -> Report:
    """Return each function's registers, occupancy, modelled loop cycles and stalls, and on request a page.

    Raises:
        Error: The input cannot be read.
    """
    data, rendered, page = _native.report(gather(text, arch, **options), _arguments.check_flag("html", html))
    members = json.loads(data)
    functions = [function for member in members for function in member["functions"]]
    return from_json(Report, {**members[0], "functions": functions, "rendered": rendered, "html": page})


class Input(NamedTuple):
    name: str
    data: bytes
    arch: str | None
    mattr: list[str]
    include: Sequence[str | os.PathLike[str]]
    defsym: list[tuple[str, int]]
    only: str | None


class Request(NamedTuple):
    level: int
    passes: Sequence[str] | None = None
    relax_waits: bool = False
    explain: bool = False
    canonical: bool = False
    max_vgprs: int | None = None
    max_agprs: int | None = None
    max_sgprs: int | None = None
    waves: int | None = None
    threads: int | None = None
    extra_passes: Sequence[str] = ()
    keep_order: bool = False
    cluster_handshakes: bool = False
    expert_mode: bool = False


def gather(
    source: Source,
    arch: str | None,
    default_name: str = "<string>",
    /,
    *,
    name: str = "",
    mattr: str | Sequence[str] = (),
    include: Sequence[str | os.PathLike[str]] = (),
    defsym: Mapping[str, int] | None = None,
    only: str | None = None,
    **unknown: object,
) -> Input:
    if unknown:
        raise TypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
    if isinstance(source, str):
        data = source.encode(errors="surrogateescape")
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif isinstance(source, os.PathLike):
        data, default_name = Path(source).read_bytes(), os.fspath(source)
    else:
        raise TypeError(f"expected text, bytes or a path, not {type(source).__name__}")
    return Input(
        _arguments.check_path("name", name or default_name),
        data,
        _arguments.check_optional_string("arch", arch),
        mattr.split(",") if isinstance(mattr, str) else _arguments.check_strings("mattr", mattr),
        _arguments.check_paths("include", include),
        [] if defsym is None else _arguments.check_definitions("defsym", defsym),
        _arguments.check_optional_string("only", only),
    )


def validate_request(request: Request) -> Request:
    """Return `request` with exactly the types that the native module accepts."""
    return request._replace(
        level=_arguments.check_level(request.level),
        passes=None if request.passes is None else _arguments.check_strings("passes", request.passes),
        relax_waits=_arguments.check_flag("relax_waits", request.relax_waits),
        explain=_arguments.check_flag("explain", request.explain),
        canonical=_arguments.check_flag("canonical", request.canonical),
        max_vgprs=_arguments.check_limit("max_vgprs", request.max_vgprs, 1),
        max_agprs=_arguments.check_limit("max_agprs", request.max_agprs, 0),
        max_sgprs=_arguments.check_limit("max_sgprs", request.max_sgprs, 0),
        waves=_arguments.check_limit("waves", request.waves, 1),
        threads=_arguments.check_limit("threads", request.threads, 1),
    )


def run_request(source: Input, request: Request) -> str:
    """Run `opt`, and warn in the name of the caller's caller."""
    output, diagnostics = _native.optimize(source, validate_request(request))
    for diagnostic in diagnostics:
        warnings.warn(OptimizationWarning(diagnostic), stacklevel=3)
    return decode(output)


def decode(text: bytes) -> str:
    """Comments may hold any bytes, and keep them."""
    return text.decode(errors="surrogateescape")
