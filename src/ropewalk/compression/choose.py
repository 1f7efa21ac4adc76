"""Chooses lines for the digest: greedily, those that add the most worth per token."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, repeat
from typing import NamedTuple

from ropewalk.compression.names import distinct
from ropewalk.compression.sections import Section
from ropewalk.compression.worth import Worth
from ropewalk.tokens import estimate

_GAP_TOKENS, _HEADING_TOKENS, _REF_TOKENS = 1, 3, 9
_HEADING_SHARE = 0.25  # Of its price, since later choices from the section use it too.
_SAMPLE = 1000  # Characters that tell how dense a section's text is.
_NEARLY_BEST = 0.9

# A section, its lines, the names in them, their worth apart from those, and their tokens.
_Option = tuple[Section, Sequence[int], Sequence[bytes], float, float]


class Choice(NamedTuple):
    """Lines of a section; with none, its title alone."""

    section: Section
    lines: Sequence[int]
    tokens: float


def choices(sections: Sequence[Section], worth: Worth, shown: str) -> Iterator[Choice]:
    """The best first. A name counts once, and not at all if `shown` has it."""
    lexicon = worth.attention.lexicon
    weights = worth.names.copy()
    weight = weights.__getitem__
    weights.update(dict.fromkeys(lexicon.in_text(shown), 0.0))
    in_titles = map(distinct, lexicon.by_line([section.title for section in sections]))
    # The headings that are still to be paid for: the names in each, and its tokens.
    headings = {
        section: (names, _heading_tokens(section))
        for section, names in zip(sections, in_titles, strict=True)
    }

    def merit(option: _Option) -> float:
        """Its worth per token, as things now stand."""
        section, lines, names, own, tokens = option
        if section in headings:
            in_title, price = headings[section]
            own = sum(map(weight, in_title), own)
            tokens += price * _HEADING_SHARE if lines else price
        return sum(map(weight, names), own) / tokens

    options = list(_options(sections, worth, shown))
    queue = [(-merit(option), nth) for nth, option in enumerate(options)]
    heapq.heapify(queue)
    taken: dict[Section, set[int]] = {}
    while queue:
        # Worth only falls as names are covered, so an option is priced again only at the top.
        last, nth = heapq.heappop(queue)
        if not (now := merit(options[nth])):
            continue
        if now < -last * _NEARLY_BEST:
            heapq.heappush(queue, (-now, nth))
            continue
        section, lines, names, _, tokens = options[nth]
        if section in headings:
            in_title, price = headings.pop(section)
            names, tokens, taken[section] = (*names, *in_title), tokens + price, set()
        elif lines:
            tokens *= 1 - len(taken[section].intersection(lines)) / len(lines)
        taken[section].update(lines)
        weights.update(zip(names, repeat(0.0)))
        yield Choice(section, lines, tokens)


def _heading_tokens(section: Section) -> int:
    return estimate(section.title) + _HEADING_TOKENS + _REF_TOKENS * bool(section.ref)


def _options(sections: Sequence[Section], worth: Worth, shown: str) -> Iterator[_Option]:
    visible = set(map(str.strip, shown.split("\n")))
    rates = {section: _tokens_per_character(section) for section in sections if not section.shown}
    yield from _single_lines(rates, worth, visible.copy())

    # Reads of a file can overlap, and then a line belongs to the newest.
    owners: dict[str, dict[str, Section]] = {}
    for section in sorted((one for one in sections if one.file), key=lambda one: one.entry.at):
        owners.setdefault(section.title, {}).update(zip(section.lines, repeat(section)))
    for block in worth.blocks:
        section, lines = block.section, block.lines
        texts, owner = section.lines[lines.start : lines.stop], owners[section.title]
        if any(owner[text] is section and text.strip() not in visible for text in texts):
            tokens = rates[section] * (sum(map(len, texts)) + len(texts)) + _GAP_TOKENS
            yield section, lines, block.names, worth.of_block(block, tokens), tokens


def _single_lines(
    rates: dict[Section, float], worth: Worth, offered: set[str]
) -> Iterator[_Option]:
    """Each line that is worth something, and each call's title. Of equal lines, the newest."""
    for section, rate in reversed(rates.items()):
        if section.source == "call":
            yield section, (), (), worth.of_title(section), 1
        rows = zip(count(), section.lines, worth.by_line[section], worth.of_lines(section))
        for at, line, names, own in rows:
            if (names or own) and (bare := line.strip()) not in offered:
                offered.add(bare)
                tokens = rate * (len(line) + 1) + _GAP_TOKENS
                yield section, (at,), distinct(names), own * tokens, tokens


def _tokens_per_character(section: Section) -> float:
    sample = "\n".join(section.lines[:: 1 + len(section.lines) // 30])[:_SAMPLE]
    return estimate(sample) / (len(sample) + 1)
