"""The team archive as search sees it."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from ropewalk import codec
from ropewalk.events import Event, Session
from ropewalk.store.blocks import event_of
from ropewalk.store.entries import FACETS, SESSION_SHIFT
from ropewalk.store.passages import Match, Scope, Term, path_ending
from ropewalk.team import stems
from ropewalk.team.server import Server, storable

SESSIONS = (
    "SELECT id, client, title, name, project, cwd, branch, started, ended, author, number, changed"
    " FROM sessions JOIN projects USING (project) WHERE events > 0"
)
_MOST_MATCHES = 500


class TeamPassages:
    """Has the methods of `search.index.Index`."""

    def __init__(self, server: Server) -> None:
        self._server = server

    def matching(self, terms: Sequence[Term], scope: Scope) -> list[Match]:
        return self._matching(terms, scope, None)

    def holding(self, phrases: Sequence[str]) -> set[int]:
        """Only short passages are looked at: unpacking the long ones was most of a search."""
        near = list(map(stems.run, phrases))
        return {match[0] for match in self._matching([(one,) for one in phrases], Scope(), near)}

    def known(self, phrases: Iterable[str]) -> list[str]:
        asked = list(phrases)
        runs = [stems.run(phrase) if " " in phrase else None for phrase in asked]
        sql = "SELECT known(%s::tsquery[], %s::text[])"
        return [asked[at] for (at,) in self._server.rows(sql, list(map(stems.query, asked)), runs)]

    def containing(self, text: str, scope: Scope, any_case: bool = False) -> list[Match]:
        numbers, values = _numbers(scope)
        holds = "strpos(lower(event), lower(%s))" if any_case else "strpos(event, %s)"
        rows = self._server.rows(
            f"SELECT id, facet, size, time, event FROM passages WHERE {holds} > 0"
            f" AND coalesce(id >> {SESSION_SHIFT} = ANY ({numbers}), true)"
            " AND coalesce(facet = ANY (%s::int[]), true)"
            " AND (time = 0 OR time >= %s AND time < %s) LIMIT %s",
            *(codec.dumps(text)[1:-1].decode(), *values, *_of_events(scope), _MOST_MATCHES),
        )
        fold = str.lower if any_case else str
        return [row[:4] for row in rows if fold(text) in fold(event_in(row[4]).content)]

    def events(self, ids: Sequence[int]) -> list[Event]:
        sql = (
            "SELECT event FROM passages WHERE id = %s"
            " AND project = (SELECT project FROM sessions WHERE number = %s)"
        )
        return [event_in(self._server.value(sql, id, id >> SESSION_SHIFT)) for id in ids]

    def sizes(self, scope: Scope) -> dict[int, int]:
        condition, values = session_condition(scope)
        sql = f"SELECT number, events FROM sessions WHERE events > 0 AND {condition}"
        return dict(self._server.rows(sql, *values))

    def session(self, number: int) -> tuple[Session, list[str]]:
        ((*session, _, changed),) = self._server.rows(f"{SESSIONS} AND number = %s", number)
        return Session(*session), changed

    def _matching(self, terms: Sequence[Term], scope: Scope, near: list[str] | None) -> list[Match]:
        query = " & ".join(f"({' | '.join(map(stems.query, term))})" for term in terms)
        ordered = [list(map(stems.run, term)) for term in terms if " " in "".join(term)]
        numbers, values = _numbers(scope._replace(project=None))
        sql = (
            "SELECT * FROM matching("
            f"%s::tsquery, %s::jsonb, %s::text[], %s, {numbers}, %s::int[], %s, %s, %s)"
        )
        rest = (codec.dumps(ordered).decode(), near, scope.project, *values, *_of_events(scope))
        found = self._server.rows(sql, query, *rest, _MOST_MATCHES)
        if len(found) == _MOST_MATCHES:  # The index gave the oldest, so ask for recent ones too.
            recent = stems.recent(min(time.time(), scope.until or float("inf")))
            found += self._server.rows(sql, f"{query} & {recent}", *rest, _MOST_MATCHES // 2)
        return list(dict.fromkeys(found))


def event_in(line: str) -> Event:
    """The event that a passage holds."""
    return event_of(codec.loads(line.encode()))


def session_condition(scope: Scope) -> tuple[str, list[Any]]:
    """SQL that holds for the sessions in scope, and its values."""
    condition, values = scope._replace(file=None).session_condition()
    condition = condition.replace("?", "%s") if values else "true"
    if scope.file:
        condition += (
            " AND EXISTS (SELECT FROM unnest(touched) path"
            " WHERE starts_with(reverse('/' || translate(path, '\\', '/')), reverse(%s)))"
        )
        values.append(storable(path_ending(scope.file)))
    return condition, values


def _numbers(scope: Scope) -> tuple[str, list[Any]]:
    """SQL for the numbers of the sessions in scope: NULL if that is all of them."""
    condition, values = session_condition(scope)
    return f"ARRAY(SELECT number FROM sessions WHERE {condition})" if values else "NULL", values


def _of_events(scope: Scope) -> tuple[list[int] | None, float, float]:
    facets = [FACETS.index(facet) for facet in scope.facets] or None
    return facets, float(int(scope.since)), float(scope.until or "inf")
