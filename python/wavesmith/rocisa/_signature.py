"""What makes code a kernel: its symbol, descriptor and metadata."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wavesmith import _native
from wavesmith.rocisa.base import Item, banner, block_comment, current_target, line_comment
from wavesmith.rocisa.enum import SignatureValueKind

_POINTER_SIZE = 8
_OPAQUE_SIZES = {"pkf16": 4, "struct": 8}
# Tensile preloads as many arguments as fit in 16 SGPRs beside their pointer and the workgroup ids.
_PRELOAD_ROOM = 14


class _Argument(NamedTuple):
    name: str
    size: int
    value_type: str
    address_space: str | None


class SignatureBase(Item):
    """A kernel's header, up to and including its label.

    Register totals may stay 0: the optimizer fills them in. `sgprWorkGroup` says which of the three workgroup
    ids the kernel is given, and `vgprWorkItem` how many work-item ids after the first.
    """

    def __init__(
        self,
        kernelName: str,
        kernArgsVersion: int = 0,
        codeObjectVersion: str | int = "5",
        groupSegmentSize: int = 0,
        sgprWorkGroup: Sequence[int] = (1, 0, 0),
        vgprWorkItem: int = 0,
        flatWorkGroupSize: int = 256,
        totalVgprs: int = 0,
        totalAgprs: int = 0,
        totalSgprs: int = 0,
        numSgprPreload: int = 0,
        *,
        preloadKernArgs: bool = False,
    ) -> None:
        self.name = kernelName
        self.kernArgsVersion = kernArgsVersion
        self.codeObjectVersion = int(str(codeObjectVersion).replace("default", "4").lstrip("Vv"))
        self.groupSegmentSize = groupSegmentSize
        self.sgprWorkGroup = tuple(sgprWorkGroup)
        self.vgprWorkItem = vgprWorkItem
        self.flatWorkGroupSize = flatWorkGroupSize
        # In older versions of rocisa, the flag stands where the count does now.
        preloads_all = preloadKernArgs or numSgprPreload is True
        self.numSgprPreload = _PRELOAD_ROOM - sum(sgprWorkGroup) if preloads_all else numSgprPreload
        self.arguments: list[_Argument] = []
        self._topic = self._description = ""
        self.setGprs(totalVgprs, totalAgprs, totalSgprs)

    def setGprs(self, totalVgprs: int, totalAgprs: int, totalSgprs: int) -> None:
        self.totalVgprs, self.totalAgprs, self.totalSgprs = totalVgprs, totalAgprs, totalSgprs

    def addArg(
        self, name: str, kind: SignatureValueKind, type: str, addrSpaceQual: str | None = None
    ) -> None:
        """Add a kernel argument of a type such as `f32`, at `offset`. Nothing is padded."""
        if kind.name == SignatureValueKind.SIG_GLOBALBUFFER.name:
            self.arguments.append(_Argument(name, _POINTER_SIZE, type, addrSpaceQual or "global"))
        else:
            size = _OPAQUE_SIZES.get(type) or _native.get_element_bits(type) // 8
            self.arguments.append(_Argument(name, size, type, None))

    @property
    def offset(self) -> int:
        """Where the next argument will be, in bytes."""
        return sum(argument.size for argument in self.arguments)

    def addDescriptionTopic(self, text: str) -> None:
        self._topic = banner(text)

    def addDescriptionBlock(self, text: str) -> None:
        self._description += block_comment(text)

    def addDescription(self, text: str) -> None:
        self._description += line_comment(text)

    def clearDescription(self) -> None:
        self._description = ""

    def __str__(self) -> str:
        return self._topic + self._description + _native.format_signature(self, current_target())


class KernelBody(Item):
    """A signature with its code."""

    signature: SignatureBase
    body: Item

    def addSignature(self, signature: SignatureBase) -> None:
        self.signature = signature

    def addBody(self, body: Item) -> None:
        self.body = body

    def setGprs(self, totalVgprs: int, totalAgprs: int, totalSgprs: int) -> None:
        self.signature.setGprs(totalVgprs, totalAgprs, totalSgprs)

    def items(self) -> list[Item]:
        return [self.signature, self.body]

    def __str__(self) -> str:
        return f"{self.signature}{self.body}"
