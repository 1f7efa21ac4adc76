"""Chooses lines for the digest: greedily, those that add the most worth per token."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from ropewalk.compression.names import Names
from ropewalk.compression.sections import Section
from ropewalk.compression.worth import Worth
from ropewalk.tokens import estimate

_GAP_TOKENS, _HEADING_TOKENS, _REF_TOKENS = 1, 3, 9
_HEADING_SHARE = 0.25  # Of its price, since later choices from the section use it too.
_SAMPLE = 2000  # Characters that tell how dense a section's text is.

# A section, its lines, the names in them, their worth apart from those, and their tokens.
_Option = tuple[Section, Sequence[int], Names, float, float]


class Choice(NamedTuple):
    """Lines of a section; with none, its title alone."""

    section: Section
    lines: Sequence[int]
    tokens: float


def choices(sections: Sequence[Section], worth: Worth, shown: str) -> Iterator[Choice]:
    """The best first. A name counts once, and not at all if `shown` has it."""
    weights = worth.attention.weights.copy()
    weight = weights.__getitem__
    weights.update(dict.fromkeys(worth.attention.lexicon.in_text(shown), 0.0))
    titles = dict(
        zip(sections, worth.attention.lexicon.by_line([s.title for s in sections]), strict=True)
    )
    headings = {section: _heading_tokens(section) for section in sections}
    options = list(_options(sections, worth, shown))
    taken: dict[Section, set[int]] = {}

    def cost(option: _Option) -> float:
        """Minus its worth per token, as things now stand."""
        section, lines, names, own, tokens = option
        if section not in taken:
            tokens += headings[section] * (_HEADING_SHARE if lines else 1)
            names += titles[section]
        return -sum(map(weight, dict.fromkeys(names)), own) / tokens

    # Worth only falls as names are covered, so an option is priced again only at the top.
    queue = list(zip(map(cost, options), range(len(options)), strict=True))
    heapq.heapify(queue)
    while queue:
        _, nth = heapq.heappop(queue)
        if not (now := cost(options[nth])):
            continue
        if queue and now > queue[0][0]:
            heapq.heappush(queue, (now, nth))
            continue
        section, lines, names, _, tokens = options[nth]
        before = taken.get(section)
        if before is None:
            before = taken[section] = set()
            tokens += headings[section]
            names += titles[section]
        elif lines:
            tokens *= 1 - len(before.intersection(lines)) / len(lines)
        before.update(lines)
        weights.update(dict.fromkeys(names, 0.0))
        yield Choice(section, lines, tokens)


def _heading_tokens(section: Section) -> int:
    return estimate(section.title) + _HEADING_TOKENS + _REF_TOKENS * bool(section.ref)


def _options(sections: Sequence[Section], worth: Worth, shown: str) -> Iterator[_Option]:
    visible = set(map(str.strip, shown.split("\n")))
    offered = visible.copy()
    files: dict[Section, list[Names]] = {}
    rates: dict[Section, float] = {}
    for section in reversed(sections):  # Of equal lines, the newest is offered.
        names = worth.attention.lexicon.by_line(section.lines)
        sample = "\n".join(section.lines)[:_SAMPLE]
        rate = rates[section] = estimate(sample) / (len(sample) + 1)
        if section.file:
            files[section] = names
        if section.shown:
            continue
        prose = worth.of_lines(section)
        if section.source == "call":
            yield section, (), (), worth.of_title(section), 1
        for at, (line, found, own) in enumerate(zip(section.lines, names, prose, strict=False)):
            if (found or own) and (bare := line.strip()) not in offered:
                offered.add(bare)
                tokens = rate * (len(line) + 1) + _GAP_TOKENS
                yield section, (at,), found, own * tokens, tokens

    # Reads of a file can overlap, and then a line belongs to the newest.
    owners: dict[str, dict[str, Section]] = {}
    for section in sorted(files, key=lambda section: section.entry.at):
        owners.setdefault(section.title, {}).update(zip(section.lines, repeat(section)))
    for section, lines, own in worth.of_blocks(files):
        texts, owner = section.lines[lines.start : lines.stop], owners[section.title]
        if any(owner[text] is section and text.strip() not in visible for text in texts):
            found = tuple(chain.from_iterable(files[section][lines.start : lines.stop]))
            tokens = rates[section] * (sum(map(len, texts)) + len(texts)) + _GAP_TOKENS
            yield section, lines, found, own * tokens**0.5, tokens
