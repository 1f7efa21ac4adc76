"""How likely the agent is to need a name, a line or a part of a file again.

The factors were fitted to what real agents went on to use and edit; see docs/compression.md.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from typing import NamedTuple

from ropewalk import actions
from ropewalk.compression.attention import Attention
from ropewalk.compression.files import File
from ropewalk.compression.lines import TROUBLE
from ropewalk.compression.names import distinct
from ropewalk.compression.sections import Section

# What a token of text is worth, on the scale of `Worth.names`.
_MUST_STAY, _PERSONS_WORDS, _JUST_NOW, _TROUBLE = 100.0, 0.05, 0.04, 0.003
_PROSE = {"reply": 0.003, "thinking": 0.001, "digest": 0.003}
_ANSWERED = 3  # Times as much, for a reply that the person's next words refer to.
_GIST = 4  # And again for its first line.
_NEAR_TURNS = 3
_TITLE_TOKENS = 10

# The odds of an edit, against those for a file that was only read.
_CREATED, _EDITED, _ASKED_ABOUT, _CITED, _FILE_END = 0.07, 0.2, 1.4, 2.0, 0.5
_FEWEST_LINES, _MOST_LINES = 10, 30
_CITED_LINES = 3

# The worth of a block against that of a name, and what a block's odds add to each name in it.
_EDIT, _NAME, _NAME_IN_BLOCK = 8.6, 1.35, 3.2
_NUMBER = 0.3  # What starts with a digit is mostly a size, a time or a line number.


class Block(NamedTuple):
    """A run of a file's lines."""

    section: Section
    lines: range
    names: Sequence[bytes]
    odds: float  # Of an edit there.


class Worth:
    """`room` is the digest's size in tokens."""

    def __init__(
        self, attention: Attention, sections: Sequence[Section], room: int, keep_replies: bool
    ) -> None:
        self.attention = attention
        self._keep_replies = keep_replies
        # A large digest can hold nearly every name, which is worth more than one more block.
        self._edit = _EDIT * (4000 / min(max(room, 3000), 16_000)) ** 1.15
        self.by_line = {one: attention.lexicon.by_line(one.lines) for one in sections}
        self.blocks = list(self._blocks([one for one in sections if one.file]))
        self.names = self._names()

    def of_title(self, section: Section) -> float:
        """The worth of knowing that a call was made, apart from the names in it."""
        return _TITLE_TOKENS * self._of_prose(section)

    def of_lines(self, section: Section) -> Iterable[float]:
        """What a token of each line is worth, apart from the names in it."""
        prose, event = self._of_prose(section), section.entry.event
        if event.id in self.attention.answered:
            return chain([prose * _GIST], repeat(prose))
        if section.source != "call" or not event.failed:
            return repeat(prose)
        trouble = prose + _TROUBLE * self._freshness(section)
        return [trouble if TROUBLE.search(line) else prose for line in section.lines]

    def of_block(self, block: Block, tokens: float) -> float:
        """The worth of having it at hand for an edit, apart from the names in it."""
        return float(self._edit * block.odds * tokens**0.5)

    def _names(self) -> dict[bytes, float]:
        """New code uses the names around the place that it changes."""
        mentions = self.attention.mentions.copy()
        for block in self.blocks:
            weight = _NAME_IN_BLOCK * block.odds
            for name in block.names:
                mentions[name] += weight
        weights = {
            name: _NAME * weight**0.84 * (_NUMBER if name[:1].isdigit() else 1)
            for name, weight in mentions.items()
        }
        return defaultdict(float, weights)

    def _blocks(self, files: Sequence[Section]) -> Iterator[Block]:
        """The odds are high for a block that holds names under discussion and few others hold."""
        attention = self.attention
        everywhere = b"".join(chain.from_iterable(map(self.by_line.__getitem__, files))).split()
        spread = Counter(filter(attention.focus.__contains__, everywhere))
        pull = {name: attention.focus[name] / count**0.5 for name, count in spread.items()}
        of_file = cache(self._of_file)
        for section in files:
            if section.shown or not section.file:
                continue
            base = of_file(section.file) * (1 + attention.ages[section.entry.at]) ** -0.45
            runs, by_line = list(_paragraphs(section.lines)), self.by_line[section]
            names = [distinct(b"".join(by_line[run.start : run.stop])) for run in runs]
            pulls = [
                0.0,
                *(sum(pull[name] for name in found if name in pull) for found in names),
                0.0,
            ]
            cited = self._cited(section, section.file)
            for nth, (run, found) in enumerate(zip(runs, names, strict=True), 1):
                odds = base * (1 + pulls[nth] + 0.2 * (pulls[nth - 1] + pulls[nth + 1])) ** 1.3
                odds *= 1 if cited.isdisjoint(run) else _CITED
                yield Block(section, run, found, odds * (_FILE_END if nth == len(runs) > 1 else 1))

    def _cited(self, section: Section, file: File) -> set[int]:
        """The section's lines that are at or near one that was named by its number."""
        numbers = self.attention.cited.get(file.path.rpartition("/")[2], ()) if section.line else ()
        nearby = (-_CITED_LINES, 0, _CITED_LINES)
        return {number - section.line + step for number in numbers for step in nearby}

    def _of_file(self, file: File) -> float:
        """Agents edit what they have read and not yet changed, and seldom what they created."""
        attention = self.attention
        odds = (20 + sum(one.text.count("\n") + 1 for one in file.stretches)) ** -0.42
        if file.created:
            odds *= _CREATED
        elif file.edited is not None:
            odds *= _EDITED * (1 + 4.5 / (3 + attention.ages[file.edited]))
        asked = attention.asked & attention.lexicon.in_text(file.path)
        return float(odds * (_ASKED_ABOUT if asked else 1))

    def _of_prose(self, section: Section) -> float:
        event, age = section.entry.event, self.attention.ages[section.entry.at]
        called = section.source == "call"
        if section.source == "file":
            return 0.0
        if section.source == "reply" and self._keep_replies:
            return _MUST_STAY
        if called and (actions.answers(event) or actions.objection(event)):
            return _MUST_STAY
        if section.source == "person" or (called and actions.approved_plan(event)):
            return _PERSONS_WORDS
        if age <= _NEAR_TURNS and section.source != "digest":
            return _JUST_NOW / max(age, 1)
        reported = any(action.verb == "delegate" for action in section.entry.actions)
        worth = _PROSE.get("reply" if reported else section.source, 0.0) * self._freshness(section)
        return worth * (_ANSWERED if event.id in self.attention.answered else 1)

    def _freshness(self, section: Section) -> float:
        return 1 + 10 / (1 + self.attention.ages[section.entry.at])


def _paragraphs(lines: Sequence[str]) -> Iterator[range]:
    """Runs of lines that end where an edit is least likely to cross: at an outer paragraph."""
    start = 0
    while start < len(lines):
        latest = min(start + _MOST_LINES, len(lines))
        breaks = [
            (len(lines[at]) - len(lines[at].lstrip()), at)
            for at in range(start + _FEWEST_LINES, latest)
            if not lines[at - 1] and lines[at]
        ]
        stop = min(breaks)[1] if breaks else latest
        yield range(start, stop)
        start = stop
