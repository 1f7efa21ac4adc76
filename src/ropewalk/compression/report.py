"""What one compression did."""

from typing import Literal, NamedTuple

from ropewalk.compression.plan import Plan
from ropewalk.compression.record import DIGEST_TOOL, Entry, Record

Level = Literal["light", "medium", "heavy", "emergency"]
_AGENTS = ("call", "reply", "thinking")


class Report(NamedTuple):
    """Sizes are in tokens. Events are named by their refs, or without an archive by their ids."""

    before: int
    after: int
    level: Level
    kept: tuple[str, ...]
    dropped: tuple[str, ...]  # Removed or shortened. The digest may still quote them.
    digest: str


def report(record: Record, plan: Plan, level: Level, before: int, after: int) -> Report:
    names: dict[bool, dict[str, None]] = {True: {}, False: {}}
    for entry in record.entries:
        event = entry.event
        if event.tool != DIGEST_TOOL and (event.text.strip() or event.kind == "call"):
            names[is_whole(entry, plan, record)][event.ref or event.id] = None
    dropped = tuple(name for name in names[False] if name not in names[True])
    return Report(before, after, level, tuple(names[True]), dropped, plan.digest)


def is_whole(entry: Entry, plan: Plan, record: Record) -> bool:
    """Whether a plan sends all of an event."""
    event = entry.event
    if entry.at < plan.cut and (event.kind in _AGENTS or entry.at not in plan.kept):
        return False
    if entry.result in plan.edits:
        return False
    parts = record.history.messages[entry.at].parts
    return not any(
        part.kind == "thinking" if event.kind == "thinking" else record.entry(place) is entry
        for index, part in enumerate(parts)
        if (place := (entry.at, index)) in plan.edits
    )
