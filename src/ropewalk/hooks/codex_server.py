"""Codex's background server, which runs the hooks and MCP servers of all terminals.

Each terminal gives its threads an MCP server of its own, `codex_tui`, on a loopback port. So a
thread's port, which the background server reports, leads to the process that the person launched.
"""

import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, NamedTuple

from ropewalk import __version__
from ropewalk.hooks import processes
from ropewalk.hooks.processes import Process

_TIMEOUT_SECONDS = 2
# Under any other name, the server would put ours in the User-Agent of the person's sessions.
_CLIENT = {"name": "codex_app_server_daemon", "title": "ropewalk", "version": __version__}
_UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: cm9wZXdhbGsgcm9wZXdhbA==\r\n\r\n"
)
_NOT_TERMINALS = {"app-server", "exec-server", "exec", "--no-daemon"}


class Server(NamedTuple):
    """The server's process, and the terminals that may be connected to it."""

    process: Process
    terminals: list[Process]


def find(hosting: bool) -> Server | None:
    """Return the running server; with `hosting`, only if this process is one that it started."""
    home = home_of(os.environ)
    if not os.path.isdir(os.path.join(home, "app-server-control")):
        return None
    running, host = processes.named("codex")
    ours = [it for it in running if not it.environment or home_of(it.environment) == home]
    servers = (it for it in ours if _is_server(it) and (it == host or not hosting))
    if not (server := next(servers, None)):
        return None
    outside = [it for it in ours if server.pid not in it.ancestors]
    return Server(server, [it for it in outside if _NOT_TERMINALS.isdisjoint(it.argv)])


def home_of(environment: Mapping[str, str]) -> str:
    """Return the folder of the Codex that has this environment."""
    return os.path.realpath(environment.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def thread_ports(server: Process) -> dict[str, int] | None:
    """Ask for the port of each open thread that has a terminal. None if there is no answer."""
    import subprocess

    # Codex's own relay reaches the socket also on Windows, where Python has no Unix sockets.
    with (
        suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
        subprocess.Popen(
            [server.executable, "app-server", "proxy"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as relay,
    ):
        watchdog = threading.Timer(_TIMEOUT_SECONDS, relay.kill)
        watchdog.start()
        try:
            assert relay.stdin and relay.stdout
            return _ask_for_ports(_Connection(relay.stdout, relay.stdin))
        finally:
            watchdog.cancel()
            relay.kill()
    return None


def _is_server(process: Process) -> bool:
    """An editor's own `app-server` speaks on standard input, and belongs to one launch."""
    return "app-server" in process.argv and any("unix://" in word for word in process.argv)


def _ask_for_ports(connection: "_Connection") -> dict[str, int]:
    connection.call("initialize", clientInfo=_CLIENT)
    ports = {}
    for thread in connection.call("thread/loaded/list")["result"]["data"]:
        reply = connection.call(
            "mcpServerStatus/list",
            threadId=thread,
            serverName="codex_tui",
            detail="toolsAndAuthOnly",
        )
        for status in reply.get("result", {}).get("data", ()):  # It may have closed meanwhile.
            if status["name"] == "codex_tui":
                ports[thread] = int(status["httpOrigin"].rpartition(":")[2])
    return ports


class _Connection:
    """JSON-RPC in WebSocket frames, over a pair of pipes, which no library offers."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._id = reader, writer, 0
        self._write(_UPGRADE)
        while reader.readline().strip():
            pass

    def call(self, method: str, **params: Any) -> Any:
        self._id += 1
        data = json.dumps({"id": self._id, "method": method, "params": params}).encode().ljust(126)
        # One text frame, with a length of 16 bits and a mask of zeros.
        self._write(b"\x81\xfe" + len(data).to_bytes(2) + bytes(4) + data)
        while True:
            kind, size = self._reader.read(2)
            if size >= 126:
                size = int.from_bytes(self._reader.read(2 if size == 126 else 8))
            data = self._reader.read(size)
            message = json.loads(data) if kind == 0x81 else {}
            if message.get("id") == self._id and "method" not in message:
                return message

    def _write(self, data: bytes) -> None:
        self._writer.write(data)
        self._writer.flush()
