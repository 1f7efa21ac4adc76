"""The archive proper: redacted transcripts as zstd frames, and how far each file was read."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ropewalk import codec
from ropewalk.store.database import Database, StoreError, storable
from ropewalk.store.packing import pack, unpack

_BLOB_SIZE = 32_768
_BLOB_RUN = rb"[A-Za-z0-9+/=]*+"
_PLACEHOLDER = rb"\0([0-9a-f]{40})\0"
_WITHHOLD = "INSERT OR IGNORE INTO withheld VALUES (?, ?)"


class Bookmark(NamedTuple):
    """Where reading a file stopped."""

    format: str = ""
    stamp: str = ""  # The file's, when it was last read to its end.
    cursor: bytes = b"null"
    torn: bool = False
    problem: str = ""
    excluded: str = ""  # The exclusions in force, if they kept any of the file out.


class Transcript(NamedTuple):
    """One agent's record in one file. A file that is rewritten starts another."""

    id: int | None  # None until it is stored.
    origin: str  # The file's path; empty for events that were recorded directly.
    part: str
    format: str
    session: str = ""
    project: str = ""
    folder: str = ""
    pulled: bool = False  # It came from another machine, through the team archive.


class Frame(NamedTuple):
    """A piece of a transcript, with its images taken out to be stored once."""

    text: bytes
    packed: bytes
    blobs: dict[bytes, bytes]  # Packed too.

    @classmethod
    def of(cls, data: bytes) -> "Frame":
        """Compress a piece."""
        from hashlib import sha1

        kept, blobs, at = [], {}, 0
        for start, end in _base64_runs(data):
            name = sha1(data[start:end], usedforsecurity=False).hexdigest().encode()
            blobs[name] = pack(data[start:end], 1)
            kept += [data[at:start], b"\0", name, b"\0"]
            at = end
        text = b"".join([*kept, data[at:]])
        return cls(text, pack(text), blobs)


def _base64_runs(data: bytes) -> Iterator[tuple[int, int]]:
    """Long JSON strings of base64. Any such run covers one of the places that are probed."""
    end = 0
    for probe in range(_BLOB_SIZE, len(data), _BLOB_SIZE):
        floor = max(end, probe - _BLOB_SIZE)  # A run from further back covers an earlier probe.
        if start := max(data.rfind(b'"', floor, probe), data.rfind(b",", floor, probe)) + 1:
            run = re.compile(_BLOB_RUN).match(data, start)
            if run and run.end() - start >= _BLOB_SIZE:
                end = run.end()
                yield start, end


class Transcripts:
    """Reads and appends to the archive."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def any_file_seen(self) -> bool:
        """Whether there has been a first index."""
        return bool(self._db.rows("SELECT 1 FROM files LIMIT 1"))

    def stamps(self, paths: Iterable[str] | None = None) -> dict[str, tuple[str, str]]:
        """The stamp and exclusions of these files, or of all that were seen."""
        sql = "SELECT path, stamp, excluded FROM files"
        if paths is None:
            rows = self._db.rows(sql)
        else:
            rows = [r for p in paths for r in self._db.rows(f"{sql} WHERE path=?", os.fsencode(p))]
        return {os.fsdecode(path): (stamp, excluded) for path, stamp, excluded in rows}

    def bookmark(self, path: str) -> Bookmark:
        """Where reading a file stopped."""
        sql = "SELECT format, stamp, cursor, torn, problem, excluded FROM files WHERE path=?"
        return next((Bookmark(*row) for row in self._db.rows(sql, os.fsencode(path))), Bookmark())

    def mark(self, path: str, bookmark: Bookmark) -> None:
        """Note where reading a file stopped."""
        sql = "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._db.rows(
            sql, os.fsencode(path), *bookmark._replace(problem=storable(bookmark.problem))
        )

    def newest(self, origin: str, part: str) -> Transcript | None:
        """The transcript that a file's new bytes continue."""
        condition = "origin=? AND part=? AND NOT pulled ORDER BY id DESC LIMIT 1"
        found = self._where(condition, os.fsencode(origin), part)
        return found[0] if found else None

    def of_session(self, session: str) -> list[Transcript]:
        """A session's transcripts, oldest first."""
        return self._where("session=? ORDER BY id", session)

    def append(self, transcript: Transcript, frame: Frame) -> tuple[int, Transcript]:
        """Store a frame. Returns its id, and the transcript, which now has one too."""
        _, origin, *rest = transcript
        number = self._db.value(
            "INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(transcript.id, os.fsencode(origin), *rest),
        )
        self._db.run_each(
            "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)",
            ((transcript.session, *blob) for blob in frame.blobs.items()),
        )
        sql = "INSERT INTO frames VALUES (NULL, ?, ?)"
        self._db.rows(sql, number, frame.packed)
        return self.last_frame(), transcript._replace(id=number)

    def sessions_of(self, project: str) -> list[str]:
        """Every session that a project has here, whether or not the index knows it."""
        sql = "SELECT DISTINCT session FROM transcripts WHERE project=?"
        return [session for (session,) in self._db.rows(sql, project)]

    def has_frame(self, frame: int) -> bool:
        """False once its session was forgotten."""
        return bool(self._db.rows("SELECT 1 FROM frames WHERE id=?", frame))

    def newest_frame(self, transcript: Transcript) -> int:
        """The id of a transcript's last frame."""
        return self._db.value("SELECT max(id) FROM frames WHERE transcript=?", transcript.id) or 0

    def size(self, session: str) -> int:
        """How many bytes a session's frames take."""
        owned = "SELECT id FROM transcripts WHERE session=?"
        sql = f"SELECT sum(length(data)) FROM frames WHERE transcript IN ({owned})"
        return self._db.value(sql, session) or 0

    def last_frame(self) -> int:
        """The id of the newest frame that there ever was."""
        return self._db.value("SELECT seq FROM main.sqlite_sequence WHERE name='frames'") or 0

    def frame_after(self, frame: int) -> tuple[int, Transcript, bytes] | None:
        """The next frame's id, transcript and text."""
        sql = "SELECT id, transcript, data FROM frames WHERE id>? ORDER BY id LIMIT 1"
        for number, owner, data in self._db.rows(sql, frame):
            (transcript,) = self._where("id=?", owner)
            return number, transcript, unpack(data)
        return None

    def pieces(self, transcript: Transcript, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """The id and the bytes of each frame of a transcript."""
        sql = "SELECT id, data FROM frames WHERE transcript=? AND id>? ORDER BY id LIMIT 1"
        while rows := self._db.rows(sql, transcript.id, after):
            after, data = rows[0]
            yield after, self.with_blobs(transcript, unpack(data))

    def with_blobs(self, transcript: Transcript, text: bytes) -> bytes:
        """A frame's text as the transcript had it."""

        def blob(placeholder: re.Match[bytes]) -> bytes:
            sql = "SELECT data FROM blobs WHERE session=? AND hash=?"
            found = self._db.value(sql, transcript.session, placeholder[1])
            return unpack(found) if found else placeholder[0]

        return re.sub(_PLACEHOLDER, blob, text)

    def withhold(self, session: str) -> None:
        """Keep a session out of the archive from now on."""
        try:
            self._db.rows(_WITHHOLD, session, time.time())
        except StoreError:
            if not os.access(self._db.home, os.W_OK):
                raise
            # An empty file needs no lock and no room.
            os.close(os.open(self._marker(session), os.O_CREAT | os.O_WRONLY, 0o600))

    def is_withheld(self, session: str) -> bool:
        """Whether a session was forgotten, or is private."""
        listed = self._db.rows("SELECT 1 FROM withheld WHERE session=?", session)
        return bool(listed) or os.path.exists(self._marker(session))

    def withheld(self) -> list[str]:
        """Every session that was forgotten, or is private."""
        return [session for (session,) in self._db.rows("SELECT session FROM withheld")]

    def erase(self, sessions: Sequence[str]) -> None:
        """Delete sessions' transcripts and notes, and withhold them."""
        for session in sessions:
            self._db.rows(_WITHHOLD, session, time.time())
        theirs, listed = (
            "session IN (SELECT value FROM json_each(?))",
            codec.dumps(sessions).decode(),
        )
        owned = f"SELECT id FROM transcripts WHERE {theirs}"
        self._db.rows(f"DELETE FROM frames WHERE transcript IN ({owned})", listed)
        for table in ("transcripts", "blobs", "notes"):
            self._db.rows(f"DELETE FROM {table} WHERE {theirs}", listed)

    def _marker(self, session: str) -> str:
        name = session.encode("utf-8", "replace")[-100:].hex()
        return os.path.join(self._db.home, f"private-{name}")

    def _where(self, condition: str, *values: Any) -> list[Transcript]:
        rows = self._db.rows(f"SELECT * FROM transcripts WHERE {condition}", *values)
        return [Transcript(number, os.fsdecode(origin), *rest) for number, origin, *rest in rows]
