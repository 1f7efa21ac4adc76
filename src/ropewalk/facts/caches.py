"""Facts kept in the store's cache, for each session and merged for each project.

Both are brought up to date by adding what is new. The extractor is imported only if anything is.
"""

import time
from typing import TYPE_CHECKING, Any

from ropewalk.events import Event, Session, joined
from ropewalk.facts.model import Fact, ranked, restored

if TYPE_CHECKING:
    from ropewalk.store import Store

EXTRACTOR = 1  # Raise it with any change to what is extracted, or to `Fact`.
TOP = 150  # So many of a project's best facts are kept apart, to be read in a millisecond.
_SECONDS_AN_EVENT = 0.0001
_MOST_PENDING = 16


def of_session(store: "Store", session: Session, deadline: float) -> tuple[list[Fact], str]:
    """A session's facts, and the version of it that they cover, which is older if time ran out."""
    version = store.version(session.id)
    kept = _read(store, "facts-session", session.id, version="0", cursor=None, pending=[])
    known = [restored(row) for row in kept["facts"]]
    backlog = int(version) - int(kept["version"])
    if not backlog or time.monotonic() + backlog * _SECONDS_AN_EVENT > deadline:
        return known, kept["version"]

    from ropewalk.facts.extraction import stated
    from ropewalk.facts.ledger import Ledger
    from ropewalk.facts.staleness import anchored

    news, cursor = store.events_since(session.id, kept["cursor"])
    events = joined([*(Event(*row) for row in kept["pending"]), *news])
    main = [event for event in events if not event.agent]
    ledger = Ledger(known)
    for fact in anchored(list(stated(main, session.id)), events, session.cwd):
        ledger.add(fact._replace(project=session.project_id, branch=fact.branch or session.branch))
    # What a call or an interrupt means depends on what follows it.
    pending = [
        event._replace(usage=None)
        for event in main[-_MOST_PENDING:]
        if (event.kind == "call" and event.output is None)
        or (event.kind == "interrupt" and event is main[-1])
    ]
    found = list(ledger.facts.values())
    state = {"version": version, "cursor": cursor, "pending": pending}
    _write(store, "facts-session", session.id, found, state, session.id)
    return found, version


def of_project(store: "Store", project: str, deadline: float, top: bool) -> list[Fact]:
    """A project's merged facts: all, or only the best. The newest sessions are read first."""
    kept = _read(store, "facts-top" if top else "facts-all", project, seen={})
    known, seen = [restored(row) for row in kept["facts"]], kept["seen"]
    news: dict[str, list[Fact]] = {}
    for session in store.sessions(project):
        if time.monotonic() > deadline:
            break
        if seen.get(session.id, "0") != store.version(session.id):
            found, version = of_session(store, session, deadline)
            if version != seen.get(session.id, "0"):
                news[session.id], seen[session.id] = found, version
                deadline -= len(found) * _SECONDS_AN_EVENT * 2  # Merging them takes time too.
    if not news:
        return known
    merged = ranked(_merged(known, news), time.time())
    if not top:
        _write(store, "facts-all", project, merged, {"seen": seen})
    _write(store, "facts-top", project, merged[:TOP], {"seen": seen})
    replaced = replacements(store, project) if top else {}
    for fact in merged:
        for id in fact.ids:
            replaced.pop(id, None)
            if fact.replaced_by:
                replaced[id] = fact.replaced_by
    _write(store, "facts-replaced", project, [], {"by": replaced})
    return merged


def replacements(store: "Store", project: str) -> dict[str, str]:
    """For each superseded wording in a project, the id of the fact that took its place."""
    return dict(_read(store, "facts-replaced", project, by={})["by"])


def _merged(known: list[Fact], news: dict[str, list[Fact]]) -> list[Fact]:
    from ropewalk.facts.ledger import Ledger

    still_said = {id for found in news.values() for fact in found for id in fact.ids}
    ledger = Ledger(
        fact
        for fact in known
        if fact.id in still_said or any(source.session not in news for source in fact.sources)
    )
    for found in reversed(news.values()):
        for fact in found:
            ledger.add(fact)
    return list(ledger.facts.values())


def _read(store: "Store", topic: str, key: str, **empty: Any) -> dict[str, Any]:
    kept = store.cache.get(topic, key)
    return kept if kept and kept["extractor"] == EXTRACTOR else {"facts": [], **empty}


def _write(
    store: "Store",
    topic: str,
    key: str,
    facts: list[Fact],
    state: dict[str, Any],
    session: str = "",
) -> None:
    store.cache.put(topic, key, {"extractor": EXTRACTOR, "facts": facts, **state}, session=session)
