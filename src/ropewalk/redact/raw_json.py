"""Redact JSON without parsing it: only the strings that hold a literal are decoded."""

import json
from collections.abc import Iterator

from ropewalk.redact import carriers, named, scan
from ropewalk.redact.rule import Secret, pattern

_BACKSLASH = ord("\\")
_ESCAPE = r"(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]"
_STRETCH = 4096
# An API checks these byte for byte.
_OPAQUE = ("signature", "thoughtSignature", "thought_signature", "encrypted_content")


def redacted(data: bytes) -> bytes:
    """The same object if there is no secret in it."""
    parts = []
    copied = 0
    for start, end, name in _suspects(data):
        raw = data[start:end].decode("utf-8", "surrogateescape")
        text = _decoded(raw)
        if name in _OPAQUE and " " not in text:
            continue
        found = scan.secrets(text)
        if name and (whole := carriers.member(name, text) or named.member(name, text)):
            found = whole
        if found:
            clean = scan.replaced(raw, _in_raw(raw, found))
            parts += [data[copied:start], clean.encode("utf-8", "surrogateescape")]
            copied = end
    return b"".join([*parts, data[copied:]]) if parts else data


def _suspects(data: bytes) -> Iterator[tuple[int, int, str]]:
    """The bounds of each string that holds a literal or whose name does, with that name."""
    done = 0
    for _, at, after in scan.literals(data):
        # Two literals in three are plain URLs, whose strings are not worth decoding.
        if at < done or (data[at:after] == b"://" and data.find(b"@", at, at + 500) < 0):
            continue
        start, end = _string_start(data, done, at), _string_end(data, at)
        if data[start - 1 : start] != b'"':  # No string opens here, so the line is plain text.
            end = data.find(b"\n", at) % (len(data) + 1)
        before = data[max(0, start - 40) : start]
        yield start, end, _opaque_name(before) if b"ture" in before or b"_content" in before else ""
        if colon := pattern(r'"[ \t]*:\s*"').match(data[end : end + 40].decode("latin-1")):
            name = _decoded(data[start:end].decode("utf-8", "replace"))
            start = end + colon.end()
            end = _string_end(data, start)
            yield start, end, name
        done = end + 1


def _opaque_name(before: bytes) -> str:
    found = pattern(r'"(\w+)"\s*:\s*"\Z').search(before.decode("latin-1"))
    return found[1] if found and found[1] in _OPAQUE else ""


def _string_start(data: bytes, floor: int, at: int) -> int:
    """Every quote inside a string follows a backslash, and the opening one never does."""
    quote = data.rfind(b'"', floor, at)
    while quote > 0 and data[quote - 1] == _BACKSLASH:
        quote = data.rfind(b'"', floor, quote)
    start = max(floor, quote + 1)
    return data.rfind(b"\n", start, at) + 1 or start


def _string_end(data: bytes, at: int) -> int:
    """The closing quote, or the end of a torn line."""
    while True:
        # Looking a stretch at a time keeps lines without quotes from costing the whole rest.
        quote = data.find(b'"', at, at + _STRETCH)
        stop = min(at + _STRETCH, len(data)) if quote < 0 else quote
        if (torn := data.find(b"\n", at, stop)) >= 0:
            return torn
        if stop == len(data):
            return stop
        at = stop
        if quote >= 0:
            while data[at - 1] == _BACKSLASH:
                at -= 1
            if (quote - at) % 2 == 0:
                return quote
            at = quote + 1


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
