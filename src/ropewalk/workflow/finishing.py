"""`work done`: summarise, archive, and say what the pull request leaves to do."""

import re
import time
from typing import NamedTuple

from ropewalk.errors import InputError
from ropewalk.facts.model import TRUNKS
from ropewalk.workflow import choosing, dates, posts, saving
from ropewalk.workflow.github import GitHub, GitHubError, Json
from ropewalk.workflow.markdown import bullets, one_line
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

_CLOSES = (
    r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:{url}|(?:{repository})?#{number})\b"
)
_STATES = ("OPEN", "MERGED", "CLOSED")
_RECOMMENDED, _LAST_ITEMS = 3, 5


class Pull(NamedTuple):
    """`state` is open, draft, merged or closed. `closes` is whether a merge closes the issue."""

    number: int
    url: str
    state: str
    closes: bool


class Done(NamedTuple):
    """`closed` is whether this command closed the issue."""

    issue: int | str
    title: str
    file: str
    summary: str
    pull_request: Pull | None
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
    space.import_once()
    github = GitHub(space.checkout.root)
    name = name_in(name) or _default(space, again=sync or close)
    if not space.find(name):
        raise InputError(f"there is no work file for {label_of(name)}")
    with space.changing():
        work = space.find(name) or space.require_active()
        _archive(space, work, saving.checked(remarks))
        pull, advice, closable = _standing(space, github, work)
        if pull:
            work.set_field("Pull request", f"{pull.url} ({pull.state})")
            space.write(work, work.path)
        posted = posts.sync(space, github, work) if sync else []
    closed = False
    if work.number and closable and close:
        try:
            github.close(work.number)
            closed, advice = True, f"{advice} Closed {work.label}."
        except GitHubError as error:
            space.warn(f"{work.label} was not closed: {error}")
    if closable and not closed:
        advice += f" To close {work.label}: `ropewalk work done {work.name} --close`."
    return Done(
        *(work.number or work.name, work.title, work.path, work.text(SUMMARY), pull, advice),
        *(closed, posted, saving.ripe_folders(space, work), work.current(STEPS)),
        choosing.choose(space, _RECOMMENDED, github),
    )


def _default(space: Workspace, again: bool) -> str:
    """After `done`, the same command with --sync or --close means the same work."""
    last = space.find(space.place.active) if again and space.place.active else None
    return (last or space.require_active()).name


def _archive(space: Workspace, work: WorkFile, remarks: saving.Remarks) -> None:
    work.add(DECISIONS, remarks.decisions)
    work.add(LEARNINGS, remarks.learnings)
    work.add(STEPS, remarks.steps, "[ ] ")
    if work.finished:
        if remarks.note and gist(remarks.note) not in one_line(work.text(SUMMARY)):
            work.append(SUMMARY, [_paragraph(remarks.note)])
        space.write(work, work.path)
        return
    if space.checkout.exists(earlier := f"{FINISHED}/{work.name}.md"):
        raise InputError(f"both {work.path} and {earlier} exist; merge them into the first")
    if space.place.active == work.name:
        saving.record(space, work, saving.Remarks())
    now = dates.written(time.time())
    if not work.spans(SUMMARY):
        first = next((at for at, level, _ in work.headings() if level > 1), len(work.lines))
        work.lines[first:first] = [f"## {SUMMARY}", ""]
    work.append(SUMMARY, _summary(work, remarks.note, now))
    work.set_field("Finished", now)
    space.move(work, FINISHED)


def _summary(work: WorkFile, note: str, now: str) -> list[str]:
    items = [item for _, items in work.entries() for item in items]
    told = [item for item in items if not item.startswith(("Changed `", "Failing: `"))]
    counts = {
        "file": len(work.files()),
        "commit": sum(item.startswith("Committed ") for item in items),
        "decision": len(work.current(DECISIONS)),
    }
    tally = ", ".join(
        f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count
    )
    lines = [_paragraph(note)] if note else bullets(told[-_LAST_ITEMS:])
    lines += [""] * bool(lines) + [f"Finished on {now[:10]}" + f": {tally}" * bool(tally) + "."]
    return lines


def _paragraph(text: str) -> str:
    return re.sub(r"^(?=[#<>`~=])", r"\\", one_line(text))


def _standing(space: Workspace, github: GitHub, work: WorkFile) -> tuple[Pull | None, str, bool]:
    """The pull request, advice, and whether closing the issue is left to the user."""
    if not work.number:
        return None, "This is local work, with no issue to close.", False
    try:
        issue = github.issue(work.number)
        pull = _pull_for(github, issue, work)
    except (GitHubError, InputError) as error:
        space.warn(f"the pull request could not be looked up: {error}")
        retry = f"`ropewalk work done {work.name}`, with --sync or --close"
        return None, f"Nothing was changed on GitHub. Later, run {retry}.", False
    is_open, label = issue["state"] == "OPEN", work.label
    if pull is None:
        found = "No pull request was found."
        found += f' To have this reviewed, open one that says "Fixes {label}".' * is_open
    elif pull.state == "merged":
        found = f"Pull request #{pull.number} was merged."
    elif pull.state == "closed":
        found = f"Pull request #{pull.number} was closed without merging."
        found += " Reopen it or open another, unless the work is abandoned." * is_open
    else:
        found = f"Pull request #{pull.number} is {'a draft' if pull.state == 'draft' else 'open'}."
        if is_open:
            found += f" {label} is left open for the merge to close."
            found += f' For that, add "Fixes {label}" to its description.' * (not pull.closes)
            return pull, found, False
    return pull, found + f" {label} is already closed." * (not is_open), is_open


def _pull_for(github: GitHub, issue: Json, work: WorkFile) -> Pull | None:
    """Of those that close the issue or come from the work's branch: open, merged, then closed."""
    repository = "/".join(issue["url"].split("/")[3:5])
    closes = _CLOSES.format(
        url=re.escape(issue["url"]), repository=re.escape(repository), number=issue["number"]
    )
    mentioning = github.pulls(mentioning=issue["number"])
    closing = {p["url"]: p for p in mentioning if re.search(closes, p.get("body") or "")}
    for linked in issue.get("closedByPullRequestsReferences") or ():
        closing[linked["url"]] = closing.get(linked["url"]) or github.pull(linked["url"])
    found = list(closing.values())
    if (branch := work.field("Branch")) not in TRUNKS:
        started = dates.parsed(work.field("Started"))
        for pull in github.pulls(branch=branch):
            outdated = 0 < dates.parsed(pull.get("closedAt")) < started  # The branch was reused.
            owner = (pull.get("headRepositoryOwner") or {}).get("login")
            theirs = pull.get("isCrossRepository") and owner != github.viewer(issue["url"])
            found += [pull] * (not outdated and not theirs)
    if not found:
        return None
    best = min(found, key=lambda pull: (_STATES.index(pull["state"]), -pull["number"]))
    state = "draft" if best["state"] == "OPEN" and best.get("isDraft") else best["state"].lower()
    linked = best["url"] in closing or bool(re.search(closes, best.get("body") or ""))
    return Pull(best["number"], best["url"], state, linked)
