"""The user's own changes to facts. They are notes, so a rebuild keeps them."""

import time
from typing import TYPE_CHECKING

from ropewalk.errors import InputError
from ropewalk.events import Event
from ropewalk.facts.describing import described
from ropewalk.facts.knowledge import facts
from ropewalk.facts.model import IMPORTANCES, KINDS, NOTES, PERSON, Fact
from ropewalk.facts.statements import statements
from ropewalk.redact import redact

if TYPE_CHECKING:
    from ropewalk.store import Store

MAX_FACT_CHARS = 2000
_MIN_QUOTE = 12


def remember(
    store: "Store",
    text: str,
    kind: str = "decision",
    project: str = "",
    importance: str = "high",
    speaker: str = PERSON,
) -> Fact:
    """Add a fact to a project (an id). It supersedes what it contradicts."""
    fact = _typed(text, kind, importance, speaker)._replace(project=project)
    if speaker == PERSON:  # An agent cannot undo a rejection.
        store.notes.delete(NOTES, _key("retired", fact))
    _add(store, fact)
    store.projects.tie(fact.id, project)
    return fact


def correct(
    store: "Store",
    id: str,
    text: str = "",
    kind: str = "",
    importance: str = "",
    project: str | None = None,
) -> Fact:
    """Give a fact another text, kind or importance. The old text stays in its trail."""
    old = _one(store, id, project)
    new = _typed(text or old.text, kind or old.kind, importance or old.importance, PERSON)
    new = new._replace(project=old.project, replaces=(old.id,))
    if new.id == old.id:
        new = old._replace(text=new.text, kind=new.kind, importance=new.importance)
    store.notes.delete(NOTES, _key("retired", new))
    _add(store, new, as_it_is=True)
    if new.id != old.id:
        _retire(store, old, "superseded", by=new.id)
    return new


def supersede(store: "Store", id: str, by: str, project: str | None = None) -> Fact:
    """Put another fact in a fact's place: the one whose id is `by`, or else that text."""
    by = by.strip()
    if len(by) < 4 or by.lower().strip("0123456789abcdef"):
        return correct(store, id, by or " ", project=project)
    old, new = _one(store, id, project), _one(store, by, project)
    if old.id == new.id or old.project != new.project:
        raise InputError("only another fact of the same project can supersede a fact")
    store.notes.delete(NOTES, _key("retired", new))
    _retire(store, old, "superseded", by=new.id)
    return new._replace(status="active", replaced_by="", replaces=(*new.replaces, old.id))


def reject(store: "Store", id: str, project: str | None = None) -> Fact:
    """Mark a fact as wrong, however often it is said again. `remember` undoes that."""
    fact = _one(store, id, project)
    _retire(store, fact, "rejected")
    return fact._replace(status="rejected")


def propose(
    store: "Store", session: str, quote: str, kind: str, importance: str = "medium"
) -> Fact | None:
    """Store a quote as a fact if the person or the agent said it in that session; else None."""
    chosen = store.session(session)
    text = " ".join(quote.split())
    if kind not in KINDS or importance not in IMPORTANCES:
        return None
    if not _MIN_QUOTE <= len(text) <= MAX_FACT_CHARS:
        return None
    for said in statements(store.events(chosen.id)):
        if text in " ".join(said.text.split()) and (kind != "constraint" or said.speaker == PERSON):
            fact = described(
                text, kind, importance, said.event, chosen.id, said.speaker, "proposed"
            )
            fact = fact._replace(project=chosen.project_id)
            _add(store, fact)
            return fact
    return None


def _typed(text: str, kind: str, importance: str, speaker: str) -> Fact:
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_FACT_CHARS:
        raise InputError(f"a fact has 1 to {MAX_FACT_CHARS:,} characters, not {len(text):,}")
    for name, value, choices in (("kind", kind, KINDS), ("importance", importance, IMPORTANCES)):
        if value not in choices:
            raise InputError(f"a fact's {name} is one of {', '.join(choices)}, not {value!r}")
    now = Event("prompt", "", time=time.time())
    return described(redact(text), kind, importance, now, "", speaker, "added")


def _one(store: "Store", id: str, project: str | None = None) -> Fact:
    typed = id.strip().lower()
    found = [
        fact
        for fact in facts(store, project, history=True)
        if typed and any(known.startswith(typed) for known in fact.ids)
    ]
    if len({fact.project for fact in found}) > 1:  # The same words, said in several projects.
        here = store.project(".").id
        found = [fact for fact in found if fact.project == here] or found
    found = [fact for fact in found if fact.id == typed] or found
    if len(found) > 1:
        raise InputError(f"more than one fact has the id {id}; give all of it, and its --project")
    if not found:
        raise InputError(f"no fact has the id {id!r}; `ropewalk facts` lists them")
    return found[0]


def _add(store: "Store", fact: Fact, as_it_is: bool = False) -> None:
    kept = ("text", "kind", "importance", "speaker", "origin", "time", "branch", "ref")
    value = {name: getattr(fact, name) for name in kept} | {"as_it_is": as_it_is}
    store.notes.put(NOTES, _key("added", fact), value, fact.session, fact.project)


def _retire(store: "Store", fact: Fact, status: str, by: str = "") -> None:
    # The text finds the fact again if a later version cuts the passage elsewhere.
    value = {"id": fact.id, "text": fact.text, "status": status, "by": by}
    store.notes.put(NOTES, _key("retired", fact), value, fact.session, fact.project)


def _key(change: str, fact: Fact) -> str:
    return f"{fact.project} {change} {fact.id}"
