"""What happens when damage turns up in the middle of other work."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ropewalk.store import DamageError, Store, StoreError

T = TypeVar("T")

_REPAIRED_BYTES_A_SECOND = 15_000_000


def repairing(store: Store, work: Callable[[], T], seconds: float | None = None) -> T:
    """Do the work. Where the store is damaged, repair it first, if `seconds` are enough for that.

    Otherwise the damage is flagged, and the next command that has the time repairs it.
    """
    if store.database.is_flagged():
        with suppress(StoreError, OSError):  # It may be read-only, and still answer.
            _repair(store, seconds)
    try:
        return work()
    except DamageError as error:
        store.database.damage(error.cause)
        if not os.access(store.home, os.W_OK) or not _repair(store, seconds):
            raise
    return work()


def _repair(store: Store, seconds: float | None) -> bool:
    size = os.path.getsize(store.database.archive_path)
    if store.database.is_writing() or (seconds and size > seconds * _REPAIRED_BYTES_A_SECOND):
        return False
    from ropewalk import ingest
    from ropewalk.ingest import repair

    files = repair.repair(store)
    ingest.archive_files(store, list(filter(os.path.isfile, files)), seconds)
    if not seconds:
        repair.settle(store)
    return True
