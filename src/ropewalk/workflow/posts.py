"""Comments on issues, made from the work file each time so that a retry needs nothing stored."""

import re

from ropewalk.errors import InputError
from ropewalk.redact import redact
from ropewalk.workflow import workfile
from ropewalk.workflow.github import GitHub, GitHubError, Json
from ropewalk.workflow.markdown import bullets
from ropewalk.workflow.workfile import WorkFile
from ropewalk.workflow.workspace import Workspace

_MARKER = "<!-- ropewalk:"
_MAX_CHARS = 60_000  # GitHub refuses more than 65,536.
_ENTRIES, _ITEMS = 10, 40
_MENTION = r"(?i)(?<![a-z0-9])(?:@|&#0*64;|&#x0*40;|&commat;)(?=[a-z0-9&\\])"


def postable(text: str, kind: str) -> str:
    """A body that is redacted, notifies nobody, fits, and opens with a hidden marker."""
    return f"{_MARKER}{kind} -->\n{unmentioning(redact(text))}"[:_MAX_CHARS].rstrip()


def unmentioning(text: str) -> str:
    """Text with a zero-width space in each @name, and no comment that could hide the rest."""
    return re.sub(_MENTION, "@\u200b", text).replace("<!--", "<\u200b!--")


def is_mine(comment: Json, kind: str = "") -> bool:
    """Whether ropewalk posted it for this user. Anybody can paste the marker."""
    return bool(comment.get("viewerDidAuthor")) and comment["body"].startswith(_MARKER + kind)


def sync(space: Workspace, github: GitHub, work: WorkFile | None) -> list[str]:
    """Post for this work and for any whose post is waiting. Returns the comments' addresses."""
    if work and work.number:  # It waits until it is posted, also if this process is killed.
        new = f"{work.number} {'summary' if work.finished else 'progress'}"
        space.update(waiting=list(dict.fromkeys([*space.place.waiting, new])))
    elif work:
        space.warn(f"{work.label} is local work, with no issue to post on")
    posted = []
    for post in space.place.waiting:
        name, _, kind = post.partition(" ")
        try:
            if not (found := space.shelf.find(name)):
                continue  # Its file is on another branch.
            posted.append(_post(github, found, kind))
        except (GitHubError, InputError) as error:
            space.warn(f"the post on #{name} waits for the next --sync: {error}")
        else:
            space.update(waiting=[other for other in space.place.waiting if other != post])
    return posted


def _post(github: GitHub, work: WorkFile, kind: str) -> str:
    number, text = int(work.name), _summary(work) if kind == "summary" else _progress(work)
    body = postable(workfile.without_ref(text), kind)
    comments = github.issue(number).get("comments") or ()
    earlier = next((comment for comment in comments if is_mine(comment, kind)), None)
    if earlier is None:
        return github.comment(number, body)
    if earlier["body"].split() != body.split():
        github.edit(earlier, body)
    return str(earlier["url"])


def _progress(work: WorkFile) -> str:
    parts = ["## Progress"]
    for date, items in reversed(work.entries()[-_ENTRIES:]):
        if date:
            parts.append(f"**{date}**")
        parts.append("\n".join(bullets(items)))
    sections = _sections(work, workfile.STEPS, workfile.DECISIONS, workfile.LEARNINGS)
    return "\n\n".join([*parts, *sections])


def _summary(work: WorkFile) -> str:
    parts = ["## Summary", work.text(workfile.SUMMARY)]
    if pull := work.field("Pull request"):
        parts.append(f"Pull request: {pull}")
    sections = _sections(work, workfile.DECISIONS, workfile.LEARNINGS, workfile.FILES)
    return "\n\n".join([*parts, *sections])


def _sections(work: WorkFile, *names: str) -> list[str]:
    found = []
    for name in names:
        if items := work.current(name):
            older = [f"and {len(items) - _ITEMS} earlier"] if len(items) > _ITEMS else []
            found.append("\n".join([f"### {name}", "", *bullets(items[-_ITEMS:] + older)]))
    return found
