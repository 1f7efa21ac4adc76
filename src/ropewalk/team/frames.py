"""Names a transcript's pieces the same way on every machine."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from ropewalk.store import Store
from ropewalk.store.transcripts import Transcript


class Link(NamedTuple):
    """A piece, named by a hash of its bytes and of all that came before it."""

    name: bytes
    parent: bytes  # Empty for a transcript's first piece.
    transcript: Transcript
    data: bytes


def links(store: Store, session: str) -> Iterator[Link]:
    """Every piece of a session's transcripts, each transcript's in order."""
    for transcript in store.transcripts.of_session(session):
        parent = b""
        for _, data in store.transcripts.pieces(transcript):
            digest = sha256(parent or ascii((transcript.origin, transcript.part)).encode())
            digest.update(data)
            name = digest.digest()[:16]
            yield Link(name, parent, transcript, data)
            parent = name
