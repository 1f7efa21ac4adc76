"""Markdown that people edit. It is changed line by line, so all else stays as they wrote it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_ITEM = r"(?:[-*+]|\d{1,3}[.)])\s+(?:\[([\sxX])\]\s+)?(?=\S)"
_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {9, 10})


class Item(NamedTuple):
    """A list item, or a line of a paragraph, with the indented lines that follow it."""

    text: str
    start: int
    end: int
    listed: bool
    ticked: bool


class Document:
    """A text in sections. Names of sections are compared without their case and punctuation."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.lines = [line.decode() for line in text.encode("utf-8", "replace").splitlines()]

    def __str__(self) -> str:
        return "".join(line + self._newline for line in self.lines)

    def fenced(self) -> set[int]:
        """The lines of code blocks. A fence that is never closed hides nothing."""
        inside: set[int] = set()
        fence, opened = "", 0
        for at, line in enumerate(self.lines):
            if fence and line.startswith(fence) and not line.strip(f"{fence[0]} "):
                inside.update(range(opened, at + 1))
                fence = ""
            elif not fence and line.startswith(("```", "~~~")):
                fence, opened = line[: len(line) - len(line.lstrip(line[0]))], at
        return inside

    def headings(self) -> list[tuple[int, int, str]]:
        """The line, level and text of each heading."""
        fenced = self.fenced()
        marked = ((at, line) for at, line in enumerate(self.lines) if line[:1] == "#")
        found = ((at, re.match(r"(#{1,6})\s+(.*)", line)) for at, line in marked)
        return [(at, len(m[1]), m[2].strip()) for at, m in found if m and at not in fenced]

    def spans(self, name: str) -> list[range]:
        """The lines under each heading of that name. A merge can leave more than one."""
        headings = self.headings()
        found = []
        for at, level, text in headings:
            if level > 1 and one_line(text).strip(" :*_#").casefold() == name.casefold():
                ends = (line for line, depth, _ in headings if line > at and depth <= level)
                found.append((level, range(at + 1, next(ends, len(self.lines)))))
        return [span for level, span in found if level == min(depth for depth, _ in found)]

    def text(self, name: str) -> str:
        """What a section holds."""
        return "\n".join(
            self.lines[at].rstrip() for span in self.spans(name) for at in span
        ).strip()

    def items(self, name: str) -> list[Item]:
        """The items of a section."""
        return [item for span in self.spans(name) for item in self.items_in(span)]

    def items_in(self, span: range) -> list[Item]:
        """The items in these lines, each on one line and without its marker."""
        found: list[Item] = []
        for at in span:
            line = one_line(self.lines[at])
            if not line.strip("-=*_") or re.match(r"#+ |<!--|```|~~~", line):
                continue
            if found and found[-1].end == at and self.lines[at][0] in " \t":
                found[-1] = found[-1]._replace(text=f"{found[-1].text} {line}", end=at + 1)
            elif marker := re.match(_ITEM, line):
                found.append(Item(line[marker.end() :], at, at + 1, True, marker[1] in ("x", "X")))
            else:
                found.append(Item(line, at, at + 1, False, False))
        return found

    def append(self, name: str, lines: list[str]) -> None:
        """Add lines to the end of a section, which is made if it is missing."""
        if not self.spans(name):
            self.lines += [""] * any(self.lines[-1:]) + [f"## {name}"]
        if lines:
            span = self.spans(name)[-1]
            last = max((at for at in span if self.lines[at].strip()), default=span.start - 1)
            continues = lines[0].startswith("- ") and re.match(rf"\s|{_ITEM}", self.lines[last])
            gap_before = [] if continues else [""]
            gap_after = [""] * (last + 1 == span.stop < len(self.lines))
            self.lines[last + 1 : last + 1] = [*gap_before, *lines, *gap_after]

    def remove(self, items: Iterable[Item]) -> None:
        """Delete items, and the second empty line that this would leave."""
        for item in sorted(items, key=lambda item: -item.start):
            around = self.lines[item.start - 1 : item.start] + self.lines[item.end : item.end + 1]
            del self.lines[item.start : item.end + (around == ["", ""])]

    def replace(self, name: str, lines: list[str]) -> None:
        """Make these lines all that a section holds."""
        for span in reversed(self.spans(name)):
            del self.lines[span.start : span.stop]
        self.append(name, lines)


def plain(text: str) -> str:
    """Text without control characters, with any kind of line end as a line feed."""
    return "\n".join(text.splitlines()).translate(_CONTROLS)


def one_line(text: str) -> str:
    """Text that can start no heading, list or fence of its own."""
    return " ".join(plain(text).split())


def bullets(texts: Iterable[str]) -> list[str]:
    """A list."""
    return [f"- {one_line(text)}" for text in texts]


def quoted(text: str) -> list[str]:
    """A block quotation, in which nothing can pass for a section or an item of ours."""
    return [f"> {line}".rstrip() for line in plain(text).strip().split("\n")]
