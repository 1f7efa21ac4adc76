"""A worktree's work: its files, which piece is active, and the lists derived from them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from ropewalk import codec, working
from ropewalk.errors import InputError
from ropewalk.events import Session, Todo
from ropewalk.redact import redact
from ropewalk.store import Store, StoreError
from ropewalk.workflow import workfile
from ropewalk.workflow.checkout import FOLDER, LOCAL, Checkout
from ropewalk.workflow.markdown import Document
from ropewalk.workflow.workfile import FINISHED, OPEN, STEPS, WorkFile, fingerprint
from ropewalk.working.presence import place_of

STATE = f"{FOLDER}/state.md"

_ACTIVE, _TIES = "work", "work-session"  # Topics of notes that the brief and hooks share.
_PLACE = f"{LOCAL}/place.json"
_HEAD_BYTES = 1500
_RECENT, _DAY = 10, 86400
_FINISHED_AT = re.compile(rb"[Ff]inished\W{1,6}(\d.*)")  # ISO dates sort as text.
_DERIVED = r"- \[.*\]\((?:work|archive)/|(?:<{7}|>{7}|\|{7}) |={7}$"


class Place(NamedTuple):
    """Where this worktree is in its work.

    It is kept in the worktree, not the store, since a client's sandbox can write only the former.
    """

    active: str  # Or the last that was, if its file is now in the archive.
    since: float  # When that became active. Only later events and commits belong to it.
    branch: str
    changes: dict[str, str]  # The uncommitted files at the last save.
    seen: list[str]  # What was saved already, so that a line a person deleted stays deleted.
    steps: list[str]  # The next steps that were given last time, which the next ones replace.
    waiting: list[str]  # Work whose post failed.

    @classmethod
    def of(cls, kept: dict[str, Any]) -> "Place":
        """From JSON, leaving out what is missing or of another type."""
        blank = cls("", 0.0, "", {}, [], [], [])._asdict()
        return cls(*(kept[k] if type(kept.get(k)) is type(v) else v for k, v in blank.items()))


class Workspace:
    """The work of the worktree that holds `cwd`, for one command: git is asked each thing once.

    Warnings gather for the command to report.
    """

    def __init__(self, store: Store, cwd: str = ".") -> None:
        self.store = store
        self.checkout = Checkout(cwd)
        self.warnings: list[str] = []
        self.place = self._read_place()
        self._finished: list[WorkFile] | None = None

    @cached_property
    def project(self) -> str:
        """The project's id."""
        return self.store.project(self.checkout.root).id

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the lock, and afterwards bring all that is derived up to date."""
        if self.checkout.git("ls-files", _PLACE):  # It says what to save and to post.
            raise InputError(f"{LOCAL} is another checkout's; remove it with `git rm -r {LOCAL}`")
        with self.checkout.locked():
            self.place, self._finished = self._read_place(), None
            if self._has_files_to_import():
                from ropewalk.workflow import claude_keep

                claude_keep.take_over(self)
            try:
                yield
            finally:
                self._write_state()
                self._tell_brief()

    def refresh(self) -> None:
        """For commands that only read: tidy up where the workflow is in use and that is allowed."""
        if self.checkout.exists(STATE) or self.names(OPEN) or self._has_files_to_import():
            with suppress(OSError), self.changing():
                pass

    def import_once(self) -> None:
        """Take over claude-keep's files on first use. `changing` does so too."""
        if self._has_files_to_import():
            with self.changing():
                pass

    def warn(self, message: str) -> None:
        """Say something once."""
        if message not in self.warnings:
            self.warnings.append(message)

    def names(self, folder: str) -> list[str]:
        """The work in a folder, by name."""
        try:
            entries = list(os.scandir(self.checkout.path(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        files = (entry.name for entry in entries if entry.is_file(follow_symlinks=False))
        names = (file[:-3] for file in files if file.endswith(".md"))
        return sorted(names, key=lambda name: (len(name) if name.isdigit() else 99, name))

    def find(self, name: str) -> WorkFile | None:
        """Open or finished work."""
        if os.path.basename(name) == name:
            for folder in (OPEN, FINISHED):
                if self.checkout.exists(path := f"{folder}/{name}.md"):
                    return workfile.load(self.checkout, path)
        return None

    def active(self) -> WorkFile | None:
        """The active work, if its file is on this branch."""
        work = self.find(self.place.active) if self.place.active else None
        return None if work and work.finished else work

    def require_active(self) -> WorkFile:
        """The active work, or an error that says how to get some."""
        if work := self.active():
            return work
        if (name := self.place.active) and not self.find(name):
            raise InputError(
                f"{OPEN}/{name}.md is gone, perhaps on another branch; switch back, or begin again "
                f"with `ropewalk work start {name}`"
            )
        raise InputError("no work is active in this worktree; begin with `ropewalk work start`")

    def activate(self, work: WorkFile) -> None:
        """From now on, what happens in this worktree belongs to this work."""
        now = time.time()
        earlier = [commit.key for commit in self.checkout.commits(now)]
        for session in self.sessions(work, now - _DAY)[-_RECENT:]:  # Todos carry no time.
            earlier += (todo_key(todo) for todo in working.tracker(self.store, session.id).todos)
        self.update(
            active=work.name,
            since=now // 1,  # Some transcripts keep time only to the second.
            branch=self.checkout.branch,
            changes=self.checkout.changes,
            seen=list(map(fingerprint, earlier)),
            steps=[],
        )

    def sessions(self, work: WorkFile, since: float) -> list[Session]:
        """The sessions that have gone on in this worktree since then, oldest first."""
        tied = self.tied(work)
        return [
            session
            for session in reversed(self.store.sessions(self.project, since=since))
            if place_of(session.cwd).root == self.checkout.root
            or (session.id in tied and not os.path.isdir(session.cwd))  # The folder was renamed.
        ]

    def tied(self, work: WorkFile) -> list[str]:
        """The ids of the sessions that ran while this work was active, oldest first."""
        notes = self.store.notes.all(_TIES, project=self.project)
        return [note.session for note in notes if str(note.value["issue"]) == work.name]

    def tie(self, work: WorkFile, sessions: list[Session]) -> None:
        """Tie sessions to work, as hooks do where they are installed."""
        value = {"issue": work.number or work.name, "time": time.time()}
        with suppress(StoreError):
            for id in {session.id for session in sessions}.difference(self.tied(work)):
                self.store.notes.put(_TIES, f"{id}:{work.name}", value, id, self.project)

    def update(self, **changes: Any) -> None:
        """Change the place, for good."""
        self.place = self.place._replace(**changes)
        self.checkout.write(_PLACE, codec.dumps(self.place._asdict()).decode())

    def write(self, document: Document, path: str) -> None:
        """Write a file that people commit, redacted, if it has changed."""
        if (text := redact(str(document))) != self.checkout.read(path):
            self.checkout.write(path, text)

    def move(self, work: WorkFile, folder: str) -> None:
        """Write work and move it to or from the archive."""
        self.write(work, work.path)
        self.checkout.move(work.path, path := f"{folder}/{work.name}.md")
        work.path = path

    def heads(self, folder: str) -> list[WorkFile]:
        """Just the title and fields of each file in a folder, which is quick for thousands."""
        return [_head(path, data) for path, data in self._openings(folder).items()]

    def recently_finished(self) -> list[WorkFile]:
        """The heads of the work that was finished last, newest first."""
        if self._finished is None:
            openings = self._openings(FINISHED)
            dated = {path: _FINISHED_AT.search(data) for path, data in openings.items()}
            order = sorted(dated, key=lambda path: found[1] if (found := dated[path]) else b"")
            self._finished = [_head(path, openings[path]) for path in order[::-1][:_RECENT]]
        return self._finished

    def recent(self, count: int) -> list[WorkFile]:
        """The active work, then what was finished last, then other open work; to read only."""
        opened = [f"{OPEN}/{name}.md" for name in reversed(self.names(OPEN))]
        paths = [path for path in opened if path == f"{OPEN}/{self.place.active}.md"]
        paths += [head.path for head in self.recently_finished()] + opened
        found = []
        for path in list(dict.fromkeys(paths))[:count]:
            try:
                found.append(workfile.load(self.checkout, path))
            except InputError as error:
                self.warn(str(error))
        return found

    def elsewhere(self) -> dict[str, str]:
        """The work that is active in the project's other worktrees, with their roots."""
        notes = self.store.notes.all(_ACTIVE, project=self.project)
        others = (note for note in notes if note.key != self.checkout.root)
        return {str(note.value["issue"]): note.key for note in others if os.path.isdir(note.key)}

    def _openings(self, folder: str) -> dict[str, bytes]:
        full, found = self.checkout.path(folder), {}
        for name in self.names(folder):
            file = os.open(f"{full}/{name}.md", os.O_RDONLY)  # Half the time of `open`.
            try:
                found[f"{folder}/{name}.md"] = os.read(file, _HEAD_BYTES).partition(b"\n##")[0]
            finally:
                os.close(file)
        return found

    def _has_files_to_import(self) -> bool:
        theirs = (
            f"{self.checkout.root}/.claude/{name}" for name in ("state.md", "work", "archive")
        )
        return not self.checkout.exists(STATE) and any(map(os.path.exists, theirs))

    def _read_place(self) -> Place:
        try:
            kept = codec.loads(self.checkout.read(_PLACE).encode())
        except ValueError:
            kept = {}
        return Place.of(kept if isinstance(kept, dict) else {})

    def _write_state(self) -> None:
        opened, finished = self.heads(OPEN), self.recently_finished()
        if not (opened or finished or self.checkout.exists(STATE)):
            return
        state = Document(self.checkout.read(STATE) or "# Work\n")
        kept = [line for line in state.lines if not re.match(_DERIVED, line)]
        state.lines = [line for at, line in enumerate(kept) if line or (at and kept[at - 1])]
        state.append("Active", [_row(head, head.field("Branch")) for head in opened])
        state.append("Recent", [_row(head, head.field("Finished")[:10]) for head in finished])
        while not state.lines[-1]:
            state.lines.pop()
        self.write(state, STATE)

    def _tell_brief(self) -> None:
        try:
            work = self.active()
        except InputError:
            return  # The brief keeps what it had until the file is mended.
        notes, root = self.store.notes, self.checkout.root
        value = work and {
            "issue": work.number or work.name,
            "title": work.title,
            "next_steps": work.current(STEPS),
            "file": work.path,
        }
        try:
            if notes.get(_ACTIVE, root) == value:
                return
            if value:
                notes.put(_ACTIVE, root, value, project=self.project)
            else:
                notes.delete(_ACTIVE, root)
        except StoreError as error:
            self.warn(f"the brief will lag behind until the next `work` command: {error}")


def todo_key(todo: Todo) -> str:
    """A todo is news twice: when it is planned, and when it is completed."""
    return f"{todo.status == 'completed'} {todo.text}"


def _head(path: str, opening: bytes) -> WorkFile:
    return WorkFile(path, opening.decode("utf-8-sig", "replace"))


def _row(head: WorkFile, detail: str) -> str:
    link = head.path.removeprefix(f"{FOLDER}/").replace(" ", "%20")
    return f"- [{head.label}]({link}) {head.title}" + f" ({detail})" * bool(detail)
