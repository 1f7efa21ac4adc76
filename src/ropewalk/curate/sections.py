"""Cut a file into sections: definitions where there is a grammar, and paragraphs elsewhere."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The wheel (`tree_sitter_` and this), its function, and the files that it reads.
_GRAMMARS = (
    ("bash", "language", ".sh .bash"),
    ("c", "language", ".c"),
    ("c_sharp", "language", ".cs"),
    ("cpp", "language", ".cc .cpp .cxx .h .hh .hpp .cu"),
    ("go", "language", ".go"),
    ("java", "language", ".java"),
    ("javascript", "language", ".js .jsx .mjs .cjs"),
    ("php", "language_php", ".php"),
    ("python", "language", ".py .pyi"),
    ("ruby", "language", ".rb .rake"),
    ("rust", "language", ".rs"),
    ("typescript", "language_typescript", ".ts .mts .cts"),
    ("typescript", "language_tsx", ".tsx"),
)
_PROSE = (".md", ".mdx", ".markdown")
_DEFINITION = (
    r"^(?:function|method|constructor|class|struct|enum|interface|impl|trait|type|type_alias|mod)"
    r"_(?:decl|defin|item|specifier)|^(?:decorated_|export_statement|(?:class|module|method)$)"
)
_PREAMBLE = r"comment|attribute|decorator"

Fits: TypeAlias = Callable[[int, int], bool]  # Whether rows `start:end` may be one section.
Cuts: TypeAlias = Iterator[tuple[int, int | None]]  # A section's first row, and its heading's.


class Section(NamedTuple):
    """Rows `start:end`, counted from 0."""

    start: int
    end: int
    heading: int | None  # The row that names it.


def sections(lines: Sequence[str], name: str, fits: Fits) -> list[Section]:
    """Sections that cover the file. Each is whole, unless `fits` finds it too large."""
    extension = os.path.splitext(name)[1].lower()
    if language := _language(extension):
        from tree_sitter import Parser

        tree = Parser(language).parse("\n".join(lines).encode("utf-8", "replace"))
        cuts = _definitions(tree.root_node, fits)
    else:
        cuts = _headings(lines) if extension in _PROSE else _blocks(lines)
    headings: dict[int, int | None] = {0: None}
    for start, heading in cuts:
        if headings.get(start) is None:
            headings[start] = heading
    starts = sorted(headings)
    return [
        part
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)
        for part in _paragraphs(lines, Section(start, end, headings[start]), fits)
    ]


@cache
def _language(extension: str) -> "Language | None":
    for wheel, function, extensions in _GRAMMARS:
        if extension in extensions.split():
            from tree_sitter import Language

            return Language(getattr(import_module(f"tree_sitter_{wheel}"), function)())
    return None


def _definitions(root: "Node", fits: Fits) -> Cuts:
    """Cut around each node of several lines, and inside those that are too large."""
    parents = [root]
    while parents:
        parent = parents.pop()
        preamble = None
        reached = -1 if parent == root or not parent.prev_sibling else parent.start_point[0]
        after_block = False
        for node in parent.named_children:
            first, last = node.start_point[0], node.end_point[0]
            own_line, reached = first > reached, last - (node.end_point[1] == 0)
            if re.search(_PREAMBLE, node.type):
                preamble = first if preamble is None and own_line else preamble
                continue
            defines = re.search(_DEFINITION, node.type) or (parent == root and last > first + 2)
            if own_line and (defines or after_block or last > first + 2):
                yield first if preamble is None else preamble, _name_row(node) if defines else None
            preamble, after_block = None, bool(defines) or last > first + 2
            if last > first and not fits(first, reached + 1):
                parents.append(node)


def _name_row(node: "Node") -> int:
    """Past any decorators and annotations."""
    named = node.child_by_field_name("definition") or node.child_by_field_name("name") or node
    return named.start_point[0]


def _headings(lines: Sequence[str]) -> Cuts:
    fenced = False
    for row, line in enumerate(lines):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if not fenced and re.match(r"#{1,6} ", line):
            yield row, row


def _blocks(lines: Sequence[str]) -> Cuts:
    """Paragraphs that start at the margin, which in most languages are definitions too."""
    for row, line in enumerate(lines):
        if line[:1].strip() and (row == 0 or not lines[row - 1].strip()):
            yield row, row


def _paragraphs(lines: Sequence[str], section: Section, fits: Fits) -> Iterator[Section]:
    """Halve a section until it fits, at the empty line nearest its middle if it has one."""
    start, end, heading = section
    if end - start < 2 or fits(start, end):
        yield section
        return
    middle, reach = (start + end) // 2, (end - start) // 3
    breaks = (row for row in range(middle - reach, middle + reach) if not lines[row - 1].strip())
    cut = min(breaks, key=lambda row: abs(row - middle), default=middle)
    cut = max(cut, start + 1)
    above = heading is not None and heading < cut
    yield from _paragraphs(lines, Section(start, cut, heading if above else None), fits)
    yield from _paragraphs(lines, Section(cut, end, None if above else heading), fits)
