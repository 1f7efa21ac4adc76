"""Edits JSON with comments in place. Removing what was added gives back the same text.

The well-kept libraries only parse. The standard parser does that here too, on a masked copy.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Place = tuple[str | int, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")
_GAP = re.compile(r"[\s,:]*")
_LINE_COMMENT, _BLOCK_COMMENT = "\0", "\1"  # What they are masked with.
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    key: str | int
    start: int  # Of its key, if it has one.
    value: int
    end: int


class Document:
    """A JSON object's text. Raises ValueError where it is not one, or is ambiguous."""

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._load(text)

    def get(self, place: Place) -> Any:
        """The value there, or None."""
        item = self._find(place)
        return item and _DECODER.raw_decode(self._strict, item.value)[0]

    def add(self, parent: Place, key: str | None, value: Any) -> None:
        """Append to an object, or with no key to a list."""
        container = self._found(parent)
        if self.text[container.value] != ("[" if key is None else "{"):
            raise ValueError(
                f"{_dotted(parent)} must be {'a list' if key is None else 'an object'}"
            )
        items = list(self._items(container))
        inside = self.text[container.value : container.end - 1]
        at = container.value + len(inside.rstrip())
        while self._bare[at] == _LINE_COMMENT:  # It keeps its trailing spaces.
            at += 1
        outer, unit = self._indent(container.start), self._unit()
        one_line = bool(items) and "\n" not in inside
        indent = self._indent(items[-1].start) if items else outer + unit
        lines = json.dumps(value, indent=None if one_line else unit, ensure_ascii=False)
        lead = " " if one_line else self.newline + indent
        new = lead + ("" if key is None else f"{json.dumps(key)}: ") + lines.replace("\n", lead)
        if not inside.strip(" \t{["):  # The closing bracket needs a line of its own.
            self._splice((at, at, new + self.newline + outer))
        elif not items:
            self._splice((at, at, new))
        elif "," in self._bare[items[-1].end : at]:  # They like trailing commas.
            self._splice((at, at, new + ","))
        else:
            self._splice((items[-1].end, items[-1].end, ","), (at, at, new))

    def remove(self, place: Place) -> None:
        """Take an item out, with its comma and the space before it."""
        container, item = self._found(place[:-1]), self._found(place)
        start = len(self._bare[: item.start].rstrip())
        after = self.text[item.end :].lstrip(", \t")
        if self._bare[start - 1] == _LINE_COMMENT and after[0] not in "\r\n":
            start = item.start  # What follows must not become part of the comment.
        items = list(self._items(container))
        cuts = [(start, item.end, "")]
        comma = self._comma_after(item)
        if comma is None and len(items) > 1:  # It is the last.
            comma = self._comma_after(items[-2])
        if comma is not None:
            cuts.append((comma, comma + 1, ""))
        self._splice(*sorted(cuts))

    def blank(self, place: Place) -> str | None:
        """The space inside an object or list that holds nothing else, not even a comment."""
        item = self._find(place)
        if not item or self.text[item.value] not in "{[":
            return None
        inside = self.text[item.value + 1 : item.end - 1]
        return None if inside.strip() else inside

    def set_blank(self, place: Place, space: str) -> None:
        """Replace the inside of an empty object or list."""
        item = self._found(place)
        self._splice((item.value + 1, item.end - 1, space))

    def has(self, place: Place) -> bool:
        """Whether there is a value there, if only a null."""
        return self._find(place) is not None

    def _load(self, text: str) -> None:
        # Masks keep every offset, so the standard parser finds the spans.
        self.text = text
        self._bare = _without_comments(text)
        self._strict = _TRAILING_COMMA.sub(
            lambda hit: " " if hit[1] else hit[0], _spaced(self._bare)
        )
        try:
            top = json.loads(self._strict)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if not isinstance(top, dict):
            raise ValueError("it must hold one JSON object")

    def _splice(self, *cuts: tuple[int, int, str]) -> None:
        text = self.text
        for start, end, new in reversed(cuts):
            text = text[:start] + new + text[end:]
        self._load(text)

    def _find(self, place: Place) -> _Item | None:
        start = self._strict.index("{")
        item = _Item("", start, start, self._strict.rindex("}") + 1)
        for depth, key in enumerate(place, 1):
            found = [child for child in self._items(item) if child.key == key]
            if len(found) > 1:
                raise ValueError(f"{_dotted(place[:depth])} is given twice")
            if not found:
                return None
            item = found[0]
        return item

    def _found(self, place: Place) -> _Item:
        item = self._find(place)
        assert item, place
        return item

    def _items(self, container: _Item) -> Iterator[_Item]:
        opener, at, count = self.text[container.value], container.value + 1, 0
        while opener in "{[" and (start := self._next(at)) < container.end - 1:
            key, value = count, start
            if opener == "{":
                key, at = _DECODER.raw_decode(self._strict, start)
                value = self._next(at)
            at = _DECODER.raw_decode(self._strict, value)[1]
            count += 1
            yield _Item(key, start, value, at)

    def _next(self, at: int) -> int:
        return next(_GAP.finditer(self._strict, at)).end()

    def _comma_after(self, item: _Item) -> int | None:
        at = self._bare.find(",", item.end, self._next(item.end))
        return None if at < 0 else at

    def _indent(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _unit(self) -> str:
        first = next(self._items(self._found(())), None)
        return (first and self._indent(first.start)) or "  "


def is_empty(text: str) -> bool:
    """Whether the text holds nothing but comments and space."""
    return not _spaced(_without_comments(text)).strip()


def _dotted(place: Place) -> str:
    """A place as messages name it."""
    return ".".join(key for key in place if isinstance(key, str))


def _without_comments(text: str) -> str:
    def masked(hit: re.Match[str]) -> str:
        filler = _LINE_COMMENT if hit[0].startswith("//") else _BLOCK_COMMENT
        return re.sub(".", filler, hit[0]) if hit[1] else hit[0]

    return _COMMENT.sub(masked, text)


def _spaced(bare: str) -> str:
    spaced = bare.replace(_LINE_COMMENT, " ").replace(_BLOCK_COMMENT, " ")
    return " " + spaced[1:] if spaced.startswith("\ufeff") else spaced
