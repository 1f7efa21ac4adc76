"""`work save`: what happened since last time, from git, the tracker and the facts."""

import posixpath
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ropewalk import facts, working
from ropewalk.errors import InputError
from ropewalk.events import Session
from ropewalk.facts.model import PERSON, TRUNKS
from ropewalk.redact import redact
from ropewalk.workflow import dates, posts
from ropewalk.workflow.github import GitHub
from ropewalk.workflow.markdown import bullets, one_line
from ropewalk.workflow.workfile import (
    DECISIONS,
    FILES,
    LEARNINGS,
    PROGRESS,
    STEPS,
    WorkFile,
    fingerprint,
    gist,
)
from ropewalk.workflow.workspace import Workspace, todo_key

MAX_TEXT = 20_000

_FACT_SECONDS = 20  # Any limit also keeps `facts` from searching git's history.
_NAMED_FILES, _MOST_FILES = 8, 200
_DECISIONS_TO_GROW = 3


class Remarks(NamedTuple):
    """What a person or an agent adds to the record."""

    note: str = ""
    steps: Sequence[str] = ()
    decisions: Sequence[str] = ()
    learnings: Sequence[str] = ()


class Saved(NamedTuple):
    """What a save added. `grow` has the folders that three decisions or more are about."""

    issue: int | str
    file: str
    progress: list[str]
    decisions: list[str]
    learnings: list[str]
    files: list[str]
    next_steps: list[str]
    changed: bool
    grow: list[str]
    posted: list[str]


def save(space: Workspace, remarks: Remarks, sync: bool = False) -> Saved:
    """Add to the active work's file, and with `sync` to its progress comment."""
    space.import_once()
    if not (sync and space.place.waiting):
        space.require_active()  # Before anything is made on disk.
    with space.changing():
        if sync and space.place.waiting and not space.active():
            work, saved = None, Saved("", "", [], [], [], [], [], False, [], [])
        else:
            work = space.require_active()
            saved = record(space, work, remarks)
        if sync:
            return saved._replace(posted=posts.sync(space, GitHub(space.checkout.root), work))
        return saved


def record(space: Workspace, work: WorkFile, remarks: Remarks) -> Saved:
    """Write the news and the remarks into the active work's file."""
    note, steps, decisions, learnings = checked(remarks)
    before, news = str(work), _News(space, work)
    sessions = space.sessions(work, space.place.since)
    news.from_git()
    for session in sessions:
        news.from_tracker(session)
    news.from_facts(sessions)

    progress = news.progress()
    entries = work.entries()
    said = entries[-1:] if progress else entries
    if note and not any(gist(note) == gist(item) for _, items in said for item in items):
        progress.insert(0, one_line(note))
    if progress:
        heading = f"### {dates.written(time.time())}"
        same_minute = [line for line in work.lines if line.startswith("### ")][-1:] == [heading]
        work.append(PROGRESS, ([] if same_minute else [heading, ""]) + bullets(progress))
    known_files = set(work.files())
    new_files = [path for path in news.files if path not in known_files][:_MOST_FILES]
    work.add(FILES, (f"`{path}`" for path in new_files))
    decided = work.add(DECISIONS, [*news.decisions, *decisions])
    learned = work.add(LEARNINGS, [*news.learnings, *learnings])
    own_steps = _plan(work, space.place.steps, steps, news.todos)
    branch = space.checkout.branch
    if branch != space.place.branch and branch not in TRUNKS:
        work.set_field("Branch", branch)

    space.write(work, work.path)
    space.update(seen=sorted(news.seen), changes=news.changes, steps=own_steps, branch=branch)
    space.tie(work, sessions)
    return Saved(
        *(work.number or work.name, work.path, progress, decided, learned, new_files),
        *(work.current(STEPS), str(work) != before, ripe_folders(space, work), []),
    )


def checked(remarks: Remarks) -> Remarks:
    """Remarks, redacted while they still have their line breaks."""
    note, *lists = remarks
    if any(len(text) > MAX_TEXT for texts in ([note], *lists) for text in texts):
        raise InputError(f"a note, step or decision can have at most {MAX_TEXT:,} characters")
    kept = ([one_line(redact(text)) for text in texts if text.strip()] for texts in lists)
    return Remarks(redact(note).strip(), *kept)


def ripe_folders(space: Workspace, work: WorkFile) -> list[str]:
    """Where enough was decided to be worth a folder's instructions."""
    decisions = work.current(DECISIONS)
    if len(decisions) < _DECISIONS_TO_GROW:
        return []
    main = work.main_folder()
    counts = Counter(
        folder
        for text in decisions
        for folder in set(map(posixpath.dirname, space.checkout.named(text))) or {main}
    )
    return [folder or "." for folder, count in counts.items() if count >= _DECISIONS_TO_GROW]


class _News:
    """Gathers what has not been saved yet."""

    def __init__(self, space: Workspace, work: WorkFile) -> None:
        self._space, self._work = space, work
        self.seen = set(map(str, space.place.seen))
        self.changes = space.checkout.changes
        self.files: dict[str, None] = {}
        self.todos: list[str] = []
        self.decisions: list[str] = []
        self.learnings: list[str] = []
        self._edited: dict[str, None] = {}
        self._events: list[str] = []

    def progress(self) -> list[str]:
        """The items of a new entry."""
        names = [f"`{path}`" for path in list(self._edited)[:_NAMED_FILES]]
        more = len(self._edited) - len(names)
        edited = f"Changed {', '.join(names)}" + f" and {more} more" * bool(more)
        return self._events + [edited] * bool(names)

    def from_git(self) -> None:
        """Commits, and files that differ from how the last save saw them."""
        place = self._space.place
        for commit in self._space.checkout.commits(place.since):
            if self._is_new(commit.key) and commit.files:
                self._events.append(f"Committed {commit.id}: {redact(commit.subject)}")
                self._touched(commit.files)
        changed = [path for path, stamp in self.changes.items() if place.changes.get(path) != stamp]
        self._edited |= dict.fromkeys(changed)
        self._touched(changed)

    def from_tracker(self, session: Session) -> None:
        """The agent's todos, the files it changed, and the commands that still fail."""
        checkout, since = self._space.checkout, self._space.place.since
        tracker = working.tracker(self._space.store, session.id)
        for todo in tracker.todos:
            if not self._is_new(todo_key(todo)):
                continue
            if todo.status == "completed":
                self._events.append(f"Done: {todo.text}")
                self._work.rewrite(STEPS, todo.text, "- [x] {}")
            else:
                self.todos.append(todo.text)
        for file in tracker.changed:
            path = checkout.relative(file.path) if file.time >= since else None
            if path and fingerprint(f"file {path}") not in self.seen and checkout.has(path):
                self._touched([path])
        for command in tracker.failing:
            is_news = "ropewalk work" not in command.line and self._is_new(
                command.line + command.error
            )
            if is_news and self._space.store.locate(command.ref)[1].time >= since:
                line = checkout.portable(f"Failing: `{command.line}` {command.error}")
                self._events.append(f"{line} (ref {command.ref})")

    def from_facts(self, sessions: list[Session]) -> None:
        """Decisions and learnings. One that has since been replaced is struck out."""
        space, since = self._space, self._space.place.since
        ids = {session.id for session in sessions}
        found = [
            fact
            for id in [session.id for session in sessions]
            for fact in facts.facts(space.store, session=id, seconds=_FACT_SECONDS, history=True)
            if any(source.session in ids and source.time >= since for source in fact.sources)
        ]
        if not space.elsewhere():  # A fact that was typed in does not say which worktree it is for.
            known = facts.facts(space.store, space.project, seconds=0, history=True)
            found += [fact for fact in known if not fact.session and fact.time >= since]
        for fact in sorted(found, key=lambda fact: fact.time):
            decided = fact.kind in ("decision", "constraint")
            text = space.checkout.portable(fact.text)
            if fact.status in ("superseded", "rejected"):
                self._work.rewrite(DECISIONS if decided else LEARNINGS, text, "- ~~{}~~ (replaced)")
            elif _matters(fact) and self._is_new(*fact.ids):
                item = text + f" (ref {fact.ref})" * bool(fact.ref)
                (self.decisions if decided else self.learnings).append(item)

    def _touched(self, paths: list[str]) -> None:
        self.files |= dict.fromkeys(path for path in paths if self._is_new(f"file {path}"))

    def _is_new(self, *names: str) -> bool:
        keys = set(map(fingerprint, names))
        is_new = self.seen.isdisjoint(keys)
        self.seen |= keys
        return is_new


def _matters(fact: "facts.Fact") -> bool:
    """The agent's lesser remarks would bury the rest; the archive still has them."""
    return fact.speaker == PERSON or fact.importance in ("critical", "high")


def _plan(work: WorkFile, own: list[str], given: Sequence[str], todos: list[str]) -> list[str]:
    """Steps that are given replace those that a save wrote, never those that a person did."""
    if given:
        outdated = [text for text in own if text not in given]
        work.remove(i for i in work.items(STEPS) if i.text in outdated and not i.ticked)
        own = [text for text in own if text in given]
    return own + work.add(STEPS, [*given, *todos], "[ ] ")
