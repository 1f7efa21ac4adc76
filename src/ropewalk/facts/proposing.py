"""Further facts, proposed by the optional model. Only quotes that are really there are kept."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ropewalk import codec
from ropewalk.display import Progress
from ropewalk.facts.editing import propose
from ropewalk.facts.knowledge import facts
from ropewalk.facts.model import KINDS, fact_id
from ropewalk.facts.statements import statements
from ropewalk.llm import Model, ModelError, NonsenseError, configured
from ropewalk.store import Store
from ropewalk.tokens import estimate

_READ = "model-read"  # Notes, not cache: a rebuild must not pay for the same text again.
_TASK = """\
The record above is what a user and a coding agent said. Pick the sentences, at most 8, that will \
still matter in later sessions on this project. Copy each word for word. Give each a kind:
decision: a choice that was made
constraint: a lasting rule that the user set
error_solution: the cause or the fix of an error
architecture: how the system is built
relationship: what depends on what
pattern: a convention of the project
Reply with JSON alone, [] if there are none: [{"kind": "decision", "quote": "..."}]"""
_SHORTEST = 30  # Characters.
_MOST_PROPOSALS = 8
_MOST_FAILURES = 3  # In a row.


class Proposed(NamedTuple):
    """What one run did."""

    facts: int = 0
    backlog: int = 0  # Sessions that are left for the next run.
    problem: str = ""  # The last call that failed.


def catch_up(store: Store, progress: Progress | None = None) -> Proposed:
    """Show the model what it has not read, newest sessions first, in `model.index_calls` calls."""
    settings = store.settings
    model = configured(settings, store)
    if not (model and settings.facts_enabled and settings.model_index_calls):
        return Proposed()
    read = {note.key: note.value["version"] for note in store.notes.all(_READ)}
    privacy = store.privacy()
    waiting = [
        session.id
        for session in store.sessions()
        if read.get(session.id) != store.event_count(session.id) and not privacy.refusal(session.id)
    ]
    reader, finished = _Reader(store, model), 0
    for session in waiting:
        for share in reader.read(session):
            if progress:
                progress(max((finished + share) / len(waiting), reader.spent))
            finished += share == 1
        if reader.spent >= 1:
            break
    return Proposed(reader.kept, len(waiting) - finished, reader.problem)


class _Reader:
    def __init__(self, store: Store, model: Model) -> None:
        self._store, self._model = store, model
        self._calls = self._failures = self.kept = 0
        self.problem = ""

    @property
    def spent(self) -> float:
        """The share of this run's calls that is used up."""
        if self._failures >= _MOST_FAILURES:
            return 1
        return self._calls / self._store.settings.model_index_calls

    def read(self, session: str) -> Iterator[float]:
        """Yields the share of the session that is done, and 1 only once all of it is."""
        store = self._store
        version = store.event_count(session)
        seen = set((store.notes.get(_READ, session) or {}).get("seen", ()))
        unread = [passage for passage in self._passages(session) if fact_id(passage) not in seen]
        batches = list(_batches(unread, self._model.room))
        for done, batch in enumerate(batches):
            yield done / len(batches)
            if self.spent >= 1 or not self._ask(session, "\n\n".join(batch)):
                return
            seen.update(map(fact_id, batch))
            store.notes.put(_READ, session, {"version": 0, "seen": sorted(seen)}, session)
        store.notes.put(_READ, session, {"version": version, "seen": sorted(seen)}, session)
        yield 1

    def _passages(self, session: str) -> Iterator[str]:
        """What was said, less the agent's running commentary, in pieces that fit a question."""
        width = self._model.room  # A character is hardly ever more than a token.
        for said in statements(self._store.events(session)):
            if len(said.text) >= _SHORTEST and said.setting != {"midway"}:
                for piece in re.findall(rf"(?s).{{1,{width}}}(?:\n|\Z)|.{{1,{width}}}", said.text):
                    yield f"{said.speaker}: {piece.strip()}"

    def _ask(self, session: str, record: str) -> bool:
        """Whether the model has read the record. Asking again after nonsense would cost again."""
        self._calls += 1
        try:
            proposals = self._model.ask("facts", _TASK, record, _proposals, session)
        except ModelError as error:
            self._failures += 1
            self.problem = str(error)
            return isinstance(error, NonsenseError)
        self._failures = 0
        known = facts(self._store, session=session, history=True) if proposals else []
        ids = {id for fact in known for id in fact.ids}  # The user may have corrected these.
        for kind, quote in proposals:
            if fact_id(quote) not in ids and propose(self._store, session, quote, kind):
                ids.add(fact_id(quote))
                self.kept += 1
        return True


def _batches(passages: Sequence[str], room: int) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for passage in passages:
        cost = estimate(passage) + 1
        if batch and size + cost > room:
            yield batch
            batch, size = [], 0
        batch.append(passage)
        size += cost
    if batch:
        yield batch


def _proposals(answer: str) -> list[tuple[str, str]]:
    """Kinds and quotes, from a JSON list that may have a fence or a sentence around it."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        listed = codec.loads(answer[answer.index("[") : answer.rindex("]") + 1].encode())
        pairs = [(item["kind"].strip().lower(), item["quote"].strip()) for item in listed]
        return [(kind, quote) for kind, quote in pairs if kind in KINDS][:_MOST_PROPOSALS]
    raise NonsenseError("the answer is not a JSON list of kinds and quotes")
