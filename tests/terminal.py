"""Terminals in which a real client runs as it does for a person, driven through tmux."""

import re
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

TIMEOUT = 90  # Seconds. It only matters when a test fails, so it can allow for a loaded machine.


def wait_until(condition, describe=lambda: ""):
    """Poll `condition` and return its first true value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out: {describe()}"
        time.sleep(0.05)
    return value


@contextmanager
def terminals(client, script=None, env=None):
    """Yield a function that opens a `Terminal` in the project of this `RealClient`.

    `run_client.sh -r` starts a tmux server in the client's place, so all terminals share one mock
    API. It has a PID namespace of its own: nothing in it sees another process, or outlives it.
    """
    with tempfile.TemporaryDirectory() as scratch:  # A socket's path must be short.
        tmux = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", f"{scratch}/tmux"]
        stand_in = Path(scratch, "node_modules", ".bin", client.name)
        stand_in.parent.mkdir(parents=True)
        programs = shlex.quote(str(client.prefix / "node_modules" / ".bin"))
        stand_in.write_text(f"#!/bin/sh\nPATH={programs}:$PATH exec {shlex.join(tmux)} -D\n")
        stand_in.chmod(0o755)
        isolate = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
        command = client.command("-p", scratch, "-t", 900, "-r", script=script, env=env)
        with subprocess.Popen([*isolate, *command], stdin=subprocess.DEVNULL) as server:
            try:
                wait_until(Path(scratch, "tmux").exists, lambda: "tmux did not start")
                yield lambda: Terminal(tmux, client.project)
            finally:
                subprocess.run([*tmux, "kill-server"], capture_output=True)
                try:
                    server.wait(TIMEOUT)
                finally:
                    server.kill()


class Terminal:
    """A window with a shell in it."""

    def __init__(self, tmux, folder):
        self._tmux = tmux
        size = ("-x", "160", "-y", "60")
        shell = ("env", "PS1=shell> ", "bash", "--norc")
        self._pane = self._run("new-session", "-dPF", "#D", *size, "-c", folder, *shell).strip()
        self.wait_for("shell>")

    def screen(self):
        """The text that is visible now."""
        return self._run("capture-pane", "-pJ", "-t", self._pane)

    def wait_for(self, pattern):
        """Wait until the screen matches a regular expression, and return the match."""
        return wait_until(
            lambda: re.search(pattern, self.screen()), lambda: f"no {pattern!r} in\n{self.screen()}"
        )

    def press(self, *keys):
        """Press keys, by tmux's names for them: Enter, Escape, Down, C-c."""
        self._run("send-keys", "-t", self._pane, *keys)

    def enter(self, text):
        """Paste a line, and press Enter once it shows: any sooner, it would count as pasted too."""
        shown = self.screen().count(text)
        self._run("set-buffer", "--", text, ";", "paste-buffer", "-dp", "-t", self._pane)
        wait_until(lambda: self.screen().count(text) > shown, self.screen)
        self.press("Enter")

    def run(self, command):
        """Run a shell command to its end, on a clear screen, and return what it printed."""
        self.start(f"{command}; echo ended with $?")
        assert self.wait_for(r"ended with (\d+)")[1] == "0", self.screen()
        return self.screen()

    def start(self, command):
        """Start a program, on a clear screen, once the shell is ready for it."""
        self.wait_for(r"shell>\s*\Z")
        self.press("C-l")
        self.wait_for(r"\Ashell>\s*\Z")
        self.enter(command)

    def _run(self, *words):
        # With no environment, or tmux would hand the test's PATH to a new window.
        command = [*self._tmux, *words]
        return subprocess.check_output(command, encoding="utf-8", env={}, timeout=TIMEOUT)
