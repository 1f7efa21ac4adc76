"""How chosen lines are shown, whoever chose them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Range: TypeAlias = tuple[int, int]

_WIDEST_LINE = 2000
_WIDEST_HEADING, _DEEPEST_HEADING = 80, 8


class Choice(NamedTuple):
    """Line numbers only, in order, so that it can be stored without any of the file's text."""

    ranges: list[Range]
    outline: list[int]  # Lines outside the ranges that head a definition or section.


def rendered(lines: Sequence[str], choice: Choice) -> str:
    """The ranges with line numbers, and each gap as a marker and its headings."""
    return "\n".join(_rows(lines, choice))


def numbered(number: int, line: str) -> str:
    """One line of a range."""
    if len(line) > _WIDEST_LINE:
        line = f"{line[:_WIDEST_LINE]}… ({len(line) - _WIDEST_LINE} more characters)"
    return f"{number}\t{line}"


def heading(number: int, line: str) -> str:
    """One line of the outline."""
    indent = line[: len(line) - len(line.lstrip())][:_DEEPEST_HEADING]
    return f"  {number}: {indent}{line.strip().rstrip('{:( ')[:_WIDEST_HEADING]}"


def gap(first: int, last: int) -> str:
    """The marker for lines left out."""
    return f"[{first}-{last} omitted]"


def _rows(lines: Sequence[str], choice: Choice) -> Iterator[str]:
    waiting = choice.outline[::-1]
    shown = 0
    for first, last in [*choice.ranges, (len(lines) + 1, len(lines))]:
        if first > shown + 1:
            yield gap(shown + 1, first - 1)
        while waiting and waiting[-1] < first:
            number = waiting.pop()
            yield heading(number, lines[number - 1])
        yield from map(numbered, range(first, last + 1), lines[first - 1 : last])
        shown = last
