"""Typed buffers of any rank, lowered as `amdgpu.raw_buffer_*` is in the MLIR front end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

from wavesmith import _native
from wavesmith.rocisa.base import Item, current_target
from wavesmith.rocisa.container import RegisterContainer

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["AccessOptions", "Atomic", "Buffer", "BufferAccess"]

_Number: TypeAlias = int | RegisterContainer

Atomic: TypeAlias = Literal["add", "sub", "min", "max", "and", "or", "xor", "swap", "cmpswap"]


class AccessOptions(TypedDict, total=False):
    """The keywords of every access. All count elements."""

    count: int
    """How many neighbouring elements it moves: 1 by default, and up to 128 bits."""
    indexOffset: int
    """Added to the place that the indices give, before the bounds check."""
    sgprOffset: _Number
    """Added after the bounds check."""
    boundsCheck: bool
    """Out of bounds, a load gives zero and a store does nothing. On by default."""


@dataclass(frozen=True)
class Buffer:
    """An array in global memory. Sizes, strides and the offset count elements, and are numbers or SGPRs.

    Each access is an item that computes a descriptor and an offset in virtual registers.
    """

    base: RegisterContainer
    """Two SGPRs that hold its address."""
    element: str
    """`i8` to `i64`, `u8` to `u64`, `fp8`, `bf8`, `f16`, `bf16`, `f32` or `f64`."""
    shape: Sequence[_Number] = ()
    """With no dimensions, the buffer is one element and takes no indices."""
    strides: Sequence[_Number] | None = None
    """By default there are no gaps, and the last index changes fastest."""
    offset: _Number = 0

    def __post_init__(self) -> None:
        _native.get_element_bits(self.element)

    def load(
        self, dst: RegisterContainer, *indices: _Number, **options: Unpack[AccessOptions]
    ) -> BufferAccess:
        """Load into VGPRs. Fewer than 32 bits are filled up with zeros."""
        return BufferAccess(self, "load", indices, dst=dst, **options)

    def store(
        self, src: RegisterContainer, *indices: _Number, **options: Unpack[AccessOptions]
    ) -> BufferAccess:
        return BufferAccess(self, "store", indices, src=src, **options)

    def atomic(
        self,
        operation: Atomic,
        src: RegisterContainer,
        *indices: _Number,
        dst: RegisterContainer | None = None,
        **options: Unpack[AccessOptions],
    ) -> BufferAccess:
        """Change an element, and put its old value in `dst`.

        For `cmpswap`, `src` holds the new value and then the expected one.
        """
        return BufferAccess(self, operation, indices, dst=dst, src=src, **options)


@dataclass(eq=False)
class BufferAccess(Item):
    """A load, store or atomic of a `Buffer`."""

    buffer: Buffer
    operation: str
    indices: Sequence[_Number]
    _: KW_ONLY
    dst: RegisterContainer | None = None
    src: RegisterContainer | None = None
    count: int = 1
    indexOffset: int = 0
    sgprOffset: _Number = 0
    boundsCheck: bool = True

    def _numbered_text(self, number: int) -> str:
        return _native.lower_buffer_access(self, current_target(), number)

    def __str__(self) -> str:
        return self._numbered_text(0)
