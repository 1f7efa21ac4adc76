"""Puts a session's transcripts back where its client looks for them."""

import os
import tempfile

from ropewalk import readers
from ropewalk.errors import InputError, RopewalkError
from ropewalk.events import Session
from ropewalk.store import Store
from ropewalk.store.transcripts import Transcript


def restore(store: Store, session: Session) -> list[str]:
    """Write the files that are missing, and return their paths. Nothing is ever overwritten."""
    versions: dict[str, list[Transcript]] = {}
    for transcript in store.transcripts.of_session(session.id):
        if transcript.origin:
            path = readers.restore_path(transcript.format, transcript.origin, session)
            versions.setdefault(path, []).append(transcript)
    if not versions:
        raise InputError(f"session {session.id} has no client's transcript; use `ropewalk export`")
    missing = [path for path in versions if not os.path.lexists(path)]
    if not missing:
        raise RopewalkError(f"{next(iter(versions))} is still there, so nothing was restored")
    for path in missing:
        # A file that was rewritten has several versions. The one that reaches furthest is best.
        transcript = max(reversed(versions[path]), key=store.indexer.ended)
        data = b"".join(piece for _, piece in store.transcripts.pieces(transcript))
        _create(path, readers.resumable(transcript.format, data))
    return missing


def _create(path: str, data: bytes) -> None:
    """Whole or not at all, and only if the name is still free."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(path), suffix=".tmp")
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.link(draft, path)
    finally:
        os.remove(draft)
