"""Operands and modifiers.

A modifier is translated for the target (`scope=SCOPE_DEV` is `sc1` on gfx942), or else it is an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from wavesmith._native import RegisterContainer, RegName, accvgpr, create_virtual_register, mgpr, sgpr, vgpr
from wavesmith.rocisa.base import current_target
from wavesmith.rocisa.enum import CacheScope, NonVolatile, SelectBit, TemporalHint, UnusedBit

__all__ = [
    "EXEC",
    "EXECHI",
    "EXECLO",
    "VCC",
    "Container",
    "DPPModifiers",
    "DSModifiers",
    "FLATModifiers",
    "GLOBALModifiers",
    "HWRegContainer",
    "MUBUFModifiers",
    "MemTokenData",
    "Operand",
    "RegName",
    "RegisterContainer",
    "SDWAModifiers",
    "SMEMModifiers",
    "VOP3PModifiers",
    "accvgpr",
    "mgpr",
    "sgpr",
    "vgpr",
    "virtualAccvgpr",
    "virtualSgpr",
    "virtualVgpr",
]


class Container:
    """An operand that is no numbered register, or a set of modifiers. `str()` gives its assembly."""


Operand: TypeAlias = RegisterContainer | Container | int | float | str
"""A string is an expression for the assembler."""


def virtualVgpr(name: str, regNum: int = 1) -> RegisterContainer:
    """VGPRs that the allocator places. Within a function, one name means the same registers."""
    return create_virtual_register("v", name, regNum)


def virtualSgpr(name: str, regNum: int = 1) -> RegisterContainer:
    """As `virtualVgpr`, for SGPRs."""
    return create_virtual_register("s", name, regNum)


def virtualAccvgpr(name: str, regNum: int = 1) -> RegisterContainer:
    """As `virtualVgpr`, for AGPRs."""
    return create_virtual_register("acc", name, regNum)


@dataclass
class _LaneMask(Container):
    _name: ClassVar[str]
    setHi: bool = False

    def __str__(self) -> str:
        if self.setHi:
            return f"{self._name}_hi"
        return self._name if current_target().wavefrontSize == 64 else f"{self._name}_lo"


class VCC(_LaneMask):
    """VCC, as wide as the wave; with `setHi`, its upper half."""

    _name = "vcc"


class EXEC(_LaneMask):
    """EXEC, as wide as the wave; with `setHi`, its upper half."""

    _name = "exec"


class EXECLO(Container):
    def __str__(self) -> str:
        return "exec_lo"


class EXECHI(Container):
    def __str__(self) -> str:
        return "exec_hi"


@dataclass
class HWRegContainer(Container):
    """A hardware register by name or number, and in `value` the offset and size of a field."""

    reg: str | int
    value: Sequence[int] = ()

    def __str__(self) -> str:
        return f"hwreg({','.join(map(str, [self.reg, *self.value]))})"


@dataclass
class MemTokenData(Container):
    """LDS accesses depend on each other only if they share a token. See `Instruction.setMemToken`."""

    tokens: list[int] = field(default_factory=list)


class _MemoryModifiers(Container):
    """Rust reads the fields, since their text depends on the instruction and the target."""

    def __str__(self) -> str:
        from wavesmith.rocisa import instruction

        name, operands = self._sample()
        return str(getattr(instruction, name)(*operands, self)).rstrip().partition(str(_LAST_OPERAND))[2]

    def _sample(self) -> tuple[str, list[Operand]]:
        """The class and the operands of a typical instruction."""
        raise NotImplementedError


_LAST_OPERAND = sgpr(99)


@dataclass
class DSModifiers(_MemoryModifiers):
    """Offsets of an LDS access: `offset` for one address, `offset0` and `offset1` for two."""

    na: int = 1
    offset: int = 0
    offset0: int = 0
    offset1: int = 0
    gds: bool = False

    def _sample(self) -> tuple[str, list[Operand]]:
        return "DSLoad2B32" if self.na == 2 else "DSLoadB32", [0, _LAST_OPERAND]


@dataclass
class MUBUFModifiers(_MemoryModifiers):
    """Of a buffer access. An address register implies `offen`, and `glc` makes an atomic return."""

    offen: bool = False
    offset12: int = 0
    glc: bool = False
    slc: bool = False
    dlc: bool = False
    nt: bool = False
    lds: bool = False
    isStore: bool = False
    scope: CacheScope = CacheScope.SCOPE_NONE
    th: TemporalHint = TemporalHint.TH_NONE
    nv: NonVolatile = NonVolatile.NV_NONE
    idxen: bool = False

    def _sample(self) -> tuple[str, list[Operand]]:
        return "BufferStoreB32" if self.isStore else "BufferLoadB32", [0, "off", 0, _LAST_OPERAND]


@dataclass
class FLATModifiers(_MemoryModifiers):
    """Of a flat access."""

    offset12: int = 0
    glc: bool = False
    slc: bool = False
    dlc: bool = False
    lds: bool = False
    isStore: bool = False
    scope: CacheScope = CacheScope.SCOPE_NONE
    th: TemporalHint = TemporalHint.TH_NONE
    nv: NonVolatile = NonVolatile.NV_NONE

    def _sample(self) -> tuple[str, list[Operand]]:
        return "FlatStoreB32" if self.isStore else "FlatLoadB32", [0, _LAST_OPERAND]


@dataclass
class GLOBALModifiers(_MemoryModifiers):
    """Of a global, scratch or tensor access."""

    offset: int = 0
    glc: bool = False
    slc: bool = False
    dlc: bool = False
    scope: CacheScope = CacheScope.SCOPE_NONE
    lds: bool = False
    isStore: bool = False
    th: TemporalHint = TemporalHint.TH_NONE
    nv: NonVolatile = NonVolatile.NV_NONE

    def _sample(self) -> tuple[str, list[Operand]]:
        return "GlobalStoreB32" if self.isStore else "GlobalLoadB32", [0, 0, _LAST_OPERAND]


@dataclass
class SMEMModifiers(_MemoryModifiers):
    """Of a scalar access."""

    glc: bool = False
    dlc: bool = False
    offset: int = 0
    isStore: bool = False
    scope: CacheScope = CacheScope.SCOPE_NONE
    th: TemporalHint = TemporalHint.TH_NONE
    nv: NonVolatile = NonVolatile.NV_NONE

    def _sample(self) -> tuple[str, list[Operand]]:
        return "SLoadB32", [0, 0, _LAST_OPERAND]


@dataclass
class SDWAModifiers(Container):
    """Byte and word selection, on gfx942 and gfx950."""

    dst_sel: SelectBit = SelectBit.SEL_NONE
    dst_unused: UnusedBit = UnusedBit.UNUSED_NONE
    src0_sel: SelectBit = SelectBit.SEL_NONE
    src1_sel: SelectBit = SelectBit.SEL_NONE

    def __str__(self) -> str:
        return "".join(f" {name}:{value.name}" for name, value in vars(self).items() if value)


@dataclass
class VOP3PModifiers(Container):
    """Which half or byte of each operand is used."""

    op_sel: Sequence[int] = ()
    op_sel_hi: Sequence[int] = ()
    byte_sel: Sequence[int] = ()

    def __str__(self) -> str:
        halves = _listed("op_sel", self.op_sel) + _listed("op_sel_hi", self.op_sel_hi)
        return halves + "".join(f" byte_sel:{byte}" for byte in self.byte_sel)


@dataclass
class DPPModifiers(Container):
    """From which lane the first source is read. -1 leaves a field out."""

    row_shr: int = -1
    row_bcast: int = -1
    bound_ctrl: int = -1
    quad_perm: Sequence[int] = ()
    row_xmask: int = -1
    row_mirror: bool = False
    row_half_mirror: bool = False
    row_mask: int = -1
    bank_mask: int = -1

    def __str__(self) -> str:
        flags = "".join(f" {name}" for name in ("row_mirror", "row_half_mirror") if getattr(self, name))
        names = ("row_shr", "row_bcast", "row_xmask", "row_mask", "bank_mask", "bound_ctrl")
        numbers = "".join(f" {name}:{value:d}" for name in names if (value := getattr(self, name)) != -1)
        return _listed("quad_perm", self.quad_perm) + flags + numbers


def _listed(name: str, values: Sequence[int]) -> str:
    return f" {name}:[{','.join(f'{value:d}' for value in values)}]" if values else ""
