"""What the conversation has been about: who mentioned each name, and how long ago."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

from ropewalk.compression.names import Lexicon
from ropewalk.compression.record import PERSON, Entry, Record
from ropewalk.events import strings

# How much a mention foretells a later use, by where it was.
_MENTIONS = {"used": 2.2, "asked": 2.0, "read": 1.3, "written": 1.2, "said": 1.0, "printed": 0.45}
_TASK_FOCUS = 0.5
_CITING_TURNS, _CITING_OUTPUT = 30, 3000
_CITATION = re.compile(
    r"(?<![\w-])([\w-]{1,80}\.[a-z]{1,6})\b(?::(\d{1,6}))?|[Ll]ines? ~?(\d{1,6})", re.ASCII
)


class Attention:
    def __init__(self, record: Record, gone: Sequence[Entry]) -> None:
        self.lexicon = Lexicon()
        self.ages = _ages(record)  # For each message, the agent's turns since.
        self.weights: dict[bytes, float] = defaultdict(float)  # The worth of keeping a name.
        self.focus: dict[bytes, float] = {}  # What was lately spoken of or worked on, up to 1.
        self.asked: set[bytes] = set()  # Names in the person's words.
        self.cited: dict[str, set[int]] = defaultdict(set)  # Line numbers, by file name.
        self.answered = {
            reply.id
            for reply, then in pairwise(entry.event for entry in record.entries)
            if reply.kind == "reply" and then.kind in PERSON
        }
        self._task: set[bytes] = set()
        going = {entry.event.id for entry in gone}
        for entry in record.entries:
            for text, how in _mentions(entry):
                if how != "read" or entry.event.id in going:  # Else its names stay anyway.
                    self._note(text, how, self.ages[entry.at])
        for name in self._task:  # The request in hand does not age.
            self.focus[name] = max(self.focus[name], _TASK_FOCUS)
        for name, weight in self.weights.items():
            # What starts with a digit is mostly a size, a time or a line number.
            self.weights[name] = weight**0.8 / (10 if name[:1].isdigit() else 1)

    def _note(self, text: str, how: str, age: int) -> None:
        names, weights = self.lexicon.in_text(text), self.weights
        weight = _MENTIONS[how] / (3 + age) ** 0.5
        for name in names:
            weights[name] += weight
        if how not in ("read", "printed"):
            self.focus.update(zip(names, repeat(5 / (5 + age))))
        if how == "asked":
            self.asked |= names
            self._task = names or self._task
        if how == "asked" or (age < _CITING_TURNS and how not in ("read", "written")):
            self._cite(text[:_CITING_OUTPUT] if how == "printed" else text)

    def _cite(self, text: str) -> None:
        """Take in `app.py:12`, and `line 12` after a file's name."""
        name = ""
        for file, after, line in _CITATION.findall(text):
            name = file or name
            if after or line:
                self.cited[name].add(int(after or line))


def _ages(record: Record) -> list[int]:
    ages, age, later = [], 0, ""
    for message in reversed(record.history.messages):
        age += message.role == "assistant" and later != "assistant"
        ages.append(age)
        later = message.role
    return ages[::-1]


def _mentions(entry: Entry) -> Iterator[tuple[str, str]]:
    event, verbs = entry.event, {action.verb for action in entry.actions}
    if event.kind != "call":
        yield event.text, "asked" if event.kind in PERSON else "said"
    elif verbs & {"edit", "create"} and "shell" not in verbs:
        yield "\n".join(strings(event.input)), "written"
    else:
        yield "\n".join(strings(event.input)), "used"
        yield event.output or "", "read" if "read" in verbs else "printed"
