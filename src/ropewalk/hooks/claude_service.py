"""Claude Code's background service, which runs the sessions of `claude --bg` and the agent view.

It hands them its own environment, and nothing of the launch that asked for them.
"""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from ropewalk import codec
from ropewalk.hooks import processes
from ropewalk.hooks.processes import Process


class Service(NamedTuple):
    """The service's process, and those that are sending sessions to it now."""

    process: Process
    senders: list[Process]


def is_hosting() -> bool:
    """Return True in a hook of a background session."""
    return "CLAUDE_JOB_DIR" in os.environ


def find() -> Service | None:
    """Return the service, if it is running."""
    if not (pid := _read(_home(), "daemon.lock").get("pid")):
        return None
    running, _ = processes.named("claude", also=pid)
    if not (service := next((it for it in running if it.pid == pid and "daemon" in it.argv), None)):
        return None
    outside = (it for it in running if pid not in (it.pid, *it.ancestors))
    return Service(service, list(filter(_is_sender, outside)))


def moved_from() -> str:
    """Return the foreground session that this background session goes on from, if any."""
    job = _read(os.environ["CLAUDE_JOB_DIR"], "state.json") if is_hosting() else {}
    return str(job.get("movedFromSessionId") or "")


def _is_sender(process: Process) -> bool:
    """A terminal that has parked its own session shows the agent view."""
    launched_so = {"agents", "--bg", "--background"}.intersection(process.argv)
    return bool(launched_so or _read(_home(), "sessions", f"{process.pid}.json").get("parkedJobId"))


def _home() -> str:
    return os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def _read(*path: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError), open(os.path.join(*path), "rb") as file:
        return dict(codec.loads(file.read()))
    return {}
