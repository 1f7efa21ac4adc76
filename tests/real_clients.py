"""Runs a real client through `run_client.sh`: scripted by a mock API, with no way off loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

MOCK_URL = "http://127.0.0.1:8900"  # In the run's own network namespace, so it is always free.


class RealClient:
    """One of claude, codex, gemini and opencode. Run it again to resume: `folder` is kept.

    `ropewalk` is on its PATH, with the test's store. Config files go in `home` and `project`.
    """

    def __init__(self, name, shared, clients, folder):
        self.name = name
        self.folder = Path(folder)
        self.home, self.project = self.folder / "home", self.folder / "project"
        self.home.mkdir(parents=True, exist_ok=True)
        self.project.mkdir(exist_ok=True)
        self.prefix, self._runner = clients, shared / "clients" / "run_client.sh"

    def command(self, *options, script=None, env=None):
        """`run_client.sh` with these options, up to the client's name. `script` is the mock's."""
        words = ["bash", self._runner, "-p", self.prefix, "-d", self.folder]
        words += ["-b", Path(sys.executable).parent, *options]
        for name, value in {"ROPEWALK_HOME": os.environ["ROPEWALK_HOME"], **(env or {})}.items():
            words += ["-e", f"{name}={value}"]
        if script:
            (self.folder / "script.json").write_text(json.dumps(script))
            words += ["-s", self.folder / "script.json"]
        return [*map(str, words), self.name]

    def run(self, *words, script=None, env=None, beside="", url="", raw=False, code=0):
        """Run it with `words`, the prompt last, and check its exit code.

        `beside` is a shell command that is kept running and listens at `url`, which the client
        then calls. `raw` leaves out the arguments that make it headless.
        """
        options = ["-r"] * raw + (["-x", beside, "-u", url] if beside else [])
        done = subprocess.run(
            [*self.command(*options, script=script, env=env), *map(str, words)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def requests(self):
        """What the mock got in all runs so far: method, path, headers, body, status and reply."""
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("requests/*"))]
