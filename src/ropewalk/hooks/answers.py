"""What is done at each moment of a session."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ropewalk import config, log
from ropewalk.events import framed
from ropewalk.hooks import payloads
from ropewalk.hooks.payloads import Payload
from ropewalk.store import Store
from ropewalk.working.companion import Companion

_MOST_BYTES = 9_600  # Claude Code takes 10,000 characters whole, and Codex as many bytes.
_LOCK_SECONDS = {"stop": 0.8, "archive": 0.8}
_SHORT_LOCK_SECONDS = 0.3
# What is left of a long transcript is read by the next hook or command.
_ARCHIVE_SECONDS = {"prompt": 0.25, "end": 0.4, "subagent": 0.4, "stop": 2.0}
_LONG_ARCHIVE_SECONDS = 3.5


def answer(client: str, fields: object, home: str) -> dict[str, Any] | None:
    """Do a hook's work, and return its output for the host."""
    payload = payloads.payload_of(client, fields)
    if not payload.moment:
        return None
    store = Store(home, _LOCK_SECONDS.get(payload.moment, _SHORT_LOCK_SECONDS))
    output: dict[str, Any] = {}
    started = time.time()
    with _survived(store, payload):
        if not _admitted(store, payload):
            return None
        companion = Companion(store, payload.session, payload.cwd)
        output = _output(store, companion, payload)
        companion.save()
    if payload.moment == "start" and not output and not _is_private():
        output = _context(_apology(store.home, started))
    return {"hookSpecificOutput": {"hookEventName": payload.event, **output}} if output else None


def _admitted(store: Store, payload: Payload) -> bool:
    """Whether the session is neither private, nor forgotten, nor in an excluded project."""
    if store.transcripts.is_withheld(payload.session):
        return False
    if not _is_private():
        store.settings = config.load(store.home, payload.cwd)
    if _is_private() or store.settings.disable:
        store.transcripts.withhold(payload.session)
        return False
    if store.settings.archive_exclude:
        from ropewalk.ingest import is_excluded

        return not is_excluded(store, payload.cwd)
    return True


def _is_private() -> bool:
    """Read apart from the settings, so that it holds even when a config file is broken."""
    value = os.environ.get("ROPEWALK_DISABLE", "").strip().lower()
    return value not in ("", "0", "false", "no", "off")


def _output(store: Store, companion: Companion, payload: Payload) -> dict[str, Any]:
    moment = payload.moment
    if moment == "tool":
        output = payloads.failure(payload)
        return _context(output and companion.fails(output))
    if moment == "subagent":
        from ropewalk.working import primer

        # Codex names the sub-agent's transcript here, and it is the parent's that is needed.
        parent = companion.memory.get("transcript", payload.transcript)
        _archive(store, payload._replace(transcript=parent))
        return _context(primer(store, payload.session, payload.cwd, _MOST_BYTES))
    if moment == "prompt":
        return {} if payload.agent else _context(_prompted(store, companion, payload))
    if moment == "end":
        companion.ends()
    _archive(store, payload)
    if moment == "start" and payload.agent:
        from ropewalk.working import brief

        return _context(brief(store, payload.session, agent=payload.agent, most_bytes=_MOST_BYTES))
    if moment == "start":
        _was_compressed(companion, payload)
        return _context(companion.starts(_MOST_BYTES))
    if moment == "stop" and not payload.agent:
        companion.rests()
    return {}


def _prompted(store: Store, companion: Companion, payload: Payload) -> str:
    companion.memory["transcript"] = payload.transcript
    compressed = _was_compressed(companion, payload)
    if compressed or not companion.is_current():
        _archive(store, payload)
    brief = companion.starts(_MOST_BYTES) if compressed else ""
    return "\n".join(filter(None, (brief, companion.is_prompted())))


def _was_compressed(companion: Companion, payload: Payload) -> bool:
    if payload.client != "gemini":
        return False
    memory = companion.memory
    compressed, memory["scanned"] = payloads.compressed_since(payload, memory.get("scanned"))
    return compressed


def _archive(store: Store, payload: Payload) -> None:
    """If this fails, the agent is still told what the store has."""
    if paths := payloads.transcripts(payload):
        from ropewalk import ingest

        with _survived(store, payload):
            ingest.index(store, paths, _ARCHIVE_SECONDS.get(payload.moment, _LONG_ARCHIVE_SECONDS))


def _apology(home: str, since: float) -> str:
    """With no store to make a brief from, the line on faults is all there is."""
    from ropewalk.working.layout import fitted
    from ropewalk.working.shared import fault_section

    text = fitted([fault_section(home, since)], 200)
    return text and framed(text)


def _context(text: str) -> dict[str, Any]:
    return {"additionalContext": text} if text else {}


@contextmanager
def _survived(store: Store, payload: Payload) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.fault(store.home, f"hook {payload.client} {payload.event}", error)
