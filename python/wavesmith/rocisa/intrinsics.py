"""StinkyTofu's intrinsics, as short modules of ordinary instructions.

`dest` and `src` are VGPRs and may be the same. The temporaries that StinkyTofu asks for are optional.
"""

from wavesmith.rocisa import instruction
from wavesmith.rocisa.base import Item
from wavesmith.rocisa.code import Module
from wavesmith.rocisa.container import Operand, RegisterContainer

__all__ = [
    "ClampF16",
    "ClampF32",
    "ClampedReluF32",
    "ExpF32",
    "Intrinsic",
    "ReluF16",
    "ReluF32",
    "SigmoidF32",
]

# The hardware's exponential has base 2.
_LOG2_E = 1.4426950408889634

_Register = RegisterContainer


def Intrinsic(name: str, **arguments: Operand) -> Module:
    """Return the intrinsic with this name, such as `Intrinsic("ReluF32", dest=vgpr(0), src=vgpr(1))`."""
    names = [other for other in __all__ if other != "Intrinsic"]
    if name not in names:
        raise ValueError(f"no intrinsic is named {name!r}: they are {', '.join(names)}")
    module: Module = globals()[name](**arguments)
    return module


def ReluF32(dest: _Register, src: _Register) -> Module:
    """`max(src, 0)`."""
    return _sequence("ReluF32", instruction.VMaxF32(dest, 0, src))


def ReluF16(dest: _Register, src: _Register, temp: _Register | None = None) -> Module:
    """`max(src, 0)`."""
    return _sequence("ReluF16", instruction.VMaxF16(dest, 0, src))


def ClampF32(
    dest: _Register, src: _Register, min_val: Operand, max_val: Operand, temp: _Register | None = None
) -> Module:
    """`min(max(src, min_val), max_val)`."""
    temp = _temporary(temp or dest, max_val)
    return _sequence(
        "ClampF32", instruction.VMaxF32(temp, min_val, src), instruction.VMinF32(dest, max_val, temp)
    )


def ClampF16(
    dest: _Register, src: _Register, min_val: Operand, max_val: Operand, temp: _Register | None = None
) -> Module:
    """`min(max(src, min_val), max_val)`."""
    temp = _temporary(temp or dest, max_val)
    return _sequence(
        "ClampF16", instruction.VMaxF16(temp, min_val, src), instruction.VMinF16(dest, max_val, temp)
    )


def ClampedReluF32(
    dest: _Register,
    src: _Register,
    min_val: Operand,
    max_val: Operand,
    temp1: _Register | None = None,
    temp2: _Register | None = None,
) -> Module:
    """`ClampF32` of `ReluF32`."""
    temp1 = _temporary(temp1 or dest, min_val, max_val)
    return _sequence(
        "ClampedReluF32", ReluF32(temp1, src), ClampF32(dest, temp1, min_val, max_val, temp2 or temp1)
    )


def ExpF32(dest: _Register, src: _Register, temp: _Register | None = None) -> Module:
    """`e ** src`, to the precision of one multiplication and the hardware's exponential."""
    return _sequence("ExpF32", instruction.VMulF32(dest, _LOG2_E, src), instruction.VExpF32(dest, dest))


def SigmoidF32(
    dest: _Register, src: _Register, temp1: _Register | None = None, temp2: _Register | None = None
) -> Module:
    """`1 / (1 + e ** -src)`."""
    return _sequence(
        "SigmoidF32",
        instruction.VMulF32(dest, -_LOG2_E, src),
        instruction.VExpF32(dest, dest),
        instruction.VAddF32(dest, 1.0, dest),
        instruction.VRcpF32(dest, dest),
    )


def _temporary(register: _Register, *read_later: Operand) -> _Register:
    if any(isinstance(operand, RegisterContainer) and register & operand for operand in read_later):
        raise ValueError(
            f"{register} would be overwritten before it is read: give another register as a temporary"
        )
    return register


def _sequence(name: str, *items: Item) -> Module:
    module = Module(name)
    module.addItems(items)
    return module
