"""A project's work files, open and finished, and `state.md`, which lists them."""

import os
import re
from functools import cached_property

from ropewalk.redact import redact
from ropewalk.workflow import FOLDER
from ropewalk.workflow.folder import Folder
from ropewalk.workflow.markdown import Document
from ropewalk.workflow.workfile import FINISHED, OPEN, WorkFile

STATE = f"{FOLDER}/state.md"

_HEAD_BYTES = 1500
_RECENT = 10
_FINISHED_AT = re.compile(rb"\n\W{0,4}[Ff]inished\W{1,6}(\d.*)")  # ISO dates sort as text.
_DERIVED = r"- \[.*\]\((?:work|archive)/|(?:<{7}|>{7}|\|{7}) |={7}$"  # Or a conflict marker.


class Shelf:
    """A head is a file's title and fields alone, which is quick to read for thousands."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def names(self, folder: str) -> list[str]:
        """The work in a folder, by name: issues in their order, then local work."""
        return sorted(self._names(folder), key=lambda it: (len(it) if it.isdigit() else 99, it))

    def find(self, name: str) -> WorkFile | None:
        """Open or finished work."""
        if os.path.basename(name) == name:
            for folder in (OPEN, FINISHED):
                if self._folder.exists(path := f"{folder}/{name}.md"):
                    return self.load(path)
        return None

    def load(self, path: str) -> WorkFile:
        """A work file that is safe to change."""
        work = WorkFile(path, self._folder.read(path))
        work.check()
        return work

    def heads(self, folder: str) -> list[WorkFile]:
        """Those of a folder, in the order of `names`."""
        openings = self._openings(folder, self.names(folder))
        return [_head(folder, name, opening) for name, opening in openings.items()]

    @cached_property
    def recently_finished(self) -> list[WorkFile]:
        """The heads of the work that was finished last, newest first."""
        openings = self._openings(FINISHED, self._names(FINISHED))
        found = ((_FINISHED_AT.search(opening), name) for name, opening in openings.items())
        newest = sorted(((date[1] if date else b"", name) for date, name in found), reverse=True)
        return [_head(FINISHED, name, openings[name]) for _, name in newest[:_RECENT]]

    def write(self, work: WorkFile) -> None:
        """Write work, redacted, for people commit it."""
        self._write(work.path, work)

    def move(self, work: WorkFile, folder: str) -> None:
        """Write work and move it to or from the archive."""
        self.write(work)
        self._folder.move(work.path, path := f"{folder}/{work.name}.md")
        work.path = path

    def write_state(self, state: Document | None = None) -> None:
        """Remake the lists in `state.md`, or in a new text for it. All other lines stay."""
        opened, finished = self.heads(OPEN), self.recently_finished
        if not (state or opened or finished or self._folder.exists(STATE)):
            return
        state = state or Document(self._folder.read(STATE) or "# Work\n")
        kept = [line for line in state.lines if not re.match(_DERIVED, line)]
        state.lines = [line for at, line in enumerate(kept) if line or (at and kept[at - 1])]
        state.append("Active", [_row(head, head.field("Branch")) for head in opened])
        state.append("Recent", [_row(head, head.field("Finished")[:10]) for head in finished])
        while not state.lines[-1]:
            state.lines.pop()
        self._write(STATE, state)

    def _write(self, path: str, document: Document) -> None:
        if (text := redact(str(document))) != self._folder.read(path):
            self._folder.write(path, text)

    def _names(self, folder: str) -> list[str]:
        try:
            entries = list(os.scandir(self._folder.path(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
        return [file[:-3] for file in files if file.endswith(".md")]

    def _openings(self, folder: str, names: list[str]) -> dict[str, bytes]:
        full, found = self._folder.path(folder), {}
        for name in names:
            file = os.open(f"{full}/{name}.md", os.O_RDONLY)  # Half the time of `open`.
            try:
                found[name] = os.read(file, _HEAD_BYTES).partition(b"\n##")[0]
            finally:
                os.close(file)
        return found


def _head(folder: str, name: str, opening: bytes) -> WorkFile:
    return WorkFile(f"{folder}/{name}.md", opening.decode("utf-8-sig", "replace"))


def _row(head: WorkFile, detail: str) -> str:
    link = head.path.removeprefix(f"{FOLDER}/").replace(" ", "%20")
    row = f"- [{head.label}]({link}) {head.title}"
    return f"{row} ({detail})" if detail else row
