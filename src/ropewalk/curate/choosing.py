"""Spend a budget on the best sections of a file and on an outline of the others."""

from collections.abc import Sequence
from itertools import accumulate

from ropewalk import tokens
from ropewalk.curate import relevance
from ropewalk.curate.layout import Choice, Range, gap, heading, numbered, rendered
from ropewalk.curate.sections import Section, sections
from ropewalk.errors import InputError

_SECTION_SHARE = 0.5  # Of the budget. A definition that is larger is shown in parts.
_OUTLINE_SHARE = 0.1


def chosen(
    lines: Sequence[str], name: str, about: str, budget: int, wanted: Sequence[Range] = ()
) -> Choice:
    """A choice whose rendering is within `budget` tokens: the whole file, if that fits.

    Sections that reach into a `wanted` range go first, in the order of those ranges.
    """
    if not lines:
        return Choice([], [])
    costs = [tokens.estimate(numbered(at, line) + "\n") for at, line in enumerate(lines, 1)]
    sums = [0, *accumulate(costs)]
    whole = Choice([(1, len(lines))], [])
    if sums[-1] <= 2 * budget and tokens.estimate(rendered(lines, whole)) <= budget:
        return whole
    largest = budget * _SECTION_SHARE
    parts = sections(lines, name, lambda start, end: sums[end] - sums[start] <= largest)
    scores = relevance.scores(lines, parts, name, about)
    ranked = [parts[at] for at in sorted(range(len(parts)), key=lambda at: -scores[at])]
    ranked.sort(key=lambda part: _first_reached(part, wanted))
    room = budget
    while True:
        choice = _filled(lines, ranked, sums, room)
        # The estimate of a text is not quite the sum of its lines' estimates.
        excess = tokens.estimate(rendered(lines, choice)) - budget
        if excess <= 0:
            return choice
        if room <= 0:
            raise InputError(f"a budget of {budget} tokens is too small to show anything")
        room -= max(excess, budget // 100)


def _first_reached(part: Section, wanted: Sequence[Range]) -> int:
    reached = (first <= part.end and part.start < last for first, last in wanted)
    return [*reached, True].index(True)


def _filled(lines: Sequence[str], ranked: list[Section], sums: list[int], room: int) -> Choice:
    marker = tokens.estimate(gap(len(lines), len(lines)) + "\n")
    headings = {
        row: tokens.estimate(heading(row + 1, lines[row]) + "\n")
        for part in ranked
        if (row := part.heading) is not None
    }
    reserve = min(sum(headings.values()), int(room * _OUTLINE_SHARE))
    room -= marker
    taken: list[Section] = []
    edges = {0, len(lines)}
    for part in ranked:
        # A section splits a gap in two, shortens one or closes one.
        gaps = 1 - (part.start in edges) - (part.end in edges)
        cost = sums[part.end] - sums[part.start] + marker * gaps
        if cost <= room - reserve:
            room -= cost
            taken.append(part)
            edges |= {part.start, part.end}
            headings.pop(-1 if part.heading is None else part.heading, None)
    outline = []
    for row, cost in headings.items():
        if cost <= room:
            room -= cost
            outline.append(row + 1)
    return Choice(_ranges(taken), sorted(outline))


def _ranges(taken: list[Section]) -> list[Range]:
    ranges: list[Range] = []
    for start, end, _ in sorted(taken):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == start else start + 1
        ranges.append((first, end))
    return ranges
