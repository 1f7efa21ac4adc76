"""Finds the places in a session where the person or the agent states something."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ropewalk import actions
from ropewalk.actions.words import pipelines
from ropewalk.events import Event, strings, unframed
from ropewalk.facts.model import AGENT, PERSON
from ropewalk.facts.pastes import own_words, without_recalled

_MAX_CHARS = 40_000
_TRAILER = r"(?m)^(?:[A-Za-z]+(?:-[A-Za-z]+)+: .*|.{0,4}Generated with .*)$"
# The parts of a client's summary that retell requests and progress rather than findings.
_RETOLD = ("request", "user messages", "pending", "current work", "next step", "files and code")


class Statement(NamedTuple):
    """Something said, and the turn of events that it was said in."""

    event: Event
    origin: str  # prompt, answer, plan, reply, commit or summary.
    text: str
    setting: frozenset[str] = frozenset()

    @property
    def speaker(self) -> str:
        """The agent wrote a plan, even if it comes back as a prompt."""
        return PERSON if self.origin in ("prompt", "answer") else AGENT


def statements(events: Sequence[Event]) -> Iterator[Statement]:
    """What the main agent and the person said in joined events. Tool output says nothing."""
    main = "" if not all(event.agent for event in events) else events and events[0].agent
    told = [e for e in events if e.agent == main and e.kind not in ("thinking", "usage", "notice")]
    interrupted = failed = False
    for at, event in enumerate(told):
        found: list[Statement] = []
        if plan := actions.approved_plan(event):
            found = [Statement(event, "plan", plan)]
        elif event.kind == "prompt":
            steering = {"steering"} if interrupted or event.queued else set()
            words = own_words(unframed(event.text))
            found = [Statement(event, "prompt", words, frozenset(steering))]
        elif event.kind == "reply":
            closing = at + 1 == len(told) or told[at + 1].kind in ("prompt", "command")
            setting = {"closing" if closing else "midway", *["after_failure"] * failed}
            words = without_recalled(unframed(event.text)[:_MAX_CHARS])
            found = [Statement(event, "reply", words, frozenset(setting))]
        elif event.kind == "summary":
            found = [Statement(event, "summary", _findings(event.text))]
        elif event.kind == "call":
            found = list(_in_call(event))
        for statement in found:
            yield statement._replace(text=unframed(statement.text)[:_MAX_CHARS])
        interrupted = event.kind == "interrupt" or actions.objection(event) == ""
        failed = event.kind == "call" and (failed or event.failed)


def _in_call(call: Event) -> Iterator[Statement]:
    if objection := actions.objection(call):
        yield Statement(call, "prompt", own_words(objection), frozenset({"steering"}))
    for question, answer in actions.answers(call):
        yield Statement(call, "answer", f"{question} → {answer}")
    for message in commit_messages(call):
        yield Statement(call, "commit", message)


def commit_messages(call: Event) -> list[str]:
    """The messages of the commits that a call made, without their trailers."""
    if call.failed or call.output is None:
        return []
    if not any("git " in text and " commit" in text for text in strings(call.input)):
        return []
    found = []
    for line in (action.command for action in actions.of(call) if action.verb == "shell"):
        # The shell's own quoting rules end at a here-document inside `$(...)`.
        nested = re.search(r"\bcommit\b[^\n]{0,80}\$\(cat <<-?['\"]?(\w+)['\"]?\n", line)
        if nested:
            found.append(line[nested.end() :].partition(f"\n{nested[1]}")[0])
            continue
        for command, *_ in pipelines(line):
            if command.words[0] == "git" and "commit" in command.words:
                pairs = zip(command.words, command.words[1:], strict=False)
                parts = [text for flag, text in pairs if flag in ("-m", "-am", "-sm", "--message")]
                found.append("\n\n".join(parts) or command.stdin)
    return [text for message in found if (text := re.sub(_TRAILER, "", message).strip())]


def _findings(summary: str) -> str:
    _, *parts = re.split(r"(?m)^(?:#+ )?\d\. \**([A-Z][\w ]{3,40}):?\**:?$", summary)
    sections = zip(parts[::2], parts[1::2], strict=True)
    return "\n".join(
        f"# {title}\n{body}"
        for title, body in sections
        if not any(word in title.lower() for word in _RETOLD)
    )
