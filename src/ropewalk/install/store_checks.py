"""Doctor's checks of the store: both databases, the backlog and the fault log."""

import os
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ropewalk import ingest, log
from ropewalk.display import minute
from ropewalk.errors import RopewalkError
from ropewalk.ingest.backlog import changed
from ropewalk.store import BusyError, Store
from ropewalk.store.damage import in_archive, in_index

_LOW_DISK = 100_000_000
_FIX = "run `ropewalk doctor --fix`"


class Check(NamedTuple):
    """`fail` is for what is broken, and `warn` for what works less well than it could."""

    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str = ""


def store_checks(store: Store, fix: bool) -> Iterator[Check]:
    """A check is left out where an earlier failure makes it pointless."""
    try:
        yield from _databases(store, fix)
    except BusyError as error:
        yield Check("store", "fail", str(error), "let that process end, or stop it")
    except (RopewalkError, OSError) as error:
        advice = "check the folder's permissions and ropewalk's version, or set ROPEWALK_HOME"
        yield Check("store", "fail", str(error), advice)
    yield _faults(store.home, fix)


def _databases(store: Store, fix: bool) -> Iterator[Check]:
    archive, index = store.database.archive_path, store.database.index_path
    if not os.path.exists(archive) and not fix:
        yield Check("archive", "warn", f"none yet in {store.home}", "run `ropewalk index`")
        return
    if damage := in_archive(store.database):
        advice = "restore it from a backup, or move the folder away and run `ropewalk index`"
        yield Check("archive", "fail", f"{archive}: {damage}", advice)
        return
    if (damage := in_index(store.database)) and not fix:
        yield Check("index", "fail", f"{index}: {damage}", _FIX)
        return
    if damage:
        ingest.rebuild(store)
    with store.database.writing():  # Raises if hooks could not write either.
        pass
    if (free := shutil.disk_usage(store.home).free) < _LOW_DISK:
        yield Check("archive", "warn", f"only {free // 10**6} MB of disk are free", "make room")
    else:
        yield Check("archive", "ok", f"{os.path.getsize(archive) / 1e6:,.1f} MB in {store.home}")
    yield Check("index", "ok", f"sessions: {len(store.sessions()):,}" + " (rebuilt)" * bool(damage))
    yield _backlog(store, fix)


def _backlog(store: Store, fix: bool) -> Check:
    if fix:
        ingest.index(store)
    if store.lag():
        return Check("backlog", "warn", "the index is behind the archive", _FIX)
    if count := len(changed(store, None)):
        return Check("backlog", "warn", f"transcripts with lines not yet archived: {count}", _FIX)
    if problems := store.bookmarks.problems():
        detail = f"files that could not be read: {len(problems)}; {problems[0]}"
        return Check("backlog", "warn", detail, "if that is a transcript, upgrade ropewalk")
    return Check("backlog", "ok", "all history is archived")


def _faults(home: str, fix: bool) -> Check:
    faults = log.faults(home)
    if not faults:
        return Check("faults", "ok", "none logged")
    last = faults[-1]
    when = minute(last.time)
    detail = f"{len(faults)} logged; the last on {when} in {last.where}: {last.message}"
    if fix:
        log.clear(home)
        return Check("faults", "ok", f"cleared: {detail}")
    return Check("faults", "warn", detail, f"read {log.path(home)}, then {_FIX} to clear it")
