"""What the conversation has been about: who mentioned each name, and how long ago.

The factors were fitted to what real agents went on to use; see docs/compression.md.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, repeat

from ropewalk.compression.files import only_reads
from ropewalk.compression.names import Lexicon
from ropewalk.compression.record import TYPED, Entry, Record
from ropewalk.events import strings

# How much a mention foretells a later use, by where it was.
_MENTIONS = {
    "used": 5.0,  # In a command or a tool's arguments.
    "asked": 4.3,
    "said": 1.9,
    "written": 1.6,
    "reported": 0.8,  # By a sub-agent.
    "printed": 0.3,
}
_OUTPUTS = ("reported", "printed")
_TASK_FOCUS = 0.5
_CITING_TURNS, _CITING_OUTPUT = 30, 3000
_CITATION = re.compile(
    r"(?<![\w-])([\w-]{1,80}\.[a-z]{1,6})\b(?::(\d{1,6}))?|[Ll]ines? ~?(\d{1,6})", re.ASCII
)


class Attention:
    """The text of files is no mention: a name there counts by the odds of work near it."""

    def __init__(self, record: Record) -> None:
        self.lexicon = Lexicon()
        self.ages = _ages(record)  # For each message, the agent's turns since.
        self.mentions: dict[bytes, float] = defaultdict(float)  # Of each name, weighted.
        self.focus: dict[bytes, float] = {}  # What was lately spoken of or worked on, up to 1.
        self.asked: set[bytes] = set()  # Names in the person's words.
        self.cited: dict[str, set[int]] = defaultdict(set)  # Line numbers, by file name.
        self.answered = {  # The replies that the person's next words follow.
            reply.id
            for reply, then in pairwise(entry.event for entry in record.entries)
            if reply.kind == "reply" and then.kind in TYPED
        }
        self._task: set[bytes] = set()
        later_prompts = sum(entry.event.kind in TYPED for entry in record.entries)
        for entry in record.entries:
            later_prompts -= entry.event.kind in TYPED
            for text, how in _mentions(entry):
                self._note(text, how, self.ages[entry.at], later_prompts)
        for name in self._task:  # The request in hand does not age.
            self.focus[name] = max(self.focus[name], _TASK_FOCUS)

    def _note(self, text: str, how: str, age: int, later_prompts: int) -> None:
        names, mentions = self.lexicon.in_text(text), self.mentions
        # A mention fades with each turn, faster with each new request, and counts less in a crowd.
        fading = (3 + age) ** 0.3 * (1 + later_prompts) ** 0.5 * (10 + len(names)) ** 0.16
        weight = _MENTIONS[how] / fading
        for name in names:
            mentions[name] += weight
        if how not in _OUTPUTS:
            self.focus.update(zip(names, repeat(5 / (5 + age))))
        if how == "asked":
            self.asked |= names
            self._task = names or self._task
        if how == "asked" or (age < _CITING_TURNS and how != "written"):
            self._cite(text[:_CITING_OUTPUT] if how in _OUTPUTS else text)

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
        yield event.text, "asked" if event.kind in TYPED else "said"
        return
    given = "\n".join(strings(event.input))
    if verbs & {"edit", "create"} and "shell" not in verbs:
        yield given, "written"
        return
    yield given, "said" if verbs & {"todo", "delegate"} else "used"
    if event.output and not only_reads(event, entry.actions):
        yield event.output, "reported" if "delegate" in verbs else "printed"
