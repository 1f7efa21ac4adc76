"""Redact JSON without parsing it: only the strings that hold a literal are decoded."""

import json
from bisect import bisect
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick

from ropewalk.redact import scan
from ropewalk.redact.rule import Look, Secret, bytes_pattern, pattern

_COLOURS = BytesAhoCorasick([b"\\u001b["])
_BACKSLASH = ord("\\")
_ESCAPE = r"(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]"
# An API checks these byte for byte.
_OPAQUE = rb'"(?:signature|thoughtSignature|thought_signature|encrypted_content)"\s*:\s*"\Z'
_TO_VALUE = rb'"\s{0,200}+:\s{0,200}+"'
_TO_MEMBER = rb'[ -z]{0,100}?"(?:\w{0,20}[Vv]alue|args)" ?: ?\[?\s{0,200}+'
_TO_ITEM = rb'"\s{0,200}+,\s{0,200}+(?:%s)?"' % _TO_MEMBER

# The stretch around a literal in which any rule can tell that there is a secret.
_BEFORE, _AFTER = 1000, 1500
_NEAR = 120

_Span = tuple[int, int]  # The inside of a string.


def secrets(data: bytes) -> list[Secret]:
    """Return the secrets in JSON or JSON lines, in order, with their places in bytes."""
    found: list[Secret] = []
    for spans in _suspects(data):
        spelled = [data[start:end].decode("utf-8", "surrogateescape") for start, end in spans]
        texts = list(map(unescape, spelled))
        in_context = _in_context(data, spans, texts) if len(spans) > 1 else [[]]
        for (start, _), raw, text, known in zip(spans, spelled, texts, in_context, strict=True):
            if own := scan.merged(known + scan.secrets(text)):
                found += scan.in_bytes(raw, _in_raw(raw, own), start)
    return found


def _suspects(data: bytes) -> Iterator[list[_Span]]:
    """Each string that holds a literal, with the strings after it that it can be speaking of."""
    done = line_start = line_end = 0
    for at, after, look in _sightings(data):
        if at < done or not _is_promising(data, at, after, look):
            continue
        if at >= line_end:
            line_start = data.rfind(b"\n", line_end, at) + 1
            line_end = data.find(b"\n", at) % (len(data) + 1)
        floor = max(done, line_start)
        start = _string_start(data, floor, at)
        if not start:  # No string opens here, so the line is plain text.
            yield [(floor, line_end)]
            done = line_end
            continue
        end = _string_end(data, start)
        spans = [(start, end)]
        if (
            not bytes_pattern(_OPAQUE).search(data, max(0, start - 40), start)
            or b" " in data[start:end]
        ):
            if data.find(b"--END", start, end) >= 0:
                spans[:0] = _earlier_items(data, done, start)
            spans += _followers(data, end)
            yield spans
        done = spans[-1][1] + 1


def _sightings(data: bytes) -> list[tuple[int, int, Look]]:
    """The literals, and the first colour code of each string: it can hide one."""
    found = scan.sightings(data)
    codes = _COLOURS.find_matches_as_indexes(data)
    number = 0
    while number < len(codes):
        _, start, end = codes[number]
        found.append((start, end, lambda text, start, end: ()))
        number = bisect(codes, (0, _string_end(data, end)), number + 1)
    return sorted(found, key=lambda sighting: sighting[0]) if codes else found


def _is_promising(data: bytes, start: int, end: int, look: Look) -> bool:
    """Rules can read JSON as it is spelled, which spares most strings their decoding."""
    near = data[max(0, start - _NEAR) : end + _NEAR]
    if b"\\u" in near or b"\\/" in near:
        return True  # Escapes that rules do not read.
    before = data[max(0, start - _BEFORE) : start].decode("utf-8", "replace")
    place = len(before), len(before) + len(data[start:end].decode())
    text = before + data[start : start + _AFTER].decode("utf-8", "replace")
    if any(look(text, *place)):
        return True
    # Some rules ask that a value end its line, and the end of the string does that too.
    closing = pattern(r'"(?<![^\\]\\")').search(text, place[1] + 3, place[1] + _NEAR)
    return bool(closing and any(look(text[: closing.start()], *place)))


def _followers(data: bytes, end: int) -> Iterator[_Span]:
    """A name's value, the rest of a list, or the member "value" that follows the member "name"."""
    link = bytes_pattern(_TO_VALUE + b"|" + _TO_ITEM).match(data, end)
    while link:
        end = _string_end(data, link.end())
        if bytes_pattern(rb'"\s{0,200}+:').match(data, end):  # The next member's name.
            return
        yield link.end(), end
        link = bytes_pattern(_TO_ITEM).match(data, end)


def _earlier_items(data: bytes, floor: int, start: int) -> list[_Span]:
    """The lines of base64 in a list before a key's END line, where a patch shows only its end."""
    spans: list[_Span] = []
    item = bytes_pattern(rb'"([ +-]?[\w+/=]{1,80}(?:\\n)?)",\s{0,200}"\Z')
    while found := item.search(data, max(floor, start - 300), start):
        spans.append(found.span(1))
        start = found.start(1)
    return spans[::-1]


def _in_context(data: bytes, spans: list[_Span], texts: list[str]) -> list[list[Secret]]:
    """For each string, the secrets in it that show when all are read as one text."""
    joined = '"'
    places = []
    for (_, end), (following, _), text in zip(spans, [*spans[1:], (0, 0)], texts, strict=True):
        places.append(len(joined))
        joined += text.replace('"', "'") + (data[end:following].decode() or '"')
    found: list[list[Secret]] = [[] for _ in spans]
    for start, end, kind in scan.secrets(joined):
        numbers = range(bisect(places, start) - 1, bisect(places, end - 1))
        # A patch or a notebook has a string for each line of a key. Nothing else spans strings.
        for number in numbers if len(numbers) == 1 or kind == "private-key" else ():
            first, last = start - places[number], min(end - places[number], len(texts[number]))
            if max(0, first) < last:
                found[number].append((max(0, first), last, kind))
    return found


def _string_start(data: bytes, floor: int, at: int) -> int:
    """Every quote inside a string follows a backslash, and the opening one never does."""
    quotes = bytes_pattern(rb'"(?<!\\")').finditer(
        data, max(floor, data.rfind(b'":"', floor, at)), at
    )
    return max((quote.end() for quote in quotes), default=0)


def _string_end(data: bytes, start: int) -> int:
    """The closing quote, or the end of a torn line."""
    end = len(data)
    for quote in bytes_pattern(rb'"(?<![^\\]\\")').finditer(data, start):
        escapes = quote.start()
        while data[escapes - 1] == _BACKSLASH:
            escapes -= 1
        if (quote.start() - escapes) % 2 == 0:
            end = quote.start()
            break
    torn = data.find(b"\n", start, end)
    return end if torn < 0 else torn


def unescape(raw: str) -> str:
    """Decode the inside of a JSON string, leaving any broken escape as it is."""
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
