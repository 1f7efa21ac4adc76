"""Tells whether a session goes on from a private one."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ropewalk import codec
from ropewalk.hooks import claude_service
from ropewalk.hooks.payloads import Payload, size
from ropewalk.store import Store

_UNTRACED = "untraced-fork"  # The topic that lists forks whose origin is not known yet.
_FIRST_LINES = 20  # Claude Code puts a few records about the session before its first message.
_RECORD_ID = rb'"uuid": ?"([^"]+)"'


def has_private_origin(store: Store, payload: Payload) -> bool:
    """Return True, as soon as it can be told, if the session is a fork of a private one.

    `claude --fork-session` names no origin, and copies its records only at the first prompt.
    """
    session, is_claude = payload.session, payload.client == "claude-code"
    if payload.moment == "start" and payload.fields.get("source") == "fork":
        if origin := _read_origin(payload.transcript) or claude_service.moved_from():
            return store.transcripts.is_withheld(origin)
        if is_claude:
            store.notes.put(_UNTRACED, session, True, session)
    if (
        not is_claude
        or payload.agent
        or not (store.notes.get(_UNTRACED, session) and size(payload))
    ):
        return False
    if _has_private_records(store, Path(payload.transcript)):
        return True
    if payload.moment in ("stop", "end"):  # Until then the copy may be unfinished.
        store.notes.delete(_UNTRACED, session)
    return False


def _read_origin(transcript: str) -> str:
    with suppress(OSError, ValueError, AttributeError), open(transcript, "rb") as file:
        for record in map(codec.loads, islice(file, _FIRST_LINES)):
            codex, claude = record.get("payload") or {}, record.get("forkedFrom") or {}
            if origin := codex.get("forked_from_id") or claude.get("sessionId"):
                return str(origin)
    return ""


def _has_private_records(store: Store, fork: Path) -> bool:
    """A copied record keeps its id. A private fork of an ordinary session has that one's too.

    A record's `session_id` is no guide: it is the launch's first, also after `/clear` or `/resume`.
    """
    if not (private := set(store.transcripts.withheld())):
        return False
    own = _read_ids(fork)
    unknown = {note.key for note in store.notes.all(_UNTRACED)} | private
    for path in fork.parent.parent.glob("*/*.jsonl"):
        if path.stem in private and (shared := own & _find_ids(path)):
            for other in {*path.parent.glob("*.jsonl"), *fork.parent.glob("*.jsonl")}:
                if shared and other.stem not in unknown:
                    shared -= _find_ids(other)
            if shared:
                return True
    return False


def _read_ids(transcript: Path) -> set[str]:
    ids = set()
    with transcript.open("rb") as file:
        for line in file:
            with suppress(ValueError, LookupError, TypeError):
                ids.add(codec.loads(line)["uuid"])
    return ids


def _find_ids(transcript: Path) -> set[str]:
    """Quicker than `_read_ids`, but it also finds the ids in tools' results."""
    with suppress(OSError), transcript.open("rb") as file:
        find = re.compile(_RECORD_ID).findall
        return {id.decode(errors="replace") for line in file for id in find(line)}
    return set()
