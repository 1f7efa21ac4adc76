"""Given a failure, the fix that worked for the same error before."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ropewalk import words
from ropewalk.facts import prose
from ropewalk.facts.caches import EXTRACTOR
from ropewalk.facts.finding import sessions_with
from ropewalk.facts.signatures import error_line, error_signature
from ropewalk.store import Scope

if TYPE_CHECKING:
    from ropewalk.facts.problems import Problem
    from ropewalk.store import Store

_MOST_SESSIONS = 12
_MOST_TERMS = 12
# An error that is made only of these could have any cause.
_GENERIC = prose.word_set(
    "conflict content merge assertionerror typeerror valueerror syntaxerror "
    "error errors err fatal fail failed failure test tests assert assertion expect expected "
    "received got want to be not is in at of the a an or no such file directory found cannot "
    "line exception false true none nil null equal exit code status with type value syntax "
    "invalid e eval bash zsh sh command"
)


class Fix(NamedTuple):
    """An earlier failure, and what was done before its command passed."""

    session: str
    ref: str
    error: str
    fix: str
    commands: Sequence[str]  # The last one is the one that passed.
    files: Sequence[str]
    command: str  # The one that failed.
    time: float
    project: str  # The name.
    title: str
    client: str


def fixes(
    store: "Store",
    error_text: str,
    project: str | None = None,
    limit: int = 3,
    seconds: float | None = None,
) -> list[Fix]:
    """The fixes for the error in a command's output, newest first; none when unsure.

    Only sessions in which the index finds the error's words are read, for about `seconds`.
    """
    signature = error_signature(error_text)
    terms = _terms(signature)
    if not store.settings.facts_enabled or _GENERIC.issuperset(terms) or len(terms) < 2:
        return []
    started = time.monotonic()
    scope = Scope(project, facets=("error", "output"))
    # The index cuts names at their capitals, which a signature has lost.
    indexed = [word for word in words.split(error_line(error_text) or error_text) if word in terms]
    indexed = [word for word in indexed if not word.isdigit()][:_MOST_TERMS]
    found = []
    for session in sessions_with(store, indexed, scope, _MOST_SESSIONS):
        late = seconds is not None and time.monotonic() - started > seconds
        for row in _problems(store, session.id, late):
            if row["solution"] and _same(signature, row["signature"]):
                own = {name: row[name] for name in Fix._fields if name in row}
                about = {name: getattr(session, name) for name in ("project", "title", "client")}
                found.append(Fix(session=session.id, fix=row["solution"], **own, **about))
    newest_first = sorted(found, key=lambda fix: fix.time, reverse=True)
    distinct: dict[str, Fix] = {}
    for fix in newest_first:
        distinct.setdefault(fix.fix, fix)
    return list(distinct.values())[:limit]


def _problems(store: "Store", session: str, cached_only: bool) -> list[dict[str, Any]]:
    version = f"{EXTRACTOR} {store.version(session)}"
    kept = store.cache.get("problems", session) or {"version": "", "solved": []}
    if kept["version"] != version and not cached_only:
        from ropewalk.facts.problems import problems

        solved: list[Problem] = [one for one in problems(store.events(session)) if one.worked]
        kept = {"version": version, "solved": [problem._asdict() for problem in solved]}
        store.cache.put("problems", session, kept, session=session)
    return list(kept["solved"])


def _terms(signature: str) -> list[str]:
    return list(dict.fromkeys(words.split(re.sub(r"<\w+>", " ", signature))))


def _same(asked: str, known: str) -> bool:
    """Equal, or the known error holds all of a part of it that someone typed."""
    ours, theirs = set(_terms(asked)), set(_terms(known))
    return ours <= theirs and 2 * len(ours) >= len(theirs)
