"""Compresses what is in a file or in the archive: a request, or any client's transcript."""

from collections.abc import Sequence
from typing import Any

from ropewalk import readers, wire
from ropewalk.compression.history import History
from ropewalk.compression.keeper import HasStore, Keeper
from ropewalk.compression.once import compress
from ropewalk.compression.planner import Planner
from ropewalk.compression.record import Record
from ropewalk.compression.wishes import wishes_of
from ropewalk.llm.summary import summariser
from ropewalk.tokens import estimate
from ropewalk.wire.transcript import request_of, with_valid_ids


def compress_bytes(data: bytes, name: str, budget: int, **options: Any) -> Any:
    """A request keeps its API's format. A transcript becomes a Messages request.

    The options are those of `compress`.
    """
    if (request := readers.request_in(data)) is not None:
        return compress(request, budget, **options)
    _, events = readers.last_conversation(data, name)
    return with_valid_ids(compress(request_of(events), budget, **options))


def compress_session(archive: HasStore, id: str, budget: int, pins: Sequence[str] = ()) -> Any:
    """An archived session as a Messages request, with the ref of each excerpt."""
    session = archive.store.session(id)
    request = request_of(archive.store.events(session.id))
    history = History(wire.named("anthropic"), estimate)
    history.follow(request, request["messages"])
    if history.total() > budget:
        keeper = _Reader(archive.store, session, "", "")
        settings = archive.store.settings
        wishes = keeper.with_pins(
            wishes_of(settings, pins, summariser(settings, archive.store, session))
        )
        plan = Planner(history, wishes, None, keeper).within(budget).plan
        request = {"messages": plan.apply(history.dialect, request["messages"])}
    return with_valid_ids(request)


class _Reader(Keeper):
    """The events came from the archive, so there is nothing to add to it."""

    def record(self, record: Record) -> bool:
        return True
