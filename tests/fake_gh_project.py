"""Fixtures for the workflow's tests: a project, and a GitHub whose state is a JSON file."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from made_up import Transcript

from ropewalk.cli import main


class Hub:
    """What is on GitHub."""

    def __init__(self, path):
        self.path = path
        path.write_text('{"issues": [], "pulls": [], "fail": {}}')

    def __getitem__(self, key):
        return json.loads(self.path.read_text())[key]

    def set(self, **values):
        self.path.write_text(json.dumps(json.loads(self.path.read_text()) | values))

    def comments(self, at=0):
        return [comment["body"] for comment in self["issues"][at].get("comments", [])]


class Project:
    """A repository that is the working folder."""

    def __init__(self, root, home, capsys):
        self.root, self._home, self._capsys = root, home, capsys
        self.stderr = ""

    def text(self, *words, code=0):
        """Run `ropewalk work` and check its exit code."""
        try:
            result = main(["work", *map(str, words)])
        except SystemExit as stop:
            result = stop.code
        out, self.stderr = self._capsys.readouterr()
        assert result == code, self.stderr
        return out

    def work(self, *words):
        return json.loads(self.text(*words, "--json"))

    def refused(self, *words):
        """The message of a command that exits 2."""
        self.text(*words, code=2)
        return self.stderr

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode())

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))

    def git(self, *words):
        command = ["git", *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def session(self, cwd=None, ago=0):
        """A transcript where the client keeps them, that begins now."""
        folder = self._home / ".claude" / "projects" / "shop"
        return Transcript(folder, cwd=cwd or self.root, start=time.time() - ago)


@pytest.fixture
def project(repository, home, tmp_path, monkeypatch, capsys):
    """The PATH has git and Python, and never this machine's `gh`."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{Path(sys.executable).parent}")
    monkeypatch.chdir(root := repository("shop").resolve())
    return Project(root, home, capsys)


@pytest.fixture
def hub(project, tmp_path):
    state, script = tmp_path / "github.json", Path(__file__).with_name("fake_gh.py")
    program = tmp_path / "bin" / "gh"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "{state}" "$@"\n')
    program.chmod(0o755)
    return Hub(state)
