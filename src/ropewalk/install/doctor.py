"""Checks each link between a client and the archive, and names the fix for what is broken."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from typing import Literal, NamedTuple

import apsw

from ropewalk import __version__, config, ingest, log
from ropewalk.errors import RopewalkError
from ropewalk.events import strings
from ropewalk.ingest.backlog import changed
from ropewalk.install import clients, installer, probes
from ropewalk.install.clients import Client, opencode
from ropewalk.install.launch import MARK, Launcher
from ropewalk.install.plugin import is_enabled_in
from ropewalk.store import BusyError, Store, StoreError

_LOW_DISK = 100_000_000
_FIX = "run `ropewalk doctor --fix`"


class Check(NamedTuple):
    """`fail` is for what is broken, and `warn` for what works less well than it could."""

    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str = ""


def examine(fix: bool = False) -> Iterator[Check]:
    """Every check. Only with `fix` is anything changed, and then only in the store."""
    store = Store(patience=5)
    try:
        config.load(store.home)
    except RopewalkError as error:
        yield Check("settings", "fail", str(error), "correct that, and run this again")
        return
    if config.load(store.home).disable:
        yield Check("settings", "warn", "sessions are private", "unset ROPEWALK_DISABLE")
    else:
        yield Check("settings", "ok", f"ropewalk {__version__}")
    yield from _store(store, fix)
    yield _faults(store.home, fix)
    found = list(filter(clients.is_present, clients.named()))
    if not found:
        yield Check("clients", "warn", "none was found", "install one, then `ropewalk install`")
    handshake = cache(probes.server)  # Clients share one command, and it is slow to start.
    for client in found:
        try:
            yield from _client(client, handshake)
        except (RopewalkError, OSError) as error:
            yield Check(client.NAME, "fail", str(error), f"then `ropewalk install {client.NAME}`")


def _store(store: Store, fix: bool) -> Iterator[Check]:
    if not os.path.exists(store.database.archive_path) and not fix:
        yield Check("archive", "warn", f"none yet in {store.home}", "run `ropewalk index`")
        return
    yield (archive := _archive(store))
    if archive.status != "fail":
        yield (index := _index(store, fix))
        if index.status != "fail":
            yield _backlog(store, fix)


def _archive(store: Store) -> Check:
    try:
        damage = _damage(store.database.archive_path)
        if damage:
            advice = "restore it from a backup, or move the folder away and run `ropewalk index`"
            return Check("archive", "fail", f"{store.database.archive_path}: {damage}", advice)
        with store.database.writing():
            pass
    except BusyError as error:
        return Check("archive", "fail", str(error), "let that process end, or stop it")
    except (StoreError, OSError) as error:
        advice = "check the folder's permissions and ropewalk's version, or set ROPEWALK_HOME"
        return Check("archive", "fail", str(error), advice)
    if (free := shutil.disk_usage(store.home).free) < _LOW_DISK:
        return Check("archive", "warn", f"only {free // 10**6} MB of disk are free", "make room")
    megabytes = os.path.getsize(store.database.archive_path) / 1e6
    return Check("archive", "ok", f"{megabytes:,.1f} MB in {store.home}")


def _index(store: Store, fix: bool) -> Check:
    damage = _damage(store.database.index_path)
    if damage and not fix:
        return Check("index", "fail", damage, _FIX)
    if damage:
        ingest.rebuild(store)
    return Check(
        "index", "ok", f"sessions: {len(store.sessions()):,}" + " (rebuilt)" * bool(damage)
    )


def _damage(path: str) -> str:
    """The first thing that SQLite finds wrong with a file, full-text index included."""
    if not os.path.exists(path):
        return ""
    try:
        with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as connection:
            connection.set_busy_timeout(5000)
            finding = str(connection.execute("PRAGMA integrity_check(1)").get)
    except (apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError):
        return ""  # No damage, and opening the store will name it.
    except apsw.Error as error:
        return str(error)
    return "" if finding == "ok" else " ".join(finding.split())


def _backlog(store: Store, fix: bool) -> Check:
    if fix:
        ingest.index(store)
    if store.indexer.progress() != store.transcripts.last_frame():
        return Check("backlog", "warn", "the index is behind the archive", _FIX)
    if count := len(changed(store, None)):
        return Check("backlog", "warn", f"transcripts with lines not yet archived: {count}", _FIX)
    return Check("backlog", "ok", "all history is archived")


def _faults(home: str, fix: bool) -> Check:
    faults = log.faults(home)
    if not faults:
        return Check("faults", "ok", "none logged")
    last = faults[-1]
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(last.time))
    detail = f"{len(faults)} logged; the last on {when} in {last.where}: {last.message}"
    if fix:
        log.clear(home)
        return Check("faults", "ok", f"cleared: {detail}")
    return Check("faults", "warn", detail, f"read {log.path(home)}, then {_FIX} to clear it")


def _client(client: Client, handshake: Callable[[tuple[str, ...]], int]) -> Iterator[Check]:
    name, again = client.NAME, f"run `ropewalk install {client.NAME}`"
    if not installer.has_traces(client):
        if not is_enabled_in(client):
            yield Check(name, "warn", "found, but ropewalk is not installed in it", again)
        elif shutil.which("ropewalk"):
            yield Check(name, "ok", "has the marketplace's plugin")
        else:
            yield Check(name, "fail", "its plugin cannot find `ropewalk` on PATH", again)
        return
    plan = installer.Plan(client, Launcher.current())
    if plan.changes:
        files = ", ".join(sorted({change.path.name for change in plan.changes})[:4])
        detail = f"wired for another version, Python, store or settings ({files})"
        yield Check(name, "warn", detail, f"{again}; --dry-run shows the difference")
    else:
        yield Check(name, "ok", f"wired in {client.folder()}")
    for problem, fix in client.hindrances():
        yield Check(f"{name} settings", "fail", problem, fix)
    for part, probe in (("hooks", _hooks), ("mcp", partial(_server, handshake))):
        try:
            yield Check(f"{name} {part}", "ok", probe(plan))
        except RopewalkError as error:
            yield Check(f"{name} {part}", "fail", str(error), again)


def _hooks(plan: installer.Plan) -> str:
    groups = [entry for entry in plan.found if entry.place[0] == "hooks"]
    wanted = {entry.place for it in plan.changes for entry in it.added if entry.place[0] == "hooks"}
    if missing := sorted(wanted.difference(entry.place[:2] for entry in groups)):
        raise RopewalkError(f"not registered: {', '.join(event for _, event in missing)}")
    commands: set[str | tuple[str, ...]]
    commands = {text for entry in groups for text in strings(entry.value) if MARK in text}
    if plan.client.NAME == opencode.NAME:
        commands = {tuple(argv) for argv in [opencode.hook_argv()] if argv}
    if not commands:
        raise RopewalkError("none of ours is registered")
    for command in commands:
        probes.hook(command)
    return "a new session gets its brief"


def _server(handshake: Callable[[tuple[str, ...]], int], plan: installer.Plan) -> str:
    servers = [entry.value for entry in plan.found if entry.place[0].startswith("mcp")]
    if not servers:
        if any(kept.startswith("mcp") for kept in plan.kept):
            return "your own entry, which was not tried"
        raise RopewalkError("the server is not registered")
    argv = tuple(strings([servers[0].get("command"), servers[0].get("args")]))
    return f"{handshake(argv)} tools, and a search is answered"
