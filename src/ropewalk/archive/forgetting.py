"""Erases sessions, here and in the team archive, with all that was made from them."""

from collections.abc import Iterator, Sequence

from ropewalk import codec, config, facts
from ropewalk.events import strings
from ropewalk.facts.model import NOTES, fact_id
from ropewalk.facts.pinning import NOTED
from ropewalk.store import Store

_ADDED = "added"
_STORING = ("remember", "ropewalk pin", "ropewalk facts")


def note_added(store: Store, session: str | None, text: str) -> None:
    """Note that a session's agent stored this text, which its transcript may never show."""
    if session:
        store.notes.put(_ADDED, f"{session}/{fact_id(text)}", text, session)


def forget(store: Store, sessions: Sequence[str], project: str | None) -> list[str]:
    """Erase these sessions, and all of a project. Returns the sessions' ids."""
    withheld = store.transcripts.is_withheld  # Asking again finishes an interrupted run.
    ids = [name if withheld(name) else store.session(name).id for name in sessions]
    _erase_stored(store, "".join(text for id in ids for text in _storing_calls(store, id)))
    if project:
        ids += [session.id for session in store.sessions(project)]
    store.forget(ids, project)
    store.scrub()
    if config.team_url():
        from ropewalk import team

        try:
            team.erase(store)
        except team.TeamError as error:
            raise team.TeamError(f"{error}; erased here, and there at the next sync") from None
    return ids


def _storing_calls(store: Store, session: str) -> Iterator[str]:
    yield from (f"\0{note.value}\0" for note in store.notes.all(_ADDED, session))
    for event in store.events(session):
        text = "".join(f"\0{one.strip()}\0" for one in (event.tool, *strings(event.input)))
        if any(sign in text for sign in _STORING):
            yield text


def _erase_stored(store: Store, calls: str) -> None:
    """Facts and pins that an agent added are known by their text, as a tool need not say whose."""

    def was_stored(text: str) -> bool:
        spellings = (f"\0{text}\0", f"'{text}'", f'"{text}"', codec.dumps(text).decode())
        return any(spelt in calls for spelt in spellings)

    for note in store.notes.all(NOTES):
        if was_stored(note.value["text"]):
            store.notes.delete(NOTES, note.key)
    for pin in facts.pins(store):
        if was_stored(pin.text.removeprefix(NOTED)):
            facts.unpin(store, pin.id)
