"""What all items share, and the target that they are printed for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias
from weakref import ref

from wavesmith._native import Target

Isa: TypeAlias = str | Sequence[int]
"""An architecture: `(12, 5, 0)` or `"gfx1250"`."""

_DEFAULT_TARGET = Target("gfx1250", 0)
_target = ContextVar("target", default=_DEFAULT_TARGET)


class Item:
    """Anything that a `Module` can hold. `str()` gives its assembly, in whole lines."""

    name = ""
    _parent: ref[Item] | None = None
    # It refers to no other item, so the cycle collector need not visit it.
    _is_leaf = False

    def __init__(self, name: str = "") -> None:
        self.name = name

    @property
    def parent(self) -> Item | None:
        """The module that it was last added to, while that exists."""
        return None if self._parent is None else self._parent()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parent"}

    def countType(self, itemType: type) -> int:
        """Count the items of a type, here and below."""
        return int(isinstance(self, itemType))

    def prettyPrint(self, indent: str = "") -> str:
        """Return an outline of the items."""
        return f"{indent}{type(self).__name__} {str(self).strip()}\n"


class rocIsa:
    """Chooses the target for which `str()` prints in this thread. It starts as gfx1250."""

    @staticmethod
    def getInstance() -> rocIsa:
        return _INSTANCE

    def init(self, arch: Isa, assemblerPath: str = "", debug: bool = False) -> None:
        """Choose an architecture with its default wave size. No assembler is needed or run."""
        self.setKernel(arch)

    def setKernel(self, arch: Isa, wavefrontSize: int = 0) -> None:
        """Choose an architecture and a wave size."""
        _target.set(Target(arch_name(arch), wavefrontSize))

    def getKernel(self) -> Target:
        """Return the choice, as `isa` and `wavefrontSize`."""
        return _target.get()


_INSTANCE = rocIsa()
current_target = _target.get


def arch_name(isa: Isa) -> str:
    if isinstance(isa, str):
        return isa
    major, minor, stepping = isa
    return f"gfx{major}{minor}{stepping:x}"


@contextmanager
def printing_for(target: Target) -> Iterator[None]:
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


def commented(text: str, comment: str) -> str:
    """One line of assembly, in rocisa's layout."""
    return f"{text:<50} // {' '.join(comment.splitlines())}\n" if comment else f"{text}\n"


def block_comment(comment: str) -> str:
    return f"/* {comment.replace('*/', '* /')} */\n"


def banner(comment: str) -> str:
    rule = f"/{'*' * 42}/\n"
    return "\n" + rule + "".join(block_comment(f"{line:<38}") for line in comment.splitlines()) + rule


def line_comment(comment: str) -> str:
    return "".join(f"// {line}\n" for line in comment.splitlines())
