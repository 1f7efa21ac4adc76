"""Looks for damage in the store's files, without opening them as a store."""

import os
from contextlib import closing

import apsw

from ropewalk.codec import zstd
from ropewalk.store.database import Database


def in_archive(database: Database) -> str:
    """The first thing wrong with the archive; empty if it is sound or absent."""
    return _damage(database.archive_path, "frames", "blobs")


def in_index(database: Database) -> str:
    """The same for the index."""
    return _damage(database.index_path, "blocks")


def _damage(path: str, *packed: str) -> str:
    """The first thing wrong with a file's pages, its full-text index or tables of zstd data."""
    if not os.path.exists(path):
        return ""
    try:
        with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as connection:
            connection.set_busy_timeout(5000)
            finding = str(connection.execute("PRAGMA integrity_check(1)").get)
            for table in packed:
                if finding == "ok" and connection.table_exists("main", table):
                    for (data,) in connection.execute(f"SELECT data FROM {table}"):
                        zstd.decompress(data)
    except (apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError):
        return ""  # That is no damage, and opening the store will name it.
    except (apsw.Error, zstd.ZstdError) as error:
        return str(error)
    return "" if finding == "ok" else " ".join(finding.split())
