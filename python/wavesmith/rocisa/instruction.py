"""A class for every instruction of every target, made on first use from Wavesmith's tables.

Its name is the mnemonic in CamelCase, in any target's spelling (`BufferLoadB32`, `VCmpEQU32`), or rocisa's
own (`VLShiftLeftB32`, `VCvtF16toF32`, `SWaitCnt`, `MFMAInstruction`). `help()` shows its parameters and what
it becomes on each target. Arguments are attributes, and may be changed later. Modifiers that rocisa has no
class for are given as text: `modifiers="clamp"`.
"""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Sequence
from dataclasses import MISSING, field, make_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from wavesmith._native import InstructionClass, list_class_names
from wavesmith.rocisa.base import Item, commented, current_target, line_comment
from wavesmith.rocisa.container import MemTokenData, Operand


class Instruction(Item):
    """The base of all instructions."""

    comment = ""
    memToken: MemTokenData | None = None

    def setMemToken(self, token: MemTokenData | None) -> None:
        """Say which LDS accesses and barriers this one depends on: those that share a token with it."""
        self.memToken = token

    def getMemToken(self) -> MemTokenData | None:
        return self.memToken


class MacroInstruction(Instruction):
    """A use of an assembler macro, or any other line given by its first word."""

    def __init__(self, name: str, args: Sequence[Operand] = (), comment: str = "") -> None:
        self.name = name
        self.args = list(args)
        self.comment = comment

    def getParams(self) -> list[Operand]:
        return self.args

    def __str__(self) -> str:
        return commented(f"{self.name} {', '.join(map(str, self.args))}".rstrip(), self.comment)


class SSchedulingFence(Instruction):
    """Nothing is scheduled across it. It becomes no instruction."""

    def __init__(self, comment: str = "") -> None:
        self.comment = comment

    def __str__(self) -> str:
        return f"{line_comment(self.comment)}// wavesmith: pin\n// wavesmith: unpin\n"


class GeneratedInstruction(Instruction):
    """The base of the classes that come from the tables."""

    _native: ClassVar[InstructionClass]
    _is_leaf = True

    if TYPE_CHECKING:

        def __init__(self, *arguments: object, **keywords: object) -> None: ...
        def __getattr__(self, parameter: str) -> Any: ...
        def __setattr__(self, parameter: str, value: object) -> None: ...

    def getParams(self) -> list[Operand]:
        """Return the operands, in the order of the assembly."""
        return [value for name in self._native.operands if (value := getattr(self, name)) is not None]

    @property
    def srcs(self) -> tuple[Operand, ...]:
        """The operands that are no results."""
        names = (name for name in self._native.operands if name not in ("dst", "dst1"))
        return tuple(value for name in names if (value := getattr(self, name)) is not None)

    def __str__(self) -> str:
        return self._native.text(self, current_target())

    # A module calls `str()` only where a subclass has replaced it.
    _text = __str__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.getParams()))})"


# rocisa's categories, by which generators sort and count instructions.
# fmt: off
class CommonInstruction(GeneratedInstruction): ...
class VCmpXInstruction(CommonInstruction): ...
class BranchInstruction(GeneratedInstruction): ...
class ReadWriteInstruction(GeneratedInstruction): ...
class GlobalReadInstruction(ReadWriteInstruction): ...
class GlobalWriteInstruction(ReadWriteInstruction): ...
class LocalReadInstruction(ReadWriteInstruction): ...
class LocalWriteInstruction(ReadWriteInstruction): ...
class SMemLoadInstruction(GlobalReadInstruction): ...
class MUBUFReadInstruction(GlobalReadInstruction): ...
class FLATReadInstruction(GlobalReadInstruction): ...
class GLOBALLoadInstruction(GlobalReadInstruction): ...
class SMemStoreInstruction(GlobalWriteInstruction): ...
class MUBUFStoreInstruction(GlobalWriteInstruction): ...
class FLATStoreInstruction(GlobalWriteInstruction): ...
class DSLoadInstruction(LocalReadInstruction): ...
class DSStoreInstruction(LocalWriteInstruction): ...
# fmt: on


def __getattr__(name: str) -> type[GeneratedInstruction]:
    """Make the class with this name."""
    native = InstructionClass.named(name)
    if native is None:
        raise AttributeError(f"no target has an instruction named {name!r}", name=name)
    bases = (_constructor(tuple(native.parameters)), globals()[native.base])
    spellings = "".join(f"\n\n{arch}: {mnemonic}" for arch, mnemonic in native.mnemonics)
    documentation = f"Operands: {', '.join(native.operands) or 'none'}.{spellings}"
    made = type(name, bases, {"_native": native, "__module__": __name__, "__doc__": documentation})
    # If two threads make it at once, both must get the same one.
    first: type[GeneratedInstruction] = globals().setdefault(name, made)
    return first


def __dir__() -> list[str]:
    return sorted({*globals(), *list_class_names()})


@cache
def _constructor(parameters: tuple[tuple[str, str | None, bool], ...]) -> type:
    """A base class that stores these parameters. A few dozen serve all the instructions."""
    fields = [
        (
            name,
            Any,
            field(default=MISSING if default is None else literal_eval(default), kw_only=keyword_only),
        )
        for name, default, keyword_only in parameters
    ]
    return make_dataclass("Instruction", fields, repr=False, eq=False, match_args=False)
