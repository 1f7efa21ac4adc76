"""What is known about a project or a session, as it stands now."""

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from ropewalk.errors import InputError
from ropewalk.events import Session
from ropewalk.facts import caches
from ropewalk.facts.caches import Allowance
from ropewalk.facts.model import KINDS, LATENT, NOTES, RECORD_KINDS, TRUNKS, Fact, ranked
from ropewalk.facts.staleness import checked

if TYPE_CHECKING:
    from ropewalk.store import Store


def facts(
    store: "Store",
    project: str | None = None,
    session: str | None = None,
    kinds: Collection[str] | None = None,
    limit: int | None = None,
    *,
    seconds: float | None = None,
    branch: str | None = None,
    history: bool = False,
) -> list[Fact]:
    """The facts of a session, of a project (an id) or of all projects, best first.

    With `seconds`, it reads new sessions for only about that long, starts no process, and chooses
    among each project's best facts. With `branch`, a fact gives way to what that branch says
    instead. `history` adds the superseded and rejected facts. Stale ones come last.
    """
    wanted = {kinds} if isinstance(kinds, str) else set(kinds or KINDS)
    if unknown := wanted.difference(KINDS, RECORD_KINDS):
        choices = ", ".join(KINDS + RECORD_KINDS)
        raise InputError(f"no kind of fact is named {min(unknown)!r}; choose from {choices}")
    allowance = Allowance(seconds)
    chosen = None if session is None else store.session(session)
    only = chosen.project_id if chosen else project
    projects = _projects(store) if only is None else [only]
    if seconds is None and store.settings.facts_enabled:
        caches.read_ahead(store, projects)
    if chosen:
        found = [
            fact
            for fact in of_sessions(store, chosen.project_id, [chosen], allowance)
            if project in (None, fact.project)
            and any(source.session == chosen.id for source in fact.sources)
        ]
    else:
        found = [fact for id in projects for fact in _of_project(store, id, allowance)]
    found = [
        fact
        for fact in _seen_from(branch, found)
        if fact.kind in wanted and (history or fact.status == "active")
    ]
    now = time.time()
    # Twice the limit leaves enough if some turn out stale.
    found = ranked(checked(store, ranked(found, now)[: limit and 2 * limit], seconds is None), now)
    if wanted.intersection(RECORD_KINDS) and store.settings.facts_enabled:
        from ropewalk.facts.recording import recorded_facts

        sessions = [chosen] if chosen else store.sessions(project)
        found += recorded_facts(store, sessions, wanted)
    return found[:limit]


def catch_up(store: "Store", session: str, seconds: float | None = None) -> None:
    """Read what is new in a session, so that a later call with little time finds its facts."""
    if store.settings.facts_enabled:
        allowance, chosen = Allowance(seconds), store.session(session)
        caches.of_session(store, chosen, allowance)
        # Merging what was just read is quick, and is the point, so it gets time of its own.
        caches.of_project(store, chosen.project_id, Allowance(seconds and seconds / 2))


def of_sessions(
    store: "Store",
    project: str,
    sessions: list[Session],
    allowance: Allowance,
    wanted: Callable[[str], bool] = bool,
) -> list[Fact]:
    """The added facts, and those of these sessions, marked where anything has replaced them."""
    found = [
        fact
        for session in (sessions if store.settings.facts_enabled else ())
        for fact in caches.of_session(store, session, allowance)[0]
        if fact.kind != LATENT and wanted(fact.text)
    ]
    if found:
        caches.of_project(store, project, allowance)
        by = caches.replacements(store, project)
        found = [
            fact._replace(status="superseded", replaced_by=by[fact.id]) if fact.id in by else fact
            for fact in found
        ]
    return [fact for fact in _edited(store, project, found) if wanted(fact.text)]


def _of_project(store: "Store", project: str, allowance: Allowance) -> list[Fact]:
    if not store.settings.facts_enabled:
        return _edited(store, project, [])
    return _edited(store, project, caches.of_project(store, project, allowance))


def _edited(store: "Store", project: str, found: list[Fact]) -> list[Fact]:
    if notes := store.notes.all(NOTES, project=project):
        from ropewalk.facts.amendments import amended

        return amended(found, notes)
    return found


def _projects(store: "Store") -> list[str]:
    ids = [session.project_id for session in store.sessions()]
    return list(dict.fromkeys(ids + [note.project for note in store.notes.all(NOTES)]))


def _seen_from(branch: str | None, found: list[Fact]) -> list[Fact]:
    """Where a side branch contradicts the trunk, only what holds on `branch`."""
    if branch is None:
        return found
    active = {fact.id for fact in found if fact.status == "active"}
    hidden: set[str] = set()
    for fact in found:
        if fact.id in active and fact.branch not in TRUNKS and active.intersection(fact.replaces):
            hidden.update(fact.replaces if fact.branch == branch else [fact.id])
    return [fact for fact in found if fact.id not in hidden]
