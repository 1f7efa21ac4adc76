"""Runs the proxy: alone, or for as long as one client runs."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

from ropewalk.archive import Archive
from ropewalk.errors import InputError, RopewalkError
from ropewalk.proxy import clients
from ropewalk.proxy.clients import Launch, UnroutableError
from ropewalk.proxy.server import Proxy
from ropewalk.proxy.upstream import Upstream

_DEPTH, _MAX_DEPTH = "ROPEWALK_RUN_DEPTH", 4
Say = Callable[[str], None]


@contextmanager
def running(proxy: Proxy) -> Iterator[Callable[..., str]]:
    """Run a proxy in a thread of its own. Gives its `listen` as a plain function."""
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda _, context: proxy.conversations.fault(context["message"]))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    wait = asyncio.run_coroutine_threadsafe
    wait(proxy.__aenter__(), loop).result()
    try:
        yield lambda upstream, port=0: wait(proxy.listen(upstream, port), loop).result()
    finally:
        wait(proxy.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def serve(upstream: Upstream, port: int, shadow: bool, say: Say) -> None:
    """Serve until interrupted or terminated."""
    proxy = Proxy(Archive(), shadow)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running(proxy) as listen:
        say(f"listening on {listen(upstream, port)} for {upstream.base().origin()}")
        while True:
            time.sleep(3600)
    say(proxy.conversations.ledger.total.describe(shadow))


def run(client: str, arguments: list[str], shadow: bool, say: Say) -> int:
    """Run a client behind the proxy, or without it where that cannot be. Returns its exit code."""
    name = os.path.splitext(os.path.basename(client))[0].lower()
    if name == "claude-code":
        client = name = "claude"
    if name not in clients.NAMES:
        known = ", ".join(clients.NAMES)
        raise InputError(f"{client!r} is not one of {known}; for others, see `ropewalk proxy -h`")
    if not (program := shutil.which(client)):
        raise InputError(f"{client} is not installed, or not on PATH")
    depth = os.environ.get(_DEPTH, "")
    if len(depth) >= _MAX_DEPTH:
        raise RopewalkError(f"{program} keeps starting `ropewalk run`; give the real client's path")
    environment = {**os.environ, _DEPTH: f"{depth}+"}
    with ExitStack() as stack:
        try:
            proxy = Proxy(Archive(), shadow, os.getcwd())
            if reason := proxy.conversations.place(os.getcwd()).why_off:
                raise UnroutableError(reason)
            listen = stack.enter_context(running(proxy))
            launch = Launch(
                program,
                list(arguments),
                _with_loopback_direct(environment),
                lambda upstream: listen(upstream) + upstream.base().raw_path.rstrip("/"),
                stack.enter_context(tempfile.TemporaryDirectory(prefix="ropewalk-")),
            )
            import_module(f"{clients.__name__}.{name}").route(launch)
        except (RopewalkError, OSError) as reason:
            stack.close()
            say(f"running {name} without the proxy: {reason}")
            return _wait([program, *arguments], environment)
        code = _wait([program, *launch.arguments], launch.environment)
    say(proxy.conversations.ledger.total.describe(shadow))
    return code


def _with_loopback_direct(environment: dict[str, str]) -> dict[str, str]:
    """A company's HTTP proxy cannot reach this machine's loopback."""
    lowered = {name.lower(): value for name, value in environment.items()}
    skipped = lowered.get("no_proxy", "")
    if skipped == "*" or not lowered.keys() & {"http_proxy", "https_proxy", "all_proxy"}:
        return dict(environment)
    return environment | dict.fromkeys(("no_proxy", "NO_PROXY"), f"{skipped},127.0.0.1".strip(","))


def _wait(command: list[str], environment: dict[str, str]) -> int:
    """Run a program as if the shell had: it gets the terminal, the signals and the last word."""
    child = subprocess.Popen(command, env=environment, close_fds=False)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()

    from_terminal = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)

    def pass_on(number: int, _: object) -> None:
        if number not in from_terminal or not _has_terminal():  # Else the child got it too.
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    numbers = (signal.SIGHUP, signal.SIGTERM, *from_terminal)
    before = {number: signal.signal(number, pass_on) for number in numbers}
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if _has_terminal():  # The shell waits for us, so we stop and resume with the client.
            os.kill(os.getpid(), signal.SIGSTOP)
            os.kill(child.pid, signal.SIGCONT)
    for number, handler in before.items():
        signal.signal(number, handler)
    code = child.returncode = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _has_terminal() -> bool:
    """Whether this is a shell's job, or in the foreground of a terminal."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.getpgrp() in (os.getpid(), os.tcgetpgrp(terminal.fileno()))
    return False
