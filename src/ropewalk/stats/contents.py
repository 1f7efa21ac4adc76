"""The events that a window holds, sized in the model's own tokens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from ropewalk import actions
from ropewalk.events import Action, Event
from ropewalk.stats.cuts import Cut
from ropewalk.stats.labels import kind_of, label_of, short_path
from ropewalk.stats.replies import replies
from ropewalk.tokens import estimate

# A model's tokens for each estimated one. More than that is not in the transcript.
_LEAST_SCALE, _MOST_SCALE = 0.5, 2.0
_PACE_TURNS = 10


class Item(NamedTuple):
    """One event in the window."""

    kind: str
    tool: str
    label: str
    tokens: int
    ref: str


class Reread(NamedTuple):
    """A file whose lines are in the window more than once. `tokens` are those of the copies."""

    path: str
    reads: int
    tokens: int


class Held(NamedTuple):
    """An event, what it is and did, and its size as estimated."""

    event: Event
    kind: str
    done: list[Action]
    size: int


class Contents:
    """What the last cut left of one agent's events, and all that came since.

    `fixed` is the size of the system prompt and tools, where the events' usage does not tell it.
    """

    def __init__(self, events: Sequence[Event], cuts: Sequence[Cut], fixed: int = 0) -> None:
        counted = [reply for reply in replies(events) if reply.usage.prompt]
        self._recent = [reply for reply in counted if not cuts or reply.at >= cuts[-1].at]
        self.model = next((reply.model for reply in reversed(counted) if reply.model), "")
        self.hour_cache = any(reply.hour_cache for reply in self._recent)
        self._fixed_kind = "system"
        if counted:
            opening = events[: counted[0].at]
            fixed = max(counted[0].usage.prompt - sum(estimate(e.content) for e in opening), 0)
            if not opening:  # The transcript begins midway, after history that it does not tell.
                self._fixed_kind, fixed = "unrecorded", 0 if cuts else fixed
        by_place = _held(events, cuts)
        self.held = list(by_place.values())
        self._fixed, self.scale, self.measured, self._unrecorded = fixed, 1.0, False, 0
        if self._recent:
            last = self._recent[-1]
            sent = sum(held.size for at, held in by_place.items() if at < last.at)
            self._calibrate(last.usage.prompt, sent)

    def by_kind(self) -> Counter[str]:
        """Tokens for each kind of thing."""
        found = Counter(unrecorded=self._unrecorded)
        found[self._fixed_kind] += self._fixed
        for held in self.held:
            found[held.kind] += round(self.scale * held.size)
        return found

    def largest(self, count: int) -> list[Item]:
        """The largest events."""
        return [
            Item(kind, event.tool, label_of(event, done), round(self.scale * size), event.ref)
            for event, kind, done, size in nlargest(count, self.held, key=lambda held: held.size)
        ]

    def rereads(self) -> list[Reread]:
        """Most wasteful first. Reading another part of a file is no repeat, so it goes by lines."""
        texts: dict[str, list[str]] = defaultdict(list)
        for event, _, done, _ in self.held:
            for action in done:
                if action.verb == "read" and action.path and action.text and not action.failed:
                    texts[short_path(action.path, event.cwd)].append(action.text)
        found = [
            Reread(path, len(copies) + 1, round(self.scale * sum(map(estimate, copies))))
            for path, reads in texts.items()
            if (copies := _copies(reads))
        ]
        return sorted(found, key=lambda read: -read.tokens)

    def turns_to_grow(self, tokens: int) -> int | None:
        """At the pace of the last few; None if they did not grow."""
        sizes = [reply.usage.prompt for reply in self._recent[-_PACE_TURNS:]]
        grown = sizes[-1] - sizes[0] if sizes else 0
        return tokens * (len(sizes) - 1) // grown if grown > 0 else None

    def _calibrate(self, counted: int, sent: int) -> None:
        """Share the provider's count between the fixed part, the `sent` events and the rest."""
        if counted < sent * _LEAST_SCALE:  # A mock's, or a truncating server's.
            return
        if sent:
            self.scale = min(max((counted - self._fixed) / sent, _LEAST_SCALE), _MOST_SCALE)
        rest = max(counted - round(self.scale * sent), 0)
        self._fixed, self.measured = min(self._fixed, rest), True
        if self.scale == _MOST_SCALE or not sent:
            self._unrecorded = rest - self._fixed


def _held(events: Sequence[Event], cuts: Sequence[Cut]) -> dict[int, Held]:
    """By place. A digest's place is -1."""
    found = {}
    if cuts and cuts[-1].by == "ropewalk":
        found[-1] = Event("summary", "digest", cuts[-1].text)
        found |= {at: events[at] for at in cuts[-1].kept}
    start = cuts[-1].at if cuts else 0
    found |= enumerate(events[start:], start)
    # What a client says before anyone else does is its system prompt.
    opening = next((at for at, event in enumerate(events) if event.kind != "notice"), len(events))
    held = {}
    for at, event in found.items():
        if event.text or event.kind == "call":
            done = actions.of(event)
            kind = "system" if 0 <= at < opening else kind_of(event, done)
            held[at] = Held(event, kind, done, estimate(event.content))
    return held


def _copies(reads: Sequence[str]) -> list[str]:
    """The lines that were seen before, for each read that is mostly such lines."""
    seen: set[str] = set()
    found = []
    for text in reads:
        lines = text.split("\n")
        again = "\n".join(filter(seen.__contains__, lines))
        seen.update(lines)
        if 2 * len(again) > len(text):
            found.append(again)
    return found
