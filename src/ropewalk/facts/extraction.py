"""Facts from one session's events: structure and plain cues first, then the model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ropewalk.events import Event
from ropewalk.facts import prose, rules
from ropewalk.facts.claims import Reading
from ropewalk.facts.describing import described
from ropewalk.facts.diagnoses import verdict_of
from ropewalk.facts.ledger import Ledger
from ropewalk.facts.model import LATENT, PERSON, Fact
from ropewalk.facts.outright import choice_in, outright_kind
from ropewalk.facts.passages import MAX_CHARS, Passage, passages
from ropewalk.facts.rating import Weights, features, probability, shipped_weights
from ropewalk.facts.statements import Statement, statements

THRESHOLD = 0.6
_SURE = 0.8
_SHORT_MESSAGE, _SHORT_PASSAGE = 800, 250
_IMPORTANCE_OF_FORCE = {"law": "critical", "rule": "high", "aside": "medium"}
_KIND_OF_CUE = {
    "diagnosis": "error_solution",
    "found": "error_solution",
    "chose": "decision",
    "intent": "decision",
    "habit": "pattern",
    "link": "relationship",
    "structure": "architecture",
}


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
    weights = weights or shipped_weights()
    for said in statements(events):
        fact = partial(
            described, event=said.event, session=session, speaker=said.speaker, origin=said.origin
        )
        if said.origin == "answer":
            text = prose.shortened(" ".join(said.text.split()), MAX_CHARS)
            yield fact(text, "decision", "high")
            continue
        taken, tasks = [], []
        if said.origin == "prompt":
            for text, force in rules.classified(said.text, "steering" in said.setting):
                if force in _IMPORTANCE_OF_FORCE:
                    taken.append(text)
                    if force != "law" and outright_kind(text) == "decision":
                        yield fact(text, "decision", "high")
                    else:
                        yield fact(text, "constraint", _IMPORTANCE_OF_FORCE[force])
            tasks = _tasks(said.text)
        for passage in passages(said.text, without={*taken, *tasks}):
            if found := _rated(passage, said, weights):
                text, kind, importance, rating = found
                if tasks and said.text.startswith(tasks[0]) and importance == "medium":
                    continue  # It only spells the task out.
                yield fact(text, kind, importance, confidence=rating)


def _tasks(prompt: str) -> list[str]:
    """The sentences that ask for a piece of work. Once it is done they are no news."""
    said = (sentence for _, line in prose.blocks(prompt) for sentence in prose.sentences(line))
    return [text for text in said if rules.task_verb(text) and outright_kind(text) != "decision"]


def _rated(
    passage: Passage, said: Statement, weights: Weights
) -> tuple[str, str, str, float] | None:
    """The text, kind, importance and confidence of the fact in a passage."""
    text, rating = passage.text, probability(features(passage, said), weights)
    is_short = len(said.text) <= _SHORT_MESSAGE and len(text) <= _SHORT_PASSAGE
    kind = outright_kind(text) if is_short else ""
    if not kind and "chose" in passage.cues and (choice := choice_in(text)):
        kind, text = "decision", text if rating >= THRESHOLD else choice
    rating = max(rating, _SURE) if kind else rating
    if rating >= THRESHOLD and len(prose.words(text)) > (2 if kind == "decision" else 3):
        if not kind and said.origin == "prompt":  # Most of these only steer one task.
            return text, _kind(passage, said), "medium", rating
        kind = kind or _kind(passage, said)
        return text, kind, _importance(passage, kind, rating), rating
    if is_short and (any(verdict_of(text)) or (said.speaker == PERSON and Reading(text).revises)):
        return text, LATENT, "low", _SURE
    return None


def _kind(passage: Passage, said: Statement) -> str:
    cues = passage.cues
    if named := [kind for cue, kind in _KIND_OF_CUE.items() if cue in cues]:
        return named[0]
    if "repair" in cues or ("fault" in cues and cues & {"cause", "effect", "negation", "change"}):
        return "error_solution"
    if said.speaker == PERSON or said.origin == "commit" or cues & {"listing", "change", "self"}:
        return "decision"
    return "architecture"


def _importance(passage: Passage, kind: str, rating: float) -> str:
    if rating >= _SURE and {"danger", "fault"} <= passage.cues:
        return "critical"
    if rating >= _SURE or (kind == "decision" and rating >= 0.65):
        return "high"
    return "low" if "minor" in passage.cues else "medium"
