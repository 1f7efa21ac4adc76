"""Runs a program as if the shell had: it gets the terminal, the signals and the last word."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def run_in_foreground(command: list[str], environment: dict[str, str]) -> int:
    """The exit code, or 128 plus the signal that ended it."""
    child = subprocess.Popen(command, env=environment, close_fds=False)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()
    from_terminal = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
    with _catching(signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM, *from_terminal) as next_signal:
        while True:
            changed, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
            if not changed:
                number = next_signal()
                # What comes from the terminal, the child gets too.
                if number != signal.SIGCHLD and not (number in from_terminal and _has_terminal()):
                    os.kill(child.pid, number)
            elif not os.WIFSTOPPED(status):
                break
            elif _has_terminal():  # The shell waits for us, so we stop and resume with the child.
                signal.raise_signal(signal.SIGSTOP)
                os.kill(child.pid, signal.SIGCONT)
    code = child.returncode = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


@contextmanager
def _catching(*numbers: int) -> Iterator[Callable[[], int]]:
    """Gives a way to wait for a signal. A handler would miss those that land on other threads."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    wakeup = signal.set_wakeup_fd(writer)
    handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield lambda: os.read(reader, 1)[0]
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        os.close(reader)
        os.close(writer)


def _has_terminal() -> bool:
    """Whether this is a shell's job, or in the foreground of a terminal."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.getpgrp() in (os.getpid(), os.tcgetpgrp(terminal.fileno()))
    return False
