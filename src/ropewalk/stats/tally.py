"""Which session paid for each reply. A resumed or forked session repeats its parent's."""

from collections.abc import Collection, Iterator
from typing import Any

from ropewalk import codec
from ropewalk.display import Progress
from ropewalk.events import Session, Usage
from ropewalk.stats.replies import replies
from ropewalk.store import Store

Paid = tuple[float, str, bool, Usage]  # When, the model, whether to the one-hour cache, and what.

_CACHE, _VERSION = "replies", 2
_BULK_SESSIONS = 400


def own_replies(
    store: Store, wanted: Collection[str], progress: Progress | None = None
) -> Iterator[tuple[Session, list[Paid]]]:
    """The wanted sessions, each with the replies that no older one of its project has."""
    sessions = _with_elders(store, wanted)
    if len(sessions) > _BULK_SESSIONS:
        codec.speed_up()
    counted: set[str] = set()
    for done, session in enumerate(sessions, 1):
        rows = _rows(store, session)
        if session.id in wanted:
            own = [
                (when, model, hour_cache, Usage._make(usage))
                for name, when, model, hour_cache, usage in rows
                if name not in counted
            ]
            yield session, own
        counted.update(name for name, *_ in rows if name)
        if progress:
            progress(done / len(sessions))


def _with_elders(store: Store, wanted: Collection[str]) -> list[Session]:
    """The wanted sessions and all that they may have been copied from, oldest first."""
    everything = sorted(store.sessions(), key=lambda one: (one.started, one.ended))
    last = {(s.project_id, s.client): at for at, s in enumerate(everything) if s.id in wanted}
    return [s for at, s in enumerate(everything) if at <= last.get((s.project_id, s.client), -1)]


def _rows(store: Store, session: Session) -> list[Any]:
    version = f"{_VERSION} {store.event_count(session.id)}"
    kept = store.cache.get(_CACHE, session.id)
    if not kept or kept["version"] != version:
        rows = [
            (_short(one.name), one.time or session.ended, one.model, one.hour_cache, one.usage)
            for one in replies(store.events(session.id, in_full=False))
        ]
        kept = {"version": version, "rows": rows}
        store.cache.put(_CACHE, session.id, kept, session=session.id)
    return list(kept["rows"])


def _short(name: str) -> str:
    from hashlib import blake2b

    return name and blake2b(codec.dumps(name), digest_size=8).hexdigest()
