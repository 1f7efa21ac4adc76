"""Facts kept in the store's cache, for each session and merged for each project.

Both are brought up to date by adding what is new. The extractor is imported only if anything is.
"""

import math
import os
import time
from typing import TYPE_CHECKING, Any

from ropewalk.events import Event, Session, joined
from ropewalk.facts.model import Fact, ranked, restored

if TYPE_CHECKING:
    from ropewalk.store import Store

EXTRACTOR = 11  # Raise it with any change to what is extracted, or to `Fact`.
TOP = 100  # So many of the best facts are also kept apart, for callers in a hurry.
_BATCH, _HURRIED_BATCH = 20_000, 50  # Events.
_SECONDS_AN_EVENT = 0.0001
_EVENTS_A_BATCH = 4  # What fetching and storing one costs.
_LONG_BACKLOG = 4000  # Events. Fewer take less time than starting a process saves.
_MOST_PENDING = 16


class Allowance:
    """How long reading may go on: for `seconds`, or without end.

    The events that usually take so long are always read, so that a small archive gives the same
    answer on a busy machine.
    """

    def __init__(self, seconds: float | None = None) -> None:
        seconds = math.inf if seconds is None else seconds
        self.hurried = seconds < math.inf
        self._deadline = time.monotonic() + seconds
        self._events = seconds / _SECONDS_AN_EVENT

    @property
    def spent(self) -> bool:
        """Whether to stop."""
        return self._events <= 0 and time.monotonic() >= self._deadline

    def charge(self, events: int) -> None:
        """Count a batch that was read, and the time that merging its facts will take."""
        self._events -= events + _EVENTS_A_BATCH
        self._deadline -= events * _SECONDS_AN_EVENT / 5


def of_session(store: "Store", session: Session, allowance: Allowance) -> tuple[list[Fact], int]:
    """A session's facts, or in a hurry its best; and its event count, or 0 if not all read."""
    version = store.event_count(session.id)
    unread: dict[str, Any] = {"version": 0, "cursor": None, "pending": [], "whole": True}
    kept = _read(store, "session-top", session.id, **unread)
    if not (kept["whole"] or allowance.hurried):
        kept = _read(store, "session-all", session.id, **unread)
    known = [restored(row) for row in kept["facts"]]
    if kept["version"] == version or allowance.spent:
        return known, kept["version"]

    from ropewalk.facts.extraction import stated
    from ropewalk.facts.ledger import Ledger
    from ropewalk.facts.staleness import anchored

    ledger = Ledger(known)
    cursor, pending = kept["cursor"], [Event(*row) for row in kept["pending"]]
    batch = _HURRIED_BATCH if allowance.hurried else _BATCH
    while True:
        news, cursor = store.events_since(session.id, cursor, batch)
        allowance.charge(len(news))
        more = len(news) >= batch
        events = joined([*pending, *news])
        ready, pending = _divided(events, more)
        for fact in anchored(list(stated(ready, session.id)), events, session.cwd):
            branch = fact.branch or session.branch
            ledger.add(fact._replace(project=session.project_id, branch=branch))
        if not more or allowance.spent:
            break
    found = list(ledger.facts.values())
    covered = 0 if more else version
    state = {"version": covered, "cursor": cursor, "pending": pending, "whole": kept["whole"]}
    best = found
    if len(found) > TOP:  # Only so long a session needs a second list.
        if not allowance.hurried:
            _write(store, "session-all", session.id, found, state, session.id)
        best, state["whole"] = _best(found), False
    _write(store, "session-top", session.id, best, state, session.id)
    return best if allowance.hurried else found, covered


def _divided(events: list[Event], more: bool) -> tuple[list[Event], list[Event]]:
    """The main agent's events to read now, and those whose meaning depends on what follows."""
    main = [e for e in events if not e.agent and e.kind not in ("thinking", "usage", "notice")]
    held = main[-1:] if more and main and main[-1].kind == "reply" else []
    ready = main[: len(main) - len(held)]
    pending = [
        event
        for event in ready[-_MOST_PENDING:]
        if (event.kind == "call" and event.output is None)
        or (event is ready[-1] and (event.failed or event.kind == "interrupt"))
    ]
    return ready, [event._replace(usage=None) for event in pending + held]


def read_ahead(store: "Store", projects: list[str]) -> None:
    """Extract a long backlog of sessions into the cache, on every core."""
    backlog: dict[str, int] = {}
    for project in projects:
        seen = _read(store, "project-top", project, seen={})["seen"]
        for session in store.sessions(project):
            if unread := store.event_count(session.id) - seen.get(session.id, 0):
                backlog[session.id] = unread
    if sum(backlog.values()) > _LONG_BACKLOG and os.access(store.home, os.W_OK):
        from ropewalk.ingest.helpers import sharing

        with sharing(__package__, store.home, list(backlog), backlog.__getitem__) as share:
            for id in share:
                of_session(store, store.session(id), Allowance())


def of_project(store: "Store", project: str, allowance: Allowance) -> list[Fact]:
    """A project's merged facts: all, or in a hurry the best. The newest sessions come first."""
    top = allowance.hurried
    kept = _read(store, "project-top" if top else "project-all", project, seen={}, passed=[])
    known, seen = [restored(row) for row in kept["facts"]], kept["seen"]
    news: dict[str, list[Fact]] = {}
    for session in store.sessions(project):
        if allowance.spent:
            break
        if seen.get(session.id) != store.event_count(session.id):
            news[session.id], seen[session.id] = of_session(store, session, allowance)
    if not news:
        return known
    merged = _merged(known, news, set(kept["passed"]))
    best = _best(merged)
    # A live session is merged at every turn, so note which of its facts did not make the cut.
    kept_ids = {id for fact in best for id in fact.ids}
    passed = [_mark(fact) for fact in next(iter(news.values())) if fact.id not in kept_ids]
    if not top:
        _write(store, "project-all", project, merged, {"seen": seen, "passed": []})
    _write(store, "project-top", project, best, {"seen": seen, "passed": passed})
    replaced = replacements(store, project) if top else {}
    for fact in merged:
        for id in fact.ids:
            replaced.pop(id, None)
            if fact.replaced_by:
                replaced[id] = fact.replaced_by
    _write(store, "replaced", project, [], {"by": replaced})
    return merged


def replacements(store: "Store", project: str) -> dict[str, str]:
    """For each superseded wording in a project, the id of the fact that took its place."""
    return dict(_read(store, "replaced", project, by={})["by"])


def _best(found: list[Fact]) -> list[Fact]:
    """The best current facts, and the best outdated ones, so that those can still be marked."""
    order = ranked(found, time.time())
    active = sum(fact.status == "active" for fact in order)
    return order[: min(active, TOP)] + order[active : active + TOP // 4]


def _mark(fact: Fact) -> str:
    return f"{fact.id} {len(fact.sources)} {fact.status}"


def _merged(known: list[Fact], news: dict[str, list[Fact]], passed: set[str]) -> list[Fact]:
    from ropewalk.facts.ledger import Ledger

    still_said = {id for found in news.values() for fact in found for id in fact.ids}
    ledger = Ledger(
        fact
        for fact in known
        if fact.id in still_said or any(source.session not in news for source in fact.sources)
    )
    for found in reversed(news.values()):
        for fact in found:
            if _mark(fact) not in passed:
                ledger.add(fact)
    return list(ledger.facts.values())


def _read(store: "Store", topic: str, key: str, **empty: Any) -> dict[str, Any]:
    kept = store.cache.get(f"facts-{topic}", key)
    return kept if kept and kept["extractor"] == EXTRACTOR else {"facts": [], **empty}


def _write(
    store: "Store",
    topic: str,
    key: str,
    facts: list[Fact],
    state: dict[str, Any],
    session: str = "",
) -> None:
    store.cache.put(
        f"facts-{topic}", key, {"extractor": EXTRACTOR, "facts": facts, **state}, session=session
    )
