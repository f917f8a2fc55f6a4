"""Modules, and the items in them that are no instructions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from weakref import ref

from wavesmith import _native
from wavesmith.rocisa._signature import KernelBody, SignatureBase
from wavesmith.rocisa.base import Item, banner, block_comment, commented, current_target, line_comment

__all__ = [
    "KernelBody",
    "Label",
    "Macro",
    "Module",
    "RegSet",
    "SignatureBase",
    "StructuredModule",
    "TextBlock",
    "ValueElseIf",
    "ValueEndif",
    "ValueIf",
    "ValueSet",
]

_ItemT = TypeVar("_ItemT", bound=Item)


class Module(Item):
    """A list of items, which may be modules themselves. It pickles and copies."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._items: list[Item] = []
        self._no_opt = False

    def add(self, item: _ItemT, pos: int = -1) -> _ItemT:
        """Append `item`, or insert it at `pos`, and return it."""
        if not isinstance(item, Item):
            raise TypeError(f"a module holds items, not {type(item).__name__}; wrap text in a TextBlock")
        item._parent = ref(self)
        if item._is_leaf:
            _native.untrack(item)
        if pos == -1:
            self._items.append(item)
        else:
            self._items.insert(pos, item)
        return item

    def addItems(self, items: Iterable[Item]) -> None:
        for item in list(items):
            self.add(item)

    def appendModule(self, module: Module) -> Module:
        """Add the items of `module`, without the module around them."""
        self.addItems(module.items())
        return module

    def addModuleAsFlatItems(self, module: Module) -> Module:
        self.addItems(module.flatitems())
        return module

    def addSpaceLine(self) -> None:
        self.add(TextBlock("\n"))

    def addComment(self, comment: str) -> None:
        """Add `// comment`."""
        self.add(TextBlock(line_comment(comment)))

    def addCommentAlign(self, comment: str) -> None:
        """Add a comment in the column of the instructions' comments."""
        self.add(TextBlock(commented("", comment)))

    def addComment0(self, comment: str) -> None:
        """Add `/* comment */`."""
        self.add(TextBlock(block_comment(comment)))

    def addComment1(self, comment: str) -> None:
        """Add an empty line and `/* comment */`."""
        self.add(TextBlock("\n" + block_comment(comment)))

    def addComment2(self, comment: str) -> None:
        """Add a banner."""
        self.add(TextBlock(banner(comment)))

    def items(self) -> list[Item]:
        """Return a new list of the items."""
        return self._items.copy()

    def flatitems(self) -> list[Item]:
        """Return the items, with each module replaced by its own."""
        nested = (item.flatitems() if isinstance(item, Module) else [item] for item in self._items)
        return [item for items in nested for item in items]

    def itemsSize(self) -> int:
        return len(self._items)

    def count(self) -> int:
        """Count the items that are no modules, here and below."""
        return len(self.flatitems())

    def countType(self, itemType: type) -> int:
        return sum(item.countType(itemType) for item in self._items)

    def getItem(self, index: int) -> Item:
        return self._items[index]

    def findNamedItem(self, name: str) -> Item | None:
        return next((item for item in self._items if item.name == name), None)

    def findIndex(self, item: Item) -> int:
        """Return the place of this very item, or -1."""
        return next((index for index, other in enumerate(self._items) if other is item), -1)

    def setItems(self, items: Iterable[Item]) -> None:
        items, self._items = list(items), []
        self.addItems(items)

    def setItem(self, index: int, item: Item) -> None:
        self._items[index] = item
        item._parent = ref(self)

    replaceItemByIndex = setItem

    def replaceItem(self, old: Item, new: Item) -> None:
        if (index := self.findIndex(old)) != -1:
            self.setItem(index, new)

    def removeItem(self, item: Item) -> None:
        self._items = [other for other in self._items if other is not item]

    def removeItemByIndex(self, index: int) -> None:
        del self._items[index]

    def removeItemsByName(self, name: str) -> None:
        self._items = [item for item in self._items if item.name != name]

    def popFirstItem(self) -> Item | None:
        return self._items.pop(0) if self._items else None

    def popFirstNItems(self, count: int) -> list[Item]:
        first, self._items = self._items[:count], self._items[count:]
        return first

    def setParent(self) -> None:
        """Make each item's `parent` the module that holds it, here and below. `add` does so already."""
        for item in self._items:
            item._parent = ref(self)
            if isinstance(item, Module):
                item.setParent()

    def setNoOpt(self, noOpt: bool) -> None:
        """Pin the module: nothing moves into, out of or within it."""
        self._no_opt = noOpt

    def isNoOpt(self) -> bool:
        return self._no_opt

    def prettyPrint(self, indent: str = "") -> str:
        below = indent.replace("|--", "| ") + "|--"
        return f'{indent}{type(self).__name__} "{self.name}"\n' + "".join(
            item.prettyPrint(below) for item in self._items
        )

    def __str__(self) -> str:
        return _native.render(self, current_target(), False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for item in self._items:
            item._parent = ref(self)


class StructuredModule(Module):
    """A module of three: `header`, `middle` and `footer`."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self.header = self.add(Module("header"))
        self.middle = self.add(Module("middle"))
        self.footer = self.add(Module("footer"))


class Macro(Item):
    """An assembler macro. `MacroInstruction` uses it, and `vgpr("Dst", isMacro=True)` is its `vgprDst`."""

    def __init__(self, name: str, args: Sequence[object] = ()) -> None:
        self.name = name
        self.args = list(args)
        self.body = Module(name)

    def add(self, item: _ItemT) -> _ItemT:
        return self.body.add(item)

    def addComment0(self, comment: str) -> None:
        self.body.addComment0(comment)

    def items(self) -> list[Item]:
        return self.body.items()

    def setItems(self, items: Iterable[Item]) -> None:
        self.body.setItems(items)

    def __str__(self) -> str:
        lines = "".join(f"    {line}\n" for line in str(self.body).splitlines())
        return f".macro {self.name} {', '.join(map(str, self.args))}".rstrip() + f"\n{lines}.endm\n"


class Label(Item):
    """A branch target, named `label_<label>`. A branch takes it or its `getLabelName()`."""

    def __init__(self, label: int | str, comment: str = "", alignment: int = 1) -> None:
        self.label = label
        self.comment = comment
        self.alignment = alignment

    @staticmethod
    def getFormatting(label: int | str) -> str:
        return f"label_{label}"

    def getLabelName(self) -> str:
        return self.getFormatting(self.label)

    def __str__(self) -> str:
        alignment = f".align {self.alignment}\n" if self.alignment > 1 else ""
        comment = f"  /// {' '.join(self.comment.splitlines())}" if self.comment else ""
        return f"{alignment}{self.getLabelName()}:{comment}\n"


class TextBlock(Item):
    """Any assembly text. It is read and optimized like the rest."""

    def __init__(self, text: str) -> None:
        self.name = self.text = text

    def __str__(self) -> str:
        return self.text


class ValueSet(Item):
    """`.set name, value+offset`. A `format` of 1 prints a number in hex, and -1 leaves the offset out."""

    def __init__(self, name: str, value: int | str, offset: int = 0, format: int = 0) -> None:
        self.name = name
        self.ref = value if isinstance(value, str) else None
        self.value = None if isinstance(value, str) else value
        self.offset = offset
        self.format = format

    def __str__(self) -> str:
        offset = 0 if self.format == -1 else self.offset
        if self.value is None:
            text = self.ref if self.format == -1 else f"{self.ref}+{offset}"
        else:
            text = format(self.value + offset, "#010x" if self.format == 1 else "d")
        return f".set {self.name}, {text}\n"


class RegSet(ValueSet):
    """Names a register: after `RegSet("v", "vgprAcc", 8)`, `vgpr("Acc")` is v8."""

    def __init__(self, regType: str, name: str, value: int | str, offset: int = 0) -> None:
        super().__init__(name, value, offset)
        self.regType = regType


class ValueIf(Item):
    """`.if value`."""

    def __init__(self, value: int | str) -> None:
        self.value = value

    def __str__(self) -> str:
        return f".if {self.value}\n"


class ValueElseIf(ValueIf):
    """`.elseif value`."""

    def __str__(self) -> str:
        return f".elseif {self.value}\n"


class ValueEndif(Item):
    """`.endif`."""

    def __init__(self, comment: str = "") -> None:
        self.comment = comment

    def __str__(self) -> str:
        return commented(".endif", self.comment)
