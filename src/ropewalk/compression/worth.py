"""How likely the agent is to need a line, or a part of a file, again.

The factors were fitted to what real agents went on to use and edit; see docs/compression.md.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat

from ropewalk import actions
from ropewalk.compression.attention import Attention
from ropewalk.compression.files import File
from ropewalk.compression.names import Names
from ropewalk.compression.sections import Section
from ropewalk.compression.trim import TROUBLE

# What a token of text is worth, on the scale of `Attention.weights`.
_MUST_STAY, _PERSONS_WORDS, _JUST_NOW, _TROUBLE = 100.0, 0.05, 0.04, 0.003
_PROSE = {"reply": 0.003, "thinking": 0.001, "digest": 0.003}
_ANSWERED = 3  # Times as much, for a reply that the person's next words refer to.
_NEAR_TURNS = 3
_TITLE_TOKENS = 10

# The odds of an edit, against those for a file that was only read.
_CREATED, _EDITED, _ASKED_ABOUT, _CITED, _FILE_END = 0.07, 0.2, 1.4, 2.0, 0.5
_BLOCK_LINES = range(10, 30)
_CITED_LINES = 3


class Worth:
    """`room` is the digest's size in tokens."""

    def __init__(self, attention: Attention, room: int, keep_replies: bool) -> None:
        self.attention = attention
        self._keep_replies = keep_replies
        # A large digest can hold nearly every name, which is worth more than one more block.
        self._edit = 8.5 * (4000 / min(max(room, 3000), 16_000)) ** 0.7

    def of_title(self, section: Section) -> float:
        """The worth of knowing that a call was made, apart from the names in it."""
        return _TITLE_TOKENS * self._of_prose(section)

    def of_lines(self, section: Section) -> Iterable[float]:
        """What a token of each line is worth, apart from the names in it."""
        prose = self._of_prose(section)
        if section.source != "call" or not section.entry.event.failed:
            return repeat(prose)
        trouble = prose + _TROUBLE * self._freshness(section)
        return [trouble if TROUBLE.search(line) else prose for line in section.lines]

    def of_blocks(
        self, files: Mapping[Section, list[Names]]
    ) -> Iterator[tuple[Section, range, float]]:
        """Runs of files' lines, each with the worth of having it at hand for an edit."""
        attention = self.attention
        spread = Counter(chain.from_iterable(chain.from_iterable(files.values())))
        pull = {name: attention.focus.get(name, 0) / count**0.5 for name, count in spread.items()}
        odds: dict[str, float] = {}
        for section, names in files.items():
            if section.shown or not (file := section.file):
                continue
            if file.path not in odds:
                odds[file.path] = self._of_file(file)
            base = odds[file.path] * (1 + attention.ages[section.entry.at]) ** -0.45
            cited = attention.cited.get(file.path.rpartition("/")[2], ()) if section.line else ()
            marks = {
                line - section.line + near
                for line in cited
                for near in (-_CITED_LINES, 0, _CITED_LINES)
            }
            blocks = list(_blocks(section.lines))
            inside = (dict.fromkeys(chain(*names[one.start : one.stop])) for one in blocks)
            pulls = [0.0, *(sum(map(pull.__getitem__, found)) for found in inside), 0.0]
            for nth, block in enumerate(blocks, 1):
                worth = base * (1 + pulls[nth] + 0.2 * (pulls[nth - 1] + pulls[nth + 1])) ** 1.3
                worth *= 1 if marks.isdisjoint(block) else _CITED
                yield section, block, worth * (_FILE_END if nth == len(blocks) > 1 else 1)

    def _of_file(self, file: File) -> float:
        """Agents edit what they have read and not yet changed, and seldom what they created."""
        attention = self.attention
        odds = self._edit * (20 + sum(one.text.count("\n") + 1 for one in file.stretches)) ** -0.42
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
        worth = _PROSE.get(section.source, 0.0) * self._freshness(section)
        return worth * (_ANSWERED if event.id in self.attention.answered else 1)

    def _freshness(self, section: Section) -> float:
        return 1 + 10 / (1 + self.attention.ages[section.entry.at])


def _blocks(lines: Sequence[str]) -> Iterator[range]:
    """Runs of lines that end where an edit is least likely to cross: at an outer paragraph."""
    start = 0
    while start < len(lines):
        latest = min(start + _BLOCK_LINES.stop, len(lines))
        breaks = [
            (len(lines[at]) - len(lines[at].lstrip()), at)
            for at in range(start + _BLOCK_LINES.start, latest)
            if not lines[at - 1] and lines[at]
        ]
        stop = min(breaks)[1] if breaks else latest
        yield range(start, stop)
        start = stop
