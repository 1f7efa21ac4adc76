"""Fits headed lists of quotations into a budget."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ropewalk.tokens import estimate

Count = Callable[[str], int]
_LEAST_TOKENS = 20  # A quotation that is cut shorter says nothing.
_LEAST_SHARE = 45
_MOST_MISSES = 6  # Further down, what happens to be short enough is not worth having.
_GAP = " […] "


class Item(NamedTuple):
    """A line of a section."""

    text: str
    ref: str = ""
    place: float = 0  # Items are chosen in the order given, and shown in the order of this.
    may_cut: bool = False


class Section(NamedTuple):
    """The sections take turns: up to `share` of the budget, up to `most`, and then what is left."""

    name: str
    title: str
    items: Sequence[Item]
    share: float
    most: float = 1.0


def fitted(
    sections: Sequence[Section], budget: int, count: Count | None = None, more: str = ""
) -> str:
    """As much as fits. If anything is left out, a last line says what, and then `more`."""
    count = count or estimate
    sections = [section for section in sections if section.items]
    if not sections:
        return ""
    room = budget - (count(more) + 20 if more else 0)
    while room > 0:
        chosen = _chosen(sections, room, count)
        lines = [
            line
            for section, taken in zip(sections, chosen, strict=True)
            if taken
            for line in (f"{section.title}:", *(line for _, line, _ in sorted(taken.values())))
        ]
        if lines and more and (omitted := _omitted(sections, chosen)):
            lines.append(f"Left out: {omitted}. {more}")
        text = "\n".join(lines)
        if (excess := count(text) - budget) <= 0:
            return text
        room -= excess + 2
    return ""


_Taken = dict[int, tuple[tuple[float, int], str, int]]  # An item's order, line and tokens.


def _chosen(sections: Sequence[Section], room: int, count: Count) -> list[_Taken]:
    chosen: list[_Taken] = [{} for _ in sections]
    whole = [[_line(item, item.text) for item in section.items] for section in sections]
    costs = [[0] * len(lines) for lines in whole]
    spent = [0] * len(sections)
    left = room
    for turn in range(3):
        for at, section in enumerate(sections):
            share = (section.share, section.most, 1)[turn]
            taken, limit = chosen[at], max(int(room * share), _LEAST_SHARE if share else 0)
            misses = 0
            for nth, item in enumerate(section.items):
                line = whole[at][nth]
                _, before, paid = taken.get(nth, (0, "", 0))
                heading = 0 if taken else count(section.title) + 2
                free = min(left, limit - spent[at]) + paid - heading
                if free < 4 or misses == _MOST_MISSES:
                    break
                if before == line:
                    continue
                cost = costs[at][nth] = costs[at][nth] or count(line) + 1
                if cost > free and item.may_cut and free >= _LEAST_TOKENS:
                    line, cost = _shortened(item, cost, free, count)
                if paid < cost <= free:
                    taken[nth] = ((item.place, nth), line, cost)
                    spent[at] += heading + cost - paid
                    left -= heading + cost - paid
                else:
                    misses += 1
    return chosen


def _line(item: Item, text: str) -> str:
    """Later lines are indented, so that quoted text cannot pass for a heading."""
    quoted = "\n  ".join(line for line in text.splitlines() if line.strip())
    return f"- {quoted} [{item.ref}]" if item.ref else f"- {quoted}"


def _shortened(item: Item, cost: int, free: int, count: Count) -> tuple[str, int]:
    text, size, line = item.text, len(item.text), ""
    while cost > free and size > 1:
        size = int(size * free / cost * 0.95)
        head, tail = text[: size * 3 // 4], text[len(text) - size // 4 :]
        line = _line(item, (head.rpartition(" ")[0] or head) + _GAP + tail.split(" ", 1)[-1])
        cost = count(line) + 1
    return line, cost


def _omitted(sections: Sequence[Section], chosen: list[_Taken]) -> str:
    missing: dict[str, int] = {}
    for section, taken in zip(sections, chosen, strict=True):
        whole = sum(
            line == _line(section.items[n], section.items[n].text)
            for n, (_, line, _) in taken.items()
        )
        if whole < len(section.items):
            missing[section.name] = missing.get(section.name, 0) + len(section.items) - len(taken)
    return ", ".join(f"{name} ({number or 'part'})" for name, number in missing.items())
