"""Looks for damage in the store's files, without opening them as a store."""

import os
from collections.abc import Callable
from contextlib import closing

import apsw

from ropewalk.errors import DamageError, StoreError
from ropewalk.store import schema
from ropewalk.store.database import Database
from ropewalk.store.packing import unpack
from ropewalk.store.pages import Pages

_SCHEMA = "SELECT type, name, sql FROM sqlite_schema"
_BAD_ROWS = """
    SELECT 'a note is unreadable' FROM notes WHERE NOT json_valid(CAST(value AS TEXT)) UNION ALL
    SELECT 'a frame has no transcript' FROM frames
    WHERE transcript NOT IN (SELECT id FROM transcripts) LIMIT 1
"""


def in_archive(database: Database) -> str:
    """The first thing wrong with the archive's pages or notes; empty if it is sound or absent."""
    return _damage(database, database.archive_path, _in_rows)


def in_index(database: Database) -> str:
    """The same for the index."""
    return _damage(database, database.index_path, _in_blocks)


def _damage(database: Database, path: str, look: Callable[[apsw.Connection], str]) -> str:
    if not os.path.exists(path) or not os.path.getsize(path):
        return ""
    try:
        with database.explaining(flag=False), closing(database.connect(path)) as connection:
            finding = str(connection.execute("PRAGMA integrity_check(1)").get)
            if finding := look(connection) if finding == "ok" else finding:
                return " ".join(finding.split())
            with closing(Pages(path)) as pages:
                flipped = pages.faults()[0]
    except DamageError as error:
        return error.cause
    except StoreError as error:  # Opening the store will name a lock or a permission.
        return str(error.__cause__) if isinstance(error.__cause__, apsw.SQLError) else ""
    return f"pages with a flipped bit, which reading puts back: {flipped}" if flipped else ""


def _in_rows(archive: apsw.Connection) -> str:
    """What SQLite's own check misses, in an archive of format 1 or one that was edited."""
    steps = schema.ARCHIVE_MIGRATIONS
    if (version := archive.pragma("user_version")) > len(steps):
        return ""
    with closing(apsw.Connection(":memory:")) as new:
        new.execute("".join(steps[:version]))
        if not set(new.execute(_SCHEMA)) <= set(found := archive.execute(_SCHEMA).fetchall()):
            return "its tables are not as they were made"
    if not version:
        return "its version is lost" * bool(found)
    for table in ("files", "transcripts", "projects", "marks", "withheld", "notes"):
        for _ in archive.execute(f"SELECT * FROM {table}"):  # Raises on text that is no UTF-8.
            pass
    return str(archive.execute(_BAD_ROWS).get or "")


def _in_blocks(index: apsw.Connection) -> str:
    for (data,) in index.execute("SELECT data FROM blocks") if index.pragma("user_version") else ():
        unpack(data)
    return ""
