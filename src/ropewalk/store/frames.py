"""A piece of a transcript as it is stored. What would come again and again is taken out as blobs.

A session keeps each blob once, and a frame has `\\0<sha1>\\0` in its place.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

from ropewalk.store.packing import pack

_BLOB_SIZE = 32_768
_BASE64 = rb"[A-Za-z0-9+/=]*+"
_PLACEHOLDER = rb"\0([0-9a-f]{40})\0"

Span = tuple[int, int]


class Frame(NamedTuple):
    """A frame's text, that text packed, and its packed blobs by name."""

    text: bytes
    packed: bytes
    blobs: dict[bytes, bytes]

    @classmethod
    def of(cls, data: bytes, rewritten: bool = False) -> "Frame":
        """Images become blobs. So does all of a `rewritten` file, which mostly repeats itself."""
        blobs: dict[bytes, bytes] = {}
        text = _taken_out(data, _base64_runs(data), blobs)
        if rewritten:
            text = _taken_out(text, _stretches(text), blobs)
        return cls(text, pack(text), blobs)


def filled_in(text: bytes, blob: Callable[[bytes], bytes | None]) -> bytes:
    """A frame's text as the transcript had it. `blob` looks one up by name."""

    def original(placeholder: re.Match[bytes]) -> bytes:
        found = blob(placeholder[1])
        return placeholder[0] if found is None else filled_in(found, blob)

    return re.sub(_PLACEHOLDER, original, text)


def blobs_in(text: bytes) -> list[bytes]:
    """The names of the blobs that a text has placeholders for."""
    return re.findall(_PLACEHOLDER, text)


def _taken_out(data: bytes, spans: Iterable[Span], blobs: dict[bytes, bytes]) -> bytes:
    from hashlib import sha1

    kept, at = [], 0
    for start, end in spans:
        name = sha1(data[start:end], usedforsecurity=False).hexdigest().encode()
        blobs[name] = pack(data[start:end], 1)
        kept += [data[at:start], b"\0", name, b"\0"]
        at = end
    return b"".join([*kept, data[at:]])


def _base64_runs(data: bytes) -> Iterator[Span]:
    """Long JSON strings of base64. Any such run covers one of the places that are probed."""
    end = 0
    for probe in range(_BLOB_SIZE, len(data), _BLOB_SIZE):
        floor = max(end, probe - _BLOB_SIZE)  # A run from further back covers an earlier probe.
        if start := max(data.rfind(b'"', floor, probe), data.rfind(b",", floor, probe)) + 1:
            run = re.compile(_BASE64).match(data, start)
            if run and run.end() - start >= _BLOB_SIZE:
                end = run.end()
                yield start, end


def _stretches(text: bytes) -> Iterator[Span]:
    """Cuts that depend only on the text just before them, so that a change moves no other."""
    start = end = 0
    for part in text.split(b"}")[:-1]:
        end += len(part) + 1
        if crc32(part) % _BLOB_SIZE < len(part):
            yield start, end
            start = end
