"""What happens when damage turns up in the middle of other work."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ropewalk.store import DamageError, Store, StoreError

T = TypeVar("T")

_BYTES_A_SECOND = 15_000_000  # Of the archive, in a repair.


def repairing(store: Store, work: Callable[[], T], seconds: float | None = None) -> T:
    """Do the work. Where the store is damaged, repair it first, if `seconds` are enough for that.

    Otherwise it raises DamageError, and the repair goes on in the background.
    """
    if store.database.is_flagged():
        with suppress(StoreError, OSError):  # It may be read-only, and still answer.
            try_repair(store, seconds)
    try:
        return work()
    except DamageError as error:
        store.database.damage(error.cause)
        if not os.access(store.home, os.W_OK) or not try_repair(store, seconds):
            raise
    return work()


def repair_now(store: Store, seconds: float | None = None) -> None:
    """Repair the damage that was flagged, and read again the files that have what it cost."""
    from ropewalk import ingest
    from ropewalk.ingest import repair

    files = repair.repair(store)
    ingest.archive_files(store, list(filter(os.path.isfile, files)), seconds)
    if not seconds:
        repair.settle(store)


def try_repair(store: Store, seconds: float | None) -> bool:
    """As `repair_now` if that fits in `seconds`. Otherwise start it in the background."""
    if store.database.is_writing():
        return False
    if seconds and os.path.getsize(store.database.archive_path) > seconds * _BYTES_A_SECOND:
        from ropewalk.ingest.helpers import start_detached

        with suppress(StoreError):
            with store.database.waiting(0), store.database.repairing():
                pass  # Raises if one is under way.
            start_detached("ropewalk.ingest", store.home)
        return False
    repair_now(store, seconds)
    return True
