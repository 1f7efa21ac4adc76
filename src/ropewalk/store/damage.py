"""Looks for damage in the store's files, without opening them as a store."""

import os
from contextlib import closing

import apsw

from ropewalk.errors import DamageError, StoreError
from ropewalk.store.database import Database
from ropewalk.store.packing import unpack
from ropewalk.store.pages import Pages


def in_archive(database: Database) -> str:
    """The first thing wrong with the archive's pages or notes; empty if it is sound or absent."""
    notes = "SELECT 'a note is unreadable' FROM notes WHERE NOT json_valid(CAST(value AS TEXT))"
    owners = """
        SELECT 'a frame has no transcript' FROM frames
        WHERE transcript NOT IN (SELECT id FROM transcripts)
    """
    return _damage(database, database.archive_path, notes, owners)


def in_index(database: Database) -> str:
    """The same for the index."""
    return _damage(database, database.index_path, "SELECT 1 FROM blocks WHERE unpack(data) ISNULL")


def _damage(database: Database, path: str, *queries: str) -> str:
    """Each query gives a row if something is wrong."""
    if not os.path.exists(path) or not os.path.getsize(path):
        return ""
    try:
        with database.explaining(flag=False), closing(database.connect(path)) as connection:
            connection.create_scalar_function("unpack", unpack, 1)  # type: ignore[arg-type]
            finding = str(connection.execute("PRAGMA integrity_check(1)").get)
            if finding != "ok":
                return " ".join(finding.split())
            for query in queries if connection.pragma("user_version") else ():
                for (found,) in connection.execute(query):
                    return str(found)
            with closing(Pages(path)) as pages:
                flipped = pages.faults()[0]
    except DamageError as error:
        return error.cause
    except (StoreError, apsw.Error):
        return ""  # That is no damage, and opening the store will name it.
    return f"pages with a flipped bit, which reading puts back: {flipped}" if flipped else ""
