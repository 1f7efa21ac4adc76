"""`work done`: summarise, archive, and say what is left to do on GitHub."""

import re
import time
from typing import NamedTuple

from ropewalk.errors import InputError
from ropewalk.workflow import choosing, dates, news, posts, pulls, saving
from ropewalk.workflow.github import GitHub, GitHubError
from ropewalk.workflow.markdown import bullets
from ropewalk.workflow.workfile import (
    DECISIONS,
    FINISHED,
    LEARNINGS,
    STEPS,
    SUMMARY,
    WorkFile,
    gist,
    label_of,
    name_in,
)
from ropewalk.workflow.workspace import Workspace

_RECOMMENDED, _LAST_ITEMS = 3, 5


class Done(NamedTuple):
    """`closed` is whether this command closed the issue."""

    issue: int | str
    title: str
    file: str
    summary: str
    pull_request: pulls.Pull | None
    advice: str
    closed: bool
    posted: list[str]
    grow: list[str]
    unticked_steps: list[str]
    next: choosing.Choices


def done(
    space: Workspace,
    remarks: saving.Remarks,
    name: str = "",
    sync: bool = False,
    close: bool = False,
) -> Done:
    """Finish the active work, or that of this name. Run again, it only posts or closes."""
    remarks = remarks.checked()
    space.import_once()
    name = name_in(name)
    if not name and (sync or close) and space.shelf.find(space.place.active):
        name = space.place.active  # Also if it was finished a moment ago.
    _named(space, name)  # Before anything is made on disk.
    github = GitHub(space.checkout.root)
    with space.changing():
        work = _named(space, name)
        _archive(space, work, remarks)
        pull, is_open = _standing(space, github, work)
        if pull:
            work.set_field("Pull request", f"{pull.url} ({pull.state})")
            space.shelf.write(work)
        posted = posts.sync(space, github, work) if sync else []
    closable = bool(is_open) and not (pull and pull.pending)
    closed = close and closable and _close(space, github, work)
    advice = (
        f"{pulls.standing(pull)} Closed {work.label}." if closed else _advice(work, pull, is_open)
    )
    if closable and not closed:
        advice += f" To close {work.label}: `ropewalk work done {work.name} --close`."
    return Done(
        issue=work.issue,
        title=work.title,
        file=work.path,
        summary=work.text(SUMMARY),
        pull_request=pull,
        advice=advice,
        closed=closed,
        posted=posted,
        grow=saving.ripe_folders(space, work),
        unticked_steps=work.current(STEPS),
        next=choosing.choose(space, github, _RECOMMENDED, besides=work.number),
    )


def _named(space: Workspace, name: str) -> WorkFile:
    work = space.shelf.find(name) if name else space.require_active()
    if not work:
        raise InputError(f"there is no work file for {label_of(name)}")
    return work


def _archive(space: Workspace, work: WorkFile, remarks: saving.Remarks) -> None:
    work.add(DECISIONS, remarks.decisions)
    work.add(LEARNINGS, remarks.learnings)
    work.add(STEPS, remarks.steps, "[ ] ")
    outcome = re.sub(r"^(?=[#<>`~=])", r"\\", remarks.note)  # A paragraph, however it opens.
    if work.finished:
        if gist(outcome) not in gist(work.text(SUMMARY)):
            work.append(SUMMARY, [outcome])
        space.shelf.write(work)
        return
    if space.checkout.exists(earlier := f"{FINISHED}/{work.name}.md"):
        raise InputError(f"both {work.path} and {earlier} exist; merge them into the first")
    if space.place.active == work.name:
        saving.record(space, work, saving.Remarks())
    now = dates.written(time.time())
    if not work.spans(SUMMARY):
        first = next((it.line for it in work.headings() if it.level > 1), len(work.lines))
        work.lines[first:first] = [f"## {SUMMARY}", ""]
    items = [item for entry in work.entries() for item in entry.items]
    told = [item for item in items if not item.startswith((news.CHANGED, news.FAILING))]
    work.append(SUMMARY, [outcome] if outcome else bullets(told[-_LAST_ITEMS:]))
    work.append(SUMMARY, [f"Finished on {now[:10]}{_tally(work, items)}."])
    work.set_field("Finished", now)
    space.shelf.move(work, FINISHED)


def _tally(work: WorkFile, progress: list[str]) -> str:
    counts = {
        "file": len(work.files()),
        "commit": sum(item.startswith(news.COMMITTED) for item in progress),
        "decision": len(work.current(DECISIONS)),
    }
    parts = [f"{n} {noun}{'s' if n > 1 else ''}" for noun, n in counts.items() if n]
    return f": {', '.join(parts)}" if parts else ""


def _standing(
    space: Workspace, github: GitHub, work: WorkFile
) -> tuple[pulls.Pull | None, bool | None]:
    """The pull request, and whether the issue is open; None if there is no telling."""
    if not work.number:
        return None, None
    try:
        issue = github.issue(work.number)
        pull = pulls.pull_for(github, issue, work)
    except (GitHubError, InputError) as error:
        space.warn(f"the pull request could not be looked up: {error}")
        return None, None
    return pull, issue["state"] == "OPEN"


def _advice(work: WorkFile, pull: pulls.Pull | None, is_open: bool | None) -> str:
    if not work.number:
        return "This is local work, with no issue to close."
    if is_open is None:
        retry = f"`ropewalk work done {work.name}`, with --sync or --close"
        return f"{work.label} was left as it is on GitHub. Later, run {retry}."
    step = pulls.next_step(pull, work.label) if is_open else f"{work.label} is already closed."
    return f"{pulls.standing(pull)} {step}".strip()


def _close(space: Workspace, github: GitHub, work: WorkFile) -> bool:
    try:
        github.close(int(work.name))
    except GitHubError as error:
        space.warn(f"{work.label} was not closed: {error}")
        return False
    return True
