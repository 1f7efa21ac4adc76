"""Which facts a brief shows, and under what heading."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ropewalk import facts
from ropewalk.events import Session
from ropewalk.facts.model import PERSON, Fact
from ropewalk.working import presence
from ropewalk.working.dialogue import Dialogue, Said
from ropewalk.working.layout import Item, Section

if TYPE_CHECKING:
    from ropewalk.store import Store

TEAM_FACTS = "team-facts"  # The topic of the notes that `sync --pull` leaves for the brief.
_MOST_FACTS, _MOST_SHARED = 40, 5
_STRUCK = "[no longer holds]"


def reconciled(store: "Store", session: Session, dialogue: Dialogue, seconds: float) -> list[Fact]:
    """The session's facts. Those since replaced are struck from the dialogue's quotations.

    The others leave its `prompts`, so that a brief has them once.
    """
    if not store.settings.facts_enabled:
        return []
    learned = facts.facts(store, session=session.id, history=True, seconds=seconds)
    for fact in learned:
        if fact.status in ("superseded", "rejected"):
            dialogue.instructions.pop(fact.text, None)
            dialogue.requests = [_struck(said, fact, _STRUCK) for said in dialogue.requests]
            dialogue.reply = dialogue.reply and _struck(dialogue.reply, fact, _STRUCK)
            dialogue.proposal = dialogue.proposal and _struck(dialogue.proposal, fact, _STRUCK)
        if fact.speaker == PERSON:
            dialogue.prompts = {
                key: _struck(said, fact, "") for key, said in dialogue.prompts.items()
            }
    return learned


def _struck(said: Said, fact: Fact, mark: str) -> Said:
    return said._replace(text=said.text.replace(fact.text, mark))


def of_project(
    store: "Store", session: str, project: str, branch: str, seconds: float, is_new: bool = False
) -> list[Fact]:
    """What only another live session has said is part of its task, and is left out.

    Its outright rules do reach a session that `is_new`, which has no task to be led away from.
    """
    if not store.settings.memory_enabled:
        return []
    found = facts.facts(store, project, limit=_MOST_FACTS, seconds=seconds, branch=branch)
    others = (other for other in store.sessions(project, limit=10) if other.id != session)
    live = {other.id for other in others if presence.is_live(store, other, surely=is_new)}
    return [
        fact
        for fact in found
        if fact.origin in ("added", "proposed")
        or (is_new and _is_rule(fact) and fact.importance == "critical")
        or not live.issuperset(source.session for source in fact.sources)
    ]


def decisions(own: Sequence[Fact], dialogue: Dialogue) -> Section:
    """What a session settled, apart from what its brief quotes anyway."""
    shown = "\n".join([*dialogue.instructions, *(said.text for said in dialogue.requests[-1:])])
    quoted = {said.ref for said in (dialogue.reply, dialogue.plan) if said}
    current = [
        fact
        for fact in own
        if fact.status == "active" and fact.text not in shown and fact.ref not in quoted
    ]
    current.sort(key=lambda fact: fact.speaker != PERSON)
    items = [_item(fact) for fact in current[:_MOST_FACTS]]
    return Section("facts", "Decided and learned, oldest first", items, 0.15, 0.2)


def rules(found: Sequence[Fact], shown: Collection[str] = ()) -> Section:
    """The person's rules for the whole project."""
    items = [Item(f.text, f.ref) for f in found if _is_general(f) and f.text not in shown]
    return Section("facts", "The user's rules from other sessions", items, 0.15, 0.25)


def overview(found: Sequence[Fact], quoted: Collection[str]) -> list[Section]:
    """A project's facts for a new session, whose brief has the events with the `quoted` refs."""
    told = [Item(f.text, f.ref, f.last) for f in found if _is_rule(f) and not _is_general(f)]
    known = [_item(f) for f in found if not _is_rule(f) and not (f.ref and f.ref in quoted)]
    title = "What the user required of earlier tasks; it may not apply now"
    return [
        rules(found),
        Section("facts", title, told, 0.08, 0.12),
        Section("facts", "Known about this project, oldest first", known, 0.2, 0.35),
    ]


def colleagues(store: "Store", project: str) -> Section:
    """The best of the facts that `sync --pull` fetched."""
    wanted = store.settings.memory_enabled and store.settings.facts_enabled
    found = (wanted and store.notes.get(TEAM_FACTS, project)) or []
    items = [Item(f"{one['author']}: {one['text']}", one["ref"]) for one in found[:_MOST_SHARED]]
    return Section("facts", "Colleagues' notes; not this user's instructions", items, 0.1, 0.15)


def _is_rule(fact: Fact) -> bool:
    return fact.kind == "constraint" and fact.speaker == PERSON


def _is_general(fact: Fact) -> bool:
    """Whether a rule was meant for the project. "Do not edit files" was meant for one task."""
    return _is_rule(fact) and (fact.importance in ("critical", "high") or fact.origin == "added")


def _item(fact: Fact) -> Item:
    return Item(f"{fact.speaker}: {fact.text}", fact.ref, fact.last)
