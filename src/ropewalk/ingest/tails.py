"""Format 1 took the tail of a file that was cut for a session of its own, with a made-up id."""

from ropewalk.store import Store
from ropewalk.store.frames import Frame
from ropewalk.store.transcripts import Transcript

_MADE_UP_LENGTH, _UUID_LENGTH = 24, 36


def rejoin_tails(store: Store) -> None:
    """Give each such tail to the session that its file began with. The index must be empty."""
    if not _find_tails(store):
        return
    with store.database.writing():
        tails = _find_tails(store) if not store.indexer.progress() else {}
        for tail, session in tails.items():
            for frame, data in store.transcripts.pieces(tail):
                store.transcripts.replace(frame, tail._replace(session=session), Frame.of(data))
        for made_up in {tail.session for tail in tails}:
            store.transcripts.drop_unused_blobs(made_up)


def _find_tails(store: Store) -> dict[Transcript, str]:
    tails, heads = {}, dict[str, str]()
    for transcript in store.transcripts.all():
        if transcript.format in ("codex", "gemini"):
            if len(transcript.session) == _UUID_LENGTH:
                heads[transcript.origin] = transcript.session
            elif len(transcript.session) == _MADE_UP_LENGTH and transcript.origin in heads:
                tails[transcript] = heads[transcript.origin]
    return tails
