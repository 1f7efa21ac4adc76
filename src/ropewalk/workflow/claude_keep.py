"""Imports the files of claude-keep, which stay where they are."""

import os
import re

from ropewalk.errors import InputError
from ropewalk.workflow import intake, news, workfile
from ropewalk.workflow.markdown import Document, quoted
from ropewalk.workflow.workfile import WorkFile
from ropewalk.workflow.workspace import Workspace

_FOLDERS = {".claude/work": workfile.OPEN, ".claude/archive": workfile.FINISHED}
_SECTIONS = {
    "Issue Description": workfile.GOAL,
    "Progress Log": workfile.PROGRESS,
    "Decisions Made": workfile.DECISIONS,
    "Files Modified": workfile.FILES,
    "Next Actions": workfile.STEPS,
}
_FIELDS = {"GitHub": "Issue", "Completed": "Finished"}


def take_over(space: Workspace) -> None:
    """Copy each work file that has no counterpart yet, and carry on with the active issue."""
    known = {*space.shelf.names(workfile.OPEN), *space.shelf.names(workfile.FINISHED)}
    count = 0
    for theirs, ours in _FOLDERS.items():
        folder = space.checkout.relative(theirs)
        for name in space.shelf.names(folder) if folder else ():
            if name not in known and (text := _text(space, f"{folder}/{name}.md")):
                space.shelf.write(_converted(WorkFile(f"{ours}/{name}.md", text)))
                known.add(name)
                count += 1
    state = Document(_text(space, ".claude/state.md"))
    if state.spans("Active Work") or state.spans("Recent Work"):
        _take_state(space, state)
        count += 1
    if count:
        space.warn(f"imported {count} of claude-keep's files from .claude/, and left them in place")


def _text(space: Workspace, path: str) -> str:
    inside = space.checkout.relative(path)
    try:
        return space.checkout.read(inside) if inside else ""
    except InputError as error:
        space.warn(f"not imported: {error}")
        return ""


def _converted(work: WorkFile) -> WorkFile:
    for theirs, ours in _SECTIONS.items():
        for span in work.spans(theirs):
            work.lines[span.start - 1] = f"## {ours}"
    for theirs, ours in _FIELDS.items():
        if value := work.field(theirs):
            work.set_field(ours, value)
            work.set_field(theirs, "")
    work.retitle(re.sub(r"(?i)^issue #?\d+: *", "", work.title))
    return work


def _take_state(space: Workspace, state: Document) -> None:
    active = state.text("Active Work")
    issue = re.search(r"(?im)^\W{0,8}current issue\W{1,8}(\d{1,9})[ \t:–—-]*(.*)", active)
    if issue and not os.path.exists(space.checkout.path(f"{workfile.FINISHED}/{issue[1]}.md")):
        title = issue[2] or intake.placeholder(issue[1])
        work = space.shelf.find(issue[1]) or WorkFile.new(issue[1], title)
        if branch := re.search(r"(?im)^\W{0,8}branch\W{1,8}([^\s`]+)", active):
            work.set_field("Branch", work.field("Branch") or branch[1])
        steps = (item.text for item in state.items("Next Steps") if item.box != "x")
        work.add(workfile.STEPS, steps, "[ ] ")
        space.shelf.write(work)
        if not space.place.active:
            news.begin(space, work)
    ours = Document("# Work\n\n## Active\n\n## Recent\n")
    ours.append("Imported from claude-keep", quoted(str(state)))
    space.shelf.write_state(ours)
