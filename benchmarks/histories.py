"""Histories of any size, made from the corpus."""

import json
import random
import string
from pathlib import Path

from benchmarks.harness import CORPUS

CLAUDE = CORPUS / "claude-code"
_NEW_WORDS = 400  # For each copy of a transcript, so that the vocabulary grows with the history.


def claude_history(home: Path, copies: int = 1) -> int:
    """Lay the corpus out as Claude Code's history in `home`. Returns its size in bytes."""
    size = 0
    for source in sorted(CLAUDE.rglob("*.jsonl")):
        data = source.read_bytes()
        name = source.relative_to(CLAUDE).as_posix()
        session = _session_of(data, source)
        for copy in range(copies):
            renamed = f"{copy:02x}{session[2:]}" if copy else session
            target = home / ".claude" / "projects" / name.replace(session, renamed)
            if copy and session not in name:
                target = target.with_stem(f"{target.stem}{copy}")
            target.parent.mkdir(parents=True, exist_ok=True)
            extra = _new_words(f"{name}/{copy}", renamed) if copy else b""
            size += target.write_bytes(data.replace(session.encode(), renamed.encode()) + extra)
    return size


def _session_of(data: bytes, source: Path) -> str:
    if not source.name.startswith("agent-"):
        return source.stem
    return json.loads(data.partition(b"\n")[0])["sessionId"]


def _new_words(seed: str, session: str) -> bytes:
    rng = random.Random(seed)
    words = ("".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(_NEW_WORDS))
    message = {"id": seed, "role": "assistant", "content": " ".join(words)}
    record = {"type": "assistant", "uuid": seed, "sessionId": session, "message": message}
    return b"\n" + json.dumps(record).encode() + b"\n"
