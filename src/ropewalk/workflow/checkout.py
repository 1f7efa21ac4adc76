"""A git worktree: its files, which may have come with a clone, and what git says about it."""

import os
import posixpath
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from ropewalk import git
from ropewalk.config import checkout_root
from ropewalk.errors import InputError, RopewalkError

FOLDER = ".ropewalk"
LOCAL = f"{FOLDER}/local"  # What belongs to this worktree alone. Git ignores it.
MAX_BYTES = 5_000_000

_LOCK_SECONDS = 120
_GONE = "deleted"
_MADE_HERE = ("^commit", "^cherry-pick", "^revert")


class Commit(NamedTuple):
    """`key` stays the same when the commit is rebased or amended."""

    key: str
    id: str
    subject: str
    files: list[str]


class Checkout:
    """Paths are relative to the root, with forward slashes, and never lead through a link."""

    def __init__(self, cwd: str) -> None:
        root = checkout_root(os.path.realpath(cwd))
        if root is None:
            raise InputError(f"{os.path.abspath(cwd)} is not in a git repository")
        self.root = root

    def path(self, relative: str) -> str:
        """The full path. A clone can hold links to anywhere, so one on the way is refused."""
        full = self.root
        for part in relative.split("/"):
            full = os.path.join(full, part)
            if part == ".." or os.path.islink(full):
                raise InputError(f"{full} is a symbolic link; ropewalk only uses real files there")
        return full

    def relative(self, path: str) -> str | None:
        """Where a path really is in the worktree ("" for the root), or None if outside it."""
        real = os.path.realpath(os.path.join(self.root, path)) + os.sep
        top = os.path.join(self.root, "")
        if not os.path.normcase(real).startswith(os.path.normcase(top)):
            return None
        inside = real[len(top) : -1].replace(os.sep, "/")
        return None if ".git" in inside.lower().split("/") else inside

    def portable(self, text: str) -> str:
        """Text to share, without this machine's paths to the worktree and the home folder."""
        text = text.replace(os.path.join(self.root, ""), "")
        home = os.path.expanduser("~").rstrip(os.sep)
        return text.replace(home + os.sep, "~" + os.sep) if home else text

    def exists(self, relative: str) -> bool:
        """Whether there is such a file."""
        return os.path.isfile(self.path(relative))

    def read(self, relative: str) -> str:
        """A file's text with its own line ends; empty if it is not there."""
        if not self.exists(relative):
            return ""
        with open(self.path(relative), "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{relative} is larger than {MAX_BYTES // 10**6} MB")
        try:
            return data.decode("utf-8-sig")
        except UnicodeError:
            raise InputError(f"{relative} is not UTF-8 text; save it as UTF-8") from None

    def write(self, relative: str, text: str) -> None:
        """Replace a file in one step, so that a crash leaves the old one whole."""
        target = self._with_folder(relative)
        draft = self.path(f"{LOCAL}/{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                file.write(text.encode("utf-8", "replace"))
            if os.path.isfile(target):
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            os.replace(draft, target)
        finally:
            if os.path.exists(draft):
                os.remove(draft)

    def move(self, old: str, new: str) -> None:
        """Rename a file."""
        os.replace(self.path(old), self._with_folder(new))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other `work` commands in this worktree waiting. `write` needs it."""
        with open(self._with_folder(f"{LOCAL}/lock"), "ab") as lock:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _take(lock.fileno()):
                if time.monotonic() > deadline:
                    raise RopewalkError("another `ropewalk work` command is still running here")
                time.sleep(0.02)
            if not self.exists(f"{LOCAL}/.gitignore"):
                self.write(f"{LOCAL}/.gitignore", "*\n")
            yield

    def git(self, *words: str, given: str = "") -> str:
        """What git prints; empty if it fails, as it does before the first commit."""
        try:
            return git.ask(self.root, *words, given=given)
        except FileNotFoundError:
            raise RopewalkError("git is not installed, or not on the PATH") from None

    @cached_property
    def branch(self) -> str:
        """Empty when the head is detached."""
        return self.git("symbolic-ref", "--short", "-q", "HEAD").strip()

    @cached_property
    def files(self) -> list[str]:
        """The project's files: tracked or new, and neither ignored nor deleted."""
        paths = dict.fromkeys([*self.git("ls-files", "-z").split("\0")[:-1], *self.changes])
        return [path for path in paths if self.changes.get(path) != _GONE and not is_ours(path)]

    def named(self, text: str) -> list[str]:
        """The files, and the folders with a final `/`, that a text names in full or in part."""
        found = (self._endings(name) for name in path_like(text))
        return list(dict.fromkeys(paths[0] for paths in found if len(paths) == 1))

    def has(self, name: str) -> bool:
        """Whether the path of any file or folder ends so."""
        return bool(self._endings(name))

    @cached_property
    def changes(self) -> dict[str, str]:
        """Each uncommitted file, with a stamp that changes when it does."""
        status = self.git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        paths = (entry[3:] for entry in status.split("\0")[:-1])
        return {path: self._stamp(path) for path in paths if not is_ours(path)}

    def commits(self, since: float) -> list[Commit]:
        """Those made in this worktree, oldest first. The reflog tells them from what was pulled."""
        log = self.git(
            *("log", "--walk-reflogs", "--no-merges", "--no-show-signature", "--no-renames"),
            *(f"--grep-reflog={action}" for action in _MADE_HERE),
            *(f"--since=@{int(since)} +0000", "-z", "--name-only", "--format=%x01%h %at %s"),
        )
        found: dict[str, Commit] = {}
        for entry in reversed(log.split("\x01")[1:]):
            head, *files = entry.replace("\0\n", "\0", 1).rstrip("\0").split("\0")
            id, _, key = head.partition(" ")
            theirs = [path for path in files if not is_ours(path)]
            found[key] = Commit(key, id, key.partition(" ")[2], theirs)
        return list(found.values())

    def _with_folder(self, relative: str) -> str:
        full = self.path(relative)
        try:
            os.makedirs(os.path.dirname(full), exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"a file is in the way of {posixpath.dirname(relative)}/") from None
        return full

    def _stamp(self, path: str) -> str:
        try:
            found = os.lstat(os.path.join(self.root, path))
        except OSError:
            return _GONE
        return f"{found.st_mtime_ns}:{found.st_size}"

    def _endings(self, name: str) -> list[str]:
        name = name.strip("/")
        paths = self._by_last_name.get(posixpath.basename(name), [])
        whole = [path for path in paths if path.rstrip("/") == name]
        return whole or [path for path in paths if path.rstrip("/").endswith(f"/{name}")]

    @cached_property
    def _by_last_name(self) -> dict[str, list[str]]:
        folders = {path.rpartition("/")[0] for path in self.files}
        index: dict[str, list[str]] = {}
        for path in (*self.files, *{f"{up}/" for one in folders for up in lineage(one)[1:]}):
            index.setdefault(path.rstrip("/").rpartition("/")[2], []).append(path)
        return index


def is_ours(path: str) -> bool:
    """Whether a path is in ropewalk's own folder."""
    return path.startswith(f"{FOLDER}/")


def lineage(folder: str) -> list[str]:
    """The root, which is "", and each folder down to this one."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def path_like(text: str) -> list[str]:
    """The words that have a slash or an inner dot."""
    words = (word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w@./-]+", text))
    return list(dict.fromkeys(word for word in words if "/" in word or "." in word))


def _take(descriptor: int) -> bool:
    """Try for a lock that the system drops when the file is closed or the process dies."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
