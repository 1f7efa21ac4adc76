"""Archives events that have no transcript: those of a request, or of someone's own agent."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from ropewalk import codec
from ropewalk.events import Event, Session, apart, ref_of
from ropewalk.ingest.intake import admitted_project
from ropewalk.ingest.parsing import catch_up, parse, parser_of
from ropewalk.readers import native
from ropewalk.redact import redact_json, redact_value
from ropewalk.store import Store
from ropewalk.store.entries import entry_of, event_of
from ropewalk.store.transcripts import Frame, Transcript

_FORMAT = "native"


def record(store: Store, session: Session, events: Iterable[Event]) -> None:
    """Redact and store those of the events that the session does not have yet."""
    if store.settings.disable:
        store.transcripts.withhold(session.id)
    project = admitted_project(store, session.cwd)
    if project is None or store.transcripts.is_withheld(session.id):
        return
    clean = [event_of(redact_json(codec.dumps(event))) for event in apart(events)]
    named = list(_named(session.id, clean))
    entries = [entry_of(session.id, event) for event in named]
    catch_up(store)
    with store.database.writing():
        news, _ = store.indexer.unseen(entries, recorded=True)
        if not news or store.transcripts.is_withheld(session.id):
            return
        catch_up(store)
        now = time.time()
        timed = [named[at]._replace(time=named[at].time or now) for at in news]
        data = native.dump(Session(*redact_value(session)), timed)
        transcript = store.transcripts.newest("", session.id) or Transcript(
            None, "", session.id, _FORMAT, session.id
        )
        parsed = parse(parser_of(store, transcript), data)
        transcript = transcript._replace(project=transcript.project or project.id)
        transcript = store.transcripts.append(transcript, Frame.of(data))
        store.indexer.add([(transcript, parsed)], store.transcripts.last_frame())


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
