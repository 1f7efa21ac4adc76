"""What a session is about just now, as text to rank a file by."""

from collections.abc import Sequence

from ropewalk.errors import InputError
from ropewalk.events import Event, unframed
from ropewalk.store import Store

_MESSAGES = 5
_REQUESTS = ("prompt", "task", "summary")
_SPOKEN = (*_REQUESTS, "reply")
_EVENTS = 600
_CALLS = 10
_LONGEST = 20_000


def of_session(store: Store, session: str | None, folder: str) -> str:
    """The focus of a session, or of the newest one in `folder`'s project; "" if there is none."""
    if session:
        return of_agent(store, store.session(session).id)
    try:
        project = store.project(folder)
    except InputError:
        return ""
    newest = store.sessions(project=project.id, limit=1)
    return of_agent(store, newest[0].id) if newest else ""


def of_agent(store: Store, session: str, agent: str = "") -> str:
    """The focus of one agent. A long session is read whole only if its end has no request."""
    latest = [event for event in store.last_events(session, _EVENTS) if event.agent == agent]
    has_request = any(event.kind in _REQUESTS for event in latest)
    return of_events(latest if has_request else store.events(session, agent))


def of_events(events: Sequence[Event]) -> str:
    """The last five messages, newest last, after the latest calls, whose output often names lines.

    If the agent has said all five, the request that it is working on comes before them.
    """
    spoken = [at for at, event in enumerate(events) if event.kind in _SPOKEN and event.text.strip()]
    requests = [at for at in spoken if events[at].kind in _REQUESTS]
    start = spoken[-_MESSAGES] if len(spoken) >= _MESSAGES else 0
    calls = [event for event in events[start:] if event.kind == "call"][-_CALLS:]
    messages = [events[at] for at in sorted({*requests[-1:], *spoken[-_MESSAGES:]})]
    return "\n\n".join(unframed(event.content)[:_LONGEST] for event in calls + messages)
