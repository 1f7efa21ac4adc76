"""A model's written summary of the events that a compression cuts."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ropewalk import words
from ropewalk.config import Settings
from ropewalk.events import Event, Session, strings, unframed
from ropewalk.llm import Model, ModelError, NonsenseError, configured
from ropewalk.redact import redact
from ropewalk.tokens import estimate

if TYPE_CHECKING:
    from ropewalk.store import Store

_TASK = (
    "The record above is part of a coding session, shortened. Summarise it in at most {words} "
    "words for the agent that carries on: what was done, found and decided and why, what "
    "failed, and what is left to do. Keep names, paths and numbers exact. Add nothing that the "
    "record does not say. Reply with the summary alone."
)
_LABELS = {"prompt": "user", "task": "user", "reply": "agent", "summary": "earlier summary"}
_SPEECH_CHARS, _CALL_CHARS = 1600, 240
_SPEECH_SHARE = 0.8
_LEAST_TOKENS, _MOST_WORDS = 40, 400
_STILL_GOOD = 0.9  # The share of the events that the last summary must cover to be used again.
_LEAST_GROUNDED, _LEAST_VARIED = 0.3, 0.25


class Summariser:
    """A compressor's `summarise`. Gives "" when the model does not help."""

    def __init__(self, model: Model, session: str = "") -> None:
        self._model = model
        self._session = session
        self._covered: set[int] = set()
        self._summary = ""

    def __call__(self, events: Sequence[Event], tokens: int) -> str:
        if tokens < _LEAST_TOKENS:
            return ""
        # One compression tries several cuts. They share an answer, and also the wait for none.
        asked = {hash((event.id, event.content)) for event in events}
        if not (asked >= self._covered and len(self._covered) >= _STILL_GOOD * len(asked)):
            self._covered, self._summary = asked, ""
            if record := _record(events, self._model.room):
                task = _TASK.format(words=min(tokens // 2, _MOST_WORDS))
                read = partial(_checked, record)
                with suppress(ModelError):
                    self._summary = self._model.ask("summary", task, record, read, self._session)
        return self._summary


def summariser(
    settings: Settings, store: "Store | None" = None, session: str | Session | None = None
) -> Summariser | None:
    """None unless the settings name a model."""
    model = configured(settings, store)
    name = session.id if isinstance(session, Session) else session or ""
    return Summariser(model, name) if model else None


def _record(events: Sequence[Event], room: int) -> str:
    """What fits, in order: the opening request, the newest speech, and then the newest calls."""
    newest = list(enumerate(events))[::-1]
    spoken = [(at, event) for at, event in newest if event.kind in _LABELS]
    calls = [(at, event) for at, event in newest if event.kind == "call"]
    lines: dict[int, str] = {}
    for group, spared in ((spoken[-1:] + spoken[:-1], room * (1 - _SPEECH_SHARE)), (calls, 0)):
        for at, event in group:
            line = _line(event)
            if (cost := estimate(line) + 1) > room - spared:
                break
            lines[at] = line
            room -= cost
    return "\n".join(lines[at] for at in sorted(lines))


def _line(event: Event) -> str:
    if event.kind != "call":
        return f"{_LABELS[event.kind]}: {_ends(event.text, _SPEECH_CHARS)}"
    arguments = _ends("\n".join(strings(event.input)), _CALL_CHARS)
    outcome = f"{'failed' if event.failed else 'gave'}: {_ends(event.output or '', _CALL_CHARS)}"
    return f"tool {event.tool} {arguments} {outcome}"


def _ends(text: str, width: int) -> str:
    """Redacted first, because a secret that is cut in two is no longer recognised."""
    text = redact(unframed(text))
    if len(text) > width:
        text = f"{text[: width // 2]} … {text[-width // 2 :]}"
    return " ".join(text.split())


def _checked(record: str, summary: str) -> str:
    said = [word for word in words.split(summary) if len(word) > 3 or not word.isascii()]
    distinct = set(said)
    if len(distinct) < max(3, _LEAST_VARIED * len(said)):
        raise NonsenseError("the answer is empty or repeats itself")
    if len(distinct.intersection(words.split(record))) < _LEAST_GROUNDED * len(distinct):
        raise NonsenseError("the answer is not about the session")
    return summary
