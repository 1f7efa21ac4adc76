"""Redact JSON without parsing it: only the strings that hold a literal are decoded."""

import json
import re
from collections.abc import Iterator
from functools import cache

from ropewalk.redact import carriers, named, scan
from ropewalk.redact.rule import Secret, pattern

_BACKSLASH = ord("\\")
_ESCAPE = r"(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]"
# An API checks these byte for byte.
_OPAQUE = rb'"(?:signature|thoughtSignature|thought_signature|encrypted_content)"\s*:\s*"\Z'
_LONGEST_LOG_IN = 2500
_COLON = rb'"[ \t]*+:[ \t]*+"'
# An option's value is the next item of its list, unless that is another option or the next name.
_NEXT_ITEM = _COLON + rb'|"[ \t]*+,\s{0,200}+"(?=(?!-)(?:[^"\\\n]|\\.){0,4000}+"(?![ \t]*+:))'


def redacted(data: bytes) -> bytes:
    """The same object if there is no secret in it."""
    parts = []
    copied = 0
    for start, end, name in _suspects(data):
        raw = data[start:end].decode("utf-8", "surrogateescape")
        text = _decoded(raw)
        known = (carriers.member(name, text) or named.member(name, text)) if name else []
        if found := scan.secrets(text, known):
            clean = scan.replaced(raw, _in_raw(raw, found))
            parts += [data[copied:start], clean.encode("utf-8", "surrogateescape")]
            copied = end
    return b"".join([*parts, data[copied:]]) if parts else data


def _suspects(data: bytes) -> Iterator[tuple[int, int, str]]:
    """The bounds of each string that holds a literal or whose name does, with that name."""
    done = line_start = line_end = 0
    for _, at, after in scan.literals(data):
        # Two literals in three are plain URLs, whose strings are not worth decoding.
        if at < done or (data[at:after] == b"://" and not _has_log_in(data, after)):
            continue
        if at >= line_end:
            line_start = data.rfind(b"\n", line_end, at) + 1
            line_end = data.find(b"\n", at) % (len(data) + 1)
        opening = _opening_quote(data, max(done, line_start), at)
        if opening < 0:  # No string opens here, so the line is plain text.
            yield max(done, line_start), line_end, ""
            done = line_end
            continue
        start, end = opening + 1, _string_end(data, opening + 1, line_end)
        if not _bytes(_OPAQUE).search(data, max(0, start - 40), start) or b" " in data[start:end]:
            yield start, end, ""
        sign = _NEXT_ITEM if data.startswith(b"--", start) else _COLON
        if colon := _bytes(sign).match(data, end):
            if colon.end() > line_end:
                line_start, line_end = colon.end(), data.find(b"\n", colon.end()) % (len(data) + 1)
            name = _decoded(data[start:end].decode("utf-8", "replace"))
            end = _string_end(data, colon.end(), line_end)
            yield colon.end(), end, name
        done = end + 1


def _has_log_in(data: bytes, after_scheme: int) -> bool:
    end = data.find(b"@", after_scheme, after_scheme + _LONGEST_LOG_IN)
    return end >= 0 and not _bytes(rb'[\s"]').search(data, after_scheme, end)


def _opening_quote(data: bytes, floor: int, at: int) -> int:
    """Every quote inside a string follows a backslash, and the opening one never does."""
    quotes = _bytes(rb'"(?<!\\")').finditer(data, max(floor, data.rfind(b'":"', floor, at)), at)
    return max((quote.start() for quote in quotes), default=-1)


def _string_end(data: bytes, start: int, line_end: int) -> int:
    """The closing quote, or the end of a torn line."""
    for quote in _bytes(rb'"(?<![^\\]\\")').finditer(data, start, line_end):
        end = escapes = quote.start()
        while data[escapes - 1] == _BACKSLASH:
            escapes -= 1
        if (end - escapes) % 2 == 0:
            return end
    return line_end


@cache
def _bytes(source: bytes) -> re.Pattern[bytes]:
    return re.compile(source)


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
