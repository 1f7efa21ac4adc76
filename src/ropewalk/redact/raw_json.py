"""Redact JSON without parsing it: only the strings that hold a literal are decoded."""

import json
from collections.abc import Iterator

from ropewalk.redact import named, scan
from ropewalk.redact.rule import Secret, pattern

_BACKSLASH = ord("\\")


def redacted(data: bytes) -> bytes:
    """The same object if there is no secret in it."""
    parts = []
    done = copied = 0
    for _, at, _ in scan.literals(data):
        if at < done:
            continue
        start, end = _string_start(data, done, at), _string_end(data, at)
        done = end + 1
        raw = data[start:end].decode("utf-8", "surrogateescape")
        found = scan.secrets(_decoded(raw))
        if not found and data[done : done + 1] == b":" and len(raw) < 80:
            opening = data.find(b'"', done, done + 3) + 1
            if opening and not data[done + 1 : opening - 1].strip():
                name, start, end = raw, opening, _string_end(data, opening)
                raw = data[start:end].decode("utf-8", "surrogateescape")
                value = _decoded(raw)
                done = end + 1
                kind = named.member(name, value)
                found = [(0, len(value), kind)] if kind else scan.secrets(value)
        if found:
            clean = scan.replaced(raw, _in_raw(raw, found))
            parts += [data[copied:start], clean.encode("utf-8", "surrogateescape")]
            copied = end
    return b"".join([*parts, data[copied:]]) if parts else data


def _string_start(data: bytes, floor: int, at: int) -> int:
    quote = data.rfind(b'"', floor, at)
    while quote > 0 and data[quote - 1] == _BACKSLASH:
        quote = data.rfind(b'"', floor, quote)
    start = max(floor, quote + 1)
    return data.rfind(b"\n", start, at) + 1 or start


def _string_end(data: bytes, at: int) -> int:
    end = at
    while (end := data.find(b'"', end)) >= 0:
        escapes = end
        while data[escapes - 1] == _BACKSLASH:
            escapes -= 1
        if (end - escapes) % 2 == 0:
            break
        end += 1
    end = len(data) if end < 0 else end
    torn = data.find(b"\n", at, end)
    return end if torn < 0 else torn


_ESCAPE = r"(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]"


def _decoded(raw: str) -> str:
    try:
        return str(json.loads(f'"{raw}"'))
    except ValueError:
        return pattern(_ESCAPE).sub(lambda escape: json.loads(f'"{escape[0]}"'), raw)


def _in_raw(raw: str, found: list[Secret]) -> Iterator[Secret]:
    """Move secrets from their places in the decoded string to those in its spelling."""
    escapes = pattern(_ESCAPE).finditer(raw)
    escape = next(escapes, None)
    shift = 0
    for start, end, kind in found:
        places = []
        for place in (start, end):
            while escape and escape.start() < place + shift:
                shift += len(escape[0]) - 1
                escape = next(escapes, None)
            places.append(place + shift)
        yield places[0], places[1], kind
