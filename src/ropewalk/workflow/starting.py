"""`work start`: begin or resume a piece of work, and gather what bears on it."""

import posixpath
import re
import time
from typing import Any, NamedTuple

from ropewalk import facts, search, words
from ropewalk.errors import InputError
from ropewalk.facts.claims import Reading
from ropewalk.redact import redact, redact_value
from ropewalk.workflow import dates, instructions, posts, saving
from ropewalk.workflow.github import GitHub, GitHubError, Json, labels_of
from ropewalk.workflow.markdown import one_line, quoted
from ropewalk.workflow.workfile import (
    COMMENTS,
    DECISIONS,
    GOAL,
    OPEN,
    STEPS,
    WorkFile,
    fingerprint,
    gist,
    name_in,
    number_in,
)
from ropewalk.workflow.workspace import Workspace

_FRESH_SECONDS = 24 * 3600
_MAX_TITLE, _MAX_NAME = 256, 48
_MOST_COMMENTS, _COMMENT_CHARS = 100, 8000
_RELATED, _FACT_SECONDS = 5, 1.0
_DEVICES = r"con|prn|aux|nul|(?:com|lpt)\d"  # No file on Windows can have such a name.


class Started(NamedTuple):
    """The work, and what to know before going on with it."""

    issue: int | str
    title: str
    file: str
    resumed: bool
    fetched: bool
    branch: str
    goal: str
    comments: list[str]
    last_progress: list[str]
    last_saved: str
    decisions: list[str]
    next_steps: list[str]
    instruction_files: list[str]
    sessions: list[dict[str, str]]
    facts: list[dict[str, str]]


def start(space: Workspace, issue: str = "", title: str = "", refresh: bool = False) -> Started:
    """Make work active: an issue's number or address, the name of local work, or a new title."""
    if not issue:
        title = _checked(title)
    space.import_once()
    name = name_in(issue) if issue else _name_for(space, title)
    known = space.find(name)
    if issue and not known and not number_in(name):
        raise InputError(
            f"{issue!r} is neither an issue's number nor the name of local work; "
            "to start new work with no issue, use --title"
        )
    fetched = _fetch(space, name, known, refresh or "://" in issue)
    if fetched and "://" in issue and not issue.lower().startswith(fetched["url"].lower()):
        raise InputError(f"{issue} is not in this repository, whose #{name} is {fetched['url']}")

    with space.changing():
        found = space.find(name)
        work = found or WorkFile.new(name, title or f"Issue {name}")
        if not found:
            work.set_field("Started", dates.written(time.time()))
            work.set_field("Branch", space.checkout.branch)
            work.replace(GOAL, quoted(title) if title else [])
        if fetched:
            _take_in(work, fetched)
        reopened = work.finished
        if reopened:
            work.set_field("Finished", "")
            space.move(work, OPEN)
            space.warn(f"{work.label} was finished; it is open work again")
        space.write(work, work.path)
        if space.place.active != name or not found or reopened:
            _set_aside(space, name)
            space.activate(work)
    if other := space.elsewhere().get(name):
        space.warn(f"{work.label} is also active in {other}")
    if (branch := work.field("Branch")) and branch != space.checkout.branch:
        space.warn(f"this work was on the branch {branch}, which is not checked out")
    return _overview(space, WorkFile(work.path, redact(str(work))), bool(found), bool(fetched))


def _checked(title: str) -> str:
    if len(title) > _MAX_TITLE:
        raise InputError(f"a title can have at most {_MAX_TITLE} characters")
    if not (line := one_line(redact(title))):
        raise InputError("the title is empty")
    return line


def _name_for(space: Workspace, title: str) -> str:
    """A safe file name: that of earlier work with this title, or else a free one."""
    slug = "-".join(re.findall(r"[^\W_]+", title.lower()))[:_MAX_NAME].strip("-") or "work"
    if slug.isdigit() or re.fullmatch(_DEVICES, slug):
        slug = f"local-{slug}"
    name, count = slug, 1
    while (work := space.find(name)) and work.title.casefold() != title.casefold():
        count += 1
        name = f"{slug}-{count}"
    return name


def _fetch(space: Workspace, name: str, known: WorkFile | None, refresh: bool) -> Json | None:
    number = number_in(name)
    age = time.time() - dates.parsed(known.field("Fetched") if known else "")
    if not number or (0 <= age < _FRESH_SECONDS and not refresh):
        return None
    try:
        issue: Json = redact_value(GitHub(space.checkout.root).issue(number))
    except (GitHubError, InputError) as error:
        if isinstance(error, InputError) and not known:
            raise
        space.warn(f"#{number} was not fetched, so this is only what is known locally: {error}")
        return None
    if issue["state"] != "OPEN":
        space.warn(f"#{number} is closed on GitHub")
    return issue


def _take_in(work: WorkFile, issue: Json) -> None:
    """Bring the issue's text up to date, wherever nobody has changed it since the last fetch."""
    title, labels = one_line(issue["title"]), one_line(", ".join(labels_of(issue)))
    goal = quoted(_visible(issue.get("body") or "") or title)
    old = work.memo
    new = {"title": title, "goal": "\n".join(goal), "labels": labels}
    memo = {key: fingerprint(text) for key, text in new.items()}
    if work.title == f"Issue {work.name}" or fingerprint(work.title) == old.get("title"):
        work.retitle(title)
    if not work.text(GOAL) or fingerprint(work.text(GOAL)) == old.get("goal"):
        work.replace(GOAL, goal)
    elif memo["goal"] != old.get("goal"):
        work.append(COMMENTS, ["**The issue now reads:**", "", *goal])
    work.set_field("Issue", issue["url"])
    if fingerprint(work.field("Labels")) == old.get("labels", fingerprint("")):
        work.set_field("Labels", labels)
    work.set_field("Fetched", dates.written(time.time()))

    last = old.get("comment", "")
    comments = [c for c in issue.get("comments") or () if not c.get("isMinimized")]
    comments = [c for c in comments if not posts.is_mine(c)]
    unseen = [c for c in comments if not last.isdecimal() or _comment_number(c) > int(last)]
    if len(unseen) > _MOST_COMMENTS:
        work.append(COMMENTS, [f"{len(unseen) - _MOST_COMMENTS} earlier comments are on GitHub."])
    for comment in unseen[-_MOST_COMMENTS:]:
        author = (comment.get("author") or {}).get("login") or "ghost"
        role = (comment.get("authorAssociation") or "none").lower().replace("none", "outsider")
        heading = one_line(f"**{author} ({role}), {comment.get('createdAt', '')[:10]}:**")
        text = _visible(comment["body"])
        cut = "… (the rest is on GitHub)" * (len(text) > _COMMENT_CHARS)
        work.append(COMMENTS, [heading, "", *quoted(text[:_COMMENT_CHARS] + cut)])
    work.set_memo(memo | {"comment": str(max(map(_comment_number, unseen), default=last or 0))})


def _comment_number(comment: Json) -> int:
    """GitHub counts comments upwards, at the end of their addresses."""
    number = comment.get("url", "").rpartition("-")[2]
    return int(number) if number.isdecimal() else 0


def _visible(text: str) -> str:
    """What a reader of the issue sees. Hidden comments hold templates, or words aimed at agents."""
    parts = re.split(r"(?s)(```.*?(?:```|\Z)|`[^`\n]*+`)|<!--.*?(?:-->|\Z)", text)
    return "".join(filter(None, parts)).strip()


def _set_aside(space: Workspace, name: str) -> None:
    """Save the work that was active, whose news would otherwise be lost."""
    if space.place.active == name:
        return
    try:
        if previous := space.active():
            saving.record(space, previous, saving.Remarks())
            space.warn(f"{previous.label} was saved and set aside")
    except InputError as error:
        space.warn(f"the work that was active could not be saved: {error}")


def _overview(space: Workspace, work: WorkFile, resumed: bool, fetched: bool) -> Started:
    goal = re.sub(r"(?m)^> ?", "", work.text(GOAL))
    discussion = re.sub(r"(?m)^> ?", "", work.text(COMMENTS).replace(":**\n\n>", ":**"))
    paths = [*work.files(), *space.checkout.named(f"{work.title}\n{goal}\n{discussion}")]
    folders = dict.fromkeys(["", *map(posixpath.dirname, paths)])
    last_saved, last_progress = (work.entries() or [("", [])])[-1]
    remembers = space.store.settings.memory_enabled
    return Started(
        issue=work.number or work.name,
        title=work.title,
        file=work.path,
        resumed=resumed,
        fetched=fetched,
        branch=work.field("Branch"),
        goal=goal,
        comments=[one_line(part) for part in re.split(r"\n\n(?=\*\*.*:\*\* )", discussion) if part],
        last_progress=last_progress,
        last_saved=last_saved,
        decisions=work.current(DECISIONS),
        next_steps=work.current(STEPS),
        instruction_files=instructions.applying_to(space.checkout, folders),
        sessions=_sessions(space, work, paths) if remembers else [],
        facts=_facts(space, work, goal, paths) if remembers else [],
    )


def _sessions(space: Workspace, work: WorkFile, paths: list[str]) -> list[dict[str, str]]:
    """Those that worked on it, those that changed its files, and those that spoke of its title."""
    store = space.store
    found = dict.fromkeys(space.tied(work)[::-1][: _RELATED - 2], ("worked on it", ""))
    mine = {session.id: session for session in store.sessions(space.project)}
    for path in [path for path in paths if not path.endswith("/")][:_RELATED]:
        for id, ref in [pair for pair in store.touching(path) if pair[0] in mine][:2]:
            found.setdefault(id, (f"changed {path}", ref))
    if mine and words.split(work.title) and work.title != f"Issue {work.name}":
        terms = Reading(work.title).terms
        query = " ".join(words.split(work.title))
        for hit in search.search(store, query, _RELATED, project=space.project):
            if len(terms & Reading(hit.snippet).terms) >= min(2, len(terms)):
                found.setdefault(hit.session, (one_line(hit.snippet), hit.ref))
    rows = (
        {"session": id, "title": mine[id].title, "reason": reason, "ref": ref}
        for id, (reason, ref) in found.items()
        if id in mine
    )
    return list(rows)[:_RELATED]


def _facts(space: Workspace, work: WorkFile, goal: str, paths: list[str]) -> list[dict[str, Any]]:
    title, body = Reading(work.title).terms, Reading(goal[:2000]).terms
    names = {posixpath.basename(path) for path in paths}
    written = {gist(item.text) for item in work.items(DECISIONS)}

    def bearing(fact: facts.Fact) -> int:
        terms = Reading(fact.text).terms
        on_file = not names.isdisjoint(map(posixpath.basename, fact.files))
        return 3 * on_file + 3 * len(terms & title) + len(terms & body - title)

    known = facts.facts(
        space.store, space.project, seconds=_FACT_SECONDS, branch=space.checkout.branch
    )
    current = (f for f in known if f.status == "active" and gist(f.text) not in written)
    scored = sorted(((bearing(fact), fact) for fact in current), key=lambda pair: -pair[0])
    return [
        {"id": fact.id, "kind": fact.kind, "text": fact.text, "ref": fact.ref}
        for score, fact in scored[:_RELATED]
        if score >= 3
    ]
