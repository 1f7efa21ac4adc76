"""The model's responses in a session, each with its usage counted once."""

from collections.abc import Sequence
from typing import NamedTuple

from ropewalk.events import Event, Usage

_BY_MODEL = ("reply", "thinking", "call")
_UNIQUE_ID_LENGTH = 20  # Providers' random ids are at least this long; made-up ones are shorter.


class Reply(NamedTuple):
    """One response. Its prompt held the events before `at`."""

    at: int
    time: float
    model: str
    usage: Usage
    hour_cache: bool
    name: str  # The same in a resumed or forked copy of the session; empty if that cannot be told.


def replies(events: Sequence[Event]) -> list[Reply]:
    """The responses that report usage, in order, from joined events."""
    found: dict[tuple[str, str], Reply] = {}
    starts: dict[tuple[str, str], int] = {}
    unreported: dict[str, int] = {}  # By agent: where the model began since its last report.
    last_call = ""
    for at, event in enumerate(events):
        key = (event.agent, event.turn or event.id)
        if event.kind in _BY_MODEL:
            starts.setdefault(key, at)
            unreported.setdefault(event.agent, at)
        if event.kind == "call":
            last_call = event.id if len(event.id) >= _UNIQUE_ID_LENGTH else ""
        if not event.usage or not any(event.usage):
            continue
        began = unreported.pop(event.agent, at)
        if known := found.get(key):
            found[key] = known._replace(usage=Usage(*map(max, known.usage, event.usage)))
            continue
        if event.turn:
            name = f"{event.turn} {event.time}" if event.time else ""
        else:  # A fork gives the reports that it replays new times, but its calls keep their ids.
            name = last_call and f"{last_call} {event.usage.prompt} {event.usage.output}"
        start = starts.get(key, began)
        found[key] = Reply(start, event.time, event.model, event.usage, event.hour_cache, name)
    return list(found.values())
