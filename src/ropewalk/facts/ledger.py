"""Facts kept current: repeats are merged, and a later statement supersedes an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import TypeVar

from ropewalk.facts.claims import Reading, rivals_of
from ropewalk.facts.diagnoses import blamed, refutes, verdict_of
from ropewalk.facts.lifting import lifts
from ropewalk.facts.model import AGENT, IMPORTANCES, LATENT, PERSON, TRUNKS, Fact

_POSTINGS = 120  # The rarest terms are looked up until this many facts were seen.
_NEIGHBOURS, _LEAST_SHARE = 12, 0.12
_FEW_TERMS = 12
_JUST_NOW = 900  # Seconds.
_T = TypeVar("_T")


class Ledger:
    """Takes facts in any order of time; adding one twice changes nothing."""

    def __init__(self, settled: Iterable[Fact] = ()) -> None:
        self.facts: dict[str, Fact] = {}
        self._readings: dict[str, Reading] = {}
        self._sizes: dict[str, int] = {}  # How many terms each has.
        self._by_term: dict[str, list[str]] = defaultdict(list)
        self._unread: list[tuple[Fact, Reading | None]] = []  # Indexed when first compared.
        for fact in settled:
            self.enter(fact)

    def enter(self, fact: Fact, reading: Reading | None = None) -> None:
        """Hold a fact as it is."""
        self.facts[fact.id] = fact
        self._unread.append((fact, reading))

    def find(self, id: str, text: str) -> list[Fact]:
        """The facts that have this wording, and then those that say the same."""
        reading = Reading(text)
        near = self._near(reading)
        worded = [fact for fact in (self.facts.get(id), *near) if fact and id in fact.ids]
        return worded + [fact for fact in near if self._twin(reading, [fact])]

    def add(self, fact: Fact) -> None:
        """Merge a fact with its twin, if it has one, and settle its conflicts."""
        twin = self.facts.get(fact.id)
        if twin and set(fact.sources) <= set(twin.sources):
            return
        reading = Reading(fact.text)
        near = self._near(reading)
        twin = twin or (None if fact.kind == LATENT else self._twin(reading, near))
        if (
            twin
            and twin.id != fact.id
            and (refutes(fact.text, twin.text, one_session=True) or _reverses(fact, twin))
        ):
            twin = None
        if twin and (set(fact.sources) <= set(twin.sources) or _is_agents_note(fact)):
            return
        if twin:
            fact = self._merged(twin, fact, reading)
        self.enter(fact, reading if not twin else None)
        self._index()
        for other in near:
            if other is not twin and fact.id in self.facts:
                self._settle(*sorted((other, self.facts[fact.id]), key=attrgetter("last")))
        if not twin and all(other.id in self.facts for other in near):  # It refuted none by name.
            self._take_back(fact, reading)

    def supersede(self, old: Fact, new: Fact) -> None:
        """Put `new` in the place of `old`."""
        self.facts[old.id] = old._replace(status="superseded", replaced_by=new.id)
        self.facts[new.id] = new._replace(replaces=_union(new.replaces, (old.id,)))

    def _index(self) -> None:
        for fact, known in self._unread:
            if fact.id not in self._readings:
                self._readings[fact.id] = reading = known or Reading(fact.text)
                self._sizes[fact.id] = len(reading.terms)
                for term in reading.terms:
                    self._by_term[term].append(fact.id)
        self._unread.clear()

    def _near(self, reading: Reading) -> list[Fact]:
        """The facts that have most of their terms among the rarest of this one's."""
        self._index()
        terms = self._by_term.keys() & (reading.terms | rivals_of(reading.terms))
        seen: list[str] = []
        for ids in sorted(map(self._by_term.__getitem__, sorted(terms)), key=len):
            seen += ids[len(seen) - _POSTINGS :]
            if len(seen) >= _POSTINGS:
                break
        # Between two long texts, a term or two in common is chance.
        least = _LEAST_SHARE if len(reading.terms) > _FEW_TERMS else 0
        shares = [
            (share, id)
            for id, count in Counter(seen).items()
            if (share := count / self._sizes[id]) > least and id in self.facts
        ]
        shares.sort(key=itemgetter(0), reverse=True)
        return [self.facts[id] for _, id in shares[:_NEIGHBOURS]]

    def _twin(self, reading: Reading, near: list[Fact]) -> Fact | None:
        for fact in near:
            known = self._readings[fact.id]
            if fact.kind != LATENT and reading.repeats(known) and not reading.overrides(known):
                return fact
        return None

    def _merged(self, known: Fact, new: Fact, reading: Reading) -> Fact:
        """The first wording stays, unless the person says more or one session says it better."""
        if known.speaker != new.speaker:
            first = min(known, new, key=lambda fact: fact.time)
            lead = new if new.speaker == PERSON and new.kind == "constraint" else first
        elif new.speaker == PERSON and reading.terms > self._readings[known.id].terms:
            lead = new
        else:
            lead = min(known, new, key=lambda fact: fact.time)
        # An agent that repeats an outdated fact does not bring it back.
        revived = new.last > known.last and (new.speaker == PERSON or known.speaker == AGENT)
        revived = revived and (
            known.status == "superseded" or (new.origin, new.speaker) == ("added", PERSON)
        )
        if lead.id != known.id:
            del self.facts[known.id]
        return lead._replace(
            importance=min(known.importance, new.importance, key=IMPORTANCES.index),
            status="active" if revived else known.status,
            replaced_by="" if revived else known.replaced_by,
            replaces=known.replaces,
            branch=next((f.branch for f in (known, new) if f.branch in TRUNKS), lead.branch),
            anchors=_union(known.anchors, new.anchors),
            sources=tuple(sorted(_union(known.sources, new.sources), key=lambda s: s.time)),
        )

    def _settle(self, old: Fact, new: Fact) -> None:
        one_session = old.session == new.session
        if old.status != "active" or (new.status != "active" and new.replaced_by == old.id):
            return
        if old.kind in ("relationship", LATENT) or new.id not in self.facts:
            return
        diagnoses = [fact.kind == "error_solution" for fact in (old, new)]
        if diagnoses[0] and refutes(new.text, old.text, one_session):
            self._replace(old, new)
        elif (diagnoses[0] and not one_session) or (
            new.speaker == AGENT and (new.kind == LATENT or diagnoses == [False, True])
        ):
            return  # Another session's fault is another fault, and finding one changes no choice.
        elif self._readings[new.id].overrides(self._readings[old.id]) or _reverses(new, old):
            self._replace(old, new)

    def _take_back(self, new: Fact, reading: Reading) -> None:
        """Words like "the real cause was X" or "use Y instead" undo what was said just before."""
        if new.kind in ("error_solution", LATENT) or new.speaker == AGENT:
            kind, takes_back = "error_solution", verdict_of(new.text).retracts
        else:
            kind, takes_back = "decision", new.speaker == PERSON and reading.swaps
        if not takes_back or new.id not in self.facts or self.facts[new.id].replaces:
            return
        earlier = (
            fact
            for fact in reversed(self.facts.values())
            if fact.id != new.id and fact.kind != LATENT and fact.last <= new.last
        )
        old = next(earlier, None)
        if not old or (old.session, old.kind, old.status) != (new.session, kind, "active"):
            return
        if kind == "decision":
            before = self._readings[old.id]
            # Where the job of either is known, so is whether the other does it.
            unknown = not rivals_of(before.terms | reading.terms)
            meant = before.chooses and unknown and new.last - old.last < _JUST_NOW
        else:  # A diagnosis that is only made more exact stands.
            meant = bool(suspects := blamed(old.text)) and suspects.isdisjoint(blamed(new.text))
        if meant:
            self._replace(old, self.facts[new.id])

    def _replace(self, old: Fact, new: Fact) -> None:
        """Let `new` take the place of what it contradicts, if it has the standing to."""
        one_session = old.session == new.session
        if not any(source.speaker == PERSON and source.time >= old.last for source in new.sources):
            if _is_agents_note(new) and any(source.speaker == PERSON for source in old.sources):
                self.supersede(new, old)
                return
            if old.kind == "constraint":
                return
        if new.kind == LATENT:  # It is as much of a fact as the one that it overrules.
            self.facts[new.id] = new = new._replace(kind=old.kind, importance=old.importance)
        if new.branch not in (*TRUNKS, old.branch) and not one_session:
            self.facts[new.id] = new._replace(replaces=_union(new.replaces, (old.id,)))
        elif one_session and old.speaker == AGENT and old.kind != "decision":
            del self.facts[old.id]  # A refuted claim was never a fact.
            for id in self.facts.keys() & old.replaces:  # So no trail may end at it.
                self.supersede(self.facts[id], self.facts[new.id])
        else:
            self.supersede(old, new)


def _reverses(new: Fact, old: Fact) -> bool:
    """Whether the person lifts a rule of theirs, or lays down again one that they lifted."""
    is_own = new.speaker == old.speaker == PERSON
    return is_own and (lifts(new.text, old.text) or lifts(old.text, new.text))


def _is_agents_note(fact: Fact) -> bool:
    return (fact.origin, fact.speaker) == ("added", AGENT)


def _union(one: tuple[_T, ...], two: tuple[_T, ...]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys((*one, *two)))
