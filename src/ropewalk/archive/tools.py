"""The archive as tools for an agent: callables with JSON schemas, which the MCP server serves too.

Every reply is a framed record of at most one page. The definitions are sent with each request, so
each word in them counts.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ropewalk import config, curate, facts, words
from ropewalk.archive import Archive, has_team
from ropewalk.archive.reading import event_markdown
from ropewalk.errors import InputError
from ropewalk.events import framed
from ropewalk.facts.model import AGENT, PERSON, Fact, fact_id
from ropewalk.redact import redact
from ropewalk.store import Store

READ_ONLY = ("search", "recall", "facts", "why", "read")

_ROWS, _FACT_ROWS, _MAX_PAGE = 5, 12, 10_000
_PAGE_CHARACTERS, _LINE_CHARACTERS = 6000, 400
_MAX_TEXT = 2000
_MAX_BUDGET = 8000
_FACT_SECONDS = 1.5
_SPEAKERS = ("an agent", "the person")
_TYPES = {str: "string", int: "integer", bool: "boolean"}


class Tool(NamedTuple):
    """Call it with the model's arguments. Raises InputError, whose message suits the model."""

    name: str
    description: str
    parameters: dict[str, Any]  # A JSON schema.
    function: Callable[..., str]

    def __call__(self, /, **arguments: Any) -> str:
        wanted = self.parameters["properties"]
        given = {name: value for name, value in arguments.items() if value is not None}
        if set(given) - set(wanted) or set(self.parameters.get("required", ())) - set(given):
            raise InputError(f"{self.name} takes {_signature(self.parameters)}")
        values = {name: _typed(name, value, wanted[name]["type"]) for name, value in given.items()}
        return framed(self.function(**values))

    @property
    def read_only(self) -> bool:
        """Whether it leaves the archive as it is."""
        return self.name in READ_ONLY

    def anthropic(self) -> dict[str, Any]:
        """Its definition for the Messages API."""
        return {"name": self.name, "description": self.description, "input_schema": self.parameters}

    def openai(self) -> dict[str, Any]:
        """Its definition for Chat Completions."""
        named = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": named}


def tools(
    store: Store, cwd: str | os.PathLike[str] | None = None, session: str | None = None
) -> list[Tool]:
    """The tools of an agent that works in `cwd`, and in `session` if that is known."""
    desk = _Desk(store, os.path.abspath(cwd or "."), session)
    paged: dict[str, Any] = {"page": int} | ({"team": bool} if has_team() else {})
    return [
        _tool(desk.search, "Search past sessions", query=str, all_projects=bool, **paged),
        _tool(desk.recall, "Full text of a [ref] or session", ref=str, page=int),
        _tool(desk.facts, "Project decisions, rules, fixes", False, query=str, **paged),
        _tool(desk.remember, "Save a fact; pin keeps text or a ref in context", text=str, pin=bool),
        _tool(desk.why, "Why a file or line was written", path=str, line=int),
        _tool(desk.read, "Read a big file's relevant parts", path=str, about=str),
    ]


class _Desk:
    """What the tools do, for one folder and session."""

    def __init__(self, store: Store, cwd: str, session: str | None) -> None:
        self._store, self._cwd, self._session = store, cwd, session
        self._folder = os.path.join(cwd, "")  # So that it is never taken for a project's name.
        self._archive = Archive(store.home)
        self._archive.store = store
        self._root = config.checkout_root(cwd) or cwd

    def search(
        self, query: str, all_projects: bool = False, page: int = 1, team: bool = False
    ) -> str:
        self._need_memory()
        project = None if all_projects else self._folder
        hits = self._archive.search(query, page * _ROWS + 1, project=project, facts=True, team=team)
        rows = [
            f"{hit.ref and f'[{hit.ref}] '}{hit.kind}: {_line(hit.snippet)}\n  "
            + _about(
                _line(hit.title, 80),
                hit.author and f"by {hit.author}",
                hit.project * all_projects,
                hit.client,
                _day(hit.time),
                "this session" if hit.session == self._session else hit.session,
            )
            for hit in hits
        ]
        wider = "" if all_projects else " in this project; all_projects looks further"
        return _page(rows, page, _ROWS) or f"Nothing found{wider}."

    def recall(self, ref: str, page: int = 1) -> str:
        session, events = self._archive.find(ref)
        if len(events) == 1:
            text = event_markdown(events[0])
        else:
            said = (e for e in events if not e.agent and e.kind not in ("thinking", "notice"))
            text = "\n\n".join(event_markdown(e, False) for e in said if e.content.strip())
        heading = _about(
            _line(session.title, 80), session.project, _day(session.started), session.id
        )
        if self._store.version(session.id) == "0":
            heading += "\nFrom the team archive: its Person need not be your user."
        return f"{heading}\n{_page(_cut(text), page, 1)}"

    def facts(self, query: str = "", page: int = 1, team: bool = False) -> str:
        self._need_memory()
        limit = page * _FACT_ROWS + 1
        if team:
            wanted, shared = set(words.split(query)), self._archive.facts(self._folder, team=True)
            found = [fact for fact in shared if wanted.issubset(words.split(fact.text))]
        elif query.strip():
            found = facts.matching(self._store, query, self._project(), limit, _FACT_SECONDS)
        else:
            found = facts.facts(self._store, self._project(), limit=limit, seconds=_FACT_SECONDS)
        rows = [
            f"- {_line(fact.text)} ("
            + _about(
                fact.kind,
                f"from {fact.speaker}'s work" if team else _SPEAKERS[fact.speaker == PERSON],
                fact.status * (fact.status != "active"),
                _day(fact.time),
            )
            + f"){fact.ref and f' [{fact.ref}]'}"
            for fact in found
        ]
        return _page(rows, page, _FACT_ROWS) or "No such facts in this project; try search."

    def remember(self, text: str, pin: bool = False) -> str:
        """Stored as the agent's, and never over what the person has pinned, said or rejected."""
        if self._settings().disable or self._store.transcripts.is_withheld(self._session or ""):
            raise InputError("this session is private, so nothing is stored")
        if not text.strip():
            raise InputError("there is no text")
        project = self._project()
        if pin:
            return self._pin(text.strip(), project)
        if facts.is_ref(text):
            raise InputError("say the fact in words, or set pin")
        known = self._known(project)
        if same := next((fact for fact in known if fact_id(redact(text)) in fact.ids), None):
            return f"Already known, and {same.status}."
        with self._store.database.writing():  # An error in here undoes the write.
            saved = facts.remember(self._store, text, "decision", project, "medium", AGENT)
            now = {fact.id: fact for fact in self._known(project)}
            if saved.id in now and (stands := now.get(now[saved.id].replaced_by)):
                raise InputError(f"not saved, for the person said: {_line(stands.text)}")
        return "Saved for this project."

    def why(self, path: str, line: int | None = None) -> str:
        self._need_memory()
        rows = []
        for author in facts.why(self._store, self._inside(path), line, _ROWS):
            rows.append(f"[{author.ref}] {_about(author.client, author.branch, _day(author.time))}")
            said = {
                f"asked [{author.prompt_ref}]": author.prompt,
                "the agent said": author.reason,
                "commit": author.commit,
            }
            rows += [f"  {label}: {_line(text)}" for label, text in said.items() if text]
        return "\n".join(rows) or "No archived session wrote that."

    def read(self, path: str, about: str | None = None) -> str:
        budget = min(self._settings().curate_budget, _MAX_BUDGET)
        file = self._inside(path)
        return curate.read(file, about, budget, self._store, self._session, self._root).text

    def _known(self, project: str) -> list[Fact]:
        return facts.facts(self._store, project, seconds=_FACT_SECONDS, history=True)

    def _pin(self, text: str, project: str) -> str:
        event = self._store.locate(text)[1] if facts.is_ref(text) else None
        if len(event.content if event else text) > _MAX_TEXT:
            raise InputError(f"pin at most {_MAX_TEXT:,} characters: quote the part that matters")
        if not event:
            facts.pin(self._store, f"The agent noted: {text}", project=project)
        elif event.ref not in (pin.ref for pin in facts.pins(self._store, project=project)):
            facts.pin(self._store, text, "pinned by the agent", project=project)
        return "Pinned for this project, until the person runs `ropewalk unpin`."

    def _inside(self, path: str) -> str:
        """A path from the working folder or else the project's top, which may not leave it."""
        root = os.path.realpath(self._root)
        if _holds(root, os.path.realpath(os.path.expanduser("~"))):
            raise InputError(f"{self._root} is not a project's folder, so no file is read")
        tried = [os.path.realpath(os.path.join(start, path)) for start in (self._cwd, root)]
        real = next(filter(os.path.exists, tried), tried[0])
        if not _holds(root, real) or _holds(os.path.join(root, ".git"), real):
            raise InputError(f"{path} is not one of the project's files, in {self._root}")
        return real

    def _project(self) -> str:
        return self._store.project(self._folder).id

    def _settings(self) -> config.Settings:
        return config.load(self._store.home, self._cwd)

    def _need_memory(self) -> None:
        if not self._settings().memory_enabled:
            raise InputError("memory across sessions is switched off in ropewalk's settings")


def _tool(
    function: Callable[..., str], description: str, required: bool = True, **types: type
) -> Tool:
    """`required` is about the first argument; the others never are."""
    properties = {name: {"type": _TYPES[kind]} for name, kind in types.items()}
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(types)[:1]
    return Tool(function.__name__, description, schema, function)


def _signature(schema: dict[str, Any]) -> str:
    required = schema.get("required", ())
    return ", ".join(name + " (optional)" * (name not in required) for name in schema["properties"])


def _typed(name: str, value: Any, wanted: str) -> Any:
    """Models also spell numbers and truth as text, and a ref of digits as a number."""
    text = "" if isinstance(value, dict | list) else str(value)
    if wanted == "string" and (text or value == ""):
        if len(text) > _MAX_TEXT or "\0" in text:
            raise InputError(f"{name} must be text of at most {_MAX_TEXT:,} characters")
        return text.encode("utf-8", "replace").decode()
    if wanted == "boolean" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    most = _MAX_PAGE if name == "page" else 10**9
    digits = text.removesuffix(".0")
    if wanted == "integer" and digits.isdecimal() and len(digits) < 12 and 0 < int(digits) <= most:
        return int(digits)
    kinds = {"string": "text", "boolean": "true or false", "integer": f"from 1 to {most:,}"}
    raise InputError(f"{name} must be {kinds[wanted]}")


def _page(rows: Sequence[str], page: int, size: int) -> str:
    shown = list(rows[(page - 1) * size : page * size])
    if rows and not shown:
        raise InputError(f"the last page is {-(-len(rows) // size)}")
    last = f" of {len(rows)}" * (size == 1)  # Lists are only fetched as far as they are asked for.
    return "\n".join(shown + [f"(more: page {page + 1}{last})"] * (len(rows) > page * size))


def _cut(text: str) -> list[str]:
    """Pages that end with a line, where one ends in their second half."""
    pages, at = [], 0
    while len(text) - at > _PAGE_CHARACTERS:
        end = text.rfind("\n", at + _PAGE_CHARACTERS // 2, at + _PAGE_CHARACTERS)
        pages.append(text[at : end if end > 0 else at + _PAGE_CHARACTERS])
        at += len(pages[-1]) + (end > 0)
    return [*pages, text[at:]]


def _holds(folder: str, path: str) -> bool:
    top, below = (os.path.normcase(os.path.join(name, "")) for name in (folder, path))
    return below.startswith(top)


def _line(text: str, most: int = _LINE_CHARACTERS) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= most else f"{flat[:most]}…"


def _about(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds else ""
