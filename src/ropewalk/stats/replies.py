"""The model's responses in a session, each with its usage counted once."""

from collections.abc import Sequence
from typing import NamedTuple

from ropewalk.events import Event, Usage

_BY_MODEL = ("reply", "thinking", "call")
_UNIQUE_ID_LENGTH = 20  # Random ids are at least this long; counted ones are shorter.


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
    for at, event in enumerate(events):
        key = (event.agent, event.turn or event.id)
        if event.kind in _BY_MODEL:
            starts.setdefault(key, at)
            unreported.setdefault(event.agent, at)
        if not event.usage or not any(event.usage):
            continue
        began = unreported.pop(event.agent, at)
        if known := found.get(key):
            found[key] = known._replace(usage=Usage(*map(max, known.usage, event.usage)))
        else:
            about = (event.time, event.model, event.usage, event.hour_cache, _name(event))
            found[key] = Reply(starts.get(key, began), *about)
    return list(found.values())


def _name(report: Event) -> str:
    """A copy keeps the report's id, or its time, or both, depending on the client."""
    if not report.turn:
        return f"{report.id} {report.usage}" if len(report.id) >= _UNIQUE_ID_LENGTH else ""
    if not report.time:
        return ""
    return f"{report.time} {report.usage if report.kind == 'usage' else report.turn}"
