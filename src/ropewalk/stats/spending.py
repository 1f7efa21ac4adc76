"""Tokens and money: by day, project, client and model, with what compression saved."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha1
from typing import Any, NamedTuple

from ropewalk import codec, llm
from ropewalk.events import Session, Usage
from ropewalk.stats import cuts, prices, savings
from ropewalk.stats.replies import replies
from ropewalk.store import Store

GROUPS = ("day", "project", "client", "model")
_CACHE, _VERSION = "replies", 1
_BULK_SESSIONS = 20


class Use(NamedTuple):
    """Some responses of one model on one local day."""

    session: str
    day: str
    project: str
    client: str
    model: str
    replies: int
    usage: Usage
    cost: float | None  # US dollars at list prices; None where they are unknown.


class _Scope(NamedTuple):
    sessions: dict[str, Session]
    project: str | None
    by_session: bool  # Whether only what belongs to one of the sessions counts.
    since: float
    until: float

    def has(self, session: str, when: float) -> bool:
        in_time = self.since <= when and (not self.until or when < self.until)
        return in_time and (session in self.sessions or not self.by_session)

    def has_day(self, session: str, day: str) -> bool:
        midnight = time.mktime(time.strptime(day, "%Y-%m-%d"))
        return self.has(session, self.since if day == _day(self.since) else midnight)


def stats(
    store: Store,
    project: str | None = None,
    *,
    client: str | None = None,
    branch: str | None = None,
    session: str | None = None,
    since: float = 0,
    until: float = 0,
) -> dict[str, Any]:
    """What was used and saved, as JSON. `project` is an id."""
    chosen = store.sessions(project, client, branch, since, until)
    if session:
        id = store.session(session).id
        chosen = [one for one in chosen if one.id == id]
    sessions = {one.id: one for one in chosen}
    scope = _Scope(sessions, project, bool(client or branch or session), since, until)
    proxied = [row for row in savings.read(store) if scope.has_day(row.session, row.day)]
    if project:
        known = {*sessions, *(row.session for row in savings.read(store, project=project))}
        proxied = [row for row in proxied if row.session in known - {""}]
    uses = list(_transcript_uses(store, scope))
    told = {use.session for use in uses}
    uses += [_proxied_use(row, sessions) for row in proxied if row.session not in told]
    own = list(_own_uses(store, scope))
    real, shadow = (
        savings.total(row.savings for row in proxied if row.shadow == flag)
        for flag in (False, True)
    )
    model_calls = _total(own)
    return {
        "total": _total(uses + own),
        **{f"by_{group}": _grouped(uses + own, group) for group in GROUPS},
        "compressions": _compressions(store, scope),
        "savings": real._asdict() | {"usage": real.usage._asdict()},
        "shadow_savings": shadow._asdict() | {"usage": shadow.usage._asdict()},
        "model_calls": model_calls,
        "net_saved": real.cost_saved - model_calls["cost"],
    }


def _transcript_uses(store: Store, scope: _Scope) -> Iterator[Use]:
    """A reply that a resumed or forked session repeats counts for the oldest that has it."""
    cached = {note.key: note.value for note in store.cache.all(_CACHE)}
    if len(scope.sessions.keys() - cached) > _BULK_SESSIONS:
        codec.speed_up()
    counted: set[str] = set()
    for session in sorted(scope.sessions.values(), key=lambda one: (one.started, one.ended)):
        version = f"{_VERSION} {store.version(session.id)}"
        kept = cached.get(session.id)
        if not kept or kept["version"] != version:
            kept = {"version": version, "replies": _rows(store, session)}
            store.cache.put(_CACHE, session.id, kept, session=session.id)
        found: dict[tuple[str, str, bool], list[Usage]] = defaultdict(list)
        for name, when, model, hour_cache, *usage in kept["replies"]:
            if not (name and name in counted) and scope.has(session.id, when):
                found[_day(when), model, hour_cache].append(Usage(*usage))
            counted.add(name)
        for (day, model, hour_cache), usages in found.items():
            about = (session.id, day, session.project, session.client, model)
            yield Use(*about, len(usages), _sum(usages), _cost(store, model, usages, hour_cache))


def _rows(store: Store, session: Session) -> list[list[Any]]:
    def short(name: str) -> str:
        return name and sha1(codec.dumps(name), usedforsecurity=False).hexdigest()[:16]

    return [
        [
            short(reply.name),
            reply.time or session.ended,
            reply.model,
            reply.hour_cache,
            *reply.usage,
        ]
        for reply in replies(store.events(session.id))
    ]


def _proxied_use(row: savings.Row, sessions: dict[str, Session]) -> Use:
    """Where no transcript tells a conversation's usage, the proxy's count stands in."""
    session, used = sessions.get(row.session, Session(row.session, "proxy")), row.savings
    cost = None if used.unpriced == used.requests else used.cost
    about = (row.session, row.day, session.project, session.client, row.model)
    return Use(*about, used.requests, used.usage, cost)


def _own_uses(store: Store, scope: _Scope) -> Iterator[Use]:
    """The calls that ropewalk made to the model of the `[model]` setting."""
    for note in store.notes.all(llm.CALLS):
        call, session = note.value, scope.sessions.get(note.session)
        in_project = session or scope.project in (None, note.project)
        if in_project and scope.has(note.session, call["time"]):
            usage, project = Usage(*call["usage"]), session.project if session else ""
            about = ("", _day(call["time"]), project, "ropewalk", call["model"])
            yield Use(*about, 1, usage, _cost(store, call["model"], [usage]))


def _compressions(store: Store, scope: _Scope) -> list[dict[str, Any]]:
    """Newest first."""
    return [
        {
            "id": cuts.id_of(note),
            "session": note.session,
            "title": scope.sessions[note.session].title,
        }
        | {key: note.value[key] for key in ("time", "agent", "level", "before", "after")}
        | {key: len(note.value[key]) for key in ("kept", "dropped")}
        for note in reversed(store.notes.all(cuts.TOPIC))
        if note.session in scope.sessions and scope.has(note.session, note.value["time"])
    ]


def _grouped(uses: Sequence[Use], group: str) -> list[dict[str, Any]]:
    """Days in order; anything else dearest first."""
    found = defaultdict(list)
    for use in uses:
        found[getattr(use, group)].append(use)
    rows = [{group: name} | _total(parts) for name, parts in found.items()]
    order: Callable[[dict[str, Any]], Any] = (
        (lambda row: row["day"]) if group == "day" else (lambda row: (-row["cost"], -row["tokens"]))
    )
    return sorted(rows, key=order)


def _total(uses: Sequence[Use]) -> dict[str, Any]:
    usage = _sum([use.usage for use in uses])
    return {
        "sessions": len({use.session for use in uses} - {""}),
        "replies": sum(use.replies for use in uses),
        **usage._asdict(),
        "tokens": sum(usage),
        "cache_hit_rate": usage.cache_read / usage.prompt if usage.prompt else 0.0,
        "cost": sum(use.cost or 0.0 for use in uses),
        "unpriced": sum(use.replies for use in uses if use.cost is None),
    }


def _sum(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


def _cost(
    store: Store, model: str, usages: Sequence[Usage], hour_cache: bool = False
) -> float | None:
    priced = prices.lookup(model, "", store.settings.proxy_prices, hour_cache)
    return sum(priced.cost(usage) or 0.0 for usage in usages) if priced.tiers else None


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds else ""
