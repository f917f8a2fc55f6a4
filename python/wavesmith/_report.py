"""The result of `report`, with the fields of `wavesmith report --format json`. Every cycle is modelled."""

from dataclasses import dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

_T = TypeVar("_T")


@dataclass(frozen=True)
class Registers:
    vgprs: int
    agprs: int
    sgprs: int


@dataclass(frozen=True)
class Occupancy:
    waves: int
    """On one SIMD."""
    max_waves: int
    limited_by: tuple[str, ...]
    """Any of `vgprs`, `sgprs`, `lds` and `workgroup_size`."""
    vgprs_for_one_more_wave: int | None


@dataclass(frozen=True)
class Place:
    """An instruction of the input."""

    file: str
    line: int
    address: int | None
    instruction: str


@dataclass(frozen=True)
class Stall(Place):
    """An instruction that waits, and what for."""

    modelled_cycles: int
    cause: str
    waits_for: str | None
    """A register or a counter."""
    producer: Place | None


@dataclass(frozen=True)
class Region:
    """One iteration of a loop in its steady state, or one pass through a function."""

    label: str | None
    line: int
    last_line: int
    instructions: int
    modelled_cycles: int
    floor: int
    """No order of the instructions takes fewer cycles."""
    matrix_cycles: int
    matrix_use: float
    lost_cycles: dict[str, int]
    """By cause."""
    stalls: tuple[Stall, ...]
    """The longest."""


@dataclass(frozen=True)
class FunctionReport:
    """A figure is `None` if the function is no kernel and so lacks it, or if `not_analysed` says why."""

    name: str
    kind: Literal["kernel", "function", "fragment"]
    instructions: int
    code_bytes: int
    not_analysed: str | None
    vgprs: int | None
    agprs: int | None
    sgprs: int | None
    peak_live: Registers | None
    lds_bytes: int | None
    scratch_bytes: int | None
    workgroup_size: int | None
    occupancy: Occupancy | None
    loops: tuple[Region, ...]
    """The innermost ones."""
    single_pass: Region | None


@dataclass(frozen=True)
class Report:
    """`str()` shows it as the command line does."""

    file: str
    arch: str
    wave_size: int
    functions: tuple[FunctionReport, ...]
    rendered: str = field(repr=False)
    html: str | None = field(repr=False)
    """A self-contained page, if it was asked for."""

    def __str__(self) -> str:
        return self.rendered


def from_json(kind: type[_T], data: dict[str, Any]) -> _T:
    """Fill one of the classes above, and those in its fields."""
    assert is_dataclass(kind)
    return kind(**{each.name: _converted(each.type, data.get(each.name)) for each in fields(kind)})


def _converted(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _converted(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        return tuple(_converted(get_args(kind)[0], element) for element in value)
    return from_json(kind, value) if isinstance(kind, type) and is_dataclass(kind) else value
