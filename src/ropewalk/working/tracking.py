"""One agent's working state, folded from its events in bounded memory."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from zlib import crc32

from ropewalk import actions, facts
from ropewalk.events import Action, Event, Todo, Usage, apart, unframed
from ropewalk.working.commands import Command, command_of, left_of
from ropewalk.working.files import VERBS, File, after_change, after_read

if TYPE_CHECKING:
    from ropewalk.store import Store

_VERSION = 4  # Raise it with any change to what is tracked.
_MOST_FILES, _MOST_COMMANDS, _MOST_INSTRUCTIONS, _MOST_REQUESTS = 1000, 60, 200, 6
_MOST_PENDING, _MOST_RECENT = 32, 500
_FILES_WITH_TEXT, _TEXT_CHARS = 24, 6000
_MOST_PROMPTS, _SHORT_PROMPT = 100, 600
_PLAN_REQUESTS = 3  # So many requests later, a plan is taken to be done with.
_STEP_EVENTS = 1500
_V = TypeVar("_V")


class Said(NamedTuple):
    """Quoted words, and the event that they come from."""

    text: str
    ref: str = ""
    status: str = ""  # A request's is open or answered; an instruction's, standing or passing.
    leans: bool = False  # A request that only urges or corrects, and so names no task.


class Tracker:
    """Feed it events, joined or not, in any number of steps. Collections are oldest first."""

    def __init__(
        self, agent: str = "", tools: Mapping[str, actions.ToolMapper] | None = None
    ) -> None:
        self.agent = agent
        self.requests: list[Said] = []
        self.instructions: dict[str, Said] = {}
        self.prompts: dict[str, Said] = {}  # The short ones, whatever they say.
        self.reply: Said | None = None  # The last thing that the agent said.
        self.proposal: Said | None = None  # What it had said when the last request came.
        self.plan: Said | None = None  # One that the person approved.
        self.todos: list[Todo] = []
        self.files: dict[str, File] = {}
        self.commands: dict[str, Command] = {}
        self.calls = 0
        self.last_change = 0  # The number of calls at the last change to a file.
        self.last_request = 0  # And when the last turn began.
        self.context = 0  # The size of the last request, in tokens.
        self.time = 0.0
        self.busy: dict[str, list[float]] = {}  # When its commands and its sub-agents ran.
        self._tools = tools
        self._spent = [0, 0, 0, 0]
        self._turns: dict[str, list[int]] = {}
        self._pending: dict[str, Event] = {}
        self._seen: dict[str, int] = {}
        self._typed: Said | None = None
        self._interrupted = False
        self._last_kind = ""
        self._plan_age = 0
        self._in_turn = False

    @property
    def usage(self) -> Usage:
        """The tokens of all its model calls."""
        return Usage(*self._spent)

    @property
    def read(self) -> list[File]:
        """The files that it read."""
        return [file for file in self.files.values() if file.read]

    @property
    def changed(self) -> list[File]:
        """The files that it created, modified or deleted."""
        return [file for file in self.files.values() if file.change]

    @property
    def created(self) -> list[File]:
        """The files that it made."""
        return [file for file in self.changed if file.change == "created"]

    @property
    def modified(self) -> list[File]:
        """The files that were there before it changed them."""
        return [file for file in self.changed if file.change == "modified"]

    @property
    def deleted(self) -> list[File]:
        """The files that it removed."""
        return [file for file in self.changed if file.change == "deleted"]

    @property
    def active(self) -> Todo | None:
        """The todo in progress."""
        return next((todo for todo in self.todos if todo.status == "in_progress"), None)

    @property
    def worked(self) -> list[Command]:
        """The commands that succeeded when they last ran."""
        return [command for command in self.commands.values() if not command.failed]

    @property
    def failing(self) -> list[Command]:
        """The commands that failed, and whose job has not succeeded since."""
        return [command for command in self.commands.values() if command.failed]

    def add(self, events: Iterable[Event]) -> "Tracker":
        """Take in the next events. Those that come again are counted once."""
        for event in apart(events):
            if event.agent != self.agent:
                if event.agent and not self.agent and event.time:
                    start = self.busy.get(event.agent, [event.time])[0]
                    _put(self.busy, event.agent, [start, event.time], _MOST_RECENT)
                continue
            self.time = max(self.time, event.time)
            if event.usage:
                self._count(event.turn or event.id, event.usage)
            if event.kind == "call":
                self._call(event)
            elif event.kind == "result":
                self._result(event)
            elif event.kind not in ("thinking", "notice", "usage") and self._is_new(event):
                self._words(event)
        for file in self.changed[:-_FILES_WITH_TEXT]:
            self.files[file.path] = file._replace(written="")
        return self

    def state(self) -> dict[str, Any]:
        """JSON from which `restored` carries on."""
        return {name: value for name, value in vars(self).items() if name != "_tools"}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Tracker":
        """The tracker whose `state` went through JSON."""
        self = cls()
        vars(self).update(state)
        for name in ("reply", "proposal", "plan", "_typed"):
            setattr(self, name, state[name] and Said(*state[name]))
        kinds = {"instructions": Said, "prompts": Said, "files": File, "commands": Command}
        for name, kind in (*kinds.items(), ("_pending", Event)):
            setattr(self, name, {key: kind(*row) for key, row in state[name].items()})
        self.requests = [Said(*row) for row in state["requests"]]
        self.todos = [Todo(*row) for row in state["todos"]]
        return self

    def _is_new(self, event: Event) -> bool:
        version = crc32(f"{event.queued}{event.text}".encode("utf-8", "replace"))
        key = f"{event.kind[0]}{event.id[-40:]}"
        known = self._seen.get(key)
        _put(self._seen, key, version, _MOST_RECENT)
        return known != version

    def _count(self, turn: str, usage: Usage) -> None:
        before = self._turns.get(turn, [0, 0, 0, 0])
        now = list(map(max, before, usage))
        self._spent = [all + a - b for all, a, b in zip(self._spent, now, before, strict=True)]
        _put(self._turns, turn, now, _MOST_PENDING)
        self.context = Usage(*now).prompt or self.context

    def _words(self, event: Event) -> None:
        said = Said(_cut(unframed(event.text).strip()), event.ref)
        previous, self._last_kind = self._last_kind, event.kind
        if event.kind == "summary":
            self._typed = None
            if previous == "reply" and self.reply and self.reply.text[:200] in event.text:
                self.reply = None  # It was the model writing this summary.
                self._mark("open" if self._in_turn else "answered")
        elif event.kind == "interrupt":
            self._interrupted, self._typed = True, None
            self._mark("open")
        elif event.kind == "command":  # The one that asked for a summary is logged after it.
            self._typed = said if said.text.startswith("/") and previous != "summary" else None
        elif event.kind == "reply" and said.text:
            self._in_turn = any(request.status == "open" for request in self.requests[-1:])
            self._mark("answered")
            self.reply = said
        elif plan := actions.approved_plan(event):
            self._ask(said, mid_turn=False)
            self.plan, self._plan_age = Said(_cut(plan), event.ref), 0
        elif said.text:
            self._ask(said, mid_turn=event.queued or self._interrupted)
            self._heed(event)
            if len(said.text) <= _SHORT_PROMPT:
                _put(self.prompts, said.text, said, _MOST_PROMPTS)
                leans = facts.names_no_task(said.text, self.instructions)
                self.requests[-1] = self.requests[-1]._replace(leans=leans)

    def _ask(self, said: Said, mid_turn: bool) -> None:
        """A prompt that was queued comes again once it is sent, and is then taken afresh."""
        others = [old for old in self.requests if old.text != said.text]
        task = [old for old in others if not old.leans][-1:]
        self.requests = others[1 - _MOST_REQUESTS :]
        if task and task[0] not in self.requests:
            self.requests[0] = task[0]
        recent = {request.ref for request in self.requests}
        for old in list(self.instructions.values()):
            if old.status == "passing" and old.ref not in recent:
                del self.instructions[old.text]
        if not mid_turn:
            self.requests = [old._replace(status="answered") for old in self.requests]
            self.last_request = self.calls
            self._plan_age += 1
            self.plan = self.plan if self._plan_age <= _PLAN_REQUESTS else None
        self.requests.append(said._replace(status="open"))
        self.proposal = self.reply or self.proposal
        self.reply = self._typed = None

    def _mark(self, status: str) -> None:
        """Work after a reply shows that the reply did not end the turn."""
        if self._typed and (not self.requests or self.requests[-1].status == "answered"):
            self._ask(self._typed, False)  # A slash command is a request only if it starts work.
        self._typed = None
        if self.requests:
            self.requests[-1] = self.requests[-1]._replace(status=status)

    def _heed(self, prompt: Event) -> None:
        standing = facts.instructions(prompt._replace(queued=False))
        steering = self._interrupted or prompt.queued
        self._interrupted = False
        for text in facts.instructions(prompt, True) if steering else standing:
            said = Said(text, prompt.ref, "standing" if text in standing else "passing")
            self.instructions.pop(text, None)
            self.instructions[text] = said
        # The first rules of a session tend to be its most general, so the middle ones go.
        half = _MOST_INSTRUCTIONS // 2
        for text in list(self.instructions)[half:-half]:
            del self.instructions[text]

    def _call(self, call: Event) -> None:
        if f"c{call.id[-40:]}" not in self._seen:
            self._mark("open")
            self._last_kind = call.kind
            _put(self._pending, call.id, call._replace(usage=None), _MOST_PENDING)

    def _result(self, result: Event) -> None:
        if not (call := self._pending.pop(result.id, None)):
            return
        _put(self._seen, f"c{call.id[-40:]}", 0, _MOST_RECENT)
        call = call._replace(output=result.text, failed=result.failed)
        self.calls += 1
        if (objection := actions.objection(call)) is not None:
            self._interrupted = True
            # An unknown tool could have worded its own error so.
            if objection:
                self._heed(Event("prompt", call.id, objection, ref=call.ref))
            return
        if plan := actions.approved_plan(call):
            self.plan, self._plan_age = Said(_cut(plan), call.ref), 0
        end = max(call.time, result.time)
        for action in actions.of(call, self._tools):
            if action.verb == "shell":
                self._ran(action, call)
            elif action.verb == "todo" and not action.failed:
                self._planned(action)
            elif action.path and action.verb in VERBS:
                self._touched(action, call.ref, end)
            if action.verb in ("shell", "delegate", "other"):
                _put(self.busy, str(self.calls), [call.time, end], _MOST_RECENT)

    def _planned(self, action: Action) -> None:
        if action.whole:
            self.todos = []
        for todo in action.todos:
            at = next((n for n, old in enumerate(self.todos) if old.id and old.id == todo.id), None)
            if at is not None:
                self.todos[at] = todo._replace(text=todo.text or self.todos[at].text)
            elif todo.text:
                self.todos.append(todo)
        self.todos = [todo for todo in self.todos if todo.status != "deleted"][-_MOST_RECENT:]

    def _touched(self, action: Action, ref: str, when: float) -> None:
        known = self.files.get(action.path)
        if action.failed:
            if known and action.via_shell and action.verb != "read":  # It may have got that far.
                self.files[action.path] = known._replace(ref=ref, time=when, hash="", weight=None)
            return
        file = (known or File(action.path))._replace(ref=ref, time=when)
        if action.verb == "read":
            file = after_read(file, action)
        else:
            self.last_change = self.calls
            file = after_change(file, action)._replace(todo=self.active.text if self.active else "")
        if action.verb == "delete" and known and known.change == "created":
            del self.files[action.path]
        else:
            _put(self.files, action.path, file, _MOST_FILES)

    def _ran(self, shell: Action, call: Event) -> None:
        if not (command := command_of(shell, call)):
            return
        key = " && ".join(command.parts)
        runs = self.commands[key].runs + 1 if key in self.commands else 1
        for name, old in list(self.commands.items()):
            if old.failed and not command.failed:
                self.commands[name] = old._replace(parts=left_of(old, command))
                if not self.commands[name].parts:
                    del self.commands[name]
        _put(self.commands, key, command._replace(runs=runs, call=self.calls), _MOST_COMMANDS)


def tracker(store: "Store", session: str, agent: str = "") -> Tracker:
    """The state of an agent in an archived session. Only what is new since last time is read."""
    return tracker_within(store, session, agent, float("inf"))[0]


def tracker_within(
    store: "Store", session: str, agent: str, seconds: float
) -> tuple[Tracker, bool]:
    """The state as far as that time reaches, and whether it is all. The next call goes on."""
    deadline, key = time.monotonic() + seconds, f"{session} {agent}"
    kept = store.cache.get("tracker", key)
    if kept and kept["version"] == _VERSION:
        found, cursor = Tracker.restored(kept["state"]), kept["cursor"]
    else:
        found, cursor = Tracker(agent), None
    while True:
        events, cursor = store.events_since(session, cursor, _STEP_EVENTS)
        if events:
            kept = {"version": _VERSION, "cursor": cursor, "state": found.add(events).state()}
            store.cache.put("tracker", key, kept, session=session)
        if len(events) < _STEP_EVENTS or time.monotonic() > deadline:
            return found, len(events) < _STEP_EVENTS


def _put(recent: dict[str, _V], key: str, value: _V, most: int) -> None:
    """Make a value the newest, and let the oldest go."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]


def _cut(text: str) -> str:
    """What is asked stands at either end of a long paste."""
    if len(text) <= _TEXT_CHARS:
        return text
    return f"{text[: _TEXT_CHARS * 2 // 3]} […] {text[-_TEXT_CHARS // 3 :]}"
