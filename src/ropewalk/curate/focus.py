"""What a session is about just now, as text to rank a file by."""

from collections.abc import Sequence

from ropewalk.errors import InputError
from ropewalk.events import Event
from ropewalk.store import Store

MESSAGES = 5
_CALLS = 10
_LONGEST = 6000


def of_session(store: Store, session: str | None, folder: str) -> str:
    """The focus of a session, or of the newest one in `folder`'s project; "" if there is none."""
    if session:
        return of_events(store.events(store.session(session).id, agent=""))
    try:
        project = store.project(folder)
    except InputError:
        return ""
    newest = store.sessions(project=project.id, limit=1)
    return of_events(store.events(newest[0].id, agent="")) if newest else ""


def of_events(events: Sequence[Event]) -> str:
    """The last five messages, and the latest calls among them, whose output often names lines."""
    left = {"message": MESSAGES, "call": _CALLS}
    parts = []
    for event in reversed(events):
        spoken = event.kind in ("prompt", "task", "reply", "summary") and event.text
        kind = "message" if spoken else event.kind
        if left.get(kind):
            left[kind] -= 1
            parts.append(event.content[:_LONGEST])
        if not left["message"]:
            break
    return "\n\n".join(reversed(parts))
