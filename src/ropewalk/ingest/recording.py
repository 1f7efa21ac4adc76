"""Archives events that have no transcript: those of a request, or of someone's own agent."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from ropewalk import actions
from ropewalk.events import Event, Place, Session, apart, ref_of
from ropewalk.ingest.parsing import catch_up, parse, parser_of
from ropewalk.ingest.redaction import live_redactor
from ropewalk.readers import native
from ropewalk.redact import redact_value
from ropewalk.store import Store
from ropewalk.store.entries import entries_of
from ropewalk.store.frames import Frame
from ropewalk.store.transcripts import Transcript

_FORMAT = "native"


def record(store: Store, session: Session, events: Iterable[Event]) -> None:
    """Redact and store those of the events that the session does not have yet."""
    events = list(events)
    places = set(Place.at(session.cwd))
    for event in events:
        places |= actions.places(event._replace(cwd=event.cwd or session.cwd))
    if store.privacy().enter_live(session.id, places):
        return
    project = store.projects.register(session.cwd)
    redactor = live_redactor(store, session.id)
    named = list(_named(session.id, redactor.redact_events(list(apart(events)))))
    entries = entries_of(session.id, named)
    catch_up(store)
    with store.database.writing():
        news, _ = store.indexer.unseen(entries, recorded=True)
        if not news or store.transcripts.is_withheld(session.id):
            return
        catch_up(store)
        now = time.time()
        timed = [named[at]._replace(time=named[at].time or now) for at in news]
        title = redactor.known.redact(session.title)
        data = native.dump(Session(*redact_value(session))._replace(title=title), timed)
        redactor.live_note().save(store)
        transcript = store.transcripts.newest("", session.id) or Transcript(
            None, "", session.id, _FORMAT, session.id
        )
        frame = Frame.of(data)
        parsed = parse(parser_of(store, transcript), data, frame.text, now)
        transcript = transcript._replace(project=transcript.project or project.id)
        number, transcript = store.transcripts.append(transcript, frame)
        store.indexer.add([(number, transcript, parsed)], number)


def _named(session: str, events: Iterable[Event]) -> Iterator[Event]:
    """Name words by what they say, since their place differs from one request to the next."""
    seen: Counter[str] = Counter()
    for event in events:
        if event.kind in ("call", "result") or not event.text.strip():
            yield event
        else:
            ref = ref_of(session, event)
            seen[ref] += 1
            yield event._replace(id=f"{ref}:{seen[ref]}")
