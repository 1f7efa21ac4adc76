"""A fact, where it was said, and how much it matters now."""

import math
from typing import Any, NamedTuple

KINDS = ("decision", "constraint", "error_solution", "architecture", "relationship", "pattern")
# A session's log of work, listed only when asked for.
RECORD_KINDS = ("problem", "implementation", "command", "code_pattern", "error_class", "tool")
# A remark such as "the cache is fine": never listed, unless it turns out to overrule a fact.
LATENT = "latent"
IMPORTANCES = ("critical", "high", "medium", "low")
PERSON, AGENT = "user", "agent"
MAX_CHARS = 400  # Of an extracted fact.
HALF_LIFE = 30 * 86400
TRUNKS = ("", "main", "master", "trunk", "develop", "HEAD")
NOTES = "fact"  # The topic of the notes that add and retire facts.

_WORTH = {"critical": 8.0, "high": 4.0, "medium": 2.0, "low": 1.0}
_ID_LENGTH = 10


class Source(NamedTuple):
    """One place where a fact was stated."""

    session: str
    ref: str
    time: float
    speaker: str
    wording: str  # The id of the words used there.


class Fact(NamedTuple):
    """Quoted words. `session`, `ref`, `speaker` and `time` are those of the first source."""

    id: str
    kind: str
    text: str
    importance: str = "medium"
    status: str = "active"  # Or stale, superseded or rejected.
    session: str = ""
    ref: str = ""
    speaker: str = AGENT
    time: float = 0.0
    branch: str = ""
    project: str = ""  # The project's id.
    origin: str = ""  # prompt, answer, plan, reply, commit, summary, proposed or added.
    confidence: float = 1.0
    reason: str = ""  # The part of the text that says why.
    impact: str = ""  # The part that says what follows.
    tags: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    anchors: tuple[tuple[str, str], ...] = ()  # (file, symbol or "") that the session saw exist.
    sources: tuple[Source, ...] = ()  # Oldest first.
    replaces: tuple[str, ...] = ()  # Ids. One on another branch stays active there.
    replaced_by: str = ""
    details: dict[str, Any] | None = None  # What only one kind has, such as a problem's solution.

    @property
    def last(self) -> float:
        """When it was last said."""
        return self.sources[-1].time if self.sources else self.time

    @property
    def ids(self) -> set[str]:
        """Its own id and those of the wordings that were merged into it."""
        return {self.id, *(source.wording for source in self.sources)}

    def as_json(self) -> dict[str, Any]:
        """The fact as commands print it."""
        shown = self._asdict() | {"sources": [source._asdict() for source in self.sources]}
        del shown["anchors"], shown["details"]
        return (self.details or {}) | shown


def fact_id(text: str) -> str:
    """The same for the same words, in any session and after any rebuild."""
    from hashlib import sha1

    words = " ".join(text.casefold().split()).rstrip(".!").encode("utf-8", "replace")
    return sha1(words, usedforsecurity=False).hexdigest()[:_ID_LENGTH]


def restored(row: list[Any]) -> Fact:
    """A fact that was stored as a JSON array."""
    *plain, tags, files, anchors, sources, replaces, replaced_by, details = row
    nested = tuple(map(tuple, anchors)), tuple(map(Source._make, sources))
    return Fact._make(
        (*plain, tuple(tags), tuple(files), *nested, tuple(replaces), replaced_by, details)
    )


def ranked(facts: list[Fact], now: float) -> list[Fact]:
    """Current facts first, by importance, repetition and age. Constraints do not age."""

    def rank(fact: Fact) -> tuple[bool, float, float]:
        sessions = len({source.session for source in fact.sources}) or 1
        worth = _WORTH[fact.importance] * (1 + math.log2(sessions)) * (1 + fact.confidence)
        last = fact.last
        halvings = 0 if fact.kind == "constraint" else max(0, now - last) / HALF_LIFE
        return fact.status == "active", math.log2(worth) - halvings, last

    return sorted(facts, key=rank, reverse=True)
