"""The index's table of embeddings, which exists only where semantic search is used."""

from collections.abc import Iterable
from typing import Any

from ropewalk.store.database import Database
from ropewalk.store.entries import id_range
from ropewalk.store.passages import Scope

# A vector goes with its event, so `forget` erases one session's and leaves the others.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS derived.vectors (
        event INTEGER NOT NULL, digest INTEGER NOT NULL, model INTEGER NOT NULL,
        vector BLOB NOT NULL, UNIQUE (event, digest)
    );
    CREATE TRIGGER IF NOT EXISTS derived.vectors_follow_events AFTER DELETE ON events
    BEGIN DELETE FROM vectors WHERE event=old.id; END;
"""
PRECISION = "<f2"


class Vectors:
    """Each belongs to an event, and `digest` tells which of the event's texts it stands for."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def exist(self) -> bool:
        """Whether anything was embedded since the index was made."""
        return bool(self._db.value("SELECT 1 FROM derived.sqlite_schema WHERE name='vectors'"))

    def prepare(self, model: int) -> None:
        """Make the table, and drop what another model wrote."""
        with self._db.writing():
            self._db.rows(_SCHEMA)
            self._db.rows("DELETE FROM vectors WHERE model<>?", model)

    def places(self, session: str) -> tuple[dict[int, int], set[tuple[int, int]]]:
        """A session's event ids by ref, and the events and digests that have a vector."""
        ids = id_range(self._db.value("SELECT number FROM sessions WHERE id=?", session) or 0)
        events = self._db.rows(
            "SELECT ref, min(id) FROM events WHERE id BETWEEN ? AND ? GROUP BY ref", *ids
        )
        done = self._db.rows("SELECT event, digest FROM vectors WHERE event BETWEEN ? AND ?", *ids)
        return dict(events), set(done)

    def add(self, model: int, rows: Iterable[tuple[int, int, int, bytes]]) -> None:
        """Store (event, its ref, digest, vector) rows, unless the event was forgotten meanwhile."""
        with self._db.writing():
            self._db.run_each(
                "INSERT OR REPLACE INTO vectors SELECT id, ?3, ?5, ?4 FROM events"
                " WHERE id=?1 AND ref=?2",
                [(*row, model) for row in rows],
            )

    def within(self, model: int, scope: Scope) -> list[Any]:
        """The event, its facet and the vector, for all in scope."""
        condition, values = scope.event_condition()
        return self._db.rows(
            "SELECT id, facet, vector FROM vectors CROSS JOIN events ON id=event"
            f" WHERE model=? AND {condition}",
            *(model, *values),
        )
