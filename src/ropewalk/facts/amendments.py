"""Applies the user's notes to extracted facts, each time those are read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ropewalk.events import Event
from ropewalk.facts.describing import described
from ropewalk.facts.ledger import Ledger
from ropewalk.facts.model import LATENT, Fact

if TYPE_CHECKING:
    from ropewalk.store import Note


def amended(found: list[Fact], notes: Iterable["Note"]) -> list[Fact]:
    """The facts with those that `editing` added, and marked where it retired them."""
    ledger = Ledger(fact for fact in found if fact.kind != LATENT)
    for note in notes:
        if "status" in note.value:
            _retire(ledger, **note.value)
        elif note.value["as_it_is"]:  # A correction can be so small that it looks like a repeat.
            fact = _added(note)
            known = ledger.facts.get(fact.id, fact)
            ledger.enter(fact._replace(sources=known.sources, anchors=known.anchors))
        else:
            ledger.add(_added(note))
    return list(ledger.facts.values())


def _retire(ledger: Ledger, id: str, text: str, status: str, by: str) -> None:
    fact = next((fact for fact in ledger.find(id, text) if fact.id != by), None)
    if fact and by in ledger.facts:
        ledger.supersede(fact, ledger.facts[by]._replace(status="active", replaced_by=""))
    elif fact:
        ledger.enter(fact._replace(status=status, replaced_by=by))


def _added(note: "Note") -> Fact:
    said = note.value
    event = Event("prompt", "", time=said["time"], branch=said["branch"], ref=said["ref"])
    text, kind, importance = said["text"], said["kind"], said["importance"]
    fact = described(text, kind, importance, event, note.session, said["speaker"], said["origin"])
    return fact._replace(project=note.project)
