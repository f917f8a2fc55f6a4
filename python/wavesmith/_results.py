"""What the calls return and raise. All of it is immutable and pickles."""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Note:
    """A message about one place in an input."""

    message: str
    file: str
    line: int | None
    """From 1. `None` where the message is about the whole file."""
    column: int | None
    source: str | None
    """The text of that line."""
    address: int | None
    """The instruction's address, if the input was a code object."""
    member: str | None = field(default=None, kw_only=True)
    """The name of the member, if the input was an offload bundle."""


@dataclass(frozen=True)
class Diagnostic(Note):
    """An error, warning or note. `str()` shows it as the command line does."""

    severity: Literal["error", "warning", "note"]
    rule: str | None
    """The stable name of the rule that was broken."""
    help: str | None
    related: tuple[Note, ...]
    """Other places that explain it."""
    rendered: str = field(repr=False)

    def __str__(self) -> str:
        return self.rendered


@dataclass(frozen=True)
class Finding(Diagnostic):
    """A hazard, on its first unsafe line. `help` is the least fix, and `related` names the producer."""

    function: str
    register: str | None
    fixable: bool
    """Whether adding a wait or a nop fixes it."""


@dataclass(frozen=True)
class Proof:
    """The verdict of `verify`. It is true if the listings are equivalent."""

    equivalent: bool
    proved: int
    """How many functions were proved equivalent."""
    diagnostics: tuple[Diagnostic, ...]
    """The first difference in each function, or why the proof is inconclusive."""

    def __bool__(self) -> bool:
        return self.equivalent


class Error(ValueError):
    """An input was rejected. `diagnostics` contains every error in it."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class OptimizationWarning(UserWarning):
    """A function was left unchanged, because its optimized form could not be proved."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic
        super().__init__(diagnostic)


class InputWarning(UserWarning):
    """Part of an input is not in the result, such as a bundle member for an unsupported target."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic
        super().__init__(diagnostic)


def emit_input_warning(diagnostic: Diagnostic) -> None:
    """Warn in the name of the first caller outside this package."""
    frame, stacklevel = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("wavesmith."):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(InputWarning(diagnostic), stacklevel=stacklevel)
