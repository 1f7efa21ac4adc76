"""Finds the facts that a search query matches, without reading a project's whole list."""

import time
from typing import TYPE_CHECKING

from ropewalk import words
from ropewalk.facts.model import NOTES, Fact, ranked
from ropewalk.store import Scope
from ropewalk.store.entries import SESSION_SHIFT

if TYPE_CHECKING:
    from ropewalk.events import Session
    from ropewalk.store import Store

_MOST_SESSIONS = 8
_STEM = 5


def matching(
    store: "Store",
    query: str,
    project: str | None = None,
    limit: int = 5,
    seconds: float = 0.005,
) -> list[Fact]:
    """The facts that hold every word of the query, current ones first, replaced ones marked.

    It finds all that were added, and those of the newest sessions that match, as far as they are
    cached or can be extracted within `seconds`.
    """
    wanted = words.split(query)
    if not wanted:
        return []
    deadline = time.monotonic() + seconds
    by_project: dict[str, list[Session]] = {
        note.project: []
        for note in store.notes.all(NOTES, project=project)
        if _holds(note.value["text"], wanted)
    }
    if store.settings.facts_enabled:
        scope = Scope(project, facets=("prompt", "reply", "command"))
        passages = store.passages.matching([(word,) for word in wanted], scope)
        numbers = dict.fromkeys(passage[0] >> SESSION_SHIFT for passage in passages)
        for number in list(numbers)[:_MOST_SESSIONS]:
            session, _ = store.passages.session(number)
            by_project.setdefault(session.project_id, []).append(session)
    if not by_project:
        return []

    from ropewalk.facts.knowledge import of_sessions

    found = {
        (id, fact.id): fact
        for id, sessions in by_project.items()
        for fact in of_sessions(store, id, sessions, deadline, lambda text: _holds(text, wanted))
        if fact.status != "rejected"
    }
    return ranked(list(found.values()), time.time())[:limit]


def _holds(text: str, wanted: list[str]) -> bool:
    """Whether each word starts one of the text's, give or take an ending."""
    stems = [word[: max(_STEM, len(word) - 3)] if word.isalpha() else word for word in wanted]
    lowered = text.lower()
    if not all(stem in lowered for stem in stems):
        return False
    spaced = " ".join(["", *words.split(text), lowered])
    return all(f" {stem}" in spaced for stem in stems)
