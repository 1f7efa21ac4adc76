"""Doctor's checks of the clients' background servers, which outlive the launch that began them."""

from collections.abc import Iterator

from ropewalk.hooks import claude_service, codex_server
from ropewalk.hooks.launches import DISABLE, is_private
from ropewalk.hooks.private import COMMAND
from ropewalk.install.store_checks import Check


def background_checks(client: str) -> Iterator[Check]:
    """Say what a private launch gets from the client's server, if one is running."""
    name = f"{client} background"
    if client == "codex" and (server := codex_server.find(hosting=False)):
        yield _codex(name, server)
    if client == "claude-code" and (service := claude_service.find()):
        yield _claude(name, service)


def _codex(name: str, server: codex_server.Server) -> Check:
    terminals, without = server.terminals, "launch with `codex --no-daemon`"
    if not all(it.environment for it in terminals):
        detail = "a terminal's variables cannot be read, so its sessions are kept private"
        return Check(name, "fail", detail, without)
    if codex_server.thread_ports(server.process) is None or not all(it.ports for it in terminals):
        detail = "sessions cannot all be traced to their terminals"
        return Check(name, "warn", f"{detail}, so a private one can keep others private", without)
    if is_private(server.process):
        detail = (
            f"terminals get their own variables, but the server was started with {DISABLE}:"
            " sessions of other Codex apps are kept private"
        )
        return Check(name, "warn", detail, "run `codex app-server daemon restart` without it")
    counts = f"{sum(map(is_private, terminals))} of {len(terminals)} open are private"
    return Check(name, "ok", f"terminals get their own variables; {counts}")


def _claude(name: str, service: claude_service.Service) -> Check:
    if is_private(service.process):
        detail = f"its service was started with {DISABLE}, so every background session is private"
        return Check(name, "warn", detail, "run `claude daemon stop --any` once they are done")
    return Check(name, "ok", f"{DISABLE} does not reach `claude --bg`; type `{COMMAND}` there")
