"""Facts from one session's events: structure and outright statements first, then the model."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ropewalk.events import Event
from ropewalk.facts import prose, rules
from ropewalk.facts.claims import Reading
from ropewalk.facts.describing import described
from ropewalk.facts.diagnoses import verdict_of
from ropewalk.facts.ledger import Ledger
from ropewalk.facts.model import LATENT, MAX_CHARS, Fact
from ropewalk.facts.outright import CHOICE_MARKS, choice_in, outright_kind, titled_kind
from ropewalk.facts.passages import Passage, passages
from ropewalk.facts.rating import Weights, rated, shipped_weights
from ropewalk.facts.statements import Statement, statements

THRESHOLD = 0.6
_SURE = 0.8
_SHORT_MESSAGE, _SHORT_PASSAGE = 800, 250  # In longer ones, an outright form is mostly chance.
_LEAST_BODY = 15  # Characters under a title.
_IMPORTANCE_OF_FORCE = {"law": "critical", "rule": "high", "aside": "medium"}
_KIND_OF_CUE = {
    "diagnosis": "error_solution",
    "found": "error_solution",
    "chose": "decision",
    "intent": "decision",
    "habit": "pattern",
    "link": "relationship",
    "structure": "architecture",
    "repair": "error_solution",
    "fault": "error_solution",
}
_ABOUT_FAULTS = r"cause|problem|bug|issue|finding|error|fix|critical|severity|blocker|fail"


class _Quote(NamedTuple):
    text: str
    kind: str
    importance: str
    confidence: float = 1.0


def extract(events: Sequence[Event], session: str = "") -> list[Fact]:
    """What joined events hold that is worth remembering, in the order it was said.

    A fact that a later one replaced is kept, with the status `superseded`.
    """
    return settled(stated(events, session))


def settled(found: Iterable[Fact]) -> list[Fact]:
    """Facts with their repeats merged and their conflicts resolved."""
    ledger = Ledger()
    for fact in found:
        ledger.add(fact)
    return [fact for fact in ledger.facts.values() if fact.kind != LATENT]


def stated(
    events: Sequence[Event], session: str = "", weights: Weights | None = None
) -> Iterator[Fact]:
    """Every statement of a fact, repeats included."""
    for said in statements(events):
        quotes: Iterable[_Quote]
        if said.origin == "answer":
            text = prose.shortened(" ".join(said.text.split()), MAX_CHARS)
            quotes = [_Quote(text, "decision", "high")]
        elif said.origin == "prompt":
            quotes = _of_person(said)
        else:
            quotes = _of_agent(said, weights or shipped_weights())
        for text, kind, importance, confidence in quotes:
            yield described(
                text, kind, importance, said.event, session, said.speaker, said.origin, confidence
            )


def _of_person(said: Statement) -> Iterator[_Quote]:
    """Rules and outright statements. The rest of a prompt only steers one task."""
    taken = set()
    for text, force in rules.classified(said.text, "steering" in said.setting):
        if force in _IMPORTANCE_OF_FORCE:
            taken.add(text)
            if force != "law" and outright_kind(text) == "decision":
                yield _Quote(text, "decision", "high")
            else:
                yield _Quote(text, "constraint", _IMPORTANCE_OF_FORCE[force])
    if len(said.text) > _SHORT_MESSAGE:
        if any(mark in said.text for mark in CHOICE_MARKS):
            choices = (choice_in(passage.text) for passage in passages(said.text, without=taken))
            yield from (_Quote(text, "decision", "high", _SURE) for text in choices if text)
        return
    sentences = (text for _, line in prose.blocks(said.text) for text in prose.sentences(line))
    tasks = [one for one in sentences if rules.task_verb(one) and outright_kind(one) != "decision"]
    for text in (passage.text for passage in passages(said.text, without={*taken, *tasks})):
        if len(text) > _SHORT_PASSAGE:
            text = choice_in(text)
        if kind := outright_kind(text, settled=True):
            yield _Quote(text, kind, "high", _SURE)
        elif any(verdict_of(text)) or Reading(text).revises:
            yield _Quote(text, LATENT, "low", _SURE)
    for task in tasks:  # "Change the timeout to 60" outdates what was known of it.
        if task not in taken and not task.endswith("?") and Reading(task).revises:
            yield _Quote(task, LATENT, "low", _SURE)


def _of_agent(said: Statement, weights: Weights) -> Iterator[_Quote]:
    for passage in passages(said.text):
        text, rating = passage.text, rated(passage, said, weights)
        is_short = len(said.text) <= _SHORT_MESSAGE and len(text) <= _SHORT_PASSAGE
        kind = outright_kind(text, settled="closing" in said.setting) if is_short else ""
        if passage.heading and len(text) > len(passage.heading) + _LEAST_BODY:
            kind = titled_kind(passage.heading) or kind
        if not kind and "chose" in passage.cues and (choice := choice_in(text)):
            kind, text = "decision", text if rating >= THRESHOLD else choice
        if kind or (rating >= THRESHOLD and len(prose.words(text)) > 3):
            rating = max(rating, _SURE) if kind else rating
            kind = kind or _kind(passage, said)
            yield _Quote(text, kind, _importance(passage, kind, rating), rating)
        elif is_short and any(verdict_of(text)):
            yield _Quote(text, LATENT, "low", _SURE)


def _kind(passage: Passage, said: Statement) -> str:
    cues = passage.cues
    if named := [kind for cue, kind in _KIND_OF_CUE.items() if cue in cues]:
        return named[0]
    if re.search(_ABOUT_FAULTS, passage.heading.lower()):
        return "error_solution"
    if said.origin == "commit" or not cues.isdisjoint(("listing", "change", "did")):
        return "decision"
    return "architecture"


def _importance(passage: Passage, kind: str, rating: float) -> str:
    if rating >= _SURE and {"danger", "fault"} <= passage.cues:
        return "critical"
    if rating >= _SURE or (kind == "decision" and rating >= 0.65):
        return "high"
    return "low" if "minor" in passage.cues else "medium"
